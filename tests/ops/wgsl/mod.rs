//! WGSL kernels, against plain loops.

mod chain;
mod errors;
mod language;
mod sizes;

use vulkern::wgsl::{Kernel, Module};
use vulkern::{Device, Element, Result, Tensor};

fn compile(device: &Device, source: &str) -> Result<Kernel> {
    Module::new(source)?.kernel(device, "main", &[])
}

fn vector<T: Element>(device: &Device, data: &[T]) -> Result<Tensor<T>> {
    Tensor::from_slice(device, data, [data.len()])
}

/// y = x · factor.
const SCALE: &str = "
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(1) @binding(0) var<uniform> factor: f32;
@compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = x[id.x] * factor; }";
