//! The example diffusion as a command.

use crate::process::{example, fails, succeeds};

#[test]
fn it_learns_to_draw_blank_images() {
    let folder = tempfile::tempdir().unwrap();
    let (data, sheet) = (folder.path().join("blank.csv"), folder.path().join("sheet.png"));
    std::fs::write(&data, String::from_iter((0..10).map(|label| format!("{}{label}\n", "0,".repeat(784))))).unwrap();
    let command = || {
        let mut command = example("diffusion");
        command.arg(&sheet).arg("--data").arg(&data);
        command
    };
    fails(&mut command(), "fewer than a --batch");
    fails(command().args(["--width", "12"]), "multiple of 8");
    fails(example("diffusion").arg(folder.path().join("missing/sheet.png")).arg("--data").arg(&data), "no such folder");
    let linked = folder.path().join("linked.png");
    std::fs::hard_link(&data, &linked).unwrap();
    fails(example("diffusion").arg(&linked).arg("--data").arg(&data), "it is the input");
    succeeds(command().args(["--steps", "20", "--batch", "2", "--width", "8", "--rows", "1", "--sampling-steps", "2"]));
    let sheet = image::open(&sheet).unwrap().into_luma8();
    // Noise has a mean of 128.
    let mean = sheet.iter().map(|&grey| f64::from(grey)).sum::<f64>() / sheet.len() as f64;
    assert!(sheet.dimensions() == (280, 28) && mean < 96.0, "a mean of {mean}");
}
