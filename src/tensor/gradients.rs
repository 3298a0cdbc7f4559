//! What `backward` returns.

use std::collections::BTreeMap;

use super::AnyTensor;

/// The gradient of each tensor that [`requires_grad`](crate::Tensor::requires_grad) and that the result depends on.
#[derive(Debug, Clone, Default)]
pub struct Gradients(pub(crate) BTreeMap<u64, AnyTensor>);

impl Gradients {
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
