//! Reductions.

use crate::harness::*;

cases! {
    on devices(), rounded Once;
    sum: |x| x.sum(-1);
    sum_all: |x| x.sum(..);
    sum_keepdim: |x| x.sum_keepdim([0, 2]);
    mean: |x| x.mean(1);
    mean_keepdim: |x| x.mean_keepdim(vec![0, 1]);
    max: |x| x.max(-1);
    max_keepdim: |x| x.max_keepdim(0);
    min: |x| x.min([2, 0]);
    min_keepdim: |x| x.min_keepdim(1);
    argmax: |x| x.argmax(-1);
    argmax_keepdim: |x| x.argmax_keepdim(1);
    argmin: |x| x.argmin(..);
    argmin_keepdim: |x| x.argmin_keepdim(2);
    any: |x| x.relu()?.any(0);
    any_keepdim: |x| x.relu()?.any_keepdim([0, 1]);
    all: |x| x.all(-1);
    all_keepdim: |x| x.all_keepdim(1);
}

/// Applies `fold` to the elements behind each result, in row-major order.
fn folded(x: &Array, axes: &[isize], fold: impl Fn(&[f64]) -> f64) -> Array {
    let (gone, kept): (Vec<_>, Vec<_>) = (0..x.shape.len()).partition(|&axis| axes.contains(&(axis as isize)));
    let moved = x.permute(&[&kept[..], &gone].concat());
    let (shape, inner) = moved.shape.split_at(kept.len());
    let len: usize = inner.iter().product();
    Array::new(shape, (0..shape.iter().product()).map(|i: usize| fold(&moved.values[i * len..][..len])))
}

fn first_greatest(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, i| if values[i] > values[best] { i } else { best })
}

#[test]
fn awkward_shapes_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(2);
    let problems: [(&[usize], &[isize]); 11] = [
        (&[], &[]),
        (&[3, 5], &[]),
        (&[0, 5], &[1]),
        (&[131, 1], &[1]),
        (&[3, 513], &[1]),
        (&[3, 4, 5, 7], &[0, 2]),
        (&[3, 4, 1, 5, 7], &[1, 2, 4]),
        // These take several passes.
        (&[70_001], &[0]),
        (&[2, 8196], &[1]),
        (&[2, 2053, 3], &[1]),
        (&[1031, 68], &[0]),
    ];
    for (turn, (shape, axes)) in problems.into_iter().enumerate() {
        let mut x = Array::random(&mut rng, shape);
        // Peaks, so that the first greatest element of a long axis is not always near its start.
        for _ in 0..x.values.len().min(3) {
            *rng.choice(&mut x.values).unwrap() = 3.0;
        }
        on_runs(Run::some(devices(), turn), |run| {
            let what = |op| format!("{op} of {shape:?} over {axes:?}, {:?}", run.layout);
            with_float!(run.dtype, T => {
                let input = run.upload::<T>(&x)?;
                expect(&what("sum"), &input.sum(axes)?, &folded(&x, axes, |x| x.iter().sum()), Tolerance::Exact)?;
                let expected = folded(&x, axes, |x| first_greatest(x) as f64);
                expect(&what("argmax"), &input.argmax(axes)?, &expected, Tolerance::Exact)?;
            });
            Ok(())
        });
    }
}

#[test]
fn integers_are_exact() {
    on(devices(), |device| {
        let x = Tensor::from_slice(device, &[-5, -16_777_217, -3, i32::MAX, -3, 2], [2, 3])?;
        assert_eq!(x.sum(1)?.to_vec()?, [-16_777_225, i32::MAX - 1]);
        assert_eq!(x.max(1)?.to_vec()?, [-3, i32::MAX]);
        assert_eq!(x.argmin(1)?.to_vec()?, [1, 1]);
        let x = Tensor::from_slice(device, &[u32::MAX, 1 << 31, 3], [3])?;
        assert_eq!(
            [x.narrow(0, 1, 2)?.sum(0)?.item()?, x.max(0)?.item()?, x.min(0)?.item()?],
            [(1 << 31) + 3, u32::MAX, 3]
        );
        Ok(())
    });
}

#[test]
fn one_flag_among_many_decides() {
    on(devices(), |device| {
        let x = Tensor::from_slice(device, &(0..70_001).map(|i| i == 69_999).collect::<Vec<_>>(), [70_001])?;
        let (head, none) = (x.narrow(0, 0, 69_999)?, x.narrow(0, 0, 0)?);
        assert_eq!([x.any(0)?.item()?, head.any(0)?.item()?, none.any(0)?.item()?], [true, false, false]);
        let all_false = |x: &Tensor<bool>| x.logical_not()?.all(0)?.item();
        assert_eq!([all_false(&x)?, all_false(&head)?, all_false(&none)?], [false, true, true]);
        assert_eq!(x.count_equal(false)?.item()?, 70_000);
        Ok(())
    });
}

#[test]
fn an_expanded_view_past_32_bits_names_the_limit() {
    refused!(ones([1, 1]).expand([65_537, 65_537]), Limit, "expand");
}

#[test]
fn halves_accumulate_in_f32() {
    on(both_modes(), |device| expect_values(&Tensor::full(device, [256, 256], f16::narrow(2.0))?.mean(..)?, &[2.0]));
}

#[test]
fn extremes_keep_nan_and_take_the_first_tie() {
    on(devices(), |device| {
        expect_values(&vector::<f32>(device, &[5e4, 4e4, 6e4])?.min(0)?, &[4e4])?;
        expect_values(&vector::<f32>(device, &[3.0, 3.0])?.argmax(0)?, &[0.0])?;
        expect_values(&vector::<f32>(device, &[f64::NEG_INFINITY; 3])?.argmax(0)?, &[0.0])?;
        let x = vector::<f32>(device, &[1.0, f64::NAN, 2.0])?;
        expect_values(&x.max(0)?, &[f64::NAN])?;
        expect_values(&x.min(0)?, &[f64::NAN])?;
        expect_values(&x.argmax(0)?, &[1.0])
    });
}

#[test]
fn nothing_sums_to_zero_and_has_no_extreme() -> Result<()> {
    refused!(ones([2, 0]).max(1), Shape, "max");
    refused!(ones([0]).argmin(..), Shape, "argmin");
    expect_values(&ones([2, 0]).sum(1)?, &[0.0, 0.0])?;
    expect_values(&ones([0]).mean(..)?, &[f64::NAN])
}

#[test]
fn bad_axes_are_refused() {
    refused!(ones([2, 3]).sum(2), Axis, "sum");
    refused!(ones([2, 3]).argmax_keepdim(-3), Axis, "argmax");
    refused!(ones([2, 3]).mean([1, -1]), Argument, "mean");
}
