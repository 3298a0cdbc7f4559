//! From a launcher's arguments to commands: picks the variant, the artifact and the pipeline.

use std::mem::take;
use std::sync::Arc;

use smallvec::SmallVec;

use super::binding::{Item, Passed, Site};
use super::command::{Command, Commands, Dispatch, Role};
use super::pipelines::Constants;
use super::{Mode, audit};
use crate::kernel::contract::Kernel;
use crate::{DType, Error, Result, Tier};

/// Launches `kernel` for `op` on `tier`, or on the fastest one that the device has for these types.
pub fn launch(
    kernel: &'static Kernel,
    op: &'static str,
    tier: Option<Tier>,
    types: &[DType],
    items: &[Item],
) -> Result<()> {
    launch_trusting(kernel, op, tier, types, items, kernel.trusted)
}

/// As [`launch`]. `Fast` mode runs the plain artifact only if the kernel is `trusted` to keep its contract.
pub fn launch_trusting(
    kernel: &'static Kernel,
    op: &'static str,
    tier: Option<Tier>,
    types: &[DType],
    items: &[Item],
    trusted: bool,
) -> Result<()> {
    let Some(first) = items.iter().flat_map(|item| item.buffers.iter().flatten()).next() else { return Ok(()) };
    let device = first.storage.device();
    let variant =
        kernel.variants_for(device.info(), types).find(|variant| tier.is_none_or(|tier| variant.tier == tier));
    let variant = variant.ok_or_else(|| Error::Unsupported {
        op,
        reason: format!("kernel `{}` has no variant for {types:?} on this device and tier", kernel.name),
    })?;
    let site = Site { op, kernel, variant, types, device };
    let mut passed = SmallVec::<[Passed; 1]>::new();
    passed.resize_with(items.len(), Passed::default);
    items.iter().zip(&mut passed).try_for_each(|(item, passed)| site.check(item, passed))?;
    site.check_aliases(passed.iter().map(|passed| &passed.item))?;

    let audited = device.mode() == Mode::Audit;
    let mut sweeps = audit::Sweeps::default();
    // The items of a list that need the same pipeline share a dispatch.
    let mut commands = Commands::new();
    for (Passed { item: bound, wide, work }, item) in passed.iter_mut().zip(items) {
        if audited {
            sweeps.add(&site, bound, &item.values)?;
        }
        if bound.groups == 0 {
            continue;
        }
        let present = bound.buffers.iter().enumerate().map(|(at, buffer)| u32::from(buffer.is_some()) << at).sum();
        let own = &item.values[kernel.params.len()..];
        let constants = Constants::new(device.capabilities(), variant, audited, *wide, present, own);
        let checked = device.mode() != Mode::Fast || !trusted;
        let (pipeline, tag) = device.pipelines().get(op, kernel, variant, checked, constants);
        let shared = commands.iter_mut().find_map(|command| match command {
            Command::Dispatch(dispatch) if Arc::ptr_eq(&dispatch.pipeline, &pipeline) => Some(dispatch),
            _ => None,
        });
        let (groups, work) = (bound.groups, *work);
        match shared {
            Some(dispatch) => {
                let groups = u64::from(dispatch.groups) + u64::from(groups);
                dispatch.groups = site.within(groups, i32::MAX as u32, "workgroups")?;
                dispatch.work = dispatch.work.saturating_add(work);
                dispatch.items.push(take(bound));
            }
            None => {
                let items = SmallVec::from_buf([take(bound)]);
                commands.push(Command::Dispatch(Dispatch {
                    pipeline,
                    op,
                    tag,
                    groups,
                    work,
                    items,
                    slot: None,
                    role: Role::Ordinary,
                }));
            }
        }
    }
    if audited {
        commands.extend(sweeps.into_dispatches(&site).into_iter().map(Command::Dispatch));
    }
    device.enqueue_listed(op, &mut commands)
}
