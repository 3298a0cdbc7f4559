//! Stochastic gradient descent, with momentum.

use super::optimizer::{Algorithm, Update};
use super::{Optimizer, Options, expect_sizes};
use crate::ops::setters;
use crate::{Error, Float, Result, kernels};

/// `torch.optim.SGD`.
pub type Sgd = Optimizer<SgdOptions>;

/// The settings of a group of [`Sgd`], with PyTorch's defaults.
#[derive(Debug, Clone, Copy)]
pub struct SgdOptions {
    lr: f64,
    momentum: f64,
    dampening: f64,
    weight_decay: f64,
    nesterov: bool,
}

impl Default for SgdOptions {
    fn default() -> Self {
        Self { lr: 1e-3, momentum: 0.0, dampening: 0.0, weight_decay: 0.0, nesterov: false }
    }
}

impl SgdOptions {
    setters! {
        /// The learning rate. The default is 0.001.
        lr: f64;
        /// The share of the velocity that a step keeps. The default is 0, which needs no buffer.
        momentum: f64;
        /// The share of each gradient but the first that the velocity leaves out. The default is 0.
        dampening: f64;
        /// Adds this multiple of the weight to its gradient. The default is 0.
        weight_decay: f64;
        /// Nesterov's momentum, which needs a momentum and no dampening.
        nesterov: bool;
    }
}

impl Options for SgdOptions {}

impl Algorithm for SgdOptions {
    const NAME: &'static str = "Sgd";

    fn check(&self) -> Result<f64> {
        let Self { lr, momentum, dampening, weight_decay, nesterov } = *self;
        expect_sizes(
            Self::NAME,
            [("lr", lr), ("momentum", momentum), ("dampening", dampening), ("weight_decay", weight_decay)],
        )?;
        match nesterov && (momentum == 0.0 || dampening != 0.0) {
            true => Err(Error::argument(Self::NAME, "nesterov", "used with a momentum and no dampening", self)),
            false => Ok(lr),
        }
    }

    fn buffers(&self) -> &'static [&'static str] {
        if self.momentum == 0.0 { &[] } else { &["momentum_buffer"] }
    }

    fn apply<T: Float>(updates: &[Update<Self, T>]) -> Result<()> {
        let items = updates.iter().map(|update| kernels::Sgd {
            parameter: &update.parameter,
            gradient: update.gradient.as_ref(),
            gradient_f32: update.gradient_f32.as_ref(),
            master: update.state.master.as_ref(),
            velocity: update.state.buffers.first(),
            steps: &update.state.steps,
            lr: update.lr,
            skip: update.skip,
            count: update.parameter.numel(),
            momentum: update.options.momentum as f32,
            gain: (1.0 - update.options.dampening) as f32,
            weight_decay: update.options.weight_decay as f32,
            nesterov: update.options.nesterov,
        });
        kernels::Sgd::launch_all(Self::NAME, items)
    }
}
