//! An encoder's attention on a batch without its padding.
//!
//! Reference: onnxruntime's PackedAttention, RemovePadding and RestorePadding.

use super::varlen::{VarlenOptions, attend};
use crate::ops::setters;
use crate::ops::tensor::matmul::Gemm;
use crate::{Element, Error, Float, Result, Tensor};

/// Settings for [`Tensor::packed_attention`].
#[derive(Debug, Clone, Copy)]
pub struct PackedAttentionOptions<'a, T: Float> {
    heads: usize,
    hidden_sizes: Option<[usize; 3]>,
    scale: Option<f32>,
    attention_bias: Option<&'a Tensor<T>>,
}

impl<'a, T: Float> PackedAttentionOptions<'a, T> {
    /// The defaults, for this many heads.
    pub fn new(heads: usize) -> Self {
        Self { heads, hidden_sizes: None, scale: None, attention_bias: None }
    }

    setters! {
        /// The widths of the queries, the keys and the values. The first two are equal, and the default is a third each.
        hidden_sizes: [usize; 3] => Some;
        /// The factor on the scores. The default, which 0 also means, is 1 / √(the size of a query's head).
        scale: f32 => Some;
        /// Added to the scaled scores: [batch or 1, heads or 1, padded length, padded length].
        attention_bias: &'a Tensor<T> => Some;
    }
}

/// What [`Tensor::remove_padding`] gives.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Unpadded<T: Element> {
    /// The real tokens, one sequence after another: [tokens, width].
    pub tokens: Tensor<T>,
    /// [batch, padded length]. Read flat, each real token's place in the padded batch, and then the padding's places.
    pub token_offset: Tensor<i32>,
    /// Where each sequence starts, and then the number of tokens.
    pub cumulative: Tensor<i32>,
}

impl<T: Float> Tensor<T> {
    /// Projects these [tokens, width] to queries, keys and values, and lets each token attend to its whole sequence.
    /// The result is [tokens, the values' width]. It has no gradient.
    ///
    /// `weights` is [width, outputs] and `bias` \[outputs\], with all the queries first, then the keys, then the values.
    /// `token_offset` and `cumulative` are as [`remove_padding`](Self::remove_padding) gives them. Of the first, only
    /// the shape matters.
    ///
    /// # Errors
    /// As [`varlen_attention`](Self::varlen_attention), and [`Error::Argument`] for widths that the heads do not divide.
    pub fn packed_attention(
        &self,
        weights: &Self,
        bias: &Self,
        token_offset: &Tensor<i32>,
        cumulative: &Tensor<i32>,
        options: PackedAttentionOptions<T>,
    ) -> Result<Self> {
        const OP: &str = "packed_attention";
        let PackedAttentionOptions { heads, hidden_sizes, scale, attention_bias } = options;
        let &[tokens, width] = self.shape() else { return Err(Error::shape(OP, "input", "2 axes", self.shape())) };
        let &[outputs] = bias.shape() else { return Err(Error::shape(OP, "bias", "1 axis", bias.shape())) };
        weights.expect_shape(OP, "weights", [width, outputs])?;
        let &[batch, longest] = token_offset.shape() else {
            return Err(Error::shape(OP, "token_offset", "2 axes", token_offset.shape()));
        };
        cumulative.expect_shape(OP, "cumulative", [batch + 1])?;
        let inputs = [("input", self), ("weights", weights), ("bias", bias)];
        for (name, tensor) in inputs.into_iter().chain(attention_bias.map(|bias| ("attention_bias", bias))) {
            tensor.expect_device(OP, name, self.device())?;
            tensor.expect_untracked(OP)?;
        }
        let widths @ [keys, _, values] = hidden_sizes.unwrap_or([outputs / 3; 3]);
        if widths[1] != keys || keys.saturating_mul(2).saturating_add(values) != outputs || widths.contains(&0) {
            let expected = format_args!("two equal widths and a third that add up to {outputs}");
            return Err(Error::argument(OP, "hidden_sizes", expected, widths));
        }
        if heads == 0 || keys % heads != 0 || values % heads != 0 {
            return Err(Error::argument(OP, "heads", format_args!("a divisor of {keys} and {values}"), heads));
        }

        let projected = Gemm { bias: Some(&bias.untracked_contiguous(OP)?), ..Gemm::new(OP, self, weights) }.run()?.y;
        // The kernel has one size of head. Zeros add nothing to a score, and their part of the result is dropped.
        let size = keys.max(values) / heads;
        let part = |i: usize| {
            let own =
                projected.sliced(OP, 1, i * keys, widths[i], 1).reshaped(OP, [tokens, heads, widths[i] / heads])?;
            if own.shape()[2] == size { Ok(own) } else { own.zero_padded(OP, 2, size) }
        };
        let scale = scale.filter(|&scale| scale != 0.0).unwrap_or(((keys / heads) as f32).sqrt().recip());
        let inputs = [&part(0)?, &part(1)?, &part(2)?];
        let options = VarlenOptions::default().scale(scale);
        let y = attend(OP, inputs, cumulative, longest, attention_bias, options)?;
        y.sliced(OP, 2, 0, values / heads, 1).reshaped(OP, [tokens, values])
    }
}

