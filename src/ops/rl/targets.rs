//! What value functions learn from. Only termination, and not truncation, removes the value of the next state.

use crate::{Element, Error, Operand, Result, Tensor, kernels, no_grad};

/// Bounds the loop of a lane.
const MOST_STEPS_A_LAUNCH: usize = 1 << 14;

fn expect_fraction(op: &'static str, argument: &'static str, value: f32) -> Result<()> {
    if (0.0..=1.0).contains(&value) { Ok(()) } else { Err(Error::argument(op, argument, "from 0 to 1", value)) }
}

/// `x`, untracked, if it has the shape and the device of `reward`.
fn beside<T: Element>(
    op: &'static str,
    argument: &'static str,
    x: &Tensor<T>,
    reward: &Tensor<f32>,
) -> Result<Tensor<T>> {
    x.expect_shape(op, argument, reward.shape())?;
    x.expect_device(op, argument, reward.device())?;
    x.untracked_contiguous(op)
}

/// The generalised advantages of a rollout, and the returns, which are those plus `value`. They have no gradient.
///
/// All are [steps, …], and `next_value` is the value of each step's `next_observation`. The sum stops at the end of an
/// episode, whether `terminated` or `truncated`, and at the last step.
///
/// Reference: GAE (arXiv:1506.02438).
///
/// # Errors
/// [`Error::Shape`] unless all have one shape, and [`Error::Argument`] for a `gamma` or `lambda` outside 0 to 1.
pub fn gae(
    reward: &Tensor<f32>,
    value: &Tensor<f32>,
    next_value: &Tensor<f32>,
    terminated: &Tensor<bool>,
    truncated: &Tensor<bool>,
    gamma: f32,
    lambda: f32,
) -> Result<(Tensor<f32>, Tensor<f32>)> {
    const OP: &str = "gae";
    let &steps = reward.shape().first().ok_or_else(|| Error::shape(OP, "reward", "an axis of steps", &[]))?;
    expect_fraction(OP, "gamma", gamma)?;
    expect_fraction(OP, "lambda", lambda)?;
    let (value, next_value) = (beside(OP, "value", value, reward)?, beside(OP, "next_value", next_value, reward)?);
    let terminated = beside(OP, "terminated", terminated, reward)?;
    let truncated = beside(OP, "truncated", truncated, reward)?;
    let (reward, advantages, returns) =
        (reward.untracked_contiguous(OP)?, reward.uninit_like(OP)?, reward.uninit_like(OP)?);
    for begin in (0..if reward.numel() == 0 { 0 } else { steps }).step_by(MOST_STEPS_A_LAUNCH).rev() {
        let end = steps.min(begin + MOST_STEPS_A_LAUNCH);
        let part = |x: &Tensor<f32>| x.sliced(OP, 0, begin, end - begin, 1);
        kernels::RlGae {
            reward: &part(&reward),
            value: &part(&value),
            next_value: &part(&next_value),
            terminated: &terminated.sliced(OP, 0, begin, end - begin, 1),
            truncated: &truncated.sliced(OP, 0, begin, end - begin, 1),
            later: (end < steps).then(|| advantages.sliced(OP, 0, end, 1, 1)).as_ref(),
            advantages: &part(&advantages),
            returns: &part(&returns),
            steps: end - begin,
            count: reward.numel() / steps,
            gamma,
            lambda,
        }
        .launch_as(OP)?;
    }
    Ok((advantages, returns))
}

/// `reward` + `gamma` times the greatest of each row of `next_q`, unless `terminated`. It has no gradient.
///
/// `next_q` has a last axis of actions. With `chooser`, the online network's values in the same shape, the action is
/// that one's best instead, as in Double DQN.
///
/// Reference: DQN (arXiv:1312.5602) and Double DQN (arXiv:1509.06461).
pub fn dqn_target<'a>(
    reward: &Tensor<f32>,
    next_q: &Tensor<f32>,
    chooser: impl Into<Option<&'a Tensor<f32>>>,
    terminated: &Tensor<bool>,
    gamma: f32,
) -> Result<Tensor<f32>> {
    const OP: &str = "dqn_target";
    if !matches!(next_q.shape().strip_prefix(reward.shape()), Some(&[actions]) if actions > 0) {
        let expected = format!("axes {:?} and then some actions", reward.shape());
        return Err(Error::shape(OP, "next_q", expected, next_q.shape()));
    }
    next_q.expect_device(OP, "next_q", reward.device())?;
    let chooser = chooser.into().map(|chooser| beside(OP, "chooser", chooser, next_q)).transpose()?;
    bootstrapped(OP, reward, terminated, gamma, || match chooser {
        Some(chooser) => next_q.gather(-1, &chooser.argmax_keepdim(-1)?)?.squeeze(-1),
        None => next_q.max(-1),
    })
}

/// `reward` + `gamma`·(the lesser of the two `next_q` − `alpha`·`next_log_prob`), unless `terminated`. It has no
/// gradient.
///
/// The next values are those of an action drawn from the policy. `alpha` is a number, or a tensor of one element
/// where the temperature is learnt.
///
/// Reference: SAC (arXiv:1801.01290), with target critics in place of its value network (arXiv:1812.05905).
pub fn sac_target(
    reward: &Tensor<f32>,
    next_q: [&Tensor<f32>; 2],
    next_log_prob: &Tensor<f32>,
    terminated: &Tensor<bool>,
    gamma: f32,
    alpha: impl Operand<f32>,
) -> Result<Tensor<f32>> {
    const OP: &str = "sac_target";
    let (first, second) = (beside(OP, "next_q", next_q[0], reward)?, beside(OP, "next_q", next_q[1], reward)?);
    let log_prob = beside(OP, "next_log_prob", next_log_prob, reward)?;
    if let Some(alpha) = alpha.right().tensor() {
        if alpha.numel() != 1 {
            return Err(Error::shape(OP, "alpha", "one element", alpha.shape()));
        }
        alpha.expect_device(OP, "alpha", reward.device())?;
    }
    bootstrapped(OP, reward, terminated, gamma, || {
        first.minimum(&second)?.sub(log_prob.mul(alpha)?.reshaped(OP, reward.shape())?)
    })
}

fn bootstrapped(
    op: &'static str,
    reward: &Tensor<f32>,
    terminated: &Tensor<bool>,
    gamma: f32,
    next_value: impl FnOnce() -> Result<Tensor<f32>>,
) -> Result<Tensor<f32>> {
    expect_fraction(op, "gamma", gamma)?;
    let terminated = beside(op, "terminated", terminated, reward)?;
    no_grad(|| next_value()?.mul(gamma)?.masked_fill(&terminated, 0.0)?.add(reward))
}
