//! Gradients of chosen tensors, tapes that are kept, and edits of `Gradients`.

use vulkern::optim::{GradientBuffer, LossScaler, clip_grad_norm_of};
use vulkern::{BackwardOptions, Gradients, recompute};

use crate::harness::*;

fn kept<'a>() -> BackwardOptions<'a, f32> {
    BackwardOptions::default().retain_graph(true)
}

#[test]
fn activations_have_gradients() -> Result<()> {
    let x = vector::<f32>(both_modes()[0], &[1.0, 2.0, 3.0, 4.0])?.requires_grad();
    let doubled = x.mul(2)?;
    let halves = doubled.split([2, 2], 0)?;
    let y = halves[0].mul(&halves[1])?.sum(..)?;
    let gradients = y.backward_using(kept().inputs([&halves[1]]))?;
    assert_eq!((gradients.len(), gradients.get(&halves[1]).unwrap().to_vec()?), (1, vec![2.0, 4.0]));
    let gradients = y.backward_using(kept().inputs([&doubled]).inputs([&x, &y]))?;
    assert_eq!(gradients.get(&doubled).unwrap().to_vec()?, [6.0, 8.0, 2.0, 4.0]);
    assert_eq!(gradients.get(&x).unwrap().to_vec()?, [12.0, 16.0, 4.0, 8.0]);
    assert_eq!(gradients.get(&y).unwrap().item()?, 1.0);
    refused!(y.backward_using(kept().inputs([x.detach()])), Argument, "backward");

    // Only what has run is released.
    y.backward_using(BackwardOptions::default().inputs([&doubled]))?;
    assert_eq!(doubled.sum(..)?.backward()?.get(&x).unwrap().to_vec()?, [2.0; 4]);
    assert!(matches!(y.backward_using(kept().inputs([&x])), Err(Error::Gradient { .. })));
    Ok(())
}

#[test]
fn a_kept_tape_gives_the_same_again() -> Result<()> {
    let x = vector::<f32>(both_modes()[0], &[0.5, -1.0, 2.0, 0.0, 1.0, 1.5])?.reshape([3, 2])?.requires_grad();
    let input = x.clone();
    let hidden = recompute(move || input.tanh())?.layer_norm(None, None, 1.0)?;
    let loss = hidden.linear_cross_entropy(&x, None, &vector::<i32>(x.device(), &[0.0, 2.0, 1.0])?)?;
    let first = loss.backward_using(kept())?.get(&x).unwrap().to_vec()?;
    assert_eq!(loss.backward_using(kept())?.get(&x).unwrap().to_vec()?, first);
    assert_eq!(loss.backward()?.get(&x).unwrap().to_vec()?, first);
    assert!(matches!(loss.backward(), Err(Error::Gradient { .. })));

    let once = x.detach().with_backward("once", [&x], |dy, _| Ok([Some(dy)])).sum(..)?;
    once.backward_using(kept())?;
    refused!(once.backward(), Gradient, "once");
    Ok(())
}

#[test]
fn gradients_can_be_listed_and_edited() -> Result<()> {
    let (a, b) = (ones([4]).requires_grad(), ones([1]).requires_grad());
    let mut gradients = a.mul(&b)?.mul(3)?.sum(..)?.backward()?;
    let ids = |gradients: &Gradients| gradients.iter().map(|(id, _)| Some(id)).collect::<Vec<_>>();
    assert_eq!(ids(&gradients), [a.id(), b.id()]);
    assert_eq!(ids(&gradients.subset([&b])), [b.id()]);

    assert_eq!(clip_grad_norm_of(&mut gradients, [&a], 1.0)?.item()?, 6.0);
    expect_values(&gradients.get(&a).unwrap(), &[0.5; 4])?;
    gradients.map(|id, gradient| if Some(id) == b.id() { gradient.neg() } else { Ok(gradient) })?;
    refused!(gradients.map(|_, gradient| gradient.sum_keepdim(0)), Shape, "map");
    assert_eq!(gradients.get(&b).unwrap().item()?, -12.0);

    gradients.insert(&a, ones([4]))?;
    refused!(gradients.insert(&a, ones([3])), Shape, "insert");
    refused!(gradients.insert(&ones([4]), ones([4])), Argument, "insert");
    assert_eq!(gradients.get(&a).unwrap().to_vec()?, [1.0; 4]);
    gradients.retain(|_, gradient| gradient.numel() > 1);
    assert!(gradients.remove(&b).is_none() && gradients.remove(&a).is_some() && gradients.is_empty());

    let mut tracked = a.square()?.sum(..)?.backward_using(BackwardOptions::default().create_graph(true))?;
    assert!(matches!(gradients.accumulate(&tracked), Err(Error::Gradient { op: "accumulate", .. })));
    refused!(clip_grad_norm_of(&mut tracked, [&a], 1.0), Gradient, "clip_grad_norm");
    refused!(GradientBuffer::new([&a])?.accumulate(&tracked), Gradient, "GradientBuffer");
    refused!(LossScaler::new(a.device(), Default::default())?.unscale(&mut tracked), Gradient, "LossScaler");
    Ok(())
}
