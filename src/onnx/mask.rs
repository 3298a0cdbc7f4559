//! An attention mask that depends only on constants and shapes, in the cheapest form that gives the same result.

use super::host::largest;
use crate::{AnyTensor, DType, Result, Tensor};

/// A score plus this is this, in `f32`, so filling with it is adding it.
pub const ABSORBING: f64 = -1e30;

/// Its tensors have one index on each axis along which the values repeat.
pub struct Mask {
    /// What it adds to the scores, unless that is 0 everywhere.
    pub bias: Option<AnyTensor>,
    /// If the bias only hides keys.
    pub hiding: Option<Hiding>,
}

pub struct Hiding {
    pub seen: Tensor<bool>,
    /// Whether `seen` is the lower triangle of its last two axes, and has no others.
    pub is_triangle: bool,
    /// Whether the bias of a hidden key is −∞. A finite one gives that key weight where a query sees no other.
    pub is_absolute: bool,
}

impl Mask {
    /// For scores of `dtype`. It waits for the device.
    pub fn of(bias: Tensor<f32>, dtype: DType) -> Result<Self> {
        let bias = without_repeats(bias)?;
        let seen = bias.eq(0)?;
        if all(&seen)? {
            return Ok(Self { bias: None, hiding: None });
        }
        let is_absolute = all(&seen.logical_or(&bias.eq(f32::NEG_INFINITY)?)?)?;
        let only_hides = is_absolute
            || bias.rank() > 0 && all(&seen.logical_or(&bias.le(ABSORBING)?)?)? && all(&bias.max(-1)?.eq(0)?)?;
        let hiding = only_hides.then(|| Ok(Hiding { is_triangle: is_triangle(&seen)?, is_absolute, seen }));
        // The least `f32` stays finite in a half type.
        let most = largest(dtype);
        let bias = AnyTensor::from(bias.isinf()?.where_cond::<f32>(&bias, bias.clamp(-most, most)?)?).cast(dtype)?;
        Ok(Self { bias: Some(bias), hiding: hiding.transpose()? })
    }
}

fn all(truths: &Tensor<bool>) -> Result<bool> {
    Ok(truths.count_equal(false)?.item()? == 0)
}

fn without_repeats(mut x: Tensor<f32>) -> Result<Tensor<f32>> {
    for axis in 0..x.rank() {
        if x.shape()[axis] > 1 {
            let first = x.narrow(axis as isize, 0, 1)?;
            x = if all(&x.eq(&first)?)? { first } else { x };
        }
    }
    x.contiguous()
}

fn is_triangle(seen: &Tensor<bool>) -> Result<bool> {
    let &[.., rows, columns] = seen.shape() else { return Ok(false) };
    let lower = || Tensor::full(seen.device(), [rows, columns], true)?.tril(0);
    Ok(seen.numel() == rows * columns && all(&seen.eq(lower()?)?)?)
}
