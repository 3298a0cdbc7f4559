//! Runs kernels on a device, in stages: launch, rewrite (in a capture only), lower, plan (likewise) and record.

// Each module uses only those above it.
mod memory;

mod pipelines;

mod command;

mod faults;

mod record;

mod launch;

mod rewrite;

mod lower;

mod plan;

mod device;

#[cfg(feature = "wgsl")]
pub use command::Program;
pub use device::{
    Binding, Device, DeviceOptions, Download, Graph, GraphCache, Hold, Item, Mode, Profile, SecretRows, Span,
    Statistics, Storage, launch, launch_trusting,
};
pub use faults::Verdict;
#[cfg(feature = "onnx")]
pub use launch::capture::outside as outside_capture;
pub use launch::capture::{id as capture_id, on_replay, refuse as refuse_in_capture};
#[cfg(any(feature = "crypto", feature = "llm"))]
pub use memory::cores::on_cores;
pub use pipelines::Compiled;
