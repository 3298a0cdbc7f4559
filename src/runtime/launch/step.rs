//! A launch, and the other steps of a capture.

use smallvec::SmallVec;

use crate::DType;
use crate::kernel::contract::{Kernel, Variant};
use crate::runtime::command::{BoundItem, Command, Role};
use crate::runtime::memory::{Effect, Region};

/// A kernel with its tensors, their layouts among its parameters, and the tiles that the tuning has chosen.
pub struct Launch {
    pub op: &'static str,
    pub kernel: &'static Kernel,
    pub variant: &'static Variant,
    /// The choice for each of the kernel's type variables.
    pub types: SmallVec<[DType; 4]>,
    /// Whether `Fast` mode may run the plain artifact.
    pub trusted: bool,
    pub role: Role,
    /// One, unless the kernel takes a list.
    pub items: SmallVec<[Passed; 1]>,
}

/// Arguments that have met their contract, with what they ask of the pipeline.
#[derive(Default)]
pub struct Passed {
    pub item: BoundItem,
    /// The kernel's own specialisation constants.
    pub constants: SmallVec<[u32; 12]>,
    pub wide: bool,
    pub work: u64,
}

impl Passed {
    /// What the contract's expressions are over.
    pub fn values(&self) -> Vec<u64> {
        self.item.params.iter().chain(&self.constants).map(|&value| value.into()).collect()
    }
}

impl Launch {
    /// Leaves a launch of no items.
    pub fn take(&mut self) -> Self {
        Self { types: self.types.clone(), role: self.role.clone(), items: std::mem::take(&mut self.items), ..*self }
    }

    /// Calls `visit` with each region of tensors' values that is not empty.
    pub fn each_effect<'a>(&'a self, mut visit: impl FnMut(&'a Region, Effect)) {
        for Passed { item, .. } in &self.items {
            item.each_effect(self.kernel, |region, effect| {
                if !region.bytes.is_empty() {
                    visit(region, effect);
                }
            });
        }
    }
}

#[allow(clippy::large_enum_variant)]
pub enum Step {
    Launch(Box<Launch>),
    /// A transfer, or the bookkeeping of faults.
    Command(Command),
    /// No later step is moved before an earlier one.
    Fence,
}

impl Step {
    pub fn each_effect<'a>(&'a self, visit: impl FnMut(&'a Region, Effect)) {
        match self {
            Self::Launch(launch) => launch.each_effect(visit),
            Self::Command(command) => command.each_effect(visit),
            Self::Fence => {}
        }
    }
}
