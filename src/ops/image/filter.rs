//! Filters over the window around each pixel. Windows have odd sides, and each channel is filtered on its own.
//!
//! Reference: OpenCV.

use super::batch::{Batch, Border};
use crate::kernels::{self, Neighbours};
use crate::{Error, PerItem, Result, Tensor};

/// The longest sides whose tiles fit 16 KiB of shared memory: of a separable window, any other, and a bilateral one.
pub const MAX_SEPARABLE: usize = 255;
pub const MAX_WINDOW: usize = 31;
const MAX_BILATERAL: usize = 21;

/// The cross-correlation with a `kernel` of [height, width] or [batch, height, width], as `cv::filter2D`.
///
/// Its sides are odd and at most 31.
pub fn convolve(images: &Tensor<f32>, kernel: &Tensor<f32>, border: Border) -> Result<Tensor<f32>> {
    let images = Batch::new("convolve", images)?;
    let (kernel, size) = images.kernel("kernel", kernel, MAX_WINDOW)?;
    images.window(Neighbours::Sum, size, [Some(&kernel), None], border)
}

/// As [`convolve`], with one kernel along the rows and one down the columns, each a vector or [batch, taps].
///
/// Their lengths are odd and at most 255.
pub fn separable_convolve(
    images: &Tensor<f32>,
    horizontal: &Tensor<f32>,
    vertical: &Tensor<f32>,
    border: Border,
) -> Result<Tensor<f32>> {
    let images = Batch::new("separable_convolve", images)?;
    let (horizontal, [width]) = images.kernel("horizontal", horizontal, MAX_SEPARABLE)?;
    let (vertical, [height]) = images.kernel("vertical", vertical, MAX_SEPARABLE)?;
    images.separable(Neighbours::Sum, [height, width], Some([&vertical, &horizontal]), border)
}

/// The mean of each window of `size`, whose sides are odd and at most 255.
pub fn box_blur(images: &Tensor<f32>, size: [usize; 2], border: Border) -> Result<Tensor<f32>> {
    Batch::new("box_blur", images)?.box_blur(size, border)
}

/// A Gaussian blur over windows of `size`, whose sides are odd and at most 255.
///
/// A `sigma` of 0, or less in a tensor, follows from each side as in OpenCV.
pub fn gaussian_blur(
    images: &Tensor<f32>,
    size: [usize; 2],
    sigma: impl PerItem<f32>,
    border: Border,
) -> Result<Tensor<f32>> {
    Batch::new("gaussian_blur", images)?.gaussian_blur(size, sigma, border)
}

/// The median of each `size` × `size` window, with the edges replicated. `size` is odd and at most 31.
pub fn median_blur(images: &Tensor<f32>, size: usize) -> Result<Tensor<f32>> {
    let images = Batch::new("median_blur", images)?;
    images.expect_odd("size", &[size], MAX_WINDOW)?;
    images.window(Neighbours::Median, [size; 2], [None; 2], Border::Replicate)
}

/// Blurs grey or three-channel images but keeps their edges: a neighbour counts by a Gaussian of its distance, times
/// one of its channels' summed differences.
///
/// The window is a disc whose `diameter` is odd and from 3 to 21. The weights are exact, where OpenCV interpolates a
/// table. In a tensor, a sigma that is not above 0 counts as 1.
pub fn bilateral_filter(
    images: &Tensor<f32>,
    diameter: usize,
    sigma_color: impl PerItem<f32>,
    sigma_space: impl PerItem<f32>,
    border: Border,
) -> Result<Tensor<f32>> {
    let images = Batch::with_channels("bilateral_filter", images, &[1, 3])?;
    let (items, positive) = (images.items(), |sigma: f32| sigma > 0.0);
    items.expect(diameter >= 3, "diameter", "at least 3", diameter)?;
    images.expect_odd("diameter", &[diameter], MAX_BILATERAL)?;
    let color = items.setting("sigma_color", sigma_color, "above 0", positive)?;
    let space = items.setting("sigma_space", sigma_space, "above 0", positive)?;
    images.window(Neighbours::Bilateral, [diameter; 2], [Some(&color), Some(&space)], border)
}

impl Batch {
    pub(super) fn expect_odd(&self, name: &'static str, sides: &[usize], most: usize) -> Result<()> {
        let valid = odd_up_to(sides, most);
        let expected = format_args!("odd and at most {most}");
        match sides {
            [side] => self.items().expect(valid, name, expected, side),
            _ => self.items().expect(valid, name, expected, sides),
        }
    }

