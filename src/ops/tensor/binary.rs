//! Arithmetic between a tensor and a tensor or a scalar.

use super::strided::Operands;
use crate::kernels::{self, Operator, Side};
use crate::tensor::{Dims, broadcast_shape};
use crate::{Error, Float, Number, Result, Tensor};

/// The right side of an arithmetic op: a tensor, which broadcasts, or a scalar.
///
/// A scalar keeps `f32` precision beside halves. Beside integers it must be a whole number in their range.
pub trait Operand<T: Number>: sealed::Sealed<T> {}

mod sealed {
    use crate::{Number, Tensor};

    #[derive(Clone, Copy)]
    pub enum Right<'a, T: Number> {
        Tensor(&'a Tensor<T>),
        Scalar(f64),
    }

    pub trait Sealed<T: Number> {
        fn right(&self) -> Right<'_, T>;
    }
}
pub(crate) use sealed::Right;

macro_rules! operands {
    ($($type:ty: |$this:ident| $right:expr;)*) => {$(
        impl<T: Number> Operand<T> for $type {}

        impl<T: Number> sealed::Sealed<T> for $type {
            fn right(&self) -> Right<'_, T> {
                let $this = self;
                $right
            }
        }
    )*};
}

operands! {
    Tensor<T>: |tensor| Right::Tensor(tensor);
    &Tensor<T>: |tensor| Right::Tensor(tensor);
    f64: |value| Right::Scalar(*value);
    f32: |value| Right::Scalar((*value).into());
    i32: |value| Right::Scalar((*value).into());
    u32: |value| Right::Scalar((*value).into());
}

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
        /// The quotient. Integers truncate, as in Rust, and give 0 for a divisor of 0.
        div => Div;
        /// The greater of each pair, or NaN if either is. A tie halves the gradient.
        maximum => Maximum;
        /// The lesser of each pair, or NaN if either is. A tie halves the gradient.
        minimum => Minimum;
        /// The remainder with the sign of the divisor, as in Python. Integers give 0 for a divisor of 0.
        remainder => Remainder;
    }

    fn zip(&self, op: &'static str, backward: &'static str, operator: Operator, right: Right<T>) -> Result<Self> {
        let (other, scalar) = match right {
            Right::Tensor(other) => (Some(other), 0.0),
            Right::Scalar(value) if T::DTYPE.is_float() || T::nearest(value).as_f64() == value => (None, value),
            Right::Scalar(value) => {
                return Err(Error::argument(op, "other", format_args!("a value of {}", T::DTYPE), value));
            }
        };
        let y = self.combine(op, operator, right, None)?;
        if !self.records() && !other.is_some_and(Self::records) {
            return Ok(y);
        }
        let shapes = [Some(self), other].map(|input| Dims::from(input.map_or(&[][..], Self::shape)));
        // A sum's gradient needs neither input, so they are free to go.
        let saved = (!matches!(operator, Operator::Add | Operator::Sub)).then(|| (self.save(), other.map(Self::save)));
        Ok(y.with_gradient(op, [Some(self), other], move |dy, needs| {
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
                summed(&a.get(op)?.combine(backward, operator, right, Some((&dy, side)))?)
            };
            Ok([
                needs[0].then(|| gradient(Side::Left)).transpose()?,
                needs[1].then(|| gradient(Side::Right)).transpose()?,
            ])
        }))
    }

    /// The untracked result, or with `gradient` that of one side before its broadcast axes are summed.
    pub(crate) fn combine(
        &self,
        op: &'static str,
        operator: Operator,
        right: Right<T>,
        gradient: Option<(&Self, Side)>,
    ) -> Result<Self> {
        let (other, value, shape) = match right {
            Right::Scalar(value) => (None, value, Dims::from(self.shape())),
            Right::Tensor(other) => {
                other.expect_device(op, "other", self.device())?;
                let mismatch = || {
                    Error::shape(
                        op,
                        "other",
                        format_args!("a shape that broadcasts with {:?}", self.shape()),
                        other.shape(),
                    )
                };
                (Some(other), 0.0, broadcast_shape(self.shape(), other.shape()).ok_or_else(mismatch)?)
            }
        };
        let (dy, side) = gradient.unzip();
        let Operands { tensors: [Some(a), b, dy], walk } = Operands::new(op, &shape, [Some(self), other, dy])? else {
            unreachable!("the first operand was given")
        };
        let (y, [a_strides, b_strides, dy_strides]) = (Self::uninit(op, self.device(), shape)?, walk.strides);
        let scalar = if T::DTYPE.is_float() { (value as f32).to_bits() } else { value as i64 as u32 };
        kernels::Binary {
            a: &a,
            b: b.as_ref(),
            dy: dy.as_ref(),
            y: &y,
            shape: walk.shape,
            a_strides,
            b_strides,
            dy_strides,
            scalar: scalar as usize,
            operator,
            side: side.unwrap_or(Side::Left),
            dense: walk.dense,
        }
        .launch_as(op)?;
        Ok(y)
    }
}

impl<T: Float> Tensor<T> {
    operators! {
        /// Each element to a power. A negative base takes whole powers, and 0⁰ is 1.
        pow => Pow;
    }
}

macro_rules! overloads {
    ($($trait:ident $name:ident),*) => {$(
        impl<T: Number, R: Operand<T>> std::ops::$trait<R> for &Tensor<T> {
            type Output = Result<Tensor<T>>;

            fn $name(self, other: R) -> Self::Output {
                Tensor::$name(self, other)
            }
        }
    )*};
}

overloads!(Add add, Sub sub, Mul mul, Div div);

impl<T: Number> std::ops::Neg for &Tensor<T> {
    type Output = Result<Tensor<T>>;

    fn neg(self) -> Self::Output {
        Tensor::neg(self)
    }
}
