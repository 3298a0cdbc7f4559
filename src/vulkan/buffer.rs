//! A buffer with its memory and its device address.

use std::sync::Arc;

use ash::vk;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme};
use gpu_allocator::{AllocationError, MemoryLocation};

use super::{DeviceKind, Gpu, Owner, Usage, failed, memory_types};
use crate::{Error, Result};

/// Enough for any wide access, and for a descriptor on any device.
const ALIGNMENT: u64 = 256;

/// Tells a buffer from every other that is alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BufferId(vk::Buffer);

impl From<vk::Buffer> for BufferId {
    fn from(raw: vk::Buffer) -> Self {
        Self(raw)
    }
}

pub struct Buffer {
    gpu: Arc<Gpu>,
    pub raw: vk::Buffer,
    allocation: Option<Allocation>,
    /// With one, the buffer is the application's.
    owner: Option<Owner>,
    pub address: u64,
    pub bytes: u64,
}

impl Buffer {
    /// `None` when memory has run out.
    pub fn new(gpu: &Arc<Gpu>, bytes: u64, usage: Usage) -> Result<Option<Self>> {
        type Use = vk::BufferUsageFlags;
        let mut uses = Use::STORAGE_BUFFER | Use::TRANSFER_SRC | Use::TRANSFER_DST | Use::SHADER_DEVICE_ADDRESS;
        if gpu.is_foreign() && usage == Usage::Device {
            uses |= Use::UNIFORM_BUFFER | Use::VERTEX_BUFFER | Use::INDEX_BUFFER | Use::INDIRECT_BUFFER;
        }
        let mut info = vk::BufferCreateInfo::default().size(bytes).usage(uses);
        if gpu.families.len() > 1 {
            info = info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&gpu.families);
        }
        // SAFETY: the description is complete, and the pool never asks for zero bytes.
        let raw = match unsafe { gpu.raw.create_buffer(&info, None) } {
            Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY) => return Ok(None),
            other => other.map_err(failed("vkCreateBuffer"))?,
        };
        let mut buffer = Self { gpu: gpu.clone(), raw, allocation: None, owner: None, address: 0, bytes };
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

    /// # Safety
    /// It is a bound buffer of this device with `bytes` and the usages of a tensor's, and lives as long as `owner`.
    pub unsafe fn foreign(gpu: &Arc<Gpu>, raw: vk::Buffer, bytes: u64, owner: Owner) -> Self {
        // SAFETY: as the caller promises.
        let address = unsafe { gpu.raw.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(raw)) };
        Self { gpu: gpu.clone(), raw, allocation: None, owner: Some(owner), address, bytes }
    }

    /// The bytes by which a new tensor would pass the driver's budget. Some drivers never refuse one, but move memory
    /// to the host, where it is many times slower.
    pub fn over_budget(gpu: &Gpu, bytes: u64) -> u64 {
        let is_unified = gpu.capabilities.info.kind == DeviceKind::Integrated;
        let types = memory_types::candidates(&gpu.memory, !0, Usage::Device, is_unified);
        let room = |free: [i64; _]| types.iter().map(|&at| free[gpu.memory.memory_types[at].heap_index as usize]).max();
        gpu.free_bytes().and_then(room).map_or(0, |room| (bytes as i64 - room).max(0) as u64)
    }

    fn allocate(&self, usage: Usage) -> Result<Option<Allocation>> {
        // SAFETY: the buffer is this device's.
        let needs = unsafe { self.gpu.raw.get_buffer_memory_requirements(self.raw) };
        let mut allocator = self.gpu.allocator.lock();
        let allocator = allocator.as_mut().ok_or(Error::DeviceLost)?;
        let table = &self.gpu.memory;
        let is_unified = self.gpu.capabilities.info.kind == DeviceKind::Integrated;
        let mut candidates = memory_types::candidates(table, needs.memory_type_bits, usage, is_unified);
        if usage == Usage::Device
            && candidates.len() > 1
            && let Some(free) = self.gpu.free_bytes()
        {
            candidates.sort_by_key(|&at| free[table.memory_types[at].heap_index as usize] < needs.size as i64);
        }
        for memory_type in candidates {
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

    /// Whether the host sees what the device has written, as it does where the two share their memory.
    pub fn is_mapped(&self) -> bool {
        let is_coherent = |own: &Allocation| own.memory_properties().contains(vk::MemoryPropertyFlags::HOST_COHERENT);
        self.allocation.as_ref().is_some_and(|own| own.mapped_ptr().is_some() && is_coherent(own))
    }

    /// Copies on the host, to the start of another mapped buffer.
    pub fn copy_to(&self, offset: u64, to: &Self, len: usize) {
        // SAFETY: as in `write`.
        unsafe { self.mapped(offset, len).copy_to(to.mapped(0, len), len) }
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
        if self.owner.is_some() {
            return;
        }
        // SAFETY: by the module's contract no submission still uses the buffer.
        unsafe { self.gpu.raw.destroy_buffer(self.raw, None) };
        if let (Some(allocation), Some(allocator)) = (self.allocation.take(), self.gpu.allocator.lock().as_mut())
            && let Err(error) = allocator.free(allocation)
        {
            log::error!("freeing device memory failed: {error}");
        }
    }
}
