//! The launch of a product with packed weights for a few dozen rows, on cooperative matrices.

use super::QuantTensor;
use super::quant::packed;
use super::quant_fused::{FUSED_ROWS, Fused, in_pieces, pieces_in_a_run};
use crate::ops::tensor::matmul::has_matrices;
use crate::{Float, Result, Tensor, Tier};

/// A workgroup's rows of x and of the weights, and the stretch of k that its subgroups share in `slices`.
#[derive(Clone, Copy)]
pub(super) struct ThinTile {
    rows: usize,
    columns: usize,
    tile_k: usize,
    slices: usize,
}

impl ThinTile {
    /// The tile for this matrix x, unless another kernel is the faster one or the device has no room.
    pub fn choose<T: Float>(x: &Tensor<T>, weight: &QuantTensor) -> Option<Self> {
        let (device, m) = (x.device(), x.shape()[0]);
        let (tuning, capabilities, info) = (&device.tuning().quant_gemv, device.capabilities(), device.info());
        if m <= tuning.max_rows_without_matrices || m > FUSED_ROWS || !has_matrices::<T>(device) {
            return None;
        }
        let matrix = capabilities.matrix;
        let rows = m.next_power_of_two().max(matrix.m as usize);
        // Wider tiles read x less often, but the device must still be filled.
        let columns =
            if weight.rows() >= 2 * 32 * capabilities.multiprocessors { 32 } else { 16 }.max(matrix.n as usize);
        let bytes = tuning.thin_shared_bytes.min(info.limits.shared_bytes as usize);
        let most_slices = ((info.limits.invocations / info.subgroup_size) as usize).min(bytes / (4 * rows * columns));
        let slices = 1 << tuning.thin_subgroups.min(most_slices).checked_ilog2()?;
        let most_k = tuning.thin_tile_k.min((bytes / (2 * (rows + columns))).saturating_sub(8));
        let tile_k = 1 << most_k.checked_ilog2()?;
        (tile_k >= 32.max(slices * matrix.k as usize)).then_some(Self { rows, columns, tile_k, slices })
    }

    /// It takes the gating, the bias and the residual of `fused`.
    pub fn run<T: Float>(
        self,
        op: &'static str,
        x: &Tensor<T>,
        weight: &QuantTensor,
        fused: Fused<T>,
    ) -> Result<Tensor<T>> {
        let Self { rows, columns, tile_k, slices } = self;
        let Fused { bias, residual, .. } = fused;
        let (gated, gating, limit_bits) = fused.gating_constants();
        let (m, n) = (x.shape()[0], if gated { weight.rows() / 2 } else { weight.rows() });
        let y = Tensor::uninit(op, x.device(), [m, n])?;
        let workgroup = slices * x.device().info().subgroup_size as usize;
        // Longer runs must not leave lanes without one.
        let run = if columns * tile_k >= 32 * workgroup { pieces_in_a_run(weight) } else { 1 };
        let x = &in_pieces(op, x)?;
        packed!(QuantThin {
            y: &y,
            x, bias, residual, m, n, workgroup, slices, rows, columns, tile_k, run, gated, gating, limit_bits
        } on weight)
        .launch_on(op, Tier::CooperativeMatrix)
        .map(|()| y)
    }
}
