//! Counting indices: by value, and those out of range.

use super::operand::Right;
use super::places::{Negative, Places};
use super::segments::{Base, Segments};
use crate::kernels::{Merge, Operator};
use crate::{Error, Index, Number, Result, Tensor};

impl<I: Index> Tensor<I> {
    /// For each value from 0 to the greatest in this vector, and at least `min_len` of them, the sum of the `weights` at
    /// which it occurs. Without weights, as in `ids.bincount::<i32>(None, 0)`, it counts.
    ///
    /// It waits for the device to learn the length, so a capture takes [`bincount_static`](Self::bincount_static).
    ///
    /// # Errors
    /// A negative value gives [`Error::Index`] when the result is read.
    pub fn bincount<W: Number>(&self, weights: Option<&Tensor<W>>, min_len: usize) -> Result<Tensor<W>> {
        const OP: &str = "bincount";
        self.expect_weights(OP, weights)?;
        let greatest = match self.index_words(OP)? {
            _ if self.numel() == 0 => -1,
            (words, true) => i64::from(words.reinterpret::<i32>().max(..)?.read(OP)?[0]),
            (words, false) => i64::from(words.max(..)?.read(OP)?[0]),
        };
        self.binned(OP, weights, min_len.max((greatest + 1).max(0) as usize))
    }

    /// As [`bincount`](Self::bincount) with exactly `bins` values. It does not wait.
    ///
    /// # Errors
    /// A value outside `0..bins` gives [`Error::Index`] when the result is read.
    pub fn bincount_static<W: Number>(&self, weights: Option<&Tensor<W>>, bins: usize) -> Result<Tensor<W>> {
        self.expect_weights("bincount_static", weights)?;
        self.binned("bincount_static", weights, bins)
    }

    /// How many of these indices lie outside `0..size`, as a tensor without axes. They cause no error.
    pub fn validate_indices(&self, size: usize) -> Result<Tensor<i32>> {
        const OP: &str = "validate_indices";
        if Self::IS_INT64 {
            let last = i64::try_from(size).map_or(i64::MAX, |size| size - 1);
            return self.lt(0)?.logical_or(&self.gt(last)?)?.count_true(OP);
        }
        let (words, signed) = self.index_words(OP)?;
        // As words, negative indices are those from 2³¹.
        match u32::try_from(if signed { size.min(1 << 31) } else { size }) {
            Ok(end) => {
                let outside =
                    words.minimum(end)?.untracked_binary(OP, Operator::Matches, Right::Scalar(end.into()), None)?;
                outside.reinterpret::<i32>().sum(..)
            }
            Err(_) => Tensor::filled(OP, self.device(), &[], 0),
        }
    }

    fn expect_weights<W: Number>(&self, op: &'static str, weights: Option<&Tensor<W>>) -> Result<()> {
        if self.rank() != 1 {
            return Err(Error::shape(op, "input", "one axis", self.shape()));
        }
        weights.map_or(Ok(()), |weights| {
            weights.expect_shape(op, "weights", self.shape())?;
            weights.expect_device(op, "weights", self.device())
        })
    }

    fn binned<W: Number>(&self, op: &'static str, weights: Option<&Tensor<W>>, bins: usize) -> Result<Tensor<W>> {
        if Tensor::<W>::IS_BYTE {
            let weights = weights.map(|weights| weights.untracked_copy::<i32>(op)).transpose()?;
            return self.binned(op, weights.as_ref(), bins)?.fitted(op);
        }
        if Tensor::<W>::IS_INT64 {
            let Some(weights) = weights else { return self.binned::<i32>(op, None, bins)?.untracked_copy(op) };
            let places = Places::locate(op, &[bins], self.shape(), &[(0, self)], Negative::Refused)?;
            return Ok(Segments::new(op, &places)?.exact_sums(op, &weights.reinterpret())?.reinterpret());
        }
        let zeros = Tensor::filled(op, self.device(), &[bins], W::default())?;
        let ones = || Tensor::filled(op, self.device(), self.shape(), W::nearest(1.0));
        let can_overflow = weights.is_some() && !W::DTYPE.is_float();
        let weights = weights.cloned().map_or_else(ones, Ok)?;
        let places = Places::locate(op, &[bins], self.shape(), &[(0, self)], Negative::Refused)?;
        if can_overflow {
            let segments = Segments::new(op, &places)?;
            let merged = |merge| segments.merge(op, merge, &weights, Base::Tensor(&zeros, true));
            return merged(Merge::Sum)?.confirmed(op, &merged(Merge::Residue)?);
        }
        zeros.merged(op, "bincount backward", places, &weights, Merge::Sum, true)
    }
}
