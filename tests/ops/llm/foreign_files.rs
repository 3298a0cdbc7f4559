//! A setting or a tensor that would change a model's result is applied or refused.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use vulkern::StateDict;
use vulkern::io::{Weights, save};
use vulkern::models::{Bert, Llama, LlamaOptions, Lora, Tokenizer};
use vulkern::nn::{Embedding, Linear, Members, Module};

use super::{expect_near, ids, model, names};
use crate::harness::*;

fn device() -> &'static Device {
    both_modes()[1]
}

/// A copy of a fixture's folder, with changes to one of its JSON files.
fn changed(fixture: &str, file: &str, changes: Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in model(fixture).read_dir().unwrap().map(|entry| entry.unwrap()) {
        std::fs::write(folder.path().join(entry.file_name()), std::fs::read(entry.path()).unwrap()).unwrap();
    }
    let mut settings: Value = serde_json::from_slice(&std::fs::read(folder.path().join(file)).unwrap()).unwrap();
    settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    std::fs::write(folder.path().join(file), settings.to_string()).unwrap();
    folder
}

fn llama(folder: impl AsRef<Path>) -> Result<Llama<f32>> {
    Llama::load(device(), folder, LlamaOptions::default())
}

fn logits(model: &Llama<f32>) -> Result<Vec<f32>> {
    model.forward(&Tensor::from_slice(device(), &ids("ids")[..4], [1, 4])?)?.to_vec()
}

fn keep_tensors(path: &Path, keeps: impl Fn(&str) -> bool) -> Result<()> {
    let weights = Weights::open(path)?;
    let named = |name: &str| Ok((name.to_owned(), (&weights.tensor::<f32>(device(), name)?).into()));
    save(path, &weights.names().filter(|name| keeps(name)).map(named).collect::<Result<StateDict>>()?)
}

#[test]
fn another_architecture_under_llamas_name_is_refused() {
    names(llama(changed("llama", "config.json", json!({ "attention_bias": false }))), "_proj.bias");
    names(llama(changed("llama", "config.json", json!({ "sliding_window": 8 }))), "sliding_window");
}

#[test]
fn the_head_is_the_files_own() -> Result<()> {
    let tied = llama(changed("llama", "config.json", json!({ "tie_word_embeddings": true })))?;
    assert_eq!(logits(&tied)?, logits(&llama(model("llama"))?)?);
    let headless = changed("llama", "config.json", json!({}));
    keep_tensors(&headless.path().join("model.safetensors"), |name| name != "lm_head.weight")?;
    names(llama(headless), "lm_head");
    Ok(())
}

#[test]
fn tensors_that_would_be_lost_or_lacking_are_errors() -> Result<()> {
    struct Tied(Embedding<f32>, Linear<f32>);
    impl Module for Tied {
        fn members(&self, members: &mut Members) {
            members.module("model.embed_tokens", &self.0).module("lm_head", &self.1);
        }
    }
    let embedding = Embedding::from_tensor(Tensor::zeros(device(), [283, 64])?)?;
    let head = Linear::from_tensors(embedding.weight.clone(), None)?;
    names(Weights::open(model("llama"))?.load_matching(&Tied(embedding, head).state_dict()), "lm_head.weight");

    let shallow = changed("bert", "config.json", json!({ "num_hidden_layers": 1 }));
    names(Bert::<f32>::load(device(), shallow), "layer.1");

    let empty = changed("lora", "adapter_config.json", json!({}));
    keep_tensors(&empty.path().join("adapter_model.safetensors"), |_| false)?;
    names(Lora::load(&llama(model("llama"))?, empty), "adapter_model");
    Ok(())
}

#[test]
fn an_adapter_that_rewrites_its_base_is_refused() -> Result<()> {
    let base = llama(model("llama"))?;
    for start in ["pissa", "pissa_niter_4", "olora", "loftq", "corda"] {
        let folder = changed("lora", "adapter_config.json", json!({ "init_lora_weights": start }));
        names(Lora::load(&base, folder), "init_lora_weights");
    }
    Lora::load(&base, changed("lora", "adapter_config.json", json!({ "init_lora_weights": "gaussian" }))).map(drop)
}

