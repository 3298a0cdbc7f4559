//! From an element type that is known at run time to code that is generic over it.

use crate::DType;

/// Evaluates an expression with a name standing for the element type of a [`DType`](crate::DType).
///
/// One expression may serve every type. Or there is one for each class, in which the type is a [`Float`](crate::Float),
/// an [`Integer`](crate::Integer) or `bool`. There is no default arm, so a new element type needs no change.
///
/// ```
/// use vulkern::{AnyTensor, Device, Tensor, dispatch};
///
/// let x = AnyTensor::from(Tensor::from_slice(&Device::new()?, &[1, 2, 3], [3])?);
/// let flipped: AnyTensor = dispatch!(x.dtype(), T => x.to_typed::<T>()?.flip(0)?.into());
/// let mean = dispatch!(flipped.dtype(), T =>
///     float: flipped.to_typed::<T>()?.mean(..)?.cast::<f32>()?,
///     integer: flipped.to_typed::<T>()?.cast::<f32>()?.mean(..)?,
///     bool: panic!("flags have no mean"),
/// );
/// assert_eq!(mean.item()?, 2.0);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[macro_export]
macro_rules! dispatch {
    ($dtype:expr, $T:ident => float: $float:expr, integer: $integer:expr, bool: $bool:expr $(,)?) => {
        $crate::dispatch!(@arms $dtype, $T,
            F32: f32 = $float, F16: $crate::f16 = $float, Bf16: $crate::bf16 = $float,
            I64: i64 = $integer, I32: i32 = $integer, I8: i8 = $integer, U32: u32 = $integer, U8: u8 = $integer,
            Bool: bool = $bool
        )
    };
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dispatch!($dtype, $T => float: $body, integer: $body, bool: $body)
    };
    (@arms $dtype:expr, $T:ident, $($variant:ident: $type:ty = $body:expr),*) => {
        match $crate::__private::Exhaustive::of($dtype) {
            $($crate::__private::Exhaustive::$variant => {
                #[allow(dead_code)]
                type $T = $type;
                $body
            })*
        }
    };
}

macro_rules! exhaustive {
    ($($variant:ident)*) => {
        /// [`DType`] as other crates can match it without a default arm.
        #[allow(missing_docs)]
        pub enum Exhaustive {
            $($variant,)*
        }

        // Here, so that the match below proves the list complete.
        impl DType {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl Exhaustive {
            #[allow(missing_docs)]
            pub fn of(dtype: DType) -> Self {
                match dtype {
                    $(DType::$variant => Self::$variant,)*
                }
            }
        }
    };
}

exhaustive!(F32 F16 Bf16 I64 I32 I8 U32 U8 Bool);
