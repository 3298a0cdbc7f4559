//! Tensors with more elements than a kernel indexes, which elementwise ops and copies take a piece at a time.
//!
//! A piece is a view, whose address has all 64 bits, so the kernels keep their 32-bit indices.

use crate::{Device, Element, Result, Tensor};

/// Pieces start at multiples of this where they can, so that they keep their wide accesses.
const ALIGNMENT: usize = 16;

/// A run of neighbouring elements of a result.
pub struct Piece<'a> {
    op: &'static str,
    whole: &'a [usize],
    /// The start and the length on each leading axis. It has the rest whole.
    cuts: &'a [(usize, usize)],
}

impl Piece<'_> {
    /// What of `x`, broadcast to the result, belongs to this piece. A kernel can index it.
    pub fn of<T: Element>(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let mut x = x.untracked_broadcast(self.op, "input", self.whole)?;
        for (axis, &(start, len)) in self.cuts.iter().enumerate() {
            x = x.sliced(self.op, axis, start, len, 1);
        }
        if x.is_indexable() { Ok(x) } else { x.untracked_copy(self.op) }
    }
}

impl<T: Element> Tensor<T> {
    /// Whether one kernel can take this view.
    pub(crate) fn is_indexable(&self) -> bool {
        self.numel().max(self.layout().span()) <= self.device().kernel_elements()
    }

    /// A new tensor, of which `fill` is given each piece to write. Nearly always there is one.
    pub(crate) fn piecewise(
        op: &'static str,
        device: &Device,
        shape: &[usize],
        fill: impl Fn(&Piece, &Self) -> Result<()>,
    ) -> Result<Self> {
        let y = Self::uninit(op, device, shape)?;
        let most = device.kernel_elements();
        if y.numel() <= most {
            return fill(&Piece { op, whole: shape, cuts: &[] }, &y).map(|()| y);
        }
        let inner = |axis: usize| shape[axis + 1..].iter().product::<usize>();
        let axis = (0..shape.len()).find(|&axis| inner(axis) <= most).expect("the last axis has no inner ones");
        let step = aligned(most / inner(axis));
        for outer in 0..shape[..axis].iter().product() {
            let place = |own: usize| (outer / shape[own + 1..axis].iter().product::<usize>() % shape[own], 1);
            for band in bands(shape[axis], step) {
                let cuts: Vec<_> = (0..axis).map(place).chain([band]).collect();
                let piece = Piece { op, whole: shape, cuts: &cuts };
                fill(&piece, &piece.of(&y)?)?;
            }
        }
        Ok(y)
    }

    /// [`Self::assign`] in halves of the axis that reaches furthest in either view.
    pub(super) fn assign_halves<U: Element>(&self, op: &'static str, x: &Tensor<U>) -> Result<()> {
        let reach = |&axis: &usize| (self.shape()[axis] - 1) * self.strides()[axis].max(x.strides()[axis]);
        let axis = (0..self.rank()).max_by_key(reach).expect("a scalar is indexable");
        halves(self.shape()[axis]).into_iter().try_for_each(|(start, len)| {
            self.detach().sliced(op, axis, start, len, 1).assign(op, &x.detach().sliced(op, axis, start, len, 1))
        })
    }
}

/// The start and the length of each run of at most `band`. There is at least one.
pub fn bands(count: usize, band: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count.max(1)).step_by(band).map(move |start| (start, band.min(count - start)))
}

/// The start and the length of each half of an axis of two or more.
pub fn halves(size: usize) -> [(usize, usize); 2] {
    let first = aligned(size / 2);
    [(0, first), (first, size - first)]
}

fn aligned(count: usize) -> usize {
    if count < ALIGNMENT { count } else { count / ALIGNMENT * ALIGNMENT }
}
