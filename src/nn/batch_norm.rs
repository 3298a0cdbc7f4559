//! Batch normalisation with a learned scale and shift, and running statistics.

use super::{Members, Module, TrainingMode};
use crate::tensor::{Rerun, rerun};
use crate::{BatchNormOptions, Device, Float, Result, Tensor};

/// `torch.nn.BatchNorm1d`, `2d` or `3d`. Clones share the parameters, the statistics and the mode.
#[derive(Debug, Clone)]
pub struct BatchNorm<T: Float> {
    /// The scale.
    pub weight: Tensor<T>,
    /// The shift.
    pub bias: Tensor<T>,
    /// The mean that evaluation uses.
    pub running_mean: Tensor<f32>,
    /// The variance that evaluation uses.
    pub running_var: Tensor<f32>,
    /// The batches trained on so far, as a tensor without axes.
    pub num_batches_tracked: Tensor<i32>,
    /// A batch's share in the new running statistics. It starts as 0.1.
    pub momentum: f32,
    /// Added to the variance. It starts as 1e-5.
    pub eps: f32,
    mode: TrainingMode,
}

impl<T: Float> BatchNorm<T> {
    /// A layer whose weight and variance are ones, and whose bias and mean are zeros.
    pub fn new(device: &Device, channels: usize) -> Result<Self> {
        Ok(Self {
            weight: Tensor::ones(device, [channels])?.requires_grad(),
            bias: Tensor::zeros(device, [channels])?.requires_grad(),
            running_mean: Tensor::zeros(device, [channels])?,
            running_var: Tensor::ones(device, [channels])?,
            num_batches_tracked: Tensor::zeros(device, [])?,
            momentum: 0.1,
            eps: 1e-5,
            mode: TrainingMode::default(),
        })
    }

    /// [`Tensor::batch_norm`], which in training also updates the running statistics.
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let training = self.mode.is_training();
        let options = BatchNormOptions::default().weight(&self.weight).bias(&self.bias).eps(self.eps);
        let running = [&self.running_mean, &self.running_var];
        let options = options.running(running).count(&self.num_batches_tracked);
        let y = x.batch_norm(options.momentum(self.momentum).training(training))?;
        // An empty batch launches nothing, but counts, as in PyTorch.
        if training && x.numel() == 0 && rerun() != Rerun::Again {
            self.num_batches_tracked.copy_from(&self.num_batches_tracked.add(1)?)?;
        }
        Ok(y)
    }
}

impl<T: Float> Module for BatchNorm<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("weight", &self.weight).parameter("bias", &self.bias).mode(&self.mode);
        members.buffer("running_mean", &self.running_mean).buffer("running_var", &self.running_var);
        members.buffer("num_batches_tracked", &self.num_batches_tracked);
    }
}
