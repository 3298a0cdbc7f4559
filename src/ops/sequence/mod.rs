//! Recurrent and state-space layers.

mod gated_delta;
mod mamba3;
mod recurrent;
mod wkv;

#[cfg(feature = "llm")]
pub(crate) use gated_delta::MAX_DELTA_KEY;
pub use mamba3::{Mamba3Config, Mamba3Inputs, Mamba3Options, Mamba3Rate, Mamba3State};
pub use recurrent::{RecurrentWeights, RnnActivation};

use crate::{Device, Element, Result, Tensor};

/// The loop trips that a launch plans for on old lavapipe, which allows an invocation 65,535.
const CAPPED_TRIPS: usize = 50_000;

fn expect<T: Element>(
    op: &'static str,
    argument: &'static str,
    x: &Tensor<T>,
    shape: &[usize],
    device: &Device,
) -> Result<()> {
    x.expect_shape(op, argument, shape)?;
    x.expect_device(op, argument, device)
}

/// [`Tensor::untracked_contiguous`] of an operand that may be absent.
fn untracked_contiguous_if<T: Element>(op: &'static str, x: Option<&Tensor<T>>) -> Result<Option<Tensor<T>>> {
    x.map(|x| x.untracked_contiguous(op)).transpose()
}
