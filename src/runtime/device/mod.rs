//! The handles that the rest of the crate holds. They take work through the other stages.

mod binding;
mod download;
mod graph;
mod graph_cache;
mod groups;
mod handle;
mod launcher;
mod options;
mod profile;
#[cfg(feature = "wgsl")]
mod program;
mod secret;
mod sharing;
mod storage;

pub use binding::{Binding, Item};
pub use download::Download;
pub use graph::Graph;
pub use graph_cache::GraphCache;
pub use handle::{Device, Statistics};
pub use launcher::{launch, launch_trusting};
pub use options::{DeviceOptions, Mode};
pub use profile::{Profile, Span};
pub use secret::SecretRows;
pub use storage::{Hold, Storage};
