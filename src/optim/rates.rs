//! What an optimiser shares with its schedule and its graphs, which can outlive a borrow of it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Error, Result, Tensor};

#[derive(Debug, Default)]
pub struct Rates {
    /// Each group's learning rate, which its kernels read.
    pub current: Vec<Tensor<f32>>,
    /// The same before any schedule has scaled them: PyTorch's `initial_lr`.
    pub base: Option<Vec<Tensor<f32>>>,
    /// Alive while the latest schedule is, or a graph that steps it.
    pub schedule: Weak<()>,
}

pub type SharedRates = Arc<Mutex<Rates>>;

impl Rates {
    pub fn expect_unscheduled(&self, op: &'static str, reason: &str) -> Result<()> {
        match self.schedule.strong_count() {
            0 => Ok(()),
            _ => Err(Error::Unsupported { op, reason: reason.into() }),
        }
    }
}
