//! Declarations for the extensions that are newer than `ash`, from the Vulkan 1.4 registry.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use ash::vk;

pub const COOPERATIVE_MATRIX_2: &CStr = c"VK_NV_cooperative_matrix2";
pub const BFLOAT16: &CStr = c"VK_KHR_shader_bfloat16";
pub const MIXED_DOT: &CStr = c"VK_VALVE_shader_mixed_float_dot_product";
pub const COMPONENT_BFLOAT16: vk::ComponentTypeKHR = vk::ComponentTypeKHR::from_raw(1_000_141_000);

macro_rules! structure {
    ($name:ident = $kind:literal $(extends $($base:ident),+)? { $($field:ident: $type:ty),+ $(,)? }) => {
        #[repr(C)]
        #[derive(Clone, Copy)]
        pub struct $name {
            s_type: vk::StructureType,
            p_next: *mut c_void,
            $(pub $field: $type),+
        }

        // SAFETY: it starts with this type and a pointer to the next.
        unsafe impl vk::TaggedStructure for $name {
            const STRUCTURE_TYPE: vk::StructureType = vk::StructureType::from_raw($kind);
        }

        impl Default for $name {
            fn default() -> Self {
                Self { s_type: vk::StructureType::from_raw($kind), p_next: null_mut(), $($field: Default::default()),+ }
            }
        }

        $($(
            // SAFETY: the layout is the registry's, which lets this structure extend that one.
            unsafe impl vk::$base for $name {}
        )+)?
    };
}

structure!(MixedDotFeatures = 1_000_673_000 extends ExtendsPhysicalDeviceFeatures2 {
    float16_with_float32_sum: vk::Bool32,
    of_other_types: [vk::Bool32; 3],
});

structure!(Bfloat16Features = 1_000_141_000 extends ExtendsPhysicalDeviceFeatures2 {
    bfloat16_type: vk::Bool32,
    dot_product: vk::Bool32,
    cooperative_matrix: vk::Bool32,
});

structure!(Matrix2Features = 1_000_593_000 extends ExtendsPhysicalDeviceFeatures2 {
    // Workgroup scope, flexible dimensions, reductions, conversions, per-element operations, tensor addressing
    // and block loads. The tier takes all of them.
    each: [vk::Bool32; 7],
});

structure!(FlexibleDimensions = 1_000_593_001 {
    granularity: [u32; 3],
    types: [vk::ComponentTypeKHR; 4],
    saturating: vk::Bool32,
    scope: vk::ScopeKHR,
    workgroup_invocations: u32,
});

pub const GET_FLEXIBLE_DIMENSIONS: &CStr = c"vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV";
pub type GetFlexibleDimensions =
    unsafe extern "system" fn(vk::PhysicalDevice, *mut u32, *mut FlexibleDimensions) -> vk::Result;
