//! Changes to an artifact on its way to the driver, which leave its meaning alone and shorten its compilation.

use std::collections::{HashMap, HashSet};

const HEADER: usize = 5;

// Opcodes and operands, by the SPIR-V specification.
const UNDEF: u32 = 1;
const NAME: u32 = 5;
const ENTRY_POINT: u32 = 15;
const TYPE_VOID: u32 = 19;
const CONSTANT: u32 = 43;
const SPEC_CONSTANT_TRUE: u32 = 48;
const SPEC_CONSTANT: u32 = 50;
const SPEC_CONSTANT_OP: u32 = 52;
const FUNCTION: u32 = 54;
const FUNCTION_CALL: u32 = 57;
const DECORATE: u32 = 71;
const LOGICAL_OR: u32 = 166;
const LOGICAL_AND: u32 = 167;
const LOGICAL_NOT: u32 = 168;
const I_EQUAL: u32 = 170;
const I_NOT_EQUAL: u32 = 171;
const BITWISE_AND: u32 = 199;
const LOOP_MERGE: u32 = 246;
const LABEL: u32 = 248;
const BRANCH: u32 = 249;
const BRANCH_CONDITIONAL: u32 = 250;
const SWITCH: u32 = 251;
const SPEC_ID: u32 = 1;
const UNROLL: u32 = 1;
const DONT_UNROLL: u32 = 2;

/// The core types, cooperative matrices, and tensor layouts and views: all that a kernel's header allows.
fn declares_type(opcode: u32) -> bool {
    matches!(opcode, TYPE_VOID..=39 | 4456 | 5370 | 5371)
}

fn opcode(instruction: &[u32]) -> u32 {
    instruction[0] & 0xffff
}

fn instructions(module: &[u32]) -> Vec<&[u32]> {
    let mut rest = &module[HEADER..];
    std::iter::from_fn(|| rest.split_off(..(*rest.first()? >> 16).max(1) as usize)).collect()
}

/// Turns each hint to unroll a loop into the opposite one.
pub fn keep_loops(module: &mut [u32]) {
    let mut at = HEADER;
    while at < module.len() {
        if opcode(&module[at..]) == LOOP_MERGE && module[at + 3] == UNROLL {
            module[at + 3] = DONT_UNROLL;
        }
        at += (module[at] >> 16).max(1) as usize;
    }
}

/// Drops the calls that `constants` rule out, and the functions that only they reach. Drivers inline and optimise all
/// of those before they notice, which for a kernel that picks one of twenty decoders is most of their time.
pub fn without_dead_calls(module: &[u32], constants: &[u32]) -> Vec<u32> {
    let all = instructions(module);
    let known = known_values(&all, constants);
    let parts: Vec<_> = all.chunk_by(|_, next| opcode(next) != FUNCTION).collect();
    let (head, functions) = (parts[0], &parts[1..]);
    let places: HashMap<u32, usize> = functions.iter().map(|function| function[0][2]).zip(0..).collect();
    let ids =
        |wanted: fn(u32) -> bool, word: usize| head.iter().filter(move |i| wanted(opcode(i))).map(move |i| i[word]);
    let (types, void): (HashSet<_>, _) = (ids(declares_type, 1).collect(), ids(|op| op == TYPE_VOID, 1).next());

    let (mut bodies, mut gone) = (vec![Vec::new(); functions.len()], HashSet::new());
    let mut wanted: Vec<u32> = ids(|op| op == ENTRY_POINT, 2).collect();
    while let Some(id) = wanted.pop() {
        let Some(&place) = places.get(&id).filter(|&&place| bodies[place].is_empty()) else { continue };
        let (reached, mut live) = (reached_blocks(functions[place], &known), true);
        for &instruction in functions[place] {
            live = if opcode(instruction) == LABEL { reached.contains(&instruction[1]) } else { live };
            if live || opcode(instruction) != FUNCTION_CALL {
                // Reductions of matrices name functions too. A literal that looks like one only keeps more.
                wanted.extend(instruction[1..].iter().filter(|word| places.contains_key(word)));
                bodies[place].extend(instruction);
            } else if Some(instruction[1]) == void {
                gone.insert(instruction[2]);
            } else {
                bodies[place].extend([3 << 16 | UNDEF, instruction[1], instruction[2]]);
            }
        }
    }

    // In a function, an instruction has a result if it starts with a type. Nothing may name one that has gone.
    let dropped = functions.iter().zip(&bodies).filter(|(_, body)| body.is_empty()).flat_map(|(function, _)| *function);
    gone.extend(dropped.filter(|i| i.len() > 2 && types.contains(&i[1])).map(|i| i[2]));
    let kept = head.iter().filter(|i| !(matches!(opcode(i), NAME | DECORATE) && gone.contains(&i[1])));
    module[..HEADER].iter().chain(kept.copied().flatten()).chain(bodies.iter().flatten()).copied().collect()
}

