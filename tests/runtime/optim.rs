//! Optimisers, clipping, schedules and loss scaling against torch.optim, as tool/reference/optim.py runs it.

use vulkern::optim::{
    Adagrad, AdagradOptions, AdamOptions, AdamW, AdamWOptions, AdjustLr, Ema, GradientBuffer, Lion, LionOptions,
    LossScaler, LossScalerOptions, MuonOptions, Optimizer, Options, ParameterStep, RmsProp, RmsPropOptions, Schedule,
    ScheduleOptions, Sgd, SgdOptions, UpdateRule, clip_grad_norm,
};
use vulkern::{AnyTensor, DType, Device, Error, Float, Gradients, Result, Rng, StateDict, Tensor, bf16, f16};

use crate::common::{both_modes, devices, on, profiled};
use crate::reference::{Reference, assert_close, bits, values};
use crate::{fast, open, refused, vector};

const STEPS: usize = 20;
const SELDOM: usize = 2;
const OVERFLOWS: [usize; 3] = [0, 7, 8];

/// Parameters whose gradients are the fixture's.
struct Problem<T: Float> {
    reference: Reference,
    weights: Vec<Tensor<T>>,
    gradients: Vec<Tensor<T>>,
}

impl<T: Float> Problem<T> {
    fn new(device: &Device) -> Result<Self> {
        let reference = Reference::open("optim");
        let start = |at| reference.tensor::<T>(device, &format!("start/{at}"));
        let weights = (0..6).map(|at| start(at).map(Tensor::requires_grad)).collect::<Result<_>>()?;
        Ok(Self { weights, gradients: (0..6).map(start).collect::<Result<_>>()?, reference })
    }

    fn feed(&self, step: usize) -> Result<()> {
        self.gradients.iter().enumerate().try_for_each(|(at, gradient)| {
            let all = self.reference.floats(&format!("gradients/{at}"));
            let own = &all[step * gradient.numel()..][..gradient.numel()];
            gradient.copy_from(&Tensor::from_slice(gradient.device(), own, gradient.shape())?.cast()?)
        })
    }

    fn loss(&self, step: usize) -> Result<Tensor<f32>> {
        let zero = Tensor::zeros(self.weights[0].device(), [])?;
        let mut used = (0..6).filter(|&at| at != SELDOM || step % 2 == 1);
        used.try_fold(zero, |sum: Tensor<f32>, at| {
            sum.add(self.weights[at].mul(&self.gradients[at])?.cast::<f32>()?.sum(..)?)
        })
    }
}

/// Trains as the fixture's `case` did, compares how far the parameters have moved, and gives all the state.
fn train<T: Float, O: Options + Copy>(
    device: &Device,
    (case, groups, tolerance): (&str, [O; 2], f64),
    scaled: bool,
    replayed: bool,
) -> Result<StateDict> {
    let (problem, case) = (Problem::<T>::new(device)?, if scaled { format!("{case}_scaled") } else { case.into() });
    let Problem { reference, weights, .. } = &problem;
    let mut optimizer = Optimizer::new(&weights[..3], groups[0])?;
    optimizer.add_group(&weights[3..], groups[1])?;
    let mut scaler = LossScaler::new(device, LossScalerOptions::default().init_scale(64.0).growth_interval(3))?;
    let (mut state, scale, gain) = (optimizer.state_dict(), &scaler.state_dict()["scale"], Tensor::ones(device, [])?);
    let mut step = |at| match scaled {
        true => {
            scaler.step(&mut optimizer, &mut scaler.scale(&problem.loss(at)?.mul(&gain)?)?.backward()?)?;
            scaler.update()
        }
        false => optimizer.step(&problem.loss(at)?.backward()?),
    };
    let graphs: Vec<_> = (0..2 * usize::from(replayed)).map(|at| device.capture(|| step(at))).collect::<Result<_>>()?;
    let mut scales = Vec::new();
    for at in 0..STEPS {
        problem.feed(at)?;
        gain.write(&[if OVERFLOWS.contains(&at) { f32::INFINITY } else { 1.0 }])?;
        graphs.get(at % 2).map_or_else(|| step(at), |graph| graph.replay())?;
        scales.extend(values(scale)?);
    }
    if scaled {
        assert_close("scales", &scales, &reference.floats(&format!("{case}/scales")), 0.0);
    }
    for (at, weight) in weights.iter().enumerate() {
        // A half's master follows PyTorch's f64, in steps that the half alone would round away.
        let master = state
            .get(&format!("state.{at}.master"))
            .map_or_else(|| weight.cast(), |x| Ok(x.downcast::<f32>().unwrap()))?;
        assert!(master.cast::<T>()?.to_vec()? == weight.to_vec()?, "{case}/{at} is its master, rounded");
        let start = reference.floats(&format!("start/{at}"));
        let moves: Vec<_> = master.to_vec()?.iter().zip(start).map(|(&end, start)| f64::from(end - start)).collect();
        assert_close(
            &format!("{case}/{at} in {}", T::DTYPE),
            &moves,
            &reference.floats(&format!("{case}/{at}")),
            tolerance,
        );
        state.insert(at.to_string(), weight.into());
    }
    Ok(state)
}

fn matches_pytorch<O: Options + Copy>(case: (&str, [O; 2], f64)) {
    on(both_modes(), |device| {
        let eager = bits(&train::<f32, O>(device, case, false, false)?)?;
        assert!(eager == bits(&train::<f32, O>(device, case, false, true)?)?, "a replay gives other bits");
        train::<bf16, O>(device, case, false, true)?;
        train::<f16, O>(device, case, true, true).map(drop)
    });
}

