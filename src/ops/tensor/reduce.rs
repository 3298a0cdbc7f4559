//! Reductions over any axes.

use std::ops::RangeFull;

use super::folding::{Chosen, Folding, Terms};
use super::memory_order::MemoryOrder;
use super::operand::Right;
use crate::kernels::{Fold, Operator};
use crate::tensor::Dims;
use crate::{Element, Float, Number, Result, Tensor};

/// The axes of a reduction: one, an array of them, or `..` for all. A negative axis counts from the end.
/// An empty array reduces nothing.
pub trait Axes: sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        /// `None` for all.
        fn listed(&self) -> Option<&[isize]>;
    }
}

macro_rules! axes {
    ($([$($generics:tt)*] $type:ty: |$this:pat_param| $listed:expr;)*) => {$(
        impl<$($generics)*> Axes for $type {}

        impl<$($generics)*> sealed::Sealed for $type {
            fn listed(&self) -> Option<&[isize]> {
                let $this = self;
                $listed
            }
        }
    )*};
}

axes! {
    [] isize: |axis| Some(std::slice::from_ref(axis));
    [const N: usize] [isize; N]: |axes| Some(axes);
    [] &[isize]: |axes| Some(axes);
    [] Vec<isize>: |axes| Some(axes);
    [] RangeFull: |_| None;
}

/// Declares a reduction and its form that keeps the axes. Brackets hold the arguments before and after `axes`.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])* $name:ident, $keepdim:ident $([$($before:ident: $b:ty)?; $($after:ident: $a:ty)?])?
        => $method:ident($($setting:expr),*) -> $output:ty;
    )*) => {$(
        $(#[$doc])*
        pub fn $name(&self, $($($before: $b,)?)? axes: impl Axes $($(, $after: $a)?)?) -> Result<$output> {
            let chosen = Chosen::new(stringify!($name), self.shape(), axes.listed())?;
            self.$method(stringify!($name), chosen, $($setting),*)?.reshaped(stringify!($name), chosen.without(self.shape()))
        }

        #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), keeping the axes with size 1.")]
        pub fn $keepdim(&self, $($($before: $b,)?)? axes: impl Axes $($(, $after: $a)?)?) -> Result<$output> {
            self.$method(stringify!($name), Chosen::new(stringify!($name), self.shape(), axes.listed())?, $($setting),*)
        }
    )*};
}
pub(super) use reductions;

impl<T: Number> Tensor<T> {
    reductions! {
        /// The sum over `axes`, accumulated in `f32` for halves. An integer sum that does not fit its type is an error,
        /// so cast bytes to a wider one first.
        sum, sum_keepdim => total(false) -> Self;
        /// The greatest element over `axes`, or NaN if there is one. Ties share the gradient, as in `torch.amax`.
        max, max_keepdim => extreme(Fold::Max) -> Self;
        /// The least element over `axes`, or NaN if there is one. Ties share the gradient, as in `torch.amin`.
        min, min_keepdim => extreme(Fold::Min) -> Self;
        /// The index of the first greatest element, counting through `axes` in row-major order. NaN is greatest.
        argmax, argmax_keepdim => position(Fold::Max) -> Tensor<i32>;
        /// The index of the first least element, counting through `axes` in row-major order. NaN is least.
        argmin, argmin_keepdim => position(Fold::Min) -> Tensor<i32>;
    }

    pub(super) fn total(&self, op: &'static str, chosen: Chosen, mean: bool) -> Result<Self> {
        if Self::IS_BYTE {
            return self.untracked_copy::<i32>(op)?.total(op, chosen, mean)?.fitted(op);
        }
        if let Some(order) = MemoryOrder::of(self.layout()) {
            let chosen = chosen.moved(self.rank(), |axis| order.place(axis));
            return order.logical(&order.stored(self)?.total(op, chosen, mean)?).contiguous();
        }
        let shape = Dims::from(self.shape());
        let count = chosen.count(self.shape());
        let folding = Folding::new(op, self, chosen)?;
        let y = folding.values(Fold::Sum, if mean { count as f32 } else { 1.0 })?;
        // The fold of `i64` finds its own overflow.
        if !T::DTYPE.is_float() && !Self::IS_INT64 {
            return y.confirmed(op, &folding.values(Fold::Residue, 1.0)?);
        }
        Ok(y.with_higher_gradient(op, [Some(self)], move |dy, _, _| {
            let dy = if mean { dy.div(count.max(1) as f64)? } else { dy };
            Ok([Some(dy.expand(&shape)?)])
        }))
    }

