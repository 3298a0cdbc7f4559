//! Merges the entries that share a place.
//!
//! Float atomics would make the order vary, so the entries are sorted by place. Blocks of sorted entries with one place
//! are merged first, and blocks of those, so a place that most entries share takes no longer than any other.

use super::places::Places;
use super::radix_sort::{Key, Words};
use crate::kernels::{self, Merge};
use crate::{Element, Result, Tensor};

/// As in the schema: the entries in a block, and the blocks in one of the next level.
const FAN: usize = 32;

/// Entries in the order of their places.
pub struct Segments {
    pub(super) places: Tensor<u32>,
    pub order: Tensor<u32>,
    /// Where each row's run of entries starts, and where the last one ends.
    pub starts: Tensor<u32>,
}

/// What the rows hold before the entries arrive.
#[derive(Clone, Copy)]
pub enum Base<'a, T: Element> {
    /// Zeros, in this shape. They take no part in the merge.
    Zeros(&'a [usize]),
    /// A tensor, and whether it takes part in the rows that have entries.
    Tensor(&'a Tensor<T>, bool),
}

impl Segments {
    /// The places come from [`Places::locate`], so none is past `rows`.
    pub fn new(op: &'static str, places: &Places) -> Result<Self> {
        let count = places.count();
        let rows = places.rows;
        let unsorted = Words { words: places.words.clone(), order: None };
        let (places, order) = unsorted.sort(op, &Key::up_to(rows as u32), count)?;
        let starts = Tensor::uninit(op, places.device(), [rows + 1])?;
        kernels::SegmentsStarts { places: &places, starts: &starts, count, rows }.launch_as(op)?;
        Ok(Self { places, order, starts })
    }

    /// Merges each entry's row of `source`, whose elements are numbers, into the row at its place.
    pub fn merge<T: Element>(
        &self,
        op: &'static str,
        merge: Merge,
        source: &Tensor<T>,
        base: Base<T>,
    ) -> Result<Tensor<T>> {
        let Self { places, order, starts } = self;
        let (shape, base, with_base) = match base {
            Base::Zeros(shape) => (shape, None, 0),
            Base::Tensor(base, included) => (base.shape(), Some(base.untracked_contiguous(op)?), included.into()),
        };
        if shape.contains(&0) {
            return Tensor::uninit(op, places.device(), shape);
        }
        if Tensor::<T>::IS_INT64 || T::DTYPE.bytes() == 1 {
            let base = base.map_or_else(|| Tensor::filled(op, places.device(), shape, T::default()), Ok)?;
            if Tensor::<T>::IS_INT64 {
                let (source, base) = (source.reinterpret(), base.reinterpret());
                return Ok(self.merge_int64(op, merge, &source, &base, with_base != 0)?.reinterpret());
            }
            let (source, base) = (source.untracked_copy::<i32>(op)?, base.untracked_copy(op)?);
            return self.merge(op, merge, &source, Base::Tensor(&base, with_base != 0))?.untracked_copy(op);
        }
        let y = Tensor::uninit(op, places.device(), shape)?;
        let source = &source.untracked_contiguous(op)?;
        let count = places.numel();
        let rows = starts.numel() - 1;
        let width = y.numel() / rows;

        let spans = || std::iter::successors(Some(FAN), |span| Some(span * FAN)).take_while(|span| 2 * span <= count);
        let levels = spans().count();
        let all_blocks = spans().map(|span| count / span).sum();
        let blocks = &Tensor::uninit(op, places.device(), [all_blocks, width])?;
        let mut below = None;
        let mut start = 0;
        for span in spans() {
            let merged = blocks.sliced(op, 0, start, count / span, 1);
            let blocks = below.as_ref();
            kernels::SegmentsBlocks { source, places, order, blocks, merged: &merged, count, width, span, merge }
                .launch_as(op)?;
            (below, start) = (Some(merged), start + count / span);
        }
        kernels::SegmentsMerge {
            source,
            order,
            starts,
            blocks,
            base: base.as_ref(),
            y: &y,
            count,
            rows,
            width,
            levels,
            all_blocks,
            with_base,
            merge,
        }
        .launch_as(op)?;
        Ok(y)
    }
}
