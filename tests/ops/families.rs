//! The families that are Cargo features, with the harness of main.rs. A binary of their own builds faster.

#[path = "../common/mod.rs"]
mod common;

#[allow(dead_code, unused_imports, unused_macros)] // Each set of features uses its own part.
mod harness;

#[cfg(any(feature = "sequence", feature = "rl"))]
#[allow(dead_code)] // These run examples, and never themselves.
#[path = "../runtime/process.rs"]
mod process;
#[cfg(feature = "rl")]
mod rl;
#[cfg(feature = "sequence")]
mod sequence;
