//! Llama (arXiv:2302.13971). Mistral (arXiv:2310.06825) adds a sliding window, and Mixtral (arXiv:2401.04088) experts.

use super::architecture::{Folder, Header};
use super::{gguf, json};
use crate::models::LlamaConfig;
use crate::models::blocks::{Experts, FeedForward, Mlp};
use crate::models::settings::Settings;
use crate::{Result, RopePairing};

pub const LLAMA: Folder = Folder { defaults: "{}", applies: &[], build: biases };

pub const MISTRAL: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096 }"#,
    applies: &["sliding_window"],
    build: window_everywhere,
};

pub const MIXTRAL: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 1e6 }"#,
    applies: &["sliding_window"],
    build: |settings, config| {
        let count = settings.count("num_local_experts", settings.count("num_experts", 8)?)?;
        let experts = Experts::new(count, settings.count("num_experts_per_tok", 2)?, config.hidden);
        config.each_layer(|_, layer| layer.feed_forward = FeedForward::Experts(experts));
        window_everywhere(settings, config)
    },
};

/// All three have this name in a GGUF file.
pub const LLAMA_GGUF: Header = Header {
    pairing: RopePairing::Adjacent,
    applies: &["expert_count", "expert_used_count"],
    build: |header, config| match header.get("expert_count").as_u64() {
        None | Some(0) => Ok(()),
        Some(_) => gguf::experts(header, config, config.hidden),
    },
};

pub fn biases(settings: &Settings, config: &mut LlamaConfig) -> Result<()> {
    let mlp = Mlp { bias: settings.flag("mlp_bias", false)?, ..Mlp::default() };
    config.each_layer(|_, layer| layer.feed_forward = FeedForward::Mlp(mlp));
    json::attention_bias(settings, config)
}

pub fn window_everywhere(settings: &Settings, config: &mut LlamaConfig) -> Result<()> {
    let window = json::window(settings)?;
    config.each_layer(|_, layer| layer.attention.window = window);
    Ok(())
}
