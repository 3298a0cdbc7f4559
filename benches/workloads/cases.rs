//! Workloads that are data: an op with its types, shapes and layouts. peer_cases.py runs the same in PyTorch.

use std::path::Path;

use serde::Deserialize;
use vulkern::{
    AttentionOptions, BatchNormOptions, ConvOptions, Device, DeviceKind, DeviceOptions, Float, Interpolation,
    Pool2dOptions, Result, Tensor, bf16, f16,
};

use crate::workload::{Workload, on_device, on_device_after, random};

#[derive(Clone, Deserialize)]
pub struct Case {
    pub name: String,
    op: String,
    dtype: String,
    inputs: Vec<Input>,
    #[serde(default)]
    args: Vec<usize>,
    /// Times the gradients of all inputs, and not the result.
    #[serde(default)]
    backward: bool,
}

#[derive(Clone, Deserialize)]
struct Input {
    shape: Vec<usize>,
    /// The axes as they lie in memory, the outermost first.
    order: Option<Vec<isize>>,
}

impl Input {
    fn make<T: Float>(&self, device: &Device, seed: u64) -> Result<Tensor<T>> {
        let order = self.order.clone().unwrap_or_else(|| (0..self.shape.len() as isize).collect());
        let stored: Vec<_> = order.iter().map(|&axis| self.shape[axis as usize]).collect();
        let mut back = order.clone();
        order.iter().zip(0..).for_each(|(&axis, place)| back[axis as usize] = place);
        random(device, seed, stored)?.permute(back)
    }
}

/// The named cases, whose sizes are for a GPU.
pub fn named(device: DeviceKind) -> Vec<Case> {
    let cases = serde_json::from_str(include_str!("../cases.json")).expect("cases.json is a list of cases");
    if device == DeviceKind::Software { Vec::new() } else { cases }
}

impl Case {
    pub fn workload(&self, device: &Device) -> Result<Workload> {
        match self.dtype.as_str() {
            "f32" => self.typed::<f32>(device),
            "f16" => self.typed::<f16>(device),
            _ => self.typed::<bf16>(device),
        }
    }

    fn typed<T: Float>(&self, device: &Device) -> Result<Workload> {
        let inputs = self.inputs.iter().zip(1..).map(|(input, seed)| input.make::<T>(device, seed));
        let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        let case = self.clone();
        if !self.backward {
            return Ok(on_device(device, move || case.run(&inputs)));
        }
        let dy = random::<T>(device, 0, self.run(&inputs)?.shape())?;
        // A gradient usually lies as the result does.
        let dy = self.run(&inputs)?.mul(0.0)?.add(&dy)?;
        let inputs: Vec<_> = inputs.into_iter().map(Tensor::requires_grad).collect();
        Ok(on_device_after(device, move || case.run(&inputs), move |y| y.backward_with(&dy)))
    }

    fn run<T: Float>(&self, inputs: &[Tensor<T>]) -> Result<Tensor<T>> {
        let x = &inputs[0];
        let axis = self.args.first().map_or(-1, |&axis| axis as isize);
        let conv = || ConvOptions::default().stride(self.args[0]).padding(self.args[1]).groups(self.args[2]);
        let window = || Pool2dOptions::default().stride([self.args[1]; 2]).padding([self.args[2]; 2]);
        match self.op.as_str() {
            "matmul" => x.matmul(&inputs[1]),
            "linear" => x.linear(&inputs[1], inputs.get(2)),
            "attention" => x.attention(&inputs[1], &inputs[2], AttentionOptions::default().causal(axis == 1)),
            "conv1d" => x.conv1d(&inputs[1], None, conv()),
            "conv2d" => x.conv2d(&inputs[1], None, conv()),
            "conv_transpose2d" => x.conv_transpose2d(&inputs[1], None, conv()),
            "max_pool2d" => x.max_pool2d([self.args[0]; 2], window()),
            "avg_pool2d" => x.avg_pool2d([self.args[0]; 2], window()),
            "nearest" => x.interpolate([self.args[0]; 2], Interpolation::Nearest),
            "bilinear" => x.interpolate([self.args[0]; 2], Interpolation::Bilinear),
            "sum" => x.sum(self.args.iter().map(|&axis| axis as isize).collect::<Vec<_>>().as_slice()),
            "max" => x.max(axis),
            "var" => x.var(axis, 1),
            "cumsum" => x.cumsum(axis),
            "softmax" => x.softmax(axis),
            "layer_norm" => x.layer_norm(&inputs[1], &inputs[2], 1e-5),
            "group_norm" => x.group_norm(self.args[0], &inputs[1], &inputs[2], 1e-5),
            "batch_norm" => x.batch_norm(BatchNormOptions::default().weight(&inputs[1]).bias(&inputs[2])),
            "add" => x.add(&inputs[1]),
            "mul" => x.mul(&inputs[1]),
            "gelu" => x.gelu(),
            "contiguous" => x.contiguous(),
            "concat" => Tensor::concat(inputs, axis),
            other => panic!("no op {other} among the cases"),
        }
    }
}

/// Prints the median time of each case in a file, in microseconds.
pub fn sweep(path: &Path) -> Result<()> {
    let cases: Vec<Case> = serde_json::from_slice(&std::fs::read(path).expect("a file of cases")).expect("cases");
    let tuning = std::env::var("VULKERN_BENCH_TUNING").unwrap_or("{}".into());
    let device = Device::with_options(DeviceOptions::default().tuning(tuning))?;
    // A capture compiles its pipelines and runs nothing, so many can go on together.
    std::thread::scope(|scope| {
        for part in cases.chunks(cases.len().div_ceil(16).max(1)) {
            scope.spawn(|| part.iter().for_each(|case| drop(case.compile(&device))));
        }
    });
    for case in &cases {
        if std::env::var_os("VULKERN_BENCH_PROFILE").is_some() {
            eprintln!("{}", case.name);
        }
        let mut workload = case.workload(&device)?;
        let mut times: Vec<_> = (0..5).map(|_| workload(1)).collect::<Result<_>>()?;
        times.sort();
        println!("{} {:.1}", case.name, times[2].as_secs_f64() * 1e6);
    }
    Ok(())
}

impl Case {
    fn compile(&self, device: &Device) -> Result<()> {
        fn typed<T: Float>(case: &Case, device: &Device) -> Result<()> {
            let tracked =
                |input: &Input| input.make::<T>(device, 0).map(|x| if case.backward { x.requires_grad() } else { x });
            let inputs: Vec<_> = case.inputs.iter().map(tracked).collect::<Result<_>>()?;
            let both = || {
                let y = case.run(&inputs)?;
                Ok((case.backward.then(|| y.backward_with(&y.detach())).transpose()?, y))
            };
            device.capture(both).map(drop)
        }
        match self.dtype.as_str() {
            "f32" => typed::<f32>(self, device),
            "f16" => typed::<f16>(self, device),
            _ => typed::<bf16>(self, device),
        }
    }
}
