//! Keeping elements within bounds.

use super::operand::element;
use crate::kernels::Function;
use crate::{Error, Number, Result, Tensor};

impl<T: Number> Tensor<T> {
    /// Each element raised to `min` and then lowered to `max`. Either bound may be `None`, and NaN stays NaN.
    /// The gradient passes between the bounds and at them. For bounds that are tensors, use
    /// [`clamp_tensor`](Self::clamp_tensor).
    ///
    /// # Errors
    /// [`Error::Argument`] without a bound, or for one that an integer type does not hold.
    pub fn clamp(&self, min: impl Into<Option<f64>>, max: impl Into<Option<f64>>) -> Result<Self> {
        const OP: &str = "clamp";
        let (min, max) = (min.into(), max.into());
        if min.is_none() && max.is_none() {
            return Err(Error::argument(OP, "max", "a bound when `min` is none", max));
        }
        if T::DTYPE.is_float() {
            let bounds = [min.unwrap_or(f64::NEG_INFINITY) as f32, max.unwrap_or(f64::INFINITY) as f32];
            return self.map(OP, "clamp backward", Function::Clamp, bounds);
        }
        // The unary kernel's settings are floats, which do not hold every integer.
        element::<T>(OP, "min", min.unwrap_or(0.0))?;
        element::<T>(OP, "max", max.unwrap_or(0.0))?;
        let raised = min.map_or_else(|| Ok(self.clone()), |min| self.maximum(min))?;
        max.map_or_else(|| Ok(raised.clone()), |max| raised.minimum(max))
    }
}
