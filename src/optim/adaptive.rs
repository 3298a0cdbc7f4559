//! RMSProp, Adagrad and Lion, which keep one moment of the gradient and share a kernel.

use super::optimizer::{Algorithm, Update};
use super::{Optimizer, Options, expect_sizes};
use crate::kernels::{self, Adaptation};
use crate::ops::setters;
use crate::{Error, Float, Result};

/// `torch.optim.RMSprop`.
pub type RmsProp = Optimizer<RmsPropOptions>;
/// `torch.optim.Adagrad`.
pub type Adagrad = Optimizer<AdagradOptions>;
/// Lion: steps of the sign of a momentum, with decoupled weight decay.
pub type Lion = Optimizer<LionOptions>;

/// The kernel's settings.
struct Settings {
    alpha: f64,
    beta: f64,
    eps: f64,
    weight_decay: f64,
}

fn launch<O: Algorithm, T: Float>(
    updates: &[Update<O, T>],
    adaptation: Adaptation,
    settings: impl Fn(&O) -> Settings,
) -> Result<()> {
    let items = updates.iter().map(|update| {
        let Settings { alpha, beta, eps, weight_decay } = settings(update.options);
        let buffer = |name| Some(&update.state.buffers[update.options.buffers().iter().position(|&own| own == name)?]);
        kernels::Adaptive {
            parameter: &update.parameter,
            gradient: update.gradient.as_ref(),
            gradient_f32: update.gradient_f32.as_ref(),
            master: update.state.master.as_ref(),
            moment: &update.state.buffers[0],
            mean: buffer("grad_avg"),
            velocity: buffer("momentum_buffer"),
            steps: &update.state.steps,
            lr: update.lr,
            skip: update.skip,
            count: update.parameter.numel(),
            alpha: alpha as f32,
            beta: beta as f32,
            eps: eps as f32,
            weight_decay: weight_decay as f32,
            adaptation,
        }
    });
    kernels::Adaptive::launch_all(O::NAME, items)
}

/// The settings of a group of [`RmsProp`], with PyTorch's defaults.
#[derive(Debug, Clone, Copy)]
pub struct RmsPropOptions {
    lr: f64,
    alpha: f64,
    eps: f64,
    weight_decay: f64,
    momentum: f64,
    centered: bool,
}

impl Default for RmsPropOptions {
    fn default() -> Self {
        Self { lr: 1e-2, alpha: 0.99, eps: 1e-8, weight_decay: 0.0, momentum: 0.0, centered: false }
    }
}

impl RmsPropOptions {
    setters! {
        /// The learning rate. The default is 0.01.
        lr: f64;
        /// The share of the averages that a step keeps. The default is 0.99.
        alpha: f64;
        /// Added to the root of the mean square. The default is 1e-8.
        eps: f64;
        /// Adds this multiple of the weight to its gradient. The default is 0.
        weight_decay: f64;
        /// The share of the velocity that a step keeps. The default is 0, which needs no buffer.
        momentum: f64;
        /// Divides by the gradient's standard deviation in place of its root mean square.
        centered: bool;
    }
}

impl Options for RmsPropOptions {}

impl Algorithm for RmsPropOptions {
    const NAME: &'static str = "RmsProp";

    fn check(&self) -> Result<f64> {
        let Self { lr, alpha, eps, weight_decay, momentum, .. } = *self;
        expect_sizes(Self::NAME, [("lr", lr), ("eps", eps), ("weight_decay", weight_decay), ("momentum", momentum)])?;
        if (0.0..=1.0).contains(&alpha) {
            Ok(lr)
        } else {
            Err(Error::argument(Self::NAME, "alpha", "from 0 to 1", alpha))
        }
    }

    fn buffers(&self) -> &'static [&'static str] {
        match (self.centered, self.momentum > 0.0) {
            (false, false) => &["square_avg"],
            (false, true) => &["square_avg", "momentum_buffer"],
            (true, false) => &["square_avg", "grad_avg"],
            (true, true) => &["square_avg", "grad_avg", "momentum_buffer"],
        }
    }

    fn apply<T: Float>(updates: &[Update<Self, T>]) -> Result<()> {
        launch(updates, Adaptation::RmsProp, |&Self { alpha, momentum, eps, weight_decay, .. }| Settings {
            alpha: 1.0 - alpha,
            beta: momentum,
            eps,
            weight_decay,
        })
    }
}

