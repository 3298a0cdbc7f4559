//! Pooling and resizing of [N, C, H, W] or [C, H, W] images.

use crate::kernels::{self, Pooling};
use crate::ops::setters;
use crate::tensor::Direction;
use crate::{Error, Float, Result, Tensor};

/// The longest side, window or stride, so that the kernels' arithmetic stays exact.
const MAX_SIDE: usize = 1 << 23;

/// The quads of one pixel that a lane takes, where there are enough to keep the device busy all the same.
const QUADS_A_LANE: usize = 4;

/// The settings of [`Tensor::max_pool2d`] and [`Tensor::avg_pool2d`], as [height, width]. The defaults are PyTorch's.
#[derive(Debug, Clone, Copy)]
pub struct Pool2dOptions {
    stride: Option<[usize; 2]>,
    padding: [usize; 2],
    dilation: [usize; 2],
    ceil_mode: bool,
    count_include_pad: bool,
}

impl Default for Pool2dOptions {
    fn default() -> Self {
        Self { stride: None, padding: [0; 2], dilation: [1; 2], ceil_mode: false, count_include_pad: true }
    }
}

impl Pool2dOptions {
    setters! {
        /// The step between windows. It starts as their size.
        stride: [usize; 2] => Some;
        /// The pixels added on each side, up to half a window.
        padding: [usize; 2];
        /// The step between the pixels of a window. Only a maximum takes more than 1.
        dilation: [usize; 2];
        /// Whether a last window that passes the edge is kept.
        ceil_mode: bool;
        /// Whether an average counts the padding's zeros. It starts as true.
        count_include_pad: bool;
    }
}

/// How [`Tensor::interpolate`] finds a value between pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// PyTorch's `nearest`: the pixel at the scaled index, rounded down.
    Nearest,
    /// Linear along each axis, with the images' edges aligned.
    Bilinear,
    /// The same with the centres of the corner pixels aligned: PyTorch's `align_corners`.
    BilinearCorners,
    /// PyTorch's `nearest-exact`: the pixel under the centre of the result's.
    NearestExact,
    /// Cubic convolution along each axis, with the images' edges aligned.
    Bicubic,
    /// The same with `align_corners`.
    BicubicCorners,
    /// `Bilinear` with `antialias`: when the image shrinks, the filter widens to cover every pixel.
    BilinearAntialiased,
    /// `Bicubic` with `antialias`.
    BicubicAntialiased,
}

/// # Pooling and resizing
///
/// These take [N, C, H, W] or [C, H, W]. The result's memory is channels-first or channels-last, as the input's is.
impl<T: Float> Tensor<T> {
    /// The greatest pixel of each window of `size`, or NaN if there is one. The first of a tie gets the gradient.
    pub fn max_pool2d(&self, size: [usize; 2], options: Pool2dOptions) -> Result<Self> {
        let windows = Windows::sliding("max_pool2d", self.sides("max_pool2d")?, size, options)?;
        self.pooled("max_pool2d", "max_pool2d backward", Pooling::Max, windows)
    }

    /// The mean of each window of `size`.
    pub fn avg_pool2d(&self, size: [usize; 2], options: Pool2dOptions) -> Result<Self> {
        const OP: &str = "avg_pool2d";
        if options.dilation != [1; 2] {
            return Err(Error::argument(OP, "dilation", "[1, 1]", options.dilation));
        }
        let pooling = if options.count_include_pad { Pooling::Average } else { Pooling::AverageInside };
        self.pooled(OP, "avg_pool2d backward", pooling, Windows::sliding(OP, self.sides(OP)?, size, options)?)
    }

    /// The means of windows that cover the image evenly, so that the result's height and width are `size`.
    pub fn adaptive_avg_pool2d(&self, size: [usize; 2]) -> Result<Self> {
        const OP: &str = "adaptive_avg_pool2d";
        let windows = Windows::fitted(OP, self.sides(OP)?, size)?;
        let channels = self.rank() - 3;
        match size {
            // A reduction shares one long window among many lanes.
            [1, 1] => Ok(self.axis_to_end(channels).mean_keepdim([-3, -2])?.end_to_axis(channels)),
            _ => self.pooled(OP, "adaptive_avg_pool2d backward", Pooling::Adaptive, windows),
        }
    }

    /// The image resized to the height and width `size`.
    pub fn interpolate(&self, size: [usize; 2], interpolation: Interpolation) -> Result<Self> {
        const OP: &str = "interpolate";
        let pooling = match interpolation {
            Interpolation::Nearest => Pooling::Nearest,
            Interpolation::Bilinear => Pooling::Bilinear,
            Interpolation::BilinearCorners => Pooling::BilinearCorners,
            filter => return self.resampled(OP, Windows::fitted(OP, self.sides(OP)?, size)?.outputs, filter),
        };
        self.pooled(OP, "interpolate backward", pooling, Windows::fitted(OP, self.sides(OP)?, size)?)
    }

    fn sides(&self, op: &'static str) -> Result<[usize; 2]> {
        match *self.shape() {
            [_, _, height, width] | [_, height, width] if height > 0 && width > 0 => within(op, [height, width]),
            _ => Err(Error::shape(op, "input", "3 or 4 axes, with a height and a width above 0", self.shape())),
        }
    }

