//! `vulkern selftest`: each tier against the baseline, both in `Audit`.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::sync::Mutex;

use vulkern::__private::KERNELS;
use vulkern::__private::cases::{Outputs, compare, dtype_for};
use vulkern::__private::contract::{Kernel, Variant};
use vulkern::{DType, Device, DeviceOptions, Mode, Tier};

use crate::cases::{CASES, Case};
use crate::{Result, info};

pub fn run(out: &mut impl Write, filter: &str) -> Result {
    let cases: Vec<_> = CASES.iter().filter(|case| case.name.contains(filter)).collect();
    if cases.is_empty() {
        let names: Vec<_> = CASES.iter().map(|case| case.name).collect();
        return Err(format!("no case's name contains {filter:?}; there are {}", names.join(", ")).into());
    }
    log::set_logger(&Reached).map_err(|error| error.to_string())?;
    log::set_max_level(log::LevelFilter::Debug);

    info::preamble(out)?;
    let offered = open(&[])?.info().clone();
    info::describe(out, &offered)?;
    info::tuning(out, &offered)?;
    let mut report =
        Report { baseline: open(&[Tier::Subgroup])?, expected: HashMap::new(), ran: 0, failed: Vec::new() };
    for &tier in offered.tiers.iter().filter(|&&tier| tier != Tier::Baseline) {
        let later: Vec<_> = offered.tiers.iter().copied().skip_while(|&own| own != tier).skip(1).collect();
        // The advice comes first, in case the driver takes the process down.
        writeln!(out, "\n{tier} (VULKERN_DISABLE={tier} switches it off)")?;
        report.tier(out, tier, &open(&later)?, &cases)?;
        let mut missed = unreached(tier);
        missed.retain(|name| filter.is_empty() || cases.iter().any(|case| case.kernels.contains(name)));
        if !missed.is_empty() {
            writeln!(out, "  no case reached: {}", missed.join(", "))?;
        }
    }
    if report.ran == 0 {
        writeln!(out, "\nbaseline, with no faster tier to compare")?;
        report.tier(out, Tier::Baseline, &report.baseline.clone(), &cases)?;
    }
    writeln!(out)?;
    verdict(out, &report.failed)
}

fn open(disabled: &[Tier]) -> vulkern::Result<Device> {
    // A damaged cache of pipelines is not what is being tested.
    let options = DeviceOptions::default().mode(Mode::Audit).cache_dir(None).self_test(false).test_rounding(true);
    Device::with_options(disabled.iter().fold(options, |options, &tier| options.disable(tier)))
}

struct Report {
    baseline: Device,
    expected: HashMap<(&'static str, DType), vulkern::Result<Outputs>>,
    ran: usize,
    failed: Vec<Tier>,
}

impl Report {
    fn tier(&mut self, out: &mut impl Write, tier: Tier, device: &Device, cases: &[&Case]) -> Result {
        let dtype = dtype_for(tier);
        let kernels = kernels_of(tier);
        if kernels.is_empty() {
            writeln!(out, "  no kernel of this build uses it")?;
        }
        let applies = |case: &&&Case| case.suits(device) && case.kernels.iter().any(|name| kernels.contains(name));
        for case in cases.iter().filter(applies) {
            write!(out, "  {:<17} {dtype:<5} ", case.name)?;
            out.flush()?;
            let outcome =
                match self.expected.entry((case.name, dtype)).or_insert_with(|| case.run(&self.baseline, dtype)) {
                    Err(error) => Err((Tier::Baseline, format!("on the baseline: {error}"))),
                    Ok(expected) => {
                        let got = case.run(device, dtype).map_err(|error| error.to_string());
                        got.and_then(|got| compare(&got, expected, dtype)).map_err(|why| (tier, why))
                    }
                };
            self.ran += 1;
            match outcome {
                Ok(error) => writeln!(out, "ok, within {error:.1e}")?,
                Err((culprit, why)) => {
                    writeln!(out, "FAILED {why}")?;
                    if !self.failed.contains(&culprit) {
                        self.failed.push(culprit);
                    }
                }
            }
        }
        Ok(())
    }
}

fn verdict(out: &mut impl Write, failed: &[Tier]) -> Result {
    let names = failed.iter().map(Tier::to_string).collect::<Vec<_>>().join(",");
    if failed.is_empty() {
        return Ok(writeln!(out, "passed")?);
    }
    if failed.contains(&Tier::Baseline) {
        writeln!(out, "The baseline fails, and cannot be switched off. Try another driver, or VULKERN_DEVICE.")?;
    } else {
        let calls: String = failed.iter().map(|tier| format!(".disable(Tier::{tier:?})")).collect();
        writeln!(out, "To do without what fails, set VULKERN_DISABLE={names} or use DeviceOptions::default(){calls}.")?;
    }
    Err(format!("the selftest failed on {names}").into())
}

/// `bfloat16` has no variants of its own: it adds a type to those of the matrix tiers.
fn belongs(variant: &Variant, tier: Tier) -> bool {
    if variant.bfloat16 { tier == Tier::Bfloat16 } else { tier == variant.tier }
}

/// Without the forms that a capture makes of them, which share their source.
fn launched_kernels() -> impl Iterator<Item = &'static Kernel> {
    let is_twin = |name: &str| {
        let stem = name.strip_suffix("_fused").or(name.strip_suffix("_list"));
        KERNELS.iter().any(|kernel| Some(kernel.name) == stem)
    };
    KERNELS.iter().copied().filter(move |kernel| !is_twin(kernel.name))
}

