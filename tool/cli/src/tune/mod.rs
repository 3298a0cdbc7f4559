//! `vulkern tune`: times candidates on this device, one group of settings after another, and saves the fastest.

mod sections;

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use vulkern::__private::cases::{Outputs, compare};
use vulkern::__private::{profile_settings, writable_tuning_file};
use vulkern::{DType, Device, DeviceInfo, DeviceOptions, Mode, Tier};

use crate::jobs::Job;
use crate::{Result, info};
use sections::{Change, Precision, Section, sections};

/// A smaller gain may be noise.
const LEAST_GAIN: f64 = 1.02;
/// What a submission may take at the measured speed. Watchdogs allow two seconds.
const SUBMISSION_SECONDS: f64 = 0.02;

fn options() -> DeviceOptions {
    DeviceOptions::default().mode(Mode::Fast).cache_dir(None).self_test(false).test_rounding(true)
}

pub fn run(out: &mut impl Write, from: Option<&str>, budget: Duration) -> Result {
    let deadline = Instant::now() + budget;
    let first = Device::with_options(from.into_iter().fold(options(), DeviceOptions::profile))?;
    info::describe(out, first.info())?;
    let file = writable_tuning_file(&first)?;
    let start = &first.info().tuning;
    writeln!(out, "\nstarting from the profile {start}")?;

    let settings = profile_settings(start)?;
    // Where a profile knows that matrices are emulated, one pipeline can take minutes to compile.
    let tries_matrices = start == "cautious" || first.info().has(Tier::CooperativeMatrix);
    let offered = open(&changed(&settings, &[("/disabled_tiers", json!([]))]))?.info().clone();
    let half = if tries_matrices && offered.has(Tier::Bfloat16) { DType::Bf16 } else { DType::F16 };
    let baseline = Device::with_options(options().profile(start).disable(Tier::Subgroup))?;
    let bar =
        ProgressBar::no_length().with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}")?);
    let mut tuner = Tuner { settings, baseline, offered, tries_matrices, half, deadline, bar };

    let speed = tuner.size_submissions()?;
    // A linear layer of so many rows takes a few milliseconds in f32.
    let sections = sections(((speed * 6e-10) as usize).next_power_of_two().clamp(64, 16_384));
    tuner.bar.set_length(sections.len() as u64);
    for section in &sections {
        tuner.bar.set_message(section.name);
        let outcome = if tuner.has_time() { tuner.tune(section)? } else { "left as it was: the time is up".into() };
        tuner.bar.suspend(|| writeln!(out, "  {:<24} {outcome}", section.name))?;
        tuner.bar.inc(1);
    }
    tuner.bar.finish_and_clear();
    tuner.size_submissions()?;
    file.save(&tuner.settings)?;
    let path = &file.path;
    Ok(writeln!(
        out,
        "\nsaved {}\nPrograms on this device and driver now load it. Delete it to go back.",
        path.display()
    )?)
}

fn open(settings: &Value) -> vulkern::Result<Device> {
    Device::with_options(options().profile("portable").tuning(settings))
}

fn changed(settings: &Value, change: &[(&str, Value)]) -> Value {
    let mut settings = settings.clone();
    for (pointer, value) in change {
        *settings.pointer_mut(pointer).expect("a test follows every pointer") = value.clone();
    }
    settings
}

struct Tuner {
    /// The best so far.
    settings: Value,
    baseline: Device,
    /// With no tier switched off.
    offered: DeviceInfo,
    tries_matrices: bool,
    half: DType,
    deadline: Instant,
    bar: ProgressBar,
}

/// One section's search.
struct Search<'a> {
    section: &'a Section,
    dtype: DType,
    expected: Vec<Outputs>,
    /// The hashes of the fitted tunings that have been timed.
    seen: Vec<String>,
    best: f64,
}

impl Search<'_> {
    /// The geometric mean of the jobs' seconds, if their results are the baseline's.
    fn time(&self, device: &Device) -> Result<f64> {
        let mut product = 1.0;
        for (job, expected) in self.section.jobs.iter().zip(&self.expected) {
            let captured = job.capture(device, self.dtype)?;
            product *= captured.time()?.as_secs_f64();
            compare(&captured.sample()?, expected, self.dtype).map_err(|why| format!("in {job:?}, {why}"))?;
        }
        Ok(product.powf(1.0 / self.expected.len() as f64))
    }
}

impl Tuner {
    fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// Multiply-adds a second, in the smallest product that takes a millisecond or two.
    fn speed(device: &Device, dtype: DType) -> Result<f64> {
        let mut side = 256;
        loop {
            let seconds = Job::Product { m: side, n: side, k: side }.capture(device, dtype)?.time()?.as_secs_f64();
            if seconds > 1e-3 || side == 4096 {
                return Ok((side as f64).powi(3) / seconds);
            }
            side *= 2;
        }
    }

    /// Lets a submission grow to what the measured speed allows, and returns that of f32.
    fn size_submissions(&mut self) -> Result<f64> {
        let device = open(&self.settings)?;
        let speed = Self::speed(&device, DType::F32)?;
        let work = device.info().limits.work.max((speed * SUBMISSION_SECONDS) as u64);
        let mut change = vec![("/submission_work", json!(work)), ("/submission_work_per_multiprocessor", Value::Null)];
        if device.info().has(Tier::CooperativeMatrix) {
            change.push(("/matrix_speedup", json!((Self::speed(&device, self.half)? / speed).max(1.0) as u64)));
        }
        self.settings = changed(&self.settings, &change);
        Ok(speed)
    }

