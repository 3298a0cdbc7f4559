//! Fourier transforms, and the features made from them.

use std::f64::consts::TAU;

use vulkern::audio::{self, MelNormalization, MelOptions, MelScale, StftOptions, Window};

use crate::common::outside_data;
use crate::harness::Tolerance::Rounded;
use crate::harness::*;
use crate::stored::*;

const FILE: &str = "audio_spectra";

fn frames(n_fft: usize, hop: usize) -> StftOptions {
    StftOptions::default().n_fft(n_fft).hop_length(hop)
}

#[test]
fn fft() {
    on_fixture(FILE, |f| {
        let samples = f.get::<f32>("clips")?.narrow(0, 0, 1)?;
        for size in [1, 2, 7, 34, 96, 400, 441, 512] {
            let y = audio::fft(&samples.narrow(2, 0, 2 * size)?.reshape([2, size])?)?;
            f.expect(&format!("fft/{size}"), &y, Rounded)?;
        }
        Ok(())
    });
}

#[test]
fn long_transforms_match_the_sum_that_defines_them() {
    let rng = &mut fastrand::Rng::with_seed(1);
    // Six passes in shared memory, the most that it holds, passes over device memory, and a prime.
    for size in [1458, 4096, 17_600, 10_007] {
        let spikes: Vec<_> = (0..20).map(|_| (rng.usize(..size), f64::from(rng.i32(-8..=8)))).collect();
        let x = Array::from_fn(&[size], |i| spikes.iter().filter(|spike| spike.0 == i[0]).map(|spike| spike.1).sum());
        let expected = Array::from_fn(&[size / 2 + 1, 2], |i| {
            let part = |at: usize| (TAU * ((at * i[0] % size) as f64 / size as f64 + i[1] as f64 / 4.0)).cos();
            spikes.iter().map(|&(at, height)| height * part(at)).sum()
        });
        on(two_devices(), |device| {
            expect("fft", &audio::fft(&x.upload(device, Layout::Contiguous)?)?, &expected, Rounded)
        });
    }
}

#[test]
fn stft() {
    on_fixture(FILE, |f| {
        let clip = f.get::<f32>("clips")?.narrow(0, 0, 1)?;
        for (name, samples, options) in [
            ("plain", 700, StftOptions::default().n_fft(32)),
            ("short", 9, frames(32, 5).reflect(true).window(Window::Rectangular)),
            ("inner", 1500, frames(400, 333).win_length(301).window(Window::Hamming).center(false)),
            ("prime", 1500, frames(101, 250).window(Window::Blackman).reflect(true)),
        ] {
            f.expect(&format!("stft/{name}"), &audio::stft(&clip.narrow(2, 0, samples)?, options)?, Rounded)?;
        }
        Ok(())
    });
}

#[test]
fn mel_spectrogram() {
    on_fixture(FILE, |f| {
        let htk = MelOptions::new(16_000).stft(frames(400, 40)).scale(MelScale::Htk).equal_areas(false);
        for (name, options) in [
            ("plain", MelOptions::new(22_050)),
            ("whisper", MelOptions::whisper()),
            ("htk", htk.bands(13).f_min(50.0).f_max(7000.0).power(1.0)),
            ("odd", MelOptions::new(44_100).stft(frames(441, 200)).bands(100).power(1.5)),
        ] {
            f.expect(&format!("mel/{name}"), &audio::mel_spectrogram(&f.get("clips")?, options)?, Rounded)?;
        }
        Ok(())
    });
}

#[test]
fn features() {
    on_fixture(FILE, |f| {
        // Decibels down to −100 lose 1e-5 in `f32`, and a band's deviation is as small as 2.
        f.expect("per_band", &audio::mel_normalize(&f.get("mel/whisper")?, MelNormalization::PerBand)?, within(1e-5))?;
        let clips = f.get("faded")?;
        let graph = f.device.capture(|| audio::mfcc(&clips, 13, MelOptions::whisper()))?;
        graph.replay().and_then(|()| graph.replay())?;
        f.expect("mfcc", graph.output(), Rounded)
    });
}

#[test]
fn the_log_mel_spectrogram_of_speech_matches_whispers() {
    let Some(path) = outside_data("audio/jfk.wav") else { return };
    let samples = hound::WavReader::open(path).unwrap().into_samples::<i16>();
    let mut speech: Vec<f32> = samples.map(|sample| f32::from(sample.unwrap()) / 32_768.0).collect();
    speech.resize(480_000, 0.0);
    let expected = &read_fixture("audio_whisper", "")["features"].1;
    on(two_devices(), |device| {
        let mel =
            audio::mel_spectrogram(&Tensor::from_slice(device, &speech, [1, 1, 480_000])?, MelOptions::whisper())?;
        let got = audio::mel_normalize(&mel.narrow(-1, 0, 3000)?, MelNormalization::Whisper)?.to_vec()?;
        // The last stored frame stands for all the silence after it.
        let error =
            |(at, &got): (usize, &f32)| (f64::from(got) - expected.at(&[at / 3000, (at % 3000).min(1103)])).abs();
        let worst = got.iter().enumerate().map(error).max_by(f64::total_cmp).unwrap();
        println!("the largest difference is {worst:.1e}");
        assert!(got.len() == 80 * 3000 && worst < 1e-3);
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() -> Result<()> {
    let (x, mel) = (ones([1, 1, 399]), MelOptions::whisper());
    names(audio::fft(&ones([0])), "fft", "signals");
    names(audio::fft(&ones([])), "fft", "signals");
    names(audio::stft(&x, frames(400, 160).center(false)), "stft", "clips");
    names(audio::stft(&x, frames(0, 1)), "stft", "n_fft");
    names(audio::stft(&x, frames(usize::MAX, 1)), "stft", "n_fft");
    names(audio::stft(&x, frames(8, 0)), "stft", "hop_length");
    names(audio::stft(&x, frames(8, 1).win_length(9)), "stft", "win_length");
    refused!(audio::stft(&ones([1, 1, 70_000]), frames(1 << 16, 1)), Limit, "stft");
    assert_eq!(audio::stft(&x, frames(400, usize::MAX))?.shape(), [1, 1, 201, 1, 2]);
    names(audio::mel_spectrogram(&x, MelOptions::new(0)), "mel_spectrogram", "sample_rate");
    names(audio::mel_spectrogram(&x, mel.bands(0)), "mel_spectrogram", "bands");
    names(audio::mel_spectrogram(&x, mel.f_min(8000.0)), "mel_spectrogram", "f_min");
    names(audio::mel_spectrogram(&x, mel.power(0.0)), "mel_spectrogram", "power");
    names(audio::mel_normalize(&ones([80, 3]), MelNormalization::Whisper), "mel_normalize", "mel");
    names(audio::mfcc(&x, 81, mel), "mfcc", "count");
    Ok(())
}
