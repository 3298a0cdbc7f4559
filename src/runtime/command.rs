//! A unit of work for the device, with the memory that it touches but without addresses.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::pipelines::Specialised;
use super::pool::Block;
use super::storage::Memory;

/// The multiply-adds that take about as long as moving one byte.
pub const WORK_PER_BYTE: u64 = 16;

#[derive(Clone)]
pub struct Region {
    pub memory: Arc<Memory>,
    pub bytes: Range<u64>,
}

impl Region {
    pub fn new(memory: &Arc<Memory>, bytes: Range<usize>) -> Self {
        Self { memory: memory.clone(), bytes: bytes.start as u64..bytes.end as u64 }
    }

    pub fn whole(memory: &Arc<Memory>) -> Self {
        Self { memory: memory.clone(), bytes: 0..memory.bytes }
    }

    pub fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

#[allow(clippy::large_enum_variant)] // Nearly all are dispatches, which a box would only slow.
pub enum Command {
    Dispatch(Dispatch),
    #[cfg(feature = "wgsl")]
    Run(super::program::Run),
    Upload {
        staging: Arc<Block>,
        to: Region,
    },
    Download {
        from: Region,
        staging: Arc<Block>,
    },
    Fill {
        to: Region,
        word: u32,
    },
}

/// Nearly always one.
pub type Commands = SmallVec<[Command; 1]>;

pub struct Dispatch {
    pub pipeline: Arc<Specialised>,
    pub op: &'static str,
    /// Identifies the op and the kernel in a fault report.
    pub tag: u32,
    pub groups: u32,
    pub work: u64,
    /// One, unless the kernel takes a list.
    pub items: SmallVec<[BoundItem; 1]>,
}

/// Arguments that meet their contract.
#[derive(Default)]
pub struct BoundItem {
    /// In the order of the schema.
    pub buffers: SmallVec<[Option<Bound>; 6]>,
    pub params: SmallVec<[u32; 24]>,
    pub groups: u32,
}

pub struct Bound {
    pub data: Region,
    pub shadow: Option<Region>,
    /// In elements.
    pub len: u32,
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
            Self::Upload { .. } => ("upload", "transfer"),
            Self::Download { .. } => ("download", "transfer"),
            Self::Fill { .. } => ("fill", "transfer"),
        }
    }

    /// Estimated multiply-adds.
    pub fn work(&self) -> u64 {
        match self {
            Self::Dispatch(dispatch) => dispatch.work,
            _ => {
                let mut bytes = 0;
                self.each_access(|region, _| bytes += region.len());
                bytes * WORK_PER_BYTE
            }
        }
    }

    /// Calls `visit` with each region that is not empty, and whether the command writes it.
    pub fn each_access<'a>(&'a self, mut visit: impl FnMut(&'a Region, bool)) {
        let mut visit = |region: &'a Region, writes| {
            if !region.bytes.is_empty() {
                visit(region, writes);
            }
        };
        match self {
            Self::Upload { to, .. } | Self::Fill { to, .. } => visit(to, true),
            Self::Download { from, .. } => visit(from, false),
            #[cfg(feature = "wgsl")]
            Self::Run(run) => run.buffers.iter().for_each(|(region, writes)| visit(region, *writes)),
            Self::Dispatch(Dispatch { pipeline, items, .. }) => {
                for (bound, contract) in items.iter().flat_map(|item| item.buffers.iter().zip(pipeline.kernel.buffers))
                {
                    let Some(bound) = bound else { continue };
                    visit(&bound.data, contract.write.is_some());
                    if let Some(shadow) = &bound.shadow {
                        visit(shadow, contract.contested);
                    }
                }
            }
        }
    }
}
