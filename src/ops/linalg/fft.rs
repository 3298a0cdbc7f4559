//! The launches of a Fourier transform: Stockham's mixed-radix FFT, and Bluestein's chirp for large prime factors.

use super::panel::{Capacity, WORKGROUP};
use crate::kernels::{self, FftPass};
use crate::{Device, Padding, Result, Tensor};

/// The sign of the exponent.
pub const FORWARD: f32 = -1.0;
pub const INVERSE: f32 = 1.0;

/// The radices that fft.comp has, and its stages.
const RADICES: [usize; 5] = [8, 4, 2, 5, 3];
const STAGES: usize = 6;
/// The greatest prime that a pass of its own sums directly.
const MAX_RADIX: usize = 61;
const COMPLEX_BYTES: usize = 8;

/// `number` as a product of `choices`, each taken as often as it goes, and what is left.
fn factors(mut number: usize, choices: impl IntoIterator<Item = usize>) -> (Vec<usize>, usize) {
    let mut factors = Vec::new();
    for choice in choices {
        while number.is_multiple_of(choice) {
            factors.push(choice);
            number /= choice;
        }
    }
    (factors, number)
}

/// The most points of each of `held` transforms in a workgroup's shared memory.
fn max_points(device: &Device, held: usize) -> usize {
    let each = |bytes: usize| bytes / (COMPLEX_BYTES * held);
    each(device.tuning().fft.shared_bytes).min(each(Capacity::of(device).shared_bytes) - 1)
}

/// The transforms that a workgroup takes side by side where their elements lie apart.
fn neighbours(device: &Device) -> usize {
    device.tuning().fft.max_frames.clamp(1, WORKGROUP)
}

fn takes_one_pass(device: &Device, len: usize) -> bool {
    let (stages, rest) = factors(len, RADICES);
    rest == 1 && (1..=STAGES).contains(&stages.len()) && len <= max_points(device, 1)
}

/// `len` as the fewest radices, about equal, that fit in shared memory. It has no prime factor past 5.
fn long_radices(device: &Device, len: usize) -> Vec<usize> {
    let (primes, most) = (factors(len, [5, 3, 2]).0, max_points(device, neighbours(device)));
    let shared_out = |passes: usize| {
        let mut radices = vec![1; passes];
        primes.iter().for_each(|prime| *radices.iter_mut().min().expect("there is a pass") *= prime);
        radices
    };
    let fits = |&radix: &usize| radix <= most && factors(radix, RADICES).0.len() <= STAGES;
    (1..primes.len()).map(shared_out).find(|radices| radices.iter().all(fits)).unwrap_or(primes)
}

impl Tensor<f32> {
    /// The transform of [..., len, 2], without a factor.
    pub(super) fn untracked_dft(&self, op: &'static str, direction: f32) -> Result<Self> {
        let [rows, len, _] = self.matrix_sizes(op)?;
        if len == 1 || rows == 0 {
            return self.untracked_copy(op);
        }
        if takes_one_pass(self.device(), len) {
            return self.fft_pass(op, FftPass::Only, len, 1, direction);
        }
        let awkward = factors(len, RADICES).1;
        let (primes, 1) = factors(awkward, 7..=MAX_RADIX) else { return self.detach().chirped(op, len, direction) };
        let (mut x, mut done) = (self.untracked_contiguous(op)?, 1);
        for radix in long_radices(self.device(), len / awkward) {
            let pass = if done == 1 { FftPass::First } else { FftPass::Later };
            (x, done) = (x.fft_pass(op, pass, radix, done, direction)?, done * radix);
        }
        for radix in primes {
            let y = x.uninit_like(op)?;
            kernels::StockhamStep { x: &x, y: &y, rows, len, done, radix, direction }.launch_as(op)?;
            (x, done) = (y, done * radix);
        }
        Ok(x)
    }

