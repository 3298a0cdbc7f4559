//! Convolutions of volumes. The taps along the depth become channels of one two-dimensional implicit GEMM, which costs a
//! copy of the input, or of a transposed result, for each of them.

use super::ConvOptions;
use super::options::{Kind, MOST};
use crate::kernels::Merge;
use crate::ops::setters;
use crate::{Error, Float, Padding, Result, Tensor};

/// Settings for [`Tensor::conv3d`] and [`Tensor::conv_transpose3d`], as [depth, rows, columns]. Each means what it does
/// in [`ConvOptions`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Conv3dOptions {
    stride: [usize; 3],
    padding: [usize; 3],
    dilation: [usize; 3],
    output_padding: [usize; 3],
    pub(crate) groups: usize,
    padding_after: Option<[usize; 3]>,
    same_padding: bool,
}

impl Default for Conv3dOptions {
    fn default() -> Self {
        Self {
            stride: [1; 3],
            padding: [0; 3],
            dilation: [1; 3],
            output_padding: [0; 3],
            groups: 1,
            padding_after: None,
            same_padding: false,
        }
    }
}

impl Conv3dOptions {
    setters! {
        /// The step from one window to the next.
        stride: [usize; 3];
        /// Zeros on both sides of each axis.
        padding: [usize; 3];
        /// The step from one tap to the next.
        dilation: [usize; 3];
        /// What a transposed convolution adds at the end of each axis.
        output_padding: [usize; 3];
        /// The groups of channels and filters.
        groups: usize;
        /// Zeros after each axis, so that `padding` gives only those before it.
        padding_after: [usize; 3] => Some;
        /// Pads so that the result has the input's size.
        same_padding: bool;
    }

    /// Checks the depth's settings, and gives those of the other two axes.
    fn plane(self, Kind { op, transposed, .. }: Kind) -> Result<ConvOptions> {
        let Self { stride, padding, dilation, output_padding, groups, padding_after, same_padding } = self;
        let after = padding_after.unwrap_or_default();
        for (name, values, least) in
            [("stride", stride, 1), ("dilation", dilation, 1), ("padding", padding, 0), ("padding_after", after, 0)]
        {
            if values.iter().any(|value| !(least..=MOST).contains(value)) {
                return Err(Error::argument(op, name, format_args!("from {least} to {MOST}"), values));
            }
        }
        if output_padding[0] >= if transposed { stride[0].max(dilation[0]) } else { 1 } {
            let expected = if transposed { "less than the stride or the dilation" } else { "0" };
            return Err(Error::argument(op, "output_padding", expected, output_padding));
        }
        if same_padding && (stride != [1; 3] || padding != [0; 3]) {
            return Err(Error::argument(op, "same_padding", "used with a stride of 1 and no other padding", self));
        }
        let pair = |[_, rows, columns]: [usize; 3]| [rows, columns];
        let plane = ConvOptions::default().stride(pair(stride)).padding(pair(padding)).dilation(pair(dilation));
        let plane = plane.output_padding(pair(output_padding)).groups(groups).same_padding(same_padding);
        Ok(padding_after.map_or(plane, |after| plane.padding_after(pair(after))))
    }
}

