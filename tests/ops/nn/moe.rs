//! Routing to experts.

use vulkern::Rng;
use vulkern::nn::{Module, Moe};

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    combine: |x, chosen: i32, weights| x.moe_combine(&chosen.moe_plan(5)?, &weights);
    gather: |x, chosen: u8| x.moe_gather(&chosen.moe_plan(5)?);
    route_weights: |scores, chosen: i32| scores.cast::<f32>()?.moe_route_weights(&chosen);
}

/// In `f32` only: rounded scores may choose other experts.
#[test]
fn the_layer_matches_pytorch_when_replayed_on_new_tokens() {
    let arrays = read_fixture("moe", "layer/");
    on(both_modes(), |device| {
        let upload = |name: &str| arrays[name].1.upload::<f32>(device, Layout::Contiguous);
        let layer = Moe::<f32>::new(&Rng::new(device, 0)?, 8, 8, 4, 2)?;
        let names: Vec<_> = layer.named_parameters().into_iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["gate.weight", "experts.gate_up_proj", "experts.down_proj"]);

        let (x, dy) = (Tensor::zeros(device, [13, 8])?.requires_grad(), upload("dy")?);
        let inputs =
            [("x", &x), ("gate", &layer.gate.weight), ("gate_up", &layer.gate_up_proj), ("down", &layer.down_proj)];
        let graph = device.capture(|| layer.forward(&x).and_then(|y| Ok((y.backward_with(&dy)?, y))))?;
        graph.replay()?;
        for (name, input) in inputs {
            input.copy_from(&upload(&format!("input/{name}"))?)?;
        }
        graph.replay()?;
        let (gradients, y) = graph.output();
        expect("the layer", y, &arrays["y"].1, Tolerance::through::<f32>())?;
        inputs.into_iter().try_for_each(|(name, input)| {
            let expected = &arrays[&format!("gradient/{name}")].1;
            expect(name, &gradients.get(input).unwrap(), expected, Tolerance::through::<f32>())
        })
    });
}

#[test]
fn the_score_bias_steers_the_choice() -> Result<()> {
    let device = both_modes()[0];
    let mut layer = Moe::<f32>::new(&Rng::new(device, 0)?, 8, 8, 4, 2)?;
    layer.score_bias = Some(vector(device, &[0.0, 2.0, 0.0, 2.0])?);
    let (y, load) = layer.forward_with_load(&ones([2, 3, 8]))?;
    assert_eq!((y.shape(), load.to_vec()?), (&[2, 3, 8][..], vec![0, 6, 0, 6]));
    Ok(())
}

#[test]
fn the_bias_moves_against_the_load() {
    on(both_modes(), |device| {
        let plan = Tensor::from_slice(device, &[2, 0, 2, 0, 2, 3, 2, 3], [4, 2])?.moe_plan(4)?;
        assert_eq!((plan.ends().to_vec()?, plan.load()?.to_vec()?), (vec![2, 2, 6, 8], vec![2, 0, 4, 2]));
        let bias = vector::<f32>(device, &[1.0; 4])?;
        bias.moe_update_bias(&plan.load()?, 0.25)?;
        expect_values(&bias, &[1.0, 1.25, 0.75, 1.0])
    });
}

#[test]
fn the_mask_marks_the_first_of_a_tie() {
    on(both_modes(), |device| {
        let scores = tensor::<f32>(device, &[1.0, 3.0, 1.0, 0.0, -1.0, -2.0, 5.0, 4.0], [2, 4])?;
        expect_values(&scores.top_k_mask(2)?, &[1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0])?;
        expect_values(&scores.top_k_mask(0)?, &[0.0; 8])
    });
}

#[test]
fn a_bad_expert_is_reported_and_goes_last() {
    on(&crate::common::own_devices(), |device| {
        let plan = Tensor::from_slice(device, &[9, 1, 0], [3, 1])?.moe_plan(2)?;
        refused!(device.synchronize(), Index, "moe_plan");
        device.clear_faults()?;
        expect_values(&plan.ends(), &[1.0, 2.0])?;
        expect_values(&tensor::<f32>(device, &[10.0, 20.0, 30.0], [3, 1])?.moe_gather(&plan)?, &[30.0, 20.0, 10.0])
    });
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let chosen = Tensor::<i32>::zeros(both_modes()[0], [3, 2])?;
    let plan = chosen.moe_plan(4)?;
    refused!(chosen.flatten(0, 1)?.moe_plan(4), Shape, "moe_plan");
    refused!(chosen.moe_plan(usize::MAX), Limit, "moe_plan");
    refused!(ones([2, 4]).moe_route_weights(&chosen), Shape, "moe_route_weights");
    refused!(ones([2, 4]).moe_gather(&plan), Shape, "moe_gather");
    refused!(elsewhere::<f32, 2>([3, 4]).moe_gather(&plan), WrongDevice, "moe_gather");
    refused!(ones([6, 4]).moe_combine(&plan, &ones([3, 1])), Shape, "moe_combine");
    refused!(ones([3]).top_k_mask(4), Argument, "top_k_mask");
    refused!(ones([3]).moe_update_bias(&plan.load()?, 0.1), Shape, "moe_update_bias");
    refused!(Moe::<f32>::new(&Rng::new(both_modes()[0], 0)?, 8, 8, 4, 5), Argument, "Moe");
    Ok(())
}
