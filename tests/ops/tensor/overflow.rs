//! Values that have no right result are errors.

use vulkern::{Reduction, Rng, SampleOptions};

use crate::harness::*;

#[track_caller]
fn refused<T: Value>(result: Result<Tensor<T>>, op: &str) {
    let error = result.and_then(|tensor| tensor.to_vec()).err().unwrap_or_else(|| panic!("{op} gave a result"));
    assert!(matches!(error, Error::Argument { op: named, .. } if named == op), "{error}");
}

#[test]
fn an_integer_sum_is_exact_or_an_error() {
    on(both_modes(), |device| {
        let many = Tensor::full(device, [100_000], 50_000)?;
        refused(many.sum(..), "sum");
        refused(many.cumsum(0), "cumsum");
        refused(many.cast::<u32>()?.sum(..), "sum");
        // Only the total must fit.
        assert_eq!(Tensor::concat(&[many.clone(), many.neg()?], 0)?.sum(..)?.item()?, 0);
        assert_eq!(Tensor::from_slice(device, &[i32::MAX, -1, 1], [3])?.sum(..)?.item()?, i32::MAX);
        Ok(())
    });
}

#[test]
fn an_integer_is_not_divided_by_zero() {
    on(both_modes(), |device| {
        let pair = |values: [i32; 2]| Tensor::from_slice(device, &values, [2]);
        refused(pair([1, 2])?.div(pair([1, 0])?), "div");
        refused(pair([1, i32::MIN])?.div(pair([1, -1])?), "div");
        refused(pair([1, 2])?.div(0), "div");
        Ok(())
    });
}

#[test]
fn a_probability_lies_between_0_and_1() {
    on(both_modes(), |device| {
        let one = |value: f32| Tensor::full(device, [1], value);
        for (p, target) in [(1.5, 1.0), (-0.1, 0.0), (0.5, 255.0), (f32::NAN, 0.0)] {
            refused(one(p)?.binary_cross_entropy(&one(target)?, Reduction::Mean), "binary_cross_entropy");
        }
        Ok(())
    });
}

#[test]
fn greedy_sampling_refuses_nans() {
    on(both_modes(), |device| {
        let logits = Tensor::full(device, [1, 5], f32::NAN)?;
        let tokens = logits.sample_logits(SampleOptions::default().temperature(0.0), &Rng::new(device, 0)?)?;
        assert!(tokens.to_vec().is_err_and(|error| error.to_string().contains("sample_logits")));
        Ok(())
    });
}
