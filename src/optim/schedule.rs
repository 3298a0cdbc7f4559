//! Learning rates that change with a count of steps on the device.

use super::{Optimizer, Options, expect_no_capture, expect_sizes};
use crate::kernels::{self, Decay};
use crate::{Error, Result, StateDict, Tensor};

const OP: &str = "Schedule";

/// The shape of a [`Schedule`]: a factor on each group's learning rate. The default is constant.
///
/// A decay starts when the warm-up ends, as in PyTorch's `SequentialLR`.
#[derive(Debug, Clone, Copy)]
pub struct ScheduleOptions {
    warmup: usize,
    decay: Decay,
    period: usize,
    factor: f64,
}

impl Default for ScheduleOptions {
    fn default() -> Self {
        Self { warmup: 0, decay: Decay::Step, period: 1, factor: 1.0 }
    }
}

impl ScheduleOptions {
    /// Starts with `steps` steps at the factors 1/steps, 2/steps, … 1.
    #[must_use]
    pub fn warmup(self, steps: usize) -> Self {
        Self { warmup: steps, ..self }
    }

    /// Falls from 1 to `end_factor` along half a cosine in `steps` steps, as `CosineAnnealingLR`, and stays there.
    #[must_use]
    pub fn cosine(self, steps: usize, end_factor: f64) -> Self {
        Self { decay: Decay::Cosine, period: steps, factor: end_factor, ..self }
    }

    /// Falls from 1 to `end_factor` along a line in `steps` steps, as `LinearLR`, and stays there.
    #[must_use]
    pub fn linear(self, steps: usize, end_factor: f64) -> Self {
        Self { decay: Decay::Linear, period: steps, factor: end_factor, ..self }
    }

    /// Multiplies by `gamma` every `step_size` steps, as `StepLR`.
    #[must_use]
    pub fn step(self, step_size: usize, gamma: f64) -> Self {
        Self { decay: Decay::Step, period: step_size, factor: gamma, ..self }
    }
}

/// Sets an optimiser's learning rates, step by step. It counts on the device, so it advances in a replay too.
///
/// ```
/// use vulkern::optim::{Schedule, ScheduleOptions, Sgd, SgdOptions};
/// use vulkern::{Device, Tensor};
///
/// let w = Tensor::<f32>::ones(&Device::new()?, [3])?.requires_grad();
/// let mut optimizer = Sgd::new([&w], SgdOptions::default().lr(0.5))?;
/// let mut schedule = Schedule::new(&optimizer, ScheduleOptions::default().warmup(4).cosine(96, 0.1))?;
/// optimizer.step(&w.square()?.sum(..)?.backward()?)?;
/// schedule.step()?;
/// assert_eq!(schedule.last_lr()?, [0.25]);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug)]
pub struct Schedule {
    options: ScheduleOptions,
    steps: Tensor<u32>,
    /// Each group's rate at the factor 1, and the rate that its optimiser reads.
    rates: Vec<[Tensor<f32>; 2]>,
}

impl Schedule {
    /// A schedule over the groups that `optimizer` now has, from their present rates. It sets those of the first step.
    ///
    /// # Errors
    /// [`Error::Argument`] for a decay of no steps or a negative factor, and [`Error::Capture`] inside a capture.
    pub fn new<O: Options>(optimizer: &Optimizer<O>, options: ScheduleOptions) -> Result<Self> {
        expect_no_capture(OP)?;
        expect_sizes(OP, [("factor", options.factor)])?;
        if options.period == 0 {
            return Err(Error::argument(OP, "steps", "at least 1", 0));
        }
        let rates = optimizer.rates().map(|lr| Ok([lr.converted(OP)?, lr.clone()])).collect::<Result<_>>()?;
        let schedule = Self { options, steps: Tensor::zeros(optimizer.device(), [])?, rates };
        schedule.set_rates().map(|()| schedule)
    }

    /// Moves to the next step's rates. Call it after the optimiser's step.
    pub fn step(&mut self) -> Result<()> {
        self.steps.device().all_or_none(OP, || {
            kernels::CountStep::launch_all(OP, [kernels::CountStep { steps: &self.steps, skip: None }])?;
            self.set_rates()
        })
    }

    /// How many steps it has taken. It waits for the device.
    pub fn steps(&self) -> Result<usize> {
        Ok(self.steps.item()? as usize)
    }

    /// Each group's present rate. It waits for the device.
    pub fn last_lr(&self) -> Result<Vec<f32>> {
        self.rates.iter().map(|[_, lr]| lr.item()).collect()
    }

    /// The count, `last_epoch`, and each group's rate at the factor 1, `base_lrs.G`.
    pub fn state_dict(&self) -> StateDict {
        let bases = self.rates.iter().enumerate().map(|(at, [base, _])| (format!("base_lrs.{at}"), base.into()));
        bases.chain([("last_epoch".into(), (&self.steps).into())]).collect()
    }

    fn set_rates(&self) -> Result<()> {
        let (ScheduleOptions { warmup, decay, period, factor }, steps) = (self.options, &self.steps);
        let factor = factor as f32;
        let items =
            self.rates.iter().map(|[base, lr]| kernels::Schedule { steps, base, lr, warmup, period, factor, decay });
        kernels::Schedule::launch_all(OP, items)
    }
}
