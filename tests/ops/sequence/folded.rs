//! The cases of tool/reference/sequence.py, whose inputs come from a hash and whose results are folded.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use vulkern::{AnyTensor, DType, DeviceKind, Mode};

use crate::common;
use crate::harness::*;

const FOLD: usize = 251;
/// What `f32` may lose relative to the largest result, over a recurrence that remembers some hundred steps.
const ARITHMETIC: f64 = 128.0 * f32::EPSILON as f64;
/// The roundings to the inputs' type on the longest way to a result.
const ROUNDINGS: f64 = 4.0;

fn noise(shape: &[usize], seed: u32, scale: f64, shift: f64) -> Array {
    let level = |i: u32| {
        let start = i.wrapping_mul(0x37_79b1).wrapping_add(seed.wrapping_mul(40503));
        (0..2).fold(start, |x, _| (x ^ x >> 15).wrapping_mul(0x2c1b_3c6d)) >> 25
    };
    let count = shape.iter().product::<usize>() as u32;
    Array::new(shape, (0..count).map(|i| (f64::from(level(i)) / 64.0 - 1.0) * scale + shift))
}

pub struct Folded {
    name: &'static str,
    pub run: Run<'static>,
    arrays: BTreeMap<String, Array>,
    tracked: bool,
    inputs: BTreeMap<String, AnyTensor>,
}

impl Folded {
    pub fn new(name: &'static str, run: Run<'static>) -> Self {
        let arrays = read_fixture("sequence", &format!("{name}/")).into_iter().map(|(key, (_, array))| (key, array));
        let arrays: BTreeMap<_, _> = arrays.collect();
        assert!(!arrays.is_empty(), "the fixture has no case {name}");
        Self { name, run, tracked: arrays.keys().any(|key| key.starts_with("gradient/")), arrays, inputs: [].into() }
    }

    /// For an op that must give the case's values and has no gradient.
    pub fn untracked(self) -> Self {
        Self { tracked: false, ..self }
    }

    pub fn optional<T: Value + Float>(&mut self, key: &str) -> Result<Option<Tensor<T>>> {
        let Some(settings) = self.arrays.get(&format!("input/{key}")) else { return Ok(None) };
        let (settings, shape) = settings.values.split_at(3);
        let shape: Vec<usize> = shape.iter().map(|&size| size as usize).collect();
        let x = self.run.upload::<T>(&noise(&shape, settings[0] as u32, settings[1], settings[2]))?;
        let x = if self.tracked { x.requires_grad() } else { x };
        self.inputs.insert(key.into(), (&x).into());
        Ok(Some(x))
    }

    pub fn get<T: Value + Float>(&mut self, key: &str) -> Result<Tensor<T>> {
        Ok(self.optional(key)?.unwrap_or_else(|| panic!("case {} has no input {key}", self.name)))
    }

    /// Compares the outputs, and the gradient of every input.
    pub fn check(&self, outputs: &[Tensor<f32>]) -> Result<()> {
        assert_eq!(outputs.len(), self.arrays.keys().filter(|key| key.starts_with("y/")).count());
        for (index, y) in outputs.iter().enumerate() {
            let shape = self.arrays[&format!("shape/{index}")].values.iter().map(|&size| size as usize);
            assert_eq!(y.shape(), shape.collect::<Vec<_>>(), "the shape of {}/y/{index}", self.name);
            self.compare(&format!("y/{index}"), &Array::read(y)?);
        }
        if !self.tracked {
            return Ok(());
        }
        let flat: Vec<_> = outputs.iter().map(|y| y.flatten(0, -1)).collect::<Result<_>>()?;
        let y = if let [y] = &flat[..] { y.clone() } else { Tensor::concat(&flat, 0)? };
        let gradients = y.backward_with(&self.run.upload(&noise(y.shape(), 0, 1.0, 0.0))?)?;
        for key in self.arrays.keys().filter_map(|key| key.strip_prefix("gradient/")) {
            with_float!(self.inputs[key].dtype(), T => {
                let x = self.inputs[key].downcast::<T>().unwrap();
                let dx = gradients.get(&x).unwrap_or_else(|| panic!("{}: {key} has no gradient", self.name));
                assert_eq!(dx.shape(), x.shape(), "the shape of {}/gradient/{key}", self.name);
                self.compare(&format!("gradient/{key}"), &Array::read(&dx)?);
            });
        }
        Ok(())
    }

