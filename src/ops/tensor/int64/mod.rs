//! `i64`, which kernels see as pairs of 32-bit words, so that no device needs 64-bit shader integers.
//!
//! Arithmetic and conversions share one kernel. An op that only moves data runs its `u32` kernel on each [`Half`].

mod folds;

use super::operand::Right;
use super::strided::{Operands, Walk};
use crate::kernels::{self, Combination, Function, Int64Op, Operator};
use crate::{DType, Element, Result, Tensor};

/// The low or the high word of each element.
#[derive(Clone, Copy)]
pub(super) struct Half(usize);

impl Half {
    pub const LOW: Self = Self(0);
    pub const HIGH: Self = Self(1);

    /// An untracked view of a tensor of `i64`.
    pub fn of<T: Element>(self, x: &Tensor<T>) -> Tensor<u32> {
        x.word_view(x.layout().of_word(self.0))
    }

    pub fn of_value<T: Element>(self, value: T) -> u32 {
        bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&value)[4 * self.0..][..4])
    }
}

impl<T: Element> Tensor<T> {
    pub(super) const IS_INT64: bool = matches!(T::DTYPE, DType::I64);
    /// `u8` and `i8`, whose rarer arithmetic is done in `i32`.
    pub(super) const IS_BYTE: bool = matches!(T::DTYPE, DType::U8 | DType::I8);

    /// A new tensor of `i64`, from its halves.
    pub(super) fn by_halves(op: &'static str, half: impl Fn(Half) -> Result<Tensor<u32>>) -> Result<Self> {
        let (low, high) = (half(Half::LOW)?, half(Half::HIGH)?);
        low.int64_map(op, Int64Op::Join, Some(&high), 0, 0)
    }

    /// All the words from the first element's to the last's, for elements of one word or two.
    pub(super) fn spanned_words(&self) -> Tensor<u32> {
        self.word_view(self.layout().spanned(T::DTYPE.bytes() / 4))
    }

    /// An untracked, contiguous copy, where exactly one of the two types is `i64`.
    pub(super) fn int64_cast<U: Element>(&self, op: &'static str) -> Result<Tensor<U>> {
        let via = |operation| self.reinterpret::<i64>().int64_map::<f32>(op, operation, None, 0, 0);
        match (T::DTYPE, U::DTYPE) {
            (DType::I64, DType::Bool) => Ok(self.ne(0)?.reinterpret()),
            (DType::I64, DType::F32) => Ok(via(Int64Op::ToFloat)?.reinterpret()),
            (DType::I64, DType::F16 | DType::Bf16) => via(Int64Op::ToFloat)?.untracked_copy(op),
            (DType::I64, _) => Half::LOW.of(self).untracked_copy(op),
            (DType::F32, _) => self.int64_map(op, Int64Op::FromFloat, None, 0, 0),
            (DType::I32, _) => self.int64_map(op, Int64Op::Copy, None, 0, 0),
            (DType::U32, _) => self.int64_map(op, Int64Op::Join, None, 0, 0),
            (DType::F16 | DType::Bf16, _) => self.untracked_copy::<f32>(op)?.int64_cast(op),
            (DType::U8 | DType::I8 | DType::Bool, _) => self.untracked_copy::<i32>(op)?.int64_cast(op),
        }
    }

    /// [`Self::assign`], where either type is `i64`.
    pub(super) fn int64_assign<U: Element>(&self, op: &'static str, x: &Tensor<U>) -> Result<()> {
        if T::DTYPE != U::DTYPE {
            return self.assign(op, &x.int64_cast::<T>(op)?);
        }
        if self.is_contiguous() && x.is_contiguous() {
            return self.spanned_words().assign(op, &x.spanned_words());
        }
        [Half::LOW, Half::HIGH].into_iter().try_for_each(|half| half.of(self).assign(op, &half.of(x)))
    }

