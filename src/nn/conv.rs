//! The convolutional layers.

use super::{Members, Module, uniform_parameter};
use crate::{Conv3dOptions, ConvOptions, Error, Float, PerAxis, Result, Rng, Tensor};

/// The shape of a weight with these taps, whose second axis is that of one group.
fn weight_shape(op: &'static str, [first, second]: [usize; 2], groups: usize, taps: &[usize]) -> Result<Vec<usize>> {
    if groups == 0 || !first.is_multiple_of(groups) || !second.is_multiple_of(groups) {
        return Err(Error::argument(op, "groups", format_args!("a divisor of {second} and {first}"), groups));
    }
    Ok([&[first, second / groups], taps].concat())
}

fn fan_in(shape: &[usize]) -> usize {
    shape[1..].iter().fold(1, |count, &size| count.saturating_mul(size))
}

macro_rules! convolutions {
    ($(
        #[doc = $weight:literal]
        $name:ident($kernel:ident: $type:ty => $taps:expr, $options:ty) => $method:ident, transposed: $transposed:literal;
    )*) => {$(
        #[doc = concat!("`torch.nn.", stringify!($name), "`. Clones share the parameters.")]
        #[derive(Debug, Clone)]
        #[non_exhaustive]
        pub struct $name<T: Float> {
            #[doc = $weight]
            pub weight: Tensor<T>,
            /// One value for each output.
            pub bias: Option<Tensor<T>>,
            /// The stride, the padding, the dilation and the groups.
            pub options: $options,
        }

        impl<T: Float> $name<T> {
            /// A layer whose weight and bias are uniform in ±1/√n, for n elements behind the weight's first axis.
            ///
            /// # Errors
            /// [`Error::Argument`] unless the groups divide both `inputs` and `outputs`.
            pub fn new(rng: &Rng, inputs: usize, outputs: usize, $kernel: $type, options: $options) -> Result<Self> {
                let layer = Self::without_bias(rng, inputs, outputs, $kernel, options)?;
                Ok(Self { bias: Some(uniform_parameter(rng, [outputs], fan_in(layer.weight.shape()))?), ..layer })
            }

            /// As [`new`](Self::new), with no bias.
            pub fn without_bias(
                rng: &Rng,
                inputs: usize,
                outputs: usize,
                $kernel: $type,
                options: $options,
            ) -> Result<Self> {
                let channels = if $transposed { [inputs, outputs] } else { [outputs, inputs] };
                let shape = weight_shape(stringify!($name), channels, options.groups, &$taps)?;
                Ok(Self { weight: uniform_parameter(rng, &shape, fan_in(&shape))?, bias: None, options })
            }

            #[doc = concat!("[`Tensor::", stringify!($method), "`] with this layer's parameters and settings.")]
            pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
                x.$method(&self.weight, self.bias.as_ref(), self.options)
            }
        }

        impl<T: Float> Module for $name<T> {
            fn members(&self, members: &mut Members) {
                members.parameter("weight", &self.weight).parameter("bias", &self.bias);
            }
        }
    )*};
}

convolutions! {
    /// [outputs, inputs / groups, taps].
    Conv1d(kernel: usize => [kernel], ConvOptions) => conv1d, transposed: false;
    /// [outputs, inputs / groups, rows, columns].
    Conv2d(kernel: impl PerAxis => kernel.pair(), ConvOptions) => conv2d, transposed: false;
    /// [outputs, inputs / groups, depth, rows, columns].
    Conv3d(kernel: [usize; 3] => kernel, Conv3dOptions) => conv3d, transposed: false;
    /// [inputs, outputs / groups, taps].
    ConvTranspose1d(kernel: usize => [kernel], ConvOptions) => conv_transpose1d, transposed: true;
    /// [inputs, outputs / groups, rows, columns].
    ConvTranspose2d(kernel: impl PerAxis => kernel.pair(), ConvOptions) => conv_transpose2d, transposed: true;
}