    fn compare(&self, key: &str, got: &Array) {
        let (expected, mut sums) = (&self.arrays[key].values, vec![0.0; got.values.len().min(FOLD)]);
        got.values.iter().enumerate().for_each(|(i, value)| sums[i % FOLD] += value);
        let mut relative = ARITHMETIC;
        with_float!(self.run.dtype, T => relative += ROUNDINGS * T::ROUNDING.0);
        // A gradient that is all zeros, as of a lone token's angles, is a difference of terms near 1.
        let largest = expected.iter().fold(0.0, |most, x| x.abs().max(most));
        let allowed = if largest < 1e-12 { ARITHMETIC } else { relative * largest };
        assert_eq!(sums.len(), expected.len());
        for (at, (got, expected)) in sums.iter().zip(expected).enumerate() {
            let Self { name, run, .. } = self;
            assert!(
                (got - expected).abs() <= allowed,
                "{name}/{key}[{at}] is {got}, not {expected} ± {allowed:.1e}\n{run:?}"
            );
        }
    }
}

/// Vulkan's guaranteed limits, in `Audit`.
pub fn smallest() -> &'static Device {
    static DEVICE: LazyLock<Device> =
        LazyLock::new(|| common::share(Device::with_options(common::smallest(common::options(Mode::Audit))).unwrap()));
    &DEVICE
}

/// How much of a case a software device runs. A GPU always runs every type in both modes, and views.
#[derive(Clone, Copy)]
pub enum Breadth {
    Audit,
    Fast,
    /// A half in each mode, as views.
    Halves,
    /// Each type in each mode, for kernels that have a variant for each type.
    Types,
    /// On [`smallest`].
    Smallest,
}

impl Breadth {
    pub fn runs(self) -> Vec<Run<'static>> {
        let [audit, fast] = both_modes();
        let run = |device, dtype, layout| Run { device, dtype, layout };
        let mut runs = match self {
            Self::Audit => vec![run(audit, DType::F32, Layout::Contiguous)],
            Self::Fast => vec![run(fast, DType::F32, Layout::Contiguous)],
            Self::Halves => vec![run(audit, DType::Bf16, Layout::Strided), run(fast, DType::F16, Layout::Offset)],
            Self::Types => Self::all_types(),
            Self::Smallest => vec![run(smallest(), DType::F32, Layout::Strided)],
        };
        if audit.info().kind != DeviceKind::Software || std::env::var_os("VULKERN_TEST_EXHAUSTIVE").is_some() {
            let views = [Layout::Strided, Layout::Offset].map(|layout| run(audit, DType::F32, layout));
            let more: Vec<_> = Self::all_types().into_iter().chain(views).filter(|run| !runs.contains(run)).collect();
            runs.extend(more);
        }
        runs
    }

    fn all_types() -> Vec<Run<'static>> {
        Run::all(both_modes(), &[Layout::Contiguous])
    }
}

/// Declares a test for each line, which calls `$op::<T>` with the cases named and any further arguments.
macro_rules! folded_cases {
    ($($test:ident: $op:ident $arguments:tt on $breadth:ident for $($name:literal),+;)*) => {$(
        #[test]
        fn $test() {
            on_runs(Breadth::$breadth.runs(), |run| {
                for name in [$($name),+] {
                    with_float!(run.dtype, T => folded_cases!(@call $op, Folded::new(name, run), $arguments)?);
                }
                Ok(())
            });
        }
    )*};
    (@call $op:ident, $case:expr, ($($argument:expr),*)) => { $op::<T>($case, $($argument),*) };
}
pub(super) use folded_cases;
