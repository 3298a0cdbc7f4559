//! Changes to an artifact on its way to the driver, which leave its meaning alone.

use std::collections::{HashMap, HashSet};

use spirv::{Capability, Decoration, ExecutionMode, LoopControl, Op};

pub const HEADER: usize = 5;

const SPEC_ID: u32 = Decoration::SpecId as u32;

/// An instruction that the crate does not know counts as `Nop`, and is passed on as it is.
pub fn opcode(instruction: &[u32]) -> Op {
    Op::from_u32(instruction[0] & 0xffff).unwrap_or(Op::Nop)
}

/// The operands that may name a function: a call's, and the callbacks of matrices. A literal among them only keeps more.
fn callees(instruction: &[u32]) -> &[u32] {
    match opcode(instruction) {
        Op::FunctionCall => &instruction[3..4],
        Op::CooperativeMatrixReduceNV | Op::CooperativeMatrixPerElementOpNV | Op::CooperativeMatrixLoadTensorNV => {
            &instruction[3..]
        }
        _ => &[],
    }
}

pub fn instructions(module: &[u32]) -> Vec<&[u32]> {
    let mut rest = &module[HEADER..];
    std::iter::from_fn(|| rest.split_off(..(*rest.first()? >> 16).max(1) as usize)).collect()
}

/// The id of a function whose name starts so. Both compilers name every function that they keep.
pub fn function_named(module: &[u32], start: &str) -> Option<u32> {
    let is_named = |i: &&[u32]| opcode(i) == Op::Name && bytemuck::cast_slice(&i[2..]).starts_with(start.as_bytes());
    instructions(module).into_iter().find(is_named).map(|name| name[1])
}

/// Turns each hint to unroll a loop into the opposite one.
pub fn keep_loops(module: &mut [u32]) {
    let mut at = HEADER;
    while at < module.len() {
        if opcode(&module[at..]) == Op::LoopMerge && module[at + 3] == LoopControl::UNROLL.bits() {
            module[at + 3] = LoopControl::DONT_UNROLL.bits();
        }
        at += (module[at] >> 16).max(1) as usize;
    }
}

/// Puts `PackHalf2x16` in place of the matrix tiers' rounding to f16, which tool/build/glsl/elements.glsl spells out at
/// fifteen times the length. Vulkan leaves its rounding to the driver, so an artifact cannot carry it. Other kernels do
/// without: NVIDIA's driver drops a packing that is unpacked again. Nor do execution modes serve, which would promise an
/// exact conversion: there they also end the flushing of f32, so that a fused program's bits would differ.
pub fn pack_halves_natively(module: &mut Vec<u32>) {
    const PACK_HALF_2X16: u32 = 58;
    let all = instructions(module);
    let is_glsl = |i: &&&[u32]| opcode(i) == Op::ExtInstImport && bytemuck::cast_slice(&i[2..]).starts_with(b"GLSL");
    let (Some(spelt_out), Some(glsl)) = (function_named(module, "vk_pair_f16("), all.iter().find(is_glsl)) else {
        return;
    };
    let mut words = module[..HEADER].to_vec();
    for &instruction in &all {
        match (opcode(instruction), &instruction[1..]) {
            (Op::FunctionCall, &[uint, result, callee, pair]) if callee == spelt_out => {
                words.extend([6 << 16 | Op::ExtInst as u32, uint, result, glsl[1], PACK_HALF_2X16, pair]);
            }
            _ => words.extend(instruction),
        }
    }
    *module = words;
}

/// Declares that f32 has infinities, NaNs and signed zeros, which a driver may otherwise assume away. Not every device
/// takes the declaration, so an artifact cannot carry it.
pub fn preserve_specials(module: &mut Vec<u32>) {
    let all = instructions(module);
    let Some(entry) = all.iter().position(|i| opcode(i) == Op::EntryPoint) else { return };
    let after = HEADER + all[..=entry].iter().map(|i| i.len()).sum::<usize>();
    let mode = [4 << 16 | Op::ExecutionMode as u32, all[entry][2], ExecutionMode::SignedZeroInfNanPreserve as u32, 32];
    module.splice(after..after, mode);
    module.splice(HEADER..HEADER, [2 << 16 | Op::Capability as u32, Capability::SignedZeroInfNanPreserve as u32]);
}

