//! Command buffers, and the timestamp queries that they write.

use std::sync::Arc;

use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};

use super::{Buffer, Gpu, Lane, PUSH_BYTES, Pipeline, failed};
use crate::Result;

/// Each has a pool of its own, so `&mut self` is all the synchronisation that Vulkan asks for.
pub struct CommandBuffer {
    pub(super) gpu: Arc<Gpu>,
    pool: vk::CommandPool,
    pub(super) raw: vk::CommandBuffer,
    pub(super) bound: vk::Pipeline,
    lane: Lane,
}

impl CommandBuffer {
    /// On a side lane it takes only copies.
    pub fn new(gpu: &Arc<Gpu>, lane: Lane) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.family(lane));
        // SAFETY: the family is the device's.
        let pool = unsafe { gpu.raw.create_command_pool(&info, None) }.map_err(failed("vkCreateCommandPool"))?;
        let mut commands =
            Self { gpu: gpu.clone(), pool, raw: vk::CommandBuffer::null(), bound: vk::Pipeline::null(), lane };
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        // SAFETY: nothing else has the pool.
        commands.raw =
            unsafe { gpu.raw.allocate_command_buffers(&info) }.map_err(failed("vkAllocateCommandBuffers"))?[0];
        Ok(commands)
    }

    /// Starts afresh. A `replayed` buffer may be in flight several times at once.
    pub fn begin(&mut self, replayed: bool) -> Result<()> {
        type Use = vk::CommandBufferUsageFlags;
        let info = vk::CommandBufferBeginInfo::default().flags(if replayed {
            Use::SIMULTANEOUS_USE
        } else {
            Use::ONE_TIME_SUBMIT
        });
        self.bound = vk::Pipeline::null();
        // SAFETY: by the module's contract the buffer is not in flight.
        unsafe {
            self.gpu.raw.reset_command_pool(self.pool, Default::default()).map_err(failed("vkResetCommandPool"))?;
            self.gpu.raw.begin_command_buffer(self.raw, &info).map_err(failed("vkBeginCommandBuffer"))
        }
    }

    /// Ends with a barrier, so that later submissions and the host see all that this one wrote.
    pub fn end(&mut self) -> Result<()> {
        self.barrier_before(Stage::HOST, Access::HOST_READ);
        // SAFETY: the buffer is recording.
        unsafe { self.gpu.raw.end_command_buffer(self.raw) }.map_err(failed("vkEndCommandBuffer"))
    }

    /// Orders all earlier commands before all later ones.
    pub fn barrier(&mut self) {
        self.barrier_before(Stage::NONE, Access::NONE);
    }

    fn barrier_before(&mut self, stage: Stage, access: Access) {
        let (mut stages, mut writes, mut reads) = (Stage::ALL_TRANSFER, Access::TRANSFER_WRITE, Access::TRANSFER_READ);
        if self.lane == Lane::Main {
            stages |= Stage::COMPUTE_SHADER;
            writes |= Access::SHADER_STORAGE_WRITE;
            reads |= Access::SHADER_STORAGE_READ;
        }
        let barriers = [vk::MemoryBarrier2::default()
            .src_stage_mask(stages)
            .src_access_mask(writes)
            .dst_stage_mask(stages | stage)
            .dst_access_mask(writes | reads | access)];
        // SAFETY: the buffer is recording.
        unsafe {
            self.gpu.raw.cmd_pipeline_barrier2(self.raw, &vk::DependencyInfo::default().memory_barriers(&barriers))
        }
    }

    pub fn dispatch(&mut self, pipeline: &Pipeline, push: &[u32], groups: u32) {
        assert!(4 * push.len() <= PUSH_BYTES);
        let device = &self.gpu.raw;
        // SAFETY: the buffer is recording, every pipeline has this layout, and the arguments meet the contract.
        unsafe {
            if std::mem::replace(&mut self.bound, pipeline.raw) != pipeline.raw {
                device.cmd_bind_pipeline(self.raw, vk::PipelineBindPoint::COMPUTE, pipeline.raw);
            }
            device.cmd_push_constants(
                self.raw,
                self.gpu.layout,
                vk::ShaderStageFlags::COMPUTE,
                0,
                bytemuck::cast_slice(push),
            );
            device.cmd_dispatch(self.raw, groups, 1, 1);
        }
    }

    /// Each end is a buffer and an offset.
    pub fn copy(&mut self, from: (&Buffer, u64), to: (&Buffer, u64), size: u64) {
        assert!(size > 0 && from.1 + size <= from.0.bytes && to.1 + size <= to.0.bytes);
        let region = vk::BufferCopy { src_offset: from.1, dst_offset: to.1, size };
        // SAFETY: the buffer is recording, and the ranges were just checked.
        unsafe { self.gpu.raw.cmd_copy_buffer(self.raw, from.0.raw, to.0.raw, &[region]) }
    }

    pub fn fill(&mut self, buffer: &Buffer, offset: u64, size: u64, word: u32) {
        assert!(size > 0 && (offset | size).is_multiple_of(4) && offset + size <= buffer.bytes);
        // SAFETY: the buffer is recording, and the range was just checked.
        unsafe { self.gpu.raw.cmd_fill_buffer(self.raw, buffer.raw, offset, size, word) }
    }

    /// Makes `count` queries, reset at this point of the buffer.
    pub fn timestamps(&mut self, count: u32) -> Result<Timestamps> {
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(count);
        // SAFETY: the buffer is recording, and the range is the whole of the new pool.
        unsafe {
            let raw = self.gpu.raw.create_query_pool(&info, None).map_err(failed("vkCreateQueryPool"))?;
            self.gpu.raw.cmd_reset_query_pool(self.raw, raw, 0, count);
            Ok(Timestamps { gpu: self.gpu.clone(), raw, count, written: 0 })
        }
    }

    /// Writes the next timestamp once all earlier commands have finished.
    pub fn stamp(&mut self, timestamps: &mut Timestamps) {
        assert!(timestamps.written < timestamps.count);
        // SAFETY: the buffer is recording, and the query was reset and not yet used.
        unsafe { self.gpu.raw.cmd_write_timestamp2(self.raw, Stage::ALL_COMMANDS, timestamps.raw, timestamps.written) };
        timestamps.written += 1;
    }
}

impl Drop for CommandBuffer {
    fn drop(&mut self) {
        // SAFETY: by the module's contract the buffer is not in flight.
        unsafe { self.gpu.raw.destroy_command_pool(self.pool, None) }
    }
}

pub struct Timestamps {
    gpu: Arc<Gpu>,
    raw: vk::QueryPool,
    count: u32,
    written: u32,
}

impl Timestamps {
    /// The ticks, once their submission has finished.
    pub fn read(&self) -> Result<Vec<u64>> {
        let mut ticks = vec![0u64; self.written as usize];
        if !ticks.is_empty() {
            let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
            // SAFETY: these queries were written, and `ticks` has room for them.
            unsafe { self.gpu.raw.get_query_pool_results(self.raw, 0, &mut ticks, flags) }
                .map_err(failed("vkGetQueryPoolResults"))?;
        }
        Ok(ticks)
    }
}

impl Drop for Timestamps {
    fn drop(&mut self) {
        // SAFETY: by the module's contract no submission still uses the pool.
        unsafe { self.gpu.raw.destroy_query_pool(self.raw, None) }
    }
}
