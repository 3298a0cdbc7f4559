//! Qwen2 (arXiv:2407.10671) has biases on its queries, keys and values. Qwen3 (arXiv:2505.09388) has a norm on each head
//! of queries and keys instead, and may have experts.

use super::architecture::{Folder, Header};
use super::{gguf, json, llama};
use crate::models::LlamaConfig;
use crate::models::blocks::{Experts, FeedForward, QkNorm};
use crate::models::settings::Settings;
use crate::{Result, RopePairing};

pub const QWEN2: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 32, "max_position_embeddings": 32768, "use_sliding_window": false,
                   "sliding_window": 4096 }"#,
    applies: &["sliding_window", "use_sliding_window", "layer_types"],
    build: |settings, config| {
        config.each_layer(|_, layer| layer.attention.qkv_bias = true);
        window_in_later_layers(settings, config)
    },
};

pub const QWEN3: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 32768,
                   "use_sliding_window": false, "sliding_window": 4096 }"#,
    applies: &["sliding_window", "use_sliding_window", "layer_types"],
    build: |settings, config| {
        head_norms(config);
        json::attention_bias(settings, config)?;
        window_in_later_layers(settings, config)
    },
};

pub const QWEN3_MOE: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 4, "max_position_embeddings": 32768, "use_sliding_window": false,
                   "sliding_window": 4096 }"#,
    applies: &["sliding_window", "use_sliding_window"],
    build: |settings, config| {
        let experts = Experts {
            normalize: settings.flag("norm_topk_prob", false)?,
            ..Experts::new(
                settings.count("num_experts", settings.count("num_local_experts", 128)?)?,
                settings.count("num_experts_per_tok", 8)?,
                settings.count("moe_intermediate_size", 768)?,
            )
        };
        let period = settings.count("decoder_sparse_step", 1)?;
        let dense = settings.tokens("mlp_only_layers")?;
        config.each_layer(|index, layer| {
            if (index + 1).is_multiple_of(period) && !dense.contains(&(index as i32)) {
                layer.feed_forward = FeedForward::Experts(experts);
            }
        });
        head_norms(config);
        json::attention_bias(settings, config)?;
        llama::window_everywhere(settings, config)
    },
};

pub const QWEN2_GGUF: Header = Header { pairing: RopePairing::Halves, applies: &[], build: |_, _| Ok(()) };

pub const QWEN3_GGUF: Header = Header {
    pairing: RopePairing::Halves,
    applies: &[],
    build: |_, config| {
        head_norms(config);
        Ok(())
    },
};

pub const QWEN3_MOE_GGUF: Header = Header {
    pairing: RopePairing::Halves,
    applies: &["expert_count", "expert_used_count", "expert_feed_forward_length"],
    build: |header, config| {
        head_norms(config);
        gguf::experts(header, config, header.count("expert_feed_forward_length", None)?)
    },
};

fn head_norms(config: &mut LlamaConfig) {
    config.each_layer(|_, layer| layer.attention.qk_norm = QkNorm::PerHead);
}

fn window_in_later_layers(settings: &Settings, config: &mut LlamaConfig) -> Result<()> {
    const KEY: &str = "max_window_layers";
    let Some(window) = json::window(settings)? else { return Ok(()) };
    let first = if settings.get(KEY) == 0 { 0 } else { settings.count(KEY, 28)? };
    let slides = json::slides(settings, config, |index| index >= first)?;
    config.each_layer(|index, layer| layer.attention.window = slides[index].then_some(window));
    Ok(())
}
