//! Joining tensors along an axis, and splitting one. Each is the other's gradient.

use std::borrow::Borrow;

use super::memory_order::MemoryOrder;
use crate::tensor::Dims;
use crate::{Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// Joins tensors along `axis`, in one dispatch however many there are. If all are permuted alike, so is the result.
    ///
    /// # Errors
    /// [`Error::Shape`] unless they agree on all other axes, and [`Error::Argument`] if there are none.
    pub fn concat(tensors: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        let tensors: Vec<&Self> = tensors.iter().map(Borrow::borrow).collect();
        let Some((order, axis)) = shared_order(&tensors, axis) else {
            return Self::concat_as("concat", &tensors, axis);
        };
        let stored: Vec<_> = tensors.iter().map(|x| order.stored(x)).collect::<Result<_>>()?;
        Ok(order.logical(&Self::concat_as("concat", &stored.iter().collect::<Vec<_>>(), order.place(axis) as isize)?))
    }

    /// Joins tensors of one shape along a new axis.
    pub fn stack(tensors: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        let layer = |tensor: &Self| {
            tensor.expect_shape("stack", "tensors", tensors[0].borrow().shape())?;
            tensor.unsqueezed("stack", axis)
        };
        let layers: Vec<Self> = tensors.iter().map(|tensor| layer(tensor.borrow())).collect::<Result<_>>()?;
        Self::concat_as("stack", &layers.iter().collect::<Vec<_>>(), axis)
    }

    /// Views of the given sizes, one after another along `axis`.
    ///
    /// # Errors
    /// [`Error::Shape`] unless the sizes add up to that of the axis.
    pub fn split(&self, sizes: impl AsRef<[usize]>, axis: isize) -> Result<Vec<Self>> {
        let sizes = sizes.as_ref();
        let at = self.axis("split", axis)?;
        if sizes.iter().try_fold(0usize, |sum, &size| sum.checked_add(size)) != Some(self.shape()[at]) {
            return Err(Error::shape(
                "split",
                "input",
                format_args!("the sum of {sizes:?} on axis {axis}"),
                self.shape(),
            ));
        }
        let device = self.device().clone();
        let whole = Dims::from(self.shape());
        let sizes = sizes.to_vec();
        Ok(Self::with_higher_gradients(self.pieces(at, &sizes), "split", [Some(self)], move |dy| {
            let or_zeros = |(dy, size): (Option<Self>, usize)| {
                let mut shape = whole.clone();
                shape[at] = size;
                dy.map_or_else(|| Self::zeros(&device, [])?.untracked_broadcast("split", "input", &shape), Ok)
            };
            let dy: Vec<Self> = dy.into_iter().zip(sizes.iter().copied()).map(or_zeros).collect::<Result<_>>()?;
            Ok(vec![Some(Self::concat_as("split backward", &dy.iter().collect::<Vec<_>>(), axis)?)])
        }))
    }

    /// At most `chunks` views along `axis`, of equal size but for the last.
    pub fn chunk(&self, chunks: usize, axis: isize) -> Result<Vec<Self>> {
        let len = self.shape()[self.axis("chunk", axis)?];
        if chunks == 0 {
            return Err(Error::argument("chunk", "chunks", "at least 1", chunks));
        }
        let size = len.div_ceil(chunks).max(1);
        self.split((0..len.max(1)).step_by(size).map(|start| size.min(len - start)).collect::<Vec<_>>(), axis)
    }

    fn pieces(&self, axis: usize, sizes: &[usize]) -> Vec<Self> {
        let starts = sizes.iter().scan(0, |next, size| Some(std::mem::replace(next, *next + size)));
        starts.zip(sizes).map(|(start, &size)| self.with_layout(self.layout().sliced(axis, start, size, 1))).collect()
    }

    pub(crate) fn concat_as(op: &'static str, tensors: &[&Self], axis: isize) -> Result<Self> {
        if Self::IS_INT64 {
            return Self::by_halves(op, |half| {
                let halves: Vec<_> = tensors.iter().map(|x| half.of(x)).collect();
                Tensor::concat_as(op, &halves.iter().collect::<Vec<_>>(), axis)
            });
        }
        let first = tensors.first().ok_or_else(|| Error::argument(op, "tensors", "at least one tensor", 0))?;
        let axis = first.axis(op, axis)?;
        let mut shape = Dims::from(first.shape());
        let mut sizes = Vec::new();
        for tensor in tensors {
            shape[axis] = tensor.shape().get(axis).copied().unwrap_or(shape[axis]);
            tensor.expect_shape(op, "tensors", &shape)?;
            tensor.expect_device(op, "tensors", first.device())?;
            sizes.push(shape[axis]);
        }
        shape[axis] = sizes.iter().sum();
        let y = Self::uninit(op, first.device(), shape)?;
        Self::assign_all(op, tensors.iter().copied().zip(&y.pieces(axis, &sizes)))?;

        let rule = move |dy: Vec<Option<Self>>| {
            let pieces = dy[0].as_ref().map(|dy| dy.split(&sizes, axis as isize)).transpose()?;
            Ok(pieces.into_iter().flatten().map(Some).collect())
        };
        Ok(Self::with_higher_gradients(vec![y], op, tensors.iter().map(|&tensor| Some(tensor)), rule).swap_remove(0))
    }
}

/// The order and the position of `axis`, if the tensors are permuted alike and can be joined.
fn shared_order<T: Element>(tensors: &[&Tensor<T>], axis: isize) -> Option<(MemoryOrder, usize)> {
    let first = tensors.first()?;
    let (order, axis) = (MemoryOrder::of(first.layout())?, first.axis("concat", axis).ok()?);
    let fits = |x: &Tensor<T>| (0..x.rank()).all(|own| own == axis || x.shape()[own] == first.shape()[own]);
    tensors.iter().all(|x| MemoryOrder::of(x.layout()).as_ref() == Some(&order) && fits(x)).then_some((order, axis))
}
