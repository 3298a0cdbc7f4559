//! The time mixing of RWKV.

use super::{CAPPED_TRIPS, expect, untracked_contiguous_if};
use crate::{Error, Float, Result, Tensor, kernels};

/// A lane holds a line of the state in registers.
const MOST_SIZE: usize = 128;
/// Keeps a workgroup far from a driver's watchdog.
const MOST_TOKENS_A_LAUNCH: usize = 1 << 14;

impl<T: Float> Tensor<T> {
    /// RWKV-6's time mixing for this receptance r: a head's token gives r·(S + diag(`u`)·kᵀv), and then its state
    /// becomes S = diag(`w`)·S + kᵀv. It has no gradient.
    ///
    /// r, `k`, `v` and `w` are [batch, tokens, heads, size], and `u` is [heads, size]. `w` is the decay itself,
    /// exp(−exp(d)), in `f32` since it lies close to 1. `state`, of [batch, heads, key, value], is updated in place;
    /// `None` starts from zeros.
    ///
    /// Reference: Eagle and Finch (arXiv:2404.05892).
    ///
    /// # Errors
    /// [`Error::Shape`] for any other shape, and [`Error::Limit`] for a size past 128.
    pub fn wkv6<'a>(
        &self,
        k: &Self,
        v: &Self,
        w: &Tensor<f32>,
        u: &Self,
        state: impl Into<Option<&'a Tensor<f32>>>,
    ) -> Result<Self> {
        self.wkv("wkv6", [Some(k), Some(v), None, None], w, Some(u), state.into())
    }

    /// RWKV-7's time mixing for this receptance r: a head's state becomes S = S·(diag(`w`) + aᵀb) + vᵀk, and its
    /// token gives r·Sᵀ. It has no gradient.
    ///
    /// The model's `a` is minus its normalised removal key, and its `b` is that key times the in-context learning
    /// rate. Both have the shape of r. The rest is as for [`wkv6`](Self::wkv6), but that `state` is
    /// [batch, heads, value, key].
    ///
    /// Reference: RWKV-7 (arXiv:2503.14456).
    pub fn wkv7<'a>(
        &self,
        k: &Self,
        v: &Self,
        w: &Tensor<f32>,
        a: &Self,
        b: &Self,
        state: impl Into<Option<&'a Tensor<f32>>>,
    ) -> Result<Self> {
        self.wkv("wkv7", [k, v, a, b].map(Some), w, None, state.into())
    }

    fn wkv(
        &self,
        op: &'static str,
        [k, v, a, b]: [Option<&Self>; 4],
        w: &Tensor<f32>,
        bonus: Option<&Self>,
        state: Option<&Tensor<f32>>,
    ) -> Result<Self> {
        let device = self.device();
        let shape = self.shape();
        let &[batch, tokens, heads, size] = shape else {
            return Err(Error::shape(op, "input", "shape [batch, tokens, heads, size]", shape));
        };
        Error::within(op, size, MOST_SIZE, "elements in a head")?;
        let named = [("input", Some(self)), ("k", k), ("v", v), ("a", a), ("b", b)].map(|(name, x)| (name, x, shape));
        for (name, x, shape) in named.into_iter().chain([("u", bonus, &shape[2..])]) {
            x.map_or(Ok(()), |x| expect(op, name, x, shape, device).and_then(|()| x.expect_untracked(op)))?;
        }
        expect(op, "w", w, shape, device)?;
        w.expect_untracked(op)?;
        let states = [batch, heads, size, size];
        let carried = match state {
            Some(state) => {
                expect(op, "state", state, &states, device)?;
                state.expect_writable(op)?;
                state.untracked_contiguous(op)?
            }
            None => Tensor::filled(op, device, &states, 0.0)?,
        };

        let r = self.untracked_contiguous(op)?;
        let w = w.untracked_contiguous(op)?;
        let bonus = untracked_contiguous_if(op, bonus)?;
        let y = self.uninit_like(op)?;
        let operands = [
            untracked_contiguous_if(op, k)?,
            untracked_contiguous_if(op, v)?,
            untracked_contiguous_if(op, a)?,
            untracked_contiguous_if(op, b)?,
        ];
        let quads = size.div_ceil(4).next_power_of_two().max(4);
        let span = if device.capabilities().loop_cap { CAPPED_TRIPS / (4 * quads) } else { MOST_TOKENS_A_LAUNCH };
        for begin in (0..if y.numel() == 0 { 0 } else { tokens }).step_by(span) {
            let count = span.min(tokens - begin);
            let part = |x: &Self| x.sliced(op, 1, begin, count, 1);
            let [k, v, a, b] = operands.each_ref().map(|x| x.as_ref().map(part));
            kernels::Wkv {
                r: &part(&r),
                k: &k.expect("both versions have keys"),
                v: &v.expect("both versions have values"),
                w: &w.sliced(op, 1, begin, count, 1),
                a: a.as_ref(),
                b: b.as_ref(),
                bonus: bonus.as_ref(),
                state: &carried,
                y: &part(&y),
                batch,
                tokens: count,
                heads,
                size,
                pitch: tokens * heads * size,
                quads,
            }
            .launch_as(op)?;
        }
        state.filter(|state| !state.is_contiguous()).map_or(Ok(()), |state| state.assign(op, &carried))?;
        Ok(y)
    }
}
