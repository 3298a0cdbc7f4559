//! Dynamic loss scaling, which keeps small gradients within the range of `f16`.

use super::scaler_protocol::{Call, Protocol};
use super::{Optimizer, Options, expect_no_capture};
use crate::ops::setters;
use crate::tensor::{Scaling, with_float};
use crate::{Device, Error, Float, Gradients, Result, StateDict, Tensor, kernels};

const OP: &str = "LossScaler";

/// The settings of a [`LossScaler`], with PyTorch's defaults.
#[derive(Debug, Clone, Copy)]
pub struct LossScalerOptions {
    init_scale: f32,
    growth_factor: f32,
    backoff_factor: f32,
    growth_interval: usize,
}

impl Default for LossScalerOptions {
    fn default() -> Self {
        Self { init_scale: 65536.0, growth_factor: 2.0, backoff_factor: 0.5, growth_interval: 2000 }
    }
}

impl LossScalerOptions {
    setters! {
        /// The first scale. The default is 65,536.
        init_scale: f32;
        /// Multiplies the scale after `growth_interval` good steps in a row. The default is 2.
        growth_factor: f32;
        /// Multiplies the scale after a step whose gradients overflowed. The default is 0.5.
        backoff_factor: f32;
        /// The default is 2,000.
        growth_interval: usize;
    }
}

/// `torch.amp.GradScaler`. It decides on the device whether to skip a step, so it never waits and it replays.
///
/// ```
/// use vulkern::optim::{LossScaler, Sgd, SgdOptions};
/// use vulkern::{Device, Tensor, f16};
///
/// let device = Device::new()?;
/// let w = Tensor::<f16>::ones(&device, [3])?.requires_grad();
/// let mut optimizer = Sgd::new([&w], SgdOptions::default())?;
/// let mut scaler = LossScaler::new(&device, Default::default())?;
/// let loss = w.square()?.cast::<f32>()?.sum(..)?;
/// scaler.step(&mut optimizer, &mut scaler.scale(&loss)?.backward()?)?;
/// scaler.update()?;
/// assert_eq!(scaler.get_scale()?, 32768.0); // The gradient overflowed, so the step was skipped.
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug)]
pub struct LossScaler {
    options: LossScalerOptions,
    scale: Tensor<f32>,
    good_steps: Tensor<u32>,
    /// Whether a gradient was infinite or NaN since the last update.
    overflow: Tensor<u32>,
    protocol: Protocol,
}

impl LossScaler {
    /// A scaler at its first scale.
    ///
    /// # Errors
    /// [`Error::Argument`] for a bad setting, and [`Error::Capture`] inside a capture.
    pub fn new(device: &Device, options: LossScalerOptions) -> Result<Self> {
        expect_no_capture(OP)?;
        let LossScalerOptions { init_scale, growth_factor, backoff_factor, growth_interval } = options;
        for (name, value, (above, below)) in [
            ("init_scale", init_scale, (0.0, f32::INFINITY)),
            ("growth_factor", growth_factor, (1.0, f32::INFINITY)),
            ("backoff_factor", backoff_factor, (0.0, 1.0)),
            ("growth_interval", growth_interval as f32, (0.0, u32::MAX as f32)),
        ] {
            if !(value > above && value < below) {
                return Err(Error::argument(OP, name, format_args!("above {above} and below {below}"), value));
            }
        }
        let (scale, zero) = (Tensor::full(device, [], init_scale)?, || Tensor::zeros(device, []));
        Ok(Self { options, scale, good_steps: zero()?, overflow: zero()?, protocol: Protocol::default() })
    }

    /// The loss times the scale, on which to call `backward`.
    pub fn scale(&self, loss: &Tensor<f32>) -> Result<Tensor<f32>> {
        loss.mul(&self.scale)
    }

