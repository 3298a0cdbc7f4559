//! Fourier transforms and their windows.

use std::f64::consts::TAU;

use super::indexing::taken;
use super::shapes::padded;
use crate::onnx::call::size;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{Scalar, ensure};
use crate::onnx::value::{Value, position};
use crate::{DType, Padding, Result, Tensor};

pub const OPS: &[Op] = &[
    Op::one("DFT", 3, "axis inverse onesided", dft),
    Op::one("STFT", 4, "onesided", stft).settings(&[2]),
    Op::one("HannWindow", 1, "output_datatype periodic", |call| window(call, [0.5, 0.5, 0.0])),
    Op::one("BlackmanWindow", 1, "output_datatype periodic", |call| window(call, [0.42, 0.5, 0.08])),
    Op::one("HammingWindow", 1, "alpha beta output_datatype periodic", |call| {
        let [alpha, beta] = if call.node.opset < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [0.54, 0.46] };
        window(call, [call.float_or("alpha", alpha)?, call.float_or("beta", beta)?, 0.0])
    }),
];

/// A sum of cosines, with these weights in alternating signs.
fn window(call: &Call, [constant, first, second]: [f32; 3]) -> Result<Value> {
    let len = size(call.host_int(0)?)?;
    let period = len as f64 - if call.int_or("periodic", 1)? != 0 { 0.0 } else { 1.0 };
    let angles = call.positions(len, 1)?.cast::<f32>()?.mul(TAU / period)?;
    let y = angles.mul(2)?.cos()?.mul(second)?.sub(angles.cos()?.mul(first)?)?.add(constant)?;
    Value::from(y).cast(call.element_type("output_datatype")?.unwrap_or(DType::F32))
}

/// The last axis of `x` has a real part, or both parts.
fn transform(x: &Tensor<f32>, axis: usize, is_inverse: bool, is_onesided: bool) -> Result<Tensor<f32>> {
    let (parts, axis) = (x.shape()[x.rank() - 1], axis as isize);
    ensure!(parts == 1 || parts == 2 && !is_onesided, "a last axis of {parts} does not suit this transform");
    if is_onesided {
        return x.squeeze(-1)?.rfft(axis);
    }
    let x = x.pad([0, 2 - parts as isize], Padding::Constant(0.0))?;
    if is_inverse { x.icfft(axis) } else { x.cfft(axis) }
}

fn dft(call: &Call) -> Result<Value> {
    let (x, is_inverse, is_onesided) = (call.input(0)?, call.flag("inverse")?, call.flag("onesided")?);
    let axis =
        if call.node.opset < 20 { call.int_or("axis", 1)? } else { call.host_scalar(2)?.map_or(-2, Scalar::int) };
    let axis = position(axis, x.rank())?;
    ensure!(axis + 1 < x.rank(), "the last axis holds the parts of a number");
    let (own, asked) = (x.shape()[axis], call.host_scalar(1)?.map(|len| size(len.int())).transpose()?);
    if is_inverse && is_onesided {
        return call.in_f32(|x| x.irfft(asked.unwrap_or(2 * own.saturating_sub(1)), axis as isize)?.unsqueeze(-1));
    }
    let mut amounts = vec![[0; 2]; x.rank()];
    amounts[axis][1] = asked.unwrap_or(own) as isize - own as isize;
    call.in_f32(|x| {
        transform(
            &call.typed(&padded(call, &x.into(), &amounts, Padding::Constant(0.0))?)?,
            axis,
            is_inverse,
            is_onesided,
        )
    })
}

fn stft(call: &Call) -> Result<Value> {
    // PyTorch's exporters leave out the last axis of a real signal.
    let signal = if call.input(0)?.rank() == 2 { call.input(0)?.unsqueeze(2)? } else { call.input(0)?.clone() };
    let ([_, samples, parts], step, window) =
        (signal.dims()?, size(call.host_int(1)?)?, call.optional_tensor::<f32>(2)?);
    let len = call.host_scalar(3)?.map_or(Ok(window.as_ref().map_or(samples, Tensor::numel)), |len| size(len.int()))?;
    ensure!(step > 0 && len <= samples, "{samples} samples have no frames of {len}, {step} apart");
    let places = call.positions((samples - len) / step + 1, 2)?.mul(step as i64)?.add(call.positions(len, 1)?)?;
    call.in_f32(|x| {
        let frames = call.typed::<f32>(&taken(call, &x.reshape(signal.shape())?.into(), 1, &places)?)?;
        let frames = window.iter().try_fold(frames, |frames, window| frames.mul(window.reshape([len, 1])?))?;
        transform(&frames, 2, false, call.int_or("onesided", (parts == 1).into())? != 0)
    })
}
