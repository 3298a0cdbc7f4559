//! The launch of the GEMM that every tier has, and which reads operands of any layout.

use super::operand::Matrices;
use super::split_k::Epilogue;
use super::tiles::{GemmShape, Tiling, has_matrices};
use crate::ops::tensor::strided::Walk;
use crate::{Float, Result, Tensor, kernels};

/// The products of [outer, inner, m, k] and [outer, inner, k, n] as [split_k, outer, inner, m, n], untracked and in `f32`.
/// The caller adds up the parts of split-K. Without `may_split` there is one, for which k must be short.
pub fn partial_sums<T: Float>(op: &'static str, [a, b]: [&Tensor<T>; 2], may_split: bool) -> Result<Tensor<f32>> {
    let (device, [outer, inner, m, k], n) = (a.device(), std::array::from_fn(|axis| a.shape()[axis]), b.shape()[3]);
    let shape = GemmShape { batches: outer * inner, m, n, k };
    let mut tiling = Tiling::choose_dense::<T>(device, shape, false);
    if !may_split {
        tiling = Tiling { k_per_split: tiling.k_per_split * tiling.split_k, split_k: 1, ..tiling };
    }
    let partials = Tensor::uninit(op, device, [tiling.split_k, outer, inner, m, n])?;
    let a = Matrices::new(op, a, &[outer, inner], false)?;
    let b = Matrices::new(op, b, &[outer, inner], false)?;
    launch(op, [a, b], shape, tiling, Some(&partials), Epilogue::default())?;
    Ok(partials)
}

/// The operands are broadcast to one batch. The sums go to `partials`, or else through the epilogue.
pub fn launch<T: Float>(
    op: &'static str,
    [mut a, mut b]: [Matrices<T>; 2],
    GemmShape { m, n, k, .. }: GemmShape,
    tiling: Tiling,
    partials: Option<&Tensor<f32>>,
    epilogue: Epilogue<T>,
) -> Result<()> {
    let walk: Walk<2, 2> = loop {
        match Walk::new(a.batch(), [a.batch_strides(), b.batch_strides()]) {
            Some(walk) => break walk,
            None => (a, b) = (a.packed(op)?, b.packed(op)?),
        }
    };
    let strides = |x: &Matrices<T>, [inner, outer]: [usize; 2]| {
        [x.pitch, if walk.shape[0] > 1 { inner } else { 0 }, if walk.shape[1] > 1 { outer } else { 0 }]
    };
    let on_matrices = has_matrices::<T>(a.tensor.device());
    let Tiling { tier, workgroup, tile_m, tile_n, tile_k, subgroups_m, k_per_split, split_k } = tiling;
    let Epilogue { bias, function, residual, y, preactivation } = epilogue;
    kernels::Matmul {
        a: &a.tensor,
        b: &b.tensor,
        bias,
        residual,
        y,
        preactivation,
        partials,
        m,
        n,
        k,
        batches: walk.shape,
        a_strides: strides(&a, walk.strides[0]),
        b_strides: strides(&b, walk.strides[1]),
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
        function,
    }
    .launch_on(op, tier)
}
