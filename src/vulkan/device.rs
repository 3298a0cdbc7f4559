//! The logical device, with its queues, timelines and pipeline layout.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use ash::vk;
use gpu_allocator::AllocationSizes;
use gpu_allocator::vulkan::{Allocator, AllocatorCreateDesc};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::features::Wanted;
use super::instance::{Instance, LIFETIMES};
use super::{Adapter, Capabilities, CommandBuffer, Foreign, Lane, PUSH_BYTES, failed};
use crate::{Error, Result};

/// A value of a timeline semaphore.
#[derive(Clone, Copy)]
pub struct Point {
    pub semaphore: vk::Semaphore,
    pub value: u64,
}

struct Queue {
    raw: vk::Queue,
    family: u32,
    timeline: vk::Semaphore,
}

pub struct Gpu {
    pub capabilities: Capabilities,
    pub(super) instance: Arc<Instance>,
    pub(super) physical: vk::PhysicalDevice,
    pub(super) raw: ash::Device,
    /// Those whose queues use the buffers.
    pub(super) families: Vec<u32>,
    pub(super) layout: vk::PipelineLayout,
    pub(super) memory: vk::PhysicalDeviceMemoryProperties,
    /// Always there, but while the device is made or dropped.
    pub(super) allocator: Mutex<Option<Allocator>>,
    /// By lane.
    queues: Vec<Queue>,
    queue_lock: Arc<std::sync::Mutex<()>>,
    foreign: Option<Foreign>,
}

