//! Kernels that are compiled at run time. They have no contract: their bounds are those of their descriptors.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::Arc;

use parking_lot::Mutex;

use super::binding::Binding;
use super::handle::Device;
use crate::runtime::command::{Command, Program, Run};
use crate::runtime::lower::audit;
use crate::runtime::memory::Effect;
use crate::vulkan::DescriptorPipeline;
use crate::{Error, Result};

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
    pub fn run(self: &Arc<Self>, device: &Device, buffers: &[(Binding, bool)], workgroups: [u32; 3]) -> Result<()> {
        let effect = |writes| if writes { Effect::Update } else { Effect::Read };
        let buffers = buffers.iter().map(|&(binding, writes)| (binding.region(), effect(writes))).collect();
        device.enqueue(self.name, [Command::Run(Run { program: self.clone(), buffers, slot: None, workgroups })])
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
