//! From a launcher's arguments to commands: picks the variant, the artifact and the pipeline.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::binding::{Item, Passed, Site};
use super::command::{Command, Dispatch};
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
    let passed: SmallVec<[Passed; 1]> = items.iter().map(|item| site.check(item)).collect::<Result<_>>()?;
    site.check_aliases(passed.iter().map(|passed| &passed.item))?;

    let audited = device.mode() == Mode::Audit;
    let mut sweeps = audit::Sweeps::default();
    // The items of a list that need the same pipeline share a dispatch.
    let mut dispatches: SmallVec<[Dispatch; 1]> = SmallVec::new();
    for (Passed { item: bound, wide, work }, item) in passed.into_iter().zip(items) {
        if audited {
            sweeps.add(&site, &bound, &item.values)?;
        }
        if bound.groups == 0 {
            continue;
        }
        let present = bound.buffers.iter().enumerate().map(|(at, buffer)| u32::from(buffer.is_some()) << at).sum();
        let own = &item.values[kernel.params.len()..];
        let constants = Constants::new(device.capabilities(), variant, audited, wide, present, own);
        let checked = device.mode() != Mode::Fast || !trusted;
        let (pipeline, tag) = device.pipelines().get(op, kernel, variant, checked, constants);
        match dispatches.iter_mut().find(|dispatch| Arc::ptr_eq(&dispatch.pipeline, &pipeline)) {
            Some(dispatch) => {
                let groups = u64::from(dispatch.groups) + u64::from(bound.groups);
                dispatch.groups = site.within(groups, i32::MAX as u32, "workgroups")?;
                dispatch.work = dispatch.work.saturating_add(work);
                dispatch.items.push(bound);
            }
            None => {
                dispatches.push(Dispatch { pipeline, op, tag, groups: bound.groups, work, items: smallvec![bound] })
            }
        }
    }
    device.enqueue(op, dispatches.into_iter().chain(sweeps.into_dispatches(&site)).map(Command::Dispatch))
}
