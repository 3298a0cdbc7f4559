//! Convolutions of one to three axes.

use super::shapes::padded;
use super::window::{Window, each, per_axis, spatial};
use crate::onnx::call::{size, sizes};
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{ensure, invalid};
use crate::onnx::value::{Value, for_floats};
use crate::{Conv3dOptions, ConvOptions, Float, Padding, Result, Tensor};

pub const ATTRIBUTES: &str = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides";

pub const OPS: &[Op] = &[
    Op::one("Conv", 3, ATTRIBUTES, |call| {
        for_floats!(call.dtype(&[0, 1])?, T => {
            Ok(convolve::<T>(call, &call.tensor(0)?, &call.tensor(1)?, call.optional_tensor(2)?.as_ref())?.into())
        })
    }),
    Op::one(
        "ConvTranspose",
        3,
        "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides output_padding output_shape",
        |call| for_floats!(call.dtype(&[0, 1])?, T => transposed::<T>(call)),
    ),
    Op::many(
        "CausalConvWithState",
        [4, 2],
        "activation=none|silu|swish dilation",
        |call| for_floats!(call.dtype(&[0, 1])?, T => causal::<T>(call)),
    ),
];

fn too_many(axes: usize) -> crate::Error {
    invalid(format_args!("a convolution has at most 3 spatial axes, not {axes}"))
}

/// For one window or two. A single one stands for both axes, as a single number does in the options.
fn planar(windows: &[Window], groups: usize) -> ConvOptions {
    let of = |field: fn(&Window) -> usize| [&windows[0], &windows[windows.len() - 1]].map(field);
    let options = ConvOptions::default().groups(groups).stride(of(|w| w.stride)).dilation(of(|w| w.dilation));
    let (before, after) = (of(|w| w.before), of(|w| w.after));
    if before == after { options.padding(before) } else { options.padding(before).padding_after(after) }
}

fn volumetric(windows: &[Window], groups: usize) -> Conv3dOptions {
    let of = |field| each::<3>(windows, field);
    let options = Conv3dOptions::default().groups(groups).stride(of(|w| w.stride)).dilation(of(|w| w.dilation));
    let (before, after) = (of(|w| w.before), of(|w| w.after));
    if before == after { options.padding(before) } else { options.padding(before).padding_after(after) }
}

/// With the attributes of `Conv`.
pub fn convolve<T: Float>(
    call: &Call,
    x: &Tensor<T>,
    weight: &Tensor<T>,
    bias: Option<&Tensor<T>>,
) -> Result<Tensor<T>> {
    let windows = Window::sliding(call, spatial(x.shape())?, spatial(weight.shape())?)?;
    let groups = size(call.int_or("group", 1)?)?;
    match windows.len() {
        1 => x.conv1d(weight, bias, planar(&windows, groups)),
        2 => x.conv2d(weight, bias, planar(&windows, groups)),
        3 => x.conv3d(weight, bias, volumetric(&windows, groups)),
        axes => Err(too_many(axes)),
    }
}

fn transposed<T: Float>(call: &Call) -> Result<Value> {
    let (x, weight, bias) = (call.tensor::<T>(0)?, call.tensor::<T>(1)?, call.optional_tensor::<T>(2)?);
    let mut windows = Window::stated(call, spatial(x.shape())?, spatial(weight.shape())?)?;
    let (rank, auto_pad) = (windows.len(), call.text_or("auto_pad", "NOTSET")?);
    let extra = per_axis(call, "output_padding", rank, 0)?;
    let wanted = call.ints("output_shape")?.map(sizes).transpose()?;
    ensure!(wanted.as_ref().is_none_or(|wanted| wanted.len() == rank), "`output_shape` does not have {rank} sizes");
    // What to add to the whole result, before and after each axis.
    let mut amounts = vec![[0, 0]; 2];
    for (at, window) in windows.iter().enumerate() {
        let whole = (window.input.saturating_sub(1) * window.stride + window.reach() + extra[at]) as isize;
        let same = auto_pad.starts_with("SAME").then_some(window.input * window.stride);
        let (before, after) = match wanted.as_ref().map(|wanted| wanted[at]).or(same).map(|len| whole - len as isize) {
            Some(total @ ..0) => (0, total),
            Some(total) if auto_pad == "SAME_UPPER" => (total / 2, total - total / 2),
            Some(total) => (total - total / 2, total / 2),
            None => (window.before as isize, window.after as isize),
        };
        amounts.push([-before, extra[at] as isize - after]);
    }
    // The kernels crop both ends alike.
    let is_even = amounts.iter().all(|pair| pair[0] == pair[1]);
    for (window, pair) in windows.iter_mut().zip(&amounts[2..]) {
        let cropped = if is_even { pair[0].unsigned_abs() } else { 0 };
        (window.before, window.after) = (cropped, cropped);
    }
    let (own_bias, groups) = (bias.as_ref().filter(|_| is_even), size(call.int_or("group", 1)?)?);
    let y = match rank {
        1 => x.conv_transpose1d(&weight, own_bias, planar(&windows, groups)),
        2 => x.conv_transpose2d(&weight, own_bias, planar(&windows, groups)),
        3 => x.conv_transpose3d(&weight, own_bias, volumetric(&windows, groups)),
        axes => Err(too_many(axes)),
    }?;
    if is_even {
        return Ok(y.into());
    }
    let y = call.typed::<T>(&padded(call, &y.into(), &amounts, Padding::Constant(0.0))?)?;
    Ok(bias.map_or(Ok(y.clone()), |bias| y.add(per_channel(&bias, y.rank())?))?.into())
}

/// A vector as it broadcasts over [batch, channels, …] of `rank` axes.
pub fn per_channel<T: crate::Element>(vector: &Tensor<T>, rank: usize) -> Result<Tensor<T>> {
    vector.reshape([&[vector.numel()][..], &vec![1; rank.saturating_sub(2)]].concat())
}

fn causal<T: Float>(call: &Call) -> Result<Vec<Value>> {
    let ([batch, channels, len], [_, _, taps]) = (call.input(0)?.dims()?, call.input(1)?.dims()?);
    let (x, dilation) = (call.tensor::<T>(0)?, size(call.int_or("dilation", 1)?)?);
    ensure!(taps > 0 && dilation > 0, "its window or its dilation is 0");
    let history = (taps - 1) * dilation;
    let past = call.optional_tensor(3)?.map_or_else(|| Tensor::zeros(call.device(), [batch, channels, history]), Ok)?;
    ensure!(past.shape() == [batch, channels, history], "its state has the shape {:?}", past.shape());
    let all = Tensor::concat(&[&past, &x], 2)?;
    let options = ConvOptions::default().groups(channels).dilation(dilation);
    let y = if x.numel() == 0 { x } else { all.conv1d(&call.tensor(1)?, call.optional_tensor(2)?.as_ref(), options)? };
    let y = if call.text_or("activation", "none")? == "none" { y } else { y.silu()? };
    Ok(vec![y.into(), all.narrow(2, len, history)?.into()])
}
