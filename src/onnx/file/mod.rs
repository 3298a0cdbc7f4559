//! The file format.

pub mod proto;
pub mod save;
pub mod tensors;
