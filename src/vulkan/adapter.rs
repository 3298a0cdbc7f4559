//! The physical devices: which there are, which can be used, and what each offers.

use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex};

use ash::vk;

use super::extensions::{self as ext, Bfloat16Features, FlexibleDimensions, Matrix2Features, MixedDotFeatures};
use super::instance::{self, INSTALL_HINT, Instance, LIFETIMES, offers};
use super::{Capabilities, DeviceInfo, DeviceKind, Limits, MatrixShape, QueuePlan, Tier, WgslLimits};
use crate::{Error, Result};

/// The PCI vendor id of Apple's own GPUs.
const APPLE: u32 = 0x106b;

#[derive(Clone)]
pub struct Adapter {
    pub(super) instance: Arc<Instance>,
    pub(super) raw: vk::PhysicalDevice,
    pub queues: QueuePlan,
    /// Without it, vulkern makes a logical device of its own.
    pub foreign: Option<Foreign>,
    pub capabilities: Capabilities,
}

/// What keeps an application's object alive.
pub type Owner = Arc<dyn Send + Sync>;

/// An application's logical device.
#[derive(Clone)]
pub struct Foreign {
    pub raw: ash::Device,
    /// Those of all its queues.
    pub families: Vec<u32>,
    pub queue_lock: Arc<Mutex<()>>,
    pub _owner: Option<Owner>,
}

/// Everything that is asked of a device in one query.
#[derive(Default)]
struct Offer {
    core: vk::PhysicalDeviceProperties,
    v11: vk::PhysicalDeviceVulkan11Properties<'static>,
    v12: vk::PhysicalDeviceVulkan12Properties<'static>,
    v13: vk::PhysicalDeviceVulkan13Properties<'static>,
    nvidia: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV<'static>,
    amd: vk::PhysicalDeviceShaderCoreProperties2AMD<'static>,
    features10: vk::PhysicalDeviceFeatures,
    features11: vk::PhysicalDeviceVulkan11Features<'static>,
    features12: vk::PhysicalDeviceVulkan12Features<'static>,
    features13: vk::PhysicalDeviceVulkan13Features<'static>,
    matrix: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static>,
    matrix2: Matrix2Features,
    bfloat16: Bfloat16Features,
    mixed_dot: MixedDotFeatures,
}

/// Every device in Vulkan's order: what it offers, or its name and what it lacks.
pub fn survey() -> Result<Vec<Result<DeviceInfo, String>>> {
    let instance = Instance::shared()?;
    let _lock = LIFETIMES.lock();
    let describe = |(index, (raw, core)): (usize, (_, vk::PhysicalDeviceProperties))| {
        let adapter = Adapter::examine(instance, raw, index, core);
        let refusal = |why| format!("{} {why}", text(core.device_name_as_c_str().ok()));
        adapter.map(|adapter| adapter.capabilities.info).map_err(refusal)
    };
    Ok(physical_devices(instance).enumerate().map(describe).collect())
}

fn physical_devices(instance: &Instance) -> impl Iterator<Item = (vk::PhysicalDevice, vk::PhysicalDeviceProperties)> {
    // SAFETY: the instance is alive. The loader fails this call when no driver has a device.
    let devices = unsafe { instance.raw.enumerate_physical_devices() }.unwrap_or_default();
    // SAFETY: `raw` is a device of this instance.
    devices.into_iter().map(|raw| (raw, unsafe { instance.raw.get_physical_device_properties(raw) }))
}

