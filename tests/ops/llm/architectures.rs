//! A seeded tiny model of each architecture against `transformers`, from tool/reference/llm_architectures.py. That script
//! also holds each GGUF file to llama.cpp.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};
use vulkern::QuantFormat;
use vulkern::io::Weights;
use vulkern::models::blocks::{FeedForward, Norms, QkNorm};
use vulkern::models::{DecoderOptions, Llama, LlamaConfig, LlamaOptions, Lora};
use vulkern::nn::Module;

use super::{expect_near, gpu_tuned, model, model_share, names};
use crate::harness::*;

pub const VOCABULARY: usize = 24;
const LENGTH: usize = 24;

pub fn path(name: &str) -> PathBuf {
    model("architectures").join(name)
}

pub fn expected(name: &str) -> Vec<f64> {
    read_fixture("architectures", name).remove("").unwrap_or_else(|| panic!("the fixture has no {name}")).1.values
}

pub fn ids() -> Vec<i32> {
    expected("ids").iter().map(|&id| id as i32).collect()
}

fn load<T: Float>(device: &Device, path: impl AsRef<Path>) -> Result<Llama<T>> {
    Ok(Llama::load(device, path, LlamaOptions::default())?.round_activations(false))
}

fn one_pass<T: Float>(model: &Llama<T>, tokens: usize) -> Result<Tensor<T>> {
    model.forward(&Tensor::from_slice(model.device(), &ids()[..tokens], [1, tokens])?)
}

/// One pass. Then a prompt for flash attention and one for the decode kernel, and forced steps to the end of the text.
fn matches<T: Value + Float>(model: &Llama<T>, logits: &[f64]) -> Result<()> {
    expect_near("the logits", &one_pass(model, LENGTH)?, logits, model_share::<T>())?;
    let (ids, starts) = (ids(), [19, 3]);
    let options = DecoderOptions::default().steps(LENGTH - starts[0]).cache(T::DTYPE.to_string().parse()?);
    let mut decoder = model.decoder(&starts.map(|start| &ids[..start]), options)?;
    let (mut got, mut wanted) = (Vec::new(), Vec::new());
    for step in 0.. {
        got.extend(decoder.logits().to_vec()?);
        wanted.extend(starts.iter().flat_map(|start| &logits[(start + step - 1) * VOCABULARY..][..VOCABULARY]));
        if decoder.steps_left() == 0 {
            break;
        }
        decoder.tokens().write(&starts.map(|start| ids[start + step]))?;
        decoder.step()?;
    }
    let got = Tensor::from_slice(model.device(), &got, [got.len()])?;
    expect_near("the decoded logits", &got, &wanted, model_share::<T>())
}

/// A software device takes one mode, so that all models share its pipelines.
pub fn some_devices() -> Vec<&'static Device> {
    if is_software() { vec![both_modes()[1]] } else { both_modes().to_vec() }
}

macro_rules! architectures {
    ($($name:ident: $($suffix:literal),+;)*) => {$(
        #[test]
        fn $name() {
            let name = stringify!($name);
            for suffix in [$($suffix),+] {
                on(some_devices(), |device| {
                    matches(&load::<f32>(device, path(&format!("{name}{suffix}")))?, &expected(&format!("{name}/logits")))
                });
            }
        }
    )*};
}

architectures! {
    mistral: "";
    mixtral: "", ".gguf";
    qwen2: "", ".gguf";
    qwen2_windowed: "";
    qwen3: "", ".gguf";
    qwen3_moe: "", ".gguf";
    qwen3_moe_mixed: "";
    gemma2: "", ".gguf";
    gemma3: "", ".gguf";
    phi3: "", ".gguf";
    phi3_windowed: "";
    smollm3: "", ".gguf";
    granite: "", ".gguf";
    olmo2: "", ".gguf";
    gpt_oss: "", ".gguf";
    gpt_oss_mxfp4: "";
    qwen3_5: "", ".gguf";
    qwen3_5_moe: "", ".gguf";
    qwen3_5_uneven: "";
    gemma4: "", ".gguf";
    gemma4_moe: "", ".gguf";
    gemma4_unified: "";
}

