//! Pipelines that take their buffers through a descriptor set, as those from WGSL do.

use std::ffi::CStr;
use std::sync::Arc;

use ash::vk;

use super::{Buffer, CommandBuffer, Gpu, Pipeline, PipelineCache, failed};
use crate::Result;

const KIND: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;
const POOL_SETS: u32 = 64;
const POOL_BUFFERS: u32 = 8 * POOL_SETS;

/// A pipeline whose set 0 has storage buffers at the bindings from 0 on.
pub struct DescriptorPipeline {
    pipeline: Pipeline,
    layouts: Layouts,
}

struct Layouts {
    gpu: Arc<Gpu>,
    buffers: u32,
    set: vk::DescriptorSetLayout,
    whole: vk::PipelineLayout,
}

impl DescriptorPipeline {
    pub fn new(cache: &PipelineCache, spirv: &[u32], entry_point: &CStr, buffers: u32) -> Result<Self> {
        let device = &cache.gpu.raw;
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(KIND).descriptor_count(1);
        let bindings: Vec<_> =
            (0..buffers).map(|at| binding.binding(at).stage_flags(vk::ShaderStageFlags::COMPUTE)).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: the description is complete and outlives the call.
        let set = unsafe { device.create_descriptor_set_layout(&info, None) }
            .map_err(failed("vkCreateDescriptorSetLayout"))?;
        let mut layouts = Layouts { gpu: cache.gpu.clone(), buffers, set, whole: vk::PipelineLayout::null() };
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(std::slice::from_ref(&set));
        // SAFETY: as above.
        layouts.whole =
            unsafe { device.create_pipeline_layout(&info, None) }.map_err(failed("vkCreatePipelineLayout"))?;
        Ok(Self { pipeline: cache.create(spirv, entry_point, layouts.whole, &[], None)?, layouts })
    }
}

impl Drop for Layouts {
    fn drop(&mut self) {
        // SAFETY: they live as long as their pipeline, which by the module's contract no submission still uses.
        unsafe {
            self.gpu.raw.destroy_pipeline_layout(self.whole, None);
            self.gpu.raw.destroy_descriptor_set_layout(self.set, None);
        }
    }
}

/// The descriptor sets of one submission, which must have finished before they are dropped.
#[derive(Default)]
pub struct DescriptorPools(Vec<Pool>);

struct Pool {
    gpu: Arc<Gpu>,
    raw: vk::DescriptorPool,
    sets_left: u32,
    buffers_left: u32,
}

impl DescriptorPools {
    fn allocate(&mut self, layouts: &Layouts) -> Result<vk::DescriptorSet> {
        let Layouts { gpu, buffers, set, .. } = layouts;
        if self.0.last().is_none_or(|pool| pool.sets_left == 0 || pool.buffers_left < *buffers) {
            let sizes = [vk::DescriptorPoolSize { ty: KIND, descriptor_count: POOL_BUFFERS.max(*buffers) }];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(POOL_SETS).pool_sizes(&sizes);
            // SAFETY: the description is complete and outlives the call.
            let raw =
                unsafe { gpu.raw.create_descriptor_pool(&info, None) }.map_err(failed("vkCreateDescriptorPool"))?;
            self.0.push(Pool { gpu: gpu.clone(), raw, sets_left: POOL_SETS, buffers_left: sizes[0].descriptor_count });
        }
        let pool = self.0.last_mut().expect("one was just made if there was none");
        pool.sets_left -= 1;
        pool.buffers_left -= buffers;
        let info =
            vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool.raw).set_layouts(std::slice::from_ref(set));
        // SAFETY: the pool has room, and `&mut self` synchronises it.
        Ok(unsafe { gpu.raw.allocate_descriptor_sets(&info) }.map_err(failed("vkAllocateDescriptorSets"))?[0])
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: no submission still uses its sets.
        unsafe { self.gpu.raw.destroy_descriptor_pool(self.raw, None) }
    }
}

impl CommandBuffer {
    /// Each of `buffers` comes with an offset and a size. Those and `groups` are within the device's limits.
    pub fn dispatch_with_descriptors(
        &mut self,
        DescriptorPipeline { pipeline, layouts }: &DescriptorPipeline,
        pools: &mut DescriptorPools,
        buffers: &[(&Buffer, u64, u64)],
        [x, y, z]: [u32; 3],
    ) -> Result<()> {
        assert_eq!(buffers.len(), layouts.buffers as usize);
        let set = pools.allocate(layouts)?;
        let describe = |&(buffer, offset, range): &(&Buffer, u64, u64)| {
            assert!(range > 0 && offset + range <= buffer.bytes);
            [vk::DescriptorBufferInfo { buffer: buffer.raw, offset, range }]
        };
        let infos: Vec<_> = buffers.iter().map(describe).collect();
        let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(KIND);
        let writes: Vec<_> = infos.iter().zip(0..).map(|(info, at)| write.dst_binding(at).buffer_info(info)).collect();
        let device = &self.gpu.raw;
        let point = vk::PipelineBindPoint::COMPUTE;
        self.bound = pipeline.raw;
        // SAFETY: the buffer is recording, the set is new and of the pipeline's layout, and the ranges were checked.
        unsafe {
            device.update_descriptor_sets(&writes, &[]);
            device.cmd_bind_pipeline(self.raw, point, pipeline.raw);
            device.cmd_bind_descriptor_sets(self.raw, point, layouts.whole, 0, &[set], &[]);
            device.cmd_dispatch(self.raw, x, y, z);
        }
        Ok(())
    }
}
