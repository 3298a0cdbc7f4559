//! The whole of SmolLM2-135M against `transformers` and llama.cpp, from the folder that tool/reference/llm_smollm.py
//! fills and `VULKERN_TEST_SMOLLM` names.

use std::path::PathBuf;

use vulkern::io::Weights;
use vulkern::models::{DecoderOptions, Llama, LlamaOptions};

use crate::harness::*;

fn folder() -> PathBuf {
    std::env::var_os("VULKERN_TEST_SMOLLM").expect("VULKERN_TEST_SMOLLM names the folder").into()
}

#[test]
#[ignore = "it needs VULKERN_TEST_SMOLLM, and minutes of a software device"]
fn logits_match_transformers() -> Result<()> {
    let (device, reference) = (both_modes()[1], Weights::open(folder().join("logits.safetensors"))?);
    let model = Llama::<f32>::load(device, "HuggingFaceTB/SmolLM2-135M-Instruct", LlamaOptions::default())?;
    let logits = model.forward(&reference.tensor::<i32>(device, "ids")?.unsqueeze(0)?)?.squeeze(0)?;
    let worst = logits.sub(&reference.tensor::<f32>(device, "logits")?)?.abs()?.max(..)?.item()?;
    println!("over {} tokens the logits differ by at most {worst:e}", logits.shape()[0]);
    assert!(worst < 1e-3);
    Ok(())
}

/// Step by step, from the start of the text. A software device needs about two seconds of a core for each step.
#[test]
#[ignore = "it needs VULKERN_TEST_SMOLLM, and minutes of a software device"]
fn rounded_activations_keep_the_perplexity() -> Result<()> {
    let (device, text) = (both_modes()[1], std::fs::read_to_string(folder().join("text.txt")).unwrap());
    let steps = if is_software() { 128 } else { 1024 };
    for file in ["q4_k_m.gguf", "q8_0.gguf"] {
        let model = Llama::<f32>::load(device, folder().join(file), LlamaOptions::default())?;
        let ids = model.tokenizer()?.encode(&text)?;
        let perplexity = |rounds| -> Result<f64> {
            let mut decoder = model
                .clone()
                .round_activations(rounds)
                .decoder(&[&ids[..1]], DecoderOptions::default().steps(steps))?;
            let mut loss = 0.0;
            for pair in ids[1..].windows(2).take(steps) {
                decoder.tokens().write(&pair[..1])?;
                decoder.step()?;
                loss +=
                    f64::from(decoder.logits().cross_entropy(&Tensor::from_slice(device, &pair[1..], [1])?)?.item()?);
            }
            Ok((loss / steps as f64).exp())
        };
        let (exact, rounded) = (perplexity(false)?, perplexity(true)?);
        println!("{file}: over {steps} steps, perplexity {exact:.3}, and {rounded:.3} with rounding");
        assert!(rounded != exact && rounded / exact < 1.005);
    }
    Ok(())
}

/// llama.cpp scores the second half of each chunk.
#[test]
#[ignore = "it needs VULKERN_TEST_SMOLLM, and minutes of a software device"]
fn perplexities_match_llama_cpp() -> Result<()> {
    let read = |name| std::fs::read_to_string(folder().join(name)).unwrap();
    let (device, summary) = (both_modes()[1], read("perplexity.json").parse::<serde_json::Value>().unwrap());
    let [context, chunks] = ["context", "chunks"].map(|key| summary[key].as_u64().unwrap() as usize);
    for (file, theirs) in summary["perplexities"].as_object().unwrap() {
        let model = Llama::<f32>::load(device, folder().join(file), LlamaOptions::default())?;
        let ids = Tensor::from_slice(
            device,
            &model.tokenizer()?.encode(&read("text.txt"))?[..chunks * context],
            [chunks, context],
        )?;
        let logits = model.forward(&ids)?.narrow(1, context / 2, context / 2 - 1)?.flatten(0, 1)?;
        let loss = logits.cross_entropy(&ids.narrow(1, context / 2 + 1, context / 2 - 1)?.flatten(0, 1)?)?;
        let (ours, theirs) = (f64::from(loss.item()?).exp(), theirs.as_f64().unwrap());
        println!("{file}: perplexity {ours:.3}, and llama.cpp's {theirs:.3}");
        assert!((ours / theirs - 1.0).abs() < 0.01);
    }
    Ok(())
}
