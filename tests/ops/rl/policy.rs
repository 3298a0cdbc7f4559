//! The categorical policy and PPO's loss.

use vulkern::Rng;
use vulkern::rl::{evaluate_actions, ppo_clip_loss, sample_actions};

use super::{check, faults};
use crate::harness::*;

#[test]
fn the_clipped_loss_and_its_gradients() {
    check("clip_loss", |inputs| {
        ppo_clip_loss(&inputs.get("log_prob")?, &inputs.get("old_log_prob")?, &inputs.get("advantage")?, 0.25)
            .map(Into::into)
    });
}

#[test]
fn log_probabilities_entropies_and_their_gradient() {
    check("evaluate", |inputs| {
        let (log_prob, entropy) = evaluate_actions(&inputs.get("logits")?, &inputs.get("actions")?)?;
        Tensor::stack(&[log_prob, entropy], 0).map(Into::into)
    });
}

#[test]
fn actions_are_drawn_by_their_chances() {
    const DRAWS: usize = 20_000;
    let chances = [0.1f64, 0.0, 0.6, 0.3, 0.0];
    on(both_modes(), |device| {
        let (logits, rng) =
            (vector::<f32>(device, &chances.map(|p| p.ln() + 20.0))?.expand([DRAWS, 5])?, Rng::new(device, 1)?);
        let (actions, log_prob) = sample_actions(&logits, &rng)?;
        let actions = actions.to_vec()?;
        for (action, chance) in (0..).zip(chances) {
            let share = actions.iter().filter(|&&drawn| drawn == action).count() as f64 / DRAWS as f64;
            assert!(
                (share - chance).abs() <= 4.0 * (chance * (1.0 - chance) / DRAWS as f64).sqrt(),
                "{action}: {share}"
            );
        }
        expect_values(&log_prob, &actions.iter().map(|&action| chances[action as usize].ln()).collect::<Vec<_>>())?;
        assert_ne!(sample_actions(&logits, &rng)?.0.to_vec()?, actions);
        Ok(())
    });
}

#[test]
fn an_action_that_is_ruled_out_has_no_entropy_and_no_gradient() -> Result<()> {
    let device = both_modes()[0];
    let logits = vector::<f32>(device, &[3.0, f64::NEG_INFINITY, 3.0])?.requires_grad();
    let (log_prob, entropy) = evaluate_actions(&logits, &tensor(device, &[2.0], [0; 0])?)?;
    expect_values(&entropy, &[2f64.ln()])?;
    let slopes = gradient(&log_prob.add(entropy)?, &ones([]), &logits)?;
    expect("the gradient", &slopes, &Array::new(&[3], [-0.5, 0.0, 0.5]), Tolerance::Rounded)
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    for device in both_modes() {
        let (logits, rng) = (tensor::<f32>(device, &[0.0, 1.0], [1, 2])?, Rng::new(device, 0)?);
        evaluate_actions(&logits, &vector(device, &[2.0])?)?;
        faults(device, "evaluate_actions: expected `actions` to be in 0..2, got 2");
        for row in [[0.0, f64::NAN], [f64::NEG_INFINITY; 2]] {
            sample_actions(&vector(device, &row)?, &rng)?;
            refused!(device.synchronize(), Argument, "sample_actions");
        }
    }
    let (x, rng) = (ones([3, 2]), Rng::new(both_modes()[0], 0)?);
    refused!(sample_actions(&ones([3, 0]), &rng), Shape, "sample_actions");
    refused!(sample_actions(&ones([4097]), &rng), Shape, "sample_actions");
    refused!(sample_actions(&elsewhere([3, 2]), &rng), WrongDevice, "sample_actions");
    refused!(evaluate_actions(&x, &x.cast()?), Shape, "evaluate_actions");
    refused!(ppo_clip_loss(&x, &x, &ones([3, 1]), 0.2), Shape, "ppo_clip_loss");
    refused!(ppo_clip_loss(&ones([0]), &ones([0]), &ones([0]), 0.2), Shape, "ppo_clip_loss");
    refused!(ppo_clip_loss(&x, &x, &x, -0.2), Argument, "ppo_clip_loss");
    Ok(())
}
