//! The types that a tensor can hold.

use std::fmt::Debug;

use half::{bf16, f16};

use crate::{DType, Result};

/// A type that a [`Tensor`](crate::Tensor) can hold: `f32`, `f16`, `bf16`, `i32`, `u32`, `u8` or `bool`.
pub trait Element: sealed::Sealed + bytemuck::NoUninit + PartialOrd + Default + Debug + Send + Sync {
    /// This type as a value.
    const DTYPE: DType;
}

/// An element with arithmetic: a float, `i32` or `u32`. Elementwise arithmetic on integers wraps, as in PyTorch.
pub trait Number: Element {}

/// `f32`, `f16` or `bf16`. Halves are a way to store numbers; all sums are made in `f32`.
pub trait Float: Number {}

/// `i32` or `u32`.
pub trait Integer: Number {}

/// An element that can index an axis: `u8`, `i32` or `u32`.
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
    u8: U8, |value| value as u8, [Index];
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
