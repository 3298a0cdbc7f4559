//! Resampling, recursive filters and the reverberator.

use vulkern::audio;

use crate::harness::Tolerance::{Exact, Rounded};
use crate::harness::*;
use crate::stored::*;

const FILE: &str = "audio_filters";

#[test]
fn resample() {
    on_fixture(FILE, |f| {
        let short = f.get("short")?;
        for (from, to) in [(44_100, 16_000), (16_000, 22_050), (48_000, 8000), (8000, 16_000), (1009, 1000)] {
            f.expect(&format!("resample/{from}"), &audio::resample(&short, from, to)?, Rounded)?;
        }
        f.expect("short", &audio::resample(&short, 8000, 8000)?, Exact)
    });
}

#[test]
fn sections() {
    on_fixture(FILE, |f| {
        f.expect("biquad", &audio::biquad(&f.get("short")?, [0.4, -0.2, 0.3], [2.0, -1.2, 0.9])?, Rounded)?;
        for name in ["rumble", "elliptic", "real"] {
            let bytes: Vec<u8> = f.array(&format!("sections/{name}")).values.iter().map(|&byte| byte as u8).collect();
            let sections: Vec<[f64; 6]> = bytes.chunks(48).map(bytemuck::pod_read_unaligned).collect();
            f.expect(&format!("sos/{name}"), &audio::sos_filter(&f.get("long")?, &sections)?, Rounded)?;
        }
        Ok(())
    });
}

#[test]
fn a_slow_resonance_carries_across_more_tiles_than_a_workgroup_has_lanes() {
    let x = Array::random(&mut fastrand::Rng::with_seed(1), &[2, 1, 270_000]);
    let (radius, mut past) = (0.999_99f64, [0.0; 2]);
    let a = [1.0, -2.0 * radius * 0.01f64.cos(), radius * radius];
    let expected = Array::from_fn(&x.shape, |i| {
        let [last, before] = if i[2] == 0 { [0.0; 2] } else { past };
        past = [x.at(i) - a[1] * last - a[2] * before, last];
        past[0]
    });
    on(two_devices(), |device| {
        expect(
            "biquad",
            &audio::biquad(&x.upload(device, Layout::Contiguous)?, [1.0, 0.0, 0.0], a)?,
            &expected,
            Rounded,
        )
    });
}

#[test]
fn reverb() {
    on_fixture(FILE, |f| {
        let long = f.get::<f32>("long")?;
        let both = audio::reverb(&long.expand([2, 1, 4500])?, 1000, 20.0, &vector(f.device, &[0.0, 0.75])?)?;
        f.expect("long", &both.narrow(0, 0, 1)?, Exact)?;
        f.expect("reverb", &both.narrow(0, 1, 1)?, Rounded)?;
        // No echo is back within a clip this short.
        expect_values(&audio::reverb(&Tensor::ones(f.device, [1, 1, 4])?, 48_000, 1.0, 0.25)?, &[0.75; 4])
    });
}

#[test]
fn an_empty_batch_stays_empty() -> Result<()> {
    let x = ones([0, 2, 5000]);
    assert_eq!(audio::resample(&x, 2, 1)?.shape(), [0, 2, 2500]);
    assert_eq!(audio::biquad(&x, [1.0; 3], [1.0, 0.0, 0.0])?.shape(), x.shape());
    assert_eq!(audio::reverb(&x, 8000, 1.0, 0.5)?.shape(), x.shape());
    assert_eq!(audio::normalize(&x, audio::Loudness::Peak, 1.0)?.shape(), x.shape());
    assert_eq!(audio::mfcc(&x, 13, audio::MelOptions::whisper())?.shape(), [0, 2, 13, 32]);
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    let x = ones([1, 1, 4000]);
    names(audio::resample(&x, 0, 8000), "resample", "from");
    names(audio::resample(&x, 48_000, 11), "resample", "to");
    refused!(audio::resample(&x, 1, 1 << 20), Limit, "resample");
    for a in [[1.0, -2.0, 1.0], [1.0, 0.0, 1.01], [1.0, 1.5, 0.4], [1.0, 0.0, -1.0], [0.0; 3], [1.0, f64::NAN, 0.0]] {
        names(audio::biquad(&x, [1.0; 3], a), "biquad", "a");
        names(audio::sos_filter(&x, &[[1.0, 0.0, 0.0, a[0], a[1], a[2]]]), "sos_filter", "sections");
    }
    names(audio::biquad(&x, [f64::INFINITY; 3], [1.0, 0.0, 0.0]), "biquad", "b");
    names(audio::sos_filter(&x, &[]), "sos_filter", "sections");
    names(audio::reverb(&x, 0, 1.0, 0.5), "reverb", "sample_rate");
    names(audio::reverb(&x, 8000, 0.0, 0.5), "reverb", "decay");
    names(audio::reverb(&x, 8000, 1.0, 1.5), "reverb", "wet");
}
