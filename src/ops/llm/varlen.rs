//! Flash attention over sequences that lie one after another, without padding.
//!
//! Reference: PyTorch, one sequence at a time.

use crate::ops::nn::attention::{Extras, Problem, expect_head_size};
use crate::ops::setters;
use crate::{Error, Float, Result, Tensor, kernels};

/// One workgroup tests the lengths.
const MAX_SEQUENCES: usize = 1 << 20;

/// Settings for [`Tensor::varlen_attention`].
#[derive(Debug, Clone, Copy, Default)]
pub struct VarlenOptions {
    causal: bool,
    scale: Option<f32>,
}

impl VarlenOptions {
    setters! {
        /// Lets each token see only those up to itself.
        causal: bool;
        /// The factor on the scores. The default is 1 / √size.
        scale: f32 => Some;
    }
}

impl<T: Float> Tensor<T> {
    /// As [`attention`](Self::attention) within each sequence, for these queries of [tokens, heads, size] and a `key`
    /// and a `value` of [tokens, groups, size].
    ///
    /// Sequence `i` is the tokens from `cumulative[i]` up to `cumulative[i + 1]`, and none has more than `longest`.
    ///
    /// # Errors
    /// Lengths that do not rise from 0 to the number of tokens, or that pass `longest`, give [`Error::Argument`] when the
    /// result is read.
    pub fn varlen_attention(
        &self,
        key: &Self,
        value: &Self,
        cumulative: &Tensor<i32>,
        longest: usize,
        options: VarlenOptions,
    ) -> Result<Self> {
        const OP: &str = "varlen_attention";
        let &[tokens, heads, size] = self.shape() else {
            return Err(Error::shape(OP, "query", "3 axes", self.shape()));
        };
        if !matches!(*key.shape(), [t, kv_heads @ (1..), s] if [t, s] == [tokens, size] && heads % kv_heads == 0) {
            let expected = format_args!("shape [{tokens}, a divisor of {heads}, {size}]");
            return Err(Error::shape(OP, "key", expected, key.shape()));
        }
        value.expect_shape(OP, "value", key.shape())?;
        key.expect_device(OP, "key", self.device())?;
        value.expect_device(OP, "value", self.device())?;
        attend(OP, [self, key, value], cumulative, longest.min(tokens), None, options)
    }
}

/// The inputs have been checked. `bias` broadcasts to [sequences, heads, longest, longest].
pub(super) fn attend<T: Float>(
    op: &'static str,
    [q, k, v]: [&Tensor<T>; 3],
    cumulative: &Tensor<i32>,
    longest: usize,
    bias: Option<&Tensor<T>>,
    VarlenOptions { causal, scale }: VarlenOptions,
) -> Result<Tensor<T>> {
    let (rows, heads, kv_heads, size) = (q.shape()[0], q.shape()[1], k.shape()[1], q.shape()[2]);
    expect_head_size(op, size)?;
    cumulative.expect_device(op, "cumulative", q.device())?;
    let sequences = match *cumulative.shape() {
        [len @ (1..)] if (len - 1).saturating_mul(longest) >= rows && len - 1 <= rows => len - 1,
        _ => {
            let expected = format_args!("one axis, that can cut {rows} tokens into sequences of 1 to {longest}");
            return Err(Error::shape(op, "cumulative", expected, cumulative.shape()));
        }
    };
    Error::within(op, sequences, MAX_SEQUENCES, "sequences")?;
    let scale = scale.unwrap_or((size.max(1) as f32).sqrt().recip());
    let scores = [sequences, longest, longest];
    let problem = Problem {
        op,
        batch: 1,
        heads,
        kv_heads,
        queries: rows,
        keys: rows,
        size,
        scale,
        causal,
        window: None,
        soft_cap: None,
        dropout: 0.0,
        scores,
    };
    let bias = bias.map(|bias| problem.per_score("attention_bias", bias)).transpose()?;

    let cumulative = &cumulative.untracked_contiguous(op)?;
    let spans = &Tensor::uninit(op, q.device(), [sequences, 4])?;
    kernels::VarlenSpans { cumulative, spans, sequences, rows, longest }.launch_as(op)?;
    let four = |x: &Tensor<T>| x.transposed(0, 1).unsqueezed(op, 0);
    let extras = Extras { mask: None, bias: bias.as_ref(), draw: None, spans: Some(spans), sinks: None };
    Ok(problem.run([&four(q)?, &four(k)?, &four(v)?], extras)?.squeeze(0)?.transposed(0, 1))
}
