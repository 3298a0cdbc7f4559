//! The linear layer.

use super::{Members, Module, uniform_parameter};
use crate::{Error, Float, LinearOptions, Result, Rng, Tensor};

/// `torch.nn.Linear`. Clones share the parameters.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Linear<T: Float> {
    /// [outputs, inputs].
    pub weight: Tensor<T>,
    /// One value for each output.
    pub bias: Option<Tensor<T>>,
}

impl<T: Float> Linear<T> {
    /// A layer whose weight and bias are uniform in ±1/√inputs.
    pub fn new(rng: &Rng, inputs: usize, outputs: usize) -> Result<Self> {
        let layer = Self::without_bias(rng, inputs, outputs)?;
        Ok(Self { bias: Some(uniform_parameter(rng, [outputs], inputs)?), ..layer })
    }

    /// As [`new`](Self::new), with no bias.
    pub fn without_bias(rng: &Rng, inputs: usize, outputs: usize) -> Result<Self> {
        Ok(Self { weight: uniform_parameter(rng, [outputs, inputs], inputs)?, bias: None })
    }

    /// A layer with these parameters. One that is already another layer's becomes tied to it, and stays frozen if it is.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `weight` is [outputs, inputs] and `bias` has as many outputs.
    pub fn from_tensors(weight: Tensor<T>, bias: Option<Tensor<T>>) -> Result<Self> {
        let &[outputs, _] = weight.shape() else {
            return Err(Error::shape("Linear", "weight", "2 axes", weight.shape()));
        };
        bias.iter().try_for_each(|bias| bias.expect_shape("Linear", "bias", [outputs]))?;
        Ok(Self { weight: weight.into_parameter(), bias: bias.map(Tensor::into_parameter) })
    }

    /// [`Tensor::linear`] over the last axis.
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        self.forward_with(x, LinearOptions::default())
    }

    /// [`Tensor::linear_with`], which fuses an activation and a residual.
    pub fn forward_with<'a>(&'a self, x: &Tensor<T>, options: LinearOptions<'a, T>) -> Result<Tensor<T>> {
        x.linear_with(&self.weight, self.bias.as_ref().map_or(options, |bias| options.bias(bias)))
    }
}

impl<T: Float> Module for Linear<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("weight", &self.weight).parameter("bias", &self.bias);
    }
}
