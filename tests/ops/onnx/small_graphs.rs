//! Graphs of a few nodes, whose results are worked out by hand.

use std::f32::consts::{FRAC_PI_4, PI};

use vulkern::{Result, Tensor};

use super::assert_near;
use super::writer::{NONE, constant, field, load, node, number};
use crate::common::both_modes;

#[test]
fn a_spelt_atan2_is_zero_at_the_origin() -> Result<()> {
    let parts = [
        constant("zero", 1, &[], &0f32.to_le_bytes()),
        constant("pi", 1, &[], &PI.to_le_bytes()),
        node("Neg", &["x"], "up", NONE),
        node("Div", &["up", "x"], "slope", NONE),
        node("Atan", &["slope"], "angle", NONE),
        node("Greater", &["up", "zero"], "is_above", NONE),
        node("Add", &["angle", "pi"], "raised", NONE),
        node("Sub", &["angle", "pi"], "lowered", NONE),
        node("Where", &["is_above", "raised", "lowered"], "moved", NONE),
        node("Less", &["x", "zero"], "is_left", NONE),
        node("Where", &["is_left", "moved", "angle"], "y", NONE),
    ];
    let [x, angles] =
        [[-1.0, 0.0, 1.0], [3.0 * FRAC_PI_4, 0.0, -FRAC_PI_4]].map(|x| Tensor::from_slice(both_modes()[1], &x, [3]));
    assert_near(
        "the angles",
        &load(tempfile::tempdir().unwrap().path(), &parts)?.run([("x", x?)])?["y"],
        &angles?.into(),
        1e-5,
    )
}

#[test]
fn multinomial_draws_by_the_softmax_of_each_row() -> Result<()> {
    let model = load(tempfile::tempdir().unwrap().path(), &[node("Multinomial", &["x"], "y", ("sample_size", 400))])?;
    let logits = Tensor::from_slice(both_modes()[1], &[-1.0, 3f32.ln() - 1.0, 0.0, f32::NEG_INFINITY], [2, 2])?;
    let ones = model.run([("x", logits)])?["y"].to_typed::<i32>()?.sum(1)?.to_vec()?;
    assert!(matches!(ones[..], [260..340, 0]), "{ones:?}");
    Ok(())
}

#[test]
fn integers_are_multiplied_exactly_with_vectors_too() -> Result<()> {
    const LARGE: i32 = (1 << 24) + 1;
    let x = Tensor::from_slice(both_modes()[1], &[LARGE, 2, 3, 4], [2, 2])?;
    let vector = constant("v", 6, &[2], bytemuck::cast_slice(&[1, -2]));
    let equation = field(5, [field(1, "equation"), field(4, "ij,j"), number(20, 3)].concat());
    let einsum = field(1, [field(1, "x"), field(1, "v"), field(2, "y"), field(4, "Einsum"), equation].concat());
    for (product, expected) in [
        (node("MatMul", &["x", "v"], "y", NONE), [LARGE - 4, -5]),
        (node("MatMul", &["v", "x"], "y", NONE), [LARGE - 6, -6]),
        (einsum, [LARGE - 4, -5]),
    ] {
        let model = load(tempfile::tempdir().unwrap().path(), &[vector.clone(), product])?;
        let y = model.run([("x", &x)])?["y"].to_typed::<i32>()?;
        assert_eq!((y.shape(), y.to_vec()?), (&[2][..], expected.into()));
    }
    Ok(())
}
