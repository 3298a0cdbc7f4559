//! The tier and the tiles of an attention kernel.

use crate::kernel::registry::ATTENTION;
use crate::tuning::{AttentionPass, AttentionTile};
use crate::{Device, Float, Tier};

pub struct Tiling {
    pub tier: Tier,
    pub workgroup: usize,
    pub own_tile: usize,
    pub other_tile: usize,
    /// The head size, rounded up to whole tiles.
    pub head: usize,
    /// The workgroups that share the columns of a result.
    pub slices: usize,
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
            let own_tile = tile.subgroups * matrix.m as usize;
            let workgroup = tile.subgroups * info.subgroup_size as usize;
            let slices = tile.result_columns.map_or(1, |columns| head.div_ceil(columns));
            Self {
                tier,
                workgroup,
                own_tile,
                other_tile: tile.other_rows.min(own_tile),
                head: head.next_multiple_of(16 * slices),
                slices,
            }
        };
        let fits = |tiling: &Self| {
            tiling.workgroup <= info.limits.invocations as usize
                && 4 * tiling.other_tile * (tiling.head + 8) + 92 * tiling.own_tile + 64
                    <= info.limits.shared_bytes as usize
        };
        // A tile of scores becomes the next product's left operand, so the two must have one shape.
        let on_matrices = tier.has_matrices()
            && (1..=tuning.max_matrix_head).contains(&size)
            && size.is_multiple_of(8)
            && matrix.n == matrix.k;
        // The baseline's shader has these sizes built in.
        let baseline = Self {
            tier: Tier::Baseline,
            slices: 1,
            workgroup: 128,
            own_tile: 64,
            other_tile: 32,
            head: size.max(1).next_multiple_of(32),
        };
        tuning.tiles.iter().filter(|_| on_matrices).filter(suits).map(tiling).find(fits).unwrap_or(baseline)
    }
}
