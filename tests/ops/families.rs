//! The families that are Cargo features, with the harness of main.rs. A binary of their own builds faster.

#[path = "../common/mod.rs"]
mod common;

#[allow(dead_code, unused_imports, unused_macros)] // Each set of features uses its own part.
mod harness;

#[path = "../runtime/process.rs"]
#[allow(dead_code)] // As above.
mod process;

#[cfg(feature = "crypto")]
mod crypto;
#[cfg(feature = "llm")]
mod llm;
#[cfg(feature = "wgsl")]
mod wgsl;
