//! Ops that change each sample's level.
//!
//! Reference: torchaudio.

use super::clips::Clips;
use crate::kernels::{self, Shaping};
use crate::ops::setters;
use crate::{PerItem, Result, Tensor};

/// How the level of a [`fade`] rises over a time t from 0 to 1. Fading out is the mirror image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum FadeShape {
    /// t.
    #[default]
    Linear,
    /// t · 2^(t − 1).
    Exponential,
    /// log₁₀(1 + 10t), up to 1.
    Logarithmic,
    /// sin(πt / 2).
    QuarterSine,
    /// sin²(πt / 2).
    HalfSine,
}

/// What [`normalize`] measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loudness {
    /// The largest size of a sample.
    Peak,
    /// The root of the mean square.
    Rms,
}

/// The settings of [`amplitude_to_db`].
#[derive(Debug, Clone, Copy)]
pub struct DecibelOptions {
    power: bool,
    floor: f32,
    reference: f32,
    top_db: Option<f32>,
}

impl Default for DecibelOptions {
    fn default() -> Self {
        Self { power: false, floor: 1e-10, reference: 1.0, top_db: None }
    }
}

impl DecibelOptions {
    setters! {
        /// Whether the values are powers, with 10 dB to a factor of ten. They start as amplitudes, with 20.
        power: bool;
        /// The least value that counts. It starts as 1e-10.
        floor: f32;
        /// The value of 0 dB. It starts as 1.
        reference: f32;
        /// How far below its clip's greatest a result may lie.
        top_db: f32 => Some;
    }
}

/// What a shaping reads beside the clips; level.comp gives each its meaning.
#[derive(Default)]
pub struct Operands<'a> {
    other: Option<&'a Tensor<f32>>,
    a: Option<Tensor<f32>>,
    b: Option<Tensor<f32>>,
    fades: [usize; 2],
    curve: FadeShape,
    least: f32,
    scale: f32,
    shift: f32,
    range: f32,
}

impl<'a> Operands<'a> {
    pub fn new(a: Tensor<f32>, b: Option<Tensor<f32>>, other: Option<&'a Tensor<f32>>) -> Self {
        Self { a: Some(a), b, other, ..Self::default() }
    }
}

impl Clips {
    pub(super) fn shaped(&self, shaping: Shaping, operands: Operands) -> Result<Tensor<f32>> {
        let &Self { op, ref x, rows, samples, .. } = self;
        let Operands { other, a, b, fades, curve, least, scale, shift, range } = operands;
        let y = x.uninit_like(op)?;
        let a = a.as_ref();
        let b = b.as_ref();
        kernels::AudioShape {
            x,
            other,
            a,
            b,
            y: &y,
            rows,
            clip_rows: x.shape()[1..x.rank() - 1].iter().product(),
            samples,
            a_len: a.map_or(0, Tensor::numel),
            b_len: b.map_or(0, Tensor::numel),
            fades,
            curve: curve as usize,
            least,
            scale,
            shift,
            range,
            shaping,
        }
        .launch_as(op)?;
        Ok(y)
    }

    /// `scale` · log₁₀(x) + `shift`, with x at least `least`, and the result within `range` of its clip's greatest.
    pub(super) fn logarithm(&self, least: f32, scale: f32, shift: f32, range: Option<f32>) -> Result<Tensor<f32>> {
        if self.input.records() {
            let y = self.input.clamp(f64::from(least), None)?.log10()?.mul(scale)?.add(shift)?;
            let clip: Vec<_> = (1..y.rank() as isize).collect();
            return range.map_or(Ok(y.clone()), |range| y.maximum(y.max_keepdim(clip)?.sub(range)?));
        }
        let b = range.map(|_| self.x.flatten(1, -1)?.max(1)).transpose()?;
        self.shaped(
            Shaping::Decibels,
            Operands { b, least, scale, shift, range: range.unwrap_or(0.0), ..Operands::default() },
        )
    }
}

/// Makes each clip louder by `decibels`.
pub fn gain(clips: &Tensor<f32>, decibels: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let clips = Clips::new("gain", clips)?;
    clips.shaped(Shaping::Gain, Operands::new(clips.items().finite("decibels", decibels)?, None, None))
}

