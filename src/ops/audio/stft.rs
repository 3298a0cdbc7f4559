//! Spectra of whole signals, and of their frames.
//!
//! Reference: librosa.

use std::f64::consts::TAU;

use super::clips::Clips;
use super::fft::{Frames, MAX_SIZE};
use crate::ops::setters;
use crate::{Error, Result, Tensor};

/// The weights of a frame's samples. All are periodic, as `scipy.signal.get_window` gives them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Window {
    /// 0.5 − 0.5 cos t.
    #[default]
    Hann,
    /// 0.54 − 0.46 cos t.
    Hamming,
    /// 0.42 − 0.5 cos t + 0.08 cos 2t.
    Blackman,
    /// 1.
    Rectangular,
}

impl Window {
    fn weight(self, at: usize, len: usize) -> f64 {
        let cosine = (TAU * at as f64 / len as f64).cos();
        match self {
            _ if len == 1 => 1.0,
            Self::Hann => 0.5 - 0.5 * cosine,
            Self::Hamming => 0.54 - 0.46 * cosine,
            Self::Blackman => 0.34 - 0.5 * cosine + 0.16 * cosine * cosine,
            Self::Rectangular => 1.0,
        }
    }
}

/// How [`stft`] cuts clips into frames. The defaults are librosa's.
#[derive(Debug, Clone, Copy)]
pub struct StftOptions {
    n_fft: usize,
    hop_length: Option<usize>,
    win_length: Option<usize>,
    window: Window,
    center: bool,
    reflect: bool,
}

impl Default for StftOptions {
    fn default() -> Self {
        Self { n_fft: 2048, hop_length: None, win_length: None, window: Window::Hann, center: true, reflect: false }
    }
}

impl StftOptions {
    setters! {
        /// The samples of a frame. It starts as 2048. See [`fft`] for the sizes that are fastest.
        n_fft: usize;
        /// The samples from one frame to the next. It starts as a quarter of the window.
        hop_length: usize => Some;
        /// The length of the window, in the middle of a frame. It starts as the whole frame.
        win_length: usize => Some;
        /// It starts as Hann's.
        window: Window;
        /// Whether clips are padded by half a frame at each end, so that frame t is centred on hop t. It starts as
        /// true.
        center: bool;
        /// Whether that padding mirrors the clip, as in PyTorch and Whisper. It starts as zeros.
        reflect: bool;
    }

    pub(super) fn frames(self, clips: &Clips) -> Result<Frames<'_>> {
        let items = clips.items();
        let size = self.n_fft;
        let samples = clips.samples;
        items.expect((1..=MAX_SIZE).contains(&size), "n_fft", format_args!("from 1 to {MAX_SIZE}"), size)?;
        let len = self.win_length.unwrap_or(size);
        items.expect((1..=size).contains(&len), "win_length", format_args!("from 1 to `n_fft`, {size}"), len)?;
        let hop = self.hop_length.unwrap_or((len / 4).max(1));
        let padding = if self.center { size / 2 } else { 0 };
        items.expect(hop > 0, "hop_length", "at least 1", hop)?;
        let Some(spare) = (samples + 2 * padding).checked_sub(size) else {
            let expected = format_args!("at least the {size} samples of a frame, without `center`");
            return Err(Error::shape(clips.op, "clips", expected, clips.x.shape()));
        };
        let weight =
            |at: usize| at.checked_sub((size - len) / 2).filter(|&at| at < len).map(|at| self.window.weight(at, len));
        let window = Some((0..size).map(|at| weight(at).unwrap_or(0.0)).collect());
        Ok(Frames {
            clips,
            size,
            count: spare / hop + 1,
            hop: hop.min(spare + 1),
            padding,
            reflects: self.reflect,
            window,
        })
    }
}

/// The discrete Fourier transform of the last axis, of any length n up to 2²⁴, as […, n / 2 + 1, 2]: the real and the
/// imaginary part of each frequency that is not negative.
///
/// Even lengths up to about 4000 whose factors are 2, 3 and 5 take one pass over memory, and others several.
///
/// Reference: `numpy.fft.rfft`.
pub fn fft(signals: &Tensor<f32>) -> Result<Tensor<f32>> {
    let clips = &Clips::tracked("fft", "signals", signals, 1)?;
    let size = clips.samples;
    Error::within(clips.op, size, MAX_SIZE, "samples in a transform")?;
    Frames { clips, size, count: 1, hop: 0, padding: 0, reflects: false, window: None }.spectra(&[size / 2 + 1, 2])
}

/// The [`fft`] of each windowed frame, as [batch, channels, n_fft / 2 + 1, frames, 2].
///
/// # Errors
/// [`Error::Shape`] for clips shorter than a frame, unless they are centred.
pub fn stft(clips: &Tensor<f32>, options: StftOptions) -> Result<Tensor<f32>> {
    let clips = Clips::new_tracked("stft", clips)?;
    let frames = options.frames(&clips)?;
    frames.spectra(&[frames.bins(), frames.count, 2])
}
