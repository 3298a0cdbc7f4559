//! `packed_attention` against onnxruntime, and the padding's removal.

use vulkern::PackedAttentionOptions;

use crate::harness::*;

fn attend<T: Float>(
    [x, weights, bias]: [Tensor<T>; 3],
    cumulative: Tensor<i32>,
    options: PackedAttentionOptions<T>,
) -> Result<Tensor<T>> {
    x.packed_attention(&weights, &bias, &Tensor::zeros(x.device(), [3, 34])?, &cumulative, options)
}

fn two<'a, T: Float>() -> PackedAttentionOptions<'a, T> {
    PackedAttentionOptions::new(2)
}

cases! {
    @each none, devices(), Throughout;
    plain: |x, weights, bias, cumulative: i32| attend([x, weights, bias], cumulative, two().scale(0.0));
    narrow_values: |x, weights, bias, cumulative: i32, scores| {
        attend([x, weights, bias], cumulative, two().hidden_sizes([32, 32, 12]).scale(0.125).attention_bias(&scores))
    };
    wide_values: |x, weights, bias, cumulative: i32, scores| {
        attend([x, weights, bias], cumulative, two().hidden_sizes([10, 10, 32]).attention_bias(&scores))
    };
    bias_by_head: |x, weights, bias, cumulative: i32, scores| attend([x, weights, bias], cumulative, two().attention_bias(&scores));
    bias_by_sequence: |x, weights, bias, cumulative: i32, scores| attend([x, weights, bias], cumulative, two().attention_bias(&scores));
}

#[test]
fn remove_padding_and_restore_padding() {
    on(both_modes(), |device| {
        let x = Tensor::<f32>::arange(device, 1.0, 13.0, 1.0)?.reshape([3, 4, 1])?;
        let packed = x.remove_padding(&[1, 2, 4])?;
        assert_eq!(packed.token_offset.to_vec()?, [0, 4, 5, 8, 9, 10, 11, 1, 2, 3, 6, 7]);
        assert_eq!(packed.cumulative.to_vec()?, [0, 1, 3, 7]);
        expect_values(&packed.tokens, &[1.0, 5.0, 6.0, 9.0, 10.0, 11.0, 12.0])?;
        let restored = packed.tokens.restore_padding(&packed.token_offset)?;
        assert_eq!(restored.shape(), [3, 4, 1]);
        expect_values(&restored, &[1.0, 0.0, 0.0, 0.0, 5.0, 6.0, 0.0, 0.0, 9.0, 10.0, 11.0, 12.0])
    });
}

#[test]
fn bad_arguments() {
    refused!(ones([2, 3, 4]).remove_padding(&[1, 4]), Argument, "remove_padding");
    refused!(ones([2, 3, 4]).remove_padding(&[1, 0]), Argument, "remove_padding");
    refused!(ones([2, 3, 4]).remove_padding(&[1]), Shape, "remove_padding");
    let packed = ones([2, 3, 4]).remove_padding(&[1, 3]).unwrap();
    refused!(ones([7, 4]).restore_padding(&packed.token_offset), Shape, "restore_padding");
    let with = |outputs, options| {
        packed.tokens.packed_attention(
            &ones([4, outputs]),
            &ones([outputs]),
            &packed.token_offset,
            &packed.cumulative,
            options,
        )
    };
    let scores = ones([2, 2, 4, 4]);
    refused!(with(13, two()), Argument, "packed_attention");
    refused!(with(9, two()), Argument, "packed_attention");
    refused!(with(12, two().hidden_sizes([2, 4, 6])), Argument, "packed_attention");
    refused!(with(12, PackedAttentionOptions::new(0)), Argument, "packed_attention");
    refused!(with(12, two().attention_bias(&scores)), Shape, "packed_attention");
    refused!(with(12, two().attention_bias(&ones([2, 2, 3, 3]).requires_grad())), Gradient, "packed_attention");
}
