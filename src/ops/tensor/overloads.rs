//! Rust's arithmetic operators. Each gives a `Result`, and takes one beside a tensor, so a chain needs one `?`.
//!
//! The orphan rule allows no operator between a `Result` and a scalar or another `Result`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::operand::{Operand, element};
use crate::{Number, Result, Tensor, bf16, f16};

macro_rules! overloads {
    ($($trait:ident $name:ident $reversed:ident),*) => {$(
        overloads!(@side $trait $name $reversed);
        overloads!(@side $trait $name $reversed &);
    )*};
    (@side $trait:ident $name:ident $reversed:ident $($by:tt)?) => {
        overloads!(@one $trait $name [T: Number, R: Operand<T>] T, $($by)? Tensor<T>, R, |a, b| Tensor::$name(&a, b));
        overloads!(@one $trait $name [T: Number] T, Result<Tensor<T>>, $($by)? Tensor<T>, |a, b| Tensor::$name(&a?, b));
        // One type for each kind of literal, or the result of `2.0 * &x` could not be inferred.
        overloads!(@one $trait $name [T: Number] T, f64, $($by)? Tensor<T>, |a, b| b.$reversed(a));
        overloads!(@one $trait $name [T: Number] T, i32, $($by)? Tensor<T>, |a, b| b.$reversed(a.into()));
        overloads!(@results $trait $name [$($by)?] f32 f16 bf16 i64 i32 u32 i8 u8);
    };
    // For a generic element these would overlap with the first, as far as the compiler can tell.
    (@results $trait:ident $name:ident [$($by:tt)?]) => {};
    (@results $trait:ident $name:ident [$($by:tt)?] $t:ident $($rest:ident)*) => {
        overloads!(@one $trait $name [] $t, $($by)? Tensor<$t>, Result<Tensor<$t>>, |a, b| Tensor::$name(&a, b?));
        overloads!(@results $trait $name [$($by)?] $($rest)*);
    };
    (@one $trait:ident $name:ident [$($generics:tt)*] $t:ty, $left:ty, $right:ty, |$a:ident, $b:ident| $body:expr) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Result<Tensor<$t>>;

            fn $name(self, $b: $right) -> Self::Output {
                let $a = self;
                $body
            }
        }
    };
}

overloads!(Add add added_to, Sub sub taken_from, Mul mul multiplying, Div div dividing);

impl<T: Number> Tensor<T> {
    fn added_to(&self, scalar: f64) -> Result<Self> {
        Self::add(self, scalar)
    }

    fn taken_from(&self, scalar: f64) -> Result<Self> {
        Self::add(&Self::neg(self)?, scalar).map_err(|error| error.in_op("sub"))
    }

    fn multiplying(&self, scalar: f64) -> Result<Self> {
        Self::mul(self, scalar)
    }

    /// Beside halves the scalar keeps `f32` precision, as it does on the right.
    fn dividing(&self, scalar: f64) -> Result<Self> {
        const OP: &str = "div";
        match T::DTYPE.is_float() {
            true => (Tensor::filled(OP, self.device(), &[], scalar as f32)? / self.cast::<f32>()?)?.cast(),
            false => Self::filled(OP, self.device(), &[], element(OP, "input", scalar)?)? / self,
        }
    }
}

impl<T: Number> Neg for &Tensor<T> {
    type Output = Result<Tensor<T>>;

    fn neg(self) -> Self::Output {
        Tensor::neg(self)
    }
}

impl<T: Number> Neg for Tensor<T> {
    type Output = Result<Self>;

    fn neg(self) -> Self::Output {
        -&self
    }
}
