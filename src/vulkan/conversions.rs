//! Puts the device's own conversion to f16 in place of the one that tool/build/glsl/elements.glsl spells out, which is
//! fifteen times as long. An artifact cannot carry it, since not every device promises to round it exactly.
//! No device promises that for bf16.

use ash::vk;
use spirv::{Capability, Decoration, ExecutionMode, Op};

use super::spirv::{HEADER, function_named, instructions, opcode};

/// The word of the header that lies above every id.
const BOUND: usize = 3;

/// What makes a conversion exact.
const PROMISES: [(Capability, ExecutionMode); 3] = [
    (Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE),
    (Capability::DenormPreserve, ExecutionMode::DenormPreserve),
    (Capability::SignedZeroInfNanPreserve, ExecutionMode::SignedZeroInfNanPreserve),
];

/// The widths of floats that a module has to ask those promises for, or none if the device does not give them.
pub fn exact_widths(v12: &vk::PhysicalDeviceVulkan12Properties) -> &'static [u32] {
    type Independence = vk::ShaderFloatControlsIndependence;
    let of_16 = [
        v12.shader_rounding_mode_rte_float16,
        v12.shader_denorm_preserve_float16,
        v12.shader_signed_zero_inf_nan_preserve_float16,
        v12.shader_signed_zero_inf_nan_preserve_float32,
    ];
    let of_64 = [
        v12.shader_rounding_mode_rte_float64,
        v12.shader_denorm_preserve_float64,
        v12.shader_signed_zero_inf_nan_preserve_float64,
    ];
    match [v12.rounding_mode_independence, v12.denorm_behavior_independence] {
        both if of_16.contains(&vk::FALSE) || both.contains(&Independence::NONE) => &[],
        [Independence::ALL, Independence::ALL] => &[16],
        // The two widths share their modes.
        _ if of_64.contains(&vk::FALSE) => &[],
        _ => &[16, 64],
    }
}

fn instruction(op: Op, operands: &[u32]) -> Vec<u32> {
    [&[(operands.len() as u32 + 1) << 16 | op as u32], operands].concat()
}

/// `None` if the module has no such conversion. The device has `shaderFloat16`, and `widths` are its [`exact_widths`].
pub fn with_native_f16(module: &[u32], widths: &[u32]) -> Option<Vec<u32>> {
    let spelt_out = function_named(module, "vk_pair_f16(")?;
    let all = instructions(module);
    let (head, functions) = all.split_at(all.iter().position(|i| opcode(i) == Op::Function)?);
    let mut ids = module[BOUND]..;

    // A type may be declared only once.
    let mut types = Vec::new();
    let mut declared = |op: Op, operands: &[u32]| match head.iter().find(|i| opcode(i) == op && &i[2..] == operands) {
        Some(earlier) => Some(earlier[1]),
        None => ids.next().inspect(|&id| types.extend(instruction(op, &[&[id], operands].concat()))),
    };
    let half = declared(Op::TypeFloat, &[16])?;
    let pair = declared(Op::TypeVector, &[half, 2])?;

    let (mut bodies, mut decorations) = (Vec::new(), Vec::new());
    for &old in functions {
        match (opcode(old), &old[1..]) {
            (Op::FunctionCall, &[uint, result, callee, floats]) if callee == spelt_out => {
                let halves = ids.next()?;
                // Otherwise a driver may merge it with the arithmetic on either side, and skip a rounding.
                decorations.extend(instruction(Op::Decorate, &[halves, Decoration::NoContraction as u32]));
                bodies.extend(instruction(Op::FConvert, &[pair, halves, floats]));
                bodies.extend(instruction(Op::Bitcast, &[uint, result, halves]));
            }
            _ => bodies.extend(old),
        }
    }

    let mut words = module[..HEADER].to_vec();
    words[BOUND] = ids.start;
    for capability in [Capability::Float16].into_iter().chain(PROMISES.map(|(capability, _)| capability)) {
        words.extend(instruction(Op::Capability, &[capability as u32]));
    }
    for &old in head {
        if opcode(old) == Op::Decorate {
            words.append(&mut decorations);
        }
        words.extend(old);
        for &width in widths.iter().filter(|_| opcode(old) == Op::EntryPoint) {
            let modes = PROMISES.map(|(_, mode)| instruction(Op::ExecutionMode, &[old[2], mode as u32, width]));
            words.extend(modes.concat());
        }
    }
    Some([words, types, bodies].concat())
}
