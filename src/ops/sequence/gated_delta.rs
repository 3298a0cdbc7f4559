//! The gated delta rule, in parallel over chunks of tokens.
//!
//! Within a chunk the rule is a triangular system (the WY form of arXiv:2406.06484). Two kernels solve that and carry the
//! state from chunk to chunk. All else is products, which bring their own gradients.

use super::{CAPPED_TRIPS, expect};
use crate::{Error, Float, Padding, Result, Tensor, kernels};

const OP: &str = "gated_delta_rule";
const BACKWARD: &str = "gated_delta_rule backward";
/// A lane owns a column of a chunk's triangle.
const CHUNK: usize = 64;
/// A lane owns a row of the state.
pub(crate) const MAX_DELTA_KEY: usize = 128;

type Single = Tensor<f32>;

impl<T: Float> Tensor<T> {
    /// The gated delta rule for these queries q. At each token a head's state decays to S = exp(`log_decay`)·S, is
    /// corrected to S + `beta`·kᵀ(v − k·S), and gives q·S. The results are those outputs and the last state.
    ///
    /// q and `k` are [batch, tokens, key heads, key size], and `v` is [batch, tokens, heads, value size], where each head
    /// of keys serves neighbouring heads. `log_decay` and `beta` are [batch, tokens, heads]. `state` is
    /// [batch, heads, key size, value size], and `None` starts from zeros. All of them get a gradient. Nothing is scaled
    /// or normalised here, and the rule is stable for keys of length at most 1.
    ///
    /// Reference: Gated Delta Networks (arXiv:2412.06464).
    ///
    /// # Errors
    /// [`Error::Shape`] for any other shape or an empty axis, and [`Error::Limit`] for a key size past 128.
    pub fn gated_delta_rule<'a>(
        &self,
        k: &Self,
        v: &Self,
        log_decay: &Tensor<f32>,
        beta: &Tensor<f32>,
        state: impl Into<Option<&'a Tensor<f32>>>,
    ) -> Result<(Self, Tensor<f32>)> {
        let device = self.device();
        let [batch, tokens, key_heads, key_size] = match *self.shape() {
            [batch, tokens, heads, size] if self.numel() > 0 => [batch, tokens, heads, size],
            _ => return Err(Error::shape(OP, "input", "4 axes, and no empty one", self.shape())),
        };
        Error::within(OP, key_size, MAX_DELTA_KEY, "elements in a key")?;
        expect(OP, "k", k, self.shape(), device)?;
        let [heads, value_size] = match *v.shape() {
            [b, t, heads, size] if [b, t] == [batch, tokens] && heads % key_heads == 0 && v.numel() > 0 => {
                [heads, size]
            }
            _ => {
                let expected = format_args!("shape [{batch}, {tokens}, a multiple of {key_heads}, size]");
                return Err(Error::shape(OP, "v", expected, v.shape()));
            }
        };
        v.expect_device(OP, "v", device)?;
        expect(OP, "log_decay", log_decay, &[batch, tokens, heads], device)?;
        expect(OP, "beta", beta, &[batch, tokens, heads], device)?;
        let states = [batch, heads, key_size, value_size];
        let state = match state.into() {
            Some(state) => expect(OP, "state", state, &states, device).map(|()| state.clone())?,
            None => Tensor::filled(OP, device, &states, 0.0)?,
        };

        let (lines, chunks) = (tokens.min(CHUNK), tokens.div_ceil(CHUNK));
        // To [chunks · batch · heads, lines, size]. A token of zeros leaves the state as it is.
        let chunked = |x: Single| {
            let (own_heads, size) = (x.shape()[2], x.shape()[3]);
            let x = match chunks * lines - tokens {
                0 => x,
                lacking => x.pad([0, 0, 0, 0, 0, lacking as isize], Padding::Constant(0.0))?,
            };
            x.reshaped(OP, [batch, chunks, lines, own_heads, 1, size])?
                .permuted(&[1, 0, 3, 4, 2, 5])
                .expand([chunks, batch, own_heads, heads / own_heads, lines, size])?
                .reshaped(OP, [chunks * batch * heads, lines, size])?
                .contiguous()
        };
        let operands = [chunked(self.cast()?)?, chunked(k.cast()?)?, chunked(v.cast()?)?];
        let gates = [chunked(log_decay.unsqueeze(3)?)?, chunked(beta.unsqueeze(3)?)?];
        let (y, last) = over_chunks(operands, gates, &state.reshaped(OP, [batch * heads, key_size, value_size])?)?;
        let y = y.reshaped(OP, [chunks, batch, heads, lines, value_size])?.permuted(&[1, 0, 3, 2, 4]);
        let y = y.reshaped(OP, [batch, chunks * lines, heads, value_size])?.narrow(1, 0, tokens)?;
        Ok((y.cast()?, last.reshaped(OP, states)?))
    }
}

