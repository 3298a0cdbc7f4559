//! The sizes of a Llama, from a `config.json` or a GGUF header.

use std::f64::consts::TAU;
use std::path::Path;

use crate::models::settings::Settings;
use crate::{Result, RopePairing};

/// Settings of Llama's relatives that change the result, and that a relabelled `config.json` would bring along.
const FOREIGN_SWITCHES: &[&str] = &[
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "clip_qkv",
    "attention_multiplier",
    "query_pre_attn_scalar",
    "attention_chunk_size",
    "no_rope_layers",
    "no_rope_layer_interval",
    "rope_interleaved",
    "rope_local_base_freq",
    "scale_depth",
    "dim_model_base",
    "use_qk_norm",
    "qk_layernorm",
    "parallel_attn",
    "use_parallel_residual",
    "alibi",
    "use_bidirectional_attention",
];
const FOREIGN_FACTORS: &[&str] = &[
    "partial_rotary_factor",
    "rotary_pct",
    "embedding_multiplier",
    "residual_multiplier",
    "logits_scaling",
    "logit_scale",
    "scale_emb",
];
/// The keys under `llama.` in a GGUF file that are applied or tested, or that change nothing. Any other is refused.
const GGUF_KEYS: &[&str] = &[
    "context_length",
    "embedding_length",
    "block_count",
    "feed_forward_length",
    "vocab_size",
    "expert_count",
    "expert_used_count",
    "tensor_data_layout",
    "pooling_type",
    "attention.head_count",
    "attention.head_count_kv",
    "attention.key_length",
    "attention.value_length",
    "attention.layer_norm_rms_epsilon",
    "attention.causal",
    "attention.sliding_window",
    "rope.dimension_count",
    "rope.freq_base",
    "rope.scale_linear",
    "rope.scaling.type",
    "rope.scaling.factor",
    "rope.scaling.attn_factor",
    "rope.scaling.original_context_length",
    "rope.scaling.finetuned",
];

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
        json.expect_unset(FOREIGN_SWITCHES)?;
        json.expect_one(FOREIGN_FACTORS)?;
        let context = json.count("max_position_embeddings", 2048)?;
        let kinds = json.get("layer_types").as_array();
        if kinds.is_some_and(|kinds| kinds.iter().any(|kind| kind != "full_attention" && kind != "sliding_attention")) {
            return Err(json.refuse("layer_types", "all \"full_attention\""));
        }
        if json.flag("use_sliding_window", true)?
            && kinds.is_none_or(|kinds| kinds.iter().any(|kind| kind != "full_attention"))
        {
            expect_no_window(json, "sliding_window", context)?;
        }
        expect_causal(json, "is_causal")?;
        let width = json.count("hidden_size", None)?;
        let heads = json.count("num_attention_heads", None)?;
        let (groups, head_size) = head_sizes(json, ["num_key_value_heads", "head_dim"], width, heads)?;
        // Version 5 of `transformers` renamed the scaling, and moved the base into it.
        let scaling = json.within("rope_scaling")?.or(json.within("rope_parameters")?);
        let base = json.positive("rope_theta", 10_000.0)?;
        let base = scaling.as_ref().map_or(Ok(base), |scaling| scaling.positive("rope_theta", base))?;
        let mut frequencies = geometric(head_size, base);
        if let Some(scaling) = scaling {
            scaling.expect_one(&["partial_rotary_factor"])?;
            scaling.expect_unset(&["mrope_section", "full_attention", "sliding_attention"])?;
            scale(&scaling, &mut frequencies)?;
        }
        Ok(Self {
            vocabulary: json.count("vocab_size", None)?,
            context,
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

    /// The tensors settle the vocabulary, the tying, the biases and Llama 3's scaling, and the tokens which ones end a text.
    pub(super) fn of_gguf(header: &Settings) -> Result<Self> {
        header.choice("general.architecture", None, &[("llama", ())])?;
        for (key, what) in [("llama.expert_count", "mixtures of experts"), ("split.count", "split files")] {
            if header.get(key).as_u64().is_some_and(|count| count > 1) {
                return Err(header.refuse(key, format_args!("at most 1: vulkern does not load {what}")));
            }
        }
        let is_unknown = |key: &&str| key.strip_prefix("llama.").is_some_and(|key| !GGUF_KEYS.contains(&key));
        header.expect_unset(&header.keys().filter(is_unknown).collect::<Vec<_>>())?;
        header.expect_one(&["llama.rope.scaling.attn_factor"])?;
        let context = header.count("llama.context_length", None)?;
        expect_no_window(header, "llama.attention.sliding_window", context)?;
        expect_causal(header, "llama.attention.causal")?;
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
        Ok(Self {
            vocabulary: 0,
            context,
            layers: header.count("llama.block_count", None)?,
            width,
            hidden: header.count("llama.feed_forward_length", None)?,
            heads,
            groups,
            head_size,
            end_tokens: Vec::new(),
            eps: header.positive("llama.attention.layer_norm_rms_epsilon", None)? as f32,
            tied: false,
            biased: [false; 2],
            frequencies: frequencies.iter().map(|frequency| frequency / factor).collect(),
            pairing: RopePairing::Adjacent,
        })
    }
}

/// A window as long as the context hides nothing.
fn expect_no_window(settings: &Settings, key: &str, context: usize) -> Result<()> {
    if settings.get(key).as_u64().is_some_and(|window| window >= context as u64) {
        Ok(())
    } else {
        settings.expect_unset(&[key])
    }
}

fn expect_causal(settings: &Settings, key: &str) -> Result<()> {
    if settings.flag(key, true)? { Ok(()) } else { Err(settings.refuse(key, "true")) }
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
