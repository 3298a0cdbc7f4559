//! What a device can do, resolved once when it is opened.

use std::ffi::{CStr, CString};
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::Error;
use crate::abi::TIER_NAMES;
pub use crate::abi::Tier;

impl Tier {
    fn needs(self) -> Option<Self> {
        match self {
            Self::Baseline | Self::Subgroup => None,
            Self::IntegerDot | Self::HalfDot | Self::CooperativeMatrix => Some(Self::Subgroup),
            Self::CooperativeMatrix2 | Self::Bfloat16 => Some(Self::CooperativeMatrix),
        }
    }

    pub(crate) fn has_matrices(self) -> bool {
        matches!(self, Self::CooperativeMatrix | Self::CooperativeMatrix2)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(TIER_NAMES[*self as usize].1)
    }
}

impl FromStr for Tier {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = TIER_NAMES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name.trim()));
        let expected = || format!("one of {}", TIER_NAMES.map(|(_, name)| name).join(", "));
        known.map(|(tier, _)| *tier).ok_or_else(|| Error::argument("Device", "tier", expected(), name))
    }
}

/// The kinds of device, the preferred one first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU with its own memory.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A virtual GPU, or one of unknown kind.
    Other,
    /// A driver that runs on the CPU, such as lavapipe.
    Software,
}

/// The limits that launches on a device keep to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Invocations in a workgroup.
    pub invocations: u32,
    /// Bytes of shared memory in a workgroup.
    pub shared_bytes: u32,
    /// Workgroups in a dispatch. Larger grids are split.
    pub groups: u32,
    /// Bytes in a tensor.
    pub tensor_bytes: u64,
    /// Elements of a tensor that one kernel indexes. Elementwise ops, reductions, copies and `embedding` take a larger
    /// tensor in pieces, and other ops refuse it.
    pub kernel_elements: u32,
    /// Estimated multiply-adds in a submission, which keeps each one well under a driver's watchdog.
    pub work: u64,
}

/// A device's name and abilities, with the options applied.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The position in Vulkan's list of devices.
    pub index: usize,
    /// The name that the driver gives it.
    pub name: String,
    /// The driver's name and version.
    pub driver: String,
    /// Whether it is a GPU, and of what kind.
    pub kind: DeviceKind,
    /// The tiers in use, in the order of [`Tier`].
    pub tiers: Vec<Tier>,
    /// Lanes in a subgroup.
    pub subgroup_size: u32,
    /// The limits in force.
    pub limits: Limits,
    /// Where the tiles and other choices come from: the name of a built-in profile, or a file of `vulkern tune`.
    pub tuning: String,
    /// A hash of those choices. Runs with the same device, driver and hash give the same bits.
    pub tuning_hash: String,
    /// How much more work than [`Limits::work`] a submission takes on cooperative matrices.
    pub(crate) matrix_speedup: u64,
}

impl DeviceInfo {
    pub(super) fn untuned(
        index: usize,
        name: String,
        driver: String,
        kind: DeviceKind,
        tiers: Vec<Tier>,
        limits: Limits,
    ) -> Self {
        let (tuning, tuning_hash) = Default::default();
        Self { index, name, driver, kind, tiers, subgroup_size: 0, limits, tuning, tuning_hash, matrix_speedup: 1 }
    }

    /// Whether kernels of `tier` run on this device.
    pub fn has(&self, tier: Tier) -> bool {
        self.tiers.contains(&tier)
    }

    /// Keeps the tiers that `keep` accepts and that have what they need.
    pub(crate) fn retain_tiers(&mut self, keep: impl Fn(Tier) -> bool) {
        let offered = std::mem::take(&mut self.tiers);
        for (tier, _) in TIER_NAMES {
            let usable = offered.contains(&tier) && keep(tier) && tier.needs().is_none_or(|base| self.has(base));
            if usable || tier == Tier::Baseline {
                self.tiers.push(tier);
            }
        }
    }
}

