//! A replay of fused programs gives the bits of eager execution.

use vulkern::{ConvOptions, DType, Device, DeviceOptions, Float, Mode, Result, Rng, Tensor, Tier, bf16, f16, no_grad};

use crate::common::{both_modes, is_brief, is_software, profiled, takes_large_tiles};
use crate::{open, vector};

const SHAPE: [usize; 3] = [3, 4, 8];

fn inputs<T: Float>(device: &Device, random: &mut fastrand::Rng) -> Result<Vec<Tensor<T>>> {
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 1e-6, 6e4];
    let mut make = |shape: [usize; 3]| {
        let number = |_| if random.u8(..16) == 0 { special[random.usize(..7)] } else { 6.0 * random.f32() - 3.0 };
        let values: Vec<_> = (0..shape.iter().product()).map(number).collect();
        Ok::<_, vulkern::Error>(Tensor::from_slice(device, &values, shape)?.cast::<T>()?.requires_grad())
    };
    Ok(vec![make(SHAPE)?, make(SHAPE)?, make([1, 1, 8])?, make([3, 4, 1])?, make([8, 4, 3])?, make([3, 4, 17])?])
}

/// Some values of a random program, and its gradients. It also overwrites `state` along the way.
fn program<T: Float>(seed: u64, inputs: &[Tensor<T>], state: &Tensor<T>, rng: &Rng) -> Result<Vec<Tensor<T>>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut values = inputs[..4].to_vec();
    values.extend([inputs[4].transpose(0, 2)?, inputs[5].slice(2, 1.., 2)?, state.neg()?]);
    for _ in 0..random.usize(4..16) {
        let recent = values.len() - 1 - random.usize(..3);
        let (a, b) = (&values[recent], &values[random.usize(..values.len())]);
        values.push(match random.u8(..21) {
            0 | 1 => a.add(b)?,
            2 => a.sub(a)?,
            3 | 4 => a.mul(b)?,
            5 => a.div(b)?,
            6 => a.mul(0.3)?.add(1.1)?,
            7 => a.tanh()?,
            8 => a.gelu()?,
            9 => a.exp()?.log1p()?,
            10 => a.maximum(b)?.sqrt()?,
            11 => a.cast::<f32>()?.square()?.cast::<bf16>()?.cast()?,
            12 => no_grad(|| a.lt(b))?.where_cond(a, 2.0)?,
            13 => a.dropout(0.25, rng)?,
            14 => a.flip(0)?.silu()?,
            15 => a.add(Tensor::full(a.device(), SHAPE, T::default())?)?.sum_keepdim(2)?,
            16 | 17 => a.expand(SHAPE)?.linear(&inputs[1].narrow(0, 0, 2)?.reshape([8, 8])?, None)?,
            18 => a.layer_norm(None, None, 1e-5)?,
            19 => a.mean_keepdim(1)?,
            _ => no_grad(|| state.copy_from(&state.add(a)?)).and_then(|()| state.add(1.0))?,
        });
    }
    let y = values[values.len() - 1].add(&values[values.len() - 2])?.add(&inputs[0])?;
    let gradients = y.backward_with(&inputs[1].detach())?;
    let held = [y, values.swap_remove(random.usize(7..values.len())), state.clone()];
    Ok(held.into_iter().chain(inputs.iter().filter_map(|input| gradients.get(input))).collect())
}

/// All NaNs count as one.
fn bits<T: Float>(tensors: &[Tensor<T>]) -> Result<Vec<Vec<u32>>> {
    let bits = |value: f32| if value.is_nan() { u32::MAX } else { value.to_bits() };
    tensors.iter().map(|x| Ok(x.detach().cast::<f32>()?.to_vec()?.into_iter().map(bits).collect())).collect()
}