impl Adapter {
    /// The best device, or the best of those that `wanted` names by index or by a part of their name.
    /// `turn` picks among equals.
    pub fn choose(wanted: Option<&str>, turn: usize) -> Result<Self> {
        let instance = Instance::shared()?;
        let _lock = LIFETIMES.lock();
        let (mut usable, mut refusals) = (Vec::new(), Vec::new());
        for (index, (raw, core)) in physical_devices(instance).enumerate() {
            let name = text(core.device_name_as_c_str().ok());
            let matches = |wanted: &str| match wanted.parse::<usize>() {
                Ok(wanted) => wanted == index,
                Err(_) => name.to_lowercase().contains(&wanted.to_lowercase()),
            };
            let adapter = match wanted {
                Some(wanted) if !matches(wanted) => Err(format!("is not the device asked for, {wanted:?}")),
                _ => Self::examine(instance, raw, index, core),
            };
            match adapter {
                Ok(adapter) => usable.push(adapter),
                Err(why) => refusals.push(format!("device {index} ({name}) {why}")),
            }
        }
        let rank = |adapter: &Self| {
            let info = &adapter.capabilities.info;
            (info.kind, std::cmp::Reverse(info.tiers.len()))
        };
        among_best(usable, rank, turn).ok_or_else(|| match refusals.is_empty() {
            true => Error::NoDevice { reason: format!("no driver has a device. {INSTALL_HINT}") },
            false => Error::NoDevice { reason: refusals.join("; ") },
        })
    }

    /// One device of an application's instance, which has Vulkan 1.3.
    pub fn of(instance: Instance, raw: vk::PhysicalDevice) -> Result<Self> {
        let instance = Arc::new(instance);
        let found = physical_devices(&instance).enumerate().find(|(_, (own, _))| *own == raw);
        let (index, (_, core)) =
            found.ok_or_else(|| Error::NoDevice { reason: "the instance has no such device".into() })?;
        let name = text(core.device_name_as_c_str().ok());
        Self::examine(&instance, raw, index, core).map_err(|why| Error::NoDevice { reason: format!("{name} {why}") })
    }

    pub fn families(&self) -> Vec<vk::QueueFamilyProperties> {
        // SAFETY: it is a device of this instance.
        unsafe { self.instance.raw.get_physical_device_queue_family_properties(self.raw) }
    }

    /// Takes other queues, which the device has.
    pub fn use_queues(&mut self, queues: QueuePlan) {
        let bits = self.families()[queues.main.family as usize].timestamp_valid_bits;
        let clock = self.capabilities.clock.filter(|_| bits > 0);
        self.capabilities.clock = clock.map(|(period, _)| (period, u64::MAX >> (64 - bits)));
        self.queues = queues;
    }

    fn examine(
        instance: &Arc<Instance>,
        raw: vk::PhysicalDevice,
        index: usize,
        core: vk::PhysicalDeviceProperties,
    ) -> Result<Self, String> {
        if core.api_version < vk::API_VERSION_1_3 {
            return Err(format!("has Vulkan 1.{}, not 1.3", vk::api_version_minor(core.api_version)));
        }
        // SAFETY: `raw` is a device of this instance.
        let (extensions, families) = unsafe {
            let extensions = instance.raw.enumerate_device_extension_properties(raw).unwrap_or_default();
            (instance::names(&extensions), instance.raw.get_physical_device_queue_family_properties(raw))
        };
        let offer = Offer::query(instance, raw, core, &extensions);
        let required = [
            ("bufferDeviceAddress", offer.features12.buffer_device_address),
            ("storageBuffer8BitAccess", offer.features12.storage_buffer8_bit_access),
            ("storageBuffer16BitAccess", offer.features11.storage_buffer16_bit_access),
        ];
        if let Some((name, _)) = required.iter().find(|(_, has)| *has == vk::FALSE) {
            return Err(format!("lacks the feature {name}"));
        }
        let queues = QueuePlan::choose(&families, None).ok_or("has no compute queue")?;
        let capabilities = offer.capabilities(index, &families[queues.main.family as usize], extensions);
        let mut adapter = Self { instance: instance.clone(), raw, queues, foreign: None, capabilities };
        adapter.add_matrix_tiers(&offer);
        adapter.capabilities.info.retain_tiers(|_| true);
        Ok(adapter)
    }

