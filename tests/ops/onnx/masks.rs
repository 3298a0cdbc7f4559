//! Attention's masks, as exporters spell them: each must give the plain formula's result, on the cheapest kernel.

use vulkern::onnx::Model;
use vulkern::{AttentionOptions, Device, Mode, Result, Rng, Tensor};

use super::assert_near;
use super::writer::{NONE, constant, load_on, node};
use crate::common::{own_device, profiled};

/// A mask of as many rows and columns is too large for the host to fold.
const TOKENS: usize = 36;

/// Self-attention of `x` with the bias `Where(seen, 0, hidden)`, or with `fills` the scores `Where(seen, …, hidden)`.
/// `parts` give `seen`, and may use `x`'s products `scores` and their `shape`.
fn attention(device: &Device, parts: &[Vec<u8>], hidden: f32, fills: bool) -> Result<Model> {
    let masked = match fills {
        true => vec![node("Where", &["seen", "products", "hidden"], "masked", NONE)],
        false => vec![
            node("Where", &["seen", "zero", "hidden"], "bias", NONE),
            node("Add", &["products", "bias"], "masked", NONE),
        ],
    };
    let common = [
        constant("zero", 1, &[], &0f32.to_le_bytes()),
        constant("hidden", 1, &[], &hidden.to_le_bytes()),
        node("Transpose", &["x"], "keys", NONE),
        node("MatMul", &["x", "keys"], "products", NONE),
        node("MatMul", &["x", "keys"], "scores", NONE),
        node("Shape", &["scores"], "shape", NONE),
        node("Softmax", &["masked"], "weights", NONE),
        node("MatMul", &["weights", "x"], "y", NONE),
    ];
    let model = load_on(device, tempfile::tempdir().unwrap().path(), &[&common, &masked[..], parts].concat())?;
    assert_eq!(model.patterns()["attention"], 1);
    Ok(model)
}

/// Checks a replay and a pass on the tape against the formula, and gives the replay's kernels and bits.
fn check(model: &Model, x: &Tensor<f32>, seen: &Tensor<bool>, hidden: f32) -> Result<(Vec<String>, Vec<f32>)> {
    let expected = seen.where_cond::<f32>(x.matmul(&x.transpose(0, 1)?)?, hidden)?.softmax(-1)?.matmul(x)?.into();
    assert_near("a first run", &model.run([("x", x)])?["y"], &expected, 1e-5)?;
    assert_near("the tape", &model.forward([("x", x)])?["y"], &expected, 1e-5)?;
    let (outputs, profile) = profiled(x.device(), || model.run([("x", x)]))?;
    let ops = profile.spans().iter().map(|span| span.op.to_string());
    Ok((ops.collect(), outputs["y"].to_typed::<f32>()?.to_vec()?))
}

fn input(device: &Device, tokens: usize) -> Result<Tensor<f32>> {
    Rng::new(device, 1)?.normal([tokens, 8], 0.0, 0.5)
}

#[test]
fn a_constant_mask_costs_a_replay_nothing() -> Result<()> {
    let x = input(&own_device(Mode::Fast), TOKENS)?;
    let patterns: [fn(usize, usize) -> bool; 5] = [
        |_, _| true,
        |query, key| key <= query,
        |query, key| key <= query + 1,
        |_, key| key % 3 == 0,
        // With a finite bias, the query that sees no key takes them all alike.
        |query, key| key < query,
    ];
    for (at, pattern) in patterns.into_iter().enumerate() {
        let seen: Vec<bool> = (0..TOKENS * TOKENS).map(|at| pattern(at / TOKENS, at % TOKENS)).collect();
        let stored = constant("stored", 9, &[TOKENS; 2], bytemuck::cast_slice(&seen));
        let parts = [stored, node("Expand", &["stored", "shape"], "seen", NONE)];
        let seen = Tensor::from_slice(x.device(), &seen, [TOKENS; 2])?;
        for (hidden, fills) in [(f32::MIN, false), (f32::MIN, true), (f32::NEG_INFINITY, false)] {
            if at == 4 && hidden.is_infinite() {
                continue;
            }
            let (ops, _) = check(&attention(x.device(), &parts, hidden, fills)?, &x, &seen, hidden)?;
            assert!(ops.iter().all(|op| !op.contains("where_cond")), "{ops:?}");
        }
    }
    Ok(())
}

#[test]
fn a_mask_that_follows_the_shape_is_dropped_or_becomes_causal() -> Result<()> {
    let device = &own_device(Mode::Fast);
    let attention_pipelines =
        || device.compiled().iter().filter(|own| own.kernel.name.starts_with("attention")).count();
    let ones = [constant("true", 9, &[], &[1]), node("Expand", &["true", "shape"], "ones", NONE)];
    for (op, attribute, causal) in [("Identity", NONE, false), ("Trilu", ("upper", 0), true)] {
        let model =
            attention(device, &[&ones[..], &[node(op, &["ones"], "seen", attribute)]].concat(), f32::MIN, false)?;
        for tokens in [TOKENS, 5] {
            let (x, all) = (input(device, tokens)?, Tensor::full(device, [tokens; 2], true)?);
            let by_hand = x.attention(&x, &x, AttentionOptions::default().scale(1.0).causal(causal))?.to_vec()?;
            let before = attention_pipelines();
            let (_, got) = check(&model, &x, &if causal { all.tril(0)? } else { all }, f32::MIN)?;
            assert_eq!((got, attention_pipelines()), (by_hand, before));
        }
    }
    Ok(())
}

#[test]
fn a_mask_that_depends_on_data_follows_it() -> Result<()> {
    let device = &own_device(Mode::Fast);
    let parts = [node("GreaterOrEqual", &["scores", "zero"], "seen", NONE)];
    for (hidden, fills) in [(f32::NEG_INFINITY, false), (f32::NEG_INFINITY, true), (f32::MIN, false)] {
        let model = attention(device, &parts, hidden, fills)?;
        for x in [input(device, TOKENS)?, input(device, TOKENS)?.flip(0)?] {
            let (ops, _) = check(&model, &x, &x.matmul(&x.transpose(0, 1)?)?.ge(0)?, hidden)?;
            assert_eq!(ops.iter().any(|op| op.contains("where_cond")), hidden.is_finite(), "{ops:?}");
        }
    }
    Ok(())
}
