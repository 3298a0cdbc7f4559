//! The linear layers that a layer may have, which are also what adapters attach to.

use crate::models::LlamaConfig;
use crate::models::blocks::FeedForward;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linear {
    Query,
    Key,
    Value,
    QueryKeyValue,
    Output,
    Gate,
    Up,
    GateUp,
    Down,
}

impl Linear {
    /// Hugging Face's name within a layer.
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "self_attn.q_proj",
            Self::Key => "self_attn.k_proj",
            Self::Value => "self_attn.v_proj",
            Self::QueryKeyValue => "self_attn.qkv_proj",
            Self::Output => "self_attn.o_proj",
            Self::Gate => "mlp.gate_proj",
            Self::Up => "mlp.up_proj",
            Self::GateUp => "mlp.gate_up_proj",
            Self::Down => "mlp.down_proj",
        }
    }

    /// The end of the name, by which PEFT chooses it.
    pub fn target(self) -> &'static str {
        self.name().rsplit('.').next().unwrap_or_default()
    }

    /// The outputs and the inputs.
    pub fn shape(self, config: &LlamaConfig) -> [usize; 2] {
        let LlamaConfig { width, hidden, .. } = *config;
        let (queries, keys) = (config.heads * config.head_size, config.groups * config.head_size);
        match self {
            Self::Query => [queries, width],
            Self::Key | Self::Value => [keys, width],
            Self::QueryKeyValue => [queries + 2 * keys, width],
            Self::Output => [width, queries],
            Self::Gate | Self::Up => [hidden, width],
            Self::GateUp => [2 * hidden, width],
            Self::Down => [width, hidden],
        }
    }

    pub fn before_attention(joined: bool) -> &'static [Self] {
        if joined { &[Self::QueryKeyValue] } else { &[Self::Query, Self::Key, Self::Value] }
    }

    pub fn before_gating(joined: bool) -> &'static [Self] {
        if joined { &[Self::GateUp] } else { &[Self::Gate, Self::Up] }
    }

    /// Those of one layer. Experts are not among them.
    pub fn of_layer(config: &LlamaConfig, index: usize) -> Vec<Self> {
        let layer = config.layer(index);
        let mut all = [Self::before_attention(layer.attention.joined), &[Self::Output]].concat();
        if let FeedForward::Mlp(mlp) = layer.feed_forward {
            all.extend([Self::before_gating(mlp.joined), &[Self::Down]].concat());
        }
        all
    }
}