    /// The first len / 2 + 1 bins of the real numbers in [..., len]. Pairs of them serve as half as many complex ones.
    pub(super) fn untracked_real_dft(&self, op: &'static str) -> Result<Self> {
        let (rows, len) = self.rows_and_width(op)?;
        let (batch, points) = (&self.shape()[..self.rank() - 1], len / 2);
        if len % 2 == 1 || rows == 0 {
            let complex = self.detach().unsqueezed(op, -1)?.pad([0, 1], Padding::Constant(0.0))?;
            return complex.untracked_dft(op, FORWARD)?.narrow(-2, 0, points + 1);
        }
        let pairs = self.detach().reshaped(op, [batch, &[points, 2]].concat())?;
        if takes_one_pass(self.device(), points) {
            return pairs.fft_pass(op, FftPass::Real, points, 1, FORWARD);
        }
        let y = Self::uninit(op, self.device(), pairs.batched(&[points + 1, 2]))?;
        let x = &pairs.untracked_dft(op, FORWARD)?.aligned_pairs(op)?;
        kernels::RealBins { x, y: &y, rows, points }.launch_as(op).map(|()| y)
    }

    /// So that a complex number is one load.
    fn aligned_pairs(&self, op: &'static str) -> Result<Self> {
        if self.layout().offset.is_multiple_of(2) { self.untracked_contiguous(op) } else { self.untracked_copy(op) }
    }

    fn fft_pass(&self, op: &'static str, pass: FftPass, points: usize, done: usize, direction: f32) -> Result<Self> {
        let ([rows, len, _], device) = (self.matrix_sizes(op)?, self.device());
        let bins = len + usize::from(pass == FftPass::Real);
        let y = Self::uninit(op, device, self.batched(&[bins, 2]))?;
        let stages = factors(points, RADICES).0;
        let [r0, r1, r2, r3, r4, r5] = std::array::from_fn(|stage| stages.get(stage).copied().unwrap_or(1));
        // A lane has about one butterfly of the first stage.
        let butterflies = points / r0;
        let least = if matches!(pass, FftPass::First | FftPass::Later) { neighbours(device) } else { 1 };
        let held = (WORKGROUP / butterflies / least).max(1) * least;
        kernels::StockhamPass {
            x: &self.aligned_pairs(op)?,
            y: &y,
            rows,
            len,
            bins,
            done,
            direction,
            workgroup: (held * butterflies).next_power_of_two().min(Capacity::of(device).lanes),
            held,
            points,
            pass,
            r0,
            r1,
            r2,
            r3,
            r4,
            r5,
        }
        .launch_as(op)?;
        Ok(y)
    }

    /// Since 2jk = j² + k² − (k − j)², the transform is a convolution with a chirp, which any longer FFT can do.
    fn chirped(&self, op: &'static str, len: usize, direction: f32) -> Result<Self> {
        let long = (2 * len - 1).next_power_of_two();
        let wave = |at: usize| {
            let (sin, cos) = (std::f64::consts::PI * (at * at % (2 * len)) as f64 / len as f64).sin_cos();
            [cos as f32, direction * sin as f32]
        };
        let chirp = Self::from_slice(self.device(), &(0..len).flat_map(wave).collect::<Vec<_>>(), [len, 2])?;
        let conjugate =
            |at: usize| Some(at.min(long - at)).filter(|&at| at < len).map(wave).map_or([0.0; 2], |[x, y]| [x, -y]);
        let filter = Self::from_slice(self.device(), &(0..long).flat_map(conjugate).collect::<Vec<_>>(), [long, 2])?;
        let signal = self.complex_mul(&chirp)?.pad([0, 0, 0, (long - len) as isize], Padding::Constant(0.0))?;
        let spectrum = signal.untracked_dft(op, FORWARD)?.complex_mul(&filter.untracked_dft(op, FORWARD)?)?;
        spectrum.untracked_dft(op, INVERSE)?.narrow(-2, 0, len)?.complex_mul(&chirp.div(long as f64)?)
    }

    fn complex_mul(&self, other: &Self) -> Result<Self> {
        let (own, parts) = (self.split([1, 1], -1)?, other.split([1, 1], -1)?);
        own[0].mul(other)?.add(own[1].mul(Self::concat(&[&parts[1].neg()?, &parts[0]], -1)?)?)
    }
}
