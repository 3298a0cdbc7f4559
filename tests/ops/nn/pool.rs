//! Pooling and resizing.

use vulkern::Interpolation::{Bilinear, BilinearCorners, Nearest};
use vulkern::Pool2dOptions;

use crate::harness::*;

fn padded(stride: [usize; 2]) -> Pool2dOptions {
    Pool2dOptions::default().stride(stride).padding([1, 1])
}

cases! {
    on both_modes(), rounded Once;
    max: |x| x.max_pool2d([3, 3], padded([2, 2]));
    max_dilated: |x| x.max_pool2d([2, 3], padded([3, 2]).dilation([2, 2]).ceil_mode(true));
    max_special: |x| x.max_pool2d([2, 2], Pool2dOptions::default());
    average: |x| x.avg_pool2d([3, 3], padded([3, 2]).ceil_mode(true));
    average_inside: |x| x.avg_pool2d([3, 3], padded([3, 2]).ceil_mode(true).count_include_pad(false));
    adaptive: |x| x.adaptive_avg_pool2d([3, 13]);
    global: |x| x.adaptive_avg_pool2d([1, 1]);
    nearest: |x| x.interpolate([17, 6], Nearest);
    bilinear: |x| x.interpolate([17, 3], Bilinear);
    corners: |x| x.interpolate([4, 19], BilinearCorners);
}

#[test]
fn corners_align_on_sides_of_one() {
    on(both_modes(), |device| {
        let resized = |row: &[f64], width| {
            tensor::<f32>(device, row, [1, 1, row.len()])?.interpolate([1, width], BilinearCorners)
        };
        expect_values(&resized(&[5.0], 3)?, &[5.0; 3])?;
        expect_values(&resized(&[2.0, 8.0], 1)?, &[2.0])
    });
}

#[test]
fn places_are_exact_where_their_products_pass_32_bits() {
    let (inputs, outputs) = (70_001, 100_003);
    let x = Array::from_fn(&[1, 1, inputs], |i| (i[2] % 2) as f64);
    let y = Array::from_fn(&[1, 1, outputs], |i| {
        let place = ((i[2] as f64 + 0.5) * inputs as f64 / outputs as f64 - 0.5).clamp(0.0, inputs as f64 - 1.0);
        1.0 - (place % 2.0 - 1.0).abs()
    });
    on([both_modes()[1]], |device| {
        let got = x.upload::<f32>(device, Layout::Contiguous)?.interpolate([1, outputs], Bilinear)?;
        expect("interpolate", &got, &y, Tolerance::Rounded)
    });
}

#[test]
fn an_empty_batch_stays_empty() -> Result<()> {
    assert_eq!(ones([0, 3, 4, 4]).max_pool2d([2, 2], Pool2dOptions::default())?.shape(), [0, 3, 2, 2]);
    Ok(())
}

#[test]
fn bad_arguments_are_refused() {
    let (x, plain) = (ones([1, 2, 4, 4]), Pool2dOptions::default());
    refused!(ones([4, 4]).max_pool2d([2, 2], plain), Shape, "max_pool2d");
    refused!(x.max_pool2d([5, 2], plain), Shape, "max_pool2d");
    refused!(x.max_pool2d([0, 2], plain), Argument, "max_pool2d");
    refused!(x.max_pool2d([2, 2], plain.padding([2, usize::MAX])), Argument, "max_pool2d");
    refused!(x.max_pool2d([2, 2], plain.dilation([1, usize::MAX])), Limit, "max_pool2d");
    refused!(x.avg_pool2d([2, 2], plain.dilation([2, 2])), Argument, "avg_pool2d");
    refused!(ones([2, 0, 4]).adaptive_avg_pool2d([1, 1]), Shape, "adaptive_avg_pool2d");
    refused!(x.interpolate([0, 3], Nearest), Argument, "interpolate");
    refused!(x.interpolate([1 << 20, 1 << 20], Nearest), Limit, "interpolate");
}

#[test]
fn lanes_that_take_several_quads_give_the_same() -> Result<()> {
    let options = crate::common::options(vulkern::Mode::Audit);
    let busy = Device::with_options(options.tuning(r#"{ "saturating_workgroups": 1 }"#))?;
    let x = Array::random(&mut fastrand::Rng::with_seed(4), &[3, 36, 12, 11]);
    for layout in [Layout::Contiguous, Layout::ChannelsLast] {
        let [got, expected] = [&busy, both_modes()[0]].map(|device| {
            let x = x.upload::<f32>(device, layout)?.requires_grad();
            let y = x.max_pool2d([3, 3], padded([2, 2]))?.interpolate([9, 7], Bilinear)?;
            Ok::<_, Error>([y.to_vec()?, y.backward_with(&y.detach())?.get(&x).unwrap().to_vec()?])
        });
        assert_eq!(got?, expected?);
    }
    Ok(())
}

#[test]
fn the_result_lies_as_the_input_and_has_the_same_values_either_way() {
    let x = Array::random(&mut fastrand::Rng::with_seed(3), &[3, 5, 6, 7]);
    type Op = fn(&Tensor<f32>) -> Result<Tensor<f32>>;
    let ops: [Op; 3] = [
        |x| x.max_pool2d([3, 2], padded([2, 1])),
        |x| x.avg_pool2d([2, 3], padded([1, 2])),
        |x| x.interpolate([11, 4], Bilinear),
    ];
    on(both_modes(), |device| {
        for op in ops {
            let with_gradient = |layout, memory_order: [isize; 4]| {
                let x = x.upload::<f32>(device, layout)?.requires_grad();
                let y = op(&x)?;
                assert!(y.permute(memory_order)?.is_contiguous(), "{layout:?}");
                Ok::<_, Error>([y.to_vec()?, y.backward_with(&y.detach())?.get(&x).unwrap().to_vec()?])
            };
            let first = with_gradient(Layout::Contiguous, [0, 1, 2, 3])?;
            assert_eq!(first, with_gradient(Layout::ChannelsLast, [0, 2, 3, 1])?);
        }
        Ok(())
    });
}
