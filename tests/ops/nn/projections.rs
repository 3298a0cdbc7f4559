//! Joined linear layers, heads, and the softmax of attention written out.

use crate::harness::*;

cases! {
    on both_modes(), rounded Throughout;
    qkv: |x, q, k, v, bias| {
        let [q, k, v] = x.qkv_projection([(&q, None), (&k, None), (&v, Some(&bias))])?;
        Tensor::concat(&[v, k, q], -1)
    };
    gate_up: |x, gate, up| x.gate_up_swiglu((&gate, None), (&up, None));
}

cases! {
    on both_modes(), rounded Once;
    split_heads: |x| x.split_heads(4);
    merge_heads: |x| x.merge_heads();
}

cases! {
    on devices(), rounded InGradient;
    mask_of_rows: |x, mask: bool| x.softmax_scaled_masked(0.5, &mask);
    mask_of_keys: |x, mask: bool| x.softmax_scaled_masked(0.5, &mask);
}

#[test]
fn a_masked_nan_does_not_leak() {
    on(both_modes(), |device| {
        let x = vector::<f32>(device, &[1.0, f64::NAN, 1.0])?;
        expect_values(&x.softmax_scaled_masked(1.0, &x.isfinite()?)?, &[0.5, 0.0, 0.5])
    });
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (x, weight) = (ones([2, 6]), ones([4, 6]));
    refused!(x.qkv_projection([(&weight, None), (&ones([4, 5]), None), (&weight, None)]), Shape, "qkv_projection");
    refused!(x.gate_up_swiglu((&weight, None), (&ones([2, 6]), None)), Shape, "gate_up_swiglu");
    refused!(x.gate_up_swiglu((&weight, Some(&ones([6]))), (&weight, None)), Shape, "gate_up_swiglu");
    refused!(x.split_heads(4), Argument, "split_heads");
    refused!(x.split_heads(0), Argument, "split_heads");
    refused!(x.merge_heads(), Shape, "merge_heads");
    refused!(x.softmax_scaled_masked(1.0, &ones([3]).cast()?), Shape, "softmax_scaled_masked");
    Ok(())
}
