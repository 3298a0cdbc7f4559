//! Views: other layouts over the same elements. None launches a kernel on the way forward.

use std::fmt::Debug;
use std::ops::{Bound, RangeBounds};

use super::memory_order::MemoryOrder;
use crate::tensor::{Dims, Direction, Layout};
use crate::{Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// The same elements in another shape: a view where strides allow it, and otherwise a copy.
    /// One size may be -1, and is then inferred.
    ///
    /// # Errors
    /// [`Error::Shape`] unless the shape holds exactly as many elements.
    pub fn reshape<I: TryInto<isize> + Copy + Debug>(&self, shape: impl AsRef<[I]>) -> Result<Self> {
        let asked = shape.as_ref();
        let mismatch =
            || Error::shape("reshape", "input", format_args!("elements to fill {asked:?} exactly"), self.shape());
        let sizes = sizes("reshape", asked)?;
        let known =
            sizes.iter().flatten().try_fold(1usize, |count, &size| count.checked_mul(size)).ok_or_else(mismatch)?;
        let inferred = match sizes.iter().filter(|size| size.is_none()).count() {
            0 => 1,
            1 => self.numel().checked_div(known).ok_or_else(mismatch)?,
            _ => return Err(Error::argument("reshape", "shape", "sizes with at most one -1", asked)),
        };
        if known * inferred != self.numel() {
            return Err(mismatch());
        }
        self.reshaped("reshape", sizes.iter().map(|size| size.unwrap_or(inferred)).collect::<Dims>())
    }

    /// [`Self::reshape`] to a shape that is known to fit.
    pub(crate) fn reshaped(&self, op: &'static str, shape: impl AsRef<[usize]>) -> Result<Self> {
        if self.shape() == shape.as_ref() {
            return Ok(self.clone());
        }
        let target = Layout::contiguous(op, shape.as_ref())?;
        let old = Dims::from(self.shape());
        assert_eq!(target.numel(), self.numel());
        let y = match self.layout().viewed_as(target) {
            Some(layout) => self.with_layout(layout),
            None => self.untracked_copy::<T>(op)?.with_layout(target),
        };
        Ok(y.with_higher_gradient(op, [Some(self)], move |dy, _, _| Ok([Some(dy.reshaped(op, &old)?)])))
    }

    /// Merges the axes from `start` to `end`, both included, into one.
    pub fn flatten(&self, start: isize, end: isize) -> Result<Self> {
        if self.rank() == 0 {
            return self.reshaped("flatten", [1])?.flatten(start, end);
        }
        let first = self.axis("flatten", start)?;
        let last = self.axis("flatten", end)?;
        let shape = self.shape();
        if first > last {
            return Err(Error::argument("flatten", "start", format_args!("no later than axis {end}"), start));
        }
        self.reshaped(
            "flatten",
            [&shape[..first], &[shape[first..=last].iter().product()], &shape[last + 1..]].concat(),
        )
    }

    /// Removes `axis` if its size is 1.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        if let Some(x) = self.scalar_as_vector(axis) {
            return x.squeeze(0);
        }
        let axis = self.axis("squeeze", axis)?;
        let mut shape = Dims::from(self.shape());
        if shape[axis] == 1 {
            shape.remove(axis);
        }
        self.reshaped("squeeze", shape)
    }

    /// Inserts an axis of size 1, which is `axis` of the result.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        self.unsqueezed("unsqueeze", axis)
    }

    pub(crate) fn unsqueezed(&self, op: &'static str, axis: isize) -> Result<Self> {
        let mut shape = Dims::from(self.shape());
        shape.insert(crate::tensor::axis(op, axis, self.rank() + 1)?, 1);
        self.reshaped(op, shape)
    }

    /// Reorders the axes: axis `i` of the result is `axes[i]` of this tensor.
    pub fn permute(&self, axes: impl AsRef<[isize]>) -> Result<Self> {
        let order: Dims = axes.as_ref().iter().map(|&axis| self.axis("permute", axis)).collect::<Result<_>>()?;
        if order.len() != self.rank() || !(0..self.rank()).all(|axis| order.contains(&axis)) {
            return Err(Error::argument(
                "permute",
                "axes",
                format_args!("each of {} axes once", self.rank()),
                axes.as_ref(),
            ));
        }
        Ok(self.permuted(&order))
    }

    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        let mut back = Dims::from(order);
        order.iter().enumerate().for_each(|(axis, &from)| back[from] = axis);
        let y = self.with_layout(self.layout().permuted(order));
        y.with_higher_gradient("permute", [Some(self)], move |dy, _, _| Ok([Some(dy.permuted(&back))]))
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: isize, b: isize) -> Result<Self> {
        if let Some(x) = self.scalar_as_vector(a) {
            return x.transpose(0, b)?.squeeze(0);
        }
        Ok(self.transposed(self.axis("transpose", a)?, self.axis("transpose", b)?))
    }

    pub(crate) fn transposed(&self, a: usize, b: usize) -> Self {
        let y = self.with_layout(self.layout().transposed(a, b));
        y.with_higher_gradient("transpose", [Some(self)], move |dy, _, _| Ok([Some(dy.transposed(a, b))]))
    }

    /// Repeats axes of size 1, and adds leading axes, without a copy. A size of -1 keeps that axis as it is.
    pub fn expand<I: TryInto<isize> + Copy + Debug>(&self, shape: impl AsRef<[I]>) -> Result<Self> {
        let sizes = sizes("expand", shape.as_ref())?;
        let own = |axis: usize| self.shape().get((axis + self.rank()).checked_sub(sizes.len())?).copied();
        let full: Option<Dims> = sizes.iter().enumerate().map(|(axis, size)| size.or_else(|| own(axis))).collect();
        let full =
            full.ok_or_else(|| Error::argument("expand", "shape", "-1 only on existing axes", shape.as_ref()))?;
        let old = Dims::from(self.shape());
        let y = self.untracked_broadcast("expand", "input", &full)?;
        Ok(y.with_higher_gradient("expand", [Some(self)], move |dy, _, _| {
            Ok([Some(dy.sum_to("expand backward", &old)?)])
        }))
    }

    /// An untracked view of the given shape.
    pub(crate) fn untracked_broadcast(
        &self,
        op: &'static str,
        argument: &'static str,
        shape: &[usize],
    ) -> Result<Self> {
        match self.shape() == shape {
            true => Ok(self.detach()),
            false => Ok(self.with_layout(self.layout().expanded(op, argument, shape)?)),
        }
    }

    /// The `len` indices of `axis` from `start`.
    ///
    /// # Errors
    /// [`Error::Shape`] if they pass the end of the axis.
    pub fn narrow(&self, axis: isize, start: usize, len: usize) -> Result<Self> {
        let at = self.axis("narrow", axis)?;
        if start.checked_add(len).is_none_or(|end| end > self.shape()[at]) {
            return Err(Error::shape(
                "narrow",
                "input",
                format_args!("{start} + {len} indices on axis {axis}"),
                self.shape(),
            ));
        }
        Ok(self.sliced("narrow", at, start, len, 1))
    }

    /// Every `step`th index of `axis` in `range`. As in Python, a negative bound counts from the end, and
    /// bounds are clipped to the axis.
    pub fn slice(&self, axis: isize, range: impl RangeBounds<isize>, step: usize) -> Result<Self> {
        let (axis, start, len) = self.slice_bounds("slice", axis, range, step)?;
        Ok(self.sliced("slice", axis, start, len, step))
    }

    /// The axis, the first index and the number of indices that [`Self::slice`] takes.
    pub(super) fn slice_bounds(
        &self,
        op: &'static str,
        axis: isize,
        range: impl RangeBounds<isize>,
        step: usize,
    ) -> Result<(usize, usize, usize)> {
        let axis = self.axis(op, axis)?;
        if step == 0 {
            return Err(Error::argument(op, "step", "at least 1", step));
        }
        let size = self.shape()[axis] as isize;
        let place =
            |index: isize, past| (if index < 0 { index + size } else { index }).saturating_add(past).clamp(0, size);
        let bound = |bound: Bound<&isize>, included, unbounded| match bound {
            Bound::Included(&index) => place(index, included),
            Bound::Excluded(&index) => place(index, 1 - included),
            Bound::Unbounded => unbounded,
        };
        let (start, end) = (bound(range.start_bound(), 0, 0) as usize, bound(range.end_bound(), 1, size) as usize);
        Ok((axis, start, end.saturating_sub(start).div_ceil(step)))
    }

    pub(crate) fn sliced(&self, op: &'static str, axis: usize, start: usize, len: usize, step: usize) -> Self {
        if len == self.shape()[axis] {
            return self.clone();
        }
        // The gradient lies as this does, like the others that it is added to.
        let order = self.records().then(|| MemoryOrder::of(self.layout())).flatten();
        let whole = order.as_ref().map_or(self.shape().into(), |order| order.sizes(self.shape()));
        let y = self.with_layout(self.layout().sliced(axis, start, len, step));
        y.with_linear_gradient(op, self, move |x, direction| {
            if direction == Direction::Forward {
                return Ok(x.sliced(op, axis, start, len, step));
            }
            let dx = Self::zeros(x.device(), &whole)?;
            let dx = order.as_ref().map_or(dx.clone(), |order| order.logical(&dx));
            dx.sliced(op, axis, start, len, step).assign(op, x).map(|()| dx)
        })
    }
}

/// `None` stands for -1.
fn sizes<I: TryInto<isize> + Copy + Debug>(op: &'static str, shape: &[I]) -> Result<Vec<Option<usize>>> {
    let size = |&size: &I| match size.try_into() {
        Ok(size @ -1..) => Ok(usize::try_from(size).ok()),
        _ => Err(Error::argument(op, "shape", "sizes or -1", shape)),
    };
    shape.iter().map(size).collect()
}
