//! The GEMM that loads B straight into fragments, where the driver's layout of those allows it.

use super::fragments::has_known_layout;
use super::operand::Matrices;
use super::split_k::{Epilogue, SplitK};
use super::tiles::GemmShape;
use crate::tuning::DirectTuning;
use crate::{Device, Float, Result, Tier, kernels};

const TILE_M: usize = 128;
const TILE_N: usize = 256;
const TILE_K: usize = 64;
const MOST_SPLITS: usize = 32;

pub struct Plan {
    shape: GemmShape,
    k_per_split: usize,
    pub split_k: usize,
}

/// Whether this GEMM takes aligned operands of this shape although B has to be transposed for it.
pub fn takes_transposed<T: Float>(device: &Device, shape: GemmShape) -> bool {
    Plan::new::<T>(device, shape, false).is_some()
}

/// The tuning, if this GEMM can take the shape and gains by it. Unless B runs along k, the caller has to transpose it.
fn tuning_for<T: Float>(device: &Device, shape: GemmShape, b_along_k: bool) -> Option<&DirectTuning> {
    let GemmShape { batches, m, n, k } = shape;
    let tuning = device.tuning().gemm.direct.as_ref()?;
    let limits = &device.info().limits;
    let fits = batches == 1 && m >= TILE_M && n >= TILE_N && n.is_multiple_of(8) && k.is_multiple_of(TILE_K);
    // Transposing B costs one pass over it, which many rows of A pay for.
    let pays = k >= tuning.min_k.max(1) && (b_along_k || m >= tuning.min_rows_to_transpose);
    let has_room = limits.invocations >= 256 && limits.shared_bytes >= 34 << 10;
    (fits && pays && has_room && has_known_layout::<T>(device)).then_some(tuning)
}

/// The time if all multiprocessors were always busy. Times are in steps of k of one tile.
fn least_steps(device: &Device, GemmShape { m, n, k, .. }: GemmShape) -> f32 {
    (m * n) as f32 * k as f32 / (device.capabilities().multiprocessors * TILE_M * TILE_N) as f32
}

/// The rows that fill whole waves of tiles, if the rest would leave the last wave so empty that it is better done apart.
pub fn rows_of_whole_waves<T: Float>(device: &Device, shape: GemmShape, b_along_k: bool) -> Option<usize> {
    let tuning = tuning_for::<T>(device, shape, b_along_k)?;
    let (across, multiprocessors) = (shape.n.div_ceil(TILE_N), device.capabilities().multiprocessors);
    let waves = shape.m.div_ceil(TILE_M) * across / multiprocessors;
    let rows = waves * multiprocessors / across * TILE_M;
    let rest = GemmShape { m: shape.m.checked_sub(rows).filter(|&rest| rest > 0 && rows > 0)?, ..shape };
    let apart = (waves * shape.k + tuning.split_steps) as f32 + least_steps(device, rest) / tuning.min_utilisation;
    let direct = Plan::fastest(device, tuning, shape).steps(device, tuning) as f32;
    (apart < direct.min(least_steps(device, shape) / tuning.min_utilisation)).then_some(rows)
}

impl Plan {
    /// `None` unless it is the fastest kernel.
    pub fn new<T: Float>(device: &Device, shape: GemmShape, b_along_k: bool) -> Option<Self> {
        let tuning = tuning_for::<T>(device, shape, b_along_k)?;
        let plan = Self::fastest(device, tuning, shape);
        (least_steps(device, shape) / plan.steps(device, tuning) as f32 >= tuning.min_utilisation).then_some(plan)
    }

    fn fastest(device: &Device, tuning: &DirectTuning, shape: GemmShape) -> Self {
        let plans = (1..=MOST_SPLITS).map(|splits| {
            let k_per_split = shape.k.div_ceil(splits).next_multiple_of(TILE_K);
            Self { shape, k_per_split, split_k: shape.k.div_ceil(k_per_split) }
        });
        plans.min_by_key(|plan| plan.steps(device, tuning)).expect("there is a plan for each number of splits")
    }

    fn steps(&self, device: &Device, tuning: &DirectTuning) -> usize {
        let each = self.k_per_split + if self.split_k > 1 { tuning.split_steps } else { 0 };
        self.tiles().div_ceil(device.capabilities().multiprocessors) * each
    }

    fn tiles(&self) -> usize {
        self.split_k * self.shape.m.div_ceil(TILE_M) * self.shape.n.div_ceil(TILE_N)
    }

    /// Both operands and the epilogue's tensors are aligned, and B runs along k.
    pub fn launch<T: Float>(
        &self,
        op: &'static str,
        [a, b]: [&Matrices<T>; 2],
        split: &SplitK,
        epilogue: Epilogue<T>,
    ) -> Result<()> {
        let Self { shape: GemmShape { m, n, k, .. }, k_per_split, split_k } = *self;
        let Epilogue { bias, function, residual, y, preactivation } = split.in_gemm(epilogue);
        let device = a.tensor.device();
        // A dispatch is only ever split between workgroups, so none may take more than a submission's work.
        let submissions = (m as u64 * n as u64 * k as u64 / 16).div_ceil(device.info().limits.work) as usize;
        let workers = self.tiles().min(submissions.max(1).saturating_mul(device.capabilities().multiprocessors));
        kernels::MatmulDirect {
            a: &a.tensor,
            b: &b.tensor,
            bias,
            residual,
            y,
            partials: split.partials(),
            preactivation,
            m,
            n,
            k,
            a_pitch: a.pitch,
            b_pitch: b.pitch,
            k_per_split,
            split_k,
            workers,
            a_along_k: !a.transposed,
            function,
        }
        .launch_on(op, Tier::CooperativeMatrix)
    }
}
