//! The mel spectrogram of half a minute of sound in each clip, with torchaudio's defaults.

use std::f64::consts::TAU;

use vulkern::audio::{self, MelOptions, MelScale};
use vulkern::{Device, Result};

use crate::workload::{Setup, Workload, check, host, last, on_device, random, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[("mel", mel)];

fn mel(device: &Device) -> Result<Workload> {
    let x = random::<f32>(device, 1, sized(device, [64, 1, 480_000], [2, 1, 16_000]))?;

    // The third frame from the end is the last that needs no padding.
    let frame = host(&last(&x, 0)?.slice(2, -520..-120, 1)?)?;
    let power = |bin: usize| {
        let term = |at: usize, phase: f64| {
            let angle = TAU * at as f64 / 400.0;
            frame[at] * (0.5 - 0.5 * angle.cos()) * (angle * bin as f64 + phase).cos()
        };
        [0.0, TAU / 4.0].map(|phase| (0..400).map(|at| term(at, phase)).sum::<f64>().powi(2)).iter().sum::<f64>()
    };
    let band = |band: usize| {
        let [left, peak, right] = [0, 1, 2].map(|at| 700.0 * ((87.0f64 / 7.0).powf((band + at) as f64 / 81.0) - 1.0));
        let weight = |hertz: f64| ((hertz - left) / (peak - left)).min((right - hertz) / (right - peak)).max(0.0);
        (0..=200).map(|bin| weight(40.0 * bin as f64) * power(bin)).sum()
    };
    let work = move || audio::mel_spectrogram(&x, MelOptions::whisper().scale(MelScale::Htk).equal_areas(false));
    check(&host(&last(&work()?, 0)?.slice(3, -3..-2, 1)?)?, (0..80).map(band), 1e-5);
    Ok(on_device(device, work))
}
