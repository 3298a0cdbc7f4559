//! A diffusion model of handwritten digits.
//!
//! An image x and noise ε mix to cos φ · x + sin φ · ε, and the network predicts the velocity cos φ · ε − sin φ · x.
//! Sampling turns φ from π/2 back to 0 in deterministic (DDIM) steps, with the moving average of the weights.

#[path = "../train_mnist/digits.rs"]
mod digits;
#[path = "../common/picture.rs"]
mod picture;
mod unet;

use std::error::Error;
use std::f32::consts::FRAC_PI_2;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use image::{Rgb, RgbImage};
use indicatif::{ProgressBar, ProgressStyle};
use vulkern::io::{Loader, LoaderOptions};
use vulkern::nn::Module;
use vulkern::optim::{Adam, AdamOptions, Ema, Schedule, ScheduleOptions, clip_grad_norm};
use vulkern::{Device, Reduction, Rng, Tensor, no_grad};

use digits::{Digit, SIDE};
use unet::UNet;

/// Trains a U-Net to draw digits, and writes a sheet of samples with a column for each digit.
#[derive(Parser)]
struct Args {
    /// The picture to write
    #[arg(default_value = "diffusion.png")]
    output: PathBuf,
    /// A CSV file, plain or .gz, whose rows are 784 pixels from 0 to 255 and a label
    #[arg(long, value_name = "FILE", default_value = "../shared/data/datasets/mnist_5k.csv.gz")]
    data: PathBuf,
    /// The label comes before the pixels. A header with a column "label" says so by itself
    #[arg(long)]
    label_first: bool,
    /// The steps of training
    #[arg(long, value_name = "N", default_value = "2000")]
    steps: NonZero<u32>,
    /// The images in each
    #[arg(long, value_name = "N", default_value = "64")]
    batch: NonZero<u16>,
    /// The channels at full resolution, a multiple of 8
    #[arg(long, value_name = "N", default_value = "32")]
    width: NonZero<u16>,
    /// The rows of the sheet
    #[arg(long, value_name = "N", default_value = "8")]
    rows: NonZero<u8>,
    /// The steps from noise to an image
    #[arg(long, value_name = "N", default_value = "40")]
    sampling_steps: NonZero<u16>,
    /// The seed of the weights, the batches and the noise
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

/// Trains `net`, and leaves the moving average of its weights in it.
fn train(args: &Args, net: &UNet, rng: &Rng, data: Vec<Digit>) -> Result<(), Box<dyn Error>> {
    let (steps, batch) = (args.steps.get() as usize, usize::from(args.batch.get()));
    let (device, shape) = (rng.device().clone(), [batch, 1, SIDE, SIDE]);
    let options = LoaderOptions::default().seed(args.seed).drop_last(true);
    let loader = Loader::new(rng.device(), data.len(), batch, options, move |plan| {
        let pixels: Vec<u8> = plan.indices.iter().flat_map(|&at| &data[at].pixels).copied().collect();
        let labels: Vec<u8> = plan.indices.iter().map(|&at| data[at].label).collect();
        Ok([Tensor::from_slice(&device, &pixels, shape)?, Tensor::from_slice(&device, &labels, [batch])?])
    })?;

    let mut optimizer = Adam::new(net.parameters(), AdamOptions::default().lr(2e-3))?;
    let mut schedule = Schedule::new(&optimizer, ScheduleOptions::default().warmup(steps / 20).cosine(steps, 0.05))?;
    // It remembers about a twentieth of the run, so nothing is left of the first weights.
    let mut ema = Ema::new(net.parameters(), (1.0 - 20.0 / steps as f64).max(0.0))?;
    let inputs = [Tensor::<u8>::zeros(rng.device(), shape)?, Tensor::zeros(rng.device(), [batch])?];
    let step = rng.device().capture(|| {
        let (images, noise) = (inputs[0].cast::<f32>()?.div(127.5)?.sub(1)?, rng.normal(shape, 0.0, 1.0)?);
        let angles = rng.uniform::<f32>([batch, 1, 1, 1], 0.0, FRAC_PI_2)?;
        let (sin, cos) = (angles.sin()?, angles.cos()?);
        let (noisy, velocity) = (((&images * &cos)? + &noise * &sin)?, ((&noise * &cos)? - &images * &sin)?);
        let loss = net.forward(&noisy, &angles, &inputs[1])?.mse_loss(&velocity, Reduction::Mean)?;
        let mut gradients = loss.backward()?;
        clip_grad_norm(&mut gradients, 1.0)?;
        optimizer.step(&gradients)?;
        schedule.step()?;
        ema.update().map(|()| loss)
    })?;

    let bar = ProgressBar::new(steps as u64).with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}")?);
    for (at, batch) in loader.take(steps).enumerate() {
        inputs.iter().zip(batch?).try_for_each(|(input, part)| input.copy_from(&part))?;
        step.replay()?;
        if at % 50 == 0 {
            bar.set_message(format!("loss {:.4}", step.output().item()?));
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    println!("loss {:.4} after {steps} steps", step.output().item()?);
    Ok(ema.copy_to(net.parameters())?)
}

/// Pixels from 0 to 255, as [rows, SIDE, 10, SIDE].
fn sample(net: &UNet, rng: &Rng, rows: usize, steps: u16) -> vulkern::Result<Vec<u8>> {
    let digits = Tensor::from_slice(rng.device(), &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], [10])?.repeat([rows])?;
    let mut x = rng.normal::<f32>([10 * rows, 1, SIDE, SIDE], 0.0, 1.0)?;
    let turn = FRAC_PI_2 / f32::from(steps);
    for left in (1..=steps).rev() {
        let velocity = net.forward(&x, &Tensor::full(rng.device(), [10 * rows], turn * f32::from(left))?, &digits)?;
        x = ((x * turn.cos())? - velocity * turn.sin())?;
    }
    x.clamp(-1.0, 1.0)?
        .add(1)?
        .mul(127.5)?
        .round()?
        .cast::<u8>()?
        .reshape([rows, 10, SIDE, SIDE])?
        .transpose(1, 2)?
        .to_vec()
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let format = picture::format(&args.output, &args.data)?;
    if !args.width.get().is_multiple_of(8) {
        return Err(format!("--width takes a multiple of 8, not {}", args.width).into());
    }
    let data = digits::load(&args.data, args.label_first)?;
    if data.len() < args.batch.get().into() {
        return Err(format!("{:?} has {} images, fewer than a --batch of {}", args.data, data.len(), args.batch).into());
    }
    let rng = Rng::new(&Device::new()?, args.seed)?;
    let net = UNet::new(&rng, args.width.get().into())?;
    train(args, &net, &rng, data)?;

    let rows = usize::from(args.rows.get());
    let pixels = no_grad(|| sample(&net, &rng, rows, args.sampling_steps.get()))?;
    let grey = |x: u32, y: u32| Rgb([pixels[y as usize * 10 * SIDE + x as usize]; 3]);
    picture::write(&RgbImage::from_fn(10 * SIDE as u32, (rows * SIDE) as u32, grey), &args.output, format)?;
    println!("wrote {}", args.output.display());
    Ok(())
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("diffusion: {error}");
            ExitCode::FAILURE
        }
    }
}
