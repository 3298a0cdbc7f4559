//! The linear layer and its epilogue.

use vulkern::{Activation, LinearOptions};

use vulkern::DType;

use crate::common;
use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    with_bias: |x, weight, bias| x.linear(&weight, &bias);
    without_bias: |x, weight| x.linear(&weight, None);
    of_a_vector: |x, weight, bias| x.linear(&weight, &bias);
}

cases! {
    on devices(), rounded InGradient;
    fused: |x, weight, bias, residual| x.linear_with(&weight, then(&bias, Activation::Gelu).residual(&residual));
    fused_unaligned: |x, weight, bias, residual| {
        x.linear_with(&weight, then(&bias, Activation::Gelu).residual(&residual))
    };
    fused_long_rows: |x, weight, bias, residual| {
        x.linear_with(&weight, then(&bias, Activation::Gelu).residual(&residual))
    };
    relu: |x, weight, bias| x.linear_with(&weight, then(&bias, Activation::Relu));
    gelu: |x, weight, bias| x.linear_with(&weight, then(&bias, Activation::Gelu));
    gelu_tanh: |x, weight, bias| x.linear_with(&weight, then(&bias, Activation::GeluTanh));
    silu: |x, weight, bias| x.linear_with(&weight, then(&bias, Activation::Silu));
    sigmoid: |x, weight, bias| x.linear_with(&weight, then(&bias, Activation::Sigmoid));
    tanh: |x, weight, bias| x.linear_with(&weight, then(&bias, Activation::Tanh));
}

fn then<T: Float>(bias: &Tensor<T>, activation: Activation) -> LinearOptions<'_, T> {
    LinearOptions::default().bias(bias).activation(activation)
}

#[test]
fn a_large_layer_matches_a_loop() {
    if common::takes_large_tiles() {
        [[1400, 4104, 3064], [1400, 256, 3064]].into_iter().for_each(check_layer);
    }
}

fn check_layer([m, k, n]: [usize; 3]) {
    let mut rng = fastrand::Rng::with_seed(3);
    let [x, weight, bias, residual] = [&[m, k][..], &[n, k], &[n], &[m, n]].map(|shape| Array::random(&mut rng, shape));
    // The last row of some tiles, and of the result.
    let rows = |y: &[usize]| 127 + 424 * y[0];
    let sum = |i: usize, j: usize| (0..k).map(|c| x.values[i * k + c] * weight.values[j * k + c]).sum::<f64>();
    let before = Array::from_fn(&[4, n], |y| sum(rows(y), y[1]) + bias.values[y[1]]);
    let y = Array::from_fn(&[4, n], |y| before.at(y).max(0.0) + residual.at(&[rows(y), y[1]]));
    let dbias = Array::from_fn(&[n], |j| (0..4).filter(|&i| before.at(&[i, j[0]]) > 0.0).count() as f64);
    on_runs(Run::all(devices(), &[Layout::Contiguous]), |run| {
        with_float!(run.dtype, T => {
            let (bias, residual) = (run.upload::<T>(&bias)?.requires_grad(), run.upload(&residual)?);
            let options = then(&bias, Activation::Relu).residual(&residual);
            let got = run.upload(&x)?.linear_with(&run.upload(&weight)?, options)?.slice(0, 127.., 424)?;
            expect("y", &got, &y, Tolerance::Exact)?;
            let dy = Tensor::ones(run.device, [4, n])?;
            expect("dbias", &gradient(&got, &dy, &bias)?, &dbias, Tolerance::Exact)?;
        });
        Ok(())
    });
}

#[test]
fn a_residual_alone_has_its_gradient() -> Result<()> {
    let (bias, residual) = (ones([2]), ones([2]).requires_grad());
    let y = ones([3]).linear_with(&ones([2, 3]), then(&bias, Activation::Relu).residual(&residual))?;
    expect_values(&y, &[5.0, 5.0])?;
    expect_values(&gradient(&y, &vector(y.device(), &[2.0, 3.0])?, &residual)?, &[2.0, 3.0])
}

#[test]
fn empty_axes_leave_the_bias_and_zero_gradients() -> Result<()> {
    expect_values(&ones([2, 0]).linear(&ones([3, 0]), &ones([3]))?, &[1.0; 6])?;
    let weight = ones([3, 2]).requires_grad();
    expect_values(&gradient(&ones([0, 2]).linear(&weight, None)?, &ones([0, 3]), &weight)?, &[0.0; 6])
}

#[test]
fn bad_layers_are_refused() {
    let (x, weight) = (ones([2, 3]), ones([4, 3]));
    refused!(x.linear(&ones([3, 4]), None), Shape, "linear");
    refused!(ones([]).linear(&weight, None), Shape, "linear");
    refused!(x.linear(&weight, &ones([3])), Shape, "linear");
    refused!(x.linear(&weight, &elsewhere([4])), WrongDevice, "linear");
    refused!(x.linear_with(&weight, LinearOptions::default().residual(&x)), Shape, "linear");
}

#[test]
fn thin_layers_have_their_epilogue() {
    let mut rng = fastrand::Rng::with_seed(8);
    for [m, k, n] in [[2, 40, 30], [30, 40, 3], [1, 9000, 5], [20, 2, 24]] {
        let [x, weight, bias, residual] =
            [&[m, k][..], &[n, k], &[n], &[m, n]].map(|shape| Array::random(&mut rng, shape));
        let sum =
            |y: &[usize]| (0..k).map(|c| x.at(&[y[0], c]) * weight.at(&[y[1], c])).sum::<f64>() + bias.values[y[1]];
        let y = Array::from_fn(&[m, n], |y| sum(y).max(0.0) + residual.at(y));
        let dbias = Array::from_fn(&[n], |j| (0..m).filter(|&i| sum(&[i, j[0]]) > 0.0).count() as f64);
        on_runs(vec![Run { device: both_modes()[0], dtype: DType::F32, layout: Layout::Contiguous }], |run| {
            let (bias, residual) = (run.upload::<f32>(&bias)?.requires_grad(), run.upload(&residual)?);
            let got = run
                .upload(&x)?
                .linear_with(&run.upload(&weight)?, then(&bias, Activation::Relu).residual(&residual))?;
            expect("y", &got, &y, Tolerance::Exact)?;
            expect("dbias", &gradient(&got, &Tensor::ones(run.device, [m, n])?, &bias)?, &dbias, Tolerance::Exact)
        });
    }
}
