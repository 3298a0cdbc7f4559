//! Flash attention (Dao et al., arXiv:2205.14135): scores exist only a tile at a time.

mod passes;
mod tiles;

use passes::{Extras, Problem, lines, sizes};

use crate::ops::setters;
use crate::{Error, Float, Result, Rng, Tensor};

const OP: &str = "attention";
const BACKWARD: &str = "attention backward";
const MAX_HEAD: usize = 256;

/// Settings for [`Tensor::attention`].
#[derive(Debug, Clone, Copy, Default)]
pub struct AttentionOptions<'a, T: Float> {
    causal: bool,
    scale: Option<f32>,
    mask: Option<&'a Tensor<bool>>,
    bias: Option<&'a Tensor<T>>,
    dropout: Option<(f32, &'a Rng)>,
}

impl<'a, T: Float> AttentionOptions<'a, T> {
    setters! {
        /// Lets query `i` see only the keys up to `i`.
        causal: bool;
        /// The factor on the scores. The default is 1 / √size.
        scale: f32 => Some;
        /// Which keys each query may see. It broadcasts to [batch, heads, queries, keys].
        mask: &'a Tensor<bool> => Some;
        /// Added to the scaled scores, and broadcast as the mask is. −∞ hides a key. If it is tracked, the backward
        /// pass stores the gradient of every score, in `f32`.
        bias: &'a Tensor<T> => Some;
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
    /// # Errors
    /// [`Error::Shape`] if the shapes do not fit, and [`Error::Limit`] for a size past 256.
    pub fn attention(&self, key: &Self, value: &Self, options: AttentionOptions<T>) -> Result<Self> {
        let four = |x: &Self, name| {
            x.expect_device(OP, name, self.device())?;
            match x.rank() {
                rank @ 2..=4 if rank == self.rank() => x.reshaped(OP, [&[1, 1][rank - 2..], x.shape()].concat()),
                _ => Err(Error::shape(OP, name, "2 to 4 axes, as many as the query", x.shape())),
            }
        };
        let inputs = [four(self, "query")?, four(key, "key")?, four(value, "value")?];
        value.expect_shape(OP, "value", key.shape())?;
        let ([batch, heads, queries, size], [key_batch, groups, keys, key_size]) =
            (sizes(&inputs[0]), sizes(&inputs[1]));
        if (key_batch, key_size) != (batch, size) || groups == 0 || heads % groups != 0 {
            return Err(Error::shape(
                OP,
                "key",
                format_args!("a batch of {batch}, a divisor of {heads} heads and size {size}"),
                key.shape(),
            ));
        }
        if size > MAX_HEAD {
            return Err(Error::Limit { op: OP, what: "elements in a head", limit: MAX_HEAD as u64, got: size as u128 });
        }
        let problem = Problem {
            batch,
            heads,
            groups,
            queries,
            keys,
            size,
            scale: options.scale.unwrap_or((size.max(1) as f32).sqrt().recip()),
            causal: options.causal,
            dropout: options.dropout.map_or(0.0, |(p, _)| p),
        };
        if !(0.0..=1.0).contains(&problem.dropout) {
            return Err(Error::argument(OP, "dropout", "a probability", problem.dropout));
        }
        let mask = options.mask.map(|mask| problem.per_score("mask", mask)).transpose()?;
        let bias = options.bias.map(|bias| problem.per_score("bias", bias)).transpose()?;
        let [q, k, v] = [lines(OP, &inputs[0])?, lines(OP, &inputs[1])?, lines(OP, &inputs[2])?];
        let draw = options.dropout.filter(|&(p, _)| p > 0.0).map(|(_, rng)| rng.draw(OP)).transpose()?;
        let extras = Extras { mask: mask.as_ref(), bias: bias.as_ref(), draw: draw.as_ref() };
        let (y, norms) = problem.forward([&q, &k, &v], extras)?;

        let saved = [&q, &k, &v, &y].map(Self::save);
        let (mask, saved_bias) = (mask.as_ref().map(Tensor::save), bias.as_ref().map(Self::save));
        let tracked = [Some(&inputs[0]), Some(&inputs[1]), Some(&inputs[2]), bias.as_ref()];
        let y = y.with_gradient(OP, tracked, move |dy, needs| {
            let [q, k, v, y] = saved.each_ref().map(|saved| saved.get(OP));
            let extras = Extras {
                mask: mask.as_ref().map(|mask| mask.get(OP)).transpose()?,
                bias: saved_bias.as_ref().map(|bias| bias.get(OP)).transpose()?,
                draw: draw.as_ref(),
            };
            problem.backward([q?, k?, v?, y?, &lines(BACKWARD, &dy)?], extras, &norms, needs)
        });
        y.reshaped(OP, self.shape())
    }
}
