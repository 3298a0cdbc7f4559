//! For tests: a device whose Vulkan calls fail on demand, and whose objects are counted.
//!
//! It replaces entries in the device's table of functions, so `gpu-allocator`'s calls pass through it too.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};

use ash::vk::{self, Handle};
use parking_lot::{Mutex, MutexGuard};

/// What a failing call stands for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Failure {
    /// A buffer, its memory or a command buffer cannot be had.
    Allocation,
    /// A shader module cannot be made.
    Module,
    /// A pipeline cannot be made from its module.
    Pipeline,
    /// The driver has no memory to begin, end or submit a command buffer.
    Recording,
    /// The device is lost, which is for good.
    Loss,
}

#[derive(Default)]
struct State {
    real: Option<ash::Device>,
    /// The failure, and which of its calls fail, counted from 0.
    plan: Option<(Failure, std::ops::Range<usize>)>,
    calls: usize,
    failed: usize,
    live: BTreeMap<&'static str, isize>,
}

/// Locked through `ONE_AT_A_TIME`, since a function of Vulkan's signature has room for no other context.
static STATE: Mutex<Option<State>> = Mutex::new(None);
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

thread_local!(static INTERCEPTING: Cell<bool> = const { Cell::new(false) });

fn with_state<R>(act: impl FnOnce(&mut State) -> R) -> R {
    act(STATE.lock().get_or_insert_default())
}

