//! Convolutions whose groups have so few channels and filters that a GEMM's tiles would be nearly empty.

use super::passes::{Geometry, Pass, aligned};
use crate::ops::tensor::matmul::has_matrices;
use crate::{Device, Float, Result, Tensor, kernels};

/// Keeps a lane of the narrow kernel far below old lavapipe's cap on loop trips.
const MOST_TAPS: usize = 256;
/// Each phase takes three launches.
const MOST_PHASES: usize = 4;

/// Along one axis, the pixels of an image that lie a stride apart, and the mirrored taps that reach them.
#[derive(Clone, Copy)]
struct Phase {
    pixels: usize,
    first_tap: usize,
    taps: usize,
    tap_step: usize,
    /// Those of the forward pass that gives the pixels.
    dilation: usize,
    padding: usize,
    /// A padding cannot be negative, so that pass gives this many pixels before the phase's own.
    surplus: usize,
}

impl Geometry {
    pub fn is_narrow(&self, device: &Device) -> bool {
        let most = device.tuning().depthwise.max_narrow_channels;
        self.groups > 1 && self.channels.max(self.filters) <= most && self.taps[0] * self.taps[1] <= MOST_TAPS
    }

    /// `None` if the GEMM has to take the pass as it is.
    pub(super) fn run_narrow<T: Float>(
        &self,
        op: &'static str,
        pass: Pass,
        [a, b]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
    ) -> Option<Result<Tensor<T>>> {
        let needs_padding = !(self.channels | self.filters).is_multiple_of(8) && has_matrices::<T>(a.device());
        let better = match pass {
            Pass::Forward => Some(self.summed_directly(op, [a, b], bias)),
            Pass::Transposed => self.has_few_phases().then(|| self.transposed_by_phases(op, [a, b], bias)),
            Pass::Weight => self.groups_to_merge(a.device()).map(|count| self.weight_of_merged(op, count, [a, b])),
        };
        better.or_else(|| needs_padding.then(|| self.run_padded(op, pass, [a, b], bias)))
    }

    fn summed_directly<T: Float>(
        &self,
        op: &'static str,
        [x, weight]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let Self { batch, groups, channels, filters, image, result, taps, stride, padding, dilation, .. } = *self;
        let y = Tensor::uninit(op, x.device(), [batch, result[0], result[1], groups, filters])?;
        if y.numel() > 0 {
            let pixels = x.device().tuning().depthwise.pixels_per_lane;
            kernels::ConvNarrow {
                x,
                weight,
                bias,
                y: &y,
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
                pixels,
            }
            .launch_as(op)?;
        }
        Ok(y)
    }

    fn has_few_phases(&self) -> bool {
        self.stride[0].saturating_mul(self.stride[1]) <= MOST_PHASES
    }

    /// Each phase of the stride is a forward pass without one, on its own taps of the mirrored and transposed weight.
    fn transposed_by_phases<T: Float>(
        &self,
        op: &'static str,
        [y, weight]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let Self { batch, groups, channels, filters, image, result, stride, .. } = *self;
        let mirrored = weight.flip([2, 3])?.transposed(1, 4);
        let pixels_of = |phases: [Phase; 2]| {
            let forward = Self {
                channels: filters,
                filters: channels,
                image: result,
                result: phases.map(|phase| phase.surplus + phase.pixels),
                taps: phases.map(|phase| phase.taps),
                stride: [1; 2],
                padding: phases.map(|phase| phase.padding),
                dilation: phases.map(|phase| phase.dilation),
                ..*self
            };
            let own = |x: Tensor<T>, axis: usize| {
                let Phase { first_tap, taps, tap_step, .. } = phases[axis];
                x.sliced(op, 2 + axis, first_tap, taps, tap_step)
            };
            let weight = aligned(op, &(0..2).fold(mirrored.clone(), own))?;
            let wanted =
                |x: Tensor<T>, axis: usize| x.sliced(op, 1 + axis, phases[axis].surplus, phases[axis].pixels, 1);
            forward.summed_directly(op, [y, &weight], bias).map(|x| (0..2).fold(x, wanted))
        };
        let [rows, columns] = [0, 1].map(|axis| self.phases(axis));
        if let ([row], [column]) = (&rows[..], &columns[..]) {
            return aligned(op, &pixels_of([*row, *column])?);
        }
        let x = Tensor::uninit(op, y.device(), [batch, image[0], image[1], groups, channels])?;
        for (top, &row) in rows.iter().enumerate() {
            let lines = x.sliced(op, 1, top, row.pixels, stride[0]);
            for (left, &column) in columns.iter().enumerate() {
                lines.sliced(op, 2, left, column.pixels, stride[1]).assign(op, &pixels_of([row, column])?)?;
            }
        }
        Ok(x)
    }

