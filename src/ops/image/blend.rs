//! Ops that lay something over images: other images, labels or noise.
//!
//! Reference: OpenCV.

use super::adjust::Operands;
use super::batch::Batch;
use super::confusion::checked_labels;
use crate::kernels::{self, Adjustment};
use crate::{Error, Index, PerItem, Result, Rng, Tensor};

/// `alpha` · `images` + (1 − `alpha`) · `background`, for two batches of one shape.
pub fn alpha_blend(images: &Tensor<f32>, background: &Tensor<f32>, alpha: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let images = Batch::new("alpha_blend", images)?;
    let background = behind(&images, background)?;
    let alpha = images.items().finite("alpha", alpha)?;
    images.adjust(Adjustment::Blend, Operands::one(alpha).beside(&background))
}

/// As [`alpha_blend`], with each pixel's alpha in a `mask` of [batch, 1, height, width]. Its batch may be 1.
pub fn composite(images: &Tensor<f32>, background: &Tensor<f32>, mask: &Tensor<f32>) -> Result<Tensor<f32>> {
    let images = Batch::new("composite", images)?;
    let masks = if mask.shape().first() == Some(&1) { 1 } else { images.batch };
    mask.expect_shape(images.op, "mask", [masks, 1, images.height, images.width])?;
    let background = behind(&images, background)?;
    let mask = images.items().operand("mask", mask)?;
    images.adjust(Adjustment::Composite, Operands { mask: Some(&mask), ..Operands::default() }.beside(&background))
}

fn behind(images: &Batch, background: &Tensor<f32>) -> Result<Tensor<f32>> {
    background.expect_shape(images.op, "background", images.x.shape())?;
    images.items().operand("background", background)
}

/// Blends each pixel of RGB images with the colour of its label, by `alpha`.
///
/// `labels` is [batch, height, width], and `palette` [classes, 3]. A fourth column scales each class's alpha, so that
/// the background can stay clear.
///
/// # Errors
/// A label outside the palette gives [`Error::Index`] when the result is read.
pub fn segmentation_overlay<I: Index>(
    images: &Tensor<f32>,
    labels: &Tensor<I>,
    palette: &Tensor<f32>,
    alpha: impl PerItem<f32>,
) -> Result<Tensor<f32>> {
    let images = Batch::with_channels("segmentation_overlay", images, &[3])?;
    let &Batch { op, ref x, batch, height, width, .. } = &images;
    let items = images.items();
    labels.expect_shape(op, "labels", [batch, height, width])?;
    let &[classes, columns @ (3 | 4)] = palette.shape() else {
        return Err(Error::shape(op, "palette", "the axes [classes, 3] or [classes, 4]", palette.shape()));
    };
    let palette = &items.operand("palette", palette)?;
    let alpha = &items.fraction("alpha", alpha)?;
    let labels = &checked_labels("segmentation_overlay `labels`", &items.operand("labels", labels)?, classes, None)?;
    let y = x.uninit_like(op)?;
    let pixels = images.pixels();
    let alpha_len = alpha.numel();
    kernels::ImageOverlay { x, labels, palette, alpha, y: &y, batch, pixels, classes, columns, alpha_len }
        .launch_as(op)?;
    Ok(y)
}

/// Adds `std` times one draw of [`Rng::normal`] in the images' shape. The result is not clamped.
pub fn gaussian_noise(images: &Tensor<f32>, std: impl PerItem<f32>, rng: &Rng) -> Result<Tensor<f32>> {
    let images = noisy("gaussian_noise", images, rng)?;
    let std = images.items().not_negative("std", std)?;
    images.adjust(Adjustment::Add, Operands::one(std).beside(&rng.normal(images.x.shape(), 0.0, 1.0)?))
}

/// Sets all channels of a pixel to 1 with probability `salt`, or else to 0 with `pepper`, as far as that leaves room.
///
/// It makes one draw of [`Rng::uniform`], with a number for each pixel.
///
/// Reference: the draw, compared on the host.
pub fn salt_pepper_noise(
    images: &Tensor<f32>,
    salt: impl PerItem<f32>,
    pepper: impl PerItem<f32>,
    rng: &Rng,
) -> Result<Tensor<f32>> {
    let images = noisy("salt_pepper_noise", images, rng)?;
    let chances = Operands::two(images.items().fraction("salt", salt)?, images.items().fraction("pepper", pepper)?);
    let draws = rng.uniform([images.batch, images.pixels()], 0.0, 1.0)?;
    images.adjust(Adjustment::SaltPepper, Operands { mask: Some(&draws), ..chances })
}

fn noisy(op: &'static str, images: &Tensor<f32>, rng: &Rng) -> Result<Batch> {
    images.expect_device(op, "rng", rng.device())?;
    Batch::new(op, images)
}