#[test]
fn experts_on_rounded_activations_match_transformers_on_the_same() {
    on([gpu_tuned()], |device| {
        let (model, ids) = (load::<f32>(device, path("gpt_oss_mxfp4"))?.round_activations(true), ids());
        let mut decoder = model.decoder(&[&ids[..2]; 2], DecoderOptions::default().steps(1).cache(QuantFormat::F32))?;
        decoder.tokens().write(&[ids[2]; 2])?;
        decoder.step()?;
        expect_near("the logits", decoder.logits(), &expected("gpt_oss_mxfp4/rounded").repeat(2), model_share::<f32>())
    });
}

#[test]
fn routed_and_recurrent_steps_are_clean_in_audit() {
    on([gpu_tuned()], |device| {
        for name in ["qwen3_5_moe", "gemma4_moe"] {
            let (model, ids) = (load::<f32>(device, path(name))?, ids());
            let options = DecoderOptions::default().steps(1).cache(QuantFormat::F32);
            let mut decoder = model.decoder(&[&ids[..2]; 2], options)?;
            decoder.tokens().write(&[ids[2]; 2])?;
            decoder.step()?;
            let logits = expected(&format!("{name}/logits"))[2 * VOCABULARY..][..VOCABULARY].repeat(2);
            expect_near(name, decoder.logits(), &logits, model_share::<f32>())?;
        }
        Ok(())
    });
}

#[test]
fn a_packed_cache_takes_the_norms_of_its_heads() -> Result<()> {
    let (model, ids) = (load::<f32>(both_modes()[1], path("gemma4"))?, ids());
    let mut decoder = model.decoder(&[&ids[..7]], DecoderOptions::default().steps(1).cache(QuantFormat::Int8))?;
    decoder.tokens().write(&[ids[7]])?;
    decoder.step()?;
    // Bytes round each key and value by up to 0.4% of its greatest element, and the scores are not scaled down.
    expect_near("the logits", decoder.logits(), &expected("gemma4/logits")[7 * VOCABULARY..][..VOCABULARY], 0.05)
}

#[test]
fn a_window_and_soft_caps_in_halves() {
    let logits = expected("gemma2/logits");
    on(some_devices(), |device| matches(&load::<f16>(device, path("gemma2"))?, &logits));
    if !is_software() {
        on(devices(), |device| matches(&load::<bf16>(device, path("gemma2"))?, &logits));
    }
}

#[test]
fn sinks_in_halves() {
    on(some_devices(), |device| matches(&load::<f16>(device, path("gpt_oss"))?, &expected("gpt_oss/logits")));
}

#[test]
fn a_decoder_loads_from_beside_its_vision_tower() -> Result<()> {
    for (name, model_type, prefix, vision) in [
        ("gemma3", "gemma3", "language_model.model.", "vision_tower.vision_model.post_layernorm.weight"),
        ("gemma4_moe", "gemma4", "model.language_model.", "model.embed_vision.embedding_projection.weight"),
        ("qwen3_5_moe", "qwen3_5_moe", "model.language_model.", "model.visual.merger.norm.weight"),
    ] {
        let (device, folder, weights) = (both_modes()[1], tempfile::tempdir().unwrap(), Weights::open(path(name))?);
        let text: Json = serde_json::from_slice(&std::fs::read(path(name).join("config.json")).unwrap()).unwrap();
        let config = json!({ "model_type": model_type, "text_config": text, "eos_token_id": [2, 7] });
        std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let renamed = |name: &str| {
            let stored = name.strip_prefix("model.").map(|own| own.trim_start_matches("language_model."));
            let stored = stored.map_or(name.into(), |own| format!("{prefix}{own}"));
            Ok((stored, (&weights.tensor::<f16>(device, name)?).into()))
        };
        let vision = (vision.to_owned(), (&Tensor::<f16>::zeros(device, [4])?).into());
        let tensors = weights.names().map(renamed).chain([Ok(vision)]).collect::<Result<vulkern::StateDict>>()?;
        vulkern::io::save(folder.path().join("model.safetensors"), &tensors)?;
        let model = load::<f32>(device, &folder)?;
        assert_eq!(model.config().end_tokens, [2, 7]);
        expect_near(name, &one_pass(&model, LENGTH)?, &expected(&format!("{name}/logits")), model_share::<f32>())?;
    }
    Ok(())
}

