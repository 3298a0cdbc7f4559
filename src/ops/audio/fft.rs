//! The Fourier transform behind the spectral ops: in shared memory where a frame fits, and otherwise in passes over
//! device memory, with Bluestein's convolution for a size that has a large prime factor.

use std::f64::consts::{PI, TAU};

use super::clips::Clips;
use crate::{Result, Tensor, kernels};

pub const MAX_SIZE: usize = 1 << 24;

/// The radices that fft.comp has, and its passes.
const RADICES: [usize; 5] = [8, 4, 2, 5, 3];
const PASSES: usize = 6;
/// The largest radix of a pass over device memory.
const LONG_RADIX: usize = 16;

/// The frames of some clips.
pub struct Frames<'a> {
    pub clips: &'a Clips,
    pub size: usize,
    /// The frames of one row.
    pub count: usize,
    pub hop: usize,
    pub padding: usize,
    pub reflects: bool,
    pub window: Option<Vec<f64>>,
}

/// Weights for a run of bins, from `first` on.
pub struct Band {
    pub first: usize,
    pub weights: Vec<f32>,
}

/// How the frames fit in shared memory.
struct Tile {
    radices: [usize; PASSES],
    frames: usize,
    pitch: usize,
    lanes: usize,
}

impl Frames<'_> {
    pub fn bins(&self) -> usize {
        self.size / 2 + 1
    }

    /// The complex spectra, with `axes` in place of the samples.
    pub fn spectra(&self, axes: &[usize]) -> Result<Tensor<f32>> {
        Ok(self.tracked(self.untracked_spectra(axes)?))
    }

    pub fn untracked_spectra(&self, axes: &[usize]) -> Result<Tensor<f32>> {
        let y = self.clips.result(axes)?;
        match self.tile() {
            Some(tile) => self.in_tiles(tile, &y, &[], 0.0)?,
            None => self.in_passes(&y, None)?,
        }
        Ok(y)
    }

    /// Each band's weighted sum of the bins' sizes to a `power`, as […, bands, frames].
    pub fn bands(&self, bands: &[Band], power: f32) -> Result<Tensor<f32>> {
        let clips = self.clips;
        let bins = self.bins();
        let is_tracked = clips.input.records();
        if let Some(tile) = self.tile().filter(|_| !is_tracked) {
            let y = clips.result(&[bands.len(), self.count])?;
            return self.in_tiles(tile, &y, bands, power).map(|()| y);
        }
        let matrix = Tensor::uninit(clips.op, clips.x.device(), [bands.len(), bins])?;
        let powers = if is_tracked {
            let energies = self.spectra(&[bins, self.count, 2])?.square()?.sum(-1)?;
            if power == 2.0 { energies } else { energies.pow_off_zero(power / 2.0)? }
        } else {
            let powers = clips.result(&[bins, self.count])?;
            self.in_passes(&powers, Some(power)).map(|()| powers)?
        };
        let mut weights = vec![0.0; matrix.numel()];
        for (row, band) in weights.chunks_mut(bins).zip(bands) {
            row[band.first..][..band.weights.len()].copy_from_slice(&band.weights);
        }
        matrix.write(&weights)?;
        matrix.matmul(&powers)
    }

    fn weight(&self, at: usize) -> f64 {
        self.window.as_ref().map_or(1.0, |window| window[at])
    }

    fn tile(&self) -> Option<Tile> {
        let points = Some(self.size / 2).filter(|_| self.size.is_multiple_of(2))?;
        let mut radices = factors(points, RADICES.into_iter()).filter(|radices| radices.len() <= PASSES)?;
        // With an even radix last, the reversed order has an odd stride wherever it can, and so meets in no bank.
        radices.reverse();
        let radices = std::array::from_fn(|pass| radices.get(pass).copied().unwrap_or(1));
        let pitch = (points + 1) | 1;
        let limits = &self.clips.x.device().info().limits;
        let tuning = &self.clips.x.device().tuning().fft;
        let bytes = 8 * (pitch + 1);
        let frames = 1 << (tuning.shared_bytes / bytes).min(tuning.max_frames).checked_ilog2()?;
        let doubled = frames * bytes >= tuning.doubling_bytes && limits.invocations as usize >= 2 * tuning.workgroup;
        Some(Tile { radices, frames, pitch, lanes: if doubled { 2 * tuning.workgroup } else { tuning.workgroup } })
    }

    fn in_tiles(&self, tile: Tile, y: &Tensor<f32>, bands: &[Band], power: f32) -> Result<()> {
        let clips = self.clips;
        let points = self.size / 2;
        let [r0, r1, r2, r3, r4, r5] = tile.radices;
        let roots = (0..points).flat_map(|k| [k, 2 * k]).flat_map(|k| unit(-TAU * k as f64 / self.size as f64, 1.0));
        let table: Vec<f32> = roots.chain((0..self.size).map(|at| self.weight(at) as f32 / 2.0)).collect();
        let (mut places, mut weights) = (Vec::new(), Vec::new());
        for band in bands {
            places.extend([band.first, band.weights.len(), weights.len(), 0].map(|word| word as u32));
            weights.extend(&band.weights);
        }
        let filters = (!bands.is_empty()).then(|| Ok((clips.upload(&places)?, clips.upload::<f32>(&weights)?)));
        let filters = filters.transpose()?;
        kernels::AudioFft {
            x: &clips.x,
            table: &clips.upload(&table)?,
            bands: filters.as_ref().map(|filters| &filters.0),
            weights: filters.as_ref().map(|filters| &filters.1),
            y,
            rows: clips.rows,
            samples: clips.samples,
            frames: self.count,
            hop: self.hop,
            padding: self.padding,
            reflects: self.reflects.into(),
            band_count: bands.len(),
            weights_len: weights.len(),
            power,
            workgroup: tile.lanes,
            held: tile.frames,
            points,
            pitch: tile.pitch,
            r0,
            r1,
            r2,
            r3,
            r4,
            r5,
        }
        .launch_as(clips.op)
    }

    /// Fills `y` with the spectra, or with their sizes to a `power`.
    fn in_passes(&self, y: &Tensor<f32>, power: Option<f32>) -> Result<()> {
        let clips = self.clips;
        let size = self.size;
        let frames = self.count;
        let bins = self.bins();
        let &Clips { op, ref x, rows, samples, .. } = clips;
        let direct = long_radices(size).is_some();
        let points = if direct { size } else { (2 * size - 1).next_power_of_two() };
        let cut = clips.result(&[frames, points, 2])?;
        let table =
            |len: usize, value: &dyn Fn(usize) -> [f32; 2]| clips.upload(&(0..len).flat_map(value).collect::<Vec<_>>());
        // Bluestein: with jk = (j² + k² − (k − j)²) / 2, the transform is a convolution between two chirps.
        let chirp =
            |at: usize| if direct { 0.0 } else { -PI * ((at as u64).pow(2) % (2 * size as u64)) as f64 / size as f64 };

        let weighs = self.window.is_some() || !direct;
        let factors = weighs.then(|| table(size, &|at| unit(chirp(at), self.weight(at)))).transpose()?;
        let factors = factors.as_ref();
        let hop = self.hop;
        let padding = self.padding;
        let reflects = self.reflects.into();
        kernels::AudioFftFrames { x, factors, y: &cut, rows, samples, frames, hop, padding, reflects, size, points }
            .launch_as(op)?;
        let mut spectra = transform(op, cut, points, None)?;
        let mut factors = None;
        if !direct {
            let away = |at: usize| at.min(points - at);
            let filter = table(points, &|at| unit(-chirp(away(at)), f64::from(away(at) < size)))?;
            // The inverse transform is the forward one read backwards.
            spectra = transform(op, spectra, points, Some(&transform(op, filter, points, None)?))?;
            factors = Some(table(bins, &|at| unit(chirp(at), (points as f64).recip()))?);
        }
        let factors = factors.as_ref();
        let powers = power.is_some();
        let power = power.unwrap_or(0.0);
        kernels::AudioFftBins { x: &spectra, factors, y, rows, frames, points, bins, power, powers }.launch_as(op)
    }
}

