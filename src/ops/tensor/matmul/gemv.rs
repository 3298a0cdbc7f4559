//! Thin products: few rows, few columns or a tiny k, where a GEMM's tiles would be nearly empty.

use super::operand::Matrices;
use super::split_k::{Epilogue, SplitK};
use super::tiles::{GemmShape, has_matrices};
use crate::ops::tensor::strided::Walk;
use crate::{Device, Float, Result, Tensor, kernels};

const WORKGROUP: usize = 128;
/// The most rows that a lane sums.
const ROWS: usize = 8;
/// The least and the most steps of a lane along k. The most also bounds rounding error and loop trips.
const STEPS: (usize, usize) = (8, 512);

/// Whether `a` or `b` is the small operand, if the product is thin.
#[derive(Clone, Copy, PartialEq)]
pub enum Small {
    A,
    B,
}

impl Small {
    pub fn of<T: Float>(device: &Device, GemmShape { m, n, k, .. }: GemmShape) -> Option<Self> {
        let tuning = &device.tuning().gemm;
        let limits = if has_matrices::<T>(device) { &tuning.matrix } else { &tuning.scalar };
        match () {
            () if k == 0 => None,
            () if m <= limits.max_gemv_rows && (m <= n || n >= 4) => Some(Self::A),
            () if k <= limits.max_gemv_k && n >= 4 => Some(Self::A),
            () if n <= limits.max_gemv_rows => Some(Self::B),
            () => None,
        }
    }
}

/// Launches the product of [..., m, k] and [..., k, n] into the epilogue's `y`, or into the partial sums that it returns.
pub fn gemv<T: Float>(
    op: &'static str,
    [a, b]: [&Tensor<T>; 2],
    batch: &[usize],
    small: Small,
    epilogue: Epilogue<T>,
    result: &Tensor<T>,
) -> Result<SplitK> {
    let swapped = small == Small::B;
    // As [rows, k] and [columns, k].
    let (x, w) = if swapped { (b.detach().flipped(), a.detach()) } else { (a.detach(), b.detach().flipped()) };
    let last = |x: &Tensor<T>, back: usize| x.shape()[x.rank() - 1 - back];
    let [rows, columns, k] = [last(&x, 1), last(&w, 1), last(&x, 0)];
    let mut lines = Matrices::new(op, &w, batch, false)?;
    // With a tiny k the result is the large part, and only lanes that run along it store whole lines.
    if !lines.transposed && rows > 2 * k {
        lines = Matrices::new(op, &w.flipped().untracked_copy::<T>(op)?.flipped(), batch, false)?;
    }
    let along_k = !lines.transposed;
    let x = if along_k && k > 1 && x.strides()[x.rank() - 1] != 1 { x.untracked_copy(op)? } else { x };
    let mut x = x.untracked_broadcast(op, "input", &[batch, &[rows, k]].concat())?;
    let walk: Walk<2, 2> = loop {
        match Walk::new(batch, [&x.strides()[..batch.len()], lines.batch_strides()]) {
            Some(walk) => break walk,
            None => (x, lines) = (x.untracked_contiguous(op)?, lines.packed(op)?),
        }
    };
    let step = |size: usize, stride: usize| if size > 1 { stride } else { 0 };
    let [x_batch, w_batch] = walk.strides.map(|strides| [0, 1].map(|axis| step(walk.shape[axis], strides[axis])));
    let x_strides = [step(rows, x.strides()[batch.len()]), x.strides()[batch.len() + 1], x_batch[0], x_batch[1]];
    let w_strides = [lines.pitch, w_batch[0], w_batch[1]];

    // Lanes share k only as far as the device needs them, and then workgroups do.
    let device = x.device();
    let tile_rows = rows.next_power_of_two().min(ROWS);
    let quads = columns.div_ceil(4);
    let teams = batch.iter().product::<usize>() * rows.div_ceil(tile_rows) * quads;
    let steps = if along_k { k.div_ceil(4) } else { k };
    let wanted =
        (device.tuning().gemm.gemv_lanes_per_multiprocessor * device.capabilities().multiprocessors).div_ceil(teams);
    let lanes = match along_k {
        true => steps.min(16).max(wanted.min(steps / STEPS.0)).min(WORKGROUP),
        false => wanted.min(steps / STEPS.0).min(WORKGROUP / quads.next_power_of_two().min(16)),
    }
    .next_power_of_two();
    let each = steps.div_ceil(wanted.max(lanes)).clamp(STEPS.0, STEPS.1).next_multiple_of(STEPS.0);
    let k_per_split = each * lanes * if along_k { 4 } else { 1 };
    let split_k = k.div_ceil(k_per_split);

    let split = SplitK::new(op, split_k, result)?;
    let Epilogue { bias, function, residual, y, preactivation } = split.in_gemm(epilogue);
    macro_rules! launch {
        ($kernel:ident) => {
            kernels::$kernel {
                x: &x,
                w: &lines.tensor,
                partials: split.partials(),
                batches: walk.shape,
                tile_rows,
                bias,
                residual,
                y,
                preactivation,
                rows,
                columns,
                k,
                x_strides,
                w_strides,
                k_per_split,
                split_k,
                lanes,
                swapped,
                function,
            }
            .launch_as(op)?
        };
    }
    if along_k {
        launch!(GemvAlongK)
    } else {
        launch!(GemvAcrossK)
    }
    Ok(split)
}
