//! Ops that change each value on its own. Other files launch their kernel too.
//!
//! Reference: torchvision.

use super::batch::Batch;
use crate::kernels::{self, Adjustment};
use crate::{PerItem, Result, Tensor};

/// What an adjustment reads beside the images; adjust.comp gives each its meaning.
#[derive(Default)]
pub struct Operands<'a> {
    pub other: Option<&'a Tensor<f32>>,
    pub mask: Option<&'a Tensor<f32>>,
    pub a: Option<Tensor<f32>>,
    pub b: Option<Tensor<f32>>,
}

impl<'a> Operands<'a> {
    pub fn one(a: Tensor<f32>) -> Self {
        Self { a: Some(a), ..Self::default() }
    }

    pub fn two(a: Tensor<f32>, b: Tensor<f32>) -> Self {
        Self { b: Some(b), ..Self::one(a) }
    }

    pub fn beside(self, other: &'a Tensor<f32>) -> Self {
        Self { other: Some(other), ..self }
    }
}

impl Batch {
    pub(super) fn adjust(&self, adjustment: Adjustment, operands: Operands) -> Result<Tensor<f32>> {
        let &Self { op, ref x, channels, width, .. } = self;
        let Operands { other, mask, a, b } = operands;
        let y = x.uninit_like(op)?;
        let planes = self.planes();
        let pixels = self.pixels();
        let [a, b] = [a, b].map(|setting| setting.map(|setting| setting.reinterpret()));
        let (a, b) = (a.as_ref(), b.as_ref());
        let [a_len, b_len] = [a, b].map(|setting| setting.map_or(0, Tensor::numel));
        let masks = mask.map_or(0, |mask| mask.numel() / pixels);
        kernels::ImageAdjust {
            x,
            other,
            mask,
            a,
            b,
            y: &y,
            planes,
            channels,
            pixels,
            width,
            a_len,
            b_len,
            masks,
            adjustment,
        }
        .launch_as(op)?;
        Ok(y)
    }
}

/// Each value raised to `low` and then lowered to `high`. NaN stays NaN.
pub fn clamp(images: &Tensor<f32>, low: impl PerItem<f32>, high: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let images = Batch::new("clamp", images)?;
    let [low, high] = images.items().bounds(low, high)?;
    images.adjust(Adjustment::Clamp, Operands::two(low, high))
}

/// 1 − x.
pub fn invert(images: &Tensor<f32>) -> Result<Tensor<f32>> {
    Batch::new("invert", images)?.adjust(Adjustment::Invert, Operands::default())
}

/// Multiplies grey or RGB images by `brightness`, and then their distance from their mean grey by `contrast`.
///
/// Each step clamps to [0, 1], and a factor of 1 changes nothing else.
pub fn brightness_contrast(
    images: &Tensor<f32>,
    brightness: impl PerItem<f32>,
    contrast: impl PerItem<f32>,
) -> Result<Tensor<f32>> {
    let images = Batch::with_channels("brightness_contrast", images, &[1, 3])?;
    let brightness = images.items().not_negative("brightness", brightness)?;
    let contrast = images.items().not_negative("contrast", contrast)?;
    let bright = Batch { x: images.adjust(Adjustment::Brightness, Operands::one(brightness))?, ..images };
    bright.adjust(Adjustment::Contrast, Operands::two(contrast, bright.x.mean([2, 3])?))
}

/// `gain` · x^`gamma`, clamped to [0, 1] unless `gain` is 1.
pub fn gamma_contrast(images: &Tensor<f32>, gamma: impl PerItem<f32>, gain: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let images = Batch::new("gamma_contrast", images)?;
    let (gamma, gain) = (images.items().not_negative("gamma", gamma)?, images.items().finite("gain", gain)?);
    images.adjust(Adjustment::Gamma, Operands::two(gamma, gain))
}

/// Inverts the values from `threshold` up. One above 1, which torchvision refuses, leaves an image as it is.
pub fn solarize(images: &Tensor<f32>, threshold: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let images = Batch::new("solarize", images)?;
    images.adjust(Adjustment::Solarize, Operands::one(images.items().finite("threshold", threshold)?))
}

/// Rounds down to one of 2^`bits` levels. `bits` is from 0 to 8, and a tensor's are clamped to that.
pub fn posterize(images: &Tensor<f32>, bits: impl PerItem<i32>) -> Result<Tensor<f32>> {
    let images = Batch::new("posterize", images)?;
    let bits = images.items().setting("bits", bits, "from 0 to 8", |bits| (0..=8).contains(&bits))?;
    images.adjust(Adjustment::Posterize, Operands::one(bits.reinterpret()))
}

/// Fills each image's `region` of [top, left, height, width] with `value`.
///
/// A region may be empty, and is cut off at every edge: a negative corner does not count from the end, as it does in
/// torchvision. In a tensor, a negative side counts as 0.
pub fn erase(images: &Tensor<f32>, region: impl PerItem<[i32; 4]>, value: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let images = Batch::new("erase", images)?;
    let valid = |[_, _, height, width]: [i32; 4]| height >= 0 && width >= 0;
    let region = images.items().setting("region", region, "without a negative side", valid)?;
    images.adjust(Adjustment::Erase, Operands::two(region.reinterpret(), images.items().finite("value", value)?))
}

/// (x − `mean`) / `std`. Each has a value for each channel, or one for all.
pub fn normalize(images: &Tensor<f32>, mean: &[f32], std: &[f32]) -> Result<Tensor<f32>> {
    let images = Batch::new("normalize", images)?;
    let [mean, std] = images.moments(mean, std)?;
    images.adjust(Adjustment::Normalize, Operands::two(images.upload(&mean)?, images.upload(&std)?))
}
