//! Root-mean-square normalisation with a learned scale.

use super::{Members, Module};
use crate::{Device, Float, Result, Tensor};

/// `torch.nn.RMSNorm` over the last axis. Clones share the weight.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RmsNorm<T: Float> {
    /// The scale.
    pub weight: Tensor<T>,
    /// Added to the mean square.
    pub eps: f32,
}

impl<T: Float> RmsNorm<T> {
    /// A layer whose weight is ones.
    pub fn new(device: &Device, width: usize, eps: f32) -> Result<Self> {
        Ok(Self { weight: Tensor::ones(device, [width])?.requires_grad(), eps })
    }

    /// [`Tensor::rms_norm`].
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.rms_norm(&self.weight, self.eps)
    }
}

impl<T: Float> Module for RmsNorm<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("weight", &self.weight);
    }
}
