//! The fused layers and losses again, in `f32` ops that have gradients of any order. They run only for those,
//! and for attention's largest heads.

use super::attention::{Extras, Problem};
use crate::kernels::{Penalty, Scaling};
use crate::{Float, Padding, Result, Tensor};

type Single = Tensor<f32>;

/// Times a weight and plus a bias, where there are any.
pub fn affine(x: Single, weight: &Option<Single>, bias: &Option<Single>) -> Result<Single> {
    let x = weight.iter().try_fold(x, |x, weight| x.mul(weight))?;
    bias.iter().try_fold(x, |x, bias| x.add(bias))
}

/// At mean 0 and variance 1 over `axes`.
pub fn standardised<const N: usize>(x: &Single, axes: [isize; N], eps: f32) -> Result<Single> {
    let centred = x.sub(x.mean_keepdim(axes)?)?;
    centred.mul(centred.square()?.mean_keepdim(axes)?.add(eps)?.rsqrt()?)
}

pub fn row_norm(x: &Single, scaling: Scaling, eps: f32) -> Result<Single> {
    match scaling {
        Scaling::Layer => standardised(x, [-1], eps),
        Scaling::Rms => x.mul(x.square()?.mean_keepdim(-1)?.add(eps)?.rsqrt()?),
        Scaling::Length => x.div(x.norm_keepdim(2.0, -1)?.clamp(f64::from(eps), None)?),
    }
}

/// Without `up`, the two are the halves of `gate`.
pub fn swiglu(gate: &Single, up: &Option<Single>) -> Result<Single> {
    let Some(up) = up else {
        let halves = gate.split([gate.shape()[gate.rank() - 1] / 2; 2], -1)?;
        return halves[0].silu()?.mul(&halves[1]);
    };
    gate.silu()?.mul(up)
}

/// Each element's loss, as in loss.glsl.
pub fn penalty(
    penalty: Penalty,
    [x, target]: [&Single; 2],
    beta: f32,
    positive: Option<&Single>,
    mask: Option<&Tensor<bool>>,
) -> Result<Single> {
    // What the mask drops may be NaN, which a gradient of 0 would not stop.
    let kept = |x: &Single, other: f32| mask.map_or(Ok(x.clone()), |mask| mask.where_cond(x, other));
    let (x, t) = (kept(x, 0.5)?, kept(target, 0.5)?);
    let mixed = |yes: Single, no: Single| yes.mul(&t)?.sub(no.mul(t.sub(1)?)?);
    let d = x.sub(&t)?;
    let losses = match penalty {
        Penalty::Squared => d.square(),
        Penalty::SmoothL1 if beta == 0.0 => d.abs(),
        Penalty::SmoothL1 => d.abs()?.lt(beta)?.where_cond(d.square()?.div(2.0 * beta)?, d.abs()?.sub(0.5 * beta)?),
        Penalty::Binary => {
            // The floor keeps a certain mistake finite, and lets its gradient through.
            let log = |p: Single| p.add(p.detach().neg()?.add(1e-12)?.relu()?)?.log();
            mixed(log(x.clone())?, log(x.neg()?.add(1)?)?)?.neg()
        }
        Penalty::BinaryLogits => {
            let yes = positive.into_iter().try_fold(x.neg()?.softplus()?, |yes, weight| yes.mul(weight))?;
            mixed(yes, x.softplus()?)
        }
        Penalty::Divergence => t.mul(t.masked_fill(&t.eq(0)?, 1)?.log()?.sub(&x)?),
        Penalty::LogDivergence => t.exp()?.mul(d.masked_fill(&t.exp()?.eq(0)?, 0)?)?.neg(),
    };
    kept(&losses?, 0.0)
}

/// What changes attention's scores, beside the settings of its [`Problem`].
pub struct Scoring<'a> {
    /// The index of the key at the first query's own position.
    pub lead: usize,
    pub bias: &'a Option<Single>,
    pub mask: &'a Option<Tensor<bool>>,
    pub sinks: &'a Option<Single>,
}

/// It stores every score, unlike the fused kernel. The sizes are those of the tensors, which may be a part of `problem`.
pub fn attention(
    problem: Problem,
    [q, k, v]: [&Single; 3],
    Scoring { lead, bias, mask, sinks }: Scoring,
    dropout: impl FnOnce(Single) -> Result<Single>,
) -> Result<Single> {
    let Problem { op, heads, kv_heads, scale, causal, window, soft_cap, .. } = problem;
    let (batch, queries, keys) = (q.shape()[0], q.shape()[2], k.shape()[2]);
    // The heads of a group are more rows on its keys.
    let grouped_product = |x: &Single, by: &Single| {
        let rows = x.reshape([batch, kv_heads, heads / kv_heads * queries, x.shape()[3]])?;
        rows.matmul(by)?.reshape([batch, heads, queries, by.shape()[3]])
    };
    let mut scores = grouped_product(&q.mul(scale)?, &k.flipped())?;
    if let Some(cap) = soft_cap {
        scores = scores.div(cap)?.tanh()?.mul(cap)?;
    }
    let scores = affine(scores, &None, bias)?;
    let mut seen = Tensor::full(q.device(), [queries, keys], true)?;
    if causal {
        seen = seen.tril(lead as isize)?;
    }
    if let Some(window) = window {
        seen = seen.triu(lead as isize + 1 - window as isize)?;
    }
    let shown = bias.as_ref().map(|bias| bias.ne(f32::NEG_INFINITY)).transpose()?;
    let seen = mask.iter().chain(&shown).try_fold(seen, |seen, mask| seen.logical_and(mask))?;
    let weights = match sinks {
        Some(sinks) => {
            let column = sinks.clamp(-1e29, None)?.reshape([heads, 1, 1])?.expand([batch, heads, queries, 1])?;
            let seen = seen.pad([0, 1], Padding::Constant(1.0))?;
            Tensor::concat(&[scores, column], 3)?.softmax_scaled_masked(1.0, &seen)?.sliced(op, 3, 0, keys, 1)
        }
        None => scores.softmax_scaled_masked(1.0, &seen)?,
    };
    grouped_product(&dropout(weights)?, v)
}

/// Dropout's factor on each attention weight. The fused kernel shows its own mask: where all scores are equal and the
/// values are columns of an identity, its result is the weights themselves.
pub fn kept_weights<T: Float>(problem: Problem, q: &Tensor<T>, k: &Tensor<T>, draw: &Tensor<u32>) -> Result<Single> {
    let Problem { op, keys, size, dropout, .. } = problem;
    let device = q.device();
    if q.numel() == 0 || keys == 0 {
        return Tensor::zeros(device, []);
    }
    let (q, k) = (Tensor::<T>::zeros(device, q.shape())?, Tensor::<T>::zeros(device, k.shape())?);
    let identity = Tensor::<T>::eye(device, keys, keys.next_multiple_of(size))?;
    let columns = |start| {
        let v = identity.sliced(op, 1, start, size, 1).expand(k.shape())?.untracked_copy(op)?;
        let extras = Extras { mask: None, bias: None, draw: Some(draw), spans: None, sinks: None };
        Problem { causal: false, window: None, ..problem }.forward([&q, &k, &v], extras)?.0.ne(0)
    };
    let blocks: Vec<_> = (0..keys).step_by(size).map(columns).collect::<Result<_>>()?;
    Tensor::concat(&blocks, 3)?.sliced(op, 3, 0, keys, 1).where_cond(1.0 / (1.0 - dropout), 0)
}
