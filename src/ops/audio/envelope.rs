//! The outline of a waveform, for drawing it.

use super::clips::Clips;
use crate::{Result, Tensor, kernels};

/// The lanes that share a bin, unless it has fewer samples, and the most samples that they take in one piece.
const LANES: usize = 32;
const SAMPLES_PER_TEAM: usize = 8192;
const MAX_BINS: usize = 1 << 24;

/// The least and the greatest sample in each of `bins` runs that cover a clip evenly, as [batch, channels, bins].
///
/// A sample on the boundary belongs to both runs, so there may be more bins than samples, up to 2²⁴.
///
/// Reference: `torch.nn.functional.adaptive_max_pool1d`.
pub fn waveform_envelope(clips: &Tensor<f32>, bins: usize) -> Result<(Tensor<f32>, Tensor<f32>)> {
    let clips = Clips::new("waveform_envelope", clips)?;
    let Clips { op, ref x, rows, samples, .. } = clips;
    clips.items().expect((1..=MAX_BINS).contains(&bins), "bins", format_args!("from 1 to {MAX_BINS}"), bins)?;
    let (len, edge) = (samples.div_ceil(bins), |bin: usize| bin as u64 * samples as u64);
    let pieces = len.div_ceil(SAMPLES_PER_TEAM);
    let lanes = if len < LANES { 1 } else { LANES };
    let (least, greatest) = (&clips.result(&[bins, pieces])?, &clips.result(&[bins, pieces])?);
    let edges = (0..bins).flat_map(|bin| [edge(bin) / bins as u64, edge(bin + 1).div_ceil(bins as u64)]);
    let edges = &clips.upload(&edges.map(|edge| edge as u32).collect::<Vec<_>>())?;
    kernels::AudioEnvelope { x, edges, least, greatest, rows, samples, bins, pieces, lanes }.launch_as(op)?;
    if pieces == 1 { Ok((least.squeeze(-1)?, greatest.squeeze(-1)?)) } else { Ok((least.min(-1)?, greatest.max(-1)?)) }
}
