//! Checks each faster tier against the baseline, and the driver's rounding to f16, once for each driver, build and tuning.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde_json::json;

use super::cases::{compare, dtype_for, misrounded, quick};
use crate::kernel::registry::ALL;
use crate::tuning::{DeviceFile, Tuning, digest, warn};
use crate::vulkan::Adapter;
use crate::{Device, DeviceOptions, Error, Result, Tier};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Tier(Tier),
    /// Whether `packHalf2x16` is exact. Vulkan does not ask that, so a failure is no fault of the driver.
    PackHalf,
}

/// By `key`: nothing for a subject that has passed, and otherwise what went wrong.
type Verdicts = BTreeMap<String, Option<String>>;

/// Locked while a test runs, so that threads which open devices together share one.
static KNOWN: Mutex<Verdicts> = Mutex::new(Verdicts::new());

/// Those of `subjects` that are to stay off, on a device with these `tiers`.
pub fn failed(
    adapter: &Adapter,
    tuning: &Tuning,
    tiers: &[Tier],
    subjects: &[Subject],
    folder: Option<PathBuf>,
) -> Vec<Subject> {
    let device = &adapter.capabilities;
    let driver = digest(&json!([device.cache_key, device.info.name, device.info.driver]));
    let shared = digest(&json!([driver, device.vendor, tuning]));
    #[cfg(test)]
    let shared = digest(&json!([shared, device.broken_tier]));
    let keyed = |&subject: &Subject| match subject {
        Subject::Tier(tier) => (subject, key(&shared, tier)),
        Subject::PackHalf => (subject, format!("packHalf2x16 {}", &driver[..16])),
    };
    let keys: Vec<_> = subjects.iter().map(keyed).collect();
    let file = folder.map(|folder| DeviceFile::new(&folder, &format!("self-test-{}", &driver[..8]), device));
    let mut saved: Verdicts = file.as_ref().and_then(|file| file.load().ok().flatten()).unwrap_or_default();

    let mut known = KNOWN.lock();
    let untested = keys.iter().filter(|(_, key)| !saved.contains_key(key) && !known.contains_key(key));
    let untested: Vec<_> = untested.collect();
    let mut failed = Vec::new();
    if !untested.is_empty() {
        let baseline = LazyLock::new(|| open(adapter, tuning, &[]));
        // On threads of their own: they compile side by side, and this one may be capturing.
        let verdicts: Vec<_> = std::thread::scope(|scope| {
            let start = |&&(subject, _): &&(Subject, String)| {
                let baseline = &baseline;
                let test = move || match subject {
                    Subject::Tier(tier) => {
                        let earlier = &tiers[..=tiers.iter().position(|&own| own == tier).unwrap_or(0)];
                        verdict(baseline.as_ref().map_err(Error::clone)?, open(adapter, tuning, earlier), tier)
                    }
                    Subject::PackHalf => {
                        let (mut adapter, mut tuning) = (adapter.clone(), tuning.clone());
                        adapter.capabilities.packs_halves_exactly = true;
                        // Only the kernels on matrices use it.
                        (tuning.gemm.matrix.max_gemv_rows, tuning.gemm.matrix.max_gemv_k) = (0, 0);
                        misrounded(&open(&adapter, &tuning, tiers)?)
                    }
                };
                std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, test)
            };
            let threads: Vec<_> = untested.iter().map(start).collect();
            threads.into_iter().map(|thread| thread.ok()?.join().ok()).collect()
        });
        for ((subject, key), verdict) in untested.into_iter().zip(verdicts) {
            match verdict {
                Some(Ok(verdict)) => drop(known.insert(key.clone(), verdict)),
                // It says nothing of the tier, so the next run tries again.
                other => {
                    if let Subject::Tier(tier) = subject {
                        let why = other.and_then(Result::err).map_or("no thread".into(), |error| error.to_string());
                        warn(format_args!(
                            "the tier {tier} is off for this run, since its self-test could not run: {why}"
                        ));
                    }
                    failed.push(*subject);
                }
            }
        }
    }

    let count = saved.len();
    for (subject, key) in keys {
        let Some(verdict) = saved.get(&key).or(known.get(&key)).cloned() else { continue };
        // Without subgroups, the later tiers are off in any case.
        if let (Subject::Tier(tier), Some(why)) = (subject, &verdict)
            && !failed.contains(&Subject::Tier(Tier::Subgroup))
        {
            warn(format_args!(
                "the tier {tier} is off, since it fails its self-test on {} ({}): {why}. Please report this to vulkern's \
                 issue tracker, with the output of `vulkern selftest`.",
                device.info.name, device.info.driver
            ));
        }
        failed.extend(verdict.as_ref().map(|_| subject));
        saved.insert(key, verdict);
    }
    if let Some(Err(error)) = file.filter(|_| saved.len() > count).map(|file| file.save(&saved)) {
        log::warn!("the self-test's verdict was not saved: {error}");
    }
    failed
}

