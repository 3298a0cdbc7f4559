//! Activation functions.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    relu: |x| x.relu();
    gelu: |x| x.gelu();
    gelu_tanh: |x| x.gelu_tanh();
    silu: |x| x.silu();
    sigmoid: |x| x.sigmoid();
    gelu_quick: |x| x.gelu_quick();
    mish: |x| x.mish();
    softplus: |x| x.softplus();
    softplus_with: |x| x.softplus_with(2.0, 3.0);
    leaky_relu: |x| x.leaky_relu(0.125);
    elu: |x| x.elu(0.5);
}

#[test]
fn large_inputs_do_not_overflow() {
    on(both_modes(), |device| {
        for function in
            [Tensor::gelu_tanh, Tensor::gelu, Tensor::silu, Tensor::gelu_quick, Tensor::mish, Tensor::softplus]
        {
            let x = vector::<f32>(device, &[-1e30, -200.0, 21.0, 1e30, f64::NAN])?.requires_grad();
            let y = function(&x)?;
            expect_values(&y, &[0.0, 0.0, 21.0, 1e30, f64::NAN])?;
            expect_values(&gradient(&y, &Tensor::ones(device, [5])?, &x)?, &[0.0, 0.0, 1.0, 1.0, f64::NAN])?;
        }
        let x = vector::<f32>(device, &[-14.0])?.requires_grad();
        expect_values(&x.gelu_tanh()?, &[0.0])?;
        expect_values(&gradient(&x.gelu_tanh()?, &Tensor::ones(device, [1])?, &x)?, &[0.0])?;
        let x = vector::<f32>(device, &[-200.0, 200.0, f64::NAN])?;
        expect_values(&x.sigmoid()?, &[0.0, 1.0, f64::NAN])?;
        expect_values(&x.relu()?, &[0.0, 200.0, f64::NAN])
    });
}
