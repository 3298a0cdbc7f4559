//! Runs a case of a fixture: its value and its gradients.

use std::collections::BTreeMap;

use safetensors::{Dtype, SafeTensors};
use vulkern::{AnyTensor, DType, Device, DeviceKind, Float, Result, Tensor, bf16, f16};

use super::{Array, Layout, Tolerance, Value, each_type, expect, with_float};
use crate::common;

/// Where an op keeps intermediate values in its own type, which decides its tolerance.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    /// Nowhere: each result is rounded once.
    Once,
    /// In the gradient, which uses a stored result or sums stored terms.
    InGradient,
    /// In the value too.
    Throughout,
}

/// One way to run a test.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Run<'a> {
    pub device: &'a Device,
    pub dtype: DType,
    pub layout: Layout,
}

impl<'a> Run<'a> {
    const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::Bf16];

    /// Each float type on each device, in each of `layouts`.
    pub fn all(devices: impl IntoIterator<Item = &'a Device>, layouts: &[Layout]) -> Vec<Self> {
        let on = |device| Self::FLOATS.map(|dtype| layouts.iter().map(move |&layout| Self { device, dtype, layout }));
        devices.into_iter().flat_map(on).flatten().collect()
    }

    /// Compiling is most of the time, so only `VULKERN_TEST_EXHAUSTIVE` gives every combination. A GPU gets each type
    /// on each device and in each layout, and a software device each type once. `turn` picks the devices, and in a
    /// brief run the only one of those.
    pub fn some(devices: impl IntoIterator<Item = &'a Device>, turn: usize) -> Vec<Self> {
        let devices: Vec<_> = devices.into_iter().collect();
        if std::env::var_os("VULKERN_TEST_EXHAUSTIVE").is_some() {
            return Self::all(devices, &Layout::ALL);
        }
        let any = |turn: usize| devices[turn % devices.len()];
        if devices[0].info().kind != DeviceKind::Software && !common::is_brief() {
            let views = Self::all([devices[0]], &Layout::ALL[1..]).into_iter();
            let views = views.zip(turn..).map(|(run, turn)| Self { device: any(turn), ..run });
            return views.chain(Self::all(devices.iter().copied(), &[Layout::Contiguous])).collect();
        }
        let runs = [
            Self { device: any(turn + 1), dtype: DType::F32, layout: Layout::Strided },
            // On lavapipe only this one can reach the matrix tiers.
            Self { device: common::both_modes()[turn % 2], dtype: DType::F16, layout: Layout::Contiguous },
            Self { device: any(turn / 2), dtype: DType::Bf16, layout: Layout::Offset },
        ];
        if common::is_brief() { vec![runs[turn % runs.len()]] } else { runs.into() }
    }

    pub fn upload<T: Value>(self, array: &Array) -> Result<Tensor<T>> {
        array.upload(self.device, self.layout)
    }
}

/// The arrays of a file in tests/fixtures/ops whose names start with `prefix`, by the rest of their names.
pub fn read_fixture(file: &str, prefix: &str) -> BTreeMap<String, (Dtype, Array)> {
    let path = common::fixture(&format!("ops/{file}.safetensors"));
    let bytes = std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let tensors = SafeTensors::deserialize(&bytes).unwrap();
    let arrays = tensors.iter().filter_map(|(name, view)| {
        let name = name.strip_prefix(prefix)?;
        let decode = |bytes: &[u8]| match view.dtype() {
            Dtype::F32 => bytemuck::pod_read_unaligned::<f32>(bytes).widen(),
            Dtype::F16 => bytemuck::pod_read_unaligned::<f16>(bytes).widen(),
            Dtype::I32 => bytemuck::pod_read_unaligned::<i32>(bytes).widen(),
            Dtype::U8 | Dtype::BOOL => bytes[0].widen(),
            other => panic!("{name} is {other:?}"),
        };
        let values = view.data().chunks(view.dtype().bitsize() / 8).map(decode);
        Some((name.to_owned(), (view.dtype(), Array::new(view.shape(), values))))
    });
    arrays.collect()
}

