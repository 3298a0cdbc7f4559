//! The passes that fold some axes of a tensor, and the one that spreads their results over it again.

use super::pieces::halves;
use super::strided::Walk;
use crate::kernels::{self, Fold, Spreading, Term};
use crate::tensor::Dims;
use crate::{Element, Error, Float, Result, Tensor};

/// A bit for each axis that is reduced.
#[derive(Clone, Copy)]
pub(super) struct Chosen(pub u8);

impl Chosen {
    pub fn only(axis: usize) -> Self {
        Self(1 << axis)
    }

    pub fn new(op: &'static str, shape: &[usize], listed: Option<&[isize]>) -> Result<Self> {
        let Some(listed) = listed else { return Ok(Self(!0)) };
        listed.iter().try_fold(Self(0), |chosen, &axis| match crate::tensor::axis(op, axis, shape.len().max(1))? {
            axis if chosen.has(axis) => Err(Error::argument(op, "axes", "distinct", listed)),
            axis => Ok(Self(chosen.0 | 1 << axis)),
        })
    }

    /// The same axes, where `place` says that each has gone.
    pub fn moved(self, rank: usize, place: impl Fn(usize) -> usize) -> Self {
        Self((0..rank).filter(|&axis| self.has(axis)).map(|axis| 1 << place(axis)).sum())
    }

    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn count(self, shape: &[usize]) -> usize {
        (0..shape.len()).filter(|&axis| self.has(axis)).map(|axis| shape[axis]).product()
    }

    pub fn without(self, shape: &[usize]) -> Dims {
        (0..shape.len()).filter(|&axis| !self.has(axis)).map(|axis| shape[axis]).collect()
    }
}

/// The least and the most quads that a lane folds in one pass. The most also bounds rounding error and loop trips.
const QUADS_A_LANE: (usize, usize) = (16, 256);

/// What is folded in place of each float, and what [`Folding::spread`] uses besides it. See reduce.comp.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a, T: Element> {
    pub term: Term,
    /// One for each result.
    pub centres: Option<&'a Tensor<f32>>,
    /// A second tensor, of the same shape and axes.
    pub other: Option<&'a Folding<T>>,
    pub power: f32,
}

impl<T: Element> Default for Terms<'_, T> {
    fn default() -> Self {
        Self::of(Term::Itself)
    }
}

impl<'a, T: Element> Terms<'a, T> {
    pub fn of(term: Term) -> Self {
        Self { term, centres: None, other: None, power: 1.0 }
    }

    pub fn around(term: Term, centres: &'a Tensor<f32>) -> Self {
        Self { centres: Some(centres), ..Self::of(term) }
    }
}

/// A tensor as [outer, len, inner], to be folded along `len`.
pub(super) struct Folding<T: Element> {
    op: &'static str,
    x: Tensor<T>,
    /// Which axis of the input each of `x` is.
    order: Dims,
    outer: usize,
    pub len: usize,
    inner: usize,
    /// The result's shape, with the axes kept.
    shape: Dims,
}

impl<T: Element> Folding<T> {
    pub fn new(op: &'static str, x: &Tensor<T>, chosen: Chosen) -> Result<Self> {
        let sizes = x.shape();
        // The reduced axes gather where the last one is, which moves nothing when they are neighbours.
        let last = (0..x.rank()).rfind(|&axis| chosen.has(axis) && sizes[axis] != 1).unwrap_or(x.rank());
        let mut order: Dims = (0..x.rank()).collect();
        order.sort_by_key(|&axis| (axis > last, chosen.has(axis)));
        let kept = |after: bool| {
            (0..x.rank()).filter(|&axis| !chosen.has(axis) && (axis > last) == after).map(|axis| sizes[axis]).product()
        };
        let shape = (0..x.rank()).map(|axis| if chosen.has(axis) { 1 } else { sizes[axis] }).collect();
        let x = x.detach().permuted(&order).untracked_contiguous(op)?;
        let outer = kept(false);
        let inner = kept(true);
        Ok(Self { op, x, order, outer, len: chosen.count(sizes), inner, shape })
    }

    pub fn not_empty(self) -> Result<Self> {
        if self.len > 0 {
            Ok(self)
        } else {
            Err(Error::shape(self.op, "input", "elements to choose from", self.x.shape()))
        }
    }