fn check<T: Float>(device: &Device, seed: u64) -> Result<()> {
    let inputs = inputs::<T>(device, &mut fastrand::Rng::with_seed(seed))?;
    let (state, rng) = (Tensor::ones(device, SHAPE)?, Rng::new(device, seed)?);
    let expected = bits(&program(seed, &inputs, &state, &rng)?)?;
    let (state, rng) = (Tensor::ones(device, SHAPE)?, Rng::new(device, seed)?);
    let graph = device.capture(|| program(seed, &inputs, &state, &rng))?;
    graph.replay()?;
    assert_eq!(bits(graph.output())?, expected, "seed {seed}, {}, {:?}", T::DTYPE, device.mode());
    Ok(())
}

fn check_seeds<T: Float>(first: u64) -> Result<()> {
    (first..first + if is_software() { 4 } else { 24 })
        .try_for_each(|seed| check::<T>(both_modes()[usize::from(seed % 4 > 0)], seed))
}

#[test]
fn random_programs_in_f32() -> Result<()> {
    check_seeds::<f32>(0)
}

#[test]
fn random_programs_in_f16() -> Result<()> {
    check_seeds::<f16>(100)
}

#[test]
fn random_programs_in_bf16() -> Result<()> {
    check_seeds::<bf16>(200)
}

#[test]
fn a_chain_is_one_dispatch_under_its_ops_names_unless_fusion_is_off() -> Result<()> {
    for (fuses, expected) in [(true, &["mul+add+sqrt"][..]), (false, &["mul", "add", "sqrt"])] {
        let device = open(|options| options.fusion(fuses))?;
        let x = vector(&device, &[1.0f32, 5.0])?;
        let graph = device.capture(|| x.mul(3.0)?.add(1.0)?.sqrt())?;
        let ((), profile) = profiled(&device, || graph.replay())?;
        let ops: Vec<_> = profile.spans().iter().map(|span| span.op).filter(|op| *op != "faults").collect();
        assert_eq!(ops, expected);
        assert_eq!(graph.output().to_vec()?, [2.0, 4.0]);
    }
    Ok(())
}

#[test]
fn every_tensor_that_is_held_is_written_however_many() -> Result<()> {
    let device = open(|options| options.mode(Mode::Audit))?;
    let x = vector(&device, &[0.0f32])?;
    let sums =
        || std::iter::successors(Some(x.add(1.0)), |y| Some(y.clone().and_then(|y| y.add(1.0)))).take(50).collect();
    let graph = device.capture::<Vec<_>>(sums)?;
    graph.replay()?;
    graph.output().iter().zip(1u8..).try_for_each(|(y, count)| y.item().map(|y| assert_eq!(y, f32::from(count))))
}

#[test]
fn a_new_batch_size_compiles_nothing() -> Result<()> {
    let device = open(|options| options)?;
    let gain = Tensor::<f32>::ones(&device, [8])?;
    let pipelines = |batch: usize| {
        let x = Tensor::<f32>::ones(&device, [batch, 8])?;
        device.capture(|| x.mul(&gain)?.add(batch as f32)?.tanh()).map(|_| device.statistics().pipelines)
    };
    assert_eq!(pipelines(3)?, pipelines(70)?);
    Ok(())
}

/// The ops that a replay runs, after checking that it gives the bits of eager execution.
fn replayed_ops<T: Float>(device: &Device, body: impl Fn() -> Result<Vec<Tensor<T>>>) -> Result<Vec<&'static str>> {
    let expected = bits(&body()?)?;
    let graph = device.capture(&body)?;
    let ((), profile) = profiled(device, || graph.replay())?;
    assert_eq!(bits(graph.output())?, expected, "{} on {device:?}", T::DTYPE);
    let is_work = |span: &&vulkern::Span| {
        !["faults", "fill"].contains(&span.op) && !["audit_sweep", "fill", ""].contains(&span.kernel)
    };
    Ok(profile.spans().iter().filter(is_work).map(|span| span.op).collect())
}

