//! Dropout that follows the model's mode.

use super::{Members, Module, TrainingMode};
use crate::{Error, Float, Result, Rng, Tensor};

/// `torch.nn.Dropout`.
#[derive(Debug, Clone)]
pub struct Dropout {
    p: f32,
    rng: Rng,
    mode: TrainingMode,
}

impl Dropout {
    /// A layer that zeroes each element with probability `p`. It draws from `rng`, whose counter it shares.
    ///
    /// # Errors
    /// [`Error::Argument`] unless `p` is a probability.
    pub fn new(rng: &Rng, p: f32) -> Result<Self> {
        match (0.0..=1.0).contains(&p) {
            true => Ok(Self { p, rng: rng.clone(), mode: TrainingMode::default() }),
            false => Err(Error::argument("Dropout", "p", "a probability", p)),
        }
    }

    /// [`Tensor::dropout`] in training, and `x` itself in evaluation.
    pub fn forward<T: Float>(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.dropout(if self.mode.is_training() { self.p } else { 0.0 }, &self.rng)
    }
}

impl Module for Dropout {
    fn members(&self, members: &mut Members) {
        members.mode(&self.mode);
    }
}