    pub fn values(&self, fold: Fold, divisor: f32) -> Result<Tensor<T>> {
        if Tensor::<T>::IS_INT64 {
            return Ok(self.int64(fold)?.0.reinterpret());
        }
        if Tensor::<T>::IS_BYTE {
            let Self { op, outer, len, inner, .. } = *self;
            let (x, order, shape) = (self.x.untracked_copy::<i32>(op)?, self.order.clone(), self.shape.clone());
            return Folding { op, x, order, outer, len, inner, shape }.values(fold, divisor)?.untracked_copy(op);
        }
        let y = Tensor::uninit(self.op, self.x.device(), &self.shape)?;
        self.run(fold, Terms::default(), divisor, None, Some(&y)).map(|_| y)
    }

    /// The results for `i64`, and for an extreme their positions.
    pub fn int64(&self, fold: Fold) -> Result<(Tensor<i64>, Tensor<i32>)> {
        let (y, positions) = self.x.reinterpret::<i64>().folded(self.op, fold, [self.outer, self.len, self.inner])?;
        Ok((y.reshaped(self.op, &self.shape)?, positions.reshaped(self.op, &self.shape)?))
    }

    /// Where each of `targets` first occurs.
    pub fn positions(&self, targets: &Tensor<T>) -> Result<Tensor<i32>> {
        // A position has to fit its type.
        self.x.device().expect_indexable(self.op, self.len)?;
        self.words(Fold::Find, Terms::default(), 1.0, Some(targets))
    }

    /// The results before they are rounded to `T`: integers, or the bits of `f32`.
    pub fn words(&self, fold: Fold, terms: Terms<T>, divisor: f32, targets: Option<&Tensor<T>>) -> Result<Tensor<i32>> {
        self.run(fold, terms, divisor, targets, None)?
            .expect("partials stand in for `y`")
            .reshaped(self.op, &self.shape)
    }

    /// Folds in passes. Each leaves the bits of its partial results for the next, or the last one writes `y`.
    fn run(
        &self,
        fold: Fold,
        terms: Terms<T>,
        divisor: f32,
        targets: Option<&Tensor<T>>,
        y: Option<&Tensor<T>>,
    ) -> Result<Option<Tensor<i32>>> {
        let Self { op, outer, mut len, inner, .. } = *self;
        let mut earlier: Option<Tensor<i32>> = None;
        if !self.x.is_indexable() {
            if outer * inner > 1 {
                return self.run_halves(if outer > 1 { 0 } else { 2 }, fold, terms, divisor, targets, y);
            }
            (earlier, len) = (self.run_halves(1, fold, terms, 1.0, targets, None)?, 2);
        }
        let saturating = self.x.device().tuning().saturating_workgroups;
        loop {
            // `lanes` share a row, or a quad of columns. Rows are read four elements at a time.
            let (lanes, step) = match inner {
                1 => (len.div_ceil(4).next_power_of_two().min(128), 4),
                _ => {
                    // Lanes that share a column meet in shared memory, which pays only if each has folded several.
                    let wanted = (128 * saturating / 4).div_ceil((outer * inner.div_ceil(4)).max(1));
                    let sharing = wanted.clamp(len / QUADS_A_LANE.0, len.div_ceil(4));
                    ((128 / inner.div_ceil(4).next_power_of_two().min(16)).min(sharing.next_power_of_two()), 1)
                }
            };
            let groups = (outer * inner.div_ceil(4)).div_ceil(128 / lanes).max(1);
            let each = (len.div_ceil(lanes * step) * groups / saturating).clamp(QUADS_A_LANE.0, QUADS_A_LANE.1);
            let chunk = each * lanes * step;
            let parts = len.div_ceil(chunk).max(1);

            let y = y.filter(|_| parts == 1);
            let partials =
                y.is_none().then(|| Tensor::uninit(op, self.x.device(), [outer, parts, inner])).transpose()?;
            let (x, targets) = if earlier.is_none() { (Some(&self.x), targets) } else { (None, None) };
            let Terms { term, centres, other, power } = if earlier.is_none() { terms } else { Terms::default() };
            let earlier_ref = earlier.as_ref();
            let later = partials.as_ref();
            let rows = inner == 1;
            kernels::Reduce {
                x,
                earlier: earlier_ref,
                targets,
                centres,
                other: other.map(|other| &other.x),
                y,
                later,
                outer,
                len,
                inner,
                parts,
                chunk,
                divisor: if parts == 1 { divisor } else { 1.0 },
                power,
                fold,
                term,
                rows,
                lanes,
                across: inner.div_ceil(4).next_power_of_two().min(128 / lanes),
            }
            .launch_as(op)?;
            if parts == 1 {
                return Ok(partials);
            }
            (earlier, len) = (partials, parts);
        }
    }

