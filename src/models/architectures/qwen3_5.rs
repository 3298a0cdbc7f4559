//! Qwen3.5 has a Gated DeltaNet in three layers of four, and in the fourth Qwen3's attention with a gate and a partial
//! rotary embedding. Its experts have a shared one beside them. For text, its multimodal RoPE is the plain one.

use super::architecture::{Folder, Header};
use super::json;
use crate::models::LlamaConfig;
use crate::models::blocks::{DeltaNet, Experts, FeedForward, QkNorm};
use crate::models::settings::Settings;
use crate::{Result, RopePairing};

const APPLIES: &[&str] = &["partial_rotary_factor", "mrope_section", "linear_attention"];

pub const QWEN3_5: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 32768, "partial_rotary_factor": 0.25 }"#,
    applies: APPLIES,
    build: of_folder,
};

pub const QWEN3_5_MOE: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768, "partial_rotary_factor": 0.25,
                   "intermediate_size": 512 }"#,
    applies: APPLIES,
    build: |settings, config| {
        settings.expect_unset(&["mlp_only_layers"])?;
        settings.expect_true("norm_topk_prob")?;
        let (count, active) = (settings.count("num_experts", 256)?, settings.count("num_experts_per_tok", 8)?);
        let routed = Experts::new(count, active, settings.count("moe_intermediate_size", 512)?);
        experts(config, routed, settings.count("shared_expert_intermediate_size", 512)?);
        of_folder(settings, config)
    },
};

const KEYS: &[&str] = &[
    "expert_count",
    "expert_used_count",
    "expert_feed_forward_length",
    "expert_shared_feed_forward_length",
    "ssm.conv_kernel",
    "ssm.state_size",
    "ssm.group_count",
    "ssm.time_step_rank",
    "ssm.inner_size",
    "full_attention_interval",
    "attention.recurrent_layers",
    "rope.dimension_sections",
    "nextn_predict_layers",
];

pub const QWEN3_5_GGUF: Header = Header { pairing: RopePairing::Halves, applies: KEYS.split_at(4).1, build: of_gguf };

pub const QWEN3_5_MOE_GGUF: Header = Header {
    pairing: RopePairing::Halves,
    applies: KEYS,
    build: |header, config| {
        let (count, active) = (header.count("expert_count", None)?, header.count("expert_used_count", None)?);
        let routed = Experts::new(count, active, header.count("expert_feed_forward_length", None)?);
        experts(config, routed, header.count("expert_shared_feed_forward_length", config.hidden)?);
        of_gguf(header, config)
    },
};

fn blocks(config: &mut LlamaConfig, delta_net: DeltaNet, listed: Option<Vec<bool>>, period: usize) {
    config.each_layer(|index, layer| {
        let is_recurrent = listed.as_ref().map_or(!(index + 1).is_multiple_of(period), |listed| listed[index]);
        layer.delta_net = is_recurrent.then_some(delta_net);
        layer.attention.qk_norm = QkNorm::PerHead;
        layer.attention.gated = true;
    });
}

fn experts(config: &mut LlamaConfig, routed: Experts, shared: usize) {
    config.each_layer(|_, layer| layer.feed_forward = FeedForward::Experts(Experts { shared: Some(shared), ..routed }));
}

fn of_folder(settings: &Settings, config: &mut LlamaConfig) -> Result<()> {
    settings.expect_true("attn_output_gate")?;
    settings.choice("output_gate_type", Some("silu"), &[("silu", ()), ("swish", ())])?;
    let keys = [settings.count("linear_num_key_heads", 16)?, settings.count("linear_key_head_dim", 128)?];
    let values = [settings.count("linear_num_value_heads", 32)?, settings.count("linear_value_head_dim", 128)?];
    let delta_net = DeltaNet { taps: settings.count("linear_conv_kernel_dim", 4)?, ..DeltaNet::new(keys, values) };
    let listed = json::layers_of_type(settings, "linear_attention")?;
    blocks(config, delta_net, listed, settings.count("full_attention_interval", 4)?);
    config.norm_offset = 1.0;
    json::attention_bias(settings, config)
}

fn of_gguf(header: &Settings, config: &mut LlamaConfig) -> Result<()> {
    // The last layers may serve only to predict further tokens.
    match header.nonzero_count("nextn_predict_layers")? {
        Some(extra) if extra >= config.layers => return Err(header.refuse("nextn_predict_layers", "fewer than all")),
        extra => config.layers -= extra.unwrap_or(0),
    }
    let keys = [header.count("ssm.group_count", None)?, header.count("ssm.state_size", None)?];
    let heads = header.count("ssm.time_step_rank", None)?;
    let values = [heads, header.count("ssm.inner_size", None)? / heads];
    let delta_net =
        DeltaNet { taps: header.count("ssm.conv_kernel", None)?, tiled: true, ..DeltaNet::new(keys, values) };
    let listed =
        header.list("attention.recurrent_layers", "a flag for each layer", config.layers, |flag| flag.as_bool())?;
    blocks(config, delta_net, listed, header.count("full_attention_interval", 4)?);
    Ok(())
}
