//! The settings of one layer. Tensors are named as in Hugging Face's files, under `model.layers.N`.

use super::rotary::Rotary;

/// Attention and then a feed-forward block, each added to the residual stream.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Layer {
    /// Where the RMS norms stand.
    pub norms: Norms,
    /// The first block.
    pub attention: Attention,
    /// The second block.
    pub feed_forward: FeedForward,
    /// The factor on each block's result, as it joins the residual stream.
    pub residual_scale: f32,
}

impl Layer {
    /// Llama's layer.
    pub fn new(rotary: Rotary) -> Self {
        Self {
            norms: Norms::Before,
            attention: Attention { rotary: Some(rotary), ..Attention::default() },
            feed_forward: FeedForward::Mlp(Mlp::default()),
            residual_scale: 1.0,
        }
    }
}

/// Where a layer has its RMS norms.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Norms {
    /// On each block's input, as in Llama: `input_layernorm` and `post_attention_layernorm`.
    Before,
    /// On each block's result, as in OLMo 2: `post_attention_layernorm` and `post_feedforward_layernorm`.
    After,
    /// On both, as in Gemma 2: those of `After`, with `input_layernorm` and `pre_feedforward_layernorm`.
    Around,
}

impl Norms {
    /// The names of the norms before and after attention, and then those of the feed-forward block.
    pub(crate) fn names(self) -> [[Option<&'static str>; 2]; 2] {
        let input = Some("input_layernorm");
        let post_attention = Some("post_attention_layernorm");
        let post_feed_forward = Some("post_feedforward_layernorm");
        match self {
            Self::Before => [[input, None], [post_attention, None]],
            Self::After => [[None, post_attention], [None, post_feed_forward]],
            Self::Around => [[input, post_attention], [Some("pre_feedforward_layernorm"), post_feed_forward]],
        }
    }
}

/// Causal attention with grouped queries: `q_proj`, `k_proj`, `v_proj` and `o_proj`, under `self_attn`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Attention {
    /// Whether the queries, keys and values come from one matrix, `qkv_proj`.
    pub joined: bool,
    /// Whether the queries, keys and values have biases.
    pub qkv_bias: bool,
    /// Whether `o_proj` has a bias.
    pub output_bias: bool,
    /// The norms of the queries and the keys, which come before the rotary embedding.
    pub qk_norm: QkNorm,
    /// Without one the layer has no positions (NoPE).
    pub rotary: Option<Rotary>,
    /// A sliding window: the tokens that each one sees, with itself.
    pub window: Option<usize>,
    /// The factor on the scores. The default is 1 / √size.
    pub scale: Option<f32>,
    /// Turns each score into cap · tanh(score / cap).
    pub soft_cap: Option<f32>,
    /// Whether each head has a score in `self_attn.sinks` that joins its softmax and has no value.
    pub sinks: bool,
}

/// What the RMS norms `q_norm` and `k_norm` span.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum QkNorm {
    /// There are none.
    #[default]
    None,
    /// Each head, as in Qwen3.
    PerHead,
    /// All heads together, as in OLMo 2.
    AllHeads,
}

/// A layer's second block.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum FeedForward {
    /// One MLP for all tokens.
    Mlp(Mlp),
    /// A mixture of experts.
    Experts(Experts),
}

/// down(gate(x) · up(x)): `gate_proj`, `up_proj` and `down_proj`, under `mlp`.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Mlp {
    /// The gate's activation.
    pub gate: Gate,
    /// Whether the gate and the up projection are one matrix, `gate_up_proj`.
    pub joined: bool,
    /// Whether its linear layers have biases.
    pub bias: bool,
}

/// The activation of a gated MLP.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gate {
    /// SwiGLU.
    #[default]
    Silu,
    /// GeGLU, with GELU's tanh form.
    GeluTanh,
}

/// SwiGLU experts, among which the router `mlp.gate` chooses by its softmax.
///
/// Their matrices are asked for whole, as `mlp.experts.gate_proj.weight` and so on, of [experts, outputs, inputs].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Experts {
    /// The number of experts.
    pub count: usize,
    /// How many of them each token goes to.
    pub active: usize,
    /// The width inside an expert.
    pub hidden: usize,
    /// Whether the chosen experts' weights are scaled to sum to 1.
    pub normalize: bool,
    /// Whether the router and the experts have biases. The experts' are of [experts, outputs].
    pub bias: bool,
    /// gpt-oss's activation: g · σ(1.702 g) · (u + 1), with the gate g clamped above and u on both sides at this limit.
    pub limit: Option<f32>,
}

impl Experts {
    /// Mixtral's block, whose weights are normalised.
    pub fn new(count: usize, active: usize, hidden: usize) -> Self {
        Self { count, active, hidden, normalize: true, bias: false, limit: None }
    }
}
