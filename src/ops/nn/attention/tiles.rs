//! The tier and the tiles of an attention kernel.

use crate::kernel::registry::ATTENTION;
use crate::{Device, DeviceKind, Float, Tier};

/// Which rows a workgroup owns, while it walks over all those of the other side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Forward,
    Queries,
    Keys,
}

pub struct Tiling {
    pub tier: Tier,
    pub workgroup: usize,
    pub own_tile: usize,
    pub other_tile: usize,
    /// The head size, rounded up to whole tiles.
    pub head: usize,
}

impl Tiling {
    pub fn choose<T: Float>(device: &Device, pass: Pass, size: usize, own_rows: usize) -> Self {
        let (info, matrix) = (device.info(), device.capabilities().matrix);
        let tier = ATTENTION.variants_for(info, &[T::DTYPE]).next().map_or(Tier::Baseline, |variant| variant.tier);
        // A tile of scores becomes the next product's left operand, so the two must have one shape.
        let suits = size > 0 && size.is_multiple_of(8) && matrix.n == matrix.k;
        // A CPU has too few registers for a large head, and takes minutes to compile it.
        if !tier.has_matrices() || !suits || info.kind == DeviceKind::Software && size > 16 {
            let head = size.max(1).next_multiple_of(32);
            return Self { tier: Tier::Baseline, workgroup: 128, own_tile: 64, other_tile: 32, head };
        }
        let head = size.next_multiple_of(16);
        let roomy = info.limits.shared_bytes >= 48 << 10 && info.limits.invocations >= 8 * info.subgroup_size;
        // Each subgroup owns one strip of rows. More of them share each staged tile. Measured on an H100 and an H200.
        let (subgroups, other_tile) = match (pass, head) {
            _ if info.kind == DeviceKind::Software => (4, 16),
            (_, 129..) => (4, 16),
            (_, 65..) if roomy && own_rows > 512 => (8, 64),
            (Pass::Forward, 64) if roomy && own_rows > 512 => (8, 128),
            (Pass::Forward, 65..) if roomy => (4, 64),
            (_, 65..) | (Pass::Queries, _) => (4, 32),
            _ => (4, 64),
        };
        let own_tile = subgroups * matrix.m as usize;
        Self {
            tier,
            workgroup: subgroups * info.subgroup_size as usize,
            own_tile,
            other_tile: other_tile.min(own_tile),
            head,
        }
    }
}
