//! Ops that sample each image at places of their own. A point is (x, y), with the first pixel's centre at (0, 0).
//!
//! Reference: OpenCV.

use super::batch::{Batch, Border, Sampling};
use crate::kernels::{self, Warping};
use crate::ops::setters;
use crate::{Error, PerItem, Result, Tensor};

/// The settings of [`rotate`], [`warp_affine`] and [`warp_perspective`]. The defaults are OpenCV's.
#[derive(Debug, Clone, Copy)]
pub struct WarpOptions {
    sampling: Sampling,
    border: Border,
    size: Option<[usize; 2]>,
    inverse: bool,
}

impl Default for WarpOptions {
    fn default() -> Self {
        Self { sampling: Sampling::Bilinear, border: Border::Constant(0.0), size: None, inverse: false }
    }
}

impl WarpOptions {
    setters! {
        /// It starts as bilinear.
        sampling: Sampling;
        /// It starts as a constant 0.
        border: Border;
        /// The result's [height, width]. It starts as the images' own.
        size: [usize; 2] => Some;
        /// Whether the transform leads from the result to the source, as with `WARP_INVERSE_MAP`.
        inverse: bool;
    }
}

/// Turns each image anticlockwise by `degrees`, about its centre, which stays the centre of the result.
///
/// An angle in a tensor that is not finite gives the border's constant, or 0.
pub fn rotate(images: &Tensor<f32>, degrees: impl PerItem<f32>, options: WarpOptions) -> Result<Tensor<f32>> {
    let images = Batch::new("rotate", images)?;
    warp(&images, Warping::Rotation, &images.items().finite("degrees", degrees)?.reinterpret(), None, options)
}

/// Moves the pixel at (x, y) to `matrix` · (x, y, 1).
///
/// # Errors
/// [`Error::Argument`] for a singular matrix. One in a tensor gives OpenCV's result: the first pixel everywhere.
pub fn warp_affine(
    images: &Tensor<f32>,
    matrix: impl PerItem<[[f32; 3]; 2]>,
    options: WarpOptions,
) -> Result<Tensor<f32>> {
    let images = Batch::new("warp_affine", images)?;
    let valid = |[a, b]: [[f32; 3]; 2]| invertible([a, b, [0.0, 0.0, 1.0]]);
    let matrix = images.items().setting("matrix", matrix, "finite and not singular", valid)?;
    warp(&images, Warping::Affine, &matrix.reinterpret(), None, options)
}

/// Moves the pixel at (x, y) to (u / w, v / w), where (u, v, w) is `matrix` · (x, y, 1).
///
/// # Errors
/// [`Error::Argument`] for a singular matrix. One in a tensor gives OpenCV's result: the border's constant, or 0.
pub fn warp_perspective(
    images: &Tensor<f32>,
    matrix: impl PerItem<[[f32; 3]; 3]>,
    options: WarpOptions,
) -> Result<Tensor<f32>> {
    let images = Batch::new("warp_perspective", images)?;
    let matrix = images.items().setting("matrix", matrix, "finite and not singular", invertible)?;
    warp(&images, Warping::Perspective, &matrix.reinterpret(), None, options)
}

/// Resizes each image's `region` of [top, left, height, width] to `size`, bilinearly and without antialiasing.
///
/// What it has beyond the image is 0. In a tensor, a side below 1 counts as 1.
///
/// Reference: torchvision.
pub fn resized_crop(images: &Tensor<f32>, region: impl PerItem<[i32; 4]>, size: [usize; 2]) -> Result<Tensor<f32>> {
    let images = Batch::new("resized_crop", images)?;
    let valid = |[_, _, height, width]: [i32; 4]| height > 0 && width > 0;
    let region = images.items().setting("region", region, "at least 1 high and wide", valid)?;
    warp(&images, Warping::Region, &region.reinterpret(), None, WarpOptions::default().size(size))
}

/// Takes each pixel of the result from the point that `map_x` and `map_y` have in its place.
///
/// The maps are [height, width] of the result, or [batch, height, width]. A point that is not finite gives the
/// border's constant, or 0.
pub fn remap(
    images: &Tensor<f32>,
    map_x: &Tensor<f32>,
    map_y: &Tensor<f32>,
    sampling: Sampling,
    border: Border,
) -> Result<Tensor<f32>> {
    let images = Batch::new("remap", images)?;
    let Batch { op, batch, .. } = images;
    let size = match map_x.shape().split_last_chunk() {
        Some(([] | [1], &size)) if !size.contains(&0) => size,
        Some((&[maps], &size @ [_, _])) if maps == batch && !size.contains(&0) => size,
        _ => {
            let expected = format_args!("the axes [height, width] or [{batch}, height, width], with sides above 0");
            return Err(Error::shape(op, "map_x", expected, map_x.shape()));
        }
    };
    map_y.expect_shape(op, "map_y", map_x.shape())?;
    let (columns, rows) = (images.items().operand("map_x", map_x)?, images.items().operand("map_y", map_y)?);
    let options = WarpOptions::default().sampling(sampling).border(border).size(size);
    warp(&images, Warping::Maps, &columns.reinterpret(), Some(&rows), options)
}

fn invertible(matrix: [[f32; 3]; 3]) -> bool {
    let [a, b, c] = matrix.map(|row| row.map(f64::from));
    let terms = [0, 1, 2].map(|i| a[i] * (b[(i + 1) % 3] * c[(i + 2) % 3] - b[(i + 2) % 3] * c[(i + 1) % 3]));
    // A determinant that is only the rounding of its terms counts as 0.
    terms.iter().sum::<f64>().abs() > f64::from(f32::EPSILON) * terms.iter().map(|term| term.abs()).sum::<f64>()
}

fn warp(
    images: &Batch,
    warping: Warping,
    settings: &Tensor<u32>,
    rows: Option<&Tensor<f32>>,
    options: WarpOptions,
) -> Result<Tensor<f32>> {
    let &Batch { op, ref x, batch, channels, height, width } = images;
    let size = options.size.unwrap_or([height, width]);
    let (border, fill) = options.border.code();
    let y = images.resized("size", size)?;
    kernels::ImageWarp {
        x,
        settings,
        rows,
        y: &y,
        batch,
        channels,
        height,
        width,
        size,
        border,
        fill,
        inverse: options.inverse.into(),
        settings_len: settings.numel(),
        warping,
        bilinear: options.sampling == Sampling::Bilinear,
    }
    .launch_as(op)?;
    Ok(y)
}
