//! What `backward` returns.

use std::collections::BTreeMap;

use super::AnyTensor;

/// The gradient of each tensor that [`requires_grad`](crate::Tensor::requires_grad) and that the result depends on.
#[derive(Debug, Clone, Default)]
pub struct Gradients {
    /// By the id of their tensor.
    pub(crate) all: BTreeMap<u64, AnyTensor>,
    /// Whether a [`LossScaler`](crate::optim::LossScaler) has divided them by its scale.
    pub(crate) unscaled: bool,
}

impl Gradients {
    pub(crate) fn new(all: BTreeMap<u64, AnyTensor>) -> Self {
        Self { all, unscaled: false }
    }

    /// How many tensors have a gradient.
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Whether none has.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn of(&self, tensor: &AnyTensor) -> Option<&AnyTensor> {
        self.all.get(&tensor.leaf_id()?)
    }

    /// In the order in which their tensors were made.
    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut AnyTensor> {
        self.all.values_mut()
    }
}