/// While it lives, the devices that its thread opens, one at a time, are intercepted.
pub struct Injector(#[allow(dead_code)] MutexGuard<'static, ()>);

impl Injector {
    pub fn new() -> Self {
        let alone = ONE_AT_A_TIME.lock();
        with_state(|state| *state = State::default());
        INTERCEPTING.set(true);
        Self(alone)
    }

    /// Of the calls that can fail in this way, counted from now, those in `calls` do.
    pub fn fail(&self, failure: Failure, calls: std::ops::Range<usize>) {
        with_state(|state| (state.plan, state.calls, state.failed) = (Some((failure, calls)), 0, 0));
    }

    /// Ends the failures, and tells whether there was one.
    pub fn heal(&self) -> bool {
        with_state(|state| state.plan.take().is_some() && state.failed > 0)
    }

    /// The kinds of object of which more were made than destroyed, or fewer.
    pub fn leaks(&self) -> Vec<(&'static str, isize)> {
        with_state(|state| state.live.clone().into_iter().filter(|&(_, count)| count != 0).collect())
    }
}

impl Drop for Injector {
    fn drop(&mut self) {
        INTERCEPTING.set(false);
    }
}

/// The code with which a call that can fail in these ways does so now.
fn verdict(ways: &[Failure]) -> Option<vk::Result> {
    with_state(|state| {
        let (failure, calls) = state.plan.clone().filter(|(failure, _)| ways.contains(failure))?;
        state.calls += 1;
        calls.contains(&(state.calls - 1)).then(|| {
            state.failed += 1;
            match failure {
                Failure::Allocation | Failure::Recording => vk::Result::ERROR_OUT_OF_DEVICE_MEMORY,
                Failure::Module | Failure::Pipeline => vk::Result::ERROR_OUT_OF_HOST_MEMORY,
                Failure::Loss => vk::Result::ERROR_DEVICE_LOST,
            }
        })
    })
}

fn count(kind: &'static str, change: isize) {
    with_state(|state| *state.live.entry(kind).or_default() += change);
}

type Callbacks = *const vk::AllocationCallbacks<'static>;

/// `calls` can fail in the listed ways, and may make an object. `destroy` are the functions that end one.
macro_rules! intercept {
    (
        calls { $($name:literal $table:ident.$call:ident($($arg:ident: $type:ty),*) [$($way:ident)*] $($made:literal)?;)* }
        destroy { $($destroy_name:literal $destroy:ident($object:ty) $kind:literal;)* }
    ) => {
        $(unsafe extern "system" fn $call($($arg: $type),*) -> vk::Result {
            let real = with_state(|state| state.real.as_ref().map(|real| real.$table().$call)).unwrap();
            // SAFETY: the caller's arguments go to the function that it meant to call.
            let (pass, ways) = (|| unsafe { real($($arg),*) }, [$(Failure::$way),*]);
            let code = verdict(&ways).unwrap_or_else(pass);
            if code == vk::Result::ERROR_DEVICE_LOST {
                settle();
            }
            $(count($made, (code == vk::Result::SUCCESS).into());)?
            code
        })*

        $(unsafe extern "system" fn $destroy(device: vk::Device, object: $object, callbacks: Callbacks) {
            count($kind, -isize::from(!object.is_null()));
            let real = with_state(|state| state.real.as_ref().map(|real| real.fp_v1_0().$destroy)).unwrap();
            // SAFETY: as above.
            unsafe { real(device, object, callbacks) }
        })*

        fn replacement(name: &CStr) -> Option<*const c_void> {
            match name.to_bytes() {
                $($name => Some($call as *const c_void),)*
                $($destroy_name => Some($destroy as *const c_void),)*
                _ => None,
            }
        }
    };
}

/// A lost device uses none of its objects any more. This one is not really lost, so it has to finish first.
fn settle() {
    let real = with_state(|state| state.real.clone()).unwrap();
    // SAFETY: the tests of a loss use their device on one thread.
    unsafe { real.device_wait_idle() }.unwrap();
}

intercept! {
    calls {
        b"vkCreateBuffer" fp_v1_0.create_buffer(
            device: vk::Device, info: *const vk::BufferCreateInfo, callbacks: Callbacks, made: *mut vk::Buffer
        ) [Allocation] "buffer";
        b"vkAllocateMemory" fp_v1_0.allocate_memory(
            device: vk::Device, info: *const vk::MemoryAllocateInfo, callbacks: Callbacks, made: *mut vk::DeviceMemory
        ) [Allocation] "memory";
        b"vkMapMemory" fp_v1_0.map_memory(
            device: vk::Device, memory: vk::DeviceMemory, offset: u64, size: u64, flags: vk::MemoryMapFlags,
            mapped: *mut *mut c_void
        ) [Allocation];
        b"vkBindBufferMemory" fp_v1_0.bind_buffer_memory(
            device: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64
        ) [Allocation];
        b"vkCreateCommandPool" fp_v1_0.create_command_pool(
            device: vk::Device, info: *const vk::CommandPoolCreateInfo, callbacks: Callbacks, made: *mut vk::CommandPool
        ) [Allocation] "command pool";
        b"vkAllocateCommandBuffers" fp_v1_0.allocate_command_buffers(
            device: vk::Device, info: *const vk::CommandBufferAllocateInfo, made: *mut vk::CommandBuffer
        ) [Allocation];
        b"vkCreateSemaphore" fp_v1_0.create_semaphore(
            device: vk::Device, info: *const vk::SemaphoreCreateInfo, callbacks: Callbacks, made: *mut vk::Semaphore
        ) [Allocation] "semaphore";
        b"vkCreatePipelineLayout" fp_v1_0.create_pipeline_layout(
            device: vk::Device, info: *const vk::PipelineLayoutCreateInfo, callbacks: Callbacks,
            made: *mut vk::PipelineLayout
        ) [Allocation] "pipeline layout";
        b"vkCreatePipelineCache" fp_v1_0.create_pipeline_cache(
            device: vk::Device, info: *const vk::PipelineCacheCreateInfo, callbacks: Callbacks,
            made: *mut vk::PipelineCache
        ) [Allocation] "pipeline cache";
        b"vkCreateShaderModule" fp_v1_0.create_shader_module(
            device: vk::Device, info: *const vk::ShaderModuleCreateInfo, callbacks: Callbacks,
            made: *mut vk::ShaderModule
        ) [Module] "shader module";
        b"vkCreateComputePipelines" fp_v1_0.create_compute_pipelines(
            device: vk::Device, cache: vk::PipelineCache, one: u32, info: *const vk::ComputePipelineCreateInfo,
            callbacks: Callbacks, made: *mut vk::Pipeline
        ) [Pipeline] "pipeline";
        b"vkBeginCommandBuffer" fp_v1_0.begin_command_buffer(
            commands: vk::CommandBuffer, info: *const vk::CommandBufferBeginInfo
        ) [Recording];
        b"vkEndCommandBuffer" fp_v1_0.end_command_buffer(commands: vk::CommandBuffer) [Recording];
        b"vkQueueSubmit2" fp_v1_3.queue_submit2(
            queue: vk::Queue, submits: u32, info: *const vk::SubmitInfo2, fence: vk::Fence
        ) [Recording Loss];
        b"vkWaitSemaphores" fp_v1_2.wait_semaphores(
            device: vk::Device, info: *const vk::SemaphoreWaitInfo, timeout: u64
        ) [Loss];
        b"vkGetSemaphoreCounterValue" fp_v1_2.get_semaphore_counter_value(
            device: vk::Device, semaphore: vk::Semaphore, value: *mut u64
        ) [Loss];
    }
    destroy {
        b"vkDestroyBuffer" destroy_buffer(vk::Buffer) "buffer";
        b"vkFreeMemory" free_memory(vk::DeviceMemory) "memory";
        b"vkDestroyCommandPool" destroy_command_pool(vk::CommandPool) "command pool";
        b"vkDestroySemaphore" destroy_semaphore(vk::Semaphore) "semaphore";
        b"vkDestroyPipelineLayout" destroy_pipeline_layout(vk::PipelineLayout) "pipeline layout";
        b"vkDestroyPipelineCache" destroy_pipeline_cache(vk::PipelineCache) "pipeline cache";
        b"vkDestroyShaderModule" destroy_shader_module(vk::ShaderModule) "shader module";
        b"vkDestroyPipeline" destroy_pipeline(vk::Pipeline) "pipeline";
    }
}

/// `real` itself, unless this thread has an [`Injector`].
pub fn intercepted(instance: &ash::Instance, real: ash::Device) -> ash::Device {
    if !INTERCEPTING.get() {
        return real;
    }
    let handle = real.handle();
    with_state(|state| state.real = Some(real));
    // SAFETY: the device is this instance's, and each replacement has the signature of the function that it replaces.
    unsafe {
        let own = |name: &CStr| instance.get_device_proc_addr(handle, name.as_ptr()).map(|own| own as *const c_void);
        ash::Device::load_with(|name| replacement(name).or_else(|| own(name)).unwrap_or(std::ptr::null()), handle)
    }
}
