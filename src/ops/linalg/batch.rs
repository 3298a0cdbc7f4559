//! What the factorisations share: matrices in the last two axes.

use crate::tensor::broadcast_shape;
use crate::{Error, Result, Tensor};

impl Tensor<f32> {
    /// The number of matrices, their rows and their columns.
    pub(super) fn matrix_sizes(&self, op: &'static str) -> Result<[usize; 3]> {
        match *self.shape() {
            [ref batch @ .., rows, columns] => Ok([batch.iter().product(), rows, columns]),
            _ => Err(Error::shape(op, "input", "at least 2 axes", self.shape())),
        }
    }

    pub(super) fn side(&self, op: &'static str) -> Result<usize> {
        let [_, rows, columns] = self.matrix_sizes(op)?;
        if rows == columns { Ok(rows) } else { Err(Error::shape(op, "input", "square matrices", self.shape())) }
    }

    /// This batch with other last axes.
    pub(super) fn batched(&self, last: &[usize]) -> Vec<usize> {
        [&self.shape()[..self.rank() - 2], last].concat()
    }

    /// Whether `solve` and `lstsq` take `b` as vectors: one, or one for each matrix. That reading wins, as in PyTorch.
    pub(super) fn takes_as_vectors(&self, b: &Self) -> bool {
        b.rank() == 1 || self.shape().split_last().is_some_and(|(_, rest)| rest == b.shape())
    }

    /// `solver`'s result for right-hand sides `b`, `vectors` or matrices. It gets matrices, in the batch of both.
    pub(super) fn for_sides(
        &self,
        op: &'static str,
        b: &Self,
        vectors: bool,
        solver: impl FnOnce(&Self) -> Result<Self>,
    ) -> Result<Self> {
        let [_, rows, _] = self.matrix_sizes(op)?;
        b.expect_device(op, "b", self.device())?;
        let sides = if vectors { b.unsqueezed(op, -1)? } else { b.clone() };
        let shape = match *sides.shape() {
            [ref batch @ .., own, columns] if own == rows => {
                broadcast_shape(batch, &self.batched(&[])).map(|batch| [&batch[..], &[rows, columns]].concat())
            }
            _ => None,
        };
        let mismatch =
            || Error::shape(op, "b", format_args!("{rows} rows and a batch that fits {:?}", self.shape()), b.shape());
        let x = solver(&sides.expand(shape.ok_or_else(mismatch)?)?)?;
        if vectors { x.squeeze(-1) } else { Ok(x) }
    }

    /// Untracked, with each matrix's largest element scaled to 1 so that squares stay in range, and the divisors.
    pub(super) fn equilibrated(&self) -> Result<(Self, Self)> {
        let x = self.detach();
        let largest = if x.numel() == 0 { x.sum_keepdim([-2, -1])? } else { x.abs()?.max_keepdim([-2, -1])? };
        let scale = largest.masked_fill(&largest.lt(f32::MIN_POSITIVE)?, 1)?;
        Ok((x.div(&scale)?, scale))
    }

    /// The symmetric matrices with these lower triangles.
    pub(super) fn mirrored(&self) -> Result<Self> {
        self.tril(0)?.add(self.tril(-1)?.flipped())
    }

    /// An identity for each matrix.
    pub(super) fn identities(&self, rows: usize, columns: usize) -> Result<Self> {
        Self::eye(self.device(), rows, columns)?.expand(self.batched(&[rows, columns]))
    }
}
