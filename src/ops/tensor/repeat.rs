//! Repeating a tensor, or each of its elements. Equal counts copy an expanded view, which also gives the gradient.

use crate::tensor::{Dims, Layout};
use crate::{Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// A copy tiled `repeats[i]` times along each axis `i`. More repeats than axes add leading axes.
    pub fn repeat(&self, repeats: impl AsRef<[usize]>) -> Result<Self> {
        const OP: &str = "repeat";
        let repeats = repeats.as_ref();
        let Some(added) = repeats.len().checked_sub(self.rank()) else {
            return Err(Error::argument(OP, "repeats", format_args!("at least {} counts", self.rank()), repeats));
        };
        let own: Dims = std::iter::repeat_n(1, added).chain(self.shape().iter().copied()).collect();
        Layout::contiguous(OP, &own.iter().zip(repeats).map(|(size, &n)| size.saturating_mul(n)).collect::<Dims>())?;
        // The smallest counts first keep the copies on the way small.
        let mut axes: Dims = (0..own.len()).filter(|&axis| repeats[axis] != 1).collect();
        axes.sort_by_key(|&axis| repeats[axis]);
        let y =
            axes.into_iter().try_fold(self.reshaped(OP, own)?, |y, axis| y.repeated(OP, axis, axis, repeats[axis]))?;
        y.apart_from(OP, self)
    }

    /// A copy with each index of `axis` repeated `repeats` times in a row.
    pub fn repeat_interleave(&self, repeats: usize, axis: isize) -> Result<Self> {
        const OP: &str = "repeat_interleave";
        let axis = self.axis(OP, axis)?;
        self.repeated(OP, axis, axis + 1, repeats)?.apart_from(OP, self)
    }

    /// As [`repeat_interleave`](Self::repeat_interleave), with a count of its own for each index of `axis`.
    pub fn repeat_each(&self, repeats: impl AsRef<[usize]>, axis: isize) -> Result<Self> {
        const OP: &str = "repeat_each";
        let repeats = repeats.as_ref();
        let along = self.axis(OP, axis)?;
        let mut shape = Dims::from(self.shape());
        if repeats.len() != shape[along] {
            return Err(Error::argument(OP, "repeats", format_args!("{} counts", shape[along]), repeats.len()));
        }
        let total = repeats.iter().fold(0, |total: usize, &count| total.saturating_add(count));
        shape[along] = total;
        Layout::contiguous(OP, &shape)?;
        // A position's source is the number of runs that end at or before it, so the host never lists the positions.
        let ends = repeats.iter().scan(0, |end, &count| {
            *end += count;
            (*end < total).then_some(*end as u32)
        });
        let ends: Vec<u32> = ends.collect();
        let steps = Tensor::from_slice(self.device(), &ends, [ends.len()])?.bincount_static::<u32>(None, total)?;
        self.index_select(axis, &steps.untracked_cumsum(OP, false)?)
    }

    /// Lengthens `axis` by repeating each block of the axes from `block` on.
    fn repeated(&self, op: &'static str, axis: usize, block: usize, repeats: usize) -> Result<Self> {
        let mut shape = Dims::from(self.shape());
        let [outer, inner] = [&shape[..block], &shape[block..]].map(|sizes| sizes.iter().product());
        shape[axis] = shape[axis].saturating_mul(repeats);
        let repeats = if self.numel() == 0 { 1 } else { repeats };
        Layout::contiguous(op, &shape)?;
        self.reshaped(op, [outer, 1, inner])?.expand([outer, repeats, inner])?.reshaped(op, shape)
    }

    /// A copy if this is still a view of `other`, since the result may be written in place.
    fn apart_from(self, op: &'static str, other: &Self) -> Result<Self> {
        if self.is_contiguous() && !self.shares_storage(other) {
            return Ok(self);
        }
        Ok(self.untracked_copy::<T>(op)?.with_higher_gradient(op, [Some(&self)], |dy, _, _| Ok([Some(dy)])))
    }
}
