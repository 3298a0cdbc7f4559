//! What the image ops share: a checked batch, borders and sampling.

use crate::ops::per_item::Items;
use crate::{Error, Result, Tensor};

/// The longest side, so that `f32` holds the places between pixels.
const MAX_SIDE: usize = 1 << 22;

/// What lies beyond an image's edges. These are OpenCV's modes.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Border {
    /// One value, in every channel.
    Constant(f32),
    /// The edge again: 1 1 | 1 2 3 | 3 3.
    Replicate,
    /// The mirror image, edge included: 2 1 | 1 2 3 | 3 2.
    Reflect,
    /// The mirror image about the edge: 3 2 | 1 2 3 | 2 1. It is OpenCV's default for filters, and PyTorch's `reflect`.
    #[default]
    Reflect101,
    /// The opposite side: 2 3 | 1 2 3 | 1 2.
    Wrap,
}

impl Border {
    /// The mode as border.glsl numbers it, and the constant.
    pub(super) fn code(self) -> (usize, f32) {
        match self {
            Self::Constant(value) => (0, value),
            Self::Replicate => (1, 0.0),
            Self::Reflect => (2, 0.0),
            Self::Reflect101 => (3, 0.0),
            Self::Wrap => (4, 0.0),
        }
    }
}

/// How an op finds a value between pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Sampling {
    /// One pixel, as masks and labels need.
    Nearest,
    /// Linear along each axis.
    #[default]
    Bilinear,
}

/// An op's images, checked and contiguous.
pub struct Batch {
    pub op: &'static str,
    pub x: Tensor<f32>,
    pub batch: usize,
    pub channels: usize,
    pub height: usize,
    pub width: usize,
}

impl Batch {
    pub fn new(op: &'static str, images: &Tensor<f32>) -> Result<Self> {
        let &[batch, channels @ 1..=usize::MAX, height @ 1..=usize::MAX, width @ 1..=usize::MAX] = images.shape()
        else {
            let expected = "the axes [batch, channels, height, width], with the last three above 0";
            return Err(Error::shape(op, "images", expected, images.shape()));
        };
        within(op, [height, width])?;
        images.expect_untracked(op)?;
        Ok(Self { op, x: images.untracked_contiguous(op)?, batch, channels, height, width })
    }

    /// As [`new`](Self::new), for an op that takes only these numbers of channels.
    pub fn with_channels(op: &'static str, images: &Tensor<f32>, allowed: &[usize]) -> Result<Self> {
        let batch = Self::new(op, images)?;
        let expected = allowed.iter().map(usize::to_string).collect::<Vec<_>>().join(" or ") + " channels";
        match allowed.contains(&batch.channels) {
            true => Ok(batch),
            false => Err(Error::shape(op, "images", expected, images.shape())),
        }
    }

    pub fn items(&self) -> Items<'_> {
        Items { op: self.op, device: self.x.device(), count: self.batch }
    }

    pub fn planes(&self) -> usize {
        self.batch * self.channels
    }

    pub fn pixels(&self) -> usize {
        self.height * self.width
    }

    /// Room for these images at another size, which the argument `name` gives.
    pub fn resized(&self, name: &'static str, size: [usize; 2]) -> Result<Tensor<f32>> {
        self.items().expect(!size.contains(&0), name, "at least 1 along each side", size)?;
        within(self.op, size)?;
        Tensor::uninit(self.op, self.x.device(), [self.batch, self.channels, size[0], size[1]])
    }

    /// Room for these images with another number of channels.
    pub fn recolored(&self, channels: usize) -> Result<Tensor<f32>> {
        Tensor::uninit(self.op, self.x.device(), [self.batch, channels, self.height, self.width])
    }

    /// A `valid` value for each channel, from one for each or one for all.
    pub fn per_channel(
        &self,
        name: &'static str,
        values: &[f32],
        expected: &str,
        valid: fn(f32) -> bool,
    ) -> Result<Vec<f32>> {
        let items = self.items();
        let channels = self.channels;
        let fits = values.len() == 1 || values.len() == channels;
        items.expect(fits, name, format_args!("one value, or one for each of {channels} channels"), values)?;
        items.expect(values.iter().copied().all(valid), name, expected, values)?;
        Ok(values.iter().copied().cycle().take(channels).collect())
    }

    /// A mean and a standard deviation for each channel.
    pub fn moments(&self, mean: &[f32], std: &[f32]) -> Result<[Vec<f32>; 2]> {
        let mean = self.per_channel("mean", mean, "finite", f32::is_finite)?;
        Ok([mean, self.per_channel("std", std, "finite and not 0", f32::is_normal)?])
    }

    pub fn upload(&self, values: &[f32]) -> Result<Tensor<f32>> {
        Tensor::from_slice(self.x.device(), values, [values.len()])
    }
}

fn within(op: &'static str, sides: [usize; 2]) -> Result<()> {
    Error::within(op, sides[0].max(sides[1]), MAX_SIDE, "pixels along a side")
}
