//! How much of a matrix one dispatch takes, and views of its blocks. A team of lanes holds a panel of columns in its
//! registers, and a small matrix is one panel.

use std::ops::Range;

use crate::{Device, Result, Tensor};

/// The workgroup that every device has.
pub const WORKGROUP: usize = 128;
/// Panels are loaded in quads.
pub const MIN_WIDTH: usize = 4;

/// The device's tuning within its limits, in powers of two.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub lanes: usize,
    pub values_per_lane: usize,
    pub panel: usize,
    pub shared_bytes: usize,
}

impl Capacity {
    pub fn of(device: &Device) -> Self {
        let (tuning, limits) = (&device.tuning().linalg, &device.info().limits);
        let rounded = |count: usize| 1 << count.ilog2();
        Self {
            lanes: rounded(tuning.max_workgroup.min(limits.invocations as usize).max(WORKGROUP)),
            values_per_lane: rounded(tuning.values_per_lane.max(MIN_WIDTH)),
            panel: rounded(tuning.max_panel.clamp(MIN_WIDTH, WORKGROUP / 2)),
            shared_bytes: limits.shared_bytes as usize,
        }
    }

    /// The width of the kernel for the first panel of so many columns.
    pub fn width(self, columns: usize) -> usize {
        columns.next_power_of_two().clamp(MIN_WIDTH, self.panel)
    }

    /// The same, where one workgroup must hold all the rows.
    pub fn tall_width(self, rows: usize, columns: usize) -> usize {
        self.width(columns).min(self.lanes * self.values_per_lane / rows.next_power_of_two()).max(MIN_WIDTH)
    }
}

/// `0..len` in runs of `width`.
pub fn panels(len: usize, width: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..len.div_ceil(width)).map(move |at| at * width..len.min((at + 1) * width))
}

impl Tensor<f32> {
    /// Untracked, as [matrices, rows, columns].
    pub(super) fn stacked(&self, op: &'static str) -> Result<Self> {
        self.detach().reshaped(op, self.matrix_sizes(op)?)
    }

    /// A view of each of these stacked matrices.
    pub(super) fn block(&self, op: &'static str, rows: &Range<usize>, columns: &Range<usize>) -> Self {
        self.sliced(op, 1, rows.start, rows.len(), 1).sliced(op, 2, columns.start, columns.len(), 1)
    }

    /// The product of two blocks, unless it sums nothing.
    pub(super) fn block_product(&self, other: &Self) -> Result<Option<Self>> {
        (self.shape()[2] > 0).then(|| self.matmul(other)).transpose()
    }

    pub(super) fn first_strides<const N: usize>(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.strides()[axis])
    }
}
