//! Each optimiser, the moving average and the schedules against PyTorch.

use vulkern::optim::{
    Adagrad, AdagradOptions, AdamOptions, AdamWOptions, AdjustLr, Ema, Lion, LionOptions, MuonOptions, RmsProp,
    RmsPropOptions, Schedule, ScheduleOptions, Sgd, SgdOptions,
};
use vulkern::{Device, Error, Float, Result, Tensor, bf16, f16};

use super::fixture::{ROUNDING, STEPS, matches_pytorch};
use crate::common::{both_modes, on};
use crate::reference::{Reference, assert_close, values};
use crate::{fast, vector};

#[test]
fn sgd_matches_pytorch() {
    let plain = SgdOptions::default();
    matches_pytorch(("sgd", [plain, plain.lr(0.02).weight_decay(0.1)], ROUNDING));
    let damped = plain.lr(0.01).momentum(0.9).dampening(0.3).weight_decay(0.1);
    matches_pytorch(("sgd_momentum", [damped, plain.lr(0.02).momentum(0.8).nesterov(true)], ROUNDING));
}

#[test]
fn adam_matches_pytorch() {
    let plain = AdamOptions::default();
    matches_pytorch(("adam", [plain, plain.lr(0.02).betas((0.8, 0.9)).eps(0.1).weight_decay(0.5)], ROUNDING));
}

#[test]
fn adamw_matches_pytorch() {
    let plain = AdamWOptions::default();
    matches_pytorch(("adamw", [plain, plain.lr(0.02).betas((0.0, 0.9)).eps(0.1).weight_decay(0.5)], ROUNDING));
}

#[test]
fn adaptive_optimisers_match_pytorch() {
    let plain = RmsPropOptions::default();
    matches_pytorch((
        "rms_prop",
        [plain, plain.alpha(0.9).eps(0.1).weight_decay(0.5).momentum(0.7).centered(true)],
        ROUNDING,
    ));
    let plain = AdagradOptions::default();
    matches_pytorch(("adagrad", [plain, plain.lr(0.05).lr_decay(0.1).weight_decay(0.5).eps(0.1)], ROUNDING));
    let plain = LionOptions::default();
    matches_pytorch(("lion", [plain.lr(0.01), plain.lr(0.02).betas((0.71, 0.9)).weight_decay(0.5)], ROUNDING));
}

#[test]
fn adaptive_optimisers_check_and_use_their_settings() -> Result<()> {
    let w = Tensor::<f32>::zeros(fast(), [])?.requires_grad();
    assert!(matches!(
        RmsProp::new([&w], RmsPropOptions::default().alpha(2.0)),
        Err(Error::Argument { argument: "alpha", .. })
    ));
    assert!(matches!(
        Lion::new([&w], LionOptions::default().betas((1.0, 0.0))),
        Err(Error::Argument { argument: "betas", .. })
    ));
    let mut adagrad = Adagrad::new([&w], AdagradOptions::default().lr(1.0).initial_accumulator_value(16.0))?;
    (0..2).try_for_each(|_| adagrad.step(&w.mul(3)?.backward()?))?;
    assert_close("adagrad", &[w.item()?.into()], &[-0.6 - 3.0 / 34f32.sqrt()], 1e-6);
    Ok(())
}

#[test]
fn ema_keeps_what_a_half_would_round_away() {
    fn check<T: Float>(device: &Device) -> Result<()> {
        let w = Tensor::<T>::ones(device, [5])?.requires_grad();
        let mut ema = Ema::new([&w], 0.9999)?;
        w.copy_from(&w.detach().mul(2)?)?;
        let update = device.capture(|| ema.update())?;
        (0..10).try_for_each(|_| update.replay())?;
        let expected = (2.0 - 0.9999f64.powi(10)) as f32;
        assert_close("ema", &values(&ema.state_dict()["averages.0"])?, &[expected; 5], 1e-6);
        ema.copy_to([&w])?;
        assert_close("copy", &values(&(&w).into())?, &[expected; 5], 4e-3);
        assert!(matches!(ema.copy_to([Tensor::<T>::ones(device, [4])?.requires_grad()]), Err(Error::Shape { .. })));
        assert!(matches!(Ema::new([&w], 1.5), Err(Error::Argument { argument: "decay", .. })));
        Ok(())
    }
    on(both_modes(), |device| check::<f32>(device).and(check::<f16>(device)).and(check::<bf16>(device)));
}

#[test]
fn muon_matches_pytorch() {
    let plain = MuonOptions::default();
    let other = plain.lr(0.02).weight_decay(0.3).momentum(0.8).nesterov(false).adjust_lr(AdjustLr::MatchRmsAdamW);
    // Both iterate in bf16, and round at different places.
    matches_pytorch(("muon", [plain, other.ns_coefficients((1.875, -1.25, 0.375)).ns_steps(3)], 0.03));
}

#[test]
fn schedules_match_pytorch_and_replay() {
    let (reference, plain) = (Reference::open("optim"), ScheduleOptions::default());
    on(both_modes(), |device| {
        for (name, options) in [
            ("warmup", plain.warmup(6)),
            ("cosine", plain.warmup(4).cosine(15, 0.1)),
            ("linear", plain.warmup(3).linear(10, 0.25)),
            ("step", plain.step(6, 0.3)),
        ] {
            let [v, w] = [vector(device, &[0.0f32])?.requires_grad(), vector(device, &[0.0f32])?.requires_grad()];
            let mut optimizer = Sgd::new([&v], SgdOptions::default().lr(0.5))?;
            optimizer.add_group([&w], SgdOptions::default())?;
            optimizer.set_group_lr(1, 1.0)?;
            let mut schedule = Schedule::new(&optimizer, options)?;
            let graph = device.capture(|| optimizer.step(&v.add(&w)?.backward()?).and_then(|()| schedule.step()))?;
            let (mut seen, expected) = (Vec::new(), reference.floats(&format!("schedule/{name}")));
            for _ in 0..STEPS {
                seen.push(schedule.last_lr()?[0].into());
                graph.replay()?;
            }
            assert_close(name, &seen, &expected, 2e-6);
            let total: f32 = expected.iter().sum();
            assert_close(name, &[v.item()?.into(), w.item()?.into()], &[-total, -2.0 * total], 2e-6);

            (0..5).try_for_each(|_| graph.replay())?;
            assert_eq!(schedule.steps()?, STEPS + 5);
            assert!(name != "cosine" || schedule.last_lr()? == [0.05, 0.1], "past its end it stays");
        }
        Ok(())
    });
}
