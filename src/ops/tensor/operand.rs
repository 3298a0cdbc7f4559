//! The operands of elementwise ops: tensors, which broadcast, and scalars.

use crate::tensor::{Dims, Layout, broadcast_shape};
use crate::{Element, Error, Result, Tensor};

/// An operand of an elementwise op: a tensor, which broadcasts, or a scalar.
///
/// In arithmetic a scalar keeps `f32` precision beside halves; to be compared or stored it is rounded to `T`.
/// Beside integers it must be a whole number in their range.
pub trait Operand<T: Element>: sealed::Sealed<T> {}

mod sealed {
    use crate::{Element, Tensor};

    #[derive(Clone, Copy)]
    pub enum Right<'a, T: Element> {
        Tensor(&'a Tensor<T>),
        Scalar(f64),
        /// A scalar that `f64` may not hold.
        Int64(i64),
    }

    pub trait Sealed<T: Element> {
        fn right(&self) -> Right<'_, T>;
    }
}
pub(crate) use sealed::Right;

macro_rules! operands {
    ($([$($generics:tt)*] $type:ty as $element:ty: |$this:ident| $right:expr;)*) => {$(
        impl<$($generics)*> Operand<$element> for $type {}

        impl<$($generics)*> sealed::Sealed<$element> for $type {
            fn right(&self) -> Right<'_, $element> {
                let $this = self;
                $right
            }
        }
    )*};
}

operands! {
    [T: Element] Tensor<T> as T: |tensor| Right::Tensor(tensor);
    [T: Element] &Tensor<T> as T: |tensor| Right::Tensor(tensor);
    [T: Element] f64 as T: |value| Right::Scalar(*value);
    [T: Element] f32 as T: |value| Right::Scalar((*value).into());
    [T: Element] i32 as T: |value| Right::Scalar((*value).into());
    [T: Element] u32 as T: |value| Right::Scalar((*value).into());
    [T: Element] i64 as T: |value| Right::Int64(*value);
    [T: Element] i8 as T: |value| Right::Scalar((*value).into());
    [T: Element] u8 as T: |value| Right::Scalar((*value).into());
    [] bool as bool: |value| Right::Scalar((*value).into());
}

impl<'a, T: Element> Right<'a, T> {
    pub(crate) fn tensor(self) -> Option<&'a Tensor<T>> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Scalar(_) | Self::Int64(_) => None,
        }
    }

    pub(crate) fn layout(self) -> Option<&'a Layout> {
        self.tensor().map(Tensor::layout)
    }

    /// The scalar, or 0 for a tensor.
    pub(crate) fn scalar(self) -> f64 {
        match self {
            Self::Tensor(_) => 0.0,
            Self::Scalar(value) => value,
            Self::Int64(value) => value as f64,
        }
    }

    /// The scalar as an [`element`], or 0 for a tensor.
    pub(crate) fn element(self, op: &'static str, argument: &'static str) -> Result<T> {
        match self {
            Self::Int64(value) if !T::DTYPE.is_float() => T::exactly(value)
                .ok_or_else(|| Error::argument(op, argument, format_args!("a value of {}", T::DTYPE), value)),
            _ => element(op, argument, self.scalar()),
        }
    }

    pub(crate) fn shape(self) -> Dims {
        self.tensor().map_or(&[][..], Tensor::shape).into()
    }

    /// The shape to which this and `shape` both broadcast.
    pub(crate) fn joined(self, op: &'static str, argument: &'static str, shape: &[usize]) -> Result<Dims> {
        let own = self.shape();
        broadcast_shape(shape, &own)
            .ok_or_else(|| Error::shape(op, argument, format_args!("a shape that broadcasts with {shape:?}"), &own))
    }
}

/// `value` as an element. Floats round, and other types must hold it exactly.
pub(crate) fn element<T: Element>(op: &'static str, argument: &'static str, value: f64) -> Result<T> {
    match T::nearest(value) {
        // The greatest `i64` rounds up to 2⁶³.
        near if T::DTYPE.is_float() || near.to_double() == value && value < i64::MAX as f64 => Ok(near),
        _ => Err(Error::argument(op, argument, format_args!("a value of {}", T::DTYPE), value)),
    }
}

/// An element as the parameter of a kernel that moves bits.
pub(crate) fn bits<T: Element>(value: T) -> usize {
    bytemuck::bytes_of(&value).iter().rev().fold(0, |bits, &byte| bits << 8 | usize::from(byte))
}
