//! `vulkern compile`: what the driver's compiler makes of the pipelines that real models get.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use vulkern::__private::Compiled;
use vulkern::{DType, Device, DeviceOptions};

use crate::cases::CASES;
use crate::jobs::Job;
use crate::{Result, info};

const MAX_TIME: Duration = Duration::from_secs(10);

const fn conv(side: usize, channels: usize, filters: usize, kernel: usize, stride: usize, groups: usize) -> Job {
    Job::Conv { batch: 16, side, channels, filters, kernel, stride, groups }
}

/// None of these may spill.
const HOT: &[Job] = &[
    Job::Linear { rows: 4096, inputs: 1024, outputs: 4096 },
    Job::Linear { rows: 1000, inputs: 333, outputs: 777 },
    Job::Linear { rows: 128, inputs: 256, outputs: 256 },
    Job::Linear { rows: 1, inputs: 2048, outputs: 2048 },
    Job::FeedForward { rows: 2048, width: 768 },
    conv(56, 128, 128, 3, 1, 1),
    conv(224, 3, 64, 7, 2, 1),
    conv(56, 128, 128, 3, 1, 128),
    Job::Attention { heads: 32, length: 1024, size: 64, causal: true },
    Job::Attention { heads: 32, length: 1024, size: 128, causal: true },
    Job::Attention { heads: 32, length: 197, size: 80, causal: false },
    Job::OneQuery { heads: 32, keys: 2048, size: 128 },
    Job::LayerNorm { rows: 4096, width: 768 },
    Job::LayerNorm { rows: 1024, width: 4096 },
    Job::RmsNorm { rows: 1024, width: 4096 },
    Job::BatchNorm { batch: 16, side: 56, channels: 64 },
    Job::GroupNorm { batch: 16, side: 32, channels: 128 },
];

const OTHERS: &[Job] = &[
    Job::Attention { heads: 8, length: 1024, size: 256, causal: true },
    Job::Softmax { rows: 1024, width: 4096 },
    Job::Cumsum { length: 1 << 24 },
    Job::Sort { length: 1 << 22 },
    #[cfg(feature = "llm")]
    Job::Decode { keys: 4096 },
    #[cfg(feature = "llm")]
    Job::Quantised { rows: 1, width: 4096 },
    #[cfg(feature = "llm")]
    Job::Quantised { rows: 512, width: 4096 },
];

/// The names that Mesa's and NVIDIA's compilers give to each column, in lower case.
const REGISTERS: &[&str] = &["vgprs", "max live registers", "gprs", "registers used", "register count"];
const SPILLS: &[&str] = &["spilled vgprs", "spills", "spill count", "stp count"];
const INSTRUCTIONS: &[&str] = &["instructions", "instruction count"];

fn statistic(pipeline: &Compiled, names: &[&str]) -> Option<f64> {
    let known = |(name, _): &&(String, f64)| names.contains(&name.to_lowercase().as_str());
    pipeline.statistics.iter().find(known).map(|&(_, value)| value)
}

pub struct Wanted<'a> {
    pub filter: &'a str,
    pub dtypes: &'a [DType],
    /// Whether the kernels that are not hot are compiled too.
    pub all: bool,
    pub verbose: bool,
}

pub fn run(out: &mut impl Write, wanted: Wanted) -> Result {
    let options = DeviceOptions::default().cache_dir(None).self_test(false).statistics();
    let chosen = |job: &&Job| format!("{job:?}").to_lowercase().contains(&wanted.filter.to_lowercase());
    if !HOT.iter().chain(OTHERS.iter().filter(|_| wanted.all)).any(|job| chosen(&job)) {
        return Err(format!("no job's name contains {:?}; try linear, conv, attention or norm", wanted.filter).into());
    }
    let compile = |jobs: &[Job], device: &Device| -> Result {
        for job in jobs.iter().filter(chosen) {
            wanted.dtypes.iter().try_for_each(|&dtype| job.capture(device, dtype).map(drop))?;
        }
        Ok(())
    };
    let device = Device::with_options(options)?;
    info::describe(out, device.info())?;
    info::tuning(out, device.info())?;
    compile(HOT, &device)?;
    let hot = device.compiled();
    let failures = table(out, "hot kernels", hot.iter(), wanted.verbose)?;
    if wanted.all {
        compile(OTHERS, &device)?;
        for case in CASES.iter().filter(|case| case.name.contains(wanted.filter) && case.suits(&device)) {
            // Only the pipelines matter, and a driver without its GPU gives any result.
            drop(case.run(&device, wanted.dtypes[0]));
        }
        let is_hot = |one: &Compiled| {
            hot.iter().any(|hot| std::ptr::eq(hot.variant, one.variant) && hot.constants == one.constants)
        };
        table(out, "other kernels", device.compiled().iter().filter(|one| !is_hot(one)), wanted.verbose)?;
    }
    if hot.iter().all(|one| statistic(one, SPILLS).is_none()) {
        writeln!(out, "\nThis driver does not count spills.")?;
    }
    match failures {
        0 => Ok(writeln!(out, "\npassed")?),
        _ => Err(format!("{failures} pipelines of hot kernels spill, or take over {MAX_TIME:?} to compile").into()),
    }
}

/// Prints each kernel's worst figures, and each pipeline that fails. Returns the number of those.
fn table<'a>(
    out: &mut impl Write,
    title: &str,
    all: impl Iterator<Item = &'a Compiled>,
    verbose: bool,
) -> Result<usize> {
    let mut kernels: BTreeMap<_, Vec<_>> = BTreeMap::new();
    all.for_each(|one| kernels.entry(format!("{} {}", one.kernel.name, one.variant.tier)).or_default().push(one));
    writeln!(out, "\n{title:<44} pipelines  registers  spills  instructions  seconds")?;
    let mut failures = 0;
    for (name, pipelines) in kernels {
        row(out, &name, &pipelines)?;
        for one in pipelines {
            let fails = statistic(one, SPILLS) > Some(0.0) || one.time > MAX_TIME;
            failures += usize::from(fails);
            if fails || verbose {
                row(out, &format!("  {:?}", one.variant.types), &[one])?;
                let constants = one.kernel.constants.iter().zip(&one.constants).filter(|(_, value)| **value != 0);
                writeln!(
                    out,
                    "    {}",
                    constants.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
                )?;
            }
            if verbose {
                writeln!(out, "    {:?}", one.statistics)?;
            }
        }
    }
    Ok(failures)
}

fn row(out: &mut impl Write, name: &str, pipelines: &[&Compiled]) -> Result {
    let [registers, spills, instructions] = [REGISTERS, SPILLS, INSTRUCTIONS].map(|names| {
        pipelines
            .iter()
            .filter_map(|one| statistic(one, names))
            .reduce(f64::max)
            .map_or("-".into(), |most| most.to_string())
    });
    let seconds = pipelines.iter().map(|one| one.time).max().unwrap_or_default().as_secs_f32();
    Ok(writeln!(
        out,
        "{name:<44} {:>9}  {registers:>9}  {spills:>6}  {instructions:>12}  {seconds:>7.2}",
        pipelines.len()
    )?)
}