fn check_hosts<T: Float>() -> Result<()> {
    for mode in [Mode::Audit, Mode::Fast] {
        // Without its matrices, a device has other products of halves.
        for off in [None, Some(Tier::CooperativeMatrix), Some(Tier::HalfDot)] {
            // Compiling is slow on a software device, so a brief run there takes each kernel in one mode.
            let is_usual = (mode == Mode::Audit) == (T::DTYPE == DType::F16) && (off.is_none() || mode == Mode::Audit);
            if is_software() && is_brief() && !is_usual {
                continue;
            }
            let tiers = [Tier::CooperativeMatrix, Tier::HalfDot]
                .into_iter()
                .take(off.map_or(0, |off| 1 + usize::from(off == Tier::HalfDot)));
            let hosting = |options: DeviceOptions| options.mode(mode).tuning(r#"{ "unfused_kernels": [] }"#);
            let device = open(|options| tiers.clone().fold(hosting(options), DeviceOptions::disable))?;
            let rng = Rng::new(&device, 1)?;
            let normal = |shape: &[usize]| rng.normal::<T>(shape, 0.0, 1.0);
            let (x, weight, gain) = (normal(&[40, 24])?, normal(&[40, 24])?, normal(&[40])?);
            let (image, filters) =
                (normal(&[1, 5, 5, 8])?.permute([0, 3, 1, 2])?, normal(&[16, 3, 3, 8])?.permute([0, 3, 1, 2])?);
            let has = |op: &str, body: &dyn Fn() -> Result<Tensor<T>>| {
                let ops = replayed_ops(&device, || Ok(vec![body()?]))?;
                assert!(ops.contains(&op), "no {op} in {ops:?}, {} on {device:?}", T::DTYPE);
                Result::<()>::Ok(())
            };
            has("linear+gelu+mul", &|| x.linear(&weight, &gain)?.gelu()?.mul(&gain))?;
            has("conv2d+relu", &|| image.conv2d(&filters, None, ConvOptions::default())?.relu())?;
            if off.is_some() || !device.info().has(Tier::Subgroup) {
                continue;
            }
            let long = normal(&[24, 4096])?;
            has("linear+tanh", &|| long.linear(&long, None)?.tanh())?;
            has("layer_norm+mul+add", &|| x.layer_norm(None, None, 1e-5)?.mul(&weight)?.add(&x))?;
            has("group_norm+silu", &|| image.group_norm(2, None, None, 1e-5)?.silu())?;
            has("mul+square+sum", &|| x.mul(&weight)?.square()?.sum(0))?;
            has("sub+max", &|| long.sub(&long.narrow(0, 0, 1)?)?.max(1))?;
            let parts = replayed_ops(&device, || {
                let mut sums = (0..3).map(|row| long.narrow(0, row, 1)?.sum(..)).collect::<Result<Vec<_>>>()?;
                sums.push((0..4).try_fold(x.clone(), |x, _| x.flip(0))?);
                Ok(sums)
            })?;
            assert_eq!(parts.iter().filter(|op| **op == "sum").count(), 1, "{parts:?}");
        }
    }
    Ok(())
}

#[test]
fn programs_join_their_neighbours_in_f32() -> Result<()> {
    check_hosts::<f32>()
}

#[test]
fn programs_join_their_neighbours_in_f16() -> Result<()> {
    check_hosts::<f16>()
}

#[test]
fn programs_join_their_neighbours_in_bf16() -> Result<()> {
    check_hosts::<bf16>()
}

#[test]
fn a_large_product_has_an_epilogue_too() -> Result<()> {
    fn check<T: Float>(mode: Mode) -> Result<()> {
        let staged = r#"{ "unfused_kernels": [], "gemm": { "direct": null } }"#;
        let device = open(|options| options.mode(mode).tuning(staged))?;
        let x = Rng::new(&device, 1)?.normal::<T>([2040, 256], 0.0, 1.0)?;
        let residual = x.linear(&x, None)?;
        let ops = replayed_ops(&device, || Ok(vec![x.linear(&x, None)?.gelu()?.add(&residual)?]))?;
        assert_eq!(ops, ["linear+gelu+add"]);
        Ok(())
    }
    [Mode::Audit, Mode::Fast]
        .into_iter()
        .filter(|_| takes_large_tiles())
        .try_for_each(|mode| check::<f16>(mode).and(check::<bf16>(mode)))
}