    fn phases(&self, axis: usize) -> Vec<Phase> {
        let Self { image, taps, stride, padding, dilation, .. } = *self;
        let [size, taps, stride, padding, dilation] = [image, taps, stride, padding, dilation].map(|pair| pair[axis]);
        let tap_step = self.tap_step(axis);
        let phase = |first_pixel: usize| {
            // Where a mirrored tap of the phase's first pixel falls, in the result spread out by the stride.
            let place = |tap: usize| (first_pixel + padding) as isize - ((taps - 1 - tap) * dilation) as isize;
            let first_tap = (0..taps).find(|&tap| place(tap) % stride as isize == 0);
            let source = first_tap.map_or(0, |tap| place(tap) / stride as isize);
            Phase {
                pixels: (size - first_pixel).div_ceil(stride),
                first_tap: first_tap.unwrap_or(0),
                taps: first_tap.map_or(0, |first| (taps - first).div_ceil(tap_step)),
                tap_step,
                dilation: tap_step * dilation / stride,
                padding: (-source).max(0) as usize,
                surplus: source.max(0) as usize,
            }
        };
        (0..stride.min(size)).map(phase).collect()
    }

    /// The most neighbouring groups, if several, that are together still no wider than a few narrow ones.
    fn groups_to_merge(&self, device: &Device) -> Option<usize> {
        let most = 4 * device.tuning().depthwise.max_narrow_channels / self.channels.max(self.filters).max(1);
        let fills_vectors = |count: usize| ((count * self.channels) | (count * self.filters)).is_multiple_of(8);
        (2..=most).rev().find(|&count| self.groups.is_multiple_of(count) && fills_vectors(count))
    }

    /// The weight's gradient is the diagonal blocks of that of merged groups, whose tiles are fuller.
    fn weight_of_merged<T: Float>(
        &self,
        op: &'static str,
        count: usize,
        operands: [&Tensor<T>; 2],
    ) -> Result<Tensor<T>> {
        let Self { groups, channels, filters, taps, .. } = *self;
        let merged = Self { groups: groups / count, channels: count * channels, filters: count * filters, ..*self };
        let blocks = [merged.groups, count, filters, taps[0] * taps[1], count, channels];
        let diagonal = merged.run(op, Pass::Weight, operands, None)?.reshaped(op, blocks)?.diagonal(0, 1, 4)?;
        let own = diagonal.permuted(&[0, 4, 1, 2, 3]).untracked_contiguous(op)?;
        own.reshaped(op, [groups, filters, taps[0], taps[1], channels])
    }

    /// On operands that are padded to whole vectors for the GEMM.
    fn run_padded<T: Float>(
        &self,
        op: &'static str,
        pass: Pass,
        [a, b]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let padded =
            Self { channels: self.channels.next_multiple_of(8), filters: self.filters.next_multiple_of(8), ..*self };
        let pad = |x: &Tensor<T>, axis| x.zero_padded(op, axis, 8);
        let b = if pass == Pass::Weight { pad(b, 4)? } else { pad(&pad(b, 4)?, 1)? };
        let bias = bias.map(|bias| pad(bias, 1)).transpose()?;
        let y = padded.run(op, pass, [&pad(a, 4)?, &b], bias.as_ref())?.sliced(op, 4, 0, self.channels, 1);
        if pass == Pass::Weight { y.sliced(op, 1, 0, self.filters, 1) } else { y }.untracked_contiguous(op)
    }
}
