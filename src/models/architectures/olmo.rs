//! OLMo 2 (arXiv:2501.00656) normalises each block's result and not its input, and its queries and keys over all heads.

use super::architecture::{Folder, Header};
use super::json;
use crate::RopePairing;
use crate::models::LlamaConfig;
use crate::models::blocks::{Norms, QkNorm};

pub const OLMO2: Folder = Folder {
    defaults: r#"{ "rms_norm_eps": 1e-5 }"#,
    applies: &[],
    build: |settings, config| {
        norms(config);
        json::attention_bias(settings, config)
    },
};

pub const OLMO2_GGUF: Header = Header {
    pairing: RopePairing::Halves,
    applies: &[],
    build: |_, config| {
        norms(config);
        Ok(())
    },
};

fn norms(config: &mut LlamaConfig) {
    config.each_layer(|_, layer| {
        layer.norms = Norms::After;
        layer.attention.qk_norm = QkNorm::AllHeads;
    });
}
