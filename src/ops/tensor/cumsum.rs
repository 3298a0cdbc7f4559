//! Running sums, in one pass. Sorting and compaction take their offsets from the same kernel.

use crate::{Device, DeviceKind, Number, Result, Tensor, kernels};

#[derive(Clone, Copy)]
struct Tuning {
    /// The most lanes that share a tile, and the most quads that each holds. Large tiles make few look-backs.
    lanes: usize,
    quads: usize,
    /// The times that a workgroup looks at the board before it does a late tile's sum itself.
    patience: usize,
}

const GPU: Tuning = Tuning { lanes: 256, quads: 16, patience: 64 };
const SMALL: Tuning = Tuning { lanes: 128, quads: 4, patience: 1 };
/// A tile is at its largest only where there are this many such tiles, enough to keep a large GPU busy.
const ENOUGH_TILES: usize = 512;

impl Tuning {
    fn new(device: &Device, len: usize, numel: usize) -> Self {
        let info = device.info();
        let roomy = info.kind != DeviceKind::Software && info.limits.invocations as usize >= GPU.lanes;
        let (most, large) = (if roomy { GPU } else { SMALL }, 4 * GPU.lanes * GPU.quads);
        let quads = len.div_ceil(4).next_power_of_two();
        // Up to 32 lanes scan without a barrier on most GPUs, so more are used only when each has several quads.
        let lanes = quads.min(32).max(quads / SMALL.quads).min(most.lanes);
        let held = if len >= large && numel >= ENOUGH_TILES * large { most.quads } else { SMALL.quads };
        Self { lanes, quads: (quads / lanes).min(held), ..most }
    }
}

impl<T: Number> Tensor<T> {
    /// The running sum along `axis`, accumulated in `f32` for halves. An integer sum that does not fit is an error.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        const OP: &str = "cumsum";
        let (axis, last) = (self.axis(OP, axis)?, self.rank() - 1);
        let input = self.transposed(axis, last);
        let y = input.scan(OP, false, T::DTYPE.is_float())?;
        let y = y.with_gradient(OP, [Some(&input)], |dy, _| Ok([Some(dy.scanned("cumsum backward", true)?)]));
        Ok(y.transposed(axis, last))
    }

    /// The untracked running sum of each row, from its start or in `reverse`. Integers wrap.
    pub(crate) fn scanned(&self, op: &'static str, reverse: bool) -> Result<Self> {
        self.scan(op, reverse, true)
    }

    fn scan(&self, op: &'static str, reverse: bool, wraps: bool) -> Result<Self> {
        let (x, y, (rows, len)) = (&self.dense(op)?, self.uninit_like(op)?, self.rows_and_width(op)?);
        let Tuning { lanes, quads, patience } = Tuning::new(self.device(), len, self.numel());
        let (tiles, workgroup) = (len.div_ceil(4 * quads * lanes), lanes.max(SMALL.lanes));
        let board = (tiles > 1).then(|| Tensor::filled(op, self.device(), &[2 * rows * tiles + 1], 0)).transpose()?;
        let board = board.as_ref();
        kernels::Cumsum { x, board, y: &y, rows, len, tiles, patience, workgroup, lanes, quads, reverse, wraps }
            .launch_as(op)?;
        Ok(y)
    }
}
