//! Padding.

use vulkern::Padding;

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    constant: |x| x.pad([1, 2, 0, 3], Padding::Constant(1.5));
    cropping: |x| x.pad([-1, 2, 1, -2, 0, 1], Padding::Constant(0.0));
}

cases! {
    on both_modes(), rounded InGradient;
    reflect: |x| x.pad([4, 2, 1, 3], Padding::Reflect);
    reflect_cropping: |x| x.pad([-1, 2], Padding::Reflect);
    replicate: |x| x.pad([7, 1, 0, 3], Padding::Replicate);
    replicate_one: |x| x.pad([2, 3], Padding::Replicate);
}

#[test]
fn any_shape_matches_indexing() {
    let mut rng = fastrand::Rng::with_seed(21);
    for turn in 0..45 {
        let (shape, padding) =
            (awkward_shape(&mut rng, 0), [Padding::Constant(7.0), Padding::Reflect, Padding::Replicate][turn % 3]);
        let most = |size: usize| [2, size.saturating_sub(1).min(3), size.min(1) * 3][turn % 3] as isize;
        let added: Vec<[isize; 2]> = shape.iter().map(|&size| [(); 2].map(|()| rng.isize(0..=most(size)))).collect();
        let padded: Vec<usize> = shape.iter().zip(&added).map(|(size, [a, b])| size + (a + b) as usize).collect();
        let source = |index: &[usize]| -> Option<Vec<usize>> {
            let on_axis = |axis: usize| {
                let (i, last) = (index[axis] as isize - added[axis][0], shape[axis] as isize - 1);
                match padding {
                    Padding::Reflect => Some(last - (last - i.abs()).abs()),
                    Padding::Replicate => Some(i.clamp(0, last)),
                    _ => (0..=last).contains(&i).then_some(i),
                }
            };
            (0..shape.len()).map(|axis| on_axis(axis).map(|i| i as usize)).collect()
        };
        let (x, dy) = (Array::random(&mut rng, &shape), Array::random(&mut rng, &padded));
        let mut dx = x.map(|_| 0.0);
        let y = Array::from_fn(&padded, |i| {
            source(i).inspect(|from| dx.values[x.position(from)] += dy.at(i)).map_or(7.0, |from| x.at(&from))
        });
        on([both_modes()[turn % 2]], |device| {
            let input = x.upload::<f32>(device, Layout::ALL[turn / 3 % 3])?.requires_grad();
            let got = input.pad(added.iter().rev().flatten().copied().collect::<Vec<_>>(), padding)?;
            let what = format!("{padding:?} of {shape:?} by {added:?}");
            expect(&what, &got, &y, Tolerance::Exact)?;
            let got = gradient(&got, &dy.upload(device, Layout::Contiguous)?, &input)?;
            expect(&format!("gradient of {what}"), &got, &dx, Tolerance::Exact)
        });
    }
}

#[test]
fn bad_amounts_are_refused() {
    let zeros = Padding::Constant(0.0);
    refused!(ones([3]).pad([1], zeros), Argument, "pad");
    refused!(ones([3]).pad([1; 4], zeros), Argument, "pad");
    refused!(ones([3]).pad([-2, -2], zeros), Shape, "pad");
    refused!(ones([3]).pad([isize::MAX; 2], zeros), Limit, "pad");
    refused!(ones([3]).pad([3, 0], Padding::Reflect), Shape, "pad");
    refused!(ones([0]).pad([0, 1], Padding::Replicate), Shape, "pad");
    refused!(elsewhere::<u8, 1>([3]).pad([1, 1], Padding::Constant(-1.0)), Argument, "pad");
}
