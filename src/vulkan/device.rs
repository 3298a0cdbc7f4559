//! The logical device, with its one queue, timeline and pipeline layout.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use ash::vk;
use gpu_allocator::AllocationSizes;
use gpu_allocator::vulkan::{Allocator, AllocatorCreateDesc};
use parking_lot::Mutex;

use super::extensions::{self as ext, Bfloat16Features, Matrix2Features};
use super::instance::{LIFETIMES, offers};
use super::{Adapter, Capabilities, CommandBuffer, PUSH_BYTES, Tier, failed};
use crate::{Error, Result};

pub struct Gpu {
    pub capabilities: Capabilities,
    pub(super) raw: ash::Device,
    pub(super) family: u32,
    pub(super) layout: vk::PipelineLayout,
    pub(super) memory: vk::PhysicalDeviceMemoryProperties,
    /// Always there, but while the device is made or dropped.
    pub(super) allocator: Mutex<Option<Allocator>>,
    queue: Mutex<vk::Queue>,
    timeline: vk::Semaphore,
}

impl Gpu {
    /// Enables only what the adapter's tiers need, so that validation shows a kernel that uses more.
    pub fn open(adapter: Adapter) -> Result<Arc<Self>> {
        let instance = &adapter.instance.raw;
        let raw = create_device(&adapter)?;
        #[cfg(test)]
        let raw = super::inject::intercepted(instance, raw);
        // SAFETY: the device was made with one queue of this family, on this physical device.
        let (queue, memory) = unsafe {
            (raw.get_device_queue(adapter.family, 0), instance.get_physical_device_memory_properties(adapter.raw))
        };
        // From here on, `drop` destroys whatever has been made.
        let mut gpu = Self {
            capabilities: adapter.capabilities,
            raw,
            family: adapter.family,
            layout: vk::PipelineLayout::null(),
            memory,
            allocator: Mutex::new(None),
            queue: Mutex::new(queue),
            timeline: vk::Semaphore::null(),
        };

        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let timeline = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        let push =
            [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(PUSH_BYTES as u32)];
        let layout = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&push);
        // SAFETY: both descriptions are complete and outlive the calls.
        unsafe {
            gpu.timeline = gpu.raw.create_semaphore(&timeline, None).map_err(failed("vkCreateSemaphore"))?;
            gpu.layout = gpu.raw.create_pipeline_layout(&layout, None).map_err(failed("vkCreatePipelineLayout"))?;
        }
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: instance.clone(),
            device: gpu.raw.clone(),
            physical_device: adapter.raw,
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

    /// Queues `commands`, after which the timeline reaches `serial`. Serials must rise.
    pub fn submit(&self, commands: &CommandBuffer, serial: u64) -> Result<()> {
        let buffers = [vk::CommandBufferSubmitInfo::default().command_buffer(commands.raw)];
        let stages = vk::PipelineStageFlags2::ALL_COMMANDS;
        let signals = [vk::SemaphoreSubmitInfo::default().semaphore(self.timeline).value(serial).stage_mask(stages)];
        let submit = vk::SubmitInfo2::default().command_buffer_infos(&buffers).signal_semaphore_infos(&signals);
        // SAFETY: the lock synchronises the queue; the module's contract keeps the commands' objects alive.
        unsafe { self.raw.queue_submit2(*self.queue.lock(), &[submit], vk::Fence::null()) }
            .map_err(failed("vkQueueSubmit2"))
    }

    /// The serial of the last submission that has finished.
    pub fn completed(&self) -> Result<u64> {
        // SAFETY: the semaphore is this device's timeline.
        unsafe { self.raw.get_semaphore_counter_value(self.timeline) }.map_err(failed("vkGetSemaphoreCounterValue"))
    }

    pub fn wait(&self, serial: u64) -> Result<()> {
        let semaphores = [self.timeline];
        let values = [serial];
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is this device's timeline.
        unsafe { self.raw.wait_semaphores(&info, u64::MAX) }.map_err(failed("vkWaitSemaphores"))
    }
}

