//! Reductions, running sums, merges and sorts of `i64`.

use super::Half;
use crate::kernels::{self, Fold, Int64Op, Merge};
use crate::ops::tensor::places::Places;
use crate::ops::tensor::segments::Segments;
use crate::{Result, Tensor};

/// The elements that a lane folds in one pass.
const FAN: usize = 32;

impl Tensor<i64> {
    /// Folds the middle axis of this contiguous [outer, len, inner]. It gives the results, and for an extreme where each
    /// first occurs. A sum that does not fit is a fault.
    pub(in crate::ops::tensor) fn folded(
        &self,
        op: &'static str,
        fold: Fold,
        [outer, mut len, inner]: [usize; 3],
    ) -> Result<(Self, Tensor<i32>)> {
        let (mut x, mut words) = (self.spanned_words(), 2);
        while words == 2 || len > 1 {
            let parts = len.div_ceil(FAN).max(1);
            let y = Tensor::uninit(op, self.device(), [outer * parts * inner, 3])?;
            kernels::Int64Fold { x: &x, y: &y, outer, len, inner, parts, words, fold }.launch_as(op)?;
            (x, words, len) = (y, 3, parts);
        }
        let word = |at: usize| x.sliced(op, 1, at, 1, 1);
        Ok((Self::by_halves(op, |half| Ok(word(half.0)))?, word(2).reinterpret()))
    }

    /// The running sum of each row, with a fault if it does not fit.
    pub(in crate::ops::tensor) fn running_sum(&self, op: &'static str) -> Result<Self> {
        let low = Half::LOW.of(self).untracked_cumsum(op, false)?;
        let carries = low.lt(Half::LOW.of(self))?.cast::<u32>()?;
        let high = Half::HIGH.of(self).add(carries)?.untracked_cumsum(op, false)?;
        let sums: Self = low.int64_map(op, Int64Op::Join, Some(&high), 0, 0)?;
        sums.int64_map(op, Int64Op::ConfirmStep, Some(self), 0, 0)
    }

    /// The indices of the first `keep` of each row in order: a stable sort by the low words, and then one by the high.
    pub(in crate::ops::tensor) fn order(&self, op: &'static str, descending: bool, keep: usize) -> Result<Tensor<i32>> {
        let last = self.rank() - 1;
        let by_low = Half::LOW.of(self).first_in_order(op, last, descending, self.shape()[last])?.1;
        let high = Half::HIGH.of(self).reinterpret::<i32>().gather(-1, &by_low)?;
        by_low.gather(-1, &high.first_in_order(op, last, descending, keep)?.1)
    }
}

impl Segments {
    /// [`Self::merge`] into `base`, which is not empty.
    pub(in crate::ops::tensor) fn merge_int64(
        &self,
        op: &'static str,
        merge: Merge,
        source: &Tensor<i64>,
        base: &Tensor<i64>,
        with_base: bool,
    ) -> Result<Tensor<i64>> {
        let Self { places, order, starts } = self;
        let (count, rows) = (places.numel(), starts.numel() - 1);
        let width = base.numel() / rows;
        let sorted = Places { words: order.clone(), rows: count }.pick(op, Some(source), None, &[count, width])?;
        let values = &sorted.spanned_words();
        for span in std::iter::successors(Some(1), |span| Some(span * FAN)).take_while(|&span| span < count) {
            let merge = if merge == Merge::Mean { Merge::Sum } else { merge };
            kernels::Int64Segments { places, starts, values, count, rows, width, span, fan: FAN, merge }
                .launch_as(op)?;
        }

        let firsts = starts.sliced(op, 0, 0, rows, 1);
        let members = starts.sliced(op, 0, 1, rows, 1).sub(&firsts)?.reshaped(op, [rows, 1])?;
        let mut merged = Places { words: firsts, rows: count }.pick(op, Some(&sorted), None, &[rows, width])?;
        let own = base.reshaped(op, [rows, width])?;
        if with_base {
            merged = match merge {
                Merge::Prod => merged.mul(&own),
                Merge::Max => merged.maximum(&own),
                Merge::Min => merged.minimum(&own),
                _ => merged.add(&own),
            }?;
        }
        if merge == Merge::Mean {
            merged = merged.floor_divide(members.add(u32::from(with_base))?.maximum(1)?.cast::<i64>()?)?;
        }
        members.gt(0)?.where_cond::<i64>(merged, own)?.reshaped(op, base.shape())
    }

    /// The sum of each row's entries of the vector `source`, with a fault if it does not fit. The halves are summed
    /// apart, where nothing can wrap.
    pub(in crate::ops::tensor) fn exact_sums(&self, op: &'static str, source: &Tensor<i64>) -> Result<Tensor<i64>> {
        let zeros = Tensor::filled(op, source.device(), &[self.starts.numel() - 1], 0)?;
        if zeros.numel() == 0 {
            return Ok(zeros);
        }
        let low = self.merge_int64(op, Merge::Sum, &source.bitwise_and(u32::MAX)?, &zeros, false)?;
        let high = self.merge_int64(op, Merge::Sum, &source.shift_right(32)?, &zeros, false)?;
        let high = high.add(low.shift_right(32)?)?.fitted::<i32>(op)?.reinterpret();
        Half::LOW.of(&low).int64_map(op, Int64Op::Join, Some(&high), 0, 0)
    }
}
