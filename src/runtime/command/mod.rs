//! A unit of work for the device, with the memory that it touches but without addresses.

#[cfg(feature = "wgsl")]
mod program;

use std::sync::Arc;

use smallvec::SmallVec;

use crate::Error;
use crate::kernel::contract::{Access, Kernel};
use crate::runtime::memory::{Effect, Region};
use crate::runtime::pipelines::Specialised;
#[cfg(feature = "wgsl")]
pub use program::{Held, Program, Run};

/// The multiply-adds that take about as long as moving one byte.
pub const WORK_PER_BYTE: u64 = 16;

#[allow(clippy::large_enum_variant)] // Nearly all are dispatches, which a box would only slow.
pub enum Command {
    Dispatch(Dispatch),
    #[cfg(feature = "wgsl")]
    Run(Run),
    /// Between a tensor and staging memory.
    Copy {
        name: &'static str,
        from: Region,
        to: Region,
    },
    Fill {
        to: Region,
        word: u32,
    },
    Guard(Box<Guard>),
    /// Nothing reads these values any more, so their faults end here.
    Discard(Region),
    /// The faults of `from` are those of `to` as well.
    Link {
        from: Region,
        to: Region,
    },
}

/// Nearly always one.
pub type Commands = SmallVec<[Command; 1]>;

/// Sets `word` on the device if any of `watched` depends on a fault.
pub struct Guard {
    pub watched: Vec<Region>,
    pub word: Region,
    /// Whether a caller who goes on with spoilt values, after being told of them, is told again.
    pub insists: bool,
    /// What does it. That follows from the commands before, so it is filled in last. Nothing may be needed.
    pub check: Option<Command>,
    /// The fault that it insists on, filled in likewise.
    pub repeated: Option<Error>,
}

/// How a dispatch stands to faults.
#[derive(Clone, Default)]
pub enum Role {
    #[default]
    Ordinary,
    /// It does nothing if a guard has found a fault in its inputs.
    Guarded,
    /// Its fault is a write that it has refused, which leaves its outputs right.
    #[cfg_attr(not(any(feature = "rl", feature = "llm")), allow(dead_code))]
    Refusing,
    /// It is Audit's check on the dispatch that wrote these, so its fault is theirs.
    Auditing(Arc<[Region]>),
}

pub struct Dispatch {
    pub pipeline: Arc<Specialised>,
    pub op: &'static str,
    /// Identifies the op and the kernel in a fault report.
    pub tag: u32,
    pub workgroups: u32,
    pub work: u64,
    /// One, unless the kernel takes a list.
    pub items: SmallVec<[BoundItem; 1]>,
    /// Where it reports a fault, if it can have one.
    pub slot: Option<Region>,
    pub role: Role,
}

/// Arguments that meet their contract.
#[derive(Default)]
pub struct BoundItem {
    /// In the order of the schema.
    pub buffers: SmallVec<[Option<Bound>; 6]>,
    pub params: SmallVec<[u32; 24]>,
    pub workgroups: u32,
}

#[derive(Clone)]
pub struct Bound {
    pub data: Region,
    pub shadow: Option<Region>,
    /// In elements.
    pub len: u32,
    /// Whether the contract's extent has every element of `data`.
    pub gapless: bool,
}

impl BoundItem {
    pub fn each_effect<'a>(&'a self, kernel: &Kernel, mut visit: impl FnMut(&'a Region, Effect)) {
        for (bound, contract) in self.buffers.iter().zip(kernel.buffers) {
            let Some(bound) = bound else { continue };
            let effect = match &contract.write {
                None => Effect::Read,
                Some(_) if contract.access == Access::Update => Effect::Update,
                Some(write) if write.covers_all && bound.gapless => Effect::Replace,
                Some(_) => Effect::Write,
            };
            visit(&bound.data, effect);
        }
    }
}

impl Command {
    pub fn fill(to: Region, word: u32) -> Self {
        Self::Fill { to, word }
    }

