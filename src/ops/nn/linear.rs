//! The linear layer, with its activation and its residual in the product's epilogue.

use crate::kernels::Function;
use crate::ops::setters;
use crate::ops::tensor::matmul::{Gemm, Outputs};
use crate::{Activation, Error, Float, Result, Tensor};

/// What [`Tensor::linear_with`] does after the product: `activation(x·weightᵀ + bias) + residual`.
#[derive(Debug, Clone, Copy, Default)]
pub struct LinearOptions<'a, T: Float> {
    bias: Option<&'a Tensor<T>>,
    activation: Option<Activation>,
    residual: Option<&'a Tensor<T>>,
}

impl<'a, T: Float> LinearOptions<'a, T> {
    setters! {
        /// One value for each output feature.
        bias: &'a Tensor<T> => Some;
        /// Applied after the bias.
        activation: Activation => Some;
        /// A tensor of the result's shape, added last.
        residual: &'a Tensor<T> => Some;
    }
}

impl<T: Float> Tensor<T> {
    /// x·weightᵀ + bias over the last axis, for a `weight` of [outputs, inputs]. `bias` is a tensor or `None`.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `weight` has as many inputs as the last axis, and `bias` as many outputs.
    pub fn linear<'a>(&self, weight: &Self, bias: impl Into<Option<&'a Self>>) -> Result<Self> {
        self.linear_with(weight, LinearOptions { bias: bias.into(), ..Default::default() })
    }

    /// As [`linear`](Self::linear), with an activation and a residual in the same kernel.
    pub fn linear_with(&self, weight: &Self, options: LinearOptions<T>) -> Result<Self> {
        const OP: &str = "linear";
        let LinearOptions { bias, activation, residual } = options;
        let (rows, inputs, outputs) = self.linear_sizes(OP, weight, bias)?;
        let shape = [&self.shape()[..self.rank() - 1], &[outputs]].concat();
        if let Some(residual) = residual {
            residual.expect_shape(OP, "residual", &shape)?;
            residual.expect_device(OP, "residual", self.device())?;
        }
        let x = self.reshaped(OP, [rows, inputs])?;
        let dense = |tensor: Option<&Self>| tensor.map(|tensor| tensor.untracked_contiguous(OP)).transpose();
        let function = activation.map_or(Function::Identity, Activation::function);
        let Outputs { y, preactivation } = Gemm {
            bias: dense(bias)?.as_ref(),
            residual: dense(residual)?.as_ref(),
            function,
            keep_preactivation: activation.is_some()
                && [Some(&x), Some(weight), bias].into_iter().flatten().any(Self::records),
            ..Gemm::new(OP, &x, &weight.detach().flipped())
        }
        .run()?;

        let saved = (x.save(), weight.save());
        let offset = bias.filter(|_| activation.is_some()).map(Self::save);
        Ok(y.reshaped(OP, shape)?.with_higher_gradient(
            OP,
            [Some(&x), Some(weight), bias, residual],
            move |dy, needs, tape| {
                const BACKWARD: &str = "linear backward";
                let mut dz = dy.reshaped(BACKWARD, [rows, outputs])?;
                let (x, weight) = (&tape.input(0, saved.0.get(OP)?), &tape.input(1, saved.1.get(OP)?));
                if preactivation.is_some() && tape.records() {
                    let bias = offset.as_ref().map(|bias| bias.get(OP).map(|bias| tape.input(2, bias))).transpose()?;
                    dz = x.linear(weight, bias.as_ref())?.slope_times(BACKWARD, function, [0.0; 2], &dz)?;
                } else if let Some(preactivation) = &preactivation {
                    dz = preactivation.apply(BACKWARD, function, [0.0; 2], Some(&dz))?;
                }
                let [dx, dweight, dbias] = dz.linear_gradients(BACKWARD, x, weight, [needs[0], needs[1], needs[2]])?;
                Ok([dx, dweight, dbias, Some(dy)])
            },
        ))
    }

    /// Checks a layer's arguments, and gives its rows, inputs and outputs.
    pub(crate) fn linear_sizes(
        &self,
        op: &'static str,
        weight: &Self,
        bias: Option<&Self>,
    ) -> Result<(usize, usize, usize)> {
        let (rows, inputs) = self.rows_and_width(op)?;
        let outputs = match *weight.shape() {
            [outputs, own] if own == inputs => outputs,
            _ => return Err(Error::shape(op, "weight", format_args!("shape [outputs, {inputs}]"), weight.shape())),
        };
        weight.expect_device(op, "weight", self.device())?;
        if let Some(bias) = bias {
            bias.expect_shape(op, "bias", [outputs])?;
            bias.expect_device(op, "bias", self.device())?;
        }
        Ok((rows, inputs, outputs))
    }

    /// From this gradient of x·weightᵀ + bias, those of x, the weight and the bias that are needed.
    pub(crate) fn linear_gradients(
        &self,
        op: &'static str,
        x: &Self,
        weight: &Self,
        needs: [bool; 3],
    ) -> Result<[Option<Self>; 3]> {
        if [self, x, weight].into_iter().any(Self::records) {
            return Ok([
                needs[0].then(|| self.matmul(weight)).transpose()?,
                needs[1].then(|| self.flipped().matmul(x)).transpose()?,
                needs[2].then(|| self.sum_to(op, &weight.shape()[..1])).transpose()?,
            ]);
        }
        let transposed = self.flipped();
        // The weight's product has few and long workgroups, so it goes first, and the other fills in around it.
        let dweight = needs[1].then(|| Gemm::new(op, &transposed, x).start(needs[0])).transpose()?;
        let dx = needs[0].then(|| Gemm::new(op, self, weight).run()).transpose()?;
        let dbias = needs[2].then(|| self.untracked_sum_to(op, &weight.shape()[..1])).transpose()?;
        let dweight = dweight.map(|started| started.finish()).transpose()?;
        Ok([dx.map(|dx| dx.y), dweight.map(|dweight| dweight.y), dbias])
    }
}
