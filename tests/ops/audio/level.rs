//! Ops on each sample's level, and the envelope.

use vulkern::audio::FadeShape::{Exponential, HalfSine, Linear, Logarithmic, QuarterSine};
use vulkern::audio::{self, DecibelOptions, Loudness};

use crate::harness::Tolerance::{Exact, Rounded};
use crate::harness::*;
use crate::stored::*;

const FILE: &str = "audio_level";

#[test]
fn effects() {
    on_fixture(FILE, |f| {
        let (clips, each) = (f.get("clips")?, f.get("each")?);
        f.expect("gain", &audio::gain(&clips, &vector(f.device, &[-6.0, 12.0])?)?, Rounded)?;
        f.expect("clip", &audio::clip(&clips, -0.25, &each)?, Exact)?;
        f.expect("saturate", &audio::saturate(&clips, &each)?, Rounded)?;
        f.expect("mix", &audio::mix(&clips, &f.get("other")?, &each, -0.25)?, Rounded)?;
        f.expect("mono", &audio::to_mono(&clips)?, Rounded)?;
        f.expect("pre_emphasis", &audio::pre_emphasis(&f.get("odd")?, 0.97)?, Rounded)
    });
}

#[test]
fn fades() {
    on_fixture(FILE, |f| {
        let names = ["linear", "exponential", "logarithmic", "quarter_sine", "half_sine"];
        for (name, shape) in names.into_iter().zip([Linear, Exponential, Logarithmic, QuarterSine, HalfSine]) {
            for (rise, fall) in [(25, 20), (1, 1), (0, 37)] {
                f.expect(&format!("fade/{name}/{rise}"), &audio::fade(&f.get("odd")?, rise, fall, shape)?, Rounded)?;
            }
        }
        Ok(())
    });
}

#[test]
fn loudness_and_decibels() {
    on_fixture(FILE, |f| {
        let (clips, spectra, plain) = (f.get("clips")?, f.get("spectra")?, DecibelOptions::default());
        f.expect("peak", &audio::normalize(&clips, Loudness::Peak, &f.get("each")?)?, Rounded)?;
        f.expect("rms", &audio::normalize(&clips, Loudness::Rms, 0.1)?, Rounded)?;
        expect_values(&audio::normalize(&Tensor::zeros(f.device, [2, 2, 40])?, Loudness::Rms, 1.0)?, &[0.0; 160])?;
        f.expect("db/amplitude", &audio::amplitude_to_db(&spectra, plain)?, Rounded)?;
        let options = plain.power(true).floor(1e-3).reference(100.0).top_db(40.0);
        f.expect("db/power", &audio::amplitude_to_db(&spectra, options)?, Rounded)
    });
}

#[test]
fn envelope() {
    on_fixture(FILE, |f| {
        for bins in [1, 7, 50] {
            let (least, greatest) = audio::waveform_envelope(&f.get("clips")?, bins)?;
            f.expect(&format!("least/{bins}"), &least, Exact)?;
            f.expect(&format!("greatest/{bins}"), &greatest, Exact)?;
        }
        Ok(())
    });
}

#[test]
fn long_bins_are_taken_in_pieces() {
    let ramp = Array::from_fn(&[1, 1, 40_001], |i| i[2] as f64);
    on(two_devices(), |device| {
        let (least, greatest) = audio::waveform_envelope(&ramp.upload(device, Layout::Contiguous)?, 2)?;
        expect("least", &least, &Array::new(&[1, 1, 2], [0.0, 20_000.0]), Exact)?;
        expect("greatest", &greatest, &Array::new(&[1, 1, 2], [20_000.0, 40_000.0]), Exact)
    });
}

#[test]
fn bad_arguments_are_named() {
    let (x, plain) = (ones([2, 2, 8]), DecibelOptions::default());
    names(audio::gain(&ones([2, 8]), 0.0), "gain", "clips");
    names(audio::to_mono(&ones([2, 2, 0])), "to_mono", "clips");
    names(audio::gain(&x, &ones([3])), "gain", "decibels");
    names(audio::clip(&x, 1.0, -1.0), "clip", "high");
    names(audio::saturate(&x, f32::NAN), "saturate", "drive");
    names(audio::fade(&x, 0, 9, Linear), "fade", "fade_out");
    names(audio::mix(&x, &ones([2, 2, 7]), 1.0, 1.0), "mix", "other");
    names(audio::normalize(&x, Loudness::Peak, -1.0), "normalize", "target");
    names(audio::amplitude_to_db(&ones([8]), plain), "amplitude_to_db", "values");
    names(audio::amplitude_to_db(&x, plain.floor(0.0)), "amplitude_to_db", "floor");
    names(audio::amplitude_to_db(&x, plain.top_db(-1.0)), "amplitude_to_db", "top_db");
    names(audio::waveform_envelope(&x, 0), "waveform_envelope", "bins");
    names(audio::waveform_envelope(&x, usize::MAX), "waveform_envelope", "bins");
    refused!(audio::gain(&x.clone().requires_grad(), 0.0), Gradient, "gain");
}
