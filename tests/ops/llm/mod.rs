//! The ops of language models, the models, their files and their examples.

mod architectures;
mod batch;
mod bert;
mod examples;
mod foreign_files;
mod gguf;
mod kv_cache;
mod llama;
mod model_files;
mod packed_attention;
mod quant;
mod quant_matmul;
mod sample_rows;
mod smollm;
mod tokenizer;
mod varlen;

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::harness::*;

fn model(name: &str) -> PathBuf {
    crate::common::fixture("llm").join(name)
}

/// What tool/reference/llm_models.py expects of the tiny models.
fn expected(name: &str) -> Array {
    read_fixture("models", name).remove("").unwrap_or_else(|| panic!("the fixture has no {name}")).1
}

fn ids(name: &str) -> Vec<i32> {
    expected(name).values.iter().map(|&id| id as i32).collect()
}

fn texts() -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(model("texts.json")).unwrap()).unwrap()
}

/// Every type on every device of a GPU, and on a software device the one run that `turn` picks.
fn one_or_all(turn: usize) -> Vec<Run<'static>> {
    let all = Run::all(devices(), &[Layout::Contiguous]);
    if is_software() { vec![all[turn * 5 % all.len()]] } else { all }
}

/// In `Audit`, with NVIDIA's settings for packed products, and decoding the weights once from 40 rows.
fn own_gpu_tuned() -> Device {
    let profile: serde_json::Value = serde_json::from_str(include_str!("../../../tuning/nvidia.json")).unwrap();
    let mut own = profile["settings"]["quant_gemv"].clone();
    own["min_rows_to_decode"] = 40.into();
    let options = crate::common::options(vulkern::Mode::Audit).tuning(serde_json::json!({ "quant_gemv": own }));
    Device::with_options(options).unwrap()
}

fn gpu_tuned() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| crate::common::share(own_gpu_tuned()));
    &DEVICE
}

/// Asserts that ‖got − expected‖ is within `share` of ‖expected‖.
#[track_caller]
fn expect_near<T: Value>(what: &str, got: &Tensor<T>, expected: &[f64], share: f64) -> Result<()> {
    let values = Array::read(got)?.values;
    assert_eq!(values.len(), expected.len(), "the size of {what}");
    let squares: f64 = values.iter().zip(expected).map(|(got, expected)| (got - expected).powi(2)).sum();
    let error = (squares / expected.iter().map(|value| value * value).sum::<f64>()).sqrt();
    assert!(error <= share, "{what} is off by {error:.2e} of its norm, in {} on {:?}", T::DTYPE, got.device());
    Ok(())
}

/// What a tiny model may lose, having rounded its activations some thirty times.
fn model_share<T: Value>() -> f64 {
    1e-5 + 8.0 * T::ROUNDING.0
}

/// Asserts that a result is an error whose message has `words`.
#[track_caller]
fn names<T>(result: Result<T>, words: &str) {
    let Err(error) = result else { panic!("expected an error with {words:?}") };
    assert!(error.to_string().contains(words), "expected {words:?} in: {error}");
}
