//! Two seeded tiny Llamas against `transformers` and PEFT. The folder's has biases and pairs halves. The GGUF file's
//! has tied weights, mixed formats and pairs neighbours. Both have grouped queries and Llama 3's scaling.

use vulkern::io::Weights;
use vulkern::models::{DecoderOptions, Llama, LlamaOptions, Lora, LoraOptions};
use vulkern::nn::Module;
use vulkern::{Mode, QuantFormat, Rng, SampleOptions, Tier};

use super::{expect_near, expected, gpu_tuned, ids, model, model_share, names, own_gpu_tuned};
use crate::common::{own_device, profiled};
use crate::harness::*;

/// The fixture has only the first logits of each token.
const KEPT: usize = 24;

fn load<T: Float>(device: &Device, kind: &str) -> Result<Llama<T>> {
    let path = model(if kind == "gguf" { "llama.gguf" } else { "llama" });
    Ok(Llama::load(device, path, LlamaOptions::default())?.round_activations(false))
}

/// One pass over 200 tokens. Then two prompts of different lengths, and forced steps up to the 200th token.
fn matches<T: Value + Float>(device: &Device, kind: &str) -> Result<()> {
    let (model, ids, logits) = (load::<T>(device, kind)?, ids("ids"), expected(&format!("{kind}/logits")).values);
    let all = model.forward(&Tensor::from_slice(device, &ids, [1, 200])?)?;
    expect_near("the logits", &all.narrow(2, 0, KEPT)?, &logits, model_share::<T>())?;

    let starts = [if is_software() { 190 } else { 100 }, 3];
    let cache = T::DTYPE.to_string().parse()?;
    let mut decoder = model
        .decoder(&starts.map(|start| &ids[..start]), DecoderOptions::default().steps(200 - starts[0]).cache(cache))?;
    let (mut got, mut wanted) = (Vec::new(), Vec::new());
    for step in 0.. {
        got.push(decoder.logits().narrow(1, 0, KEPT)?.contiguous()?);
        wanted.extend(starts.iter().flat_map(|start| &logits[(start + step - 1) * KEPT..][..KEPT]));
        assert_eq!(decoder.tokens().to_vec()?, decoder.logits().argmax(1)?.to_vec()?);
        if decoder.steps_left() == 0 {
            break;
        }
        decoder.tokens().write(&starts.map(|start| ids[start + step]))?;
        decoder.step()?;
    }
    names(decoder.step(), "used up");
    expect_near("the decoded logits", &Tensor::concat(&got, 0)?, &wanted, model_share::<T>())
}

/// On a GPU every tier, in Audit and in Fast by turns. A software device takes one.
fn on_each_tier<T: Value + Float>(kind: &str, turn: usize) {
    let (audited, fast) = devices().split_at(devices().len() / 2);
    let tiers = (0..fast.len()).map(|tier| &[audited, fast][(tier + turn) % 2][tier]);
    on(
        tiers.skip(if is_software() { turn % fast.len() } else { 0 }).take(if is_software() { 1 } else { 4 }),
        |device| matches::<T>(device, kind),
    );
}

#[test]
fn a_folder_matches_transformers() {
    on_each_tier::<f32>("folder", 1);
}

#[test]
fn a_folder_matches_transformers_in_f16() {
    on_each_tier::<f16>("folder", 0);
}

#[test]
fn a_gguf_file_matches_transformers() {
    on_each_tier::<f32>("gguf", 2);
}

#[test]
fn a_gguf_file_matches_transformers_in_bf16() {
    on_each_tier::<bf16>("gguf", 3);
}

