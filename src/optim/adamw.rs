//! Adam with decoupled weight decay (Loshchilov and Hutter, arXiv:1711.05101).

use std::collections::HashSet;

use crate::ops::setters;
use crate::tensor::with_float;
use crate::{AnyTensor, DType, Error, Float, Gradients, Result, Tensor, kernels};

const OP: &str = "AdamW";

/// The settings of a group of parameters, with PyTorch's defaults.
#[derive(Debug, Clone, Copy)]
pub struct AdamWOptions {
    lr: f64,
    betas: (f64, f64),
    eps: f64,
    weight_decay: f64,
}

impl Default for AdamWOptions {
    fn default() -> Self {
        Self { lr: 1e-3, betas: (0.9, 0.999), eps: 1e-8, weight_decay: 0.01 }
    }
}

impl AdamWOptions {
    setters! {
        /// The learning rate. The default is 0.001.
        lr: f64;
        /// The decay of the mean gradient and of its mean square. The default is (0.9, 0.999).
        betas: (f64, f64);
        /// Added to the root mean square. The default is 1e-8.
        eps: f64;
        /// The default is 0.01.
        weight_decay: f64;
    }

    fn check(&self) -> Result<()> {
        for (name, value) in [("lr", self.lr), ("eps", self.eps), ("weight_decay", self.weight_decay)] {
            expect_size(name, value)?;
        }
        match [self.betas.0, self.betas.1].iter().all(|beta| (0.0..1.0).contains(beta)) {
            true => Ok(()),
            false => Err(Error::argument(OP, "betas", "in 0..1", self.betas)),
        }
    }
}

fn expect_size(name: &'static str, value: f64) -> Result<()> {
    if value >= 0.0 && value.is_finite() {
        Ok(())
    } else {
        Err(Error::argument(OP, name, "finite and not negative", value))
    }
}

/// `torch.optim.AdamW`. A step updates all parameters in place, in a few dispatches.
///
/// A parameter of `f16` or `bf16` gets a master copy in `f32`, so that small updates add up. An element that
/// something else overwrites restarts from its new value.
#[derive(Debug)]
pub struct AdamW {
    groups: Vec<Group>,
    known: HashSet<u64>,
}

#[derive(Debug)]
struct Group {
    options: AdamWOptions,
    lr: Tensor<f32>,
    states: Vec<State>,
}

#[derive(Debug)]
struct State {
    parameter: AnyTensor,
    master: Option<Tensor<f32>>,
    mean: Tensor<f32>,
    mean_square: Tensor<f32>,
    steps: Tensor<u32>,
}

impl AdamW {
    /// An optimiser with one group of parameters. Make it outside any capture.
    ///
    /// # Errors
    /// [`Error::Argument`] for a bad setting, for no parameters, or for one that is listed twice, is not contiguous,
    /// or does not come from [`requires_grad`](Tensor::requires_grad).
    pub fn new(parameters: impl IntoIterator<Item: Into<AnyTensor>>, options: AdamWOptions) -> Result<Self> {
        let mut optimizer = Self { groups: Vec::new(), known: HashSet::new() };
        optimizer.add_group(parameters, options).map(|()| optimizer)
    }

    /// Adds parameters with settings of their own, such as biases without weight decay. It fails as [`Self::new`] does.
    pub fn add_group(
        &mut self,
        parameters: impl IntoIterator<Item: Into<AnyTensor>>,
        options: AdamWOptions,
    ) -> Result<()> {
        options.check()?;
        let parameters: Vec<AnyTensor> = parameters.into_iter().map(Into::into).collect();
        let first = parameters.first().ok_or_else(|| Error::argument(OP, "parameters", "at least one tensor", 0))?;
        let device = self.groups.first().map_or(first.device(), |group| group.lr.device()).clone();
        let (mut known, mut states) = (self.known.clone(), Vec::new());
        for parameter in parameters {
            let refuse = |expected| Err(Error::argument(OP, "parameters", expected, &parameter));
            let Some(id) = parameter.leaf_id() else { return refuse("tensors from `requires_grad`") };
            if !known.insert(id) {
                return refuse("listed once each");
            }
            if !with_float!(parameter.dtype(), T => parameter.typed::<T>().is_contiguous()) {
                return refuse("contiguous");
            }
            if *parameter.device() != device {
                return Err(Error::WrongDevice { op: OP, argument: "parameters" });
            }
            let zeros = || Tensor::zeros(&device, parameter.shape());
            let master = (parameter.dtype() != DType::F32).then(zeros).transpose()?;
            states.push(State {
                master,
                mean: zeros()?,
                mean_square: zeros()?,
                steps: Tensor::zeros(&device, [])?,
                parameter,
            });
        }
        self.groups.push(Group { options, lr: Tensor::full(&device, [], options.lr as f32)?, states });
        self.known = known;
        Ok(())
    }

    /// Sets the learning rate of every group, for later steps and later replays.
    pub fn set_lr(&mut self, lr: f64) -> Result<()> {
        (0..self.groups.len()).try_for_each(|group| self.set_group_lr(group, lr))
    }

    /// Sets the learning rate of one group. They count from 0, in the order in which they were added.
    pub fn set_group_lr(&mut self, group: usize, lr: f64) -> Result<()> {
        expect_size("lr", lr)?;
        let missing = || Error::argument(OP, "group", format_args!("below {}", self.groups.len()), group);
        self.groups.get(group).ok_or_else(missing)?.lr.write(&[lr as f32])
    }

    /// Updates each parameter that has a gradient.
    pub fn step(&mut self, gradients: &Gradients) -> Result<()> {
        // All that can run out of memory comes first, so that a failed step changes nothing.
        let mut updates = Vec::new();
        for (group, state) in self.groups.iter().flat_map(|group| group.states.iter().map(move |state| (group, state)))
        {
            if let Some(gradient) = gradients.of(&state.parameter) {
                updates.push((
                    group,
                    state,
                    with_float!(gradient.dtype(), T => gradient.typed::<T>().dense(OP)?.into()),
                ));
            }
        }
        kernels::CountStep::launch_all(
            OP,
            updates.iter().map(|(_, state, _)| kernels::CountStep { steps: &state.steps }),
        )?;
        super::FLOATS.into_iter().try_for_each(|dtype| with_float!(dtype, T => update::<T>(&updates)))
    }
}

/// Updates the parameters of type `T`.
fn update<T: Float>(updates: &[(&Group, &State, AnyTensor)]) -> Result<()> {
    let typed: Vec<_> = updates
        .iter()
        .filter_map(|(group, state, gradient)| {
            Some((group, state, state.parameter.downcast::<T>()?, gradient.typed::<T>()))
        })
        .collect();
    let items = typed.iter().map(|(Group { options, lr, .. }, state, parameter, gradient)| kernels::Adamw {
        parameter,
        gradient,
        master: state.master.as_ref(),
        mean: &state.mean,
        mean_square: &state.mean_square,
        steps: &state.steps,
        lr,
        count: parameter.numel(),
        // 1 − β is rounded once, where an f32 β of 0.999 would put it off by 1 in 100,000.
        mean_rate: (1.0 - options.betas.0) as f32,
        square_rate: (1.0 - options.betas.1) as f32,
        eps: options.eps as f32,
        weight_decay: options.weight_decay as f32,
    });
    kernels::Adamw::launch_all(OP, items)
}
