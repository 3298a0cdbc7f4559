//! Padding the edges of a tensor.

use super::folding::Chosen;
use super::operand::element;
use crate::kernels::Mapping;
use crate::tensor::{Dims, Direction};
use crate::{Element, Error, Result, Tensor};

const OP: &str = "pad";
const BACKWARD: &str = "pad backward";

/// What [`Tensor::pad`] puts beyond the edges.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Padding {
    /// One value.
    Constant(f64),
    /// The mirror image about the edge, which is not repeated: 3 2 | 1 2 3 | 2 1.
    Reflect,
    /// The edge again: 1 1 | 1 2 3 | 3 3.
    Replicate,
    /// The other end: 2 3 | 1 2 3 | 1 2.
    Circular,
}

impl<T: Element> Tensor<T> {
    /// Pads the last axes, as `torch.nn.functional.pad` does. `amounts` are how much to add before and after the last
    /// axis, then before and after the one before it, and so on. A negative amount crops, before anything is added.
    ///
    /// # Errors
    /// [`Error::Argument`] unless `amounts` are pairs for axes that the tensor has, and [`Error::Shape`] for an axis
    /// that is too short to crop, to reflect, to replicate or to wrap once.
    pub fn pad(&self, amounts: impl AsRef<[isize]>, padding: Padding) -> Result<Self> {
        let amounts = amounts.as_ref();
        let rank = self.rank();
        if amounts.len() % 2 != 0 || amounts.len() > 2 * rank {
            return Err(Error::argument(OP, "amounts", format_args!("at most {rank} pairs"), amounts));
        }
        let (mapping, fill) = match padding {
            Padding::Constant(value) => (Mapping::Constant, element(OP, "padding", value)?),
            Padding::Reflect => (Mapping::Reflect, T::default()),
            Padding::Replicate => (Mapping::Replicate, T::default()),
            Padding::Circular => return self.wrapped(OP, amounts),
        };
        let mut x = self.clone();
        let mut shape = Dims::from(self.shape());
        let mut added = vec![[0; 2]; rank];
        for (axis, pair) in (0..rank).rev().zip(amounts.chunks(2)) {
            let short = || {
                let expected = format_args!("enough on axis {axis} for {padding:?} by {pair:?}");
                Error::shape(OP, "input", expected, self.shape())
            };
            let [cut, cut_after] = [pair[0], pair[1]].map(|amount| amount.min(0).unsigned_abs());
            let [before, after] = [pair[0], pair[1]].map(|amount| amount.max(0).unsigned_abs());
            let kept = shape[axis].checked_sub(cut.saturating_add(cut_after)).ok_or_else(short)?;
            let most = match padding {
                Padding::Reflect => kept.saturating_sub(1),
                Padding::Replicate if kept == 0 => 0,
                _ => usize::MAX,
            };
            if before.max(after) > most {
                return Err(short());
            }
            x = x.sliced(OP, axis, cut, kept, 1);
            (shape[axis], added[axis]) = (kept.saturating_add(before + after), [before, after]);
        }
        let map = move |x: &Self, direction, fill| match direction {
            Direction::Forward => {
                x.remap(OP, mapping, &shape, |axis| (added[axis] != [0; 2]).then_some(added[axis][0]), fill)
            }
            Direction::Adjoint => {
                let mut padded = added.iter().enumerate().filter(|&(_, &added)| added != [0; 2]);
                padded.try_fold(x.clone(), |dy, (axis, &added)| dy.unpadded(axis, added, padding))
            }
        };
        let y = map(&x, Direction::Forward, fill)?;
        Ok(y.with_linear_gradient(OP, &x, move |x, direction| map(x, direction, T::default())))
    }

    /// The gradient of padding one axis: the middle, with each margin added to where it came from.
    fn unpadded(&self, axis: usize, [before, after]: [usize; 2], padding: Padding) -> Result<Self> {
        let size = self.shape()[axis] - before - after;
        let middle = self.sliced(BACKWARD, axis, before, size, 1);
        if let Padding::Constant(_) = padding {
            return Ok(middle);
        }
        let dx = middle.untracked_copy::<T>(BACKWARD)?;
        for (start, len) in [(0, before), (before + size, after)].into_iter().filter(|&(_, len)| len > 0) {
            let margin = self.sliced(BACKWARD, axis, start, len, 1);
            let (inset, folded) = if padding == Padding::Reflect {
                (1, margin.reversed(BACKWARD, Chosen::only(axis))?)
            } else {
                (0, margin.untracked_sum_to(BACKWARD, margin.sliced(BACKWARD, axis, 0, 1, 1).shape())?)
            };
            let len = folded.shape()[axis];
            let place = dx.sliced(BACKWARD, axis, if start == 0 { inset } else { size - inset - len }, len, 1);
            place.assign(BACKWARD, &place.untracked_add(BACKWARD, &folded)?)?;
        }
        Ok(dx)
    }
}
