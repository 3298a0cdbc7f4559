//! Brings a tuning and a device's limits into agreement.

use super::file::digest;
use super::settings::{GemmTile, Tuning};
use crate::vulkan::Capabilities;
use crate::{DeviceInfo, Tier};

impl Tuning {
    /// Gives the device what the tuning decides of it.
    pub fn restrict(&self, device: &mut Capabilities) {
        if let Some(size) = self.subgroup_size.filter(|&size| device.takes_subgroups(size, 128)) {
            device.set_subgroup_size(size);
        }
        let scaled =
            self.submission_work_per_multiprocessor.map(|each| each.saturating_mul(device.multiprocessors as u64));
        device.info.limits.work = self.submission_work.min(scaled.unwrap_or(u64::MAX)).max(1);
        device.info.matrix_speedup = self.matrix_speedup.max(1);
        device.info.retain_tiers(|tier| !self.disabled_tiers.contains(&tier));
    }

    /// Replaces the choices that the device's limits rule out.
    pub fn fit(&mut self, device: &mut Capabilities) {
        let portable = Self::portable();
        self.subgroup_sizes.retain(|_, size| device.takes_subgroups(*size, 128));
        let info = &device.info;
        let lanes = info.limits.invocations as usize;
        let has_32_kib = info.limits.shared_bytes >= 32 << 10;
        for (own, portable) in
            [(&mut self.gemm.scalar, portable.gemm.scalar), (&mut self.gemm.matrix, portable.gemm.matrix)]
        {
            own.tiles.retain(|tile| tile.fits(info));
            if own.tiles.is_empty() {
                own.tiles = portable.tiles;
            }
        }
        self.gemm.packed_tiles.retain(|tile| tile.fits(info));
        self.attention.tiles.extend(portable.attention.tiles);
        self.rows.max_workgroup = 1 << self.rows.max_workgroup.min(lanes).ilog2();
        if self.scan.workgroup > lanes {
            self.scan = portable.scan;
        }
        if self.sort.short_workgroup > lanes || !has_32_kib {
            self.sort = portable.sort;
        }
        if self.decode_attention.workgroup > lanes || !has_32_kib || !info.has(Tier::Subgroup) {
            self.decode_attention.workgroup = self.decode_attention.workgroup.min(128);
        }
        self.decode_attention.workgroup = self.decode_attention.workgroup.max(info.subgroup_size as usize);
        self.quant_gemv.max_workgroup = 1 << self.quant_gemv.max_workgroup.min(lanes).ilog2();
        self.fft.shared_bytes = self.fft.shared_bytes.min(info.limits.shared_bytes as usize);

        let tiers: Vec<_> = info.tiers.iter().map(Tier::to_string).collect();
        device.info.tuning_hash = digest(&serde_json::json!([self, tiers]))[..16].into();
    }
}

impl GemmTile {
    pub fn workgroup(&self, info: &DeviceInfo) -> usize {
        self.lanes + self.subgroups * info.subgroup_size as usize
    }

    /// How many subgroups share its rows. Blocks that are nearest to square load the fewest fragments.
    pub fn subgroups_m(&self) -> usize {
        let usual = if self.subgroups >= 8 { 4 } else { 2 };
        let divisors = (1..=self.subgroups).filter(|down| self.subgroups.is_multiple_of(*down));
        divisors.min_by_key(|&down| (self.block(down).iter().sum::<usize>(), down != usual)).unwrap_or(usual)
    }

    /// The rows and columns of one subgroup, if `down` of them share the rows.
    fn block(&self, down: usize) -> [usize; 2] {
        [self.m / down, self.n * down / self.subgroups]
    }

    /// Sixteen is a multiple of each side of every fragment that is used.
    pub(super) fn has_whole_fragments(&self) -> bool {
        self.subgroups > 0 && self.block(self.subgroups_m()).iter().all(|&side| side > 0 && side % 16 == 0)
    }

    fn fits(&self, info: &DeviceInfo) -> bool {
        let Self { tier, m, n, k, .. } = *self;
        let shared = match tier {
            Tier::Baseline => 4 * k * (m + n + 8),
            Tier::HalfDot => 2 * k * (m + n + 8),
            _ if !self.has_whole_fragments() => return false,
            _ => {
                // The epilogue reuses the staged tiles' memory for 16 padded rows of each subgroup's sums.
                let strips = 64 * self.subgroups_m() * n + 512 * self.subgroups.max(2 * self.subgroups_m());
                let tables_of_conv = 16 * m.max(k) + 4 * k + 2 * n.max(k);
                (2 * (m + n) * (k + 8)).max(strips) + tables_of_conv
            }
        };
        info.has(tier)
            && self.workgroup(info) <= info.limits.invocations as usize
            && shared <= info.limits.shared_bytes as usize
    }
}
