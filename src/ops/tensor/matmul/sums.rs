//! A GEMM whose sums stay in `f32`, for an op that has more to do with them before they are rounded.

use super::operand::Matrices;
use super::tiles::{GemmShape, Tiling, has_matrices};
use crate::kernels::{self, Function};
use crate::{Float, Result, Tensor};

/// The products of [outer, inner, m, k] and [outer, inner, k, n] as [split_k, outer, inner, m, n], untracked.
/// The caller adds up the parts of split-K. Without `may_split` there is one, for which k must be short.
pub fn partial_sums<T: Float>(op: &'static str, [a, b]: [&Tensor<T>; 2], may_split: bool) -> Result<Tensor<f32>> {
    let (device, [outer, inner, m, k], n) = (a.device(), std::array::from_fn(|axis| a.shape()[axis]), b.shape()[3]);
    let Tiling { tier, workgroup, tile_m, tile_n, tile_k, subgroups_m, k_per_split, split_k } =
        Tiling::choose_dense::<T>(device, GemmShape { batches: outer * inner, m, n, k }, false);
    let (k_per_split, split_k) = if may_split { (k_per_split, split_k) } else { (k_per_split * split_k, 1) };
    let partials = Tensor::uninit(op, device, [split_k, outer, inner, m, n])?;
    let (a, b) = (Matrices::new(op, a, &[outer, inner], false)?, Matrices::new(op, b, &[outer, inner], false)?);
    let strides = |x: &Matrices<T>| {
        let step = |axis: usize| if x.tensor.shape()[axis] > 1 { x.batch_strides()[axis] } else { 0 };
        [x.pitch, step(1), step(0)]
    };
    let on_matrices = has_matrices::<T>(device);
    kernels::Matmul {
        a: &a.tensor,
        b: &b.tensor,
        bias: None,
        residual: None,
        y: None,
        preactivation: None,
        partials: Some(&partials),
        m,
        n,
        k,
        batches: [inner, outer],
        a_strides: strides(&a),
        b_strides: strides(&b),
        k_per_split,
        split_k,
        workgroup,
        tile_m,
        tile_n,
        tile_k,
        subgroups_m,
        a_along_k: !a.transposed,
        b_along_k: b.transposed,
        a_aligned: on_matrices && a.aligned,
        b_aligned: on_matrices && b.aligned,
        function: Function::Identity,
    }
    .launch_on(op, tier)?;
    Ok(partials)
}
