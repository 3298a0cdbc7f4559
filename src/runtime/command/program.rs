//! Dispatches of kernels that are compiled at run time.

use std::sync::Arc;

use crate::Result;
use crate::runtime::memory::{Effect, Region};
use crate::vulkan::{CommandBuffer, DescriptorPipeline, DescriptorPools};

/// It holds no `Device`, since the device's stream holds it.
pub struct Program {
    /// The entry point, which stands for the op in errors and profiles.
    pub name: &'static str,
    /// For a program that tests the driver's cap on loop trips, its tag. Its last buffer is then its slot.
    pub probe_tag: Option<u32>,
    pub pipeline: DescriptorPipeline,
}

/// One dispatch of a program.
pub struct Run {
    pub program: Arc<Program>,
    /// In the order of the descriptors.
    pub buffers: Vec<(Region, Effect)>,
    pub slot: Option<Region>,
    pub workgroups: [u32; 3],
}

/// What a batch keeps alive for its runs.
#[derive(Default)]
pub struct Held {
    pools: DescriptorPools,
    programs: Vec<Arc<Program>>,
}

impl Run {
    pub fn record(&self, commands: &mut CommandBuffer, held: &mut Held) -> Result<()> {
        // Only lavapipe probes, and its descriptors can start at any slot.
        let regions = self.buffers.iter().map(|(region, _)| region).chain(&self.slot);
        let blocks: Vec<_> =
            regions.clone().map(|region| region.memory.block(self.program.name)).collect::<Result<_>>()?;
        let buffers: Vec<_> =
            blocks.iter().zip(regions).map(|(block, region)| (&****block, region.bytes.start, region.len())).collect();
        held.programs.push(self.program.clone());
        commands.dispatch_with_descriptors(&self.program.pipeline, &mut held.pools, &buffers, self.workgroups)
    }
}
