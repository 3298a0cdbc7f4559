//! Layers of one and three axes, resampling, bags and CTC.

use vulkern::{
    BagMode, Conv3dOptions, ConvOptions, CtcOptions, GradcheckOptions, GridMode, GridPadding, GridSampleOptions,
    Interpolation, Pool1dOptions, Pool3dOptions, RoiAlignOptions, UnfoldOptions, gradcheck,
};

use crate::harness::*;

fn sampling(mode: GridMode, padding: GridPadding, align_corners: bool) -> GridSampleOptions {
    GridSampleOptions::default().mode(mode).padding(padding).align_corners(align_corners)
}

fn boxes(x: &Tensor<f32>) -> Result<Tensor<f32>> {
    let boxes = [[1.0, 0.5, 1.0, 9.0, 7.5], [0.0, -4.0, 3.0, 15.0, 13.0], [1.0, 4.0, 4.0, 4.5, 5.0]];
    Tensor::from_slice(x.device(), boxes.as_flattened(), [3, 5])
}

higher_cases! {
    hardswish: |x| x.hardswish();
    hardsigmoid: |x| x.hardsigmoid();
    log_sigmoid: |x| x.log_sigmoid();
    prelu: |x, w| x.prelu(&w);
    instance_norm: |x, w, b| x.instance_norm(&w, &b, 1e-5)?.add(&x);
    cosine_similarity: |x, y| x.cosine_similarity(&y, 1, 1e-8);
    conv3d: |x, w, b| x.conv3d(&w, &b, Conv3dOptions::default().stride([2, 1, 2]).padding([1, 0, 1]).dilation([2, 1, 1]).groups(2));
    conv3d_same: |x, w| x.conv3d(&w, None, Conv3dOptions::default().same_padding(true));
    conv1d_uneven: |x, w| x.conv1d(&w, None, ConvOptions::default().padding(3).padding_after(1).stride(2));
    conv_transpose3d: |x, w, b| x.conv_transpose3d(&w, &b, Conv3dOptions::default().stride([2, 1, 2]).padding([1, 0, 1]).output_padding([1, 0, 0]).groups(2));
    pool1d: |x| x.max_pool1d(3, Pool1dOptions::default().stride([1]).dilation([2]))?.avg_pool1d(2, Pool1dOptions::default().ceil_mode(true));
    max_pool3d: |x| x.max_pool3d([2, 2, 3], Pool3dOptions::default().stride([1, 1, 2]).padding([1, 0, 1]));
    avg_pool3d: |x| x.avg_pool3d([3, 2, 2], Pool3dOptions::default().padding([1, 1, 0]).count_include_pad(false).ceil_mode(true));
    fold: |x| x.fold([4, 5], [2, 3], UnfoldOptions::default().padding([1, 1]).stride([2, 1]));
    pixel_shuffle: |x| x.pixel_shuffle(2)?.pixel_unshuffle(3);
    affine_grid: |x| x.affine_grid([3, 4], true)?.mul(x.affine_grid([3, 4], false)?);
    nearest_exact: |x| x.interpolate([3, 7], Interpolation::NearestExact);
    bicubic: |x| x.interpolate([3, 7], Interpolation::Bicubic);
    bicubic_corners: |x| x.interpolate([3, 7], Interpolation::BicubicCorners);
    bilinear_antialiased: |x| x.interpolate([3, 7], Interpolation::BilinearAntialiased);
    bicubic_antialiased: |x| x.interpolate([3, 7], Interpolation::BicubicAntialiased);
    grid_bilinear_zeros: |x, grid| x.grid_sample(&grid, sampling(GridMode::Bilinear, GridPadding::Zeros, false));
    grid_bilinear_border: |x, grid| x.grid_sample(&grid, sampling(GridMode::Bilinear, GridPadding::Border, true));
    grid_bilinear_reflection: |x, grid| x.grid_sample(&grid, sampling(GridMode::Bilinear, GridPadding::Reflection, false));
    grid_nearest_reflection: |x, grid| x.grid_sample(&grid, sampling(GridMode::Nearest, GridPadding::Reflection, true));
    grid_bicubic_zeros: |x, grid| x.grid_sample(&grid, sampling(GridMode::Bicubic, GridPadding::Zeros, true));
    grid_bicubic_reflection: |x, grid| x.grid_sample(&grid, sampling(GridMode::Bicubic, GridPadding::Reflection, false));
    roi_align: |x| x.roi_align(&boxes(&x)?, [2, 3], RoiAlignOptions::default().spatial_scale(0.5));
    roi_align_aligned: |x| x.roi_align(&boxes(&x)?, [2, 3], RoiAlignOptions::default().spatial_scale(0.5).sampling_ratio(2).aligned(true));
    bag_mean: |x, ids: i32, offsets: i32| x.embedding_bag(&ids, &offsets, BagMode::Mean);
    bag_max: |x, ids: i32, offsets: i32| x.embedding_bag(&ids, &offsets, BagMode::Max);
    bag_weighted: |x, ids: i32, offsets: i32, w| x.embedding_bag(&ids, &offsets, BagMode::WeightedSum(&w));
    ctc_loss: |x, t: i32, frames: i32, labels: i32| x.log_softmax(2)?.ctc_loss(&t, &frames, &labels, CtcOptions::default().blank(2).zero_infinity(true));
}

