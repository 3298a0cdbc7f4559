//! Convolutions.

use vulkern::nn::{Conv2d, Module};
use vulkern::{ConvOptions, DType, Rng};

use crate::common;
use crate::harness::*;

cases! {
    on devices(), rounded Once;
    padded: |x, weight, bias| x.conv2d(&weight, &bias, plain().padding(1));
    every_setting: |x, weight, bias| {
        x.conv2d(&weight, &bias, plain().stride([2, 3]).padding([3, 1]).dilation([3, 2]).groups(2))
    };
    unbatched: |x, weight, bias| x.conv2d(&weight, &bias, plain().stride(2));
    sequence: |x, weight, bias| x.conv1d(&weight, &bias, plain().stride(2).padding(2));
    transposed: |x, weight, bias| {
        x.conv_transpose2d(&weight, &bias, plain().stride([2, 3]).padding([1, 0]).output_padding([1, 2]).groups(2))
    };
    transposed_sequence: |x, weight, bias| x.conv_transpose1d(&weight, &bias, plain().dilation(3).output_padding(2));
}

// The gradient of a channel with several filters is a sum of stored ones.
cases! {
    on both_modes(), rounded InGradient;
    depthwise: |x, weight, bias| x.conv2d(&weight, &bias, plain().padding(1).groups(8));
    depthwise_strided: |x, weight, bias| x.conv2d(&weight, &bias, plain().stride(2).dilation([1, 2]).groups(5));
    depthwise_transposed: |x, weight, bias| x.conv_transpose1d(&weight, &bias, plain().stride(3).padding(1).groups(4));
    depthwise_multiplied: |x, weight, bias| x.conv1d(&weight, &bias, plain().padding(3).groups(4));
}

fn plain() -> ConvOptions {
    ConvOptions::default()
}

#[derive(Debug, Clone, Copy)]
struct Problem {
    batch: usize,
    groups: usize,
    channels: usize,
    filters: usize,
    /// Along each axis: the size, the taps, the stride, the padding and the dilation.
    axes: [[usize; 5]; 2],
}

/// Checks the result and both gradients against one loop over all products. The sums are exact in `f32`.
fn check(problem: Problem, runs: Vec<Run>) {
    let Problem { batch, groups, channels, filters, axes } = problem;
    let [size, taps, stride, padding, dilation] = std::array::from_fn(|setting| axes.map(|axis| axis[setting]));
    let result = [0, 1].map(|i| (size[i] + 2 * padding[i] - (taps[i] - 1) * dilation[i] - 1) / stride[i] + 1);
    let mut rng = fastrand::Rng::with_seed(5);
    let inputs =
        [(batch, groups * channels, size), (groups * filters, channels, taps), (batch, groups * filters, result)];
    let [x, weight, dy] =
        inputs.map(|(outer, inner, [rows, columns])| Array::random(&mut rng, &[outer, inner, rows, columns]));
    let [mut dx, mut dweight, mut y] = [&x, &weight, &dy].map(|like| like.map(|_| 0.0));
    Array::from_fn(&[batch, groups * filters, result[0], result[1], taps[0], taps[1]], |i| {
        let at =
            [0, 1].map(|axis| (i[2 + axis] * stride[axis] + i[4 + axis] * dilation[axis]).wrapping_sub(padding[axis]));
        let to = y.position(&i[..4]);
        if at[0] >= size[0] || at[1] >= size[1] {
            return 0.0;
        }
        let from = x.position(&[i[0], i[1] / filters * channels, at[0], at[1]]);
        let tap = weight.position(&[i[1], 0, i[4], i[5]]);
        for channel in 0..channels {
            let (from, tap) = (from + channel * size[0] * size[1], tap + channel * taps[0] * taps[1]);
            y.values[to] += x.values[from] * weight.values[tap];
            dx.values[from] += dy.values[to] * weight.values[tap];
            dweight.values[tap] += dy.values[to] * x.values[from];
        }
        0.0
    });
    let options = plain().stride(stride).padding(padding).dilation(dilation).groups(groups);
    on_runs(runs, |run| {
        with_float!(run.dtype, T => {
            let (x, weight) = (run.upload::<T>(&x)?.requires_grad(), run.upload(&weight)?.requires_grad());
            let got = x.conv2d(&weight, None, options)?;
            let gradients = got.backward_with(&run.upload(&dy)?)?;
            let of = |input| gradients.get(input).unwrap();
            for (name, got, expected) in [("y", got, &y), ("dx", of(&x), &dx), ("dweight", of(&weight), &dweight)] {
                expect(&format!("{name} of {problem:?}"), &got, expected, Tolerance::Exact)?;
            }
        });
        Ok(())
    });
}

