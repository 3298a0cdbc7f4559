//! Cholesky's factorisation.

use super::triangular::Triangle;
use crate::{Result, Tensor, kernels};

const OP: &str = "cholesky";

impl Tensor<f32> {
    /// The lower triangle L with self = L·Lᵀ. It reads only the lower triangle, and its gradient is symmetric.
    ///
    /// # Errors
    /// A matrix that is not positive definite gives [`Error::Argument`](crate::Error::Argument), with its item, when the
    /// result is read.
    pub fn cholesky(&self) -> Result<Self> {
        let side = self.side(OP)?;
        let [batch, rows, columns] = self.matrix_sizes(OP)?;
        let lower = self.stepped(OP, 0..side, |step, x, y| {
            kernels::CholeskyStep { x, y, batch, rows, columns, step }.launch_as(OP)
        })?;
        let saved = lower.save();
        // dA = L⁻ᵀ S L⁻¹ / 2, where S mirrors the lower triangle of Lᵀ dL.
        Ok(lower.with_higher_gradient(OP, [Some(self)], move |dy, _, tape| {
            let upper = tape.output(saved.get(OP)?).flipped();
            let half = upper.substituted(OP, Triangle::UPPER, &upper.matmul(&dy.tril(0)?)?.mirrored()?)?;
            Ok([Some(upper.substituted(OP, Triangle::UPPER, &half.flipped())?.mul(0.5)?)])
        }))
    }
}
