//! Advantages and value targets, against their definitions.

use vulkern::AnyTensor;
use vulkern::rl::{dqn_target, gae, sac_target};

use super::check;
use crate::harness::*;

const GAMMA: f32 = 0.96875;

fn advantages(inputs: &mut Inputs) -> Result<AnyTensor> {
    let (reward, value, next_value) = (inputs.get("reward")?, inputs.get("value")?, inputs.get("next_value")?);
    let both = gae(&reward, &value, &next_value, &inputs.get("terminated")?, &inputs.get("truncated")?, GAMMA, 0.875)?;
    Tensor::stack(&[both.0, both.1], 0).map(Into::into)
}

#[test]
fn gae_is_the_sum_of_discounted_errors() {
    check("gae", advantages);
    check("gae_of_one_step", advantages);
}

#[test]
fn only_termination_removes_the_next_value() -> Result<()> {
    let device = both_modes()[0];
    let (reward, value) = (ones([1, 2]), tensor(device, &[0.0, 0.0], [1, 2])?);
    let (next, terminated) = (tensor(device, &[f64::NAN, 4.0], [1, 2])?, tensor::<bool>(device, &[1.0, 0.0], [1, 2])?);
    expect_values(&gae(&reward, &value, &next, &terminated, &terminated.logical_not()?, 0.5, 1.0)?.0, &[1.0, 3.0])?;
    expect_values(&dqn_target(&reward, &next.unsqueeze(-1)?, None, &terminated, 0.5)?, &[1.0, 3.0])?;
    expect_values(&sac_target(&reward, [&next; 2], &value, &terminated, 0.5, 1.0)?, &[1.0, 3.0])
}

#[test]
fn gae_runs_through_a_long_rollout() -> Result<()> {
    let (steps, device) = (70_000, both_modes()[0]);
    let (value, ends) = (Tensor::zeros(device, [steps, 2])?, Tensor::zeros(device, [steps, 2])?);
    let (advantages, _) = gae(&ones([steps, 2]), &value, &value, &ends, &ends, 1.0, 1.0)?;
    assert!(advantages.to_vec()?.into_iter().enumerate().all(|(i, sum)| sum == (steps - i / 2) as f32));
    Ok(())
}

#[test]
fn dqn_takes_the_best_action() {
    check("dqn", |inputs| {
        dqn_target(&inputs.get("reward")?, &inputs.get("next_q")?, None, &inputs.get("terminated")?, GAMMA)
            .map(Into::into)
    });
    check("double_dqn", |inputs| {
        let (next_q, chooser) = (inputs.get("next_q")?.requires_grad(), inputs.get("chooser")?);
        let target = dqn_target(&inputs.get("reward")?, &next_q, &chooser, &inputs.get("terminated")?, GAMMA)?;
        assert!(!target.is_tracked());
        Ok(target.into())
    });
}

#[test]
fn sac_takes_the_lesser_critic_and_the_entropy() {
    fn target(inputs: &mut Inputs, alpha: impl vulkern::Operand<f32>) -> Result<AnyTensor> {
        let (reward, next_q, log_prob) =
            (inputs.get("reward")?, [inputs.get("first")?, inputs.get("second")?], inputs.get("log_prob")?);
        sac_target(&reward, next_q.each_ref(), &log_prob, &inputs.get("terminated")?, GAMMA, alpha).map(Into::into)
    }
    check("sac", |inputs| target(inputs, 0.25));
    check("sac", |inputs| target(inputs, Tensor::full(inputs.device(), [1, 1], 0.25)?));
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (x, ends) = (ones([3, 2]), ones([3, 2]).cast::<bool>()?);
    refused!(gae(&x, &ones([4, 2]), &x, &ends, &ends, 0.9, 0.9), Shape, "gae");
    refused!(gae(&ones([]), &x, &x, &ends, &ends, 0.9, 0.9), Shape, "gae");
    refused!(gae(&x, &x, &x, &ends, &ends, 0.9, f32::NAN), Argument, "gae");
    refused!(gae(&x, &x, &elsewhere([3, 2]), &ends, &ends, 0.9, 0.9), WrongDevice, "gae");
    refused!(dqn_target(&x, &x, None, &ends, 0.9), Shape, "dqn_target");
    refused!(dqn_target(&x, &ones([3, 2, 0]), None, &ends, 0.9), Shape, "dqn_target");
    refused!(dqn_target(&x, &ones([3, 2, 4]), &ones([3, 2, 5]), &ends, 0.9), Shape, "dqn_target");
    refused!(dqn_target(&x, &ones([3, 2, 4]), None, &ends, 1.5), Argument, "dqn_target");
    refused!(sac_target(&x, [&x, &ones([3, 2, 1])], &x, &ends, 0.9, 0.2), Shape, "sac_target");
    refused!(sac_target(&x, [&x; 2], &x, &ends, 0.9, &x), Shape, "sac_target");
    let (none, no_ends) = (ones([0, 2]), ends.narrow(0, 0, 0)?);
    assert_eq!(gae(&none, &none, &none, &no_ends, &no_ends, 0.9, 0.9)?.0.shape(), [0, 2]);
    Ok(())
}

#[test]
fn targets_and_draws_are_constants() -> Result<()> {
    let device = both_modes()[1];
    let (x, done) = (&Tensor::<f32>::ones(device, [1, 1])?.requires_grad(), &Tensor::zeros(device, [1, 1])?);
    let untracked = |op: &str, y: Tensor<f32>| assert!(!y.is_tracked(), "{op}");
    untracked("gae", vulkern::rl::gae(x, x, x, done, done, 0.9, 0.9)?.0);
    untracked("dqn_target", vulkern::rl::dqn_target(x, &x.unsqueeze(2)?, None, done, 0.9)?);
    untracked("sac_target", vulkern::rl::sac_target(x, [x, x], x, done, 0.9, 0.1)?);
    untracked("sample_actions", vulkern::rl::sample_actions(x, &vulkern::Rng::new(device, 0)?)?.1);
    Ok(())
}
