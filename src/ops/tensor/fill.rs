//! Tensors of one value.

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
        let y = Self::uninit(op, device, shape)?;
        let bits = bytemuck::bytes_of(&value).iter().rev().fold(0, |bits, &byte| bits << 8 | usize::from(byte));
        kernels::Fill { y: &y, count: y.numel(), bits }.launch_as(op)?;
        Ok(y)
    }
}
