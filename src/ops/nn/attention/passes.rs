//! The launches of attention's forward and backward passes.

use super::BACKWARD;
use super::tiles::Tiling;
use crate::tuning::AttentionPass as Pass;
use crate::{Device, Element, Error, Float, Result, Tensor, kernels};

pub fn sizes<T: Element>(x: &Tensor<T>) -> [usize; 4] {
    std::array::from_fn(|axis| x.shape()[axis])
}

/// The steps between batches, heads and rows.
pub(super) fn steps<T: Element>(x: &Tensor<T>) -> [usize; 3] {
    std::array::from_fn(|axis| if x.shape()[axis] > 1 { x.strides()[axis] } else { 0 })
}

/// `x` with neighbouring elements in each row, and with its rows on 16-byte boundaries if their size allows it.
pub fn lines<T: Float>(op: &'static str, x: &Tensor<T>) -> Result<Tensor<T>> {
    let aligned = steps(x).iter().chain([&x.layout().offset]).all(|step| step % 8 == 0);
    let usable = (x.strides()[3] == 1 || x.shape()[3] <= 1) && (aligned || !x.shape()[3].is_multiple_of(8));
    if usable { Ok(x.detach()) } else { x.untracked_copy(op) }
}

/// A tensor of the shape of `x` whose heads lie side by side.
pub(super) fn with_merged_heads<T: Float>(op: &'static str, x: &Tensor<T>) -> Result<Tensor<T>> {
    let [batch, heads, rows, size] = sizes(x);
    Ok(Tensor::uninit(op, x.device(), [batch, rows, heads, size])?.transposed(1, 2))
}

#[derive(Clone, Copy)]
pub struct Problem {
    pub op: &'static str,
    pub batch: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub size: usize,
    pub scale: f32,
    pub causal: bool,
    /// At least 1, and only with `causal`.
    pub window: Option<usize>,
    pub soft_cap: Option<f32>,
    pub dropout: f32,
    /// The sequences, and the most queries and keys of one. Only with spans are they not `batch`, `queries` and `keys`.
    pub scores: [usize; 3],
}

/// The mask and the bias from [`Problem::per_score`], dropout's draw, and the first and the end row of each sequence's
/// queries and keys.
#[derive(Clone, Copy)]
pub struct Extras<'a, T: Float> {
    pub mask: Option<&'a Tensor<bool>>,
    pub bias: Option<&'a Tensor<T>>,
    pub draw: Option<&'a Tensor<u32>>,
    pub spans: Option<&'a Tensor<u32>>,
    /// For each head, a score that joins each softmax and has no value. Only the forward pass reads them.
    pub sinks: Option<&'a Tensor<f32>>,
}

pub(super) fn score_strides<T: Element>(x: Option<&Tensor<T>>) -> [usize; 4] {
    std::array::from_fn(|axis| x.filter(|x| x.shape()[axis] > 1).map_or(0, |x| x.strides()[axis]))
}

impl Problem {
    /// `x` with four axes. It stays unexpanded, since [batch, heads, queries, keys] may be past the size of any tensor.
    pub fn per_score<T: Element>(&self, name: &'static str, x: &Tensor<T>) -> Result<Tensor<T>> {
        let full = [self.scores[0], self.heads, self.scores[1], self.scores[2]];
        if crate::tensor::broadcast_shape(x.shape(), &full).is_none_or(|both| both[..] != full) {
            return Err(Error::shape(self.op, name, format_args!("a shape that broadcasts to {full:?}"), x.shape()));
        }
        x.reshaped(self.op, [&[1; 4][x.rank()..], x.shape()].concat())
    }

    /// Whether there are scores, and nothing but a causal mask changes them.
    fn is_plain<T: Float>(&self, Extras { mask, bias, draw, spans, sinks }: Extras<T>) -> bool {
        let has_extras = mask.is_some() || bias.is_some() || draw.is_some() || spans.is_some() || sinks.is_some();
        let is_empty = [self.batch, self.heads, self.queries, self.keys, self.size].contains(&0);
        !has_extras && !is_empty && self.window.is_none() && self.soft_cap.is_none()
    }

