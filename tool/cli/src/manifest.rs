//! The registry as JSON. The layouts are those of vulkern-build's header.rs and of vulkern's runtime/encode.rs.

use serde_json::{Value, json};
use vulkern::__private::COMPILER;
use vulkern::__private::contract::{Artifact, BufferContract, Elements, Expr, Extent, Kernel, Typing, Variant};
use vulkern::Tier;

/// It rises only when a reader of the last format would go wrong. New keys may come without it.
pub const FORMAT: u64 = 1;

/// The specialisation constants of every kernel, by id.
const COMMON: &[(&str, &str)] = &vulkern::__private::RuntimeConstants::NAMES_AND_TYPES;
/// The bytes of push constants before the arguments.
const HEADER_BYTES: usize = 16;

pub fn text(kernels: &[&Kernel]) -> String {
    let manifest = json!({
        "format": FORMAT,
        "crate": { "name": "vulkern", "version": env!("CARGO_PKG_VERSION") },
        "compiler": COMPILER,
        "target": "vulkan1.3",
        "entry_point": "main",
        "kernels": kernels.iter().map(|each| kernel(each)).collect::<Value>(),
    });
    format!("{manifest:#}\n")
}

/// Both artifacts, each with its form and its path in an export.
pub fn artifacts<'a>(kernel: &Kernel, variant: &'a Variant) -> [(&'static str, String, &'a Artifact); 2] {
    let types: String = variant.types.iter().map(|each| format!(".{}", elements(each))).collect();
    let path = |form| format!("spirv/{}.{}{types}.{form}.spv", kernel.name, variant.tier);
    [("plain", &variant.plain), ("checked", &variant.checked)].map(|(form, artifact)| (form, path(form), artifact))
}

pub fn elements(elements: &Elements) -> String {
    match elements {
        Elements::Of(dtype) => dtype.to_string(),
        Elements::Bytes(bytes) => format!("b{}", 8 * bytes),
    }
}

pub fn element_type(kernel: &Kernel, buffer: &BufferContract) -> String {
    match buffer.typing {
        Typing::Fixed(dtype) => dtype.to_string(),
        Typing::Variable(at) => kernel.type_names[at].to_owned(),
    }
}

pub fn lower(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

/// The names of the buffers whose bits are set.
pub fn buffer_names(kernel: &Kernel, bits: u32) -> Vec<&'static str> {
    kernel.buffers.iter().enumerate().filter(|(at, _)| bits >> at & 1 == 1).map(|(_, buffer)| buffer.name).collect()
}

/// Each parameter's name, type and first word. An array's type is as in a schema.
pub fn params(kernel: &Kernel) -> Vec<(&'static str, String, usize)> {
    let mut next = 0;
    let describe = |words: &[&'static str]| {
        let first = next;
        let kind = kernel.value_types[next];
        next += words.len();
        (words[0], if words.len() > 1 { format!("{kind}[{}]", words.len()) } else { kind.to_owned() }, first)
    };
    kernel.params.chunk_by(|a, b| a == b).map(describe).collect()
}

/// The name and type of each constant that a launch chooses.
pub fn constants(kernel: &Kernel) -> impl Iterator<Item = (&'static str, &'static str)> {
    kernel.constants.iter().copied().zip(kernel.value_types[kernel.params.len()..].iter().copied())
}

/// The Vulkan features that vulkern enables for a variant, and that every baseline has.
pub const BASELINE_FEATURES: [&str; 4] =
    ["bufferDeviceAddress", "storageBuffer8BitAccess", "storageBuffer16BitAccess", "maintenance4"];

