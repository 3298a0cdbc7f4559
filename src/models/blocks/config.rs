//! A whole decoder's sizes and blocks.

use super::layer::{DeltaNet, KeysAndValues, Layer};
use crate::ops::llm::MAX_CACHED_HEAD;
use crate::ops::nn::attention::{MAX_FLASH_HEAD, is_soft_cap};
use crate::ops::sequence::MAX_DELTA_KEY;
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
    /// What is added to each norm's stored weight: 1 for the folders of Qwen3.5 and of Gemma 2 and 3, and otherwise 0.
    pub norm_offset: f32,
    /// The factor on the embeddings.
    pub embedding_scale: f32,
    /// The width of Gemma 4's per-layer embeddings, which join the residual stream through a third block in each layer.
    pub per_layer_width: Option<usize>,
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

    /// A layer's heads of keys and values, and their size.
    pub(crate) fn heads_of(&self, layer: &Layer) -> (usize, usize) {
        (layer.attention.groups.unwrap_or(self.groups), layer.attention.head_size.unwrap_or(self.head_size))
    }

    /// The earlier layer whose keys and values this one uses.
    pub(crate) fn lender_to(&self, index: usize) -> Option<usize> {
        let layer = self.layer(index);
        match layer.attention.keys_and_values {
            KeysAndValues::Shared(lender) if layer.delta_net.is_none() => Some(lender),
            _ => None,
        }
    }

    /// Whether a layer has keys and values of its own.
    pub(crate) fn has_keys(&self, index: usize) -> bool {
        self.layer(index).delta_net.is_none() && self.lender_to(index).is_none()
    }

    /// The fields are public, so they may hold anything.
    pub(crate) fn check(&self) -> Result<()> {
        let expect = |holds: bool, expected: &str| match holds {
            true => Ok(()),
            false => Err(Error::argument("Llama", "config", expected, format_args!("one that is not"))),
        };
        expect(self.layers <= MAX_LAYERS && !self.pattern.is_empty(), "of a pattern, and at most 4096 layers")?;
        for (index, lender) in (0..self.layers).filter_map(|index| Some((index, self.lender_to(index)?))) {
            let kind = |index| (self.heads_of(self.layer(index)), self.layer(index).attention.window);
            let fits = lender < index && self.has_keys(lender) && kind(lender) == kind(index);
            expect(fits, "of keys that are shared from an earlier layer with the same heads and window")?;
        }
        let mut sizes = vec![self.heads, self.hidden, self.per_layer_width.unwrap_or(1)];
        let mut factors = vec![self.eps, self.norm_offset, self.embedding_scale, self.logit_scale];
        let mut caps = Vec::from_iter(self.logit_soft_cap);
        for layer @ Layer { attention, feed_forward, residual_scale, .. } in &self.pattern {
            let (groups, head_size) = self.heads_of(layer);
            expect(groups > 0 && self.heads.is_multiple_of(groups), "of groups that divide the heads")?;
            expect((1..=MAX_CACHED_HEAD).contains(&head_size), "of heads of 1 to 512 elements")?;
            expect(!attention.sinks || head_size <= MAX_FLASH_HEAD, "of sinks only with heads of up to 256 elements")?;
            if let Some(DeltaNet { key_heads, key_size, heads, value_size, taps, .. }) = layer.delta_net {
                expect(heads.is_multiple_of(key_heads), "of DeltaNets whose heads of keys divide those of values")?;
                expect(key_size <= MAX_DELTA_KEY, "of DeltaNets with keys of up to 128 elements")?;
                expect((2..=256).contains(&taps), "of DeltaNets with 2 to 256 taps")?;
                sizes.extend([key_heads, key_size, heads, value_size]);
            }
            sizes.extend(feed_forward.mlp().and_then(|mlp| mlp.hidden));
            factors.extend([*residual_scale].into_iter().chain(attention.scale));
            caps.extend(attention.soft_cap);
            expect(attention.window != Some(0), "of windows of at least one token")?;
            if let Some(rotary) = &attention.rotary {
                let pairs = rotary.frequencies.len();
                let fits = 2 * pairs <= head_size && rotary.long.iter().all(|(_, long)| long.len() == pairs);
                expect(fits, "of rotary frequencies that fit a head")?;
                factors.push(rotary.magnitude as f32);
            }
            if let Some(experts) = feed_forward.experts() {
                sizes.extend([experts.count, experts.hidden].into_iter().chain(experts.shared));
                expect((1..=experts.count).contains(&experts.active), "of 1 to `count` active experts")?;
                expect(experts.limit.is_none_or(|limit| limit > 0.0), "of positive limits")?;
            }
        }
        expect(sizes.iter().all(|size| (1..=1 << 28).contains(size)), "of 1 to at most 2²⁸ heads and hidden units")?;
        expect(factors.into_iter().all(f32::is_finite), "of finite factors")?;
        expect(caps.into_iter().all(is_soft_cap), "of soft caps from 1e-20 to 1e20")
    }
}