    fn pooled(&self, op: &'static str, backward: &'static str, pooling: Pooling, windows: Windows) -> Result<Self> {
        let Windows { inputs, outputs, size, stride, padding, dilation } = windows;
        let axis = self.rank() - 3;
        let channels_first = self.lies_channels_first();
        let (leading, channels) = (&self.shape()[..axis], self.shape()[axis]);
        let batch = leading.iter().product();
        let (input, shape, [batch, channels]) = match channels_first {
            // As one image, the whole batch fills the lanes' quads.
            true => (self.clone(), [leading, &[channels], &outputs].concat(), [1, batch * channels]),
            false => (self.axis_to_end(axis), [leading, &outputs, &[channels]].concat(), [batch, channels]),
        };
        let y = Self::uninit(op, self.device(), shape)?;
        let winners = (pooling == Pooling::Max && self.records()).then(|| y.uninit_like::<i32>(op)).transpose()?;
        let ratio_bits = [0, 1].map(|axis| (inputs[axis] as f32 / outputs[axis] as f32).to_bits() as usize);
        let quads = channels.div_ceil(4);
        let fewest_pixels = batch * (inputs[0] * inputs[1]).min(outputs[0] * outputs[1]);
        let is_busy = fewest_pixels * quads >= 128 * QUADS_A_LANE * self.device().tuning().saturating_workgroups;
        // Channels last, neighbouring lanes should still take whole sectors of memory.
        let has_whole_quads = channels_first || channels.is_multiple_of(4);
        let sharing = if is_busy && has_whole_quads { quads.div_ceil(QUADS_A_LANE).max(quads.min(4)) } else { quads };
        macro_rules! kernel {
            ($kernel:ident { $($buffers:tt)* }) => {
                kernels::$kernel {
                    $($buffers)*, batch, channels, sharing, inputs, outputs, size, stride, padding, dilation, ratio_bits,
                    pooling, channels_first
                }
            };
        }
        kernel!(Pool { x: &input.untracked_contiguous(op)?, y: &y, winners: winners.as_ref() }).launch_as(op)?;

        let shape = input.shape().to_vec();
        let pooled = y.shape().to_vec();
        let y = y.with_linear_gradient(op, &input, move |x, direction| {
            let x = &x.untracked_contiguous(backward)?;
            match (direction, winners.as_ref()) {
                (Direction::Adjoint, winners) => {
                    let dx = Self::uninit(backward, x.device(), &shape)?;
                    kernel!(PoolBackward { dy: x, dx: &dx, winners }).launch_as(backward).map(|()| dx)
                }
                (Direction::Forward, None) => {
                    let y = Self::uninit(backward, x.device(), &pooled)?;
                    kernel!(Pool { x, y: &y, winners: None }).launch_as(backward).map(|()| y)
                }
                // Around its input, a maximum picks the winners. A dilated window may hold only padding, and has none.
                (Direction::Forward, Some(winners)) => {
                    let [before, after] = if channels_first { [channels, 1] } else { [batch, channels] };
                    let winners = winners.reshaped(backward, [before, outputs[0] * outputs[1], after])?;
                    let pixels = x.reshaped(backward, [before, inputs[0] * inputs[1], after])?;
                    pixels.gather(1, &winners.maximum(0)?)?.masked_fill(&winners.lt(0)?, 0)?.reshaped(backward, &pooled)
                }
            }
        });
        Ok(if channels_first { y } else { y.end_to_axis(axis) })
    }

    /// Whether the channels lie further apart than the pixels. One channel counts as first, and one pixel as last.
    fn lies_channels_first(&self) -> bool {
        let axes: Vec<_> = self.layout().axes().skip(self.rank() - 3).collect();
        let (channels, channel_stride) = axes[0];
        channels == 1 || axes[1..].iter().any(|&(size, stride)| size > 1 && stride < channel_stride)
    }
}

fn within(op: &'static str, sides: [usize; 2]) -> Result<[usize; 2]> {
    Error::within(op, sides[0].max(sides[1]), MAX_SIDE, "pixels along a side").map(|()| sides)
}

#[derive(Clone, Copy)]
struct Windows {
    inputs: [usize; 2],
    outputs: [usize; 2],
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Windows {
    fn sliding(op: &'static str, inputs: [usize; 2], size: [usize; 2], options: Pool2dOptions) -> Result<Self> {
        let stride = options.stride.unwrap_or(size);
        let Pool2dOptions { padding, dilation, ceil_mode, .. } = options;
        for (name, pair) in [("size", size), ("stride", stride), ("dilation", dilation)] {
            if within(op, pair)?.contains(&0) {
                return Err(Error::argument(op, name, "at least 1", pair));
            }
        }
        let reach = within(op, [0, 1].map(|axis| (size[axis] - 1).saturating_mul(dilation[axis]) + 1))?;
        let count = |axis: usize| {
            if padding[axis] > size[axis] / 2 {
                return Err(Error::argument(op, "padding", format_args!("at most half of {size:?}"), padding));
            }
            let room = inputs[axis] + 2 * padding[axis] + if ceil_mode { stride[axis] - 1 } else { 0 };
            let Some(slack) = room.checked_sub(reach[axis]) else {
                return Err(Error::shape(op, "input", format_args!("sides that hold a window of {reach:?}"), &inputs));
            };
            // No window starts in the padding after the image.
            Ok((slack / stride[axis] + 1).min((inputs[axis] + padding[axis]).div_ceil(stride[axis])))
        };
        Ok(Self { inputs, outputs: [count(0)?, count(1)?], size, stride, padding, dilation })
    }

    fn fitted(op: &'static str, inputs: [usize; 2], outputs: [usize; 2]) -> Result<Self> {
        if within(op, outputs)?.contains(&0) {
            return Err(Error::argument(op, "size", "at least 1", outputs));
        }
        Ok(Self { inputs, outputs, size: [1; 2], stride: [1; 2], padding: [0; 2], dilation: [1; 2] })
    }
}
