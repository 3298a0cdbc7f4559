//! The tier and the tiles of an attention kernel.

use crate::kernel::registry::ATTENTION;
use crate::ops::tensor::matmul::has_known_layout;
use crate::tuning::{AttentionPass, AttentionTile};
use crate::{DType, Device, Float, Tier};

#[derive(Clone, Copy)]
pub struct Tiling {
    pub tier: Tier,
    pub workgroup: usize,
    pub own_tile: usize,
    pub other_tile: usize,
    /// The head size, rounded up to whole tiles.
    pub head: usize,
    /// The workgroups that share the columns of a result.
    pub slices: usize,
    /// The strips of rows that a subgroup owns, on matrices.
    pub strips: usize,
    /// Whether the kernel may rely on which elements of a fragment a lane holds.
    pub known_layout: bool,
    /// Whether scalar arithmetic keeps f16 in pairs.
    pub packed: bool,
    pub rolls: bool,
}

impl Tiling {
    pub fn choose<T: Float>(device: &Device, pass: AttentionPass, size: usize, own_rows: usize) -> Self {
        let info = device.info();
        let matrix = device.capabilities().matrix;
        let tuning = &device.tuning().attention;
        let tier = ATTENTION.variants_for(info, &[T::DTYPE]).next().map_or(Tier::Baseline, |variant| variant.tier);
        let head = size.next_multiple_of(16);
        let suits = |tile: &&AttentionTile| {
            tile.pass.is_none_or(|own| own == pass) && head >= tile.min_head && own_rows >= tile.min_own_rows
        };
        let tiling = |tile: &AttentionTile| {
            let strips = tile.strips.unwrap_or(1);
            let own_tile = tile.subgroups * strips * matrix.m as usize;
            let workgroup = tile.subgroups * info.subgroup_size as usize;
            let slices = tile.result_columns.map_or(1, |columns| head.div_ceil(columns));
            Self {
                tier,
                workgroup,
                own_tile,
                other_tile: tile.other_rows.min(own_tile),
                head: head.next_multiple_of(16 * slices),
                slices,
                strips,
                known_layout: has_known_layout::<T>(device),
                packed: false,
                rolls: false,
            }
        };
        let fits = |tiling: &Self| {
            tiling.workgroup <= info.limits.invocations as usize
                && 4 * tiling.other_tile * (tiling.head + 8) + (80 / tiling.strips + 12) * tiling.own_tile + 64
                    <= info.limits.shared_bytes as usize
        };
        // A tile of scores becomes the next product's left operand, so the two must have one shape.
        let on_matrices = tier.has_matrices()
            && (1..=tuning.max_matrix_head).contains(&size)
            && size.is_multiple_of(8)
            && matrix.n == matrix.k;
        let tilings = tuning.tiles.iter().filter(|_| on_matrices).filter(suits);
        tilings.map(tiling).find(fits).unwrap_or_else(|| Self::scalar::<T>(device, pass, size, own_rows))
    }

    /// Sixteen teams of eight lanes, with as many rows and columns of the result as the registers hold.
    fn scalar<T: Float>(device: &Device, pass: AttentionPass, size: usize, own_rows: usize) -> Self {
        let tuning = &device.tuning().attention.scalar;
        let head = size.max(1).next_multiple_of(32);
        // A row of 32 columns is four sums to a lane, and the keys have two results.
        let sums_per_chunk = if pass == AttentionPass::Keys { 8 } else { 4 };
        let chunks = (tuning.sums_per_lane / sums_per_chunk).max(1);
        let most_rows = tuning.rows_per_lane.clamp(1, 4).min(own_rows.div_ceil(16).next_power_of_two().max(2));
        let rows = 1 << (chunks / (head / 32)).clamp(tuning.least_rows_per_lane.clamp(1, most_rows), most_rows).ilog2();
        let slices = (head / 32).div_ceil((chunks / rows).max(1));
        let has_dot = T::DTYPE == DType::F16 && device.info().has(Tier::HalfDot);
        Self {
            tier: if has_dot { Tier::HalfDot } else { Tier::Baseline },
            workgroup: 128,
            own_tile: 16 * rows,
            other_tile: 32,
            head: if size <= 16 { 16 } else { head.next_multiple_of(32 * slices) },
            slices,
            strips: 1,
            known_layout: false,
            packed: has_dot || T::DTYPE == DType::F16 && tuning.packs_f16,
            rolls: tuning.rolls_loops,
        }
    }
}
