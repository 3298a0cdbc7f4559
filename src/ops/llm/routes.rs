//! A router's choice of experts for a few tokens, in the form that the vector kernel follows.

use crate::{Result, Tensor, kernels};

/// The kernel ranks them in shared memory.
const MAX_EXPERTS: usize = 1024;

/// [tokens, active, 2]: each slot's expert, and the bits of its share.
pub(crate) struct Routes(pub(super) Tensor<u32>);

impl Routes {
    /// Whether so few slots meet at an expert that sorting them by expert would save little.
    pub fn suit(tokens: usize, active: usize, count: usize) -> bool {
        count <= MAX_EXPERTS && tokens * active <= 2 * count
    }

    /// From `logits` of [tokens, experts]. The shares are a softmax over all experts, or with `normalize` over the chosen
    /// ones, times each one's gain.
    pub fn new(
        op: &'static str,
        logits: &Tensor<f32>,
        bias: Option<&Tensor<f32>>,
        gains: Option<&Tensor<f32>>,
        active: usize,
        normalize: bool,
    ) -> Result<Self> {
        let (tokens, count) = (logits.shape()[0], logits.shape()[1]);
        let routes = Tensor::uninit(op, logits.device(), [tokens, active, 2])?;
        let summed = if normalize { active } else { count };
        kernels::Routes { logits, bias, gains, routes: &routes, tokens, count, slots: active, summed }.launch_as(op)?;
        Ok(Self(routes))
    }

    pub(super) fn active(&self) -> usize {
        self.0.shape()[1]
    }
}