#[test]
fn a_folders_pooling_and_normalisation_are_used() -> Result<()> {
    let (folder, tokens) = (changed("bert", "config.json", json!({})), [ids("bert/ids")[..5].to_vec()]);
    let module =
        |path: &str, kind: &str| json!({ "path": path, "type": format!("sentence_transformers.models.{kind}") });
    std::fs::create_dir(folder.path().join("1_Pooling")).unwrap();
    let pooling = json!({ "pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false });
    std::fs::write(folder.path().join("1_Pooling/config.json"), pooling.to_string()).unwrap();
    let modules = [module("", "Transformer"), module("1_Pooling", "Pooling"), module("2_Normalize", "Normalize")];
    let first = &super::expected("bert/hidden").values[..32];
    for (count, length) in [(2, 1.0), (3, first.iter().map(|x| x * x).sum::<f64>().sqrt())] {
        std::fs::write(folder.path().join("modules.json"), json!(modules[..count]).to_string()).unwrap();
        let expected: Vec<_> = first.iter().map(|x| x / length).collect();
        expect_near("the embedding", &Bert::<f32>::load(device(), &folder)?.embed(&tokens)?, &expected, 1e-4)?;
    }
    Ok(())
}

#[test]
fn a_template_renders_as_in_transformers() -> Result<()> {
    let folder = changed("llama", "tokenizer_config.json", json!({ "chat_template": "the older one" }));
    let rendered = |template: &str| {
        std::fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
        let tokenizer = Tokenizer::load(&folder)?;
        tokenizer.decode(&tokenizer.chat(&[("user", "it's a<b")])?)
    };
    assert_eq!(rendered("the file")?, "the file");
    assert_eq!(rendered("{{ messages[0] | tojson }}")?, r#"{"role": "user", "content": "it's a<b"}"#);
    assert_eq!(rendered("a{% generation %}b{% endgeneration %}c")?, "abc");
    assert!(rendered("{{ strftime_now('%Y') }}")?.parse::<u32>().is_ok_and(|year| year > 2000));
    Ok(())
}

#[test]
fn a_mistyped_folder_is_named_first() {
    names(llama("tests/final"), "no such folder");
}

/// A GGUF file of a vocabulary, with `flags` under `tokenizer.ggml`.
fn vocabulary(kind: &str, tokens: &[(&str, f32, i32)], merges: &[&str], flags: &[(&str, bool)]) -> Result<Tokenizer> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let array = |kind: u32, items: Vec<Vec<u8>>| {
        [&9u32.to_le_bytes()[..], &kind.to_le_bytes(), &(items.len() as u64).to_le_bytes(), &items.concat()].concat()
    };
    let mut values = vec![
        ("model", [&8u32.to_le_bytes()[..], &text(kind)].concat()),
        ("tokens", array(8, tokens.iter().map(|token| text(token.0)).collect())),
        ("scores", array(6, tokens.iter().map(|token| token.1.to_le_bytes().into()).collect())),
        ("token_type", array(5, tokens.iter().map(|token| token.2.to_le_bytes().into()).collect())),
        ("merges", array(8, merges.iter().map(|merge| text(merge)).collect())),
    ];
    values.extend(flags.iter().map(|&(name, value)| (name, vec![7, 0, 0, 0, value.into()])));
    let mut bytes = [&b"GGUF\x03\0\0\0"[..], &0u64.to_le_bytes(), &(values.len() as u64).to_le_bytes()].concat();
    bytes.extend(values.into_iter().flat_map(|(key, value)| [text(&format!("tokenizer.ggml.{key}")), value].concat()));
    bytes.resize(bytes.len().next_multiple_of(32), 0);
    let file = tempfile::Builder::new().suffix(".gguf").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Tokenizer::load(file.path())
}

const PIECES: [(&str, f32, i32); 9] = [
    ("<unk>", 0.0, 2),
    ("<s>", 0.0, 3),
    ("</s>", 0.0, 3),
    ("▁▁", -1e9, 1),
    ("▁▁▁▁", -1e9, 1),
    ("▁▁▁", -1e9, 1),
    ("▁▁▁▁▁", -1e9, 1),
    ("▁", -5.0, 1),
    ("a", -6.0, 1),
];

#[test]
fn tied_scores_merge_from_the_left_as_in_sentencepiece() -> Result<()> {
    let tokenizer = vocabulary("llama", &PIECES, &[], &[])?;
    assert_eq!(tokenizer.encode("a      a")?, [1, 7, 8, 6, 7, 8]);
    assert_eq!(tokenizer.encode("a        a")?, [1, 7, 8, 6, 5, 8]);
    Ok(())
}

#[test]
fn a_ggufs_tokenizer_is_llama_cpps() -> Result<()> {
    assert_eq!(vocabulary("llama", &PIECES, &[], &[("add_eos_token", true)])?.encode("a")?, [1, 7, 8, 2]);
    // Without `pre`, digits go in threes.
    let digits = ["1", "11", "1111"].map(|token| (token, 0.0, 1));
    assert_eq!(vocabulary("gpt2", &digits, &["1 1", "11 11"], &[])?.encode("1111")?, [1, 0, 0]);
    Ok(())
}

#[test]
fn a_gguf_stops_at_an_end_token_that_no_key_names() -> Result<()> {
    let (mut bytes, file) = (std::fs::read(model("llama.gguf")).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let end = Tokenizer::load(model("llama.gguf"))?.encode("<|end|>")?.pop().unwrap();
    let at = bytes.windows(12).position(|key| key == b"eos_token_id").unwrap();
    bytes[at..at + 3].copy_from_slice(b"pad");
    std::fs::write(&file, bytes).unwrap();
    assert!(llama(&file)?.config().end_tokens.contains(&end));
    Ok(())
}