    /// The result, and the log₂ of each query's sum of exponentials in two parts.
    pub fn forward<T: Float>(&self, [q, k, v]: [&Tensor<T>; 3], extras: Extras<T>) -> Result<(Tensor<T>, Tensor<f32>)> {
        let Extras { mask, bias, draw, spans, sinks } = extras;
        let Self { batch, heads, kv_heads, queries, keys, size, scale, causal, window, soft_cap, dropout, .. } = *self;
        let [sequences, most_queries, most_keys] = self.scores;
        let y = with_merged_heads(self.op, q)?;
        let log_sum_exp = Tensor::uninit(self.op, q.device(), [2, batch, heads, queries])?;
        if bias.is_none() && spans.is_none() && sinks.is_none() && self.has_few_queries(q) {
            return self.forward_split([q, k, v], mask, &y, &log_sum_exp).map(|()| (y, log_sum_exp));
        }
        if self.is_plain(extras) {
            if let Some(chunks) = self.product_chunks::<T>(q.device(), false) {
                return self.forward_products(chunks, [q, k, v], &y, &log_sum_exp).map(|()| (y, log_sum_exp));
            }
            if self.suits_unstaged::<T>(q.device(), Pass::Forward) {
                return self.forward_unstaged([q, k, v], &y, &log_sum_exp).map(|()| (y, log_sum_exp));
            }
        }
        let Tiling { tier, workgroup, own_tile, other_tile, head, slices, strips, known_layout, packed, rolls } =
            Tiling::choose::<T>(q.device(), Pass::Forward, size, most_queries);
        kernels::Attention {
            q,
            k,
            v,
            mask,
            bias,
            draw,
            spans,
            sinks,
            y: &y,
            log_sum_exp: &log_sum_exp,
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
            mask_strides: score_strides(mask),
            bias_strides: score_strides(bias),
            dropout,
            sequences,
            most_queries,
            most_keys,
            workgroup,
            slices,
            packed,
            rolls,
            strips,
            known_layout,
            own_tile,
            other_tile,
            head,
            causal,
            windowed: window.is_some(),
            window: window.unwrap_or(0),
            capped: soft_cap.is_some(),
            soft_cap: soft_cap.unwrap_or(0.0),
        }
        .launch_on(self.op, tier)?;
        Ok((y, log_sum_exp))
    }

    /// The workgroups that share a tile's walk over the other side, so that few own rows still fill the device.
    fn splits_of_walk(&self, device: &Device, pass: Pass, tiling: &Tiling) -> usize {
        let tuning = &device.tuning().attention;
        let (own_heads, own_rows, walk) = match pass {
            Pass::Keys => (self.kv_heads, self.keys, self.rows()),
            _ => (self.heads, self.queries, self.keys),
        };
        let workgroups = tiling.slices * self.batch * own_heads * own_rows.div_ceil(tiling.own_tile);
        let wanted = tuning.workgroups_per_multiprocessor * device.capabilities().multiprocessors / workgroups.max(1);
        let most = walk / tuning.min_rows_per_split;
        1 << wanted.min(most).max(1).ilog2()
    }