    /// Divides the gradients by the scale, into `f32`, and notes whether any is infinite or NaN. Call it to clip or
    /// read them before [`step`](Self::step), which otherwise does it.
    ///
    /// # Errors
    /// [`Error::Gradient`] if these gradients have been unscaled already, or are tracked: the results are not.
    pub fn unscale(&mut self, gradients: &mut Gradients) -> Result<()> {
        if gradients.scaling != Scaling::Untouched {
            return Err(Error::Gradient { op: OP, reason: "these gradients have been unscaled already" });
        }
        gradients.expect_untracked(OP)?;
        self.divide(gradients, &self.scale.clone())
    }

    /// The optimiser's step, unless a gradient has overflowed. Several optimisers may share one `gradients`.
    ///
    /// # Errors
    /// As [`Optimizer::step`], and [`Error::Gradient`] for a second step of one optimiser without an
    /// [`update`](Self::update). In a graph, a replay gives that.
    pub fn step<O: Options>(&mut self, optimizer: &mut Optimizer<O>, gradients: &mut Gradients) -> Result<()> {
        self.scale.expect_device(OP, "optimizer", optimizer.device())?;
        match gradients.scaling {
            Scaling::Untouched => self.divide(gradients, &self.scale.clone())?,
            Scaling::Summed => self.divide(gradients, &Tensor::ones(self.scale.device(), [])?)?,
            Scaling::Unscaled => {}
        }
        match self.protocol.run(Call::Step(optimizer.id), || optimizer.step_unless(gradients, Some(&self.overflow)))? {
            // The caller leaves at this error, so the round ends here.
            Some(fault) => self.update().and(Err(fault)),
            None => Ok(()),
        }
    }

    /// Ends a step: lowers the scale after an overflow, and raises it after enough steps without one. After a fault it
    /// does neither.
    ///
    /// # Errors
    /// [`Error::Gradient`] if nothing has been unscaled since the last call.
    pub fn update(&mut self) -> Result<()> {
        let Self { options, scale, good_steps, overflow, protocol } = self;
        let LossScalerOptions { growth_factor, backoff_factor, growth_interval, .. } = *options;
        protocol.run(Call::Update, || {
            let skip = &Tensor::filled(OP, scale.device(), &[], 0)?;
            let update = kernels::UpdateLossScale {
                scale,
                good_steps,
                overflow,
                skip,
                growth_factor,
                backoff_factor,
                growth_interval,
            };
            scale.device().unless_faulty(OP, skip.binding(), false, || update.launch_as(OP))?;
            kernels::Fill { y: overflow, count: 1, bits: 0 }.launch_as(OP)
        })
    }

    /// The present scale. It waits for the device.
    pub fn get_scale(&self) -> Result<f32> {
        self.scale.item()
    }

    /// The `scale`, and the good steps since it changed, `_growth_tracker`.
    pub fn state_dict(&self) -> StateDict {
        [("scale".into(), (&self.scale).into()), ("_growth_tracker".into(), (&self.good_steps).into())].into()
    }

    fn divide(&mut self, gradients: &mut Gradients, scale: &Tensor<f32>) -> Result<()> {
        self.protocol.run(Call::Unscale, || {
            let results = gradients.values_mut().map(|x| Tensor::uninit(OP, scale.device(), x.shape()));
            let results: Vec<_> = results.collect::<Result<_>>()?;
            for dtype in super::FLOATS {
                with_float!(dtype, T => divide_those_of::<T>(gradients, &results, scale, &self.overflow))?;
            }
            gradients.values_mut().zip(results).for_each(|(gradient, result)| *gradient = result.into());
            gradients.scaling = Scaling::Unscaled;
            Ok(())
        })
    }
}

fn divide_those_of<T: Float>(
    gradients: &mut Gradients,
    results: &[Tensor<f32>],
    scale: &Tensor<f32>,
    overflow: &Tensor<u32>,
) -> Result<()> {
    let typed = gradients.values_mut().zip(results).filter_map(|(x, y)| Some((x.downcast::<T>()?, y)));
    let pairs: Vec<_> = typed.map(|(x, y)| Ok((x.untracked_contiguous(OP)?, y))).collect::<Result<_>>()?;
    kernels::Unscale::launch_all(
        OP,
        pairs.iter().map(|(x, y)| kernels::Unscale { x, scale, y, overflow, count: x.numel() }),
    )
}
