//! The rarer functions of two elements.
//!
//! Reference: PyTorch.

use super::operand::{Operand, Right};
use super::strided::{Operands, Walk};
use crate::kernels::{self, Combination, Int64Op, Operator};
use crate::{Error, Float, Integer, Number, Result, Tensor};

macro_rules! pairwise {
    ($($(#[$doc:meta])* $name:ident => $function:ident by $method:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, other: impl Operand<T>) -> Result<Self> {
            self.$method(stringify!($name), Combination::$function, other.right())
        }
    )*};
}

impl<T: Integer> Tensor<T> {
    pairwise! {
        /// The bits that both have.
        bitwise_and => And by untracked_pairwise;
        /// The bits that either has.
        bitwise_or => Or by untracked_pairwise;
        /// The bits that exactly one has.
        bitwise_xor => Xor by untracked_pairwise;
        /// The bits moved up by `other`. A count below 0, or of the type's width or more, moves them all out.
        shift_left => ShiftLeft by untracked_pairwise;
        /// The bits moved down by `other`, keeping the sign. A count below 0, or of the width or more, moves them all out.
        shift_right => ShiftRight by untracked_pairwise;
    }

    /// Each bit flipped.
    pub fn bitwise_not(&self) -> Result<Self> {
        let ones = T::nearest(-1.0).to_double();
        let ones = if ones < 0.0 { ones } else { T::nearest(f64::INFINITY).to_double() };
        self.untracked_pairwise("bitwise_not", Combination::Xor, Right::Scalar(ones))
    }
}

impl<T: Float> Tensor<T> {
    pairwise! {
        /// The angle of the point (`other`, self), from −π to π.
        atan2 => Atan2 by tracked_pairwise;
        /// √(self² + `other`²), without overflow.
        hypot => Hypot by tracked_pairwise;
        /// log(e^self + e^`other`), without overflow.
        logaddexp => Logaddexp by tracked_pairwise;
    }

    fn tracked_pairwise(&self, op: &'static str, function: Combination, right: Right<T>) -> Result<Self> {
        if let Some(y) = self.in_memory_order(right, |a, b| a.tracked_pairwise(op, function, b)) {
            return y;
        }
        let y = self.untracked_pairwise(op, function, right)?;
        let (a, b, scalar) = (self.save(), right.tensor().map(Self::save), right.scalar() as f32);
        Ok(y.with_higher_gradient(op, [Some(self), right.tensor()], move |dy, needs, tape| {
            let a = tape.input(0, a.get(op)?).cast::<f32>()?;
            let b = match &b {
                Some(b) => tape.input(1, b.get(op)?).cast()?,
                None => Tensor::filled(op, a.device(), &[], scalar)?,
            };
            let gradient = |own: &Tensor<f32>, other: &Tensor<f32>, sign: f32| {
                let slope = match function {
                    Combination::Hypot => own.div(own.hypot(other)?)?,
                    Combination::Atan2 => {
                        let length = own.hypot(other)?;
                        let length = length.masked_fill(&length.eq(0)?, 1)?;
                        other.div(&length)?.div(length)?.mul(sign)?
                    }
                    // Two equal infinities share the gradient, as other ties do.
                    _ => own.sub(other)?.masked_fill(&own.eq(other)?.logical_and(&own.isinf()?)?, 0)?.sigmoid()?,
                };
                slope.mul(dy.cast::<f32>()?)?.sum_to(op, own.shape())?.cast()
            };
            Ok([
                needs[0].then(|| gradient(&a, &b, 1.0)).transpose()?,
                needs[1].then(|| gradient(&b, &a, -1.0)).transpose()?,
            ])
        }))
    }
}

impl<T: Number> Tensor<T> {
    /// The remainder with the sign of the dividend, as in C. For integers a divisor of 0 is an error.
    pub fn fmod(&self, other: impl Operand<T>) -> Result<Self> {
        const OP: &str = "fmod";
        if !T::DTYPE.is_float() {
            return self.quotient_and_rest(OP, other.right()).map(|(_, rest)| rest);
        }
        let [a, b] = self.singles(OP, other.right())?;
        a.truncated_remainder(&b)?.cast()
    }

