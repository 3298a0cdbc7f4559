//! Ops that sort values by a level.
//!
//! Reference: OpenCV.

use super::adjust::Operands;
use super::batch::{Batch, Border};
use crate::kernels::{self, Adjustment};
use crate::{Error, PerItem, Result, Tensor};

/// What a threshold makes of the values above its level, and of the others.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Threshold {
    /// This value, and 0.
    Binary(f32),
    /// 0, and this value.
    BinaryInverted(f32),
    /// The level, and themselves.
    Truncate,
    /// Themselves, and 0.
    ToZero,
    /// 0, and themselves.
    ToZeroInverted,
}

/// How [`adaptive_threshold`] weighs a pixel's surroundings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LocalMean {
    /// Evenly.
    Box,
    /// By a Gaussian whose sigma follows from the size.
    Gaussian,
}

/// Treats the values above `level`, and the others, as `kind` says.
pub fn threshold(images: &Tensor<f32>, level: impl PerItem<f32>, kind: Threshold) -> Result<Tensor<f32>> {
    let images = Batch::new("threshold", images)?;
    let level = images.items().finite("level", level)?;
    match kind {
        Threshold::Binary(value) => images.adjust(Adjustment::Binary, Operands::two(level, images.upload(&[value])?)),
        Threshold::BinaryInverted(value) => {
            images.adjust(Adjustment::BinaryInverted, Operands::two(level, images.upload(&[value])?))
        }
        Threshold::Truncate => images.adjust(Adjustment::Truncate, Operands::one(level)),
        Threshold::ToZero => images.adjust(Adjustment::ToZero, Operands::one(level)),
        Threshold::ToZeroInverted => images.adjust(Adjustment::ToZeroInverted, Operands::one(level)),
    }
}

/// A binary [`threshold`] whose level is the `mean` of the `size` × `size` pixels around each, less `offset`.
///
/// `size` is odd and at most 255, and the edges are replicated. OpenCV takes only bytes and rounds the mean to one,
/// which this does not: its whole `C` is an `offset` of (C − 0.5) / 255.
pub fn adaptive_threshold(
    images: &Tensor<f32>,
    mean: LocalMean,
    size: usize,
    offset: impl PerItem<f32>,
    kind: Threshold,
) -> Result<Tensor<f32>> {
    let images = Batch::new("adaptive_threshold", images)?;
    let (adjustment, value) = match kind {
        Threshold::Binary(value) => (Adjustment::AboveLocal, value),
        Threshold::BinaryInverted(value) => (Adjustment::BelowLocal, value),
        _ => return Err(Error::argument(images.op, "kind", "Binary or BinaryInverted", kind)),
    };
    let offset = images.items().finite("offset", offset)?;
    let local = match mean {
        LocalMean::Box => images.box_blur([size; 2], Border::Replicate)?,
        LocalMean::Gaussian => images.gaussian_blur([size; 2], 0.0, Border::Replicate)?,
    };
    images.adjust(adjustment, Operands::two(offset, images.upload(&[value])?).beside(&local))
}

/// A mask of one channel: 1 where every channel is from `low` to `high`, and 0 elsewhere. OpenCV's is of 255s.
///
/// Each bound has a value for each channel, or one for all.
pub fn in_range(images: &Tensor<f32>, low: &[f32], high: &[f32]) -> Result<Tensor<f32>> {
    let images = Batch::new("in_range", images)?;
    let Batch { op, ref x, batch, channels, .. } = images;
    let bound = |name, values| images.per_channel(name, values, "numbers", |value| !value.is_nan());
    let bounds: Vec<f32> =
        bound("low", low)?.into_iter().zip(bound("high", high)?).flat_map(<[f32; 2]>::from).collect();
    let bounds = &images.upload(&bounds)?;
    let y = images.recolored(1)?;
    kernels::ImageInRange { x, bounds, y: &y, batch, channels, pixels: images.pixels() }.launch_as(op)?;
    Ok(y)
}
