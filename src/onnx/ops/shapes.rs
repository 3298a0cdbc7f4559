//! Shapes, views and rearrangements.

use crate::onnx::call::{required, size, sizes};
use crate::onnx::graph::{ANY, Call, Op};
use crate::onnx::host::{Host, Scalar, count, ensure, invalid};
use crate::onnx::value::{Value, expect_shape, position, positions};
use crate::{DType, Padding, Result, Tensor, dispatch};

pub const OPS: &[Op] = &[
    Op::one("Identity", 1, "", |call| call.input(0).cloned()),
    Op::one("Shape", 1, "start end", shape),
    Op::one("Size", 1, "", |call| Ok(Host::scalar(DType::I64, Scalar::Int(call.input(0)?.numel() as i64)).into())),
    Op::one("Reshape", 2, "allowzero", |call| {
        let x = call.input(0)?;
        x.reshape(&resolved(x.shape(), &required(call.host_ints(1)?, "shape")?, call.flag("allowzero")?)?)
    }),
    Op::one("Flatten", 1, "axis", |call| {
        let (x, axis) = (call.input(0)?, call.int_or("axis", 1)?);
        let (outer, inner) =
            x.shape().split_at(if axis == x.rank() as i64 { x.rank() } else { position(axis, x.rank())? });
        x.reshape(&[count(outer), count(inner)])
    }),
    Op::one("Squeeze", 2, "axes", squeeze),
    Op::one("Unsqueeze", 2, "axes", |call| {
        let (x, axes) = (call.input(0)?, required(call.list(1, "axes")?, "axes")?);
        expect_shape(&vec![1; x.rank() + axes.len()])?;
        let mut added = positions(&axes, x.rank() + axes.len())?;
        added.sort_unstable();
        added.into_iter().try_fold(x.clone(), |x, axis| x.unsqueeze(axis))
    }),
    Op::one("Transpose", 1, "perm", |call| {
        let x = call.input(0)?;
        let order = call.ints("perm")?.map_or(Ok((0..x.rank()).rev().collect()), |perm| positions(perm, x.rank()))?;
        ensure!(order.len() == x.rank(), "`perm` has {} axes, and the input {}", order.len(), x.rank());
        x.permute(&order)
    }),
    Op::one("Expand", 2, "", |call| call.input(0)?.expand(&call.host_sizes(1)?, call.device())),
    Op::one("Concat", ANY, "axis", |call| {
        Value::concat(&call.rest(0)?, required(call.int("axis")?, "axis")?, call.device())
    }),
    Op::many("Split", [2, ANY], "axis split num_outputs", split),
    Op::one("Slice", 5, "starts ends axes", slice),
    Op::one("Tile", 2, "", |call| {
        let (x, repeats) = (call.input(0)?, call.host_sizes(1)?);
        ensure!(repeats.len() == x.rank(), "it has {} repeats for {} axes", repeats.len(), x.rank());
        dispatch!(x.dtype(), T => Ok(call.tensor::<T>(0)?.repeat(&repeats)?.into()))
    }),
    Op::one("Pad", 4, "mode=constant|reflect|edge|wrap pads value", pad).settings(&[2]),
    Op::one("CenterCropPad", 2, "axes", center_crop_pad),
    Op::one("Trilu", 2, "upper", |call| {
        let diagonal =
            call.host_scalar(1)?.map_or(0, Scalar::int).clamp(-i64::from(i32::MAX), i32::MAX.into()) as isize;
        dispatch!(call.input(0)?.dtype(), T => {
            let x = call.tensor::<T>(0)?;
            Ok(if call.int_or("upper", 1)? != 0 { x.triu(diagonal)? } else { x.tril(diagonal)? }.into())
        })
    }),
    Op::one("DepthToSpace", 1, "blocksize mode=DCR|CRD", depth_to_space),
    Op::one("SpaceToDepth", 1, "blocksize mode=DCR|CRD", space_to_depth),
];

fn shape(call: &Call) -> Result<Value> {
    let shape = call.input(0)?.shape();
    let rank = shape.len() as i64;
    let bound = |name, default| {
        call.int_or(name, default).map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize)
    };
    let (start, end) = (bound("start", 0)?, bound("end", rank)?);
    Ok(Host::ints(shape[start..end.max(start)].iter().map(|&size| size as i64)).into())
}

