//! The rarer functions, scans, order statistics, einsum and distributions.

use vulkern::{Padding, Rng, einsum};

use crate::harness::*;

higher_cases! {
    tan: |x| x.tan();
    asin: |x| x.asin();
    acos: |x| x.acos();
    atan: |x| x.atan();
    sinh: |x| x.sinh();
    cosh: |x| x.cosh();
    asinh: |x| x.asinh();
    atanh: |x| x.atanh();
    expm1: |x| x.expm1();
    exp2: |x| x.exp2();
    erfinv: |x| x.erfinv();
    log2: |x| x.log2();
    log10: |x| x.log10();
    lgamma: |x| x.lgamma();
    digamma: |x| x.digamma();
    acosh: |x| x.acosh();
    digamma_below_zero: |x| x.digamma();
    trunc: |x| x.trunc()?.add(&x);
    atan2: |x, y| x.atan2(&y);
    hypot: |x, y| x.hypot(&y);
    fmod: |x, y| x.fmod(&y)?.add(x.floor_divide(&y)?);
    clamp_tensor: |x, a, b| x.clamp_tensor(&a, &b);
    select: |x| x.movedim(0, -1)?.select(1, -2)?.deep_clone()?.mul(&x.unbind(2)?[1].transpose(0, 1)?);
    roll: |x| x.roll([7, -1], [2, 1])?.pad([2, 1, -1, 1], Padding::Circular);
    diagonal: |x| x.diagonal(-2, 2, 0)?.diag_embed(1)?.add(x.select(1, 0)?.trace()?);
    outer: |x, y| x.outer(&y);
    einsum_chain: |a, b, c| einsum("ij, kl, jk", &[a, b, c]);
    einsum_ellipsis: |a, b| einsum("...ij,...jk->k...i", &[a, b]);
    einsum_diagonal: |a, b, c| einsum("iaib,ac,i->ci", &[a, b, c]);
    cdist: |x, y| x.cdist(&y, 1.0)?.add(x.cdist(&y, 2.0)?);
    cdist_by_product: |x, y| x.cdist(&y, 2.0);
    cumprod: |x| x.cumprod(1);
    cummax: |x| x.cummax(0).map(|both| both.0);
    logcumsumexp: |x| x.logcumsumexp(1);
    median: |x| x.median(1).map(|both| both.0);
    quantile: |x| x.quantile([0.0, 0.3, 1.0], 0);
    index_add: |x, i: i32, y| x.index_add(1, &i, &y);
}

cases! {
    on both_modes(), rounded Once;
    logaddexp: |x, y| x.logaddexp(&y);
}

#[test]
fn functions_are_accurate_over_the_whole_range() {
    type Function = fn(&Tensor<f32>) -> Result<Tensor<f32>>;
    macro_rules! named {
        ($($one:ident)*; $($two:ident)*) => {
            [$((stringify!($one), Tensor::$one as Function),)* $((stringify!($two), |x| x.unsqueeze(1)?.$two(x)),)*]
        };
    }
    let functions = named!(
        tan asin acos atan sinh cosh asinh acosh atanh expm1 exp2 log2 log10 erfinv lgamma digamma trunc;
        atan2 hypot logaddexp fmod
    );
    let arrays = read_fixture("maths", "wide/");
    on([both_modes()[1]], |device| {
        let x = arrays["x"].1.upload::<f32>(device, Layout::Contiguous)?;
        let mut wrong = Vec::new();
        for (name, function) in functions {
            // These subtract terms of about 1 near their zeros.
            let floor = if ["lgamma", "digamma", "logaddexp"].contains(&name) { 1.0 } else { 1e-30 };
            // Vulkan allows `exp` 3 + 2|x| ulps.
            let share = if ["sinh", "cosh", "expm1", "exp2"].contains(&name) { 2.2e-5 } else { 3e-6 };
            let got = Array::read(&function(&x)?)?.values;
            for (at, (&got, &value)) in got.iter().zip(&arrays[name].1.values).enumerate() {
                let near = value.is_finite() && (got - value).abs() <= share * value.abs().max(floor);
                if !(near || got == value || got.is_nan() && value.is_nan()) {
                    wrong.push((name, at, got, value));
                }
            }
        }
        assert!(wrong.is_empty(), "{wrong:?}");
        Ok(())
    });
}

