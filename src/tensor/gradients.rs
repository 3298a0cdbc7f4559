//! What `backward` returns.

use std::collections::BTreeMap;

use super::{AnyTensor, Element, Tensor, with_float};
use crate::{Error, Result};

/// Names a tracked tensor and its clones, as [`Gradients`] does. Later tensors have greater ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorId(pub(crate) u64);

impl AnyTensor {
    /// The name of its gradient, if it is on the tape.
    pub fn id(&self) -> Option<TensorId> {
        self.tape_id().map(TensorId)
    }
}

impl<T: Element> Tensor<T> {
    /// The name of its gradient, if it is on the tape.
    pub fn id(&self) -> Option<TensorId> {
        self.any.id()
    }
}

/// The gradient of each tensor that [`requires_grad`](crate::Tensor::requires_grad) and that the result depends on, or
/// of those that [`BackwardOptions::inputs`](crate::BackwardOptions::inputs) lists.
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

    /// Each gradient with the [`id`](Tensor::id) of its tensor, in the order in which those were made. It has its
    /// tensor's type, or `f32` once it has been accumulated, unscaled or mapped.
    pub fn iter(&self) -> impl Iterator<Item = (TensorId, &AnyTensor)> {
        self.all.iter().map(|(&id, gradient)| (TensorId(id), gradient))
    }

    /// Drops the gradients for which `keep` is false, so that an optimiser passes over their parameters.
    pub fn retain(&mut self, mut keep: impl FnMut(TensorId, &AnyTensor) -> bool) {
        self.all.retain(|&id, gradient| keep(TensorId(id), gradient));
    }

    /// Takes the gradient of `tensor` out.
    pub fn remove(&mut self, tensor: impl Into<AnyTensor>) -> Option<AnyTensor> {
        self.all.remove(&tensor.into().tape_id()?)
    }

    /// The gradients of only these tensors, without a copy.
    #[must_use]
    pub fn subset(&self, tensors: impl IntoIterator<Item: Into<AnyTensor>>) -> Self {
        let ids = tensors.into_iter().filter_map(|tensor| tensor.into().tape_id());
        Self { all: ids.filter_map(|id| Some((id, self.all.get(&id)?.clone()))).collect(), scaling: self.scaling }
    }

    /// For an op whose results a loss could take in, and would then miss a term.
    pub(crate) fn expect_untracked(&self, op: &'static str) -> Result<()> {
        let records = |gradient: &AnyTensor| with_float!(gradient.dtype(), T => gradient.typed::<T>().records());
        let reason = "its results are not tracked, and a gradient from `create_graph` is: use `no_grad`";
        if self.all.values().any(records) { Err(Error::Gradient { op, reason }) } else { Ok(()) }
    }

    /// An edit may bring infinities that a loss scaler has not seen.
    pub(crate) fn note_edit(&mut self) {
        if self.scaling == Scaling::Unscaled {
            self.scaling = Scaling::Summed;
        }
    }

    pub(crate) fn of(&self, tensor: &AnyTensor) -> Option<&AnyTensor> {
        self.all.get(&tensor.tape_id()?)
    }

    /// In the order in which their tensors were made.
    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut AnyTensor> {
        self.all.values_mut()
    }
}
