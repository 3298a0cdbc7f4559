//! What every indexing op comes down to: a table of rows, and for each entry the row that it reads or writes.
//!
//! Indices are tested here and nowhere else. The kernels that move data see only places, and skip those of bad indices.

use super::pieces::bands;
use super::strided::Walk;
use crate::tensor::{Dims, Layout, MAX_RANK};
use crate::{DType, Element, Error, Index, Result, Tensor, kernels};

impl<I: Index> Tensor<I> {
    /// The indices as contiguous words, and whether those are signed. An `i64` saturates, which is past any axis.
    pub(crate) fn index_words(&self, op: &'static str) -> Result<(Tensor<u32>, bool)> {
        match I::DTYPE {
            DType::I64 => Ok((self.int64_map(op, kernels::Int64Op::Saturate, None, 0, 0)?, true)),
            DType::U8 | DType::I8 => Ok((self.untracked_copy(op)?, I::DTYPE == DType::I8)),
            dtype => Ok((self.untracked_contiguous(op)?.reinterpret(), dtype == DType::I32)),
        }
    }
}

/// What an index below zero means.
#[derive(Clone, Copy, PartialEq)]
pub enum Negative {
    Refused,
    FromEnd,
}

#[derive(Clone)]
pub struct Places {
    /// For each entry a row, or for none a word that is at least `rows`. Nobody else can write them.
    pub words: Tensor<u32>,
    pub rows: usize,
}

impl Places {
    /// Places in a table whose rows have the axes `table`.
    ///
    /// Each of `indices`, which is not empty, gives one axis and broadcasts to `entries`. Any other axis of the table
    /// takes the entry's own coordinate on that axis, which the caller has checked.
    pub fn locate<I: Index>(
        op: &'static str,
        table: &[usize],
        entries: &[usize],
        indices: &[(usize, &Tensor<I>)],
        negative: Negative,
    ) -> Result<Self> {
        let layout = Layout::contiguous(op, table)?;
        indices[0].1.device().expect_indexable(op, layout.volume())?;
        let own = |axis: &usize| *axis < table.len() && indices.iter().all(|(indexed, _)| indexed != axis);
        let steps: Dims = (0..entries.len()).map(|axis| if own(&axis) { layout.strides()[axis] } else { 0 }).collect();
        let Walk { shape, strides: [steps], .. } =
            Walk::<MAX_RANK, 1>::new(Layout::contiguous(op, entries)?.shape(), [&steps]).expect("the rank was checked");

        let rows = layout.numel();
        let mut located = None;
        for &(axis, index) in indices {
            let (indices, signed) = &index.untracked_broadcast(op, "index", entries)?.index_words(op)?;
            let (signed, wraps) = (*signed, *signed && negative == Negative::FromEnd);
            let count = indices.numel();
            let size = table[axis];
            let step = layout.strides()[axis];
            let earlier = located.as_ref();
            let places = &Tensor::uninit(op, index.device(), [count])?;
            kernels::PlacesLocate { indices, earlier, places, shape, steps, count, size, step, rows, signed, wraps }
                .launch_as(op)?;
            located = Some(places.clone());
        }
        Ok(Self { words: located.expect("there is an index"), rows })
    }

    /// The elements of `table` that `index` names along `axis`, as in `torch.gather`.
    pub fn along<I: Index>(op: &'static str, table: &[usize], axis: usize, index: &Tensor<I>) -> Result<Self> {
        let fits = |own: usize| own == axis || index.shape()[own] <= table[own];
        if index.rank() != table.len() || !(0..table.len()).all(fits) {
            let expected = format_args!("the rank of {table:?}, and no longer axis but axis {axis}");
            return Err(Error::shape(op, "index", expected, index.shape()));
        }
        Self::locate(op, table, index.shape(), &[(axis, index)], Negative::Refused)
    }

    pub fn count(&self) -> usize {
        self.words.numel()
    }

    /// For each row, the last entry that has it as its place.
    pub fn inverse(&self, op: &'static str) -> Result<Self> {
        let places = &self.words;
        let count = self.count();
        let rows = self.rows;
        let last = Tensor::filled(op, places.device(), &[rows], -1)?;
        kernels::PlacesInvert { places, last: &last, count, rows }.launch_as(op)?;
        Ok(Self { words: last.reinterpret(), rows: count })
    }

    /// Each entry's row of `table`, or for an entry without a place its own row of `rest`, in the given shape.
    /// Either may be absent, and is then zero.
    pub fn pick<T: Element>(
        &self,
        op: &'static str,
        table: Option<&Tensor<T>>,
        rest: Option<&Tensor<T>>,
        shape: &[usize],
    ) -> Result<Tensor<T>> {
        let y = Tensor::uninit(op, self.words.device(), shape)?;
        if !Tensor::<T>::IS_INT64 {
            return self.pick_into(op, table, rest, &y).map(|()| y);
        }
        let words = |x: Option<&Tensor<T>>| x.map(|x| Ok::<_, Error>(x.untracked_contiguous(op)?.spanned_words()));
        let (table, rest) = (words(table).transpose()?, words(rest).transpose()?);
        self.pick_into(op, table.as_ref(), rest.as_ref(), &y.spanned_words()).map(|()| y)
    }

    fn pick_into<T: Element>(
        &self,
        op: &'static str,
        table: Option<&Tensor<T>>,
        rest: Option<&Tensor<T>>,
        y: &Tensor<T>,
    ) -> Result<()> {
        let device = self.words.device();
        let count = self.count();
        if y.numel() == 0 {
            return Ok(());
        }
        let width = y.numel() / count;
        device.expect_indexable(op, width)?;
        // As many rows as a kernel indexes: nearly always, all.
        let band = device.kernel_elements() / width;
        let flat = |x: &Tensor<T>| x.untracked_contiguous(op)?.reshaped(op, [x.numel()]);
        let table = table.map(flat).transpose()?;
        let rest = rest.map(flat).transpose()?;
        let all = flat(y)?;
        let part = |x: &Tensor<T>, start: usize, rows: usize| x.sliced(op, 0, start * width, rows * width, 1);
        for (first, count) in bands(count, band) {
            let words = self.words.reshaped(op, [self.count()])?.sliced(op, 0, first, count, 1);
            let mut rest = rest.as_ref().map(|rest| part(rest, first, count));
            // Each band of the table adds its rows to those picked so far. Places before it wrap to none.
            for (top, rows) in bands(self.rows, band) {
                let places = &if top == 0 { words.clone() } else { words.sub(top as u32)? };
                let last = top + rows == self.rows;
                let y = if last { part(&all, first, count) } else { Tensor::uninit(op, device, [count * width])? };
                let table = table.as_ref().map(|table| part(table, top, rows));
                kernels::PlacesPick { places, table: table.as_ref(), rest: rest.as_ref(), y: &y, count, rows, width }
                    .launch_as(op)?;
                rest = Some(y);
            }
        }
        Ok(())
    }
}
