//! The GEMM that loads B straight into fragments, where the driver's layout of those allows it.

use super::operand::Matrices;
use super::split_k::Epilogue;
use super::tiles::{GemmShape, has_matrices};
use crate::vulkan::MatrixShape;
use crate::{DType, Device, Float, Result, Tensor, Tier, kernels};

const TILE_M: usize = 128;
const TILE_N: usize = 256;
const TILE_K: usize = 64;

/// Whether it is the fastest kernel for this shape, given operands that run along k.
pub fn suits<T: Float>(device: &Device, GemmShape { batches, m, n, k }: GemmShape) -> bool {
    let Some(tuning) = &device.tuning().gemm.direct else { return false };
    let multiprocessors = device.capabilities().multiprocessors;
    let turns = (m.div_ceil(TILE_M) * n.div_ceil(TILE_N)).div_ceil(multiprocessors);
    let utilisation = (m * n) as f32 / (turns * multiprocessors * TILE_M * TILE_N) as f32;
    let fits = batches == 1 && m >= TILE_M && n >= TILE_N && n.is_multiple_of(8) && k.is_multiple_of(TILE_K);
    fits && k >= tuning.min_k.max(1) && utilisation >= tuning.min_utilisation && has_known_layout::<T>(device)
}

fn has_known_layout<T: Float>(device: &Device) -> bool {
    let info = device.info();
    let can_run = has_matrices::<T>(device)
        && device.capabilities().matrix == MatrixShape { m: 16, n: 16, k: 16 }
        && info.subgroup_size == 32
        && info.limits.invocations >= 256
        && info.limits.shared_bytes >= 34 << 10;
    let probe = || {
        let verdicts = Tensor::<u32>::uninit("matmul", device, [32])?;
        kernels::FragmentProbe { like: &Tensor::<T>::uninit("matmul", device, [0])?, verdicts: &verdicts }
            .launch_as("probe")?;
        Result::<_>::Ok(verdicts.to_vec()? == [1; 32])
    };
    // On a thread of its own, since this one may be capturing.
    let agrees = || std::thread::scope(|scope| matches!(scope.spawn(probe).join(), Ok(Ok(true))));
    can_run && *device.fragment_layouts()[usize::from(T::DTYPE == DType::Bf16)].get_or_init(agrees)
}

/// Both operands are aligned and run along k, and the epilogue's tensors are aligned.
pub fn launch<T: Float>(
    op: &'static str,
    [a, b]: [&Matrices<T>; 2],
    shape: GemmShape,
    epilogue: Epilogue<T>,
) -> Result<()> {
    let GemmShape { m, n, k, .. } = shape;
    let Epilogue { bias, function, residual, y, preactivation } = epilogue;
    let device = a.tensor.device();
    // A dispatch is only ever split between workgroups, so none may take more than a submission's work.
    let tiles = m.div_ceil(TILE_M) * n.div_ceil(TILE_N);
    let submissions = (m as u64 * n as u64 * k as u64 / 16).div_ceil(device.info().limits.work) as usize;
    let workers = tiles.min(submissions.max(1).saturating_mul(device.capabilities().multiprocessors));
    kernels::MatmulDirect {
        a: &a.tensor,
        b: &b.tensor,
        bias,
        residual,
        y,
        preactivation,
        m,
        n,
        k,
        a_pitch: a.pitch,
        b_pitch: b.pitch,
        workers,
        function,
    }
    .launch_on(op, Tier::CooperativeMatrix)
}
