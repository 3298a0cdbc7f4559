//! A wgpu device and a vulkern device that are one Vulkan device.

use std::sync::{Arc, PoisonError};

use ash::vk;
use parking_lot::Mutex;
use wgpu::hal::api::Vulkan;

use super::{QueueId, RawDevice, Requirements};
use crate::vulkan::queue_lock::{self, QUEUE_LOCK};
use crate::vulkan::{Adapter, Instance, QueuePlan, failed, new_timeline};
use crate::{Device, DeviceOptions, Element, Error, Result, Tensor};

const OP: &str = "Wgpu";
/// The queue that wgpu always takes.
const THEIRS: QueueId = QueueId { family: 0, index: 0 };

/// Both sides of one GPU. Each field can be cloned and kept, and they can be dropped in any order.
///
/// ```
/// use vulkern::interop::{Wgpu, wgpu};
/// use vulkern::{DeviceOptions, Tensor};
///
/// let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
/// let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
/// let gpu = Wgpu::new(&adapter, &Default::default(), DeviceOptions::default())?;
///
/// let x = Tensor::<u32>::ones(&gpu.vulkern, [4])?;
/// let shared = gpu.buffer(&x)?;
/// let mut encoder = gpu.device.create_command_encoder(&Default::default());
/// encoder.clear_buffer(&shared.buffer, 0, Some(8));
/// gpu.submit([encoder.finish()])?;
/// assert_eq!(x.to_vec()?, [0, 0, 1, 1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Wgpu {
    /// wgpu's device.
    pub device: wgpu::Device,
    /// wgpu's queue. Work that uses a tensor goes through [`submit`](Self::submit) instead.
    pub queue: wgpu::Queue,
    /// vulkern's device.
    pub vulkern: Device,
    shares_queue: bool,
    owner: Arc<Owner>,
}

/// Destroys the Vulkan device once both sides are done with it.
struct Owner {
    raw: ash::Device,
    /// Orders the two sides.
    semaphore: vk::Semaphore,
    value: Mutex<u64>,
    /// Keeps the instance alive.
    _adapter: wgpu::Adapter,
}

/// A tensor's memory as wgpu sees it. It keeps that memory alive.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TensorBuffer {
    /// All of the tensor's storage. It has every usage but mapping.
    pub buffer: wgpu::Buffer,
    /// The bytes of it that are the tensor's, rounded up to a multiple of 4.
    pub range: std::ops::Range<u64>,
}

impl TensorBuffer {
    /// The elements, for a vertex or an index buffer.
    pub fn slice(&self) -> wgpu::BufferSlice<'_> {
        self.buffer.slice(self.range.clone())
    }

    /// The elements, for a bind group. wgpu refuses a view that does not start at its alignment for offsets.
    pub fn binding(&self) -> wgpu::BindingResource<'_> {
        let size = wgpu::BufferSize::new(self.range.end - self.range.start);
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &self.buffer, offset: self.range.start, size })
    }
}

fn refusal(reason: impl ToString) -> Error {
    Error::Unsupported { op: OP, reason: reason.to_string() }
}

impl Wgpu {
    /// In place of `adapter.request_device(descriptor)`. vulkern gets queues of its own where the GPU has enough.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the adapter is not Vulkan's or lacks what `descriptor` asks for, and as
    /// [`Device::from_raw`].
    pub fn new(adapter: &wgpu::Adapter, descriptor: &wgpu::DeviceDescriptor, options: DeviceOptions) -> Result<Self> {
        let wgpu::DeviceDescriptor { required_features: features, required_limits: limits, memory_hints, .. } =
            descriptor;
        if !adapter.features().contains(*features) {
            return Err(refusal(format_args!("the adapter lacks {:?}", *features - adapter.features())));
        }
        if !limits.check_limits(&adapter.limits()) {
            return Err(refusal("the adapter's limits are lower than those asked for"));
        }
        // SAFETY: nothing of the adapter is destroyed.
        let hal =
            unsafe { adapter.as_hal::<Vulkan>() }.ok_or_else(|| refusal("the adapter's backend is not Vulkan"))?;
        let (shared, physical) = (hal.shared_instance(), hal.raw_physical_device());
        if shared.instance_api_version() < vk::API_VERSION_1_3 {
            return Err(refusal("the Vulkan loader is older than 1.3"));
        }
        let (entry, instance) = (shared.entry(), shared.raw_instance());
        let own = Adapter::of(Instance { entry: entry.clone(), raw: instance.clone() }, physical)?;
        let plan = QueuePlan::choose(&own.families(), Some(THEIRS)).ok_or_else(|| refusal("no queue computes"))?;
        let mut requirements = Requirements::of(own, &options)?;

        let extensions = hal.required_device_extensions(*features);
        let mut chain = hal.physical_device_features(&extensions, *features);
        let names: Vec<_> = extensions.iter().map(|name| name.as_ptr()).collect();
        let queues = plan.create_infos(Some(THEIRS));
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
        // SAFETY: the device is made with all that both sides ask for and the adapter offers. `Owner` keeps it alive for
        // both, and both take the one lock around its queues.
        unsafe {
            let info = requirements.add_to(chain.add_to_device_create(info));
            let raw = instance.create_device(physical, &info, None).map_err(failed("vkCreateDevice"))?;
            let mut owner =
                Owner { raw, semaphore: vk::Semaphore::null(), value: Mutex::new(0), _adapter: adapter.clone() };
            owner.semaphore = new_timeline(&owner.raw)?;
            let owner = Arc::new(owner);

            let raw = RawDevice::new(entry, instance, physical, &owner.raw, &info, plan.main);
            let raw = raw.transfer_queues(&plan.transfers).queue_lock(QUEUE_LOCK.clone()).owner(owner.clone());
            let vulkern = Device::from_raw(raw, options)?;

            let raw =
                queue_lock::locking(instance, &owner.raw, owner.raw.get_device_queue(THEIRS.family, THEIRS.index));
            let theirs = owner.clone();
            let release = Box::new(move || drop(theirs));
            let opened = hal.device_from_raw(
                raw,
                Some(release),
                &extensions,
                *features,
                limits,
                memory_hints,
                THEIRS.family,
                THEIRS.index,
            );
            let (device, queue) =
                adapter.create_device_from_hal(opened.map_err(refusal)?, descriptor).map_err(refusal)?;
            Ok(Self { device, queue, vulkern, shares_queue: plan.main == THEIRS, owner })
        }
    }

