//! The example train_gpt as a command.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::outside_data;
use crate::process::{example, fails, succeeds};

/// Writes a text of some 1,200 bytes.
pub fn short_text(folder: &Path) -> PathBuf {
    let path = folder.join("squares.txt");
    std::fs::write(&path, (0..60).map(|n| format!("{n} squared makes {}\n", n * n)).collect::<String>()).unwrap();
    path
}

pub fn train(text: &Path, steps: u32) -> Command {
    let mut command = example("train_gpt");
    command.args(["--preset", "tiny", "--steps", &steps.to_string(), "--text"]).arg(text);
    command
}

#[track_caller]
pub fn validation_loss(output: &str) -> f64 {
    output.lines().last().and_then(|line| line.strip_prefix("validation loss ")?.parse().ok()).expect(output)
}

#[test]
fn a_bad_file_is_refused_in_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let text = folder.path().join("two\nlines.txt");
    fails(&mut train(&text, 1), "cannot read");
    fails(&mut train(folder.path(), 1), "cannot read");
    for (len, words) in [(0, "is empty"), (329, "too short: 329 bytes"), ((1 << 30) + 1, "limit of 1 GiB")] {
        std::fs::File::create(&text).unwrap().set_len(len).unwrap();
        fails(&mut train(&text, 1), words);
    }
}

#[test]
fn any_bytes_train() {
    let folder = tempfile::tempdir().unwrap();
    let (text, trace) = (folder.path().join("bytes"), folder.path().join("trace.json"));
    // The shortest text that the preset takes, with every byte in it.
    std::fs::write(&text, (0..=255).chain([7, 27].into_iter().cycle()).take(330).collect::<Vec<u8>>()).unwrap();
    let output = succeeds(train(&text, 20).args(["--batch", "4", "--decay-steps", "20", "--profile"]).arg(&trace));
    assert!(validation_loss(&output) < 256f64.ln(), "it beats a guess");
    assert!(!output.contains(|c: char| c.is_control() && !"\n\t".contains(c)), "a terminal would obey {output:?}");
    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(trace).unwrap()).unwrap();
    assert!(trace["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == "AdamW"));

    std::fs::write(&text, [0; 330]).unwrap();
    assert_eq!(validation_loss(&succeeds(&mut train(&text, 0))), 0.0, "a text of one byte holds no surprise");
}

#[test]
fn it_learns_shakespeare() {
    let Some(text) = outside_data("text/tinyshakespeare.txt") else { return };
    let loss = validation_loss(&succeeds(&mut train(&text, 300)));
    assert!(loss < 2.55, "{loss}");
}

#[test]
fn a_resumed_run_gives_the_bits_of_one_that_never_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let (text, [whole, halves]) = (short_text(folder.path()), ["whole", "halves"].map(|name| folder.path().join(name)));
    let run = |steps, checkpoint: &Path| {
        let mut command = train(&text, steps);
        command.args(["--batch", "2", "--checkpoint"]).arg(checkpoint);
        command
    };
    // The validation layer may print a first line of its own.
    let ending = |output: String| output.lines().skip(1).collect::<String>();
    let expected = ending(succeeds(&mut run(100, &whole)));
    succeeds(&mut run(50, &halves));
    assert_eq!(ending(succeeds(&mut run(100, &halves))), expected);
    let bytes = std::fs::read(&whole).unwrap();
    assert!(std::fs::read(&halves).unwrap() == bytes);

    std::fs::write(&halves, &bytes[..bytes.len() - 1]).unwrap();
    fails(&mut run(100, &halves), "is cut short");
    fails(&mut run(100, &text), "not a safetensors file");
    fails(&mut run(100, &folder.path().join("no folder/run")), "cannot be written");
    std::fs::write(&text, "another text ".repeat(99)).unwrap();
    fails(&mut run(101, &whole), "was saved with alphabet");
    assert!(std::fs::read(&whole).unwrap() == bytes);
}

#[test]
#[cfg(not(feature = "mpi"))]
fn several_ranks_are_refused_without_the_feature() {
    let folder = tempfile::tempdir().unwrap();
    fails(train(&short_text(folder.path()), 1).env("OMPI_COMM_WORLD_SIZE", "2"), "need the feature `mpi`");
    crate::common::skip("the tests of data-parallel training need `tool/test --features mpi`");
}

#[test]
fn a_resumed_run_keeps_its_settings_and_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let (text, file) = (short_text(folder.path()), folder.path().join("run.safetensors"));
    let resume = |steps, flags: &[&str]| {
        let mut command = train(&text, steps);
        command.arg("--checkpoint").arg(&file).args(flags);
        command
    };
    succeeds(&mut resume(1, &[]));
    let saved = std::fs::read(&file).unwrap();
    fails(&mut resume(2, &["--seed", "1"]), "seed");
    fails(&mut resume(2, &["--decay-steps", "50"]), "decay-steps");
    fails(resume(2, &["--profile"]).arg(&file), "the same file");
    std::fs::write(&text, std::fs::read(&text).unwrap().repeat(2)).unwrap();
    fails(&mut resume(2, &[]), "text-checksum");
    assert!(std::fs::read(&file).unwrap() == saved);
}
