//! For ops of one element type, whose fixtures are named arrays from tool/reference/arrays.py.

use std::collections::BTreeMap;

use vulkern::DeviceKind;

use crate::harness::*;

/// A fixture, with the device and the layout in which its inputs are uploaded.
pub struct Stored<'a> {
    arrays: &'a BTreeMap<String, Array>,
    pub device: &'static Device,
    layout: Layout,
}

impl Stored<'_> {
    pub fn array(&self, name: &str) -> &Array {
        self.arrays.get(name).unwrap_or_else(|| panic!("no {name} in the fixture; see tool/reference"))
    }

    pub fn get<T: Value>(&self, name: &str) -> Result<Tensor<T>> {
        self.array(name).upload(self.device, self.layout)
    }

    #[track_caller]
    pub fn expect<T: Value>(&self, name: &str, got: &Tensor<T>, tolerance: Tolerance) -> Result<()> {
        expect(&format!("{name} from {:?} inputs", self.layout), got, self.array(name), tolerance)
    }
}

/// Within this share of the largest result, beside the usual rounding.
pub fn within(share: f64) -> Tolerance {
    Tolerance::Through(share / 2.0)
}

/// `Audit`, and `Fast` on the smallest device.
pub fn two_devices() -> [&'static Device; 2] {
    [both_modes()[0], devices().last().unwrap()]
}

/// Runs `body` on a fixture. A GPU gets every layout on every device, and a software device two runs.
pub fn on_fixture(file: &str, body: impl Fn(&Stored) -> Result<()>) {
    let arrays = read_fixture(file, "").into_iter().map(|(name, (_, array))| (name, array)).collect();
    let [audit, smallest] = two_devices();
    let runs = match audit.info().kind {
        // Ops copy a strided input, so the first run has the wide accesses and the second the narrow ones.
        DeviceKind::Software => vec![(audit, Layout::Strided), (smallest, Layout::Offset)],
        _ => devices().iter().flat_map(|device| Layout::ALL.map(|layout| (device, layout))).collect(),
    };
    for (device, layout) in runs {
        on([device], |_| body(&Stored { arrays: &arrays, device, layout }));
    }
}

/// Asserts that `result` is an error that names this op and this argument.
#[track_caller]
pub fn names<T: std::fmt::Debug>(result: Result<T>, op: &str, argument: &str) {
    let message = result.expect_err(op).to_string();
    assert!(message.starts_with(op) && message.contains(&format!("`{argument}`")), "not {op}, {argument}: {message}");
}
