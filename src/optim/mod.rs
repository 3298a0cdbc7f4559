//! Optimisers, schedules, loss scaling and gradient clipping. Their state lives on the device, so a captured step
//! replays correctly.
//!
//! ```
//! use vulkern::optim::{AdamW, AdamWOptions, clip_grad_norm};
//! use vulkern::{Device, Tensor};
//!
//! let device = Device::new()?;
//! let w = Tensor::<f32>::zeros(&device, [3])?.requires_grad();
//! let mut optimizer = AdamW::new([&w], AdamWOptions::default().lr(0.1).weight_decay(0.0))?;
//! let step = device.capture(|| {
//!     let loss = w.sub(2.0)?.square()?.mean(..)?;
//!     let mut gradients = loss.backward()?;
//!     clip_grad_norm(&mut gradients, 1.0)?;
//!     optimizer.step(&gradients)?;
//!     Ok(loss)
//! })?;
//! for _ in 0..200 {
//!     step.replay()?;
//! }
//! assert!(step.output().item()? < 1e-4);
//! # Ok::<(), vulkern::Error>(())
//! ```

mod adam;
mod adaptive;
mod arrangement;
mod clip;
mod ema;
mod gradient_buffer;
mod last_step;
mod loss_scaler;
mod muon;
mod optimizer;
mod rates;
mod scaler_protocol;
mod schedule;
mod sgd;
mod update_rule;

pub use adam::{Adam, AdamOptions, AdamW, AdamWOptions};
pub use adaptive::{Adagrad, AdagradOptions, Lion, LionOptions, RmsProp, RmsPropOptions};
pub use clip::{clip_grad_norm, clip_grad_norm_of};
pub use ema::Ema;
pub use gradient_buffer::GradientBuffer;
pub use loss_scaler::{LossScaler, LossScalerOptions};
pub use muon::{AdjustLr, Muon, MuonOptions};
pub use optimizer::{Optimizer, Options};
pub use schedule::{Schedule, ScheduleOptions};
pub use sgd::{Sgd, SgdOptions};
pub use update_rule::{ParameterStep, UpdateRule};

use std::collections::HashSet;

use crate::tensor::{Origin, with_float};
use crate::{AnyTensor, DType, Error, Result};
use arrangement::Arrangement;

/// A list kernel takes one element type at a time.
const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::Bf16];

fn expect_no_capture(op: &'static str) -> Result<()> {
    crate::runtime::refuse_in_capture(op, "each replay would start its state afresh: make it before the capture")
}

/// Settings that reach a kernel as `f32`.
fn expect_sizes<const N: usize>(op: &'static str, settings: [(&'static str, f64); N]) -> Result<()> {
    match settings.into_iter().find(|&(_, value)| !(value >= 0.0 && (value as f32).is_finite())) {
        Some((name, value)) => Err(Error::argument(op, name, "finite and not negative", value)),
        None => Ok(()),
    }
}

/// Whose the state of each of `parameters` is, in their order.
fn origins<'a>(
    algorithm: &'static str,
    parameters: impl Iterator<Item = &'a AnyTensor> + Clone,
) -> impl Iterator<Item = Origin> {
    let mut ids: Vec<_> = parameters.clone().map(AnyTensor::leaf_id).collect();
    ids.sort_unstable();
    parameters.map(move |parameter| {
        let seniority = ids.partition_point(|&id| id < parameter.leaf_id());
        Origin::Optimizer { algorithm, parameter: parameter.clone(), seniority }
    })
}

/// One or more dense parameters on one device, none of them in `known`, to which they are added.
fn listed(
    op: &'static str,
    parameters: impl IntoIterator<Item: Into<AnyTensor>>,
    known: &mut HashSet<u64>,
) -> Result<Vec<AnyTensor>> {
    let parameters: Vec<AnyTensor> = parameters.into_iter().map(Into::into).collect();
    let first = parameters.first().ok_or_else(|| Error::argument(op, "parameters", "at least one tensor", 0))?;
    for parameter in &parameters {
        let refuse = |expected| Err(Error::argument(op, "parameters", expected, parameter));
        let Some(id) = parameter.leaf_id() else { return refuse("tensors from `requires_grad`") };
        if !known.insert(id) {
            return refuse("listed once each");
        }
        if !with_float!(parameter.dtype(), T => Arrangement::of(parameter).stored(&parameter.typed::<T>())?.is_contiguous())
        {
            return refuse("contiguous, or permuted from that");
        }
        if parameter.device() != first.device() {
            return Err(Error::WrongDevice { op, argument: "parameters" });
        }
    }
    Ok(parameters)
}
