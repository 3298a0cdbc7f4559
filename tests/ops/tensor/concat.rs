//! Joining and splitting.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    concat: |a, b, c| Tensor::concat(&[a, b, c], 1);
    concat_twice: |a| Tensor::concat(&[&a, &a], 0);
    stack: |a, b| Tensor::stack(&[a, b], -1);
    split: |x| x.split([1, 2, 2], 2).and_then(|parts| Tensor::concat(&[&parts[2], &parts[0]], 2));
    chunk: |x| Tensor::concat(&x.chunk(3, -1)?.iter().rev().collect::<Vec<_>>(), 2);
}

#[test]
fn many_uneven_pieces_join_in_order() {
    let mut rng = fastrand::Rng::with_seed(6);
    let pieces: Vec<_> =
        (0..100).map(|i| Array::whole(&mut rng, &[if i == 50 { 1031 } else { i % 4 }, 3], 256)).collect();
    let values: Vec<f64> = pieces.iter().flat_map(|piece| piece.values.clone()).collect();
    let expected = Array::new(&[values.len() / 3, 3], values);
    on(both_modes(), |device| {
        each_type!(T in [u8, bf16, u32] => {
            let tensors = pieces.iter().enumerate().map(|(i, piece)| piece.upload::<T>(device, Layout::ALL[i % 3]));
            let joined = Tensor::concat(&tensors.collect::<Result<Vec<_>>>()?, 0)?;
            expect("concat", &joined, &expected, Tolerance::Exact)?;
        });
        Ok(())
    });
}

#[test]
fn bad_pieces_are_refused() {
    let none: [Tensor<f32>; 0] = [];
    refused!(Tensor::concat(&none, 0), Argument, "concat");
    refused!(Tensor::stack(&none, 0), Argument, "stack");
    refused!(Tensor::concat(&[ones([2, 3]), ones([2, 4])], 0), Shape, "concat");
    refused!(Tensor::concat(&[ones([2, 3]), ones([2])], 1), Shape, "concat");
    refused!(Tensor::concat(&[ones([2])], 1), Axis, "concat");
    refused!(Tensor::concat(&[ones([2]), elsewhere([2])], 0), WrongDevice, "concat");
    refused!(Tensor::stack(&[ones([2]), ones([3])], 0), Shape, "stack");
    refused!(ones([5]).split([2, 2], 0), Shape, "split");
    refused!(ones([5]).chunk(0, 0), Argument, "chunk");
}
