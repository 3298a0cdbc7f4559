//! Runs kernels on a device: checks each launch against its contract, orders it, and finds it memory.
//!
//! A launch ([`launch`]) becomes a [`command::Command`]. That goes to the calling thread's capture if there is one,
//! and otherwise to the [`stream`]. Both end in a [`recorder`], which places the barriers.

mod audit;
mod binding;
mod cache_file;
mod capture;
mod command;
mod cores;
mod device;
mod encode;
mod faults;
mod graph;
mod groups;
mod hazards;
mod launch;
mod options;
mod pipelines;
mod plan;
mod pool;
mod profile;
#[cfg(feature = "wgsl")]
mod program;
mod recorder;
mod secret;
mod storage;
mod stream;
mod verify;

pub use binding::{Binding, Item};
pub(crate) use capture::fence as capture_fence;
pub use capture::{id as capture_id, on_replay, refuse as refuse_in_capture};
#[cfg(feature = "crypto")]
pub use cores::on_cores;
pub use device::{Device, Statistics};
pub use faults::Verdict;
pub use graph::Graph;
pub use launch::{launch, launch_trusting};
pub use options::{DeviceOptions, Mode};
pub use profile::{Profile, Span};
#[cfg(feature = "wgsl")]
pub use program::Program;
pub use secret::SecretRows;
pub use storage::{Hold, Storage};
