//! RWKV's time mixing, against the papers' recurrences.

use super::folded::{Breadth, Folded, folded_cases};
use crate::harness::*;

folded_cases! {
    wkv6_in_each_type: in_pieces(usize::MAX) on Types for "wkv6_1";
    wkv6: in_pieces(usize::MAX) on Audit for "wkv6_64", "wkv6_4096";
    wkv7: in_pieces(usize::MAX) on Audit for "wkv7_1", "wkv7_64", "wkv7_4096";
    odd_sizes_and_views: in_pieces(usize::MAX) on Smallest for "wkv6_odd", "wkv7_odd";
    the_largest_head: in_pieces(usize::MAX) on Fast for "wkv6_128", "wkv7_128";
    steps_equal_the_scan: in_pieces(1) on Audit for "wkv6_64", "wkv7_64";
}

/// Gives the op so many `tokens` at a time.
fn in_pieces<T: Value + Float>(mut case: Folded, tokens: usize) -> Result<()> {
    let (r, k, v, w) = (case.get::<T>("r")?, case.get("k")?, case.get("v")?, case.get::<f32>("w")?);
    let (u, a, b, state) = (case.optional("u")?, case.optional("a")?, case.optional("b")?, case.get("state")?);
    let piece = |start: usize| {
        let len = tokens.min(r.shape()[1] - start);
        let part = |x: &Tensor<T>| x.narrow(1, start, len);
        let (r, k, v, w) = (part(&r)?, part(&k)?, part(&v)?, w.narrow(1, start, len)?);
        match a.as_ref().zip(b.as_ref()) {
            Some((a, b)) => r.wkv7(&k, &v, &w, &part(a)?, &part(b)?, &state),
            None => r.wkv6(&k, &v, &w, u.as_ref().unwrap(), &state),
        }
    };
    let pieces: Vec<_> = (0..r.shape()[1]).step_by(tokens).map(piece).collect::<Result<_>>()?;
    case.check(&[Tensor::concat(&pieces, 1)?.cast()?, state])
}

#[test]
fn a_long_sequence_starts_from_zeros_and_carries_its_state() -> Result<()> {
    // With every input 1, each of the 4 elements of a column of the state counts the tokens.
    let (device, tokens) = (both_modes()[1], 16_390);
    let x = Tensor::<f32>::ones(device, [2, tokens, 1, 4])?;
    let y = x.wkv6(&x, &x, &x, &Tensor::ones(device, [1, 4])?, None)?.to_vec()?;
    assert!(y.iter().enumerate().all(|(i, &y)| y == (4 * (i / 4 % tokens + 1)) as f32));
    Ok(())
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (x, u, wide) = (ones([2, 3, 2, 4]), ones([2, 4]), ones([1, 1, 1, 129]));
    let error = x.wkv6(&x, &x, &x, &u, &ones([1, 2, 4, 4])).unwrap_err();
    assert_eq!(error.to_string(), "wkv6: expected `state` to have shape [2, 2, 4, 4], got shape [1, 2, 4, 4]");
    refused!(x.wkv6(&x, &x, &x, &ones([4]), None), Shape, "wkv6");
    refused!(u.wkv6(&u, &u, &u, &u, None), Shape, "wkv6");
    refused!(x.wkv7(&x, &x, &x, &x, &u, None), Shape, "wkv7");
    refused!(x.wkv7(&x, &x, &x, &x, &x, &ones([4]).expand([2, 2, 4, 4])?), Argument, "wkv7");
    refused!(x.wkv7(&x.clone().requires_grad(), &x, &x, &x, &x, None), Gradient, "wkv7");
    refused!(x.wkv6(&x.clone().requires_grad(), &x, &x, &u, None), Gradient, "wkv6");
    refused!(x.wkv7(&x, &elsewhere([2, 3, 2, 4]), &x, &x, &x, None), WrongDevice, "wkv7");
    refused!(wide.wkv7(&wide, &wide, &wide, &wide, &wide, None), Limit, "wkv7");
    let (none, state) = (ones([2, 0, 2, 4]), ones([2, 2, 4, 4]));
    assert_eq!(none.wkv6(&none, &none, &none, &u, &state)?.shape(), [2, 0, 2, 4]);
    assert_eq!(state.to_vec()?, [1.0; 64]);
    Ok(())
}
