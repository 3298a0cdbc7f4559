//! The forward pass of the chunked recurrence.

use super::checks::Sizes;
use super::chunks::{Chunks, Scalars, product, scaled};
use super::chunks_backward::Kept;
use crate::ops::sequence::untracked_contiguous_if;
use crate::{Result, Tensor, kernels};

impl Chunks {
    /// Each line's output, and the last state, from the queries, keys and values.
    pub fn scan(
        self,
        operands: [&Tensor<f32>; 3],
        scalars: &Scalars,
        initial: Option<&Tensor<f32>>,
    ) -> Result<(Tensor<f32>, Tensor<f32>)> {
        let Self { count: chunks, lines, .. } = self;
        let Sizes { batch, tokens, heads, rank, .. } = self.sizes;
        let op = self.form.op;
        let [queries, keys, values] = operands.map(|x| self.matrices(op, x));
        let queries = queries?;
        let keys = keys?;
        let values = values?;
        let (dt, a_dt, trap) = (
            &scalars.dt.untracked_contiguous(op)?,
            &scalars.a_dt.untracked_contiguous(op)?,
            &scalars.trap.untracked_contiguous(op)?,
        );
        let skip = untracked_contiguous_if(op, scalars.skip.as_ref())?;

        let scores = product(op, &queries, &keys.flipped(), None)?;
        let reach = Tensor::uninit(op, dt.device(), &scores.shape()[..2])?;
        let (weights, share) = (&scores.uninit_like(op)?, reach.uninit_like(op)?);
        kernels::Mamba3Mask {
            scores: &scores,
            dt,
            a_dt,
            trap,
            skip: skip.as_ref(),
            weights,
            reach: &reach,
            share: &share,
            batch,
            tokens,
            heads,
            chunks,
            lines,
            rank,
        }
        .launch_as(op)?;
        let written = product(op, &scaled(op, &values, &share)?.flipped(), &keys, None)?;
        let (starts, last) = self.carry(op, &written, &reach, untracked_contiguous_if(op, initial)?.as_ref(), false)?;
        let inherited = product(op, &scaled(op, &queries, &reach)?, &starts.flipped(), None)?;
        let y = self.sequences(op, &product(op, weights, &values, Some(&inherited))?)?;

        let kept = Kept {
            queries,
            keys,
            values: values.save(),
            scalars: [dt, a_dt, trap].map(Tensor::save),
            skip: skip.map(|skip| skip.save()),
            scores,
            reach,
            share,
            starts,
        };
        let [queries, keys, values] = operands.map(Some);
        let Scalars { dt, a_dt, trap, skip } = scalars;
        let inputs = [queries, keys, values, Some(dt), Some(a_dt), Some(trap), skip.as_ref(), initial];
        let shape = y.shape().to_vec();
        let mut both = Tensor::with_gradients(vec![y, last], op, inputs, move |gradients, _| {
            let zeros = || Tensor::filled(self.form.backward, kept.reach.device(), &shape, 0.0);
            let dy = gradients[0].clone().map_or_else(zeros, Ok)?;
            kept.backward(self, &dy, gradients[1].as_ref()).map(Vec::from)
        });
        Ok((both.remove(0), both.remove(0)))
    }
}
