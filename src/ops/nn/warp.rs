//! Sampling images at any points. Each point's taps are gathered from channels-last memory and weighted, in tracked ops.

use super::resample::SHARPNESS;
use crate::ops::setters;
use crate::ops::tensor::places::{Negative, Places};
use crate::{Error, Float, Padding, Result, Tensor};

/// How [`Tensor::grid_sample`] finds a value between pixels.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum GridMode {
    #[default]
    Bilinear,
    Nearest,
    Bicubic,
}

/// What [`Tensor::grid_sample`] finds outside the image.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum GridPadding {
    #[default]
    Zeros,
    Border,
    Reflection,
}

/// Settings for [`Tensor::grid_sample`], with PyTorch's defaults.
#[derive(Debug, Clone, Copy, Default)]
pub struct GridSampleOptions {
    mode: GridMode,
    padding: GridPadding,
    align_corners: bool,
}

impl GridSampleOptions {
    setters! {
        /// The filter.
        mode: GridMode;
        /// What lies outside the image.
        padding: GridPadding;
        /// Whether −1 and 1 are the centres of the corner pixels, rather than the image's edges.
        align_corners: bool;
    }

    /// Brings places in pixels into an axis of `size`, unless there are zeros around it.
    fn confined(self, places: Tensor<f32>, size: f32) -> Result<Tensor<f32>> {
        let (low, span) = if self.align_corners { (0.0, size - 1.0) } else { (-0.5, size) };
        let places = match self.padding {
            GridPadding::Zeros => return Ok(places),
            GridPadding::Reflection if span > 0.0 => {
                let phase = places.sub(low)?.remainder(2.0 * span)?;
                phase.le(span)?.where_cond::<f32>(&phase, phase.neg()?.add(2.0 * span)?)?.add(low)?
            }
            _ => places,
        };
        // Unlike `clamp`, this passes no gradient at the edge itself.
        places.masked_fill(&places.le(0)?, 0)?.masked_fill(&places.ge(size - 1.0)?, size - 1.0)
    }

    /// The taps of [N, points] places in pixels, along an axis of `size`.
    fn taps(self, places: Tensor<f32>, size: usize) -> Result<Taps> {
        let size = size as f32;
        let places =
            if self.mode == GridMode::Bicubic { places } else { self.confined(places, size)? }.unsqueeze(-1)?;
        let (first, count) = match self.mode {
            GridMode::Nearest => (places.detach().round()?, 1),
            GridMode::Bilinear => (places.detach().floor()?, 2),
            GridMode::Bicubic => (places.detach().floor()?.sub(1)?, 4),
        };
        let t = places.sub(places.detach().floor()?)?;
        let rest = t.neg()?.add(1)?;
        let weights = match self.mode {
            GridMode::Nearest => t.mul(0)?.add(1)?,
            GridMode::Bilinear => Tensor::concat(&[&rest, &t], -1)?,
            // Keys' cubic at the distances 1 + t, t, 1 − t and 2 − t.
            GridMode::Bicubic => {
                let near = |d: &Tensor<f32>| d.mul(SHARPNESS + 2.0)?.sub(SHARPNESS + 3.0)?.mul(d.square()?)?.add(1);
                let far = t.mul(&rest)?.mul(SHARPNESS)?;
                Tensor::concat(&[far.mul(&rest)?, near(&t)?, near(&rest)?, far.mul(&t)?], -1)?
            }
        };
        let pixels = first.add(Tensor::arange(t.device(), 0, count, 1)?)?;
        let pixels = if self.mode == GridMode::Bicubic { self.confined(pixels, size)? } else { pixels };
        let inside = pixels.ge(0)?.logical_and(&pixels.lt(size)?)?;
        Ok(Taps { pixels: inside.where_cond::<f32>(pixels, size)?.cast()?, weights })
    }
}

/// Along one axis, as [N, points, taps]. A pixel outside the image is the one just past its end.
struct Taps {
    pixels: Tensor<i32>,
    weights: Tensor<f32>,
}

/// Settings for [`Tensor::roi_align`], with torchvision's defaults.
#[derive(Debug, Clone, Copy)]
pub struct RoiAlignOptions {
    spatial_scale: f32,
    sampling_ratio: Option<usize>,
    aligned: bool,
}

impl Default for RoiAlignOptions {
    fn default() -> Self {
        Self { spatial_scale: 1.0, sampling_ratio: None, aligned: false }
    }
}

