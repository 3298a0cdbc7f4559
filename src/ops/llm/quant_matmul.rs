//! Products with packed weights: their arguments and their gradients.
//!
//! Reference: the Python package `gguf`.

use super::QuantTensor;
use super::quant_gemm::QuantGemm;
use crate::ops::nn::grouped::expect_ends;
use crate::ops::setters;
use crate::{Error, Float, Result, Tensor};

/// The settings of [`Tensor::quant_matmul_with`]. By default the activations stay as they are, and sums are in `f32`.
#[derive(Debug, Clone, Copy, Default)]
pub struct QuantOptions<'a, T: Float> {
    pub(super) bias: Option<&'a Tensor<T>>,
    pub(super) residual: Option<&'a Tensor<T>>,
    pub(super) integer_dot: bool,
    pub(super) f16_sums: bool,
}

impl<'a, T: Float> QuantOptions<'a, T> {
    setters! {
        /// One value for each output feature.
        bias: &'a Tensor<T> => Some;
        /// A tensor of the result's shape, added last.
        residual: &'a Tensor<T> => Some;
        /// Rounds each 32 activations to bytes and multiplies those, as ggml does. That costs about 0.4% of each block's
        /// greatest value. It has no effect on plain weights, or on rows that are not whole blocks of 32.
        integer_dot: bool;
        /// Lets tensor cores sum `f16` activations in `f16`, which doubles the speed of some GPUs. Sums then keep three
        /// digits, and overflow at 65,504.
        f16_sums: bool;
    }
}

impl<T: Float> Tensor<T> {
    /// x·weightᵀ over the last axis, for a packed `weight` of [outputs, inputs]. Only x has a gradient.
    ///
    /// With several rows of halves it may run on tensor cores, which take the weights rounded to `T`.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `weight` has as many inputs as the last axis.
    pub fn quant_matmul(&self, weight: &QuantTensor) -> Result<Self> {
        self.quant_matmul_with(weight, QuantOptions::default())
    }

    /// As [`quant_matmul`](Self::quant_matmul), with a bias, a residual or cheaper arithmetic.
    pub fn quant_matmul_with(&self, weight: &QuantTensor, options: QuantOptions<T>) -> Result<Self> {
        const OP: &str = "quant_matmul";
        const BACKWARD: &str = "quant_matmul backward";
        let (rows, inputs) = self.rows_and_width(OP)?;
        let outputs = match *weight.shape() {
            [outputs, own] if own == inputs => outputs,
            _ => return Err(Error::shape(OP, "weight", format_args!("shape [outputs, {inputs}]"), weight.shape())),
        };
        weight.body.expect_device(OP, "weight", self.device())?;
        let shape = [&self.shape()[..self.rank() - 1], &[outputs]].concat();
        let checked = |name, tensor: Option<&Self>, shape: &[usize]| {
            let Some(tensor) = tensor else { return Ok(None) };
            tensor.expect_shape(OP, name, shape)?;
            tensor.expect_device(OP, name, self.device())?;
            tensor.untracked_contiguous(OP).map(Some)
        };
        let bias = checked("bias", options.bias, &[outputs])?;
        let residual = checked("residual", options.residual, &shape)?;

        let x = self.reshaped(OP, [rows, inputs])?;
        let dense = QuantOptions { bias: bias.as_ref(), residual: residual.as_ref(), ..options };
        let y = QuantGemm { op: OP, x: &x.untracked_contiguous(OP)?, weight, ends: None, options: dense }.forward()?;
        let weight = weight.clone();
        Ok(y.reshaped(OP, shape)?.with_gradient(OP, [Some(&x), options.bias, options.residual], move |dy, needs| {
            let x = &dy.reshaped(BACKWARD, [rows, outputs])?.untracked_contiguous(BACKWARD)?;
            let product = QuantGemm { op: BACKWARD, x, weight: &weight, ends: None, options: QuantOptions::default() };
            let dbias = needs[1].then(|| x.untracked_sum_to(BACKWARD, &[outputs])).transpose()?;
            Ok([needs[0].then(|| product.backward()).transpose()?, dbias, Some(dy)])
        }))
    }

    /// As [`grouped_linear`](Self::grouped_linear), with packed `weights` of [groups, outputs, inputs] and no bias.
    pub fn quant_grouped_matmul(&self, weights: &QuantTensor, ends: &Tensor<i32>) -> Result<Self> {
        const OP: &str = "quant_grouped_matmul";
        const BACKWARD: &str = "quant_grouped_matmul backward";
        let &[_, inputs] = self.shape() else { return Err(Error::shape(OP, "input", "2 axes", self.shape())) };
        if !matches!(*weights.shape(), [_, _, own] if own == inputs) {
            return Err(Error::shape(
                OP,
                "weights",
                format_args!("shape [groups, outputs, {inputs}]"),
                weights.shape(),
            ));
        }
        weights.body.expect_device(OP, "weights", self.device())?;
        expect_ends(OP, ends, weights.shape()[0], self.device())?;
        let ends = ends.untracked_contiguous(OP)?;
        let options = QuantOptions::default();
        let y = QuantGemm { op: OP, x: &self.untracked_contiguous(OP)?, weight: weights, ends: Some(&ends), options }
            .forward()?;
        let weights = weights.clone();
        let ends = ends.save();
        Ok(y.with_gradient(OP, [Some(self)], move |dy, _| {
            let x = &dy.untracked_contiguous(BACKWARD)?;
            let ends = Some(ends.get(OP)?);
            let options = QuantOptions::default();
            Ok([Some(QuantGemm { op: BACKWARD, x, weight: &weights, ends, options }.backward()?)])
        }))
    }
}
