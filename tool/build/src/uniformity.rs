//! Finds an array in push constants whose index can differ between the invocations of a workgroup. Vulkan forbids that
//! (VUID-RuntimeSpirv-None-04745), and AMD's GPUs then give every lane the first one's element.
//!
//! It is a data-flow analysis of unoptimised SPIR-V, in which each variable is divergent or not for its whole life.

use std::collections::{HashMap, HashSet};

use spirv::{BuiltIn, Decoration, Op, StorageClass};

const HEADER: usize = 5;

struct Instruction<'a> {
    op: Op,
    operands: &'a [u32],
}

#[derive(Default)]
struct Module<'a> {
    types: HashSet<u32>,
    constants: HashMap<u32, u32>,
    push_constants: HashSet<u32>,
    /// Every other variable at file scope.
    variables: HashSet<u32>,
    member_names: HashMap<u32, String>,
    functions: HashMap<u32, &'a [Instruction<'a>]>,
}

/// A function with the divergence of each of its arguments.
type Call = (u32, Vec<bool>);

#[derive(Default)]
struct Analysis {
    /// Divergent variables at file scope.
    globals: HashSet<u32>,
    /// For each call, whether its result and then each of its arguments is divergent afterwards.
    calls: HashMap<Call, Vec<bool>>,
    /// The index of the offending member.
    found: Option<u32>,
}

/// The name of a parameter that `spirv` indexes by a value that may differ between lanes.
pub fn divergent_parameter(spirv: &[u8]) -> Option<String> {
    let words: Vec<u32> = spirv.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect();
    let mut rest = words.get(HEADER..)?;
    let instructions: Vec<_> = std::iter::from_fn(|| rest.split_off(..(*rest.first()? >> 16).max(1) as usize))
        .map(|words| Instruction { op: Op::from_u32(words[0] & 0xffff).unwrap_or(Op::Nop), operands: &words[1..] })
        .collect();

    let mut module = Module::default();
    let mut analysis = Analysis::default();
    let mut main = 0;
    let mut parts = instructions.chunk_by(|_, next| next.op != Op::Function);
    let mut push_block = None;
    for Instruction { op, operands } in parts.next()? {
        match (*op, *operands) {
            (Op::EntryPoint, &[_, id, ..]) => main = id,
            (Op::Name, [id, name @ ..]) if text(name) == "vk_Push" => push_block = Some(*id),
            (Op::MemberName, [id, member, name @ ..]) if push_block == Some(*id) => {
                module.member_names.insert(*member, text(name));
            }
            (Op::Decorate, &[id, decoration, built_in]) if decoration == Decoration::BuiltIn as u32 => {
                use BuiltIn::{NumSubgroups, SubgroupSize, WorkgroupId, WorkgroupSize};
                if !matches!(
                    BuiltIn::from_u32(built_in),
                    Some(WorkgroupId | WorkgroupSize | SubgroupSize | NumSubgroups)
                ) {
                    analysis.globals.insert(id);
                }
            }
            (Op::Constant, &[_, id, value]) => module.constants.extend([(id, value)]),
            (Op::Variable, &[_, id, class, ..]) if class == StorageClass::PushConstant as u32 => {
                module.push_constants.insert(id);
            }
            (Op::Variable, &[_, id, ..]) => module.variables.extend([id]),
            (op, &[id, ..]) if op.is_type() => module.types.extend([id]),
            _ => {}
        }
    }
    module.functions = parts.map(|function| (function[0].operands[1], function)).collect();

    // A function may read a global that a later one makes divergent.
    let mut known = None;
    while known.replace(analysis.globals.len()) != Some(analysis.globals.len()) {
        analysis.calls.clear();
        analysis.call(&module, (main, Vec::new()));
    }
    module.member_names.remove(&analysis.found?)
}

fn text(words: &[u32]) -> String {
    words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).map(char::from).collect()
}

/// The operands after a result's type and id, without the literals, which could pass for ids.
fn inputs(op: Op, rest: &[u32]) -> &[u32] {
    match op {
        Op::Load | Op::CompositeExtract => &rest[..1],
        Op::CompositeInsert | Op::VectorShuffle => &rest[..2],
        Op::ExtInst => &rest[2..],
        Op::Variable | Op::Function => &[],
        _ => rest,
    }
}

/// Whether the result differs between lanes whatever the operands are.
fn diverges(op: Op) -> bool {
    let ranges = [Op::AtomicExchange..=Op::AtomicXor, Op::GroupNonUniformElect..=Op::GroupNonUniformQuadSwap];
    ranges.iter().any(|range| range.contains(&op))
}

