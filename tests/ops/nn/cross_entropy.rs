//! Cross-entropy, alone and fused with the output layer.

use vulkern::{CrossEntropyOptions, Mode, Reduction};

use crate::common;
use crate::harness::*;

cases! {
    on devices(), rounded Once;
    mean: |x, targets: i32| x.cross_entropy(&targets);
    sum: |x, targets: u32| x.cross_entropy_with(&targets, reduced(Reduction::Sum));
    batch_mean: |x, targets: i32| x.cross_entropy_with(&targets, Reduction::BatchMean);
    unreduced: |x, targets: i32| x.cross_entropy_with(&targets, reduced(Reduction::None));
    ignore_index: |x, targets: u8| x.cross_entropy_with(&targets, reduced(Reduction::Mean).ignore_index(2));
    one_row: |x, targets: i32| x.cross_entropy(&targets);
    spatial: |x, targets: i32| x.cross_entropy_with(&targets, Reduction::None);
    weighted: |x, targets: i32| x.cross_entropy_with(&targets, reduced(Reduction::Mean).weight(&weights(x.device())?));
    smoothed: |x, targets: i32| x.cross_entropy_with(&targets, smoothing());
    weighted_and_smoothed: |x, targets: i32| x.cross_entropy_with(&targets, smoothing().weight(&weights(x.device())?));
    masked: |x, targets: i32, mask: bool| x.cross_entropy_with(&targets, reduced(Reduction::Mean).mask(&mask));
    nll: |x, targets: i32| x.nll_loss(&targets, reduced(Reduction::Mean).weight(&weights(x.device())?));
    accuracy: |x, targets: u8, mask: bool| x.accuracy(&targets, &mask);
}

cases! {
    on both_modes(), rounded Throughout;
    linear_65_classes: |x, weight, bias, targets: i32| x.linear_cross_entropy(&weight, &bias, &targets);
    linear_without_bias: |x, weight, targets: u32| x.linear_cross_entropy(&weight, None, &targets);
    linear_unreduced: |x, weight, targets: i32| {
        x.linear_cross_entropy_with(&weight, None, &targets, reduced(Reduction::None).ignore_index(0))
    };
    linear_smoothed: |x, weight, targets: i32| {
        x.linear_cross_entropy_with(&weight, None, &targets, smoothing().weight(&weights(x.device())?))
    };
}

fn reduced(reduction: Reduction) -> CrossEntropyOptions<'static> {
    reduction.into()
}

fn smoothing() -> CrossEntropyOptions<'static> {
    CrossEntropyOptions::default().label_smoothing(0.25)
}

fn weights(device: &Device) -> Result<Tensor<f32>> {
    Tensor::arange(device, 0.0, 37.0 / 16.0, 1.0 / 16.0)
}

#[test]
fn bad_settings_are_refused() -> Result<()> {
    let (x, targets) = (ones([2, 3]), ones([2]).cast::<i32>()?);
    refused!(x.cross_entropy_with(&targets, smoothing().label_smoothing(1.5)), Argument, "cross_entropy");
    refused!(x.nll_loss(&targets, smoothing().weight(&ones([2]))), Shape, "nll_loss");
    refused!(x.nll_loss(&targets, smoothing().weight(&elsewhere([3]))), WrongDevice, "nll_loss");
    refused!(x.nll_loss(&targets, smoothing().mask(&ones([3]).cast()?)), Shape, "nll_loss");
    refused!(ones([3, 2]).accuracy(&targets, None), Shape, "accuracy");
    Ok(())
}

