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
    /// A recurrent block that takes the attention's place.
    pub delta_net: Option<DeltaNet>,
    /// The second block.
    pub feed_forward: FeedForward,
    /// The factor on each block's result, as it joins the residual stream.
    pub residual_scale: f32,
    /// Whether the whole residual stream is then multiplied by the one number in `layer_scalar`.
    pub scalar: bool,
}

impl Layer {
    /// Llama's layer.
    pub fn new(rotary: Rotary) -> Self {
        Self {
            norms: Norms::Before,
            attention: Attention { rotary: Some(rotary), ..Attention::default() },
            delta_net: None,
            feed_forward: FeedForward::Mlp(Mlp::default()),
            residual_scale: 1.0,
            scalar: false,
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
    /// The elements of a head, if they are not the model's.
    pub head_size: Option<usize>,
    /// The heads of keys and of values, if they are not the model's.
    pub groups: Option<usize>,
    /// Where the keys and the values come from.
    pub keys_and_values: KeysAndValues,
    /// Whether `q_proj` follows each head of queries with a gate, whose sigmoid multiplies that head's result.
    pub gated: bool,
    /// Whether the queries, keys and values have biases.
    pub qkv_bias: bool,
    /// Whether `o_proj` has a bias.
    pub output_bias: bool,
    /// The norms of the queries and the keys, which come before the rotary embedding.
    pub qk_norm: QkNorm,
    /// Whether each head of values goes through an RMS norm that has no weight.
    pub value_norm: bool,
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

/// Where attention gets its keys and values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeysAndValues {
    /// From `k_proj` and `v_proj`.
    #[default]
    Separate,
    /// From one matrix with the queries, `qkv_proj`.
    Joined,
    /// Both from `k_proj`. The values do not take the keys' norm and rotary embedding.
    Tied,
    /// From the earlier layer of this index, whose cache then serves both.
    Shared(usize),
}

/// A Gated DeltaNet (arXiv:2412.06464), whose past is a state of fixed size. Its tensors are Qwen3.5's, under `linear_attn`.
///
/// Queries, keys and values pass through a short convolution into [the gated delta rule](crate::Tensor::gated_delta_rule).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct DeltaNet {
    /// Heads of queries and of keys.
    pub key_heads: usize,
    /// The elements of each, up to 128.
    pub key_size: usize,
    /// Heads of values, a multiple of those of keys.
    pub heads: usize,
    /// The elements of each.
    pub value_size: usize,
    /// The tokens that the convolution spans.
    pub taps: usize,
    /// Whether a GGUF file has ordered the heads so that those of keys take turns.
    pub(crate) tiled: bool,
}

impl DeltaNet {
    /// From the number and the size of the heads of keys, and of those of values. The convolution has 4 taps.
    pub fn new([key_heads, key_size]: [usize; 2], [heads, value_size]: [usize; 2]) -> Self {
        Self { key_heads, key_size, heads, value_size, taps: 4, tiled: false }
    }

    /// The widths of the queries, the keys and the values.
    pub(crate) fn widths(&self) -> [usize; 3] {
        [self.key_heads * self.key_size, self.key_heads * self.key_size, self.heads * self.value_size]
    }

    pub(crate) fn channels(&self) -> usize {
        self.widths().iter().sum()
    }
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
    /// Gemma 4's sum of both. The MLP's result has the norm `post_feedforward_layernorm_1`. The experts are under
    /// `experts`, between `pre_feedforward_layernorm_2` and `post_feedforward_layernorm_2`, and their router has
    /// `router.proj`, `router.scale` and `router.per_expert_scale`.
    Both(Mlp, Experts),
}

impl FeedForward {
    pub(crate) fn mlp(&self) -> Option<&Mlp> {
        if let Self::Mlp(mlp) | Self::Both(mlp, _) = self { Some(mlp) } else { None }
    }

    pub(crate) fn experts(&self) -> Option<&Experts> {
        if let Self::Experts(experts) | Self::Both(_, experts) = self { Some(experts) } else { None }
    }
}

/// down(gate(x) · up(x)): `gate_proj`, `up_proj` and `down_proj`, under `mlp`.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Mlp {
    /// The width inside it, if that is not the model's.
    pub hidden: Option<usize>,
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

/// Gated MLPs, among which the router `mlp.gate` chooses by its softmax.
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
    /// The gates' activation, unless there is a `limit`.
    pub gate: Gate,
    /// The width inside `mlp.shared_expert`, which all tokens go through, weighted by the sigmoid of `mlp.shared_expert_gate`.
    pub shared: Option<usize>,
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
        Self { count, active, hidden, gate: Gate::Silu, shared: None, normalize: true, bias: false, limit: None }
    }
}
