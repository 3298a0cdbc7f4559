//! From launches to commands: picks the artifact and the pipeline, and adds Audit's sweeps.

pub mod audit;

use std::mem::take;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::kernel::contract::{Kernel, Variant};
use crate::runtime::command::{Command, Commands, Dispatch};
use crate::runtime::launch::{Launch, Passed, Step};
use crate::runtime::pipelines::{Constants, Pipelines};
use crate::tuning::Tuning;
use crate::vulkan::Capabilities;
use crate::{Error, Result, Tier};

pub struct Lowering<'a> {
    pub pipelines: &'a Pipelines,
    pub capabilities: &'a Capabilities,
    pub tuning: &'a Tuning,
    pub checked: bool,
    pub audited: bool,
}

#[derive(Default)]
pub struct Lowered {
    pub commands: Vec<Command>,
    /// Positions in `commands`, in order. No later command is moved before an earlier one.
    pub fences: Vec<usize>,
}

impl Lowering<'_> {
    pub fn steps(&self, steps: Vec<Step>) -> Result<Lowered> {
        let mut lowered = Lowered::default();
        for step in steps {
            match step {
                Step::Launch(mut launch) => {
                    let mut commands = Commands::new();
                    self.launch(&mut launch, &mut commands)?;
                    lowered.commands.extend(commands);
                }
                Step::Command(command) => lowered.commands.push(command),
                Step::Fence => lowered.fences.push(lowered.commands.len()),
            }
        }
        Ok(lowered)
    }

    fn subgroup_size(&self, kernel: &Kernel, variant: &Variant, passed: &Passed) -> u32 {
        // A twin sums in the order of the kernel that it stands for.
        let name = || kernel.name.trim_end_matches("_fused").trim_end_matches("_list");
        let sizes = &self.tuning.subgroup_sizes;
        let own = (!sizes.is_empty() && kernel.trusted && !variant.tier.has_matrices()).then(|| sizes.get(name()));
        let fits = |size: &u32| {
            (kernel.workgroup.eval)(&passed.values())
                .is_some_and(|lanes| self.capabilities.takes_subgroups(*size, lanes as u32))
        };
        own.flatten().copied().filter(fits).unwrap_or(self.capabilities.info.subgroup_size)
    }

    /// Moves the launch's items into `commands`, which is empty. Those that need the same pipeline share a dispatch.
    pub fn launch(&self, launch: &mut Launch, commands: &mut Commands) -> Result<()> {
        let Launch { op, kernel, variant, trusted, .. } = *launch;
        let mut sweeps = audit::Sweeps::default();
        let count = launch.items.len();
        for passed in &mut launch.items {
            if self.audited {
                sweeps.add(kernel, &passed.item, &passed.values());
            }
            let subgroup = (variant.tier != Tier::Baseline).then(|| self.subgroup_size(kernel, variant, passed));
            let Passed { item, constants, wide, work } = passed;
            if item.workgroups == 0 {
                continue;
            }
            let present = item.buffers.iter().enumerate().map(|(at, buffer)| u32::from(buffer.is_some()) << at).sum();
            let constants = Constants::new(self.capabilities, subgroup, self.audited, *wide, present, constants);
            let (pipeline, tag) = self.pipelines.get(op, kernel, variant, self.checked || !trusted, constants);
            let shared = commands.iter_mut().find_map(|command| match command {
                Command::Dispatch(dispatch) if Arc::ptr_eq(&dispatch.pipeline, &pipeline) => Some(dispatch),
                _ => None,
            });
            match shared {
                Some(dispatch) => {
                    Error::within(
                        op,
                        u64::from(dispatch.workgroups) + u64::from(item.workgroups),
                        i32::MAX as u32,
                        "workgroups",
                    )?;
                    dispatch.workgroups += item.workgroups;
                    dispatch.work = dispatch.work.saturating_add(*work);
                    if dispatch.items.len() == 1 {
                        dispatch.items.reserve(count - 1);
                    }
                    dispatch.items.push(take(item));
                }
                None => commands.push(Command::Dispatch(Dispatch {
                    pipeline,
                    op,
                    tag,
                    workgroups: item.workgroups,
                    work: *work,
                    items: SmallVec::from_buf([take(item)]),
                    slot: None,
                    role: launch.role.clone(),
                })),
            }
        }
        if self.audited {
            commands.extend(sweeps.into_dispatches(self.pipelines, op, kernel).into_iter().map(Command::Dispatch));
        }
        Ok(())
    }
}
