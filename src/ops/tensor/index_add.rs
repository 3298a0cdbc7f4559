//! Adding slices at the indices that a vector lists: the adjoint of `index_select`.

use super::places::{Negative, Places};
use crate::kernels::Merge;
use crate::tensor::Dims;
use crate::{Error, Index, Number, Result, Tensor};

impl<T: Number> Tensor<T> {
    /// A copy with slice `i` of `source` along `axis` added to slice `index[i]`. Repeated indices add up, in `f32` for
    /// halves, with the same bits on every run.
    ///
    /// # Errors
    /// An index that is negative or past the axis gives [`Error::Index`] when the result is read.
    pub fn index_add<I: Index>(&self, axis: isize, index: &Tensor<I>, source: &Self) -> Result<Self> {
        const OP: &str = "index_add";
        self.merged_along(OP, self.axis(OP, axis)?, index, source, Merge::Sum, true)
    }

    pub(crate) fn merged_along<I: Index>(
        &self,
        op: &'static str,
        axis: usize,
        index: &Tensor<I>,
        source: &Self,
        merge: Merge,
        include_self: bool,
    ) -> Result<Self> {
        if index.rank() != 1 {
            return Err(Error::shape(op, "index", "one axis", index.shape()));
        }
        let mut shape = Dims::from(self.shape());
        shape[axis] = index.numel();
        source.expect_shape(op, "source", &shape)?;
        source.expect_device(op, "source", self.device())?;
        index.expect_device(op, "index", self.device())?;
        // With the axis first, only the indices are sorted, and not a place for each element.
        let places = Places::locate(op, &[self.shape()[axis]], index.shape(), &[(0, index)], Negative::Refused)?;
        let y = self.transposed(0, axis).merged(op, op, places, &source.transposed(0, axis), merge, include_self)?;
        Ok(y.transposed(0, axis))
    }
}
