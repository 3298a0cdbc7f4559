//! Granite is a Llama with factors on its embeddings, its scores, its blocks' results and its logits.

use super::architecture::{Folder, Header};
use super::llama;
use crate::RopePairing;
use crate::models::LlamaConfig;

pub const GRANITE: Folder = Folder {
    defaults: r#"{ "attention_multiplier": 1 }"#,
    applies: &["embedding_multiplier", "attention_multiplier", "residual_multiplier", "logits_scaling"],
    build: |settings, config| {
        let factors = Factors {
            embedding: settings.factor("embedding_multiplier")?,
            attention: settings.factor("attention_multiplier")?,
            residual: settings.factor("residual_multiplier")?,
            logit_divisor: settings.factor("logits_scaling")?,
        };
        factors.apply(config);
        llama::biases(settings, config)
    },
};

pub const GRANITE_GGUF: Header = Header {
    pairing: RopePairing::Adjacent,
    applies: &["embedding_scale", "attention.scale", "residual_scale", "logit_scale"],
    build: |header, config| {
        // For Granite, llama.cpp reads this key as whether there is a rotary embedding at all.
        header.expect_true("rope.scaling.finetuned")?;
        let factors = Factors {
            embedding: header.nonzero_factor("embedding_scale")?,
            attention: header.nonzero_factor("attention.scale")?,
            residual: header.nonzero_factor("residual_scale")?,
            logit_divisor: header.nonzero_factor("logit_scale")?,
        };
        factors.apply(config);
        Ok(())
    },
};

struct Factors {
    embedding: Option<f32>,
    attention: Option<f32>,
    residual: Option<f32>,
    logit_divisor: Option<f32>,
}

impl Factors {
    fn apply(&self, config: &mut LlamaConfig) {
        config.embedding_scale = self.embedding.unwrap_or(1.0);
        config.logit_scale = self.logit_divisor.map_or(1.0, f32::recip);
        config.each_layer(|_, layer| {
            layer.attention.scale = self.attention;
            layer.residual_scale = self.residual.unwrap_or(1.0);
        });
    }
}
