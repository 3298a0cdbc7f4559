//! Adam (Kingma and Ba, arXiv:1412.6980), and its form with decoupled weight decay (arXiv:1711.05101).

use super::optimizer::{Algorithm, Update};
use super::{Optimizer, Options, expect_sizes};
use crate::ops::setters;
use crate::{Error, Float, Result, kernels};

macro_rules! adam {
    ($(#[$doc:meta])* $name:ident, $options:ident, weight_decay: $decay:literal, decoupled: $decoupled:literal) => {
        $(#[$doc])*
        pub type $name = Optimizer<$options>;

        #[doc = concat!("The settings of a group of [`", stringify!($name), "`], with PyTorch's defaults.")]
        #[derive(Debug, Clone, Copy)]
        pub struct $options {
            lr: f64,
            betas: (f64, f64),
            eps: f64,
            weight_decay: f64,
        }

        impl Default for $options {
            fn default() -> Self {
                Self { lr: 1e-3, betas: (0.9, 0.999), eps: 1e-8, weight_decay: $decay }
            }
        }

        impl $options {
            setters! {
                /// The learning rate. The default is 0.001.
                lr: f64;
                /// The decay of the mean gradient and of its mean square. The default is (0.9, 0.999).
                betas: (f64, f64);
                /// Added to the root mean square. The default is 1e-8.
                eps: f64;
                #[doc = concat!("The default is ", $decay, ".")]
                weight_decay: f64;
            }
        }

        impl Options for $options {}

        impl Algorithm for $options {
            const NAME: &'static str = stringify!($name);

            fn check(&self) -> Result<f64> {
                expect_sizes(Self::NAME, [("lr", self.lr), ("eps", self.eps), ("weight_decay", self.weight_decay)])?;
                match [self.betas.0, self.betas.1].iter().all(|beta| (0.0..1.0).contains(beta)) {
                    true => Ok(self.lr),
                    false => Err(Error::argument(Self::NAME, "betas", "in 0..1", self.betas)),
                }
            }

            fn buffers(&self) -> &'static [&'static str] {
                &["exp_avg", "exp_avg_sq"]
            }

            fn apply<T: Float>(updates: &[Update<Self, T>]) -> Result<()> {
                let items = updates.iter().map(|update| kernels::Adam {
                    parameter: &update.parameter,
                    gradient: update.gradient.as_ref(),
                    gradient_f32: update.gradient_f32.as_ref(),
                    master: update.state.master.as_ref(),
                    mean: &update.state.buffers[0],
                    mean_square: &update.state.buffers[1],
                    steps: &update.state.steps,
                    lr: update.lr,
                    skip: update.skip,
                    count: update.parameter.numel(),
                    // 1 − β is rounded once, where an f32 β of 0.999 would put it off by 1 in 100,000.
                    mean_rate: (1.0 - update.options.betas.0) as f32,
                    square_rate: (1.0 - update.options.betas.1) as f32,
                    eps: update.options.eps as f32,
                    weight_decay: update.options.weight_decay as f32,
                    decoupled: $decoupled,
                });
                kernels::Adam::launch_all(Self::NAME, items)
            }
        }
    };
}

adam! {
    /// `torch.optim.Adam`, whose weight decay is part of the gradient.
    Adam, AdamOptions, weight_decay: 0.0, decoupled: false
}

adam! {
    /// `torch.optim.AdamW`, whose weight decay shrinks the weights directly.
    AdamW, AdamWOptions, weight_decay: 0.01, decoupled: true
}