impl RoiAlignOptions {
    setters! {
        /// The pixels in one unit of the boxes.
        spatial_scale: f32;
        /// The samples along each side of a bin. By default there is one for each pixel of it, which means waiting for
        /// the device, so a capture needs this setting.
        sampling_ratio: usize => Some;
        /// Whether a pixel's centre lies at a half, rather than at a whole number.
        aligned: bool;
    }
}

impl<T: Float> Tensor<T> {
    /// These [N, C, H, W] images at the points of a `grid` of [N, rows, columns, 2], as [N, C, rows, columns]. A point
    /// is (x, y), from −1 at the left or the top to 1.
    pub fn grid_sample(&self, grid: &Self, options: GridSampleOptions) -> Result<Self> {
        const OP: &str = "grid_sample";
        let [batch, channels, height, width] = self.images(OP)?;
        grid.expect_device(OP, "grid", self.device())?;
        let (rows, columns) = match *grid.shape() {
            [own, rows, columns, 2] if own == batch => (rows, columns),
            _ => return Err(Error::shape(OP, "grid", format_args!("shape [{batch}, rows, columns, 2]"), grid.shape())),
        };
        let points = grid.cast::<f32>()?.reshaped(OP, [batch, rows * columns, 2])?.unbind(2)?;
        let taps = |places: &Tensor<f32>, size: usize| {
            let half = (size as f32 - f32::from(options.align_corners)) / 2.0;
            options.taps(places.mul(half)?.add((size as f32 - 1.0) / 2.0)?, size)
        };
        let images = Tensor::arange(self.device(), 0, batch as f64, 1)?;
        let y = self.sampled(OP, &images, [taps(&points[1], height)?, taps(&points[0], width)?])?;
        Ok(y.cast::<T>()?.reshaped(OP, [batch, rows, columns, channels])?.end_to_axis(1))
    }

    /// The grid of `size` [rows, columns] for [`grid_sample`](Self::grid_sample) that these [N, 2, 3] affine maps give.
    pub fn affine_grid(&self, size: [usize; 2], align_corners: bool) -> Result<Self> {
        const OP: &str = "affine_grid";
        let &[batch, 2, 3] = self.shape() else {
            return Err(Error::shape(OP, "input", "shape [N, 2, 3]", self.shape()));
        };
        if size.contains(&0) {
            return Err(Error::argument(OP, "size", "at least 1", size));
        }
        let steps = |count: usize| {
            let end = if align_corners && count > 1 { 1.0 } else { 1.0 - 1.0 / count as f64 };
            Tensor::<f32>::linspace(self.device(), -end, end, count).map_err(|error| error.in_op(OP))
        };
        let columns = self.cast::<f32>()?.reshaped(OP, [batch, 1, 1, 2, 3])?.unbind(-1)?;
        let down = columns[1].mul(steps(size[0])?.reshaped(OP, [size[0], 1, 1])?)?.add(&columns[2])?;
        columns[0].mul(steps(size[1])?.unsqueeze(1)?)?.add(down)?.cast()
    }

