//! The frequencies of a rotary embedding, and the ways to stretch them over a longer context.

use std::f64::consts::TAU;

use crate::RopePairing;

/// A layer's rotary embedding.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rotary {
    /// Radians a position, for each pair. Elements of a head past the pairs stay as they are.
    pub frequencies: Vec<f64>,
    /// LongRoPE (arXiv:2402.13753): a number of tokens, and the frequencies for sequences that are longer.
    pub long: Option<(usize, Vec<f64>)>,
    /// The factor on the turned elements of both queries and keys.
    pub magnitude: f64,
    /// Which elements turn together.
    pub pairing: RopePairing,
}

impl Rotary {
    /// Turns `size` elements, pair i by `base`^(−2i / size) radians a position.
    pub fn new(size: usize, base: f64, pairing: RopePairing) -> Self {
        let frequencies = (0..size).step_by(2).map(|i| base.powf(-(i as f64) / size as f64)).collect();
        Self { frequencies, long: None, magnitude: 1.0, pairing }
    }

    /// Position interpolation (arXiv:2306.15595): every pair is slowed by `factor`.
    #[must_use]
    pub fn linear(self, factor: f64) -> Self {
        self.interpolated(factor, |_, _| 1.0)
    }

    /// Llama 3's scaling. Pairs that turn more than `high` times within the first `context` keep their speed, and
    /// those that turn fewer than `low` times are slowed by `factor`.
    #[must_use]
    pub fn llama3(self, factor: f64, context: usize, [low, high]: [f64; 2]) -> Self {
        self.interpolated(factor, |_, frequency| (high - context as f64 * frequency / TAU) / (high - low))
    }

    /// YaRN (arXiv:2309.00071), for an embedding fresh from [`new`](Self::new) with this `base`. As
    /// [`llama3`](Self::llama3), but the ramp is linear in the pair's index, and the magnitude grows. With
    /// `truncate`, which is usual, the ramp starts and ends at whole pairs.
    #[must_use]
    pub fn yarn(self, base: f64, factor: f64, context: usize, [low, high]: [f64; 2], truncate: bool) -> Self {
        let pairs = self.frequencies.len() as f64;
        let pair_that_turns = |times: f64| pairs * (context as f64 / (times * TAU)).ln() / base.ln();
        let (first, last) = (pair_that_turns(high), pair_that_turns(low));
        let (first, last) = if truncate { (first.floor(), last.ceil()) } else { (first, last) };
        let (first, last) = (first.max(0.0), last.min(2.0 * pairs - 1.0));
        let ramp = if last == first { 1e-3 } else { last - first };
        let magnitude = 1.0 + 0.1 * factor.max(1.0).ln();
        Self { magnitude, ..self.interpolated(factor, |pair, _| (pair as f64 - first) / ramp) }
    }

    /// `share` says from a pair's index and frequency how far it is slowed: not at all at 0, and by `factor` at 1.
    fn interpolated(mut self, factor: f64, share: impl Fn(usize, f64) -> f64) -> Self {
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            let share = share(pair, *frequency).clamp(0.0, 1.0);
            *frequency *= 1.0 - share + share / factor;
        }
        self
    }

    /// The frequencies, each over its own divisor.
    pub(crate) fn divided(&self, divisors: &[f64]) -> Vec<f64> {
        self.frequencies.iter().zip(divisors).map(|(frequency, divisor)| frequency / divisor).collect()
    }
}
