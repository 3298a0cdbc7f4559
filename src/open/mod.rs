//! Opens a device. It stands above the ops, since the self-test runs some.

pub mod cases;
mod self_test;

use self_test::Subject;

use crate::vulkan::Adapter;
use crate::{Device, DeviceOptions, Result, Tier};

impl Device {
    /// Opens the best GPU, or a software device where there is no other.
    ///
    /// The first time that a driver is seen, this takes a second or two for the [self-test](DeviceOptions::self_test).
    ///
    /// # Errors
    /// [`Error::NoDevice`](crate::Error::NoDevice), which says what to install or what each device lacks.
    pub fn new() -> Result<Self> {
        Self::with_options(DeviceOptions::default())
    }

    /// Opens a device with these settings.
    ///
    /// # Errors
    /// As [`Device::new`], and [`Error::Argument`](crate::Error::Argument) for a bad setting.
    pub fn with_options(options: DeviceOptions) -> Result<Self> {
        let options = options.with_environment()?;
        on_adapter(Adapter::choose(options.device.as_deref(), options.local_rank)?, &options)
    }
}

/// The options have their environment.
pub fn on_adapter(mut adapter: Adapter, options: &DeviceOptions) -> Result<Device> {
    let (mut tuning, origin) = options.tuning_for(&adapter)?;
    adapter.capabilities.info.tuning = origin;
    let mut lowered = adapter.clone();
    options.apply(&mut lowered, &mut tuning.clone())?;
    let tiers = &lowered.capabilities.info.tiers;
    let tests_tiers = options.self_test.unwrap_or(true);
    let tests_rounding = options.test_rounding.unwrap_or(tests_tiers) && tiers.contains(&Tier::CooperativeMatrix);
    let of_tiers = tiers[1..].iter().filter(|_| tests_tiers).map(|&tier| Subject::Tier(tier));
    let subjects: Vec<_> = of_tiers.chain(tests_rounding.then_some(Subject::PackHalf)).collect();
    if !subjects.is_empty() {
        let failed = self_test::failed(&adapter, &tuning, tiers, &subjects, options.cache_folder());
        adapter.capabilities.info.retain_tiers(|tier| !failed.contains(&Subject::Tier(tier)));
        adapter.capabilities.packs_halves_exactly = tests_rounding && !failed.contains(&Subject::PackHalf);
    }
    options.apply(&mut adapter, &mut tuning)?;
    Device::open(adapter, tuning, options)
}

/// For `vulkern tune`: the file that holds all the settings of a tuning for this device and driver, if it can be written.
pub fn writable_tuning_file(device: &Device) -> Result<crate::tuning::DeviceFile> {
    let homeless =
        || crate::Error::Unsupported { op: "tune", reason: "there is no cache folder: set VULKERN_CACHE_DIR".into() };
    let file = crate::tuning::tuned_file(
        &DeviceOptions::default().cache_folder().ok_or_else(homeless)?,
        device.capabilities(),
    );
    file.expect_writable().map(|()| file)
}
