//! The complex part of the recurrence, as a rotation of `b` and `c` by the running sum of the angles.

use super::checks::Sizes;
use super::chunks::Chunks;
use super::{Form, Mamba3Inputs, Mamba3Options, Mamba3State};
use crate::ops::sequence::untracked_contiguous_if;
use crate::{Float, Result, Tensor, kernels};

pub struct Rotated {
    /// Each head's `b` and `c`: [batch, heads, padded tokens · rank, state size], with zeros as padding.
    pub keys: Tensor<f32>,
    pub queries: Tensor<f32>,
    /// [batch, heads, angles, tokens].
    pub phases: Tensor<u32>,
    /// On the tape in the place of the last token's phases, in radians: [batch, heads, angles].
    pub last_phases: Tensor<f32>,
}

impl<T: Float> Mamba3Inputs<T> {
    pub(super) fn rotate(
        &self,
        chunks: Chunks,
        options: Mamba3Options<T>,
        dt: &Tensor<f32>,
        state: Option<&Mamba3State>,
        start_phases: Option<&Tensor<f32>>,
    ) -> Result<Rotated> {
        let Form { op, mimo: halves, .. } = chunks.form;
        let padded = chunks.padded();
        let device = dt.device();
        let Sizes { batch, tokens, heads, groups, rank, size, pairs, angle_heads, .. } = chunks.sizes;
        let grouped = |x: &Tensor<T>| x.cast::<f32>()?.reshaped(op, [batch * tokens, rank, groups, 1, size]);
        let bias = |x: Option<&Tensor<T>>| x.map(|x| x.cast::<f32>()?.reshaped(op, [heads, rank, size])).transpose();
        let b = grouped(&self.b)?;
        let c = grouped(&self.c)?;
        let b_bias = bias(options.b_bias)?;
        let c_bias = bias(options.c_bias)?;
        let angles = self.angles.reshaped(op, [batch, tokens, angle_heads, pairs])?;
        let inputs = [Some(&b), Some(&c), b_bias.as_ref(), c_bias.as_ref(), Some(&angles), Some(dt), start_phases];

        let (angles, dt) = (&angles.untracked_contiguous(op)?, &dt.untracked_contiguous(op)?);
        let turns = Tensor::uninit(op, device, [batch, heads, pairs, tokens])?;
        let start = state.map(|state| &state.phases);
        kernels::Mamba3Turns { angles, dt, start, turns: &turns, batch, tokens, heads, angle_heads, pairs }
            .launch_as(op)?;
        let phases = if tokens > 1 { turns.untracked_cumsum(op, false)? } else { turns };
        let keys = Tensor::uninit(op, device, [batch, heads, padded * rank, size])?;
        let queries = keys.uninit_like(op)?;
        kernels::Mamba3Rotate {
            b: &b.untracked_contiguous(op)?,
            c: &c.untracked_contiguous(op)?,
            b_bias: untracked_contiguous_if(op, b_bias.as_ref())?.as_ref(),
            c_bias: untracked_contiguous_if(op, c_bias.as_ref())?.as_ref(),
            angles,
            phases: &phases,
            keys: &keys,
            queries: &queries,
            batch,
            tokens,
            padded,
            heads,
            angle_heads,
            groups,
            rank,
            size,
            pairs,
            halves,
        }
        .launch_as(op)?;

        let angles = angles.save();
        let dt = dt.save();
        let last_token = phases.reinterpret::<f32>().sliced(op, 3, tokens.saturating_sub(1), tokens.min(1), 1);
        let last_phases = if tokens > 0 { last_token.squeeze(3)? } else { last_token };
        let kept = Rotated {
            keys: keys.clone(),
            queries: queries.clone(),
            phases: phases.clone(),
            last_phases: last_phases.clone(),
        };
        let rule = move |dy: Vec<Option<Tensor<f32>>>, needs: &[bool]| {
            let zeros = || Tensor::filled(chunks.form.backward, kept.keys.device(), kept.keys.shape(), 0.0);
            let [dkeys, dqueries] =
                [&dy[0], &dy[1]].map(|dy| dy.as_ref().map_or_else(zeros, |dy| dy.untracked_contiguous(op)));
            kept.backward(chunks, [&dkeys?, &dqueries?], dy[2].as_ref(), angles.get(op)?, dt.get(op)?, needs)
        };
        let mut all = Tensor::with_gradients(vec![keys, queries, last_phases], op, inputs, rule);
        Ok(Rotated { keys: all.remove(0), queries: all.remove(0), phases, last_phases: all.remove(0) })
    }
}

impl Rotated {
    /// The gradients of `b`, `c`, their biases, the angles, `dt` and the phases at the start.
    fn backward(
        &self,
        chunks: Chunks,
        [dkeys, dqueries]: [&Tensor<f32>; 2],
        dlast_phases: Option<&Tensor<f32>>,
        angles: &Tensor<f32>,
        dt: &Tensor<f32>,
        needs: &[bool],
    ) -> Result<Vec<Option<Tensor<f32>>>> {
        let Form { backward: op, mimo: halves, .. } = chunks.form;
        let device = dt.device();
        let Sizes { batch, tokens, heads, groups, rank, size, pairs, angle_heads, .. } = chunks.sizes;
        let db = &Tensor::uninit(op, device, [batch * tokens, rank, groups, heads / groups, size])?;
        let (dc, dphases) = (&db.uninit_like(op)?, self.phases.uninit_like(op)?);
        kernels::Mamba3RotateBackward {
            keys: &self.keys,
            queries: &self.queries,
            dkeys,
            dqueries,
            phases: &self.phases,
            db,
            dc,
            dphases: &dphases,
            batch,
            tokens,
            padded: chunks.padded(),
            heads,
            rank,
            size,
            pairs,
            halves,
        }
        .launch_as(op)?;
        // Every turn is part of the last phase.
        let dturns = &dlast_phases
            .iter()
            .try_fold(dphases.untracked_cumsum(op, true)?, |dturns, dlast| dturns.add(dlast.unsqueeze(3)?))?;
        let ddt = &dt.uninit_like(op)?;
        let dangles = &Tensor::uninit(op, device, [batch, tokens, heads, pairs])?;
        kernels::Mamba3TurnsBackward { angles, dt, dturns, dangles, ddt, batch, tokens, heads, angle_heads, pairs }
            .launch_as(op)?;

        let of_group = |d: &Tensor<f32>| d.untracked_sum_to(op, &[batch * tokens, rank, groups, 1, size]);
        let of_bias = |d: &Tensor<f32>| {
            d.untracked_sum_to(op, &d.shape()[1..])?.reshaped(op, [rank, heads, size]).map(|sum| sum.transposed(0, 1))
        };
        Ok(vec![
            needs[0].then(|| of_group(db)).transpose()?,
            needs[1].then(|| of_group(dc)).transpose()?,
            needs[2].then(|| of_bias(db)).transpose()?,
            needs[3].then(|| of_bias(dc)).transpose()?,
            needs[4].then(|| dangles.untracked_sum_to(op, angles.shape())).transpose()?,
            Some(ddt.clone()),
            needs[6].then(|| dturns.narrow(3, 0, 1)?.squeeze(3)).transpose()?,
        ])
    }
}
