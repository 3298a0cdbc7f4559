//! The command `vulkern`. docs/cli.md describes it.

mod cases;
mod compile;
mod export;
mod info;
mod jobs;
mod kernels;
mod manifest;
mod selftest;
mod tune;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use vulkern::DType;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Looks at this machine's Vulkan devices, and at vulkern's kernels.
#[derive(Parser)]
#[command(name = "vulkern", version)]
enum Command {
    /// Lists the devices with their tiers and limits, and says which one is chosen and why.
    Info,
    /// Lists each kernel with its variants, required features, contracts and digests.
    Kernels {
        /// Prints the manifest that `export` writes.
        #[arg(long)]
        json: bool,
        /// Only the kernels whose names contain this.
        filter: Option<String>,
    },
    /// Writes the SPIR-V of every kernel, and a manifest.
    Export {
        /// A folder that is new, empty or an earlier export.
        dir: PathBuf,
    },
    /// Checks the files of an export against their digests.
    Verify {
        /// The folder that `export` wrote.
        dir: PathBuf,
    },
    /// Runs each tier's kernels in Audit against the baseline, and prints a report.
    Selftest {
        /// Only the cases whose names contain this.
        filter: Option<String>,
    },
    /// Times the candidate tiles and sizes on this device, and saves the fastest for later runs.
    Tune {
        /// The built-in profile to start from, in place of the device's own.
        #[arg(long, value_name = "PROFILE")]
        from: Option<String>,
        /// After this long, no further candidate is tried.
        #[arg(long, default_value_t = 240)]
        seconds: u32,
    },
    /// Compiles the pipelines of real models, and prints their registers, spills and times. It fails on a spill.
    Compile {
        /// Only the jobs whose names contain this.
        filter: Option<String>,
        /// Only in this type.
        #[arg(long, value_parser = ["f32", "f16", "bf16"])]
        dtype: Option<String>,
        /// Other kernels too, which may spill.
        #[arg(long)]
        all: bool,
        /// Lists every pipeline with all that the driver says of it.
        #[arg(long)]
        verbose: bool,
    },
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Info => info::run(out),
        Command::Kernels { json, filter } => kernels::run(out, json, &filter.unwrap_or_default()),
        Command::Export { dir } => export::write(out, &dir),
        Command::Verify { dir } => export::verify(out, &dir),
        Command::Selftest { filter } => selftest::run(out, &filter.unwrap_or_default()),
        Command::Tune { from, seconds } => tune::run(out, from.as_deref(), Duration::from_secs(seconds.into())),
        Command::Compile { filter, dtype, all, verbose } => {
            let mut dtypes = vec![DType::F16, DType::F32, DType::Bf16];
            dtypes.retain(|own| dtype.as_ref().is_none_or(|name| *name == own.to_string()));
            compile::run(out, compile::Wanted { filter: &filter.unwrap_or_default(), dtypes: &dtypes, all, verbose })
        }
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A reader such as `head` has merely had enough.
    if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
        eprintln!("error: {error}");
    }
    ExitCode::FAILURE
}
