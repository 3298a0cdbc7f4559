//! Recursive filters of second order, as a parallel scan over time.
//!
//! Reference: `scipy.signal.sosfilt`.

use super::clips::Clips;
use crate::{Error, Result, Tensor, kernels};

/// As in the schema: the samples of a lane and of a workgroup, and the length of a section's table.
const RUN: usize = 16;
const TILE: usize = 128 * RUN;
const ENTRY: usize = 36;

/// Filters each channel by (b₀ + b₁z⁻¹ + b₂z⁻²) / (a₀ + a₁z⁻¹ + a₂z⁻²), from rest and without clamping.
///
/// # Errors
/// [`Error::Argument`] for an unstable filter: both poles must lie inside the unit circle.
pub fn biquad(clips: &Tensor<f32>, b: [f64; 3], a: [f64; 3]) -> Result<Tensor<f32>> {
    let clips = Clips::new("biquad", clips)?;
    cascade(&clips, &[Section::new(clips.op, ["b", "a"], b, a)?])
}

/// One [`biquad`] after another. Each section is [b₀, b₁, b₂, a₀, a₁, a₂], as SciPy designs them.
///
/// # Errors
/// [`Error::Argument`] without a section, or for an unstable one.
pub fn sos_filter(clips: &Tensor<f32>, sections: &[[f64; 6]]) -> Result<Tensor<f32>> {
    let clips = Clips::new("sos_filter", clips)?;
    clips.items().expect(!sections.is_empty(), "sections", "at least one", sections)?;
    let section =
        |&[b0, b1, b2, a0, a1, a2]: &[f64; 6]| Section::new(clips.op, ["sections"; 2], [b0, b1, b2], [a0, a1, a2]);
    cascade(&clips, &sections.iter().map(section).collect::<Result<Vec<_>>>()?)
}

/// A section whose poles are `centre` ± √`gap`.
///
/// In that form `f32` keeps poles near 1 in place, where it would not hold a₁ and a₂ closely enough.
struct Section {
    centre: f64,
    gap: f64,
    /// The output's share of the input, and of the two parts of the state.
    direct: f64,
    outputs: [f64; 2],
}

impl Section {
    fn new(op: &'static str, names: [&'static str; 2], b: [f64; 3], a: [f64; 3]) -> Result<Self> {
        let ([b0, b1, b2], [_, a1, a2]) = (b.map(|b| b / a[0]), a.map(|each| each / a[0]));
        if !(a[0].is_finite() && a2 < 1.0 && a1.abs() < 1.0 + a2) {
            return Err(Error::argument(op, names[1], "stable, with both poles inside the unit circle", a));
        }
        if ![b0, b1, b2].iter().all(|&b| (b as f32).is_finite()) {
            return Err(Error::argument(op, names[0], "finite", b));
        }
        let centre = -a1 / 2.0;
        let first = b1 - b0 * a1;
        Ok(Self { centre, gap: centre * centre - a2, direct: b0, outputs: [first, b2 - b0 * a2 + first * centre] })
    }

    /// What biquad.glsl reads. After the coefficients come the pole's powers for 1, 2, 4 and more runs.
    fn table(&self) -> impl Iterator<Item = f32> {
        let squared = |&[u, v]: &[f64; 2]| Some([u * u + self.gap * v * v, 2.0 * u * v]);
        let powers = std::iter::successors(Some([self.centre, 1.0]), squared).skip(RUN.ilog2() as usize);
        let head = [[self.gap, self.direct], [self.centre, 1.0], self.outputs];
        head.into_iter().chain(powers).flatten().take(ENTRY).map(|value| value as f32)
    }
}

fn cascade(clips: &Clips, sections: &[Section]) -> Result<Tensor<f32>> {
    let &Clips { op, rows, samples, .. } = clips;
    let mut x = clips.x.clone();
    let table = &clips.upload(&sections.iter().flat_map(Section::table).collect::<Vec<_>>())?;
    let tiles = samples.div_ceil(TILE);
    let sections = sections.len();
    // Each pass applies the section before `next`, and measures for `next` what each tile adds to the state.
    let mut starts = None;
    for next in usize::from(tiles == 1)..=sections {
        let y = (next > 0).then(|| x.uninit_like(op)).transpose()?;
        let ends = (tiles > 1 && next < sections).then(|| clips.result(&[tiles, 2])).transpose()?;
        kernels::AudioBiquad {
            x: &x,
            table,
            starts: starts.as_ref(),
            y: y.as_ref(),
            ends: ends.as_ref(),
            rows,
            samples,
            tiles,
            sections,
            section: next.saturating_sub(1),
            next,
        }
        .launch_as(op)?;
        if let Some(ends) = &ends {
            let starts = &*starts.insert(ends.uninit_like(op)?);
            kernels::AudioBiquadCarry { ends, table, starts, rows, tiles, sections, section: next }.launch_as(op)?;
        }
        x = y.unwrap_or(x);
    }
    Ok(x)
}
