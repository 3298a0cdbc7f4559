//! The linear layers that a layer may have, which are also what adapters attach to.

use crate::models::LlamaConfig;
use crate::models::blocks::KeysAndValues;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linear {
    Query,
    Key,
    Value,
    QueryKeyValue,
    Output,
    DeltaInput,
    DeltaGate,
    DeltaBeta,
    DeltaStep,
    DeltaOutput,
    Gate,
    Up,
    GateUp,
    Down,
    SharedGate,
    SharedUp,
    SharedDown,
    SharedWeight,
    PerLayerGate,
    PerLayerOutput,
}

/// How a GGUF file has reordered a matrix: from `first` on, each block of `sizes` has its first two axes swapped.
#[derive(Debug, Clone, Copy)]
pub struct Reordering {
    /// It is the inputs, and not the outputs, that have moved.
    pub of_inputs: bool,
    pub first: usize,
    pub sizes: [usize; 3],
}

impl Linear {
    pub const BEFORE_DELTA_RULE: &[Self] = &[Self::DeltaInput, Self::DeltaGate, Self::DeltaBeta, Self::DeltaStep];

    /// Hugging Face's name within a layer.
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "self_attn.q_proj",
            Self::Key => "self_attn.k_proj",
            Self::Value => "self_attn.v_proj",
            Self::QueryKeyValue => "self_attn.qkv_proj",
            Self::Output => "self_attn.o_proj",
            Self::DeltaInput => "linear_attn.in_proj_qkv",
            Self::DeltaGate => "linear_attn.in_proj_z",
            Self::DeltaBeta => "linear_attn.in_proj_b",
            Self::DeltaStep => "linear_attn.in_proj_a",
            Self::DeltaOutput => "linear_attn.out_proj",
            Self::Gate => "mlp.gate_proj",
            Self::Up => "mlp.up_proj",
            Self::GateUp => "mlp.gate_up_proj",
            Self::Down => "mlp.down_proj",
            Self::SharedGate => "mlp.shared_expert.gate_proj",
            Self::SharedUp => "mlp.shared_expert.up_proj",
            Self::SharedDown => "mlp.shared_expert.down_proj",
            Self::SharedWeight => "mlp.shared_expert_gate",
            Self::PerLayerGate => "per_layer_input_gate",
            Self::PerLayerOutput => "per_layer_projection",
        }
    }

    /// The end of the name, by which PEFT chooses it.
    pub fn target(self) -> &'static str {
        self.name().rsplit('.').next().unwrap_or_default()
    }

    /// The outputs and the inputs, in the layer of this index.
    pub fn shape(self, config: &LlamaConfig, index: usize) -> [usize; 2] {
        let (layer, width) = (config.layer(index), config.width);
        let (groups, head_size) = config.heads_of(layer);
        let (attended, keys) = (config.heads * head_size, groups * head_size);
        let queries = if layer.attention.gated { 2 * attended } else { attended };
        let (channels, heads, values) =
            layer.delta_net.map_or((0, 0, 0), |net| (net.channels(), net.heads, net.widths()[2]));
        let hidden = layer.feed_forward.mlp().and_then(|mlp| mlp.hidden).unwrap_or(config.hidden);
        let shared = layer.feed_forward.experts().and_then(|experts| experts.shared).unwrap_or(0);
        let per_layer = config.per_layer_width.unwrap_or(0);
        match self {
            Self::Query => [queries, width],
            Self::Key | Self::Value => [keys, width],
            Self::QueryKeyValue => [queries + 2 * keys, width],
            Self::Output => [width, attended],
            Self::DeltaInput => [channels, width],
            Self::DeltaGate => [values, width],
            Self::DeltaBeta | Self::DeltaStep => [heads, width],
            Self::DeltaOutput => [width, values],
            Self::Gate | Self::Up => [hidden, width],
            Self::GateUp => [2 * hidden, width],
            Self::Down => [width, hidden],
            Self::SharedGate | Self::SharedUp => [shared, width],
            Self::SharedDown => [width, shared],
            Self::SharedWeight => [1, width],
            Self::PerLayerGate => [per_layer, width],
            Self::PerLayerOutput => [width, per_layer],
        }
    }

    /// How its matrix differs from Hugging Face's, in the layer of this index.
    pub fn reordering(self, config: &LlamaConfig, index: usize) -> Option<Reordering> {
        let layer = config.layer(index);
        if matches!(self, Self::Query | Self::Key) {
            let sizes = [2, config.heads_of(layer).1 / 2, 1];
            return config.interleaved.then_some(Reordering { of_inputs: false, first: 0, sizes });
        }
        let net = layer.delta_net.filter(|net| net.tiled)?;
        let (first, size) = match self {
            Self::DeltaInput => (2 * net.widths()[0], net.value_size),
            Self::DeltaGate | Self::DeltaOutput => (0, net.value_size),
            Self::DeltaBeta | Self::DeltaStep => (0, 1),
            _ => return None,
        };
        let sizes = [net.key_heads, net.heads / net.key_heads, size];
        Some(Reordering { of_inputs: self == Self::DeltaOutput, first, sizes })
    }

    pub fn before_attention(keys_and_values: KeysAndValues) -> &'static [Self] {
        match keys_and_values {
            KeysAndValues::Separate => &[Self::Query, Self::Key, Self::Value],
            KeysAndValues::Joined => &[Self::QueryKeyValue],
            KeysAndValues::Tied => &[Self::Query, Self::Key],
            KeysAndValues::Shared(_) => &[Self::Query],
        }
    }

    pub fn before_gating(joined: bool) -> &'static [Self] {
        if joined { &[Self::GateUp] } else { &[Self::Gate, Self::Up] }
    }

    /// Those of one layer. Routed experts are not among them.
    pub fn of_layer(config: &LlamaConfig, index: usize) -> Vec<Self> {
        let layer = config.layer(index);
        let mut all = match layer.delta_net {
            Some(_) => [Self::BEFORE_DELTA_RULE, &[Self::DeltaOutput]].concat(),
            None => [Self::before_attention(layer.attention.keys_and_values), &[Self::Output]].concat(),
        };
        if let Some(mlp) = layer.feed_forward.mlp() {
            all.extend([Self::before_gating(mlp.joined), &[Self::Down]].concat());
        }
        if layer.feed_forward.experts().is_some_and(|experts| experts.shared.is_some()) {
            all.extend([Self::SharedGate, Self::SharedUp, Self::SharedDown, Self::SharedWeight]);
        }
        if config.per_layer_width.is_some() {
            all.extend([Self::PerLayerGate, Self::PerLayerOutput]);
        }
        all
    }
}
