//! The recurrence in chunks. Within one it is masked attention, and only a state passes from one to the next.
//!
//! The part of the trapezoid that a token gives to the one before is moved into that one's own factor. What is left is
//! a first-order recurrence, whose products all run on the matrix core.

use super::Form;
use super::checks::Sizes;
use crate::ops::tensor::matmul::Gemm;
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
        x.untracked_contiguous(op)?
            .reshaped(op, [self.sizes.batch * self.sizes.heads * self.count, self.lines, x.shape()[3]])
    }

    /// The inverse of [`Self::matrices`].
    pub fn sequences(self, op: &'static str, x: &Tensor<f32>) -> Result<Tensor<f32>> {
        x.reshaped(op, [self.sizes.batch, self.sizes.heads, self.count * self.lines, x.shape()[2]])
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
        let arrived = own.uninit_like(op)?;
        let last = Tensor::uninit(op, own.device(), [batch, heads, width, size])?;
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
    Ok(Gemm { batch: &a.shape()[..1], residual, ..Gemm::new(op, a, b) }.run()?.y)
}

/// Each line of `x` times its scale.
pub fn scaled(op: &'static str, x: &Tensor<f32>, scales: &Tensor<f32>) -> Result<Tensor<f32>> {
    let y = x.uninit_like(op)?;
    let (lines, width) = x.rows_and_width(op)?;
    kernels::Mamba3Lines { x, scales: Some(scales), other: None, scaled: Some(&y), dots: None, lines, width }
        .launch_as(op)?;
    Ok(y)
}
