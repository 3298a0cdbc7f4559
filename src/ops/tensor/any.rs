//! The views and casts of a tensor whose element type is known only at run time.

use std::fmt::Debug;
use std::ops::RangeBounds;

use crate::{AnyTensor, DType, Result, dispatch};

macro_rules! views {
    ($($name:ident $([$($generics:tt)*])? ($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("As [`Tensor::", stringify!($name), "`](crate::Tensor::", stringify!($name), ").")]
        pub fn $name $(<$($generics)*>)? (&self, $($argument: $type),*) -> Result<Self> {
            dispatch!(self.dtype(), T => self.typed::<T>().$name($($argument),*).map(Self::from))
        }
    )*};
}

impl AnyTensor {
    views! {
        reshape[I: TryInto<isize> + Copy + Debug](shape: impl AsRef<[I]>);
        expand[I: TryInto<isize> + Copy + Debug](shape: impl AsRef<[I]>);
        flatten(start: isize, end: isize);
        squeeze(axis: isize);
        unsqueeze(axis: isize);
        permute(axes: impl AsRef<[isize]>);
        transpose(a: isize, b: isize);
        movedim(source: isize, destination: isize);
        narrow(axis: isize, start: usize, len: usize);
        slice(axis: isize, range: impl RangeBounds<isize>, step: usize);
        select(axis: isize, index: isize);
        contiguous();
        deep_clone();
    }

    /// As [`Tensor::cast`](crate::Tensor::cast), to a type that is a value.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        dispatch!(self.dtype(), T => dispatch!(dtype, U => self.typed::<T>().cast::<U>().map(Self::from)))
    }
}
