//! BERT (arXiv:1810.04805), DistilBERT (arXiv:1910.01108) and RoBERTa (arXiv:1907.11692), on packed sequences.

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

/// What one kind of encoder calls its settings and its tensors.
struct Family {
    /// Before each tensor's name in a model with a head.
    prefix: &'static str,
    /// The width, the MLP's width, the heads, the layers and the activation.
    keys: [&'static str; 5],
    layers: &'static str,
    /// Queries, keys and values, then the rest in the order of [`Layer`].
    parts: [&'static str; 8],
    vocabulary: usize,
    /// Whether there are embeddings of segments, and a setting for the norms' epsilon.
    has_segments: bool,
    /// Whether positions count on from the id of the padding token.
    counts_from_padding: bool,
}

const BERT: Family = Family {
    prefix: "bert.",
    keys: ["hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers", "hidden_act"],
    layers: "encoder.",
    parts: [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "attention.output.LayerNorm",
        "intermediate.dense",
        "output.dense",
        "output.LayerNorm",
    ],
    vocabulary: 30_522,
    has_segments: true,
    counts_from_padding: false,
};
const ROBERTA: Family = Family { prefix: "roberta.", vocabulary: 50_265, counts_from_padding: true, ..BERT };
const XLM_ROBERTA: Family = Family { vocabulary: BERT.vocabulary, ..ROBERTA };
const DISTILBERT: Family = Family {
    prefix: "distilbert.",
    keys: ["dim", "hidden_dim", "n_heads", "n_layers", "activation"],
    layers: "transformer.",
    parts: [
        "attention.q_lin",
        "attention.k_lin",
        "attention.v_lin",
        "attention.out_lin",
        "sa_layer_norm",
        "ffn.lin1",
        "ffn.lin2",
        "output_layer_norm",
    ],
    has_segments: false,
    ..BERT
};
const FAMILIES: &[(&str, &Family)] = &[
    ("bert", &BERT),
    ("distilbert", &DISTILBERT),
    ("roberta", &ROBERTA),
    ("xlm-roberta", &XLM_ROBERTA),
    ("camembert", &XLM_ROBERTA),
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

/// A frozen BERT, DistilBERT, RoBERTa, XLM-RoBERTa or CamemBERT encoder, which spends nothing on padding. `T` is the type
/// of its weights and activations.
pub struct Bert<T: Float> {
    words: Tensor<T>,
    /// With the embedding of the first segment added.
    positions: Tensor<T>,
    /// RoBERTa's padding token, which has its id as its position. The other tokens count on from there.
    padding: Option<i32>,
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
        let family = json.choice("model_type", None, FAMILIES)?;
        let [width_key, hidden_key, heads_key, layers_key, activation_key] = family.keys;
        json.choice("position_embedding_type", Some("absolute"), &[("absolute", ())])?;
        if json.flag("is_decoder", false)? {
            return Err(json.refuse("is_decoder", "false"));
        }
        let (width, hidden) = (json.count(width_key, None)?, json.count(hidden_key, None)?);
        let heads = json.count(heads_key, None)?;
        let activation = json.choice(activation_key, Some("gelu"), ACTIVATIONS)?;
        if width % heads != 0 {
            return Err(json.refuse(heads_key, format_args!("a divisor of {width}")));
        }
        let positions = json.count("max_position_embeddings", 512)?;
        let padding = || match json.tokens("pad_token_id")?[..] {
            [] if positions > 2 => Ok(1),
            [id] if id >= 0 && id as usize + 1 < positions => Ok(id),
            _ => Err(json.refuse("pad_token_id", format_args!("a token below {}", positions - 1))),
        };
        let padding = family.counts_from_padding.then(padding).transpose()?;

        let pooling = Pooling::read(folder)?;
        let (weights, path) = folder.weights()?;
        let taken = RefCell::new(Taken::new(&path));
        // A model with a head has the encoder under a prefix, and old ones have other names for a norm's tensors.
        let prefix = if weights.names().any(|name| name.starts_with(family.prefix)) { family.prefix } else { "" };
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
            let own = |at: usize, shape: &[usize]| {
                affine(&format!("{}layer.{index}.{}", family.layers, family.parts[at]), shape)
            };
            let parts = [own(0, &[width, width])?, own(1, &[width, width])?, own(2, &[width, width])?];
            let joined = |i: usize| Tensor::concat_as(OP, &parts.each_ref().map(|part| &part[i]), 0);
            Ok(Layer {
                qkv: [joined(0)?.flipped(), joined(1)?],
                output: own(3, &[width, width])?,
                output_norm: own(4, &[width])?,
                up: own(5, &[hidden, width])?,
                down: own(6, &[width, hidden])?,
                down_norm: own(7, &[width])?,
            })
        };
        let table = |name, rows| read(&format!("embeddings.{name}_embeddings.weight"), &[rows, width]);
        let (mut positions, mut eps) = (table("position", positions)?, 1e-12);
        if family.has_segments {
            positions = positions.add(table("token_type", json.count("type_vocab_size", 2)?)?.narrow(0, 0, 1)?)?;
            eps = json.positive("layer_norm_eps", eps)?;
        }
        let model = Self {
            words: table("word", json.count("vocab_size", family.vocabulary)?)?,
            positions,
            padding,
            norm: affine("embeddings.LayerNorm", &[width])?,
            layers: (0..json.count(layers_key, None)?).map(layer).collect::<Result<_>>()?,
            heads,
            activation,
            eps: eps as f32,
            pooling,
            source: source.clone(),
        };
        // The heads of other tasks play no part, and nor do the indices that older files store.
        let counts = |name: &&str| {
            let own = name.strip_prefix(prefix).unwrap_or_default();
            (own.starts_with(family.layers) || own.starts_with("embeddings.")) && !own.ends_with("_ids")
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
        let context = self.positions.shape()[0] - self.padding.map_or(0, |id| id as usize + 1);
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
        let places = upload(sequences.iter().flat_map(|sequence| self.places(sequence.as_ref())).collect())?;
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

    /// Each token's row of the table of positions.
    fn places(&self, tokens: &[i32]) -> impl Iterator<Item = i32> {
        let mut last = self.padding.unwrap_or(-1);
        let padding = self.padding;
        tokens.iter().map(move |&token| {
            last += i32::from(Some(token) != padding);
            if Some(token) == padding { token } else { last }
        })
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
