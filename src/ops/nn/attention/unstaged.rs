//! The launches of the kernels for a CPU, in which a lane owns whole rows and uses no shared memory.

use super::BACKWARD;
use super::passes::{Problem, steps, with_merged_heads};
use super::tiles::Tiling;
use crate::tuning::AttentionPass as Pass;
use crate::{Device, Float, Mode, Result, Tensor, kernels};

/// Half of old lavapipe's cap on loop trips, which leaves room for those outside a lane's walk.
const CAPPED_TRIPS: usize = 1 << 15;

impl Problem {
    /// Rounded up, so that near sizes share a pipeline.
    fn unstaged_head(&self) -> usize {
        self.size.next_multiple_of(8)
    }

    pub(super) fn suits_unstaged<T: Float>(&self, device: &Device, pass: Pass) -> bool {
        let (own_rows, walk) = if pass == Pass::Keys { (self.keys, self.rows()) } else { (self.queries, self.keys) };
        // A step loads two rows, and Audit tests each quad in a loop of five trips.
        let trips_per_step = if device.mode() == Mode::Audit { 1 + 2 * 5 * self.unstaged_head() / 4 } else { 1 };
        self.size <= device.tuning().attention.scalar.max_unstaged_head
            && (!device.capabilities().loop_cap || walk <= CAPPED_TRIPS / trips_per_step)
            && !Tiling::choose::<T>(device, pass, self.size, own_rows).tier.has_matrices()
    }

    pub(super) fn forward_unstaged<T: Float>(
        &self,
        [q, k, v]: [&Tensor<T>; 3],
        y: &Tensor<T>,
        log_sum_exp: &Tensor<f32>,
    ) -> Result<()> {
        let Self { op, batch, heads, kv_heads, queries, keys, size, scale, causal, .. } = *self;
        kernels::AttentionUnstaged {
            q,
            k,
            v,
            y,
            log_sum_exp,
            batch,
            heads,
            kv_heads,
            queries,
            keys,
            size,
            scale,
            q_strides: steps(q),
            k_strides: steps(k),
            v_strides: steps(v),
            head: self.unstaged_head(),
            causal,
        }
        .launch_as(op)
    }

    /// The gradient of `own`, and for the keys also that of the values.
    pub(super) fn backward_unstaged<T: Float>(
        &self,
        pass: Pass,
        [own, own_value, other, other_value]: [&Tensor<T>; 4],
        [log_sum_exp, deltas]: [&Tensor<f32>; 2],
    ) -> Result<[Option<Tensor<T>>; 2]> {
        let Self { batch, heads, kv_heads, queries, keys, size, scale, causal, .. } = *self;
        let owns_keys = pass == Pass::Keys;
        let gradient = with_merged_heads(BACKWARD, own)?;
        let value_gradient = owns_keys.then(|| with_merged_heads(BACKWARD, own)).transpose()?;
        kernels::AttentionBackwardUnstaged {
            own,
            own_value,
            other,
            other_value,
            log_sum_exp,
            deltas,
            gradient: &gradient,
            value_gradient: value_gradient.as_ref(),
            batch,
            heads,
            kv_heads,
            queries,
            keys,
            size,
            scale,
            own_strides: steps(own),
            own_value_strides: steps(own_value),
            other_strides: steps(other),
            other_value_strides: steps(other_value),
            head: self.unstaged_head(),
            causal,
            owns_keys,
        }
        .launch_as(BACKWARD)?;
        Ok([Some(gradient), value_gradient])
    }
}
