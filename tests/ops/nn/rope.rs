//! Rotary position embeddings.

use vulkern::Rope;
use vulkern::RopePairing::{Adjacent, Halves};

use crate::harness::*;

const BASE: f64 = 10_000.0;

cases! {
    on both_modes(), rounded Once;
    halves: |x| x.rope(&Rope::new(x.device(), 16, BASE, Halves)?, 3);
    adjacent_and_far: |x| x.rope(&Rope::new(x.device(), 16, BASE, Adjacent)?, 3_000_000);
    partly_halves: |x| x.rope(&Rope::new(x.device(), 10, BASE, Halves)?, 0);
    partly_adjacent: |x| x.rope(&Rope::new(x.device(), 10, BASE, Adjacent)?, 0);
    of_split_heads: |x| x.split_heads(3)?.rope(&Rope::new(x.device(), 8, BASE, Halves)?, 0);
    at_positions: |x, positions: i32| x.rope_at(&Rope::new(x.device(), 8, BASE, Halves)?, &positions);
    sections: |x, positions: u32| x.rope_at(&Rope::with_sections(x.device(), &[2, 3, 3], BASE)?, &positions);
    vision: |x, positions: u8| x.rope_at(&Rope::for_vision(x.device(), 12, BASE)?, &positions);
}

#[test]
fn the_two_pairings_differ_as_they_should() {
    on(both_modes(), |device| {
        let (x, (sin, cos)) = (tensor::<f32>(device, &[1.0, 0.0, 0.0, 0.0], [1, 4])?, 1f64.sin_cos());
        expect_values(&x.rope(&Rope::new(device, 4, BASE, Adjacent)?, 1)?, &[cos, sin, 0.0, 0.0])?;
        expect_values(&x.rope(&Rope::new(device, 4, BASE, Halves)?, 1)?, &[cos, 0.0, sin, 0.0])?;
        expect_values(&x.rope(&Rope::with_frequencies(device, &[-1.0], Halves)?, 1)?, &[cos, -sin, 0.0, 0.0])
    });
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (x, positions) = (ones([2, 8]), ones([2]).cast::<i32>()?);
    let (device, rope) = (x.device(), Rope::new(x.device(), 8, BASE, Halves)?);
    refused!(Rope::new(device, 7, BASE, Halves), Argument, "rope");
    refused!(Rope::new(device, 8, 0.0, Halves), Argument, "rope");
    refused!(Rope::for_vision(device, 6, BASE), Argument, "rope");
    refused!(Rope::with_sections(device, &[usize::MAX, 1], BASE), Argument, "rope");
    refused!(Rope::with_frequencies(device, &[f64::NAN], Halves), Argument, "rope");
    refused!(ones([2, 6]).rope(&rope, 0), Shape, "rope");
    refused!(ones([8]).rope(&rope, 0), Shape, "rope");
    refused!(x.rope(&rope, usize::MAX), Argument, "rope");
    refused!(ones([3, 8]).rope_at(&rope, &positions), Shape, "rope");
    refused!(x.rope_at(&Rope::with_sections(device, &[1, 1, 2], BASE)?, &positions), Shape, "rope");
    refused!(elsewhere::<f32, 2>([2, 8]).rope(&rope, 0), WrongDevice, "rope");
    Ok(())
}
