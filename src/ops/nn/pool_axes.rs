//! Pooling of sequences and of volumes, by that of images. A maximum or a mean over a box is separable.

use super::Pool2dOptions;
use crate::ops::setters;
use crate::{Error, Float, Result, Tensor};

/// The settings of [`Tensor::max_pool1d`] and [`Tensor::avg_pool1d`].
pub type Pool1dOptions = PoolOptions<1>;
/// The settings of [`Tensor::max_pool3d`] and [`Tensor::avg_pool3d`], as [depth, height, width].
pub type Pool3dOptions = PoolOptions<3>;

/// As [`Pool2dOptions`], for `N` axes.
#[derive(Debug, Clone, Copy)]
pub struct PoolOptions<const N: usize> {
    stride: Option<[usize; N]>,
    padding: [usize; N],
    dilation: [usize; N],
    ceil_mode: bool,
    count_include_pad: bool,
}

impl<const N: usize> Default for PoolOptions<N> {
    fn default() -> Self {
        Self { stride: None, padding: [0; N], dilation: [1; N], ceil_mode: false, count_include_pad: true }
    }
}

impl<const N: usize> PoolOptions<N> {
    setters! {
        /// The step between windows. It starts as their size.
        stride: [usize; N] => Some;
        /// The elements added on each side, up to half a window.
        padding: [usize; N];
        /// The step between the elements of a window. Only a maximum takes more than 1.
        dilation: [usize; N];
        /// Whether a last window that passes the edge is kept.
        ceil_mode: bool;
        /// Whether an average counts the padding's zeros. It starts as true.
        count_include_pad: bool;
    }

    /// The window and the settings of images whose rows and columns are these axes, or are not pooled.
    fn plane(&self, size: [usize; N], axes: [Option<usize>; 2]) -> ([usize; 2], Pool2dOptions) {
        let pair = |values: [usize; N], neutral| axes.map(|axis| axis.map_or(neutral, |axis| values[axis]));
        let options = Pool2dOptions::default().stride(pair(self.stride.unwrap_or(size), 1));
        let options = options.padding(pair(self.padding, 0)).dilation(pair(self.dilation, 1));
        (pair(size, 1), options.ceil_mode(self.ceil_mode).count_include_pad(self.count_include_pad))
    }
}

type Pool<T> = fn(&Tensor<T>, [usize; 2], Pool2dOptions) -> Result<Tensor<T>>;

impl<T: Float> Tensor<T> {
    /// As [`max_pool2d`](Self::max_pool2d), for [N, C, L] or [C, L].
    pub fn max_pool1d(&self, size: usize, options: Pool1dOptions) -> Result<Self> {
        self.pooled_sequence("max_pool1d", Self::max_pool2d, size, options)
    }

    /// As [`avg_pool2d`](Self::avg_pool2d), for [N, C, L] or [C, L].
    pub fn avg_pool1d(&self, size: usize, options: Pool1dOptions) -> Result<Self> {
        self.pooled_sequence("avg_pool1d", Self::avg_pool2d, size, options)
    }

    /// As [`max_pool2d`](Self::max_pool2d), for [N, C, D, H, W] or [C, D, H, W].
    pub fn max_pool3d(&self, size: [usize; 3], options: Pool3dOptions) -> Result<Self> {
        self.pooled_volume("max_pool3d", Self::max_pool2d, size, options)
    }

    /// As [`avg_pool2d`](Self::avg_pool2d), for [N, C, D, H, W] or [C, D, H, W].
    pub fn avg_pool3d(&self, size: [usize; 3], options: Pool3dOptions) -> Result<Self> {
        self.pooled_volume("avg_pool3d", Self::avg_pool2d, size, options)
    }

    fn pooled_sequence(&self, op: &'static str, pool: Pool<T>, size: usize, options: Pool1dOptions) -> Result<Self> {
        if !matches!(self.shape(), [_, len] | [_, _, len] if *len > 0) {
            return Err(Error::shape(op, "input", "2 or 3 axes, with a length above 0", self.shape()));
        }
        let (size, options) = options.plane([size], [None, Some(0)]);
        pool(&self.unsqueeze(-2)?, size, options).map_err(|error| error.in_op(op))?.squeeze(-2)
    }

    /// Each slice first, so that the first of a tie is the first in row-major order.
    fn pooled_volume(&self, op: &'static str, pool: Pool<T>, size: [usize; 3], options: Pool3dOptions) -> Result<Self> {
        let (batch @ ([] | [_]), &[channels, depth @ (1..), height @ (1..), width @ (1..)]) =
            self.shape().split_at(self.rank().saturating_sub(4))
        else {
            return Err(Error::shape(
                op,
                "input",
                "4 or 5 axes, with a depth, a height and a width above 0",
                self.shape(),
            ));
        };
        let count = batch.iter().product::<usize>();
        let pass = |x: Self, shape: [usize; 4], axes| {
            let (size, options) = options.plane(size, axes);
            Ok::<_, Error>(
                pool(&x.reshaped(op, shape)?.end_to_axis(1), size, options)
                    .map_err(|error| error.in_op(op))?
                    .axis_to_end(1),
            )
        };
        let y = pass(self.axis_to_end(batch.len()), [count * depth, height, width, channels], [Some(1), Some(2)])?;
        let (height, width) = (y.shape()[1], y.shape()[2]);
        let y = pass(y, [count, depth, height * width, channels], [Some(0), None])?;
        Ok(y.reshaped(op, [batch, &[y.shape()[1], height, width, channels]].concat())?.end_to_axis(batch.len()))
    }
}
