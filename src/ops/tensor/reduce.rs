//! Reductions over any axes.

use std::ops::RangeFull;

use super::binary::Right;
use crate::kernels::{self, Fold, Operator};
use crate::tensor::Dims;
use crate::{Element, Error, Float, Number, Result, Tensor};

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

/// Declares a reduction and its form that keeps the axes.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident, $keepdim:ident => $method:ident($($setting:expr),*) -> $output:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, axes: impl Axes) -> Result<$output> {
            let chosen = Chosen::new(stringify!($name), self.shape(), axes.listed())?;
            self.$method(stringify!($name), chosen, $($setting),*)?.reshaped(stringify!($name), chosen.without(self.shape()))
        }

        #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), keeping the axes with size 1.")]
        pub fn $keepdim(&self, axes: impl Axes) -> Result<$output> {
            self.$method(stringify!($name), Chosen::new(stringify!($name), self.shape(), axes.listed())?, $($setting),*)
        }
    )*};
}

impl<T: Number> Tensor<T> {
    reductions! {
        /// The sum over `axes`, accumulated in `f32` for halves.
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

    fn total(&self, op: &'static str, chosen: Chosen, mean: bool) -> Result<Self> {
        let (shape, count) = (Dims::from(self.shape()), chosen.count(self.shape()));
        let y = Folding::new(op, self, chosen)?.values(Fold::Sum, if mean { count as f32 } else { 1.0 })?;
        Ok(y.with_gradient(op, [Some(self)], move |dy, _| {
            let dy = if mean { dy.div(count as f64)? } else { dy };
            Ok([Some(dy.broadcast(op, "gradient", &shape)?)])
        }))
    }

    fn extreme(&self, op: &'static str, chosen: Chosen, fold: Fold) -> Result<Self> {
        let y = Folding::new(op, self, chosen)?.not_empty()?.values(fold, 1.0)?;
        let (x, saved) = (self.save(), y.save());
        Ok(y.with_gradient(op, [Some(self)], move |dy, _| {
            let ties = x.get(op)?.combine(op, Operator::Matches, Right::Tensor(saved.get(op)?), None)?.cast::<f32>()?;
            let share = dy.cast::<f32>()?.div(ties.total(op, chosen, false)?)?;
            Ok([Some(ties.mul(share)?.cast()?)])
        }))
    }

    fn position(&self, op: &'static str, chosen: Chosen, fold: Fold) -> Result<Tensor<i32>> {
        let folding = Folding::new(op, self, chosen)?.not_empty()?;
        folding.positions(&folding.values(fold, 1.0)?)
    }
}

impl<T: Float> Tensor<T> {
    reductions! {
        /// The mean over `axes`, accumulated in `f32`. The mean of nothing is NaN.
        mean, mean_keepdim => total(true) -> Self;
    }
}

impl<T: Element> Tensor<T> {
    /// Sums the axes along which `shape` broadcasts to this tensor: the gradient of a broadcast.
    pub(crate) fn sum_to(&self, op: &'static str, shape: &[usize]) -> Result<Self> {
        let added = self.rank() - shape.len();
        let grew = |&axis: &usize| self.shape()[axis] != axis.checked_sub(added).map_or(1, |own| shape[own]);
        match (0..self.rank()).filter(grew).map(|axis| 1 << axis).sum() {
            0 => self.reshaped(op, shape),
            axes => Folding::new(op, self, Chosen(axes))?.values(Fold::Sum, 1.0)?.reshaped(op, shape),
        }
    }
}

/// A bit for each axis that is reduced.
#[derive(Clone, Copy)]
struct Chosen(u8);

impl Chosen {
    fn new(op: &'static str, shape: &[usize], listed: Option<&[isize]>) -> Result<Self> {
        let Some(listed) = listed else { return Ok(Self(!0)) };
        listed.iter().try_fold(Self(0), |chosen, &axis| match crate::tensor::axis(op, axis, shape.len().max(1))? {
            axis if chosen.has(axis) => Err(Error::argument(op, "axes", "distinct", listed)),
            axis => Ok(Self(chosen.0 | 1 << axis)),
        })
    }

    fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    fn count(self, shape: &[usize]) -> usize {
        (0..shape.len()).filter(|&axis| self.has(axis)).map(|axis| shape[axis]).product()
    }

