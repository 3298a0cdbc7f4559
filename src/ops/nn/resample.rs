//! Resizing by filters of any width, one axis at a time. The host lists each output's taps and their weights.

use super::Interpolation;
use crate::{Float, Result, Tensor};

/// The parameter of Keys' cubic in PyTorch, which with antialiasing is −0.5.
pub const SHARPNESS: f64 = -0.75;

/// Keys' cubic convolution kernel.
fn cubic(distance: f64, a: f64) -> f64 {
    match distance.abs() {
        d if d < 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
        d if d < 2.0 => a * (((d - 5.0) * d + 8.0) * d - 4.0),
        _ => 0.0,
    }
}

/// The inputs of output `at`, with their weights.
fn taps(filter: Interpolation, inputs: usize, outputs: usize, at: usize) -> Vec<(usize, f64)> {
    let scale = inputs as f64 / outputs as f64;
    let centre = scale * (at as f64 + 0.5);
    let four_around = |place: f64| {
        let tap = |index: f64| ((index.max(0.0) as usize).min(inputs - 1), cubic(index - place, SHARPNESS));
        [-1.0, 0.0, 1.0, 2.0].map(|step| tap(place.floor() + step)).into()
    };
    let widened = |radius: f64, kernel: fn(f64) -> f64| {
        let stretch = scale.max(1.0);
        let inside = (centre - radius * stretch + 0.5) as usize..inputs.min((centre + radius * stretch + 0.5) as usize);
        let weight = |index: usize| kernel((index as f64 + 0.5 - centre) / stretch);
        let total: f64 = inside.clone().map(weight).sum();
        inside.map(|index| (index, weight(index) / total)).collect()
    };
    match filter {
        Interpolation::Bicubic => four_around(centre - 0.5),
        Interpolation::BicubicCorners => four_around((at * (inputs - 1)) as f64 / (outputs - 1).max(1) as f64),
        Interpolation::BilinearAntialiased => widened(1.0, |distance| (1.0 - distance.abs()).max(0.0)),
        Interpolation::BicubicAntialiased => widened(2.0, |distance| cubic(distance, -0.5)),
        // PyTorch rounds the scale to `f32`, which decides some pixels.
        _ => vec![((((at as f32 + 0.5) * (inputs as f32 / outputs as f32)) as usize).min(inputs - 1), 1.0)],
    }
}

impl<T: Float> Tensor<T> {
    /// For the filters that the pooling kernel lacks.
    pub(super) fn resampled(&self, op: &'static str, size: [usize; 2], filter: Interpolation) -> Result<Self> {
        let channels = self.rank() - 3;
        let mut x = self.axis_to_end(channels).cast::<f32>()?;
        for (axis, outputs) in (channels..).zip(size) {
            let rows: Vec<_> = (0..outputs).map(|at| taps(filter, x.shape()[axis], outputs, at)).collect();
            let width = rows.iter().map(Vec::len).max().unwrap_or(1);
            let filled =
                rows.iter().flat_map(|row| (0..width).map(|tap| row.get(tap).copied().unwrap_or((row[0].0, 0.0))));
            let (indices, weights): (Vec<u32>, Vec<f32>) =
                filled.map(|(index, weight)| (index as u32, weight as f32)).unzip();
            let picked = x.index_select(axis as isize, &Tensor::from_slice(x.device(), &indices, [indices.len()])?)?;
            let (before, after) = (&x.shape()[..axis], &x.shape()[axis + 1..]);
            let weights = Tensor::from_slice(x.device(), &weights, &[outputs, width, 1, 1][..2 + after.len()])?;
            x = picked
                .reshaped(op, [before, &[outputs, width], after].concat())?
                .mul(weights)?
                .sum(axis as isize + 1)?;
        }
        Ok(x.cast::<T>()?.end_to_axis(channels))
    }
}
