//! The three passes of a convolution. Each is the gradient of the other two.

use crate::kernels;
use crate::ops::tensor::matmul::{Epilogue, Gemm, GemmShape, SplitK, Tiling};
use crate::{Float, Result, Tensor};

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

/// The taps that may share the loads of a depthwise lane's neighbouring pixels.
const WINDOWS: [usize; 4] = [7, 5, 4, 3];
/// The least and the most pixels that a lane sums for a depthwise weight.
const STRIP: (usize, usize) = (32, 4096);

/// Untracked, contiguous, and starting on a 16-byte boundary.
pub fn aligned<T: Float>(op: &'static str, x: &Tensor<T>) -> Result<Tensor<T>> {
    if x.layout().offset.is_multiple_of(8) { x.untracked_contiguous(op) } else { x.untracked_copy(op) }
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
        if !self.depthwise
            && self.is_narrow(a.device())
            && let Some(y) = self.run_narrow(op, pass, [a, b], bias)
        {
            return y;
        }
        let shape = match pass {
            Pass::Forward => [batch, result[0], result[1], groups, filters],
            Pass::Transposed => [batch, image[0], image[1], groups, channels],
            Pass::Weight if self.depthwise => return self.depthwise_weight(op, a, b),
            Pass::Weight => [groups, filters, taps[0], taps[1], channels],
        };
        if self.is_pointwise() && a.numel() > 0 {
            return self.pointwise(op, pass, [a, b], bias)?.reshaped(op, shape);
        }
        let y = Tensor::uninit(op, a.device(), shape)?;
        match self.depthwise {
            _ if y.numel() == 0 => {}
            true => self.depthwise(op, pass == Pass::Transposed, [a, b], bias, &y)?,
            false => self
                .run_few_outputs(op, pass, [a, b], bias, &y)
                .unwrap_or_else(|| self.implicit_gemm(op, pass, [a, b], bias, &y))?,
        }
        Ok(y)
    }

    fn is_pointwise(&self) -> bool {
        let is_dense = !self.depthwise && self.groups == 1;
        is_dense && [self.taps, self.stride, self.padding] == [[1; 2], [1; 2], [0; 2]] && self.image == self.result
    }

    /// A plain product, which has faster kernels.
    fn pointwise<T: Float>(
        &self,
        op: &'static str,
        pass: Pass,
        [a, b]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let rows = |x: &Tensor<T>, width: usize| x.reshaped(op, [x.numel() / width, width]);
        let (a, b) =
            (rows(a, if pass == Pass::Forward { self.channels } else { self.filters })?, rows(b, self.channels)?);
        let (a, b) = match pass {
            Pass::Forward => (a, b.flipped()),
            Pass::Transposed => (a, b),
            Pass::Weight => (a.flipped(), b),
        };
        let bias = bias.map(|bias| bias.reshaped(op, [bias.numel()])).transpose()?;
        Ok(Gemm { bias: bias.as_ref(), ..Gemm::new(op, &a, &b) }.run()?.y)
    }

    /// How far apart the taps lie that reach one phase of the stride, or all the taps if no two do.
    pub(super) fn tap_step(&self, axis: usize) -> usize {
        let Self { taps, stride, dilation, .. } = *self;
        (1..taps[axis]).find(|step| step * dilation[axis] % stride[axis] == 0).unwrap_or(taps[axis])
    }

    /// Where the GEMMs of a pass differ in k, it has the greatest.
    pub(super) fn gemm_shape(&self, pass: Pass) -> GemmShape {
        let Self { batch, groups, channels, filters, image, result, taps, stride, .. } = *self;
        let area = |side: &dyn Fn(usize) -> usize| side(0) * side(1);
        let pixels = batch * result[0] * result[1];
        let patch = taps[0] * taps[1] * channels;
        match pass {
            Pass::Forward => GemmShape { batches: groups, m: pixels, n: filters, k: patch },
            Pass::Weight => GemmShape { batches: groups, m: filters, n: patch, k: pixels },
            Pass::Transposed => {
                let phases = area(&|i| stride[i].min(image[i]));
                let pixels = area(&|i| image[i].div_ceil(stride[i]));
                let k = area(&|i| taps[i].div_ceil(self.tap_step(i))) * filters;
                GemmShape { batches: groups * phases, m: batch * pixels, n: channels, k }
            }
        }
    }

    fn implicit_gemm<T: Float>(
        &self,
        op: &'static str,
        pass: Pass,
        [a, b]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
        y: &Tensor<T>,
    ) -> Result<()> {
        let tiling = Tiling::choose_dense::<T>(y.device(), self.gemm_shape(pass), false);
        let split = SplitK::new(op, tiling.split_k, y)?;
        let epilogue = Epilogue { bias, y: Some(y), ..Epilogue::default() };
        self.launch_gemm(op, pass, [a, b], tiling, split.in_gemm(epilogue), split.partials())?;
        split.reduce(op, epilogue, y.shape()[3] * y.shape()[4])
    }

    pub(super) fn launch_gemm<T: Float>(
        &self,
        op: &'static str,
        pass: Pass,
        [a, b]: [&Tensor<T>; 2],
        tiling: Tiling,
        Epilogue { bias, y, .. }: Epilogue<T>,
        partials: Option<&Tensor<f32>>,
    ) -> Result<()> {
        let Self { batch, groups, channels, filters, image, result, taps, stride, padding, dilation, .. } = *self;
        let Tiling { tier, workgroup, tile_m, tile_n, tile_k, subgroups_m, k_per_split, split_k } = tiling;
        kernels::Conv {
            a,
            b,
            bias,
            y,
            partials,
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
            k_per_split,
            split_k,
            workgroup,
            tile_m,
            tile_n,
            tile_k,
            subgroups_m,
            transposed: pass == Pass::Transposed,
            of_weight: pass == Pass::Weight,
        }
        .launch_on(op, tier)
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
            pixels: x.device().tuning().depthwise.pixels_per_lane,
            window: WINDOWS.into_iter().find(slides).unwrap_or(1),
            transposed,
            spread: transposed && stride != [1, 1],
        }
        .launch_as(op)
    }

    fn depthwise_weight<T: Float>(&self, op: &'static str, dy: &Tensor<T>, x: &Tensor<T>) -> Result<Tensor<T>> {
        let Self { batch, channels, image, result, taps, stride, padding, dilation, .. } = *self;
        let pixels = batch * result[0] * result[1];
        let weights = taps[0] * taps[1] * channels;
        let strip = (pixels * weights / (4 * x.device().tuning().depthwise.saturating_lanes))
            .clamp(STRIP.0, STRIP.1)
            .next_multiple_of(4);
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
        sums.untracked_sum_to(op, &[weights])?.cast::<T>()?.reshaped(op, [1, 1, taps[0], taps[1], channels])
    }
}
