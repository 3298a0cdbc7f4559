//! What `backward` returns.

use std::collections::BTreeMap;

use super::{AnyTensor, Float, Tensor};

/// The gradient of each tensor that [`requires_grad`](Tensor::requires_grad) and that the result depends on.
#[derive(Debug, Clone, Default)]
pub struct Gradients(pub(super) BTreeMap<u64, AnyTensor>);

impl Gradients {
    /// The gradient of `tensor`, of the same shape and type. It may be a view that shares memory with another.
    pub fn get<T: Float>(&self, tensor: &Tensor<T>) -> Option<Tensor<T>> {
        self.of(&tensor.any)?.downcast()
    }

    /// How many tensors have a gradient.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether none has.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn of(&self, tensor: &AnyTensor) -> Option<&AnyTensor> {
        self.0.get(&tensor.leaf_id()?)
    }

    /// In the order in which their tensors were made.
    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut AnyTensor> {
        self.0.values_mut()
    }
}
