//! Gradients of the spectra and the mel features, against PyTorch.

use vulkern::audio::{self, MelNormalization, MelOptions, MelScale, StftOptions};

use crate::harness::*;

fn frames(n_fft: usize, hop: usize) -> StftOptions {
    StftOptions::default().n_fft(n_fft).hop_length(hop)
}

fn bands() -> MelOptions {
    MelOptions::new(8000).stft(frames(32, 12).reflect(true)).scale(MelScale::Htk).equal_areas(false).bands(4)
}

higher_cases! {
    fft_gradient: |x| audio::fft(&x)?.add(audio::fft(&x.narrow(1, 0, 1)?)?);
    stft_padded: |x| audio::stft(&x, frames(32, 12).win_length(20));
    stft_odd_reflected: |x| audio::stft(&x, frames(7, 9).reflect(true));
    mel_amplitudes: |x| audio::mel_spectrogram(&x, bands().power(1.0));
    log_mel: |x| audio::mel_normalize(&audio::mel_spectrogram(&x, bands())?, MelNormalization::Whisper);
    mfcc_gradient: |x| audio::mfcc(&x, 2, bands());
}

#[test]
fn silence_has_a_finite_gradient() -> Result<()> {
    let x = Tensor::<f32>::zeros(both_modes()[0], [1, 1, 40])?.requires_grad();
    let gradients = audio::mel_spectrogram(&x, bands().power(1.0))?.sum(..)?.backward()?;
    expect_values(&gradients.get(&x).unwrap(), &[0.0; 40])
}
