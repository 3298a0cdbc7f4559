//! Cholesky's factorisation, left-looking: one product brings a panel up to date with all those before it.

use super::panel::{Capacity, WORKGROUP, panels};
use super::triangular::Triangle;
use crate::{Result, Tensor, kernels};

const OP: &str = "cholesky";

fn factor(a: &Tensor<f32>) -> Result<Tensor<f32>> {
    let [batch, side, _] = a.matrix_sizes(OP)?;
    let width = Capacity::of(a.device()).width(side);
    let lower = if side <= width { a.uninit_like(OP)? } else { Tensor::filled(OP, a.device(), a.shape(), 0.0)? };
    for panel in panels(side, width).filter(|_| batch > 0) {
        let (below, left) = (panel.start..side, 0..panel.start);
        let product = lower.block(OP, &below, &left).block_product(&lower.block(OP, &panel, &left).flipped())?;
        let (x, y) = (a.block(OP, &below, &panel), lower.block(OP, &below, &panel));
        kernels::CholeskyPanel {
            x: &x,
            product: product.as_ref(),
            y: &y,
            batch,
            rows: below.len(),
            columns: panel.len(),
            chunks: (side - panel.end).div_ceil(WORKGROUP - width).max(1),
            x_strides: x.first_strides(),
            y_strides: y.first_strides(),
            width,
            team: if side <= width { width } else { WORKGROUP },
        }
        .launch_as(OP)?;
    }
    Ok(lower)
}

impl Tensor<f32> {
    /// The lower triangle L with self = L·Lᵀ. It reads only the lower triangle, and its gradient is symmetric.
    ///
    /// # Errors
    /// A matrix that is not positive definite gives [`Error::Argument`](crate::Error::Argument), with its item, when the
    /// result is read.
    pub fn cholesky(&self) -> Result<Self> {
        self.side(OP)?;
        let lower = factor(&self.stacked(OP)?)?.reshaped(OP, self.shape())?;
        let saved = lower.save();
        // dA = L⁻ᵀ S L⁻¹ / 2, where S mirrors the lower triangle of Lᵀ dL.
        Ok(lower.with_higher_gradient(OP, [Some(self)], move |dy, _, tape| {
            let upper = tape.output(saved.get(OP)?).flipped();
            let half = upper.substituted(OP, Triangle::UPPER, &upper.matmul(&dy.tril(0)?)?.mirrored()?)?;
            Ok([Some(upper.substituted(OP, Triangle::UPPER, &half.flipped())?.mul(0.5)?)])
        }))
    }
}
