//! The recurrent mixers of the example train_gpt.

use std::path::Path;
use std::process::Command;

use crate::common::{is_software, outside_data, skip};
use crate::process::{example, fails, succeeds};

fn train(mixer: &str, text: &Path) -> Command {
    let mut command = example("train_gpt");
    command.args(["--mixer", mixer, "--text"]).arg(text);
    command
}

#[track_caller]
fn validation_loss(output: &str) -> f64 {
    output.lines().last().and_then(|line| line.strip_prefix("validation loss ")?.parse().ok()).expect(output)
}

/// Each letter is followed by either of two, so only a model with a memory can go on with the text.
fn learns_a_pattern_and_goes_on_with_it(mixer: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (text, checkpoint) = (folder.path().join("text"), folder.path().join("run"));
    std::fs::write(&text, "aabb".repeat(100)).unwrap();
    let run = |mixer| {
        let mut command = train(mixer, &text);
        command.args(["--preset", "tiny", "--batch", "2", "--decay-steps", "50", "--checkpoint"]).arg(&checkpoint);
        command
    };
    let output = succeeds(&mut run(mixer));
    assert!(validation_loss(&output) < 0.35, "without a memory it is 0.69:\n{output}");
    assert!(output.contains(&"aabb".repeat(6)), "the steps do not carry their state:\n{output}");
    fails(&mut run("attention"), "was saved with mixer");
}

#[test]
fn mamba3_learns_a_pattern() {
    learns_a_pattern_and_goes_on_with_it("mamba3");
}

#[test]
fn gru_learns_a_pattern() {
    learns_a_pattern_and_goes_on_with_it("gru");
}

#[test]
fn mamba3_learns_shakespeare() {
    if is_software() {
        return skip("5,000 steps of the small model need a GPU");
    }
    let Some(text) = outside_data("text/tinyshakespeare.txt") else { return };
    let loss = validation_loss(&succeeds(train("mamba3", &text).args(["--preset", "small", "--steps", "5000"])));
    assert!(loss < 1.7, "{loss}");
}
