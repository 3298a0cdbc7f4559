//! Picking, moving and rotating axes, and copies.

use super::Axes;
use crate::tensor::Dims;
use crate::{Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// This tensor as a vector, if it has no axes and `axis` is 0 or -1. PyTorch lets an op along an axis take that.
    pub(crate) fn scalar_as_vector(&self, axis: isize) -> Option<Self> {
        (self.rank() == 0 && matches!(axis, 0 | -1)).then(|| self.unsqueeze(0).expect("a scalar has room for an axis"))
    }

    /// A view of one `index` of `axis`, without that axis. A negative index counts from the end.
    pub fn select(&self, axis: isize, index: isize) -> Result<Self> {
        const OP: &str = "select";
        let at = self.axis(OP, axis)?;
        let size = self.shape()[at];
        let outside = |_| Error::argument(OP, "index", format_args!("an index of an axis of {size}"), index);
        self.sliced(OP, at, crate::tensor::axis(OP, index, size).map_err(outside)?, 1, 1).squeeze(axis)
    }

    /// A view of each index of `axis`, without that axis.
    pub fn unbind(&self, axis: isize) -> Result<Vec<Self>> {
        let size = self.shape()[self.axis("unbind", axis)?];
        self.split(vec![1; size], axis)?.iter().map(|slice| slice.squeeze(axis)).collect()
    }

    /// A view with the axis `source` at `destination`, and the others in their order.
    pub fn movedim(&self, source: isize, destination: isize) -> Result<Self> {
        if let Some(x) = self.scalar_as_vector(source) {
            return x.movedim(0, destination)?.squeeze(0);
        }
        let source = self.axis("movedim", source)?;
        let mut order: Dims = (0..self.rank()).filter(|&axis| axis != source).collect();
        order.insert(self.axis("movedim", destination)?, source);
        Ok(self.permuted(&order))
    }

    /// A copy with the elements of each of `axes` moved on by its entry of `shifts`. Those that pass the end come first.
    pub fn roll(&self, shifts: impl AsRef<[isize]>, axes: impl Axes) -> Result<Self> {
        const OP: &str = "roll";
        let shifts = shifts.as_ref();
        let axes = axes.listed().map_or_else(|| (0..self.rank() as isize).collect(), <[_]>::to_vec);
        if shifts.len() != axes.len() || axes.is_empty() {
            return Err(Error::argument(OP, "shifts", format_args!("one or more, one for each of {axes:?}"), shifts));
        }
        shifts.iter().zip(axes).try_fold(self.clone(), |x, (shift, axis)| {
            let size = x.shape()[x.axis(OP, axis)?];
            let shift = shift.rem_euclid(size.max(1) as isize) as usize;
            let parts = x.split([size - shift, shift], axis)?;
            Self::concat(&[&parts[1], &parts[0]], axis)
        })
    }

    /// A contiguous copy with storage of its own, through which the gradient passes: `torch.clone`.
    pub fn deep_clone(&self) -> Result<Self> {
        const OP: &str = "deep_clone";
        Ok(self.untracked_copy::<T>(OP)?.with_higher_gradient(OP, [Some(self)], |dy, _, _| Ok([Some(dy)])))
    }

    /// Circular padding by `amounts`, which are pairs from the last axis on.
    pub(super) fn wrapped(&self, op: &'static str, amounts: &[isize]) -> Result<Self> {
        if amounts.is_empty() {
            return self.deep_clone();
        }
        (0..self.rank()).rev().zip(amounts.chunks(2)).try_fold(self.clone(), |x, (axis, pair)| {
            let [cut, cut_after] = [pair[0], pair[1]].map(|amount| amount.min(0).unsigned_abs());
            let [before, after] = [pair[0], pair[1]].map(|amount| amount.max(0).unsigned_abs());
            let kept =
                x.shape()[axis].checked_sub(cut.saturating_add(cut_after)).filter(|&kept| before.max(after) <= kept);
            let short = || {
                Error::shape(op, "input", format_args!("enough on axis {axis} for Circular by {pair:?}"), self.shape())
            };
            let kept = kept.ok_or_else(short)?;
            let parts = [(kept - before, before), (0, kept), (0, after)];
            Self::concat(&parts.map(|(start, len)| x.sliced(op, axis, cut + start, len, 1)), axis as isize)
        })
    }
}