/// The scalars that follow from the constants by the operations that conditions on them use. A bool is 0 or 1.
fn known_values(instructions: &[&[u32]], constants: &[u32]) -> HashMap<u32, u32> {
    let (mut given, mut known) = (HashMap::new(), HashMap::new());
    for instruction in instructions {
        let value = match (opcode(instruction), &instruction[1..]) {
            (DECORATE, &[id, SPEC_ID, index]) => {
                given.extend(constants.get(index as usize).map(|&value| (id, value)));
                continue;
            }
            (CONSTANT, &[_, _, value]) => Some(value),
            (SPEC_CONSTANT, [_, id, _]) => given.get(id).copied(),
            (SPEC_CONSTANT_TRUE..SPEC_CONSTANT, [_, id]) => given.get(id).map(|&value| u32::from(value != 0)),
            (SPEC_CONSTANT_OP, [_, _, operation, operands @ ..]) => evaluate(*operation, operands, &known),
            (operation, [_, _, operands @ ..]) => evaluate(operation, operands, &known),
            _ => None,
        };
        known.extend(value.map(|value| (instruction[2], value)));
    }
    known
}

fn evaluate(operation: u32, operands: &[u32], known: &HashMap<u32, u32>) -> Option<u32> {
    if !matches!(operation, LOGICAL_OR..=I_NOT_EQUAL | BITWISE_AND) {
        return None;
    }
    match (operation, [0, 1].map(|at| known.get(operands.get(at)?).copied())) {
        (LOGICAL_AND, [Some(0), _] | [_, Some(0)]) => Some(0),
        (LOGICAL_OR, [Some(1), _] | [_, Some(1)]) => Some(1),
        (LOGICAL_AND | LOGICAL_OR | BITWISE_AND, [Some(a), Some(b)]) => Some(a & b),
        (LOGICAL_NOT, [Some(a), _]) => Some(1 - a),
        (I_EQUAL | I_NOT_EQUAL, [Some(a), Some(b)]) => Some(u32::from((a == b) == (operation == I_EQUAL))),
        _ => None,
    }
}

/// The labels of a function's blocks that can run.
fn reached_blocks(function: &[&[u32]], known: &HashMap<u32, u32>) -> HashSet<u32> {
    let (mut edges, mut label, mut wanted) = (HashMap::new(), 0, Vec::new());
    for instruction in function {
        let targets = match (opcode(instruction), &instruction[1..]) {
            (LABEL, &[own]) => {
                wanted.extend((label == 0).then_some(own));
                label = own;
                continue;
            }
            (BRANCH, &[target]) => vec![target],
            (BRANCH_CONDITIONAL, &[condition, yes, no, ..]) => match known.get(&condition) {
                Some(&value) => vec![if value == 0 { no } else { yes }],
                None => vec![yes, no],
            },
            (SWITCH, [selector, default, cases @ ..]) => match known.get(selector) {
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
    use super::*;
    use crate::kernel::registry::ALL;

    /// The functions that a module defines, and those that it calls.
    fn functions(module: &[u32]) -> [HashSet<u32>; 2] {
        let all = instructions(module);
        [(FUNCTION, 2), (FUNCTION_CALL, 3)]
            .map(|(wanted, word)| all.iter().filter(|i| opcode(i) == wanted).map(|i| i[word]).collect())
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
