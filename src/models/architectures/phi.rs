//! Phi-3 (arXiv:2404.14219) stores its projections joined, and may have a window, LongRoPE, and a partial rotary embedding.

use super::architecture::{Folder, Header};
use super::llama;
use crate::RopePairing;
use crate::models::LlamaConfig;
use crate::models::blocks::{FeedForward, KeysAndValues, Mlp};

pub const PHI3: Folder = Folder {
    defaults: r#"{ "max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5 }"#,
    applies: &["sliding_window", "partial_rotary_factor"],
    build: |settings, config| {
        joined(config);
        llama::window_everywhere(settings, config)
    },
};

pub const PHI3_GGUF: Header = Header {
    pairing: RopePairing::Halves,
    applies: &["attention.sliding_window", "rope.scaling.attn_factor"],
    build: |header, config| {
        joined(config);
        let window = header.nonzero_count("attention.sliding_window")?;
        config.each_layer(|_, layer| layer.attention.window = window);
        Ok(())
    },
};

fn joined(config: &mut LlamaConfig) {
    config.each_layer(|_, layer| {
        layer.attention.keys_and_values = KeysAndValues::Joined;
        layer.feed_forward = FeedForward::Mlp(Mlp { joined: true, ..Mlp::default() });
    });
}
