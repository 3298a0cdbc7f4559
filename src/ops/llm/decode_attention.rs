//! Attention over a cache (Flash-Decoding): few queries, and keys split among workgroups.
//!
//! Reference: PyTorch.

use super::KvCache;
use super::quant::packed;
use crate::ops::nn::attention::{Extras, Problem};
use crate::{DeviceKind, Error, Float, Result, Tensor, Tier, kernels};

const OP: &str = "decode_attention";
/// With more queries in a sequence, flash attention shares each tile of keys among them.
const FEW_TOKENS: usize = 8;
/// Keys that a workgroup takes before a split pays for its second dispatch, and those of a stretch after that.
const STRETCHES: [usize; 2] = [1024, 256];
/// Keeps a workgroup far below old lavapipe's cap on loop trips, even in Audit.
const CAPPED_STRETCH: usize = 256;

impl<T: Float> Tensor<T> {
    /// Causal attention of these [batch, heads, tokens, size] queries, which are the last tokens of each sequence of
    /// `cache`. The default `scale` is 1 / √size. A query that sees no key gives zeros.
    ///
    /// The result is laid out so that merging its heads needs no copy.
    ///
    /// # Errors
    /// [`Error::Shape`] unless the batch and the size are the cache's, and its groups divide the heads.
    pub fn decode_attention(&self, cache: &KvCache, scale: impl Into<Option<f32>>) -> Result<Self> {
        let [batch, groups, _, size] = cache.shape();
        if !matches!(*self.shape(), [b, heads, _, s] if [b, s] == [batch, size] && heads % groups == 0) {
            let expected = format_args!("shape [{batch}, a multiple of {groups}, tokens, {size}]");
            return Err(Error::shape(OP, "input", expected, self.shape()));
        }
        cache.lengths.expect_device(OP, "cache", self.device())?;
        self.expect_untracked(OP)?;
        cache.attend(self, scale.into(), 0)
    }
}

impl KvCache {
    /// `ahead` tokens are written, and not yet counted in the lengths.
    pub(crate) fn attend<T: Float>(&self, q: &Tensor<T>, scale: Option<f32>, ahead: usize) -> Result<Tensor<T>> {
        let (q, tokens) = (q.detach().transposed(1, 2).dense(OP)?, q.shape()[2]);
        let scale = scale.unwrap_or((self.shape()[3] as f32).sqrt().recip());
        let y = if tokens <= FEW_TOKENS { self.by_keys(&q, scale, ahead) } else { self.by_tiles(&q, scale, ahead) };
        Ok(y?.transposed(1, 2))
    }

    /// `q` and the result are [batch, tokens, heads, size].
    fn by_keys<T: Float>(&self, q: &Tensor<T>, scale: f32, ahead: usize) -> Result<Tensor<T>> {
        let ([batch, groups, capacity, size], tokens, all_heads) = (self.shape(), q.shape()[1], q.shape()[2]);
        let (capabilities, rows, y) = (q.device().capabilities(), batch * tokens * all_heads, q.uninit_like(OP)?);
        let (info, wanted) = (&capabilities.info, 4 * capabilities.multiprocessors);
        let splits = match capacity {
            _ if capabilities.loop_cap => capacity.div_ceil(CAPPED_STRETCH),
            _ if capacity <= STRETCHES[0] => 1,
            _ => capacity.div_ceil(STRETCHES[1]).min(wanted.div_ceil((batch * tokens * groups).max(1))),
        };
        // Heads that share their keys share a workgroup too, once there are enough to fill the device.
        let fits =
            |&shared: &usize| (all_heads / groups).is_multiple_of(shared) && rows * splits >= shared * wanted / 2;
        let together = [4, 3, 2].into_iter().find(fits).unwrap_or(1);
        let roomy = info.has(Tier::Subgroup) && info.limits.invocations >= 256 && info.limits.shared_bytes >= 32 << 10;
        let (workgroup, keys) = match info.kind {
            DeviceKind::Software => (32, 1),
            _ => (if roomy { 256 } else { 128 }, if together == 1 { 4 } else { 2 }),
        };

        let part = |len| (splits > 1).then(|| Tensor::uninit(OP, q.device(), [rows, splits, len])).transpose();
        let (partials, norms) = (part(size)?, part(2)?);
        packed!(DecodeAttention {
            lengths: &self.lengths,
            y: (splits == 1).then_some(&y),
            partials: partials.as_ref(),
            norms: norms.as_ref(),
            heads: all_heads,
            team: self.packed.pieces().next_power_of_two(),
            q, batch, tokens, groups, size, capacity, ahead, splits, scale, workgroup, together, keys
        } on &self.packed)
        .launch_as(OP)?;
        if let Some((partials, norms)) = partials.as_ref().zip(norms.as_ref()) {
            kernels::DecodeAttentionMerge { partials, norms, y: &y, rows, splits, size }.launch_as(OP)?;
        }
        Ok(y)
    }

    /// Unless the cache holds `T`, it is decoded first, which costs little beside so many queries.
    fn by_tiles<T: Float>(&self, q: &Tensor<T>, scale: f32, ahead: usize) -> Result<Tensor<T>> {
        let ([batch, groups, capacity, size], tokens, heads) = (self.shape(), q.shape()[1], q.shape()[2]);
        let (queries, keys) = (batch * tokens, batch * capacity);
        let spans = &Tensor::uninit(OP, q.device(), [batch, 4])?;
        kernels::KvCacheSpans { lengths: &self.lengths, spans, batch, tokens, capacity, ahead }.launch_as(OP)?;
        let both = self.packed.as_plain().map_or_else(|| self.packed.dequantize(), Ok)?;
        let both = both.reshaped(OP, [keys, 2, groups, size])?.permuted(&[1, 2, 0, 3]);
        let [k, v] = [0, 1].map(|part| both.sliced(OP, 0, part, 1, 1));
        let rows = q.reshaped(OP, [1, queries, heads, size])?.transposed(1, 2);
        let scores = [batch, tokens, capacity];
        let problem =
            Problem { op: OP, batch: 1, heads, groups, queries, keys, size, scale, causal: true, dropout: 0.0, scores };
        let y = problem.run([&rows, &k, &v], Extras { mask: None, bias: None, draw: None, spans: Some(spans) })?;
        y.transposed(1, 2).reshaped(OP, q.shape())
    }
}