    fn add_matrix_tiers(&mut self, offer: &Offer) {
        let features = &offer.features12;
        if [offer.matrix.cooperative_matrix, features.shader_float16, features.vulkan_memory_model_device_scope]
            != [vk::TRUE; 3]
        {
            return;
        }
        let functions = ash::khr::cooperative_matrix::Instance::new(&self.instance.entry, &self.instance.raw);
        // SAFETY: the device has the extension.
        let listed =
            unsafe { functions.get_physical_device_cooperative_matrix_properties(self.raw) }.unwrap_or_default();
        let shapes = |operands| {
            let fits = move |p: &&vk::CooperativeMatrixPropertiesKHR| {
                [p.a_type, p.b_type, p.c_type, p.result_type] == with_f32_sums(operands)
                    && p.scope == vk::ScopeKHR::SUBGROUP
                    && [p.m_size, p.n_size, p.k_size].iter().all(|size| matches!(size, 8 | 16))
            };
            listed.iter().filter(fits).map(|p| MatrixShape { m: p.m_size, n: p.n_size, k: p.k_size })
        };
        let Some(shape) = shapes(vk::ComponentTypeKHR::FLOAT16).max_by_key(|s| s.m * s.n * s.k) else { return };
        let bfloat16 = [offer.bfloat16.bfloat16_type, offer.bfloat16.cooperative_matrix, offer.features10.shader_int16]
            == [vk::TRUE; 3]
            && shapes(ext::COMPONENT_BFLOAT16).any(|other| other == shape);

        let flexible = if offer.matrix2.each == [vk::TRUE; 7] { self.flexible_dimensions() } else { Vec::new() };
        // The workgroup sizes and granularities that the tier's tile tables rely on.
        let spans_workgroups = |operands| {
            [(128, [32, 16, 16]), (256, [32, 32, 16])].iter().all(|(invocations, steps)| {
                flexible.iter().any(|p| {
                    (p.types, p.scope) == (with_f32_sums(operands), vk::ScopeKHR::WORKGROUP)
                        && p.workgroup_invocations == *invocations
                        && p.granularity.iter().zip(steps).all(|(granularity, step)| granularity <= step)
                })
            })
        };
        let matrix2 =
            spans_workgroups(vk::ComponentTypeKHR::FLOAT16) && (!bfloat16 || spans_workgroups(ext::COMPONENT_BFLOAT16));

        self.capabilities.matrix = shape;
        self.capabilities.f16_sums = listed.iter().any(|p| {
            [p.a_type, p.b_type, p.c_type, p.result_type] == [vk::ComponentTypeKHR::FLOAT16; 4]
                && (p.scope, p.m_size, p.n_size, p.k_size) == (vk::ScopeKHR::SUBGROUP, shape.m, shape.n, shape.k)
        });
        let tiers = &mut self.capabilities.info.tiers;
        tiers.push(Tier::CooperativeMatrix);
        tiers.extend(matrix2.then_some(Tier::CooperativeMatrix2));
        tiers.extend(bfloat16.then_some(Tier::Bfloat16));
    }

    fn flexible_dimensions(&self) -> Vec<FlexibleDimensions> {
        let Instance { entry, raw } = &*self.instance;
        let name = ext::GET_FLEXIBLE_DIMENSIONS;
        // SAFETY: the device has the extension, the registry gives the function this type, and it fills at most
        // `count` entries.
        unsafe {
            let Some(function) = entry.get_instance_proc_addr(raw.handle(), name.as_ptr()) else { return Vec::new() };
            let get = std::mem::transmute::<unsafe extern "system" fn(), ext::GetFlexibleDimensions>(function);
            let mut count = 0;
            let _ = get(self.raw, &mut count, std::ptr::null_mut());
            let mut listed = vec![FlexibleDimensions::default(); count as usize];
            let _ = get(self.raw, &mut count, listed.as_mut_ptr());
            listed
        }
    }
}