/// Each sample raised to `low` and then lowered to `high`. NaN stays NaN.
///
/// Reference: `torch.clamp`.
pub fn clip(clips: &Tensor<f32>, low: impl PerItem<f32>, high: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let clips = Clips::new("clip", clips)?;
    let [low, high] = clips.items().bounds(low, high)?;
    clips.shaped(Shaping::Clip, Operands::new(low, Some(high), None))
}

/// Soft clipping: tanh(`drive` · x).
///
/// Reference: `torch.tanh`.
pub fn saturate(clips: &Tensor<f32>, drive: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let clips = Clips::new("saturate", clips)?;
    clips.shaped(Shaping::Saturate, Operands::new(clips.items().not_negative("drive", drive)?, None, None))
}

/// Fades the first `fade_in` samples in from silence, and the last `fade_out` out to it. The two may overlap.
pub fn fade(clips: &Tensor<f32>, fade_in: usize, fade_out: usize, shape: FadeShape) -> Result<Tensor<f32>> {
    let clips = Clips::new("fade", clips)?;
    for (name, len) in [("fade_in", fade_in), ("fade_out", fade_out)] {
        clips.items().expect(len <= clips.samples, name, format_args!("at most {} samples", clips.samples), len)?;
    }
    clips.shaped(Shaping::Fade, Operands { fades: [fade_in, fade_out], curve: shape, ..Operands::default() })
}

/// `weight` · `clips` + `other_weight` · `other`, which broadcasts to their shape.
///
/// Reference: PyTorch.
pub fn mix(
    clips: &Tensor<f32>,
    other: &Tensor<f32>,
    weight: impl PerItem<f32>,
    other_weight: impl PerItem<f32>,
) -> Result<Tensor<f32>> {
    let clips = Clips::new("mix", clips)?;
    let items = clips.items();
    let (a, b) = (items.finite("weight", weight)?, items.finite("other_weight", other_weight)?);
    let other = items.operand("other", &other.untracked_broadcast(clips.op, "other", clips.x.shape())?)?;
    clips.shaped(Shaping::Mix, Operands::new(a, Some(b), Some(&other)))
}

/// The mean of the channels, as [batch, 1, samples].
///
/// Reference: librosa.
pub fn to_mono(clips: &Tensor<f32>) -> Result<Tensor<f32>> {
    Clips::new("to_mono", clips)?.x.mean_keepdim(1)
}

/// Each sample less `coefficient` times the one before it. 0.97 is usual for speech.
pub fn pre_emphasis(clips: &Tensor<f32>, coefficient: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let clips = Clips::new("pre_emphasis", clips)?;
    clips.shaped(Shaping::PreEmphasis, Operands::new(clips.items().finite("coefficient", coefficient)?, None, None))
}

/// Scales each clip, all its channels alike, so that its `loudness` is `target`. Silence stays as it is.
///
/// Reference: librosa.
pub fn normalize(clips: &Tensor<f32>, loudness: Loudness, target: impl PerItem<f32>) -> Result<Tensor<f32>> {
    let clips = Clips::new("normalize", clips)?;
    let target = clips.items().not_negative("target", target)?;
    let whole = clips.x.flatten(1, -1)?;
    let (level, scale) = match loudness {
        Loudness::Peak => (whole.norm(f32::INFINITY, 1)?, 1.0),
        Loudness::Rms => (whole.norm(2.0, 1)?, (whole.shape()[1] as f32).sqrt().recip()),
    };
    clips.shaped(Shaping::Normalize, Operands { scale, ..Operands::new(target, Some(level), None) })
}

/// Amplitudes or powers in decibels, for a batch of any two or more axes, such as spectrograms.
///
/// `top_db` always works on each item of the first axis. torchaudio does so only from four axes.
pub fn amplitude_to_db(values: &Tensor<f32>, options: DecibelOptions) -> Result<Tensor<f32>> {
    let values = Clips::any("amplitude_to_db", "values", values, 2)?;
    let DecibelOptions { power, floor, reference, top_db } = options;
    for (name, value) in [("floor", floor), ("reference", reference)] {
        values.items().expect(value.is_normal() && value > 0.0, name, "finite and above 0", value)?;
    }
    values.items().expect(top_db.is_none_or(|range| range >= 0.0), "top_db", "not negative", top_db.unwrap_or(0.0))?;
    let scale = if power { 10.0 } else { 20.0 };
    values.logarithm(floor, scale, -scale * reference.max(floor).log10(), top_db)
}
