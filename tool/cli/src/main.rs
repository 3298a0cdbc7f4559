//! The command `vulkern`. docs/cli.md describes it.

mod cases;
mod export;
mod info;
mod kernels;
mod manifest;
mod selftest;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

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
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Info => info::run(out),
        Command::Kernels { json, filter } => kernels::run(out, json, &filter.unwrap_or_default()),
        Command::Export { dir } => export::write(out, &dir),
        Command::Verify { dir } => export::verify(out, &dir),
        Command::Selftest { filter } => selftest::run(out, &filter.unwrap_or_default()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A reader such as `head` has merely had enough.
    if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
        eprintln!("error: {error}");
    }
    ExitCode::FAILURE
}
