//! Distributions that transform one uniform draw.

use super::Rng;
use crate::{Error, Float, Result, Tensor, kernels};

/// The standard deviations from the mean beyond which `f32` no longer resolves the distribution function.
const FARTHEST: f32 = 4.0;

impl Rng {
    /// 1 with each of these probabilities, and otherwise 0. The result is not tracked.
    ///
    /// # Errors
    /// A probability outside 0 to 1 gives [`Error::Argument`] when the result is read.
    pub fn bernoulli<T: Float>(&self, probabilities: &Tensor<T>) -> Result<Tensor<T>> {
        const OP: &str = "bernoulli";
        probabilities.expect_device(OP, "probabilities", self.device())?;
        let chances = &probabilities.detach().cast::<f32>()?.untracked_contiguous(OP)?;
        let uniforms = &self.uniform(chances.shape(), 0.0, 1.0)?;
        let y = chances.uninit_like(OP)?;
        kernels::Bernoulli { chances, uniforms, y: &y, count: y.numel() }.launch_as(OP)?;
        y.cast()
    }

    /// Exponentially distributed values, whose mean is 1 / `rate`.
    pub fn exponential<T: Float>(&self, shape: impl AsRef<[usize]>, rate: f32) -> Result<Tensor<T>> {
        const OP: &str = "exponential";
        if !(rate > 0.0 && rate.is_finite()) {
            return Err(Error::argument(OP, "rate", "finite and positive", rate));
        }
        // Half a step keeps the result off 0, whose logarithm Gumbel noise would take.
        let uniforms =
            self.uniform::<f32>(shape, 0.0, 1.0).map_err(|error| error.in_op(OP))?.maximum(f32::EPSILON / 4.0)?;
        uniforms.neg()?.log1p()?.div(-rate)?.cast()
    }

    /// Normally distributed values that lie from `low` to `high`, as `torch.nn.init.trunc_normal_`.
    ///
    /// # Errors
    /// [`Error::Argument`] unless `std` is positive and the range comes within 4 of it from the mean.
    pub fn truncated_normal<T: Float>(
        &self,
        shape: impl AsRef<[usize]>,
        mean: f32,
        std: f32,
        low: f32,
        high: f32,
    ) -> Result<Tensor<T>> {
        const OP: &str = "truncated_normal";
        if !(std > 0.0 && std.is_finite()) {
            return Err(Error::argument(OP, "std", "finite and positive", std));
        }
        let ends = [low, high].map(|end| (end - mean) / std);
        if !(low < high && ends[0] <= FARTHEST && ends[1] >= -FARTHEST) {
            return Err(Error::argument(
                OP,
                "low..high",
                "a range within 4 standard deviations of the mean",
                low..high,
            ));
        }
        let ends = Tensor::from_slice(self.device(), &ends, [2])?.div(std::f32::consts::SQRT_2)?.erf()?.unbind(0)?;
        let uniforms = self.uniform::<f32>(shape, 0.0, 1.0).map_err(|error| error.in_op(OP))?;
        let inside = f64::from(1.0 - f32::EPSILON / 2.0);
        let standard = ends[0].lerp(&ends[1], uniforms)?.clamp(-inside, inside)?.erfinv()?;
        standard.mul(std * std::f32::consts::SQRT_2)?.add(mean)?.clamp(f64::from(low), f64::from(high))?.cast()
    }
}
