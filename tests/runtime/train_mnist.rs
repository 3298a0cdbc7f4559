//! The example train_mnist as a command.

use std::path::Path;
use std::process::Command;

use crate::common::outside_data;
use crate::process::{example, fails, succeeds};

fn train(data: &Path) -> Command {
    let mut command = example("train_mnist");
    command.arg("--data").arg(data);
    command
}

/// The accuracy in percent, and the images that it was measured on.
#[track_caller]
fn accuracy(output: &str) -> (f64, usize) {
    let words: Vec<_> = output.lines().last().unwrap().split([' ', '%']).collect();
    (words[1].parse().expect(output), words[4].parse().expect(output))
}

/// Rows of a label and then its image, a bar at a height of its own.
fn bars(count: usize) -> String {
    let pixels = |label| (0..784).map(move |at| if at / 56 == label + 1 { ", 255.0" } else { ",0" });
    (0..count).map(|row| format!("{}{}\r\n", row % 10, String::from_iter(pixels(row % 10)))).collect()
}

#[test]
fn it_passes_95_percent_on_images_that_it_did_not_train_on() {
    let Some(data) = outside_data("datasets/mnist_5k.csv.gz") else { return };
    let (percent, images) = accuracy(&succeeds(&mut train(&data)));
    assert!(percent > 95.0 && images == 1000, "{percent}% of {images}");
}

#[test]
fn it_reads_a_spreadsheets_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}\"Label\"{}\r\n{},,\r\n\r\n", ",pixel".repeat(784), bars(130))).unwrap();
    assert_eq!(accuracy(&succeeds(train(file.path()).args(["--epochs", "15"]))), (100.0, 26));
}

#[test]
fn a_bad_file_is_refused_in_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let [plain, zipped] = ["digits.csv", "digits.csv.gz"].map(|name| folder.path().join(name));
    fails(&mut train(&plain), "cannot read");
    std::fs::write(&zipped, bars(1)).unwrap();
    fails(&mut train(&zipped), "gzip");
    for (text, words) in [
        (String::new(), "has 0 images"),
        (bars(99), "has 99 images, and training needs 100"),
        (bars(2).replace(',', "|"), "line 1: expected 785 values separated by commas, semicolons or tabs, got 1"),
        (bars(2) + "3,0\n", "line 3: expected 785 values"),
        (bars(2).replace("\n1,", "\n10,"), "line 2: expected a label from 0 to 9 in column 1, got \"10\""),
        (bars(2).replace("255.0", "0.5"), "a pixel from 0 to 255 in column 58, got \"0.5\""),
    ] {
        std::fs::write(&plain, text).unwrap();
        fails(train(&plain).arg("--label-first"), words);
    }
    std::fs::write(&plain, bars(100)).unwrap();
    fails(&mut train(&plain), "try --label-first");
}

#[test]
fn other_dialects_give_the_clean_files_result() {
    let folder = tempfile::tempdir().unwrap();
    let run = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let output = succeeds(train(&folder.path().join(name)).args(["--epochs", "1", "--label-first"]));
        accuracy(&output)
    };
    let clean = run("clean.csv", bars(100).as_bytes());
    let headed = format!("class{}\r\n{}", ",pixel".repeat(784), bars(100));
    for text in [bars(100).replace(',', ";"), bars(100).replace(',', "\t"), headed.replace('\r', ",\r")] {
        assert_eq!(run("other.csv", text.as_bytes()), clean);
    }
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    std::io::Write::write_all(&mut zipped, bars(100).as_bytes()).unwrap();
    assert_eq!(run("DIGITS.CSV.GZ", &zipped.finish().unwrap()), clean);
}
