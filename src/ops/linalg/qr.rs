//! QR factorisation by Householder reflections, and least squares.

use super::triangular::Triangle;
use crate::{Result, Tensor, kernels};

/// A pivot column as it was at its step, and the sum of its squares below the diagonal.
struct Reflection {
    pivot: Tensor<f32>,
    tails: Tensor<f32>,
}

impl Reflection {
    fn new(op: &'static str, x: &Tensor<f32>, step: usize) -> Result<Self> {
        let pivot = x.narrow(-1, step, 1)?.untracked_copy::<f32>(op)?;
        Ok(Self { tails: below(&pivot, step)?.square()?.sum(-2)?.contiguous()?, pivot })
    }

    fn apply(&self, op: &'static str, step: usize, x: &Tensor<f32>, y: &Tensor<f32>) -> Result<()> {
        let Self { pivot, tails } = self;
        let [batch, rows, columns] = x.matrix_sizes(op)?;
        let dots = &below(x, step)?.mul(below(pivot, step)?)?.sum(-2)?.contiguous()?;
        kernels::HouseholderStep { x, pivot, tails, dots, y, batch, rows, columns, step }.launch_as(op)
    }
}

fn below(x: &Tensor<f32>, row: usize) -> Result<Tensor<f32>> {
    x.slice(-2, row as isize + 1.., 1)
}

impl Tensor<f32> {
    /// The reduced factorisation: Q with orthonormal columns, and the upper triangle R, with self = Q·R. The signs are
    /// LAPACK's. The gradient needs the first columns to be independent.
    pub fn qr(&self) -> Result<(Self, Self)> {
        const OP: &str = "qr";
        let [_, rows, columns] = self.matrix_sizes(OP)?;
        if rows >= columns {
            return self.tall_qr(OP);
        }
        let parts = self.split([rows, columns - rows], -1)?;
        let (q, r) = parts[0].tall_qr(OP)?;
        let r = Self::concat(&[r, q.flipped().matmul(&parts[1])?], -1)?;
        Ok((q, r))
    }

    /// The x that brings self·x nearest to `b`, and with more columns than rows the shortest such. `b` is one vector, or
    /// matrices whose batch broadcasts. The matrices must have full rank, as for PyTorch on CUDA.
    ///
    /// # Errors
    /// A zero on the diagonal of R gives [`Error::Argument`](crate::Error::Argument), with its item, when the result is read.
    pub fn lstsq(&self, b: &Self) -> Result<Self> {
        const OP: &str = "lstsq";
        let [_, rows, columns] = self.matrix_sizes(OP)?;
        self.for_sides(OP, b, |b| {
            if rows >= columns {
                let (q, r) = self.tall_qr(OP)?;
                return r.substituted(OP, Triangle::UPPER, &q.flipped().matmul(b)?);
            }
            let (q, r) = self.flipped().tall_qr(OP)?;
            q.matmul(&r.flipped().substituted(OP, Triangle::LOWER, b)?)
        })
    }

    /// For no more columns than rows.
    pub(super) fn tall_qr(&self, op: &'static str) -> Result<(Self, Self)> {
        let [_, rows, columns] = self.matrix_sizes(op)?;
        let (a, scale) = self.equilibrated()?;
        let mut reflections = Vec::new();
        let r = a.stepped(op, 0..columns.min(rows.saturating_sub(1)), |step, x, y| {
            reflections.push(Reflection::new(op, x, step)?);
            reflections[step].apply(op, step, x, y)
        })?;
        let steps = (0..reflections.len()).rev();
        let q =
            self.identities(rows, columns)?.stepped(op, steps, |step, x, y| reflections[step].apply(op, step, x, y))?;

        // One tensor holds both, so that the rule can track them again.
        let both = Self::concat(&[q, r.narrow(-2, 0, columns)?.triu(0)?.mul(scale)?], -2)?;
        let apart =
            move |both: &Self| both.split([rows, columns], -2).map(|parts| (parts[0].clone(), parts[1].clone()));
        let saved = both.save();
        // dA = (dQ + Q S) R⁻ᵀ, where S mirrors the lower triangle of R dRᵀ − dQᵀ Q.
        apart(&both.with_higher_gradient(op, [Some(self)], move |dy, _, tape| {
            let ((q, r), (dq, dr)) = (apart(&tape.output(saved.get(op)?))?, apart(&dy)?);
            let inner = r.matmul(&dr.flipped())?.sub(dq.flipped().matmul(&q)?)?.mirrored()?;
            Ok([Some(r.substituted(op, Triangle::UPPER, &dq.add(q.matmul(&inner)?)?.flipped())?.flipped())])
        }))
    }
}
