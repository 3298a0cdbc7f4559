//! The features and extensions that vulkern uses, and their places in the description of a new device.
//!
//! Vulkan has most features twice, in a structure of their own and in that of a core version, and a chain may hold only
//! one of the two. So a feature is set, and looked for, in whichever the chain has.

use std::ffi::{CStr, c_char};
use std::mem::offset_of;

use ash::vk::{self, TaggedStructure};

use super::extensions::{self as ext, Bfloat16Features, Matrix2Features, MixedDotFeatures};
use super::{Capabilities, Tier};

#[derive(Clone, Copy)]
struct Place {
    kind: vk::StructureType,
    bytes: usize,
    offset: usize,
}

#[derive(Clone, Copy)]
pub struct Feature {
    pub name: &'static str,
    extension: Option<&'static CStr>,
    own: Place,
    core: Option<Place>,
    /// The neighbouring flags that it stands for.
    count: usize,
}

macro_rules! place {
    ($type:ty, $($field:ident).+) => {
        Place { kind: <$type>::STRUCTURE_TYPE, bytes: size_of::<$type>(), offset: offset_of!($type, $($field).+) }
    };
}

macro_rules! core {
    ($name:literal, $field:ident, $version:ident, $own:ident) => {
        Feature {
            name: $name,
            extension: None,
            own: place!(vk::$own, $field),
            core: Some(place!(vk::$version, $field)),
            count: 1,
        }
    };
}

const fn extension(name: &'static str, extension: &'static CStr, own: Place) -> Feature {
    Feature { name, extension: Some(extension), own, core: None, count: 1 }
}

#[rustfmt::skip]
mod table {
    use super::*;

    pub const REQUIRED: &[Feature] = &[
        core!("storageBuffer16BitAccess", storage_buffer16_bit_access, PhysicalDeviceVulkan11Features, PhysicalDevice16BitStorageFeatures),
        core!("storageBuffer8BitAccess", storage_buffer8_bit_access, PhysicalDeviceVulkan12Features, PhysicalDevice8BitStorageFeatures),
        core!("bufferDeviceAddress", buffer_device_address, PhysicalDeviceVulkan12Features, PhysicalDeviceBufferDeviceAddressFeatures),
        core!("timelineSemaphore", timeline_semaphore, PhysicalDeviceVulkan12Features, PhysicalDeviceTimelineSemaphoreFeatures),
        core!("synchronization2", synchronization2, PhysicalDeviceVulkan13Features, PhysicalDeviceSynchronization2Features),
        core!("maintenance4", maintenance4, PhysicalDeviceVulkan13Features, PhysicalDeviceMaintenance4Features),
        #[cfg(feature = "wgsl")]
        core!("shaderZeroInitializeWorkgroupMemory", shader_zero_initialize_workgroup_memory, PhysicalDeviceVulkan13Features, PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures),
    ];
    const FLOAT16: Feature = core!("shaderFloat16", shader_float16, PhysicalDeviceVulkan12Features, PhysicalDeviceShaderFloat16Int8Features);
    pub const MEMORY_MODEL: Feature = core!("vulkanMemoryModel", vulkan_memory_model, PhysicalDeviceVulkan12Features, PhysicalDeviceVulkanMemoryModelFeatures);
    pub const DEVICE_SCOPE: Feature = core!("vulkanMemoryModelDeviceScope", vulkan_memory_model_device_scope, PhysicalDeviceVulkan12Features, PhysicalDeviceVulkanMemoryModelFeatures);
    pub const WGSL_FLOAT16: &[Feature] = &[
        FLOAT16,
        core!("uniformAndStorageBuffer16BitAccess", uniform_and_storage_buffer16_bit_access, PhysicalDeviceVulkan11Features, PhysicalDevice16BitStorageFeatures),
    ];
    pub const SUBGROUP: &[Feature] = &[
        core!("subgroupSizeControl", subgroup_size_control, PhysicalDeviceVulkan13Features, PhysicalDeviceSubgroupSizeControlFeatures),
        core!("computeFullSubgroups", compute_full_subgroups, PhysicalDeviceVulkan13Features, PhysicalDeviceSubgroupSizeControlFeatures),
    ];
    pub const INTEGER_DOT: &[Feature] = &[
        core!("shaderIntegerDotProduct", shader_integer_dot_product, PhysicalDeviceVulkan13Features, PhysicalDeviceShaderIntegerDotProductFeatures),
    ];
    pub const HALF_DOT: &[Feature] = &[
        FLOAT16,
        extension("shaderMixedFloatDotProductFloat16AccFloat32", ext::MIXED_DOT, place!(MixedDotFeatures, float16_with_float32_sum)),
    ];
    pub const MATRIX: &[Feature] = &[
        FLOAT16,
        MEMORY_MODEL,
        DEVICE_SCOPE,
        extension("cooperativeMatrix", ash::khr::cooperative_matrix::NAME, place!(vk::PhysicalDeviceCooperativeMatrixFeaturesKHR, cooperative_matrix)),
    ];
    pub const MATRIX2: &[Feature] = &[
        Feature { count: 7, ..extension("all seven of VK_NV_cooperative_matrix2", ext::COOPERATIVE_MATRIX_2, place!(Matrix2Features, each)) },
    ];
    pub const BFLOAT16: &[Feature] = &[
        // The bits of a bf16 are reached through 16-bit integers.
        Feature { name: "shaderInt16", extension: None, own: place!(vk::PhysicalDeviceFeatures2, features.shader_int16), core: None, count: 1 },
        extension("shaderBFloat16Type", ext::BFLOAT16, place!(Bfloat16Features, bfloat16_type)),
        extension("shaderBFloat16CooperativeMatrix", ext::BFLOAT16, place!(Bfloat16Features, cooperative_matrix)),
    ];
    pub const STATISTICS: Feature = extension(
        "pipelineExecutableInfo",
        ash::khr::pipeline_executable_properties::NAME,
        place!(vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR, pipeline_executable_info),
    );
}
use table::*;

