//! Small models, written field by field.

use std::path::Path;

use vulkern::onnx::Model;
use vulkern::{Device, Result};

use crate::common::both_modes;

pub const NONE: (&str, u64) = ("", 0);

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 128 {
        bytes.push(value as u8 | 128);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

pub fn number(tag: u64, value: u64) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

pub fn field(tag: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [varint(tag << 3 | 2), varint(bytes.as_ref().len() as u64), bytes.as_ref().to_vec()].concat()
}

/// With an integer `attribute`, unless its name is empty.
pub fn node(op: &str, inputs: &[&str], output: &str, (attribute, value): (&str, u64)) -> Vec<u8> {
    let inputs = inputs.iter().flat_map(|name| field(1, name)).collect();
    let attribute = if attribute.is_empty() {
        Vec::new()
    } else {
        field(5, [field(1, attribute), number(3, value), number(20, 2)].concat())
    };
    field(1, [inputs, field(2, output), field(4, op), attribute].concat())
}

pub fn constant(name: &str, kind: u64, shape: &[usize], bytes: &[u8]) -> Vec<u8> {
    let dims = shape.iter().flat_map(|&size| number(1, size as u64)).collect();
    field(5, [dims, number(2, kind), field(8, name), field(9, bytes)].concat())
}

/// From `x` to `y`.
pub fn load(folder: &Path, parts: &[Vec<u8>]) -> Result<Model> {
    load_on(both_modes()[1], folder, parts)
}

pub fn load_on(device: &Device, folder: &Path, parts: &[Vec<u8>]) -> Result<Model> {
    let graph = [parts.concat(), field(11, field(1, "x")), field(12, field(1, "y"))].concat();
    let path = folder.join("model.onnx");
    std::fs::write(&path, [number(1, 9), field(7, graph), field(8, number(2, 20))].concat()).unwrap();
    Model::load(device, path)
}
