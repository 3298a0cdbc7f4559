//! Llama (arXiv:2302.13971), and the other decoders that are made of the same blocks.

mod adapters;
mod attention;
mod batch;
mod caches;
mod decoder;
mod delta_net;
mod experts;
mod feed_forward;
mod folder;
mod layer;
mod linears;
mod load;
mod load_gguf;
mod lora;
mod peft;
mod per_layer;
mod projection;
mod states;
mod stores;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use attention::Sequences;
pub use batch::{Batch, BatchOptions, Drawn, SequenceId, SequenceOptions};
pub use decoder::{Decoder, DecoderOptions};
use layer::Layer;
pub use load::LlamaOptions;
pub use lora::{Lora, LoraOptions};
use per_layer::PerLayerEmbedding;
use projection::{Arithmetic, Pass, Projection, Reader, scaled};
use stores::Past;

use super::source::Source;
use super::{LlamaConfig, Tokenizer};
use crate::{Device, Error, Float, Index, QuantTensor, Result, Tensor, Tier};

const OP: &str = "Llama";

/// A decoder-only language model with frozen, packed weights. `T` is the type of its activations.
///
/// As in llama.cpp, the name covers every architecture that is made of the same [blocks](super::blocks).
/// Clones share the weights. The [module](super) has an example.
#[derive(Clone)]
pub struct Llama<T: Float> {
    config: LlamaConfig,
    embedding: QuantTensor,
    per_layer: Option<Arc<PerLayerEmbedding<T>>>,
    layers: Arc<[Layer<T>]>,
    head: Arc<Projection<T>>,
    lora: Option<Lora<T>>,
    source: Option<Source>,
    /// That of prompts and steps.
    generation: Arithmetic,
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
        let mut reader =
            Reader { config: &config, device: embedding.device(), prefix: String::new(), layer: 0, read: &mut read };
        let per_layer = config.per_layer_width.map(|width| PerLayerEmbedding::read(&mut reader, width).map(Arc::new));
        let per_layer = per_layer.transpose()?;
        let read_layer = |index| {
            (reader.prefix, reader.layer) = (format!("model.layers.{index}."), index);
            Layer::read(&mut reader)
        };
        let layers = (0..config.layers).map(read_layer).collect::<Result<Vec<_>>>()?;
        reader.prefix.clear();
        let norm = reader.norm("model.norm", config.width)?;
        let output = if config.tied { embedding.clone() } else { reader.weight("lm_head", &table)? };
        let device = embedding.device();
        let rounds = device.tuning().quant_gemv.rounds_activations && device.info().has(Tier::IntegerDot);
        Ok(Self {
            head: Projection::new(Some(norm), &[(output, None)], &[])?.into(),
            layers: layers.into(),
            embedding,
            config,
            lora: None,
            source: None,
            per_layer,
            generation: Arithmetic::Exact,
        }
        .round_activations(rounds))
    }

    /// Whether a decoder or a batch may round activations to bytes where the weights are packed, as llama.cpp does, so
    /// that it multiplies integers. By default it does if the device has [`Tier::IntegerDot`] and its tuning profile
    /// says so. It has no effect on [`forward`](Self::forward), or on rows that go to the tiles.
    #[must_use]
    pub fn round_activations(self, rounds: bool) -> Self {
        Self { generation: if rounds { Arithmetic::Rounded } else { Arithmetic::Exact }, ..self }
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
        let x = self.through_layers(ids, None)?;
        self.logits(&x, Arithmetic::Tracked)?.reshaped(OP, [batch, tokens, self.config.vocabulary])
    }

    /// The last layer's rows for [batch, tokens]. They follow those in any `pasts`, whose lengths stay as they are.
    fn through_layers(&self, ids: &Tensor<impl Index>, pasts: Option<&[Past]>) -> Result<Tensor<T>> {
        let (config, batch, tokens) = (&self.config, ids.shape()[0], ids.shape()[1]);
        let arithmetic = pasts.map_or(Arithmetic::Tracked, |_| self.generation);
        let embedded = self.embedding.quant_embedding(ids)?.reshaped(OP, [batch * tokens, config.width])?;
        let mut x = scaled(embedded, config.embedding_scale)?;
        let inputs = match &self.per_layer {
            Some(embedding) => embedding.forward(&ids.cast()?, &x, Pass { arithmetic, adapters: None })?,
            None => Vec::new(),
        };
        let lenders = (0..config.layers).filter_map(|index| config.lender_to(index));
        let shared: BTreeMap<_, _> = lenders.map(|lender| (lender, OnceCell::new())).collect();
        for (index, layer) in self.layers.iter().enumerate() {
            let shared = shared.get(&config.lender_to(index).unwrap_or(index));
            let at = Sequences { batch, tokens, past: pasts.map(|pasts| &pasts[index]), shared };
            let adapters = self.lora.as_ref().map(|lora| &lora.layers[index]);
            x = layer.forward(&x, inputs.get(index), at, Pass { arithmetic, adapters })?;
        }
        Ok(x)
    }

    /// The logits after one more token of each sequence.
    fn step(&self, tokens: &Tensor<i32>, pasts: &[Past]) -> Result<Tensor<T>> {
        self.logits(&self.through_layers(&tokens.reshaped(OP, [tokens.numel(), 1])?, Some(pasts))?, self.generation)
    }

    fn logits(&self, x: &Tensor<T>, arithmetic: Arithmetic) -> Result<Tensor<T>> {
        let logits = self.head.single(x, None, Pass { arithmetic, adapters: None })?;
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
