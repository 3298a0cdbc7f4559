//! The keys of a GGUF header that architectures share. The defaults are those of llama.cpp.

use super::architecture::Header;
use crate::models::LlamaConfig;
use crate::models::blocks::{Experts, FeedForward, Layer, Rotary};
use crate::models::settings::Settings;
use crate::{Result, RopePairing};

/// The keys that are applied or tested, or that change nothing. Any other is refused, unless the architecture applies it.
const COMMON: &[&str] = &[
    "context_length",
    "embedding_length",
    "block_count",
    "feed_forward_length",
    "vocab_size",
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
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
];

pub fn expect_applied(header: &Settings, applies: &[&str]) -> Result<()> {
    let is_unknown = |key: &&str| !COMMON.contains(key) && !applies.contains(key);
    header.expect_unset(&header.keys().filter(is_unknown).collect::<Vec<_>>())?;
    if !applies.contains(&"rope.scaling.attn_factor") {
        header.expect_one(&["rope.scaling.attn_factor"])?;
    }
    if !applies.contains(&"attention.sliding_window") {
        header.expect_no_window("attention.sliding_window", header.count("context_length", None)?)?;
    }
    header.expect_true("attention.causal")
}

/// Llama's layers without biases.
pub fn sizes(header: &Settings, architecture: &Header) -> Result<LlamaConfig> {
    // An architecture that applies one of these keys itself takes a list, with an item for each layer.
    let header = &header.with_firsts(architecture.applies);
    let width = header.count("embedding_length", None)?;
    let heads = header.count("attention.head_count", None)?;
    let (groups, head_size) = header.head_sizes(["attention.head_count_kv", "attention.key_length"], width, heads)?;
    Ok(LlamaConfig {
        vocabulary: 0,
        context: header.count("context_length", None)?,
        layers: header.layers("block_count")?,
        width,
        hidden: header.count("feed_forward_length", header.nonzero_count("expert_feed_forward_length")?)?,
        heads,
        groups,
        head_size,
        end_tokens: Vec::new(),
        pattern: vec![Layer::new(rotary(header, head_size, architecture.pairing)?)],
        eps: header.positive("attention.layer_norm_rms_epsilon", None)? as f32,
        norm_offset: 0.0,
        embedding_scale: 1.0,
        per_layer_width: None,
        tied: false,
        logit_scale: 1.0,
        logit_soft_cap: None,
        interleaved: architecture.pairing == RopePairing::Adjacent,
    })
}

fn rotary(header: &Settings, head_size: usize, pairing: RopePairing) -> Result<Rotary> {
    let size = header.count("rope.dimension_count", head_size)?;
    // Adapters know how a whole head is interleaved, and no part of one.
    if size != head_size && (pairing == RopePairing::Adjacent || size > head_size || !size.is_multiple_of(2)) {
        return Err(header.refuse("rope.dimension_count", format_args!("the size of a head, {head_size}")));
    }
    let base = header.positive("rope.freq_base", 10_000.0)?;
    let plain = Rotary::new(size, base, pairing);
    let kinds = [("none", None), ("linear", Some(false)), ("yarn", Some(true))];
    let factor = || header.positive("rope.scaling.factor", header.positive("rope.scale_linear", 1.0)?);
    let scaled = match header.choice("rope.scaling.type", Some("linear"), &kinds)? {
        None => plain,
        Some(false) => plain.linear(factor()?),
        Some(true) => {
            let turns = [
                header.positive("rope.scaling.yarn_beta_slow", 1.0)?,
                header.positive("rope.scaling.yarn_beta_fast", 32.0)?,
            ];
            plain.yarn(base, factor()?, original_context(header)?, turns, true)
        }
    };
    Ok(Rotary { magnitude: scaled.magnitude * header.positive("rope.scaling.attn_factor", 1.0)?, ..scaled })
}

/// The context before the rotary embedding was stretched.
pub fn original_context(header: &Settings) -> Result<usize> {
    header.count("rope.scaling.original_context_length", header.count("context_length", None)?)
}

/// Gives each layer experts of this width.
pub fn experts(header: &Settings, config: &mut LlamaConfig, hidden: usize) -> Result<()> {
    let experts = Experts::new(header.count("expert_count", None)?, header.count("expert_used_count", None)?, hidden);
    config.each_layer(|_, layer| layer.feed_forward = FeedForward::Experts(experts));
    Ok(())
}
