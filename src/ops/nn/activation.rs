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
    GeluQuick,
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
            Self::GeluQuick => Function::GeluQuick,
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
        /// x·σ(1.702x), the approximation of GELU that CLIP uses.
        gelu_quick => GeluQuick;
        /// x·tanh(softplus(x)).
        mish => Mish;
        /// x·hardsigmoid(x).
        hardswish => Hardswish;
        /// x / 6 + ½, kept between 0 and 1.
        hardsigmoid => Hardsigmoid;
        /// log σ(x), without underflow.
        log_sigmoid => LogSigmoid;
    }

    /// log(1 + eˣ), without overflow.
    pub fn softplus(&self) -> Result<Self> {
        self.softplus_with(1.0, 20.0)
    }

    /// log(1 + e^(`beta`·x)) / `beta`, or x where `beta`·x exceeds `threshold`. PyTorch's defaults are 1 and 20.
    pub fn softplus_with(&self, beta: f32, threshold: f32) -> Result<Self> {
        self.map("softplus", "softplus backward", Function::Softplus, [beta, threshold])
    }

    /// x where it is positive, and `slope`·x elsewhere. PyTorch's default slope is 0.01.
    pub fn leaky_relu(&self, slope: f32) -> Result<Self> {
        self.map("leaky_relu", "leaky_relu backward", Function::LeakyRelu, [slope, 0.0])
    }

    /// As [`leaky_relu`](Self::leaky_relu), with a learned slope: one, or one for each channel of this [N, C, …] tensor.
    pub fn prelu(&self, weight: &Self) -> Result<Self> {
        const OP: &str = "prelu";
        weight.expect_device(OP, "weight", self.device())?;
        let mut shape = vec![1; self.rank()];
        if weight.numel() != 1 {
            weight.expect_shape(OP, "weight", [self.shape().get(1).copied().unwrap_or(1)])?;
            shape[1] = weight.numel();
        }
        self.gt(0)?.where_cond(self, self.mul(weight.reshaped(OP, shape)?)?)
    }

    /// x where it is positive, and `alpha`·(eˣ − 1) elsewhere. PyTorch's default alpha is 1.
    pub fn elu(&self, alpha: f32) -> Result<Self> {
        self.map("elu", "elu backward", Function::Elu, [alpha, 0.0])
    }
}