impl Gpu {
    pub fn open(adapter: Adapter) -> Result<Arc<Self>> {
        let raw =
            adapter.foreign.as_ref().map_or_else(|| create_device(&adapter), |foreign| Ok(foreign.raw.clone()))?;
        let Adapter { instance, raw: physical, queues: plan, foreign, capabilities } = adapter;
        #[cfg(test)]
        let raw = super::inject::intercepted(&instance.raw, raw);
        let theirs = foreign.iter().flat_map(|foreign| foreign.families.iter().copied());
        let mut families: Vec<_> = plan.all().map(|queue| queue.family).chain(theirs).collect();
        families.sort_unstable();
        families.dedup();
        // From here on, `drop` destroys whatever has been made.
        let mut gpu = Self {
            // SAFETY: it is a device of this instance.
            memory: unsafe { instance.raw.get_physical_device_memory_properties(physical) },
            queue_lock: foreign.as_ref().map(|foreign| foreign.queue_lock.clone()).unwrap_or_default(),
            layout: vk::PipelineLayout::null(),
            allocator: Mutex::new(None),
            queues: Vec::new(),
            capabilities,
            instance,
            physical,
            raw,
            families,
            foreign,
        };

        let side = (0..Lane::SIDE.len()).filter_map(|at| plan.transfers.get(at).or(plan.transfers.last()));
        for queue in std::iter::once(&plan.main).chain(side) {
            let timeline = new_timeline(&gpu.raw)?;
            // SAFETY: the device was made with this queue.
            let raw = unsafe { gpu.raw.get_device_queue(queue.family, queue.index) };
            gpu.queues.push(Queue { raw, family: queue.family, timeline });
        }
        let push =
            [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(PUSH_BYTES as u32)];
        let layout = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&push);
        // SAFETY: the description is complete and outlives the call.
        gpu.layout =
            unsafe { gpu.raw.create_pipeline_layout(&layout, None) }.map_err(failed("vkCreatePipelineLayout"))?;
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: gpu.instance.raw.clone(),
            device: gpu.raw.clone(),
            physical_device: physical,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes: AllocationSizes::new(32 << 20, 4 << 20)
                .with_max_device_memblock_size(256 << 20)
                .with_max_host_memblock_size(64 << 20),
        });
        *gpu.allocator.get_mut() =
            Some(allocator.map_err(|e| Error::Vulkan { call: "Allocator::new", code: e.to_string() })?);
        Ok(Arc::new(gpu))
    }

    pub fn has_side_lanes(&self) -> bool {
        self.queues.len() > 1
    }

    pub fn is_foreign(&self) -> bool {
        self.foreign.is_some()
    }

    pub(super) fn family(&self, lane: Lane) -> u32 {
        self.queues[lane as usize].family
    }

    pub fn point(&self, lane: Lane, serial: u64) -> Point {
        Point { semaphore: self.queues[lane as usize].timeline, value: serial }
    }

    /// Queues `commands` behind `waits`. After them the lane's timeline reaches `serial`, which must rise, and
    /// `signal` is reached too. Whatever the lane gets later is behind `waits` as well.
    pub fn submit(
        &self,
        lane: Lane,
        commands: Option<&CommandBuffer>,
        serial: u64,
        waits: &[Point],
        signal: Option<Point>,
    ) -> Result<()> {
        let info = |&Point { semaphore, value }: &Point| {
            let stages = vk::PipelineStageFlags2::ALL_COMMANDS;
            vk::SemaphoreSubmitInfo::default().semaphore(semaphore).value(value).stage_mask(stages)
        };
        let buffer = commands.map(|commands| vk::CommandBufferSubmitInfo::default().command_buffer(commands.raw));
        let waits: SmallVec<[_; 2]> = waits.iter().map(info).collect();
        let signals: SmallVec<[_; 2]> = signal.iter().chain([&self.point(lane, serial)]).map(info).collect();
        let submit = vk::SubmitInfo2::default()
            .wait_semaphore_infos(&waits)
            .command_buffer_infos(buffer.as_slice())
            .signal_semaphore_infos(&signals);
        let _lock = self.queue_lock.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock synchronises the queue; the module's contract keeps the commands' objects alive.
        unsafe { self.raw.queue_submit2(self.queues[lane as usize].raw, &[submit], vk::Fence::null()) }
            .map_err(failed("vkQueueSubmit2"))
    }

    /// The serial of the lane's last submission that has finished.
    pub fn completed(&self, lane: Lane) -> Result<u64> {
        // SAFETY: the semaphore is one of this device's timelines.
        unsafe { self.raw.get_semaphore_counter_value(self.queues[lane as usize].timeline) }
            .map_err(failed("vkGetSemaphoreCounterValue"))
    }

    pub fn wait(&self, lane: Lane, serial: u64) -> Result<()> {
        self.wait_at_most(lane, serial, Duration::MAX)
    }

    pub fn wait_at_most(&self, lane: Lane, serial: u64, time: Duration) -> Result<()> {
        let semaphores = [self.queues[lane as usize].timeline];
        let values = [serial];
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is one of this device's timelines.
        match unsafe { self.raw.wait_semaphores(&info, time.as_nanos().try_into().unwrap_or(u64::MAX)) } {
            Err(vk::Result::TIMEOUT) => Ok(()),
            other => other.map_err(failed("vkWaitSemaphores")),
        }
    }

    /// The bytes of each heap that this process may still take, if the driver tells.
    pub(super) fn free_bytes(&self) -> Option<[i64; vk::MAX_MEMORY_HEAPS]> {
        self.capabilities.offers(ash::ext::memory_budget::NAME).then(|| {
            let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
            let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
            // SAFETY: the device has the extension.
            unsafe { self.instance.raw.get_physical_device_memory_properties2(self.physical, &mut properties) };
            std::array::from_fn(|heap| budget.heap_budget[heap] as i64 - budget.heap_usage[heap] as i64)
        })
    }
}

pub fn new_timeline(device: &ash::Device) -> Result<vk::Semaphore> {
    let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
    // SAFETY: the description is complete and outlives the call.
    unsafe { device.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None) }
        .map_err(failed("vkCreateSemaphore"))
}

fn create_device(adapter: &Adapter) -> Result<ash::Device> {
    let queues = adapter.queues.create_infos(None);
    let mut wanted = Wanted::new(&adapter.capabilities);
    let _lock = LIFETIMES.lock();
    // SAFETY: the adapter offers all that is enabled, and the description outlives the call.
    unsafe {
        let info = wanted.add_to(vk::DeviceCreateInfo::default().queue_create_infos(&queues));
        adapter.instance.raw.create_device(adapter.raw, &info, None).map_err(failed("vkCreateDevice"))
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let _lock = LIFETIMES.lock();
        // SAFETY: every other object of the device holds a reference to it, so all are gone, and the runtime has waited
        // for its submissions.
        unsafe {
            if self.foreign.is_none() {
                let _ = self.raw.device_wait_idle();
            }
            *self.allocator.get_mut() = None;
            self.raw.destroy_pipeline_layout(self.layout, None);
            self.queues.iter().for_each(|queue| self.raw.destroy_semaphore(queue.timeline, None));
            if self.foreign.is_none() {
                self.raw.destroy_device(None);
            }
        }
    }
}
