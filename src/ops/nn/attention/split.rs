//! The forward pass for few queries, which splits the keys among workgroups so that they fill the device.

use super::passes::{Problem, score_strides, steps};
use crate::{Float, Result, Tensor, kernels};

const WORKGROUP: usize = 128;
/// The most queries that a workgroup takes.
const ROWS: usize = 4;
/// Keeps a workgroup far below old lavapipe's cap on loop trips, even in Audit.
const CAPPED_KEYS: usize = 256;

impl Problem {
    /// The queries that share a head of keys.
    pub(super) fn rows(&self) -> usize {
        self.heads / self.kv_heads * self.queries
    }

    pub(super) fn has_few_queries<T: Float>(&self, q: &Tensor<T>) -> bool {
        let is_plain = !self.causal && self.soft_cap.is_none() && self.dropout == 0.0 && self.keys > 0 && q.numel() > 0;
        is_plain && self.rows() <= q.device().tuning().attention.max_split_rows
    }

    pub(super) fn forward_split<T: Float>(
        &self,
        [q, k, v]: [&Tensor<T>; 3],
        mask: Option<&Tensor<bool>>,
        y: &Tensor<T>,
        log_sum_exp: &Tensor<f32>,
    ) -> Result<()> {
        let Self { op, batch, heads, kv_heads, queries, keys, size, scale, .. } = *self;
        let device = q.device();
        let tuning = &device.tuning().decode_attention;
        let rows = self.rows().next_power_of_two().min(ROWS);
        let wanted = 8 * device.capabilities().multiprocessors / (batch * kv_heads * self.rows().div_ceil(rows));
        let keys_per_split = match device.capabilities().loop_cap {
            true => CAPPED_KEYS,
            false => keys.div_ceil(wanted.max(1)).next_multiple_of(tuning.keys_per_split / 4),
        };
        let splits = keys.div_ceil(keys_per_split);
        let partials = &Tensor::uninit(op, device, [batch, heads, queries, splits, size])?;
        let softmax_state = &Tensor::uninit(op, device, [batch, heads, queries, splits, 2])?;
        kernels::AttentionSplit {
            q,
            k,
            v,
            mask,
            partials,
            softmax_state,
            batch,
            heads,
            kv_heads,
            queries,
            size,
            scale,
            splits,
            keys_per_split,
            rows,
            key_count: keys,
            q_strides: steps(q),
            k_strides: steps(k),
            v_strides: steps(v),
            mask_strides: score_strides(mask),
            workgroup: WORKGROUP,
            team: size.div_ceil(8).next_power_of_two(),
            keys: if rows == 1 { tuning.keys_in_flight } else { tuning.shared_keys_in_flight },
        }
        .launch_as(op)?;
        kernels::AttentionMerge { partials, softmax_state, y, log_sum_exp, batch, heads, queries, size, splits }
            .launch_as(op)
    }
}
