//! Attention over a cache (Flash-Decoding): few queries, and keys split among workgroups.
//!
//! Reference: PyTorch.

use super::kv_cache::{KvCache, NewTokens, in_lines, steps};
use super::quant::packed;
use crate::ops::nn::attention::{Extras, MAX_FLASH_HEAD, Problem};
use crate::{Error, Float, Result, RopePairing, Tensor, kernels};

const OP: &str = "decode_attention";
/// With more queries in a sequence, flash attention shares each tile of keys among them.
const FEW_TOKENS: usize = 8;
/// Keeps a workgroup far below old lavapipe's cap on loop trips, even in Audit.
const CAPPED_STRETCH: usize = 256;

/// As the settings of those names in [`AttentionOptions`](crate::AttentionOptions). The caller has checked them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scoring<'a> {
    pub scale: Option<f32>,
    pub window: Option<usize>,
    pub soft_cap: Option<f32>,
    pub sinks: Option<&'a Tensor<f32>>,
}

impl Scoring<'_> {
    fn scale(self, size: usize) -> f32 {
        self.scale.unwrap_or((size as f32).sqrt().recip())
    }
}

impl<T: Float> Tensor<T> {
    /// Causal attention of these [batch, heads, tokens, size] queries, which are the last tokens of each sequence of
    /// `cache`. The default `scale` is 1 / √size. A query that sees no key gives zeros.
    ///
    /// The result is laid out so that merging its heads needs no copy.
    ///
    /// # Errors
    /// [`Error::Shape`] unless the batch and the size are the cache's, and its groups divide the heads.
    pub fn decode_attention(&self, cache: &KvCache, scale: impl Into<Option<f32>>) -> Result<Self> {
        let [batch, kv_heads, _, size] = cache.shape();
        if !matches!(*self.shape(), [b, heads, _, s] if [b, s] == [batch, size] && heads % kv_heads == 0) {
            let expected = format_args!("shape [{batch}, a multiple of {kv_heads}, tokens, {size}]");
            return Err(Error::shape(OP, "input", expected, self.shape()));
        }
        cache.lengths.expect_device(OP, "cache", self.device())?;
        self.expect_untracked(OP)?;
        cache.attend(self, Scoring { scale: scale.into(), ..Scoring::default() }, 0)
    }
}

impl KvCache {
    /// [Writes](Self::write) the tokens, and attends with their queries. For one token that can be a single kernel.
    pub(crate) fn write_and_attend<T: Float>(
        &self,
        op: &'static str,
        new: NewTokens<T>,
        scoring: Scoring,
    ) -> Result<Tensor<T>> {
        let q = new.queries.expect("attention has queries");
        if q.shape()[2] == 1 && new.keys_and_values.is_some() && self.packed.format().is_plain() {
            return self.by_keys(q, new, scoring, 1);
        }
        self.attend(self.write(op, new)?.as_ref().unwrap_or(q), scoring, q.shape()[2])
    }

    /// `ahead` tokens are written, and not yet counted in the lengths.
    pub(crate) fn attend<T: Float>(&self, q: &Tensor<T>, scoring: Scoring, ahead: usize) -> Result<Tensor<T>> {
        if q.shape()[2] <= FEW_TOKENS || self.shape()[3] > MAX_FLASH_HEAD {
            return self.by_keys(q, NewTokens::default(), scoring, ahead);
        }
        let scoring = Scoring { window: scoring.window.filter(|&window| window < self.shape()[2]), ..scoring };
        Ok(self.by_tiles(&q.detach().transposed(1, 2).untracked_contiguous(OP)?, scoring, ahead)?.transposed(1, 2))
    }

