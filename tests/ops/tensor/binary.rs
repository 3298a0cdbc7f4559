//! Arithmetic between tensors and scalars.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    mul: |a, b| a.mul(b);
    add: |a, b| a.add(b);
    sub: |a, b| a.sub(b);
    div: |a, b| a.div(b);
    pow: |a, b| a.pow(b);
    maximum: |a, b| a.maximum(b);
    minimum: |a, b| a.minimum(b);
    add_row: |a, b| a.add(b);
    sub_outer: |a, b| a.sub(b);
    mul_scalar: |a| a.mul(0.1);
    sub_scalar: |a| a.sub(3);
    pow_scalar: |a| a.pow(3u32);
    maximum_scalar: |a| a.maximum(0.5f32);
    special_values: |a, b| {
        let a = a.unsqueeze(1)?;
        Tensor::stack(&[a.div(&b)?, a.pow(&b)?, a.maximum(&b)?, a.minimum(&b)?, a.remainder(&b)?], 0)
    };
}

cases! {
    on both_modes(), rounded InGradient;
    mul_by_itself: |a| a.mul(&a);
    remainder: |a, b| a.remainder(b);
    div_by_rank_0: |a, b| a.div(b);
    mul_on_six_axes: |a, b| a.mul(b);
}

cases! {
    on both_modes(), rounded Throughout;
    operators: |a, b| &(-&(&(&(&a + &b)? * &a)? - &b)?)? / 2;
}

/// Compares each operator with Rust's on all pairs of `values`.
macro_rules! check_integers {
    ($device:expr, $values:expr) => {{
        let (values, b) = ($values, Tensor::from_slice($device, &$values, [$values.len()])?);
        let a = b.unsqueeze(1)?;
        let floored = |a: i64, b: i64| if b == 0 { 0 } else { (a % b + b) % b };
        let operators: [(_, _, &dyn Fn(i64, i64) -> i64); 7] = [
            ("add", a.add(&b)?, &|a, b| a + b),
            ("sub", a.sub(&b)?, &|a, b| a - b),
            ("mul", a.mul(&b)?, &i64::wrapping_mul),
            ("div", a.div(&b)?, &|a, b| a.checked_div(b).unwrap_or(0)),
            ("maximum", a.maximum(&b)?, &i64::max),
            ("minimum", a.minimum(&b)?, &i64::min),
            ("remainder", a.remainder(&b)?, &floored),
        ];
        assert!(operators[3].1.to_vec().is_err() && operators[6].1.to_vec().is_err(), "one divisor is 0");
        $device.clear_faults()?;
        for (name, got, exact) in operators {
            let pairs = values.iter().flat_map(|&a| values.map(|b| (a, b)));
            for (got, (a, b)) in got.to_vec()?.into_iter().zip(pairs) {
                assert_eq!(got as u32, exact(a.into(), b.into()) as u32, "{name} of {a} and {b} gave {got}");
            }
        }
    }};
}

#[test]
fn integers_match_rust() {
    on(&crate::common::own_devices(), |device| {
        check_integers!(device, [i32::MIN, -7, -1, 0, 2, 3, 16_777_217, i32::MAX]);
        check_integers!(device, [0, 1, 3, 16_777_217, 1 << 31, u32::MAX]);
        Ok(())
    });
}

#[test]
fn integer_scalars_do_not_pass_through_floats() {
    on(both_modes(), |device| {
        let x = Tensor::from_slice(device, &[16_777_217, -7], [2])?;
        assert_eq!(x.remainder(2)?.to_vec()?, [1, 1]);
        assert_eq!(x.remainder(3)?.to_vec()?, [2, 2]);
        assert_eq!(x.add(-16_777_217)?.to_vec()?, [0, -16_777_224]);
        Ok(())
    });
}

#[test]
fn powers_of_negative_bases_and_zero() {
    on(both_modes(), |device| {
        let y = vector::<f32>(device, &[-3.0, 0.0, -2.0])?.pow(vector(device, &[2.0, 0.0, 0.5])?)?;
        expect_values(&y, &[9.0, 1.0, f64::NAN])
    });
}

#[test]
fn a_scalar_keeps_its_range_beside_halves() {
    on(both_modes(), |device| expect_values(&vector::<f16>(device, &[0.125])?.mul(100_000)?, &[12_500.0]));
}

#[test]
fn any_shapes_broadcast() {
    let mut rng = fastrand::Rng::with_seed(1);
    for turn in 0..30 {
        let shape: Vec<_> = (0..rng.usize(..6)).map(|_| [0, 1, 2, 2, 3, 3, 4, 4, 7, 8][rng.usize(..10)]).collect();
        let own: Vec<_> = shape[rng.usize(..=shape.len())..].iter().map(|&n| if rng.bool() { n } else { 1 }).collect();
        let (a, b) = (Array::random(&mut rng, &shape), Array::random(&mut rng, &own));
        let expected = Array::from_fn(&shape, |index| {
            let inner: Vec<_> = index[shape.len() - own.len()..].iter().zip(&own).map(|(i, n)| i % n).collect();
            b.at(&inner) - a.at(index)
        });
        on_runs(Run::some(both_modes(), turn), |run| {
            let what = format!("{own:?} - {shape:?}, {:?}", run.layout);
            with_float!(run.dtype, T => {
                expect(&what, &run.upload::<T>(&b)?.sub(run.upload(&a)?)?, &expected, Tolerance::Exact)?
            });
            Ok(())
        });
    }
}

#[test]
fn bad_operands_are_refused() {
    refused!(ones([2, 3]).add(ones([2])), Shape, "add");
    refused!(ones([2]).mul(elsewhere([2])), WrongDevice, "mul");
    refused!(elsewhere::<i32, 1>([2]).sub(0.5), Argument, "sub");
    refused!(elsewhere::<u32, 1>([2]).maximum(-1), Argument, "maximum");
}

#[test]
fn large_broadcasts_with_a_short_last_axis_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(9);
    for (left, right) in [
        (&[6, 1, 6, 1, 64, 3][..], &[1, 7, 1, 7, 64, 1][..]),
        (&[2400, 40, 3], &[1, 40, 1]),
        (&[800, 111, 3], &[1, 1, 3]),
    ] {
        let (a, b) = (Array::random(&mut rng, left), Array::random(&mut rng, right));
        let at = |x: &Array, i: &[usize]| x.at(&i.iter().zip(&x.shape).map(|(i, size)| i % size).collect::<Vec<_>>());
        let shape: Vec<_> = left.iter().zip(right).map(|(a, b)| *a.max(b)).collect();
        on([both_modes()[1]], |device| {
            let y = a.upload::<f32>(device, Layout::Contiguous)?.sub(b.upload(device, Layout::Contiguous)?)?;
            expect("the difference", &y, &Array::from_fn(&shape, |i| at(&a, i) - at(&b, i)), Tolerance::Exact)
        });
    }
}
