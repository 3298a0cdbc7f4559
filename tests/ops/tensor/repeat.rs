//! Repeating.

use crate::harness::*;

cases! {
    on both_modes(), rounded InGradient;
    repeat: |x| x.repeat([2, 1, 3, 2]);
    repeat_interleave: |x| x.repeat_interleave(3, 1);
    repeat_interleave_last_axis: |x| x.repeat_interleave(2, -1);
    repeat_each: |x| x.repeat_each([0, 3, 0, 1, 2, 0], 1);
}

#[test]
fn any_shape_matches_indexing() {
    let mut rng = fastrand::Rng::with_seed(22);
    for turn in 0..40 {
        let shape = if turn == 0 { vec![2; 8] } else { awkward_shape(&mut rng, 1) };
        let repeats: Vec<usize> =
            shape.iter().map(|_| if turn == 0 { 2 } else { [0, 1, 1, 2, 2, 3][rng.usize(..6)] }).collect();
        let x = Array::whole(&mut rng, &shape, 256);
        let whole: Vec<usize> = shape.iter().zip(&repeats).map(|(size, n)| size * n).collect();
        let tiled = Array::from_fn(&whole, |i| x.at(&i.iter().zip(&shape).map(|(i, n)| i % n).collect::<Vec<_>>()));
        let each =
            Array::from_fn(&[&whole[..1], &shape[1..]].concat(), |i| x.at(&[&[i[0] / repeats[0]], &i[1..]].concat()));
        on([both_modes()[turn % 2]], |device| {
            let input = x.upload::<u8>(device, Layout::ALL[turn % 3])?;
            expect("repeat", &input.repeat(&repeats)?, &tiled, Tolerance::Exact)?;
            expect("repeat_interleave", &input.repeat_interleave(repeats[0], 0)?, &each, Tolerance::Exact)
        });
    }
}

#[test]
fn the_result_is_never_a_view() -> Result<()> {
    let x = ones([1]);
    x.repeat([1])?.write(&[2.0])?;
    x.repeat_interleave(2, 0)?.write(&[2.0, 3.0])?;
    expect_values(&x, &[1.0])
}

#[test]
fn counts_of_their_own_may_leave_one_run_or_none() -> Result<()> {
    let x = vector::<f32>(both_modes()[0], &[1.0, 2.0])?;
    expect_values(&x.repeat_each([2, 0], 0)?, &[1.0, 1.0])?;
    expect_values(&x.repeat_each([0, 0], 0)?, &[])?;
    expect_values(&ones([0]).repeat_each([], 0)?, &[])
}

#[test]
fn bad_counts_are_refused() {
    refused!(ones([2, 3]).repeat([2]), Argument, "repeat");
    refused!(ones([2]).repeat([usize::MAX]), Limit, "repeat");
    refused!(ones([2]).repeat_interleave(2, 1), Axis, "repeat_interleave");
    refused!(ones([2]).repeat_each([1], 0), Argument, "repeat_each");
    refused!(ones([2]).repeat_each([usize::MAX, 2], 0), Limit, "repeat_each");
}
