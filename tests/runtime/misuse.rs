//! Mistakes in a training loop that would otherwise train on silently.

use vulkern::io::{Checkpoint, save};
use vulkern::nn::{Embedding, Linear, Members, Module};
use vulkern::optim::*;
use vulkern::{Error, Result, Rng, Rope, RopePairing, Tensor};

use crate::{fast, refused, vector};

fn parameter() -> Result<Tensor<f32>> {
    Ok(vector(fast(), &[0.0f32])?.requires_grad())
}

fn sgd(x: &Tensor<f32>) -> Result<Sgd> {
    Sgd::new([x], SgdOptions::default().lr(1.0))
}

#[test]
fn what_a_graph_would_freeze_is_refused_in_a_capture() -> Result<()> {
    let (device, x) = (fast(), parameter()?);
    let (batch, mut optimizer) = (vector(device, &[1])?, sgd(&x)?);
    for outcome in [
        device.capture(|| batch.write(&[2])),
        device.capture(|| optimizer.set_lr(0.5)),
        device.capture(|| Rng::new(device, 0).map(drop)),
    ] {
        assert!(matches!(outcome, Err(Error::Capture { .. })), "{:?}", outcome.err());
    }
    Ok(())
}

#[test]
fn a_tensor_of_a_capture_has_no_value_before_a_replay() -> Result<()> {
    let x = Tensor::<f32>::ones(fast(), [1, 1, 1, 2])?;
    let graph = fast().capture(|| Ok((x.mul(2.0)?, Rope::new(fast(), 2, 100.0, RopePairing::Halves)?)))?;
    let (doubled, rope) = graph.output();
    refused(doubled.to_vec(), &["replay"]);
    refused(doubled.add(1.0).and_then(|sum| sum.to_vec()), &["replay"]);
    // Either it has its table by now, or it says that it has not.
    match x.rope(rope, 1).and_then(|turned| turned.to_vec()) {
        Ok(turned) => assert!((turned[0] - (1f32.cos() - 1f32.sin())).abs() < 1e-3, "{turned:?}"),
        error => refused(error, &["replay"]),
    }
    graph.replay()?;
    assert_eq!(doubled.to_vec()?, [2.0; 2]);
    Ok(())
}

#[test]
fn a_backward_pass_is_captured_only_with_its_forward_pass() -> Result<()> {
    let x = parameter()?;
    let loss = x.exp()?.sum(..)?;
    refused(fast().capture(|| loss.backward()), &["forward"]);
    Ok(())
}

#[test]
fn a_frozen_weight_stays() -> Result<()> {
    let layer = Linear::from_tensors(Tensor::<f32>::ones(fast(), [1, 1])?, None)?;
    let mut optimizer = Sgd::new(layer.parameters(), SgdOptions::default())?;
    let graph = fast().capture(|| optimizer.step(&layer.weight.sum(..)?.backward()?))?;
    layer.freeze();
    refused(graph.replay(), &["frozen"]);
    assert_eq!(layer.weight.item()?, 1.0);
    Ok(())
}

#[test]
fn tying_a_frozen_weight_leaves_it_frozen() -> Result<()> {
    let (embedding, x) = (Embedding::<f32>::new(&Rng::new(fast(), 0)?, 2, 1)?, parameter()?);
    embedding.freeze();
    let head = Linear::from_tensors(embedding.weight.clone(), None)?;
    let gradients = head.forward(&x.reshape([1, 1])?)?.sum(..)?.backward()?;
    assert!(gradients.get(&x).is_some() && gradients.get(&head.weight).is_none());
    Ok(())
}

#[test]
fn a_step_needs_a_gradient() -> Result<()> {
    refused(sgd(&parameter()?)?.step(&parameter()?.sum(..)?.backward()?), &["gradient"]);
    Ok(())
}

#[test]
fn a_scaler_needs_its_update_between_steps() -> Result<()> {
    let (x, mut scaler) = (parameter()?, LossScaler::new(fast(), LossScalerOptions::default())?);
    let mut optimizer = sgd(&x)?;
    let mut step = |scaler: &mut LossScaler| {
        let mut gradients = scaler.scale(&x.sum(..)?)?.backward()?;
        scaler.step(&mut optimizer, &mut gradients)
    };
    step(&mut scaler)?;
    refused(step(&mut scaler), &["update"]);
    scaler.update()?;
    step(&mut scaler)?;
    assert_eq!(x.item()?, -2.0);
    Ok(())
}

#[test]
fn unscaled_gradients_stay_unscaled_in_a_buffer() -> Result<()> {
    let (x, mut scaler) = (parameter()?, LossScaler::new(fast(), LossScalerOptions::default())?);
    let (mut gradients, mut buffer) = (scaler.scale(&x.sum(..)?)?.backward()?, GradientBuffer::new([&x])?);
    scaler.unscale(&mut gradients)?;
    buffer.accumulate(&gradients)?;
    scaler.step(&mut sgd(&x)?, &mut buffer.gradients())?;
    assert_eq!(x.item()?, -1.0);
    Ok(())
}

#[test]
fn nothing_is_lost_under_a_schedule() -> Result<()> {
    let mut optimizer = sgd(&parameter()?)?;
    let mut first = Schedule::new(&optimizer, ScheduleOptions::default().warmup(100))?;
    refused(optimizer.set_lr(0.5), &["Schedule"]);
    refused(optimizer.add_group([&parameter()?], SgdOptions::default()), &["Schedule"]);
    let second = Schedule::new(&optimizer, ScheduleOptions::default())?;
    assert_eq!(second.last_lr()?, [1.0]);
    refused(first.step(), &["later"]);
    Ok(())
}

#[test]
fn two_members_of_one_name_are_not_saved_as_one() -> Result<()> {
    struct Twice([Linear<f32>; 2]);
    impl Module for Twice {
        fn members(&self, members: &mut Members) {
            members.module("layer", &self.0[0]).module("layer", &self.0[1]);
        }
    }
    let (rng, file) = (Rng::new(fast(), 0)?, tempfile::NamedTempFile::new().unwrap());
    refused(save(&file, &Twice([Linear::new(&rng, 1, 1)?, Linear::new(&rng, 1, 1)?]).state_dict()), &["layer."]);
    Ok(())
}

#[test]
fn an_optimisers_state_goes_only_to_its_like() -> Result<()> {
    let (a, b, file) = (parameter()?, parameter()?, tempfile::NamedTempFile::new().unwrap());
    let with = |optimizer| {
        let model = [("a".into(), (&a).into()), ("b".into(), (&b).into())].into();
        Checkpoint::default().part("model", model).part("optimizer", optimizer)
    };
    with(Adam::new([&a, &b], AdamOptions::default())?.state_dict()).save(&file)?;
    with(Adam::new([&a, &b], AdamOptions::default())?.state_dict()).load(&file)?;
    refused(with(AdamW::new([&a, &b], AdamWOptions::default())?.state_dict()).load(&file), &["AdamW"]);
    refused(with(Adam::new([&b, &a], AdamOptions::default())?.state_dict()).load(&file), &["model.a"]);
    Ok(())
}
