//! The order in which a permuted tensor's axes lie in memory. An op that runs in that order streams, and its result lies
//! as its input does, as in PyTorch: so the result of a convolution stays channels-last through activations and sums.

use std::cmp::Reverse;

use super::operand::Right;
use crate::tensor::{Dims, Layout, broadcast_shape};
use crate::{Element, Result, Tensor};

/// The axes, the outermost first. It is never row-major order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct MemoryOrder(Dims);

impl MemoryOrder {
    /// Axes of size 1 and repeated ones lie nowhere, so they keep their places.
    pub fn of(layout: &Layout) -> Option<Self> {
        if layout.is_contiguous() {
            return None;
        }
        let (shape, strides) = (layout.shape(), layout.strides());
        let places: Dims = (0..shape.len()).filter(|&axis| shape[axis] > 1 && strides[axis] > 0).collect();
        let (mut sorted, mut order) = (places.clone(), (0..shape.len()).collect::<Dims>());
        sorted.sort_by_key(|&axis| Reverse(strides[axis]));
        places.iter().zip(&sorted).for_each(|(&place, &axis)| order[place] = axis);
        (sorted != places).then_some(Self(order))
    }

    /// For an elementwise op: that of the first operand with the most elements in memory, if it has the result's size.
    pub fn of_operands<const N: usize>(operands: [Option<&Layout>; N]) -> Option<Self> {
        let all = || operands.into_iter().flatten();
        if all().all(Layout::is_contiguous) {
            return None;
        }
        let shape = all().try_fold(Dims::new(), |shape, layout| broadcast_shape(&shape, layout.shape()))?;
        let stored = |layout: &Layout| layout.axes().filter(|axis| axis.1 > 0).map(|axis| axis.0).product::<usize>();
        let leader = all().min_by_key(|layout| Reverse(stored(layout)))?;
        let whole = leader.expanded("", "", &shape).ok()?;
        Self::of(&whole).filter(|_| whole.numel() == leader.numel())
    }

    /// Where `axis` lies.
    pub fn place(&self, axis: usize) -> usize {
        self.0.iter().position(|&own| own == axis).expect("an order has every axis")
    }

    /// `shape` in this order.
    pub fn sizes(&self, shape: &[usize]) -> Dims {
        self.0.iter().map(|&axis| shape[axis]).collect()
    }

    /// A view with its axes in this order. Missing leading axes count as size 1.
    pub fn stored<T: Element>(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let shape: Dims = std::iter::repeat_n(1, self.0.len() - x.rank()).chain(x.shape().iter().copied()).collect();
        Ok(x.reshaped("permute", shape)?.permuted(&self.0))
    }

    /// Undoes [`Self::stored`].
    pub fn logical<T: Element>(&self, x: &Tensor<T>) -> Tensor<T> {
        x.permuted(&(0..self.0.len()).map(|axis| self.place(axis)).collect::<Dims>())
    }

    /// Calls `body` with `operand` in this order.
    pub fn with<T: Element, R>(&self, operand: Right<T>, body: impl FnOnce(Right<T>) -> Result<R>) -> Result<R> {
        match operand.tensor() {
            Some(x) => body(Right::Tensor(&self.stored(x)?)),
            None => body(operand),
        }
    }
}

impl<T: Element> Tensor<T> {
    /// Runs the elementwise `body` in the operands' memory order, unless that is row-major.
    pub(crate) fn in_memory_order<U: Element>(
        &self,
        other: Right<T>,
        body: impl FnOnce(&Self, Right<T>) -> Result<Tensor<U>>,
    ) -> Option<Result<Tensor<U>>> {
        let order = MemoryOrder::of_operands([Some(self.layout()), other.layout()])?;
        Some(order.with(other, |other| Ok(order.logical(&body(&order.stored(self)?, other)?))))
    }
}
