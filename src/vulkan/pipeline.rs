//! Compute pipelines and the driver's cache of them.

use std::ffi::CStr;
use std::sync::Arc;

use ash::vk;

use super::spirv::{function_named, keep_loops, pack_halves_natively, preserve_specials, without_dead_calls};
use super::{Gpu, failed};
use crate::Result;
use crate::abi::RAISE;

pub struct PipelineCache {
    pub(super) gpu: Arc<Gpu>,
    raw: vk::PipelineCache,
}

pub struct Pipeline {
    gpu: Arc<Gpu>,
    pub(super) raw: vk::Pipeline,
    /// Whether its constants leave it a way to raise a fault.
    pub can_fault: bool,
}

impl PipelineCache {
    /// `saved` is empty, or exactly what [`Self::data`] gave on this driver.
    pub fn new(gpu: &Arc<Gpu>, saved: &[u8]) -> Result<Self> {
        let info = vk::PipelineCacheCreateInfo::default().initial_data(saved);
        // SAFETY: the caller has verified the data.
        let raw = unsafe { gpu.raw.create_pipeline_cache(&info, None) }.map_err(failed("vkCreatePipelineCache"))?;
        Ok(Self { gpu: gpu.clone(), raw })
    }

    pub fn data(&self) -> Result<Vec<u8>> {
        // SAFETY: the cache is this device's, and synchronises itself.
        unsafe { self.gpu.raw.get_pipeline_cache_data(self.raw) }.map_err(failed("vkGetPipelineCacheData"))
    }

    /// `constants` are the specialisation constants by id. With a size of `subgroups`, those are full.
    pub fn compile(&self, spirv: &[u8], constants: &[u32], subgroups: Option<u32>) -> Result<Pipeline> {
        let mut words: Vec<u32> = spirv.chunks_exact(4).map(bytemuck::pod_read_unaligned).collect();
        if self.gpu.capabilities.packs_halves_exactly {
            pack_halves_natively(&mut words);
        }
        let mut words = without_dead_calls(&words, constants);
        if self.gpu.capabilities.slow_to_unroll {
            keep_loops(&mut words);
        }
        if self.gpu.capabilities.preserves_specials {
            preserve_specials(&mut words);
        }
        self.create(&words, c"main", self.gpu.layout, constants, subgroups)
    }

    pub(super) fn create(
        &self,
        words: &[u32],
        entry_point: &CStr,
        layout: vk::PipelineLayout,
        constants: &[u32],
        subgroups: Option<u32>,
    ) -> Result<Pipeline> {
        let device = &self.gpu.raw;
        let capabilities = &self.gpu.capabilities;
        // SAFETY: by the module's contract the SPIR-V is valid for this device.
        let module = unsafe { device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(words), None) }
            .map_err(failed("vkCreateShaderModule"))?;

        let entry = |id| vk::SpecializationMapEntry { constant_id: id, offset: 4 * id, size: 4 };
        let entries: Vec<_> = (0..constants.len() as u32).map(entry).collect();
        let specialisation =
            vk::SpecializationInfo::default().map_entries(&entries).data(bytemuck::cast_slice(constants));
        let mut size = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
            .required_subgroup_size(subgroups.unwrap_or_default());
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module)
            .name(entry_point)
            .specialization_info(&specialisation);
        if subgroups.is_some() {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
            if capabilities.most_subgroups.is_some() {
                stage = stage.push_next(&mut size);
            }
        }
        let mut info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
        if capabilities.statistics {
            info = info.flags(vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR);
        }
        // SAFETY: the description outlives the call, and a pipeline does not need its module afterwards.
        let made = unsafe {
            let made = device.create_compute_pipelines(self.raw, &[info], None);
            device.destroy_shader_module(module, None);
            made
        };
        let raw = made.map_err(|(_, code)| failed("vkCreateComputePipelines")(code))?[0];
        Ok(Pipeline {
            gpu: self.gpu.clone(),
            raw,
            can_fault: capabilities.loop_cap || function_named(words, RAISE).is_some(),
        })
    }
}

impl Pipeline {
    /// What the driver's compiler says of it, under the driver's own names.
    pub fn statistics(&self) -> Vec<(String, f64)> {
        if !self.gpu.capabilities.statistics {
            return Vec::new();
        }
        let functions = ash::khr::pipeline_executable_properties::Device::new(&self.gpu.instance.raw, &self.gpu.raw);
        let first = vk::PipelineExecutableInfoKHR::default().pipeline(self.raw);
        // SAFETY: the extension is enabled, and the pipeline was made to keep its statistics.
        let all = unsafe { functions.get_pipeline_executable_statistics(&first) }.unwrap_or_default();
        let named = |one: &vk::PipelineExecutableStatisticKHR| {
            type Format = vk::PipelineExecutableStatisticFormatKHR;
            // SAFETY: the format names the field of the union.
            let value = unsafe {
                match one.format {
                    Format::BOOL32 => one.value.b32.into(),
                    Format::INT64 => one.value.i64 as f64,
                    Format::UINT64 => one.value.u64 as f64,
                    _ => one.value.f64,
                }
            };
            (one.name_as_c_str().unwrap_or_default().to_string_lossy().into_owned(), value)
        };
        all.iter().map(named).collect()
    }
}

impl Drop for PipelineCache {
    fn drop(&mut self) {
        // SAFETY: nothing else refers to the cache.
        unsafe { self.gpu.raw.destroy_pipeline_cache(self.raw, None) }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // SAFETY: by the module's contract no submission still uses the pipeline.
        unsafe { self.gpu.raw.destroy_pipeline(self.raw, None) }
    }
}