    pub(super) fn extreme(&self, op: &'static str, chosen: Chosen, fold: Fold) -> Result<Self> {
        let y = Folding::new(op, self, chosen)?.not_empty()?.values(fold, 1.0)?;
        let (x, saved) = (self.save(), y.save());
        Ok(y.with_higher_gradient(op, [Some(self)], move |dy, _, _| {
            let ties = x
                .get(op)?
                .untracked_binary(op, Operator::Matches, Right::Tensor(saved.get(op)?), None)?
                .cast::<f32>()?;
            let share = dy.cast::<f32>()?.div(ties.total(op, chosen, false)?)?;
            Ok([Some(ties.mul(share)?.cast()?)])
        }))
    }

    fn position(&self, op: &'static str, chosen: Chosen, fold: Fold) -> Result<Tensor<i32>> {
        if Self::IS_BYTE {
            return self.untracked_copy::<i32>(op)?.position(op, chosen, fold);
        }
        let folding = Folding::new(op, self, chosen)?.not_empty()?;
        if Self::IS_INT64 {
            return folding.int64(fold)?.1.untracked_contiguous(op);
        }
        folding.positions(&folding.values(fold, 1.0)?)
    }
}

impl<T: Float> Tensor<T> {
    reductions! {
        /// The mean over `axes`, accumulated in `f32`. The mean of nothing is NaN.
        mean, mean_keepdim => total(true) -> Self;
    }
}

impl Tensor<bool> {
    pub(super) fn count_true(&self, op: &'static str) -> Result<Tensor<i32>> {
        // The count has to fit its type.
        self.device().expect_indexable(op, self.numel())?;
        Folding::new(op, self, Chosen(!0))?.words(Fold::Sum, Terms::default(), 1.0, None)?.reshaped(op, [])
    }
}

impl<T: Element> Tensor<T> {
    reductions! {
        /// Whether some element over `axes` is not zero or `false`. Of nothing, it is `false`.
        any, any_keepdim => truth(Fold::Max) -> Tensor<bool>;
        /// Whether no element over `axes` is zero or `false`. Of nothing, it is `true`.
        all, all_keepdim => truth(Fold::Min) -> Tensor<bool>;
    }

    fn truth(&self, op: &'static str, chosen: Chosen, fold: Fold) -> Result<Tensor<bool>> {
        Folding::new(op, &self.cast::<bool>()?, chosen)?.values(fold, 1.0)
    }

    /// [`Self::untracked_sum_to`] on the tape.
    pub(crate) fn sum_to(&self, op: &'static str, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self.clone());
        }
        if !self.records() {
            return self.untracked_sum_to(op, shape);
        }
        let whole = Dims::from(self.shape());
        let y = self.detach().untracked_sum_to(op, shape)?;
        Ok(y.with_higher_gradient(op, [Some(self)], move |dy, _, _| Ok([Some(dy.expand(&whole)?)])))
    }

    /// Sums the axes along which `shape` broadcasts to this tensor: the gradient of a broadcast.
    pub(crate) fn untracked_sum_to(&self, op: &'static str, shape: &[usize]) -> Result<Self> {
        let added = self.rank() - shape.len();
        let grew = |&axis: &usize| self.shape()[axis] != axis.checked_sub(added).map_or(1, |own| shape[own]);
        match (0..self.rank()).filter(grew).map(|axis| 1 << axis).sum() {
            0 => self.detach().reshaped(op, shape),
            axes => Folding::new(op, self, Chosen(axes))?.values(Fold::Sum, 1.0)?.reshaped(op, shape),
        }
    }
}