#[test]
fn longrope_takes_its_short_factors_for_a_short_text() {
    on(some_devices(), |device| {
        ["phi3", "phi3.gguf"].into_iter().try_for_each(|name| {
            expect_near(
                name,
                &one_pass(&load::<f32>(device, path(name))?, 12)?,
                &expected("phi3/short"),
                model_share::<f32>(),
            )
        })
    });
}

#[test]
fn adapters_match_peft_and_merge() {
    on(some_devices(), |device| {
        let models =
            [("phi3", ".gguf"), ("gemma2", ""), ("olmo2", ""), ("gpt_oss", ""), ("qwen3_5", ".gguf"), ("gemma4", "")];
        for (name, suffix) in models {
            let base = load::<f32>(device, path(&format!("{name}{suffix}")))?;
            let lora = Lora::load(&base, path(&format!("{name}_lora")))?;
            let (model, adapted) = (base.with_lora(&lora)?, expected(&format!("{name}/adapted")));
            let logits = one_pass(&model, LENGTH)?.squeeze(0)?;
            expect_near("the logits", &logits, &adapted, model_share::<f32>())?;
            let labels = Tensor::from_slice(device, &ids()[1..], [LENGTH - 1])?;
            let gradients = logits.narrow(0, 0, LENGTH - 1)?.cross_entropy(&labels)?.backward()?;
            assert_eq!(lora.parameters().len(), 8);
            for (key, parameter) in lora.named_parameters() {
                let got = gradients.get(&parameter.downcast::<f32>().unwrap()).unwrap();
                expect_near(&key, &got, &expected(&format!("{name}/gradient/{key}")), 2.0 * model_share::<f32>())?;
            }
            let merged = one_pass(&model.merge_lora(QuantFormat::F32)?, LENGTH)?;
            expect_near("the merged logits", &merged, &adapted, model_share::<f32>())?;
        }
        Ok(())
    });
}

#[test]
fn an_architecture_can_be_written_outside_the_crate() -> Result<()> {
    let (device, weights) = (both_modes()[1], Weights::open(path("olmo2"))?);
    let mut config = LlamaConfig::sizes_from_json(&std::fs::read_to_string(path("olmo2/config.json")).unwrap())?;
    config.each_layer(|_, layer| (layer.norms, layer.attention.qk_norm) = (Norms::After, QkNorm::AllHeads));
    let build = |config| {
        Llama::<f32>::from_weights(config, |name, _| weights.tensor::<f16>(device, name)?.quantize(QuantFormat::F16))
    };
    matches(&build(config.clone())?, &expected("olmo2/logits"))?;

    let broken = |change: fn(&mut LlamaConfig), words| {
        let mut config = config.clone();
        change(&mut config);
        names(build(config), words);
    };
    broken(|config| config.pattern.clear(), "a pattern");
    broken(|config| config.pattern[1].attention.window = Some(0), "windows");
    broken(|config| config.pattern[0].attention.soft_cap = Some(0.0), "soft caps");
    broken(|config| config.logit_scale = f32::NAN, "finite");
    broken(|config| config.head_size = 4, "fit a head");
    broken(
        |config| config.pattern[0].feed_forward = FeedForward::Experts(vulkern::models::blocks::Experts::new(2, 3, 8)),
        "active",
    );
    Ok(())
}

/// The model of a fixture's folder, with keys of its settings replaced or removed.
pub fn changed(name: &str, changes: Json, removed: &[&str]) -> Result<Llama<f32>> {
    let folder = tempfile::tempdir().unwrap();
    let mut config: Json = serde_json::from_slice(&std::fs::read(path(name).join("config.json")).unwrap()).unwrap();
    config.as_object_mut().unwrap().retain(|key, _| !removed.contains(&key.as_str()));
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    std::fs::copy(path(name).join("model.safetensors"), folder.path().join("model.safetensors")).unwrap();
    load(both_modes()[1], folder)
}

