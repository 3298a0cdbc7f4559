//! Normalisation of each sample by groups of channels, or by single ones.

use super::{Members, Module};
use crate::{Device, Error, Float, Result, Tensor};

/// `torch.nn.GroupNorm`. Clones share the parameters.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GroupNorm<T: Float> {
    /// The scale.
    pub weight: Tensor<T>,
    /// The shift.
    pub bias: Tensor<T>,
    /// The runs of channels that share their statistics.
    pub groups: usize,
    /// Added to the variance. It starts as 1e-5.
    pub eps: f32,
}

impl<T: Float> GroupNorm<T> {
    /// A layer whose weight is ones and whose bias is zeros.
    ///
    /// # Errors
    /// [`Error::Argument`] unless `groups` divides `channels`.
    pub fn new(device: &Device, groups: usize, channels: usize) -> Result<Self> {
        if groups == 0 || !channels.is_multiple_of(groups) {
            return Err(Error::argument("GroupNorm", "groups", format_args!("a divisor of {channels}"), groups));
        }
        let weight = Tensor::ones(device, [channels])?.requires_grad();
        Ok(Self { weight, bias: Tensor::zeros(device, [channels])?.requires_grad(), groups, eps: 1e-5 })
    }

    /// [`Tensor::group_norm`].
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.group_norm(self.groups, &self.weight, &self.bias, self.eps)
    }
}

impl<T: Float> Module for GroupNorm<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("weight", &self.weight).parameter("bias", &self.bias);
    }
}

/// `torch.nn.InstanceNorm1d`, `2d` or `3d` of a batch, without running statistics. By default it has no parameters.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct InstanceNorm<T: Float> {
    /// The scale.
    pub weight: Option<Tensor<T>>,
    /// The shift.
    pub bias: Option<Tensor<T>>,
    /// Added to the variance. It starts as 1e-5.
    pub eps: f32,
}

impl<T: Float> Default for InstanceNorm<T> {
    fn default() -> Self {
        Self { weight: None, bias: None, eps: 1e-5 }
    }
}

impl<T: Float> InstanceNorm<T> {
    /// A layer with a weight of ones and a bias of zeros.
    pub fn affine(device: &Device, channels: usize) -> Result<Self> {
        let GroupNorm { weight, bias, eps, .. } = GroupNorm::new(device, 1, channels)?;
        Ok(Self { weight: Some(weight), bias: Some(bias), eps })
    }

    /// [`Tensor::instance_norm`].
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.instance_norm(&self.weight, &self.bias, self.eps)
    }
}

impl<T: Float> Module for InstanceNorm<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("weight", &self.weight).parameter("bias", &self.bias);
    }
}
