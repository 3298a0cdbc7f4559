//! A physics-informed network: it learns the solution of Poisson's equation from the equation alone.
//!
//! On the square from −1 to 1 it solves −Δu = f with u = 0 on the edge. The source f is chosen so that the solution is
//! sin(πx) sin(πy), which only the final comparison uses. The loss is the residual at random points, so each step takes a
//! gradient of second derivatives.

use std::error::Error;
use std::f32::consts::PI;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use image::{Rgb, RgbImage};
use indicatif::{ProgressBar, ProgressStyle};
use vulkern::nn::{Linear, Module, Sequential};
use vulkern::optim::{Adam, AdamOptions, Schedule, ScheduleOptions};
use vulkern::{Device, Reduction, Rng, Tensor, no_grad};

#[path = "common/picture.rs"]
mod picture;

/// The points along each side of the picture's panels.
const SIDE: usize = 192;
const WIDTH: usize = 32;
const POINTS: usize = 256;

/// Solves Poisson's equation with a physics-informed network.
#[derive(Parser)]
struct Args {
    /// The picture: the network's solution, the true one, and their difference magnified 50 times.
    #[arg(default_value = "pinn.png")]
    output: PathBuf,
    /// The steps of Adam.
    #[arg(long, default_value_t = 400, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Decides the first weights and the points.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// The network's u at [N, 2] points. The factor (1 − x²)(1 − y²) meets the boundary condition exactly.
fn solution(network: &Sequential<f32>, points: &Tensor<f32>) -> vulkern::Result<Tensor<f32>> {
    let factors = (1.0 - points.square()?)?.unbind(1)?;
    network.forward(points)?.squeeze(1)? * &factors[0] * &factors[1]
}

fn waves(points: &Tensor<f32>) -> vulkern::Result<Tensor<f32>> {
    points.mul(PI)?.sin()?.prod(1)
}

fn residual(network: &Sequential<f32>, points: Tensor<f32>) -> vulkern::Result<Tensor<f32>> {
    let source = waves(&points)?.mul(2.0 * PI * PI)?;
    let points = points.requires_grad();
    // Each u depends on its own point alone, so the gradient of their sum holds every point's own.
    let slopes = solution(network, &points)?.grad(&points)?;
    let curvature = |axis| slopes.select(1, axis)?.grad(&points)?.select(1, axis);
    (curvature(0)? + curvature(1))?.neg()?.mse_loss(&source, Reduction::Mean)
}

fn train(rng: &Rng, steps: u32) -> Result<Sequential<f32>, Box<dyn Error>> {
    let mut network = Sequential::new();
    for inputs in [2, WIDTH] {
        network = network.layer(Linear::new(rng, inputs, WIDTH)?).function(Tensor::tanh);
    }
    let network = network.layer(Linear::new(rng, WIDTH, 1)?);
    let mut optimizer = Adam::new(network.parameters(), AdamOptions::default().lr(0.02))?;
    let mut schedule = Schedule::new(&optimizer, ScheduleOptions::default().cosine(steps as usize, 0.01))?;
    let step = rng.device().capture(|| {
        let loss = residual(&network, rng.uniform([POINTS, 2], -1.0, 1.0)?)?;
        optimizer.step(&loss.backward()?)?;
        schedule.step().map(|()| loss)
    })?;

    let bar = ProgressBar::new(steps.into()).with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}")?);
    for at in 0..steps {
        step.replay()?;
        if at % 50 == 0 {
            bar.set_message(format!("residual {:.2e}", step.output().item()?));
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    println!("mean squared residual {:.2e} after {steps} steps", step.output().item()?);
    Ok(network)
}

/// Blue at −1, white at 0 and red at 1.
fn colour(value: f32) -> Rgb<u8> {
    let pale = (255.0 * (1.0 - value.abs().min(1.0))) as u8;
    Rgb(if value < 0.0 { [pale, pale, 255] } else { [255, pale, pale] })
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let format = picture::format(&args.output, "".as_ref())?;
    let device = Device::new()?;
    let network = train(&Rng::new(&device, args.seed)?, args.steps)?;

    let xs = Tensor::<f32>::linspace(&device, -1.0, 1.0, SIDE)?.expand([SIDE, SIDE])?;
    let points = Tensor::stack(&[&xs, &xs.transpose(0, 1)?], 2)?.flatten(0, 1)?;
    let (learned, exact) = (no_grad(|| solution(&network, &points))?, waves(&points)?);
    let difference = (&learned - &exact)?;
    let panels = [learned, exact.clone(), difference.mul(50)?];
    let values = Tensor::stack(&panels, 0)?.reshape([3, SIDE, SIDE])?.transpose(0, 1)?.to_vec()?;
    let sheet =
        RgbImage::from_fn(3 * SIDE as u32, SIDE as u32, |x, y| colour(values[y as usize * 3 * SIDE + x as usize]));
    picture::write(&sheet, &args.output, format)?;
    println!("wrote {}", args.output.display());
    println!("relative error {:.4}", (difference.norm(2.0, ..)? / exact.norm(2.0, ..))?.item()?);
    Ok(())
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pinn: {error}");
            ExitCode::FAILURE
        }
    }
}
