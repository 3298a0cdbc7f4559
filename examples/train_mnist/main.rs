//! Trains a small convolutional network on handwritten digits, and prints its accuracy on others.

mod digits;

use std::error::Error;
use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use vulkern::nn::{BatchNorm, Conv2d, Linear, Members, Module};
use vulkern::optim::{AdamW, AdamWOptions, Schedule, ScheduleOptions};
use vulkern::{ConvOptions, Device, Rng, Tensor, no_grad};

use digits::{Digit, SIDE};

const BATCH: usize = 50;

/// Trains a small convolutional network on four fifths of a set of digits, and prints its accuracy on the rest.
#[derive(Parser)]
struct Args {
    /// A CSV file, plain or .gz, whose rows are 784 pixels from 0 to 255 and a label
    #[arg(long, value_name = "FILE", default_value = "../shared/data/datasets/mnist_5k.csv.gz")]
    data: PathBuf,
    /// The label comes before the pixels. A header with a column "label" says so by itself
    #[arg(long)]
    label_first: bool,
    /// Passes over the training images
    #[arg(long, value_name = "N", default_value = "3")]
    epochs: NonZero<u16>,
    /// The seed of the weights, the split and the batches
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

struct Net {
    convs: [Conv2d<f32>; 2],
    norms: [BatchNorm<f32>; 2],
    head: Linear<f32>,
}

impl Module for Net {
    fn members(&self, members: &mut Members) {
        members.module("convs", &self.convs).module("norms", &self.norms).module("head", &self.head);
    }
}

impl Net {
    fn new(rng: &Rng) -> vulkern::Result<Self> {
        // The side goes from 28 to 12, and then to 4.
        let conv = |inputs, outputs| Conv2d::without_bias(rng, inputs, outputs, 5, ConvOptions::default().stride(2));
        Ok(Self {
            convs: [conv(1, 16)?, conv(16, 32)?],
            norms: [BatchNorm::new(rng.device(), 16)?, BatchNorm::new(rng.device(), 32)?],
            head: Linear::new(rng, 32 * 4 * 4, 10)?,
        })
    }

    fn forward(&self, pixels: &Tensor<u8>) -> vulkern::Result<Tensor<f32>> {
        let mut x = pixels.cast::<f32>()?.div(255.0)?.reshape([pixels.numel() / (SIDE * SIDE), 1, SIDE, SIDE])?;
        for (conv, norm) in self.convs.iter().zip(&self.norms) {
            x = norm.forward(&conv.forward(&x)?)?.relu()?;
        }
        self.head.forward(&x.flatten(1, 3)?)
    }
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("train_mnist: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let mut digits = digits::load(&args.data, args.label_first)?;
    if digits.len() < 2 * BATCH {
        return Err(format!("{:?} has {} images, and training needs {}", args.data, digits.len(), 2 * BATCH).into());
    }
    // A file may be sorted by label.
    let mut random = fastrand::Rng::with_seed(args.seed);
    let held_out = digits.len() / 5;
    random.shuffle(&mut digits);
    let (test, training) = digits.split_at_mut(held_out);

    let device = Device::new()?;
    let net = Net::new(&Rng::new(&device, args.seed)?)?;
    let mut optimizer = AdamW::new(net.parameters(), AdamWOptions::default().lr(0.01))?;
    let steps = usize::from(args.epochs.get()) * (training.len() / BATCH);
    let mut schedule = Schedule::new(&optimizer, ScheduleOptions::default().cosine(steps, 0.0))?;
    let (pixels, labels) = upload(&device, &training[..BATCH])?;
    let step = device.capture(|| {
        let loss = net.forward(&pixels)?.cross_entropy(&labels)?;
        optimizer.step(&loss.backward()?)?;
        schedule.step()?;
        Ok(loss)
    })?;

    eprintln!("{}: training on {} images", device.info().name, training.len());
    for epoch in 1..=args.epochs.get() {
        random.shuffle(training);
        for batch in training.chunks_exact(BATCH) {
            let (batch_pixels, batch_labels) = columns(batch);
            pixels.write(&batch_pixels)?;
            labels.write(&batch_labels)?;
            step.replay()?;
        }
        eprintln!("epoch {epoch}/{}: loss {:.3}", args.epochs, step.output().item()?);
    }

    net.eval();
    let mut correct = 0;
    for batch in test.chunks(1000) {
        let (pixels, labels) = upload(&device, batch)?;
        correct += no_grad(|| net.forward(&pixels))?.argmax(-1)?.count_equal(labels)?.item()?;
    }
    let percent = 100.0 * f64::from(correct) / held_out as f64;
    Ok(writeln!(std::io::stdout(), "accuracy {percent:.1}% on {held_out} images that it did not train on")?)
}

fn columns(batch: &[Digit]) -> (Vec<u8>, Vec<i32>) {
    let pixels = batch.iter().flat_map(|digit| &digit.pixels).copied().collect();
    (pixels, batch.iter().map(|digit| digit.label.into()).collect())
}

fn upload(device: &Device, batch: &[Digit]) -> vulkern::Result<(Tensor<u8>, Tensor<i32>)> {
    let (pixels, labels) = columns(batch);
    Ok((Tensor::from_slice(device, &pixels, [pixels.len()])?, Tensor::from_slice(device, &labels, [labels.len()])?))
}
