//! Comparisons and logic.
//!
//! Reference: PyTorch.

use super::operand::{Operand, Right, bits};
use super::strided::{Operands, Walk};
use crate::{DType, Element, Result, Tensor, kernels};

// The outcomes of comparing two elements, as in compare.comp.
const LESS: usize = 1;
const EQUAL: usize = 2;
const GREATER: usize = 4;
const UNORDERED: usize = 8;

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident => $accepted:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, other: impl Operand<T>) -> Result<Tensor<bool>> {
            self.compare(stringify!($name), other.right(), $accepted, false)
        }
    )*};
}

impl<T: Element> Tensor<T> {
    comparisons! {
        /// Where the two are equal. NaN equals nothing.
        eq => EQUAL;
        /// Where the two differ, or either is NaN.
        ne => LESS | GREATER | UNORDERED;
        /// Where this is less than `other`.
        lt => LESS;
        /// Where this is at most `other`.
        le => LESS | EQUAL;
        /// Where this is greater than `other`.
        gt => GREATER;
        /// Where this is at least `other`.
        ge => GREATER | EQUAL;
    }

    /// Where this is NaN.
    pub fn isnan(&self) -> Result<Tensor<bool>> {
        self.compare("isnan", Right::Scalar(0.0), UNORDERED, false)
    }

    /// Where this is neither infinite nor NaN.
    pub fn isfinite(&self) -> Result<Tensor<bool>> {
        self.compare("isfinite", Right::Scalar(0.0), LESS | EQUAL | GREATER, true)
    }

    /// Where this is zero or `false`.
    pub fn logical_not(&self) -> Result<Tensor<bool>> {
        self.compare("logical_not", Right::Scalar(0.0), EQUAL, false)
    }

    /// Where neither of the two, broadcast, is zero or `false`.
    pub fn logical_and(&self, other: &Self) -> Result<Tensor<bool>> {
        let (a, b) = self.truths("logical_and", other)?;
        a.choose("logical_and", Right::Tensor(&b), Right::Scalar(0.0))
    }

    /// Where either of the two, broadcast, is not zero or `false`.
    pub fn logical_or(&self, other: &Self) -> Result<Tensor<bool>> {
        let (a, b) = self.truths("logical_or", other)?;
        a.choose("logical_or", Right::Scalar(1.0), Right::Tensor(&b))
    }

    /// How many elements equal `other`, as a tensor of rank 0.
    ///
    /// Reference: `(x == other).sum()` in PyTorch.
    pub fn count_equal(&self, other: impl Operand<T>) -> Result<Tensor<i32>> {
        self.compare("count_equal", other.right(), EQUAL, false)?.count_true("count_equal")
    }

    fn truths(&self, op: &'static str, other: &Self) -> Result<(Tensor<bool>, Tensor<bool>)> {
        other.expect_device(op, "other", self.device())?;
        Right::Tensor(other).joined(op, "other", self.shape())?;
        Ok((self.cast()?, other.cast()?))
    }

    /// With `finite`, an infinity is unordered too.
    fn compare(&self, op: &'static str, right: Right<T>, accepted: usize, finite: bool) -> Result<Tensor<bool>> {
        if Self::IS_INT64 {
            return self.int64_zip(op, kernels::Int64Op::Compare, right, accepted);
        }
        if let Some(y) = self.in_memory_order(right, |a, b| a.compare(op, b, accepted, finite)) {
            return y;
        }
        right.tensor().map_or(Ok(()), |other| other.expect_device(op, "other", self.device()))?;
        let scalar = bits(right.element(op, "other")?);
        let shape = right.joined(op, "other", self.shape())?;
        let floats = T::DTYPE.is_float();
        let signed = floats || matches!(T::DTYPE, DType::I32 | DType::I8);
        let sign = if signed { 1 << (8 * T::DTYPE.bytes() - 1) } else { 0 };
        let greatest = bits(T::nearest(f64::INFINITY)) - usize::from(finite);
        Operands::map(op, &shape, [Some(self), right.tensor()], |Operands { first: a, all: [_, b], walk }, y| {
            let Walk { shape, strides: [a_strides, b_strides], dense } = walk;
            kernels::Compare { a, b, y, shape, a_strides, b_strides, scalar, sign, greatest, accepted, floats, dense }
                .launch_as(op)
        })
    }
}
