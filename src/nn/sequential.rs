//! Layers in a row.

use std::fmt;

use super::{
    BatchNorm, Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, Dropout, GroupNorm, InstanceNorm, LayerNorm,
    Linear, Members, Module, RmsNorm, TransformerEncoderLayer,
};
use crate::{Float, Result, Tensor};

/// A module from one tensor to another, which a [`Sequential`] can hold.
pub trait Layer<T: Float>: Module {
    /// The layer's result.
    fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>>;
}

/// `torch.nn.Sequential`. Its members are called `0`, `1` and so on, and functions count too, as PyTorch's activations do.
///
/// ```
/// use vulkern::nn::{Linear, Module, Sequential};
/// use vulkern::{Device, Rng, Tensor};
///
/// let rng = &Rng::new(&Device::new()?, 0)?;
/// let mlp = Sequential::<f32>::new().layer(Linear::new(rng, 2, 8)?).function(Tensor::relu).layer(Linear::new(rng, 8, 1)?);
/// assert_eq!(mlp.state_dict()["2.weight"].shape(), [1, 8]);
/// assert_eq!(mlp.forward(&rng.normal([5, 2], 0.0, 1.0)?)?.shape(), [5, 1]);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Default)]
pub struct Sequential<T: Float> {
    layers: Vec<Box<dyn Layer<T> + Send + Sync>>,
}

impl<T: Float> Sequential<T> {
    /// One without layers, which changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a layer at the end.
    #[must_use]
    pub fn layer(mut self, layer: impl Layer<T> + Send + Sync + 'static) -> Self {
        self.layers.push(Box::new(layer));
        self
    }

    /// Adds a function without parameters, such as `Tensor::relu`.
    #[must_use]
    pub fn function(self, function: impl Fn(&Tensor<T>) -> Result<Tensor<T>> + Send + Sync + 'static) -> Self {
        self.layer(Function(function))
    }

    /// Each layer's result of the one before.
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        self.layers.iter().try_fold(x.clone(), |x, layer| layer.forward(&x))
    }
}

impl<T: Float> Module for Sequential<T> {
    fn members(&self, members: &mut Members) {
        self.layers.members(members);
    }
}

impl<T: Float> fmt::Debug for Sequential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sequential({} layers)", self.layers.len())
    }
}

struct Function<F>(F);

impl<F> Module for Function<F> {
    fn members(&self, _: &mut Members) {}
}

impl<T: Float, F: Fn(&Tensor<T>) -> Result<Tensor<T>>> Layer<T> for Function<F> {
    fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        self.0(x)
    }
}

macro_rules! layers {
    ($($type:ty),*) => {$(
        impl<T: Float> Layer<T> for $type {
            fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
                <$type>::forward(self, x)
            }
        }
    )*};
}

layers!(Linear<T>, Conv1d<T>, Conv2d<T>, Conv3d<T>, ConvTranspose1d<T>, ConvTranspose2d<T>, Dropout, Sequential<T>);
layers!(BatchNorm<T>, GroupNorm<T>, InstanceNorm<T>, LayerNorm<T>, RmsNorm<T>, TransformerEncoderLayer<T>);