    /// The quotient rounded down, as Python's `//`. Its gradient is 0. For integers a divisor of 0 is an error.
    pub fn floor_divide(&self, other: impl Operand<T>) -> Result<Self> {
        const OP: &str = "floor_divide";
        let right = other.right();
        if !T::DTYPE.is_float() {
            let (quotient, rest) = self.quotient_and_rest(OP, right)?;
            let negative = match right {
                Right::Tensor(divisor) => divisor.lt(0)?,
                _ => Tensor::full(self.device(), [], right.scalar() < 0.0)?,
            };
            return quotient.sub(negative.where_cond::<bool>(rest.gt(0)?, rest.lt(0)?)?.cast::<T>()?);
        }
        // From the exact remainder, since a rounded quotient may have reached the next integer.
        let [a, b] = self.singles(OP, right)?.map(|x| x.detach());
        let rest = a.truncated_remainder(&b)?;
        let lower = b.lt(0)?.where_cond::<bool>(rest.gt(0)?, rest.lt(0)?)?.cast::<f32>()?;
        let y = b.eq(0)?.where_cond::<f32>(a.div(&b)?, a.sub(rest)?.div(&b)?.round()?.sub(lower)?)?.cast::<T>()?;
        let shapes = [Right::Tensor(self), right].map(Right::shape);
        Ok(y.with_higher_gradient(OP, [Some(self), right.tensor()], move |dy, _, _| {
            Ok([Some(Self::zeros(dy.device(), &shapes[0])?), Some(Self::zeros(dy.device(), &shapes[1])?)])
        }))
    }

    /// As [`clamp`](Self::clamp), with bounds that are tensors, broadcast, or `None`. NaN in a bound gives NaN.
    pub fn clamp_tensor<'a>(&self, min: impl Into<Option<&'a Self>>, max: impl Into<Option<&'a Self>>) -> Result<Self> {
        const OP: &str = "clamp_tensor";
        let (min, max) = (min.into(), max.into());
        if min.is_none() && max.is_none() {
            return Err(Error::argument(OP, "max", "a bound when `min` is none", max));
        }
        let mut y = self.clone();
        for (name, bound) in [("min", min), ("max", max)] {
            let Some(bound) = bound else { continue };
            bound.expect_device(OP, name, self.device())?;
            Right::Tensor(bound).joined(OP, name, y.shape())?;
            let outside = if name == "min" { y.lt(bound)? } else { y.gt(bound)? };
            y = outside.logical_or(&bound.isnan()?)?.where_cond(bound, y)?;
        }
        Ok(y)
    }

    pub(super) fn untracked_pairwise(
        &self,
        op: &'static str,
        combination: Combination,
        right: Right<T>,
    ) -> Result<Self> {
        if Self::IS_INT64 {
            return self.int64_zip(op, Int64Op::of_combination(combination), right, 0);
        }
        if let Some(y) = self.in_memory_order(right, |a, b| a.untracked_pairwise(op, combination, b)) {
            return y;
        }
        let (other, value, shape) = (right.tensor(), right.scalar(), right.joined(op, "other", self.shape())?);
        other.map_or(Ok(()), |other| other.expect_device(op, "other", self.device()))?;
        right.element(op, "other")?;
        if Self::IS_BYTE {
            let other = other.map(|other| other.untracked_copy(op)).transpose()?;
            let right = other.as_ref().map_or(Right::Scalar(value), Right::Tensor);
            return self.untracked_copy::<i32>(op)?.untracked_pairwise(op, combination, right)?.untracked_copy(op);
        }
        let scalar = if T::DTYPE.is_float() { (value as f32).to_bits() } else { value as i64 as u32 } as usize;
        Operands::map(op, &shape, [Some(self), other], |Operands { first: a, all: [_, b], walk }, y| {
            let Walk { shape, strides: [a_strides, b_strides], dense } = walk;
            kernels::Pairwise { a, b, y, shape, a_strides, b_strides, scalar, combination, dense }.launch_as(op)
        })
    }

    /// Of integers, truncated.
    fn quotient_and_rest(&self, op: &'static str, right: Right<T>) -> Result<(Self, Self)> {
        right.element(op, "other")?;
        let quotient = self.untracked_binary(op, Operator::Div, right, None)?;
        let rest = self.sub(quotient.untracked_binary(op, Operator::Mul, right, None)?)?;
        Ok((quotient, rest))
    }

    /// Both operands in `f32`.
    fn singles(&self, op: &'static str, right: Right<T>) -> Result<[Tensor<f32>; 2]> {
        right.joined(op, "other", self.shape())?;
        let other =
            right.tensor().map_or_else(|| Tensor::filled(op, self.device(), &[], right.scalar() as f32), Self::cast)?;
        other.expect_device(op, "other", self.device())?;
        Ok([self.cast()?, other])
    }
}

impl Tensor<f32> {
    /// Between sizes, `remainder` is exact.
    fn truncated_remainder(&self, divisor: &Self) -> Result<Self> {
        let sign = self.lt(0)?.where_cond::<f32>(-1, 1)?;
        self.mul(&sign)?.remainder(divisor.abs()?)?.mul(sign)
    }
}
