//! Llama (arXiv:2302.13971), and the other decoders that are made of the same blocks.

mod adapters;
mod attention;
mod batch;
mod caches;
mod decoder;
mod feed_forward;
mod folder;
mod layer;
mod linears;
mod load;
mod load_gguf;
mod lora;
mod peft;
mod projection;

use std::fmt;
use std::sync::Arc;

use attention::Sequences;
pub use batch::{Batch, BatchOptions, Drawn, SequenceId, SequenceOptions};
pub use decoder::{Decoder, DecoderOptions};
use layer::{Layer, scaled};
pub use load::LlamaOptions;
pub use lora::{Lora, LoraOptions};
use projection::{Pass, Projection, Reader};

use super::source::Source;
use super::{LlamaConfig, Tokenizer};
use crate::{Device, Error, Float, Index, KvCache, QuantTensor, Result, Tensor};

const OP: &str = "Llama";

/// A decoder-only language model with frozen, packed weights. `T` is the type of its activations.
///
/// As in llama.cpp, the name covers every architecture that is made of the same [blocks](super::blocks).
/// Clones share the weights. The [module](super) has an example.
#[derive(Clone)]
pub struct Llama<T: Float> {
    config: LlamaConfig,
    embedding: QuantTensor,
    layers: Arc<[Layer<T>]>,
    head: Arc<Projection<T>>,
    lora: Option<Lora<T>>,
    source: Option<Source>,
}

impl<T: Float> Llama<T> {
    /// A model whose tensors come from `read`, which is asked for each by its Hugging Face name and its shape.
    ///
    /// # Errors
    /// What `read` gives, [`Error::Shape`] for a tensor of another shape, and [`Error::Argument`] for a bad setting.
    pub fn from_weights(
        config: LlamaConfig,
        mut read: impl FnMut(&str, &[usize]) -> Result<QuantTensor>,
    ) -> Result<Self> {
        config.check()?;
        let mut read = |name: &str, shape: &[usize]| match read(name, shape)? {
            tensor if tensor.shape() == shape => Ok(tensor),
            tensor => Err(Error::shape(OP, "read", format_args!("shape {shape:?} for {name:?}"), tensor.shape())),
        };
        let table = [config.vocabulary, config.width];
        let embedding = read("model.embed_tokens.weight", &table)?;
        let mut reader = Reader { config: &config, device: embedding.device(), prefix: String::new(), read: &mut read };
        let read_layer = |index| {
            reader.prefix = format!("model.layers.{index}.");
            Layer::read(&mut reader, config.layer(index))
        };
        let layers = (0..config.layers).map(read_layer).collect::<Result<Vec<_>>>()?;
        reader.prefix.clear();
        let norm = reader.norm("model.norm", config.width)?;
        let output = if config.tied { embedding.clone() } else { reader.weight("lm_head", &table)? };
        Ok(Self {
            head: Projection::new(Some(norm), &[(output, None)], &[])?.into(),
            layers: layers.into(),
            embedding,
            config,
            lora: None,
            source: None,
        })
    }

    /// Its sizes.
    pub fn config(&self) -> &LlamaConfig {
        &self.config
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.embedding.device()
    }

    /// Reads the tokenizer that came with the weights, as [`Tokenizer::load`].
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let reason =
            || Error::Unsupported { op: OP, reason: "the model came from no file, so it has no tokenizer".into() };
        Tokenizer::of(self.source.as_ref().ok_or_else(reason)?)
    }

    /// The logits after each of the tokens `ids`, from [batch, tokens] to [batch, tokens, vocabulary]. A [`Lora`] gets
    /// its gradient through this.
    ///
    /// # Errors
    /// [`Error::Limit`] for more tokens than the context.
    pub fn forward(&self, ids: &Tensor<impl Index>) -> Result<Tensor<T>> {
        let &[batch, tokens] = ids.shape() else { return Err(Error::shape(OP, "ids", "2 axes", ids.shape())) };
        self.expect_context(tokens)?;
        let x = self.through_layers(ids, None, false)?;
        self.logits(&x, false)?.reshaped(OP, [batch, tokens, self.config.vocabulary])
    }

    /// The last layer's rows for [batch, tokens]. They follow those in any `caches`, whose lengths stay as they are.
    fn through_layers(&self, ids: &Tensor<impl Index>, caches: Option<&[KvCache]>, fused: bool) -> Result<Tensor<T>> {
        let batch = ids.shape()[0];
        let tokens = ids.shape()[1];
        let embedded = self.embedding.quant_embedding(ids)?.reshaped(OP, [batch * tokens, self.config.width])?;
        let mut x = scaled(embedded, self.config.embedding_scale)?;
        for (index, layer) in self.layers.iter().enumerate() {
            let at = Sequences { batch, tokens, cache: caches.map(|caches| &caches[index]) };
            x = layer.forward(&x, at, Pass { fused, adapters: self.lora.as_ref().map(|lora| &lora.layers[index]) })?;
        }
        Ok(x)
    }

    fn logits(&self, x: &Tensor<T>, fused: bool) -> Result<Tensor<T>> {
        let logits = self.head.single(x, None, Pass { fused, adapters: None })?;
        match self.config.logit_soft_cap {
            Some(cap) => logits.mul(self.config.logit_scale / cap)?.tanh()?.mul(cap),
            None => scaled(logits, self.config.logit_scale),
        }
    }

    fn expect_context(&self, tokens: usize) -> Result<()> {
        Error::within(OP, tokens, self.config.context, "tokens in the model's context")
    }
}

impl<T: Float> fmt::Debug for Llama<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Llama<{}>({} layers of width {})", T::DTYPE, self.config.layers, self.config.width)
    }
}