#[test]
fn a_step_has_at_most_7_dispatches_a_layer() {
    on([&own_device(Mode::Fast)], |device| {
        let mut decoder =
            load::<f32>(device, "gguf")?.decoder(&[[1, 2], [3, 4]], DecoderOptions::default().steps(4))?;
        let ((), profile) = profiled(device, || decoder.step())?;
        let own = profile.spans().iter().filter(|span| ["Llama", "decode_attention"].contains(&span.op)).count();
        // Each of the two layers has matrices of different formats, and the output layer is one more.
        assert!((2 * 5..=2 * 7 + 1).contains(&own) && profile.spans().len() <= own + 8, "{profile}");
        Ok(())
    });
}

#[test]
fn a_large_batch_and_a_packed_cache_stay_close() {
    on([both_modes()[1]], |device| {
        let model = Llama::<f32>::load(device, model("llama"), LlamaOptions::default().quantize(QuantFormat::Q8_0))?;
        let (model, ids, logits) = (model.round_activations(false), ids("ids"), expected("folder/logits").values);
        let mut decoder =
            model.decoder(&[&ids[..2]; 33], DecoderOptions::default().steps(1).cache(QuantFormat::Int8))?;
        decoder.tokens().write(&[ids[2]; 33])?;
        decoder.step()?;
        // Bytes round each weight, key and value by up to 0.4% of its block's greatest.
        expect_near("the logits", &decoder.logits().narrow(1, 0, KEPT)?, &logits[2 * KEPT..][..KEPT].repeat(33), 0.03)
    });
}

#[test]
fn a_step_rounds_its_activations_if_asked_or_by_the_profile() {
    on([gpu_tuned()], |device| {
        let (ids, logits) = (ids("ids"), expected("gguf/logits").values);
        let step = |model: Llama<f32>| {
            let mut decoder =
                model.decoder(&[&ids[..9]], DecoderOptions::default().steps(1).cache(QuantFormat::F32))?;
            decoder.tokens().write(&[ids[9]])?;
            decoder.step().and_then(|()| decoder.logits().narrow(1, 0, KEPT))
        };
        let by_default = Llama::load(device, model("llama.gguf"), LlamaOptions::default())?;
        let [exact, rounded] = [false, true].map(|rounds| step(by_default.clone().round_activations(rounds)));
        let (exact, rounded) = (exact?, rounded?);
        assert_ne!(rounded.to_vec()?, exact.to_vec()?);
        let chosen = if device.info().has(Tier::IntegerDot) { &rounded } else { &exact };
        assert_eq!(step(by_default)?.to_vec()?, chosen.to_vec()?);
        // Each of nine products rounds its input by up to 0.4% of a block's greatest.
        expect_near("the logits", &rounded, &logits[9 * KEPT..][..KEPT], 0.03)
    });
}

#[test]
fn a_step_of_a_few_sequences_takes_the_thin_tiles() {
    on([&own_gpu_tuned()], |device| {
        let (ids, logits) = (ids("ids"), expected("gguf/logits").values);
        let mut decoder = load::<f16>(device, "gguf")?.decoder(&[&ids[..3]; 3], DecoderOptions::default().steps(1))?;
        decoder.tokens().write(&[ids[3]; 3])?;
        let ((), profile) = profiled(device, || decoder.step())?;
        let is_thin = profile.to_string().contains("quant_thin");
        assert_eq!(is_thin, device.info().has(Tier::CooperativeMatrix), "{profile}");
        let wanted = logits[3 * KEPT..][..KEPT].repeat(3);
        expect_near("the logits", &decoder.logits().narrow(1, 0, KEPT)?, &wanted, model_share::<f16>())
    });
}

#[test]
fn sampling_follows_its_seed() {
    on([both_modes()[1]], |device| {
        let model = load::<f32>(device, "gguf")?;
        let text = |seed| {
            let mut decoder = model.decoder(
                &[[5]],
                DecoderOptions::default().steps(8).sampling(SampleOptions::default().temperature(3.0)).seed(seed),
            )?;
            (0..8).map(|_| decoder.step().and_then(|()| decoder.tokens().item())).collect::<Result<Vec<_>>>()
        };
        let first = text(1)?;
        assert!(first == text(1)? && first != text(2)? && first.iter().any(|&token| token != first[0]), "{first:?}");
        Ok(())
    });
}

