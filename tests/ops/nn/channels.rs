//! Batch, group and channel normalisation.

use vulkern::BatchNormOptions;
use vulkern::nn::{BatchNorm, Module};

use crate::common::profiled;
use crate::harness::*;

fn options<'a, T: Float>() -> BatchNormOptions<'a, T> {
    BatchNormOptions::default()
}

cases! {
    on both_modes(), rounded Once;
    batch_norm: |x, weight, bias| x.batch_norm(options().weight(&weight).bias(&bias));
    batch_norm_plain: |x| x.batch_norm(options());
    batch_norm_eval: |x, weight, bias| {
        let mean = vector(x.device(), &[0.5, -1.0, 2.0])?;
        x.batch_norm(options().weight(&weight).bias(&bias).running([&mean, &mean.square()?]).training(false).eps(0.01))
    };
    group_norm: |x, weight, bias| x.group_norm(2, &weight, &bias, 1e-5);
    channel_norm: |x, weight, bias| x.channel_norm(&weight, &bias, 1e-5, true);
}

fn moments(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / values.len() as f64)
}

#[test]
fn many_strips_and_members_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(40);
    for (shape, groups) in [([1, 3, 140_001], 3), ([2, 262, 70], 2), ([0, 6, 5], 2), ([2, 6, 0], 1)] {
        let x = Array::from_fn(&shape, |i| (i[1] % 3) as f64 + i[2] as f64 / 65_536.0 + f64::from(rng.i8(..)) / 64.0);
        let y = x.values.chunks((shape[1] / groups * shape[2]).max(1)).flat_map(|group| {
            let (mean, variance) = moments(group);
            group.iter().map(move |x| (x - mean) / (variance + 1e-5).sqrt())
        });
        let y = Array::new(&shape, y);
        on(both_modes(), |device| {
            let input = x.upload::<f32>(device, Layout::Contiguous)?.requires_grad();
            let got = input.group_norm(groups, None, None, 1e-5)?;
            expect("group_norm", &got, &y, Tolerance::Rounded)?;
            // The results of a group add up to 0 whatever its input is.
            let dx = gradient(&got, &Tensor::ones(device, shape)?, &input)?;
            assert!(dx.to_vec()?.iter().all(|dx| dx.abs() < 1e-5));
            Ok(())
        });
    }
}

#[test]
fn a_large_mean_does_not_swamp_the_variance() {
    on(both_modes(), |device| {
        let x = tensor::<f32>(device, &[50_000.0, 50_001.0, 50_002.0, 50_003.0], [4, 1])?;
        expect_values(&x.batch_norm(options())?, &[-1.34164, -0.44721, 0.44721, 1.34164])
    });
}

#[test]
fn the_layer_keeps_running_statistics_through_replays() {
    on(both_modes(), |device| {
        let (layer, x) = (BatchNorm::<f32>::new(device, 1)?, tensor(device, &[1.0, 2.0, 3.0, 6.0], [2, 1, 2])?);
        let names: Vec<_> = layer.named_buffers().into_iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["running_mean", "running_var", "num_batches_tracked"]);
        layer.forward(&x)?;
        device.capture(|| layer.forward(&x))?.replay()?;
        layer.eval();
        // The mean is 3 and the unbiased variance 14 / 3. Two steps keep 0.81 of the start.
        let (mean, variance): (f64, f64) = (0.19 * 3.0, 0.81 + 0.19 * 14.0 / 3.0);
        expect_values(&layer.forward(&x)?, &[1.0, 2.0, 3.0, 6.0].map(|x| (x - mean) / (variance + 1e-5).sqrt()))?;
        expect_values(&layer.running_mean, &[mean])?;
        expect_values(&layer.running_var, &[variance])?;
        expect_values(&layer.num_batches_tracked, &[2.0])
    });
}

#[test]
fn the_layers_bookkeeping_is_one_dispatch_that_a_bad_batch_skips() {
    on(&crate::common::own_devices(), |device| {
        let (layer, table) = (BatchNorm::<vulkern::bf16>::new(device, 1)?, tensor(device, &[1.0, 5.0], [2, 1])?);
        let batch = |rows: [i32; 2]| table.index_select(0, &Tensor::from_slice(device, &rows, [2])?);
        let (x, dy) = (batch([0, 1])?, table.clone());
        let (_, profile) = profiled(device, || layer.forward(&x)?.backward_with(&dy))?;
        assert!(profile.spans().iter().all(|span| !["fill", "cast", "binary"].contains(&span.kernel)), "{profile}");
        assert!(layer.forward(&batch([0, 2])?)?.to_vec().is_err());
        layer.forward(&table.narrow(0, 0, 0)?)?;
        expect_values(&layer.running_mean, &[0.3])?;
        expect_values(&layer.num_batches_tracked, &[2.0])
    });
}

#[test]
fn results_and_gradients_are_channels_last() -> Result<()> {
    let x = ones([2, 3, 5, 4]).permute([0, 3, 1, 2])?.requires_grad();
    let y = x.batch_norm(options())?;
    assert_eq!((y.strides(), gradient(&y, &y.detach(), &x)?.strides()), (x.strides(), x.strides()));
    Ok(())
}

#[test]
fn bad_arguments_are_refused() {
    let x = ones([2, 4, 3]);
    refused!(ones([4]).batch_norm(options()), Shape, "batch_norm");
    refused!(ones([1, 4]).batch_norm(options()), Shape, "batch_norm");
    refused!(x.batch_norm(options().training(false)), Argument, "batch_norm");
    refused!(x.batch_norm(options().momentum(f32::NAN)), Argument, "batch_norm");
    refused!(x.batch_norm(options().weight(&ones([3]))), Shape, "batch_norm");
    refused!(x.batch_norm(options().running([&ones([4]), &ones([5])])), Shape, "batch_norm");
    refused!(x.batch_norm(options().running([&ones([4]), &elsewhere([4])])), WrongDevice, "batch_norm");
    refused!(x.group_norm(3, None, None, 1e-5), Argument, "group_norm");
    refused!(x.group_norm(0, None, None, 1e-5), Argument, "group_norm");
    refused!(x.channel_norm(None, None, -1.0, false), Argument, "channel_norm");
}
