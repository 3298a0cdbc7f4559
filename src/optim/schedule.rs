//! Learning rates that change with a count of steps on the device.

use std::sync::Arc;

use super::rates::SharedRates;
use super::{Optimizer, Options, expect_no_capture, expect_sizes};
use crate::kernels::{self, Decay};
use crate::runtime::on_replay;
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
    /// Each step's factor, if they come from a function.
    factors: Option<Tensor<f32>>,
    steps: Tensor<u32>,
    /// Each group's rate at the factor 1, and the rate that its optimiser reads.
    rates: Vec<[Tensor<f32>; 2]>,
    /// The optimiser's word, through which a step that a fault has cost does not count here either.
    skipped: Tensor<u32>,
    claim: Claim,
}

/// The right to set an optimiser's rates, which a later schedule takes over.
#[derive(Debug, Clone)]
struct Claim {
    rates: SharedRates,
    token: Arc<()>,
}

impl Claim {
    fn expect_current(&self) -> Result<()> {
        match std::ptr::eq(self.rates.lock().schedule.as_ptr(), Arc::as_ptr(&self.token)) {
            true => Ok(()),
            false => {
                Err(Error::Unsupported { op: OP, reason: "a later `Schedule` has taken over its optimiser".into() })
            }
        }
    }
}

impl Schedule {
    /// A schedule over all groups of `optimizer`, from the rates that they had before any schedule. It sets those of
    /// the first step, and takes the place of an earlier schedule.
    ///
    /// # Errors
    /// [`Error::Argument`] for a decay of no steps or a negative factor, and [`Error::Capture`] inside a capture.
    pub fn new<O: Options>(optimizer: &Optimizer<O>, options: ScheduleOptions) -> Result<Self> {
        Self::start(optimizer, options, None)
    }

    /// As [`Self::new`], with the factor of each step, from 0, given by a function, as in `LambdaLR`.
    ///
    /// A replay calls no host code, so the first `steps` factors go into a table on the device. Later steps keep the last.
    ///
    /// # Errors
    /// Also [`Error::Argument`] for a factor that is negative or not finite.
    pub fn from_fn<O: Options>(
        optimizer: &Optimizer<O>,
        steps: usize,
        mut factor: impl FnMut(usize) -> f64,
    ) -> Result<Self> {
        expect_no_capture(OP)?;
        optimizer.device().expect_indexable(OP, steps)?;
        let mut factors = crate::error::zeroed::<f32>(OP, steps)?;
        for (step, entry) in factors.iter_mut().enumerate() {
            let factor = factor(step);
            expect_sizes(OP, [("factor", factor)])?;
            *entry = factor as f32;
        }
        let options = ScheduleOptions { decay: Decay::Table, period: steps, ..Default::default() };
        Self::start(optimizer, options, Some(Tensor::from_slice(optimizer.device(), &factors, [steps])?))
    }

    fn start<O: Options>(
        optimizer: &Optimizer<O>,
        options: ScheduleOptions,
        factors: Option<Tensor<f32>>,
    ) -> Result<Self> {
        expect_no_capture(OP)?;
        expect_sizes(OP, [("factor", options.factor)])?;
        if options.period == 0 {
            return Err(Error::argument(OP, "steps", "at least 1", 0));
        }
        let (current, base) = {
            let rates = optimizer.rates.lock();
            (rates.current.clone(), rates.base.clone())
        };
        let base = base.map_or_else(|| current.iter().map(|lr| lr.untracked_copy(OP)).collect(), Ok)?;
        let schedule = Self {
            options,
            factors,
            steps: Tensor::zeros(optimizer.device(), [])?,
            rates: base.iter().cloned().zip(current).map(Into::into).collect(),
            skipped: optimizer.last.skip.clone(),
            claim: Claim { rates: optimizer.rates.clone(), token: Arc::new(()) },
        };
        schedule.set_rates()?;
        let rates = &mut *optimizer.rates.lock();
        (rates.base, rates.schedule) = (Some(base), Arc::downgrade(&schedule.claim.token));
        Ok(schedule)
    }

    /// Moves to the next step's rates. Call it after the optimiser's step. If a fault has cost that one, this stays too.
    ///
    /// # Errors
    /// [`Error::Unsupported`] once the optimiser has a later schedule.
    pub fn step(&mut self) -> Result<()> {
        self.claim.expect_current()?;
        on_replay(|| {
            let claim = self.claim.clone();
            move |_| claim.expect_current()
        });
        // Always 0, but it depends on the optimiser's faults. A step that a loss scaler skips still counts.
        let skip = &self.skipped.mul(0u32)?;
        let advance = || {
            kernels::CountStep::launch_all(OP, [kernels::CountStep { steps: &self.steps, skip }])?;
            self.set_rates()
        };
        self.steps.device().unless_faulty(OP, skip.binding(), false, advance).map(drop)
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
        let ScheduleOptions { warmup, decay, period, factor } = self.options;
        let steps = &self.steps;
        let factor = factor as f32;
        let factors = self.factors.as_ref();
        let items = self.rates.iter().map(|[base, lr]| kernels::Schedule {
            steps,
            factors,
            base,
            lr,
            warmup,
            period,
            factor,
            decay,
        });
        kernels::Schedule::launch_all(OP, items)
    }
}