impl Analysis {
    fn call(&mut self, module: &Module, call: Call) -> Vec<bool> {
        if let Some(known) = self.calls.get(&call) {
            return known.clone();
        }
        let (function, arguments) = &call;
        let body = module.functions[function];
        let parameters: Vec<u32> =
            body.iter().filter(|i| i.op == Op::FunctionParameter).map(|i| i.operands[1]).collect();
        let mut frame = Frame {
            module_variables: &module.variables,
            divergent: parameters
                .iter()
                .zip(arguments)
                .filter(|(_, divergent)| **divergent)
                .map(|(id, _)| *id)
                .collect(),
            variables: HashMap::new(),
            returns_divergent: false,
        };
        let mut known = None;
        while known.replace(frame.divergent.len()) != Some(frame.divergent.len()) {
            self.pass(module, body, &mut frame);
        }
        let after = parameters.iter().map(|id| frame.divergent.contains(id));
        let outcome: Vec<bool> = std::iter::once(frame.returns_divergent).chain(after).collect();
        self.calls.insert(call, outcome.clone());
        outcome
    }

    fn pass(&mut self, module: &Module, body: &[Instruction], frame: &mut Frame) {
        // The merge blocks of the divergent branches around this point, each with the variables written inside it.
        let mut branches: Vec<(u32, Vec<u32>)> = Vec::new();
        let mut merge = 0;
        // Variables that only some lanes may have written. Each is divergent if it is read before it is written again.
        let mut partly_written = HashSet::new();
        for Instruction { op, operands } in body {
            let is_divergent = |id: &u32| frame.divergent.contains(id) || self.globals.contains(id);
            match (*op, *operands) {
                (Op::SelectionMerge | Op::LoopMerge, &[block, ..]) => merge = block,
                (Op::BranchConditional | Op::Switch, [condition, ..]) if is_divergent(condition) => {
                    branches.push((merge, Vec::new()));
                }
                (Op::Label, &[block]) => {
                    if let Some((_, written)) = branches.pop_if(|(end, _)| *end == block) {
                        partly_written.extend(written);
                    }
                }
                (Op::Store, &[pointer, value, ..]) => {
                    if is_divergent(&value) || is_divergent(&pointer) {
                        self.taint(frame, pointer);
                    }
                    partly_written.remove(&pointer);
                    branches.iter_mut().for_each(|(_, written)| written.push(frame.variable(pointer)));
                }
                (Op::ReturnValue, [value]) => frame.returns_divergent |= is_divergent(value) || !branches.is_empty(),
                (Op::FunctionCall, [_, result, function, arguments @ ..]) => {
                    let outcome = self.call(module, (*function, arguments.iter().map(is_divergent).collect()));
                    for (id, _) in std::iter::once(result).chain(arguments).zip(outcome).filter(|(_, is)| *is) {
                        self.taint(frame, *id);
                    }
                }
                (op, [kind, result, rest @ ..]) if module.types.contains(kind) => {
                    let divergent = diverges(op) || inputs(op, rest).iter().any(is_divergent);
                    match (op, rest) {
                        (Op::AccessChain, [base, member, ..]) if divergent && module.push_constants.contains(base) => {
                            self.found = self.found.or(module.constants.get(member).copied());
                        }
                        (Op::AccessChain, [base, ..]) => {
                            frame.variables.insert(*result, frame.variable(*base));
                        }
                        (Op::Load, [pointer, ..]) if partly_written.contains(&frame.variable(*pointer)) => {
                            self.taint(frame, *pointer);
                        }
                        _ => {}
                    }
                    frame.divergent.extend(divergent.then_some(*result));
                }
                _ => {}
            }
        }
    }

    fn taint(&mut self, frame: &mut Frame, pointer: u32) {
        let variable = frame.variable(pointer);
        frame.divergent.insert(variable);
        if frame.module_variables.contains(&variable) {
            self.globals.insert(variable);
        }
    }
}

/// What is known inside one call.
struct Frame<'a> {
    module_variables: &'a HashSet<u32>,
    divergent: HashSet<u32>,
    /// The variable that each access chain points into.
    variables: HashMap<u32, u32>,
    returns_divergent: bool,
}

impl Frame<'_> {
    fn variable(&self, pointer: u32) -> u32 {
        self.variables.get(&pointer).copied().unwrap_or(pointer)
    }
}
