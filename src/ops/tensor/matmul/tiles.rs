//! The tier, the tile and the split of k for a product. The choice depends only on the shape and the device.

use crate::kernel::registry::MATMUL;
use crate::{Device, DeviceKind, Float, Tier};

#[derive(Clone, Copy)]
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

/// What bears on the choice besides the sizes.
#[derive(Clone, Copy, Default)]
pub(super) struct Setting {
    /// Every buffer is aligned for workgroup-scope loads and stores, and both operands run along k: in other layouts
    /// the KHR tier is faster.
    pub tiles_fit: bool,
    /// Another product runs beside this one, and fills the multiprocessors that it leaves idle.
    pub accompanied: bool,
}

#[derive(Clone, Copy)]
struct Choice {
    tier: Tier,
    tile: [usize; 3],
    /// Invocations, or on the KHR tier subgroups.
    lanes: usize,
    /// The relative time of a multiply-add.
    slowness: f32,
    /// The workgroups that a multiprocessor needs for that speed.
    saturation: f32,
    /// What a workgroup spends besides its loop, in steps of k. A partial result doubles it.
    overhead: f32,
}

const fn choice(tier: Tier, tile: [usize; 3], lanes: usize, [slowness, saturation, overhead]: [f32; 3]) -> Choice {
    Choice { tier, tile, lanes, slowness, saturation, overhead }
}

/// Fitted on an H100. The last of each table suits every device.
const BASELINE: &[Choice] = &[
    choice(Tier::Baseline, [128, 128, 16], 256, [1.0, 1.4, 32.0]),
    choice(Tier::Baseline, [128, 64, 16], 128, [1.1, 2.5, 32.0]),
    choice(Tier::Baseline, [64, 32, 16], 128, [1.8, 4.0, 32.0]),
];
const MATRICES: &[Choice] = &[
    choice(Tier::CooperativeMatrix2, [128, 128, 64], 128, [0.98, 1.6, 250.0]),
    choice(Tier::CooperativeMatrix, [128, 128, 64], 4, [1.0, 1.6, 170.0]),
    choice(Tier::CooperativeMatrix, [128, 128, 32], 4, [1.2, 1.6, 190.0]),
    choice(Tier::CooperativeMatrix, [128, 64, 64], 4, [1.35, 2.0, 150.0]),
    choice(Tier::CooperativeMatrix, [64, 64, 64], 4, [1.55, 3.0, 110.0]),
    choice(Tier::CooperativeMatrix, [64, 64, 32], 4, [1.8, 3.0, 110.0]),
];
/// A CPU has too few registers for any other, and takes many seconds to compile them.
const SOFTWARE_MATRICES: &[Choice] = &[choice(Tier::CooperativeMatrix, [32, 32, 16], 4, [4.0, 1.0, 16.0])];

const SPLITS: [usize; 16] = [1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 22, 32, 48, 64, 128, 256];
/// The finishing pass of a split product takes as long as this many multiply-adds on one multiprocessor.
const FINISH: [f32; 2] = [8e6, 1e6];
/// Keeps a workgroup far below old lavapipe's cap on loop trips, even in Audit.
const CAPPED_DEPTH: usize = 4096;

pub fn has_matrices<T: Float>(device: &Device) -> bool {
    MATMUL.variants_for(device.info(), &[T::DTYPE]).any(|variant| variant.tier.has_matrices())
}

impl Choice {
    fn workgroup(&self, device: &Device) -> usize {
        self.lanes * if self.tier == Tier::CooperativeMatrix { device.info().subgroup_size as usize } else { 1 }
    }

    fn fits(&self, device: &Device) -> bool {
        let (info, [m, n, k]) = (device.info(), self.tile);
        let shared = if self.tier == Tier::Baseline { 4 * k * (m + n + 8) } else { 2 * (m + n) * (k + 8) };
        info.has(self.tier)
            && self.workgroup(device) <= info.limits.invocations as usize
            && shared <= info.limits.shared_bytes as usize
    }
}

impl Tiling {
    pub fn choose<T: Float>(device: &Device, sizes: [usize; 4]) -> Self {
        Self::choose_in::<T>(device, sizes, Setting::default())
    }

    /// The cheapest by an estimate that counts waves of workgroups.
    pub(super) fn choose_in<T: Float>(device: &Device, [batches, m, n, k]: [usize; 4], setting: Setting) -> Self {
        let Setting { tiles_fit, accompanied } = setting;
        let capabilities = device.capabilities();
        let (table, finish) = match (has_matrices::<T>(device), device.info().kind == DeviceKind::Software) {
            (true, false) => (MATRICES, FINISH[0]),
            (true, true) => (SOFTWARE_MATRICES, FINISH[1]),
            (false, false) => (BASELINE, FINISH[1]),
            (false, true) => (&BASELINE[BASELINE.len() - 1..], FINISH[1]),
        };
        let most_depth = if capabilities.loop_cap { CAPPED_DEPTH } else { usize::MAX };
        let (smallest, larger) = table.split_last().expect("no table is empty");
        let mut best = (f32::INFINITY, *smallest, 0);
        let usable = |choice: &&Choice| choice.fits(device) && (tiles_fit || choice.tier != Tier::CooperativeMatrix2);
        for choice in larger.iter().filter(usable).chain([smallest]) {
            let [tile_m, tile_n, tile_k] = choice.tile;
            let tiles = batches * m.div_ceil(tile_m) * n.div_ceil(tile_n);
            // More workgroups than this fill their waves well enough.
            let wanted = |&&splits: &&usize| splits == 1 || splits * tiles <= 8 * capabilities.multiprocessors;
            for splits in SPLITS.iter().take_while(wanted) {
                let depth = k.div_ceil(*splits).max(1).next_multiple_of(tile_k).min(most_depth);
                let splits = k.div_ceil(depth).max(1);
                let waves = (tiles * splits) as f32 / capabilities.multiprocessors as f32;
                let each = match accompanied {
                    true => waves.max(choice.saturation / 2.0),
                    false => waves.ceil().max(choice.saturation),
                };
                let split = f32::from(splits > 1);
                let steps = depth as f32 + choice.overhead * (1.0 + split);
                let cost = each * choice.slowness * (tile_m * tile_n) as f32 * steps + split * finish;
                if cost < best.0 {
                    best = (cost, *choice, depth);
                }
            }
        }
        let (_, choice, depth) = best;
        Self { tier: choice.tier, workgroup: choice.workgroup(device), tile: choice.tile, subgroups_m: 2, depth }
    }
}
