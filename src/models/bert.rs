//! BERT (arXiv:1810.04805), on packed sequences.

use std::cell::RefCell;
use std::fmt;
use std::path::Path;

use super::Tokenizer;
use super::pooling::Pooling;
use super::settings::Settings;
use super::source::{Source, Taken};
use crate::io::failure;
use crate::{Activation, Device, Error, Float, LinearOptions, PackedAttentionOptions, Result, Tensor};

const OP: &str = "Bert";
const ACTIVATIONS: &[(&str, Activation)] = &[
    ("gelu", Activation::Gelu),
    ("gelu_new", Activation::GeluTanh),
    ("gelu_pytorch_tanh", Activation::GeluTanh),
    ("relu", Activation::Relu),
];

/// The weight and the bias of a linear layer or a layer norm.
type Affine<T> = [Tensor<T>; 2];

struct Layer<T: Float> {
    qkv: Affine<T>,
    output: Affine<T>,
    output_norm: Affine<T>,
    up: Affine<T>,
    down: Affine<T>,
    down_norm: Affine<T>,
}

/// A frozen BERT encoder, which spends nothing on padding. `T` is the type of its weights and activations.
pub struct Bert<T: Float> {
    words: Tensor<T>,
    /// With the embedding of the first segment added.
    positions: Tensor<T>,
    norm: Affine<T>,
    layers: Vec<Layer<T>>,
    heads: usize,
    activation: Activation,
    eps: f32,
    /// Or why `embed` cannot follow the folder, which is no reason to refuse `forward`.
    pooling: Result<Pooling>,
    source: Source,
}

impl<T: Float> Bert<T> {
    /// Loads a Hugging Face folder, or a model by its name, which [is downloaded](crate::io::download) once.
    ///
    /// # Errors
    /// As [`Llama::load`](super::Llama::load).
    pub fn load(device: &Device, model: impl AsRef<Path>) -> Result<Self> {
        let source = Source::find(model.as_ref(), "config.json")?;
        let Source::Folder(folder) = &source else { return Err(failure(model.as_ref(), "is not a folder")) };
        let json = Settings::read(&folder.file("config.json")?)?;
        json.choice("model_type", None, &[("bert", ())])?;
        json.choice("position_embedding_type", Some("absolute"), &[("absolute", ())])?;
        if json.flag("is_decoder", false)? {
            return Err(json.refuse("is_decoder", "false"));
        }
        let (width, hidden) = (json.count("hidden_size", None)?, json.count("intermediate_size", None)?);
        let heads = json.count("num_attention_heads", None)?;
        let activation = json.choice("hidden_act", Some("gelu"), ACTIVATIONS)?;
        if width % heads != 0 {
            return Err(json.refuse("num_attention_heads", format_args!("a divisor of {width}")));
        }

        let pooling = Pooling::read(folder)?;
        let (weights, path) = folder.weights()?;
        let taken = RefCell::new(Taken::new(&path));
        // A model with a head has the encoder under a prefix, and old ones have other names for a norm's tensors.
        let prefix = if weights.names().any(|name| name.starts_with("bert.")) { "bert." } else { "" };
        let read = |name: &str, shape: &[usize]| {
            let old =
                format!("{prefix}{}", name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"));
            let name = if weights.shape(&old).is_some() { old } else { format!("{prefix}{name}") };
            taken.borrow_mut().take(&name, weights.shape(&name), shape)?;
            weights.tensor::<T>(device, &name)
        };
        let affine = |name: &str, shape: &[usize]| -> Result<Affine<T>> {
            Ok([read(&format!("{name}.weight"), shape)?, read(&format!("{name}.bias"), &shape[..1])?])
        };
        let layer = |index: usize| {
            let own = |name: &str, shape: &[usize]| affine(&format!("encoder.layer.{index}.{name}"), shape);
            let part = |name| own(&format!("attention.self.{name}"), &[width, width]);
            let parts = [part("query")?, part("key")?, part("value")?];
            let joined = |i: usize| Tensor::concat_as(OP, &parts.each_ref().map(|part| &part[i]), 0);
            Ok(Layer {
                qkv: [joined(0)?.flipped(), joined(1)?],
                output: own("attention.output.dense", &[width, width])?,
                output_norm: own("attention.output.LayerNorm", &[width])?,
                up: own("intermediate.dense", &[hidden, width])?,
                down: own("output.dense", &[width, hidden])?,
                down_norm: own("output.LayerNorm", &[width])?,
            })
        };
        let table = |name, key, default| {
            read(&format!("embeddings.{name}_embeddings.weight"), &[json.count(key, default)?, width])
        };
        let segments = table("token_type", "type_vocab_size", 2)?;
        let model = Self {
            words: table("word", "vocab_size", 30_522)?,
            positions: table("position", "max_position_embeddings", 512)?.add(&segments.narrow(0, 0, 1)?)?,
            norm: affine("embeddings.LayerNorm", &[width])?,
            layers: (0..json.count("num_hidden_layers", None)?).map(layer).collect::<Result<_>>()?,
            heads,
            activation,
            eps: json.positive("layer_norm_eps", 1e-12)? as f32,
            pooling,
            source: source.clone(),
        };
        // The heads of other tasks play no part, and nor do the indices that older files store.
        let counts = |name: &&str| {
            let own = name.strip_prefix(prefix).unwrap_or_default();
            (own.starts_with("encoder.") || own.starts_with("embeddings.")) && !own.ends_with("_ids")
        };
        taken.borrow().expect_all(weights.names().filter(counts)).map(|()| model)
    }

    /// Reads the tokenizer that came with the weights, as [`Tokenizer::load`].
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        Tokenizer::of(&self.source)
    }

