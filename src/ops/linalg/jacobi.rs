//! Singular values and symmetric eigenvalues, and their gradients.

use super::rotations::{Goal, max_side, rotations};
use crate::{Result, Tensor};

impl Tensor<f32> {
    /// The rising eigenvalues of each symmetric matrix, and its eigenvectors as columns, of either sign. It reads only the
    /// lower triangle. The gradient leaves out rotations among the vectors of equal eigenvalues, where it has none.
    pub fn eigh(&self) -> Result<(Self, Self)> {
        const OP: &str = "eigh";
        let side = self.side(OP)?;
        let (a, scale) = self.detach().mirrored()?.equilibrated()?;
        let vectors = rotations(OP, &a.stacked(OP)?, Goal::Diagonal)?.reshaped(OP, a.shape())?.flipped();
        let (values, order) = a.matmul(&vectors)?.mul(&vectors)?.sum_keepdim(-2)?.sort(-1, false)?;
        let both = Self::concat(&[values.mul(scale)?, vectors.gather(-1, &order.expand(vectors.shape())?)?], -2)?;

        let saved = both.save();
        let both = both.with_higher_gradient(OP, [Some(self)], move |dy, _, tape| {
            let (y, dy) = (tape.output(saved.get(OP)?).split([1, side], -2)?, dy.split([1, side], -2)?);
            let inner = turning(&y[1], &dy[1], &y[0])?.mul(0.5)?.add(dy[0].squeeze(-2)?.diag_embed(0)?)?;
            Ok([Some(y[1].matmul(&inner)?.matmul(&y[1].flipped())?)])
        });
        let parts = both.split([1, side], -2)?;
        Ok((parts[0].squeeze(-2)?, parts[1].clone()))
    }

    /// The reduced decomposition (U, S, Vᵀ) with self = U·diag(S)·Vᵀ and falling S: PyTorch's `full_matrices=False`. A pair
    /// of vectors has either sign. The gradient leaves out rotations among the vectors of equal values.
    pub fn svd(&self) -> Result<(Self, Self, Self)> {
        const OP: &str = "svd";
        let [_, rows, columns] = self.matrix_sizes(OP)?;
        if columns > rows {
            let (v, values, u) = self.flipped().svd()?;
            return Ok((u.flipped(), values, v.flipped()));
        }
        let (a, scale) = self.equilibrated()?;
        let (u, values, v) = if columns > max_side(self.device()) {
            // The columns of Rᵀ are shorter, and nearer to orthogonal (Drmač and Veselić, 2008).
            let (q, r) = a.tall_qr(OP)?;
            let (v, values, u) = r.flipped().untracked_svd(OP)?;
            (q.matmul(&u)?, values, v)
        } else {
            a.untracked_svd(OP)?
        };
        let all = Self::concat(&[u, values.mul(scale)?, v], -2)?;

        let (saved, sizes) = (all.save(), [rows, 1, columns]);
        let all = all.with_higher_gradient(OP, [Some(self)], move |dy, _, tape| {
            let (y, dy) = (tape.output(saved.get(OP)?).split(sizes, -2)?, dy.split(sizes, -2)?);
            let (u, values, v, squares) = (&y[0], &y[1], &y[2], y[1].square()?);
            let inner =
                turning(u, &dy[0], &squares)?.mul(values)?.add(turning(v, &dy[2], &squares)?.mul(values.flipped())?)?;
            let mut left = u.matmul(&inner.add(dy[1].squeeze(-2)?.diag_embed(0)?)?)?;
            if rows > columns {
                left = left.add(over(&dy[0].sub(u.matmul(&u.flipped().matmul(&dy[0])?)?)?, values)?)?;
            }
            Ok([Some(left.matmul(&v.flipped())?)])
        });
        let parts = all.split(sizes, -2)?;
        Ok((parts[0].clone(), parts[1].squeeze(-2)?, parts[2].flipped()))
    }

    /// U, the values as a row, and V.
    fn untracked_svd(&self, op: &'static str) -> Result<(Self, Self, Self)> {
        let [_, _, side] = self.matrix_sizes(op)?;
        let v = rotations(op, &self.stacked(op)?.flipped(), Goal::OrthogonalRows)?;
        let v = v.reshaped(op, self.batched(&[side, side]))?.flipped();
        let by_size = |x: &Self, order: &Tensor<i32>| x.gather(-1, &order.expand(x.shape())?);
        let scaled = self.matmul(&v)?;
        let (values, order) = scaled.norm_keepdim(2.0, -2)?.sort(-1, true)?;
        // Dividing by the values would not give orthonormal columns where some are 0.
        let (q, r) = by_size(&scaled, &order)?.tall_qr(op)?;
        let u = q.mul(r.diagonal(0, -2, -1)?.unsqueeze(-2)?.lt(0)?.where_cond::<f32>(-1, 1)?)?;
        Ok((u, values, by_size(&v, &order)?))
    }
}

/// The quotient, or 0 where the divisor is.
fn over(x: &Tensor<f32>, divisor: &Tensor<f32>) -> Result<Tensor<f32>> {
    let zero = divisor.eq(0)?;
    x.div(divisor.masked_fill(&zero, 1)?)?.masked_fill(&zero, 0)
}

/// (Vᵀ dV − dVᵀ V)ᵢⱼ / (λⱼ − λᵢ), for a row of `values` λ.
fn turning(vectors: &Tensor<f32>, gradient: &Tensor<f32>, values: &Tensor<f32>) -> Result<Tensor<f32>> {
    let inner = vectors.flipped().matmul(gradient)?;
    over(&inner.sub(inner.flipped())?, &values.sub(values.flipped())?)
}
