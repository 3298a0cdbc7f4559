//! The rarer functions of one element, and the treatment of infinities.

use super::unary::functions;
use crate::kernels::Function;
use crate::{DType, Element, Float, Result, Tensor, bf16, f16};

impl<T: Float> Tensor<T> {
    functions! {
        /// The tangent, accurate for any angle.
        tan => Tan;
        /// The inverse of the sine, from −π/2 to π/2.
        asin => Asin;
        /// The inverse of the cosine, from 0 to π.
        acos => Acos;
        /// The inverse of the tangent, from −π/2 to π/2.
        atan => Atan;
        /// The hyperbolic sine.
        sinh => Sinh;
        /// The hyperbolic cosine.
        cosh => Cosh;
        /// The inverse of the hyperbolic sine.
        asinh => Asinh;
        /// The inverse of the hyperbolic cosine.
        acosh => Acosh;
        /// The inverse of the hyperbolic tangent.
        atanh => Atanh;
        /// eˣ − 1, accurate near 0.
        expm1 => Expm1;
        /// 2ˣ.
        exp2 => Exp2;
        /// The logarithm to base 2.
        log2 => Log2;
        /// The logarithm to base 10.
        log10 => Log10;
        /// The inverse of the error function.
        erfinv => Erfinv;
        /// log |Γ(x)|. Near its zeros the error is about 10⁻⁶, whatever the size of the result.
        lgamma => Lgamma;
        /// The derivative of [`lgamma`](Self::lgamma).
        digamma => Polygamma;
        /// The nearest integer towards 0.
        trunc => Trunc;
    }

    /// A copy with `nan` for NaN, and finite values for the infinities: by default the greatest and the least of `T`.
    pub fn nan_to_num(&self, nan: f64, posinf: impl Into<Option<f64>>, neginf: impl Into<Option<f64>>) -> Result<Self> {
        let greatest = match T::DTYPE {
            DType::F16 => f16::MAX.into(),
            DType::Bf16 => bf16::MAX.into(),
            _ => f64::from(f32::MAX),
        };
        let infinite =
            self.gt(0)?.where_cond::<T>(posinf.into().unwrap_or(greatest), neginf.into().unwrap_or(-greatest))?;
        self.isfinite()?.where_cond(self, infinite.masked_fill(&self.isnan()?, nan)?)
    }
}

impl<T: Element> Tensor<T> {
    /// Where this is infinite.
    ///
    /// Reference: PyTorch.
    pub fn isinf(&self) -> Result<Tensor<bool>> {
        self.isfinite()?.eq(self.isnan()?)
    }
}
