//! From a launcher's arguments to a launch: picks the variant, and checks the contract.

use super::binding::{Binding, Item};
use super::storage::Storage;
use crate::kernel::contract::Kernel;
use crate::runtime::launch::Site;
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
    let scratch = |dtype, len, secret| {
        Storage::with_secrecy(op, device, dtype, len, secret)
            .map(|storage| (storage.memory.clone(), storage.shadow.clone()))
    };
    let site = Site { op, kernel, variant, types, info: device.info(), scratch: &scratch };
    let mut launch = site.launch(items.len(), trusted);
    for (item, passed) in items.iter().zip(&mut launch.items) {
        let is_foreign = |binding: &Option<Binding>| binding.is_some_and(|binding| binding.storage.device() != device);
        if let Some(at) = item.buffers.iter().position(is_foreign) {
            return Err(Error::WrongDevice { op, argument: kernel.buffers[at].name });
        }
        site.check(item.buffers.iter().map(|binding| binding.as_ref().map(Binding::view)), &item.values, passed)?;
    }
    site.check_aliases(&launch.items)?;
    device.enqueue_launch(&mut launch)
}
