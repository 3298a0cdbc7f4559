//! Sampling in which each row of logits has its own settings, seed and history.
//!
//! Reference: the logits processors of `transformers`, and llama.cpp's penalties.

use std::collections::BTreeMap;

use crate::ops::setters;
use crate::{Error, Result, Tensor, kernels};

/// Keeps a lane's loops far below old lavapipe's cap on trips.
const MAX_VOCABULARY: usize = 1 << 20;

/// How one sequence draws its tokens. The penalties come first, and the rest in the order of their methods.
#[derive(Debug, Clone, Copy)]
pub struct Sampling {
    temperature: f32,
    top_k: usize,
    top_p: f32,
    min_p: f32,
    repetition_penalty: f32,
    frequency_penalty: f32,
    presence_penalty: f32,
    penalty_window: usize,
    seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            temperature: 0.0,
            top_k: usize::MAX,
            top_p: 1.0,
            min_p: 0.0,
            repetition_penalty: 1.0,
            frequency_penalty: 0.0,
            presence_penalty: 0.0,
            penalty_window: 64,
            seed: 0,
        }
    }
}

impl Sampling {
    setters! {
        /// Divides the logits. The default, 0, takes the likeliest token.
        temperature: f32;
        /// Keeps only this many of the likeliest tokens. Without it, all logits are sorted.
        top_k: usize;
        /// Keeps only the fewest of the likeliest whose chances add up to this.
        top_p: f32;
        /// Keeps only those that are at least this share as likely as the likeliest.
        min_p: f32;
        /// Divides a seen token's logit, or multiplies it if it is negative. The default is 1.
        repetition_penalty: f32;
        /// Is taken from a token's logit for each time that it was seen.
        frequency_penalty: f32;
        /// Is taken from a seen token's logit once.
        presence_penalty: f32;
        /// The latest tokens that count as seen, a prompt's too. The default is 64.
        penalty_window: usize;
        /// With the token's position, this alone sets the randomness of a draw.
        seed: u64;
    }

    pub(crate) fn check(&self, op: &'static str) -> Result<()> {
        let finite = f32::MIN..=f32::MAX;
        for (name, value, range, expected) in [
            ("temperature", self.temperature, 0.0..=f32::MAX, "finite and not negative"),
            ("top_p", self.top_p, 0.0..=1.0, "a probability"),
            ("min_p", self.min_p, 0.0..=1.0, "a probability"),
            ("repetition_penalty", self.repetition_penalty, f32::MIN_POSITIVE..=f32::MAX, "positive and finite"),
            ("frequency_penalty", self.frequency_penalty, finite.clone(), "finite"),
            ("presence_penalty", self.presence_penalty, finite, "finite"),
        ] {
            if !range.contains(&value) {
                return Err(Error::argument(op, name, expected, value));
            }
        }
        if self.top_k == 0 { Err(Error::argument(op, "top_k", "at least 1", 0)) } else { Ok(()) }
    }

    fn candidates(&self, vocabulary: usize) -> usize {
        if self.temperature == 0.0 { 1 } else { self.top_k.min(vocabulary) }
    }

    fn penalties(&self) -> [f32; 3] {
        [self.repetition_penalty, self.frequency_penalty, self.presence_penalty]
    }

    /// How often each penalised token was seen.
    fn seen(&self, history: &[i32]) -> BTreeMap<i32, u32> {
        let window = if self.penalties() == [1.0, 0.0, 0.0] { 0 } else { self.penalty_window };
        let mut counts = BTreeMap::new();
        history.iter().rev().take(window).for_each(|&token| *counts.entry(token).or_default() += 1);
        counts
    }
}

impl Tensor<f32> {
    /// Draws a token from each row of these [rows, vocabulary] logits, given that row's settings and its tokens so far.
    /// A row's draw depends on nothing else. A row with a NaN or +∞, or with only −∞, gives −1 and spoils no other.
    ///
    /// # Errors
    /// [`Error::Shape`] unless there are settings for each row, and [`Error::Argument`] for a bad one. A penalised token
    /// outside the vocabulary gives [`Error::Index`] when the result is read.
    pub fn sample_rows(&self, sequences: &[(Sampling, &[i32])]) -> Result<Tensor<i32>> {
        const OP: &str = "sample_rows";
        let (device, rows) = (self.device(), sequences.len());
        let vocabulary = match *self.shape() {
            [own, vocabulary] if own == rows && vocabulary > 0 => vocabulary,
            _ => return Err(Error::shape(OP, "input", format_args!("shape [{rows}, at least 1]"), self.shape())),
        };
        Error::within(OP, vocabulary, MAX_VOCABULARY, "tokens in a vocabulary")?;
        sequences.iter().try_for_each(|(sampling, _)| sampling.check(OP))?;
        let candidates = sequences.iter().map(|(sampling, _)| sampling.candidates(vocabulary)).max().unwrap_or(1);
        let (logits, tokens) = self.penalized(OP, sequences)?.top_k(candidates, 1, true)?;

        let shares: Vec<_> = sequences.iter().flat_map(|(own, _)| [own.temperature, own.top_p, own.min_p]).collect();
        let counters = sequences.iter().flat_map(|(own, history)| {
            [own.candidates(vocabulary) as u32, own.seed as u32, (own.seed >> 32) as u32, history.len() as u32]
        });
        let drawn = Tensor::uninit(OP, device, [rows])?;
        kernels::SampleRows {
            logits: &logits.untracked_contiguous(OP)?,
            tokens: &tokens.untracked_contiguous(OP)?,
            shares: &Tensor::from_slice(device, &shares, [rows, 3])?,
            counters: &Tensor::from_slice(device, &counters.collect::<Vec<_>>(), [rows, 4])?,
            drawn: &drawn,
            rows,
            candidates,
        }
        .launch_as(OP)?;
        Ok(drawn)
    }

    fn penalized(&self, op: &'static str, sequences: &[(Sampling, &[i32])]) -> Result<Self> {
        let counts: Vec<_> = sequences.iter().map(|(sampling, history)| sampling.seen(history)).collect();
        let Some(entries @ 1..) = counts.iter().map(BTreeMap::len).max() else { return Ok(self.detach()) };
        let padded = |counts: BTreeMap<i32, u32>| counts.into_iter().chain(std::iter::repeat((0, 0))).take(entries);
        let seen: Vec<_> =
            counts.into_iter().flat_map(padded).flat_map(|(token, count)| [token as u32, count]).collect();
        let penalties: Vec<_> = sequences.iter().flat_map(|(sampling, _)| sampling.penalties()).collect();
        let (rows, logits) = (sequences.len(), self.untracked_copy(op)?);
        kernels::PenalizeLogits {
            seen: &Tensor::from_slice(self.device(), &seen, [rows, entries, 2])?,
            penalties: &Tensor::from_slice(self.device(), &penalties, [rows, 3])?,
            logits: &logits,
            vocabulary: self.shape()[1],
            rows,
            entries,
        }
        .launch_as(op)?;
        Ok(logits)
    }
}
