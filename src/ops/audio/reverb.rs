//! Schroeder's reverberator, from delay lines that each run as a scan over time.

use super::clips::Clips;
use super::level::Operands;
use crate::kernels::{self, Shaping};
use crate::{PerItem, Result, Tensor};

/// The delays in seconds, and the gain of the all-passes.
const COMBS: [f64; 4] = [0.0297, 0.0371, 0.0411, 0.0437];
const ALL_PASSES: [f64; 2] = [0.005, 0.0017];
const ALL_PASS_GAIN: f64 = 0.7;
/// As in the schema: the trips round a line that one lane makes.
const STEPS: usize = 32;

/// Adds a room's echoes, which fall by 60 dB in `decay` seconds. They are the share `wet` of the result.
///
/// The mean of four combs, of 29.7, 37.1, 41.1 and 43.7 ms, goes through all-passes of 5 and 1.7 ms with a gain of 0.7.
/// The result is as long as the clips, so pad them to keep the tail.
///
/// Reference: Schroeder's reverberator, through `scipy.signal.lfilter`.
pub fn reverb(clips: &Tensor<f32>, sample_rate: u32, decay: f32, wet: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let clips = Clips::new("reverb", clips)?;
    clips.expect_rate("sample_rate", sample_rate)?;
    clips.items().expect(decay.is_finite() && decay > 0.0, "decay", "finite and above 0", decay)?;
    let wet = clips.items().fraction("wet", wet)?;
    let rate = f64::from(sample_rate);
    let in_samples = |seconds: f64| (seconds * rate).round().max(1.0);

    let mut echoes = None;
    for delay in COMBS.map(in_samples) {
        let feedback = 1e-3f64.powf(delay / (rate * f64::from(decay)));
        let line = Line { delay: delay as usize, feedback, direct: 0.0, delayed: 1.0 / COMBS.len() as f64 };
        echoes = Some(line.run(clips.op, &clips.x, echoes.as_ref())?);
    }
    let mut echoes = echoes.expect("there are combs");
    for delay in ALL_PASSES.map(in_samples) {
        let gain = ALL_PASS_GAIN;
        let line = Line { delay: delay as usize, feedback: gain, direct: -gain, delayed: 1.0 - gain * gain };
        echoes = line.run(clips.op, &echoes, None)?;
    }
    clips.shaped(Shaping::Wet, Operands::new(wet, None, Some(&echoes)))
}

/// A line that takes in x + `feedback` · s and gives out s, `delay` samples later. The result is `direct` · x +
/// `delayed` · s.
#[derive(Clone, Copy)]
struct Line {
    delay: usize,
    feedback: f64,
    direct: f64,
    delayed: f64,
}

impl Line {
    /// The result for `x`, plus `base`.
    fn run(self, op: &'static str, x: &Tensor<f32>, base: Option<&Tensor<f32>>) -> Result<Tensor<f32>> {
        let (rows, samples) = x.rows_and_width(op)?;
        let delay = self.delay.min(samples);
        let runs = samples.div_ceil(STEPS * delay);
        let [feedback, direct, delayed] = [self.feedback, self.direct, self.delayed].map(|gain| gain as f32);
        let launch = |base: Option<&_>, starts: Option<&_>, y: Option<&_>, ends: Option<&_>| {
            kernels::AudioComb { x, base, starts, y, ends, rows, samples, delay, runs, feedback, direct, delayed }
                .launch_as(op)
        };
        let mut starts = None;
        if runs > 1 {
            let ends = Tensor::uninit(op, x.device(), [rows, runs * delay])?;
            launch(None, None, None, Some(&ends))?;
            // From run to run the line's contents follow the same recurrence, with the feedback of a whole run.
            let across = Self { delay, feedback: self.feedback.powi(STEPS as i32), direct: 0.0, delayed: 1.0 };
            starts = Some(across.run(op, &ends, None)?);
        }
        let y = x.uninit_like(op)?;
        launch(base, starts.as_ref(), Some(&y), None).map(|()| y)
    }
}