/// The shape that `Reshape` gives: 0 copies a size unless `allows_zero`, and −1 takes what is left.
pub fn resolved(old: &[usize], asked: &[i64], allows_zero: bool) -> Result<Vec<usize>> {
    let misfit = || invalid(format_args!("{old:?} cannot be reshaped to {asked:?}"));
    let each = |(at, &value): (usize, &i64)| match value {
        0 if !allows_zero => old.get(at).copied().ok_or_else(misfit),
        -1 => Ok(1),
        _ => size(value),
    };
    let mut shape: Vec<usize> = asked.iter().enumerate().map(each).collect::<Result<_>>()?;
    if let Some(open) = asked.iter().position(|&value| value == -1) {
        ensure!(!asked[open + 1..].contains(&-1), "{asked:?} has -1 twice");
        shape[open] = count(old).checked_div(count(&shape)).ok_or_else(misfit)?;
    }
    Ok(shape)
}

fn squeeze(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let axes = call.list(1, "axes")?.map(|axes| positions(&axes, x.rank())).transpose()?;
    ensure!(axes.iter().flatten().all(|&axis| x.shape()[axis] == 1), "an axis of {:?} to remove is not 1", x.shape());
    let stays = |&axis: &usize| axes.as_ref().map_or(x.shape()[axis] != 1, |axes| !axes.contains(&axis));
    x.reshape(&(0..x.rank()).filter(stays).map(|axis| x.shape()[axis]).collect::<Vec<_>>())
}

fn split(call: &Call) -> Result<Vec<Value>> {
    let (x, axis, parts) = (call.input(0)?, call.axis_or(0)?, call.node.outputs.len());
    ensure!(call.int_or("num_outputs", parts as i64)? == parts as i64, "`num_outputs` is not its {parts} outputs");
    let whole = x.shape()[axis];
    let even = whole.div_ceil(parts.max(1));
    let lens = match call.list(1, "split")? {
        Some(lens) => sizes(&lens)?,
        None => (0..parts).map(|part| whole.saturating_sub(part * even).min(even)).collect(),
    };
    ensure!(lens.iter().sum::<usize>() == whole, "{lens:?} do not add up to {whole}");
    let starts = lens.iter().scan(0, |end, &len| Some(std::mem::replace(end, *end + len)));
    starts.zip(&lens).map(|(start, &len)| x.narrow(axis, start, len)).collect()
}

fn slice(call: &Call) -> Result<Value> {
    let mut x = call.input(0)?.clone();
    let (starts, ends) = (required(call.list(1, "starts")?, "starts")?, required(call.list(2, "ends")?, "ends")?);
    let axes = positions(&call.list(3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect()), x.rank())?;
    let steps = call.host_ints(4)?.unwrap_or(vec![1; starts.len()]);
    ensure!([ends.len(), axes.len(), steps.len()] == [starts.len(); 3], "its lists differ in length");
    ensure!(!steps.contains(&0), "a step is 0");
    for (at, &axis) in axes.iter().enumerate() {
        let size = x.shape()[axis] as i64;
        let step = steps[at].clamp(-size - 1, size + 1);
        let [start, end] = [starts[at], ends[at]].map(|bound| if bound < 0 { bound + size } else { bound });
        let (start, span) = match step {
            _ if size == 0 => (0, 0),
            1.. => (start.clamp(0, size), end.clamp(0, size) - start.clamp(0, size)),
            _ => (start.clamp(0, size - 1), start.clamp(0, size - 1) - end.clamp(-1, size - 1)),
        };
        x = x.strided(
            axis,
            start as usize,
            (span.max(0) as usize).div_ceil(step.unsigned_abs() as usize),
            step as isize,
        )?;
    }
    Ok(x)
}

/// `amounts` are what to add before and after each axis. A negative one crops.
pub fn padded(call: &Call, x: &Value, amounts: &[[isize; 2]], padding: Padding) -> Result<Value> {
    let Some(first) = amounts.iter().position(|&pair| pair != [0, 0]) else { return Ok(x.clone()) };
    let amounts: Vec<isize> = amounts[first..].iter().rev().flatten().copied().collect();
    dispatch!(x.dtype(), T => Ok(call.typed::<T>(x)?.pad(&amounts, padding)?.into()))
}

