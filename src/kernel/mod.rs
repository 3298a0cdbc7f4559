//! Kernels as data: contracts, variants and artifacts, as `vulkern-build` generates them from schemas.

pub mod contract;
mod dtype;

pub use dtype::DType;

include!(concat!(env!("OUT_DIR"), "/registry.rs"));
