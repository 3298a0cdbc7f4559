//! The recurrence in chunks. Within one it is masked attention, and only a state passes from one to the next.
//!
//! The part of the trapezoid that a token gives to the one before is moved into that one's own factor. What is left is
//! a first-order recurrence, whose products all run on the matrix core.

use super::Form;
use super::checks::Sizes;
use super::chunks_backward::Kept;
use crate::ops::sequence::dense_if;
use crate::ops::tensor::matmul::Product;
use crate::{Result, Tensor, kernels};

/// The lines of a chunk: its tokens times the rank.
const LINES: usize = 64;

/// The first three are [batch, tokens, heads].
pub struct Scalars {
    pub dt: Tensor<f32>,
    pub a_dt: Tensor<f32>,
    pub trap: Tensor<f32>,
    pub skip: Option<Tensor<f32>>,
}

#[derive(Clone, Copy)]
pub struct Chunks {
    pub form: Form,
    pub sizes: Sizes,
    /// The chunks of a sequence, and the lines of each.
    pub count: usize,
    pub lines: usize,
}

impl Chunks {
    pub fn new(form: Form, sizes: Sizes) -> Self {
        let tokens = if form.step { 1 } else { (LINES / sizes.rank).min(sizes.tokens.next_multiple_of(4)).max(1) };
        Self { form, sizes, count: sizes.tokens.div_ceil(tokens), lines: tokens * sizes.rank }
    }

    /// The tokens of a sequence, up to a whole chunk.
    pub fn padded(self) -> usize {
        self.count * self.lines / self.sizes.rank
    }

    /// An operand of [batch, heads, all lines, n] as an untracked matrix for each chunk.
    pub fn matrices(self, op: &'static str, x: &Tensor<f32>) -> Result<Tensor<f32>> {
        x.dense(op)?.reshaped(op, [self.sizes.batch * self.sizes.heads * self.count, self.lines, x.shape()[3]])
    }

    /// The inverse of [`Self::matrices`].
    pub fn sequences(self, op: &'static str, x: &Tensor<f32>) -> Result<Tensor<f32>> {
        x.reshaped(op, [self.sizes.batch, self.sizes.heads, self.count * self.lines, x.shape()[2]])
    }

    /// Each line's output, and the last state, from the queries, keys and values.
    pub fn scan(
        self,
        operands: [&Tensor<f32>; 3],
        scalars: &Scalars,
        initial: Option<&Tensor<f32>>,
    ) -> Result<(Tensor<f32>, Tensor<f32>)> {
        let (Self { count: chunks, lines, .. }, Sizes { batch, tokens, heads, rank, .. }) = (self, self.sizes);
        let op = self.form.op;
        let [queries, keys, values] = operands.map(|x| self.matrices(op, x));
        let (queries, keys, values) = (queries?, keys?, values?);
        let (dt, a_dt, trap) = (&scalars.dt.dense(op)?, &scalars.a_dt.dense(op)?, &scalars.trap.dense(op)?);
        let skip = dense_if(op, scalars.skip.as_ref())?;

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
        let (starts, last) = self.carry(op, &written, &reach, dense_if(op, initial)?.as_ref(), false)?;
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
        let ([queries, keys, values], Scalars { dt, a_dt, trap, skip }) = (operands.map(Some), scalars);
        let inputs = [queries, keys, values, Some(dt), Some(a_dt), Some(trap), skip.as_ref(), initial];
        let shape = y.shape().to_vec();
        let mut both = Tensor::with_gradients(vec![y, last], op, inputs, move |gradients, _| {
            let zeros = || Tensor::filled(self.form.backward, kept.reach.device(), &shape, 0.0);
            let dy = gradients[0].clone().map_or_else(zeros, Ok)?;
            kept.backward(self, &dy, gradients[1].as_ref()).map(Vec::from)
        });
        Ok((both.remove(0), both.remove(0)))
    }

    /// What arrives at each chunk, and what leaves the last.
    pub fn carry(
        self,
        op: &'static str,
        own: &Tensor<f32>,
        reach: &Tensor<f32>,
        initial: Option<&Tensor<f32>>,
        reverse: bool,
    ) -> Result<(Tensor<f32>, Tensor<f32>)> {
        let Sizes { batch, heads, width, size, .. } = self.sizes;
        let (arrived, last) = (own.uninit_like(op)?, Tensor::uninit(op, own.device(), [batch, heads, width, size])?);
        kernels::Mamba3Carry {
            own,
            reach,
            initial,
            arrived: &arrived,
            last: &last,
            sequences: batch * heads,
            chunks: self.count,
            lines: self.lines,
            size: width * size,
            reverse: reverse.into(),
        }
        .launch_as(op)?;
        Ok((arrived, last))
    }
}

/// a·b + `residual` for each chunk.
pub fn product(
    op: &'static str,
    a: &Tensor<f32>,
    b: &Tensor<f32>,
    residual: Option<&Tensor<f32>>,
) -> Result<Tensor<f32>> {
    Ok(Product { batch: &a.shape()[..1], residual, ..Product::new(op, a, b) }.run()?.y)
}

/// Each line of `x` times its scale.
pub fn scaled(op: &'static str, x: &Tensor<f32>, scales: &Tensor<f32>) -> Result<Tensor<f32>> {
    let (y, (lines, width)) = (x.uninit_like(op)?, x.rows_and_width(op)?);
    kernels::Mamba3Lines { x, scales: Some(scales), other: None, scaled: Some(&y), dots: None, lines, width }
        .launch_as(op)?;
    Ok(y)
}
