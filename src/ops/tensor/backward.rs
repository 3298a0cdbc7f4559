//! Running the tape.

use crate::tensor::{self, with_float};
use crate::{AnyTensor, Error, Float, Gradients, Result, Tensor};

impl<T: Float> Tensor<T> {
    /// The gradients of this one-element tensor. It releases what the ops saved, so it can run once.
    ///
    /// # Errors
    /// [`Error::Gradient`] if nothing is tracked, the tape was already run, or a saved tensor was overwritten.
    pub fn backward(&self) -> Result<Gradients> {
        if self.numel() != 1 {
            return Err(Error::shape("backward", "input", "one element (or use `backward_with`)", self.shape()));
        }
        self.backward_with(&Self::ones(self.device(), self.shape())?)
    }

    /// As [`backward`](Self::backward), given the gradient with respect to this tensor.
    pub fn backward_with(&self, gradient: &Self) -> Result<Gradients> {
        gradient.expect_shape("backward", "gradient", self.shape())?;
        gradient.expect_device("backward", "gradient", self.device())?;
        tensor::backward(&self.into(), gradient.detach().into(), add)
    }
}

fn add(a: &AnyTensor, b: &AnyTensor) -> Result<AnyTensor> {
    with_float!(a.dtype(), T => Ok(a.typed::<T>().add(&b.typed::<T>())?.into()))
}
