//! Mends naga's SPIR-V, which gives every array and struct an explicit layout. Vulkan forbids one in workgroup memory
//! (VUID-StandaloneSpirv-None-10684).

use std::collections::{HashMap, HashSet};

const HEADER: usize = 5;

// Opcodes and operands, by the SPIR-V specification.
const TYPE_ARRAY: u32 = 28;
const TYPE_RUNTIME_ARRAY: u32 = 29;
const TYPE_STRUCT: u32 = 30;
const TYPE_POINTER: u32 = 32;
const DECORATE: u32 = 71;
const MEMBER_DECORATE: u32 = 72;
const WORKGROUP: u32 = 4;
const STORAGE_BUFFER: u32 = 12;
const BLOCK: u32 = 2;
const COL_MAJOR: u32 = 5;
const ARRAY_STRIDE: u32 = 6;
const MATRIX_STRIDE: u32 = 7;
const OFFSET: u32 = 35;

/// Takes the layout off the types in workgroup memory. One that a buffer has too must keep it, which drivers accept.
pub fn without_layouts(module: &[u32]) -> Vec<u32> {
    let mut rest = &module[HEADER..];
    let instructions: Vec<_> =
        std::iter::from_fn(|| rest.split_off(..(*rest.first()? >> 16).max(1) as usize)).collect();
    let (mut parts, mut in_workgroups, mut in_buffers) = (HashMap::new(), Vec::new(), Vec::new());
    for instruction in &instructions {
        match (instruction[0] & 0xffff, &instruction[1..]) {
            (TYPE_ARRAY | TYPE_RUNTIME_ARRAY | TYPE_STRUCT, [id, operands @ ..]) => parts.extend([(*id, operands)]),
            (TYPE_POINTER, &[_, WORKGROUP, id]) => in_workgroups.push(id),
            (TYPE_POINTER, &[_, STORAGE_BUFFER, id]) | (DECORATE, &[id, BLOCK]) => in_buffers.push(id),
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
    let kept = instructions.iter().filter(|instruction| match (instruction[0] & 0xffff, &instruction[1..]) {
        (DECORATE, [id, ARRAY_STRIDE, _]) | (MEMBER_DECORATE, [id, _, OFFSET | MATRIX_STRIDE | COL_MAJOR, ..]) => {
            !bare.contains(id)
        }
        _ => true,
    });
    module[..HEADER].iter().chain(kept.copied().flatten()).copied().collect()
}