#[test]
fn integers_match_rusts() {
    macro_rules! check {
        ($device:ident, $type:ty, $left:expr, $right:expr) => {{
            let (left, right): ([$type; 4], [$type; 5]) = ($left, $right);
            let (a, b) = (Tensor::from_slice($device, &left, [4, 1])?, Tensor::from_slice($device, &right, [5])?);
            let each =
                |f: fn($type, $type) -> $type| left.iter().flat_map(|&a| right.map(|b| f(a, b))).collect::<Vec<_>>();
            assert_eq!(a.bitwise_and(&b)?.to_vec()?, each(|a, b| a & b));
            assert_eq!(a.bitwise_or(&b)?.to_vec()?, each(|a, b| a | b));
            assert_eq!(a.bitwise_xor(&b)?.to_vec()?, each(|a, b| a ^ b));
            assert_eq!(a.bitwise_not()?.to_vec()?, left.map(|a| !a));
            assert_eq!(a.shift_left(&b)?.to_vec()?, each(|a, b| a.unbounded_shl(b as u32)));
            assert_eq!(a.shift_right(&b)?.to_vec()?, each(|a, b| a.unbounded_shr(b as u32)));
            assert_eq!(a.fmod(&b)?.to_vec()?, each(|a, b| a % b));
            assert_eq!(a.floor_divide(&b)?.to_vec()?, each(|a, b| (f64::from(a) / f64::from(b)).floor() as $type));
            assert_eq!(a.pow(21)?.to_vec()?, left.map(|a| a.wrapping_pow(21)));
        }};
    }
    on(both_modes(), |device| {
        check!(device, i32, [i32::MIN, -7, 0, 100], [1, 3, 31, 32, -2]);
        check!(device, u32, [u32::MAX, 7, 0, 100], [1, 3, 31, 32, 1 << 31]);
        let x = Tensor::from_slice(device, &[-1, 1, 2, 3], [4])?;
        assert_eq!((x.pow(-3)?.to_vec()?, x.cumprod(0)?.to_vec()?), (vec![-1, 1, 0, 0], vec![-1, -1, -2, -6]));
        Ok(())
    });
}

#[test]
fn searchsorted_counts_the_elements_before() {
    on(both_modes(), |device| {
        each_type!(T in [f32, bf16, i32, u32] => {
            let table = vector::<T>(device, &[1.0, 3.0, 3.0, 2.0, 2.0, 9.0])?.reshape([2, 3])?;
            let values = vector::<T>(device, &[3.0, 0.0, 2.0, 10.0])?.reshape([2, 2])?;
            assert_eq!(table.searchsorted(&values, false)?.to_vec()?, [1, 0, 0, 3]);
            assert_eq!(table.select(0, 0)?.searchsorted(&values, true)?.to_vec()?, [3, 0, 1, 3]);
        });
        Ok(())
    });
}

#[test]
fn nans_infinities_and_ties() {
    on([both_modes()[0]], |device| {
        let x = vector::<f32>(device, &[2.0, 2.0, f64::NEG_INFINITY, f64::NAN, f64::INFINITY])?;
        assert_eq!(x.isinf()?.to_vec()?, [false, false, true, false, true]);
        assert_eq!(x.nan_to_num(1.0, None, -5.0)?.to_vec()?, [2.0, 2.0, -5.0, 1.0, f32::MAX]);
        let tracked = x.clone().requires_grad();
        assert_eq!(
            gradient(&tracked.nan_to_num(0.0, None, None)?, &ones([5]), &tracked)?.to_vec()?,
            [1.0, 1.0, 0.0, 0.0, 0.0]
        );
        assert_eq!(x.cummax(0)?.1.to_vec()?, [0, 1, 1, 3, 3]);
        assert_eq!(x.median(0)?.1.item()?, 3);
        assert!(x.quantile([0.25], 0)?.item()?.is_nan());
        let (values, inverse, counts) = Tensor::from_slice(device, &[7, -1, 7, 3, 7, -1], [2, 3])?.unique()?;
        assert_eq!([values.to_vec()?, counts.to_vec()?], [[-1, 3, 7], [2, 1, 3]]);
        assert_eq!((inverse.shape(), inverse.to_vec()?), (&[2, 3][..], vec![2, 0, 2, 1, 2, 0]));
        assert_eq!(x.narrow(0, 0, 1)?.unique()?.2.to_vec()?, [1]);
        assert_eq!(x.narrow(0, 0, 0)?.unique()?.0.shape(), [0]);
        Ok(())
    });
}

