//! vulkern on an application's own Vulkan device, sharing buffers and semaphores with it. docs/applications.md is the
//! guide, and the feature `wgpu` does all of this safely for that crate.
//!
//! ```
//! use vulkern::interop::ash::{self, vk};
//! use vulkern::interop::{QueueId, RawDevice, Requirements};
//! use vulkern::{Device, DeviceOptions, Tensor};
//!
//! # unsafe {
//! let entry = ash::Entry::load()?;
//! let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
//! let instance = entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
//! let physical = instance.enumerate_physical_devices()?[0];
//!
//! let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
//! let mut requirements = Requirements::new(&entry, &instance, physical)?;
//! let info = requirements.add_to(vk::DeviceCreateInfo::default().queue_create_infos(&queues));
//! let raw = instance.create_device(physical, &info, None)?;
//!
//! let shared = RawDevice::new(&entry, &instance, physical, &raw, &info, QueueId { family: 0, index: 0 });
//! let device = Device::from_raw(shared, DeviceOptions::default())?;
//! let vertices = Tensor::<f32>::ones(&device, [3, 4])?.export()?;
//! assert_eq!(vertices.bytes, 48); // bind `vertices.buffer` at `vertices.offset`
//!
//! drop((vertices, device));
//! raw.destroy_device(None);
//! instance.destroy_instance(None);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffers;
#[cfg(feature = "wgpu")]
mod with_wgpu;

use std::ffi::CStr;
use std::fmt;
use std::sync::{Arc, Mutex};

pub use ash;
use ash::vk;
pub use buffers::{ExportedBuffer, ForeignBuffer};
#[cfg(feature = "wgpu")]
pub use wgpu;
#[cfg(feature = "wgpu")]
pub use with_wgpu::{TensorBuffer, Wgpu};

pub use crate::vulkan::QueueId;
use crate::vulkan::features::{Wanted, keep_enabled};
use crate::vulkan::{Adapter, Foreign, Instance, Owner, Point, QueuePlan};
use crate::{Device, DeviceOptions, Error, Result};

/// The extensions and features that vulkern wants of a physical device: those that it needs, and those of its tiers.
pub struct Requirements(Wanted);

impl Requirements {
    /// # Safety
    /// `instance` is alive, comes from `entry`, and was made for Vulkan 1.3 or later.
    ///
    /// # Errors
    /// [`Error::NoDevice`], which says what the device lacks.
    pub unsafe fn new(
        entry: &ash::Entry,
        instance: &ash::Instance,
        physical_device: vk::PhysicalDevice,
    ) -> Result<Self> {
        Self::of(
            Adapter::of(Instance { entry: entry.clone(), raw: instance.clone() }, physical_device)?,
            &DeviceOptions::default(),
        )
    }

    fn of(mut adapter: Adapter, options: &DeviceOptions) -> Result<Self> {
        let options = options.clone().with_environment()?;
        let (mut tuning, _) = options.tuning_for(&adapter)?;
        options.apply(&mut adapter, &mut tuning)?;
        Ok(Self(Wanted::new(&adapter.capabilities)))
    }

    /// The device extensions.
    pub fn extensions(&self) -> Vec<&'static CStr> {
        self.0.extensions()
    }

    /// The features, under their names in the Vulkan specification.
    pub fn features(&self) -> Vec<&'static str> {
        self.0.features()
    }

    /// Adds them all to the description of a new device. A feature is set in the structure that the chain has for it,
    /// be that `VkPhysicalDeviceVulkan12Features` or an extension's, and otherwise in a new one.
    ///
    /// # Safety
    /// The pointers of `info` are valid, and the structures of its chain may be written, as they may after `push_next`.
    pub unsafe fn add_to<'a>(&'a mut self, info: vk::DeviceCreateInfo<'a>) -> vk::DeviceCreateInfo<'a> {
        // SAFETY: as the caller promises.
        unsafe { self.0.add_to(info) }
    }
}

impl fmt::Debug for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requirements")
            .field("extensions", &self.extensions())
            .field("features", &self.features())
            .finish()
    }
}

/// An application's logical device, for [`Device::from_raw`].
#[must_use]
pub struct RawDevice<'a> {
    instance: Instance,
    physical_device: vk::PhysicalDevice,
    device: &'a ash::Device,
    info: &'a vk::DeviceCreateInfo<'a>,
    queues: QueuePlan,
    queue_lock: Arc<Mutex<()>>,
    owner: Option<Owner>,
}

impl<'a> RawDevice<'a> {
    /// `info` is what `device` was made from, and `queue` the one of its queues on which vulkern computes.
    pub fn new(
        entry: &ash::Entry,
        instance: &ash::Instance,
        physical_device: vk::PhysicalDevice,
        device: &'a ash::Device,
        info: &'a vk::DeviceCreateInfo<'a>,
        queue: QueueId,
    ) -> Self {
        let instance = Instance { entry: entry.clone(), raw: instance.clone() };
        let queues = QueuePlan { main: queue, transfers: Vec::new() };
        Self { instance, physical_device, device, info, queues, queue_lock: Arc::default(), owner: None }
    }

