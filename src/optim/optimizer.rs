//! What all optimisers share: groups of parameters, their state, and the course of a step.

use std::collections::HashSet;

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

/// One parameter's part in a step.
pub struct Update<'a, O, T: Float> {
    pub options: &'a O,
    pub lr: &'a Tensor<f32>,
    /// Not zero if the step is to be left out.
    pub skip: Option<&'a Tensor<u32>>,
    pub state: &'a State,
    pub parameter: Tensor<T>,
    /// Of the parameter's type, unless it was summed or unscaled in `f32`.
    pub gradient: Option<Tensor<T>>,
    pub gradient_f32: Option<Tensor<f32>>,
    /// What `prepare` has worked out.
    pub direction: Option<Tensor<bf16>>,
}

#[derive(Debug)]
pub struct State {
    parameter: AnyTensor,
    pub master: Option<Tensor<f32>>,
    pub buffers: Vec<Tensor<f32>>,
    /// This one included, while it is applied.
    pub steps: Tensor<u32>,
}

#[derive(Debug)]
struct Group<O> {
    options: O,
    lr: Tensor<f32>,
    states: Vec<State>,
}

/// [`Sgd`](super::Sgd), [`Adam`](super::Adam), [`AdamW`](super::AdamW) or [`Muon`](super::Muon). A step updates all
/// parameters in place, many in each dispatch.
///
/// A parameter of `f16` or `bf16` gets a master copy in `f32`, so that small updates add up. An element that
/// something else overwrites restarts from its new value.
#[derive(Debug)]
pub struct Optimizer<O: Options> {
    groups: Vec<Group<O>>,
    known: HashSet<u64>,
}

impl<O: Options> Optimizer<O> {
    /// An optimiser with one group of parameters.
    ///
    /// # Errors
    /// [`Error::Argument`] for a bad setting, for no parameters, or for one that is listed twice, is not contiguous,
    /// or does not come from [`requires_grad`](Tensor::requires_grad). [`Error::Capture`] inside a capture.
    pub fn new(parameters: impl IntoIterator<Item: Into<AnyTensor>>, options: O) -> Result<Self> {
        let mut optimizer = Self { groups: Vec::new(), known: HashSet::new() };
        optimizer.add_group(parameters, options).map(|()| optimizer)
    }

    /// Adds parameters with settings of their own, such as biases without weight decay. It fails as [`Self::new`] does.
    pub fn add_group(&mut self, parameters: impl IntoIterator<Item: Into<AnyTensor>>, options: O) -> Result<()> {
        super::expect_no_capture(O::NAME)?;
        let lr = options.check()?;
        let (mut known, mut states) = (self.known.clone(), Vec::new());
        let parameters = super::listed(O::NAME, parameters, &mut known)?;
        let device = parameters[0].device().clone();
        self.rates().try_for_each(|lr| lr.expect_device(O::NAME, "parameters", &device))?;
        for parameter in parameters {
            let zeros = || Tensor::zeros(&device, parameter.shape());
            states.push(State {
                master: (parameter.dtype() != DType::F32).then(zeros).transpose()?,
                buffers: options.buffers().iter().map(|_| zeros()).collect::<Result<_>>()?,
                steps: Tensor::zeros(&device, [])?,
                parameter,
            });
        }
        self.groups.push(Group { options, lr: Tensor::full(&device, [], lr as f32)?, states });
        self.known = known;
        Ok(())
    }

    /// Sets the learning rate of every group, for later steps and later replays.
    pub fn set_lr(&mut self, lr: f64) -> Result<()> {
        (0..self.groups.len()).try_for_each(|group| self.set_group_lr(group, lr))
    }

    /// Sets the learning rate of one group. They count from 0, in the order in which they were added.
    pub fn set_group_lr(&mut self, group: usize, lr: f64) -> Result<()> {
        super::expect_sizes(O::NAME, [("lr", lr)])?;
        let missing = || Error::argument(O::NAME, "group", format_args!("below {}", self.groups.len()), group);
        self.groups.get(group).ok_or_else(missing)?.lr.write(&[lr as f32])
    }

    /// Updates each parameter that has a gradient. A step that fails changes nothing.
    pub fn step(&mut self, gradients: &Gradients) -> Result<()> {
        self.step_unless(gradients, None)
    }

    /// The tensors that a step reads and writes, besides the parameters: `param_groups.G.lr`, and for the `N`th
    /// parameter `state.N.step`, `state.N.master` and PyTorch's buffers, such as `state.N.exp_avg`.
    pub fn state_dict(&self) -> StateDict {
        let rates = self.rates().enumerate().map(|(at, lr)| (format!("param_groups.{at}.lr"), lr.into()));
        let mut all: StateDict = rates.collect();
        for (at, (group, state)) in self.states().enumerate() {
            let floats =
                group.options.buffers().iter().zip(&state.buffers).chain([&"master"].into_iter().zip(&state.master));
            all.extend(floats.map(|(name, buffer)| (format!("state.{at}.{name}"), buffer.into())));
            all.insert(format!("state.{at}.step"), (&state.steps).into());
        }
        all
    }

    pub(super) fn device(&self) -> &Device {
        self.groups[0].lr.device()
    }

    pub(super) fn rates(&self) -> impl Iterator<Item = &Tensor<f32>> {
        self.groups.iter().map(|group| &group.lr)
    }

    pub(super) fn step_unless(&mut self, gradients: &Gradients, skip: Option<&Tensor<u32>>) -> Result<()> {
        let singles = self.prepared::<f32>(gradients, skip)?;
        let halves = (self.prepared::<f16>(gradients, skip)?, self.prepared::<bf16>(gradients, skip)?);
        let stepping = self.states().filter(|(_, state)| gradients.of(&state.parameter).is_some());
        let counts = stepping.map(|(_, state)| kernels::CountStep { steps: &state.steps, skip });
        self.device().all_or_none(O::NAME, || {
            kernels::CountStep::launch_all(O::NAME, counts)?;
            O::apply(&singles)?;
            O::apply(&halves.0)?;
            O::apply(&halves.1)
        })
    }

    fn states(&self) -> impl Iterator<Item = (&Group<O>, &State)> {
        self.groups.iter().flat_map(|group| group.states.iter().map(move |state| (group, state)))
    }

    /// The updates of the parameters of type `T`, since a list kernel takes one type at a time.
    fn prepared<'a, T: Float>(
        &'a self,
        gradients: &Gradients,
        skip: Option<&'a Tensor<u32>>,
    ) -> Result<Vec<Update<'a, O, T>>> {
        let mut updates = Vec::new();
        for (Group { options, lr, .. }, state) in self.states() {
            let Some((parameter, any)) = state.parameter.downcast().zip(gradients.of(&state.parameter)) else {
                continue;
            };
            let gradient = any.downcast::<T>().map(|gradient| gradient.dense(O::NAME)).transpose()?;
            let gradient_f32 = gradient.is_none().then(|| any.typed::<f32>().dense(O::NAME)).transpose()?;
            updates.push(Update { options, lr, skip, state, parameter, gradient, gradient_f32, direction: None });
        }
        O::prepare(&mut updates).map(|()| updates)
    }
}
