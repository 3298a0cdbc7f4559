//! Recurrent and state-space layers.

mod mamba3;
mod recurrent;
mod wkv;

pub use mamba3::{Mamba3Config, Mamba3Inputs, Mamba3Options, Mamba3Rate, Mamba3State};
pub use recurrent::{RecurrentWeights, RnnActivation};

use crate::{Device, Element, Error, Result, Tensor};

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

fn expect_at_most(op: &'static str, what: &'static str, got: usize, limit: usize) -> Result<()> {
    if got <= limit { Ok(()) } else { Err(Error::Limit { op, what, limit: limit as u64, got: got as u128 }) }
}

/// [`Tensor::dense`] of an operand that may be absent.
fn dense_if<T: Element>(op: &'static str, x: Option<&Tensor<T>>) -> Result<Option<Tensor<T>>> {
    x.map(|x| x.dense(op)).transpose()
}
