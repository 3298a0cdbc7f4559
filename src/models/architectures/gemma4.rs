//! Gemma 4 is Gemma 3 with a norm of the values, unscaled scores, and wider heads where a layer sees all tokens. Its small
//! models add per-layer embeddings, and their later layers share earlier keys and values. Its large ones tie keys and
//! values, and may have experts beside each MLP.

use super::architecture::{Folder, Header};
use super::{gemma, json};
use crate::models::LlamaConfig;
use crate::models::blocks::{Experts, FeedForward, Gate, KeysAndValues, Mlp, QkNorm, Rotary};
use crate::models::settings::Settings;
use crate::{Result, RopePairing};

pub const GEMMA4: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072, "tie_word_embeddings": true,
                   "sliding_window": 512, "hidden_size_per_layer_input": 256, "vocab_size_per_layer_input": 262144,
                   "rope_parameters": {
                       "sliding_attention": { "rope_theta": 1e4 },
                       "full_attention": { "rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6 } } }"#,
    applies: &[
        "hidden_activation",
        "sliding_window",
        "layer_types",
        "final_logit_softcapping",
        "full_attention",
        "sliding_attention",
        "use_bidirectional_attention",
    ],
    build: |settings, config| {
        settings.choice("hidden_activation", Some("gelu_pytorch_tanh"), &[("gelu_pytorch_tanh", ())])?;
        // Only the tokens of an image then see ahead.
        settings.choice("use_bidirectional_attention", Some("vision"), &[("vision", ())])?;
        settings.expect_unset(&["rope_scaling"])?;
        config.logit_soft_cap = settings.factor("final_logit_softcapping")?;
        config.per_layer_width = settings.nonzero_count("hidden_size_per_layer_input")?;
        if config.per_layer_width.is_some() && settings.get("vocab_size_per_layer_input") != config.vocabulary {
            return Err(settings.refuse("vocab_size_per_layer_input", "the size of the vocabulary"));
        }
        let mut slides = json::slides(settings, config, |index| !(index + 1).is_multiple_of(6))?;
        slides[config.layers - 1] = false;
        let ties = settings.flag("attention_k_eq_v", false)?;
        let first_shared = first_shared(settings, "num_kv_shared_layers", config)?;
        let doubles = settings.flag("use_double_wide_mlp", false)?;
        let mut layers = Vec::new();
        for (index, slides) in slides.into_iter().enumerate() {
            let (groups, head_size) = heads(settings, config, index, slides, ties)?;
            layers.push(Own {
                window: slides.then(|| settings.count("sliding_window", None)).transpose()?,
                rotary: rotary(settings, if slides { "sliding_attention" } else { "full_attention" }, head_size)?,
                groups,
                head_size,
                hidden: if doubles && index >= first_shared { 2 * config.hidden } else { config.hidden },
            });
        }
        let keys = ["num_experts", "top_k_experts", "moe_intermediate_size"];
        let experts = settings.flag("enable_moe_block", false)?.then(|| experts(settings, keys)).transpose()?;
        blocks(config, &layers, first_shared, experts);
        config.each_layer(|index, layer| {
            layer.scalar = true;
            if ties && layer.attention.window.is_none() && index < first_shared {
                layer.attention.keys_and_values = KeysAndValues::Tied;
            }
        });
        json::attention_bias(settings, config)
    },
};

/// The model that has no encoders for images and sound, and no per-layer embeddings.
pub const GEMMA4_UNIFIED: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 262144, "tie_word_embeddings": true,
                   "sliding_window": 1024 }"#,
    ..GEMMA4
};

/// The tensors settle which layers tie their keys and values, and which pairs the global layers turn.
pub const GEMMA4_GGUF: Header = Header {
    pairing: RopePairing::Halves,
    applies: &[
        "feed_forward_length",
        "embedding_length_per_layer_input",
        "final_logit_softcapping",
        "expert_count",
        "expert_used_count",
        "expert_feed_forward_length",
        "attention.head_count_kv",
        "attention.sliding_window",
        "attention.sliding_window_pattern",
        "attention.shared_kv_layers",
        "attention.key_length_swa",
        "attention.value_length_swa",
        "rope.freq_base_swa",
        "rope.dimension_count_swa",
    ],
    build: |header, config| {
        const PATTERN: &str = "attention.sliding_window_pattern";
        config.logit_soft_cap = header.nonzero_factor("final_logit_softcapping")?;
        config.per_layer_width = header.nonzero_count("embedding_length_per_layer_input")?;
        let slides = header.list(PATTERN, "a flag for each layer", config.layers, |flag| flag.as_bool())?;
        let slides = slides.ok_or_else(|| header.refuse(PATTERN, "a flag for each layer"))?;
        let window = header.count("attention.sliding_window", None)?;
        let local_size = header.head_size("attention.key_length_swa", config.head_size)?;
        let local_base = header.positive("rope.freq_base_swa", 1e4)?;
        let local =
            Rotary::new(header.head_size("rope.dimension_count_swa", local_size)?, local_base, RopePairing::Halves);
        let global = config.layer(0).attention.rotary.clone().expect("Llama's layer has one");
        let groups = header.counts("attention.head_count_kv", config.layers)?;
        let hidden = header.counts("feed_forward_length", config.layers)?;
        let own = |index: usize| Own {
            window: slides[index].then_some(window),
            rotary: if slides[index] { &local } else { &global }.clone(),
            groups: groups[index],
            head_size: if slides[index] { local_size } else { config.head_size },
            hidden: hidden[index],
        };
        let layers: Vec<_> = (0..config.layers).map(own).collect();
        let keys = ["expert_count", "expert_used_count", "expert_feed_forward_length"];
        let experts = header.nonzero_count(keys[0])?.map(|_| experts(header, keys)).transpose()?;
        blocks(config, &layers, first_shared(header, "attention.shared_kv_layers", config)?, experts);
        Ok(())
    },
};