    /// `new` is one token that the kernel also stores, or nothing.
    fn by_keys<T: Float>(&self, q: &Tensor<T>, new: NewTokens<T>, scoring: Scoring, ahead: usize) -> Result<Tensor<T>> {
        let [batch, kv_heads, capacity, size] = self.shape();
        let (all_heads, tokens) = (q.shape()[1], q.shape()[2]);
        let q = &in_lines(OP, q)?;
        let NewTokens { keys_and_values, gains: [q_gain, k_gain], norms_values, eps, rope, .. } = new;
        let [k, v] = [0, 1].map(|part| keys_and_values.map(|both| in_lines(OP, both[part])?.squeeze(2)).transpose());
        let (k, v) = (k?, v?);
        let capabilities = q.device().capabilities();
        let rows = batch * tokens * all_heads;
        let y = Tensor::uninit(OP, q.device(), [batch, tokens, all_heads, size])?;
        let tuning = &q.device().tuning().decode_attention;
        let wanted = 4 * capabilities.multiprocessors;
        let window = scoring.window.unwrap_or(capacity).min(capacity);
        let splits = match window {
            _ if capabilities.loop_cap => window.div_ceil(CAPPED_STRETCH),
            _ if window <= tuning.unsplit_keys => 1,
            _ => window.div_ceil(tuning.keys_per_split).min(wanted.div_ceil((batch * tokens * kv_heads).max(1))),
        };
        // Heads that share their keys share a workgroup too, once there are enough to fill the device.
        let (workgroup, team) = (tuning.workgroup, self.packed.pieces().next_power_of_two());
        let filling = if splits == 1 { wanted / 5 } else { wanted / 2 };
        let fits = |&shared: &usize| {
            let bytes = 68 * workgroup + 64 * team * (shared + 2);
            (all_heads / kv_heads).is_multiple_of(shared)
                && rows * splits >= shared * filling
                && bytes <= capabilities.info.limits.shared_bytes as usize
        };
        let together = [4, 3, 2].into_iter().find(fits).unwrap_or(1);
        let keys = if together == 1 { tuning.keys_in_flight } else { tuning.shared_keys_in_flight };

        let part = |len| (splits > 1).then(|| Tensor::uninit(OP, q.device(), [rows, splits, len])).transpose();
        let (partials, softmax_state) = (part(size)?, part(2)?);
        packed!(DecodeAttention {
            lengths: &self.lengths,
            page: self.page_size(),
            blocks: self.packed.shape()[0],
            y: (splits == 1).then_some(&y),
            partials: partials.as_ref(),
            softmax_state: softmax_state.as_ref(),
            heads: all_heads,
            q_strides: steps(q),
            k_strides: k.as_ref().map_or([0; 2], steps),
            v_strides: v.as_ref().map_or([0; 2], steps),
            k: k.as_ref(),
            v: v.as_ref(),
            written: k.as_ref().map(|_| &self.packed.body),
            table: rope.map(|rope| &rope.table),
            pairs: rope.map_or(0, |rope| rope.table.shape()[1]),
            halves: rope.is_some_and(|rope| rope.pairing == RopePairing::Halves),
            scale: scoring.scale(size),
            sinks: scoring.sinks,
            capped: scoring.soft_cap.is_some(),
            soft_cap: scoring.soft_cap.unwrap_or(0.0),
            q, batch, tokens, kv_heads, size, capacity, ahead, splits, window, workgroup, team, together, keys,
            q_gain, k_gain, norms_values, eps
        } on &self.packed)
        .launch_as(OP)?;
        if let Some((partials, softmax_state)) = partials.as_ref().zip(softmax_state.as_ref()) {
            kernels::DecodeAttentionMerge { partials, softmax_state, y: &y, rows, splits, size }.launch_as(OP)?;
        }
        Ok(y.transposed(1, 2))
    }

    /// `q` and the result are [batch, tokens, heads, size]. Unless the cache holds `T` and has no pages, it is decoded
    /// first, which costs little beside so many queries.
    fn by_tiles<T: Float>(&self, q: &Tensor<T>, scoring: Scoring, ahead: usize) -> Result<Tensor<T>> {
        let [batch, kv_heads, capacity, size] = self.shape();
        let tokens = q.shape()[1];
        let heads = q.shape()[2];
        let gathered = self.paging.as_ref().and_then(|paging| paging.gathered.as_ref());
        let (both, capacity, lengths) = match gathered {
            Some([slots, length]) => (self.packed.gathered(OP, slots, 2 * kv_heads)?, slots.numel(), length.clone()),
            None => {
                (self.packed.as_plain().map_or_else(|| self.packed.dequantize(), Ok)?, capacity, self.lengths.clone())
            }
        };
        let queries = batch * tokens;
        let keys = batch * capacity;
        let spans = &Tensor::uninit(OP, q.device(), [batch, 4])?;
        kernels::KvCacheSpans { lengths: &lengths, spans, batch, tokens, capacity, ahead }.launch_as(OP)?;
        let both = both.reshaped(OP, [keys, 2, kv_heads, size])?.permuted(&[1, 2, 0, 3]);
        let [k, v] = [0, 1].map(|part| both.sliced(OP, 0, part, 1, 1));
        let rows = q.reshaped(OP, [1, queries, heads, size])?.transposed(1, 2);
        let scores = [batch, tokens, capacity];
        let problem = Problem {
            op: OP,
            batch: 1,
            heads,
            kv_heads,
            queries,
            keys,
            size,
            scale: scoring.scale(size),
            causal: true,
            window: scoring.window,
            soft_cap: scoring.soft_cap,
            dropout: 0.0,
            scores,
        };
        let y = problem.run(
            [&rows, &k, &v],
            Extras { mask: None, bias: None, draw: None, spans: Some(spans), sinks: scoring.sinks },
        )?;
        y.transposed(1, 2).reshaped(OP, q.shape())
    }
}
