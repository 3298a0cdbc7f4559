//! The settings of a device.

use std::path::PathBuf;
use std::str::FromStr;

use crate::tuning::{Sources, Tuning};
use crate::vulkan::{Adapter, DeviceInfo};
use crate::{Error, Result, Tier};

/// How much a device checks its kernels. Indices held in tensors are tested in every mode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Plain artifacts: the access and nothing else.
    #[default]
    Fast,
    /// Every access is tested for its bounds and its alignment.
    Checked,
    /// As `Checked`, and every element's writers and readers are tracked. For tests and debugging.
    Audit,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_lowercase().as_str() {
            "fast" => Ok(Self::Fast),
            "checked" => Ok(Self::Checked),
            "audit" => Ok(Self::Audit),
            _ => Err(Error::argument("Device", "mode", "fast, checked or audit", name)),
        }
    }
}

/// Settings for [`Device::with_options`](super::Device::with_options).
///
/// Where a setting is not given here, it comes from the environment: `VULKERN_DEVICE`, `VULKERN_MODE`,
/// `VULKERN_TUNING` and `VULKERN_CACHE_DIR`. The tiers in `VULKERN_DISABLE`, separated by commas, are switched off as well.
///
/// ```
/// use vulkern::{Device, DeviceOptions, Mode, Tier};
///
/// let device = Device::with_options(DeviceOptions::default().mode(Mode::Checked).disable(Tier::Subgroup))?;
/// assert_eq!(device.info().tiers, [Tier::Baseline]);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct DeviceOptions {
    pub(crate) device: Option<String>,
    pub(crate) local_rank: usize,
    pub(super) mode: Option<Mode>,
    pub(super) memory_budget: Option<u64>,
    pub(super) max_pipelines: Option<usize>,
    pub(super) verify_schedule: bool,
    pub(crate) self_test: Option<bool>,
    pub(crate) test_rounding: Option<bool>,
    profile: Option<String>,
    tuning: Vec<String>,
    statistics: bool,
    side_lanes: bool,
    pub(super) fusion: Option<bool>,
    cache_dir: Option<Option<PathBuf>>,
    disabled: Vec<Tier>,
    invocations: Option<u32>,
    shared_bytes: Option<u32>,
    groups: Option<u32>,
    tensor_bytes: Option<u64>,
    kernel_elements: Option<u32>,
    work: Option<u64>,
}

impl DeviceOptions {
    /// Picks the device by its index or by a part of its name.
    pub fn device(self, index_or_name: impl ToString) -> Self {
        Self { device: Some(index_or_name.to_string()), ..self }
    }

    /// Gives the processes of one machine a device each: of those that are equally good, it takes the `rank`th, and
    /// starts again from the first where there are too few.
    pub fn local_rank(self, rank: usize) -> Self {
        Self { local_rank: rank, ..self }
    }

    /// Sets the mode. The default is [`Mode::Fast`].
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Switches off a tier and those that need it.
    pub fn disable(mut self, tier: Tier) -> Self {
        self.disabled.push(tier);
        self
    }

    /// Bounds the bytes that tensors and the cache of freed ones may hold.
    pub fn memory_budget(self, bytes: u64) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// Bounds the compiled pipelines kept in memory, 4096 by default. Past that, the longest unused is dropped, unless
    /// a graph or unfinished work needs it.
    pub fn max_pipelines(self, count: usize) -> Self {
        Self { max_pipelines: Some(count), ..self }
    }

    /// Keeps the driver's pipeline cache, the self-test's verdict and the file of `vulkern tune` in this folder, or with
    /// `None` nowhere. The default is `vulkern` in the user's cache folder.
    pub fn cache_dir(self, folder: Option<PathBuf>) -> Self {
        Self { cache_dir: Some(folder), ..self }
    }

    /// Whether a capture runs elementwise ops that feed each other as one dispatch, as it does by default. The results
    /// have the same bits either way.
    pub fn fusion(self, fuses: bool) -> Self {
        Self { fusion: Some(fuses), ..self }
    }

    /// Takes the tiles and other choices from this built-in profile, such as `cautious`, and not from the device's own
    /// or from a file of `vulkern tune`.
    pub fn profile(self, name: impl ToString) -> Self {
        Self { profile: Some(name.to_string()), ..self }
    }

    /// Whether each faster tier is checked against the baseline the first time that a driver is seen, as it is by
    /// default. One that fails stays off, with a warning.
    pub fn self_test(self, tests: bool) -> Self {
        Self { self_test: Some(tests), ..self }
    }

    /// Whether the self-test's check of the driver's rounding to f16 runs, and its verdict counts, whatever
    /// [`Self::self_test`] says. For vulkern's own tests and tools, which keep the tiers that fail.
    #[doc(hidden)]
    pub fn test_rounding(self, tests: bool) -> Self {
        Self { test_rounding: Some(tests), ..self }
    }

    /// Has an independent checker verify every barrier, as [`Mode::Audit`] always does.
    pub fn verify_schedule(self, verify: bool) -> Self {
        Self { verify_schedule: verify, ..self }
    }

    /// Lowers [`Limits::invocations`](crate::Limits::invocations), to no less than 128.
    pub fn max_invocations(self, invocations: u32) -> Self {
        Self { invocations: Some(invocations), ..self }
    }

    /// Lowers [`Limits::shared_bytes`](crate::Limits::shared_bytes), to no less than 16 KiB.
    pub fn max_shared_bytes(self, bytes: u32) -> Self {
        Self { shared_bytes: Some(bytes), ..self }
    }