    fn tune(&mut self, section: &Section) -> Result<String> {
        let dtype = if section.precision == Precision::Half { self.half } else { DType::F32 };
        let expect =
            |job: &Job| job.capture(&self.baseline, dtype).and_then(|job| job.once().and_then(|()| job.sample()));
        let expected = section.jobs.iter().map(expect).collect::<vulkern::Result<_>>()?;
        let mut search = Search { section, dtype, expected, seen: Vec::new(), best: f64::INFINITY };
        self.attempt(&mut search, Change::new());
        let first = search.best;
        for change in section.candidates() {
            self.attempt(&mut search, change);
        }
        if let Some(change) = self.measured_tiles(section, dtype) {
            self.attempt(&mut search, change);
        }
        for &(pointer, least, most) in section.steps {
            let now = self.settings.pointer(pointer).and_then(Value::as_u64).unwrap_or(least);
            for value in [now / 2, now * 2].into_iter().filter(|value| (least..=most).contains(value)) {
                self.attempt(&mut search, vec![(pointer, json!(value))]);
            }
        }
        if search.best.is_infinite() {
            return Err(format!(
                "no candidate for {} gives the baseline's results; run `vulkern selftest`",
                section.name
            )
            .into());
        }
        Ok(format!("{:>9.1} µs, from {:.1}, of {} candidates", search.best * 1e6, first * 1e6, search.seen.len()))
    }

    /// Keeps the change if it is right and faster.
    fn attempt(&mut self, search: &mut Search, mut change: Change) {
        if !self.has_time() && search.best.is_finite() {
            return;
        }
        change.retain(|(pointer, _)| self.tries_matrices || *pointer != "/disabled_tiers");
        let settings = changed(&self.settings, &change);
        let timed = open(&settings).map_err(Into::into).and_then(|device| {
            if search.seen.contains(&device.info().tuning_hash) {
                return Ok(f64::INFINITY);
            }
            search.seen.push(device.info().tuning_hash.clone());
            search.time(&device)
        });
        match timed {
            Ok(seconds) if seconds * LEAST_GAIN < search.best => (self.settings, search.best) = (settings, seconds),
            Ok(_) => {}
            Err(why) => self.bar.suspend(|| eprintln!("a candidate for {} is left out: {why}", search.section.name)),
        }
        self.bar.tick();
    }

    /// All the known tiles that the device can run, each at the cost that it has here.
    fn measured_tiles(&self, section: &Section, dtype: DType) -> Option<Change> {
        let (pointer, &Job::Linear { rows, .. }) = (section.tiles?, &section.jobs[0]) else { return None };
        let on_matrices = self.settings["disabled_tiers"] == json!([]) && self.offered.has(Tier::CooperativeMatrix);
        if dtype != DType::F32 && !on_matrices {
            return None;
        }
        let timed = |tile: Value| {
            let alone = [(pointer, json!([tile])), ("/gemm/direct", Value::Null), ("/gemm/unstaged_tiles", json!([]))];
            let device = open(&changed(&self.settings, &alone)).ok()?;
            let seconds = Job::Product { m: rows, n: 2048, k: 2048 }.capture(&device, dtype).ok()?.time().ok()?;
            // The portable tile stands in for one that does not fit.
            let size = |key: &str| tile[key].as_u64().unwrap_or(0) as u32;
            let ran = |one: vulkern::__private::Compiled| {
                let has = |name: &str, key| {
                    one.kernel.constants.iter().zip(&one.constants).any(|own| (*own.0, *own.1) == (name, size(key)))
                };
                has("TILE_M", "m") && has("TILE_N", "n") && has("TILE_K", "k")
            };
            device.compiled().into_iter().any(ran).then_some((tile, seconds.as_secs_f64()))
        };
        let tiles: Vec<_> =
            section.known_tiles().into_iter().take_while(|_| self.has_time()).filter_map(timed).collect();
        let least = tiles.iter().map(|(_, seconds)| *seconds).reduce(f64::min)?;
        let costed = |(mut tile, seconds): (Value, f64)| {
            tile["cost"]["per_fma"] = json!((seconds / least * 100.0).round() / 100.0);
            tile
        };
        Some(vec![(pointer, tiles.into_iter().filter(|(_, seconds)| *seconds < 3.0 * least).map(costed).collect())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pointer_leads_to_a_setting() -> Result {
        let portable = profile_settings("portable")?;
        for section in sections(64) {
            let pointers = section.candidates().into_iter().flatten().map(|(pointer, _)| pointer);
            for pointer in pointers.chain(section.steps.iter().map(|step| step.0)).chain(section.tiles) {
                assert!(portable.pointer(pointer).is_some(), "{pointer}");
            }
            assert!(section.candidates().len() > 1, "{}", section.name);
        }
        Ok(())
    }

    #[test]
    fn a_candidate_with_other_results_is_never_taken() -> Result {
        let (settings, section) = (profile_settings("portable")?, sections(64).remove(sections(64).len() - 2));
        let baseline = open(&settings)?;
        let (offered, deadline) = (baseline.info().clone(), Instant::now() + Duration::from_secs(3600));
        let bar = ProgressBar::hidden();
        let mut tuner = Tuner {
            settings: settings.clone(),
            baseline,
            offered,
            tries_matrices: false,
            half: DType::F16,
            deadline,
            bar,
        };
        let right = section.jobs[0].capture(&tuner.baseline, DType::F32)?;
        let mut expected = right.once().and_then(|()| right.sample())?;
        let change = vec![("/scan/quads_per_lane", json!(2))];
        for (error, taken) in [(100.0, false), (-100.0, true)] {
            expected[0][7] += error;
            let expected = vec![expected.clone()];
            let mut search =
                Search { section: &section, dtype: DType::F32, expected, seen: Vec::new(), best: f64::INFINITY };
            tuner.attempt(&mut search, change.clone());
            assert_eq!(tuner.settings != settings, taken);
        }
        Ok(())
    }
}
