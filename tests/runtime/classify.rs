//! The example classify as a command, against timm.

use std::path::Path;
use std::process::Command;

use crate::common::{fixture, outside_data, skip};
use crate::process::{example, fails, succeeds};
use crate::reference::Reference;

fn classify(photo: &Path) -> Command {
    let mut command = example("classify");
    command.arg(photo);
    command
}

#[test]
fn the_logits_are_pytorchs() {
    let model = std::env::var_os("VULKERN_TEST_RESNET18");
    let pretrained = |photo: &Path| {
        let mut command = classify(photo);
        command.args(model.iter().flat_map(|folder| ["--model".as_ref(), folder.as_os_str()]));
        command
    };
    let (reference, tall) = (Reference::open("classify"), fixture("runtime/tall.png"));
    for (name, photo) in [("coffee", outside_data("images/coffee.png")), ("tall", Some(tall.clone()))] {
        let Some(photo) = photo else { continue };
        let output = pretrained(&photo).arg("--logits").output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        if let Some(line) = stderr.lines().find(|line| line.contains("cannot be downloaded")) {
            return skip(&format!("{line}; set VULKERN_TEST_RESNET18"));
        }
        let logits: Vec<f32> = stdout.lines().filter_map(|line| line.parse().ok()).collect();
        assert!(output.status.success() && logits.len() == 1000, "{stderr}");
        for (class, (got, expected)) in logits.into_iter().zip(reference.floats(name)).enumerate() {
            assert!((got - expected).abs() < 1e-3, "{name}: class {class} has {got}, not {expected}");
        }
    }

    let (logits, labels) = (reference.floats("tall"), tempfile::NamedTempFile::new().unwrap());
    let best = (0..1000).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap();
    std::fs::write(&labels, serde_json::json!({ "id2label": { best.to_string(): "the\u{1b}best" } }).to_string())
        .unwrap();
    let chance = 100.0 / logits.iter().map(|logit| (logit - logits[best]).exp()).sum::<f32>();
    let output = succeeds(pretrained(&tall).arg("--labels").arg(labels.path()));
    let lines: Vec<_> = output.lines().filter(|line| line.contains("%  class")).collect();
    assert_eq!((lines.len(), lines[0]), (5, &*format!("{chance:5.1}%  class {best:<3}  the best")));
}

#[test]
fn a_bad_photo_or_model_is_refused_in_one_line() {
    let (folder, tall) = (tempfile::tempdir().unwrap(), fixture("runtime/tall.png"));
    let with_model = |photo: &Path, model: &Path, words| fails(classify(photo).arg("--model").arg(model), words);
    let (photo, whole) = (folder.path().join("photo.png"), std::fs::read(&tall).unwrap());
    with_model(&photo, folder.path(), "cannot read");
    for bytes in [&[][..], b"text", &whole[..whole.len() / 2]] {
        std::fs::write(&photo, bytes).unwrap();
        with_model(&photo, folder.path(), "as a PNG, a JPEG or a WebP");
    }
    with_model(&tall, folder.path(), "a folder with no model.safetensors");
    with_model(&tall, &fixture("runtime/files"), "missing [\"bn1.bias\"");
    let index = fixture("runtime/files/model.safetensors.index.json");
    fails(classify(&tall).arg("--model").arg(folder.path()).arg("--labels").arg(index), "has no id2label");
}
