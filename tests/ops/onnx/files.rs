//! Files that are damaged, hostile or beyond us.

use std::path::Path;

use vulkern::onnx::{Model, Options};
use vulkern::{Error, Result, Tensor};

use super::writer::{NONE, field, load, node, number};
use super::{floats, tiny};
use crate::common::both_modes;

/// The vector of floats `w`.
fn weight(len: u64, data: Vec<u8>) -> Vec<u8> {
    field(5, [number(1, len), number(2, 1), field(8, "w"), data].concat())
}

fn external(location: &str) -> Vec<u8> {
    [field(13, [field(1, "location"), field(2, location)].concat()), number(14, 1)].concat()
}

fn assert_refused(folder: &Path, parts: &[Vec<u8>], words: &[&str]) {
    let message = load(folder, parts).unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn one_error_lists_all_that_is_lacking() {
    let nodes = [
        node("Frobnicate", &["x"], "a", NONE),
        node("Frobnicate", &["a"], "b", NONE),
        node("Cast", &["b"], "c", ("to", 11)),
        node("Relu", &["c"], "d", ("slope", 1)),
        node("Mod", &["d", "d"], "y", ("fmod", 2)),
    ];
    let words = ["Frobnicate (2)", "type double (1)", "Relu with slope (1)", "Mod with fmod=2 (1)"];
    assert_refused(tempfile::tempdir().unwrap().path(), &nodes, &words);
}

#[test]
fn damage_is_named() {
    let (folder, add) = (tempfile::tempdir().unwrap(), node("Add", &["x", "w"], "y", NONE));
    let refused = |parts: &[Vec<u8>], word| assert_refused(folder.path(), parts, &[word]);
    refused(&[node("Add", &["x", "y"], "a", NONE), node("Relu", &["a"], "y", NONE)], "cycle");
    refused(std::slice::from_ref(&add), "\"w\", which nothing gives");
    refused(&[add.clone(), weight(1 << 30, field(9, [0; 4]))], "needs 4294967296 bytes");
    refused(&[add.clone(), weight(1 << 62, Vec::new())], "too large");
    refused(&[add, weight(1, field(9, [0; 4])), node("Relu", &["x"], "y", NONE)], "twice");
}

#[test]
fn external_data_stays_in_the_folder_and_is_saved_again() -> Result<()> {
    let outer = tempfile::tempdir().unwrap();
    let (folder, secret) = (outer.path().join("model"), outer.path().join("secret"));
    std::fs::create_dir(&folder).unwrap();
    let values: Vec<f32> = (0..300).map(|value| value as f32).collect();
    [&secret, &folder.join("data")]
        .iter()
        .for_each(|path| std::fs::write(path, bytemuck::cast_slice(&values)).unwrap());
    let parts = |len, location: &str| [node("Add", &["x", "w"], "y", NONE), weight(len, external(location))];
    assert_refused(&folder, &parts(300, "../secret"), &["outside"]);
    assert_refused(&folder, &parts(300, secret.to_str().unwrap()), &["outside"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&secret, folder.join("link")).unwrap();
        assert_refused(&folder, &parts(300, "link"), &["outside"]);
    }
    assert_refused(&folder, &parts(301, "data"), &["do not fit"]);

    let (device, saved) = (both_modes()[1], outer.path().join("saved.onnx"));
    load(&folder, &parts(300, "data"))?.save(&saved)?;
    let model = Model::load(device, &saved)?;
    assert!(model.files()[1].ends_with("saved.onnx.data"));
    assert_eq!(floats(&model.run([("x", Tensor::<f32>::zeros(device, [1])?)])?["y"])?, values);
    Ok(())
}

#[test]
fn a_mutated_file_loads_or_gives_an_error() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (path, mut loaded) = (folder.path().join("model.onnx"), 0);
    let originals =
        ["convnet-script", "control", "fused-quantised", "llama-dynamo"].map(|name| std::fs::read(tiny(name)).unwrap());
    for round in 0..600 {
        let mut bytes = originals[round % originals.len()].clone();
        let at = random.usize(..bytes.len() - 16);
        match random.u8(..8) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..at + random.usize(1..16))),
            2 => bytes[at..at + 9].fill(0xff),
            _ => (0..random.usize(1..4)).for_each(|_| bytes[at + random.usize(..16)] ^= 1 << random.u8(..8)),
        }
        std::fs::write(&path, bytes).unwrap();
        match Model::load_with(both_modes()[1], &path, Options::default()) {
            Ok(_) => loaded += 1,
            Err(error) => assert!(matches!(error, Error::File { .. }), "round {round}: {error}"),
        }
    }
    assert!((1..600).contains(&loaded), "{loaded} were loaded");
}
