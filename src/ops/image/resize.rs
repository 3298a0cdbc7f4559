//! Resizing whole images.
//!
//! Reference: OpenCV.

use super::batch::{Batch, Sampling};
use crate::{Result, Tensor, kernels};

/// The images at another size, with their edges aligned and without antialiasing.
pub fn resize(images: &Tensor<f32>, size: [usize; 2], sampling: Sampling) -> Result<Tensor<f32>> {
    resized(&Batch::new("resize", images)?, size, sampling, None)
}

/// [`resize`] and then [`normalize`](super::normalize), in one pass.
pub fn resize_normalize(
    images: &Tensor<f32>,
    size: [usize; 2],
    sampling: Sampling,
    mean: &[f32],
    std: &[f32],
) -> Result<Tensor<f32>> {
    let images = Batch::new("resize_normalize", images)?;
    let [mean, std] = images.moments(mean, std)?;
    let levels: Vec<f32> = mean.into_iter().zip(std).flat_map(|(mean, std)| [mean, std.recip()]).collect();
    resized(&images, size, sampling, Some(&images.upload(&levels)?))
}

fn resized(images: &Batch, size: [usize; 2], sampling: Sampling, levels: Option<&Tensor<f32>>) -> Result<Tensor<f32>> {
    let &Batch { op, ref x, channels, height, width, .. } = images;
    let y = images.resized("size", size)?;
    let bilinear = sampling == Sampling::Bilinear;
    let taps: Vec<u32> = taps(height, size[0], bilinear).chain(taps(width, size[1], bilinear)).flatten().collect();
    let taps = &Tensor::from_slice(x.device(), &taps, [taps.len()])?;
    kernels::ImageResize { x, taps, levels, y: &y, planes: images.planes(), channels, height, width, size, bilinear }
        .launch_as(op)?;
    Ok(y)
}

/// For each output, its two sources and the weight of the second. OpenCV's rounding in `f64` decides some nearest ones.
fn taps(inputs: usize, outputs: usize, bilinear: bool) -> impl Iterator<Item = [u32; 4]> {
    let step = (outputs as f64 / inputs as f64).recip();
    let last = (inputs - 1) as f64;
    (0..outputs).map(move |at| {
        let place = if bilinear { (at as f64 + 0.5) * step - 0.5 } else { at as f64 * step }.clamp(0.0, last);
        [place as u32, place.ceil() as u32, (place.fract() as f32).to_bits(), 0]
    })
}
