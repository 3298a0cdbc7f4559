//! Flash attention (Dao et al., arXiv:2205.14135): scores exist only a tile at a time.

mod chunks;
mod heads;
mod passes;
mod products;
mod sinks;
mod split;
mod tiles;
mod unstaged;

pub(crate) use passes::{Extras, Problem};
use passes::{lines, sizes};

use super::unfused::{self, Scoring};
use crate::ops::setters;
use crate::{Error, Float, Result, Rng, Tensor};

const OP: &str = "attention";
const BACKWARD: &str = "attention backward";
const MAX_HEAD: usize = 512;
/// The largest head whose results the flash kernels can hold in registers.
pub(crate) const MAX_FLASH_HEAD: usize = 256;

/// Settings for [`Tensor::attention`].
#[derive(Debug, Clone, Copy, Default)]
pub struct AttentionOptions<'a, T: Float> {
    causal: bool,
    window: Option<usize>,
    soft_cap: Option<f32>,
    scale: Option<f32>,
    mask: Option<&'a Tensor<bool>>,
    bias: Option<&'a Tensor<T>>,
    dropout: Option<(f32, &'a Rng)>,
    learnt_sinks: Option<&'a Tensor<T>>,
    /// A loaded model's, which are frozen.
    pub(crate) sinks: Option<&'a Tensor<f32>>,
}

impl<'a, T: Float> AttentionOptions<'a, T> {
    setters! {
        /// Lets query `i` see only the keys up to `i`.
        causal: bool;
        /// A sliding window, which needs `causal`: query `i` sees only this many keys, the last of which is `i`. Tiles
        /// outside it cost nothing.
        window: usize => Some;
        /// Turns each scaled score into cap · tanh(score / cap), before the bias is added.
        soft_cap: f32 => Some;
        /// The factor on the scores. The default is 1 / √size.
        scale: f32 => Some;
        /// Which keys each query may see. It broadcasts to [batch, heads, queries, keys].
        mask: &'a Tensor<bool> => Some;
        /// Added to the scaled scores, and broadcast as the mask is. −∞ hides a key. If it is tracked, the backward
        /// pass stores the gradient of every score, in `f32`.
        bias: &'a Tensor<T> => Some;
    }

    /// For each head, a score that joins every softmax and has no value, as in gpt-oss. It is neither scaled nor capped,
    /// and has a gradient.
    #[must_use]
    pub fn sinks(self, sinks: &'a Tensor<T>) -> Self {
        Self { learnt_sinks: Some(sinks), ..self }
    }

    /// Zeroes each attention weight with probability `p`, and scales the rest by 1 / (1 − p).
    #[must_use]
    pub fn dropout(self, p: f32, rng: &'a Rng) -> Self {
        Self { dropout: Some((p, rng)), ..self }
    }
}

impl<T: Float> Tensor<T> {
    /// softmax(scale · query · keyᵀ) · value, as PyTorch's `scaled_dot_product_attention`.
    ///
    /// The queries are [batch, heads, queries, size], and `key` and `value` [batch, groups, keys, size], where each
    /// group serves heads / groups neighbouring heads. Leading axes may be left out. A query that sees no key gives
    /// zeros. The result is laid out so that merging its heads needs no copy.
    ///
    /// The values may have another size than the keys, which is then the result's. Keys of a size past 256 take products
    /// in `f32` in place of the flash kernels, with the scores of a chunk of queries at a time.
    ///
    /// # Errors
    /// [`Error::Shape`] if the shapes do not fit, [`Error::Limit`] for a size past 512, and [`Error::Argument`] for a
    /// bad window, soft cap or dropout.
    pub fn attention(&self, key: &Self, value: &Self, options: AttentionOptions<T>) -> Result<Self> {
        let four = |x: &Self, name| {
            x.expect_device(OP, name, self.device())?;
            match x.rank() {
                rank @ 2..=4 if rank == self.rank() => x.reshaped(OP, [&[1, 1][rank - 2..], x.shape()].concat()),
                _ => Err(Error::shape(OP, name, "2 to 4 axes, as many as the query", x.shape())),
            }
        };
        let inputs = [four(self, "query")?, four(key, "key")?, four(value, "value")?];
        let (last, value_size) = (self.rank() - 1, inputs[2].shape()[3]);
        value.expect_shape(OP, "value", [&key.shape()[..last], &[value_size]].concat())?;
        let ([batch, heads, queries, size], [key_batch, kv_heads, keys, key_size]) =
            (sizes(&inputs[0]), sizes(&inputs[1]));
        if (key_batch, key_size) != (batch, size) || kv_heads == 0 || heads % kv_heads != 0 {
            return Err(Error::shape(
                OP,
                "key",
                format_args!("a batch of {batch}, a divisor of {heads} heads and size {size}"),
                key.shape(),
            ));
        }
        Error::within(OP, size.max(value_size), MAX_HEAD, "elements in a head")?;
        if let Some(sinks) = options.learnt_sinks {
            sinks.expect_shape(OP, "sinks", [heads])?;
            sinks.expect_device(OP, "sinks", self.device())?;
        }
        let problem = Problem {
            op: OP,
            batch,
            heads,
            kv_heads,
            queries,
            keys,
            size,
            scale: options.scale.unwrap_or((size.max(1) as f32).sqrt().recip()),
            causal: options.causal,
            // One that holds every query's keys hides nothing.
            window: options.window.filter(|&window| window < queries),
            soft_cap: options.soft_cap,
            dropout: options.dropout.map_or(0.0, |(p, _)| p),
            scores: [batch, queries, keys],
        };
        if !(0.0..=1.0).contains(&problem.dropout) {
            return Err(Error::argument(OP, "dropout", "a probability", problem.dropout));
        }
        if let Some(window) = options.window.filter(|&window| window == 0 || !options.causal) {
            return Err(Error::argument(OP, "window", "at least 1, and with `causal`", window));
        }
        if let Some(cap) = options.soft_cap.filter(|&cap| !is_soft_cap(cap)) {
            return Err(Error::argument(OP, "soft_cap", "from 1e-20 to 1e20", cap));
        }
        let mask = options.mask.map(|mask| problem.per_score("mask", mask)).transpose()?;
        let bias = options.bias.map(|bias| problem.per_score("bias", bias)).transpose()?;
        let rng = options.dropout.filter(|&(p, _)| p > 0.0).map(|(_, rng)| rng);
        let (inputs, sinks) = (inputs.each_ref(), options.learnt_sinks);
        let extras = Extras { mask: mask.as_ref(), bias: bias.as_ref(), draw: None, spans: None, sinks: options.sinks };
        let y = if size > MAX_FLASH_HEAD {
            mask.iter().try_for_each(|mask| mask.expect_device(OP, "mask", self.device()))?;
            bias.iter().try_for_each(|bias| bias.expect_device(OP, "bias", self.device()))?;
            rng.iter().try_for_each(|rng| rng.expect_device(OP, self.device()))?;
            let sinks = sinks.map(Self::cast).transpose()?;
            problem.run_chunked(inputs, Extras { sinks: sinks.as_ref().or(extras.sinks), ..extras }, rng)?
        } else {
            let draw = rng.map(|rng| rng.draw(OP)).transpose()?;
            let run = if value_size == size { Problem::run_with_sinks } else { Problem::run_padded };
            run(problem, inputs, Extras { draw: draw.as_ref(), ..extras }, sinks)?
        };
        y.reshaped(OP, [&self.shape()[..last], &[value_size]].concat())
    }
}

