//! Losses between elements and their targets.

use vulkern::{LossOptions, Reduction};

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    mse: |x, target| x.mse_loss(&target, Reduction::Mean);
    mse_masked: |x, target, mask: bool| x.mse_loss(&target, LossOptions::default().mask(&mask));
    l1: |x, target| x.l1_loss(&target, Reduction::Sum);
    smooth_l1: |x, target| x.smooth_l1_loss(&target, 1.5, Reduction::None);
    binary: |x, target| x.binary_cross_entropy(&target, LossOptions::default().weight(&weights(x.device())?));
    logits: |x, target| x.binary_cross_entropy_with_logits(&target, None, Reduction::None);
    positive_weight: |x, target| x.binary_cross_entropy_with_logits(&target, &weights(x.device())?, Reduction::Mean);
    divergence: |x, target| x.kl_div(&target, false, Reduction::Sum);
    batch_mean: |x, target| x.kl_div(&target, false, Reduction::BatchMean);
    log_divergence: |x, target| x.kl_div(&target, true, Reduction::None);
}

fn weights(device: &Device) -> Result<Tensor<f32>> {
    Tensor::arange(device, 0.0, 3.0, 0.25)
}

#[test]
fn certainties_stay_finite() {
    on(both_modes(), |device| {
        let (x, target) = (vector::<f32>(device, &[0.0, 1.0, 0.0, 1.0])?, vector(device, &[1.0, 1.0, 0.0, 0.0])?);
        expect_values(&x.binary_cross_entropy(&target, Reduction::None)?, &[100.0, 0.0, 0.0, 100.0])?;
        expect_values(&target.log()?.kl_div(&target, false, Reduction::None)?, &[0.0; 4])
    });
}

#[test]
fn what_a_mask_drops_has_no_loss_and_no_gradient() {
    on(both_modes(), |device| {
        let target = vector::<f32>(device, &[1.0, f64::NAN])?;
        for (mask, loss, dx) in [([1.0, 0.0], 4.0, [4.0, 0.0]), ([0.0, 0.0], f64::NAN, [0.0, 0.0])] {
            let x = vector::<f32>(device, &[3.0, 3.0])?.requires_grad();
            let mean = x.mse_loss(&target, LossOptions::default().mask(&vector(device, &mask)?))?;
            expect_values(&mean, &[loss])?;
            expect_values(&mean.backward()?.get(&x).unwrap(), &dx)?;
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_refused() {
    let x = ones([2, 3]);
    refused!(x.mse_loss(&ones([3]), Reduction::Mean), Shape, "mse_loss");
    refused!(x.l1_loss(&elsewhere([2, 3]), Reduction::Mean), WrongDevice, "l1_loss");
    refused!(x.smooth_l1_loss(&x, -1.0, Reduction::Mean), Argument, "smooth_l1_loss");
    refused!(x.kl_div(&x, false, LossOptions::default().weight(&ones([2]))), Shape, "kl_div");
    refused!(
        x.binary_cross_entropy_with_logits(&x, &ones([2]), Reduction::Sum),
        Shape,
        "binary_cross_entropy_with_logits"
    );
}
