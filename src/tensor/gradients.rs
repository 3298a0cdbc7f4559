//! What `backward` returns.

use std::collections::BTreeMap;

use super::AnyTensor;
use crate::{Error, Result};

/// The gradient of each tensor that [`requires_grad`](crate::Tensor::requires_grad) and that the result depends on.
#[derive(Debug, Clone, Default)]
pub struct Gradients {
    /// By the id of their tensor.
    pub(crate) all: BTreeMap<u64, AnyTensor>,
    pub(crate) scaling: Scaling,
}

/// What a [`LossScaler`](crate::optim::LossScaler) has done to some gradients.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Scaling {
    #[default]
    Untouched,
    /// It has divided them by its scale, and tested them.
    Unscaled,
    /// They are sums of such, perhaps from other ranks, so they have to be tested again.
    Summed,
}

impl Scaling {
    /// That of a sum so far, or of none, with `self` added to it.
    pub fn added_to(self, sum: Option<Self>, op: &'static str) -> Result<Self> {
        let own = if self == Self::Untouched { self } else { Self::Summed };
        match sum.is_none_or(|sum| (sum == Self::Untouched) == (own == Self::Untouched)) {
            true => Ok(own),
            false => Err(Error::Gradient {
                op,
                reason: "a `LossScaler` has unscaled only some of the gradients in this sum",
            }),
        }
    }
}

impl Gradients {
    pub(crate) fn new(all: BTreeMap<u64, AnyTensor>) -> Self {
        Self { all, scaling: Scaling::Untouched }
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
