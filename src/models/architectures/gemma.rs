//! Gemma 2 (arXiv:2408.00118) has norms around each block, GeGLU, soft caps, and a window in every other layer. Gemma 3
//! (arXiv:2503.19786) has norms of queries and keys for its cap, and five layers in six have a window and their own RoPE.

use super::architecture::{Folder, Header};
use super::json;
use crate::models::LlamaConfig;
use crate::models::blocks::{FeedForward, Gate, Mlp, Norms, QkNorm, Rotary};
use crate::models::settings::Settings;
use crate::{Result, RopePairing};

pub const GEMMA2: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 8192, "tie_word_embeddings": true,
                   "sliding_window": 4096, "attn_logit_softcapping": 50, "final_logit_softcapping": 30 }"#,
    applies: &[
        "hidden_activation",
        "query_pre_attn_scalar",
        "sliding_window",
        "layer_types",
        "attn_logit_softcapping",
        "final_logit_softcapping",
    ],
    build: |settings, config| {
        of_folder(settings, config, 2)?;
        let cap = settings.factor("attn_logit_softcapping")?;
        config.each_layer(|_, layer| layer.attention.soft_cap = cap);
        Ok(())
    },
};

pub const GEMMA3: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072, "vocab_size": 262208,
                   "num_attention_heads": 8, "tie_word_embeddings": true, "sliding_window": 4096 }"#,
    applies: &[
        "hidden_activation",
        "query_pre_attn_scalar",
        "sliding_window",
        "layer_types",
        "final_logit_softcapping",
        "rope_local_base_freq",
        "full_attention",
        "sliding_attention",
    ],
    build: |settings, config| {
        let slides = of_folder(settings, config, settings.count("sliding_window_pattern", 6)?)?;
        let by_kind = settings.within("rope_parameters")?;
        if by_kind.as_ref().is_some_and(|all| all.keys().any(|key| !key.ends_with("_attention"))) {
            return Err(settings.refuse("rope_parameters", "one object for each type of layer"));
        }
        if by_kind.is_some() {
            settings.expect_unset(&["rope_scaling"])?;
        }
        let of_kind = |kind| by_kind.as_ref().map_or(Ok(None), |all| all.within(kind));
        let rotary = |rope: Option<Settings>, base| {
            rope.iter().try_for_each(|rope| rope.expect_one(&["partial_rotary_factor"]))?;
            rope.iter().try_for_each(|rope| rope.expect_unset(&["mrope_section"]))?;
            json::rotary(settings, rope.as_ref(), config.head_size, base)
        };
        let full = of_kind("full_attention")?.or(settings.within("rope_scaling")?);
        let global = rotary(full, settings.positive("rope_theta", 1e6)?)?;
        let local = rotary(of_kind("sliding_attention")?, settings.positive("rope_local_base_freq", 1e4)?)?;
        config.each_layer(|index, layer| {
            layer.attention.qk_norm = QkNorm::PerHead;
            layer.attention.rotary = Some(if slides[index] { &local } else { &global }.clone());
        });
        Ok(())
    },
};

pub const GEMMA2_GGUF: Header = Header {
    pairing: RopePairing::Halves,
    applies: &["attention.sliding_window", "attn_logit_softcapping", "final_logit_softcapping"],
    build: |header, config| {
        let window = header.count("attention.sliding_window", 4096)?;
        let cap = header.positive("attn_logit_softcapping", 50.0)? as f32;
        blocks(config, gguf_scale(config, 46));
        config.logit_soft_cap = Some(header.positive("final_logit_softcapping", 30.0)? as f32);
        config.each_layer(|index, layer| {
            layer.attention.window = index.is_multiple_of(2).then_some(window);
            layer.attention.soft_cap = Some(cap);
        });
        Ok(())
    },
};

pub const GEMMA3_GGUF: Header = Header {
    pairing: RopePairing::Halves,
    applies: &["attention.sliding_window", "rope.freq_base_swa", "final_logit_softcapping"],
    build: |header, config| {
        let window = header.nonzero_count("attention.sliding_window")?;
        let local = Rotary::new(config.head_size, header.positive("rope.freq_base_swa", 1e4)?, RopePairing::Halves);
        blocks(config, gguf_scale(config, 62));
        config.logit_soft_cap = header.nonzero_factor("final_logit_softcapping")?;
        config.each_layer(|index, layer| {
            layer.attention.qk_norm = QkNorm::PerHead;
            if window.is_some() && !(index + 1).is_multiple_of(6) {
                layer.attention.window = window;
                layer.attention.rotary = Some(local.clone());
            }
        });
        Ok(())
    },
};

pub fn blocks(config: &mut LlamaConfig, attention_scale: f32) {
    config.embedding_scale = (config.width as f32).sqrt();
    config.each_layer(|_, layer| {
        layer.norms = Norms::Around;
        layer.attention.scale = Some(attention_scale);
        layer.feed_forward = FeedForward::Mlp(Mlp { gate: Gate::GeluTanh, ..Mlp::default() });
    });
}

/// The last layer of each `period` sees all tokens. Gives for each layer whether it is one of the others.
fn of_folder(settings: &Settings, config: &mut LlamaConfig, period: usize) -> Result<Vec<bool>> {
    settings.choice("hidden_activation", Some("gelu_pytorch_tanh"), &[("gelu_pytorch_tanh", ())])?;
    blocks(config, settings.positive("query_pre_attn_scalar", 256.0)?.sqrt().recip() as f32);
    config.norm_offset = 1.0;
    config.logit_soft_cap = settings.factor("final_logit_softcapping")?;
    let window = json::window(settings)?;
    let slides = json::slides(settings, config, |index| !(index + 1).is_multiple_of(period))?;
    config.each_layer(|index, layer| layer.attention.window = window.filter(|_| slides[index]));
    json::attention_bias(settings, config).map(|()| slides)
}

/// A GGUF file has no key for the scores' factor. Only the 27B model's is unusual, and it is known by its depth.
fn gguf_scale(config: &LlamaConfig, layers_of_27b: usize) -> f32 {
    let size = if config.layers == layers_of_27b { config.width / config.heads } else { config.head_size };
    (size as f32).sqrt().recip()
}
