//! Choosing by a mask.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    where_cond: |mask: bool, a, b| mask.where_cond(a, b);
    broadcast: |mask: bool, a, b| mask.where_cond(a, b);
    six_axes: |mask: bool, a, b| mask.where_cond(a, b);
    scalar: |mask: bool, a| mask.where_cond(a, 2.5);
    masked_fill: |a, mask: bool| a.masked_fill(&mask, f32::NEG_INFINITY);
}

#[test]
fn any_shape_matches_indexing() {
    let mut rng = fastrand::Rng::with_seed(25);
    for turn in 0..30 {
        let shape = awkward_shape(&mut rng, 0);
        let own: Vec<usize> = shape.iter().map(|&size| if rng.bool() { size } else { 1 }).collect();
        let (x, mask) = (Array::whole(&mut rng, &shape, 256), Array::whole(&mut rng, &own, 2));
        let hidden = |i: &[usize]| mask.at(&i.iter().zip(&own).map(|(i, n)| i % n).collect::<Vec<_>>()) == 1.0;
        let expected = Array::from_fn(&shape, |i| if hidden(i) { 9.0 } else { x.at(i) });
        on([both_modes()[turn % 2]], |device| {
            let mask = mask.upload(device, Layout::ALL[turn / 3 % 3])?;
            let got = x.upload::<u8>(device, Layout::ALL[turn % 3])?.masked_fill(&mask, 9)?;
            expect(&format!("a mask of {own:?}"), &got, &expected, Tolerance::Exact)
        });
    }
}

#[test]
fn what_is_not_chosen_does_not_leak() -> Result<()> {
    let x = vector::<f32>(both_modes()[0], &[f64::NAN, 2.0])?.requires_grad();
    let y = x.masked_fill(&x.isnan()?, 0)?;
    expect_values(&y, &[0.0, 2.0])?;
    expect_values(&gradient(&y, &vector(x.device(), &[f64::INFINITY, 3.0])?, &x)?, &[0.0, 3.0])
}

#[test]
fn bad_operands_are_refused() -> Result<()> {
    let mask = ones([2, 3]).gt(0)?;
    refused!(mask.where_cond(ones([2]), 0), Shape, "where_cond");
    refused!(mask.where_cond::<i32>(1, 0.5), Argument, "where_cond");
    refused!(ones([3]).masked_fill(&mask, 0), Shape, "masked_fill");
    refused!(ones([3]).masked_fill(&elsewhere([3]), 0), WrongDevice, "masked_fill");
    Ok(())
}