fn pad(call: &Call) -> Result<Value> {
    let (mut x, pads) = (call.input(0)?.clone(), required(call.list(1, "pads")?, "pads")?);
    let axes = call.host_ints(3)?.map_or(Ok((0..x.rank()).collect()), |axes| positions(&axes, x.rank()))?;
    ensure!(pads.len() == 2 * axes.len(), "it has {} pads for {} axes", pads.len(), axes.len());
    pads.iter().try_for_each(|pad| size(pad.saturating_abs()).map(drop))?;
    let mut amounts = vec![[0; 2]; x.rank()];
    axes.iter().enumerate().for_each(|(at, &axis)| amounts[axis] = [pads[at] as isize, pads[at + axes.len()] as isize]);
    let padding = match call.text_or("mode", "constant")? {
        "reflect" => Padding::Reflect,
        "edge" => Padding::Replicate,
        "wrap" => Padding::Circular,
        _ => Padding::Constant(call.host_scalar(2)?.map_or(call.float_or("value", 0.0)?.into(), Scalar::float)),
    };
    if matches!(padding, Padding::Reflect | Padding::Circular) {
        // `pad` reflects or wraps only once.
        for (axis, pair) in amounts.iter_mut().enumerate() {
            let len = x.shape()[axis] as isize;
            if len > 0 && pair[0].min(pair[1]) >= 0 && pair[0].max(pair[1]) >= len {
                let places = Tensor::<i32>::arange(call.device(), -pair[0] as f64, (len + pair[1]) as f64, 1)?;
                let places = match padding {
                    Padding::Circular => places.remainder(len as i64)?,
                    _ => places
                        .add(len as i64 - 1)?
                        .remainder((2 * len as i64 - 2).max(1))?
                        .sub(len as i64 - 1)?
                        .abs()?,
                };
                x = dispatch!(x.dtype(), T => call.typed::<T>(&x)?.index_select(axis as isize, &places)?.into());
                *pair = [0, 0];
            }
        }
    }
    if !matches!(padding, Padding::Constant(_)) {
        return padded(call, &x, &amounts, padding);
    }
    // A crop may reach into the padding of the other end.
    let only = |pick: fn(isize, isize) -> isize| {
        amounts.iter().map(|pair| pair.map(|amount| pick(amount, 0))).collect::<Vec<_>>()
    };
    padded(call, &padded(call, &x, &only(isize::max), padding)?, &only(isize::min), padding)
}

fn center_crop_pad(call: &Call) -> Result<Value> {
    let (x, wanted) = (call.input(0)?, call.host_sizes(1)?);
    let axes = call.ints("axes")?.map_or(Ok((0..x.rank()).collect()), |axes| positions(axes, x.rank()))?;
    ensure!(wanted.len() == axes.len(), "it has {} sizes for {} axes", wanted.len(), axes.len());
    let mut amounts = vec![[0; 2]; x.rank()];
    for (axis, len) in axes.into_iter().zip(wanted) {
        let total = len as isize - x.shape()[axis] as isize;
        amounts[axis] = [total / 2, total - total / 2];
    }
    padded(call, x, &amounts, Padding::Constant(0.0))
}

fn depth_to_space(call: &Call) -> Result<Value> {
    let (x, block) = (call.input(0)?, call.count("blocksize")?);
    let [batch, depth, rows, columns] = x.dims()?;
    let channels = depth / (block * block);
    let y = match call.text_or("mode", "DCR")? {
        "DCR" => x.reshape(&[batch, block, block, channels, rows, columns])?.permute(&[0, 3, 4, 1, 5, 2])?,
        _ => x.reshape(&[batch, channels, block, block, rows, columns])?.permute(&[0, 1, 4, 2, 5, 3])?,
    };
    y.reshape(&[batch, channels, rows * block, columns * block])
}

fn space_to_depth(call: &Call) -> Result<Value> {
    let (x, block) = (call.input(0)?, call.count("blocksize")?);
    let [batch, channels, rows, columns] = x.dims()?;
    let order = if call.text_or("mode", "DCR")? == "DCR" { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    let y = x.reshape(&[batch, channels, rows / block, block, columns / block, block])?.permute(&order)?;
    y.reshape(&[batch, channels * block * block, rows / block, columns / block])
}
