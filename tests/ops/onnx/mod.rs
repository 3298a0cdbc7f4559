//! ONNX models against onnxruntime's results, which tool/reference/onnx_*.py record.

mod files;
mod masks;
mod models;
mod nodes;
mod small_graphs;
mod training;
mod writer;

use std::path::{Path, PathBuf};

use vulkern::io::Weights;
use vulkern::onnx::Model;
use vulkern::{AnyTensor, DType, Device, Result, StateDict, dispatch};

use crate::common::fixture;

fn tiny(name: &str) -> PathBuf {
    fixture(&format!("onnx/{name}.onnx"))
}

/// The tensors of a file whose names start with `prefix`, without that.
fn tensors(device: &Device, path: &Path, prefix: &str) -> Result<StateDict> {
    let file = Weights::open(path.with_extension("safetensors"))?;
    let own = |name: &str| Ok(dispatch!(file.dtype(name).unwrap(), T => file.tensor::<T>(device, name)?.into()));
    let named = file.names().filter_map(|name| Some((name.strip_prefix(prefix)?, name)));
    named.map(|(short, name)| own(name).map(|x| (short.to_owned(), x))).collect()
}

fn floats(x: &AnyTensor) -> Result<Vec<f32>> {
    x.cast(DType::F32)?.to_typed()?.to_vec()
}

/// What is wrong, if anything. Integers must be equal, and a float within `allowed` of the expected one.
fn difference(got: &AnyTensor, expected: &AnyTensor, allowed: impl Fn(f32) -> f32) -> Result<Option<String>> {
    if (got.dtype(), got.shape()) != (expected.dtype(), expected.shape()) {
        return Ok(Some(format!("{got:?} should be {expected:?}")));
    }
    if !got.dtype().is_float() {
        let [got, expected] =
            dispatch!(got.dtype(), T => [got, expected].map(|x| x.to_typed::<T>()?.to_vec().map(|x| format!("{x:?}"))));
        let (got, expected) = (got?, expected?);
        return Ok((got != expected).then(|| format!("{got:.200} should be {expected:.200}")));
    }
    let is_near = |got: f32, expected: f32| match expected.is_finite() {
        true => (got - expected).abs() <= allowed(expected),
        false => got == expected || got.is_nan() && expected.is_nan(),
    };
    let mut pairs = floats(got)?.into_iter().zip(floats(expected)?).enumerate();
    Ok(pairs
        .find(|&(_, (got, expected))| !is_near(got, expected))
        .map(|(at, (got, expected))| format!("element {at} is {got}, not {expected}")))
}

/// `tolerance` is a share of the largest expected value.
fn assert_near(what: &str, got: &AnyTensor, expected: &AnyTensor, tolerance: f32) -> Result<()> {
    let largest = floats(expected)?.into_iter().fold(0f32, |largest, value| largest.max(value.abs()));
    assert_eq!(difference(got, expected, |_| tolerance * largest)?, None, "{what}");
    Ok(())
}

/// Runs `model` on the inputs that are recorded beside `path`.
fn assert_matches(device: &Device, model: &Model, path: &Path, tolerance: f32) -> Result<StateDict> {
    let (outputs, expected) = (model.run(tensors(device, path, "in/")?)?, tensors(device, path, "out/")?);
    assert!(!expected.is_empty());
    expected
        .iter()
        .try_for_each(|(name, y)| assert_near(&format!("{name} of {path:?}"), &outputs[name], y, tolerance))?;
    Ok(outputs)
}
