//! Evenly spaced values.
//!
//! Reference: PyTorch.

use super::operand::element;
use crate::{Device, Error, Float, Number, Result, Tensor, kernels};

impl<T: Number> Tensor<T> {
    /// `start`, `start + step` and so on, stopping short of `end`. Floats are computed in `f32`.
    ///
    /// # Errors
    /// [`Error::Argument`] unless the arguments are finite, `step` leads towards `end`, and `T` holds the values.
    pub fn arange(device: &Device, start: impl Into<f64>, end: impl Into<f64>, step: impl Into<f64>) -> Result<Self> {
        const OP: &str = "arange";
        let start = finite(OP, "start", start.into())?;
        let end = finite(OP, "end", end.into())?;
        let step = step.into();
        let count = ((end - start) / finite(OP, "step", step)?).ceil();
        if step == 0.0 || (end - start) * step.signum() < 0.0 {
            return Err(Error::argument(OP, "step", format_args!("a step from {start} towards {end}"), step));
        }
        if !T::DTYPE.is_float() && step.fract() != 0.0 {
            return Err(Error::argument(OP, "step", "a whole number", step));
        }
        element::<T>(OP, "start", start)?;
        element::<T>(OP, "end", start + (count - 1.0).max(0.0) * step)?;
        let count = count as usize;
        if Self::IS_INT64 {
            let steps = Tensor::<u32>::ramp(OP, device, count, count, [0.0, 1.0, 0.0])?.untracked_copy::<i64>(OP)?;
            // A step may pass the range of `i64` where the values do not, and then wraps there and back.
            return Ok(steps.mul(step as i128 as i64)?.add(start)?.reinterpret());
        }
        if Self::IS_BYTE {
            return Tensor::<i32>::ramp(OP, device, count, count, [start, step, end])?.untracked_copy(OP);
        }
        Self::ramp(OP, device, count, count, [start, step, end])
    }

    fn ramp(op: &'static str, device: &Device, count: usize, turn: usize, values: [f64; 3]) -> Result<Self> {
        let y = Self::uninit(op, device, [count])?;
        let word = |value: f64| if T::DTYPE.is_float() { (value as f32).to_bits() } else { value as i64 as u32 };
        let [start, step, end] = values.map(|value| word(value) as usize);
        kernels::Ramp { y: &y, count, turn, start, step, end }.launch_as(op)?;
        Ok(y)
    }
}

impl<T: Float> Tensor<T> {
    /// `steps` evenly spaced values from `start` to `end`, both included.
    pub fn linspace(device: &Device, start: impl Into<f64>, end: impl Into<f64>, steps: usize) -> Result<Self> {
        const OP: &str = "linspace";
        let (start, end) = (finite(OP, "start", start.into())?, finite(OP, "end", end.into())?);
        // Each half counts from its own end, so that both ends are exact, and two values need no step.
        let step = if steps > 2 { (end - start) / (steps - 1) as f64 } else { 0.0 };
        Self::ramp(OP, device, steps, (steps / 2).max(1), [start, step, end])
    }
}

fn finite(op: &'static str, argument: &'static str, value: f64) -> Result<f64> {
    if (value as f32).is_finite() { Ok(value) } else { Err(Error::argument(op, argument, "finite in f32", value)) }
}
