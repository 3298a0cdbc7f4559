//! The norms over rows.

use vulkern::nn::{Module, RmsNorm};

use crate::harness::*;

cases! {
    on devices(), rounded Once;
    affine: |x, weight, bias| x.layer_norm(&weight, &bias, 1e-5);
    plain: |x| x.layer_norm(None, None, 0.5);
    weight_only: |x, weight| x.layer_norm(&weight, None, 1e-5);
    bias_only: |x, bias| x.layer_norm(None, &bias, 1e-5);
    several_strips: |x, weight, bias| x.layer_norm(&weight, &bias, 1e-5);
    rms: |x, weight| x.rms_norm(&weight, 1e-5);
    rms_plain: |x| x.rms_norm(None, 0.5);
    unit_length: |x| x.l2_normalize(1, 1e-12);
    some_shorter_than_eps: |x| x.l2_normalize(-1, 2.0);
}

cases! {
    on both_modes(), rounded Throughout;
    rms_gated: |x, gate, weight| x.rms_norm_gated(&gate, &weight, 1e-5);
}

#[test]
fn the_rms_norm_layer_passes_the_gradient_through_its_scale() {
    on(both_modes(), |device| {
        let (x, layer) = (vector::<f32>(device, &[3.0, 4.0])?.requires_grad(), RmsNorm::new(device, 2, 0.0)?);
        assert_eq!(layer.state_dict()["weight"].shape(), [2]);
        expect_values(&layer.forward(&x)?.sum(..)?.backward()?.get(&x).unwrap(), &[0.0452548, -0.0339411])?;
        expect_values(&vector::<f32>(device, &[0.0, 0.0])?.l2_normalize(0, 1e-12)?, &[0.0, 0.0])
    });
}

#[test]
fn rows_of_any_width_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(12);
    for (turn, shape @ [rows, width]) in ROWS.into_iter().enumerate() {
        let [x, dy, weight] = [&shape[..], &shape, &[width]].map(|shape| Array::random(&mut rng, shape));
        let means = |term: &dyn Fn(&[usize]) -> f64| Array::from_fn(&shape, |i| term(i) / width as f64).row_sums();
        let mean = means(&|i| x.at(i));
        let deviation: Vec<_> = means(&|i| (x.at(i) - mean[i[0]]).powi(2) + 0.25).into_iter().map(f64::sqrt).collect();
        let unit = |i: &[usize]| (x.at(i) - mean[i[0]]) / deviation[i[0]];
        let dunit = |i: &[usize]| dy.at(i) * weight.values[i[1]];
        let (shift, slope) = (means(&dunit), means(&|i| dunit(i) * unit(i)));
        let y = Array::from_fn(&shape, |i| unit(i) * weight.values[i[1]]);
        let dx = Array::from_fn(&shape, |i| (dunit(i) - shift[i[0]] - unit(i) * slope[i[0]]) / deviation[i[0]]);
        // Every other width also takes x past the norm, whose kernel then adds that gradient to its own.
        let residual = turn % 2 == 1;
        let dx = Array::from_fn(&shape, |i| dx.at(i) + if residual { dy.at(i) } else { 0.0 });
        let dweight = Array::from_fn(&[width], |i| (0..rows).map(|r| dy.at(&[r, i[0]]) * unit(&[r, i[0]])).sum());
        on_runs(Run::some(devices(), turn), |run| {
            let what = |name| format!("{name} of width {width}, {:?}", run.layout);
            with_float!(run.dtype, T => {
                let (x, weight) = (run.upload::<T>(&x)?.requires_grad(), run.upload(&weight)?.requires_grad());
                let got = x.layer_norm(&weight, None, 0.25)?;
                expect(&what("y"), &got, &y, Tolerance::Rounded)?;
                let gradients = if residual { got.add(&x)? } else { got }.backward_with(&run.upload(&dy)?)?;
                expect(&what("dx"), &gradients.get(&x).unwrap(), &dx, Tolerance::Rounded)?;
                expect(&what("dweight"), &gradients.get(&weight).unwrap(), &dweight, Tolerance::Rounded)?;
            });
            Ok(())
        });
    }
}

#[test]
fn the_variance_neither_overflows_nor_cancels() {
    on(devices(), |device| {
        expect_values(&vector::<f16>(device, &[800.0, -800.0])?.layer_norm(None, None, 1e-5)?, &[1.0, -1.0])?;
        let x = vector::<f32>(device, &[50_000.0, 50_001.0, 50_002.0, 50_003.0])?;
        expect_values(&x.layer_norm(None, None, 1e-5)?, &[-1.341635, -0.447212, 0.447212, 1.341635])
    });
}

#[test]
fn bad_arguments_are_refused() {
    let x = ones([2, 3]);
    refused!(x.layer_norm(&ones([2]), None, 1e-5), Shape, "layer_norm");
    refused!(x.layer_norm(None, &ones([1, 3]), 1e-5), Shape, "layer_norm");
    refused!(ones([]).layer_norm(None, None, 1e-5), Shape, "layer_norm");
    refused!(x.layer_norm(None, None, -1.0), Argument, "layer_norm");
    refused!(x.layer_norm(&elsewhere([3]), None, 1e-5), WrongDevice, "layer_norm");
    refused!(x.rms_norm(&ones([2]), 1e-5), Shape, "rms_norm");
    refused!(x.rms_norm_gated(&ones([3]), None, 1e-5), Shape, "rms_norm_gated");
    refused!(x.l2_normalize(0, f32::NAN), Argument, "l2_normalize");
}
