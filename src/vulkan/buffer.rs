//! A buffer with its memory and its device address.

use std::sync::Arc;

use ash::vk;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme};
use gpu_allocator::{AllocationError, MemoryLocation};

use super::{Gpu, Usage, failed, memory_types};
use crate::{Error, Result};

/// Enough for any wide access, and for a descriptor on any device.
const ALIGNMENT: u64 = 256;

pub struct Buffer {
    gpu: Arc<Gpu>,
    pub(super) raw: vk::Buffer,
    allocation: Option<Allocation>,
    pub address: u64,
    pub bytes: u64,
}

impl Buffer {
    /// `None` when memory has run out.
    pub fn new(gpu: &Arc<Gpu>, bytes: u64, usage: Usage) -> Result<Option<Self>> {
        type Use = vk::BufferUsageFlags;
        let uses = Use::STORAGE_BUFFER | Use::TRANSFER_SRC | Use::TRANSFER_DST | Use::SHADER_DEVICE_ADDRESS;
        // SAFETY: the description is complete, and the pool never asks for zero bytes.
        let raw = match unsafe { gpu.raw.create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(uses), None) }
        {
            Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY) => return Ok(None),
            other => other.map_err(failed("vkCreateBuffer"))?,
        };
        let mut buffer = Self { gpu: gpu.clone(), raw, allocation: None, address: 0, bytes };
        buffer.allocation = buffer.allocate(usage)?;
        let Some(allocation) = &buffer.allocation else { return Ok(None) };
        // SAFETY: the allocation meets this buffer's requirements and belongs to it alone.
        buffer.address = unsafe {
            gpu.raw
                .bind_buffer_memory(raw, allocation.memory(), allocation.offset())
                .map_err(failed("vkBindBufferMemory"))?;
            gpu.raw.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(raw))
        };
        Ok(Some(buffer))
    }

    fn allocate(&self, usage: Usage) -> Result<Option<Allocation>> {
        // SAFETY: the buffer is this device's.
        let needs = unsafe { self.gpu.raw.get_buffer_memory_requirements(self.raw) };
        let mut allocator = self.gpu.allocator.lock();
        let allocator = allocator.as_mut().ok_or(Error::DeviceLost)?;
        for memory_type in memory_types::candidates(&self.gpu.memory, needs.memory_type_bits, usage) {
            // gpu-allocator takes the first type that fits, whatever its heap, so it is offered only one.
            let requirements = needs.alignment(needs.alignment.max(ALIGNMENT)).memory_type_bits(1 << memory_type);
            match allocator.allocate(&AllocationCreateDesc {
                name: "vulkern",
                requirements,
                location: MemoryLocation::Unknown,
                linear: true,
                allocation_scheme: AllocationScheme::GpuAllocatorManaged,
            }) {
                Ok(allocation) => return Ok(Some(allocation)),
                Err(AllocationError::OutOfMemory) => {}
                Err(error) => return Err(Error::Vulkan { call: "vkAllocateMemory", code: error.to_string() }),
            }
        }
        Ok(None)
    }

    fn mapped(&self, offset: u64, len: usize) -> *mut u8 {
        assert!(offset + len as u64 <= self.bytes);
        let start =
            self.allocation.as_ref().and_then(Allocation::mapped_ptr).expect("only mapped buffers are accessed");
        start.as_ptr().cast::<u8>().wrapping_add(offset as usize)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: `mapped` checks the range, and by the module's contract nothing else touches it.
        unsafe { self.mapped(offset, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) {
        // SAFETY: as in `write`.
        unsafe { self.mapped(offset, bytes.len()).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: by the module's contract no submission still uses the buffer.
        unsafe { self.gpu.raw.destroy_buffer(self.raw, None) };
        if let (Some(allocation), Some(allocator)) = (self.allocation.take(), self.gpu.allocator.lock().as_mut())
            && let Err(error) = allocator.free(allocation)
        {
            log::error!("freeing device memory failed: {error}");
        }
    }
}
