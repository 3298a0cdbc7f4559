//! The rows of a batch: their checks, one row that serves every item, and the parts into which large batches are cut.

use std::ops::Range;

use crate::{Device, Element, Error, Result, Tensor};

/// The number of rows of `shape`, if they have `len` bytes.
pub fn count_rows(op: &'static str, argument: &'static str, shape: &[usize], len: usize) -> Result<usize> {
    match *shape {
        [count, got] if got == len => Ok(count),
        _ => Err(Error::shape(op, argument, format_args!("shape [count, {len}]"), shape)),
    }
}

/// An error unless `shape` has a key of `len` bytes for each of `count` items, or one for all.
pub fn expect_keys(op: &'static str, shape: &[usize], count: usize, len: usize) -> Result<()> {
    match shape == [count, len] || shape == [1, len] {
        true => Ok(()),
        false => Err(Error::shape(op, "keys", format_args!("shape [{count}, {len}] or [1, {len}]"), shape)),
    }
}

/// Consecutive parts of `count` items, each of which needs `bytes` of scratch memory. A GPU's have 256 MiB, which
/// keeps it busy.
pub fn parts(device: &Device, count: usize, bytes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let limits = device.info().limits;
    let step = ((limits.work >> 10).min(limits.tensor_bytes) as usize / bytes).max(1);
    (0..count).step_by(step).map(move |start| start..count.min(start + step))
}

/// Tensors whose first axis counts the items. A stride of 0 stands for one row that all of them share.
pub trait Rows: Sized {
    fn count(&self) -> usize;
    fn stride(&self) -> usize;
    fn rows(&self, rows: Range<usize>) -> Self;
    fn columns(&self, start: usize, len: usize) -> Self;

    /// `each` of these rows, or of the only distinct one, as `count` rows.
    fn map_distinct<U: Element>(
        &self,
        op: &'static str,
        count: usize,
        each: impl FnOnce(&Self) -> Result<Tensor<U>>,
    ) -> Result<Tensor<U>> {
        let distinct = if self.stride() == 0 { self.count().min(1) } else { self.count() };
        let mapped = each(&self.rows(0..distinct))?;
        mapped.untracked_broadcast(op, "keys", &[&[count], &mapped.shape()[1..]].concat())
    }
}

impl<T: Element> Rows for Tensor<T> {
    fn count(&self) -> usize {
        self.shape()[0]
    }

    fn stride(&self) -> usize {
        self.strides()[0]
    }

    fn rows(&self, rows: Range<usize>) -> Self {
        self.with_layout(self.layout().sliced(0, rows.start, rows.len(), 1))
    }

    fn columns(&self, start: usize, len: usize) -> Self {
        self.with_layout(self.layout().sliced(1, start, len, 1))
    }
}

/// A caller's view as `count` rows that kernels can take: each is contiguous, and they are packed or all the same.
pub fn packed(op: &'static str, view: &Tensor<u8>, count: usize) -> Result<Tensor<u8>> {
    view.map_distinct(op, count, |rows| rows.untracked_contiguous(op))
}

/// Whether each row of `a` equals that of `b`.
pub fn equal_rows(a: &Tensor<u8>, b: &Tensor<u8>) -> Result<Tensor<bool>> {
    a.eq(b)?.all(1)
}
