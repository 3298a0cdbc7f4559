//! Activation functions. They run in the unary kernel, or in the epilogue of a product.

use crate::kernels::Function;
use crate::ops::tensor::unary::functions;
use crate::{Float, Result, Tensor};

/// An activation that [`Tensor::linear_with`] can fuse. Each is the method of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Activation {
    Relu,
    Gelu,
    GeluTanh,
    Silu,
    Sigmoid,
    Tanh,
}

impl Activation {
    pub(crate) fn function(self) -> Function {
        match self {
            Self::Relu => Function::Relu,
            Self::Gelu => Function::Gelu,
            Self::GeluTanh => Function::GeluTanh,
            Self::Silu => Function::Silu,
            Self::Sigmoid => Function::Sigmoid,
            Self::Tanh => Function::Tanh,
        }
    }
}

impl<T: Float> Tensor<T> {
    functions! {
        /// max(x, 0).
        relu => Relu;
        /// x·Φ(x), where Φ is the normal distribution function.
        gelu => Gelu;
        /// GELU in the tanh approximation that GPT-2 uses.
        gelu_tanh => GeluTanh;
        /// x·σ(x).
        silu => Silu;
        /// σ(x) = 1 / (1 + e⁻ˣ).
        sigmoid => Sigmoid;
    }
}