/// An axis of a [`Problem`] that is `slack` longer than one window needs.
fn axis_with_room(slack: usize, [taps, stride, padding, dilation]: [usize; 4]) -> [usize; 5] {
    let least = ((taps - 1) * dilation + 1).saturating_sub(2 * padding).max(1);
    [least + slack, taps, stride, padding, dilation]
}

/// One type on the baseline, and one that reaches the matrices.
fn quick_runs(layout: Layout) -> Vec<Run<'static>> {
    [DType::F32, DType::F16].map(|dtype| Run { device: both_modes()[0], dtype, layout }).into()
}

#[test]
fn awkward_settings_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(6);
    for turn in 0..40 {
        let axes = [(); 2].map(|()| {
            let [taps, stride, dilation, padding] = [rng.usize(1..5), rng.usize(1..5), rng.usize(1..4), rng.usize(..4)];
            axis_with_room(rng.usize(..7), [taps, stride, padding, dilation])
        });
        let [channels, filters] = [(); 2].map(|()| if turn % 4 == 0 { 1 } else { [2, 3, 8, 13][rng.usize(..4)] });
        let problem = Problem { batch: rng.usize(..4), groups: rng.usize(1..4), channels, filters, axes };
        check(problem, quick_runs(Layout::ALL[turn / 4 % 4]));
    }
}

#[test]
fn several_tiles_and_stretches_match_a_loop() {
    for (batch, channels, filters, size) in [(2, 40, 72, 9), (1, 520, 8, 3), (3, 8, 8, 41)] {
        let problem = Problem { batch, groups: 1, channels, filters, axes: [[size, 3, 1, 1, 1]; 2] };
        check(problem, quick_runs(Layout::Contiguous));
    }
}

#[test]
fn pointwise_layers_match_a_loop() {
    for (channels, filters, size) in [(3, 40, 9), (72, 5, 6), (24, 16, 1)] {
        let problem = Problem { batch: 2, groups: 1, channels, filters, axes: [[size, 1, 1, 0, 2]; 2] };
        check(problem, quick_runs(Layout::Offset));
    }
}

#[test]
fn large_layers_match_a_loop() {
    if !common::takes_large_tiles() {
        return;
    }
    for (groups, channels, filters, axis) in
        [(1, 128, 128, [35, 2, 1, 0, 1]), (1, 24, 56, [93, 3, 2, 1, 1]), (12, 1, 1, [37, 7, 1, 3, 1])]
    {
        let problem = Problem { batch: 14, groups, channels, filters, axes: [axis; 2] };
        check(problem, Run::all(devices(), &[Layout::Contiguous]));
    }
}

#[test]
fn channels_last_memory_passes_through_a_block() -> Result<()> {
    let rng = &Rng::new(both_modes()[0], 1)?;
    let layer = Conv2d::<f32>::new(rng, 8, 8, 3, plain().padding(1))?;
    let x = rng.normal([2, 5, 6, 8], 0.0, 1.0)?.permute([0, 3, 1, 2])?;
    assert_eq!(layer.forward(&x)?.relu()?.add(&x)?.strides(), x.strides());
    Ok(())
}

