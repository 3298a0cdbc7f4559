//! Fits a small network to a photo, while wgpu draws what it has learnt, straight from the tensor.

#[path = "../common/decode.rs"]
mod decode;
#[path = "../common/picture.rs"]
mod picture;
mod sheet;

use std::error::Error;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use image::imageops::FilterType;
use indicatif::ProgressBar;
use vulkern::interop::{Wgpu, wgpu};
use vulkern::nn::{Linear, Module};
use vulkern::optim::{Adam, AdamOptions};
use vulkern::{DeviceKind, DeviceOptions, Reduction, Rng, Tensor};

use sheet::Sheet;

const FRAMES: u32 = 11;

/// Fits a network from a pixel's place to its colour, and writes a sheet of frames that ends with the photo itself.
#[derive(Parser)]
struct Args {
    /// The photo
    input: PathBuf,
    /// The sheet
    #[arg(long, value_name = "FILE", default_value = "fit_photo.png")]
    output: PathBuf,
    /// Training steps [default: 2000 on a GPU, 100 on a software device]
    #[arg(long, value_name = "N")]
    steps: Option<NonZero<u32>>,
    /// Pixels along the photo's longer side [default: 256 on a GPU, 64 on a software device]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    size: Option<u32>,
}

/// A perceptron on Fourier features (Tancik et al., arXiv:2006.10739).
#[derive(Module)]
struct Network {
    layers: Vec<Linear<f32>>,
}

impl Network {
    fn forward(&self, features: &Tensor<f32>) -> vulkern::Result<Tensor<f32>> {
        let (last, hidden) = self.layers.split_last().expect("it has layers");
        last.forward(&hidden.iter().try_fold(features.clone(), |x, layer| layer.forward(&x)?.relu())?)?.sigmoid()
    }
}

fn main() -> ExitCode {
    run(&Args::parse())
        .inspect_err(|error| eprintln!("fit_photo: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let format = picture::format(&args.output, &args.input)?;
    let photo = decode::decode(&args.input)?;
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let fastest =
        wgpu::RequestAdapterOptions { power_preference: wgpu::PowerPreference::HighPerformance, ..Default::default() };
    let adapter = pollster::block_on(instance.request_adapter(&fastest))?;
    let gpu = Wgpu::new(&adapter, &Default::default(), DeviceOptions::default())?;
    let device = &gpu.vulkern;
    let (steps, size, width) =
        if device.info().kind == DeviceKind::Software { (100, 64, 64) } else { (2000, 256, 256) };
    let (steps, size) = (args.steps.map_or(steps, NonZero::get), args.size.unwrap_or(size));

    let photo = photo.resize(size, size, FilterType::Triangle).into_rgb32f();
    let pixels = photo.len() / 3;
    let colours = Tensor::from_slice(device, photo.as_raw(), [pixels, 3])?;
    let places: Vec<f32> =
        photo.enumerate_pixels().flat_map(|(x, y, _)| [x, y]).map(|at| at as f32 / size as f32).collect();
    let rng = Rng::new(device, 0)?;
    let angles = Tensor::from_slice(device, &places, [pixels, 2])?.matmul(&rng.normal(
        [2, width / 2],
        0.0,
        size as f32 / 4.0,
    )?)?;
    let features = Tensor::concat(&[&angles.sin()?, &angles.cos()?], 1)?;
    let layers = [width, width, 3].into_iter().map(|outputs| Linear::new(&rng, width, outputs));
    let network = Network { layers: layers.collect::<Result<_, _>>()? };
    let mut optimizer = Adam::new(network.parameters(), AdamOptions::default().lr(0.6 / width as f64))?;
    let step = device.capture(|| {
        let guess = network.forward(&features)?;
        let loss = guess.mse_loss(&colours, Reduction::Mean)?;
        optimizer.step(&loss.backward()?).map(|()| (guess.detach(), loss))
    })?;

    // From here to the last frame, nothing crosses between the host and the device.
    let (guess, loss) = step.output();
    let sheet = Sheet::new(&gpu, photo.dimensions(), FRAMES + 1);
    let guess = gpu.buffer(guess)?;
    let bar = ProgressBar::new(steps.into());
    let mut done = 0;
    for frame in 0..FRAMES {
        // Most changes come early.
        let due = f64::from(steps).powf(f64::from(frame) / f64::from(FRAMES - 1)).round() as u32;
        for _ in done..due {
            step.replay()?;
            bar.inc(1);
        }
        done = due;
        sheet.draw(frame, &guess)?;
    }
    sheet.draw(FRAMES, &gpu.buffer(&colours)?)?;
    bar.finish_and_clear();

    picture::write(&sheet.read()?, &args.output, format)?;
    eprintln!("Wrote {}", args.output.display());
    println!("peak signal-to-noise ratio {:.1} dB", -10.0 * loss.item()?.log10());
    Ok(())
}