/// The transform of each run of `points` complex numbers, after multiplying them by `factors`.
fn transform(
    op: &'static str,
    mut x: Tensor<f32>,
    points: usize,
    mut factors: Option<&Tensor<f32>>,
) -> Result<Tensor<f32>> {
    let count = x.numel() / (2 * points);
    let mut done = 1;
    for radix in long_radices(points).expect("the caller chose a size with small factors") {
        let y = x.uninit_like(op)?;
        kernels::AudioFftPass { x: &x, factors: factors.take(), y: &y, count, points, done, radix }.launch_as(op)?;
        (x, done) = (y, done * radix);
    }
    Ok(x)
}

fn long_radices(points: usize) -> Option<Vec<usize>> {
    factors(points, (2..=LONG_RADIX).rev())
}

/// `number` as a product of `choices`, each taken as often as it goes.
fn factors(mut number: usize, choices: impl Iterator<Item = usize>) -> Option<Vec<usize>> {
    let mut factors = Vec::new();
    for choice in choices {
        while number.is_multiple_of(choice) {
            factors.push(choice);
            number /= choice;
        }
    }
    (number == 1).then_some(factors)
}

fn unit(angle: f64, scale: f64) -> [f32; 2] {
    let (sine, cosine) = angle.sin_cos();
    [(scale * cosine) as f32, (scale * sine) as f32]
}