    /// The op and the kernel.
    pub fn names(&self) -> (&'static str, &'static str) {
        match self {
            Self::Dispatch(dispatch) => (dispatch.op, dispatch.pipeline.kernel.name),
            #[cfg(feature = "wgsl")]
            Self::Run(run) => (run.program.name, "wgsl"),
            Self::Copy { name, .. } => (name, "transfer"),
            Self::Fill { .. } => ("fill", "transfer"),
            Self::Guard(_) | Self::Discard(_) | Self::Link { .. } => ("faults", "none"),
        }
    }

    /// The command that goes into a command buffer for this one.
    pub fn recorded(&self) -> Option<&Self> {
        match self {
            Self::Guard(guard) => guard.check.as_ref(),
            Self::Discard(_) | Self::Link { .. } => None,
            _ => Some(self),
        }
    }

    pub fn role(&self) -> &Role {
        if let Self::Dispatch(dispatch) = self { &dispatch.role } else { &Role::Ordinary }
    }

    pub fn slot(&self) -> Option<&Region> {
        match self {
            Self::Dispatch(dispatch) => dispatch.slot.as_ref(),
            #[cfg(feature = "wgsl")]
            Self::Run(run) => run.slot.as_ref(),
            _ => None,
        }
    }

    /// The place for its slot, if it can fault. Its pipeline has been compiled.
    pub fn wanted_slot(&mut self) -> Option<&mut Option<Region>> {
        match self {
            Self::Dispatch(dispatch) if dispatch.pipeline.can_fault() => Some(&mut dispatch.slot),
            #[cfg(feature = "wgsl")]
            Self::Run(run) if run.program.probe_tag.is_some() => Some(&mut run.slot),
            _ => None,
        }
    }

    /// Estimated multiply-adds.
    pub fn work(&self) -> u64 {
        match self {
            Self::Dispatch(dispatch) => dispatch.work,
            Self::Copy { to, .. } => to.len() * WORK_PER_BYTE,
            _ => {
                let mut bytes = 0;
                self.each_access(|region, _| bytes += region.len());
                bytes * WORK_PER_BYTE
            }
        }
    }

    /// Calls `visit` with each region of tensors' values that is not empty.
    pub fn each_effect<'a>(&'a self, mut visit: impl FnMut(&'a Region, Effect)) {
        let mut visit = |region: &'a Region, effect| {
            if !region.bytes.is_empty() {
                visit(region, effect);
            }
        };
        match self {
            Self::Fill { to, .. } | Self::Discard(to) => visit(to, Effect::Replace),
            Self::Copy { from, to, .. } => {
                visit(from, Effect::Read);
                visit(to, Effect::Replace);
            }
            Self::Link { from, to } => {
                visit(from, Effect::Read);
                visit(to, Effect::Write);
            }
            Self::Guard(guard) => {
                guard.watched.iter().for_each(|region| visit(region, Effect::Read));
                visit(&guard.word, Effect::Update);
            }
            #[cfg(feature = "wgsl")]
            Self::Run(run) => run.buffers.iter().for_each(|(region, effect)| visit(region, *effect)),
            Self::Dispatch(Dispatch { role: Role::Auditing(outputs), .. }) => {
                outputs.iter().for_each(|region| visit(region, Effect::Write));
            }
            Self::Dispatch(Dispatch { pipeline, items, .. }) => {
                items.iter().for_each(|item| item.each_effect(pipeline.kernel, &mut visit));
            }
        }
    }

    /// Calls `visit` with each region that orders this command among others, shadows and slots included, and whether
    /// it counts as written.
    pub fn each_access<'a>(&'a self, mut visit: impl FnMut(&'a Region, bool)) {
        let mut visit = |region: &'a Region, writes| {
            if !region.bytes.is_empty() {
                visit(region, writes);
            }
        };
        match self.recorded() {
            Some(Self::Dispatch(Dispatch { pipeline, items, .. })) => {
                for (bound, contract) in items.iter().flat_map(|item| item.buffers.iter().zip(pipeline.kernel.buffers))
                {
                    let Some(bound) = bound else { continue };
                    visit(&bound.data, contract.write.is_some());
                    if let Some(shadow) = &bound.shadow {
                        visit(shadow, contract.contested);
                    }
                }
            }
            Some(other) => other.each_effect(|region, effect| visit(region, effect.writes())),
            None => {}
        }
        if let Some(slot) = self.slot() {
            visit(slot, true);
        }
    }
}