/// A move is a hundredth of a weight, and each of its steps is rounded at the weight's size.
const ROUNDING: f64 = 2e-4;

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

/// Gradients of ones for a parameter of each type, which are views of one element.
fn mixed(device: &Device, len: usize) -> Result<(Vec<vulkern::AnyTensor>, Gradients)> {
    let a = Tensor::<f32>::ones(device, [len])?.requires_grad();
    let b = Tensor::<f16>::ones(device, [len])?.requires_grad();
    let c = Tensor::<bf16>::ones(device, [len])?.requires_grad();
    let sum = a.add(b.cast::<f32>()?)?.add(c.cast::<f32>()?)?;
    let gradients = sum.backward_with(&Tensor::ones(device, [])?.expand([len])?)?;
    Ok((vec![a.into(), b.into(), c.into()], gradients))
}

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
fn gradients_accumulate_in_f32_over_replays() {
    on(both_modes(), |device| {
        let (parameters, ones) = mixed(device, 5)?;
        let (half, frozen) = (parameters[2].downcast::<bf16>().unwrap(), parameters[1].downcast::<f16>().unwrap());
        let mut optimizer = Sgd::new(&parameters, SgdOptions::default().lr(1.0))?;
        let mut sums = GradientBuffer::new(&parameters)?;
        let batch = device.capture(|| sums.accumulate(&ones))?;
        frozen.freeze()?;
        let step = device.capture(|| optimizer.step(&sums.gradients()).and_then(|()| sums.zero()))?;
        // A sum in bf16 would stop at 256.
        for (batches, weight) in [(257, -256.0), (2, -258.0)] {
            (0..batches).try_for_each(|_| batch.replay())?;
            step.replay()?;
            assert_eq!([values(&parameters[0])?, values(&(&half).into())?], [[weight; 5]; 2]);
        }
        assert_eq!(frozen.to_vec()?, [f16::ONE; 5]);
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
fn clipping_matches_pytorch() {
    fn clips<T: Float>(device: &Device, tolerance: f64) -> Result<()> {
        let problem = Problem::<T>::new(device)?;
        let Problem { reference, weights, .. } = &problem;
        problem.feed(1)?;
        let joined =
            |all: &[Tensor<T>]| Tensor::concat(&all.iter().map(|x| x.reshape([-1])).collect::<Result<Vec<_>>>()?, 0);
        let mut gradients = joined(weights)?.backward_with(&joined(&problem.gradients)?)?;
        // The first call is above the norm, so it changes nothing.
        for max_norm in [1000.0, 3.0] {
            let norm = clip_grad_norm(&mut gradients, max_norm)?.item()?;
            assert_close("norm", &[norm.into()], &reference.floats("clip/norm"), 1e-6);
        }
        for (at, weight) in weights.iter().enumerate() {
            let got = values(&gradients.get(weight).unwrap().into())?;
            assert_close("gradient", &got, &reference.floats(&format!("clip/{at}")), tolerance);
        }
        Ok(())
    }
    // Clipping has a kernel for subgroups and one without.
    let baseline = devices().iter().filter(|device| device.info().tiers.len() == 1);
    on(baseline.chain(both_modes()), |device| {
        clips::<f32>(device, 1e-6)?;
        clips::<f16>(device, 1.0 / 2048.0)?;
        clips::<bf16>(device, 1.0 / 256.0)?;
        let norm = clip_grad_norm(&mut mixed(device, 30_000)?.1, 1.0)?.item()?;
        assert!((norm - 300.0).abs() < 1e-4, "{norm}");
        Ok(())
    });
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

#[test]
fn loss_scaling_keeps_a_gradient_that_f16_would_lose() -> Result<()> {
    let w = Tensor::<f16>::zeros(fast(), [1])?.requires_grad();
    let mut optimizer = Sgd::new([&w], SgdOptions::default().lr(2f64.powi(30)))?;
    let mut scaler = LossScaler::new(fast(), LossScalerOptions::default())?;
    let loss = || w.cast::<f32>()?.mul(2f64.powi(-30));
    optimizer.step(&loss()?.backward()?)?;
    assert_eq!(w.item()?, f16::ZERO);

    refused(scaler.update(), &["LossScaler", "must follow"]);
    let mut gradients = scaler.scale(&loss()?)?.backward()?;
    scaler.unscale(&mut gradients)?;
    refused(scaler.unscale(&mut gradients), &["LossScaler", "have been unscaled"]);
    assert_eq!(clip_grad_norm(&mut gradients, 1.0)?.item()?, 2f32.powi(-30));
    scaler.step(&mut optimizer, &mut gradients)?;
    scaler.update()?;
    assert_eq!((w.item()?, scaler.get_scale()?), (f16::NEG_ONE, 65536.0));
    Ok(())
}

#[test]
fn each_set_of_gradients_is_unscaled_once() -> Result<()> {
    let weights = [(); 2].map(|()| Tensor::<f32>::zeros(fast(), []).unwrap().requires_grad());
    let mut scaler = LossScaler::new(fast(), LossScalerOptions::default())?;
    for w in &weights {
        let mut optimizer = Sgd::new([w], SgdOptions::default().lr(1.0))?;
        scaler.step(&mut optimizer, &mut scaler.scale(&w.mul(3)?)?.backward()?)?;
        assert_eq!(w.item()?, -3.0);
    }
    scaler.update()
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
