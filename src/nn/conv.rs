//! The convolutional layer.

use super::{Members, Module, uniform_parameter};
use crate::{ConvOptions, Error, Float, PerAxis, Result, Rng, Tensor};

/// `torch.nn.Conv2d`. Clones share the parameters.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Conv2d<T: Float> {
    /// [outputs, inputs / groups, rows, columns].
    pub weight: Tensor<T>,
    /// One value for each output.
    pub bias: Option<Tensor<T>>,
    /// The stride, the padding, the dilation and the groups.
    pub options: ConvOptions,
}

impl<T: Float> Conv2d<T> {
    /// A layer whose weight and bias are uniform in ±1/√n, where each output sums n inputs.
    ///
    /// # Errors
    /// [`Error::Argument`] unless the groups divide both `inputs` and `outputs`.
    pub fn new(rng: &Rng, inputs: usize, outputs: usize, kernel: impl PerAxis, options: ConvOptions) -> Result<Self> {
        let layer = Self::without_bias(rng, inputs, outputs, kernel, options)?;
        let fan_in = layer.weight.shape()[1..].iter().product();
        Ok(Self { bias: Some(uniform_parameter(rng, [outputs], fan_in)?), ..layer })
    }

    /// As [`new`](Self::new), with no bias.
    pub fn without_bias(
        rng: &Rng,
        inputs: usize,
        outputs: usize,
        kernel: impl PerAxis,
        options: ConvOptions,
    ) -> Result<Self> {
        let groups = options.groups;
        let [rows, columns] = kernel.pair();
        if groups == 0 || !inputs.is_multiple_of(groups) || !outputs.is_multiple_of(groups) {
            return Err(Error::argument(
                "Conv2d",
                "groups",
                format_args!("a divisor of {inputs} and {outputs}"),
                groups,
            ));
        }
        let fan_in = (inputs / groups).saturating_mul(rows).saturating_mul(columns);
        let weight = uniform_parameter(rng, [outputs, inputs / groups, rows, columns], fan_in)?;
        Ok(Self { weight, bias: None, options })
    }

    /// [`Tensor::conv2d`] of [batch, inputs, rows, columns].
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.conv2d(&self.weight, self.bias.as_ref(), self.options)
    }
}

impl<T: Float> Module for Conv2d<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("weight", &self.weight).parameter("bias", &self.bias);
    }
}
