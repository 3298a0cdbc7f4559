//! Convolutions in bf16, channels last, and a network of them.

#[path = "../../examples/classify/resnet.rs"]
mod resnet;

use std::time::Instant;

use vulkern::nn::Module;
use vulkern::optim::{Sgd, SgdOptions};
use vulkern::{ConvOptions, Device, Result, Rng, bf16};

use crate::workload::{Setup, Workload, check, dot, host, in_a_loop, last, on_device, random, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[
    ("conv2d", |device| conv(device, false)),
    ("depthwise", |device| conv(device, true)),
    ("resnet18", |device| resnet18(device, false)),
    ("resnet18-upload", |device| resnet18(device, true)),
];

fn conv(device: &Device, depthwise: bool) -> Result<Workload> {
    let [batch, channels, side] = sized(device, [64, 128, 56], [2, 16, 12]);
    let (groups, seen) = if depthwise { (channels, 1) } else { (1, channels) };
    let x = random::<bf16>(device, 1, [batch, side, side, channels])?.permute([0, 3, 1, 2])?;
    let weight = random::<bf16>(device, 2, [channels, 3, 3, seen])?.permute([0, 3, 1, 2])?;
    let options = ConvOptions::default().padding(1).groups(groups);

    // The last pixel's window has two rows and two columns inside the image.
    let corner = host(&last(&x, 0)?.slice(2, -2.., 1)?.slice(3, -2.., 1)?)?;
    let filters = host(&weight.slice(2, ..2, 1)?.slice(3, ..2, 1)?)?;
    let expected = filters.chunks(4 * seen).zip(corner.chunks(4 * seen).cycle()).map(|(filter, x)| dot(filter, x));
    check(&host(&last(&last(&last(&x.conv2d(&weight, None, options)?, 0)?, 2)?, 3)?)?, expected, 4e-3);
    Ok(on_device(device, move || x.conv2d(&weight, None, options)))
}

/// A replayed training step, with f32 master weights and momentum. With `uploads`, its images come from the host in f32.
fn resnet18(device: &Device, uploads: bool) -> Result<Workload> {
    let start = Instant::now();
    let [batch, side] = sized(device, [256, 224], [8, 32]);
    let rng = Rng::new(device, 1)?;
    let model = resnet::ResNet18::<bf16>::new(&rng, 1000)?;
    let mut optimizer = Sgd::new(model.parameters(), SgdOptions::default().lr(0.01).momentum(0.9))?;
    let images = random::<bf16>(device, 2, [batch, side, side, 3])?.permute([0, 3, 1, 2])?;
    let labels = rng.randint::<i32>([batch], 0, 1000)?;
    let landed = images.permute([0, 2, 3, 1])?.cast::<f32>()?;
    let pixels = if uploads { landed.to_vec()? } else { Vec::new() };
    let graph = device.capture(|| {
        let images = if uploads { landed.cast()?.permute([0, 3, 1, 2])? } else { images };
        let loss = model.forward(&images)?.cross_entropy(&labels)?;
        optimizer.step(&loss.backward()?).map(|()| loss)
    })?;

    // Random labels start near the loss of a uniform guess, and one batch is soon learnt by heart.
    let loss = || graph.replay().and_then(|()| graph.output().item());
    let first = loss()?;
    eprintln!("first step after {:.2} s", start.elapsed().as_secs_f64());
    let later = (0..5).try_fold(0.0, |_, _| loss())?;
    assert!((first - 1000f32.ln()).abs() < 0.7 && later < first, "wrong losses: {first}, then {later}");
    Ok(in_a_loop(device, move || {
        if uploads {
            landed.write(&pixels)?;
        }
        graph.replay()
    }))
}
