//! Attention with its projections.

use super::{Linear, Members, Module, TrainingMode, uniform_parameter};
use crate::{AttentionOptions, Error, Float, Result, Rng, Tensor};

const OP: &str = "MultiheadAttention";

/// `torch.nn.MultiheadAttention` with `batch_first`. It does not give the attention weights. Clones share the parameters.
#[derive(Debug, Clone)]
pub struct MultiheadAttention<T: Float> {
    /// The projections of the queries, the keys and the values, as [3 · width, width].
    pub in_proj_weight: Tensor<T>,
    /// Their biases.
    pub in_proj_bias: Tensor<T>,
    /// The projection of the merged heads.
    pub out_proj: Linear<T>,
    heads: usize,
    dropout: f32,
    rng: Rng,
    mode: TrainingMode,
}

impl<T: Float> MultiheadAttention<T> {
    /// A layer with Xavier's uniform input weights and biases of zero. In training it drops each attention weight with
    /// the probability `dropout`.
    ///
    /// # Errors
    /// [`Error::Argument`] unless `heads` divides `width` and `dropout` is a probability.
    pub fn new(rng: &Rng, width: usize, heads: usize, dropout: f32) -> Result<Self> {
        if heads == 0 || width == 0 || !width.is_multiple_of(heads) {
            return Err(Error::argument(
                OP,
                "heads",
                format_args!("a divisor of a width above 0, here {width}"),
                heads,
            ));
        }
        if !(0.0..=1.0).contains(&dropout) {
            return Err(Error::argument(OP, "dropout", "a probability", dropout));
        }
        let zeros = |len: usize| Tensor::zeros(rng.device(), [len]).map(Tensor::requires_grad);
        let bound = (1.5 / width as f32).sqrt();
        Ok(Self {
            in_proj_weight: rng.uniform([width.saturating_mul(3), width], -bound, bound)?.requires_grad(),
            in_proj_bias: zeros(3 * width)?,
            out_proj: Linear::from_tensors(uniform_parameter(rng, [width, width], width)?, Some(zeros(width)?))?,
            heads,
            dropout,
            rng: rng.clone(),
            mode: TrainingMode::default(),
        })
    }

    /// [`Tensor::attention`] of a `query` of [batch, queries, width] to a `key` and a `value` of [batch, keys, width].
    /// The batch may be left out. A mask in `options` is true for the keys that are seen, unlike PyTorch's.
    pub fn forward(
        &self,
        query: &Tensor<T>,
        key: &Tensor<T>,
        value: &Tensor<T>,
        options: AttentionOptions<T>,
    ) -> Result<Tensor<T>> {
        let width = self.out_proj.weight.shape()[0];
        let (weights, biases) = (self.in_proj_weight.split([width; 3], 0)?, self.in_proj_bias.split([width; 3], 0)?);
        let heads = |at: usize, name, x: &Tensor<T>| {
            let rows = match x.shape().split_last() {
                Some((&own, rows @ ([_] | [_, _]))) if own == width => rows,
                _ => return Err(Error::shape(OP, name, format_args!("2 or 3 axes, the last of {width}"), x.shape())),
            };
            x.linear(&weights[at], &biases[at])?
                .reshape([rows, &[self.heads, width / self.heads]].concat())?
                .transpose(-3, -2)
        };
        let options = if self.mode.is_training() && self.dropout > 0.0 {
            options.dropout(self.dropout, &self.rng)
        } else {
            options
        };
        let y = heads(0, "query", query)?.attention(&heads(1, "key", key)?, &heads(2, "value", value)?, options)?;
        self.out_proj.forward(&y.transpose(-3, -2)?.flatten(-2, -1)?)
    }
}

impl<T: Float> Module for MultiheadAttention<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("in_proj_weight", &self.in_proj_weight).parameter("in_proj_bias", &self.in_proj_bias);
        members.module("out_proj", &self.out_proj).mode(&self.mode);
    }
}
