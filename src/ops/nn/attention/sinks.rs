//! The gradient of attention sinks, from what the forward pass has saved.

use super::BACKWARD;
use super::passes::{sizes, steps};
use crate::{Float, Result, Tensor, kernels};

/// As the kernels take them. Their running maximum has to start above a hidden score, so none is −∞.
pub fn finite<T: Float>(sinks: &Tensor<T>) -> Result<Tensor<f32>> {
    sinks.detach().cast::<f32>()?.clamp(-1e29, None)
}

/// A sink is a score with the weight exp(sink − L) and the value 0, so each query gives it −weight · rowsum(dO ∘ O).
pub fn gradient<T: Float>(sinks: &Tensor<T>, [y, dy]: [&Tensor<T>; 2], log_sum_exp: &Tensor<f32>) -> Result<Tensor<T>> {
    let [batch, heads, queries, size] = sizes(y);
    let deltas = &Tensor::uninit(BACKWARD, y.device(), [batch, heads, queries])?;
    kernels::AttentionDeltas { y, dy, deltas, batch, heads, queries, size, y_strides: steps(y), dy_strides: steps(dy) }
        .launch_as(BACKWARD)?;
    let scores = finite(sinks)?.unsqueeze(1)?.mul(std::f32::consts::LOG2_E)?;
    let exponents = scores.sub(log_sum_exp.select(0, 0)?)?.sub(log_sum_exp.select(0, 1)?)?;
    exponents.clamp(None, 0.0)?.exp2()?.mul(deltas)?.sum([0, 2])?.neg()?.cast()
}