    fn without(self, shape: &[usize]) -> Dims {
        (0..shape.len()).filter(|&axis| !self.has(axis)).map(|axis| shape[axis]).collect()
    }
}

/// Workgroups that keep a large GPU busy.
const ENOUGH_GROUPS: usize = 2048;
/// The least and the most quads that a lane folds in one pass. The most also bounds rounding error and loop trips.
const QUADS_A_LANE: (usize, usize) = (16, 256);

/// A tensor as [outer, len, inner], to be folded along `len`.
struct Folding<T: Element> {
    op: &'static str,
    x: Tensor<T>,
    outer: usize,
    len: usize,
    inner: usize,
    /// The result's shape, with the axes kept.
    shape: Dims,
}

impl<T: Element> Folding<T> {
    fn new(op: &'static str, x: &Tensor<T>, chosen: Chosen) -> Result<Self> {
        let sizes = x.shape();
        // The reduced axes gather where the last one is, which moves nothing when they are neighbours.
        let last = (0..x.rank()).rfind(|&axis| chosen.has(axis) && sizes[axis] != 1).unwrap_or(x.rank());
        let mut order: Dims = (0..x.rank()).collect();
        order.sort_by_key(|&axis| (axis > last, chosen.has(axis)));
        let kept = |after: bool| {
            (0..x.rank()).filter(|&axis| !chosen.has(axis) && (axis > last) == after).map(|axis| sizes[axis]).product()
        };
        let shape = (0..x.rank()).map(|axis| if chosen.has(axis) { 1 } else { sizes[axis] }).collect();
        let x = x.detach().permuted(&order).dense(op)?;
        Ok(Self { op, x, outer: kept(false), len: chosen.count(sizes), inner: kept(true), shape })
    }

    fn not_empty(self) -> Result<Self> {
        if self.len > 0 {
            Ok(self)
        } else {
            Err(Error::shape(self.op, "input", "elements to choose from", self.x.shape()))
        }
    }

    fn values(&self, fold: Fold, divisor: f32) -> Result<Tensor<T>> {
        let y = Tensor::uninit(self.op, self.x.device(), &self.shape)?;
        self.run(fold, divisor, None, Some(&y)).map(|_| y)
    }

    /// Where each of `targets` first occurs.
    fn positions(&self, targets: &Tensor<T>) -> Result<Tensor<i32>> {
        self.run(Fold::Find, 1.0, Some(targets), None)?
            .expect("partials stand in for `y`")
            .reshaped(self.op, &self.shape)
    }

    /// Folds in passes. Each leaves the bits of its partial results for the next, or the last one writes `y`.
    fn run(
        &self,
        fold: Fold,
        divisor: f32,
        targets: Option<&Tensor<T>>,
        y: Option<&Tensor<T>>,
    ) -> Result<Option<Tensor<i32>>> {
        let Self { op, outer, mut len, inner, .. } = *self;
        let mut earlier: Option<Tensor<i32>> = None;
        loop {
            // `lanes` share a row, or a quad of columns. Rows are read four elements at a time.
            let (lanes, step) = match inner {
                1 => (len.div_ceil(4).next_power_of_two().min(128), 4),
                _ => ((128 / inner.div_ceil(4).next_power_of_two().min(16)).min(len.next_power_of_two()), 1),
            };
            let groups = (outer * inner.div_ceil(4)).div_ceil(128 / lanes).max(1);
            let each = (len.div_ceil(lanes * step) * groups / ENOUGH_GROUPS).clamp(QUADS_A_LANE.0, QUADS_A_LANE.1);
            let chunk = each * lanes * step;
            let parts = len.div_ceil(chunk).max(1);

            let y = y.filter(|_| parts == 1);
            let partials =
                y.is_none().then(|| Tensor::uninit(op, self.x.device(), [outer, parts, inner])).transpose()?;
            let (x, targets) = if earlier.is_none() { (Some(&self.x), targets) } else { (None, None) };
            let (earlier_ref, later, rows) = (earlier.as_ref(), partials.as_ref(), inner == 1);
            kernels::Reduce {
                x,
                earlier: earlier_ref,
                targets,
                y,
                later,
                outer,
                len,
                inner,
                parts,
                chunk,
                divisor,
                fold,
                rows,
                lanes,
            }
            .launch_as(op)?;
            if parts == 1 {
                return Ok(partials);
            }
            (earlier, len) = (partials, parts);
        }
    }
}