fn of_tier(tier: Tier) -> &'static [Feature] {
    match tier {
        Tier::Baseline => REQUIRED,
        Tier::Subgroup => SUBGROUP,
        Tier::IntegerDot => INTEGER_DOT,
        Tier::HalfDot => HALF_DOT,
        Tier::CooperativeMatrix => MATRIX,
        Tier::CooperativeMatrix2 => MATRIX2,
        Tier::Bfloat16 => BFLOAT16,
    }
}

/// Where the features of Vulkan 1.0 start, in the structure that can be chained.
const FEATURES_1_0: usize = offset_of!(vk::PhysicalDeviceFeatures2, features);

impl Feature {
    /// Its first flag, if `info` has a structure for it.
    ///
    /// # Safety
    /// The pointers of `info` are valid.
    unsafe fn flag_in(&self, info: &vk::DeviceCreateInfo) -> Option<*mut vk::Bool32> {
        let mut next = info.p_next.cast::<vk::BaseOutStructure>().cast_mut();
        while !next.is_null() {
            // SAFETY: every structure of a chain starts so, and has the layout of its type.
            unsafe {
                if let Some(place) = self.core.iter().chain([&self.own]).find(|place| place.kind == (*next).s_type) {
                    return Some(next.byte_add(place.offset).cast());
                }
                next = (*next).p_next;
            }
        }
        let is_unchained = self.is_of_1_0() && !info.p_enabled_features.is_null();
        is_unchained
            .then(|| info.p_enabled_features.wrapping_byte_add(self.own.offset - FEATURES_1_0).cast_mut().cast())
    }

    fn is_of_1_0(&self) -> bool {
        self.own.kind == vk::StructureType::PHYSICAL_DEVICE_FEATURES_2
    }

    /// # Safety
    /// The pointers of `info` are valid.
    unsafe fn is_enabled_in(&self, info: &vk::DeviceCreateInfo) -> bool {
        // SAFETY: as the caller promises. The structure has `count` flags from there on.
        unsafe {
            self.extension.is_none_or(|name| extensions_of(info).any(|own| CStr::from_ptr(own) == name))
                && self.flag_in(info).is_some_and(|flag| (0..self.count).all(|at| *flag.add(at) == vk::TRUE))
        }
    }
}

/// # Safety
/// The pointers of `info` are valid while the result is in use.
unsafe fn extensions_of(info: &vk::DeviceCreateInfo) -> impl Iterator<Item = *const c_char> + use<> {
    let names = info.pp_enabled_extension_names;
    // SAFETY: as the caller promises.
    (0..info.enabled_extension_count as usize).map(move |at| unsafe { *names.add(at) })
}

/// Lowers `capabilities` to what `info` enables, or names a feature that vulkern cannot do without.
///
/// # Safety
/// The pointers of `info` are valid.
pub unsafe fn keep_enabled(capabilities: &mut Capabilities, info: &vk::DeviceCreateInfo) -> Result<(), &'static str> {
    // SAFETY: as the caller promises.
    let has = |feature: &Feature| unsafe { feature.is_enabled_in(info) };
    // Under the memory model, the atomics that report a fault need the device's scope.
    let scope = has(&MEMORY_MODEL).then_some(&DEVICE_SCOPE);
    if let Some(missing) = REQUIRED.iter().chain(scope).find(|feature| !has(feature)) {
        return Err(missing.name);
    }
    capabilities.info.retain_tiers(|tier| of_tier(tier).iter().all(has));
    capabilities.wgsl.float16 &= WGSL_FLOAT16.iter().all(has);
    capabilities.statistics &= has(&STATISTICS);
    Ok(())
}

/// What some capabilities need, and the memory in which a description then holds it.
pub struct Wanted {
    features: Vec<Feature>,
    /// Vulkan demands that the portability subset is enabled wherever it is offered.
    portability: bool,
    device_scope: bool,
    names: Vec<*const c_char>,
    features_1_0: vk::PhysicalDeviceFeatures,
    structures: Vec<Vec<u64>>,
}

