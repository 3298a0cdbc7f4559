//! Spectrograms on the mel scale, and the features made from them.
//!
//! Reference: librosa.

use std::f64::consts::PI;

use super::clips::Clips;
use super::fft::Band;
use super::stft::StftOptions;
use crate::ops::setters;
use crate::{Result, Tensor};

const MAX_BANDS: usize = 4096;
/// The least power whose logarithm is taken, in librosa and in Whisper.
const FLOOR: f32 = 1e-10;

/// A formula for pitch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum MelScale {
    /// Linear up to 1 kHz, and logarithmic above.
    #[default]
    Slaney,
    /// 2595 log₁₀(1 + f / 700).
    Htk,
}

impl MelScale {
    /// Slaney's scale reaches 15 at 1 kHz, and then gains 27 for each factor of 6.4.
    fn mel(self, hertz: f64) -> f64 {
        match self {
            Self::Slaney if hertz < 1000.0 => hertz * 0.015,
            Self::Slaney => 15.0 + 27.0 * (hertz / 1000.0).log(6.4),
            Self::Htk => 2595.0 * (1.0 + hertz / 700.0).log10(),
        }
    }

    fn hertz(self, mel: f64) -> f64 {
        match self {
            Self::Slaney if mel < 15.0 => mel / 0.015,
            Self::Slaney => 1000.0 * 6.4f64.powf((mel - 15.0) / 27.0),
            Self::Htk => 700.0 * (10f64.powf(mel / 2595.0) - 1.0),
        }
    }
}

/// The settings of [`mel_spectrogram`] and [`mfcc`].
#[derive(Debug, Clone, Copy)]
pub struct MelOptions {
    sample_rate: u32,
    stft: StftOptions,
    bands: usize,
    f_min: f32,
    f_max: Option<f32>,
    scale: MelScale,
    equal_areas: bool,
    power: f32,
}

impl MelOptions {
    /// librosa's defaults, for clips of `sample_rate` Hz. The hop is that of [`StftOptions`], 512 for the default
    /// frame.
    pub fn new(sample_rate: u32) -> Self {
        let stft = StftOptions::default();
        let scale = MelScale::Slaney;
        Self { sample_rate, stft, bands: 128, f_min: 0.0, f_max: None, scale, equal_areas: true, power: 2.0 }
    }

    /// Whisper's: 16 kHz, frames of 400 every 160 samples, and 80 bands. The model takes all frames but the last, of
    /// clips padded to 30 s.
    pub fn whisper() -> Self {
        Self::new(16_000).stft(StftOptions::default().n_fft(400).hop_length(160).reflect(true)).bands(80)
    }

    setters! {
        /// The frames.
        stft: StftOptions;
        /// The number of triangular filters, up to 4096. It starts as 128. One that is too narrow to hold a bin gives
        /// 0.
        bands: usize;
        /// Where the first band starts, in Hz. It starts as 0.
        f_min: f32;
        /// Where the last band ends. It starts as half the sample rate.
        f_max: f32 => Some;
        /// The scale on which the bands are evenly spaced. It starts as Slaney's.
        scale: MelScale;
        /// Whether the filters have an area of 1, as they do at first, or a peak of 1, as in torchaudio.
        equal_areas: bool;
        /// The exponent of each bin's size. It starts as 2.
        power: f32;
    }

