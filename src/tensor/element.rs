//! The types that a tensor can hold.

use std::fmt::Debug;

use half::{bf16, f16};

use crate::{DType, Result};

/// A type that a [`Tensor`](crate::Tensor) can hold: `f32`, `f16`, `bf16`, `i64`, `i32`, `u32`, `i8`, `u8` or `bool`.
pub trait Element: sealed::Sealed + bytemuck::NoUninit + PartialOrd + Default + Debug + Send + Sync {
    /// This type as a value.
    const DTYPE: DType;
}

/// An element with arithmetic: any but `bool`. Elementwise arithmetic on integers wraps, as in PyTorch.
pub trait Number: Element {}

/// `f32`, `f16` or `bf16`. Halves are a way to store numbers; all sums are made in `f32`.
pub trait Float: Number {}

/// `i64`, `i32`, `u32`, `i8` or `u8`. No device needs 64-bit shader integers for them.
pub trait Integer: Number {}

/// An element that can index an axis: any integer.
///
/// No axis is longer than an `i32` counts, so an error names an `i64` index past that range as the nearest `i32`.
pub trait Index: Element {}

mod sealed {
    pub trait Sealed: Copy {
        /// `len` elements whose bytes come from `fill`.
        fn read(
            op: &'static str,
            len: usize,
            fill: impl FnOnce(&mut [u8]) -> crate::Result<()>,
        ) -> crate::Result<Vec<Self>>;
        fn to_double(self) -> f64;
        fn nearest(value: f64) -> Self;
        /// `value`, if this type holds it exactly.
        fn exactly(value: i64) -> Option<Self> {
            Some(Self::nearest(value as f64)).filter(|near| near.to_double() as i128 == value.into())
        }
    }
}

macro_rules! elements {
    ($($type:ty: $dtype:ident, $nearest:expr, [$($class:ident)*];)*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Sealed for $type {
            fn read(op: &'static str, len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Vec<Self>> {
                let mut values = crate::error::zeroed(op, len)?;
                fill(bytemuck::cast_slice_mut(&mut values)).map(|()| values)
            }

            fn to_double(self) -> f64 {
                self.into()
            }

            fn nearest(value: f64) -> Self {
                $nearest(value)
            }
        }

        $(impl $class for $type {})*
    )*};
}

elements! {
    f32: F32, |value| value as f32, [Number Float];
    f16: F16, f16::from_f64, [Number Float];
    bf16: Bf16, bf16::from_f64, [Number Float];
    i32: I32, |value| value as i32, [Number Integer Index];
    u32: U32, |value| value as u32, [Number Integer Index];
    i8: I8, |value| value as i8, [Number Integer Index];
    u8: U8, |value| value as u8, [Number Integer Index];
}

impl Element for i64 {
    const DTYPE: DType = DType::I64;
}

impl Number for i64 {}
impl Integer for i64 {}
impl Index for i64 {}

impl sealed::Sealed for i64 {
    fn read(op: &'static str, len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Vec<Self>> {
        let mut values = crate::error::zeroed(op, len)?;
        fill(bytemuck::cast_slice_mut(&mut values)).map(|()| values)
    }

    fn to_double(self) -> f64 {
        self as f64
    }

    fn nearest(value: f64) -> Self {
        value as Self
    }

    fn exactly(value: i64) -> Option<Self> {
        Some(value)
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Sealed for bool {
    fn read(op: &'static str, len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Vec<Self>> {
        Ok(u8::read(op, len, fill)?.into_iter().map(|byte| byte != 0).collect())
    }

    fn to_double(self) -> f64 {
        self.into()
    }

    fn nearest(value: f64) -> Self {
        value != 0.0
    }
}
