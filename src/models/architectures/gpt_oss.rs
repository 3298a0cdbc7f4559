//! gpt-oss (arXiv:2508.10925) has attention sinks, a window in every other layer, YaRN, and experts with biases and a
//! clamped SwiGLU.

use super::architecture::{Folder, Header};
use super::json;
use crate::RopePairing;
use crate::models::blocks::{Experts, FeedForward};

pub const GPT_OSS: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 8, "head_dim": 64, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
                   "sliding_window": 128, "attention_bias": true, "rope_theta": 150000, "swiglu_alpha": 1.702,
                   "rope_parameters": { "rope_type": "yarn", "factor": 32, "truncate": false,
                                        "original_max_position_embeddings": 4096 } }"#,
    applies: &["sliding_window", "layer_types", "quantization_config"],
    build: |settings, config| {
        if let Some(quantization) = settings.within("quantization_config")? {
            quantization.choice("quant_method", None, &[("mxfp4", ())])?;
        }
        if settings.get("swiglu_alpha") != 1.702 {
            return Err(settings.refuse("swiglu_alpha", "1.702"));
        }
        let count = settings.count("num_local_experts", settings.count("num_experts", 128)?)?;
        let plain = Experts::new(count, settings.count("num_experts_per_tok", 4)?, config.hidden);
        let experts = Experts { bias: true, limit: Some(settings.positive("swiglu_limit", 7.0)? as f32), ..plain };
        let window = json::window(settings)?;
        let slides = json::slides(settings, config, |index| index.is_multiple_of(2))?;
        config.each_layer(|index, layer| {
            layer.attention.sinks = true;
            layer.attention.window = window.filter(|_| slides[index]);
            layer.feed_forward = FeedForward::Experts(experts);
        });
        json::attention_bias(settings, config)
    },
};

pub const GPT_OSS_GGUF: Header = Header {
    pairing: RopePairing::Halves,
    applies: &["attention.sliding_window", "expert_count", "expert_used_count", "expert_feed_forward_length"],
    build: |header, config| {
        let (count, active) = (header.count("expert_count", None)?, header.count("expert_used_count", None)?);
        let plain = Experts::new(count, active, header.count("expert_feed_forward_length", None)?);
        let experts = Experts { bias: true, limit: Some(7.0), ..plain };
        let window = header.count("attention.sliding_window", None)?;
        config.each_layer(|index, layer| {
            layer.attention.sinks = true;
            layer.attention.window = index.is_multiple_of(2).then_some(window);
            layer.feed_forward = FeedForward::Experts(experts);
        });
        Ok(())
    },
};
