//! A replay of fused programs gives the bits of eager execution.

use vulkern::{Device, Float, Mode, Result, Rng, Tensor, bf16, f16, no_grad};

use crate::common::{both_modes, is_software};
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
        values.push(match random.u8(..17) {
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
        let ((), profile) = device.profile(|| graph.replay())?;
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
