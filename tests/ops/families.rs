//! The families that are Cargo features, with the harness of main.rs. A binary of their own builds faster.

#[path = "../common/mod.rs"]
mod common;

#[allow(dead_code, unused_imports, unused_macros)] // Each set of features uses its own part.
mod harness;

#[path = "../runtime/process.rs"]
#[allow(dead_code)] // As above.
mod process;

#[cfg(any(feature = "image", feature = "audio"))]
mod stored;

#[cfg(feature = "audio")]
mod audio;
#[cfg(feature = "crypto")]
mod crypto;
#[cfg(feature = "image")]
mod image;
#[cfg(feature = "linalg")]
mod linalg;
#[cfg(feature = "llm")]
mod llm;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "rl")]
mod rl;
#[cfg(feature = "sequence")]
mod sequence;
#[cfg(feature = "wgsl")]
mod wgsl;