    /// Lowers [`Limits::groups`](crate::Limits::groups).
    pub fn max_groups(self, groups: u32) -> Self {
        Self { groups: Some(groups), ..self }
    }

    /// Lowers [`Limits::tensor_bytes`](crate::Limits::tensor_bytes).
    pub fn max_tensor_bytes(self, bytes: u64) -> Self {
        Self { tensor_bytes: Some(bytes), ..self }
    }

    /// Lowers [`Limits::kernel_elements`](crate::Limits::kernel_elements), to no less than 64.
    pub fn max_kernel_elements(self, elements: u32) -> Self {
        Self { kernel_elements: Some(elements), ..self }
    }

    /// Lowers [`Limits::work`](crate::Limits::work).
    pub fn max_work(self, multiply_adds: u64) -> Self {
        Self { work: Some(multiply_adds), ..self }
    }

    /// Replaces parts of the device's tuning with this JSON, so that tests can force any choice.
    #[doc(hidden)]
    pub fn tuning(mut self, json: impl ToString) -> Self {
        self.tuning.push(json.to_string());
        self
    }

    /// Has pipelines keep the compiler's statistics, where the driver has any.
    #[doc(hidden)]
    pub fn statistics(self) -> Self {
        Self { statistics: true, ..self }
    }

    /// Puts the side lanes on the main queue where there is no other, so that tests can run them.
    #[doc(hidden)]
    pub fn side_lanes(self) -> Self {
        Self { side_lanes: true, ..self }
    }

    /// The device's tuning before it is fitted, and where that comes from.
    pub(crate) fn tuning_for(&self, adapter: &Adapter) -> Result<(Tuning, String)> {
        let folder = self.cache_folder();
        let sources = Sources { profile: self.profile.as_deref(), folder: folder.as_deref(), changes: &self.tuning };
        Tuning::for_device(&adapter.capabilities, sources)
    }

    /// Lowers the adapter's tiers and limits to what the tuning and these allow, and fits the tuning to those.
    pub(crate) fn apply(&self, adapter: &mut Adapter, tuning: &mut Tuning) -> Result<()> {
        if self.side_lanes && adapter.queues.transfers.is_empty() {
            adapter.queues.transfers.push(adapter.queues.main);
        }
        let capabilities = &mut adapter.capabilities;
        capabilities.statistics = self.statistics && capabilities.offers_statistics();
        tuning.restrict(capabilities);
        self.restrict(&mut capabilities.info)?;
        tuning.fit(capabilities);
        Ok(())
    }

    pub(crate) fn with_environment(mut self) -> Result<Self> {
        // A value that is not Unicode is refused as any other misspelt one is.
        let text = |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let variable = |name| text(name).filter(|value| !value.trim().is_empty());
        self.device = self.device.or_else(|| variable("VULKERN_DEVICE").map(|name| name.trim().to_owned()));
        match variable("VULKERN_TUNING") {
            Some(settings) if settings.trim_start().starts_with('{') => self.tuning.insert(0, settings),
            profile => self.profile = self.profile.or(profile),
        }
        if self.mode.is_none() {
            self.mode = variable("VULKERN_MODE").map(|name| name.parse()).transpose()?;
        }
        for name in variable("VULKERN_DISABLE").iter().flat_map(|names| names.split(',')) {
            self.disabled.push(name.parse()?);
        }
        Ok(self)
    }

    pub(crate) fn cache_folder(&self) -> Option<PathBuf> {
        let named = || std::env::var_os("VULKERN_CACHE_DIR").filter(|path| !path.is_empty()).map(PathBuf::from);
        self.cache_dir.clone().unwrap_or_else(|| named().or_else(|| Some(dirs::cache_dir()?.join("vulkern"))))
    }

    fn restrict(&self, info: &mut DeviceInfo) -> Result<()> {
        fn lower<N: Ord + Copy + std::fmt::Debug>(
            limit: &mut N,
            to: Option<N>,
            least: N,
            name: &'static str,
        ) -> Result<()> {
            match to {
                Some(to) if to < least => Err(Error::argument("Device", name, format!("at least {least:?}"), to)),
                _ => {
                    *limit = to.map_or(*limit, |to| to.min(*limit));
                    Ok(())
                }
            }
        }
        if self.disabled.contains(&Tier::Baseline) {
            return Err(Error::argument("Device", "disable", "a faster tier", Tier::Baseline));
        }
        let limits = &mut info.limits;
        lower(&mut limits.invocations, self.invocations, 128, "max_invocations")?;
        lower(&mut limits.shared_bytes, self.shared_bytes, 16 << 10, "max_shared_bytes")?;
        lower(&mut limits.groups, self.groups, 1, "max_groups")?;
        lower(&mut limits.tensor_bytes, self.tensor_bytes, 256, "max_tensor_bytes")?;
        lower(&mut limits.kernel_elements, self.kernel_elements, 64, "max_kernel_elements")?;
        lower(&mut limits.work, self.work, 1, "max_work")?;

        // The matrix kernels put up to 8 subgroups in a workgroup; NVIDIA's driver stages workgroup-scope tiles itself.
        let limits = info.limits;
        let subgroup = info.subgroup_size;
        info.retain_tiers(|tier| match tier {
            _ if self.disabled.contains(&tier) => false,
            Tier::CooperativeMatrix => limits.invocations >= 4 * subgroup && limits.shared_bytes >= 32 << 10,
            Tier::CooperativeMatrix2 => limits.invocations >= 256 && limits.shared_bytes >= 48 << 10,
            _ => true,
        });
        Ok(())
    }
}
