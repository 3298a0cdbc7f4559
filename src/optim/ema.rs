//! An exponential moving average of parameters.

use std::collections::HashSet;

use super::arrangement::Arrangement;
use super::last_step::{self, LastStep};
use crate::tensor::with_float;
use crate::{AnyTensor, Error, Float, Result, StateDict, Tensor, kernels};

const OP: &str = "Ema";

/// The exponential moving average of some parameters, in `f32` whatever their type. An update can be captured.
///
/// ```
/// use vulkern::{Device, Tensor, optim::Ema};
///
/// let w = Tensor::<f32>::zeros(&Device::new()?, [])?.requires_grad();
/// let mut ema = Ema::new([&w], 0.75)?;
/// w.write(&[4.0])?;
/// ema.update()?;
/// ema.copy_to([&w])?;
/// assert_eq!(w.item()?, 1.0);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug)]
pub struct Ema {
    parameters: Vec<AnyTensor>,
    averages: Vec<Tensor<f32>>,
    decay: f64,
    /// The optimisers' time at the last update.
    updated: u64,
}

impl Ema {
    /// Averages that start at the parameters' present values. Each update keeps the share `decay` of them.
    ///
    /// # Errors
    /// [`Error::Argument`] for a decay outside 0 to 1, and otherwise as [`Optimizer::new`](super::Optimizer::new).
    pub fn new(parameters: impl IntoIterator<Item: Into<AnyTensor>>, decay: f64) -> Result<Self> {
        super::expect_no_capture(OP)?;
        if !(0.0..=1.0).contains(&decay) {
            return Err(Error::argument(OP, "decay", "from 0 to 1", decay));
        }
        let parameters = super::listed(OP, parameters, &mut HashSet::new())?;
        let copy = |parameter: &AnyTensor| {
            let own = Arrangement::of(parameter);
            Ok(own.logical(
                &with_float!(parameter.dtype(), T => own.stored(&parameter.typed::<T>())?.untracked_copy(OP))?,
            ))
        };
        Ok(Self { averages: parameters.iter().map(copy).collect::<Result<_>>()?, parameters, decay, updated: 0 })
    }

    /// Moves the averages towards the parameters. Call it after the optimiser's step. If a fault has cost that one, or the
    /// parameters depend on one, the averages stay.
    pub fn update(&mut self) -> Result<()> {
        let device = self.averages[0].device();
        let skip = &Tensor::filled(OP, device, &[], 0)?;
        let now = last_step::now();
        for step in LastStep::since(device, self.updated, &self.parameters) {
            device.link(OP, step.skip.binding(), skip.binding())?;
        }
        let update = || super::FLOATS.into_iter().try_for_each(|dtype| with_float!(dtype, T => self.launch::<T>(skip)));
        device.unless_faulty(OP, skip.binding(), false, update)?;
        self.updated = now;
        Ok(())
    }

    /// The averages, in the order of the parameters.
    pub fn averages(&self) -> &[Tensor<f32>] {
        &self.averages
    }

    /// Overwrites `parameters`, such as those of a second model, with the averages in the same order.
    ///
    /// # Errors
    /// [`Error::Argument`] or [`Error::Shape`] unless they are as many, and of the same shapes. Nothing is written then.
    pub fn copy_to(&self, parameters: impl IntoIterator<Item: Into<AnyTensor>>) -> Result<()> {
        let parameters = super::listed(OP, parameters, &mut HashSet::new())?;
        if parameters.len() != self.averages.len() {
            let expected = format!("{} tensors", self.averages.len());
            return Err(Error::argument(OP, "parameters", expected, parameters.len()));
        }
        self.averages[0].expect_device(OP, "parameters", parameters[0].device())?;
        let pairs = || parameters.iter().zip(&self.averages);
        if let Some((parameter, average)) = pairs().find(|(parameter, average)| parameter.shape() != average.shape()) {
            return Err(Error::shape(OP, "parameters", format_args!("shape {:?}", average.shape()), parameter.shape()));
        }
        pairs().try_for_each(|(to, average)| with_float!(to.dtype(), T => to.typed::<T>().assign(OP, average)))
    }

    /// For a checkpoint: the `N`th average as `averages.N`.
    pub fn state_dict(&self) -> StateDict {
        let owned = self.averages.iter().zip(super::origins(OP, self.parameters.iter())).enumerate();
        owned
            .map(|(at, (average, origin))| (format!("averages.{at}"), AnyTensor::from(average).with_origin(origin)))
            .collect()
    }

    fn launch<T: Float>(&self, skip: &Tensor<u32>) -> Result<()> {
        let mut pairs = Vec::new();
        for (any, average) in self.parameters.iter().zip(&self.averages) {
            let (Some(parameter), own) = (any.downcast::<T>(), Arrangement::of(any)) else { continue };
            pairs.push((own.stored(&parameter)?, own.stored(average)?));
        }
        let share = (1.0 - self.decay) as f32;
        let items = pairs.iter().map(|(parameter, average)| kernels::Ema {
            parameter,
            average,
            skip,
            count: average.numel(),
            share,
        });
        kernels::Ema::launch_all(OP, items)
    }
}