/// The size of one cooperative multiply-add: m×k by k×n.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MatrixShape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

/// What only WGSL kernels meet, since they have descriptors and three axes.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(feature = "wgsl"), allow(dead_code))]
pub struct WgslLimits {
    pub bindings: u32,
    pub binding_bytes: u32,
    /// In bytes.
    pub binding_alignment: u64,
    pub workgroup: [u32; 3],
    pub groups: [u32; 3],
    /// Arithmetic in f16, and the access to uniform buffers that naga declares along with it.
    pub float16: bool,
}

#[derive(Debug, Clone)]
pub struct Capabilities {
    pub info: DeviceInfo,
    /// The PCI ids.
    pub vendor: u32,
    pub model: u32,
    pub extensions: Vec<CString>,
    /// Whether dots of signed with unsigned bytes are accelerated, which tells RDNA3 from RDNA2.
    pub mixed_sign_dot: bool,
    /// Whether it offers `vulkanMemoryModelDeviceScope`.
    pub device_scope: bool,
    /// Whether a shader can declare that it computes with infinities, NaNs and signed zeros.
    pub preserves_specials: bool,
    /// Whether the self-test has found that `packHalf2x16` rounds to nearest even, subnormals too.
    pub packs_halves_exactly: bool,
    /// Whether pipelines keep the compiler's statistics.
    pub statistics: bool,
    /// Its kernels compute wrongly.
    #[cfg(test)]
    pub broken_tier: Option<Tier>,
    pub matrix: MatrixShape,
    /// Whether matrices of that shape also have sums in f16.
    #[cfg_attr(not(feature = "llm"), allow(dead_code))]
    pub f16_sums: bool,
    /// Multiprocessors or compute units, or a typical number where the driver does not tell.
    pub multiprocessors: usize,
    pub subgroup_sizes: RangeInclusive<u32>,
    /// In a workgroup, if a pipeline can ask for its subgroup size. Otherwise the device has only one.
    pub most_subgroups: Option<u32>,
    /// Lavapipe used to end all loops, silently, once an invocation had made 65,535 trips in total.
    pub loop_cap: bool,
    /// Lavapipe repeats each access for each lane, and takes up to a minute over a kernel whose loops are unrolled.
    /// With `loop_cap` they stay unrolled all the same, to save trips.
    pub slow_to_unroll: bool,
    /// Nanoseconds in a timestamp's tick, and the mask of its valid bits. `None` without timestamps.
    pub clock: Option<(f64, u64)>,
    /// Identifies the driver builds that can share a pipeline cache.
    pub cache_key: String,
    pub wgsl: WgslLimits,
}

impl Capabilities {
    pub fn offers(&self, extension: &CStr) -> bool {
        self.extensions.iter().any(|own| own.as_c_str() == extension)
    }

    /// Whether the driver can say how it has compiled a pipeline.
    pub fn offers_statistics(&self) -> bool {
        self.offers(ash::khr::pipeline_executable_properties::NAME)
    }

    /// Whether a workgroup of `invocations` can run in full subgroups of `size`.
    pub fn takes_subgroups(&self, size: u32, invocations: u32) -> bool {
        size.is_power_of_two()
            && self.subgroup_sizes.contains(&size)
            && invocations.is_multiple_of(size)
            && self.most_subgroups.is_none_or(|most| invocations / size <= most)
    }

    pub fn set_subgroup_size(&mut self, size: u32) {
        let most = self.most_subgroups.map_or(u32::MAX, |most| most.saturating_mul(size).max(128));
        self.info.limits.invocations = self.info.limits.invocations.min(most);
        self.info.subgroup_size = size;
    }

    /// Whether WGSL may use f16. Without the faster tiers a device gets no optional feature, so that validation shows
    /// a baseline kernel that needs one.
    pub fn wgsl_float16(&self) -> bool {
        cfg!(feature = "wgsl") && self.wgsl.float16 && self.info.has(Tier::Subgroup)
    }
}
