//! Linear interpolation.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    scalar: |a, b| a.lerp(&b, 0.3);
}

cases! {
    on both_modes(), rounded InGradient;
    tensor_weights: |a, b, weight| a.lerp(&b, weight);
}

#[test]
fn the_ends_are_exact() {
    on(both_modes(), |device| {
        let [a, b] =
            [[1e10, 0.1], [0.3, -1e20]].map(|values: [f32; 2]| Tensor::from_slice(device, &values, [2]).unwrap());
        assert_eq!([a.lerp(&b, 0)?.to_vec()?, a.lerp(&b, 1)?.to_vec()?], [[1e10, 0.1], [0.3, -1e20]]);
        Ok(())
    });
}

#[test]
fn bad_operands_are_refused() {
    refused!(ones([2]).lerp(&ones([3]), 0.5), Shape, "lerp");
    refused!(ones([2]).lerp(&ones([2]), elsewhere([2])), WrongDevice, "lerp");
}
