//! Runs an ONNX model on the tensors of a file, or describes and times it.

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use vulkern::io::{self, Weights};
use vulkern::onnx::{Dim, Model, Options, ValueInfo};
use vulkern::{AnyTensor, DType, Device, Rng, StateDict, Tensor, dispatch};

/// Runs an ONNX model. Without --inputs it prints the model's inputs, outputs and ops, and times it on random data.
#[derive(Parser)]
struct Args {
    /// The .onnx file
    model: PathBuf,
    /// A safetensors file with a tensor for each input, under its name
    #[arg(long, value_name = "FILE", requires = "output")]
    inputs: Option<PathBuf>,
    /// The safetensors file for the outputs
    #[arg(long, value_name = "FILE", requires = "inputs")]
    output: Option<PathBuf>,
    /// The type in which a model of f32 computes
    #[arg(long, value_name = "TYPE", default_value = "f32", value_parser = ["f32", "f16", "bf16"])]
    dtype: String,
    /// The size of a named axis of the random data [default: 1]
    #[arg(long, value_name = "NAME=N", conflicts_with = "inputs", value_parser = named_size)]
    size: Vec<(String, usize)>,
}

fn named_size(text: &str) -> Result<(String, usize), String> {
    let parsed = text.rsplit_once('=').and_then(|(name, size)| Some((name.into(), size.parse().ok()?)));
    parsed.ok_or("expected a name, an equals sign and a size".into())
}

fn main() -> ExitCode {
    run(&Args::parse())
        .inspect_err(|error| eprintln!("onnx: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let device = Device::new()?;
    let dtype =
        [DType::F16, DType::Bf16].into_iter().find(|dtype| dtype.to_string() == args.dtype).unwrap_or(DType::F32);
    let model = Model::load_with(&device, &args.model, Options::default().dtype(dtype))?;
    let Some((inputs, output)) = args.inputs.as_ref().zip(args.output.as_ref()) else {
        describe(&model)?;
        return time(&device, &model, &args.size);
    };
    if let Some(path) =
        model.files().iter().chain([inputs]).find(|path| same_file::is_same_file(path, output).unwrap_or(false))
    {
        return Err(format!("--output would overwrite {path:?}").into());
    }
    Ok(io::save(output, &model.run(read(&device, &model, inputs)?)?)?)
}

fn read(device: &Device, model: &Model, path: &Path) -> vulkern::Result<StateDict> {
    let file = Weights::open(path)?;
    let tensor = |name: &str| {
        let declared = model.inputs().iter().find(|input| input.name == name).and_then(|input| input.dtype);
        let x =
            dispatch!(declared.or(file.dtype(name)).unwrap_or(DType::F32), T => file.tensor::<T>(device, name)?.into());
        Ok((name.to_owned(), x))
    };
    file.names().map(tensor).collect()
}

fn describe(model: &Model) -> std::io::Result<()> {
    let out = &mut std::io::stdout();
    for (title, values) in [("inputs", model.inputs()), ("outputs", model.outputs())] {
        writeln!(out, "{title}")?;
        values.iter().try_for_each(|value| writeln!(out, "  {value}"))?;
    }
    for (title, counts) in
        [("ops", model.ops()), ("recognised", &model.patterns())].iter().filter(|(_, counts)| !counts.is_empty())
    {
        writeln!(out, "{title}")?;
        counts.iter().try_for_each(|(name, count)| writeln!(out, "  {count:>5} {name}"))?;
    }
    Ok(())
}

fn time(device: &Device, model: &Model, sizes: &[(String, usize)]) -> Result<(), Box<dyn Error>> {
    let has_axis = |name: &str| {
        model
            .inputs()
            .iter()
            .flat_map(|input| input.shape.iter().flatten())
            .any(|dim| *dim == Dim::Dynamic(name.into()))
    };
    if let Some((name, _)) = sizes.iter().find(|(name, _)| !has_axis(name)) {
        return Err(format!("no input has an axis named {name:?}").into());
    }
    let rng = Rng::new(device, 0)?;
    let inputs = model.inputs().iter().map(|input| Ok((input.name.clone(), random(&rng, input, sizes)?)));
    let inputs: StateDict = inputs.collect::<vulkern::Result<_>>()?;
    let once = || {
        let start = Instant::now();
        model.run(inputs.clone()).and_then(|_| device.synchronize()).map(|()| start.elapsed())
    };
    let first = once().map_err(|error| format!("{error}\nThat was on random data. Give --size, or --inputs."))?;
    let mut times = vec![once()?];
    while times.len() < 1000 && times.iter().sum::<Duration>() < Duration::from_secs(1) {
        times.push(once()?);
    }
    times.sort();
    let shapes: Vec<_> = inputs.iter().map(|(name, x)| format!("{} {:?}", name.escape_debug(), x.shape())).collect();
    let median = times[times.len() / 2];
    Ok(writeln!(
        std::io::stdout(),
        "{} on {}: {median:.2?} a run, and {first:.2?} the first",
        shapes.join(", "),
        device.info().name
    )?)
}

/// Integers are ones, which suit ids, masks and lengths alike.
fn random(rng: &Rng, input: &ValueInfo, sizes: &[(String, usize)]) -> vulkern::Result<AnyTensor> {
    let size = |dim: &Dim| match dim {
        Dim::Fixed(size) => *size,
        Dim::Dynamic(own) => sizes.iter().rfind(|(name, _)| name == own).map_or(1, |(_, size)| *size),
    };
    let shape: Vec<usize> = input.shape.iter().flatten().map(size).collect();
    Ok(dispatch!(input.dtype.unwrap_or(DType::F32), T =>
        float: rng.uniform::<T>(shape, 0.0, 1.0)?.into(),
        integer: Tensor::<T>::ones(rng.device(), shape)?.into(),
        bool: Tensor::<T>::ones(rng.device(), shape)?.into(),
    ))
}