    /// These `i32` or `i64` as `i32`, `i8` or `u8`, with a fault for one that does not fit.
    pub(crate) fn fitted<U: Element>(&self, op: &'static str) -> Result<Tensor<U>> {
        let [least, greatest] = [f64::NEG_INFINITY, f64::INFINITY].map(|end| U::nearest(end).to_double() as i64);
        let bounds = greatest << 32 | least & 0xffff_ffff;
        self.int64_map::<i32>(op, Int64Op::ConfirmRange, None, bounds, 0)?.cast()
    }

    /// `operation` of these `i64` and `right`, broadcast. `accepted` is for a comparison.
    pub(super) fn int64_zip<U: Element>(
        &self,
        op: &'static str,
        operation: Int64Op,
        right: Right<T>,
        accepted: usize,
    ) -> Result<Tensor<U>> {
        right.tensor().map_or(Ok(()), |other| other.expect_device(op, "other", self.device()))?;
        let scalar = bytemuck::pod_read_unaligned(bytemuck::bytes_of(&right.element(op, "other")?));
        self.int64_map(op, operation, right.tensor(), scalar, accepted)
    }

    pub(super) fn int64_function(&self, op: &'static str, function: Function) -> Result<Self> {
        match function {
            Function::Neg => self.int64_map(op, Int64Op::Mul, None, -1, 0),
            Function::Square => self.int64_map(op, Int64Op::Mul, Some(self), 0, 0),
            Function::Abs => self.int64_map(op, Int64Op::Abs, None, 0, 0),
            Function::Sign => self.int64_map(op, Int64Op::Sign, None, 0, 0),
            other => unreachable!("{other:?} takes floats"),
        }
    }

    /// The operands and the result each have elements of one word or two, or the result is `bool`.
    pub(super) fn int64_map<U: Element>(
        &self,
        op: &'static str,
        operation: Int64Op,
        other: Option<&Self>,
        scalar: i64,
        accepted: usize,
    ) -> Result<Tensor<U>> {
        let shape = other.map_or(Right::Scalar(0.0), Right::Tensor).joined(op, "other", self.shape())?;
        let scalar = [Half::LOW, Half::HIGH].map(|half| half.of_value(scalar) as usize);
        let (words, y_words) = (T::DTYPE.bytes() / 4, U::DTYPE.bytes() / 4);
        Operands::map(op, &shape, [Some(self), other], |Operands { first: a, all: [_, b], walk }, y: &Tensor<U>| {
            let Walk { shape, strides, .. } = walk;
            let [a_strides, b_strides] = strides.map(|strides| strides.map(|stride| stride * words));
            let (a, b) = (&a.spanned_words(), b.map(Self::spanned_words));
            let flags = (y_words == 0).then(|| y.reinterpret());
            let y = (y_words > 0).then(|| y.spanned_words());
            let (b, y, flags) = (b.as_ref(), y.as_ref(), flags.as_ref());
            kernels::Int64Map {
                a,
                b,
                y,
                flags,
                shape,
                a_strides,
                b_strides,
                scalar,
                words,
                y_words,
                accepted,
                operation,
            }
            .launch_as(op)
        })
    }
}

impl Int64Op {
    pub(super) fn of_operator(operator: Operator) -> Self {
        match operator {
            Operator::Add => Self::Add,
            Operator::Sub => Self::Sub,
            Operator::Mul => Self::Mul,
            Operator::Div => Self::Div,
            Operator::Pow => Self::Pow,
            Operator::Maximum => Self::Maximum,
            Operator::Minimum => Self::Minimum,
            Operator::Remainder => Self::Remainder,
            other => unreachable!("no op of i64 uses {other:?}"),
        }
    }

    pub(super) fn of_combination(combination: Combination) -> Self {
        match combination {
            Combination::Pow => Self::Pow,
            Combination::And => Self::And,
            Combination::Or => Self::Or,
            Combination::Xor => Self::Xor,
            Combination::ShiftLeft => Self::ShiftLeft,
            Combination::ShiftRight => Self::ShiftRight,
            other => unreachable!("{other:?} takes floats"),
        }
    }
}
