//! Parameters that are permuted. The kernels walk memory, so a gradient and the state must lie as their parameter does.

use crate::ops::tensor::memory_order::MemoryOrder;
use crate::tensor::with_float;
use crate::{AnyTensor, Element, Result, Tensor};

/// How a tensor lies in memory. Its views are untracked.
#[derive(Debug)]
pub struct Arrangement(Option<MemoryOrder>);

impl Arrangement {
    pub fn of(x: &AnyTensor) -> Self {
        Self(with_float!(x.dtype(), T => MemoryOrder::of(x.typed::<T>().layout())))
    }

    /// A view with the axes in that order.
    pub fn stored<T: Element>(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        self.0.as_ref().map_or_else(|| Ok(x.detach()), |order| order.stored(&x.detach()))
    }

    /// Undoes [`Self::stored`].
    pub fn logical<T: Element>(&self, x: &Tensor<T>) -> Tensor<T> {
        self.0.as_ref().map_or_else(|| x.detach(), |order| order.logical(&x.detach()))
    }

    pub fn is_permuted(&self) -> bool {
        self.0.is_some()
    }
}
