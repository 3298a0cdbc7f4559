//! A change of sample rate.

use std::f64::consts::PI;

use super::clips::Clips;
use crate::{Result, Tensor, kernels};

/// torchaudio's defaults: the zeros of the sinc on each side, and the cutoff as a share of the lower Nyquist frequency.
const ZEROS: f64 = 6.0;
const ROLLOFF: f64 = 0.99;
/// The most by which one call divides the rate, which bounds the taps of an output.
const MAX_RATIO: u32 = 4096;

/// Clips sampled at `from` Hz as if they were at `to` Hz, through a sinc in a Hann window.
///
/// The result has ⌈samples · `to` / `from`⌉ samples. `to` is at least `from` / 4096.
///
/// Reference: torchaudio.
pub fn resample(clips: &Tensor<f32>, from: u32, to: u32) -> Result<Tensor<f32>> {
    let clips = Clips::new("resample", clips)?;
    let Clips { op, ref x, rows, samples, .. } = clips;
    clips.expect_rate("from", from)?;
    clips.expect_rate("to", to)?;
    clips.items().expect(to >= from.div_ceil(MAX_RATIO), "to", format_args!("at least `from` / {MAX_RATIO}"), to)?;
    if from == to {
        return x.untracked_copy(op);
    }
    let outputs = usize::try_from((samples as u64 * u64::from(to)).div_ceil(from.into())).unwrap_or(usize::MAX);
    let y = clips.result(&[outputs])?;

    // Places count inputs. Only the taps inside each phase's window are kept, and only the phases that occur.
    let common = gcd(from, to);
    let step = f64::from(from) / f64::from(to);
    let (stride, phases) = ((from / common) as usize, outputs.min((to / common) as usize));
    let cutoff = ROLLOFF * step.recip().min(1.0);
    let taps = (2.0 * ZEROS / cutoff) as usize + 1;
    let starts: Vec<i32> = (0..phases).map(|phase| (phase as f64 * step - ZEROS / cutoff).ceil() as i32).collect();
    let weight = |at: usize| {
        let (tap, phase) = (at / phases, at % phases);
        let angle = PI * ((f64::from(starts[phase]) + tap as f64 - phase as f64 * step) * cutoff).min(ZEROS);
        let sinc = if angle == 0.0 { 1.0 } else { angle.sin() / angle };
        (cutoff * sinc * (angle / (2.0 * ZEROS)).cos().powi(2)) as f32
    };
    let weights = &clips.upload(&(0..taps * phases).map(weight).collect::<Vec<_>>())?;
    let starts = &clips.upload(&starts)?;
    kernels::AudioResample { x, starts, weights, y: &y, rows, samples, outputs, stride, phases, taps }.launch_as(op)?;
    Ok(y)
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