    /// Each of the [K, 5] `boxes` (image, x₁, y₁, x₂, y₂) in these [N, C, H, W] images, as the means of bilinear samples
    /// in bins of `size` [rows, columns]: [K, C, rows, columns]. The boxes get no gradient.
    ///
    /// Reference: torchvision.
    ///
    /// # Errors
    /// A box of an image that is not there gives [`Error::Index`] when the result is read.
    pub fn roi_align(&self, boxes: &Tensor<f32>, size: [usize; 2], options: RoiAlignOptions) -> Result<Self> {
        const OP: &str = "roi_align";
        let RoiAlignOptions { spatial_scale, sampling_ratio, aligned } = options;
        let [batch, channels, height, width] = self.images(OP)?;
        let &[count, 5] = boxes.shape() else { return Err(Error::shape(OP, "boxes", "shape [K, 5]", boxes.shape())) };
        boxes.expect_device(OP, "boxes", self.device())?;
        boxes.expect_untracked(OP)?;
        for (name, least) in [("size", size[0].min(size[1])), ("sampling_ratio", sampling_ratio.unwrap_or(1))] {
            if least == 0 {
                return Err(Error::argument(OP, name, "at least 1", least));
            }
        }
        let corners = boxes.mul(spatial_scale)?.sub(if aligned { 0.5 } else { 0.0 })?.reshaped(OP, [count, 1, 1, 5])?;
        // The places of the samples along one axis as [K, bins, samples], and each one's share of its bin.
        let samples = |column: isize, bins: usize, side: usize| {
            let start = corners.select(3, column)?;
            let length = corners.select(3, column + 2)?.sub(&start)?;
            let bin = if aligned { length } else { length.maximum(1)? }.div(bins as f64)?;
            let (each, most) = match sampling_ratio {
                Some(ratio) => (Tensor::filled(OP, self.device(), &[], ratio as f32)?, ratio),
                None if count == 0 => (bin.clone(), 1),
                None => (bin.ceil()?, (bin.max(..)?.read(OP)?[0].ceil() as usize).max(1)),
            };
            crate::tensor::Layout::contiguous(OP, &[count, bins, most])?;
            let ramp = |len: usize| Tensor::<f32>::arange(self.device(), 0, len as f64, 1);
            let within = ramp(most)?.add(0.5)?.div(each.maximum(1)?)?;
            let places = ramp(bins)?.unsqueeze(1)?.add(within)?.mul(bin)?.add(start)?;
            let counts = ramp(most)?.lt(&each)?.logical_and(&places.ge(-1)?)?.logical_and(&places.le(side as f64)?)?;
            Ok::<_, Error>((places, counts.where_cond::<f32>(each.maximum(1)?.reciprocal()?, 0)?))
        };
        let ((ys, y_shares), (xs, x_shares)) = (samples(2, size[0], height)?, samples(1, size[1], width)?);
        let shape = [count, size[0], ys.shape()[2], size[1], xs.shape()[2]];
        let points = crate::tensor::Layout::contiguous(OP, &shape[1..])?.numel();
        let down = |x: Tensor<f32>| x.unsqueeze(-1)?.unsqueeze(-1);
        let across = |x: Tensor<f32>| x.unsqueeze(1)?.unsqueeze(1);
        let bilinear = GridSampleOptions::default().padding(GridPadding::Border);
        let taps =
            |places: Tensor<f32>, side| bilinear.taps(places.expand(shape)?.reshaped(OP, [count, points])?, side);
        let images = boxes.select(1, 0)?.cast::<i32>()?;
        let images = Places::locate(OP, &[batch], &[count], &[(0, &images)], Negative::Refused)?.words.reinterpret();
        let y = self.sampled(OP, &images, [taps(down(ys)?, height)?, taps(across(xs)?, width)?])?;
        let shares = down(y_shares)?.mul(across(x_shares)?)?.unsqueeze(-1)?;
        Ok(y.reshaped(OP, [&shape[..], &[channels]].concat())?.mul(shares)?.sum([2, 4])?.cast::<T>()?.end_to_axis(1))
    }

    fn images(&self, op: &'static str) -> Result<[usize; 4]> {
        match *self.shape() {
            [batch, channels, height @ (1..), width @ (1..)] => {
                // Pixels are found in `f32`.
                Error::within(op, height.max(width), 1 << 23, "pixels along a side")
                    .map(|()| [batch, channels, height, width])
            }
            _ => Err(Error::shape(op, "input", "4 axes, with a height and a width above 0", self.shape())),
        }
    }

    /// For each of `images`, the weighted sums of its points' taps, as [N, points, C].
    fn sampled(&self, op: &'static str, images: &Tensor<i32>, [rows, columns]: [Taps; 2]) -> Result<Tensor<f32>> {
        let table = self.axis_to_end(1).pad([0, 0, 0, 1, 0, 1], Padding::Constant(0.0))?.cast::<f32>()?;
        let &[batch, height, width, channels] = table.shape() else { unreachable!("the rank was checked") };
        let starts =
            images.reshaped(op, [images.numel(), 1, 1])?.mul(height as u32)?.add(&rows.pixels)?.mul(width as u32)?;
        let pixels = starts.unsqueeze(-1)?.add(columns.pixels.unsqueeze(-2)?)?.flatten(2, 3)?;
        let weights = rows.weights.unsqueeze(-1)?.mul(columns.weights.unsqueeze(-2)?)?.flatten(2, 3)?;
        let places = Places::locate(op, &[batch * height * width], pixels.shape(), &[(0, &pixels)], Negative::Refused)?;
        table.gathered(op, op, places, &[pixels.shape(), &[channels]].concat())?.mul(weights.unsqueeze(-1)?)?.sum(2)
    }
}
