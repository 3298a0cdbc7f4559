//! The GLSL around a kernel's source: extensions, constants, arguments and `main`.
//!
//! The layouts here are the other half of vulkern's `runtime/encode.rs`.

use crate::abi::{self, FIRST_DECLARED_FAULT, RUNTIME_CONSTANTS};
use crate::accessors;
use crate::kernel::{Constant, Kernel, ParamKind, Variant};
use crate::schema::Tier;

/// The whole text of one artifact.
pub fn complete(kernel: &Kernel, variant: &Variant, checked: bool) -> String {
    let mut lines = vec!["#version 460".to_owned()];
    lines.extend(extensions(variant).iter().map(|name| format!("#extension GL_{name} : require")));
    if variant.tier.has_matrices() {
        lines.push("#pragma use_vulkan_memory_model".into());
    }
    lines.push(format!("#line 1 \"header of {}\"", kernel.name));
    lines.extend(abi::glsl());
    lines.extend(defines(kernel, variant, checked));
    lines.extend(constants(kernel));
    lines.extend([include_str!("../glsl/elements.glsl").into(), arguments(kernel)]);
    lines.push(include_str!("../glsl/checks.glsl").into());
    if variant.tier == Tier::HalfDot {
        lines.push(include_str!("../glsl/half_dot.glsl").into());
    }
    if variant.tier == Tier::CooperativeMatrix2 {
        lines.push(include_str!("../glsl/tiles.glsl").into());
    }
    lines.extend(kernel.buffers.iter().enumerate().map(|(at, b)| accessors::generate(at, b, variant, checked)));
    lines.push(variant.source.text.clone());
    lines.push(format!("#line 1 \"entry of {}\"", kernel.name));
    lines.push(include_str!("../glsl/main.glsl").into());
    lines.join("\n")
}

fn extensions(variant: &Variant) -> Vec<&'static str> {
    let mut names = vec![
        "GOOGLE_cpp_style_line_directive",
        "EXT_buffer_reference",
        "EXT_buffer_reference_uvec2",
        "EXT_control_flow_attributes",
        "EXT_shader_8bit_storage",
        "EXT_shader_16bit_storage",
    ];
    if variant.tier != Tier::Baseline {
        names.extend([
            "KHR_shader_subgroup_basic",
            "KHR_shader_subgroup_arithmetic",
            "KHR_shader_subgroup_ballot",
            "KHR_shader_subgroup_shuffle",
            "KHR_shader_subgroup_vote",
        ]);
    }
    if variant.tier == Tier::IntegerDot {
        names.push("EXT_integer_dot_product");
    }
    if variant.tier == Tier::HalfDot {
        names.extend(["EXT_spirv_intrinsics", "EXT_shader_explicit_arithmetic_types_float16"]);
    }
    if variant.tier.has_matrices() {
        names.extend([
            "KHR_memory_scope_semantics",
            "KHR_cooperative_matrix",
            "EXT_shader_explicit_arithmetic_types_float16",
        ]);
    }
    if variant.tier == Tier::CooperativeMatrix2 {
        names.push("NV_cooperative_matrix2");
    }
    if variant.needs_bfloat16() {
        names.extend(["EXT_bfloat16", "EXT_shader_explicit_arithmetic_types_int16"]);
    }
    names
}