#[test]
fn adapters_match_peft() {
    on([both_modes()[usize::from(is_software())]], |device| {
        for kind in ["folder", "gguf"] {
            let (base, ids) = (load::<f32>(device, kind)?, ids("ids"));
            let (lora, tokens) = (Lora::load(&base, model("lora"))?, Tensor::from_slice(device, &ids[..20], [20])?);
            let (model, adapted) = (base.with_lora(&lora)?, expected(&format!("{kind}/adapted")).values);
            let logits = model.forward(&tokens.unsqueeze(0)?)?.squeeze(0)?;
            expect_near("the logits", &logits.narrow(1, 0, KEPT)?, &adapted, model_share::<f32>())?;
            let gradients = logits.narrow(0, 0, 19)?.cross_entropy(&tokens.narrow(0, 1, 19)?)?.backward()?;
            assert_eq!(lora.parameters().len(), 20);
            for (name, parameter) in lora.named_parameters() {
                let got = gradients.get(&parameter.downcast::<f32>().unwrap()).unwrap();
                expect_near(
                    &name,
                    &got,
                    &expected(&format!("{kind}/gradient/{name}")).values,
                    2.0 * model_share::<f32>(),
                )?;
            }

            let mut decoder =
                model.decoder(&[&ids[..19]], DecoderOptions::default().steps(1).cache(QuantFormat::F32))?;
            decoder.tokens().write(&[ids[19]])?;
            decoder.step()?;
            expect_near("a step", &decoder.logits().narrow(1, 0, KEPT)?, &adapted[19 * KEPT..], model_share::<f32>())?;
        }
        Ok(())
    });
}

#[test]
fn adapters_are_saved_as_peft_saves_them() {
    on([both_modes()[1]], |device| {
        let folder = tempfile::tempdir().unwrap();
        Lora::load(&load::<f32>(device, "folder")?, model("lora"))?.save(folder.path())?;
        let [ours, theirs] = [folder.path().into(), model("lora")].map(|folder| {
            let weights = Weights::open(folder.join("adapter_model.safetensors")).unwrap();
            let read = |name: &str| (name.to_owned(), weights.tensor::<f32>(device, name).unwrap().to_vec().unwrap());
            let json: serde_json::Value =
                serde_json::from_slice(&std::fs::read(folder.join("adapter_config.json")).unwrap()).unwrap();
            let mut targets: Vec<_> =
                json["target_modules"].as_array().unwrap().iter().map(ToString::to_string).collect();
            targets.sort();
            (
                weights.names().map(read).collect::<Vec<_>>(),
                targets,
                json["peft_type"].clone(),
                json["r"].clone(),
                json["lora_alpha"].as_f64(),
            )
        });
        assert_eq!(ours, theirs);
        Ok(())
    });
}

#[test]
fn bad_prompts_and_adapters() {
    on([both_modes()[1]], |device| {
        let (model, options, rng) = (load::<f32>(device, "gguf")?, DecoderOptions::default(), Rng::new(device, 0)?);
        names(model.decoder(&[[1; 257]], options), "257 is past the limit of 256 tokens in the model's context");
        names(model.forward(&Tensor::<i32>::zeros(device, [1, 257])?), "257 is past the limit");
        names(model.decoder(&[&[1][..], &[]], options), "an empty one");
        names(model.decoder(&[[1, -3]], options), "tokens below 283, got -3");
        names(model.decoder(&[[1]], options.cache(QuantFormat::Q8_0)), "whole blocks of 32");
        names(Lora::new(&model, &rng, LoraOptions::default().targets(&["query"])), "[\"query\"]");
        names(Lora::new(&model, &rng, LoraOptions::default().rank(0)), "`rank`");
        Ok(())
    });
}
