//! Running the tape.

use std::collections::BTreeSet;

use crate::ops::setters;
use crate::tensor::{self, Unwind, with_float, with_recording};
use crate::{AnyTensor, Error, Float, Gradients, Result, Tensor, TensorId};

/// Settings for [`Tensor::backward_using`], with the names of `torch.autograd.grad`.
#[derive(Debug, Clone, Default)]
pub struct BackwardOptions<'a, T: Float> {
    gradient: Option<&'a Tensor<T>>,
    inputs: Option<Vec<AnyTensor>>,
    retain_graph: Option<bool>,
    create_graph: bool,
}

impl<'a, T: Float> BackwardOptions<'a, T> {
    setters! {
        /// The gradient with respect to the result, which one of more than one element needs.
        gradient: &'a Tensor<T> => Some;
        /// Keeps the tape, so that it can run again. The default is `create_graph`.
        retain_graph: bool => Some;
        /// Tracks the gradients, so that they can be differentiated in turn.
        create_graph: bool;
    }

    /// Asks for the gradients of these tensors, parameters or results of ops, in place of all parameters'. Only the
    /// rules on the way to them run. Each call adds to the list.
    #[must_use]
    pub fn inputs(mut self, inputs: impl IntoIterator<Item: Into<AnyTensor>>) -> Self {
        self.inputs.get_or_insert_default().extend(inputs.into_iter().map(Into::into));
        self
    }
}

impl<T: Float> Tensor<T> {
    /// The gradients of this one-element tensor. It releases what the ops saved, so it can run once.
    ///
    /// # Errors
    /// [`Error::Gradient`] if nothing is tracked, the tape was already run, or a saved tensor was overwritten.
    pub fn backward(&self) -> Result<Gradients> {
        self.backward_using(BackwardOptions::default())
    }

    /// As [`backward`](Self::backward), given the gradient with respect to this tensor.
    pub fn backward_with(&self, gradient: &Self) -> Result<Gradients> {
        self.backward_using(BackwardOptions::default().gradient(gradient))
    }

    /// As [`backward`](Self::backward), for chosen tensors, with a tape that is kept, or with tracked gradients.
    ///
    /// ```
    /// use vulkern::{BackwardOptions, Device, Tensor};
    ///
    /// let w = Tensor::<f32>::full(&Device::new()?, [], 3.0)?.requires_grad();
    /// let activation = w.mul(2.0)?;
    /// let y = activation.square()?;
    /// let gradients = y.backward_using(BackwardOptions::default().inputs([&activation]).retain_graph(true))?;
    /// assert_eq!(gradients.get(&activation).unwrap().item()?, 12.0);
    /// assert_eq!(y.backward()?.get(&w).unwrap().item()?, 24.0);
    /// # Ok::<(), vulkern::Error>(())
    /// ```
    ///
    /// # Errors
    /// Also [`Error::Argument`] for an input that is not tracked, and with `create_graph` an [`Error::Gradient`] that
    /// names any op on the way whose gradient is of first order only.
    pub fn backward_using(&self, options: BackwardOptions<T>) -> Result<Gradients> {
        const OP: &str = "backward";
        let BackwardOptions { gradient, inputs, retain_graph, create_graph } = options;
        let seed = match gradient {
            Some(gradient) if create_graph => gradient.clone(),
            Some(gradient) => gradient.detach(),
            None if self.numel() == 1 => Self::ones(self.device(), self.shape())?,
            None => return Err(Error::shape(OP, "input", "one element (or use `backward_with`)", self.shape())),
        };
        seed.expect_shape(OP, "gradient", self.shape())?;
        seed.expect_device(OP, "gradient", self.device())?;
        let key = |input: &AnyTensor| {
            let key = input.tape_id().filter(|_| input.is_tracked());
            key.ok_or_else(|| Error::argument(OP, "inputs", "tracked tensors", input))
        };
        let targets = inputs.map(|inputs| inputs.iter().map(key).collect::<Result<BTreeSet<_>>>()).transpose()?;
        let keeps = retain_graph.unwrap_or(create_graph);
        let run = Unwind { add, start: 0, targets: targets.as_ref(), keeps, records: create_graph };
        run.run(&self.into(), seed.into()).map(Gradients::new)
    }

