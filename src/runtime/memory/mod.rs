//! Blocks of device and host memory, and the ranges of them that commands name.

pub mod cores;
mod pool;
mod region;

pub use pool::{Block, Pool};
pub use region::{Effect, Memory, Region, Wiper};
