//! A policy over discrete actions, and PPO's loss for any policy.

use crate::{Error, Result, Rng, Tensor, kernels};

/// A lane walks a whole row.
const MOST_ACTIONS: usize = 4096;

/// The logits, dense, with the number of their rows and of their actions.
fn rows_of(op: &'static str, logits: &Tensor<f32>) -> Result<(Tensor<f32>, usize, usize)> {
    match logits.shape().last() {
        Some(&choices @ 1..=MOST_ACTIONS) => Ok((logits.untracked_contiguous(op)?, logits.numel() / choices, choices)),
        _ => Err(Error::shape(op, "logits", format_args!("a last axis of 1 to {MOST_ACTIONS}"), logits.shape())),
    }
}

/// Draws an action from the softmax of each row of `logits`, and gives those with their log-probabilities. It has no
/// gradient, and makes one draw from `rng`. A logit of minus infinity rules its action out.
///
/// Reference: `torch.distributions.Categorical`.
///
/// # Errors
/// [`Error::Shape`] unless the last axis has 1 to 4,096 actions. For a row with a NaN or without a possible action,
/// reading the result gives [`Error::Argument`].
pub fn sample_actions(logits: &Tensor<f32>, rng: &Rng) -> Result<(Tensor<i32>, Tensor<f32>)> {
    const OP: &str = "sample_actions";
    rng.expect_device(OP, logits.device())?;
    let (logits, rows, choices) = rows_of(OP, logits)?;
    let actions = Tensor::uninit(OP, logits.device(), &logits.shape()[..logits.rank() - 1])?;
    let log_prob = actions.uninit_like(OP)?;
    let draw = rng.draw(OP)?;
    let drawn = Some(&actions);
    kernels::RlCategorical {
        logits: &logits,
        actions: None,
        draw: Some(&draw),
        drawn,
        log_prob: &log_prob,
        entropy: None,
        rows,
        choices,
    }
    .launch_as(OP)?;
    Ok((actions, log_prob))
}

/// The log-probability of each of `actions` under the softmax of its row of `logits`, and each row's entropy.
///
/// Reference: `torch.distributions.Categorical`.
///
/// # Errors
/// [`Error::Shape`] as for [`sample_actions`], and unless there is an action for each row. For one out of range,
/// reading the result gives [`Error::Argument`].
pub fn evaluate_actions(logits: &Tensor<f32>, actions: &Tensor<i32>) -> Result<(Tensor<f32>, Tensor<f32>)> {
    const OP: &str = "evaluate_actions";
    const BACKWARD: &str = "evaluate_actions backward";
    let input = logits;
    let (logits, rows, choices) = rows_of(OP, logits)?;
    actions.expect_shape(OP, "actions", &logits.shape()[..logits.rank() - 1])?;
    let (actions, log_prob, entropy) =
        (actions.untracked_contiguous(OP)?, actions.uninit_like(OP)?, actions.uninit_like(OP)?);
    kernels::RlCategorical {
        logits: &logits,
        actions: Some(&actions),
        draw: None,
        drawn: None,
        log_prob: &log_prob,
        entropy: Some(&entropy),
        rows,
        choices,
    }
    .launch_as(OP)?;

    let logits = logits.save();
    let actions = actions.save();
    let mut both = Tensor::with_gradients(vec![log_prob, entropy], OP, [Some(input)], move |dy, _| {
        let given = |output: usize| dy[output].as_ref().map(|dy| dy.untracked_contiguous(BACKWARD)).transpose();
        let logits = logits.get(OP)?;
        let actions = actions.get(OP)?;
        let dlog_prob = given(0)?;
        let dentropy = given(1)?;
        let dlogits = logits.uninit_like(BACKWARD)?;
        let dlog_prob = dlog_prob.as_ref();
        let dentropy = dentropy.as_ref();
        kernels::RlCategoricalBackward { logits, actions, dlog_prob, dentropy, dlogits: &dlogits, rows, choices }
            .launch_as(BACKWARD)?;
        Ok(vec![Some(dlogits)])
    });
    Ok((both.remove(0), both.remove(0)))
}

/// Minus the mean of min(r·A, clamp(r, 1 − `clip`, 1 + `clip`)·A), where r is exp(`log_prob` − `old_log_prob`) and A
/// the `advantage`.
///
/// Reference: PPO (arXiv:1707.06347).
///
/// # Errors
/// [`Error::Shape`] unless the three have one shape with some elements, and [`Error::Argument`] for a negative `clip`.
pub fn ppo_clip_loss(
    log_prob: &Tensor<f32>,
    old_log_prob: &Tensor<f32>,
    advantage: &Tensor<f32>,
    clip: f32,
) -> Result<Tensor<f32>> {
    const OP: &str = "ppo_clip_loss";
    old_log_prob.expect_shape(OP, "old_log_prob", log_prob.shape())?;
    advantage.expect_shape(OP, "advantage", log_prob.shape())?;
    if log_prob.numel() == 0 {
        return Err(Error::shape(OP, "log_prob", "some elements", log_prob.shape()));
    }
    if !(clip >= 0.0 && clip.is_finite()) {
        return Err(Error::argument(OP, "clip", "finite and not negative", clip));
    }
    let fresh = || log_prob.uninit_like::<f32>(OP);
    let (parts, slopes, advantage_slopes) = (fresh()?, fresh()?, fresh()?);
    kernels::RlClip {
        log_prob: &log_prob.untracked_contiguous(OP)?,
        old_log_prob: &old_log_prob.untracked_contiguous(OP)?,
        advantage: &advantage.untracked_contiguous(OP)?,
        parts: &parts,
        slopes: &slopes,
        advantage_slopes: &advantage_slopes,
        count: parts.numel(),
        clip,
    }
    .launch_as(OP)?;
    Ok(parts.untracked_sum_to(OP, &[])?.with_gradient(
        OP,
        [log_prob, old_log_prob, advantage].map(Some),
        move |dy, needs| {
            let dlog_prob = slopes.mul(&dy)?;
            let dold = needs[1].then(|| dlog_prob.neg()).transpose()?;
            Ok([Some(dlog_prob), dold, needs[2].then(|| advantage_slopes.mul(&dy)).transpose()?])
        },
    ))
}