fn with_f32_sums(operands: vk::ComponentTypeKHR) -> [vk::ComponentTypeKHR; 4] {
    [operands, operands, vk::ComponentTypeKHR::FLOAT32, vk::ComponentTypeKHR::FLOAT32]
}

fn text(name: Option<&CStr>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

impl Offer {
    fn query(
        instance: &Instance,
        raw: vk::PhysicalDevice,
        core: vk::PhysicalDeviceProperties,
        has: &[CString],
    ) -> Self {
        let mut offer = Self { core, ..Self::default() };
        let mut properties = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut offer.v11)
            .push_next(&mut offer.v12)
            .push_next(&mut offer.v13);
        if offers(has, ash::nv::shader_sm_builtins::NAME) {
            properties = properties.push_next(&mut offer.nvidia);
        }
        if offers(has, ash::amd::shader_core_properties2::NAME) {
            properties = properties.push_next(&mut offer.amd);
        }
        let mut features = vk::PhysicalDeviceFeatures2::default()
            .push_next(&mut offer.features11)
            .push_next(&mut offer.features12)
            .push_next(&mut offer.features13);
        if offers(has, ash::khr::cooperative_matrix::NAME) {
            features = features.push_next(&mut offer.matrix);
        }
        if offers(has, ext::COOPERATIVE_MATRIX_2) {
            features = features.push_next(&mut offer.matrix2);
        }
        if offers(has, ext::BFLOAT16) {
            features = features.push_next(&mut offer.bfloat16);
        }
        if offers(has, ext::MIXED_DOT) {
            features = features.push_next(&mut offer.mixed_dot);
        }
        // SAFETY: the chains hold only structures of Vulkan 1.3 and of extensions that the device has.
        unsafe {
            instance.raw.get_physical_device_properties2(raw, &mut properties);
            instance.raw.get_physical_device_features2(raw, &mut features);
        }
        offer.features10 = features.features;
        offer
    }

    fn capabilities(&self, index: usize, queues: &vk::QueueFamilyProperties, extensions: Vec<CString>) -> Capabilities {
        let Self { core, v11, v12, v13, .. } = self;
        let kind = match core.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => DeviceKind::Discrete,
            vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceKind::Integrated,
            vk::PhysicalDeviceType::CPU => DeviceKind::Software,
            _ => DeviceKind::Other,
        };
        let pins_subgroup_size = v13.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
        let subgroup_size = v11.subgroup_size;
        // MoltenVK reports a range and cannot pin a size, but every GPU of Apple's own runs 32 lanes.
        let is_always_32 = v12.driver_id == vk::DriverId::MOLTENVK && core.vendor_id == APPLE && subgroup_size == 32;
        let invocations =
            core.limits.max_compute_work_group_invocations.min(core.limits.max_compute_work_group_size[0]);
        type Has = vk::SubgroupFeatureFlags;
        let subgroups =
            v11.subgroup_supported_operations.contains(Has::ARITHMETIC | Has::BALLOT | Has::SHUFFLE | Has::VOTE)
                && [self.features13.subgroup_size_control, self.features13.compute_full_subgroups] == [vk::TRUE; 2]
                && (4..=128).contains(&subgroup_size)
                && match pins_subgroup_size {
                    true => v13.max_compute_workgroup_subgroups >= 128 / subgroup_size,
                    false => v13.min_subgroup_size == v13.max_subgroup_size || is_always_32,
                };
        let dot = v13.integer_dot_product4x8_bit_packed_signed_accelerated == vk::TRUE;
        let half_dot = [self.mixed_dot.float16_with_float32_sum, self.features12.shader_float16] == [vk::TRUE; 2];
        let tiers = [(Tier::Subgroup, subgroups), (Tier::IntegerDot, dot), (Tier::HalfDot, half_dot)];

        let limits = Limits {
            invocations,
            shared_bytes: core.limits.max_compute_shared_memory_size,
            groups: core.limits.max_compute_work_group_count[0],
            // Drivers may compute an element's offset in 32 bits.
            tensor_bytes: v11.max_memory_allocation_size.min(v13.max_buffer_size).min(u32::MAX.into()) / 256 * 256,
            // SPIR-V reads an array index as signed.
            kernel_elements: i32::MAX as u32,
            // The tuning sets it.
            work: u64::MAX,
        };
        let name = text(core.device_name_as_c_str().ok());
        let driver = format!("{} {}", text(v12.driver_name_as_c_str().ok()), text(v12.driver_info_as_c_str().ok()));
        let tiers = tiers.iter().filter(|(_, has)| *has).map(|(tier, _)| *tier).collect();
        let bits = queues.timestamp_valid_bits;
        let uuid = u128::from_be_bytes(core.pipeline_cache_uuid);
        let lavapipe = v12.driver_id == vk::DriverId::MESA_LLVMPIPE;
        // Mesa 22.3 has the cap and 26.2 does not. The versions between are presumed to have it.
        let loop_cap = lavapipe && core.driver_version < vk::make_api_version(0, 26, 2, 0);
        let mut capabilities = Capabilities {
            info: DeviceInfo::untuned(index, name, driver, kind, tiers, limits),
            vendor: core.vendor_id,
            model: core.device_id,
            extensions,
            mixed_sign_dot: v13.integer_dot_product4x8_bit_packed_mixed_signedness_accelerated == vk::TRUE,
            device_scope: self.features12.vulkan_memory_model_device_scope == vk::TRUE,
            preserves_specials: v12.shader_signed_zero_inf_nan_preserve_float32 == vk::TRUE,
            packs_halves_exactly: false,
            statistics: false,
            #[cfg(test)]
            broken_tier: None,
            matrix: MatrixShape::default(),
            f16_sums: false,
            multiprocessors: match (self.nvidia.shader_sm_count.max(self.amd.active_compute_unit_count), kind) {
                (0, DeviceKind::Discrete) => 32,
                (0, DeviceKind::Software) => 2,
                (0, _) => 8,
                (count, _) => count as usize,
            },
            subgroup_sizes: match pins_subgroup_size {
                true => v13.min_subgroup_size..=v13.max_subgroup_size,
                false => subgroup_size..=subgroup_size,
            },
            most_subgroups: pins_subgroup_size.then_some(v13.max_compute_workgroup_subgroups),
            loop_cap,
            slow_to_unroll: lavapipe && !loop_cap,
            clock: (bits > 0).then(|| (core.limits.timestamp_period.into(), u64::MAX >> (64 - bits))),
            cache_key: format!("{:x}-{:x}-{uuid:032x}", core.vendor_id, core.device_id),
            wgsl: WgslLimits {
                bindings: core.limits.max_per_stage_descriptor_storage_buffers,
                binding_bytes: core.limits.max_storage_buffer_range,
                binding_alignment: core.limits.min_storage_buffer_offset_alignment.max(16),
                workgroup: core.limits.max_compute_work_group_size,
                groups: core.limits.max_compute_work_group_count,
                float16: [self.features12.shader_float16, self.features11.uniform_and_storage_buffer16_bit_access]
                    == [vk::TRUE; 2],
            },
        };
        capabilities.set_subgroup_size(subgroup_size);
        capabilities
    }
}

fn among_best<T, K: Ord>(mut all: Vec<T>, rank: impl Fn(&T) -> K, turn: usize) -> Option<T> {
    let best = all.iter().map(&rank).min()?;
    all.retain(|one| rank(one) == best);
    Some(all.swap_remove(turn % all.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_take_turns_on_the_best_devices() {
        use DeviceKind::{Discrete, Software};
        let pick = |turn| among_best(vec![(Software, 0), (Discrete, 1), (Discrete, 2)], |one| one.0, turn).unwrap().1;
        assert_eq!([0, 1, 2].map(pick), [1, 2, 1]);
    }
}