#[test]
fn rows_of_any_width_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(13);
    // With one class every loss is 0, which leaves a tolerance nothing to scale with.
    for (turn, shape @ [rows, classes]) in ROWS.into_iter().filter(|shape| shape[1] > 1).enumerate() {
        let (x, dy) = (Array::random(&mut rng, &shape), Array::random(&mut rng, &[rows]));
        let (targets, totals) = (Array::whole(&mut rng, &[rows], classes as u32), x.map(f64::exp).row_sums());
        let target = |row: usize| targets.values[row] as usize;
        let y = Array::from_fn(&[rows], |i| totals[i[0]].ln() - x.at(&[i[0], target(i[0])]));
        let slope = |i: &[usize]| x.at(i).exp() / totals[i[0]] - f64::from(i[1] == target(i[0]));
        let dx = Array::from_fn(&shape, |i| dy.values[i[0]] * slope(i));
        on_runs(Run::some(devices(), turn), |run| {
            let what = |name| format!("{name} of {classes} classes, {:?} {}", run.layout, run.dtype);
            with_float!(run.dtype, T => {
                let x = run.upload::<T>(&x)?.requires_grad();
                let got = x.cross_entropy_with(&run.upload::<i32>(&targets)?, reduced(Reduction::None))?;
                expect(&what("loss"), &got, &y, Tolerance::Rounded)?;
                expect(&what("gradient"), &gradient(&got, &run.upload(&dy)?, &x)?, &dx, Tolerance::Rounded)?;
            });
            Ok(())
        });
    }
}

#[test]
fn large_and_masked_logits_are_stable() {
    on(devices(), |device| {
        let x = tensor::<f32>(device, &[150.0, 151.0, -20001.0, -20000.0, f64::NEG_INFINITY, 3.0], [3, 2])?;
        let y = x.cross_entropy_with(&Tensor::from_slice(device, &[0, 1, 1], [3])?, reduced(Reduction::None))?;
        expect_values(&y, &[1.313262, 0.313262, 0.0])
    });
}

#[test]
fn with_every_target_ignored_the_mean_is_nan_and_the_gradient_zero() -> Result<()> {
    let x = ones([2, 3]).requires_grad();
    let y = x.cross_entropy(&Tensor::full(x.device(), [2], -100)?)?;
    expect_values(&y, &[f64::NAN])?;
    expect_values(&gradient(&y, &ones([]), &x)?, &[0.0; 6])
}

#[test]
fn a_bad_target_is_reported_and_harms_nothing() {
    let checked = Device::with_options(common::options(Mode::Checked)).unwrap();
    on(both_modes().into_iter().chain([&checked]), |device| {
        let x = Tensor::<f32>::ones(device, [2, 2])?.requires_grad();
        for bad in [2, -1, i32::MAX] {
            let targets = Tensor::from_slice(device, &[1, bad], [2])?;
            x.cross_entropy(&targets)?.backward()?;
            let error = device.synchronize().unwrap_err();
            assert!(matches!(error, Error::Index { .. }), "{error:?}");
            assert_eq!(error.to_string(), format!("cross_entropy: index {bad} is out of range for size 2"));
            // The classes that pad the fused logits are no targets either.
            refused!(x.linear_cross_entropy(&x, None, &targets)?.item(), Index, "linear_cross_entropy");
            expect_values(&x, &[1.0; 4])?;
        }
        expect_values(&x.cross_entropy(&Tensor::<i32>::ones(device, [2])?)?, &[2f64.ln()])
    });
}

#[test]
fn bad_shapes_are_refused() -> Result<()> {
    let targets = Tensor::<i32>::zeros(both_modes()[0], [2])?;
    refused!(ones([3, 2]).cross_entropy(&targets), Shape, "cross_entropy");
    refused!(ones([]).cross_entropy(&targets), Shape, "cross_entropy");
    refused!(ones([2, 0]).cross_entropy(&targets), Argument, "cross_entropy");
    refused!(elsewhere::<f32, 2>([2, 3]).cross_entropy(&targets), WrongDevice, "cross_entropy");
    refused!(ones([2, 3]).linear_cross_entropy(&ones([5, 4]), None, &targets), Shape, "linear_cross_entropy");
    refused!(ones([3, 3]).linear_cross_entropy(&ones([5, 3]), None, &targets), Shape, "linear_cross_entropy");
    Ok(())
}

#[test]
fn a_label_past_32_bits_is_not_accurate() -> Result<()> {
    let scores = ones([3, 2]);
    assert_eq!(scores.accuracy(&Tensor::from_slice(scores.device(), &[0, 1 << 32, i64::MIN], [3])?, None)?.item()?, 1);
    Ok(())
}
