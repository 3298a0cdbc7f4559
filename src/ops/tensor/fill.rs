//! Tensors of one value.
//!
//! Reference: PyTorch.

use super::operand::bits;
use crate::{Device, Element, Result, Tensor, kernels};

impl<T: Element> Tensor<T> {
    /// A tensor whose every element is `value`.
    pub fn full(device: &Device, shape: impl AsRef<[usize]>, value: T) -> Result<Self> {
        Self::filled("full", device, shape.as_ref(), value)
    }

    /// A tensor of zeros.
    pub fn zeros(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::filled("zeros", device, shape.as_ref(), T::default())
    }

    /// A tensor of ones.
    pub fn ones(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::filled("ones", device, shape.as_ref(), T::nearest(1.0))
    }

    pub(crate) fn filled(op: &'static str, device: &Device, shape: &[usize], value: T) -> Result<Self> {
        if Self::IS_INT64 {
            return Self::by_halves(op, |half| {
                Tensor::filled(op, device, &[], half.of_value(value))?.untracked_broadcast(op, "input", shape)
            });
        }
        Self::piecewise(op, device, shape, |_, y| {
            kernels::Fill { y, count: y.numel(), bits: bits(value) }.launch_as(op)
        })
    }
}