    /// The last hidden states of the sequences, one after another: [tokens, width]. Each is one segment.
    ///
    /// # Errors
    /// [`Error::Limit`] for a sequence that is longer than the context, and [`Error::Argument`] for an empty one.
    pub fn forward(&self, sequences: &[impl AsRef<[i32]>]) -> Result<Tensor<T>> {
        let device = self.words.device();
        let lengths = sequences.iter().map(|sequence| sequence.as_ref().len());
        let longest = lengths.clone().max().unwrap_or(0);
        let context = self.positions.shape()[0];
        Error::within(OP, longest, context, "tokens in the model's context")?;
        if let Some(index) = lengths.clone().position(|length| length == 0) {
            return Err(Error::argument(
                OP,
                "sequences",
                "of at least one token each",
                format_args!("an empty one at {index}"),
            ));
        }
        let upload = |values: Vec<i32>| Tensor::from_slice(device, &values, [values.len()]);
        let ids = upload(sequences.iter().flat_map(|sequence| sequence.as_ref()).copied().collect())?;
        let places = upload(lengths.clone().flat_map(|length| 0..length as i32).collect())?;
        let mut ends = vec![0];
        lengths.for_each(|length| ends.push(ends[ends.len() - 1] + length as i32));
        let cumulative = upload(ends)?;
        let padded = Tensor::zeros(device, [])?.expand([sequences.len(), longest])?;

        let norm = |x: Tensor<T>, [weight, bias]: &Affine<T>| x.layer_norm(weight, bias, self.eps);
        let linear = |x: &Tensor<T>, [weight, bias]: &Affine<T>, residual: &Tensor<T>| {
            x.linear_with(weight, LinearOptions::default().bias(bias).residual(residual))
        };
        let mut x = norm(self.words.embedding(&ids)?.add(&self.positions.embedding(&places)?)?, &self.norm)?;
        for Layer { qkv, output, output_norm, up, down, down_norm } in &self.layers {
            let attended =
                x.packed_attention(&qkv[0], &qkv[1], &padded, &cumulative, PackedAttentionOptions::new(self.heads))?;
            x = norm(linear(&attended, output, &x)?, output_norm)?;
            let hidden = x.linear_with(&up[0], LinearOptions::default().bias(&up[1]).activation(self.activation))?;
            x = norm(linear(&hidden, down, &x)?, down_norm)?;
        }
        Ok(x)
    }

    /// A vector for each sequence: [sequences, width].
    ///
    /// A folder of sentence-transformers settles the pooling, whether the vectors are scaled to unit length, and the
    /// length to which a sequence is cut, before its last token. Any other gets the mean at unit length.
    ///
    /// # Errors
    /// As [`forward`](Self::forward), and [`Error::File`] if the folder asks for more, such as a dense layer or a prompt.
    pub fn embed(&self, sequences: &[impl AsRef<[i32]>]) -> Result<Tensor<f32>> {
        let pooling = self.pooling.as_ref().map_err(Error::clone)?;
        let cut = |tokens: &[i32]| match tokens.len() > pooling.longest {
            true => [&tokens[..pooling.longest - 1], &tokens[tokens.len() - 1..]].concat(),
            false => tokens.to_vec(),
        };
        let sequences: Vec<_> = sequences.iter().map(|sequence| cut(sequence.as_ref())).collect();
        pooling.apply(&self.forward(&sequences)?.cast()?, &sequences.iter().map(Vec::len).collect::<Vec<_>>())
    }
}

impl<T: Float> fmt::Debug for Bert<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bert<{}>({} layers of width {})", T::DTYPE, self.layers.len(), self.words.shape()[1])
    }
}