/// As a faulty compiler might: every sum of floats becomes a difference.
#[cfg(test)]
pub fn miscompiled(spirv: &[u8]) -> Vec<u8> {
    let module: Vec<u32> = spirv.chunks_exact(4).map(bytemuck::pod_read_unaligned).collect();
    let mut words = module[..HEADER].to_vec();
    for instruction in instructions(&module) {
        words.push(if opcode(instruction) == Op::FAdd { 5 << 16 | Op::FSub as u32 } else { instruction[0] });
        words.extend(&instruction[1..]);
    }
    bytemuck::cast_slice(&words).to_vec()
}

/// Drops the calls that `constants` rule out, and the functions that only they reach. Drivers inline and optimise all
/// of those before they notice, which for a kernel that picks one of twenty decoders is most of their time.
pub fn without_dead_calls(module: &[u32], constants: &[u32]) -> Vec<u32> {
    let all = instructions(module);
    let known = known_values(&all, constants);
    let parts: Vec<_> = all.chunk_by(|_, next| opcode(next) != Op::Function).collect();
    let (head, functions) = (parts[0], &parts[1..]);
    let places: HashMap<u32, usize> = functions.iter().map(|function| function[0][2]).zip(0..).collect();
    let ids =
        |wanted: fn(Op) -> bool, word: usize| head.iter().filter(move |i| wanted(opcode(i))).map(move |i| i[word]);
    let (types, void): (HashSet<_>, _) = (ids(Op::is_type, 1).collect(), ids(|op| op == Op::TypeVoid, 1).next());

    let mut bodies = vec![Vec::new(); functions.len()];
    let mut gone = HashSet::new();
    let mut wanted: Vec<u32> = ids(|op| op == Op::EntryPoint, 2).collect();
    while let Some(id) = wanted.pop() {
        let Some(&place) = places.get(&id).filter(|&&place| bodies[place].is_empty()) else { continue };
        let reached = reached_blocks(functions[place], &known);
        let mut live = true;
        for &instruction in functions[place] {
            live = if opcode(instruction) == Op::Label { reached.contains(&instruction[1]) } else { live };
            if live || opcode(instruction) != Op::FunctionCall {
                wanted.extend(callees(instruction));
                bodies[place].extend(instruction);
            } else if Some(instruction[1]) == void {
                gone.insert(instruction[2]);
            } else {
                bodies[place].extend([3 << 16 | Op::Undef as u32, instruction[1], instruction[2]]);
            }
        }
    }

    // In a function, an instruction has a result if it starts with a type. Nothing may name one that has gone.
    let dropped = functions.iter().zip(&bodies).filter(|(_, body)| body.is_empty()).flat_map(|(function, _)| *function);
    gone.extend(dropped.filter(|i| i.len() > 2 && types.contains(&i[1])).map(|i| i[2]));
    let kept = head.iter().filter(|i| !(matches!(opcode(i), Op::Name | Op::Decorate) && gone.contains(&i[1])));
    module[..HEADER].iter().chain(kept.copied().flatten()).chain(bodies.iter().flatten()).copied().collect()
}

/// The scalars that follow from the constants by the operations that conditions on them use. A bool is 0 or 1.
fn known_values(instructions: &[&[u32]], constants: &[u32]) -> HashMap<u32, u32> {
    let (mut given, mut known) = (HashMap::new(), HashMap::new());
    for instruction in instructions {
        let value = match (opcode(instruction), &instruction[1..]) {
            (Op::Decorate, &[id, SPEC_ID, index]) => {
                given.extend(constants.get(index as usize).map(|&value| (id, value)));
                continue;
            }
            (Op::Constant, &[_, _, value]) => Some(value),
            (Op::SpecConstant, [_, id, _]) => given.get(id).copied(),
            (Op::SpecConstantTrue | Op::SpecConstantFalse, [_, id]) => {
                given.get(id).map(|&value| u32::from(value != 0))
            }
            (Op::SpecConstantOp, [_, _, operation, operands @ ..]) => evaluate(opcode(&[*operation]), operands, &known),
            (operation, [_, _, operands @ ..]) => evaluate(operation, operands, &known),
            _ => None,
        };
        known.extend(value.map(|value| (instruction[2], value)));
    }
    known
}

fn evaluate(operation: Op, operands: &[u32], known: &HashMap<u32, u32>) -> Option<u32> {
    match (operation, [0, 1].map(|at| known.get(operands.get(at)?).copied())) {
        (Op::LogicalAnd, [Some(0), _] | [_, Some(0)]) => Some(0),
        (Op::LogicalOr, [Some(1), _] | [_, Some(1)]) => Some(1),
        (Op::LogicalAnd | Op::LogicalOr | Op::BitwiseAnd, [Some(a), Some(b)]) => Some(a & b),
        (Op::BitwiseOr, [Some(a), Some(b)]) => Some(a | b),
        (Op::LogicalNot, [Some(a), _]) => Some(1 - a),
        (Op::IEqual | Op::INotEqual, [Some(a), Some(b)]) => Some(u32::from((a == b) == (operation == Op::IEqual))),
        _ => None,
    }
}

