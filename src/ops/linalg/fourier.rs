//! Fourier transforms of any length, and their gradients.
//!
//! A complex number is a last axis of 2, which `axis` does not count. Inverse transforms divide by the length.

use super::fft::{FORWARD, INVERSE};
use crate::tensor::Direction;
use crate::{Error, Padding, Result, Tensor, UnfoldOptions, kernels};

/// So that the kernel's phases fit in 32 bits, after Bluestein's padding too.
const MAX_LEN: usize = 1 << 26;
/// The axis, and its length.
fn transformed_axis(op: &'static str, shape: &[usize], axis: isize) -> Result<(usize, usize)> {
    let axis = crate::tensor::axis(op, axis, shape.len())?;
    if shape[axis] == 0 {
        return Err(Error::shape(op, "input", format_args!("elements on axis {axis}"), shape));
    }
    Error::within(op, shape[axis], MAX_LEN, "elements in a transform").map(|()| (axis, shape[axis]))
}

impl Tensor<f32> {
    /// The discrete Fourier transform of these complex numbers along `axis`: `torch.fft.fft`.
    pub fn cfft(&self, axis: isize) -> Result<Self> {
        self.along_complex("cfft", axis, |x, _| x.transformed("cfft", FORWARD))
    }

    /// Undoes [`cfft`](Self::cfft): `torch.fft.ifft`.
    pub fn icfft(&self, axis: isize) -> Result<Self> {
        self.along_complex("icfft", axis, |x, len| x.transformed("icfft", INVERSE)?.div(len as f64))
    }

    /// The first n / 2 + 1 complex bins of the transform of the n real numbers along `axis`.
    pub fn rfft(&self, axis: isize) -> Result<Self> {
        const OP: &str = "rfft";
        let (axis, len) = transformed_axis(OP, self.shape(), axis)?;
        let map = move |x: &Self, direction| match direction {
            Direction::Forward => x.untracked_real_dft(OP),
            Direction::Adjoint => {
                let bins = x.detach().pad([0, 0, 0, (len - len / 2 - 1) as isize], Padding::Constant(0.0))?;
                bins.untracked_dft(OP, INVERSE)?.select(-1, 0)
            }
        };
        let last = self.rank() - 1;
        let x = self.transposed(axis, last);
        Ok(map(&x, Direction::Forward)?.with_linear_gradient(OP, &x, map).transposed(axis, last))
    }

    /// Undoes [`rfft`](Self::rfft), giving `len` real numbers along `axis`. Missing bins are zero, and others are left out.
    pub fn irfft(&self, len: usize, axis: isize) -> Result<Self> {
        self.real_inverse("irfft", len, axis)
    }

    /// The signals whose frames have these [bins, frames, 2] or [batch, bins, frames, 2] spectra, by weighted overlap-add:
    /// `torch.istft`. A frame is as long as `window`. If `center`, half a frame of padding comes off each end.
    ///
    /// # Errors
    /// Windows that leave a sample uncovered give [`Error::Argument`] when the result is read.
    pub fn istft(&self, window: &Self, hop: usize, center: bool) -> Result<Self> {
        const OP: &str = "istft";
        let size = window.numel();
        window.expect_shape(OP, "window", [size.max(1)])?;
        window.expect_device(OP, "window", self.device())?;
        let frames = match *self.shape() {
            [bins, frames, 2] | [_, bins, frames, 2] if bins == size / 2 + 1 && frames > 0 => frames,
            _ => {
                return Err(Error::shape(
                    OP,
                    "input",
                    format_args!("shape [batch, {}, frames, 2]", size / 2 + 1),
                    self.shape(),
                ));
            }
        };
        if !(1..=size).contains(&hop) {
            return Err(Error::argument(OP, "hop", format_args!("from 1 to {size}"), hop));
        }
        let (len, cut) = (size + hop * (frames - 1), if center { size / 2 } else { 0 });
        let overlapped = |frames: Self| {
            frames.fold([1, len], [1, size], UnfoldOptions::default().stride([1, hop]))?.flatten(-3, -1)?.narrow(
                -1,
                cut,
                len - 2 * cut,
            )
        };
        let window = window.unsqueeze(1)?;
        let envelope = overlapped(window.square()?.expand([size, frames])?)?;
        let (sums, y) = (overlapped(self.real_inverse(OP, size, -2)?.mul(window)?)?, envelope.uninit_like(OP)?);
        kernels::ExpectCovered { envelope: &envelope.untracked_contiguous(OP)?, y: &y, count: y.numel() }
            .launch_as(OP)?;
        sums.div(y.with_higher_gradient(OP, [Some(&envelope)], |dy, _, _| Ok([Some(dy)])))
    }

    fn real_inverse(&self, op: &'static str, len: usize, axis: isize) -> Result<Self> {
        if !(1..=MAX_LEN).contains(&len) {
            return Err(Error::argument(op, "len", format_args!("from 1 to {MAX_LEN}"), len));
        }
        let complex = self.along_complex(op, axis, |x, bins| {
            // The real part of a bin's wave is that of its mirror image's too, so it counts twice.
            let bins = bins.min(len / 2 + 1);
            let shares: Vec<f32> =
                (0..bins).map(|bin| if 2 * bin % len == 0 { 1.0 } else { 2.0 } / len as f32).collect();
            let x = x.narrow(-2, 0, bins)?.mul(Self::from_slice(x.device(), &shares, [bins, 1])?)?;
            x.pad([0, 0, 0, (len - bins) as isize], Padding::Constant(0.0))?.transformed(op, INVERSE)
        })?;
        complex.select(-1, 0)
    }

    /// Runs `body` with `axis` as the last before the complex one. It also gets that axis's length.
    fn along_complex(
        &self,
        op: &'static str,
        axis: isize,
        body: impl FnOnce(Self, usize) -> Result<Self>,
    ) -> Result<Self> {
        let Some((2, shape)) = self.shape().split_last() else {
            return Err(Error::shape(op, "input", "a last axis of 2", self.shape()));
        };
        let (axis, len) = transformed_axis(op, shape, axis)?;
        Ok(body(self.transposed(axis, shape.len() - 1), len)?.transposed(axis, shape.len() - 1))
    }

    /// The transform of [..., len, 2] without a factor, whose adjoint is the one in the other direction.
    fn transformed(&self, op: &'static str, sign: f32) -> Result<Self> {
        let map =
            move |x: &Self, direction| x.untracked_dft(op, if direction == Direction::Forward { sign } else { -sign });
        Ok(map(self, Direction::Forward)?.with_linear_gradient(op, self, map))
    }
}