#[test]
fn distributions_have_their_moments() {
    const COUNT: usize = 20_000;
    let check = |x: Tensor<f32>, mean: f64, variance: f64, range: std::ops::RangeInclusive<f64>| {
        let x = Array::read(&x)?.values;
        let moment = |power| x.iter().map(|x| (x - mean).powi(power)).sum::<f64>() / COUNT as f64;
        assert!(moment(1).abs() < 4.0 * (variance / COUNT as f64).sqrt(), "the mean is off by {}", moment(1));
        assert!((moment(2) / variance - 1.0).abs() < 0.08 && x.iter().all(|x| range.contains(x)), "{}", moment(2));
        Ok(())
    };
    on(both_modes(), |device| {
        let rng = Rng::new(device, 3)?;
        check(rng.bernoulli(&Tensor::full(device, [COUNT], 0.2)?)?, 0.2, 0.16, 0.0..=1.0)?;
        let untracked = |op, y: Tensor<f32>| assert!(!y.is_tracked(), "{op}");
        untracked("bernoulli", rng.bernoulli(&Tensor::ones(device, [1])?.requires_grad())?);
        check(rng.exponential([COUNT], 4.0)?, 0.25, 0.0625, 1e-30..=10.0)?;
        // A half-normal.
        let share = std::f64::consts::FRAC_2_PI;
        let x = rng.truncated_normal([COUNT], 1.0, 2.0, 1.0, f32::INFINITY)?;
        check(x, 1.0 + 2.0 * share.sqrt(), 4.0 * (1.0 - share), 1.0..=20.0)?;
        refused!(rng.bernoulli(&Tensor::full(device, [3], 1.5f32)?)?.to_vec(), Argument, "bernoulli");
        refused!(rng.exponential::<f32>([1], 0.0), Argument, "exponential");
        refused!(rng.truncated_normal::<f32>([1], 0.0, 1.0, 9.0, 10.0), Argument, "truncated_normal");
        Ok(())
    });
}

#[test]
fn bad_arguments_name_their_op() {
    let x = ones([2, 3]);
    for equation in ["ij", "ij,jk,kl", "i1,jk", "ij,kl->ii", "ij,kl->m", "......,ij"] {
        refused!(einsum(equation, &[&x, &x]), Argument, "einsum");
    }
    for equation in ["ij,jk", "i,jk", "ii,jk", "ijk...,jk"] {
        refused!(einsum(equation, &[&x, &x]), Shape, "einsum");
    }
    refused!(x.select(1, 3), Argument, "select");
    refused!(x.roll([1, 1], 0), Argument, "roll");
    refused!(x.diagonal(0, 1, -1), Argument, "diagonal");
    refused!(x.outer(&x), Shape, "outer");
    refused!(x.cdist(&ones([2, 4]), 2.0), Shape, "cdist");
    refused!(x.pad([4, 0], Padding::Circular), Shape, "pad");
    refused!(x.quantile([1.5], 0), Argument, "quantile");
    refused!(ones([0]).median(0), Shape, "median");
    refused!(x.searchsorted(&ones([3, 1]), false), Shape, "searchsorted");
    refused!(x.hypot(ones([2])), Shape, "hypot");
    refused!(x.fmod(ones([2])), Shape, "fmod");
    refused!(x.clamp_tensor(None, None), Argument, "clamp_tensor");
    refused!(x.cumprod(2), Axis, "cumprod");
}

#[test]
fn a_scalar_has_the_axis_0() -> Result<()> {
    let x = Tensor::<f32>::full(both_modes()[1], [], 3.0)?.requires_grad();
    for axis in [0, -1] {
        let views = [x.squeeze(axis)?, x.transpose(axis, 0)?, x.movedim(0, axis)?];
        let scans = [x.cumsum(axis)?, x.cumprod(axis)?, x.cummax(axis)?.0, x.logcumsumexp(axis)?];
        let ranks =
            [x.sort(axis, true)?.0, x.top_k(1, axis, true)?.0, x.median(axis)?.0, x.quantile([0.3], axis)?.sum(0)?];
        let same = views.into_iter().chain(scans).chain(ranks).map(|y| (y, 3.0, 1.0));
        for (y, value, slope) in same.chain([(x.softmax(axis)?, 1.0, 0.0), (x.log_softmax(axis)?, 0.0, 0.0)]) {
            assert_eq!((y.rank(), y.item()?, y.backward()?.get(&x).unwrap().item()?), (0, value, slope));
        }
        expect_values(&x.cosine_similarity(&x, axis, 1e-8)?, &[1.0])?;
    }
    refused!(x.transpose(0, 1), Axis, "transpose");
    Ok(())
}
