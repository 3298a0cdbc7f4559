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

impl Gradients {
    /// The gradient of `tensor`, of the same shape and type. It may be a view that shares memory with another.
    ///
    /// One that is held in `f32`, as after [`accumulate`](Self::accumulate), is rounded into a new tensor for a half.
    /// If that fails, as when memory has run out, every use of the tensor gives the error.
    pub fn get<T: Float>(&self, tensor: &Tensor<T>) -> Option<Tensor<T>> {
        Some(cast(self.of(&tensor.into())?).unwrap_or_else(|error| Tensor::failed(tensor, error)))
    }

    /// The gradient of `tensor` in `f32`. It has no gradient of its own.
    pub fn get_f32<T: Float>(&self, tensor: &Tensor<T>) -> Result<Option<Tensor<f32>>> {
        self.of(&tensor.into()).map(cast).transpose()
    }

    /// Adds `other`'s gradients to these, as for a step of several batches. The sums are new `f32` tensors, so `other`
    /// may be the output of a graph that is replayed next. After an error nothing has changed.
    ///
    /// ```
    /// use vulkern::{Device, Gradients, Tensor};
    ///
    /// let w = Tensor::<f32>::ones(&Device::new()?, [])?.requires_grad();
    /// let mut total = Gradients::default();
    /// for batch in [2.0, 3.0] {
    ///     total.accumulate(&w.mul(batch)?.backward()?)?;
    /// }
    /// assert_eq!(total.get(&w).unwrap().item()?, 5.0);
    /// # Ok::<(), vulkern::Error>(())
    /// ```
    pub fn accumulate(&mut self, other: &Self) -> Result<()> {
        const OP: &str = "accumulate";
        if other.is_empty() {
            return Ok(());
        }
        let scaling = other.scaling.added_to((!self.is_empty()).then_some(self.scaling), OP)?;
        let sum = |(&id, gradient): (&u64, &AnyTensor)| {
            let sum = match self.all.get(&id) {
                Some(own) => cast::<f32>(own)?.untracked_add(OP, &cast(gradient)?)?,
                None => with_float!(gradient.dtype(), T => gradient.typed::<T>().untracked_copy(OP))?,
            };
            Ok((id, sum.into()))
        };
        let sums: Vec<_> = other.all.iter().map(sum).collect::<Result<_>>()?;
        self.all.extend(sums);
        self.scaling = scaling;
        Ok(())
    }
}

/// Runs `body` and keeps none of its intermediate tensors: `backward` runs it again. This is activation checkpointing,
/// as in `torch.utils.checkpoint`.
///
/// The gradient reaches every tracked tensor that `body` uses. Its second run gets the same numbers from each
/// [`Rng`](crate::Rng) and does not advance them, and leaves batch norm's running statistics alone. It can be nested
/// and captured.
///
/// ```
/// use vulkern::{Device, Tensor, recompute};
///
/// let w = Tensor::<f32>::full(&Device::new()?, [], 2.0)?.requires_grad();
/// let input = w.clone();
/// let y = recompute(move || input.square()?.square())?;
/// assert_eq!(y.backward()?.get(&w).unwrap().item()?, 32.0);
/// # Ok::<(), vulkern::Error>(())
/// ```
///
/// # Errors
/// Those of `body`. `backward` gives [`Error::Gradient`] if a tensor that `body` reads has been overwritten, or if
/// the second run has other inputs, another shape or another number of draws.
pub fn recompute<T: Float>(body: impl Fn() -> Result<Tensor<T>> + Send + 'static) -> Result<Tensor<T>> {
    tensor::recompute(body, add)
}

fn cast<U: Float>(gradient: &AnyTensor) -> Result<Tensor<U>> {
    with_float!(gradient.dtype(), T => gradient.typed::<T>().cast())
}

fn add(a: &AnyTensor, b: &AnyTensor) -> Result<AnyTensor> {
    with_float!(a.dtype(), T => Ok(a.typed::<T>().add(b.typed::<T>())?.into()))
}