#[test]
fn the_layer_starts_as_in_pytorch() -> Result<()> {
    let rng = &Rng::new(both_modes()[0], 1)?;
    let layer = Conv2d::<f32>::new(rng, 12, 64, [3, 2], plain().groups(2))?;
    let names: Vec<_> = layer.named_parameters().into_iter().map(|(name, p)| (name, p.shape().to_vec())).collect();
    assert_eq!(names, [("weight".into(), vec![64, 6, 3, 2]), ("bias".into(), vec![64])]);
    for parameter in [layer.weight, layer.bias.unwrap()] {
        let largest = parameter.to_vec()?.into_iter().fold(0.0, |most, x| x.abs().max(most));
        assert!((0.9..=1.0).contains(&(6.0 * largest)), "{largest}");
    }
    refused!(Conv2d::<f32>::without_bias(rng, 3, 4, 1, plain().groups(2)), Argument, "Conv2d");
    Ok(())
}

#[test]
fn bad_arguments_are_refused() {
    let (x, weight) = (ones([1, 4, 5, 5]), ones([6, 4, 3, 3]));
    let invalid = [plain().stride(0), plain().dilation([1, 0]), plain().groups(0), plain().padding(usize::MAX)];
    for options in invalid.into_iter().chain([plain().output_padding(1)]) {
        refused!(x.conv2d(&weight, None, options), Argument, "conv2d");
    }
    for options in [plain().groups(2), plain().groups(4), plain().dilation(3)] {
        refused!(x.conv2d(&weight, None, options), Shape, "conv2d");
    }
    for weight in [ones([6, 4, 3]), ones([6, 3, 3, 3]), ones([6, 4, 0, 3])] {
        refused!(x.conv2d(&weight, None, plain()), Shape, "conv2d");
    }
    refused!(ones([5]).conv2d(&weight, None, plain()), Shape, "conv2d");
    refused!(x.conv2d(&weight, &ones([4]), plain()), Shape, "conv2d");
    refused!(x.conv2d(&elsewhere([6, 4, 3, 3]), None, plain()), WrongDevice, "conv2d");
    refused!(x.conv2d(&weight, None, plain().padding(1 << 20)), Limit, "conv2d");
    refused!(ones([4, 5]).conv1d(&ones([6, 4, 3]), None, plain().stride([1, 2])), Argument, "conv1d");
    refused!(ones([6, 2, 2]).conv_transpose2d(&weight, None, plain().padding(2)), Shape, "conv_transpose2d");
    refused!(ones([6, 9, 9]).conv_transpose2d(&weight, None, plain().stride(1 << 29)), Limit, "conv_transpose2d");
}

#[test]
fn forced_tiles_match_a_loop() {
    for forced in forced_gemm_tiles() {
        let problem = Problem { batch: 2, groups: 1, channels: 8, filters: 16, axes: [[9, 3, 1, 1, 1]; 2] };
        check(problem, vec![forced.run()]);
    }
}

#[test]
fn narrow_groups_match_a_loop() {
    let problem = |channels, filters| Problem {
        batch: 2,
        groups: 3,
        channels,
        filters,
        axes: [[5, 3, 1, 1, 1], [19, 2, 2, 1, 2]],
    };
    check(problem(4, 4), Run::all(both_modes(), &[Layout::Contiguous]));
    check(problem(6, 3), quick_runs(Layout::Offset));
    // The weight's gradient takes these groups six at a time.
    let axes = [[5, 3, 1, 1, 1], [9, 2, 1, 1, 2]];
    check(Problem { batch: 2, groups: 12, channels: 3, filters: 4, axes }, quick_runs(Layout::Contiguous));
    check(Problem { batch: 1, groups: 4, channels: 8, filters: 2, axes }, quick_runs(Layout::Offset));
}

