//! Sampling images at any points. Each point's taps are gathered from channels-last memory and weighted, in tracked ops.
//! Where no gradient is wanted, `grid_sample` is one kernel.

use super::resample::SHARPNESS;
use crate::kernels::{self, GridEdge, GridFilter};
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
    ///
    /// Volumes of [N, C, D, H, W] take a grid of [N, slices, rows, columns, 3], with points (x, y, z), and any filter but
    /// the bicubic one.
    pub fn grid_sample(&self, grid: &Self, options: GridSampleOptions) -> Result<Self> {
        const OP: &str = "grid_sample";
        let axes = if self.rank() == 5 { 3 } else { 2 };
        let (batch, channels, sides) = self.images(OP, axes)?;
        grid.expect_device(OP, "grid", self.device())?;
        let size = match grid.shape() {
            [own, size @ .., last] if (*own, size.len(), *last) == (batch, axes, axes) => size,
            other => {
                let size = if axes == 3 { "slices, rows, columns" } else { "rows, columns" };
                return Err(Error::shape(OP, "grid", format_args!("shape [{batch}, {size}, {axes}]"), other));
            }
        };
        if axes == 3 && options.mode == GridMode::Bicubic {
            return Err(Error::argument(OP, "mode", "bilinear or nearest for volumes", options.mode));
        }
        if !self.records() && !grid.records() {
            let y = Self::uninit(OP, self.device(), [&[batch, channels], size].concat())?;
            return self.sample_into(OP, grid, options, &y).map(|()| y);
        }
        let points = grid.cast::<f32>()?.reshaped(OP, [batch, size.iter().product(), axes])?.unbind(2)?;
        let taps = |(places, &size): (&Tensor<f32>, &usize)| {
            let half = (size as f32 - f32::from(options.align_corners)) / 2.0;
            options.taps(places.mul(half)?.add((size as f32 - 1.0) / 2.0)?, size)
        };
        let images = Tensor::arange(self.device(), 0, batch as f64, 1)?;
        let y = self.sampled(OP, &images, &points.iter().rev().zip(sides).map(taps).collect::<Result<Vec<_>>>()?)?;
        Ok(y.cast::<T>()?.reshaped(OP, [&[batch], size, &[channels]].concat())?.end_to_axis(1))
    }

    fn sample_into(&self, op: &'static str, grid: &Self, options: GridSampleOptions, y: &Self) -> Result<()> {
        let volume = self.rank() == 5;
        let x = &if volume { self.detach() } else { self.detach().unsqueezed(op, 2)? };
        kernels::GridSample {
            x,
            grid: &grid.untracked_contiguous(op)?,
            y,
            shape: std::array::from_fn(|axis| x.shape()[axis]),
            strides: std::array::from_fn(|axis| x.strides()[axis]),
            points: y.shape()[2..].iter().product(),
            align_corners: options.align_corners.into(),
            sharpness: SHARPNESS as f32,
            filter: match options.mode {
                GridMode::Nearest => GridFilter::Nearest,
                GridMode::Bilinear => GridFilter::Linear,
                GridMode::Bicubic => GridFilter::Cubic,
            },
            edge: match options.padding {
                GridPadding::Zeros => GridEdge::Zeros,
                GridPadding::Border => GridEdge::Border,
                GridPadding::Reflection => GridEdge::Reflection,
            },
            volume,
        }
        .launch_as(op)
    }

    /// The grid for [`grid_sample`](Self::grid_sample) that these affine maps give: of `size` [rows, columns] from
    /// [N, 2, 3], or of [slices, rows, columns] from [N, 3, 4].
    pub fn affine_grid(&self, size: impl AsRef<[usize]>, align_corners: bool) -> Result<Self> {
        const OP: &str = "affine_grid";
        let (size, axes) = (size.as_ref(), size.as_ref().len());
        if size.contains(&0) || !(2..=3).contains(&axes) {
            return Err(Error::argument(OP, "size", "2 or 3 sizes of at least 1", size));
        }
        if self.rank() != 3 || self.shape()[1..] != [axes, axes + 1] {
            return Err(Error::shape(OP, "input", format_args!("shape [N, {axes}, {}]", axes + 1), self.shape()));
        }
        let maps = [&self.shape()[..1], &[1; 3][..axes], &self.shape()[1..]].concat();
        let columns = self.cast::<f32>()?.reshaped(OP, maps)?.unbind(-1)?;
        let step = |grid: Tensor<f32>, (axis, &count): (usize, &usize)| {
            let end = if align_corners && count > 1 { 1.0 } else { 1.0 - 1.0 / count as f64 };
            let steps = Tensor::<f32>::linspace(self.device(), -end, end, count)?;
            columns[axes - 1 - axis].mul(steps.reshaped(OP, [&[count], &[1; 3][..axes - axis]].concat())?)?.add(grid)
        };
        size.iter().enumerate().try_fold(columns[axes].clone(), step).map_err(|error| error.in_op(OP))?.cast()
    }

    /// Each of the [K, 5] `boxes` (image, x₁, y₁, x₂, y₂) in these [N, C, H, W] images, as the means of bilinear samples
    /// in bins of `size` [rows, columns]: [K, C, rows, columns]. The boxes get no gradient.
    ///
    /// Reference: torchvision.
    ///
    /// # Errors
    /// A box of an image that is not there gives [`Error::Index`] when the result is read.
    pub fn roi_align(&self, boxes: &Tensor<f32>, size: [usize; 2], options: RoiAlignOptions) -> Result<Self> {
        self.aligned_boxes(boxes, size, options).map_err(|error| error.in_op("roi_align"))
    }

    fn aligned_boxes(&self, boxes: &Tensor<f32>, size: [usize; 2], options: RoiAlignOptions) -> Result<Self> {
        const OP: &str = "roi_align";
        let RoiAlignOptions { spatial_scale, sampling_ratio, aligned } = options;
        let (batch, channels, sides) = self.images(OP, 2)?;
        let (height, width) = (sides[0], sides[1]);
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
        let y = self.sampled(OP, &images, &[taps(down(ys)?, height)?, taps(across(xs)?, width)?])?;
        let shares = down(y_shares)?.mul(across(x_shares)?)?.unsqueeze(-1)?;
        Ok(y.reshaped(OP, [&shape[..], &[channels]].concat())?.mul(shares)?.sum([2, 4])?.cast::<T>()?.end_to_axis(1))
    }

    /// The batch, the channels, and the sizes of the other `axes`.
    fn images(&self, op: &'static str, axes: usize) -> Result<(usize, usize, &[usize])> {
        match self.shape() {
            [batch, channels, sides @ ..] if sides.len() == axes && !sides.contains(&0) => {
                // Pixels are found in `f32`.
                sides.iter().try_for_each(|&side| Error::within(op, side, 1 << 23, "pixels along a side"))?;
                Ok((*batch, *channels, sides))
            }
            shape => Err(Error::shape(op, "input", format_args!("{} axes, with sides above 0", axes + 2), shape)),
        }
    }

    /// For each of `images`, the weighted sums of its points' taps along each axis, as [N, points, C].
    fn sampled(&self, op: &'static str, images: &Tensor<i32>, taps: &[Taps]) -> Result<Tensor<f32>> {
        let amounts = &[0, 0, 0, 1, 0, 1, 0, 1][..2 * taps.len() + 2];
        let table = self.axis_to_end(1).pad(amounts, Padding::Constant(0.0))?.cast::<f32>()?;
        let (&channels, sides) = table.shape().split_last().expect("the rank was checked");
        let mut pixels = images.reshaped(op, [images.numel(), 1, 1])?;
        let mut weights = taps[0].weights.clone();
        for (own, &side) in taps.iter().zip(&sides[1..]) {
            pixels = pixels.mul(side as u32)?.unsqueeze(-1)?.add(own.pixels.unsqueeze(-2)?)?.flatten(2, 3)?;
        }
        for own in &taps[1..] {
            weights = weights.unsqueeze(-1)?.mul(own.weights.unsqueeze(-2)?)?.flatten(2, 3)?;
        }
        let places = Places::locate(op, &[sides.iter().product()], pixels.shape(), &[(0, &pixels)], Negative::Refused)?;
        table.gathered(op, op, places, &[pixels.shape(), &[channels]].concat())?.mul(weights.unsqueeze(-1)?)?.sum(2)
    }
}
