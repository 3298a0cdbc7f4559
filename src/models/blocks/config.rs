//! A whole decoder's sizes and blocks.

use super::layer::{FeedForward, Layer};
use crate::ops::nn::attention::is_soft_cap;
use crate::{Error, Result};

/// Far past any model's depth, and few enough to hold the settings of each.
pub const MAX_LAYERS: usize = 4096;

/// The sizes of a [`Llama`](crate::models::Llama), and its [blocks](crate::models::blocks).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LlamaConfig {
    /// The number of tokens.
    pub vocabulary: usize,
    /// The most tokens in a sequence.
    pub context: usize,
    /// The number of layers.
    pub layers: usize,
    /// The width of the residual stream.
    pub width: usize,
    /// The width inside an MLP.
    pub hidden: usize,
    /// Heads of queries.
    pub heads: usize,
    /// Heads of keys and of values.
    pub groups: usize,
    /// The elements of a head.
    pub head_size: usize,
    /// The tokens that end a text or an answer.
    pub end_tokens: Vec<i32>,
    /// The settings of the first layers, which the later ones repeat.
    pub pattern: Vec<Layer>,
    /// The epsilon of every RMS norm.
    pub eps: f32,
    /// What is added to each norm's stored weight: 1 for Gemma's folders, and otherwise 0.
    pub norm_offset: f32,
    /// The factor on the embeddings.
    pub embedding_scale: f32,
    /// Whether the embeddings serve as the output layer too.
    pub tied: bool,
    /// The factor on the logits.
    pub logit_scale: f32,
    /// Then turns each logit into cap · tanh(logit / cap).
    pub logit_soft_cap: Option<f32>,
    /// Whether a GGUF file has interleaved the two halves of each head of queries and keys.
    pub(crate) interleaved: bool,
}

impl LlamaConfig {
    /// Lets `change` set up each layer, given its index.
    pub fn each_layer(&mut self, mut change: impl FnMut(usize, &mut Layer)) {
        self.pattern = self.pattern.iter().cycle().take(self.layers.min(MAX_LAYERS)).cloned().collect();
        self.pattern.iter_mut().enumerate().for_each(|(index, layer)| change(index, layer));
    }

    pub(crate) fn layer(&self, index: usize) -> &Layer {
        &self.pattern[index % self.pattern.len()]
    }

    /// The fields are public, so they may hold anything.
    pub(crate) fn check(&self) -> Result<()> {
        let expect = |holds: bool, expected: &str| match holds {
            true => Ok(()),
            false => Err(Error::argument("Llama", "config", expected, format_args!("one that is not"))),
        };
        expect(self.layers <= MAX_LAYERS && !self.pattern.is_empty(), "of a pattern, and at most 4096 layers")?;
        expect(self.groups > 0 && self.heads.is_multiple_of(self.groups), "of groups that divide the heads")?;
        expect((1..=256).contains(&self.head_size), "of heads of 1 to 256 elements")?;
        expect(self.heads.max(self.hidden) <= 1 << 28, "of at most 2²⁸ heads and hidden units")?;
        let mut factors = vec![self.eps, self.norm_offset, self.embedding_scale, self.logit_scale];
        let mut caps = Vec::from_iter(self.logit_soft_cap);
        for Layer { attention, feed_forward, residual_scale, .. } in &self.pattern {
            factors.extend([*residual_scale].into_iter().chain(attention.scale));
            caps.extend(attention.soft_cap);
            expect(attention.window != Some(0), "of windows of at least one token")?;
            if let Some(rotary) = &attention.rotary {
                let pairs = rotary.frequencies.len();
                let fits = 2 * pairs <= self.head_size && rotary.long.iter().all(|(_, long)| long.len() == pairs);
                expect(fits, "of rotary frequencies that fit a head")?;
                factors.push(rotary.magnitude as f32);
            }
            if let FeedForward::Experts(experts) = feed_forward {
                expect((1..=experts.count).contains(&experts.active), "of 1 to `count` active experts")?;
                expect(experts.limit.is_none_or(|limit| limit > 0.0), "of positive limits")?;
            }
        }
        expect(factors.into_iter().all(f32::is_finite), "of finite factors")?;
        expect(caps.into_iter().all(is_soft_cap), "of soft caps from 1e-20 to 1e20")
    }
}