/// All that a verdict depends on. `shared` is the digest of what all tiers have in common.
fn key(shared: &str, tier: Tier) -> String {
    let variants = ALL.iter().flat_map(|kernel| kernel.variants);
    let own = variants.filter(|variant| if variant.bfloat16 { tier == Tier::Bfloat16 } else { variant.tier == tier });
    let artifacts: Vec<_> = own.map(|variant| variant.plain.sha256).collect();
    format!("{tier} {}", &digest(&json!([shared, artifacts]))[..16])
}

/// With no more than these tiers, and none of the caller's limits.
fn open(adapter: &Adapter, tuning: &Tuning, tiers: &[Tier]) -> Result<Device> {
    let (mut adapter, mut tuning) = (adapter.clone(), tuning.clone());
    adapter.capabilities.info.retain_tiers(|tier| tiers.contains(&tier));
    adapter.queues.transfers.clear();
    let options = DeviceOptions::default().cache_dir(None);
    options.apply(&mut adapter, &mut tuning)?;
    Device::open(adapter, tuning, &options)
}

fn verdict(baseline: &Device, device: Result<Device>, tier: Tier) -> Result<Option<String>> {
    let got = device.and_then(|device| quick(&device, tier));
    let expected = quick(baseline, tier)?;
    match got {
        Ok(got) => Ok(compare(&got, &expected, dtype_for(tier)).err()),
        Err(error @ (Error::OutOfMemory { .. } | Error::OutOfHostMemory { .. })) => Err(error),
        Err(Error::Vulkan { call, code }) if code.contains("OUT_OF") => Err(Error::Vulkan { call, code }),
        Err(error) => Ok(Some(error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::open::on_adapter;

    #[test]
    fn a_broken_tier_is_switched_off_and_its_verdict_kept() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let options = DeviceOptions::default()
            .cache_dir(Some(folder.path().into()))
            .disable(Tier::IntegerDot)
            .disable(Tier::CooperativeMatrix);
        let open = |broken_tier| {
            let mut adapter = Adapter::choose(None, 0)?;
            adapter.capabilities.broken_tier = broken_tier;
            on_adapter(adapter, &options)
        };
        assert!(open(None)?.info().has(Tier::Subgroup));
        let device = open(Some(Tier::Subgroup))?;
        assert_eq!(device.info().tiers, [Tier::Baseline]);

        // The file alone decides the next time.
        let path = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let path = path.into_iter().find(|path| path.to_string_lossy().contains("self-test")).unwrap();
        let name = path.file_name().unwrap().to_string_lossy()[..18].to_owned();
        let file = DeviceFile::new(folder.path(), &name, device.capabilities());
        let mut verdicts: Verdicts = file.load().unwrap().unwrap();
        assert!(verdicts.values().flatten().any(|why| why.contains("the baseline's")), "{verdicts:?}");
        verdicts.values_mut().for_each(|verdict| *verdict = Some("as an earlier run found".into()));
        file.save(&verdicts)?;
        assert!(!open(None)?.info().has(Tier::Subgroup));
        Ok(())
    }
}
