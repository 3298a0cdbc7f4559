//! One block of a transformer's encoder.

use super::{Dropout, LayerNorm, Linear, Members, Module, MultiheadAttention};
use crate::ops::setters;
use crate::{Activation, AttentionOptions, Float, LinearOptions, Result, Rng, Tensor};

/// Settings for a [`TransformerEncoderLayer`], with PyTorch's defaults.
#[derive(Debug, Clone, Copy)]
pub struct TransformerOptions {
    dim_feedforward: usize,
    dropout: f32,
    activation: Activation,
    layer_norm_eps: f32,
    norm_first: bool,
}

impl Default for TransformerOptions {
    fn default() -> Self {
        Self {
            dim_feedforward: 2048,
            dropout: 0.1,
            activation: Activation::Relu,
            layer_norm_eps: 1e-5,
            norm_first: false,
        }
    }
}

impl TransformerOptions {
    setters! {
        /// The width between the two linear layers. The default is 2048.
        dim_feedforward: usize;
        /// The probability of each dropout. The default is 0.1.
        dropout: f32;
        /// The default is ReLU.
        activation: Activation;
        /// The default is 1e-5.
        layer_norm_eps: f32;
        /// Whether each norm comes before its branch, rather than after the sum.
        norm_first: bool;
    }
}

/// `torch.nn.TransformerEncoderLayer` with `batch_first`. Clones share the parameters.
#[derive(Debug, Clone)]
pub struct TransformerEncoderLayer<T: Float> {
    self_attn: MultiheadAttention<T>,
    linear1: Linear<T>,
    linear2: Linear<T>,
    norm1: LayerNorm<T>,
    norm2: LayerNorm<T>,
    dropout: Dropout,
    options: TransformerOptions,
}

impl<T: Float> TransformerEncoderLayer<T> {
    /// A block whose parts start as their own `new` has them.
    pub fn new(rng: &Rng, width: usize, heads: usize, options: TransformerOptions) -> Result<Self> {
        let norm = || LayerNorm::new(rng.device(), width).map(|norm| LayerNorm { eps: options.layer_norm_eps, ..norm });
        Ok(Self {
            self_attn: MultiheadAttention::new(rng, width, heads, options.dropout)?,
            linear1: Linear::new(rng, width, options.dim_feedforward)?,
            linear2: Linear::new(rng, options.dim_feedforward, width)?,
            norm1: norm()?,
            norm2: norm()?,
            dropout: Dropout::new(rng, options.dropout)?,
            options,
        })
    }

    /// The block's result for [batch, tokens, width], in which every token sees every other.
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        self.forward_with(x, AttentionOptions::default())
    }

    /// As [`forward`](Self::forward), with a mask, a bias or causal attention.
    pub fn forward_with(&self, x: &Tensor<T>, options: AttentionOptions<T>) -> Result<Tensor<T>> {
        let x = self.residual(x, &self.norm1, |x| self.self_attn.forward(x, x, x, options))?;
        self.residual(&x, &self.norm2, |x| {
            let hidden = self.linear1.forward_with(x, LinearOptions::default().activation(self.options.activation))?;
            self.linear2.forward(&self.dropout.forward(&hidden)?)
        })
    }

    fn residual(
        &self,
        x: &Tensor<T>,
        norm: &LayerNorm<T>,
        branch: impl FnOnce(&Tensor<T>) -> Result<Tensor<T>>,
    ) -> Result<Tensor<T>> {
        match self.options.norm_first {
            true => x.add(self.dropout.forward(&branch(&norm.forward(x)?)?)?),
            false => norm.forward(&x.add(self.dropout.forward(&branch(x)?)?)?),
        }
    }
}

impl<T: Float> Module for TransformerEncoderLayer<T> {
    fn members(&self, members: &mut Members) {
        members.module("self_attn", &self.self_attn).module("linear1", &self.linear1).module("linear2", &self.linear2);
        members.module("norm1", &self.norm1).module("norm2", &self.norm2).module("dropout", &self.dropout);
    }
}
