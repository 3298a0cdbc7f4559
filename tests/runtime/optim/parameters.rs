//! What a step does with parameters of any type, size and layout, and what it refuses.

use vulkern::optim::{
    AdamW, AdamWOptions, Ema, LossScaler, LossScalerOptions, MuonOptions, Optimizer, Options, ParameterStep, Schedule,
    ScheduleOptions, Sgd, SgdOptions, UpdateRule, clip_grad_norm,
};
use vulkern::{AnyTensor, DType, Error, Float, Gradients, Result, Rng, Tensor, bf16};

use super::mixed;
use crate::common::{both_modes, on, profiled};
use crate::reference::{bits, values};
use crate::{fast, open, refused, vector};

#[test]
fn one_step_takes_parameters_of_every_type_and_of_no_size() {
    on(both_modes(), |device| {
        for len in [5, 0] {
            let (parameters, mut gradients) = mixed(device, len)?;
            let mut optimizer = Sgd::new(&parameters, SgdOptions::default())?;
            optimizer.set_lr(0.5)?;
            let mut scaler = LossScaler::new(device, LossScalerOptions::default().init_scale(2.0))?;
            scaler.step(&mut optimizer, &mut gradients)?;
            scaler.step(&mut Optimizer::new(&parameters, MuonOptions::default().lr(0.0))?, &mut gradients)?;
            parameters
                .iter()
                .try_for_each(|parameter| values(parameter).map(|got| assert_eq!(got, vec![0.75; len])))?;
        }
        Ok(())
    });
}

#[test]
fn many_parameters_share_a_dispatch() -> Result<()> {
    let device = open(|options| options)?;
    let weights: Vec<_> =
        (0..100).map(|_| Ok(Tensor::<f32>::ones(&device, [8])?.requires_grad())).collect::<Result<_>>()?;
    let gradients = Tensor::concat(&weights, 0)?.square()?.sum(..)?.backward()?;
    let mut optimizer = AdamW::new(&weights, AdamWOptions::default())?;
    assert_eq!(
        profiled(&device, || optimizer.step(&gradients))?.1.spans().iter().filter(|span| span.op == "AdamW").count(),
        3
    );
    Ok(())
}

#[test]
fn an_overwritten_half_leaves_its_master_behind() -> Result<()> {
    let w = vector(fast(), &[1.0f32, 1.0])?.cast::<bf16>()?.requires_grad();
    let mut optimizer = Sgd::new([&w], SgdOptions::default().lr(1.0 / 1024.0))?;
    optimizer.step(&w.sum(..)?.backward()?)?;
    w.write(&[bf16::ONE, bf16::from_f32(4.0)])?;
    optimizer.step(&w.sum(..)?.backward()?)?;
    assert_eq!(values(&optimizer.state_dict()["state.0.master"])?, [1.0 - 2.0 / 1024.0, 4.0 - 1.0 / 1024.0]);
    Ok(())
}

#[test]
fn a_step_that_runs_out_of_memory_changes_nothing() -> Result<()> {
    let device = open(|options| options)?;
    let (parameters, gradients) = mixed(&device, 1 << 16)?;
    let mut optimizer = Optimizer::new(&parameters, MuonOptions::default())?;
    let before = bits(&optimizer.state_dict())?;
    device.empty_cache()?;
    device.set_memory_budget(Some(device.statistics().live_bytes + (600 << 10)));
    assert!(matches!(optimizer.step(&gradients), Err(Error::OutOfMemory { .. })));
    assert!(bits(&optimizer.state_dict())? == before && values(&parameters[0])? == [1.0; 1 << 16]);
    Ok(())
}

/// The weight, its average and the state after three clipped steps on two filters that `order` stores.
fn steps_when_stored<T: Float, O: Options>(order: [isize; 3], options: O) -> Result<Vec<Vec<f64>>> {
    let rng = Rng::new(both_modes()[0], 1)?;
    let mut back = order;
    (0..).zip(order).for_each(|(place, axis)| back[axis as usize] = place);
    let filter = || rng.normal::<T>([2, 3, 4], 0.0, 1.0)?.permute(order)?.contiguous()?.permute(back);
    let weights = [filter()?.requires_grad(), filter()?.requires_grad()];
    let (mut optimizer, mut ema) = (Optimizer::new(&weights, options)?, Ema::new(&weights, 0.5)?);
    for _ in 0..3 {
        // The gradients lie in yet another order.
        let dy = rng.normal::<T>([3, 4, 4], 0.0, 1.0)?.permute([1, 0, 2])?;
        let mut gradients = Tensor::concat(&weights, 0)?.backward_with(&dy)?;
        clip_grad_norm(&mut gradients, 1.0)?;
        optimizer.step(&gradients)?;
        ema.update()?;
    }
    let all = [weights[1].clone().into(), ema.averages()[1].clone().into()];
    let all = all.into_iter().chain(optimizer.state_dict().into_values());
    all.map(|x: AnyTensor| Ok(x.cast(DType::F32)?.to_typed::<f32>()?.to_vec()?.into_iter().map(f64::from).collect()))
        .collect()
}