impl<T: Float> Tensor<T> {
    /// As [`conv2d`](Self::conv2d), for [batch, channels, depth, rows, columns] and a `weight` of [filters, channels /
    /// groups, depth, rows, columns].
    pub fn conv3d<'a>(&self, weight: &Self, bias: impl Into<Option<&'a Self>>, options: Conv3dOptions) -> Result<Self> {
        const OP: &str = "conv3d";
        let kind = Kind { op: OP, backward: "conv3d backward", ..Kind::CONV2D };
        let plane = options.plane(kind)?;
        let (x, [batch, depth, rows, columns, channels]) = self.volumes(kind, weight, options.groups)?;
        let (taps, stride, dilation) = (weight.shape()[2], options.stride[0], options.dilation[0]);
        let reach = (taps - 1) * dilation;
        let [before, after] = match options.same_padding {
            true => [reach / 2, reach - reach / 2],
            false => [options.padding[0], options.padding_after.unwrap_or(options.padding)[0]],
        };
        let short =
            || Error::shape(OP, "input", format_args!("a depth with room for a window of {}", reach + 1), self.shape());
        let slices = (before + depth + after).checked_sub(reach + 1).ok_or_else(short)? / stride + 1;
        let amounts = [0, 0, 0, 0, 0, 0, before as isize, after as isize];
        let x = if before + after == 0 {
            x
        } else {
            x.pad(amounts, Padding::Constant(0.0)).map_err(|error| error.in_op(OP))?
        };

        // Within a group, a tap's channels stay together, so that the copies move whole runs.
        let x = x.reshaped(OP, [batch, x.shape()[1], rows, columns, options.groups, channels / options.groups])?;
        let shifted: Vec<_> = (0..taps).map(|tap| x.sliced(OP, 1, tap * dilation, slices, stride)).collect();
        let images = Self::concat(&shifted, -1)?.reshaped(OP, [batch * slices, rows, columns, taps * channels])?;
        let weight = weight.transposed(1, 2).flatten(1, 2)?;
        let y = images.end_to_axis(1).convolve(kind, &weight, bias.into(), plane)?.axis_to_end(1);
        self.like_volumes(OP, &y.reshaped(OP, [&[batch, slices], &y.shape()[1..]].concat())?)
    }

    /// The transpose of [`conv3d`](Self::conv3d), for a `weight` of [channels, filters / groups, depth, rows, columns].
    pub fn conv_transpose3d<'a>(
        &self,
        weight: &Self,
        bias: impl Into<Option<&'a Self>>,
        options: Conv3dOptions,
    ) -> Result<Self> {
        const OP: &str = "conv_transpose3d";
        let kind = Kind { op: OP, backward: "conv_transpose3d backward", ..Kind::TRANSPOSE2D };
        let (plane, bias) = (options.plane(kind)?, bias.into());
        let (x, [batch, depth, ..]) = self.volumes(kind, weight, options.groups)?;
        let (filters, taps) = (weight.shape()[1] * options.groups, weight.shape()[2]);
        if let Some(bias) = bias {
            bias.expect_shape(OP, "bias", [filters])?;
            bias.expect_device(OP, "bias", self.device())?;
        }
        let (stride, dilation, cut) = (options.stride[0], options.dilation[0], options.padding[0]);
        let spread = (depth - 1) * stride + (taps - 1) * dilation + 1 + options.output_padding[0];
        Error::within(OP, spread, MOST, "elements on a padded axis")?;
        if spread <= 2 * cut {
            return Err(Error::shape(
                OP,
                "input",
                format_args!("a depth with room for a padding of {cut}"),
                self.shape(),
            ));
        }

        let y = x.flatten(0, 1)?.end_to_axis(1).convolve(kind, &weight.flatten(1, 2)?, None, plane)?.axis_to_end(1);
        let (rows, columns) = (y.shape()[1], y.shape()[2]);
        let parts = y
            .reshaped(OP, [batch, depth, rows, columns, filters, taps])?
            .permuted(&[1, 5, 0, 2, 3, 4])
            .flatten(0, 1)?;
        let places: Vec<u32> = (0..depth * taps).map(|at| (at / taps * stride + at % taps * dilation) as u32).collect();
        let places = Tensor::from_slice(self.device(), &places, [places.len()])?;
        let zero = Self::filled(OP, self.device(), &[], T::default())?;
        let start = bias.unwrap_or(&zero).expand([spread, batch, rows, columns, filters])?;
        let y = start.merged_along(OP, 0, &places, &parts, Merge::Sum, true)?;
        self.like_volumes(OP, &y.sliced(OP, 0, cut, spread - 2 * cut, 1).transposed(0, 1))
    }

    /// This input as [batch, depth, rows, columns, channels], once it fits `weight`.
    fn volumes(&self, Kind { op, transposed, .. }: Kind, weight: &Self, groups: usize) -> Result<(Self, [usize; 5])> {
        if groups == 0 {
            return Err(Error::argument(op, "groups", "at least 1", 0));
        }
        if weight.rank() != 5 || weight.numel() == 0 || !weight.shape()[0].is_multiple_of(groups) {
            let expected = format_args!("5 axes, none empty, the first a multiple of {groups}");
            return Err(Error::shape(op, "weight", expected, weight.shape()));
        }
        let channels = if transposed { weight.shape()[0] } else { weight.shape()[1] * groups };
        let x = if self.rank() == 4 { self.unsqueeze(0)? } else { self.clone() };
        match *x.shape() {
            [batch, own, depth @ (1..), rows, columns] if own == channels => {
                Ok((x.axis_to_end(1), [batch, depth, rows, columns, channels]))
            }
            _ => Err(Error::shape(
                op,
                "input",
                format_args!("a batch, {channels} channels and 3 more axes"),
                self.shape(),
            )),
        }
    }

    /// Undoes [`Self::volumes`] for the result `y`.
    fn like_volumes(&self, op: &'static str, y: &Self) -> Result<Self> {
        let y = y.end_to_axis(1);
        y.reshaped(op, &y.shape()[5 - self.rank()..])
    }
}
