//! Shapes and strides, and the arithmetic of views.

use smallvec::SmallVec;

use crate::{Error, Result};

pub const MAX_RANK: usize = 8;
/// As many as the largest allocation has bytes.
const MAX_ELEMENTS: usize = u32::MAX as usize;

pub type Dims = SmallVec<[usize; MAX_RANK]>;

/// Where a tensor's elements lie in its storage. Strides are never negative.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [usize; MAX_RANK],
    pub offset: usize,
}

impl Layout {
    pub fn contiguous(op: &'static str, shape: &[usize]) -> Result<Self> {
        Error::within(op, shape.len(), MAX_RANK, "axes in a tensor")?;
        // Empty axes count as 1, so that no part of any shape overflows.
        let got = shape.iter().fold(1u128, |count, &size| count.saturating_mul(size.max(1) as u128));
        Error::within(op, got, MAX_ELEMENTS, "elements in a tensor")?;
        let mut layout = Self { rank: shape.len(), shape: [1; MAX_RANK], strides: [0; MAX_RANK], offset: 0 };
        let mut stride = 1;
        for (axis, &size) in shape.iter().enumerate().rev() {
            (layout.shape[axis], layout.strides[axis]) = (size, stride);
            stride *= size.max(1);
        }
        Ok(layout)
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    pub fn strides(&self) -> &[usize] {
        &self.strides[..self.rank]
    }

    /// Each axis's size and stride.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + '_ {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    pub fn numel(&self) -> usize {
        self.shape().iter().product()
    }

    /// The number of elements, with an empty axis counted as 1.
    pub fn volume(&self) -> usize {
        self.shape().iter().map(|&size| size.max(1)).product()
    }

    /// The elements from the first to the last, gaps included.
    pub fn span(&self) -> usize {
        if self.numel() == 0 { 0 } else { 1 + self.axes().map(|(size, stride)| (size - 1) * stride).sum::<usize>() }
    }

    pub fn is_contiguous(&self) -> bool {
        let mut steps = self.axes().rev().filter(|&(size, _)| size != 1);
        self.numel() == 0 || steps.try_fold(1, |next, (size, stride)| (stride == next).then_some(next * size)).is_some()
    }

    /// Whether an element appears more than once, as after `expand`.
    pub fn repeats(&self) -> bool {
        self.numel() > 0 && self.axes().any(|(size, stride)| size > 1 && stride == 0)
    }

    /// Axis `i` becomes what was `order[i]`. Axes that `order` leaves out stay at their first index.
    pub fn permuted(&self, order: &[usize]) -> Self {
        let mut layout = Self { rank: order.len(), ..*self };
        for (axis, &from) in order.iter().enumerate() {
            (layout.shape[axis], layout.strides[axis]) = (self.shape[from], self.strides[from]);
        }
        layout
    }

    /// For elements of two words, where one of those lies in each, counted in words.
    pub fn of_word(&self, word: usize) -> Self {
        Self { offset: 2 * self.offset + word, strides: self.strides.map(|stride| 2 * stride), ..*self }
    }

    /// For elements of so many `words`, a vector of all the words from the first element to the last.
    pub fn spanned(&self, words: usize) -> Self {
        let mut shape = [1; MAX_RANK];
        shape[0] = words * self.span();
        Self { rank: 1, shape, strides: [1; MAX_RANK], offset: words * self.offset }
    }

    pub fn transposed(mut self, a: usize, b: usize) -> Self {
        self.shape.swap(a, b);
        self.strides.swap(a, b);
        self
    }

    /// `len` indices of `axis`, `step` apart, which the caller has checked.
    pub fn sliced(mut self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        self.shape[axis] = len;
        if self.numel() > 0 {
            self.offset += start * self.strides[axis];
            self.strides[axis] *= if len > 1 { step } else { 1 };
        }
        self
    }

    /// Without axes `a` and `b`, and with a last one along their diagonal. An `offset` above 0 moves it along `b`.
    pub fn diagonal(&self, a: usize, b: usize, offset: isize) -> Self {
        let skips = [offset.min(0).unsigned_abs().min(self.shape[a]), offset.max(0).unsigned_abs().min(self.shape[b])];
        let len = (self.shape[a] - skips[0]).min(self.shape[b] - skips[1]);
        let mut square = self.sliced(a, skips[0], len, 1).sliced(b, skips[1], len, 1);
        if len > 1 {
            square.strides[a] += square.strides[b];
        }
        square.permuted(&(0..self.rank).filter(|&axis| axis != a && axis != b).chain([a]).collect::<Dims>())
    }

    pub fn expanded(&self, op: &'static str, argument: &'static str, shape: &[usize]) -> Result<Self> {
        let mismatch =
            || Error::shape(op, argument, format_args!("a shape that broadcasts to {shape:?}"), self.shape());
        let mut layout = Self { offset: self.offset, strides: [0; MAX_RANK], ..Self::contiguous(op, shape)? };
        let added = shape.len().checked_sub(self.rank).ok_or_else(mismatch)?;
        for ((size, stride), axis) in self.axes().zip(added..) {
            match size {
                _ if size == shape[axis] => layout.strides[axis] = stride,
                1 => {}
                _ => return Err(mismatch()),
            }
        }
        Ok(layout)
    }

    /// The same elements in the shape of `target`, a contiguous layout of as many, if strides can express that.
    pub fn viewed_as(&self, mut target: Self) -> Option<Self> {
        target.offset = self.offset;
        if self.is_contiguous() {
            return Some(target);
        }
        // Each new axis takes a factor of the current run, a stretch of old axes that steps evenly.
        let mut old = self.axes().rev().filter(|&(size, _)| size != 1).peekable();
        let (mut left, mut stride) = (1, 1);
        for axis in (0..target.rank).rev() {
            let size = target.shape[axis];
            if left == 1 && size != 1 {
                (left, stride) = old.next()?;
            }
            while left % size != 0 {
                left *= old.next_if(|&(_, next)| next == left * stride)?.0;
            }
            target.strides[axis] = stride;
            (left, stride) = (left / size, stride * size);
        }
        Some(target)
    }
}

pub fn axis(op: &'static str, axis: isize, rank: usize) -> Result<usize> {
    let position = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    position.filter(|&position| position < rank).ok_or(Error::Axis { op, axis, rank })
}

/// The shape to which both broadcast, by NumPy's rule.
pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Option<Dims> {
    let size = |shape: &[usize], back: usize| shape.len().checked_sub(back + 1).map_or(1, |axis| shape[axis]);
    let both = |back| match (size(a, back), size(b, back)) {
        (1, size) | (size, 1) => Some(size),
        (a, b) => (a == b).then_some(a),
    };
    (0..a.len().max(b.len())).rev().map(both).collect()
}