    /// The gradient of the sum of this tensor with respect to `input`, itself tracked, so that it can go into a loss or
    /// be differentiated again. The tape is kept.
    ///
    /// ```
    /// use vulkern::{Device, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::new()?, &[1.0f32, 2.0], [2])?.requires_grad();
    /// let cube = x.square()?.mul(&x)?;
    /// assert_eq!(cube.grad(&x)?.grad(&x)?.to_vec()?, [6.0, 12.0]);
    /// # Ok::<(), vulkern::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Gradient`] unless this tensor was computed from `input` on the tape, or in the name of an op on the way
    /// whose gradient is of first order only.
    pub fn grad<U: Float>(&self, input: &Tensor<U>) -> Result<Tensor<U>> {
        const OP: &str = "grad";
        if !(input.is_tracked() && AnyTensor::from(self).derives_from(&input.into())) {
            let reason = "the tensor was not computed from `input` while that was tracked";
            return Err(Error::Gradient { op: OP, reason });
        }
        let ones = Self::filled(OP, self.device(), self.shape(), T::nearest(1.0))?;
        let options = BackwardOptions::default().gradient(&ones).inputs([input]).create_graph(true);
        let gradient = self.backward_using(options)?.get(input);
        let gradient = gradient.map_or_else(|| Tensor::zeros(input.device(), input.shape()), Ok)?;
        // The derivative of a line is constant, and its own derivative is then 0 rather than an error.
        Ok(with_recording(true, || gradient.constant_in(OP, input)))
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

    /// The gradient of `tensor` in `f32`.
    pub fn get_f32<T: Float>(&self, tensor: &Tensor<T>) -> Result<Option<Tensor<f32>>> {
        self.of(&tensor.into()).map(cast).transpose()
    }

    /// Gives `tensor` this gradient, in place of any that it has.
    ///
    /// # Errors
    /// [`Error::Argument`] if `tensor` is not on the tape, and [`Error::Shape`] unless the two have one shape.
    pub fn insert<T: Float>(&mut self, tensor: &Tensor<T>, gradient: Tensor<T>) -> Result<()> {
        const OP: &str = "insert";
        let id = tensor.id().ok_or_else(|| Error::argument(OP, "tensor", "a tracked tensor", tensor))?;
        gradient.expect_shape(OP, "gradient", tensor.shape())?;
        gradient.expect_device(OP, "gradient", tensor.device())?;
        self.all.insert(id.0, gradient.into());
        self.note_edit();
        Ok(())
    }

    /// Replaces each gradient by what `edit` makes of it in `f32`, as for clipping by value or adding noise. After an
    /// error nothing has changed.
    ///
    /// # Errors
    /// Those of `edit`, and [`Error::Shape`] if it changes a shape.
    pub fn map(&mut self, mut edit: impl FnMut(TensorId, Tensor<f32>) -> Result<Tensor<f32>>) -> Result<()> {
        let edited = |(id, gradient): (TensorId, &AnyTensor)| {
            let edited = edit(id, cast(gradient)?)?;
            edited.expect_shape("map", "gradient", gradient.shape())?;
            edited.expect_device("map", "gradient", gradient.device())?;
            Ok((id.0, edited.into()))
        };
        self.all = self.iter().map(edited).collect::<Result<_>>()?;
        self.note_edit();
        Ok(())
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
        other.expect_untracked(OP)?;
        self.expect_untracked(OP)?;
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
    tensor::recompute(body)
}

fn cast<U: Float>(gradient: &AnyTensor) -> Result<Tensor<U>> {
    with_float!(gradient.dtype(), T => gradient.typed::<T>().cast())
}

fn add(a: &AnyTensor, b: &AnyTensor) -> Result<AnyTensor> {
    with_float!(a.dtype(), T => Ok(a.typed::<T>().add(b.typed::<T>())?.into()))
}