#[test]
fn older_settings_give_the_same_models() -> Result<()> {
    let linear = json!({ "rope_type": "linear", "factor": 2 });
    let yarn = json!({ "type": "yarn", "factor": 4, "original_max_position_embeddings": 16 });
    for (name, changes, removed) in [
        ("gemma3", json!({ "rope_theta": 500, "rope_scaling": linear }), &["rope_parameters", "layer_types"][..]),
        ("gemma2", json!({ "hidden_act": "gelu_pytorch_tanh" }), &["layer_types", "tie_word_embeddings"]),
        (
            "qwen2",
            json!({ "rope_theta": 20, "rope_scaling": yarn, "sliding_window": 3 }),
            &["rope_parameters", "layer_types"],
        ),
        ("qwen2", json!({ "rope_scaling": {} }), &[]),
        ("qwen2_windowed", json!({}), &["layer_types"]),
        ("smollm3", json!({}), &["no_rope_layers", "rope_parameters"]),
        ("qwen3_5", json!({ "full_attention_interval": 2 }), &["layer_types"]),
        ("gemma4_moe", json!({ "global_head_dim": 16, "num_global_key_value_heads": 1 }), &["per_layer_config"]),
    ] {
        let logits = one_pass(&changed(name, changes, removed)?, LENGTH)?;
        expect_near(name, &logits, &expected(&format!("{name}/logits")), model_share::<f32>())?;
    }
    Ok(())
}

#[test]
fn smollm3_has_a_window_where_its_layer_types_say() -> Result<()> {
    let types = ["sliding_attention", "full_attention", "full_attention", "full_attention"];
    let model = changed("smollm3", json!({ "sliding_window": 5, "layer_types": types }), &[])?;
    assert_eq!([0, 3].map(|index| model.config().pattern[index].attention.window), [Some(5), None]);
    Ok(())
}

#[test]
fn a_window_that_is_split_among_workgroups_equals_one_pass() -> Result<()> {
    let model = changed("phi3_windowed", json!({ "sliding_window": 1030, "max_position_embeddings": 2048 }), &[])?;
    let mut rng = fastrand::Rng::with_seed(3);
    let text: Vec<_> = (0..1100).map(|_| rng.i32(0..24)).collect();
    let mut decoder = model.decoder(&[&text[..1099]], DecoderOptions::default().steps(1).cache(QuantFormat::F32))?;
    decoder.tokens().write(&text[1099..])?;
    decoder.step()?;
    let whole = model.forward(&Tensor::from_slice(model.device(), &text, [1, 1100])?)?.narrow(1, 1099, 1)?;
    expect_near("the logits", decoder.logits(), &Array::read(&whole)?.values, model_share::<f32>())
}

#[test]
fn a_windowed_layer_keeps_its_keys_in_a_ring() -> Result<()> {
    let model = changed("phi3_windowed", json!({ "max_position_embeddings": 4096 }), &[])?;
    let (text, logits) = (ids(), expected("phi3_windowed/logits"));
    // One layer sees only its window of 5, and RoPE only distances, so the text may follow anything. It straddles the
    // end of the ring, which has 2,112 slots.
    let long = [&[3; 2100], &text[..]].concat();
    let options = DecoderOptions::default().steps(300).cache(QuantFormat::F32);
    let mut decoder = model.decoder(&[&long[..2110], &text[..10]], options)?;
    let check = |decoder: &vulkern::models::Decoder<f32>, ends: [usize; 2]| {
        let rows = ends.map(|end| &logits[(end - 1) * VOCABULARY..][..VOCABULARY]);
        expect_near("the logits", decoder.logits(), &rows.concat(), model_share::<f32>())
    };
    for (end, &token) in (10..).zip(&text[10..15]) {
        check(&decoder, [end; 2])?;
        decoder.tokens().write(&[token; 2])?;
        decoder.step()?;
    }
    decoder.resume(0, 2105, &text[5..14])?;
    check(&decoder, [14, 15])?;
    names(decoder.resume(0, 7, &[1]), "0 or at least 8");
    decoder.resume(0, 0, &text[..6])?;
    decoder.resume(0, 2, &text[2..4])?;
    check(&decoder, [4, 15])
}

