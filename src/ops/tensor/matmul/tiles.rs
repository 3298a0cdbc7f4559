//! The tier, the tile and the split of k for a product. The choice depends only on the shape and the device.

use crate::kernel::registry::MATMUL;
use crate::{Device, DeviceKind, Float, Tier};

pub struct Tiling {
    pub tier: Tier,
    pub workgroup: usize,
    /// m, n and k.
    pub tile: [usize; 3],
    /// How many subgroups share the tile's rows, on the KHR tier.
    pub subgroups_m: usize,
    /// The stretch of k that one workgroup sums.
    pub depth: usize,
}

/// Each tier's tiles, the largest first, with their invocations (on the KHR tier, subgroups).
const BASELINE: &[([usize; 3], usize)] = &[([128, 128, 16], 256), ([128, 64, 16], 128), ([64, 32, 16], 128)];
const MATRIX: &[([usize; 3], usize)] = &[([128, 128, 32], 4), ([64, 64, 32], 4)];
const MATRIX2: &[([usize; 3], usize)] = &[([128, 128, 32], 128), ([64, 64, 32], 128)];

/// A shorter stretch of k does not pay for writing and summing its partial result.
const LEAST_DEPTH: usize = 256;
/// Keeps a workgroup far below old lavapipe's cap on loop trips, even in Audit.
const CAPPED_DEPTH: usize = 4096;

pub fn has_matrices<T: Float>(device: &Device) -> bool {
    MATMUL.variants_for(device.info(), &[T::DTYPE]).any(|variant| variant.tier.has_matrices())
}

impl Tiling {
    /// `tiles_fit` tells whether every buffer is aligned for workgroup-scope loads and stores.
    pub fn choose<T: Float>(device: &Device, [batches, m, n, k]: [usize; 4], tiles_fit: bool) -> Self {
        let info = device.info();
        let (tier, table, unit) = match has_matrices::<T>(device) {
            true if tiles_fit && info.has(Tier::CooperativeMatrix2) => (Tier::CooperativeMatrix2, MATRIX2, 1),
            true => (Tier::CooperativeMatrix, MATRIX, info.subgroup_size as usize),
            false => (Tier::Baseline, BASELINE, 1),
        };
        // Vulkan does not tell how many multiprocessors there are, so these are typical counts of resident workgroups.
        let enough = match info.kind {
            DeviceKind::Discrete => 256,
            DeviceKind::Software => 4,
            _ => 32,
        };
        let count = |[tile_m, tile_n, _]: [usize; 3]| batches * m.div_ceil(tile_m) * n.div_ceil(tile_n);
        let suits = |&&(tile, lanes): &&([usize; 3], usize)| {
            let fits = lanes * unit <= info.limits.invocations as usize
                && (lanes <= 128 || info.limits.shared_bytes >= 32 << 10);
            let fills = 2 * count(tile) * (k / (4 * LEAST_DEPTH)).max(1) >= enough;
            // A CPU has too few registers for the large tiles.
            fits && fills && 2 * m > tile[0] && 2 * n > tile[1] && info.kind != DeviceKind::Software
        };
        let &(tile, lanes) = table.iter().find(suits).unwrap_or(&table[table.len() - 1]);

        let splits = (enough / count(tile)).min(k / LEAST_DEPTH).max(1);
        let depth = k.div_ceil(splits).max(1).next_multiple_of(if splits > 1 { LEAST_DEPTH } else { tile[2] });
        let depth = if device.capabilities().loop_cap { depth.min(CAPPED_DEPTH) } else { depth };
        Self { tier, workgroup: lanes * unit, tile, subgroups_m: 2, depth }
    }
}
