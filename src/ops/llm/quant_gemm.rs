//! The choice of kernel for a product with packed weights, and the launch of the tiles that serve many rows.

use super::quant::packed;
use super::quant_fused::Fused;
use super::quant_gemv::{VECTOR_ROWS, can_round};
use super::quant_thin::ThinTile;
use super::{QuantOptions, QuantTensor};
use crate::ops::nn::grouped::group_bounds;
use crate::ops::tensor::matmul::{self, Epilogue, GemmShape, SplitK, Tiling, has_matrices};
use crate::{DType, Float, Result, Tensor};

/// Bounds the memory of a matrix that is decoded whole.
const MAX_DECODED: usize = 1 << 28;

/// The caller has checked the shapes and the devices, and the tensors are contiguous.
pub(super) struct QuantGemm<'a, T: Float> {
    pub op: &'static str,
    /// A matrix.
    pub x: &'a Tensor<T>,
    /// A matrix, or one for each of `ends`.
    pub weight: &'a QuantTensor,
    pub ends: Option<&'a Tensor<i32>>,
    pub options: QuantOptions<'a, T>,
}

impl<T: Float> QuantGemm<'_, T> {
    /// x·weightᵀ
    pub fn forward(self) -> Result<Tensor<T>> {
        let Self { op, x, weight, ends, options: QuantOptions { bias, residual, integer_dot, f16_sums } } = self;
        let (m, rounds) = (x.shape()[0], integer_dot && can_round(weight));
        let fused = Fused { bias, residual, rounds, ..Fused::default() };
        match (ends, ThinTile::choose(x, weight).filter(|_| !f16_sums && !rounds)) {
            (None, Some(tile)) => tile.run(op, x, weight, fused),
            _ if rounds || m <= VECTOR_ROWS.max(2 * ends.map_or(0, Tensor::numel)) => fused.gemv(op, x, weight, ends),
            _ => self.gemm(true),
        }
    }

    /// x·weight
    pub fn backward(self) -> Result<Tensor<T>> {
        self.gemm(false)
    }

    /// The matrices, and the rows of each.
    fn matrices(&self) -> (usize, usize) {
        let count = self.ends.map_or(1, Tensor::numel);
        (count, self.weight.rows() / count)
    }

    /// The weight as a matrix for the dense GEMM. Each tile of rows would decode it anew, so many share one decoded copy.
    fn dense_weight(&self) -> Result<Option<Tensor<T>>> {
        let Self { x, weight, .. } = self;
        let pays = x.device().tuning().quant_gemv.min_rows_to_decode.is_some_and(|least| x.shape()[0] >= least)
            && has_matrices::<T>(x.device())
            && weight.rows() * weight.width() <= MAX_DECODED;
        weight.as_plain().map(Ok).or_else(|| pays.then(|| weight.dequantize())).transpose()
    }

    fn gemm(self, b_along_k: bool) -> Result<Tensor<T>> {
        let Self { op, x: a, weight, ends, options: QuantOptions { bias, residual, f16_sums, .. } } = self;
        let device = a.device();
        let (m, k) = a.rows_and_width(op)?;
        let (count, rows) = self.matrices();
        let f16_sums = f16_sums && T::DTYPE == DType::F16 && device.capabilities().f16_sums;
        let dense = if ends.is_none() && !f16_sums { self.dense_weight()? } else { None };
        if let Some(plain) = dense {
            let b = if b_along_k { plain.flipped() } else { plain };
            return Ok(matmul::Gemm { bias, residual, ..matmul::Gemm::new(op, a, &b) }.run()?.y);
        }
        let n = if b_along_k { rows } else { weight.width() };
        let y = Tensor::uninit(op, device, [m, n])?;
        if m == 0 {
            return Ok(y);
        }

        let Tiling { tier, workgroup, tile_m, tile_n, tile_k, subgroups_m, k_per_split, split_k } =
            Tiling::choose::<T>(device, GemmShape { batches: count, m: m.div_ceil(count), n, k });
        let split = SplitK::new(op, split_k, &y)?;
        let epilogue = Epilogue { bias, residual, y: Some(&y), ..Epilogue::default() };
        let own = split.in_gemm(epilogue);
        let bounds = ends.map(|ends| group_bounds(op, ends, m, tile_m)).transpose()?;
        let bounds = bounds.as_ref();
        let spare = ends.map_or(0, Tensor::numel);
        let a_aligned = has_matrices::<T>(device) && k.is_multiple_of(8) && a.layout().offset.is_multiple_of(8);
        macro_rules! launch {
            ($kernel:ident) => {
                packed!($kernel {
                    bias: own.bias,
                    residual: own.residual,
                    y: own.y,
                    partials: split.partials(),
                    a, bounds, m, n, k, count, spare, k_per_split, split_k,
                    workgroup, tile_m, tile_n, tile_k, subgroups_m, a_aligned, b_along_k
                } on weight)
                .launch_on(op, tier)?
            };
        }
        if f16_sums {
            launch!(QuantMatmulHalf)
        } else {
            launch!(QuantMatmul)
        }
        split.reduce(op, epilogue, n)?;
        Ok(y)
    }
}