fn over_chunks([q, k, v]: [Single; 3], [log_decay, beta]: [Single; 2], state: &Single) -> Result<(Single, Single)> {
    let [count, lines, key_size] = [0, 1, 2].map(|axis| k.shape()[axis]);
    let log_decay = log_decay.flipped();
    // What is left of token j at token i. Each is a sum of its own: differences of one running sum would cancel.
    let decays = log_decay.expand([count, lines, lines])?.triu(1)?.cumsum(2)?.exp()?.triu(0)?.flipped();
    let from_start = log_decay.cumsum(2)?.exp()?.flipped();
    let to_end = decays.narrow(1, lines - 1, 1)?.flipped();

    // The corrections are u − w·S, for the state S at the chunk's start.
    let weighted = k.mul(&beta)?;
    let inverse = unit_lower_inverse(&weighted.matmul(&k.flipped())?.mul(&decays)?)?;
    let (u, w) = (inverse.matmul(&v.mul(&beta)?)?, inverse.matmul(&weighted.mul(&from_start)?)?);

    let lasting = k.mul(&to_end)?;
    let kept = Tensor::eye(k.device(), key_size, key_size)?.mul(from_start.narrow(1, lines - 1, 1)?)?;
    let (starts, last) = carry(&kept.sub(w.flipped().matmul(&lasting)?)?, &lasting.flipped().matmul(&u)?, state)?;

    let corrections = u.sub(w.matmul(&starts)?)?;
    let own = q.matmul(&k.flipped())?.mul(&decays)?.matmul(&corrections)?;
    Ok((own.add(q.mul(&from_start)?.matmul(&starts)?)?, last))
}

/// (I + what each matrix has below its diagonal)⁻¹
fn unit_lower_inverse(a: &Single) -> Result<Single> {
    let y = a.uninit_like(OP)?;
    let (count, side) = (a.shape()[0], a.shape()[1]);
    kernels::GatedDeltaInverse { a: &a.untracked_contiguous(OP)?, y: &y, count, side }.launch_as(OP)?;
    let saved = y.save();
    Ok(y.with_gradient(OP, [Some(a)], move |dy, _| {
        let transposed = saved.get(OP)?.flipped();
        Ok([Some(transposed.matmul(&dy)?.matmul(&transposed)?.tril(-1)?.neg()?)])
    }))
}

/// The state at the start of each chunk and after the last, under S ← `transitions`ᵀ · S + `added`.
fn carry(transitions: &Single, added: &Single, state: &Single) -> Result<(Single, Single)> {
    let (starts, last) = scan(OP, transitions, added, state, false)?;
    let saved = (transitions.save(), starts.save());
    let shape = state.shape().to_vec();
    let inputs = [Some(transitions), Some(added), Some(state)];
    let mut both = Tensor::with_gradients(vec![starts, last], OP, inputs, move |gradients, _| {
        let (transitions, starts) = (saved.0.get(OP)?, saved.1.get(OP)?);
        let or_zeros = |index: usize, shape: &[usize]| {
            gradients[index].clone().map_or_else(|| Tensor::filled(BACKWARD, starts.device(), shape, 0.0), Ok)
        };
        // The adjoint is the same recurrence, transposed and from the end.
        let (d_added, d_state) =
            scan(BACKWARD, &transitions.flipped(), &or_zeros(0, starts.shape())?, &or_zeros(1, &shape)?, true)?;
        Ok(vec![Some(starts.matmul(&d_added.flipped())?), Some(d_added), Some(d_state)])
    });
    Ok((both.remove(0), both.remove(0)))
}

fn scan(
    op: &'static str,
    transitions: &Single,
    added: &Single,
    state: &Single,
    reverse: bool,
) -> Result<(Single, Single)> {
    let [heads, key_size, value_size] = [0, 1, 2].map(|axis| state.shape()[axis]);
    let (transitions, added) = (transitions.untracked_contiguous(op)?, added.untracked_contiguous(op)?);
    let (starts, state) = (added.uninit_like(op)?, state.untracked_copy(op)?);
    let all = added.shape()[0] / heads;
    // That also keeps a workgroup far from a driver's watchdog.
    let span = CAPPED_TRIPS / (4 * MAX_DELTA_KEY);
    for done in (0..all).step_by(span) {
        let chunks = span.min(all - done);
        let first = if reverse { all - done - chunks } else { done };
        let part = |x: &Single| x.sliced(op, 0, first * heads, chunks * heads, 1);
        kernels::GatedDeltaCarry {
            transitions: &part(&transitions),
            added: &part(&added),
            state: &state,
            starts: &part(&starts),
            chunks,
            heads,
            key_size,
            value_size,
            reverse: reverse.into(),
        }
        .launch_as(op)?;
    }
    Ok((starts, state))
}
