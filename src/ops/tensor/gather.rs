//! Reading the elements or rows that indices name.

use super::places::{Negative, Places};
use super::segments::{Base, Segments};
use crate::kernels::Merge;
use crate::tensor::{Dims, Direction, broadcast_shape};
use crate::{Element, Error, Index, Result, Tensor};

/// # Gathers
///
/// Every index is tested against its axis on the device, in every mode. A bad one gives [`Error::Index`] when
/// the result is read. The gradients are the same on every run, and fast however often an index repeats.
impl<T: Element> Tensor<T> {
    /// The row of this [rows, width] table for each of `ids`, in the shape of `ids` with `width` added.
    ///
    /// # Errors
    /// An id that is negative or past the table gives [`Error::Index`] when the result is read.
    pub fn embedding<I: Index>(&self, ids: &Tensor<I>) -> Result<Self> {
        const OP: &str = "embedding";
        let &[rows, width] = self.shape() else { return Err(Error::shape(OP, "table", "2 axes", self.shape())) };
        ids.expect_device(OP, "ids", self.device())?;
        let places = Places::locate(OP, &[rows], ids.shape(), &[(0, ids)], Negative::Refused)?;
        self.gathered(OP, "embedding backward", places, &[ids.shape(), &[width]].concat())
    }

    /// The slices of `axis` that `index`, a vector or one index, lists. A negative index is out of range.
    pub fn index_select<I: Index>(&self, axis: isize, index: &Tensor<I>) -> Result<Self> {
        const OP: &str = "index_select";
        let axis = self.axis(OP, axis)?;
        let mut shape = Dims::from(self.shape());
        index.expect_device(OP, "index", self.device())?;
        if index.rank() > 1 {
            return Err(Error::shape(OP, "index", "at most one axis", index.shape()));
        }
        shape[axis] = index.numel();
        let places = Places::locate(OP, &self.shape()[..=axis], &shape[..=axis], &[(axis, index)], Negative::Refused)?;
        self.gathered(OP, "index_select backward", places, &shape)
    }

    /// For each element of `index`, the element at the same position, but with that index along `axis`:
    /// `y[i][j] = x[i][index[i][j]]` for axis 1. A negative index is out of range.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `index` has this tensor's rank, and is no longer on any other axis.
    pub fn gather<I: Index>(&self, axis: isize, index: &Tensor<I>) -> Result<Self> {
        const OP: &str = "gather";
        index.expect_device(OP, "index", self.device())?;
        let places = Places::along(OP, self.shape(), self.axis(OP, axis)?, index)?;
        self.gathered(OP, "gather backward", places, index.shape())
    }

    /// ONNX's `GatherND`: the last axis of `indices` holds coordinates on the axes that follow the first `batch_axes`,
    /// which the two tensors share. A negative index counts from the end.
    ///
    /// The result has the other axes of `indices`, and then the axes of this tensor that are left.
    pub fn gather_nd<I: Index>(&self, indices: &Tensor<I>, batch_axes: usize) -> Result<Self> {
        const OP: &str = "gather_nd";
        indices.expect_device(OP, "indices", self.device())?;
        if batch_axes >= self.rank().min(indices.rank()) {
            return Err(Error::argument(OP, "batch_axes", "less than the rank of both tensors", batch_axes));
        }
        let batch = &self.shape()[..batch_axes];
        let last = indices.rank() - 1;
        let most = self.rank() - batch_axes;
        let (entries, depth) = (&indices.shape()[..last], indices.shape()[last]);
        if !entries.starts_with(batch) || !(1..=most).contains(&depth) {
            let expected = format_args!("the first axes {batch:?}, and a last of size 1 to {most}");
            return Err(Error::shape(OP, "indices", expected, indices.shape()));
        }
        let columns = (0..depth).map(|column| indices.sliced(OP, last, column, 1, 1).reshaped(OP, entries));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let (table, rest) = self.shape().split_at(batch_axes + depth);
        let columns: Vec<_> = (batch_axes..).zip(&columns).collect();
        let places = Places::locate(OP, table, entries, &columns, Negative::FromEnd)?;
        self.gathered(OP, "gather_nd backward", places, &[entries, rest].concat())
    }

    /// `x[rows, columns]`: the two broadcast together, and index the first two axes. A negative index counts from the
    /// end.
    pub fn gather_2d<I: Index>(&self, rows: &Tensor<I>, columns: &Tensor<I>) -> Result<Self> {
        const OP: &str = "gather_2d";
        let (places, shape) = self.leading_places(OP, &[rows, columns])?;
        self.gathered(OP, "gather_2d backward", places, &shape)
    }

    /// The places and the shape of `x[indices[0], indices[1], …]`.
    pub(super) fn leading_places<I: Index>(&self, op: &'static str, indices: &[&Tensor<I>]) -> Result<(Places, Dims)> {
        let Some((table, rest)) = self.shape().split_at_checked(indices.len()) else {
            return Err(Error::shape(op, "input", format_args!("at least {} axes", indices.len()), self.shape()));
        };
        let entries = indices.iter().try_fold(Dims::new(), |entries, index| {
            index.expect_device(op, "indices", self.device())?;
            broadcast_shape(&entries, index.shape()).ok_or_else(|| {
                Error::shape(op, "indices", format_args!("a shape that broadcasts with {entries:?}"), index.shape())
            })
        })?;
        let indices: Vec<_> = indices.iter().copied().enumerate().collect();
        let places = Places::locate(op, table, &entries, &indices, Negative::FromEnd)?;
        Ok((places, [&entries, rest].concat().into()))
    }

    pub(crate) fn gathered(
        &self,
        op: &'static str,
        backward: &'static str,
        places: Places,
        shape: &[usize],
    ) -> Result<Self> {
        let y = places.pick(op, Some(self), None, shape)?;
        let whole = Dims::from(self.shape());
        let shape = Dims::from(shape);
        Ok(y.with_linear_gradient(op, self, move |x, direction| match direction {
            Direction::Forward => places.pick(backward, Some(x), None, &shape),
            Direction::Adjoint => Segments::new(backward, &places)?.merge(backward, Merge::Sum, x, Base::Zeros(&whole)),
        }))
    }

    /// Zeros in the rows that have a place, on the tape.
    pub(super) fn without_placed(&self, op: &'static str, places: Places) -> Result<Self> {
        let mask = move |x: &Self, _| places.pick(op, None, Some(x), x.shape());
        Ok(mask(self, Direction::Forward)?.with_linear_gradient(op, self, mask))
    }
}
