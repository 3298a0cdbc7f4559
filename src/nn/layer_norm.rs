//! Layer normalisation with a learned scale and shift.

use super::{Members, Module};
use crate::{Device, Float, Result, Tensor};

/// `torch.nn.LayerNorm` over the last axis. Clones share the parameters.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LayerNorm<T: Float> {
    /// The scale.
    pub weight: Tensor<T>,
    /// The shift.
    pub bias: Option<Tensor<T>>,
    /// Added to the variance. It starts as 1e-5.
    pub eps: f32,
}

impl<T: Float> LayerNorm<T> {
    /// A layer whose weight is ones and whose bias is zeros.
    pub fn new(device: &Device, width: usize) -> Result<Self> {
        Ok(Self { bias: Some(Tensor::zeros(device, [width])?.requires_grad()), ..Self::without_bias(device, width)? })
    }

    /// As [`new`](Self::new), with no bias.
    pub fn without_bias(device: &Device, width: usize) -> Result<Self> {
        Ok(Self { weight: Tensor::ones(device, [width])?.requires_grad(), bias: None, eps: 1e-5 })
    }

    /// [`Tensor::layer_norm`].
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.layer_norm(&self.weight, &self.bias, self.eps)
    }
}

impl<T: Float> Module for LayerNorm<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("weight", &self.weight).parameter("bias", &self.bias);
    }
}