/// The settings of a group of [`Adagrad`], with PyTorch's defaults.
#[derive(Debug, Clone, Copy)]
pub struct AdagradOptions {
    lr: f64,
    lr_decay: f64,
    weight_decay: f64,
    initial_accumulator_value: f64,
    eps: f64,
}

impl Default for AdagradOptions {
    fn default() -> Self {
        Self { lr: 1e-2, lr_decay: 0.0, weight_decay: 0.0, initial_accumulator_value: 0.0, eps: 1e-10 }
    }
}

impl AdagradOptions {
    setters! {
        /// The learning rate. The default is 0.01.
        lr: f64;
        /// After n steps the rate is divided by 1 + n times this. The default is 0.
        lr_decay: f64;
        /// Adds this multiple of the weight to its gradient. The default is 0.
        weight_decay: f64;
        /// What the first step adds to the sum of squares, beside its own. The default is 0.
        initial_accumulator_value: f64;
        /// Added to the root of the sum. The default is 1e-10.
        eps: f64;
    }
}

impl Options for AdagradOptions {}

impl Algorithm for AdagradOptions {
    const NAME: &'static str = "Adagrad";

    fn check(&self) -> Result<f64> {
        let Self { lr, lr_decay, weight_decay, initial_accumulator_value: initial, eps } = *self;
        expect_sizes(Self::NAME, [("lr", lr), ("lr_decay", lr_decay), ("weight_decay", weight_decay)])?;
        expect_sizes(Self::NAME, [("initial_accumulator_value", initial), ("eps", eps)]).map(|()| lr)
    }

    fn buffers(&self) -> &'static [&'static str] {
        &["sum"]
    }

    fn apply<T: Float>(updates: &[Update<Self, T>]) -> Result<()> {
        launch(
            updates,
            Adaptation::Adagrad,
            |&Self { lr_decay, initial_accumulator_value, eps, weight_decay, .. }| Settings {
                alpha: lr_decay,
                beta: initial_accumulator_value,
                eps,
                weight_decay,
            },
        )
    }
}

/// The settings of a group of [`Lion`].
#[derive(Debug, Clone, Copy)]
pub struct LionOptions {
    lr: f64,
    betas: (f64, f64),
    weight_decay: f64,
}

impl Default for LionOptions {
    fn default() -> Self {
        Self { lr: 1e-4, betas: (0.9, 0.99), weight_decay: 0.0 }
    }
}

impl LionOptions {
    setters! {
        /// The learning rate. The default is 0.0001.
        lr: f64;
        /// The momentum's share in a step's direction, and the share of it that a step keeps. The default is (0.9, 0.99).
        betas: (f64, f64);
        /// A step shrinks the weight by this times the learning rate. The default is 0.
        weight_decay: f64;
    }
}

impl Options for LionOptions {}

impl Algorithm for LionOptions {
    const NAME: &'static str = "Lion";

    fn check(&self) -> Result<f64> {
        if ![self.betas.0, self.betas.1].iter().all(|beta| (0.0..1.0).contains(beta)) {
            return Err(Error::argument(Self::NAME, "betas", "at least 0 and below 1", self.betas));
        }
        expect_sizes(Self::NAME, [("lr", self.lr), ("weight_decay", self.weight_decay)]).map(|()| self.lr)
    }

    fn buffers(&self) -> &'static [&'static str] {
        &["exp_avg"]
    }

    fn apply<T: Float>(updates: &[Update<Self, T>]) -> Result<()> {
        launch(updates, Adaptation::Lion, |&Self { betas, weight_decay, .. }| Settings {
            alpha: 1.0 - betas.0,
            beta: 1.0 - betas.1,
            eps: 0.0,
            weight_decay,
        })
    }
}
