//! What all optimisers share: groups of parameters, their state, and the course of a step.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::arrangement::Arrangement;
use super::last_step::LastStep;
use super::rates::SharedRates;
use crate::runtime::{on_replay, refuse_in_capture};
use crate::tensor::with_float;

use crate::{AnyTensor, DType, Device, Error, Float, Gradients, Result, StateDict, Tensor, bf16, f16, kernels};

/// The settings of a group of parameters, whose type selects the algorithm of an [`Optimizer`].
pub trait Options: Algorithm {}

/// Private, which seals [`Options`].
pub trait Algorithm: Sized {
    const NAME: &'static str;

    /// Checks the settings, and gives the learning rate.
    fn check(&self) -> Result<f64>;

    /// PyTorch's names for the `f32` tensors that it keeps beside each parameter.
    fn buffers(&self) -> &'static [&'static str];

    /// Whatever needs memory. It changes no state, so that a step that fails changes nothing.
    fn prepare<T: Float>(_updates: &mut [Update<Self, T>]) -> Result<()> {
        Ok(())
    }

    fn apply<T: Float>(updates: &[Update<Self, T>]) -> Result<()>;
}

/// One parameter's part in a step. Its tensors are contiguous, with their axes as the parameter's lie in memory.
pub struct Update<'a, O, T: Float> {
    pub options: &'a O,
    pub lr: &'a Tensor<f32>,
    /// Not zero if the step is to be left out.
    pub skip: &'a Tensor<u32>,
    pub state: &'a State,
    pub parameter: Tensor<T>,
    /// Of the parameter's type, unless it was summed or unscaled in `f32`.
    pub gradient: Option<Tensor<T>>,
    pub gradient_f32: Option<Tensor<f32>>,
    /// What `prepare` has worked out.
    pub direction: Option<Tensor<bf16>>,
    /// Or the new weight, and then each new buffer.
    pub values: Vec<Tensor<f32>>,
}

#[derive(Debug)]
pub struct State {
    parameter: AnyTensor,
    /// That of the parameter, in which the master and the buffers are stored.
    pub arrangement: Arrangement,
    pub master: Option<Tensor<f32>>,
    pub buffers: Vec<Tensor<f32>>,
    /// This one included, while it is applied.
    pub steps: Tensor<u32>,
}

impl State {
    /// The parameter's own, whatever its arrangement.
    pub fn shape(&self) -> &[usize] {
        self.parameter.shape()
    }
}

#[derive(Debug)]
struct Group<O> {
    options: O,
    lr: Tensor<f32>,
    states: Vec<State>,
}

/// [`Sgd`](super::Sgd), [`AdamW`](super::AdamW) and their kin, or an [`UpdateRule`](super::UpdateRule) of your own. A
/// step updates all parameters in place, many in each dispatch.
///
/// A parameter of `f16` or `bf16` gets a master copy in `f32`, so that small updates add up. An element that
/// something else overwrites restarts from its new value.
#[derive(Debug)]
pub struct Optimizer<O: Options> {
    groups: Vec<Group<O>>,
    pub(super) id: u64,
    pub(super) rates: SharedRates,
    pub(super) last: Arc<LastStep>,
}

impl<O: Options> Optimizer<O> {
    /// An optimiser with one group of parameters.
    ///
    /// # Errors
    /// [`Error::Argument`] for a bad setting, for no parameters, or for one that is listed twice, has gaps or
    /// repeats, or does not come from [`requires_grad`](Tensor::requires_grad). [`Error::Capture`] inside a capture.
    pub fn new(parameters: impl IntoIterator<Item: Into<AnyTensor>>, options: O) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        super::expect_no_capture(O::NAME)?;
        let parameters = super::listed(O::NAME, parameters, &mut HashSet::new())?;
        let mut optimizer = Self {
            groups: Vec::new(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            rates: SharedRates::default(),
            last: LastStep::new(Tensor::zeros(parameters[0].device(), [])?),
        };
        optimizer.add_group(parameters, options).map(|()| optimizer)
    }