fn defines(kernel: &Kernel, variant: &Variant, checked: bool) -> Vec<String> {
    let flag = |name: &str, on: bool| format!("#define {name} {}", u8::from(on));
    let mut lines = vec![
        flag("VK_CHECKED", checked),
        flag("VK_LIST", kernel.list),
        flag("VK_SPILLS", kernel.spills()),
        flag("HAS_SUBGROUPS", variant.tier != Tier::Baseline),
        flag("VK_MATRICES", variant.tier.has_matrices()),
        flag("HAS_HALF_DOT", variant.tier == Tier::HalfDot),
        format!("#define VK_BUFFERS {}", kernel.buffers.len()),
        format!("#define HAS_PROGRAM {}", kernel.constants.iter().any(|(name, _)| name == "IS_EPILOGUE")),
    ];
    let faults = kernel.faults.iter().zip(FIRST_DECLARED_FAULT..);
    lines.extend(faults.map(|((name, _), code)| format!("#define {} {code}u", abi::fault_macro(name))));
    for (name, element) in kernel.type_names.iter().zip(&variant.types) {
        let ((value, quad), codec) = (element.values(), element.codec());
        lines.extend([
            format!("#define {name} {value}\n#define {name}4 {quad}"),
            format!("#define {name}_BYTES {}u", element.bytes()),
            format!("#define {name}_encode encode_{codec}\n#define {name}_decode decode_{codec}"),
            format!("#define {name}_pack pack_{codec}\n#define {name}_unpack unpack_{codec}"),
            flag(&format!("{name}_IS_FLOAT"), element.is_float()),
            flag(&format!("{name}_IS_BF16"), codec == "bf16"),
            flag(&format!("{name}_IS_SIGNED"), value != "uint"),
        ]);
        lines.extend(element.precision().map(|bits| format!("#define {name}_PRECISION {bits}u")));
        lines.extend(element.matrix_component().map(|component| format!("#define {name}_MATRIX {component}")));
    }
    lines
}

fn constants(kernel: &Kernel) -> Vec<String> {
    let specialised = |id: usize, kind: &str, name: &str| {
        // The defaults only have to give valid array sizes: a launch sets every constant.
        format!("layout(constant_id = {id}) const {kind} {name} = {};", if kind == "bool" { "false" } else { "16" })
    };
    let mut lines: Vec<String> =
        RUNTIME_CONSTANTS.iter().enumerate().map(|(id, (kind, name))| specialised(id, kind, name)).collect();
    for ((name, constant), id) in kernel.specialised().zip(RUNTIME_CONSTANTS.len()..) {
        lines.push(specialised(id, if matches!(constant, Constant::Bool) { "bool" } else { "uint" }, name));
        if name == "WORKGROUP" {
            lines.push(format!("layout(local_size_x_id = {id}) in;"));
        }
    }
    for (name, constant) in &kernel.constants {
        match constant {
            Constant::Fixed(value) if name == "WORKGROUP" => {
                lines.push(format!("const uint WORKGROUP = {value};\nlayout(local_size_x = {value}) in;"));
            }
            Constant::Fixed(value) => lines.push(format!("const uint {name} = {value};")),
            Constant::Enum { name, cases } => lines.extend(
                cases
                    .iter()
                    .enumerate()
                    .map(|(at, case)| format!("#define {} {at}u", format!("{name}_{case}").to_uppercase())),
            ),
            Constant::U32 | Constant::Bool => {}
        }
    }
    for (at, buffer) in kernel.buffers.iter().enumerate().filter(|(_, buffer)| buffer.optional) {
        lines.push(format!("const bool HAS_{} = (VK_PRESENT & {}u) != 0u;", buffer.name.to_uppercase(), 1u32 << at));
    }
    lines
}

fn arguments(kernel: &Kernel) -> String {
    let addresses = kernel.buffers.iter().map(|buffer| format!("uvec2 vk_at_{};", buffer.name));
    let params = kernel.params.iter().map(|param| match param.kind {
        ParamKind::U32 => format!("uint {};", param.name),
        ParamKind::I32 => format!("int {};", param.name),
        ParamKind::F32 => format!("float {};", param.name),
        ParamKind::Array(len) => format!("uint {}[{len}];", param.name),
    });
    let fields = addresses.chain(params).collect::<Vec<_>>().join(" ");
    let header = "uvec2 vk_report; uint vk_first_group; uint vk_tag;";
    if !kernel.spills() {
        return format!("layout(push_constant) uniform vk_Push {{ {header} {fields} }} args;\n#define vk_push args");
    }
    format!(
        "struct vk_Args {{ {fields} }};
layout(buffer_reference, std430, buffer_reference_align = 8) readonly buffer vk_Blocks {{ vk_Args at[]; }};
layout(push_constant) uniform vk_Push {{ {header} uvec2 vk_blocks; uvec2 vk_starts; uint vk_items; }} vk_push;
vk_Args args;"
    )
}
