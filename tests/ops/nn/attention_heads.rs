//! Attention with sinks, with values of another size, and with heads past 256.

use std::sync::LazyLock;

use vulkern::{AttentionOptions, GradcheckOptions, Mode, Rng, gradcheck};

use crate::common::options;
use crate::harness::*;

/// It takes four queries of one item at a time, so a window leaves the last chunk of `chunks` without keys.
static SMALL_CHUNKS: LazyLock<Device> = LazyLock::new(|| {
    let tuning = serde_json::json!({ "attention": { "chunk_scores": 48 } });
    crate::common::share(Device::with_options(options(Mode::Audit).tuning(tuning)).unwrap())
});

fn plain<'a, T: Float>() -> AttentionOptions<'a, T> {
    AttentionOptions::default()
}

cases! {
    on both_modes(), rounded Throughout;
    narrower_values: |q, k, v| q.attention(&k, &v, plain());
    wider_values: |q, k, v| q.attention(&k, &v, plain());
    sinks: |q, k, v, sinks| q.attention(&k, &v, plain().causal(true).sinks(&sinks));
    size_512: |q, k, v| q.attention(&k, &v, plain());
}

higher_cases! {
    higher_sinks: |q, k, v, sinks| q.attention(&k, &v, plain().sinks(&sinks));
    higher_chunks: |q, k, v, sinks| q.attention(&k, &v, plain().sinks(&sinks));
}

fn check_once(name: &'static str, op: fn(&mut Inputs) -> Result<vulkern::AnyTensor>) {
    let run = Run { device: &SMALL_CHUNKS, dtype: vulkern::DType::F32, layout: Layout::Strided };
    Case::load(module_path!(), name, Rounding::Throughout).check::<f32>(run, op);
}

#[test]
fn values_go_in_slices() {
    check_once("values_of_300", |x| Ok(x.get::<f32>("q")?.attention(&x.get("k")?, &x.get("v")?, plain())?.into()));
}

#[test]
fn chunks_follow_every_option() {
    check_once("chunks", |x| {
        let (sinks, bias, mask) = (x.get("sinks")?, x.get("bias")?, x.get("mask")?);
        let options = plain().causal(true).window(3).soft_cap(2.0).sinks(&sinks).bias(&bias).mask(&mask);
        Ok(x.get::<f32>("q")?.attention(&x.get("k")?, &x.get("v")?, options)?.into())
    });
}

#[test]
fn chunks_keep_their_dropout_for_the_gradient() -> Result<()> {
    let device = &*SMALL_CHUNKS;
    let (q, k) = (Tensor::<f32>::zeros(device, [30, 260])?, Tensor::zeros(device, [3, 260])?);
    let attend = |v: &Tensor<f32>| q.attention(&k, v, plain().dropout(0.5, &Rng::new(device, 3)?));
    let identity = Tensor::eye(device, 3, 3)?;
    let weights = attend(&identity)?.to_vec()?;
    assert!(weights.iter().all(|&weight| weight == 0.0 || (weight - 2.0 / 3.0).abs() < 1e-6));
    assert!((26..65).contains(&weights.iter().filter(|&&weight| weight == 0.0).count()));
    gradcheck(|[v]| attend(v), [&identity], GradcheckOptions::default())
}

#[test]
fn a_sink_of_minus_infinity_is_none() -> Result<()> {
    let (x, device) = (ones([2, 16]), both_modes()[0]);
    let sinks = Tensor::full(device, [1], f32::NEG_INFINITY)?.requires_grad();
    let mask = Tensor::from_slice(device, &[false, true], [2, 1])?;
    let y = x.attention(&x, &x, plain().sinks(&sinks).mask(&mask))?;
    expect_values(&y.sum(1)?, &[0.0, 16.0])?;
    expect_values(&y.sum(..)?.backward()?.get(&sinks).unwrap(), &[0.0])
}

#[test]
fn bad_and_empty_shapes() -> Result<()> {
    let (x, wide) = (ones([2, 3, 8]), ones([2, 300]));
    refused!(x.attention(&x, &x, plain().sinks(&ones([3]))), Shape, "attention");
    refused!(x.attention(&x, &x, plain().sinks(&elsewhere([2]))), WrongDevice, "attention");
    refused!(x.attention(&x, &ones([2, 3, 513]), plain()), Limit, "attention");
    refused!(wide.attention(&wide, &wide, plain().mask(&elsewhere([2, 2]))), WrongDevice, "attention");
    expect_values(&wide.attention(&ones([0, 300]), &ones([0, 2]), plain())?, &[0.0; 4])?;
    assert_eq!(ones([0, 300]).attention(&wide, &wide, plain())?.shape(), [0, 300]);
    assert_eq!(x.attention(&x, &ones([2, 3, 0]), plain())?.shape(), [2, 3, 0]);
    Ok(())
}
