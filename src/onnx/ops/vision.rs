//! Grids, regions and boxes.

use super::shapes::padded;
use super::window::Window;
use crate::onnx::call::size;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{Scalar, count, ensure};
use crate::onnx::value::{Value, expect_shape, for_floats};
use crate::{GridMode, GridPadding, GridSampleOptions, Padding, Result, RoiAlignOptions, Tensor, image};

pub const OPS: &[Op] = &[
    Op::one(
        "GridSample",
        2,
        "align_corners mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|reflection",
        grid_sample,
    ),
    Op::one("AffineGrid", 2, "align_corners", |call| {
        let shape = call.host_sizes(1)?;
        call.in_f32(|theta| theta.affine_grid(shape.get(2..).unwrap_or(&[]), call.flag("align_corners")?))
    }),
    Op::one(
        "RoiAlign",
        3,
        "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg output_height output_width sampling_ratio spatial_scale",
        roi_align,
    ),
    Op::one("NonMaxSuppression", 5, "center_point_box=0|1", suppress).settings(&[3, 4]),
    Op::one("Col2Im", 3, "dilations pads strides", columns_to_image),
];

fn grid_sample(call: &Call) -> Result<Value> {
    let mode = match call.text_or("mode", "linear")? {
        "nearest" => GridMode::Nearest,
        "cubic" | "bicubic" => GridMode::Bicubic,
        _ => GridMode::Bilinear,
    };
    let padding = match call.text_or("padding_mode", "zeros")? {
        "border" => GridPadding::Border,
        "reflection" => GridPadding::Reflection,
        _ => GridPadding::Zeros,
    };
    let options = GridSampleOptions::default().mode(mode).padding(padding).align_corners(call.flag("align_corners")?);
    // A half has too few bits for a coordinate.
    call.in_f32(|x| x.grid_sample(&call.tensor(1)?, options))
}

fn roi_align(call: &Call) -> Result<Value> {
    let default = if call.node.opset < 16 { "output_half_pixel" } else { "half_pixel" };
    let aligned = call.text_or("coordinate_transformation_mode", default)? == "half_pixel";
    let options = RoiAlignOptions::default().spatial_scale(call.float_or("spatial_scale", 1.0)?).aligned(aligned);
    let ratio = size(call.int_or("sampling_ratio", 0)?)?;
    let options = if ratio > 0 { options.sampling_ratio(ratio) } else { options };
    let boxes = Tensor::concat(&[call.converted::<f32>(2)?.unsqueeze(1)?, call.tensor(1)?], 1)?;
    let bins = [size(call.int_or("output_height", 1)?)?, size(call.int_or("output_width", 1)?)?];
    for_floats!(call.input(0)?.dtype(), T => Ok(call.tensor::<T>(0)?.roi_align(&boxes, bins, options)?.into()))
}

fn suppress(call: &Call) -> Result<Value> {
    let [batch, classes, len] = call.input(1)?.dims()?;
    let boxes = call.typed::<f32>(&call.input(0)?.reshape(&[batch, 1, len, 4])?)?;
    let (first, second) = (boxes.narrow(3, 0, 2)?, boxes.narrow(3, 2, 2)?);
    let corners = match call.flag("center_point_box")? {
        true => [first.sub(second.mul(0.5)?)?, first.add(second.mul(0.5)?)?],
        false => [first.minimum(&second)?, first.maximum(&second)?],
    };
    let boxes = Tensor::concat(&corners, 3)?.expand([batch, classes, len, 4])?.reshape([batch * classes, len, 4])?;
    let scores = call.tensor::<f32>(1)?.reshape([batch * classes, len])?;
    // Every pair is compared, so a detector's many boxes without a chance go first.
    let passes = call.host_scalar(4)?.map(|least| scores.gt(least.float())).transpose()?;
    let passing =
        passes.filter(|passes| passes.numel() > 0).map(|passes| passes.cast::<i32>()?.sum(1)?.max(..)?.item());
    let len = passing.transpose()?.map_or(len, |len| len as usize);
    let (scores, places) = scores.top_k(len, 1, true)?;
    let boxes = boxes.gather(1, &places.unsqueeze(2)?.expand([batch * classes, len, 4])?)?;
    let most = call.host_scalar(2)?.map_or(0, Scalar::int).clamp(0, len as i64) as usize;
    let overlap = call.host_scalar(3)?.map_or(0.0, Scalar::float) as f32;
    let kept = image::nms_static(&boxes, &scores, None, overlap)?.0.narrow(1, 0, most)?;
    // A box only suppresses worse ones, so the other low scores can go afterwards.
    let (mut stays, kept) = (kept.ge(0)?, kept.maximum(0)?);
    if let Some(least) = call.host_scalar(4)? {
        stays = stays.logical_and(&scores.gather(1, &kept)?.gt(least.float())?)?;
    }
    let owners = stays.reshape([batch, classes, most])?.nonzero()?.narrow(1, 0, 2)?;
    Ok(Tensor::concat(&[owners, places.gather(1, &kept)?.masked_select(&stays)?.unsqueeze(1)?], 1)?
        .cast::<i64>()?
        .into())
}

fn columns_to_image(call: &Call) -> Result<Value> {
    let ([batch, rows, blocks], image, block) = (call.input(0)?.dims()?, call.host_sizes(1)?, call.host_sizes(2)?);
    let windows = Window::stated(call, &image, &block)?;
    let (sides, channels) = (windows.iter().map(Window::padded).collect::<Vec<_>>(), rows / count(&block));
    let shape = [&[batch, channels][..], &sides].concat();
    expect_shape(&shape)?;
    // The places in the padded image of each tap of the first block, and of each block's first tap.
    let [mut taps, mut starts] = [call.positions(1, 1)?, call.positions(1, 1)?];
    for window in &windows {
        let extended = |places: &Tensor<i32>, len, step: usize| {
            places
                .mul(window.padded() as i64)?
                .unsqueeze(1)?
                .add(call.positions(len, 1)?.mul(step as i64)?)?
                .flatten(0, 1)
        };
        taps = extended(&taps, window.taps, window.dilation)?;
        starts = extended(&starts, window.outputs(false)?, window.stride)?;
    }
    ensure!(starts.numel() == blocks, "the image has {} blocks, not {blocks}", starts.numel());
    let places = taps.unsqueeze(1)?.add(starts)?.flatten(0, 1)?;
    let y = call.in_f32(|x| {
        let empty = Tensor::zeros(call.device(), [batch, channels, count(&sides)])?;
        empty.index_add(2, &places, &x.reshape([batch, channels, places.numel()])?)?.reshape(&shape)
    })?;
    let crops = windows.iter().map(|window| [-(window.before as isize), -(window.after as isize)]);
    padded(call, &y, &[[0, 0]; 2].into_iter().chain(crops).collect::<Vec<_>>(), Padding::Constant(0.0))
}