pub struct Case {
    name: &'static str,
    rounding: Rounding,
    arrays: BTreeMap<String, (Dtype, Array)>,
}

/// Hands an op its inputs, and keeps them for their gradients.
pub struct Inputs<'a> {
    case: &'a Case,
    run: Run<'a>,
    tensors: BTreeMap<&'static str, AnyTensor>,
}

impl<'a> Inputs<'a> {
    pub fn device(&self) -> &'a Device {
        self.run.device
    }

    pub fn get<T: Value>(&mut self, name: &'static str) -> Result<Tensor<T>> {
        let mut tensor = AnyTensor::from(self.run.upload::<T>(self.case.array(&format!("input/{name}")))?);
        if self.case.arrays.contains_key(&format!("gradient/{name}")) {
            with_float!(T::DTYPE, U => tensor = tensor.downcast::<U>().unwrap().requires_grad().into());
        }
        self.tensors.insert(name, tensor.clone());
        Ok(tensor.downcast().unwrap())
    }
}

impl Case {
    pub fn load(module: &str, name: &'static str, rounding: Rounding) -> Self {
        Self { name, rounding, arrays: read_fixture(module.rsplit("::").next().unwrap(), &format!("{name}/")) }
    }

    /// [`Run::some`], and for the `first` of a table also every type on every device.
    pub fn runs(&self, devices: impl IntoIterator<Item = &'static Device> + Copy, first: bool) -> Vec<Run<'static>> {
        let mut runs = Run::some(devices, self.name.bytes().map(usize::from).sum());
        if first && !common::is_brief() {
            let contiguous = Run::all(devices, &[Layout::Contiguous]);
            runs.retain(|run| !contiguous.contains(run));
            runs.extend(contiguous);
        }
        runs
    }

    pub fn check<T: Value + Float>(&self, run: Run, op: fn(&mut Inputs) -> Result<AnyTensor>) {
        let mut inputs = Inputs { case: self, run, tensors: BTreeMap::new() };
        let checked = op(&mut inputs).and_then(|y| match y.dtype() {
            DType::I32 => {
                expect(&self.label(run, "y"), &y.downcast::<i32>().unwrap(), self.array("y"), Tolerance::Exact)
            }
            DType::Bool => {
                expect(&self.label(run, "y"), &y.downcast::<bool>().unwrap(), self.array("y"), Tolerance::Exact)
            }
            DType::F32 => self.check_floats::<T, f32>(&inputs, &y.downcast().unwrap()),
            _ => self.check_floats::<T, T>(&inputs, &y.downcast().expect("the result has the inputs' type")),
        });
        checked.unwrap_or_else(|error| panic!("case {}: {error}\n{run:?}", self.name));
    }

    fn check_floats<T: Value + Float, Y: Value + Float>(&self, inputs: &Inputs, y: &Tensor<Y>) -> Result<()> {
        let tolerance = |stored| if stored { Tolerance::through::<T>() } else { Tolerance::Rounded };
        expect(&self.label(inputs.run, "y"), y, self.array("y"), tolerance(self.rounding == Rounding::Throughout))?;
        let Some((_, dy)) = self.arrays.get("dy") else { return Ok(()) };
        let gradients = y.backward_with(&inputs.run.upload(dy)?)?;
        for (key, (_, expected)) in &self.arrays {
            let Some(name) = key.strip_prefix("gradient/") else { continue };
            let label = self.label(inputs.run, key);
            let got = gradients.get(&inputs.tensors[name].downcast::<T>().unwrap());
            let got = got.unwrap_or_else(|| panic!("{label} is missing"));
            expect(&label, &got, expected, tolerance(self.rounding != Rounding::Once))?;
        }
        Ok(())
    }

    fn array(&self, key: &str) -> &Array {
        &self.arrays.get(key).unwrap_or_else(|| panic!("no {}/{key} in the fixture; see tool/reference", self.name)).1
    }

    fn label(&self, run: Run, key: &str) -> String {
        format!("{}/{key} from {:?} {} inputs", self.name, run.layout, run.dtype)
    }
}
