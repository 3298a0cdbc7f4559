//! Optimisers that users write in tensor ops.

use super::optimizer::{Algorithm, Update};
use super::{Options, expect_sizes};
use crate::{Error, Float, Result, Tensor, kernels, no_grad};

/// An algorithm of your own, with the settings of one group. As an [`Optimizer`](super::Optimizer) it gets groups,
/// schedules, the loss scaler, checkpoints and `f32` masters, leaves out a step with a fault, and can be captured.
///
/// ```
/// use vulkern::optim::{Optimizer, ParameterStep, UpdateRule};
/// use vulkern::{Device, Result, Tensor};
///
/// struct Signum;
///
/// impl UpdateRule for Signum {
///     const NAME: &str = "Signum";
///     const BUFFERS: &[&str] = &["momentum"];
///
///     fn lr(&self) -> f64 {
///         0.25
///     }
///
///     fn update(&self, step: &mut ParameterStep) -> Result<()> {
///         step.buffers[0] = step.buffers[0].lerp(&step.gradient, 0.1)?;
///         step.weight = step.weight.sub(step.buffers[0].sign()?.mul(&step.lr)?)?;
///         Ok(())
///     }
/// }
///
/// let w = Tensor::<f32>::ones(&Device::new()?, [])?.requires_grad();
/// Optimizer::new([&w], Signum)?.step(&w.square()?.backward()?)?;
/// assert_eq!(w.item()?, 0.75);
/// # Ok::<(), vulkern::Error>(())
/// ```
pub trait UpdateRule {
    /// Its name in errors and checkpoints.
    const NAME: &'static str;
    /// The names of the tensors that it keeps beside each parameter, other than `step` and `master`. They start as
    /// zeros of the parameter's shape.
    const BUFFERS: &'static [&'static str] = &[];

    /// The group's learning rate at the start.
    fn lr(&self) -> f64;

    /// Replaces the weight and the buffers in `step` by new tensors, which the optimiser stores if the step counts.
    /// Write to none in place, and take what changes between steps from `step`, since a replay does not call this.
    fn update(&self, step: &mut ParameterStep) -> Result<()>;
}

/// One parameter's part in a step of an [`UpdateRule`], in `f32`.
#[derive(Debug)]
#[non_exhaustive]
pub struct ParameterStep {
    /// The parameter, or for a half its master copy.
    pub weight: Tensor<f32>,
    /// One for each of [`UpdateRule::BUFFERS`].
    pub buffers: Vec<Tensor<f32>>,
    /// The parameter's gradient.
    pub gradient: Tensor<f32>,
    /// The group's present learning rate, without axes.
    pub lr: Tensor<f32>,
    /// The number of this step, from 1, without axes.
    pub step: Tensor<f32>,
}

impl<R: UpdateRule> Options for R {}

impl<R: UpdateRule> Algorithm for R {
    const NAME: &'static str = <R as UpdateRule>::NAME;

    fn check(&self) -> Result<f64> {
        let op = <R as UpdateRule>::NAME;
        let taken = |(at, name): (usize, &&str)| ["step", "master"].contains(name) || R::BUFFERS[..at].contains(name);
        if R::BUFFERS.iter().enumerate().any(taken) {
            return Err(Error::argument(op, "BUFFERS", "distinct names other than `step` and `master`", R::BUFFERS));
        }
        expect_sizes(op, [("lr", self.lr())]).map(|()| self.lr())
    }

    fn buffers(&self) -> &'static [&'static str] {
        R::BUFFERS
    }

    fn prepare<T: Float>(updates: &mut [Update<Self, T>]) -> Result<()> {
        updates.iter_mut().try_for_each(|update| no_grad(|| new_values(update)).map(|values| update.values = values))
    }

    fn apply<T: Float>(updates: &[Update<Self, T>]) -> Result<()> {
        let op = <R as UpdateRule>::NAME;
        let weights = updates.iter().map(|update| kernels::StoreState {
            parameter: &update.parameter,
            master: update.state.master.as_ref(),
            value: &update.values[0],
            skip: update.skip,
            count: update.parameter.numel(),
        });
        kernels::StoreState::launch_all(op, weights)?;
        let buffers = updates.iter().flat_map(|update| {
            update.state.buffers.iter().zip(&update.values[1..]).map(|(parameter, value)| kernels::StoreState {
                parameter,
                master: None,
                value,
                skip: update.skip,
                count: value.numel(),
            })
        });
        kernels::StoreState::launch_all(op, buffers)
    }
}

/// The new weight, and then each new buffer.
fn new_values<R: UpdateRule, T: Float>(update: &Update<R, T>) -> Result<Vec<Tensor<f32>>> {
    let op = <R as UpdateRule>::NAME;
    let Update { parameter, state, .. } = update;
    let mut weight = parameter.detach().cast::<f32>()?;
    if let Some(master) = &state.master {
        // As in weight.glsl, a master that no longer rounds to its weight is out of date.
        weight = master.cast::<T>()?.eq(parameter)?.where_cond(master, weight)?;
    }
    let gradient = update.gradient.as_ref().map(Tensor::cast).transpose()?.or_else(|| update.gradient_f32.clone());
    let mut step = ParameterStep {
        weight: state.arrangement.logical(&weight),
        buffers: state.buffers.iter().map(|buffer| state.arrangement.logical(buffer)).collect(),
        gradient: state.arrangement.logical(&gradient.expect("an update has a gradient")),
        lr: update.lr.clone(),
        step: state.steps.cast::<f32>()?.add(1)?,
    };
    update.options.update(&mut step)?;
    if step.buffers.len() != state.buffers.len() {
        return Err(Error::argument(
            op,
            "buffers",
            format_args!("{} tensors", state.buffers.len()),
            step.buffers.len(),
        ));
    }
    let stored = |(name, value): (&'static str, &Tensor<f32>)| {
        value.expect_shape(op, name, state.shape())?;
        value.expect_device(op, name, parameter.device())?;
        // A rule may hand back the old weight or a buffer, which the stores are about to overwrite.
        let is_state = value.shares_storage(parameter) || state.buffers.iter().any(|own| value.shares_storage(own));
        let value = state.arrangement.stored(value)?;
        if is_state { value.untracked_copy(op) } else { value.untracked_contiguous(op) }
    };
    let buffers = step.buffers.iter().map(|buffer| ("buffers", buffer));
    [("weight", &step.weight)].into_iter().chain(buffers).map(stored).collect()
}
