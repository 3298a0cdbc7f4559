//! Ops that only move whole pixels: crops, pads and flips.
//!
//! Reference: OpenCV.

use super::batch::{Batch, Border};
use crate::{PerItem, Result, Tensor, kernels};

/// A window of `size` from each image, with its [top, left] at `corner`. What it has beyond the image is 0.
///
/// Reference: torchvision.
pub fn crop(images: &Tensor<f32>, corner: impl PerItem<[i32; 2]>, size: [usize; 2]) -> Result<Tensor<f32>> {
    let images = Batch::new("crop", images)?;
    window(&images, images.resized("size", size)?, corner, Border::Constant(0.0))
}

/// The window of `size` in the middle of each image. An image that is too small is padded with 0.
///
/// Reference: torchvision.
pub fn center_crop(images: &Tensor<f32>, size: [usize; 2]) -> Result<Tensor<f32>> {
    let images = Batch::new("center_crop", images)?;
    let y = images.resized("size", size)?;
    let start = |side: usize, wanted: usize| match side.checked_sub(wanted) {
        Some(spare) => (spare as f64 / 2.0).round_ties_even() as i32,
        None => -(((wanted - side) / 2) as i32),
    };
    window(&images, y, [start(images.height, size[0]), start(images.width, size[1])], Border::Constant(0.0))
}

/// Adds `amounts` of [top, bottom, left, right] pixels around each image. They may exceed its size.
pub fn pad(images: &Tensor<f32>, amounts: [usize; 4], border: Border) -> Result<Tensor<f32>> {
    let images = Batch::new("pad", images)?;
    let [top, bottom, left, right] = amounts;
    let size = [(images.height, top, bottom), (images.width, left, right)];
    let y = images.resized("amounts", size.map(|(side, a, b)| side.saturating_add(a).saturating_add(b)))?;
    window(&images, y, [-(top as i32), -(left as i32)], border)
}

/// Swaps left and right in the images for which `horizontal` holds, and top and bottom where `vertical` does.
pub fn flip(images: &Tensor<f32>, horizontal: impl PerItem<bool>, vertical: impl PerItem<bool>) -> Result<Tensor<f32>> {
    let images = Batch::new("flip", images)?;
    let horizontal = images.items().setting("horizontal", horizontal, "", |_| true)?;
    let vertical = images.items().setting("vertical", vertical, "", |_| true)?;
    copy(&images, images.x.uninit_like(images.op)?, None, [Some(&vertical), Some(&horizontal)], Border::Replicate)
}

fn window(images: &Batch, y: Tensor<f32>, corner: impl PerItem<[i32; 2]>, border: Border) -> Result<Tensor<f32>> {
    copy(images, y, Some(&images.items().setting("corner", corner, "", |_| true)?), [None; 2], border)
}

fn copy(
    images: &Batch,
    y: Tensor<f32>,
    corners: Option<&Tensor<i32>>,
    flips: [Option<&Tensor<bool>>; 2],
    border: Border,
) -> Result<Tensor<f32>> {
    let &Batch { op, ref x, channels, height, width, .. } = images;
    let (border, fill) = border.code();
    kernels::ImageCrop {
        x,
        corners,
        vertical: flips[0],
        horizontal: flips[1],
        y: &y,
        planes: images.planes(),
        channels,
        height,
        width,
        size: [y.shape()[2], y.shape()[3]],
        border,
        fill,
        corners_len: corners.map_or(0, Tensor::numel),
        flips_len: flips.map(|flags| flags.map_or(0, Tensor::numel)),
    }
    .launch_as(op)?;
    Ok(y)
}
