//! Runs a case of `Cases.higher` in tool/reference/cases.py: its value and its gradients of each order, in `f32`.

use std::collections::BTreeMap;

use safetensors::Dtype;
use vulkern::{AnyTensor, BackwardOptions, DeviceKind};

use super::{Array, Device, Layout, Result, Tensor, Tolerance, Value, both_modes, expect, read_fixture};

/// Each order squares the one before, and so doubles its relative error, beside adding its own.
const FIRST_ERROR: f64 = 4e-6;
const GROWTH: f64 = 4.0;

pub struct Higher {
    name: &'static str,
    arrays: BTreeMap<String, (Dtype, Array)>,
    device: &'static Device,
    layout: Layout,
    floats: Vec<(&'static str, Tensor<f32>)>,
}

impl Higher {
    /// A software device gets one run, since compiling is most of the time.
    pub fn check(module: &str, name: &'static str, op: fn(&mut Self) -> Result<Tensor<f32>>) {
        let [audit, fast] = both_modes();
        let runs = [(audit, Layout::Contiguous), (fast, Layout::Strided)];
        for &(device, layout) in &runs[..if audit.info().kind == DeviceKind::Software { 1 } else { 2 }] {
            let arrays = read_fixture(module.rsplit("::").next().unwrap(), &format!("{name}/"));
            let mut case = Self { name, arrays, device, layout, floats: Vec::new() };
            op(&mut case).and_then(|y| case.compare(y)).unwrap_or_else(|error| panic!("case {name}: {error}"));
        }
    }

    pub fn get<T: Value>(&mut self, name: &'static str) -> Result<Tensor<T>> {
        let tensor = self.arrays[&format!("input/{name}")].1.upload::<T>(self.device, self.layout)?;
        let Some(float) = AnyTensor::from(&tensor).downcast::<f32>().map(Tensor::requires_grad) else {
            return Ok(tensor);
        };
        self.floats.push((name, float.clone()));
        Ok(AnyTensor::from(float).downcast().unwrap())
    }

    fn compare(&self, y: Tensor<f32>) -> Result<()> {
        expect(&format!("{}/y", self.name), &y, &self.arrays["y"].1, Tolerance::Through(FIRST_ERROR))?;
        let has = |order: i32| self.arrays.contains_key(&format!("{order}/{}", self.floats[0].0));
        let mut last = vec![y];
        for order in (1..).take_while(|&order| has(order)) {
            let zero = Tensor::zeros(self.device, [])?;
            let loss = last.iter().try_fold(zero, |sum: Tensor<f32>, t| sum.add(t.mul(t)?.add(t)?.sum(..)?))?;
            let gradients = loss.backward_using(BackwardOptions::default().create_graph(has(order + 1)))?;
            last.clear();
            for (name, x) in &self.floats {
                let gradient = gradients.get(x).map_or_else(|| Tensor::zeros(self.device, x.shape()), Ok)?;
                let key = format!("{order}/{name}");
                let tolerance = Tolerance::Through(FIRST_ERROR * GROWTH.powi(order - 1));
                expect(&format!("{}/{key}", self.name), &gradient, &self.arrays[&key].1, tolerance)?;
                last.push(gradient);
            }
        }
        Ok(())
    }
}

/// As [`cases!`](super::cases), for gradients of gradients.
macro_rules! higher_cases {
    ($($name:ident: |$($input:ident $(: $type:ty)?),*| $body:expr;)*) => {$(
        #[test]
        fn $name() {
            Higher::check(module_path!(), stringify!($name), |case| {
                $(let $input = case.get::<higher_cases!(@element $($type)?)>(stringify!($input))?;)*
                $body
            });
        }
    )*};
    (@element) => { f32 };
    (@element $type:ty) => { $type };
}
pub(crate) use higher_cases;
