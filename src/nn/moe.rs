//! A mixture of experts.

use super::{Linear, Members, Module, uniform_parameter};
use crate::{Error, Float, Result, Rng, Tensor};

/// Sends each token to `k` SwiGLU experts by its softmax scores, and sums their results with those scores scaled to 1.
///
/// Its state is `gate.weight`, `experts.gate_up_proj` and `experts.down_proj`. Clones share the parameters.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Moe<T: Float> {
    /// The router.
    pub gate: Linear<T>,
    /// [experts, 2 · hidden, width]: each expert's gate, then its up projection.
    pub gate_up_proj: Tensor<T>,
    /// [experts, width, hidden].
    pub down_proj: Tensor<T>,
    /// Added to the scores for the choice of experts alone; see [`Tensor::moe_update_bias`]. It starts as `None`, and is
    /// saved as `gate.e_score_correction_bias`.
    pub score_bias: Option<Tensor<f32>>,
    /// The experts that each token goes to.
    pub k: usize,
}

impl<T: Float> Moe<T> {
    /// A layer whose matrices each start as a [`Linear`]'s.
    ///
    /// # Errors
    /// [`Error::Argument`] unless `k` is from 1 to `experts`.
    pub fn new(rng: &Rng, width: usize, hidden: usize, experts: usize, k: usize) -> Result<Self> {
        if !(1..=experts).contains(&k) {
            return Err(Error::argument("Moe", "k", format_args!("from 1 to {experts}"), k));
        }
        Ok(Self {
            gate: Linear::without_bias(rng, width, experts)?,
            gate_up_proj: uniform_parameter(rng, [experts, hidden.saturating_mul(2), width], width)?,
            down_proj: uniform_parameter(rng, [experts, width, hidden], hidden)?,
            score_bias: None,
            k,
        })
    }

    /// The layer over the last axis.
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        Ok(self.forward_with_load(x)?.0)
    }

    /// As [`forward`](Self::forward), with the number of tokens that each expert took.
    pub fn forward_with_load(&self, x: &Tensor<T>) -> Result<(Tensor<T>, Tensor<i32>)> {
        let (tokens, width) = x.rows_and_width("Moe")?;
        let rows = x.reshaped("Moe", [tokens, width])?;
        let scores = self.gate.forward(&rows)?.cast::<f32>()?.softmax(1)?;
        let ranked = self.score_bias.iter().try_fold(scores.detach(), |scores, bias| scores.add(bias.detach()))?;
        let (_, chosen) = ranked.top_k(self.k, 1, true)?;
        let plan = chosen.moe_plan(scores.shape()[1])?;

        let both = rows.moe_gather(&plan)?.grouped_linear(&self.gate_up_proj, None, &plan.ends())?;
        let halves = both.split([both.shape()[1] / 2; 2], 1)?;
        let outputs = halves[0].silu()?.mul(&halves[1])?.grouped_linear(&self.down_proj, None, &plan.ends())?;
        let y = outputs.moe_combine(&plan, &scores.moe_route_weights(&chosen)?)?;
        Ok((y.reshape(x.shape())?, plan.load()?))
    }
}

impl<T: Float> Module for Moe<T> {
    fn members(&self, members: &mut Members) {
        members.module("gate", &self.gate).buffer("gate.e_score_correction_bias", &self.score_bias);
        members.parameter("experts.gate_up_proj", &self.gate_up_proj).parameter("experts.down_proj", &self.down_proj);
    }
}
