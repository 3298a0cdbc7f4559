//! The file format.

pub mod doubles;
pub mod proto;
pub mod save;
pub mod tensors;
