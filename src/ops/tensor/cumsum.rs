//! Running sums, in one pass. Sorting and compaction take their offsets from the same kernel.

use crate::tensor::{Direction, with_float};
use crate::{Device, Number, Result, Tensor, kernels};

/// The quads that a lane holds in all but the largest tiles.
const QUADS: usize = 4;

/// The most steps of a lane that walks down its own columns, which bounds rounding error and loop trips.
const MOST_STEPS: usize = 4096;

/// The lanes that share a tile, and the quads that each holds.
fn tile(device: &Device, len: usize, numel: usize) -> (usize, usize) {
    let tuning = &device.tuning().scan;
    let large = 4 * tuning.workgroup * tuning.quads_per_lane;
    let quads = len.div_ceil(4).next_power_of_two();
    // Up to 32 lanes scan without a barrier on most GPUs, so more are used only when each has several quads.
    let lanes = quads.min(32).max(quads / QUADS).min(tuning.workgroup);
    let held = if len >= large && numel >= tuning.saturating_tiles * large { tuning.quads_per_lane } else { QUADS };
    (lanes, (quads / lanes).min(held))
}

impl<T: Number> Tensor<T> {
    /// The running sum along `axis`, accumulated in `f32` for halves. An integer sum that does not fit is an error.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        const OP: &str = "cumsum";
        if let Some(x) = self.scalar_as_vector(axis) {
            return x.cumsum(0)?.squeeze(0);
        }
        let axis = self.axis(OP, axis)?;
        if let Some(sizes) = self.as_many_columns(axis) {
            let y = self.scan_columns(OP, sizes, false)?;
            return Ok(y.with_linear_gradient(OP, self, move |x, direction| {
                x.scan_columns("cumsum backward", sizes, direction == Direction::Adjoint)
            }));
        }
        let last = self.rank() - 1;
        let input = self.transposed(axis, last);
        let y = match (Self::IS_INT64, Self::IS_BYTE) {
            (true, _) => input.reinterpret::<i64>().running_sum(OP)?.reinterpret(),
            (_, true) => input.untracked_copy::<i32>(OP)?.scan(OP, false, false)?.fitted(OP)?,
            _ => input.scan(OP, false, T::DTYPE.is_float())?,
        };
        let y = y.with_linear_gradient(OP, &input, |x, direction| {
            x.untracked_cumsum("cumsum backward", direction == Direction::Adjoint)
        });
        Ok(y.transposed(axis, last))
    }

    /// The untracked running sum of each row, from its start or in `reverse`. Integers wrap.
    pub(crate) fn untracked_cumsum(&self, op: &'static str, reverse: bool) -> Result<Self> {
        self.scan(op, reverse, true)
    }

    /// As [outer, len, inner], if its floats have columns enough to keep the device busy with no transposition.
    fn as_many_columns(&self, axis: usize) -> Option<[usize; 3]> {
        let shape = self.shape();
        let [outer, len, inner] = [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
        let is_busy =
            outer * usize::div_ceil(inner, 4) >= (len / 4).clamp(8, 32) * self.device().tuning().saturating_workgroups;
        // Otherwise neighbouring lanes would read far apart.
        let streams = inner >= 16 || inner > 1 && len <= 16;
        (T::DTYPE.is_float() && self.is_contiguous() && is_busy && streams && len <= MOST_STEPS)
            .then_some([outer, len, inner])
    }

    fn scan_columns(&self, op: &'static str, [outer, len, inner]: [usize; 3], reverse: bool) -> Result<Self> {
        let (x, y) = (&self.untracked_contiguous(op)?, self.uninit_like(op)?);
        with_float!(T::DTYPE, U => {
            let (x, y) = (&x.reinterpret::<U>(), &y.reinterpret());
            kernels::CumsumColumns { x, y, outer, len, inner, reverse }.launch_as(op)?
        });
        Ok(y)
    }

    fn scan(&self, op: &'static str, reverse: bool, wraps: bool) -> Result<Self> {
        let x = &self.untracked_contiguous(op)?;
        let y = self.uninit_like(op)?;
        let (rows, len) = self.rows_and_width(op)?;
        let (lanes, quads) = tile(self.device(), len, self.numel());
        let patience = self.device().tuning().scan.patience;
        let tiles = len.div_ceil(4 * quads * lanes);
        let workgroup = lanes.max(128);
        let board = (tiles > 1).then(|| Tensor::filled(op, self.device(), &[2 * rows * tiles + 1], 0)).transpose()?;
        let board = board.as_ref();
        kernels::Cumsum { x, board, y: &y, rows, len, tiles, patience, workgroup, lanes, quads, reverse, wraps }
            .launch_as(op)?;
        Ok(y)
    }
}
