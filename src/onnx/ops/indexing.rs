//! Gathers, scatters and selections. The device tests every index.

use crate::onnx::call::{required, size};
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{Host, OP, count, ensure, folds};
use crate::onnx::ops::elementwise::select;
use crate::onnx::value::{Value, for_numbers, position};
use crate::{DType, Error, Result, ScatterReduction, Tensor, dispatch};

pub const OPS: &[Op] = &[
    Op::one("Gather", 2, "axis", gather),
    Op::one("GatherElements", 2, "axis", |call| {
        let (x, axis) = (call.input(0)?, call.axis_or(0)?);
        let index = from_start(call.indices(1)?, x.shape()[axis])?;
        dispatch!(x.dtype(), T => Ok(call.tensor::<T>(0)?.gather(axis as isize, &index)?.into()))
    }),
    Op::one("GatherND", 2, "batch_dims", |call| {
        let (indices, batch_axes) = (call.indices(1)?, size(call.int_or("batch_dims", 0)?)?);
        dispatch!(call.input(0)?.dtype(), T => Ok(call.tensor::<T>(0)?.gather_nd(&indices, batch_axes)?.into()))
    }),
    Op::one("Scatter", 3, "axis", scatter_elements),
    Op::one("ScatterElements", 3, "axis reduction=none|add|mul|max|min|mean", scatter_elements),
    Op::one("ScatterND", 3, "reduction=none|add|mul|max|min|mean", scatter_nd),
    Op::one("TensorScatter", 3, "axis mode=linear|circular", |call| {
        let starts = call.optional(2).map_or(Tensor::zeros(call.device(), [1]), |_| call.indices(2))?;
        let wraps = call.text_or("mode", "linear")? == "circular";
        write_at(call, call.input(0)?, call.input(1)?, call.axis_or(-2)?, &starts, wraps)
    }),
    Op::one("OneHot", 3, "axis", one_hot).settings(&[1, 2]),
    Op::one("NonZero", 1, "", |call| {
        let flags = call.converted::<bool>(0)?;
        Ok(flags.nonzero()?.transpose(0, 1)?.cast::<i64>()?.into())
    }),
    Op::one("Compress", 2, "axis", |call| {
        let x = call.input(0)?;
        let (x, axis) =
            if call.int("axis")?.is_some() { (x.clone(), call.axis_or(0)?) } else { (x.reshape(&[x.numel()])?, 0) };
        call.input(1)?.dims::<1>()?;
        taken(call, &x, axis, &call.tensor::<bool>(1)?.nonzero()?.squeeze(1)?)
    }),
    Op::one("ReverseSequence", 2, "batch_axis=0|1 time_axis=0|1", reverse_sequence),
    Op::many("Unique", [1, 4], "sorted", unique),
];

/// Those that are out of range stay as they are, for the error.
pub fn from_start(index: Tensor<i32>, len: usize) -> Result<Tensor<i32>> {
    index.lt(0)?.logical_and(&index.ge(-(len as i64))?)?.where_cond(index.add(len as i64)?, &index)
}

/// The slices of `axis` that an `index` of any shape names.
pub fn taken(call: &Call, x: &Value, axis: usize, index: &Tensor<i32>) -> Result<Value> {
    let flat = index.reshape([index.numel()])?;
    let y: Value = dispatch!(x.dtype(), T => call.typed::<T>(x)?.index_select(axis as isize, &flat)?.into());
    y.reshape(&[&x.shape()[..axis], index.shape(), &x.shape()[axis + 1..]].concat())
}

fn gather(call: &Call) -> Result<Value> {
    let (x, index, axis) = (call.input(0)?, call.input(1)?, call.axis_or(0)?);
    let len = x.shape()[axis];
    let shape = [&x.shape()[..axis], index.shape(), &x.shape()[axis + 1..]].concat();
    let Some(known) = index.as_host().filter(|index| !index.dtype.is_float()) else {
        return taken(call, x, axis, &from_start(call.indices(1)?, len)?);
    };
    let place = |index: i64| match if index < 0 { index + len as i64 } else { index } {
        place if (0..len as i64).contains(&place) => Ok(place as usize),
        _ => Err(Error::Index { op: OP, index, size: len, replay: None }),
    };
    let places: Vec<usize> = known.values().map(|index| place(index.int())).collect::<Result<_>>()?;
    match (x.as_host(), places.first()) {
        (Some(x), _) if folds(&shape) => Value::from(x.selected(axis, &places)).reshape(&shape),
        // A run, such as the positions of a text, is a view.
        (_, Some(&first)) if places.iter().copied().eq(first..first + places.len()) => {
            x.narrow(axis, first, places.len())?.reshape(&shape)
        }
        _ => {
            let places = Value::from(Host::ints(places.iter().map(|&place| place as i64))).cast(DType::I32)?;
            taken(call, x, axis, &call.typed(&places.reshape(index.shape())?)?)
        }
    }
}