    /// [`Self::run`] on each half of an axis of [outer, len, inner], with the halves' partial results joined along it.
    fn run_halves(
        &self,
        axis: usize,
        fold: Fold,
        terms: Terms<T>,
        divisor: f32,
        targets: Option<&Tensor<T>>,
        y: Option<&Tensor<T>>,
    ) -> Result<Option<Tensor<i32>>> {
        let mut partials = Vec::new();
        for half in halves([self.outer, self.len, self.inner][axis]) {
            let other = terms.other.map(|other| other.part(axis, half)).transpose()?;
            let (targets, y) = (self.results_of(targets, axis, half)?, self.results_of(y, axis, half)?);
            let centres = self.results_of(terms.centres, axis, half)?;
            let terms = Terms { centres: centres.as_ref(), other: other.as_ref(), ..terms };
            partials.extend(self.part(axis, half)?.run(fold, terms, divisor, targets.as_ref(), y.as_ref())?);
        }
        y.is_none().then(|| Tensor::concat(&partials, axis as isize)).transpose()
    }

    fn part(&self, axis: usize, (start, size): (usize, usize)) -> Result<Self> {
        let x = self.x.reshaped(self.op, [self.outer, self.len, self.inner])?;
        let x = x.sliced(self.op, axis, start, size, 1).untracked_contiguous(self.op)?;
        let [outer, len, inner] = [0, 1, 2].map(|axis| x.shape()[axis]);
        Ok(Self { op: self.op, x, order: (0..3).collect(), outer, len, inner, shape: [outer, 1, inner][..].into() })
    }

    /// Of a tensor with an element for each result, those of a [`Self::part`].
    fn results_of<U: Element>(
        &self,
        all: Option<&Tensor<U>>,
        axis: usize,
        (start, size): (usize, usize),
    ) -> Result<Option<Tensor<U>>> {
        let all = all.map(|all| all.detach().reshaped(self.op, [self.outer, 1, self.inner])).transpose()?;
        Ok(all.map(|all| if axis == 1 { all } else { all.sliced(self.op, axis, start, size, 1) }))
    }
}

impl<T: Float> Folding<T> {
    /// The fold of `terms`, in `f32`.
    pub fn floats(&self, fold: Fold, terms: Terms<T>, divisor: f32) -> Result<Tensor<f32>> {
        Ok(self.words(fold, terms, divisor, None)?.reinterpret())
    }

    /// The first element behind each result, or `None` if there are none.
    pub fn firsts(&self) -> Result<Option<Tensor<f32>>> {
        let Self { op, outer, len, inner, .. } = *self;
        let firsts = || self.x.reshaped(op, [outer, len, inner])?.sliced(op, 1, 0, 1, 1).untracked_copy(op);
        (len > 0).then(|| firsts()?.reshaped(op, &self.shape)).transpose()
    }

    /// A function of each element, and of the centre and the scale of its result. See spread.comp.
    pub fn spread(&self, spreading: Spreading, terms: Terms<T>, scales: Option<&Tensor<f32>>) -> Result<Tensor<T>> {
        let Self { op, outer, len, inner, .. } = *self;
        let (whole, results) = ([outer, len, inner], [outer, 1, inner]);
        let x = self.x.reshaped(op, whole)?;
        let other = terms.other.map(|other| other.x.reshaped(op, whole)).transpose()?;
        let per_result = |each: Option<&Tensor<f32>>| {
            each.map(|each| each.untracked_contiguous(op)?.reshaped(op, results)).transpose()
        };
        let centres = per_result(terms.centres)?;
        let scales = per_result(scales)?;
        let power = terms.power;
        let y = Tensor::piecewise(op, x.device(), &whole, |piece, y| {
            let walk = Walk::new(y.shape(), [y.strides(), &[inner, 0, 1]]);
            let Walk { shape, strides: [_, strides], .. } = walk.expect("there are three axes");
            let x = &piece.of(&x)?;
            let other = other.as_ref().map(|other| piece.of(other)).transpose()?;
            let [centres, scales] =
                [&centres, &scales].map(|each| each.as_ref().map(|each| piece.of(each)).transpose());
            let other = other.as_ref();
            let centres = centres?;
            let scales = scales?;
            let (centres, scales) = (centres.as_ref(), scales.as_ref());
            kernels::Spread { x, other, centres, scales, y, shape, strides, power, spreading }.launch_as(op)
        })?
        .reshaped(op, self.x.shape())?;
        let mut back = self.order.clone();
        self.order.iter().enumerate().for_each(|(axis, &from)| back[from] = axis);
        Ok(y.permuted(&back))
    }
}
