//! Softmax and its logarithm.

use crate::harness::*;

cases! {
    on devices(), rounded InGradient;
    softmax: |x| x.softmax(-1);
    softmax_first_axis: |x| x.softmax(0);
    log_softmax: |x| x.log_softmax(-1);
    log_softmax_middle_axis: |x| x.log_softmax(1);
    special_values: |x| Tensor::stack(&[x.softmax(0)?, x.log_softmax(0)?], 0);
}

#[test]
fn rows_of_any_width_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(3);
    for (turn, shape @ [_, width]) in ROWS.into_iter().chain([[256, 4100]]).enumerate() {
        let (x, dy) = (Array::random(&mut rng, &shape), Array::random(&mut rng, &shape));
        let totals = x.map(f64::exp).row_sums();
        let y = Array::from_fn(&shape, |i| x.at(i).exp() / totals[i[0]]);
        let dots = Array::from_fn(&shape, |i| y.at(i) * dy.at(i)).row_sums();
        let dx = Array::from_fn(&shape, |i| y.at(i) * (dy.at(i) - dots[i[0]]));
        on_runs(Run::some(devices(), turn), |run| {
            let what = format!("softmax of width {width}, {:?}", run.layout);
            with_float!(run.dtype, T => {
                let input = run.upload::<T>(&x)?.requires_grad();
                let got = input.softmax(1)?;
                expect(&what, &got, &y, Tolerance::Rounded)?;
                let got = gradient(&got, &run.upload(&dy)?, &input)?;
                expect(&format!("gradient of {what}"), &got, &dx, Tolerance::through::<T>())?;
            });
            Ok(())
        });
    }
}

#[test]
fn large_and_masked_inputs_are_stable() {
    on(devices(), |device| {
        let x = tensor::<f32>(device, &[150.0, 151.0, -20001.0, -20000.0, f64::NEG_INFINITY, 3.0], [3, 2])?;
        expect_values(&x.softmax(1)?, &[0.268941, 0.731059, 0.268941, 0.731059, 0.0, 1.0])?;
        expect_values(&x.log_softmax(1)?, &[-1.313262, -0.313262, -1.313262, -0.313262, f64::NEG_INFINITY, 0.0])
    });
}

#[test]
fn bad_axes_are_refused() {
    refused!(ones([2, 3]).softmax(2), Axis, "softmax");
    refused!(ones([]).log_softmax(1), Axis, "log_softmax");
}