#[test]
fn a_permuted_parameter_trains_as_a_contiguous_one() -> Result<()> {
    struct ByRows;
    impl UpdateRule for ByRows {
        const NAME: &str = "ByRows";
        const BUFFERS: &[&str] = &["sum"];

        fn lr(&self) -> f64 {
            0.1
        }

        fn update(&self, step: &mut ParameterStep) -> Result<()> {
            step.buffers[0] = step.buffers[0].add(step.gradient.cumsum(1)?)?;
            step.weight = step.weight.sub(step.buffers[0].mul(&step.lr)?)?;
            Ok(())
        }
    }

    fn check<T: Float, O: Options>(options: impl Fn() -> O) -> Result<()> {
        let expected = steps_when_stored::<T, O>([0, 1, 2], options())?;
        assert_eq!(steps_when_stored::<T, O>([2, 0, 1], options())?, expected);
        Ok(())
    }
    check::<bf16, _>(|| AdamWOptions::default().lr(0.1))?;
    check::<f32, _>(|| MuonOptions::default().lr(0.1))?;
    check::<f32, _>(|| ByRows)
}

#[test]
fn gradients_of_another_layout_are_copied_together() -> Result<()> {
    let device = &open(|options| options)?;
    let weights: Vec<_> =
        (0..3).map(|_| Ok(Tensor::zeros(device, [2, 3, 4])?.requires_grad())).collect::<Result<_>>()?;
    let dy = Tensor::<f32>::arange(device, 0, 72, 1)?.reshape([6, 4, 3])?.transpose(1, 2)?;
    let gradients = Tensor::concat(&weights, 0)?.backward_with(&dy)?;
    let mut optimizer = Sgd::new(&weights, SgdOptions::default().lr(1.0))?;
    let ((), profile) = profiled(device, || optimizer.step(&gradients))?;
    let copies = profile.spans().iter().filter(|span| span.op == "Sgd" && ["cast", "concat"].contains(&span.kernel));
    assert_eq!(copies.count(), 1, "{profile}");
    assert_eq!(Tensor::concat(&weights, 0)?.neg()?.to_vec()?, dy.to_vec()?);
    Ok(())
}

#[test]
fn bad_parameters_and_settings_are_refused() -> Result<()> {
    let (x, plain) = (Tensor::<f32>::ones(fast(), [2, 3])?, AdamWOptions::default());
    let w = &x.clone().requires_grad();
    refused(AdamW::new([w; 0], plain), &["AdamW", "at least one"]);
    refused(AdamW::new([&x], plain), &["requires_grad"]);
    refused(AdamW::new([w, w], plain), &["listed once"]);
    refused(AdamW::new([x.narrow(1, 0, 2)?.requires_grad()], plain), &["contiguous"]);
    refused(AdamW::new([w, &vector(both_modes()[0], &[0.0])?.requires_grad()], plain), &["another device"]);
    refused(AdamW::new([w], plain.lr(f64::NAN)), &["`lr`", "NaN"]);
    refused(AdamW::new([w], plain.betas((0.9, 1.0))), &["`betas`"]);
    refused(Sgd::new([w], SgdOptions::default().nesterov(true)), &["Sgd", "`nesterov`"]);
    refused(Optimizer::new([w], MuonOptions::default().ns_steps(100)), &["Muon", "`ns_steps`"]);
    refused(fast().capture(|| AdamW::new([w], plain)), &["AdamW", "before the capture"]);

    let mut optimizer = AdamW::new([w], plain)?;
    refused(optimizer.add_group([w], plain), &["listed once"]);
    refused(optimizer.set_group_lr(1, 0.1), &["`group`", "below 1"]);
    refused(optimizer.set_lr(1e300), &["`lr`"]);
    refused(Schedule::new(&optimizer, ScheduleOptions::default().cosine(0, 0.1)), &["Schedule", "at least 1"]);
    refused(LossScaler::new(fast(), LossScalerOptions::default().backoff_factor(1.0)), &["`backoff_factor`"]);
    refused(clip_grad_norm(&mut Gradients::default(), 1.0), &["at least one"]);
    refused(clip_grad_norm(&mut w.sum(..)?.backward()?, -1.0), &["`max_norm`"]);
    Ok(())
}