/// Within these bounds neither the cap nor its inverse overflows a score.
pub(crate) fn is_soft_cap(cap: f32) -> bool {
    (1e-20..=1e20).contains(&cap)
}

#[cfg(feature = "llm")]
pub(crate) fn expect_head_size(op: &'static str, size: usize) -> Result<()> {
    Error::within(op, size, MAX_FLASH_HEAD, "elements in a head")
}

impl Problem {
    /// Attention of the queries, keys and values, each with four axes, and its gradient.
    #[cfg(feature = "llm")]
    pub fn run<T: Float>(self, inputs: [&Tensor<T>; 3], extras: Extras<T>) -> Result<Tensor<T>> {
        self.run_with_sinks(inputs, extras, None)
    }

    /// `sinks` have a gradient, unlike those of the extras.
    fn run_with_sinks<T: Float>(
        self,
        inputs: [&Tensor<T>; 3],
        extras: Extras<T>,
        sinks: Option<&Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let op = self.op;
        let [q, k, v] = [lines(op, inputs[0])?, lines(op, inputs[1])?, lines(op, inputs[2])?];
        let finite = sinks.map(sinks::finite).transpose()?;
        let (y, log_sum_exp) =
            self.forward([&q, &k, &v], Extras { sinks: finite.as_ref().or(extras.sinks), ..extras })?;

        let saved = [&q, &k, &v, &y].map(Tensor::save);
        let (mask, bias) = (extras.mask.map(Tensor::save), extras.bias.map(Tensor::save));
        let (draw, spans) = (extras.draw.cloned(), extras.spans.cloned());
        let has_frozen_sinks = extras.sinks.is_some();
        let tracked = [Some(inputs[0]), Some(inputs[1]), Some(inputs[2]), extras.bias, sinks];
        let sinks = sinks.map(Tensor::save);
        Ok(y.with_higher_gradient(op, tracked, move |dy, needs, tape| {
            let [q, k, v, y] = saved.each_ref().map(|saved| saved.get(op));
            let extras = Extras {
                mask: mask.as_ref().map(|mask| mask.get(op)).transpose()?,
                bias: bias.as_ref().map(|bias| bias.get(op)).transpose()?,
                draw: draw.as_ref(),
                spans: spans.as_ref(),
                sinks: None,
            };
            let sinks = sinks.as_ref().map(|sinks| sinks.get(op)).transpose()?;
            if tape.records() {
                if spans.is_some() || has_frozen_sinks {
                    tape.expect_first_order()?;
                }
                let (q, k) = (q?, k?);
                let kept = draw.as_ref().map(|draw| unfused::kept_weights(self, q, k, draw)).transpose()?;
                return tape.through_f32([Some(q), Some(k), Some(v?), extras.bias, sinks], &dy, |q, all| {
                    let [k, v] = [1, 2].map(|at| all[at].as_ref().expect("attention has keys and values"));
                    let scoring = Scoring { lead: 0, bias: &all[3], mask: &extras.mask.cloned(), sinks: &all[4] };
                    unfused::attention(self, [q, k, v], scoring, |weights| unfused::affine(weights, &kept, &None))
                });
            }
            let (y, dy) = (y?, &lines(BACKWARD, &dy)?);
            let dsinks = sinks.filter(|_| needs[4]).map(|sinks| sinks::gradient(sinks, [y, dy], &log_sum_exp));
            let needs = std::array::from_fn(|at| needs[at]);
            let [dq, dk, dv, dbias] = self.backward([q?, k?, v?, y, dy], extras, &log_sum_exp, needs)?;
            Ok([dq, dk, dv, dbias, dsinks.transpose()?])
        }))
    }
}
