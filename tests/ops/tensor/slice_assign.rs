//! Changing a slice.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    slice_assign: |x, source| x.slice_assign(2, 1.., 2, &source);
    broadcast: |x, source| x.slice_assign(1, -3..-1, 1, &source);
    slice_add: |x, source| x.slice_add(0, .., 2, &source);
}

#[test]
fn any_slice_matches_indexing_and_leaves_the_input() {
    let mut rng = fastrand::Rng::with_seed(23);
    for turn in 0..30 {
        let shape = awkward_shape(&mut rng, 1);
        let (axis, start, step) = (rng.usize(..shape.len()), rng.usize(..3), rng.usize(1..4));
        let x = Array::whole(&mut rng, &shape, 1 << 30);
        let chosen = |i: &[usize]| i[axis] >= start && (i[axis] - start).is_multiple_of(step);
        let doubled = Array::from_fn(&shape, |i| x.at(i) * if chosen(i) { 2.0 } else { 1.0 });
        let filled = Array::from_fn(&shape, |i| if chosen(i) { 1.0 } else { x.at(i) });
        on([both_modes()[turn % 2]], |device| {
            let (input, axis, start) = (x.upload::<i32>(device, Layout::ALL[turn % 3])?, axis as isize, start as isize);
            let own = input.slice(axis, start.., step)?;
            expect("slice_add", &input.slice_add(axis, start.., step, &own)?, &doubled, Tolerance::Exact)?;
            let got = input.slice_assign(axis, start.., step, &Tensor::ones(device, [])?)?;
            expect("slice_assign", &got, &filled, Tolerance::Exact)?;
            expect("the input", &input, &x, Tolerance::Exact)
        });
    }
}

#[test]
fn bad_sources_are_refused() {
    refused!(ones([4]).slice_assign(0, 1.., 1, &ones([4])), Shape, "slice_assign");
    refused!(ones([4]).slice_add(0, .., 0, &ones([4])), Argument, "slice_add");
    refused!(ones([4]).slice_add(0, .., 1, &elsewhere([4])), WrongDevice, "slice_add");
}
