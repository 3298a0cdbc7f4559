//! The tier, the tile and the split of k for a GEMM. The choice depends only on the shape and the device's tuning.

use crate::kernel::registry::MATMUL;
use crate::tuning::{GemmTile, GemmTiles};
use crate::{DType, Device, Float, Tier};

/// `batches` products of m by k and k by n.
#[derive(Clone, Copy)]
pub struct GemmShape {
    pub batches: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

#[derive(Clone, Copy)]
pub struct Tiling {
    pub tier: Tier,
    pub workgroup: usize,
    pub tile_m: usize,
    pub tile_n: usize,
    pub tile_k: usize,
    /// How many subgroups share the tile's rows, on the KHR tier.
    pub subgroups_m: usize,
    /// The stretch of k that one workgroup sums, and the number of those stretches.
    pub k_per_split: usize,
    pub split_k: usize,
}

const SPLITS: [usize; 16] = [1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 22, 32, 48, 64, 128, 256];
/// Keeps a workgroup far below old lavapipe's cap on loop trips, even in Audit.
const CAPPED_STEPS: usize = 256;

pub fn has_matrices<T: Float>(device: &Device) -> bool {
    MATMUL.variants_for(device.info(), &[T::DTYPE]).any(|variant| variant.tier.has_matrices())
}

impl Tiling {
    /// For a GEMM that has only the staged tiles of each tier.
    pub fn choose<T: Float>(device: &Device, shape: GemmShape) -> Self {
        Self::cheapest(device, Self::table::<T>(device), &[], shape, false)
    }

    /// For a GEMM that loads both operands as they are, and so has the packed and the unstaged tiles too.
    /// With `accompanied`, another GEMM runs beside this one, and fills the multiprocessors that it leaves idle.
    pub fn choose_dense<T: Float>(device: &Device, shape: GemmShape, accompanied: bool) -> Self {
        let tuning = &device.tuning().gemm;
        let further = match T::DTYPE {
            _ if has_matrices::<T>(device) => &[][..],
            DType::F16 if !tuning.packed_tiles.is_empty() => &tuning.packed_tiles,
            _ => &tuning.unstaged_tiles,
        };
        Self::cheapest(device, Self::table::<T>(device), further, shape, accompanied)
    }

    fn table<T: Float>(device: &Device) -> &GemmTiles {
        let tuning = &device.tuning().gemm;
        if has_matrices::<T>(device) { &tuning.matrix } else { &tuning.scalar }
    }

    /// By an estimate that counts waves of workgroups.
    fn cheapest(device: &Device, table: &GemmTiles, further: &[GemmTile], shape: GemmShape, accompanied: bool) -> Self {
        let GemmShape { batches, m, n, k } = shape;
        let capabilities = device.capabilities();
        let GemmTiles { tiles, split_k_cost, .. } = table;
        let mut best: Option<(f32, &GemmTile, usize)> = None;
        for tile in tiles.iter().chain(further) {
            let most_k = if capabilities.loop_cap { CAPPED_STEPS * tile.k.min(16) } else { usize::MAX };
            let count = batches * m.div_ceil(tile.m) * n.div_ceil(tile.n);
            // More workgroups than this fill their waves well enough.
            let wanted = |&&splits: &&usize| splits == 1 || splits * count <= 8 * capabilities.multiprocessors;
            for splits in SPLITS.iter().take_while(wanted) {
                let k_per_split = k.div_ceil(*splits).max(1).next_multiple_of(tile.k).min(most_k);
                let split_k = k.div_ceil(k_per_split).max(1);
                let waves = (count * split_k) as f32 / capabilities.multiprocessors as f32;
                let turns = match accompanied {
                    true => waves.max(tile.cost.occupancy / 2.0),
                    false => waves.ceil().max(tile.cost.occupancy),
                };
                let is_split = f32::from(split_k > 1);
                let steps = k_per_split as f32 + tile.cost.prologue * (1.0 + is_split);
                let cost = turns * tile.cost.per_fma * (tile.m * tile.n) as f32 * steps + is_split * split_k_cost;
                if best.is_none_or(|(least, ..)| cost < least) {
                    best = Some((cost, tile, k_per_split));
                }
            }
        }
        let (_, tile, k_per_split) = best.expect("a fitted tuning has a tile for every layout");
        Self {
            tier: tile.tier,
            workgroup: tile.workgroup(device.info()),
            tile_m: tile.m,
            tile_n: tile.n,
            tile_k: tile.k,
            subgroups_m: tile.subgroups_m(),
            k_per_split,
            split_k: k.div_ceil(k_per_split).max(1),
        }
    }
}
