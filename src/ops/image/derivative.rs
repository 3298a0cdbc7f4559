//! Derivatives of images, and sharpening by them.
//!
//! Reference: OpenCV.

use super::adjust::Operands;
use super::batch::{Batch, Border};
use super::filter::MAX_WINDOW;
use crate::kernels::{Adjustment, Neighbours};
use crate::{PerItem, Result, Tensor};

/// The derivative of order `dx` along the rows and `dy` down the columns, smoothed over `size` pixels and not scaled.
///
/// `size` is odd, at most 31, and above each order. With 1 it takes three pixels and does not smooth.
pub fn sobel(images: &Tensor<f32>, dx: usize, dy: usize, size: usize, border: Border) -> Result<Tensor<f32>> {
    let images = Batch::new("sobel", images)?;
    images.expect_odd("size", &[size], MAX_WINDOW)?;
    let items = images.items();
    let end = size.max(3);
    items.expect(dx < end, "dx", format_args!("below {end}"), dx)?;
    items.expect(dy < end, "dy", format_args!("below {end}"), dy)?;
    items.expect(dx + dy > 0, "dy", "above 0 when `dx` is 0", dy)?;
    separable(&images, [dy, dx].map(|order| binomial(order, if order > 0 { end } else { size })), border)
}

/// Scharr's first derivative, along the rows for a `dx` of 1 or down the columns for a `dy` of 1. The other is 0.
pub fn scharr(images: &Tensor<f32>, dx: usize, dy: usize, border: Border) -> Result<Tensor<f32>> {
    let images = Batch::new("scharr", images)?;
    images.items().expect(dx <= 1, "dx", "0 or 1", dx)?;
    images.items().expect(dy == 1 - dx, "dy", format_args!("{} when `dx` is {dx}", 1 - dx), dy)?;
    separable(&images, [dy, dx].map(|order| if order == 1 { binomial(1, 3) } else { vec![3.0, 10.0, 3.0] }), border)
}

/// The sum of the two second derivatives that [`sobel`] gives for `size`.
pub fn laplacian(images: &Tensor<f32>, size: usize, border: Border) -> Result<Tensor<f32>> {
    let images = Batch::new("laplacian", images)?;
    images.expect_odd("size", &[size], MAX_WINDOW)?;
    let side = size.max(3);
    let curved = binomial(2, side);
    let flat = if size == 1 { vec![0.0, 1.0, 0.0] } else { binomial(0, side) };
    let weight = |at: usize| curved[at / side] * flat[at % side] + flat[at / side] * curved[at % side];
    let weights = images.upload(&(0..side * side).map(weight).collect::<Vec<_>>())?;
    images.window(Neighbours::Sum, [side; 2], [Some(&weights), None], border)
}

/// Subtracts `amount` times the [`laplacian`] of size 1, without clamping. At 1 that is the usual kernel of a 5 among
/// four −1s.
pub fn sharpen(images: &Tensor<f32>, amount: impl PerItem<f32>, border: Border) -> Result<Tensor<f32>> {
    let images = Batch::new("sharpen", images)?;
    let amount = images.items().finite("amount", amount)?;
    let weights = images.upload(&[0.0, -1.0, 0.0, -1.0, 4.0, -1.0, 0.0, -1.0, 0.0])?;
    let edges = images.window(Neighbours::Sum, [3; 2], [Some(&weights), None], border)?;
    images.adjust(Adjustment::Add, Operands::one(amount).beside(&edges))
}

/// Adds `amount` times the difference from the [`gaussian_blur`](super::gaussian_blur), without clamping.
pub fn unsharp_mask(
    images: &Tensor<f32>,
    size: [usize; 2],
    sigma: impl PerItem<f32>,
    amount: impl PerItem<f32>,
    border: Border,
) -> Result<Tensor<f32>> {
    let images = Batch::new("unsharp_mask", images)?;
    let amount = images.items().finite("amount", amount)?;
    images.adjust(Adjustment::Emphasize, Operands::one(amount).beside(&images.gaussian_blur(size, sigma, border)?))
}

/// The coefficients of (z − 1)^`order` · (z + 1)^(`taps` − 1 − `order`), from the lowest power.
fn binomial(order: usize, taps: usize) -> Vec<f32> {
    let mut weights = vec![1i64];
    for step in 1..taps {
        let sign = if step <= order { -1 } else { 1 };
        weights = [&[0], &weights[..], &[0]].concat().windows(2).map(|pair| pair[0] + sign * pair[1]).collect();
    }
    weights.into_iter().map(|weight| weight as f32).collect()
}

fn separable(images: &Batch, [vertical, horizontal]: [Vec<f32>; 2], border: Border) -> Result<Tensor<f32>> {
    let weights = [&images.upload(&vertical)?, &images.upload(&horizontal)?];
    images.separable(Neighbours::Sum, [vertical.len(), horizontal.len()], Some(weights), border)
}
