//! Compares a tensor with what was expected, within what rounding explains.

use vulkern::{Result, Tensor};

use super::{Array, Value};

/// What `f32` arithmetic may lose, relative to the largest result: 16 ulps. Vulkan allows `exp` 3 + 2|x| of them.
const ARITHMETIC: f64 = 16.0 * f32::EPSILON as f64;

#[derive(Debug, Clone, Copy)]
pub enum Tolerance {
    /// The expected value as the result's type holds it.
    Exact,
    /// Computed in `f32`, and rounded once to the result's type.
    Rounded,
    /// Also, intermediate values were stored with this relative error.
    Through(f64),
}

impl Tolerance {
    pub fn through<T: Value>() -> Self {
        Self::Through(T::ROUNDING.0)
    }
}

/// NaN matches NaN, and an infinity only itself.
#[track_caller]
pub fn expect<T: Value>(what: &str, got: &Tensor<T>, expected: &Array, tolerance: Tolerance) -> Result<()> {
    let context = || format!("{what}, {} on {:?}", T::DTYPE, got.device());
    assert_eq!(got.shape(), expected.shape, "the shape of {}", context());
    let largest = expected.values.iter().filter(|value| value.is_finite()).fold(0.0, |most, x| x.abs().max(most));
    let (relative, subnormal) = T::ROUNDING;
    // Terms may cancel, so errors on the way scale with the largest result rather than with each.
    let on_the_way = match tolerance {
        Tolerance::Through(stored) => (ARITHMETIC + 2.0 * stored) * largest,
        _ => ARITHMETIC * largest,
    };
    let allowed = |value: f64| match tolerance {
        Tolerance::Rounded | Tolerance::Through(_) if T::DTYPE.is_float() && value.is_finite() => {
            relative * value.abs() + subnormal + on_the_way
        }
        _ => 0.0,
    };
    let got = Array::read(got)?.values;
    let mut wrong = got.iter().zip(&expected.values).enumerate().filter(|&(_, (&got, &value))| {
        !(got == T::narrow(value).widen() || got.is_nan() && value.is_nan() || (got - value).abs() <= allowed(value))
    });
    if let Some((index, (got, &value))) = wrong.next() {
        let (shape, others, allowed) = (&expected.shape, wrong.count(), allowed(value));
        panic!(
            "{}: at index {index} of {shape:?}, got {got}, expected {value} ± {allowed:.1e}; {others} more are wrong",
            context()
        );
    }
    Ok(())
}

/// Compares the elements, whatever the shape, each within a rounding and the six digits that a literal has.
#[track_caller]
pub fn expect_values<T: Value>(got: &Tensor<T>, expected: &[f64]) -> Result<()> {
    let values = Array::read(got)?.values;
    let relative = if T::DTYPE.is_float() { T::ROUNDING.0 + 1e-5 } else { 0.0 };
    let near = |(&got, &value): (&f64, &f64)| {
        got == value || got.is_nan() && value.is_nan() || value.is_finite() && (got / value - 1.0).abs() <= relative
    };
    assert!(
        values.len() == expected.len() && values.iter().zip(expected).all(near),
        "{} on {:?}: got {values:?}, expected {expected:?}",
        T::DTYPE,
        got.device()
    );
    Ok(())
}
