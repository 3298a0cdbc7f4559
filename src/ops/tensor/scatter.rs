//! Writing to the elements or rows that indices name.

use std::borrow::Borrow;

use super::operand::Right;
use super::places::Places;
use super::segments::{Base, Segments};
use crate::kernels::{Merge, Operator};
use crate::tensor::Dims;
use crate::{Element, Error, Index, Number, Result, Tensor};

/// How [`Tensor::scatter_reduce`] merges the values that meet in one element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScatterReduction {
    /// Their sum.
    Sum,
    /// Their product.
    Prod,
    /// Their mean, which for integers is rounded down.
    Mean,
    /// The greatest, or NaN if there is one. Ties share the gradient.
    Max,
    /// The least, or NaN if there is one. Ties share the gradient.
    Min,
}

/// # Scatters
///
/// Each returns a new tensor, with the same bits on every run. Every index is tested against its axis on the device, in
/// every mode. A bad one gives [`Error::Index`] when the result is read.
impl<T: Element> Tensor<T> {
    /// A copy with each element of `source` at the same position, but with its `index` along `axis`:
    /// `y[i][index[i][j]] = source[i][j]` for axis 1. A negative index is out of range.
    ///
    /// Where indices repeat the last one wins, and it alone gets a gradient.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `index` suits [`gather`](Self::gather), and is on no axis longer than `source`.
    pub fn scatter<I: Index>(&self, axis: isize, index: &Tensor<I>, source: &Self) -> Result<Self> {
        let (places, source) = self.entries_along("scatter", axis, index, source)?;
        self.overwritten("scatter", "scatter backward", &places, &source)
    }

    /// A copy after `x[indices[0], indices[1], …] = values`, or `+=` with `accumulate`.
    ///
    /// The indices broadcast together, and `values` to what they select. A negative index counts from the end. Without
    /// `accumulate`, the last of repeated indices wins, and it alone gets a gradient.
    pub fn index_put<I: Index>(
        &self,
        indices: &[impl Borrow<Tensor<I>>],
        values: &Self,
        accumulate: bool,
    ) -> Result<Self> {
        const OP: &str = "index_put";
        const BACKWARD: &str = "index_put backward";
        if indices.is_empty() {
            return Err(Error::argument(OP, "indices", "at least one tensor", 0));
        }
        values.expect_device(OP, "values", self.device())?;
        let (places, shape) = self.leading_places(OP, &indices.iter().map(Borrow::borrow).collect::<Vec<_>>())?;
        values.untracked_broadcast(OP, "values", &shape)?;
        let values = &values.expand(shape)?;
        match accumulate {
            false => self.overwritten(OP, BACKWARD, &places, values),
            true => self.merged(OP, BACKWARD, places, values, Merge::Sum, true),
        }
    }

    /// The places that `index` names, and the part of `source` that goes there.
    fn entries_along<I: Index>(
        &self,
        op: &'static str,
        axis: isize,
        index: &Tensor<I>,
        source: &Self,
    ) -> Result<(Places, Self)> {
        let axis = self.axis(op, axis)?;
        let sizes = index.shape();
        index.expect_device(op, "index", self.device())?;
        source.expect_device(op, "source", self.device())?;
        if source.rank() != index.rank() || source.shape().iter().zip(sizes).any(|(own, needed)| own < needed) {
            return Err(Error::shape(op, "source", format_args!("at least the sizes {sizes:?}"), source.shape()));
        }
        let source = (0..sizes.len()).fold(source.clone(), |part, axis| part.sliced(op, axis, 0, sizes[axis], 1));
        Ok((Places::along(op, self.shape(), axis, index)?, source))
    }

    fn overwritten(&self, op: &'static str, backward: &'static str, places: &Places, source: &Self) -> Result<Self> {
        let winners = places.inverse(op)?;
        let entries = Dims::from(source.shape());
        let y = winners.pick(op, Some(source), Some(self), self.shape())?;
        Ok(y.with_higher_gradient(op, [Some(self), Some(source)], move |dy, needs, _| {
            Ok([
                needs[0].then(|| dy.without_placed(backward, winners.clone())).transpose()?,
                needs[1].then(|| dy.gathered(backward, backward, winners.inverse(backward)?, &entries)).transpose()?,
            ])
        }))
    }

