//! The sizes of a Llama, from a `config.json` or a GGUF header.

use std::f64::consts::TAU;
use std::path::Path;

use crate::models::settings::Settings;
use crate::{Result, RopePairing};

/// The sizes of a [`Llama`](super::Llama).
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
    /// The width inside the feed-forward block.
    pub hidden: usize,
    /// Heads of queries.
    pub heads: usize,
    /// Heads of keys and of values.
    pub groups: usize,
    /// The elements of a head.
    pub head_size: usize,
    /// The tokens that end a text or an answer.
    pub end_tokens: Vec<i32>,
    pub(super) eps: f32,
    pub(super) tied: bool,
    /// Whether the attention's layers have biases, and whether the feed-forward block's do.
    pub(super) biased: [bool; 2],
    /// Radians a position, for each pair of a head.
    pub(super) frequencies: Vec<f64>,
    pub(super) pairing: RopePairing,
}

impl LlamaConfig {
    /// From the text of a Hugging Face `config.json`.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File), which names the key, for another architecture or a bad value.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::of_json(&Settings::parse(Path::new("config.json"), text)?)
    }

    /// The defaults are those of `transformers`.
    pub(super) fn of_json(json: &Settings) -> Result<Self> {
        json.choice("model_type", None, &[("llama", ())])?;
        json.choice("hidden_act", Some("silu"), &[("silu", ()), ("swish", ())])?;
        if !json.get("quantization_config").is_null() {
            return Err(json.refuse("quantization_config", "absent: vulkern reads packed weights from GGUF files only"));
        }
        let (width, heads) = (json.count("hidden_size", None)?, json.count("num_attention_heads", None)?);
        let (groups, head_size) = head_sizes(json, ["num_key_value_heads", "head_dim"], width, heads)?;
        // Version 5 of `transformers` renamed the scaling, and moved the base into it.
        let scaling = json.within("rope_scaling")?.or(json.within("rope_parameters")?);
        let base = json.positive("rope_theta", 10_000.0)?;
        let base = scaling.as_ref().map_or(Ok(base), |scaling| scaling.positive("rope_theta", base))?;
        let mut frequencies = geometric(head_size, base);
        if let Some(scaling) = scaling {
            scale(&scaling, &mut frequencies)?;
        }
        Ok(Self {
            vocabulary: json.count("vocab_size", None)?,
            context: json.count("max_position_embeddings", 2048)?,
            layers: json.count("num_hidden_layers", None)?,
            width,
            hidden: json.count("intermediate_size", None)?,
            heads,
            groups,
            head_size,
            end_tokens: json.tokens("eos_token_id")?,
            eps: json.positive("rms_norm_eps", 1e-6)? as f32,
            tied: json.flag("tie_word_embeddings", false)?,
            biased: [json.flag("attention_bias", false)?, json.flag("mlp_bias", false)?],
            frequencies,
            pairing: RopePairing::Halves,
        })
    }

    /// The tensors settle the vocabulary, the tying, the biases and Llama 3's scaling.
    pub(super) fn of_gguf(header: &Settings) -> Result<Self> {
        header.choice("general.architecture", None, &[("llama", ())])?;
        for (key, what) in [("llama.expert_count", "mixtures of experts"), ("split.count", "split files")] {
            if header.get(key).as_u64().is_some_and(|count| count > 1) {
                return Err(header.refuse(key, format_args!("at most 1: vulkern does not load {what}")));
            }
        }
        let (width, heads) =
            (header.count("llama.embedding_length", None)?, header.count("llama.attention.head_count", None)?);
        let keys = ["llama.attention.head_count_kv", "llama.attention.key_length"];
        let (groups, head_size) = head_sizes(header, keys, width, heads)?;
        if header.count("llama.rope.dimension_count", head_size)? != head_size {
            return Err(header.refuse("llama.rope.dimension_count", format_args!("the size of a head, {head_size}")));
        }
        let factor =
            match header.choice("llama.rope.scaling.type", Some("linear"), &[("none", false), ("linear", true)])? {
                true => {
                    header.positive("llama.rope.scaling.factor", header.positive("llama.rope.scale_linear", 1.0)?)?
                }
                false => 1.0,
            };
        let frequencies = geometric(head_size, header.positive("llama.rope.freq_base", 10_000.0)?);
        let ends = ["eos", "eot", "eom"].map(|name| header.tokens(&format!("tokenizer.ggml.{name}_token_id")));
        Ok(Self {
            vocabulary: 0,
            context: header.count("llama.context_length", None)?,
            layers: header.count("llama.block_count", None)?,
            width,
            hidden: header.count("llama.feed_forward_length", None)?,
            heads,
            groups,
            head_size,
            end_tokens: ends.into_iter().collect::<Result<Vec<_>>>()?.concat(),
            eps: header.positive("llama.attention.layer_norm_rms_epsilon", None)? as f32,
            tied: false,
            biased: [false; 2],
            frequencies: frequencies.iter().map(|frequency| frequency / factor).collect(),
            pairing: RopePairing::Adjacent,
        })
    }
}

fn head_sizes(
    settings: &Settings,
    [groups_key, size_key]: [&str; 2],
    width: usize,
    heads: usize,
) -> Result<(usize, usize)> {
    let (groups, size) = (settings.count(groups_key, heads)?, settings.count(size_key, width / heads)?);
    if !heads.is_multiple_of(groups) {
        return Err(settings.refuse(groups_key, format_args!("a divisor of the {heads} heads")));
    }
    if !(2..=256).contains(&size) || size % 2 != 0 {
        return Err(settings.refuse(size_key, format_args!("even and from 2 to 256, not {size}")));
    }
    Ok((groups, size))
}

fn geometric(size: usize, base: f64) -> Vec<f64> {
    (0..size).step_by(2).map(|i| base.powf(-(i as f64) / size as f64)).collect()
}

fn scale(scaling: &Settings, frequencies: &mut [f64]) -> Result<()> {
    let key = if scaling.get("rope_type").is_null() { "type" } else { "rope_type" };
    let Some(llama3) =
        scaling.choice(key, Some("default"), &[("default", None), ("linear", Some(false)), ("llama3", Some(true))])?
    else {
        return Ok(());
    };
    let factor = scaling.positive("factor", None)?;
    if !llama3 {
        frequencies.iter_mut().for_each(|frequency| *frequency /= factor);
        return Ok(());
    }
    let (low, high) = (scaling.positive("low_freq_factor", None)?, scaling.positive("high_freq_factor", None)?);
    if high <= low {
        return Err(scaling.refuse("high_freq_factor", format_args!("more than the low one, {low}")));
    }
    // A pair that turned often within the first context keeps its speed, and one that hardly turned is slowed.
    let context = scaling.count("original_max_position_embeddings", None)? as f64;
    for frequency in frequencies {
        let kept = ((context * *frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
        *frequency *= kept + (1.0 - kept) / factor;
    }
    Ok(())
}
