//! The gradient of the spectra of frames. They are linear in the samples, so one adjoint serves every order.

use super::clips::Clips;
use super::fft::Frames;
use crate::kernels::Merge;
use crate::tensor::Direction;
use crate::{Padding, Result, Tensor};

impl Frames<'_> {
    /// Puts `y`, which [`Self::untracked_spectra`] gave, on the tape.
    pub(super) fn tracked(&self, y: Tensor<f32>) -> Tensor<f32> {
        let &Self { clips, size, count, hop, padding, reflects, .. } = self;
        if !clips.input.records() {
            return y;
        }
        let (op, samples, window) = (clips.op, clips.samples, self.window.clone());
        let (shape, axes) = (clips.x.shape().to_vec(), y.shape()[clips.x.rank() - 1..].to_vec());
        y.with_linear_gradient(op, &clips.input, move |x, direction| {
            let clips = &Clips::tracked(op, "clips", &x.detach(), 1)?;
            let frames = Frames { clips, size, count, hop, padding, reflects, window: window.clone() };
            match direction {
                Direction::Forward => frames.untracked_spectra(&axes),
                Direction::Adjoint => frames.adjoint(samples)?.reshaped(op, &shape),
            }
        })
    }

    /// For clips that hold the gradient of the spectra, that of the samples as [rows, samples].
    fn adjoint(&self, samples: usize) -> Result<Tensor<f32>> {
        let Self { clips: &Clips { op, ref x, .. }, size, count, .. } = *self;
        let bins = self.bins();
        let rows = x.numel() / (bins * count * 2);
        // Sample n gets Σ aₖ cos θ − bₖ sin θ, which is Re F(a) + Im F(b). Sample size − n has the opposite sine.
        let parts = x.reshaped(op, [rows, bins, count, 2])?.permuted(&[0, 3, 2, 1]);
        let clips = &Clips::any(op, "clips", &parts.pad([0, (size - bins) as isize], Padding::Constant(0.0))?, 1)?;
        let whole = Frames { clips, size, count: 1, hop: 0, padding: 0, reflects: false, window: None };
        let spectra = whole.untracked_spectra(&[bins, 2])?;
        let (cosines, sines) = (spectra.select(1, 0)?.select(-1, 0)?, spectra.select(1, 1)?.select(-1, 1)?);
        let mirrored = cosines.sub(&sines)?.sliced(op, 2, 1, size - bins, 1).flip(2)?;
        let frames = Tensor::concat(&[cosines.add(sines)?, mirrored], 2)?;
        let Some(window) = &self.window else { return frames.reshaped(op, [rows, samples]) };

        let window: Vec<f32> = window.iter().map(|&weight| weight as f32).collect();
        let frames = frames.mul(clips.upload(&window)?)?.reshaped(op, [rows, count * size])?;
        let sums = Tensor::filled(op, x.device(), &[samples + 1, rows], 0.0)?.transposed(0, 1);
        Ok(sums.merged_along(op, 1, &self.sources(samples)?, &frames, Merge::Sum, true)?.sliced(op, 1, 0, samples, 1))
    }

    /// The sample behind each place of each frame, as in frames.glsl, or `samples` for a zero of the padding.
    fn sources(&self, samples: usize) -> Result<Tensor<i32>> {
        let ramp = |len: usize| Tensor::<i32>::arange(self.clips.x.device(), 0, len as f64, 1);
        let starts = ramp(self.count)?.mul(self.hop as f64)?.sub(self.padding as f64)?;
        let at = starts.unsqueeze(1)?.add(ramp(self.size)?)?.flatten(0, 1)?;
        if !self.reflects {
            return at.minimum(samples as f64)?.masked_fill(&at.lt(0)?, samples as f64);
        }
        let period = (2 * samples - 2).max(1) as f64;
        let at = at.remainder(period)?;
        at.minimum(at.neg()?.add(period)?)
    }
}
