//! The three passes of a convolution. Each is the gradient of the other two.

use crate::kernels::{self, Function};
use crate::ops::tensor::matmul::Tiling;
use crate::{DeviceKind, Float, Result, Tensor};

/// An image is [batch, rows, columns, groups, channels], and a result [batch, rows, columns, groups, filters].
/// A weight is [groups, filters, rows, columns, channels], or if depthwise [1, 1, rows, columns, channels].
#[derive(Clone, Copy)]
pub struct Geometry {
    pub batch: usize,
    pub groups: usize,
    pub channels: usize,
    pub filters: usize,
    pub image: [usize; 2],
    pub result: [usize; 2],
    pub taps: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
    /// One group, in which filter `i` sees only channel `i`.
    pub depthwise: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// From an image and a weight to a result.
    Forward,
    /// From a result and a weight to an image.
    Transposed,
    /// From a result and an image to a weight.
    Weight,
}

/// The neighbouring pixels of a depthwise lane, on a GPU and on a CPU, and the taps that may share their loads.
const PIXELS: [usize; 2] = [8, 2];
const WINDOWS: [usize; 4] = [7, 5, 4, 3];
/// Lanes that keep a large GPU busy with a depthwise weight, and the least and most pixels that one sums.
const ENOUGH_LANES: usize = 1 << 18;
const STRIP: (usize, usize) = (32, 4096);

/// Untracked, contiguous, and starting on a 16-byte boundary.
pub fn aligned<T: Float>(op: &'static str, x: &Tensor<T>) -> Result<Tensor<T>> {
    if x.layout().offset.is_multiple_of(8) { x.dense(op) } else { x.converted(op) }
}

impl Geometry {
    /// The operands are [`aligned`].
    pub fn run<T: Float>(
        &self,
        op: &'static str,
        pass: Pass,
        [a, b]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let Self { batch, groups, channels, filters, image, result, taps, .. } = *self;
        let shape = match pass {
            Pass::Forward => [batch, result[0], result[1], groups, filters],
            Pass::Transposed => [batch, image[0], image[1], groups, channels],
            Pass::Weight if self.depthwise => return self.depthwise_weight(op, a, b),
            Pass::Weight => [groups, filters, taps[0], taps[1], channels],
        };
        let y = Tensor::uninit(op, a.device(), shape)?;
        match self.depthwise {
            _ if y.numel() == 0 => {}
            true => self.depthwise(op, pass == Pass::Transposed, [a, b], bias, &y)?,
            false => self.product(op, pass, [a, b], bias, &y)?,
        }
        Ok(y)
    }

    /// The number of products, and their m, n and greatest k.
    fn sizes(&self, pass: Pass) -> [usize; 4] {
        let Self { batch, groups, channels, filters, image, result, taps, stride, dilation, .. } = *self;
        let area = |side: &dyn Fn(usize) -> usize| side(0) * side(1);
        let (pixels, patch) = (batch * result[0] * result[1], taps[0] * taps[1] * channels);
        match pass {
            Pass::Forward => [groups, pixels, filters, patch],
            Pass::Weight => [groups, filters, patch, pixels],
            Pass::Transposed => {
                let tap_step =
                    |i: usize| (1..taps[i]).find(|step| step * dilation[i] % stride[i] == 0).unwrap_or(taps[i]);
                let (phases, pixels) = (area(&|i| stride[i].min(image[i])), area(&|i| image[i].div_ceil(stride[i])));
                [groups * phases, batch * pixels, channels, area(&|i| taps[i].div_ceil(tap_step(i))) * filters]
            }
        }
    }

    fn product<T: Float>(
        &self,
        op: &'static str,
        pass: Pass,
        [a, b]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
        y: &Tensor<T>,
    ) -> Result<()> {
        let Self { batch, groups, channels, filters, image, result, taps, stride, padding, dilation, .. } = *self;
        let sizes @ [.., k] = self.sizes(pass);
        let Tiling { tier, workgroup, tile: [tile_m, tile_n, tile_k], subgroups_m, depth } =
            Tiling::choose::<T>(y.device(), sizes);
        let splits = k.div_ceil(depth).max(1);
        let partials = (splits > 1).then(|| Tensor::uninit(op, y.device(), [splits, y.numel()])).transpose()?;
        kernels::Conv {
            a,
            b,
            bias: bias.filter(|_| splits == 1),
            y: (splits == 1).then_some(y),
            partials: partials.as_ref(),
            batch,
            groups,
            channels,
            filters,
            image,
            result,
            taps,
            stride,
            padding,
            dilation,
            depth,
            splits,
            workgroup,
            tile_m,
            tile_n,
            tile_k,
            subgroups_m,
            transposed: pass == Pass::Transposed,
            of_weight: pass == Pass::Weight,
        }
        .launch_on(op, tier)?;
        let Some(partials) = &partials else { return Ok(()) };
        let n = y.shape()[3] * y.shape()[4];
        let (rows, function) = (y.numel() / n, Function::Identity);
        kernels::MatmulFinish { partials, bias, residual: None, y, kept: None, rows, n, splits, function }.launch_as(op)
    }

    fn depthwise<T: Float>(
        &self,
        op: &'static str,
        transposed: bool,
        [x, weight]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
        y: &Tensor<T>,
    ) -> Result<()> {
        let Self { batch, channels, image, result, taps, stride, padding, dilation, .. } = *self;
        let (source, target) = if transposed { (result, image) } else { (image, result) };
        let slides = |window: &usize| (taps[1] % window, stride[1], dilation[1]) == (0, 1, 1);
        kernels::Depthwise {
            x,
            weight,
            bias,
            y,
            batch,
            channels,
            source,
            target,
            taps,
            stride,
            padding,
            dilation,
            pixels: PIXELS[usize::from(x.device().info().kind == DeviceKind::Software)],
            window: WINDOWS.into_iter().find(slides).unwrap_or(1),
            transposed,
            spread: transposed && stride != [1, 1],
        }
        .launch_as(op)
    }

    fn depthwise_weight<T: Float>(&self, op: &'static str, dy: &Tensor<T>, x: &Tensor<T>) -> Result<Tensor<T>> {
        let Self { batch, channels, image, result, taps, stride, padding, dilation, .. } = *self;
        let (pixels, weights) = (batch * result[0] * result[1], taps[0] * taps[1] * channels);
        let strip = (pixels * weights / (4 * ENOUGH_LANES)).clamp(STRIP.0, STRIP.1).next_multiple_of(4);
        let sums = &Tensor::uninit(op, x.device(), [pixels.div_ceil(strip), weights])?;
        kernels::DepthwiseStrips {
            dy,
            x,
            sums,
            batch,
            channels,
            image,
            result,
            taps,
            stride,
            padding,
            dilation,
            strip,
        }
        .launch_as(op)?;
        sums.sum_to(op, &[weights])?.cast::<T>()?.reshaped(op, [1, 1, taps[0], taps[1], channels])
    }
}
