//! A device's table of functions in which those that use a queue take a lock first.
//!
//! Vulkan lets one thread at a time use a queue, and wgpu keeps its own lock to itself. So it gets such a table.

use std::ffi::{CStr, c_void};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use ash::vk::{self, Handle};

/// One for all devices, since a function of Vulkan's signature has room for no context.
pub static QUEUE_LOCK: LazyLock<Arc<Mutex<()>>> = LazyLock::new(Arc::default);

#[derive(Clone, Copy)]
struct Real {
    handles: [u64; 2],
    queue_submit: vk::PFN_vkQueueSubmit,
    queue_wait_idle: vk::PFN_vkQueueWaitIdle,
    device_wait_idle: vk::PFN_vkDeviceWaitIdle,
}

static REAL: parking_lot::Mutex<Vec<Real>> = parking_lot::Mutex::new(Vec::new());

fn with_lock(handle: impl Handle, call: impl FnOnce(Real) -> vk::Result) -> vk::Result {
    let handle = handle.as_raw();
    let real = REAL.lock().iter().find(|real| real.handles.contains(&handle)).copied();
    let _lock = QUEUE_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    real.map_or(vk::Result::ERROR_DEVICE_LOST, call)
}

unsafe extern "system" fn queue_submit(
    queue: vk::Queue,
    count: u32,
    info: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    // SAFETY: the caller's arguments go to the function that it meant to call.
    with_lock(queue, |real| unsafe { (real.queue_submit)(queue, count, info, fence) })
}

unsafe extern "system" fn queue_wait_idle(queue: vk::Queue) -> vk::Result {
    // SAFETY: as above.
    with_lock(queue, |real| unsafe { (real.queue_wait_idle)(queue) })
}

unsafe extern "system" fn device_wait_idle(device: vk::Device) -> vk::Result {
    // SAFETY: as above.
    with_lock(device, |real| unsafe { (real.device_wait_idle)(device) })
}

/// `device` for a user of only `queue`, until [`forget`].
///
/// # Safety
/// The queue is the device's, and the device the instance's.
pub unsafe fn locking(instance: &ash::Instance, device: &ash::Device, queue: vk::Queue) -> ash::Device {
    let table = device.fp_v1_0();
    REAL.lock().push(Real {
        handles: [device.handle().as_raw(), queue.as_raw()],
        queue_submit: table.queue_submit,
        queue_wait_idle: table.queue_wait_idle,
        device_wait_idle: table.device_wait_idle,
    });
    // SAFETY: each replacement has the signature of the function that it replaces.
    unsafe {
        let load = |name: &CStr| match name.to_bytes() {
            b"vkQueueSubmit" => queue_submit as *const c_void,
            b"vkQueueWaitIdle" => queue_wait_idle as *const c_void,
            b"vkDeviceWaitIdle" => device_wait_idle as *const c_void,
            _ => instance.get_device_proc_addr(device.handle(), name.as_ptr()).map_or(std::ptr::null(), |own| own as _),
        };
        ash::Device::load_with(load, device.handle())
    }
}

pub fn forget(device: vk::Device) {
    REAL.lock().retain(|real| real.handles[0] != device.as_raw());
}
