//! Attention over packed sequences.

use vulkern::VarlenOptions;

use super::names;
use crate::harness::*;

fn plain() -> VarlenOptions {
    VarlenOptions::default()
}

// The core's tests reach every variant of these kernels, so no case needs to be the first of a table.
cases! {
    @each none, devices(), Throughout;
    causal: |q, k, v, cumulative: i32| q.varlen_attention(&k, &v, &cumulative, 200, plain().causal(true));
    scaled: |q, k, v, cumulative: i32| q.varlen_attention(&k, &v, &cumulative, 33, plain().scale(0.25));
    size_64: |q, k, v, cumulative: i32| q.varlen_attention(&k, &v, &cumulative, 70, plain());
}

#[test]
fn lengths_that_do_not_rise_are_named() {
    on(both_modes(), |device| {
        let x = Tensor::<f32>::ones(device, [6, 1, 4])?;
        let bad = [
            ([0, 4, 3, 6], "3 at place 2"),
            ([0, 3, 3, 6], "3 at place 2"),
            ([1, 2, 4, 6], "1 at place 0"),
            ([0, 1, 2, 5], "5 at place 3"),
            ([0, -2, 2, 6], "-2 at place 1"),
        ];
        for (cumulative, words) in bad {
            let y = x.varlen_attention(&x, &x, &Tensor::from_slice(device, &cumulative, [4])?, 4, plain())?;
            names(
                y.to_vec(),
                &format!(
                    "lengths that rise from 0 to the number of rows, by no more than the longest sequence, got {words}"
                ),
            );
        }
        names(x.varlen_attention(&x, &x, &vector(device, &[0.0, 5.0, 6.0])?, 4, plain())?.to_vec(), "5 at place 1");
        Ok(())
    });
}

#[test]
fn bad_arguments() {
    let (x, cumulative) = (ones([6, 2, 4]), vector::<i32>(both_modes()[0], &[0.0, 6.0]).unwrap());
    refused!(x.varlen_attention(&x, &x, &cumulative, 5, plain()), Shape, "varlen_attention");
    refused!(x.varlen_attention(&ones([6, 3, 4]), &x, &cumulative, 6, plain()), Shape, "varlen_attention");
    refused!(ones([6, 8]).varlen_attention(&x, &x, &cumulative, 6, plain()), Shape, "varlen_attention");
    let (none, zero) = (ones([0, 2, 4]), cumulative.narrow(0, 0, 1).unwrap());
    assert_eq!(none.varlen_attention(&none, &none, &zero, 0, plain()).unwrap().to_vec().unwrap().len(), 0);
}
