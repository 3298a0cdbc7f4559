//! Choosing between two operands by a mask.

use super::memory_order::MemoryOrder;
use super::operand::{Operand, Right, bits};
use super::strided::Walk;
use crate::{Element, Result, Tensor, kernels};

impl Tensor<bool> {
    /// `on_true` where this is true and `on_false` elsewhere, all three broadcast, as in `torch.where`.
    pub fn where_cond<T: Element>(&self, on_true: impl Operand<T>, on_false: impl Operand<T>) -> Result<Tensor<T>> {
        self.choose("where_cond", on_true.right(), on_false.right())
    }

    pub(crate) fn choose<T: Element>(&self, op: &'static str, a: Right<T>, b: Right<T>) -> Result<Tensor<T>> {
        if let Some(order) = MemoryOrder::of_operands([a.layout(), b.layout(), Some(self.layout())]) {
            let mask = order.stored(self)?;
            return order.with(a, |a| order.with(b, |b| Ok(order.logical(&mask.choose(op, a, b)?))));
        }
        let y = self.chosen(op, a, b)?;
        let mask = self.save();
        let shapes = [a.shape(), b.shape()];
        Ok(y.with_higher_gradient(op, [a.tensor(), b.tensor()], move |dy, needs, _| {
            let mask = mask.get(op)?;
            let dy = Right::Tensor(&dy);
            let zero = Right::Scalar(0.0);
            Ok([
                needs[0].then(|| mask.choose(op, dy, zero)?.sum_to(op, &shapes[0])).transpose()?,
                needs[1].then(|| mask.choose(op, zero, dy)?.sum_to(op, &shapes[1])).transpose()?,
            ])
        }))
    }

    fn chosen<T: Element>(&self, op: &'static str, a: Right<T>, b: Right<T>) -> Result<Tensor<T>> {
        let scalar = |argument, operand: Right<T>| {
            operand.tensor().map_or(Ok(()), |tensor| tensor.expect_device(op, argument, self.device()))?;
            operand.element(op, argument)
        };
        let (a_scalar, b_scalar) = (scalar("on_true", a)?, scalar("on_false", b)?);
        if Tensor::<T>::IS_INT64 {
            return Tensor::by_halves(op, |half| {
                let [a, b] = [a, b].map(|side| side.tensor().map(|x| half.of(x)));
                let [a, b] = [(&a, a_scalar), (&b, b_scalar)]
                    .map(|(x, scalar)| x.as_ref().map_or(Right::Scalar(half.of_value(scalar).into()), Right::Tensor));
                self.chosen(op, a, b)
            });
        }
        let (a_scalar, b_scalar) = (bits(a_scalar), bits(b_scalar));
        let shape = b.joined(op, "on_false", &a.joined(op, "on_true", self.shape())?)?;
        Tensor::piecewise(op, self.device(), &shape, |piece, y| {
            let part = |operand: Right<T>| operand.tensor().map(|x| piece.of(x)).transpose();
            let mut mask = piece.of(self)?;
            let mut sides = [part(a)?, part(b)?];
            let Walk { shape, strides: [mask_strides, a_strides, b_strides], dense } = loop {
                let [a, b] = sides.each_ref().map(|x| x.as_ref().map_or(mask.strides(), Tensor::strides));
                if let Some(walk) = Walk::new(y.shape(), [mask.strides(), a, b]) {
                    break walk;
                }
                // Too many axes for the kernel, so the operands are made one.
                mask = mask.untracked_contiguous(op)?;
                for x in sides.iter_mut().flatten() {
                    *x = x.untracked_contiguous(op)?;
                }
            };
            let mask = &mask;
            let [a, b] = sides.each_ref().map(Option::as_ref);
            kernels::Select { mask, a, b, y, shape, mask_strides, a_strides, b_strides, a_scalar, b_scalar, dense }
                .launch_as(op)
        })
    }
}

impl<T: Element> Tensor<T> {
    /// A copy with `value` where `mask` is true. Both broadcast to this tensor's shape.
    pub fn masked_fill(&self, mask: &Tensor<bool>, value: impl Operand<T>) -> Result<Self> {
        const OP: &str = "masked_fill";
        mask.expect_device(OP, "mask", self.device())?;
        value.right().element(OP, "value")?;
        if let Some(value) = value.right().tensor() {
            value.expect_device(OP, "value", self.device())?;
            value.untracked_broadcast(OP, "value", self.shape())?;
        }
        mask.untracked_broadcast(OP, "mask", self.shape())?.choose(OP, value.right(), Right::Tensor(self))
    }
}