    /// Further queues, on which reads and uploads pass the work that they do not depend on. It has a use for three.
    pub fn transfer_queues(mut self, queues: &[QueueId]) -> Self {
        self.queues.transfers = queues.into();
        self
    }

    /// A lock that vulkern holds while it submits, for an application that uses the same queues from another thread.
    pub fn queue_lock(self, lock: Arc<Mutex<()>>) -> Self {
        Self { queue_lock: lock, ..self }
    }

    /// Something to drop once vulkern is done with the device, such as what destroys it.
    pub fn owner(self, owner: Arc<dyn Send + Sync>) -> Self {
        Self { owner: Some(owner), ..self }
    }
}

impl fmt::Debug for RawDevice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawDevice").field("device", &self.device.handle()).field("queues", &self.queues).finish()
    }
}

impl Device {
    /// Opens a device on the application's own, with the tiers whose features that really has enabled. It destroys only
    /// what it makes. Its buffers can be used on all the device's queue families.
    ///
    /// # Safety
    /// - The handles belong together, the instance was made for Vulkan 1.3 or later, and the device from `info`.
    /// - They stay alive until the [owner](RawDevice::owner) is dropped, which is after every clone of this `Device`,
    ///   every tensor, graph, export and pending read of it.
    /// - No other thread uses its queues during a call to vulkern, unless it holds the [lock](RawDevice::queue_lock).
    ///
    /// # Errors
    /// [`Error::NoDevice`] with the name of a feature that is not enabled, and [`Error::Argument`] for a queue that the
    /// device lacks or for [`DeviceOptions::device`].
    pub unsafe fn from_raw(raw: RawDevice, options: DeviceOptions) -> Result<Self> {
        const OP: &str = "from_raw";
        let RawDevice { instance, physical_device, device, info, queues, queue_lock, owner } = raw;
        if let Some(name) = &options.device {
            return Err(Error::argument(OP, "options", "without a device, which the application has chosen", name));
        }
        let mut adapter = Adapter::of(instance, physical_device)?;
        // SAFETY: a device was made from `info`, so its pointers are valid and it has a queue.
        let (enabled, made) = unsafe {
            let made = std::slice::from_raw_parts(info.p_queue_create_infos, info.queue_create_info_count as usize);
            (keep_enabled(&mut adapter.capabilities, info), made)
        };
        enabled.map_err(|name| Error::NoDevice {
            reason: format!("the application's device was made without the feature {name}"),
        })?;
        let families = adapter.families();
        for (at, queue) in queues.all().enumerate() {
            let is_made = |made: &vk::DeviceQueueCreateInfo| {
                made.queue_family_index == queue.family && queue.index < made.queue_count && made.flags.is_empty()
            };
            let copies = vk::QueueFlags::TRANSFER | vk::QueueFlags::GRAPHICS;
            let (wanted, verb) = if at == 0 {
                (vk::QueueFlags::COMPUTE, "computes")
            } else {
                (vk::QueueFlags::COMPUTE | copies, "copies")
            };
            if !made.iter().any(is_made) || !families[queue.family as usize].queue_flags.intersects(wanted) {
                return Err(Error::argument(OP, "queue", format_args!("one of the device's that {verb}"), queue));
            }
        }
        adapter.use_queues(queues);
        let families = made.iter().map(|made| made.queue_family_index).collect();
        adapter.foreign = Some(Foreign { raw: device.clone(), families, queue_lock, _owner: owner });
        crate::open::on_adapter(adapter, &options.with_environment()?)
    }

    /// Has the timeline `semaphore` reach `value` once all work so far has finished. It does not wait.
    ///
    /// # Safety
    /// The semaphore is of the application's device and outlives that work, and `value` is above all that it has had.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the device came from [`from_raw`](Self::from_raw), and [`Error::Capture`] in a capture.
    pub unsafe fn signal(&self, semaphore: vk::Semaphore, value: u64) -> Result<()> {
        self.meet("signal", None, Some(Point { semaphore, value }))
    }

    /// Holds all later work back until the timeline `semaphore` has reached `value`. The host does not wait.
    ///
    /// # Safety
    /// The semaphore is of the application's device and outlives the wait. Something must signal it, and if that is on
    /// the same queue, it has been submitted already.
    ///
    /// # Errors
    /// As [`signal`](Self::signal).
    pub unsafe fn wait_for(&self, semaphore: vk::Semaphore, value: u64) -> Result<()> {
        self.meet("wait_for", Some(Point { semaphore, value }), None)
    }
}