    fn spectrogram(self, clips: &Clips) -> Result<Tensor<f32>> {
        let items = clips.items();
        let Self { bands, f_min, power, scale, .. } = self;
        let f_max = self.f_max.unwrap_or(self.sample_rate as f32 / 2.0);
        clips.expect_rate("sample_rate", self.sample_rate)?;
        items.expect((1..=MAX_BANDS).contains(&bands), "bands", format_args!("from 1 to {MAX_BANDS}"), bands)?;
        items.expect(f_max.is_finite() && f_max > 0.0, "f_max", "finite and above 0", f_max)?;
        items.expect((0.0..f_max).contains(&f_min), "f_min", format_args!("from 0 to below {f_max}"), f_min)?;
        items.expect(power.is_finite() && power > 0.0, "power", "finite and above 0", power)?;
        let frames = self.stft.frames(clips)?;

        let [low, high] = [f_min, f_max].map(|hertz| scale.mel(hertz.into()));
        let step = f64::from(self.sample_rate) / frames.size as f64;
        let band = |band: usize| {
            let [left, peak, right] =
                [0, 1, 2].map(|at| scale.hertz(low + (high - low) * (band + at) as f64 / (bands + 1) as f64));
            let height = if self.equal_areas { 2.0 / (right - left) } else { 1.0 };
            let weight = |hertz: f64| height * ((hertz - left) / (peak - left)).min((right - hertz) / (right - peak));
            let [first, end] =
                [(left / step).floor() + 1.0, (right / step).ceil()].map(|bin| frames.bins().min(bin as usize));
            Band { first, weights: (first..end).map(|bin| weight(bin as f64 * step).max(0.0) as f32).collect() }
        };
        frames.bands(&(0..bands).map(band).collect::<Vec<_>>(), power)
    }
}

/// What [`mel_normalize`] makes of the logarithms.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MelNormalization {
    /// Whisper's (log₁₀ x + 4) / 4, with the logarithm at most 8 below its clip's greatest.
    Whisper,
    /// A mean of 0 and a variance of 1 over time in each band, from decibels, with 1e-5 added to their variance.
    PerBand,
}

/// The power in each mel band of each frame, as [batch, channels, bands, frames].
///
/// Frames, window, FFT and filters are one kernel for the sizes that [`fft`](super::fft) takes in one pass, unless the
/// clips are tracked.
pub fn mel_spectrogram(clips: &Tensor<f32>, options: MelOptions) -> Result<Tensor<f32>> {
    options.spectrogram(&Clips::new_tracked("mel_spectrogram", clips)?)
}

/// A model's input from the logarithm of a [`mel_spectrogram`], in which powers count as at least 1e-10.
///
/// It takes [batch, …, bands, frames].
///
/// Reference: Whisper's feature extractor, and librosa.
pub fn mel_normalize(mel: &Tensor<f32>, normalization: MelNormalization) -> Result<Tensor<f32>> {
    let mel = Clips::tracked("mel_normalize", "mel", mel, 3)?;
    match normalization {
        MelNormalization::Whisper => mel.logarithm(FLOOR, 0.25, 1.0, Some(2.0)),
        MelNormalization::PerBand => mel.logarithm(FLOOR, 10.0, 0.0, None)?.layer_norm(None, None, 1e-5),
    }
}

/// The first `count` cepstral coefficients of each frame, as [batch, channels, count, frames]: the orthonormal DCT-II
/// of the [`mel_spectrogram`] in decibels.
///
/// Those reach 80 dB below their own clip's greatest, where librosa takes the greatest of its whole input.
pub fn mfcc(clips: &Tensor<f32>, count: usize, options: MelOptions) -> Result<Tensor<f32>> {
    let clips = Clips::new_tracked("mfcc", clips)?;
    let bands = options.bands;
    clips.items().expect((1..=bands).contains(&count), "count", format_args!("from 1 to the {bands} bands"), count)?;
    let decibels =
        Clips::tracked(clips.op, "clips", &options.spectrogram(&clips)?, 4)?.logarithm(FLOOR, 10.0, 0.0, Some(80.0))?;
    let cosine = |at: usize| {
        let (order, band, bands) = ((at / bands) as f64, (at % bands) as f64, bands as f64);
        ((if order == 0.0 { 1.0 } else { 2.0 } / bands).sqrt() * (PI * order * (band + 0.5) / bands).cos()) as f32
    };
    let cosines: Vec<f32> = (0..count * bands).map(cosine).collect();
    Tensor::from_slice(decibels.device(), &cosines, [count, bands])?.matmul(&decibels)
}
