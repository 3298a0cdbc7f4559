//! Flips and triangles.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    flip: |x| x.flip([0, -1]);
    flip_middle_axis: |x| x.flip(1);
    tril: |x| x.tril(1);
    triu: |x| x.triu(-1);
}

creation_cases! {
    eye: |device| Tensor::<T>::eye(device, 3, 5);
}

#[test]
fn any_shape_matches_indexing() {
    let mut rng = fastrand::Rng::with_seed(20);
    for turn in 0..60 {
        let shape = if turn == 0 { vec![2; 8] } else { awkward_shape(&mut rng, 2) };
        let (x, rank) = (Array::whole(&mut rng, &shape, 256), shape.len());
        let axes: Vec<isize> = (0..rank as isize).filter(|_| turn == 0 || rng.bool()).collect();
        let mirror =
            |(axis, &i): (usize, &usize)| if axes.contains(&(axis as isize)) { shape[axis] - 1 - i } else { i };
        let flipped = Array::from_fn(&shape, |i| x.at(&i.iter().enumerate().map(mirror).collect::<Vec<_>>()));
        let diagonal = [isize::MIN, -3, -1, 0, 1, 2, isize::MAX][turn % 7];
        let lower =
            Array::from_fn(&shape, |i| x.at(i) * f64::from(i[rank - 1] as isize - i[rank - 2] as isize <= diagonal));
        on([both_modes()[turn % 2]], |device| {
            let input = x.upload::<u8>(device, Layout::ALL[turn % 3])?;
            expect(&format!("flip of {axes:?}"), &input.flip(axes.clone())?, &flipped, Tolerance::Exact)?;
            expect(&format!("tril of {diagonal}"), &input.tril(diagonal)?, &lower, Tolerance::Exact)
        });
    }
}

#[test]
fn a_triangle_drops_nan() -> Result<()> {
    expect_values(&Tensor::full(both_modes()[0], [2, 2], f32::NAN)?.triu(1)?, &[0.0, f64::NAN, 0.0, 0.0])
}

#[test]
fn bad_axes_are_refused() {
    refused!(ones([3]).tril(0), Shape, "tril");
    refused!(ones([3]).flip(1), Axis, "flip");
    refused!(ones([3]).flip([0, -1]), Argument, "flip");
}
