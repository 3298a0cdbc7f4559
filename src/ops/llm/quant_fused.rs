//! What the kernels for few rows share: the work around a product, and the pieces in which they read.

use super::format::DECODED_AT_ONCE;
use super::{QuantFormat, QuantTensor, Routes};
use crate::{Float, Result, Tensor, kernels};

/// Up to this many rows, the saved dispatches outweigh what the large tiles would gain.
pub(super) const FUSED_ROWS: usize = 32;

/// What a product can do around itself, which saves a decode step most of its dispatches.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fused<'a, T: Float> {
    /// The weight and the epsilon of an RMS norm of x.
    pub norm: Option<(&'a Tensor<T>, f32)>,
    /// Gives gate(the first half of the weight's outputs) · the second.
    pub gating: Option<Gating>,
    pub bias: Option<&'a Tensor<T>>,
    pub residual: Option<&'a Tensor<T>>,
    /// The weight, and any bias, then has one more axis for the experts.
    pub routing: Option<Routing<'a>>,
    /// Whether the vector kernel may round x to bytes.
    pub rounds: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Gating {
    Silu,
    GeluTanh,
    /// gpt-oss's, with its limit.
    Clamped(f32),
}

#[derive(Clone, Copy)]
pub(crate) enum Routing<'a> {
    /// From a row for each token to one for each of its slots.
    Spread(&'a Routes),
    /// Back, to the sum by their shares.
    Combine(&'a Routes),
}

impl<T: Float> Fused<'_, T> {
    /// `GATED`, `GATING` and `LIMIT_BITS`.
    pub(super) fn gating_constants(&self) -> (bool, kernels::Gating, usize) {
        match self.gating {
            None => (false, kernels::Gating::Silu, 0),
            Some(Gating::Silu) => (true, kernels::Gating::Silu, 0),
            Some(Gating::GeluTanh) => (true, kernels::Gating::GeluTanh, 0),
            Some(Gating::Clamped(limit)) => (true, kernels::Gating::Clamped, limit.to_bits() as usize),
        }
    }
}

/// A matrix whose rows are whole, aligned pieces.
pub(super) fn in_pieces<T: Float>(op: &'static str, x: &Tensor<T>) -> Result<Tensor<T>> {
    let aligned = x.shape()[1].is_multiple_of(DECODED_AT_ONCE) && x.layout().offset.is_multiple_of(8);
    if aligned { Ok(x.detach()) } else { x.detach().zero_padded(op, 1, DECODED_AT_ONCE) }
}

/// Two where neighbouring pieces share their bytes or their scale.
pub(super) fn pieces_in_a_run(weight: &QuantTensor) -> usize {
    let format = weight.format();
    if format.block_len() > 1 && !matches!(format, QuantFormat::Q8_0 | QuantFormat::Q8_1) { 2 } else { 1 }
}
