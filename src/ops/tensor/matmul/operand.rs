//! Brings an operand of a product into a layout that the kernels read.

use crate::tensor::Dims;
use crate::{Float, Padding, Result, Tensor};

/// The halves in a 16-byte access.
const VECTOR: usize = 8;

/// A batch of matrices whose elements are neighbours along one of their two axes.
pub struct Matrices<T: Float> {
    /// Broadcast to the batch, and with that axis last.
    pub tensor: Tensor<T>,
    /// Whether the axes were swapped to put it there.
    pub transposed: bool,
    /// The step along the other axis.
    pub pitch: usize,
    /// Whether every line starts on a 16-byte boundary and is whole vectors long, with zeros as padding.
    pub aligned: bool,
}

impl<T: Float> Matrices<T> {
    /// With `pad`, an operand that is not aligned is copied into one that is.
    pub fn new(op: &'static str, x: &Tensor<T>, batch: &[usize], pad: bool) -> Result<Self> {
        let has_lines = |x: &Tensor<T>| {
            let mut axes = x.layout().axes().rev();
            let (Some((len, step)), Some((lines, pitch))) = (axes.next(), axes.next()) else { return false };
            (step == 1 || len <= 1) && (pitch >= len || lines <= 1)
        };
        let (x, flipped) = (x.detach(), x.detach().flipped());
        // A lone column is better read as one line than as many lines of one element.
        let transposed = has_lines(&flipped) && (!has_lines(&x) || x.shape()[x.rank() - 1] == 1);
        let mut lines = if transposed { flipped } else { x };
        if pad && !is_aligned(&lines) {
            lines = lines.zero_padded(op, lines.rank() - 1, VECTOR)?;
        } else if !has_lines(&lines) {
            lines = lines.untracked_copy(op)?;
        }
        let shape = [batch, &lines.shape()[lines.rank() - 2..]].concat();
        Ok(Self::describe(lines.untracked_broadcast(op, "input", &shape)?, transposed))
    }

    fn describe(tensor: Tensor<T>, transposed: bool) -> Self {
        let last = tensor.rank() - 1;
        let pitch = if tensor.shape()[last - 1] > 1 { tensor.strides()[last - 1] } else { tensor.shape()[last] };
        Self { aligned: is_aligned(&tensor), tensor, transposed, pitch }
    }

    pub fn batch(&self) -> &[usize] {
        &self.tensor.shape()[..self.tensor.rank() - 2]
    }

    pub fn batch_strides(&self) -> &[usize] {
        &self.tensor.strides()[..self.tensor.rank() - 2]
    }

    /// A copy whose batch is one run.
    pub fn packed(&self, op: &'static str) -> Result<Self> {
        Ok(Self::describe(self.tensor.untracked_contiguous(op)?, self.transposed))
    }
}

fn is_aligned<T: Float>(lines: &Tensor<T>) -> bool {
    let mut axes = lines.layout().axes().rev();
    lines.layout().offset.is_multiple_of(VECTOR)
        && axes.next().is_some_and(|(len, step)| len % VECTOR == 0 && step == 1)
        && axes.enumerate().all(|(back, (size, stride))| size <= 1 || stride % VECTOR == 0 && (back > 0 || stride > 0))
}

impl<T: Float> Tensor<T> {
    /// A contiguous copy with zeros appended to `axis` up to a multiple of `multiple`.
    pub(crate) fn zero_padded(&self, op: &'static str, axis: usize, multiple: usize) -> Result<Self> {
        let mut padding = Dims::from(self.shape());
        padding[axis] = padding[axis].next_multiple_of(multiple) - padding[axis];
        // Joined, such short rows would each be written in two parts of single elements.
        if axis + 1 == self.rank() && self.shape()[axis] < multiple {
            let padded = self.pad([0, padding[axis] as isize], Padding::Constant(0.0));
            return padded.map_err(|error| error.in_op(op));
        }
        let zeros = Self::zeros(self.device(), [])?.untracked_broadcast(op, "input", &padding)?;
        Self::concat_as(op, &[self, &zeros], axis as isize)
    }
}
