//! The example pinn as a command.

use crate::process::{example, fails, succeeds};

#[test]
fn it_solves_its_equation() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pinn.png");
    let output = succeeds(example("pinn").arg(&path).args(["--steps", "120"]));
    let error: f64 = output.lines().last().unwrap().strip_prefix("relative error ").unwrap().parse().unwrap();
    assert!(error < 0.1, "{output}");
    assert_eq!(image::image_dimensions(&path).unwrap(), (576, 192));
    fails(example("pinn").arg("pinn.txt"), "must end in");
}
