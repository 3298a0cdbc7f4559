//! The keys of a `config.json` that architectures share. The defaults are those of `transformers`.

use crate::models::LlamaConfig;
use crate::models::blocks::{Layer, Rotary};
use crate::models::settings::Settings;
use crate::{Result, RopePairing};

/// Settings that change the result, and that are refused unless the architecture applies them.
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

pub fn expect_applied(json: &Settings, applies: &[&str]) -> Result<()> {
    let foreign = |keys: &[&'static str]| keys.iter().copied().filter(|key| !applies.contains(key)).collect::<Vec<_>>();
    if !applies.contains(&"hidden_activation") {
        json.choice("hidden_act", Some("silu"), &[("silu", ()), ("swish", ())])?;
    }
    if !json.get("quantization_config").is_null() && !applies.contains(&"quantization_config") {
        return Err(json.refuse("quantization_config", "absent: vulkern reads packed weights from GGUF files only"));
    }
    json.expect_unset(&foreign(FOREIGN_SWITCHES))?;
    json.expect_one(&foreign(FOREIGN_FACTORS))?;
    json.expect_true("is_causal")?;
    if let Some(rope) = rope_settings(json)? {
        rope.expect_unset(&foreign(&["full_attention", "sliding_attention", "mrope_section"]))?;
    }
    // `transformers` would pass over this switch, and keep the window.
    if applies.contains(&"sliding_window")
        && !applies.contains(&"use_sliding_window")
        && !json.get("sliding_window").is_null()
    {
        json.expect_true("use_sliding_window")?;
    }
    let sliding = if applies.contains(&"linear_attention") { None } else { sliding_layers(json)? };
    if !applies.contains(&"sliding_window") {
        if json.flag("use_sliding_window", true)? && sliding.is_none_or(|sliding| sliding.contains(&true)) {
            json.expect_no_window("sliding_window", json.count("max_position_embeddings", 2048)?)?;
        }
    } else if !applies.contains(&"layer_types")
        && sliding.is_some_and(|sliding| sliding.contains(&false))
        && !json.get("sliding_window").is_null()
        && json.flag("use_sliding_window", true)?
    {
        return Err(json.refuse("layer_types", "absent: this architecture has one window for all layers"));
    }
    Ok(())
}

/// Llama's layers without biases. With `partial`, the rotary embedding may leave a part of each head alone.
pub fn sizes(json: &Settings, partial: bool) -> Result<LlamaConfig> {
    let width = json.count("hidden_size", None)?;
    let heads = json.count("num_attention_heads", None)?;
    let (groups, head_size) = json.head_sizes(["num_key_value_heads", "head_dim"], width, heads)?;
    let rope = rope_settings(json)?;
    if !partial {
        rope.iter().try_for_each(|rope| rope.expect_one(&["partial_rotary_factor"]))?;
    }
    let base = json.positive("rope_theta", 10_000.0)?;
    Ok(LlamaConfig {
        vocabulary: json.count("vocab_size", None)?,
        context: json.count("max_position_embeddings", 2048)?,
        layers: json.layers("num_hidden_layers")?,
        width,
        hidden: json.count("intermediate_size", None)?,
        heads,
        groups,
        head_size,
        end_tokens: json.tokens("eos_token_id")?,
        pattern: vec![Layer::new(rotary(json, rope.as_ref(), head_size, base)?)],
        eps: json.positive("rms_norm_eps", 1e-6)? as f32,
        norm_offset: 0.0,
        embedding_scale: 1.0,
        per_layer_width: None,
        tied: json.flag("tie_word_embeddings", false)?,
        logit_scale: 1.0,
        logit_soft_cap: None,
        interleaved: false,
    })
}

/// Version 5 of `transformers` renamed the scaling, and moved the base into it.
fn rope_settings(json: &Settings) -> Result<Option<Settings>> {
    Ok(json.within("rope_scaling")?.filter(|old| old.keys().next().is_some()).or(json.within("rope_parameters")?))
}

#[derive(Clone, Copy)]
enum Scaling {
    None,
    Linear,
    Llama3,
    Yarn,
    Long,
}

/// `rope` is the object in `json` that describes the scaling, and may replace the `base`.
pub fn rotary(json: &Settings, rope: Option<&Settings>, head_size: usize, base: f64) -> Result<Rotary> {
    const SHARE: &str = "partial_rotary_factor";
    const ORIGINAL: &str = "original_max_position_embeddings";
    let holder = rope.filter(|rope| !rope.get(SHARE).is_null()).unwrap_or(json);
    let size = (head_size as f64 * holder.positive(SHARE, 1.0)?) as usize;
    if !(2..=head_size).contains(&size) || !size.is_multiple_of(2) {
        return Err(holder.refuse(SHARE, "a share of a head that is whole pairs"));
    }
    let Some(rope) = rope else { return Ok(Rotary::new(size, base, RopePairing::Halves)) };
    rope.expect_unset(&["mscale", "mscale_all_dim", "short_mscale", "long_mscale", "llama_4_scaling_beta"])?;
    let base = rope.positive("rope_theta", base)?;
    let plain = Rotary::new(size, base, RopePairing::Halves);
    let context = json.count("max_position_embeddings", 2048)?;
    let original = json.count(ORIGINAL, rope.count(ORIGINAL, context)?)?;
    let stretch = || rope.positive("factor", context as f64 / original as f64);
    let kinds = [
        ("default", Scaling::None),
        ("linear", Scaling::Linear),
        ("llama3", Scaling::Llama3),
        // Phi-3's first files gave LongRoPE these two names.
        ("yarn", if json.get("model_type") == "phi3" { Scaling::Long } else { Scaling::Yarn }),
        ("su", Scaling::Long),
        ("longrope", Scaling::Long),
    ];
    let key = if rope.get("rope_type").is_null() { "type" } else { "rope_type" };
    match rope.choice(key, Some("default"), &kinds)? {
        Scaling::None => Ok(plain),
        Scaling::Linear => Ok(plain.linear(rope.positive("factor", None)?)),
        Scaling::Llama3 => {
            let (low, high) = (rope.positive("low_freq_factor", None)?, rope.positive("high_freq_factor", None)?);
            if high <= low {
                return Err(rope.refuse("high_freq_factor", format_args!("more than the low one, {low}")));
            }
            Ok(plain.llama3(rope.positive("factor", None)?, original, [low, high]))
        }
        Scaling::Yarn => {
            let turns = [rope.positive("beta_slow", 1.0)?, rope.positive("beta_fast", 32.0)?];
            let scaled = plain.yarn(base, stretch()?, original, turns, rope.flag("truncate", true)?);
            Ok(Rotary { magnitude: rope.positive("attention_factor", scaled.magnitude)?, ..scaled })
        }
        Scaling::Long => {
            let divided = |key| rope.positives(key, size / 2).map(|divisors| plain.divided(&divisors));
            let magnitude = (1.0 + stretch()?.max(1.0).ln() / (original as f64).ln()).sqrt();
            Ok(Rotary {
                frequencies: divided("short_factor")?,
                long: Some((original, divided("long_factor")?)),
                magnitude: rope.positive("attention_factor", magnitude)?,
                pairing: plain.pairing,
            })
        }
    }
}

/// For each layer whether `layer_types` gives it a window.
fn sliding_layers(json: &Settings) -> Result<Option<Vec<bool>>> {
    layers_of_type(json, "sliding_attention")
}

/// For each layer whether `layer_types` gives it this type, and not full attention.
pub fn layers_of_type(json: &Settings, other: &str) -> Result<Option<Vec<bool>>> {
    let is_other = |kind: &serde_json::Value| (kind == other || kind == "full_attention").then(|| kind == other);
    let expected = format!("\"full_attention\" or {other:?} for each layer");
    json.list("layer_types", &expected, json.layers("num_hidden_layers")?, is_other)
}

/// For each layer whether it has the window: as `layer_types` lists, or else by its index.
pub fn slides(json: &Settings, config: &LlamaConfig, usual: impl Fn(usize) -> bool) -> Result<Vec<bool>> {
    Ok(sliding_layers(json)?.unwrap_or_else(|| (0..config.layers).map(usual).collect()))
}

/// The sliding window, unless it is switched off.
pub fn window(json: &Settings) -> Result<Option<usize>> {
    let is_on = json.flag("use_sliding_window", true)? && !json.get("sliding_window").is_null();
    is_on.then(|| json.count("sliding_window", None)).transpose()
}

/// Applies `attention_bias`.
pub fn attention_bias(json: &Settings, config: &mut LlamaConfig) -> Result<()> {
    let bias = json.flag("attention_bias", false)?;
    config.each_layer(|_, layer| (layer.attention.qkv_bias, layer.attention.output_bias) = (bias, bias));
    Ok(())
}