impl Wanted {
    /// No more than that, so that validation shows a kernel that uses more.
    pub fn new(capabilities: &Capabilities) -> Self {
        let of_tiers = capabilities.info.tiers.iter().flat_map(|&tier| of_tier(tier));
        let float16 = WGSL_FLOAT16.iter().filter(|_| capabilities.wgsl_float16());
        let mut features: Vec<_> =
            of_tiers.chain(float16).chain(capabilities.statistics.then_some(&STATISTICS)).copied().collect();
        features.sort_by_key(|feature| feature.name);
        features.dedup_by_key(|feature| feature.name);
        Self {
            features,
            portability: capabilities.offers(ash::khr::portability_subset::NAME),
            device_scope: capabilities.device_scope,
            names: Vec::new(),
            features_1_0: Default::default(),
            structures: Vec::new(),
        }
    }

    pub fn features(&self) -> Vec<&'static str> {
        self.features.iter().map(|feature| feature.name).collect()
    }

    pub fn extensions(&self) -> Vec<&'static CStr> {
        let portability = self.portability.then_some(ash::khr::portability_subset::NAME);
        let mut names: Vec<_> =
            self.features.iter().filter_map(|feature| feature.extension).chain(portability).collect();
        names.sort();
        names.dedup();
        names
    }

    /// # Safety
    /// The pointers of `info` are valid, and the structures of its chain may be written.
    pub unsafe fn add_to<'a>(&'a mut self, mut info: vk::DeviceCreateInfo<'a>) -> vk::DeviceCreateInfo<'a> {
        let extensions = self.extensions();
        self.structures.clear();
        // SAFETY: as the caller promises. A new structure is as large as its type, and zeros are valid in it.
        unsafe {
            self.names = extensions_of(&info).collect();
            for name in extensions {
                if !self.names.iter().any(|&own| CStr::from_ptr(own) == name) {
                    self.names.push(name.as_ptr());
                }
            }
            if let Some(features) = info.p_enabled_features.as_ref() {
                self.features_1_0 = *features;
                info.p_enabled_features = &raw mut self.features_1_0;
            }
            let scope = (self.device_scope && MEMORY_MODEL.is_enabled_in(&info)).then_some(&DEVICE_SCOPE);
            for feature in self.features.iter().chain(scope) {
                if feature.flag_in(&info).is_none() {
                    let mut words = vec![0u64; feature.own.bytes.div_ceil(8)];
                    let structure = words.as_mut_ptr().cast::<vk::BaseOutStructure>();
                    (*structure).s_type = feature.own.kind;
                    (*structure).p_next = std::mem::replace(&mut info.p_next, structure.cast()).cast_mut().cast();
                    self.structures.push(words);
                }
                if let Some(flag) = feature.flag_in(&info) {
                    std::slice::from_raw_parts_mut(flag, feature.count).fill(vk::TRUE);
                }
            }
        }
        info.enabled_extension_names(&self.names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vulkan::Adapter;

    fn with_every_tier() -> Capabilities {
        let mut capabilities = Adapter::choose(None, 0).unwrap().capabilities;
        capabilities.info.tiers = crate::abi::TIER_NAMES.map(|(tier, _)| tier).into();
        capabilities
    }

    #[test]
    fn a_feature_goes_into_the_structure_that_the_chain_has() {
        let mut capabilities = with_every_tier();
        let mut wanted = Wanted::new(&capabilities);
        let mut v12 = vk::PhysicalDeviceVulkan12Features::default();
        let features = vk::PhysicalDeviceFeatures::default().wide_lines(true);
        let names = [c"VK_KHR_swapchain".as_ptr(), ext::BFLOAT16.as_ptr()];
        let own = vk::DeviceCreateInfo::default().enabled_features(&features).enabled_extension_names(&names);
        // SAFETY: all that the description points to is alive.
        unsafe {
            assert_eq!(keep_enabled(&mut capabilities, &own), Err("storageBuffer16BitAccess"));
            let info = wanted.add_to(own.push_next(&mut v12));
            let tiers = capabilities.info.tiers.clone();
            keep_enabled(&mut capabilities, &info).unwrap();
            assert_eq!(capabilities.info.tiers, tiers);
            assert_eq!(extensions_of(&info).filter(|&name| CStr::from_ptr(name) == ext::BFLOAT16).count(), 1);
            assert_eq!([(*info.p_enabled_features).wide_lines, (*info.p_enabled_features).shader_int16], [vk::TRUE; 2]);

            keep_enabled(&mut capabilities, &info.enabled_extension_names(&names)).unwrap();
            assert_eq!(capabilities.info.tiers, [Tier::Baseline, Tier::Subgroup, Tier::IntegerDot]);
        }
        assert_eq!([v12.buffer_device_address, v12.vulkan_memory_model, v12.shader_int8], [1, 1, 0]);
    }

    #[test]
    fn the_portability_subset_is_enabled_exactly_when_offered() {
        let subset = c"VK_KHR_portability_subset";
        let mut capabilities = with_every_tier();
        for offered in [c"VK_KHR_swapchain", subset] {
            capabilities.extensions = vec![offered.into()];
            assert_eq!(Wanted::new(&capabilities).extensions().contains(&subset), offered == subset);
        }
    }
}
