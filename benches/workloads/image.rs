//! Resizing and blurring a batch of photos, and suppressing boxes.

use vulkern::image::{self, Border, Sampling};
use vulkern::{Device, Result, Rng, Tensor};

use crate::workload::{Setup, Workload, check, dot, host, last, on_device, on_wall, random, sized};

pub const WORKLOADS: &[(&str, Setup)] =
    &[("resize-normalize", resize_normalize), ("gaussian-blur", gaussian_blur), ("nms", nms)];

fn photos(device: &Device) -> Result<Tensor<f32>> {
    random(device, 1, sized(device, [32, 3, 1080, 1920], [2, 3, 54, 96]))
}

/// The last `side` × `side` pixels of the last plane.
fn corner(x: &Tensor<f32>, side: isize) -> Result<Vec<f64>> {
    host(&last(&last(x, 0)?, 1)?.slice(2, -side.., 1)?.slice(3, -side.., 1)?)
}

/// The weights of a square of pixels, from those along one side.
fn squared(weights: &[f64]) -> Vec<f64> {
    weights.iter().flat_map(|a| weights.iter().map(move |b| a * b)).collect()
}

fn resize_normalize(device: &Device) -> Result<Workload> {
    let x = photos(device)?;
    let size = [2, 3].map(|axis| x.shape()[axis] * 2 / 3);
    let expected = (dot(&corner(&x, 2)?, &squared(&[0.25, 0.75])) - 0.5) / 0.2;
    let work = move || image::resize_normalize(&x, size, Sampling::Bilinear, &[0.5; 3], &[0.2; 3]);
    check(&corner(&work()?, 1)?, [expected], 1e-5);
    Ok(on_device(device, work))
}

fn gaussian_blur(device: &Device) -> Result<Workload> {
    // torchvision's sigma for this size. The border mirrors the four pixels before the last.
    let x = photos(device)?;
    let sigma = 1.7f64;
    let weights = squared(
        &[4.0f64, 3.0, 2.0, 1.0, 0.0].map(|away| (away + 1.0).min(2.0) * (-0.5 * (away / sigma).powi(2)).exp()),
    );
    let expected = dot(&corner(&x, 5)?, &weights) / weights.iter().sum::<f64>();
    let work = move || image::gaussian_blur(&x, [9, 9], sigma as f32, Border::Reflect101);
    check(&corner(&work()?, 1)?, [expected], 1e-4);
    Ok(on_device(device, work))
}

/// By the wall clock, since it waits for the number of boxes, as PyTorch does.
fn nms(device: &Device) -> Result<Workload> {
    let count = sized(device, 10_000, 1500);
    let corners = Rng::new(device, 1)?.uniform::<f32>([count, 2], 0.0, 1000.0)?;
    let boxes = Tensor::concat(&[&corners, &corners.add(50)?], 1)?;
    let scores = random::<f32>(device, 2, [count])?;

    let places = host(&corners)?;
    let merits = host(&scores)?;
    let mut kept = Vec::new();
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by(|&a, &b| merits[b].total_cmp(&merits[a]));
    for next in order {
        let shared =
            |other: usize, axis: usize| (50.0 - (places[2 * next + axis] - places[2 * other + axis]).abs()).max(0.0);
        if kept.iter().all(|&other| 3.0 * shared(other, 0) * shared(other, 1) <= 5000.0) {
            kept.push(next);
        }
    }
    let work = move || image::nms(&boxes, &scores, None, 0.5);
    check(&host(&work()?.cast::<f32>()?)?, kept.into_iter().map(|at| at as f64), 0.0);
    Ok(on_wall(device, work))
}
