//! A model's folder as people save it, and as they damage it.

use serde_json::{Value, json};
use vulkern::models::{Bert, Llama, LlamaConfig, LlamaOptions};

use super::{expect_near, expected, ids, model, model_share, names};
use crate::harness::*;

fn config() -> Value {
    serde_json::from_slice(&std::fs::read(model("llama/config.json")).unwrap()).unwrap()
}

fn changed(changes: Value) -> Value {
    let mut config = config();
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    config
}

/// Loads the tiny model's weights, cut to `len` bytes, under this text as its settings.
fn load(text: &str, len: usize) -> Result<Llama<f32>> {
    let (folder, weights) = (tempfile::tempdir().unwrap(), std::fs::read(model("llama/model.safetensors")).unwrap());
    std::fs::write(folder.path().join("config.json"), text).unwrap();
    std::fs::write(folder.path().join("model.safetensors"), &weights[..len.min(weights.len())]).unwrap();
    Llama::load(both_modes()[1], folder.path(), LlamaOptions::default())
}

#[test]
fn an_older_config_from_notepad_gives_the_same_model() -> Result<()> {
    let mut scaling = config()["rope_parameters"].clone();
    let scaling = scaling.as_object_mut().unwrap();
    let (base, kind) = (scaling.remove("rope_theta").unwrap().as_f64().unwrap() as u64, scaling.remove("rope_type"));
    scaling.insert("type".into(), kind.into());
    let older = changed(json!({
        "rope_parameters": null, "rope_scaling": scaling, "rope_theta": base, "head_dim": null, "hidden_act": null,
        "eos_token_id": [1, 7], "transformers.js_config": { "unknown": [1, null] },
    }));
    let model = load(&format!("\u{feff}{older:#}").replace('\n', "\r\n"), usize::MAX)?;
    assert_eq!(model.config().end_tokens, [1, 7]);
    let logits = model.forward(&Tensor::from_slice(model.device(), &ids("ids")[..30], [1, 30])?)?;
    expect_near(
        "the logits",
        &logits.narrow(2, 0, 24)?,
        &expected("folder/logits").values[..30 * 24],
        model_share::<f32>(),
    )?;
    for (end, tokens) in [(json!(2), &[2][..]), (json!(null), &[])] {
        assert_eq!(LlamaConfig::from_json(&changed(json!({ "eos_token_id": end })).to_string())?.end_tokens, tokens);
    }
    Ok(())
}

#[test]
fn a_lying_config_names_its_cause() {
    for (changes, words) in [
        (json!({ "model_type": "mamba" }), "has \"mamba\" as \"model_type\", which should be \"llama\""),
        (json!({ "hidden_act": "gelu" }), "\"hidden_act\""),
        (json!({ "hidden_size": null }), "has no \"hidden_size\""),
        (json!({ "hidden_size": "64" }), "a whole number"),
        (json!({ "num_attention_heads": 0 }), "has 0 as \"num_attention_heads\""),
        (json!({ "num_key_value_heads": 3 }), "a divisor of the 4 heads"),
        (json!({ "head_dim": 1 << 20 }), "from 2 to 512"),
        (json!({ "vocab_size": 1 << 28 }), "has shape [283, 64], not [268435456, 64]"),
        (json!({ "num_hidden_layers": 1 << 28 }), "at most 4096"),
        (json!({ "num_hidden_layers": 4096 }), "missing [\"model.layers.2."),
        (json!({ "num_hidden_layers": 1 }), "extra [\"model.layers.1."),
        (json!({ "rope_parameters": { "rope_type": "dynamic" } }), "has \"dynamic\" as \"rope_type\""),
        (json!({ "eos_token_id": "</s>" }), "a token or a list of tokens"),
        (json!({ "quantization_config": { "quant_method": "awq" } }), "GGUF files only"),
    ] {
        names(load(&changed(changes).to_string(), usize::MAX), words);
    }
    names(load("[]", usize::MAX), "is not a JSON object");
    names(load(&config().to_string(), 100_000), "is cut short");
}

#[test]
fn what_is_no_model_is_named() {
    let (device, empty) = (both_modes()[1], tempfile::tempdir().unwrap());
    let llama = |path: &std::path::Path| Llama::<f32>::load(device, path, LlamaOptions::default());
    names(llama(empty.path()), "config.json\" cannot be read");
    names(llama("models/missing.gguf".as_ref()), "no such folder or file");
    names(llama(&model("llama/config.json")), "is not a GGUF file");
    names(llama(&model("bert")), "has \"bert\" as \"model_type\"");
    names(Bert::<f32>::load(device, model("llama")), "has \"llama\" as \"model_type\"");
    names(vulkern::io::download("../up", "config.json"), "not of the form owner/name/file");
}
