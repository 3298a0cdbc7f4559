//! The gradient of the chunked recurrence. It too is parallel but for one pass over the chunks' states.

use super::checks::Sizes;
use super::chunks::{Chunks, product, scaled};
use crate::ops::sequence::untracked_contiguous_if;
use crate::tensor::Saved;
use crate::{Result, Tensor, kernels};

/// What the forward pass leaves: a few values for each line, and a state for each chunk.
pub struct Kept {
    pub queries: Tensor<f32>,
    pub keys: Tensor<f32>,
    pub values: Saved<f32>,
    /// dt, a_dt and trap.
    pub scalars: [Saved<f32>; 3],
    pub skip: Option<Saved<f32>>,
    pub scores: Tensor<f32>,
    pub reach: Tensor<f32>,
    pub share: Tensor<f32>,
    pub starts: Tensor<f32>,
}

impl Kept {
    /// The gradients of the queries, keys and values, dt, a_dt, trap, the skip and the initial state.
    pub fn backward(
        &self,
        plan: Chunks,
        dy: &Tensor<f32>,
        dlast: Option<&Tensor<f32>>,
    ) -> Result<[Option<Tensor<f32>>; 8]> {
        let Chunks { count: chunks, lines, .. } = plan;
        let Sizes { batch, tokens, heads, rank, .. } = plan.sizes;
        let Self { queries, keys, scores, reach, share, starts, .. } = self;
        let forward = plan.form.op;
        let op = plan.form.backward;
        let values = self.values.get(forward)?;
        let all = batch * heads * chunks;
        let [dt, a_dt, trap] = self.scalars.each_ref().map(|saved| saved.get(forward));
        let dt = dt?;
        let a_dt = a_dt?;
        let trap = trap?;
        let dy = &plan.matrices(op, dy)?;

        // Through the states.
        let dstarts = product(op, &dy.flipped(), &scaled(op, queries, reach)?, None)?;
        let (dwritten, dinitial) =
            plan.carry(op, &dstarts, reach, untracked_contiguous_if(op, dlast)?.as_ref(), true)?;
        let (dqueries, dreach) = unscaled(op, &product(op, dy, starts, None)?, queries, reach)?;
        let (dvalues, dshare) = unscaled(op, &product(op, keys, &dwritten.flipped(), None)?, values, share)?;
        let dkeys = product(op, &scaled(op, values, share)?, &dwritten, None)?;
        let dwhole = dots(op, &dwritten, starts, None, None)?.untracked_sum_to(op, &[all, 1])?;

        // Within the chunks.
        let fresh = |shape: &[usize]| Tensor::uninit(op, dy.device(), shape);
        let weights = fresh(scores.shape())?;
        let dscores = fresh(scores.shape())?;
        let spans = fresh(&[all, lines / rank, lines])?;
        let dfactors = &fresh(&[all, lines, 2])?;
        let dskip = fresh(&[batch, heads, chunks * lines])?;
        kernels::Mamba3MaskBackward {
            scores,
            dt,
            a_dt,
            trap,
            skip: self.skip.as_ref().map(|skip| skip.get(forward)).transpose()?,
            dweights: &product(op, dy, &values.flipped(), None)?,
            dreach: &dreach,
            dshare: &dshare,
            weights: &weights,
            dscores: &dscores,
            spans: &spans,
            dfactors,
            dskip: &dskip,
            batch,
            tokens,
            heads,
            chunks,
            lines,
            rank,
        }
        .launch_as(op)?;
        let (ddt, da_dt, dtrap) = (fresh(dt.shape())?, fresh(dt.shape())?, fresh(dt.shape())?);
        kernels::Mamba3FactorsBackward {
            dt,
            trap,
            reach,
            dfactors,
            dwithin: &spans.untracked_sum_to(op, &[all, lines / rank, 1])?,
            dwhole: &dwhole,
            ddt: &ddt,
            da_dt: &da_dt,
            dtrap: &dtrap,
            batch,
            tokens,
            heads,
            chunks,
            lines,
            rank,
        }
        .launch_as(op)?;
        let total = |a: &Tensor<f32>, b, through_states| plan.sequences(op, &product(op, a, b, Some(through_states))?);
        Ok([
            Some(total(&dscores, keys, &dqueries)?),
            Some(total(&dscores.flipped(), queries, &dkeys)?),
            Some(total(&weights.flipped(), dy, &dvalues)?),
            Some(ddt),
            Some(da_dt),
            Some(dtrap),
            self.skip.as_ref().map(|_| dskip.untracked_sum_to(op, &[heads, 1])?.reshaped(op, [heads])).transpose()?,
            Some(dinitial),
        ])
    }
}

/// From the gradient of [`scaled`], those of `x` and of the scales.
fn unscaled(
    op: &'static str,
    dy: &Tensor<f32>,
    x: &Tensor<f32>,
    scales: &Tensor<f32>,
) -> Result<(Tensor<f32>, Tensor<f32>)> {
    let dx = x.uninit_like(op)?;
    dots(op, dy, x, Some(scales), Some(&dx)).map(|dscales| (dx, dscales))
}

/// The dot product of each line of `x` with that of `other`. The same pass can write `x` times `scales` to `scaled`.
fn dots(
    op: &'static str,
    x: &Tensor<f32>,
    other: &Tensor<f32>,
    scales: Option<&Tensor<f32>>,
    scaled: Option<&Tensor<f32>>,
) -> Result<Tensor<f32>> {
    let dots = Tensor::uninit(op, x.device(), &x.shape()[..2])?;
    let (lines, width) = x.rows_and_width(op)?;
    kernels::Mamba3Lines { x, scales, other: Some(other), scaled, dots: Some(&dots), lines, width }.launch_as(op)?;
    Ok(dots)
}
