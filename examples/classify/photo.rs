//! A photo as timm prepares it for evaluation: resized, cropped to its centre, and normalised.

use std::ops::Range;
use std::path::Path;

use crate::decode::decode;

pub const SIDE: usize = 224;
/// The crop is 95% of the shorter side.
const RESIZED: usize = 235;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const STD: [f32; 3] = [0.229, 0.224, 0.225];
/// The bits after the point in Pillow's weights.
const FRACTION: u32 = 22;

/// The pixels as [SIDE, SIDE, 3].
pub fn load(path: &Path) -> Result<Vec<f32>, String> {
    let photo = decode(path)?.into_rgb8();
    let (width, height) = (photo.width() as usize, photo.height() as usize);
    let [across, down] = [width, height].map(|len| taps(len, RESIZED * len / width.min(height)));
    // Pillow resizes the rows first, and rounds to bytes after each pass. A byte's difference shows in the logits.
    let needed = down[0].0.start..down[SIDE - 1].0.end;
    let rows = photo.as_raw().chunks(3 * width).take(needed.end).skip(needed.start);
    let narrow: Vec<Vec<u8>> =
        rows.map(|row| (0..3 * SIDE).map(|at| blend(&across[at / 3], |x| row[3 * x + at % 3])).collect()).collect();
    let pixel = |y: usize, at: usize| f32::from(blend(&down[y], |row| narrow[row - needed.start][at])) / 255.0;
    Ok((0..SIDE * SIDE * 3).map(|i| (pixel(i / (3 * SIDE), i % (3 * SIDE)) - MEAN[i % 3]) / STD[i % 3]).collect())
}

/// Source pixels and their weights.
type Taps = (Range<usize>, Vec<i32>);

/// Those of the middle SIDE pixels of an axis that is resized from `len` to `resized`, with an antialiased bicubic.
fn taps(len: usize, resized: usize) -> Vec<Taps> {
    let scale = len as f64 / resized as f64;
    let first = ((resized - SIDE) as f64 / 2.0).round_ties_even();
    let stretch = scale.max(1.0);
    let taps = |at: usize| {
        let centre = (first + at as f64 + 0.5) * scale;
        let sources = (centre - 2.0 * stretch + 0.5) as usize..len.min((centre + 2.0 * stretch + 0.5) as usize);
        let weights = sources.clone().map(|source| cubic(((source as f64 + 0.5 - centre) / stretch).abs()));
        let unit = f64::from(1 << FRACTION) / weights.clone().sum::<f64>();
        (sources, weights.map(|weight| (weight * unit).round() as i32).collect())
    };
    (0..SIDE).map(taps).collect()
}

/// Catmull and Rom's.
fn cubic(distance: f64) -> f64 {
    match distance {
        ..1.0 => 1.0 + distance * distance * (1.5 * distance - 2.5),
        1.0..2.0 => 2.0 - distance * (4.0 - distance * (2.5 - 0.5 * distance)),
        _ => 0.0,
    }
}

fn blend((sources, weights): &Taps, pixel: impl Fn(usize) -> u8) -> u8 {
    let sum: i32 = sources.clone().zip(weights).map(|(source, weight)| i32::from(pixel(source)) * weight).sum();
    ((sum + (1 << (FRACTION - 1))) >> FRACTION).clamp(0, 255) as u8
}