    /// Adds parameters with settings of their own, such as biases without weight decay.
    ///
    /// # Errors
    /// As [`Self::new`], and [`Error::Unsupported`] while the optimiser has a [`Schedule`](super::Schedule).
    pub fn add_group(&mut self, parameters: impl IntoIterator<Item: Into<AnyTensor>>, options: O) -> Result<()> {
        super::expect_no_capture(O::NAME)?;
        self.rates
            .lock()
            .expect_unscheduled(O::NAME, "its `Schedule` would not reach a new group: add groups first")?;
        let lr = options.check()?;
        let mut known = self.last.parameters.lock().clone();
        let mut states = Vec::new();
        let parameters = super::listed(O::NAME, parameters, &mut known)?;
        let device = parameters[0].device().clone();
        self.last.skip.expect_device(O::NAME, "parameters", &device)?;
        for parameter in parameters {
            let arrangement = Arrangement::of(&parameter);
            let shape =
                with_float!(parameter.dtype(), T => arrangement.stored(&parameter.typed::<T>())?.shape().to_vec());
            let zeros = || Tensor::zeros(&device, &shape);
            states.push(State {
                master: (parameter.dtype() != DType::F32).then(zeros).transpose()?,
                buffers: options.buffers().iter().map(|_| zeros()).collect::<Result<_>>()?,
                steps: Tensor::zeros(&device, [])?,
                parameter,
                arrangement,
            });
        }
        let new_rate = || Tensor::full(&device, [], lr as f32);
        let lr = new_rate()?;
        let base = new_rate()?;
        let rates = &mut *self.rates.lock();
        rates.current.push(lr.clone());
        rates.base.iter_mut().for_each(|bases| bases.push(base.clone()));
        self.groups.push(Group { options, lr, states });
        *self.last.parameters.lock() = known;
        Ok(())
    }

    /// Sets the learning rate of every group, for later steps and later replays.
    ///
    /// # Errors
    /// [`Error::Capture`] inside a capture, and [`Error::Unsupported`] while a [`Schedule`](super::Schedule) sets the rates.
    pub fn set_lr(&mut self, lr: f64) -> Result<()> {
        (0..self.groups.len()).try_for_each(|group| self.set_group_lr(group, lr))
    }

    /// Sets the learning rate of one group. They count from 0, in the order in which they were added.
    pub fn set_group_lr(&mut self, group: usize, lr: f64) -> Result<()> {
        super::expect_sizes(O::NAME, [("lr", lr)])?;
        let missing = || Error::argument(O::NAME, "group", format_args!("below {}", self.groups.len()), group);
        let rate = &self.groups.get(group).ok_or_else(missing)?.lr;
        let rates = self.rates.lock();
        refuse_in_capture(
            "set_lr",
            "every replay would set this rate again: set it between replays, or use a `Schedule`",
        )?;
        rates.expect_unscheduled("set_lr", "a `Schedule` would overwrite the rate: drop it, and its graphs, first")?;
        let tensors: Vec<_> = rates.base.iter().map(|bases| bases[group].clone()).chain([rate.clone()]).collect();
        // A replay holds the stream while it looks at the rates.
        drop(rates);
        tensors.iter().try_for_each(|tensor| tensor.write(&[lr as f32]))
    }

    /// Updates each parameter that has a gradient and is not frozen. A step that fails changes nothing.
    ///
    /// Nor does a step whose gradients depend on a fault, such as a label out of range. That is decided on the device,
    /// and the next read of anything that depends on the parameters gives the fault, unless a caller has had it by then.
    ///
    /// # Errors
    /// [`Error::Gradient`] if no parameter has a gradient though some are not frozen, and a fault of the gradients that
    /// a caller has had already.
    pub fn step(&mut self, gradients: &Gradients) -> Result<()> {
        self.step_unless(gradients, None)?.map_or(Ok(()), Err)
    }

    /// The tensors that a step reads and writes, besides the parameters: `param_groups.G.lr`, and for the `N`th
    /// parameter `state.N.step`, `state.N.master` and PyTorch's buffers, such as `state.N.exp_avg`.
    pub fn state_dict(&self) -> StateDict {
        let rates =
            self.groups.iter().enumerate().map(|(at, group)| (format!("param_groups.{at}.lr"), (&group.lr).into()));
        let mut all: StateDict = rates.collect();
        let origins = super::origins(O::NAME, self.states().map(|(_, state)| &state.parameter));
        for (at, ((group, state), origin)) in self.states().zip(origins).enumerate() {
            let floats =
                group.options.buffers().iter().zip(&state.buffers).chain([&"master"].into_iter().zip(&state.master));
            all.extend(
                floats.map(|(name, buffer)| (format!("state.{at}.{name}"), state.arrangement.logical(buffer).into())),
            );
            all.insert(format!("state.{at}.step"), AnyTensor::from(&state.steps).with_origin(origin));
        }
        all
    }

