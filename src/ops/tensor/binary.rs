//! Arithmetic between a tensor and a tensor or a scalar.

use super::operand::{Operand, Right};
use super::strided::{Operands, Walk};
use crate::kernels::{self, Int64Op, Operator, Side};
use crate::tensor::Dims;
use crate::{DType, Element, Number, Result, Tensor};

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident => $operator:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, other: impl Operand<T>) -> Result<Self> {
            self.zip(stringify!($name), concat!(stringify!($name), " backward"), Operator::$operator, other.right())
        }
    )*};
}

impl<T: Number> Tensor<T> {
    operators! {
        /// The sum.
        add => Add;
        /// The difference.
        sub => Sub;
        /// The product, element by element.
        mul => Mul;
        /// The quotient. Integers truncate, as in Rust, and a divisor of 0 is an error.
        div => Div;
        /// The greater of each pair, or NaN if either is. A tie halves the gradient.
        maximum => Maximum;
        /// The lesser of each pair, or NaN if either is. A tie halves the gradient.
        minimum => Minimum;
        /// The remainder with the sign of the divisor, as in Python. For integers a divisor of 0 is an error.
        remainder => Remainder;
    }

    fn zip(&self, op: &'static str, backward: &'static str, operator: Operator, right: Right<T>) -> Result<Self> {
        if let Some(y) = self.in_memory_order(right, |a, b| a.zip(op, backward, operator, b)) {
            return y;
        }
        let (other, scalar) = (right.tensor(), right.scalar());
        right.element(op, "other")?;
        let y = self.untracked_binary(op, operator, right, None)?;
        if !self.records() && !other.is_some_and(Self::records) {
            return Ok(y);
        }
        let shapes = [Some(self), other].map(|input| Dims::from(input.map_or(&[][..], Self::shape)));
        // A sum's gradient needs neither input, so they are free to go.
        let saved = (!matches!(operator, Operator::Add | Operator::Sub)).then(|| (self.save(), other.map(Self::save)));
        Ok(y.with_higher_gradient(op, [Some(self), other], move |dy, needs, tape| {
            let gradient = |side: Side| {
                let summed = |full: &Self| full.sum_to(backward, &shapes[side as usize]);
                let Some((a, b)) = &saved else {
                    return if (operator, side) == (Operator::Sub, Side::Right) {
                        summed(&dy)?.neg()
                    } else {
                        summed(&dy)
                    };
                };
                let right = b.as_ref().map_or(Ok(Right::Scalar(scalar)), |b| b.get(op).map(Right::Tensor))?;
                if tape.records() {
                    let b = right.tensor().map(|b| tape.input(1, b));
                    let right = b.as_ref().map_or(right, Right::Tensor);
                    return summed(&tape.input(0, a.get(op)?).binary_gradient(backward, operator, right, &dy, side)?);
                }
                summed(&a.get(op)?.untracked_binary(backward, operator, right, Some((&dy, side)))?)
            };
            Ok([
                needs[0].then(|| gradient(Side::Left)).transpose()?,
                needs[1].then(|| gradient(Side::Right)).transpose()?,
            ])
        }))
    }
}

impl<T: Element> Tensor<T> {
    /// An untracked sum, also for the gradient rules of ops that take any type: only floats reach those.
    pub(crate) fn untracked_add(&self, op: &'static str, other: &Self) -> Result<Self> {
        self.untracked_binary(op, Operator::Add, Right::Tensor(other), None)
    }

    /// These integer sums, which may have wrapped, with a fault if any has. See residue.glsl.
    pub(super) fn confirmed(&self, op: &'static str, residues: &Self) -> Result<Self> {
        self.untracked_binary(op, Operator::ConfirmSum, Right::Tensor(residues), None)
    }

    /// The untracked result, or with `gradient` that of one side before its broadcast axes are summed.
    pub(crate) fn untracked_binary(
        &self,
        op: &'static str,
        operator: Operator,
        right: Right<T>,
        gradient: Option<(&Self, Side)>,
    ) -> Result<Self> {
        if Self::IS_INT64 {
            return self.int64_zip(op, Int64Op::of_operator(operator), right, 0);
        }
        let sign = if T::DTYPE == DType::I8 { 0x80 } else { 0 };
        let (other, value, shape) = (right.tensor(), right.scalar(), right.joined(op, "other", self.shape())?);
        other.map_or(Ok(()), |other| other.expect_device(op, "other", self.device()))?;
        let (dy, side) = gradient.unzip();
        let side = side.unwrap_or(Side::Left);
        let scalar = if T::DTYPE.is_float() { (value as f32).to_bits() } else { value as i64 as u32 } as usize;
        Operands::map(op, &shape, [Some(self), other, dy], |Operands { first: a, all: [_, b, dy], walk }, y| {
            let Walk { shape, strides: [a_strides, b_strides, dy_strides], dense } = walk;
            kernels::Binary {
                a,
                b,
                dy,
                y,
                shape,
                a_strides,
                b_strides,
                dy_strides,
                scalar,
                sign,
                operator,
                side,
                dense,
            }
            .launch_as(op)
        })
    }
}

impl<T: Number> Tensor<T> {
    /// Each element to a power. A negative base takes whole powers, and 0⁰ is 1. Integers wrap, and truncate a negative
    /// power.
    pub fn pow(&self, other: impl Operand<T>) -> Result<Self> {
        match T::DTYPE.is_float() {
            true => self.zip("pow", "pow backward", Operator::Pow, other.right()),
            false => self.untracked_pairwise("pow", kernels::Combination::Pow, other.right()),
        }
    }
}
