//! What happens to gradients before a step: sums, clipping and loss scaling.

use vulkern::optim::{GradientBuffer, LossScaler, LossScalerOptions, Sgd, SgdOptions, clip_grad_norm};
use vulkern::{Device, Float, Result, Tensor, bf16, f16};

use super::fixture::Problem;
use super::mixed;
use crate::common::{both_modes, devices, on};
use crate::reference::{assert_close, values};
use crate::{fast, refused};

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
