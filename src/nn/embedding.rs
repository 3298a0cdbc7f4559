//! A table of learned vectors.

use super::{Members, Module};
use crate::{Error, Float, Index, Result, Rng, Tensor};

/// `torch.nn.Embedding`. Clones share the table.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Embedding<T: Float> {
    /// [rows, width].
    pub weight: Tensor<T>,
}

impl<T: Float> Embedding<T> {
    /// A table of standard normal values.
    pub fn new(rng: &Rng, rows: usize, width: usize) -> Result<Self> {
        Self::from_tensor(rng.normal([rows, width], 0.0, 1.0)?)
    }

    /// A layer whose parameter is this table.
    ///
    /// # Errors
    /// [`Error::Shape`] unless it has 2 axes.
    pub fn from_tensor(weight: Tensor<T>) -> Result<Self> {
        match weight.rank() {
            2 => Ok(Self { weight: weight.into_parameter() }),
            _ => Err(Error::shape("Embedding", "weight", "2 axes", weight.shape())),
        }
    }

    /// The row for each of `ids`, as [`Tensor::embedding`].
    pub fn forward<I: Index>(&self, ids: &Tensor<I>) -> Result<Tensor<T>> {
        self.weight.embedding(ids)
    }
}

impl<T: Float> Module for Embedding<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("weight", &self.weight);
    }
}