fn create_device(adapter: &Adapter) -> Result<ash::Device> {
    let has = |tier| adapter.capabilities.info.has(tier);
    let float16 = adapter.capabilities.wgsl_float16();
    // The bits of a bf16 are reached through 16-bit integers.
    let v10 = vk::PhysicalDeviceFeatures::default().shader_int16(has(Tier::Bfloat16));
    let mut v11 = vk::PhysicalDeviceVulkan11Features::default()
        .storage_buffer16_bit_access(true)
        .uniform_and_storage_buffer16_bit_access(float16);
    let mut v12 = vk::PhysicalDeviceVulkan12Features::default()
        .buffer_device_address(true)
        .storage_buffer8_bit_access(true)
        .timeline_semaphore(true)
        .shader_float16(float16 || has(Tier::CooperativeMatrix))
        .vulkan_memory_model(has(Tier::CooperativeMatrix))
        .vulkan_memory_model_device_scope(has(Tier::CooperativeMatrix));
    let mut v13 = vk::PhysicalDeviceVulkan13Features::default()
        .synchronization2(true)
        .maintenance4(true)
        .shader_zero_initialize_workgroup_memory(cfg!(feature = "wgsl"))
        .subgroup_size_control(has(Tier::Subgroup))
        .compute_full_subgroups(has(Tier::Subgroup))
        .shader_integer_dot_product(has(Tier::IntegerDot));
    let mut matrix = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default().cooperative_matrix(true);
    let (mut matrix2, mut bfloat16) = (Matrix2Features::default(), Bfloat16Features::default());
    matrix2.each = [vk::TRUE; 7];
    (bfloat16.bfloat16_type, bfloat16.cooperative_matrix) = (vk::TRUE, vk::TRUE);

    let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(adapter.family).queue_priorities(&[1.0])];
    let names = extension_names(&adapter.capabilities.info.tiers, &adapter.extensions);
    let names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let mut info = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_features(&v10)
        .enabled_extension_names(&names)
        .push_next(&mut v11)
        .push_next(&mut v12)
        .push_next(&mut v13);
    if has(Tier::CooperativeMatrix) {
        info = info.push_next(&mut matrix);
    }
    if has(Tier::CooperativeMatrix2) {
        info = info.push_next(&mut matrix2);
    }
    if has(Tier::Bfloat16) {
        info = info.push_next(&mut bfloat16);
    }
    let _lock = LIFETIMES.lock();
    // SAFETY: the adapter offers all that is enabled, and the description outlives the call.
    unsafe { adapter.instance.raw.create_device(adapter.raw, &info, None) }.map_err(failed("vkCreateDevice"))
}

fn extension_names(tiers: &[Tier], offered: &[CString]) -> Vec<&'static CStr> {
    // Vulkan demands that the portability subset is enabled wherever it is offered.
    let portability = ash::khr::portability_subset::NAME;
    let wanted = [
        (portability, offers(offered, portability)),
        (ash::khr::cooperative_matrix::NAME, tiers.contains(&Tier::CooperativeMatrix)),
        (ext::COOPERATIVE_MATRIX_2, tiers.contains(&Tier::CooperativeMatrix2)),
        (ext::BFLOAT16, tiers.contains(&Tier::Bfloat16)),
    ];
    wanted.into_iter().filter_map(|(name, wanted)| wanted.then_some(name)).collect()
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let _lock = LIFETIMES.lock();
        // SAFETY: every other object of the device holds a reference to it, so all are gone.
        unsafe {
            let _ = self.raw.device_wait_idle();
            *self.allocator.get_mut() = None;
            self.raw.destroy_pipeline_layout(self.layout, None);
            self.raw.destroy_semaphore(self.timeline, None);
            self.raw.destroy_device(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portability_subset_is_enabled_exactly_when_offered() {
        let subset = c"VK_KHR_portability_subset";
        assert!(extension_names(&[Tier::Baseline], &[c"VK_KHR_swapchain".into()]).is_empty());
        assert_eq!(extension_names(&[Tier::Baseline], &[subset.into()]), [subset]);
    }
}
