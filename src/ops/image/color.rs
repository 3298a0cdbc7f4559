//! Ops that mix or reorder the channels of each pixel.
//!
//! Reference: OpenCV.

use super::batch::Batch;
use crate::{PerItem, Result, Tensor, kernels};

/// The weights of red, green and blue in grey (ITU-R BT.601).
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];

/// The meaning of three channels, with OpenCV's ranges for floats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColorSpace {
    /// Red, green and blue.
    Rgb,
    /// Blue, green and red.
    Bgr,
    /// Hue in degrees, which wraps at 360, then saturation and value in [0, 1].
    Hsv,
    /// Luma, then the blue and the red difference around 0.5. OpenCV's `YCrCb` has the last two swapped.
    YCbCr,
}

type Matrix = [[f64; 4]; 3];

impl ColorSpace {
    /// The matrices to RGB and from it. The kernel itself converts HSV.
    fn matrices(self) -> [Matrix; 2] {
        let unit = |at: usize| std::array::from_fn(|column| f64::from(column == at));
        let difference = |at: usize, scale: f64| {
            std::array::from_fn(|column| LUMA.get(column).map_or(0.5, |luma| scale * (f64::from(column == at) - luma)))
        };
        let around_half = |blue: f64, red: f64| [1.0, blue, red, -0.5 * (blue + red)];
        match self {
            Self::Rgb | Self::Hsv => [[0, 1, 2].map(unit); 2],
            Self::Bgr => [[2, 1, 0].map(unit); 2],
            Self::YCbCr => [
                [around_half(0.0, 1.403), around_half(-0.344, -0.714), around_half(1.773, 0.0)],
                [[LUMA[0], LUMA[1], LUMA[2], 0.0], difference(2, 0.564), difference(0, 0.713)],
            ],
        }
    }
}

/// The luma of RGB images, as one channel. Grey images stay as they are.
pub fn grayscale(images: &Tensor<f32>) -> Result<Tensor<f32>> {
    let images = Batch::with_channels("grayscale", images, &[1, 3])?;
    if images.channels == 1 {
        return images.x.untracked_copy(images.op);
    }
    let [red, green, blue] = LUMA.map(|weight| weight as f32);
    twist(&images, &images.upload(&[red, green, blue, 0.0])?, 1, [false; 2])
}

/// Images of three channels in another colour space.
pub fn convert_color(images: &Tensor<f32>, from: ColorSpace, to: ColorSpace) -> Result<Tensor<f32>> {
    let images = Batch::with_channels("convert_color", images, &[3])?;
    if from == to {
        return images.x.untracked_copy(images.op);
    }
    let ([first, _], [_, second]) = (from.matrices(), to.matrices());
    let entry = |row: [f64; 4], column: usize| {
        (0..3).map(|k| row[k] * first[k][column]).sum::<f64>() + if column == 3 { row[3] } else { 0.0 }
    };
    let matrix = second.map(|row| [0, 1, 2, 3].map(|column| entry(row, column) as f32));
    twist(&images, &images.upload(matrix.as_flattened())?, 3, [from, to].map(|space| space == ColorSpace::Hsv))
}

/// Images whose channel i is channel `order[i]` of these. Channels may repeat or be left out.
pub fn channel_reorder(images: &Tensor<f32>, order: &[usize]) -> Result<Tensor<f32>> {
    let images = Batch::new("channel_reorder", images)?;
    let Batch { op, ref x, channels, .. } = images;
    let valid = !order.is_empty() && order.iter().all(|&channel| channel < channels);
    images.items().expect(valid, "order", format_args!("one or more channels below {channels}"), order)?;
    let planes: Vec<_> = order.iter().map(|&channel| x.sliced(op, 1, channel, 1, 1)).collect();
    Tensor::concat_as(op, &planes.iter().collect::<Vec<_>>(), 1)
}

/// Replaces the three channels of each pixel with `matrix` · (c₀, c₁, c₂, 1), as `cv::transform` does.
pub fn color_twist(images: &Tensor<f32>, matrix: impl PerItem<[[f32; 4]; 3]>) -> Result<Tensor<f32>> {
    let images = Batch::with_channels("color_twist", images, &[3])?;
    let finite = |matrix: [[f32; 4]; 3]| matrix.as_flattened().iter().all(|entry| entry.is_finite());
    twist(&images, &images.items().setting("matrix", matrix, "finite", finite)?, 3, [false; 2])
}

fn twist(images: &Batch, matrices: &Tensor<f32>, outputs: usize, [from_hsv, to_hsv]: [bool; 2]) -> Result<Tensor<f32>> {
    let &Batch { op, ref x, batch, .. } = images;
    let y = images.recolored(outputs)?;
    let pixels = images.pixels();
    let matrices_len = matrices.numel();
    kernels::ImageTwist { x, matrices, y: &y, batch, pixels, matrices_len, outputs, from_hsv, to_hsv }.launch_as(op)?;
    Ok(y)
}