#[test]
fn what_an_architecture_does_not_apply_is_refused() {
    for (name, changes, words) in [
        ("qwen2", json!({ "model_type": "qwen3", "head_dim": 8 }), "q_norm"),
        ("qwen3", json!({ "attn_logit_softcapping": 30 }), "attn_logit_softcapping"),
        ("qwen3", json!({ "rope_parameters": { "rope_type": "yarn", "mscale": 0.7 } }), "mscale"),
        ("mistral", json!({ "layer_types": ["full_attention", "sliding_attention"] }), "layer_types"),
        ("gemma2", json!({ "layer_types": ["full_attention"] }), "for each layer"),
        ("gemma2", json!({ "hidden_activation": "relu" }), "hidden_activation"),
        ("gemma3", json!({ "use_bidirectional_attention": true }), "use_bidirectional_attention"),
        ("phi3", json!({ "rope_parameters": { "rope_type": "longrope", "short_factor": [1] } }), "short_factor"),
        ("mixtral", json!({ "num_local_experts": 2 }), "gate.weight"),
        ("mistral", json!({ "use_sliding_window": false }), "use_sliding_window"),
        ("gpt_oss", json!({ "quantization_config": { "quant_method": "awq" } }), "awq"),
        ("olmo2", json!({ "sliding_window": 8 }), "sliding_window"),
        ("qwen3_5", json!({ "attn_output_gate": false }), "attn_output_gate"),
        ("qwen3_5", json!({ "linear_num_value_heads": 3 }), "heads of keys divide"),
        ("gemma4", json!({ "num_kv_shared_layers": 3 }), "shared from an earlier layer"),
        ("gemma4", json!({ "use_bidirectional_attention": "all" }), "use_bidirectional_attention"),
    ] {
        names(changed(name, changes, &[]), words);
    }
}

#[test]
fn a_split_gguf_file_is_one_model() -> Result<()> {
    let (device, [first, second]) = (both_modes()[1], [1, 2].map(|part| format!("split-0000{part}-of-00002.gguf")));
    let logits = one_pass(&load::<f32>(device, path(&first))?, LENGTH)?;
    expect_near("the logits", &logits, &expected("qwen3/logits"), model_share::<f32>())?;
    names(load::<f32>(device, path(&second)), "give the first");
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(path(&first), folder.path().join(&first)).unwrap();
    names(load::<f32>(device, folder.path().join(&first)), &second);
    std::fs::copy(path(&first), folder.path().join(&second)).unwrap();
    names(load::<f32>(device, folder.path().join(&first)), "is not file 2 of 2");
    Ok(())
}

#[test]
fn a_second_turn_reads_only_its_own_tokens() {
    turns_match("gemma2");
}

#[test]
fn recurrent_layers_go_back_to_a_checkpoint() {
    turns_match("qwen3_5");
}

fn turns_match(name: &str) {
    on(some_devices(), |device| {
        let (model, ids, logits) = (load::<f32>(device, path(name))?, ids(), expected(&format!("{name}/logits")));
        let options = DecoderOptions::default().steps(LENGTH - 6).cache(QuantFormat::F32);
        let mut decoder = model.decoder(&[&ids[..6], &ids[..2]], options)?;
        // More tokens for each, a rewind, and a new start.
        for (sequence, keep, end) in [(0, 6, 17), (1, 3, 6), (0, 9, 11), (1, 0, 10)] {
            decoder.resume(sequence, keep, &ids[keep..end])?;
            assert_eq!(decoder.lengths()[sequence], end);
            for stepped in [false, true] {
                if stepped {
                    decoder.tokens().write(&[0, 1].map(|sequence| ids[decoder.lengths()[sequence]]))?;
                    decoder.step()?;
                }
                let rows =
                    decoder.lengths().iter().flat_map(|length| &logits[(length - 1) * VOCABULARY..][..VOCABULARY]);
                expect_near("the logits", decoder.logits(), &rows.copied().collect::<Vec<_>>(), model_share::<f32>())?;
                assert_eq!(decoder.tokens().to_vec()?, decoder.logits().argmax(1)?.to_vec()?);
            }
        }
        names(decoder.resume(2, 0, &[1]), "`sequence`");
        names(decoder.resume(0, 14, &[1]), "`keep`");
        names(decoder.resume(0, 1, &[]), "an empty one");
        names(decoder.resume(0, 1, &[24]), "tokens below 24");
        names(decoder.resume(0, 1, &[1; LENGTH]), "25 is past the limit of 24");
        assert_eq!(decoder.lengths(), [13, 11]);
        Ok(())
    });
}