    pub(super) fn merged(
        &self,
        op: &'static str,
        backward: &'static str,
        places: Places,
        source: &Self,
        merge: Merge,
        include_self: bool,
    ) -> Result<Self> {
        let segments = Segments::new(op, &places)?;
        let y = segments.merge(op, merge, source, Base::Tensor(self, include_self))?;
        // The gradient of a sum or a mean needs no values, so they are free to go or to be overwritten.
        let saved = (!matches!(merge, Merge::Sum | Merge::Mean)).then(|| (self.save(), source.save()));
        let meeting = Meeting { op: backward, places, segments, include_self, entries: source.shape().into() };
        Ok(y.with_higher_gradient(op, [Some(self), Some(source)], move |dy, _, tape| {
            // The other merges are linear in their members, or piecewise so.
            if merge == Merge::Prod {
                tape.expect_first_order()?;
            }
            let members =
                saved.as_ref().map(|(x, source)| Ok::<_, Error>([x.get(op)?.cast()?, source.get(op)?.cast()?]));
            let [dx, dsource] = meeting.gradients(merge, &dy.cast()?, members.transpose()?)?;
            Ok([Some(dx.cast()?), Some(dsource.cast()?)])
        }))
    }
}

impl<T: Number> Tensor<T> {
    /// As [`scatter`](Self::scatter), but the values that meet in an element are merged, along with the element's own
    /// if `include_self`. An element that no index names keeps its value.
    ///
    /// Halves are merged in `f32`. It stays fast when nearly all indices are the same.
    pub fn scatter_reduce<I: Index>(
        &self,
        axis: isize,
        index: &Tensor<I>,
        source: &Self,
        reduction: ScatterReduction,
        include_self: bool,
    ) -> Result<Self> {
        let (places, source) = self.entries_along("scatter_reduce", axis, index, source)?;
        let merge = match reduction {
            ScatterReduction::Sum => Merge::Sum,
            ScatterReduction::Prod => Merge::Prod,
            ScatterReduction::Mean => Merge::Mean,
            ScatterReduction::Max => Merge::Max,
            ScatterReduction::Min => Merge::Min,
        };
        self.merged("scatter_reduce", "scatter_reduce backward", places, &source, merge, include_self)
    }
}

/// A value for each member of a merge: the destination's own elements, and the source's.
type Members = [Tensor<f32>; 2];

/// Which members met in which element, for the gradient.
struct Meeting {
    op: &'static str,
    places: Places,
    segments: Segments,
    include_self: bool,
    entries: Dims,
}

impl Meeting {
    /// `values` are absent for a sum and a mean.
    fn gradients(&self, merge: Merge, dy: &Tensor<f32>, values: Option<Members>) -> Result<Members> {
        let matches = |a: &Tensor<f32>, b: Right<f32>| a.untracked_binary(self.op, Operator::Matches, b, None);
        let [dx, dsource] = match (merge, values) {
            (Merge::Sum, _) => self.spread(dy)?,
            (_, None) => {
                let ones = |shape| Tensor::filled(self.op, dy.device(), shape, 1.0);
                self.spread(&dy.div(self.merge(Merge::Sum, &[ones(dy.shape())?, ones(&self.entries)?])?)?)?
            }
            // The product of the others is that of all but the zeros, if no zero is among the others.
            (Merge::Prod, Some(values)) => {
                let zero = each(|side| matches(&values[side], Right::Scalar(0.0)))?;
                let factors = each(|side| values[side].add(&zero[side]))?;
                let scaled = self.spread(&dy.mul(self.merge(Merge::Prod, &factors)?)?)?;
                let zeros = self.spread(&self.merge(Merge::Sum, &zero)?)?;
                each(|side| scaled[side].div(&factors[side])?.mul(matches(&zeros[side], Right::Tensor(&zero[side]))?))?
            }
            (_, Some(values)) => {
                let extreme = self.spread(&self.merge(merge, &values)?)?;
                let ties = each(|side| matches(&values[side], Right::Tensor(&extreme[side])))?;
                let share = self.spread(&dy.div(self.merge(Merge::Sum, &ties)?)?)?;
                each(|side| share[side].mul(&ties[side]))?
            }
        };
        match self.include_self {
            true => Ok([dx, dsource]),
            false => Ok([dy.without_placed(self.op, self.places.inverse(self.op)?)?, dsource]),
        }
    }

    fn merge(&self, merge: Merge, [own, source]: &Members) -> Result<Tensor<f32>> {
        self.segments.merge(self.op, merge, source, Base::Tensor(own, self.include_self))
    }

    /// Gives each member the value of the element where it met the others.
    fn spread(&self, y: &Tensor<f32>) -> Result<Members> {
        Ok([y.clone(), y.gathered(self.op, self.op, self.places.clone(), &self.entries)?])
    }
}

fn each(side: impl Fn(usize) -> Result<Tensor<f32>>) -> Result<Members> {
    Ok([side(0)?, side(1)?])
}
