//! Tensors of one value.

use crate::harness::*;

#[test]
fn every_type_fills_any_length() {
    on(both_modes(), |device| {
        for shape in [&[][..], &[0], &[3], &[4, 4], &[4099]] {
            each_type!(T in [f32, f16, bf16, i32, u32, u8, bool] => {
                let full = Tensor::full(device, shape, T::narrow(-7.5))?;
                for (got, value) in [(full, -7.5), (Tensor::zeros(device, shape)?, 0.0), (Tensor::ones(device, shape)?, 1.0)] {
                    expect("fill", &got, &Array::from_fn(shape, |_| value), Tolerance::Exact)?;
                }
            });
        }
        Ok(())
    });
}

#[test]
fn impossible_shapes_are_refused() {
    refused!(Tensor::<f32>::zeros(both_modes()[0], [1; 9]), Limit, "zeros");
    refused!(Tensor::<f32>::ones(both_modes()[0], [1 << 40, 1 << 40]), Limit, "ones");
}