/// PyTorch has none to compare with.
#[test]
fn second_derivatives_of_sampling_and_ctc_match_differences() -> Result<()> {
    let device = both_modes()[1];
    let x = vector::<f32>(device, &[0.3, -0.8, 0.5, 1.1])?;
    let grid = vector::<f32>(device, &[0.2, -0.1])?.reshape([1, 1, 1, 2])?;
    let sample = |[x, grid]: &[Tensor<f32>; 2]| {
        x.reshape([1, 1, 2, 2])?.grid_sample(grid, GridSampleOptions::default())?.square()?.grad(grid)
    };
    gradcheck(sample, [&x, &grid], GradcheckOptions::default())?;
    let (one, two) = (vector::<i32>(device, &[1.0])?, vector::<i32>(device, &[2.0])?);
    let loss = |x: &Tensor<f32>| x.reshape([2, 1, 2])?.ctc_loss(&one.unsqueeze(0)?, &two, &one, CtcOptions::default());
    gradcheck(|[x]| loss(x)?.grad(x), [&x], GradcheckOptions::default())
}

#[test]
fn ctc_ignores_what_follows_a_sequence() -> Result<()> {
    let device = both_modes()[1];
    let one = vector::<i32>(device, &[1.0])?;
    for padding in [f64::NAN, f64::INFINITY] {
        let x = vector::<f32>(device, &[-1.0, -0.5, padding, padding, padding, padding])?.requires_grad();
        let loss = x.reshape([3, 1, 2])?.ctc_loss(&one.unsqueeze(0)?, &one, &one, CtcOptions::default())?;
        expect_values(&loss.backward()?.get(&x).unwrap(), &[0.0, -1.0, 0.0, 0.0, 0.0, 0.0])?;
    }
    Ok(())
}

#[test]
fn the_first_of_a_tie_in_a_bag_gets_the_gradient() -> Result<()> {
    let device = both_modes()[0];
    let table = vector::<f32>(device, &[1.0, -2.0, 1.0, -1.0, 0.0, -1.0])?.reshape([3, 2])?.requires_grad();
    let (ids, offsets) = (vector::<i32>(device, &[2.0, 1.0, 0.0, 0.0])?, vector::<i32>(device, &[0.0, 3.0, 3.0])?);
    let y = table.embedding_bag(&ids, &offsets, BagMode::Max)?;
    expect_values(&y, &[1.0, -1.0, 0.0, 0.0, 1.0, -2.0])?;
    expect_values(&y.sum(..)?.backward()?.get(&table).unwrap(), &[1.0, 1.0, 1.0, 0.0, 0.0, 1.0])
}

#[test]
fn bad_arguments_name_their_op() -> Result<()> {
    let (volume, image) = (ones([1, 2, 3, 3, 3]), ones([1, 2, 3, 3]));
    let plain = Conv3dOptions::default();
    refused!(volume.conv3d(&ones([1, 3, 1, 1, 1]), None, plain), Shape, "conv3d");
    refused!(volume.conv3d(&ones([1, 2, 4, 1, 1]), None, plain), Shape, "conv3d");
    refused!(volume.conv3d(&volume, None, plain.same_padding(true).stride([2, 1, 1])), Argument, "conv3d");
    refused!(
        volume.conv_transpose3d(&ones([2, 1, 1, 1, 1]), None, plain.same_padding(true)),
        Argument,
        "conv_transpose3d"
    );
    refused!(volume.max_pool3d([0, 1, 1], Pool3dOptions::default()), Argument, "max_pool3d");
    refused!(image.avg_pool1d(2, Pool1dOptions::default()), Shape, "avg_pool1d");
    refused!(ones([4, 5]).fold([3, 3], [2, 2], UnfoldOptions::default()), Shape, "fold");
    refused!(image.pixel_shuffle(2), Shape, "pixel_shuffle");
    refused!(image.pixel_unshuffle(0), Argument, "pixel_unshuffle");
    refused!(image.grid_sample(&image, GridSampleOptions::default()), Shape, "grid_sample");
    refused!(image.affine_grid([2, 2], false), Shape, "affine_grid");
    refused!(ones([1, 2, 3]).affine_grid([1 << 16; 2], false), Limit, "affine_grid");
    refused!(ones([4, 4]).fold([1 << 15; 2], [2, 2], UnfoldOptions::default()), Limit, "fold");
    refused!(image.roi_align(&ones([1, 5]), [1 << 30, 1], RoiAlignOptions::default()), Limit, "roi_align");
    refused!(
        ones([2, 2, 1]).conv1d(&ones([2; 3]), None, ConvOptions::default().padding_after(1 << 29)),
        Limit,
        "conv1d"
    );
    refused!(image.prelu(&ones([3])), Shape, "prelu");
    refused!(image.instance_norm(&ones([3]), None, 0.0), Shape, "instance_norm");
    refused!(image.cosine_similarity(&image, 4, 0.0), Axis, "cosine_similarity");

    let integers = |values: &[f64]| vector::<i32>(image.device(), values);
    refused!(image.roi_align(&ones([1, 5]), [1, 1], RoiAlignOptions::default())?.to_vec(), Index, "roi_align");
    let ids = integers(&[0.0, 1.0, 0.0])?;
    for offsets in [&[1.0, 2.0][..], &[0.0, 2.0, 1.0], &[0.0, 4.0]] {
        refused!(ones([2, 2]).embedding_bag(&ids, &integers(offsets)?, BagMode::Sum)?.to_vec(), Index, "embedding_bag");
    }
    let ctc = |frames, labels| {
        let (frames, labels) = (integers(&[frames])?, integers(&[labels])?);
        ones([2, 1, 3]).ctc_loss(&integers(&[1.0, 1.0])?.unsqueeze(0)?, &frames, &labels, CtcOptions::default())?.item()
    };
    assert_eq!(ctc(2.0, 2.0)?, f32::INFINITY);
    refused!(ctc(3.0, 1.0), Index, "ctc_loss");
    refused!(ctc(2.0, 3.0), Index, "ctc_loss");
    Ok(())
}