/// The Vulkan features and extensions that a variant needs beyond those.
pub fn needs(variant: &Variant) -> (Vec<&'static str>, Vec<&'static str>) {
    let (mut features, mut extensions) = (Vec::new(), Vec::new());
    if variant.tier != Tier::Baseline {
        features.extend(["subgroupSizeControl", "computeFullSubgroups"]);
    }
    if variant.tier == Tier::IntegerDot {
        features.push("shaderIntegerDotProduct");
    }
    if variant.tier == Tier::HalfDot {
        features.extend(["shaderFloat16", "shaderMixedFloatDotProductFloat16AccFloat32"]);
        extensions.push("VK_VALVE_shader_mixed_float_dot_product");
    }
    if matches!(variant.tier, Tier::CooperativeMatrix | Tier::CooperativeMatrix2) {
        features.extend(["cooperativeMatrix", "shaderFloat16", "vulkanMemoryModel", "vulkanMemoryModelDeviceScope"]);
        extensions.push("VK_KHR_cooperative_matrix");
    }
    if variant.tier == Tier::CooperativeMatrix2 {
        features.extend([
            "cooperativeMatrixWorkgroupScope",
            "cooperativeMatrixFlexibleDimensions",
            "cooperativeMatrixReductions",
            "cooperativeMatrixConversions",
            "cooperativeMatrixPerElementOperations",
            "cooperativeMatrixTensorAddressing",
            "cooperativeMatrixBlockLoads",
        ]);
        extensions.push("VK_NV_cooperative_matrix2");
    }
    if variant.bfloat16 {
        features.extend(["shaderInt16", "shaderBFloat16Type", "shaderBFloat16CooperativeMatrix"]);
        extensions.push("VK_KHR_shader_bfloat16");
    }
    (features, extensions)
}

fn texts<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Value {
    exprs.into_iter().map(|expr| expr.text).collect()
}

fn kernel(kernel: &Kernel) -> Value {
    let start = if kernel.spills { 0 } else { HEADER_BYTES };
    let first_param = start + 8 * kernel.buffers.len();
    let bytes = first_param + 4 * kernel.params.len();
    let param = |(name, kind, word): (&str, String, usize)| json!({ "name": name, "type": kind, "offset": first_param + 4 * word });
    let constant = |((name, kind), id): ((&str, &str), usize)| match kernel.enums.iter().find(|(own, _)| *own == kind) {
        Some((_, cases)) => json!({ "id": id, "name": name, "type": "u32", "cases": cases }),
        None => json!({ "id": id, "name": name, "type": kind }),
    };
    json!({
        "name": kernel.name,
        "doc": kernel.doc,
        "list": kernel.list,
        "arguments": {
            "place": if kernel.spills { "buffer" } else { "push_constants" },
            "bytes": if kernel.spills { bytes.next_multiple_of(8) } else { bytes },
        },
        "buffers": kernel.buffers.iter().enumerate().map(|(at, each)| buffer(kernel, each, start + 8 * at)).collect::<Value>(),
        "params": params(kernel).into_iter().map(param).collect::<Value>(),
        "constants": COMMON.iter().copied().chain(constants(kernel)).zip(0..).map(constant).collect::<Value>(),
        "fixed": kernel.fixed.iter().copied().collect::<Value>(),
        "workgroup": kernel.workgroup.text,
        "groups": kernel.groups.text,
        "variants": kernel.variants.iter().map(|each| variant(kernel, each)).collect::<Value>(),
    })
}

fn buffer(kernel: &Kernel, buffer: &BufferContract, offset: usize) -> Value {
    let mut entry = json!({
        "name": buffer.name,
        "offset": offset,
        "type": element_type(kernel, buffer),
        "access": lower(buffer.access),
        "extent": match &buffer.extent {
            Extent::Dense(len) => json!(len.text),
            Extent::Strided(axes) => json!({ "shape": texts(axes.iter().map(|axis| &axis.0)), "strides": texts(axes.iter().map(|axis| &axis.1)) }),
        },
        "align": buffer.align.text,
        "optional": buffer.optional,
        "secret": buffer.secret,
    });
    if let Some(write) = &buffer.write {
        entry["owner"] = lower(write.owner).into();
        entry["covers"] = if write.covers_all { "all" } else { "some" }.into();
        entry["aliases"] = buffer_names(kernel, write.aliases).into();
    }
    entry
}

fn variant(kernel: &Kernel, variant: &Variant) -> Value {
    let (features, extensions) = needs(variant);
    let mut entry = json!({
        "tier": variant.tier.to_string(),
        "types": kernel.type_names.iter().copied().zip(variant.types.iter().map(elements)).collect::<Value>(),
        "features": BASELINE_FEATURES.into_iter().chain(features).collect::<Value>(),
        "extensions": extensions,
        "requires": texts(variant.requires),
        "shared": variant.shared.text,
        "wide": variant.wide.text,
        "wide_buffers": buffer_names(kernel, variant.wide_buffers),
    });
    for (form, path, artifact) in artifacts(kernel, variant) {
        entry[form] = json!({ "file": path, "sha256": artifact.sha256 });
    }
    entry
}