    pub(super) fn device(&self) -> &Device {
        self.last.skip.device()
    }

    /// The step, unless `overflow` is set or there is a fault. It gives a fault that a caller has had already.
    pub(super) fn step_unless(
        &mut self,
        gradients: &Gradients,
        overflow: Option<&Tensor<u32>>,
    ) -> Result<Option<Error>> {
        let skip = &self.last.skip;
        let counts: Vec<_> =
            self.stepping(gradients).map(|(_, state, _)| kernels::CountStep { steps: &state.steps, skip }).collect();
        if counts.is_empty() && self.states().any(|(_, state)| state.parameter.is_tracked()) {
            let reason = "none of its parameters has a gradient: the loss does not depend on them";
            return Err(Error::Gradient { op: O::NAME, reason });
        }
        let singles = self.prepared::<f32>(gradients)?;
        let halves = (self.prepared::<f16>(gradients)?, self.prepared::<bf16>(gradients)?);
        self.keep_graphs_current();
        self.last.note();
        match overflow {
            Some(overflow) => skip.assign(O::NAME, overflow)?,
            None => kernels::Fill { y: skip, count: 1, bits: 0 }.launch_as(O::NAME)?,
        }
        self.device().unless_faulty(O::NAME, skip.binding(), true, || {
            kernels::CountStep::launch_all(O::NAME, counts)?;
            O::apply(&singles)?;
            O::apply(&halves.0)?;
            O::apply(&halves.1)
        })
    }

    /// Has a graph with this step refuse to replay once it would train other parameters than an eager step.
    fn keep_graphs_current(&self) {
        on_replay(|| {
            let parameters: Vec<_> =
                self.states().map(|(_, state)| (state.parameter.clone(), state.parameter.is_tracked())).collect();
            let rates = self.rates.clone();
            let groups = self.groups.len();
            move |_| {
                let reason = if rates.lock().current.len() != groups {
                    "a group has been added to its optimiser since the capture: capture the step again"
                } else if parameters.iter().any(|(parameter, tracked)| parameter.is_tracked() != *tracked) {
                    "a parameter of its optimiser has been frozen or unfrozen since the capture: undo that, or capture \
                     the step again"
                } else {
                    return Ok(());
                };
                Err(Error::Capture { op: "replay", reason })
            }
        });
    }

    fn stepping<'a>(
        &'a self,
        gradients: &'a Gradients,
    ) -> impl Iterator<Item = (&'a Group<O>, &'a State, &'a AnyTensor)> {
        let training = self.states().filter(|(_, state)| state.parameter.is_tracked());
        training.filter_map(|(group, state)| Some((group, state, gradients.of(&state.parameter)?)))
    }

    fn states(&self) -> impl Iterator<Item = (&Group<O>, &State)> + Clone {
        self.groups.iter().flat_map(|group| group.states.iter().map(move |state| (group, state)))
    }

    /// The updates of the parameters of type `T`, since a list kernel takes one type at a time.
    fn prepared<'a, T: Float>(&'a self, gradients: &'a Gradients) -> Result<Vec<Update<'a, O, T>>> {
        let mut updates = Vec::new();
        let skip = &self.last.skip;
        for (Group { options, lr, .. }, state, any) in self.stepping(gradients) {
            let Some(parameter) = state.parameter.downcast() else { continue };
            let parameter = state.arrangement.stored(&parameter)?;
            let gradient = any.downcast::<T>().map(|gradient| state.arrangement.stored(&gradient)).transpose()?;
            let gradient_f32 = gradient.is_none().then(|| state.arrangement.stored(&any.typed::<f32>())).transpose()?;
            updates.push(Update {
                options,
                lr,
                skip,
                state,
                parameter,
                gradient,
                gradient_f32,
                direction: None,
                values: Vec::new(),
            });
        }
        Tensor::make_contiguous(O::NAME, updates.iter_mut().flat_map(|update| &mut update.gradient))?;
        Tensor::make_contiguous(O::NAME, updates.iter_mut().flat_map(|update| &mut update.gradient_f32))?;
        O::prepare(&mut updates).map(|()| updates)
    }
}
