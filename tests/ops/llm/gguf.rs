//! The GGUF reader, on a file from the `gguf` package and on damaged ones.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use vulkern::QuantFormat;
use vulkern::io::{Gguf, GgufValue};
use vulkern::models::{Llama, LlamaOptions, Tokenizer};

use super::{model, names};
use crate::harness::{Error, Result, both_modes};

/// The file lives as long as `body` runs.
fn with_file<R>(bytes: &[u8], body: impl FnOnce(&std::path::Path) -> R) -> R {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    body(file.path())
}

fn open(bytes: &[u8]) -> Result<()> {
    with_file(bytes, |path| Gguf::open(path).map(drop))
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// A file with one key, and tensors of a shape, a type and an offset each.
fn made(key: &str, value: &[u8], tensors: &[(&[u64], u32, u64)]) -> Vec<u8> {
    let mut bytes =
        [&b"GGUF\x02\0\0\0"[..], &(tensors.len() as u64).to_le_bytes(), &1u64.to_le_bytes(), &text(key), value]
            .concat();
    for (&(shape, kind, offset), name) in tensors.iter().zip(["a", "b"]) {
        bytes.extend(text(name).into_iter().chain((shape.len() as u32).to_le_bytes()));
        bytes.extend(
            shape.iter().flat_map(|size| size.to_le_bytes()).chain(kind.to_le_bytes()).chain(offset.to_le_bytes()),
        );
    }
    bytes.resize(bytes.len().next_multiple_of(32), 0);
    bytes.extend((0..16u8).flat_map(|i| f32::from(i).to_le_bytes()));
    bytes
}

#[test]
fn reads_what_the_package_wrote() -> Result<()> {
    let gguf = Gguf::open(model("llama.gguf"))?;
    assert!(matches!(gguf.metadata("general.architecture"), Some(GgufValue::Text(name)) if name == "llama"));
    assert!(matches!(gguf.metadata("llama.rope.freq_base"), Some(GgufValue::Float(500.0))));
    let Some(GgufValue::Array(mut tokens)) = gguf.metadata("tokenizer.ggml.tokens") else { panic!("no tokens") };
    assert!(tokens.len() == 283 && matches!(tokens.nth(1), Some(GgufValue::Text(token)) if token == "<|end|>"));
    assert!(gguf.keys().any(|key| key == "llama.block_count") && !gguf.names().any(|name| name == "output.weight"));
    let value = gguf.tensor(both_modes()[1], "blk.0.attn_v.weight")?;
    assert_eq!((value.format(), value.shape()), (QuantFormat::Q5_0, &[32, 64][..]));
    names(gguf.tensor(both_modes()[1], "other"), "has no tensor \"other\"");
    Ok(())
}

#[test]
fn reads_version_2_and_spares_unknown_types() {
    with_file(&made("k", &[3, 0, 0, 0, 0xfe, 0xff], &[(&[2, 1], 0, 32), (&[32], 250, 0)]), |path| {
        let gguf = Gguf::open(path).unwrap();
        assert!(matches!(gguf.metadata("k"), Some(GgufValue::Integer(-2))) && gguf.shape("a") == Some(&[1, 2]));
        assert_eq!(
            gguf.tensor(both_modes()[1], "a").unwrap().dequantize::<f32>().unwrap().to_vec().unwrap(),
            [8.0, 9.0]
        );
        names(gguf.tensor(both_modes()[1], "b"), "ggml's type 250");
    });
}

#[test]
fn no_header_is_trusted() {
    let (byte, huge) = ([0, 0, 0, 0, 1], (1u64 << 60).to_le_bytes());
    let nested = [&[9, 0, 0, 0][..], &[9, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0].repeat(100)].concat();
    for (bytes, words) in [
        (made("general.alignment", &[4, 0, 0, 0, 0, 0, 0, 0], &[]), "alignment Integer(0)"),
        (made("k", &byte, &[(&[1 << 40, 1 << 40], 0, 0)]), "too large"),
        (made("k", &byte, &[(&[33], 8, 0)]), "not whole blocks"),
        (made("k", &byte, &[(&[1; 5], 0, 0)]), "5 axes"),
        (made("k", &byte, &[(&[4], 0, 1 << 50)]), "is cut short"),
        (made("k", &byte, &[(&[4], 0, 4)]), "misaligned"),
        (made("k", &byte, &[(&[16], 0, 0), (&[4], 0, 32)]), "inside another tensor"),
        (made("k", &[&[8, 0, 0, 0][..], &huge].concat(), &[]), "is cut short"),
        (made("k", &[&[9, 0, 0, 0, 8, 0, 0, 0][..], &huge].concat(), &[]), "is cut short"),
        (made("k", &nested, &[]), "nests arrays"),
        (made("k", &[13, 0, 0, 0], &[]), "unknown type 13"),
        ([&b"GGUF\x03\0\0\0"[..], &huge, &huge].concat(), "is cut short"),
        (b"GGUF\x01\0\0\0".into(), "version 1"),
        (b"GGUF\0\0\0\x03".into(), "big-endian"),
        (b"version https://git-lfs".into(), "starts with \"version https"),
    ] {
        names(open(&bytes), words);
    }
    let other = made("general.architecture", &[&[8, 0, 0, 0][..], &text("mamba")].concat(), &[]);
    with_file(&other, |path| {
        names(Llama::<f32>::load(both_modes()[1], path, LlamaOptions::default()), "has \"mamba\" as")
    });
}

#[test]
fn every_truncation_is_refused() {
    let (small, real) = (made("k", &[0, 0, 0, 0, 1], &[(&[16], 0, 0)]), std::fs::read(model("llama.gguf")).unwrap());
    (0..small.len()).for_each(|len| names(open(&small[..len]), "is cut short"));
    (0..real.len() - 32).step_by(997).for_each(|len| names(open(&real[..len]), "is cut short"));
}

#[test]
fn a_mutated_header_gives_a_model_or_an_error() {
    let (whole, refused) = (std::fs::read(model("llama.gguf")).unwrap(), std::cell::Cell::new(0));
    let last = b"output_norm.weight";
    let header = whole.windows(last.len()).position(|name| name == last).unwrap() + 48;
    let config = Config { cases: 200, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let byte = prop_oneof![Just(0u8), Just(0xff), any::<u8>()];
    let checked = runner.run(&prop::collection::vec((prop_oneof![0..600usize, 0..header], byte), 1..3), |changes| {
        let mut bytes = whole.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        with_file(&bytes, |path| {
            let model = Llama::<f32>::load(both_modes()[1], path, LlamaOptions::default());
            refused.set(refused.get() + usize::from(model.is_err()));
            for error in [model.err(), Tokenizer::load(path).and_then(|tokenizer| tokenizer.encode("the rows")).err()] {
                prop_assert!(matches!(error, None | Some(Error::File { .. } | Error::Weights { .. })), "{error:?}");
            }
            Ok(())
        })
    });
    checked.unwrap();
    assert!((20..200).contains(&refused.get()), "{} were refused", refused.get());
}
