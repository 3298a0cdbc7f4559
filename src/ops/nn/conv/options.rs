//! A convolution's settings, and the check of its arguments.

use super::passes::Geometry;
use crate::ops::nn::per_axis::Sealed;
use crate::ops::setters;
use crate::{Error, Float, Padding, PerAxis, Result, Tensor};

/// Settings for [`Tensor::conv2d`] and its kin. One number serves both axes, and a pair is for rows and columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ConvOptions {
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    output_padding: [usize; 2],
    pub(crate) groups: usize,
    padding_after: Option<[usize; 2]>,
    same_padding: bool,
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self {
            stride: [1; 2],
            padding: [0; 2],
            dilation: [1; 2],
            output_padding: [0; 2],
            groups: 1,
            padding_after: None,
            same_padding: false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Kind {
    pub op: &'static str,
    pub backward: &'static str,
    pub axes: usize,
    pub transposed: bool,
}

impl Kind {
    pub const CONV1D: Self = Self { op: "conv1d", backward: "conv1d backward", axes: 1, transposed: false };
    pub const CONV2D: Self = Self { op: "conv2d", backward: "conv2d backward", axes: 2, transposed: false };
    pub const TRANSPOSE1D: Self =
        Self { op: "conv_transpose1d", backward: "conv_transpose1d backward", axes: 1, transposed: true };
    pub const TRANSPOSE2D: Self =
        Self { op: "conv_transpose2d", backward: "conv_transpose2d backward", axes: 2, transposed: true };
}

/// Kernels find places in 32 bits, and let those before the edge wrap.
pub(super) const MOST: usize = (1 << 30) - 1;

fn some_pair(value: impl PerAxis) -> Option<[usize; 2]> {
    Some(value.pair())
}

impl ConvOptions {
    setters! {
        /// The step from one window to the next. The default is 1.
        stride: impl PerAxis => Sealed::pair;
        /// Zeros on both sides of each axis. A transposed convolution cuts as many off its result.
        padding: impl PerAxis => Sealed::pair;
        /// The step from one tap to the next. The default is 1.
        dilation: impl PerAxis => Sealed::pair;
        /// What a transposed convolution adds at the end of each axis: less than the stride or the dilation.
        output_padding: impl PerAxis => Sealed::pair;
        /// Each of so many groups of filters sees only its own group of channels. The default is 1.
        groups: usize;
        /// Zeros after each axis, so that `padding` gives only those before it. Not for a transposed convolution.
        padding_after: impl PerAxis => some_pair;
        /// Pads so that the result has the input's size, with the odd zero at the end. It takes a stride of 1 and no
        /// other padding, and is not for a transposed convolution.
        same_padding: bool;
    }

    /// The input with what one side is padded more than the other, and the settings for the rest.
    pub(super) fn evened<T: Float>(self, kind: Kind, x: &Tensor<T>, weight: &Tensor<T>) -> Result<(Tensor<T>, Self)> {
        let Kind { op, axes, transposed, .. } = kind;
        // `geometry` reports bad ranks.
        if self.padding_after.is_none() && !self.same_padding || weight.rank() != axes + 2 || x.rank() <= axes {
            return Ok((x.clone(), self));
        }
        if transposed {
            let name = if self.same_padding { "same_padding" } else { "padding_after" };
            return Err(Error::argument(op, name, "left out for a transposed convolution", self));
        }
        if self.same_padding && (self.stride != [1; 2] || self.padding != [0; 2] || self.padding_after.is_some()) {
            return Err(Error::argument(op, "same_padding", "used with a stride of 1 and no other padding", self));
        }
        let Self { padding: mut before, dilation, .. } = self.on_axes(kind)?;
        let mut after = Self { padding: self.padding_after.unwrap_or_default(), ..self }.on_axes(kind)?.padding;
        for axis in (2 - axes..2).filter(|_| self.same_padding) {
            let reach = weight.shape()[axes + axis].saturating_sub(1) * dilation[axis];
            (before[axis], after[axis]) = (reach / 2, reach - reach / 2);
        }
        let even = [0, 1].map(|axis| before[axis].min(after[axis]));
        let rest =
            [before[1] - even[1], after[1] - even[1], before[0] - even[0], after[0] - even[0]].map(|n| n as isize);
        let padded = || x.pad(&rest[..2 * axes], Padding::Constant(0.0)).map_err(|error| error.in_op(op));
        let x = if rest == [0; 4] { x.clone() } else { padded()? };
        Ok((x, Self { padding: if axes == 1 { [even[1]; 2] } else { even }, ..self }))
    }

    /// A sequence is an image of one row.
    fn on_axes(self, Kind { op, axes, transposed, .. }: Kind) -> Result<Self> {
        let checked = |name, pair: [usize; 2], least: usize| match pair {
            _ if pair.iter().any(|value| !(least..=MOST).contains(value)) => {
                Err(Error::argument(op, name, format_args!("from {least} to {MOST}"), pair))
            }
            [first, second] if axes == 1 && first != second => Err(Error::argument(op, name, "one number", pair)),
            _ => Ok(if axes == 1 { [least, pair[1]] } else { pair }),
        };
        let (stride, dilation) = (checked("stride", self.stride, 1)?, checked("dilation", self.dilation, 1)?);
        let output_padding = checked("output_padding", self.output_padding, 0)?;
        if (0..2).any(|i| output_padding[i] >= if transposed { stride[i].max(dilation[i]) } else { 1 }) {
            let expected = if transposed { "less than the stride or the dilation" } else { "0" };
            return Err(Error::argument(op, "output_padding", expected, self.output_padding));
        }
        if self.groups == 0 {
            return Err(Error::argument(op, "groups", "at least 1", 0));
        }
        Ok(Self { stride, padding: checked("padding", self.padding, 0)?, dilation, output_padding, ..self })
    }

    pub(super) fn geometry<T: Float>(
        self,
        kind: Kind,
        x: &Tensor<T>,
        weight: &Tensor<T>,
        bias: Option<&Tensor<T>>,
    ) -> Result<Geometry> {
        let Kind { op, axes, transposed, .. } = kind;
        let Self { stride, padding, dilation, output_padding, groups, .. } = self.on_axes(kind)?;
        weight.expect_device(op, "weight", x.device())?;
        if weight.rank() != axes + 2 || weight.numel() == 0 || !weight.shape()[0].is_multiple_of(groups) {
            let expected = format_args!("{} axes, none empty, the first a multiple of {groups}", axes + 2);
            return Err(Error::shape(op, "weight", expected, weight.shape()));
        }
        let (filters, channels) = (weight.shape()[0] / groups, weight.shape()[1]);
        let (inputs, outputs) = if transposed { (filters, channels) } else { (channels, filters) };
        let batch = match x.shape()[..x.rank().saturating_sub(axes)] {
            [own] if own == groups * inputs => 1,
            [batch, own] if own == groups * inputs => batch,
            _ => {
                let expected = format_args!("a batch, {} channels and {axes} more axes", groups * inputs);
                return Err(Error::shape(op, "input", expected, x.shape()));
            }
        };
        if let Some(bias) = bias {
            bias.expect_shape(op, "bias", [groups * outputs])?;
            bias.expect_device(op, "bias", x.device())?;
        }

        let plane = |x: &Tensor<T>| [if axes == 2 { x.shape()[x.rank() - 2] } else { 1 }, x.shape()[x.rank() - 1]];
        let from = plane(x);
        let taps = plane(weight);
        let mut to = [0; 2];
        for i in 0..2 {
            let window = (taps[i] - 1) * dilation[i] + 1;
            let border = 2 * padding[i];
            let spread = from[i].saturating_sub(1) * stride[i] + window + output_padding[i];
            let padded = if transposed { spread } else { from[i] + border };
            Error::within(op, padded, MOST, "elements on a padded axis")?;
            if from[i] == 0 || padded < if transposed { border + 1 } else { window } {
                let expected = format_args!("room for a window of {window} with a padding of {}", padding[i]);
                return Err(Error::shape(op, "input", expected, x.shape()));
            }
            to[i] = if transposed { padded - border } else { (padded - window) / stride[i] + 1 };
        }
        let (image, result) = if transposed { (to, from) } else { (from, to) };
        Ok(Geometry {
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
            depthwise: false,
        })
    }
}