    /// One pass owns the queries and one the keys. Each computes the scores again, so that no sum needs atomics.
    pub fn backward<T: Float>(
        &self,
        [q, k, v, y, dy]: [&Tensor<T>; 5],
        extras: Extras<T>,
        log_sum_exp: &Tensor<f32>,
        needs: [bool; 4],
    ) -> Result<[Option<Tensor<T>>; 4]> {
        let Extras { mask, bias, draw, spans, .. } = extras;
        let Self { batch, heads, kv_heads, queries, keys, size, scale, causal, window, soft_cap, dropout, .. } = *self;
        let [sequences, most_queries, most_keys] = self.scores;
        let deltas = &Tensor::uninit(BACKWARD, q.device(), [batch, heads, queries])?;
        kernels::AttentionDeltas {
            y,
            dy,
            deltas,
            batch,
            heads,
            queries,
            size,
            y_strides: steps(y),
            dy_strides: steps(dy),
        }
        .launch_as(BACKWARD)?;
        let is_plain = self.is_plain(extras);
        if is_plain && let Some(chunks) = self.product_chunks::<T>(q.device(), true) {
            let needs = [needs[0], needs[1], needs[2]];
            let [dq, dk, dv] = self.backward_products(chunks, [q, k, v, dy], [log_sum_exp, deltas], needs)?;
            return Ok([dq, dk, dv, None]);
        }

        // Tiles that a causal mask or a window hides are never visited.
        let of_scores = needs[3].then(|| Tensor::zeros(q.device(), [batch, heads, queries, keys])).transpose()?;
        let run = |pass, [own, own_value, other, other_value]: [&Tensor<T>; 4]| {
            if is_plain && self.suits_unstaged::<T>(q.device(), pass) {
                return self.backward_unstaged(pass, [own, own_value, other, other_value], [log_sum_exp, deltas]);
            }
            let owns_keys = pass == Pass::Keys;
            let tiling = Tiling::choose::<T>(q.device(), pass, size, if owns_keys { most_keys } else { most_queries });
            let Tiling { tier, workgroup, own_tile, other_tile, head, slices, strips, known_layout, packed, rolls } =
                tiling;
            let splits = if spans.is_none() { self.splits_of_walk(q.device(), pass, &tiling) } else { 1 };
            let [_, own_heads, own_rows, _] = sizes(own);
            let parts = || Tensor::<T>::uninit(BACKWARD, q.device(), [splits, batch, own_rows, own_heads, size]);
            let gradient = parts()?;
            let value_gradient = owns_keys.then(parts).transpose()?;
            kernels::AttentionBackward {
                own,
                own_value,
                other,
                other_value,
                mask,
                bias,
                draw,
                spans,
                log_sum_exp,
                deltas,
                gradient: &gradient,
                value_gradient: value_gradient.as_ref(),
                score_gradient: of_scores.as_ref().filter(|_| pass == Pass::Queries),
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
                mask_strides: score_strides(mask),
                bias_strides: score_strides(bias),
                dropout,
                sequences,
                most_queries,
                most_keys,
                workgroup,
                slices,
                own_tile,
                other_tile,
                head,
                causal,
                windowed: window.is_some(),
                window: window.unwrap_or(0),
                capped: soft_cap.is_some(),
                soft_cap: soft_cap.unwrap_or(0.0),
                packed,
                rolls,
                strips,
                known_layout,
                owns_keys,
                splits,
            }
            .launch_on(BACKWARD, tier)?;
            let merged = [batch, own_rows, own_heads, size];
            let whole = |parts: Tensor<T>| {
                let sum = if splits > 1 { parts.untracked_sum_to(BACKWARD, &merged)? } else { parts };
                sum.reshaped(BACKWARD, merged).map(|sum| sum.transposed(1, 2))
            };
            Ok::<_, Error>([Some(whole(gradient)?), value_gradient.map(whole).transpose()?])
        };
        let [dk, dv] = if needs[1] || needs[2] { run(Pass::Keys, [k, v, q, dy])? } else { [None, None] };
        let [dq, _] = if needs[0] || needs[3] { run(Pass::Queries, [q, dy, k, v])? } else { [None, None] };
        let dbias =
            of_scores.zip(bias).map(|(all, bias)| all.untracked_sum_to(BACKWARD, bias.shape())?.cast()).transpose()?;
        Ok([dq, dk, dv, dbias])
    }
}
