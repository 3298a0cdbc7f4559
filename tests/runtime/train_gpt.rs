//! The example train_gpt as a command.

use std::path::Path;
use std::process::Command;

use crate::common::outside_data;
use crate::process::{example, fails, succeeds};

fn train(text: &Path, steps: u32) -> Command {
    let mut command = example("train_gpt");
    command.args(["--preset", "tiny", "--steps", &steps.to_string(), "--text"]).arg(text);
    command
}

#[track_caller]
fn validation_loss(output: &str) -> f64 {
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
    std::fs::write(&text, (0..=255).cycle().take(330).collect::<Vec<u8>>()).unwrap();
    let output = succeeds(train(&text, 30).arg("--profile").arg(&trace));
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
