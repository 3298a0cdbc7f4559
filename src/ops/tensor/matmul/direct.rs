//! The GEMM that loads B straight into fragments, where the driver's layout of those allows it.

use super::fragments::has_known_layout;
use super::operand::Matrices;
use super::split_k::{Epilogue, SplitK};
use super::tiles::GemmShape;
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

impl Plan {
    /// `None` unless it is the fastest kernel. Unless B runs along k, the caller has to transpose it.
    pub fn new<T: Float>(device: &Device, shape: GemmShape, b_along_k: bool) -> Option<Self> {
        let GemmShape { batches, m, n, k } = shape;
        let tuning = device.tuning().gemm.direct.as_ref()?;
        let limits = &device.info().limits;
        let fits = batches == 1 && m >= TILE_M && n >= TILE_N && n.is_multiple_of(8) && k.is_multiple_of(TILE_K);
        // Transposing B costs one pass over it, which many rows of A pay for.
        let pays = k >= tuning.min_k.max(1) && (b_along_k || m >= tuning.min_rows_to_transpose);
        if !fits || !pays || limits.invocations < 256 || limits.shared_bytes < 34 << 10 {
            return None;
        }
        let multiprocessors = device.capabilities().multiprocessors;
        let plans = (1..=MOST_SPLITS).map(|splits| {
            let k_per_split = k.div_ceil(splits).next_multiple_of(TILE_K);
            Self { shape, k_per_split, split_k: k.div_ceil(k_per_split) }
        });
        // The time, in steps of k of one tile.
        let steps = |plan: &Self| {
            let each = plan.k_per_split + if plan.split_k > 1 { tuning.split_steps } else { 0 };
            plan.tiles().div_ceil(multiprocessors) * each
        };
        let plan = plans.min_by_key(steps)?;
        let utilisation = (m * n) as f32 * k as f32 / (steps(&plan) * multiprocessors * TILE_M * TILE_N) as f32;
        (utilisation >= tuning.min_utilisation && has_known_layout::<T>(device)).then_some(plan)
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