    /// A caller's kernel of `N` axes, or one for each image, and its sides.
    fn kernel<const N: usize>(
        &self,
        name: &'static str,
        kernel: &Tensor<f32>,
        most: usize,
    ) -> Result<(Tensor<f32>, [usize; N])> {
        match kernel.shape().split_last_chunk() {
            Some((rest, size)) if odd_up_to(size, most) && (matches!(rest, [] | [1]) || rest == [self.batch]) => {
                Ok((self.items().operand(name, kernel)?, *size))
            }
            _ => {
                let sides = ["a length that is", "two sides that are"][N - 1];
                let batch = self.batch;
                let expected = format_args!("{sides} odd and at most {most}, perhaps after a batch of {batch}");
                Err(Error::shape(self.op, name, expected, kernel.shape()))
            }
        }
    }

    pub(super) fn box_blur(&self, size: [usize; 2], border: Border) -> Result<Tensor<f32>> {
        self.expect_odd("size", &size, MAX_SEPARABLE)?;
        let even = |taps: usize| self.upload(&vec![1.0 / taps as f32; taps]);
        self.separable(Neighbours::Sum, size, Some([&even(size[0])?, &even(size[1])?]), border)
    }

    pub(super) fn gaussian_blur(
        &self,
        size: [usize; 2],
        sigma: impl PerItem<f32>,
        border: Border,
    ) -> Result<Tensor<f32>> {
        self.expect_odd("size", &size, MAX_SEPARABLE)?;
        let sigmas = &self.items().not_negative("sigma", sigma)?;
        let weights = |taps| {
            let count = sigmas.numel();
            let op = self.op;
            let weights = Tensor::uninit(op, sigmas.device(), [count, taps])?;
            kernels::ImageGaussian { sigmas, weights: &weights, count, taps }.launch_as(op).map(|()| weights)
        };
        let vertical = weights(size[0])?;
        let horizontal = if size[0] == size[1] { vertical.clone() } else { weights(size[1])? };
        self.separable(Neighbours::Sum, size, Some([&vertical, &horizontal]), border)
    }

    /// `weights` are the vertical and the horizontal ones of a sum.
    pub(super) fn separable(
        &self,
        neighbours: Neighbours,
        size: [usize; 2],
        weights: Option<[&Tensor<f32>; 2]>,
        border: Border,
    ) -> Result<Tensor<f32>> {
        let &Self { op, ref x, channels, height, width, .. } = self;
        let (border, fill) = border.code();
        let y = x.uninit_like(op)?;
        let [reach_y, reach_x] = size.map(|side| side / 2);
        kernels::ImageSeparable {
            x,
            vertical: weights.map(|weights| weights[0]),
            horizontal: weights.map(|weights| weights[1]),
            y: &y,
            planes: self.planes(),
            channels,
            height,
            width,
            border,
            fill,
            lens: weights.map_or([0; 2], |weights| weights.map(Tensor::numel)),
            neighbours,
            reach_y,
            reach_x,
            // A tile is wide enough that its two margins take at most half of it.
            quads: reach_x.next_power_of_two().max(32),
        }
        .launch_as(op)?;
        Ok(y)
    }

    pub(super) fn window(
        &self,
        neighbours: Neighbours,
        size: [usize; 2],
        [weights, sigmas]: [Option<&Tensor<f32>>; 2],
        border: Border,
    ) -> Result<Tensor<f32>> {
        let &Self { op, ref x, channels, height, width, .. } = self;
        let (border, fill) = border.code();
        // The planes that a lane takes at once, its pixels, and the cost of a tap.
        let (joint, rows, cost) = match neighbours {
            Neighbours::Bilateral => (channels, 1, 16),
            Neighbours::Median if size[0] > 5 => (1, 1, 128),
            Neighbours::Median => (1, 2, 16),
            _ => (1, 4, 2),
        };
        let y = x.uninit_like(op)?;
        kernels::ImageWindow {
            x,
            weights,
            sigmas,
            y: &y,
            planes: self.planes(),
            channels,
            height,
            width,
            border,
            fill,
            weights_len: weights.map_or(0, Tensor::numel),
            sigmas_len: sigmas.map_or(0, Tensor::numel),
            cost,
            neighbours,
            reach_y: size[0] / 2,
            reach_x: size[1] / 2,
            joint,
            rows,
        }
        .launch_as(op)?;
        Ok(y)
    }
}

fn odd_up_to(sides: &[usize], most: usize) -> bool {
    sides.iter().all(|&side| side % 2 == 1 && side <= most)
}
