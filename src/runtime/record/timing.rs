//! Timestamps around the commands of a batch.

use crate::Result;
use crate::vulkan::Timestamps;

/// The timestamps of a batch: one before and one after each of the named commands.
pub struct Timing {
    pub stamps: Timestamps,
    pub names: Vec<(&'static str, &'static str)>,
}

pub struct Tick {
    pub names: (&'static str, &'static str),
    pub start: u64,
    pub end: u64,
}

impl Timing {
    pub fn read(&self) -> Result<Vec<Tick>> {
        let ticks = self.stamps.read()?;
        Ok(self
            .names
            .iter()
            .zip(ticks.chunks_exact(2))
            .map(|(&names, t)| Tick { names, start: t[0], end: t[1] })
            .collect())
    }
}
