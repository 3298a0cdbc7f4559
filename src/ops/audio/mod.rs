//! Effects, filters and features for batches of sound.
//!
//! Clips are `f32` tensors of [batch, channels, samples], nominally in [−1, 1]. A [`PerItem`] setting may be a tensor
//! with a value for each clip. These ops can be captured. Only the spectra and the mel features have gradients.
//!
//! ```
//! use vulkern::audio::{self, MelNormalization, MelOptions};
//! use vulkern::{Device, Tensor};
//!
//! let tone: Vec<f32> = (0..4410).map(|at| (at as f32 * 440.0 / 44_100.0 * std::f32::consts::TAU).sin()).collect();
//! let clips = Tensor::from_slice(&Device::new()?, &tone, [1, 1, 4410])?;
//! let mel = audio::mel_spectrogram(&audio::resample(&clips, 44_100, 16_000)?, MelOptions::whisper())?;
//! let features = audio::mel_normalize(&mel, MelNormalization::Whisper)?;
//! assert_eq!(features.shape(), [1, 1, 80, 11]);
//! assert_eq!(features.argmax(2)?.to_vec()?[5], 11); // the band around 440 Hz
//! # Ok::<(), vulkern::Error>(())
//! ```
//!
//! [`PerItem`]: crate::PerItem

mod adjoint;
mod biquad;
mod clips;
mod envelope;
mod fft;
mod level;
mod mel;
mod resample;
mod reverb;
mod stft;

pub use biquad::{biquad, sos_filter};
pub use envelope::waveform_envelope;
pub use level::{
    DecibelOptions, FadeShape, Loudness, amplitude_to_db, clip, fade, gain, mix, normalize, pre_emphasis, saturate,
    to_mono,
};
pub use mel::{MelNormalization, MelOptions, MelScale, mel_normalize, mel_spectrogram, mfcc};
pub use resample::resample;
pub use reverb::reverb;
pub use stft::{StftOptions, Window, fft, stft};
