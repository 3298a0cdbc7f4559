//! Linear interpolation.

use super::memory_order::MemoryOrder;
use super::operand::{Operand, Right};
use super::strided::{Operands, Walk};
use crate::tensor::Saved;
use crate::{Float, Result, Tensor, kernels};

const OP: &str = "lerp";
const BACKWARD: &str = "lerp backward";

impl<T: Float> Tensor<T> {
    /// self + weight · (end − self), all three broadcast. Weights of 0 and 1 give the two ends exactly.
    pub fn lerp(&self, end: &Self, weight: impl Operand<T>) -> Result<Self> {
        self.interpolated(end, weight.right())
    }

    fn interpolated(&self, end: &Self, weight: Right<T>) -> Result<Self> {
        if let Some(order) = MemoryOrder::of_operands([Some(self.layout()), Some(end.layout()), weight.layout()]) {
            let (start, end) = (order.stored(self)?, order.stored(end)?);
            return order.with(weight, |weight| Ok(order.logical(&start.interpolated(&end, weight)?)));
        }
        end.expect_device(OP, "end", self.device())?;
        weight.tensor().map_or(Ok(()), |weight| weight.expect_device(OP, "weight", self.device()))?;
        let y = self.towards(OP, Some(end), weight)?;

        let shapes = [Right::Tensor(self), Right::Tensor(end), weight].map(Right::shape);
        let scalar = weight.scalar();
        let weights = weight.tensor().map(Self::save);
        let ends = weight.tensor().is_some_and(Self::records).then(|| (self.save(), end.save()));
        Ok(y.with_higher_gradient(OP, [Some(self), Some(end), weight.tensor()], move |dy, needs, tape| {
            let weights = weights.as_ref().map(|weights| weights.get(OP).map(|w| tape.input(2, w))).transpose()?;
            let weight = weights.as_ref().map_or(Right::Scalar(scalar), Right::Tensor);
            let scaled = || weights.as_ref().map_or_else(|| dy.mul(scalar), |weights| dy.mul(weights));
            let rest = || if tape.records() { dy.sub(scaled()?) } else { dy.towards(BACKWARD, None, weight) };
            let span = |(a, b): &(Saved<T>, Saved<T>)| tape.input(1, b.get(OP)?).sub(tape.input(0, a.get(OP)?));
            let ends = ends.as_ref().filter(|_| needs[2]);
            Ok([
                needs[0].then(|| rest()?.sum_to(BACKWARD, &shapes[0])).transpose()?,
                needs[1].then(|| scaled()?.sum_to(BACKWARD, &shapes[1])).transpose()?,
                ends.map(|ends| dy.mul(span(ends)?)?.sum_to(BACKWARD, &shapes[2])).transpose()?,
            ])
        }))
    }

    /// The untracked result. No `end` stands for 0.
    fn towards(&self, op: &'static str, end: Option<&Self>, weight: Right<T>) -> Result<Self> {
        let shape = end.map_or(Right::Scalar(0.0), Right::Tensor).joined(op, "end", self.shape())?;
        let shape = weight.joined(op, "weight", &shape)?;
        Operands::map(
            op,
            &shape,
            [Some(self), end, weight.tensor()],
            |Operands { first: a, all: [_, b, w], walk }, y| {
                let Walk { shape, strides: [a_strides, b_strides, w_strides], dense } = walk;
                let weight = weight.scalar() as f32;
                kernels::Lerp { a, b, w, y, shape, a_strides, b_strides, w_strides, weight, dense }.launch_as(op)
            },
        )
    }
}
