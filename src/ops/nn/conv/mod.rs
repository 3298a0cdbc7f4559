//! Convolutions. They run on channels-last memory, with each group's channels padded to whole vectors.

mod few_outputs;
mod narrow;
mod options;
mod passes;
mod volume;

pub use options::ConvOptions;
use options::Kind;
use passes::{Geometry, Pass, aligned};
pub use volume::Conv3dOptions;

use crate::ops::tensor::matmul::has_matrices;
use crate::{Float, Result, Tensor};

impl<T: Float> Tensor<T> {
    /// The cross-correlation of [batch, channels, rows, columns] with a `weight` of [filters, channels / groups, rows,
    /// columns], as PyTorch's `conv2d`. The batch may be left out, and `bias` is a tensor or `None`.
    ///
    /// The result lies channels-last in memory. Such an input, like `nhwc.permute([0, 3, 1, 2])`, is read in place,
    /// and any other is copied first.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if the shapes do not fit or the window is larger than the padded input,
    /// and [`Error::Argument`](crate::Error::Argument) for a stride, a dilation or groups of 0.
    pub fn conv2d<'a>(&self, weight: &Self, bias: impl Into<Option<&'a Self>>, options: ConvOptions) -> Result<Self> {
        self.convolve(Kind::CONV2D, weight, bias.into(), options)
    }

    /// As [`conv2d`](Self::conv2d), for [batch, channels, length] and a `weight` of [filters, channels / groups, taps].
    pub fn conv1d<'a>(&self, weight: &Self, bias: impl Into<Option<&'a Self>>, options: ConvOptions) -> Result<Self> {
        self.convolve(Kind::CONV1D, weight, bias.into(), options)
    }

    /// The transpose of [`conv2d`](Self::conv2d), for a `weight` of [channels, filters / groups, rows, columns].
    pub fn conv_transpose2d<'a>(
        &self,
        weight: &Self,
        bias: impl Into<Option<&'a Self>>,
        options: ConvOptions,
    ) -> Result<Self> {
        self.convolve(Kind::TRANSPOSE2D, weight, bias.into(), options)
    }

    /// The transpose of [`conv1d`](Self::conv1d), for a `weight` of [channels, filters / groups, taps].
    pub fn conv_transpose1d<'a>(
        &self,
        weight: &Self,
        bias: impl Into<Option<&'a Self>>,
        options: ConvOptions,
    ) -> Result<Self> {
        self.convolve(Kind::TRANSPOSE1D, weight, bias.into(), options)
    }

    /// Views and padding around the core are on the tape, so they bring their own gradients.
    fn convolve(&self, kind: Kind, weight: &Self, bias: Option<&Self>, options: ConvOptions) -> Result<Self> {
        let Kind { op, axes, transposed, .. } = kind;
        let (x, options) = options.evened(kind, self, weight)?;
        let geometry = options.geometry(kind, &x, weight, bias)?;
        let Geometry { batch, groups, channels, filters, image, result, taps, .. } = geometry;
        let ((from, inputs), (to, outputs)) = match transposed {
            false => ((image, channels), (result, filters)),
            true => ((result, filters), (image, channels)),
        };
        let x = x.reshaped(op, [batch, groups, inputs, from[0], from[1]])?.permuted(&[0, 3, 4, 1, 2]);
        let weight = weight.reshaped(op, [groups, filters, channels, taps[0], taps[1]])?.permuted(&[0, 1, 3, 4, 2]);

        let y = if channels == 1 && (filters == 1 || !transposed && groups > 1) {
            // Each filter gets its own copy of its channel.
            let all = groups * filters;
            let x = x.expand([batch, from[0], from[1], groups, filters])?;
            let x = x.reshaped(op, [batch, from[0], from[1], 1, all])?;
            let weight = weight.reshaped(op, [1, all, taps[0], taps[1], 1])?.transposed(1, 4);
            let geometry = Geometry { groups: 1, channels: all, filters: all, depthwise: true, ..geometry };
            x.convolve_packed(kind, geometry, &weight, bias)?
        } else {
            let vector = if has_matrices::<T>(self.device()) && !geometry.is_narrow(self.device()) { 8 } else { 4 };
            let pad = |x: Self, axis| {
                if usize::is_multiple_of(x.shape()[axis], vector) { Ok(x) } else { x.zero_padded(op, axis, vector) }
            };
            let bias = bias.map(|bias| pad(bias.reshaped(op, [groups, outputs])?, 1)).transpose()?;
            let [channels, filters] = [channels, filters].map(|count| count.next_multiple_of(vector));
            let geometry = Geometry { channels, filters, ..geometry };
            let weight = pad(pad(weight, 4)?, 1)?;
            pad(x, 4)?.convolve_packed(kind, geometry, &weight, bias.as_ref())?.sliced(op, 4, 0, outputs, 1)
        };
        let y = y.reshaped(op, [batch, to[0], to[1], groups * outputs])?.permuted(&[0, 3, 1, 2]);
        let shape = [&[batch, groups * outputs][..], &to[2 - axes..]].concat();
        y.reshaped(op, &shape[shape.len() - self.rank()..])
    }

    fn convolve_packed(&self, kind: Kind, geometry: Geometry, weight: &Self, bias: Option<&Self>) -> Result<Self> {
        let pass = if kind.transposed { Pass::Transposed } else { Pass::Forward };
        self.convolution_pass(kind, geometry, pass, weight, bias)
    }

    /// One pass on the tape. Its gradients are the other two, so they have any order.
    fn convolution_pass(
        &self,
        kind: Kind,
        geometry: Geometry,
        pass: Pass,
        other: &Self,
        bias: Option<&Self>,
    ) -> Result<Self> {
        let Kind { op, backward, .. } = kind;
        let operands = [aligned(op, self)?, aligned(op, other)?];
        let y =
            geometry.run(op, pass, operands.each_ref(), bias.map(|bias| aligned(op, bias)).transpose()?.as_ref())?;

        let saved = operands.each_ref().map(Self::save);
        let bias_shape = bias.map_or(Vec::new(), |bias| bias.shape().to_vec());
        Ok(y.with_higher_gradient(op, [Some(self), Some(other), bias], move |dy, needs, tape| {
            let (a, b) = (&tape.input(0, saved[0].get(op)?), &tape.input(1, saved[1].get(op)?));
            let dy = &if tape.records() { dy.contiguous()? } else { aligned(backward, &dy)? };
            let [da, db] = match pass {
                Pass::Forward => [(Pass::Transposed, dy, b), (Pass::Weight, dy, a)],
                Pass::Transposed => [(Pass::Forward, dy, b), (Pass::Weight, a, dy)],
                Pass::Weight => [(Pass::Forward, b, dy), (Pass::Transposed, a, dy)],
            };
            let run = |(pass, a, b): (Pass, &Self, &Self)| {
                a.convolution_pass(Kind { op: backward, ..kind }, geometry, pass, b, None)
            };
            Ok([
                needs[0].then(|| run(da)).transpose()?,
                needs[1].then(|| run(db)).transpose()?,
                needs[2].then(|| dy.sum_to(backward, &dy.shape()[3..])?.reshaped(backward, &bias_shape)).transpose()?,
            ])
        }))
    }
}
