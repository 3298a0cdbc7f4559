//! Optimisers that users write.

use vulkern::optim::{Optimizer, ParameterStep, Schedule, UpdateRule};
use vulkern::{Error, Result, Tensor};

use super::fixture::{ROUNDING, matches_pytorch};
use crate::fast;
use crate::reference::{assert_close, bits};

/// Adam, as a user would write it.
#[derive(Clone, Copy)]
struct OwnAdam {
    lr: f64,
    betas: [f32; 2],
    eps: f32,
    weight_decay: f32,
}

const OWN_ADAM: OwnAdam = OwnAdam { lr: 1e-3, betas: [0.9, 0.999], eps: 1e-8, weight_decay: 0.0 };

impl UpdateRule for OwnAdam {
    const NAME: &str = "OwnAdam";
    const BUFFERS: &[&str] = &["exp_avg", "exp_avg_sq"];

    fn lr(&self) -> f64 {
        self.lr
    }

    fn update(&self, step: &mut ParameterStep) -> Result<()> {
        let gradient = step.gradient.add(step.weight.mul(self.weight_decay)?)?;
        let mut unbiased = Vec::new();
        for ((moment, new), beta) in step.buffers.iter_mut().zip([gradient.clone(), gradient.square()?]).zip(self.betas)
        {
            *moment = moment.lerp(&new, 1.0 - beta)?;
            unbiased.push(moment.div(step.step.mul(beta.ln())?.exp()?.neg()?.add(1)?)?);
        }
        step.weight = step.weight.sub(unbiased[0].div(unbiased[1].sqrt()?.add(self.eps)?)?.mul(&step.lr)?)?;
        Ok(())
    }
}

#[test]
fn an_update_rule_of_a_users_matches_pytorch() {
    let other = OwnAdam { lr: 0.02, betas: [0.8, 0.9], eps: 0.1, weight_decay: 0.5 };
    matches_pytorch(("adam", [OWN_ADAM, other], ROUNDING));
}

#[test]
fn an_update_rule_follows_any_schedule_and_skips_a_bad_batch() -> Result<()> {
    let w = Tensor::<f32>::zeros(fast(), [1])?.requires_grad();
    let index = Tensor::<i32>::zeros(fast(), [1])?;
    let mut optimizer = Optimizer::new([&w], OwnAdam { lr: 0.5, ..OWN_ADAM })?;
    assert!(matches!(Schedule::from_fn(&optimizer, 2, |_| -1.0), Err(Error::Argument { argument: "factor", .. })));
    assert!(matches!(Schedule::from_fn(&optimizer, 0, |_| 1.0), Err(Error::Argument { argument: "steps", .. })));
    let mut schedule = Schedule::from_fn(&optimizer, 3, |step| (step * step + 1) as f64)?;
    let step = fast().capture(|| {
        optimizer.step(&w.index_select(0, &index)?.backward()?)?;
        schedule.step()
    })?;
    // With a constant gradient, each step of Adam is its rate.
    (0..4).try_for_each(|_| step.replay())?;
    assert_close("w", &[w.item()?.into()], &[-0.5 * (1.0 + 2.0 + 5.0 + 5.0)], 1e-4);
    let before = bits(&optimizer.state_dict())?;
    index.write(&[1])?;
    assert!(matches!(step.replay().and_then(|()| fast().synchronize()), Err(Error::Index { .. })));
    assert!(bits(&optimizer.state_dict())? == before && schedule.steps()? == 4);
    Ok(())
}