fn kernels_of(tier: Tier) -> Vec<&'static str> {
    let has = |variants: &[Variant]| variants.iter().any(|variant| belongs(variant, tier));
    launched_kernels().filter(|kernel| has(kernel.variants)).map(|kernel| kernel.name).collect()
}

/// The kernels of which no variant for `tier` has been compiled.
fn unreached(tier: Tier) -> Vec<&'static str> {
    let digests = DIGESTS.lock().expect("nothing panics with the lock");
    let ran = |variant: &Variant| belongs(variant, tier) && digests.contains(variant.checked.sha256);
    let reached = |name: &&str| KERNELS.iter().any(|kernel| kernel.name == *name && kernel.variants.iter().any(ran));
    kernels_of(tier).into_iter().filter(|name| !reached(name)).collect()
}

static DIGESTS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Notes the artifact of each pipeline that vulkern compiles, and passes on its warnings.
struct Reached;

impl log::Log for Reached {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target() == "vulkern::pipelines" || metadata.level() <= log::Level::Warn
    }

    fn log(&self, record: &log::Record) {
        if record.level() <= log::Level::Warn {
            eprintln!("{}", record.args());
        } else if self.enabled(record.metadata()) {
            let digest = record.args().to_string().split(' ').next().map(str::to_owned);
            DIGESTS.lock().expect("nothing panics with the lock").extend(digest);
        }
    }

    fn flush(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tier_that_differs_is_named_with_its_switch() -> Result {
        let device = open(&[Tier::Subgroup])?;
        let expected = HashMap::from([(("cumsum", DType::F32), Ok(vec![vec![0.0; 2 * 9001]]))]);
        let mut report = Report { baseline: device.clone(), expected, ran: 0, failed: Vec::new() };
        let mut out = Vec::new();
        let cases = CASES.iter().filter(|case| case.name == "cumsum").collect::<Vec<_>>();
        report.tier(&mut out, Tier::Subgroup, &device, &cases)?;
        assert!(verdict(&mut out, &report.failed).is_err());
        let text = String::from_utf8(out)?;
        assert!(text.contains("FAILED output 0") && text.contains("VULKERN_DISABLE=subgroup or"), "{text}");
        Ok(())
    }

    #[test]
    fn every_kernel_with_a_faster_tier_has_a_case() {
        for kernel in launched_kernels().filter(|kernel| kernel.variants[0].tier != Tier::Baseline) {
            let has_case = CASES.iter().any(|case| case.kernels.contains(&kernel.name));
            // Another package of a workspace can switch on the family without this one's feature.
            let left_out = !cfg!(feature = "llm") && ["quant", "decode"].iter().any(|llm| kernel.name.starts_with(llm));
            assert!(has_case || left_out, "add a case for `{}` to cases.rs", kernel.name);
        }
    }
}
