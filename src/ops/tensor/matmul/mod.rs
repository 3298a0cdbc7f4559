//! Matrix products. [`Gemm`] is the one core behind every op that multiplies matrices.

mod direct;
mod fragments;
mod gemm;
mod gemv;
mod operand;
mod split_k;
mod staged;
mod tiles;

pub use fragments::has_known_layout;
pub use gemm::{Gemm, Outputs};
pub use split_k::{Epilogue, SplitK};
pub use staged::partial_sums;
pub use tiles::{GemmShape, Tiling, has_matrices};

use crate::tensor::{Dims, broadcast_shape};
use crate::{Error, Float, Result, Tensor};

impl<T: Float> Tensor<T> {
    /// The matrix product, as `torch.matmul`: leading axes broadcast, and a vector serves as a row or a column.
    ///
    /// Transposed views are read in place. Halves run on tensor cores where there are any, with sums in `f32`;
    /// `f32` is true `f32`.
    ///
    /// # Errors
    /// [`Error::Shape`] unless the inner sizes agree and the leading axes broadcast.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        const OP: &str = "matmul";
        let (rows, k) = self.rows_and_width(OP)?;
        other.expect_device(OP, "other", self.device())?;
        let mismatch = || {
            Error::shape(OP, "other", format_args!("{k} rows and a batch that fits {:?}", self.shape()), other.shape())
        };
        if other.shape().get(other.rank().saturating_sub(2)) != Some(&k) {
            return Err(mismatch());
        }
        let columns = &other.shape()[other.rank().max(2) - 1..];
        let n = columns.iter().product();
        if other.rank() <= 2 {
            // One matrix serves every row, so the batch is just more rows.
            let y = self.reshaped(OP, [rows, k])?.multiply(OP, &other.reshaped(OP, [k, n])?, &[])?;
            return y.reshaped(OP, [&self.shape()[..self.rank() - 1], columns].concat());
        }
        let a = if self.rank() == 1 { self.reshaped(OP, [1, k])? } else { self.clone() };
        let y = a.multiply(OP, other, &broadcast_shape(batch_of(&a), batch_of(other)).ok_or_else(mismatch)?)?;
        if self.rank() == 1 { y.squeeze(-2) } else { Ok(y) }
    }

    fn multiply(&self, op: &'static str, other: &Self, batch: &[usize]) -> Result<Self> {
        const BACKWARD: &str = "matmul backward";
        let y = Gemm::new(op, self, other).batched(batch).run()?.y;
        let a = self.save();
        let b = other.save();
        let batch = Dims::from(batch);
        Ok(y.with_higher_gradient("matmul", [Some(self), Some(other)], move |dy, [need_a, need_b], tape| {
            let (a, b) = (&tape.input(0, a.get("matmul")?), &tape.input(1, b.get("matmul")?));
            let gradient = |left: &Self, right: &Self, of: &Self| {
                left.multiply(BACKWARD, right, &batch)?.sum_to(BACKWARD, of.shape())
            };
            let da = need_a.then(|| gradient(&dy, &b.flipped(), a)).transpose()?;
            Ok([da, need_b.then(|| gradient(&a.flipped(), &dy, b)).transpose()?])
        }))
    }

    /// With the last two axes swapped.
    pub(crate) fn flipped(&self) -> Self {
        self.transposed(self.rank() - 2, self.rank() - 1)
    }
}

fn batch_of<T: Float>(matrices: &Tensor<T>) -> &[usize] {
    &matrices.shape()[..matrices.rank() - 2]
}
