//! Functions of one element.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    exp: |x| x.exp();
    neg: |x| x.neg();
    square: |x| x.square();
    sin: |x| x.sin();
    cos: |x| x.cos();
    tanh: |x| x.tanh();
    erf: |x| x.erf();
    abs: |x| x.abs();
    sign: |x| x.sign();
    floor: |x| x.floor();
    ceil: |x| x.ceil();
    round: |x| x.round();
    sqrt: |x| x.sqrt();
    rsqrt: |x| x.rsqrt();
    reciprocal: |x| x.reciprocal();
    log: |x| x.log();
    log1p: |x| x.log1p();
    special_values: |x| {
        let smooth = [x.neg()?, x.square()?, x.exp()?, x.sin()?, x.cos()?, x.tanh()?, x.erf()?];
        let stepped = [x.abs()?, x.sign()?, x.floor()?, x.ceil()?, x.round()?];
        let positive = [x.sqrt()?, x.rsqrt()?, x.reciprocal()?, x.log()?, x.log1p()?];
        Tensor::stack(&[&smooth[..], &stepped, &positive].concat(), 0)
    };
}

#[test]
fn integers_wrap() {
    on(both_modes(), |device| {
        let values = [i32::MIN, -7, 0, 16_777_217, i32::MAX];
        let x = Tensor::from_slice(device, &values, [5])?;
        assert_eq!(x.neg()?.to_vec()?, values.map(i32::wrapping_neg));
        assert_eq!(x.abs()?.to_vec()?, values.map(i32::wrapping_abs));
        assert_eq!(x.square()?.to_vec()?, values.map(|x| x.wrapping_mul(x)));
        assert_eq!(x.sign()?.to_vec()?, values.map(i32::signum));

        let values = [0, 7, u32::MAX];
        let x = Tensor::from_slice(device, &values, [3])?;
        assert_eq!(x.neg()?.to_vec()?, values.map(u32::wrapping_neg));
        assert_eq!(x.abs()?.to_vec()?, values);
        assert_eq!(x.sign()?.to_vec()?, [0, 1, 1]);
        Ok(())
    });
}

#[test]
fn tanh_does_not_overflow() {
    on(both_modes(), |device| {
        expect_values(&vector::<f32>(device, &[44.0, 100.0, -100.0])?.tanh()?, &[1.0, 1.0, -1.0])
    });
}

#[test]
fn large_angles_are_accurate() {
    let angles = [100_000.0, -12_345.5, 1e9, 2f64.powi(100)];
    on(both_modes(), |device| {
        let x = vector::<f32>(device, &angles)?;
        expect_values(&x.sin()?, &angles.map(f64::sin))?;
        expect_values(&x.cos()?, &angles.map(f64::cos))
    });
}

#[test]
fn small_arguments_keep_their_digits() {
    let small = [1e-10, -1e-6, 1e-3];
    on(both_modes(), |device| {
        let x = vector::<f32>(device, &small)?;
        expect_values(&x.log1p()?, &small.map(f64::ln_1p))?;
        expect_values(&x.tanh()?, &small.map(f64::tanh))?;
        expect_values(&x.sin()?, &small.map(f64::sin))?;
        expect_values(&x.erf()?, &small.map(|x| x * std::f64::consts::FRAC_2_SQRT_PI))
    });
}