fn scattered(call: &Call, x: &Value, axis: usize, index: &Tensor<i32>, updates: &Value) -> Result<Value> {
    let (dtype, axis) = (call.dtype(&[0, 2])?, axis as isize);
    let reduction = match call.text_or("reduction", "none")? {
        "add" => ScatterReduction::Sum,
        "mul" => ScatterReduction::Prod,
        "max" => ScatterReduction::Max,
        "min" => ScatterReduction::Min,
        "mean" => ScatterReduction::Mean,
        _ => return dispatch!(dtype, T => Ok(call.typed::<T>(x)?.scatter(axis, index, &call.typed(updates)?)?.into())),
    };
    let working = if dtype == DType::Bool { DType::I32 } else { dtype };
    let y: Value = for_numbers!(working, T => {
        let [x, updates] = [x, updates].map(|value| call.typed::<T>(&value.cast(working)?));
        x?.scatter_reduce(axis, index, &updates?, reduction, true)?.into()
    });
    y.cast(dtype)
}

fn scatter_elements(call: &Call) -> Result<Value> {
    let (x, axis) = (call.input(0)?, call.axis_or(0)?);
    scattered(call, x, axis, &from_start(call.indices(1)?, x.shape()[axis])?, call.input(2)?)
}

fn scatter_nd(call: &Call) -> Result<Value> {
    let (x, indices) = (call.input(0)?, call.indices(1)?);
    let depth = required(indices.shape().last().copied().filter(|&depth| depth <= x.rank()), "an axis of coordinates")?;
    let (outer, inner) = x.shape().split_at(depth);
    // Looking each tuple up in a table of places tests every coordinate against its own axis.
    let places = call.positions(count(outer), 1)?.reshape(outer)?.gather_nd(&indices, 0)?;
    let shape = [places.numel(), count(inner)];
    let (index, updates) = (places.reshape([shape[0], 1])?.expand(shape)?, call.input(2)?.reshape(&shape)?);
    scattered(call, &x.reshape(&[count(outer), shape[1]])?, 0, &index, &updates)?.reshape(x.shape())
}

/// `cache` with each sample's `update` along `axis`, from its entry of `starts`.
pub fn write_at(
    call: &Call,
    cache: &Value,
    update: &Value,
    axis: usize,
    starts: &Tensor<i32>,
    wraps: bool,
) -> Result<Value> {
    let rank = cache.rank();
    ensure!(
        axis > 0 && update.rank() == rank,
        "{:?} cannot go into axis {axis} of {:?}",
        update.shape(),
        cache.shape()
    );
    let starts = starts.reshape([&[starts.numel()][..], &vec![1; rank - 1]].concat())?;
    let places = starts.add(call.positions(update.shape()[axis], rank - axis)?)?;
    let places =
        if wraps { places.remainder(cache.shape()[axis].max(1) as i64)? } else { places }.expand(update.shape())?;
    dispatch!(update.dtype(), T => Ok(call.typed::<T>(cache)?.scatter(axis as isize, &places, &call.typed(update)?)?.into()))
}

fn one_hot(call: &Call) -> Result<Value> {
    let (ids, depth, values) = (call.input(0)?, size(call.host_int(1)?)?, call.input(2)?);
    let axis = position(call.int_or("axis", -1)?, ids.rank() + 1)?;
    let ids = if ids.dtype().is_float() { call.converted(0)? } else { call.indices(0)? };
    let hot = from_start(ids, depth)?
        .unsqueeze(axis as isize)?
        .eq(call.positions(depth, call.input(0)?.rank() + 1 - axis)?)?;
    let values = values.reshape(&[2])?;
    select(call, &hot.into(), &values.select(0, 1)?, &values.select(0, 0)?)
}

fn reverse_sequence(call: &Call) -> Result<Value> {
    let (x, time) = (call.input(0)?, position(call.int_or("time_axis", 0)?, 2)?);
    ensure!(x.rank() >= 2 && call.int_or("batch_axis", 1)? != time as i64, "it needs an axis each for batch and time");
    let steps = call.positions(x.shape()[time], x.rank() - time)?;
    let lengths = call.indices(1)?.reshape([&[x.shape()[1 - time]][..], &vec![1; x.rank() + time - 2]].concat())?;
    let index = steps.lt(&lengths)?.where_cond::<i32>(lengths.sub(&steps)?.sub(1)?, &steps)?.expand(x.shape())?;
    dispatch!(x.dtype(), T => Ok(call.tensor::<T>(0)?.gather(time as isize, &index)?.into()))
}

fn unique(call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let x = x.reshape(&[x.numel()])?;
    let (mut inverse, mut counts) =
        dispatch!(x.dtype(), T => call.typed::<T>(&x)?.unique().map(|(_, inverse, counts)| (inverse, counts))?);
    let mut firsts =
        counts.scatter_reduce(0, &inverse, &call.positions(x.numel(), 1)?, ScatterReduction::Min, false)?;
    if call.int_or("sorted", 1)? == 0 {
        let order;
        (firsts, order) = firsts.sort(0, false)?;
        (inverse, counts) = (order.argsort(0, false)?.index_select(0, &inverse)?, counts.index_select(0, &order)?);
    }
    let wide = |x: &Tensor<i32>| x.cast::<i64>().map(Value::from);
    Ok(vec![taken(call, &x, 0, &firsts)?, wide(&firsts)?, wide(&inverse)?, wide(&counts)?])
}
