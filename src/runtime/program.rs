//! Kernels that are compiled at run time. They have no contract: their bounds are those of their descriptors.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::Arc;

use parking_lot::Mutex;

use super::command::{Command, Effect, Region};
use super::{Binding, Device, audit};
use crate::vulkan::{CommandBuffer, DescriptorPipeline, DescriptorPools};
use crate::{Error, Result};

/// It holds no [`Device`], since the device's stream holds it.
pub struct Program {
    /// The entry point, which stands for the op in errors and profiles.
    pub name: &'static str,
    /// For a program that tests the driver's cap on loop trips, its tag. Its last buffer is then its slot.
    pub probe_tag: Option<u32>,
    pipeline: DescriptorPipeline,
}

/// One dispatch of a program.
pub struct Run {
    pub program: Arc<Program>,
    /// In the order of the descriptors.
    pub buffers: Vec<(Region, Effect)>,
    pub slot: Option<Region>,
    groups: [u32; 3],
}

/// What a batch keeps alive for its runs.
#[derive(Default)]
pub struct Held {
    pools: DescriptorPools,
    programs: Vec<Arc<Program>>,
}

impl Program {
    /// `name` for as long as an op's name lives. Each distinct one is kept once.
    pub fn intern(name: &str) -> &'static str {
        static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock();
        let name = names.get(name).copied().unwrap_or_else(|| String::leak(name.to_owned()));
        names.insert(name);
        name
    }

    /// The tag for the program `name`, on a device where it must test the cap on loop trips.
    pub fn probe_tag(device: &Device, name: &'static str) -> Option<u32> {
        device.capabilities().loop_cap.then(|| device.pipelines().tag(name, None))
    }

    /// `spirv` checks its own bounds, and has `buffers` storage buffers in set 0, and then its slot if it probes.
    pub fn new(device: &Device, name: &'static str, spirv: &[u32], buffers: u32) -> Result<Arc<Self>> {
        let probe_tag = Self::probe_tag(device, name);
        let buffers = buffers + u32::from(probe_tag.is_some());
        let entry_point =
            CString::new(name).map_err(|_| Error::argument(name, "entry_point", "an identifier", name))?;
        let pipeline = DescriptorPipeline::new(&device.pipelines().cache, spirv, &entry_point, buffers)?;
        Ok(Arc::new(Self { name, probe_tag, pipeline }))
    }

    /// Each buffer [fits a descriptor](Binding::fits_descriptor), and comes with whether the program writes it.
    pub fn run(self: &Arc<Self>, device: &Device, buffers: &[(Binding, bool)], groups: [u32; 3]) -> Result<()> {
        let effect = |writes| if writes { Effect::Update } else { Effect::Read };
        let buffers = buffers.iter().map(|&(binding, writes)| (binding.region(), effect(writes))).collect();
        device.enqueue(self.name, [Command::Run(Run { program: self.clone(), buffers, slot: None, groups })])
    }
}

impl Run {
    pub fn record(&self, commands: &mut CommandBuffer, held: &mut Held) -> Result<()> {
        let mut buffers = Vec::with_capacity(self.buffers.len());
        // Only lavapipe probes, and its descriptors can start at any slot.
        for region in self.buffers.iter().map(|(region, _)| region).chain(&self.slot) {
            buffers.push((&***region.memory.block(self.program.name)?, region.bytes.start, region.len()));
        }
        held.programs.push(self.program.clone());
        commands.dispatch_with_descriptors(&self.program.pipeline, &mut held.pools, &buffers, self.groups)
    }
}

impl Binding<'_> {
    pub(crate) fn fits_descriptor(&self) -> bool {
        let alignment = self.storage.device().capabilities().wgsl.binding_alignment;
        self.contiguous && self.region().bytes.start.is_multiple_of(alignment)
    }

    /// Whether the stretches of memory from each one's first element to its last meet.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (own, others) = (self.region().bytes, other.region().bytes);
        std::ptr::eq(self.storage, other.storage) && own.start < others.end && others.start < own.end
    }

    /// Audit cannot see which elements a program writes, so it takes them all as written.
    pub(crate) fn assume_written(&self, op: &'static str) -> Result<()> {
        let Some(shadow) = &self.storage.shadow else { return Ok(()) };
        self.storage.device().enqueue(op, [audit::settle(shadow, self.offset..self.offset + self.span)])
    }
}