impl<T: Element> Tensor<T> {
    /// Packs the first `lengths[i]` tokens of each sequence of this [batch, padded length, width].
    ///
    /// # Errors
    /// [`Error::Argument`] for a length that is 0 or past the padded one.
    pub fn remove_padding(&self, lengths: &[usize]) -> Result<Unpadded<T>> {
        const OP: &str = "remove_padding";
        let (batch, padded, width) = match *self.shape() {
            [batch, padded, width @ (1..)] if batch == lengths.len() => (batch, padded, width),
            _ => {
                return Err(Error::shape(
                    OP,
                    "input",
                    format_args!("shape [{}, length, width]", lengths.len()),
                    self.shape(),
                ));
            }
        };
        if let Some(bad) = lengths.iter().find(|length| !(1..=padded).contains(length)) {
            return Err(Error::argument(OP, "lengths", format_args!("from 1 to {padded}"), bad));
        }
        let rows = || lengths.iter().zip((0..).step_by(padded.max(1)));
        let real = rows().flat_map(|(length, start)| start..start + length);
        let places: Vec<_> = real.chain(rows().flat_map(|(length, start)| start + length..start + padded)).collect();
        let ends = lengths.iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        let upload = |values: &[usize]| {
            let values: Vec<_> = values.iter().map(|&value| value as i64).collect();
            Tensor::<i32>::from_i64(self.device(), &values, [values.len()])
        };
        let places = upload(&places)?;
        let ends = std::iter::once(0).chain(ends).collect::<Vec<_>>();
        Ok(Unpadded {
            tokens: self.reshaped(OP, [batch * padded, width])?.index_select(0, &places.narrow(0, 0, ends[batch])?)?,
            token_offset: places.reshaped(OP, [batch, padded])?,
            cumulative: upload(&ends)?,
        })
    }

    /// Puts these [tokens, width] back in their places of a [batch, padded length, width], with zeros as padding.
    ///
    /// # Errors
    /// A place out of range gives [`Error::Index`] when the result is read.
    pub fn restore_padding(&self, token_offset: &Tensor<i32>) -> Result<Self> {
        const OP: &str = "restore_padding";
        let &[tokens, width] = self.shape() else { return Err(Error::shape(OP, "input", "2 axes", self.shape())) };
        let (batch, padded) = match *token_offset.shape() {
            [batch, padded] if batch * padded >= tokens => (batch, padded),
            _ => {
                return Err(Error::shape(
                    OP,
                    "token_offset",
                    format_args!("2 axes with {tokens} places"),
                    token_offset.shape(),
                ));
            }
        };
        token_offset.expect_device(OP, "token_offset", self.device())?;
        let places = token_offset.reshaped(OP, [batch * padded])?.narrow(0, 0, tokens)?;
        let zeros = Self::zeros(self.device(), [batch * padded, width])?;
        zeros.index_put(&[places], self, false)?.reshaped(OP, [batch, padded, width])
    }
}