/// What differs from layer to layer.
struct Own {
    window: Option<usize>,
    rotary: Rotary,
    groups: usize,
    head_size: usize,
    hidden: usize,
}

fn blocks(config: &mut LlamaConfig, layers: &[Own], first_shared: usize, experts: Option<Experts>) {
    gemma::blocks(config, 1.0);
    config.each_layer(|index, layer| {
        let (own, attention) = (&layers[index], &mut layer.attention);
        (attention.groups, attention.head_size) = (Some(own.groups), Some(own.head_size));
        (attention.window, attention.rotary) = (own.window, Some(own.rotary.clone()));
        (attention.qk_norm, attention.value_norm) = (QkNorm::PerHead, true);
        if index >= first_shared {
            // Without an earlier layer of its kind it names itself, which is refused.
            let lender = layers[..first_shared].iter().rposition(|other| other.window == own.window);
            attention.keys_and_values = KeysAndValues::Shared(lender.unwrap_or(index));
        }
        let mlp = Mlp { hidden: Some(own.hidden), gate: Gate::GeluTanh, ..Mlp::default() };
        layer.feed_forward = experts.map_or(FeedForward::Mlp(mlp), |experts| FeedForward::Both(mlp, experts));
    });
}

fn first_shared(settings: &Settings, key: &str, config: &LlamaConfig) -> Result<usize> {
    let first = config.layers.saturating_sub(settings.nonzero_count(key)?.unwrap_or(0));
    if first > 0 { Ok(first) } else { Err(settings.refuse(key, "fewer than all layers")) }
}

fn experts(settings: &Settings, keys: [&str; 3]) -> Result<Experts> {
    let [count, active, hidden] = keys.map(|key| settings.count(key, None));
    Ok(Experts { gate: Gate::GeluTanh, ..Experts::new(count?, active?, hidden?) })
}

/// A layer's heads of keys, and their size. Later versions of `transformers` save those in `per_layer_config`.
fn heads(settings: &Settings, config: &LlamaConfig, index: usize, slides: bool, ties: bool) -> Result<(usize, usize)> {
    const KEYS: [&str; 2] = ["num_key_value_heads", "head_dim"];
    let usual = (config.groups, config.head_size);
    let Some(all) = settings.within("per_layer_config")? else {
        let groups = if ties { settings.count("num_global_key_value_heads", usual.0)? } else { usual.0 };
        return Ok(if slides { usual } else { (groups, settings.head_size("global_head_dim", 512)?) });
    };
    let own = all.keys().find(|key| key.parse() == Ok(index)).map_or(Ok(None), |key| all.within(key))?;
    let Some(own) = own else { return Ok(usual) };
    own.expect_unset(&own.keys().filter(|key| !KEYS.contains(key)).collect::<Vec<_>>())?;
    Ok((own.count(KEYS[0], usual.0)?, own.head_size(KEYS[1], usual.1)?))
}

fn rotary(settings: &Settings, kind: &str, head_size: usize) -> Result<Rotary> {
    let rope = settings.within("rope_parameters")?.map_or(Ok(None), |all| all.within(kind))?;
    let rope = rope.ok_or_else(|| settings.refuse("rope_parameters", "one object for each type of layer"))?;
    let base = rope.positive("rope_theta", None)?;
    rope.expect_unset(&["mrope_section"])?;
    if rope.get("rope_type") != "proportional" {
        rope.expect_one(&["partial_rotary_factor"])?;
        return json::rotary(settings, Some(&rope), head_size, base);
    }
    // The pairs are those of the whole head, and the slower ones stand still.
    let mut rotary = Rotary::new(head_size, base, RopePairing::Halves).linear(rope.positive("factor", 1.0)?);
    let turning = (rope.positive("partial_rotary_factor", 1.0)? * head_size as f64 / 2.0) as usize;
    rotary.frequencies.iter_mut().skip(turning).for_each(|frequency| *frequency = 0.0);
    Ok(rotary)
}
