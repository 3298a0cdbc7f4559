//! Convolutions whose groups have so few channels and filters that a GEMM's tiles would be nearly empty.

use super::passes::{Geometry, Pass};
use crate::ops::tensor::matmul::has_matrices;
use crate::{Device, Float, Result, Tensor, kernels};

/// Keeps a lane of the narrow kernel far below old lavapipe's cap on loop trips.
const MOST_TAPS: usize = 256;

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
            Pass::Transposed => self.mirrored().map(|mirrored| {
                let weight = b.flip([2, 3])?.transposed(1, 4).untracked_contiguous(op)?;
                mirrored.summed_directly(op, [a, &weight], bias)
            }),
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

    /// Without a stride, the transposed pass is this forward one, on a weight that is mirrored and transposed.
    fn mirrored(&self) -> Option<Self> {
        let Self { channels, filters, image, result, taps, padding, dilation, .. } = *self;
        let rest = |axis: usize| ((taps[axis] - 1) * dilation[axis]).checked_sub(padding[axis]);
        let padding = [rest(0)?, rest(1)?];
        let mirrored = Self { channels: filters, filters: channels, image: result, result: image, padding, ..*self };
        (self.stride == [1, 1]).then_some(mirrored)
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
