//! Mends naga's SPIR-V, which gives every array and struct an explicit layout. Vulkan forbids one in workgroup memory
//! (VUID-StandaloneSpirv-None-10684).

use std::collections::{HashMap, HashSet};

use spirv::{Decoration, Op, StorageClass};

use crate::vulkan::spirv::{HEADER, instructions, opcode};

const WORKGROUP: u32 = StorageClass::Workgroup as u32;
const STORAGE_BUFFER: u32 = StorageClass::StorageBuffer as u32;
const BLOCK: u32 = Decoration::Block as u32;
const COL_MAJOR: u32 = Decoration::ColMajor as u32;
const ARRAY_STRIDE: u32 = Decoration::ArrayStride as u32;
const MATRIX_STRIDE: u32 = Decoration::MatrixStride as u32;
const OFFSET: u32 = Decoration::Offset as u32;

/// Takes the layout off the types in workgroup memory. One that a buffer has too must keep it, which drivers accept.
pub fn without_layouts(module: &[u32]) -> Vec<u32> {
    let instructions = instructions(module);
    let mut parts = HashMap::new();
    let mut in_workgroups = Vec::new();
    let mut in_buffers = Vec::new();
    for instruction in &instructions {
        match (opcode(instruction), &instruction[1..]) {
            (Op::TypeArray | Op::TypeRuntimeArray | Op::TypeStruct, [id, operands @ ..]) => {
                parts.extend([(*id, operands)])
            }
            (Op::TypePointer, &[_, WORKGROUP, id]) => in_workgroups.push(id),
            (Op::TypePointer, &[_, STORAGE_BUFFER, id]) | (Op::Decorate, &[id, BLOCK]) => in_buffers.push(id),
            _ => {}
        }
    }
    let with_parts = |mut next: Vec<u32>| {
        let mut found = HashSet::new();
        while let Some(id) = next.pop() {
            if found.insert(id) {
                next.extend(parts.get(&id).copied().unwrap_or_default());
            }
        }
        found
    };
    let bare = &with_parts(in_workgroups) - &with_parts(in_buffers);
    let kept = instructions.iter().filter(|instruction| match (opcode(instruction), &instruction[1..]) {
        (Op::Decorate, [id, ARRAY_STRIDE, _])
        | (Op::MemberDecorate, [id, _, OFFSET | MATRIX_STRIDE | COL_MAJOR, ..]) => !bare.contains(id),
        _ => true,
    });
    module[..HEADER].iter().chain(kept.copied().flatten()).copied().collect()
}
