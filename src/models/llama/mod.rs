//! Llama (arXiv:2302.13971), and the models that share its architecture.

mod adapters;
mod config;
mod decoder;
mod layer;
mod load;
mod lora;
mod peft;

use std::fmt;
use std::sync::Arc;

pub use config::LlamaConfig;
pub use decoder::{Decoder, DecoderOptions};
use layer::{Layer, Pass, Projection};
pub use load::LlamaOptions;
pub use lora::{Lora, LoraOptions};

use super::Tokenizer;
use super::source::Source;
use crate::{AttentionOptions, Device, Error, Float, Index, KvCache, QuantTensor, Result, Rope, Tensor};

const OP: &str = "Llama";

/// A decoder-only language model with frozen, packed weights. `T` is the type of its activations.
///
/// Clones share the weights. The [module](super) has an example.
#[derive(Clone)]
pub struct Llama<T: Float> {
    config: LlamaConfig,
    embedding: QuantTensor,
    layers: Arc<[Layer<T>]>,
    head: Arc<Projection<T>>,
    rope: Rope,
    lora: Option<Lora<T>>,
    source: Option<Source>,
}

impl<T: Float> Llama<T> {
    /// A model whose tensors come from `read`, which is asked for each by its Hugging Face name and its shape.
    ///
    /// # Errors
    /// What `read` gives, and [`Error::Shape`] for a tensor of another shape.
    pub fn from_weights(
        config: LlamaConfig,
        mut read: impl FnMut(&str, &[usize]) -> Result<QuantTensor>,
    ) -> Result<Self> {
        // The sizes are public, so they may have changed since they were read.
        if config.groups == 0
            || !config.heads.is_multiple_of(config.groups)
            || config.head_size != 2 * config.frequencies.len()
        {
            return Err(Error::argument(
                OP,
                "config",
                "of groups that divide the heads, and its own head size",
                config.groups,
            ));
        }
        let mut read = |name: &str, shape: &[usize]| match read(name, shape)? {
            tensor if tensor.shape() == shape => Ok(tensor),
            tensor => Err(Error::shape(OP, "read", format_args!("shape {shape:?} for {name:?}"), tensor.shape())),
        };
        let table = [config.vocabulary, config.width];
        let embedding = read("model.embed_tokens.weight", &table)?;
        let layers =
            (0..config.layers).map(|index| Layer::read(&config, index, &mut read)).collect::<Result<Vec<_>>>()?;
        let gain = read("model.norm.weight", &[config.width])?.dequantize()?;
        let output = if config.tied { embedding.clone() } else { read("lm_head.weight", &table)? };
        Ok(Self {
            head: Projection::new(Some((gain, config.eps)), &[(output, None)], 0)?.into(),
            rope: Rope::with_frequencies(embedding.device(), &config.frequencies, config.pairing)?,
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
        let x = self.through_layers(ids, false, |_, [q, k, v]| {
            q.rope(&self.rope, 0)?.attention(&k.rope(&self.rope, 0)?, &v, AttentionOptions::default().causal(true))
        })?;
        self.logits(&x, false)?.reshaped(OP, [batch, tokens, self.config.vocabulary])
    }

    /// The last layer's rows for tokens that follow those in each layer's cache, whose lengths stay as they are.
    fn extend(&self, ids: &Tensor<i32>, caches: &[KvCache], fused: bool) -> Result<Tensor<T>> {
        self.through_layers(ids, fused, |layer, [q, k, v]| {
            let turned = caches[layer].write(OP, [&k, &v], Some((&q, &self.rope)))?;
            caches[layer].attend(&turned.expect("queries went in"), None, ids.shape()[1])
        })
    }

    /// `attend` works on [batch, heads, tokens, size], for the layer of its index.
    fn through_layers(
        &self,
        ids: &Tensor<impl Index>,
        fused: bool,
        attend: impl Fn(usize, [Tensor<T>; 3]) -> Result<Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let batch = ids.shape()[0];
        let tokens = ids.shape()[1];
        let LlamaConfig { width, heads, head_size, .. } = &self.config;
        let split =
            |x: &Tensor<T>| Ok(x.reshaped(OP, [batch, tokens, x.shape()[1] / head_size, *head_size])?.transposed(1, 2));
        let mut x = self.embedding.quant_embedding(ids)?.reshaped(OP, [batch * tokens, *width])?;
        for (index, layer) in self.layers.iter().enumerate() {
            let pass = Pass { fused, adapters: self.lora.as_ref().map(|lora| &lora.layers[index]) };
            x = layer.forward(&x, pass, |[q, k, v]| {
                let y = attend(index, [split(q)?, split(k)?, split(v)?])?;
                y.transposed(1, 2).reshaped(OP, [batch * tokens, heads * head_size])
            })?;
        }
        Ok(x)
    }

    fn logits(&self, x: &Tensor<T>, fused: bool) -> Result<Tensor<T>> {
        Ok(self.head.each(x, Pass { fused, adapters: None })?.remove(0))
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