#[test]
fn every_phase_gets_the_bias_in_a_replay_too() -> Result<()> {
    let (device, mut rng) = (both_modes()[0], fastrand::Rng::with_seed(8));
    let mut random = |shape: &[usize]| Array::random(&mut rng, shape).upload::<f32>(device, Layout::Contiguous);
    // One row of taps leaves every other row of pixels with the bias alone.
    let (x, weight, bias) = (random(&[2, 8, 3, 4])?, random(&[8, 4, 1, 3])?, random(&[8])?);
    let options = plain().stride(2).groups(2);
    let graph = device.capture(|| x.conv_transpose2d(&weight, &bias, options))?;
    graph.replay()?;
    let expected = x.conv_transpose2d(&weight, None, options)?.add(bias.reshape([8, 1, 1])?)?;
    assert_eq!(graph.output().to_vec()?, expected.to_vec()?);
    Ok(())
}

#[test]
fn the_phases_of_strided_narrow_groups_match_a_loop() {
    // Phases with no tap, with fewer pixels than others or none, and with padding past the window's reach.
    let mut rng = fastrand::Rng::with_seed(7);
    for turn in 0..60 {
        let strides = [[2, 2], [1, 2], [3, 1], [1, 4], [1, 1]][turn % 5];
        let axes = strides.map(|stride| {
            let [taps, dilation, padding] = [rng.usize(1..6), rng.usize(1..4), rng.usize(..5)];
            axis_with_room(rng.usize(..6), [taps, stride, padding, dilation])
        });
        let problem = Problem { batch: 2, groups: 2, channels: 4, filters: [4, 8][turn % 2], axes };
        check(problem, vec![Run { device: both_modes()[0], dtype: DType::F32, layout: Layout::Contiguous }]);
    }
}

#[test]
fn few_outputs_match_a_loop() {
    // Few filters make the forward pass one to few outputs, and few channels the input's gradient.
    let mut rng = fastrand::Rng::with_seed(9);
    for turn in 0..24 {
        let axes = [1, 2].map(|least_taps| {
            let [taps, stride, dilation, padding] =
                [rng.usize(least_taps..7), rng.usize(1..3), rng.usize(1..3), rng.usize(..5)];
            axis_with_room(rng.usize(..9), [taps, stride, padding, dilation])
        });
        let [few, many] = [[1, 3, 7][turn % 3], [64, 200][turn / 12]];
        let (channels, filters) = if turn % 2 == 0 { (many, few) } else { (few, many) };
        // Several groups of one channel would be depthwise.
        let problem = Problem { batch: 2, groups: rng.usize(1..=few.min(2)), channels, filters, axes };
        check(
            problem,
            if turn < 2 { Run::all(both_modes(), &[Layout::Contiguous]) } else { quick_runs(Layout::Offset) },
        );
    }
}

#[test]
fn few_outputs_match_a_loop_in_every_type_and_mode() {
    // A random problem may be one that the GEMM takes as it is. These are not, even in halves.
    for (channels, filters) in [(64, 3), (3, 64)] {
        let problem = Problem { batch: 2, groups: 1, channels, filters, axes: [[7, 3, 1, 1, 1]; 2] };
        check(problem, Run::all(both_modes(), &[Layout::Contiguous]));
    }
}

#[test]
fn few_outputs_get_the_bias_and_keep_a_nan_to_its_windows() -> Result<()> {
    let device = both_modes()[0];
    let x = Array::from_fn(&[1, 32, 1, 9], |i| if i[3] == 4 { f64::NAN } else { 1.0 })
        .upload(device, Layout::Contiguous)?;
    let (weight, bias) = (Tensor::<f32>::ones(device, [1, 32, 1, 3])?, Tensor::ones(device, [1])?);
    let y = x.conv2d(&weight, &bias, plain())?.to_vec()?;
    let finite: Vec<_> = y.into_iter().map(|y| y.is_finite().then_some(y)).collect();
    assert_eq!(finite, [Some(97.0), Some(97.0), None, None, None, Some(97.0), Some(97.0)]);
    Ok(())
}
