//! The gated activation.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    two_tensors: |gate, up| gate.swiglu(&up);
    halves: |x| x.silu_mul();
    odd_halves: |x| x.silu_mul();
}

#[test]
fn bad_arguments_are_refused() {
    refused!(ones([2, 3]).swiglu(&ones([3])), Shape, "swiglu");
    refused!(ones([2]).swiglu(&elsewhere([2])), WrongDevice, "swiglu");
    refused!(ones([2, 3]).silu_mul(), Shape, "silu_mul");
    refused!(ones([]).silu_mul(), Shape, "silu_mul");
    assert_eq!(ones([3, 0]).silu_mul().unwrap().shape(), [3, 0]);
}