/// The labels of a function's blocks that can run.
fn reached_blocks(function: &[&[u32]], known: &HashMap<u32, u32>) -> HashSet<u32> {
    let mut edges = HashMap::new();
    let mut label = 0;
    let mut wanted = Vec::new();
    for instruction in function {
        let targets = match (opcode(instruction), &instruction[1..]) {
            (Op::Label, &[own]) => {
                wanted.extend((label == 0).then_some(own));
                label = own;
                continue;
            }
            (Op::Branch, &[target]) => vec![target],
            (Op::BranchConditional, &[condition, yes, no, ..]) => match known.get(&condition) {
                Some(&value) => vec![if value == 0 { no } else { yes }],
                None => vec![yes, no],
            },
            (Op::Switch, [selector, default, cases @ ..]) => match known.get(selector) {
                Some(value) => vec![cases.chunks(2).find(|case| case[0] == *value).map_or(*default, |case| case[1])],
                None => cases.chunks(2).map(|case| case[1]).chain([*default]).collect(),
            },
            _ => continue,
        };
        edges.insert(label, targets);
    }
    let mut reached = HashSet::new();
    while let Some(label) = wanted.pop() {
        reached.insert(label);
        wanted.extend(edges.remove(&label).unwrap_or_default());
    }
    reached
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::kernel::registry::ALL;

    /// The functions that a module defines, and those that it calls.
    fn functions(module: &[u32]) -> [HashSet<u32>; 2] {
        let all = instructions(module);
        [(Op::Function, 2), (Op::FunctionCall, 3)]
            .map(|(wanted, word)| all.iter().filter(|i| opcode(i) == wanted).map(|i| i[word]).collect())
    }

    /// What the driver gets is not what the compiler made, so it is validated too.
    #[test]
    fn edited_modules_pass_spirv_val() {
        let beside = std::env::var_os("SHADERC_LIB_DIR").map(|lib| std::path::Path::new(&lib).join("../bin/spirv-val"));
        let program = beside.filter(|path| path.exists()).unwrap_or("spirv-val".into());
        if Command::new(&program).arg("--version").output().is_err() {
            assert!(std::env::var_os("VULKERN_TEST_SKIPS").is_none(), "spirv-val is not installed");
            let _ = std::io::Write::write_all(&mut std::io::stderr(), b"skipped: spirv-val is not installed\n");
            return;
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        for kernel in ALL {
            for tier in kernel.variants.chunk_by(|a, b| a.tier == b.tier) {
                let variant = &tier[rng.usize(..tier.len())];
                let artifact = if rng.bool() { &variant.plain } else { &variant.checked };
                let mut whole: Vec<u32> = artifact.spirv.chunks(4).map(bytemuck::pod_read_unaligned).collect();
                let constants: Vec<u32> = (0..64).map(|_| rng.u32(..3)).collect();
                if rng.bool() {
                    pack_halves_natively(&mut whole);
                    assert_eq!(function_named(&without_dead_calls(&whole, &[]), "vk_pair_f16("), None);
                }
                let mut edited = without_dead_calls(&whole, &constants);
                keep_loops(&mut edited);
                preserve_specials(&mut edited);
                std::fs::write(&file, bytemuck::cast_slice(&edited)).unwrap();
                let output =
                    Command::new(&program).args(["--target-env", "vulkan1.3"]).arg(file.path()).output().unwrap();
                assert!(output.status.success(), "{} with {constants:?}: {output:?}", kernel.name);
            }
        }
    }

    #[test]
    fn only_uncalled_functions_go() {
        for kernel in ALL.iter().step_by(4) {
            let whole: Vec<u32> =
                kernel.variants[0].checked.spirv.chunks(4).map(bytemuck::pod_read_unaligned).collect();
            assert_eq!(functions(&without_dead_calls(&whole, &[])), functions(&whole), "{}", kernel.name);
            // The first constant switches Audit on.
            let [[off, _], [on, called]] =
                [0, 1].map(|audit| functions(&without_dead_calls(&whole, &[audit, 0, 0, 0])));
            assert!(called.is_subset(&on) && off.is_subset(&on), "{}", kernel.name);
            assert!(off.len() < functions(&whole)[0].len(), "{}", kernel.name);
        }
    }
}
