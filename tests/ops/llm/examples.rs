//! The examples as commands. The two on pretrained models download them, and are skipped where they cannot.

use std::process::Command;

use super::{expected, model, texts};
use crate::common::{outside_data, skip};
use crate::process::{example, fails, succeeds};

/// The standard output and the standard error.
fn pretrained(command: &mut Command) -> Option<[String; 2]> {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if let Some(line) = stderr.lines().find(|line| line.contains("cannot be downloaded")) {
        skip(line);
        return None;
    }
    assert!(output.status.success(), "{stderr}");
    Some([stdout, stderr])
}

#[test]
fn generate_knows_the_capital_of_france() {
    // It takes a minute of a software device, so it goes with the outside data, as the long trainings do.
    let Some(_) = outside_data("README.md") else { return };
    let arguments = ["--prompt", "What is the capital of France?", "--temperature", "0", "--tokens", "16"];
    let Some([stdout, stderr]) = pretrained(example("generate").args(arguments)) else { return };
    assert!(stdout.contains("The capital of France is Paris."), "{stdout}");
    assert!(stderr.contains("prefill: 37 tokens") && stderr.contains("decode: "), "{stderr}");
}

#[test]
fn embed_matches_minilm() {
    let Some(_) = outside_data("README.md") else { return };
    let sentences: Vec<String> = serde_json::from_value(texts()["sentences"].clone()).unwrap();
    let Some([stdout, _]) = pretrained(example("embed").arg("--vectors").args(&sentences)) else { return };
    let got: Vec<f64> = stdout.split_whitespace().filter_map(|number| number.parse().ok()).collect();
    assert_eq!(got.len(), 3 * 384);
    for (got, expected) in got.chunks(384).zip(expected("minilm").values.chunks(384)) {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        assert!(dot(got, expected) > 0.9999 && (dot(got, got) - 1.0).abs() < 1e-5, "{}", dot(got, expected));
    }
}

#[test]
fn finetune_teaches_what_generate_then_says() {
    let folder = tempfile::tempdir().unwrap();
    let (text, adapters) = (folder.path().join("text.txt"), folder.path().join("adapters"));
    std::fs::write(&text, " the kernel checks the rows".repeat(60)).unwrap();
    let mut finetune = example("finetune");
    finetune.arg("--model").arg(model("llama")).arg("--text").arg(&text).arg("--output").arg(&adapters);
    let output =
        succeeds(finetune.args("--steps 60 --batch 2 --context 12 --lr 0.01 --targets v_proj,down_proj".split(' ')));
    let losses = output.lines().filter(|line| line.starts_with("validation loss"));
    let losses: Vec<f32> = losses.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    assert!(losses[0] > 4.0 && losses[1] < 1.0, "{output}");

    let mut generate = example("generate");
    generate
        .arg("--model")
        .arg(model("llama"))
        .arg("--lora")
        .arg(&adapters)
        .args("--raw --temperature 0 --tokens 12".split(' '));
    let output = succeeds(generate.args(["--prompt", " the kernel checks the rows the kernel"]));
    assert!(output.contains(" checks the"), "{output}");
}

#[test]
fn a_chat_keeps_its_first_turn_in_the_cache() {
    let lines = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&lines, "the kernel\nthe rows\n").unwrap();
    let mut generate = example("generate");
    generate.arg("--model").arg(model("llama.gguf")).args(["--interactive", "--tokens", "3"]);
    let [_, report] = pretrained(generate.stdin(lines.reopen().unwrap())).unwrap();
    let turns = report.lines().filter_map(|line| line.strip_prefix("prompt: "));
    let counts: Vec<usize> = turns.flat_map(|line| line.split(' ').filter_map(|word| word.parse().ok())).collect();
    assert!(matches!(counts[..], [0, first, kept, _] if first > 0 && kept >= first), "{report}");
}

#[test]
fn bad_input_is_refused_in_one_line() {
    let tiny = |name| {
        let mut command = example(name);
        command.arg("--model").arg(model("llama.gguf"));
        command
    };
    fails(tiny("generate").args(["--prompt", &"x ".repeat(300)]), "past the limit of 256 tokens");
    fails(tiny("generate").args(["--temperature", "-1", "--prompt", "x"]), "`temperature`");
    fails(tiny("finetune").args(["--text", "no such file"]), "cannot read");
    fails(tiny("finetune").args(["--context", "100000"]), "does not fill a --context");
    fails(&mut tiny("embed"), "is not a folder");
}

#[test]
fn a_training_that_diverges_leaves_the_adapters_alone() {
    let folder = tempfile::tempdir().unwrap();
    let adapters = folder.path().join("adapter_model.safetensors");
    std::fs::write(&adapters, "good").unwrap();
    let mut finetune = example("finetune");
    finetune.arg("--model").arg(model("llama")).arg("--output").arg(folder.path());
    fails(finetune.args("--steps 3 --batch 1 --context 12 --lr 1e30".split(' ')), "diverged");
    assert_eq!(std::fs::read(&adapters).unwrap(), b"good");
}
