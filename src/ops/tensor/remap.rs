//! Copies in which an element's index decides where it comes from: flips and triangles here, and padding.

use smallvec::SmallVec;

use super::Axes;
use super::folding::Chosen;
use super::operand::bits;
use crate::kernels::{self, Mapping};
use crate::tensor::MAX_RANK;
use crate::{Device, Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// A copy with the order of each of `axes` reversed.
    pub fn flip(&self, axes: impl Axes) -> Result<Self> {
        self.reversed("flip", Chosen::new("flip", self.shape(), axes.listed())?)
    }

    pub(super) fn reversed(&self, op: &'static str, chosen: Chosen) -> Result<Self> {
        let y = self.remap(op, Mapping::Flip, self.shape(), |axis| chosen.has(axis).then_some(1), T::default())?;
        Ok(y.with_higher_gradient(op, [Some(self)], move |dy, _, _| Ok([Some(dy.reversed(op, chosen)?)])))
    }

    /// Each matrix of the last two axes with zeros above `diagonal`. The main diagonal is 0, and 1 lies above it.
    pub fn tril(&self, diagonal: isize) -> Result<Self> {
        self.band("tril", isize::MIN, diagonal)
    }

    /// Each matrix of the last two axes with zeros below `diagonal`. The main diagonal is 0, and 1 lies above it.
    pub fn triu(&self, diagonal: isize) -> Result<Self> {
        self.band("triu", diagonal, isize::MAX)
    }

    /// A matrix with ones on its main diagonal and zeros elsewhere.
    ///
    /// Reference: PyTorch.
    pub fn eye(device: &Device, rows: usize, columns: usize) -> Result<Self> {
        let one = Self::filled("eye", device, &[], T::nearest(1.0))?;
        one.untracked_broadcast("eye", "input", &[rows, columns])?.band("eye", 0, 0)
    }

    /// Keeps the diagonals from `low` to `high`.
    fn band(&self, op: &'static str, low: isize, high: isize) -> Result<Self> {
        if self.rank() < 2 {
            return Err(Error::shape(op, "input", "at least 2 axes", self.shape()));
        }
        let marks = [low, high].map(|diagonal| diagonal.clamp(i32::MIN as isize, i32::MAX as isize) as u32 as usize);
        let mark = |axis| marks.get(self.rank() - 1 - axis).copied();
        let y = self.remap(op, Mapping::Band, self.shape(), mark, T::default())?;
        Ok(y.with_higher_gradient(op, [Some(self)], move |dy, _, _| Ok([Some(dy.band(op, low, high)?)])))
    }

    /// An untracked tensor of `shape`. `mark` is remap.comp's for each axis, or `None` for one that stays as it is.
    pub(super) fn remap(
        &self,
        op: &'static str,
        mapping: Mapping,
        shape: &[usize],
        mark: impl Fn(usize) -> Option<usize>,
        fill: T,
    ) -> Result<Self> {
        if Self::IS_INT64 {
            let mark: &dyn Fn(usize) -> Option<usize> = &mark;
            return Self::by_halves(op, |half| half.of(self).remap(op, mapping, shape, mark, half.of_value(fill)));
        }
        let y = Self::uninit(op, self.device(), shape)?;
        // Each is the size in y, the size and the stride in x, and the mark. Axes that stay merge where they can.
        let mut axes: SmallVec<[([usize; 3], Option<usize>); MAX_RANK]> = SmallVec::new();
        for (axis, (&size, &stride)) in self.shape().iter().zip(self.strides()).enumerate().rev() {
            match (axes.last_mut(), mark(axis)) {
                (_, None) if size == 1 => {}
                (Some(([merged, own, step], None)), None) if stride == *own * *step => {
                    (*merged, *own) = (*merged * size, *own * size);
                }
                (_, mark) => axes.push(([shape[axis], size, stride], mark)),
            }
        }
        let rank = axes.len().max(4).next_power_of_two();
        axes.resize(MAX_RANK, ([1, 1, 0], None));
        let [shape, x_shape, x_strides] = [0, 1, 2].map(|part| std::array::from_fn(|axis| axes[axis].0[part]));
        let marks = std::array::from_fn(|axis| axes[axis].1.unwrap_or(0));
        kernels::Remap { x: self, y: &y, shape, x_shape, x_strides, marks, fill: bits(fill), mapping, rank }
            .launch_as(op)?;
        Ok(y)
    }
}