    /// The tensor's own memory as a wgpu buffer, with no copy. Make it once, and keep it.
    ///
    /// # Errors
    /// As [`Tensor::export`], and [`Error::WrongDevice`].
    pub fn buffer<T: Element>(&self, tensor: &Tensor<T>) -> Result<TensorBuffer> {
        tensor.expect_device("buffer", "tensor", &self.vulkern)?;
        let export = tensor.export()?;
        let range = export.offset..(export.offset + export.bytes).next_multiple_of(4);
        type Use = wgpu::BufferUsages;
        let usage =
            Use::STORAGE | Use::UNIFORM | Use::VERTEX | Use::INDEX | Use::INDIRECT | Use::COPY_SRC | Use::COPY_DST;
        let descriptor =
            wgpu::BufferDescriptor { label: Some("tensor"), size: export.extent, usage, mapped_at_creation: false };
        // SAFETY: the buffer is this device's, has that size and those usages, and lives until the export is dropped.
        let buffer = unsafe {
            let raw =
                wgpu::hal::vulkan::Buffer::from_raw_externally_owned(export.buffer, Box::new(move || drop(export)));
            self.device.create_buffer_from_hal::<Vulkan>(raw, &descriptor)
        };
        Ok(TensorBuffer { buffer, range })
    }

    /// As `queue.submit`, after all of vulkern's work so far and before all that follows. The host does not wait.
    ///
    /// # Errors
    /// [`Error::Capture`] in a capture, and [`Error::DeviceLost`].
    pub fn submit(
        &self,
        commands: impl IntoIterator<Item = wgpu::CommandBuffer>,
    ) -> Result<Option<wgpu::SubmissionIndex>> {
        let commands: Vec<_> = commands.into_iter().collect();
        let semaphore = self.owner.semaphore;
        let mut value = self.owner.value.lock();
        *value += 2;
        // SAFETY: the values rise, the semaphore lives as long as the device, and each wait follows its signal.
        unsafe {
            let hal = self.queue.as_hal::<Vulkan>().ok_or(Error::DeviceLost)?;
            self.vulkern.signal(semaphore, *value - 1)?;
            hal.add_wait_semaphore(semaphore, Some(*value - 1), vk::PipelineStageFlags::ALL_COMMANDS);
            hal.add_signal_semaphore(semaphore, Some(*value));
            let index = self.queue.submit(commands);
            // wgpu submits nothing if it finds a command invalid.
            hal.remove_wait_semaphore(semaphore);
            if !hal.remove_signal_semaphore(semaphore) {
                self.vulkern.wait_for(semaphore, *value)?;
            }
            Ok(index)
        }
    }

    /// As `queue.present`, while vulkern keeps off the queue if it is on the same one, as on a GPU that has only one.
    /// Every other use of that queue is locked by itself.
    pub fn present(&self, frame: wgpu::SurfaceTexture) {
        let _paused = self.shares_queue.then(|| self.vulkern.pause());
        self.queue.present(frame);
    }
}

impl std::fmt::Debug for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.raw.handle().fmt(f)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        queue_lock::forget(self.raw.handle());
        let _lock = QUEUE_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: both sides have destroyed their objects.
        unsafe {
            let _ = self.raw.device_wait_idle();
            self.raw.destroy_semaphore(self.semaphore, None);
            self.raw.destroy_device(None);
        }
    }
}
