//! Reductions, scans and top-k.

use crate::onnx::call::size;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{Host, Scalar, ensure};
use crate::onnx::ops::elementwise::{add, maximum, minimum, mul};
use crate::onnx::value::{Value, for_floats, for_numbers, position, positions, signed};
use crate::{DType, Number, Padding, Result, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Sum,
    Product,
    Mean,
    Max,
    Min,
    L1,
    L2,
    SumSquare,
    LogSum,
    LogSumExp,
}

macro_rules! reduce {
    ($name:literal, $kind:ident) => {
        Op::one($name, 2, "axes keepdims noop_with_empty_axes", |call| reduce(call, Kind::$kind))
    };
}

pub const OPS: &[Op] = &[
    reduce!("ReduceSum", Sum),
    reduce!("ReduceProd", Product),
    reduce!("ReduceMean", Mean),
    reduce!("ReduceMax", Max),
    reduce!("ReduceMin", Min),
    reduce!("ReduceL1", L1),
    reduce!("ReduceL2", L2),
    reduce!("ReduceSumSquare", SumSquare),
    reduce!("ReduceLogSum", LogSum),
    reduce!("ReduceLogSumExp", LogSumExp),
    Op::one("ArgMax", 1, "axis keepdims select_last_index", |call| extreme_index(call, true)),
    Op::one("ArgMin", 1, "axis keepdims select_last_index", |call| extreme_index(call, false)),
    Op::one(
        "CumSum",
        2,
        "exclusive reverse",
        |call| for_numbers!(call.input(0)?.dtype(), T => scan::<T>(call, 0.0, Tensor::cumsum)),
    ),
    Op::one(
        "CumProd",
        2,
        "exclusive reverse",
        |call| for_numbers!(call.input(0)?.dtype(), T => scan::<T>(call, 1.0, Tensor::cumprod)),
    ),
    Op::one("LogCumSumExp", 1, "axis", |call| call.in_f32(|x| x.logcumsumexp(call.axis_or(0)? as isize))),
    // Unsorted results may come in any order, so ours serve.
    Op::many("TopK", [2, 2], "axis largest sorted", |call| {
        let (k, axis, largest) =
            (size(call.host_int(1)?)?, call.axis_or(-1)? as isize, call.int_or("largest", 1)? != 0);
        for_numbers!(call.input(0)?.dtype(), T => {
            let (values, indices) = call.tensor::<T>(0)?.top_k(k, axis, largest)?;
            Ok(vec![values.into(), indices.cast::<i64>()?.into()])
        })
    })
    .since(10),
];

fn reduce(call: &Call, kind: Kind) -> Result<Value> {
    let (x, listed) = (call.input(0)?, call.list(1, "axes")?.unwrap_or_default());
    if listed.is_empty() && call.flag("noop_with_empty_axes")? {
        // What comes before and after the sum, such as a square, still applies.
        return reduced(call, &x.reshape(&[x.numel(), 1])?, &[1], kind)?.reshape(x.shape());
    }
    let axes = if listed.is_empty() { (0..x.rank()).collect() } else { positions(&listed, x.rank())? };
    let y = reduced(call, x, &axes, kind)?;
    let kept: Vec<usize> = (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape()[axis]).collect();
    if call.int_or("keepdims", 1)? != 0 { Ok(y) } else { y.reshape(&kept) }
}

/// The axes stay, with a size of 1.
pub fn reduced(call: &Call, x: &Value, axes: &[usize], kind: Kind) -> Result<Value> {
    let shape: Vec<usize> = (0..x.rank()).map(|axis| if axes.contains(&axis) { 1 } else { x.shape()[axis] }).collect();
    let (dtype, along) = (x.dtype(), &signed(axes)[..]);
    if axes.iter().any(|&axis| x.shape()[axis] == 0) {
        return Value::from(Host::scalar(dtype, of_nothing(kind, dtype))).expand(&shape, call.device());
    }
    if let (Some(host), true) = (x.as_host(), !dtype.is_float() && dtype != DType::Bool && axes.len() == x.rank()) {
        let pairs = [
            (Kind::Sum, add as fn(&Call, &Value, &Value) -> _),
            (Kind::Product, mul),
            (Kind::Max, maximum),
            (Kind::Min, minimum),
        ];
        if let Some((_, op)) = pairs.into_iter().find(|(own, _)| *own == kind) {
            let element = |at| Value::from(Host::scalar(dtype, host.get(at)));
            return (1..host.len()).try_fold(element(0), |y, at| op(call, &y, &element(at)))?.reshape(&shape);
        }
    }
    let y: Value = match kind {
        Kind::Max if dtype == DType::Bool => call.typed::<bool>(x)?.any_keepdim(along)?.into(),
        Kind::Min if dtype == DType::Bool => call.typed::<bool>(x)?.all_keepdim(along)?.into(),
        Kind::Sum => for_numbers!(dtype, T => call.typed::<T>(x)?.sum_keepdim(along)?.into()),
        Kind::Product => for_numbers!(dtype, T => call.typed::<T>(x)?.prod_keepdim(along)?.into()),
        Kind::Max => for_numbers!(dtype, T => call.typed::<T>(x)?.max_keepdim(along)?.into()),
        Kind::Min => for_numbers!(dtype, T => call.typed::<T>(x)?.min_keepdim(along)?.into()),
        Kind::Mean if dtype.is_float() => for_floats!(dtype, T => call.typed::<T>(x)?.mean_keepdim(along)?.into()),
        Kind::Mean | Kind::L1 | Kind::SumSquare if !dtype.is_float() => {
            let x = call.typed::<i64>(&x.cast(DType::I64)?)?;
            match kind {
                Kind::Mean => {
                    x.sum_keepdim(along)?.div(axes.iter().map(|&axis| x.shape()[axis] as i64).product::<i64>())?
                }
                Kind::L1 => x.abs()?.sum_keepdim(along)?,
                _ => x.square()?.sum_keepdim(along)?,
            }
            .into()
        }
        _ => {
            let x = call.typed::<f32>(&x.cast(DType::F32)?)?;
            match kind {
                Kind::L1 => x.norm_keepdim(1.0, along)?,
                Kind::L2 => x.norm_keepdim(2.0, along)?,
                Kind::SumSquare => x.square()?.sum_keepdim(along)?,
                Kind::LogSum => x.sum_keepdim(along)?.log()?,
                _ => x.logsumexp_keepdim(along)?,
            }
            .into()
        }
    };
    y.cast(dtype)
}

fn of_nothing(kind: Kind, dtype: DType) -> Scalar {
    let [least, most] = match dtype {
        DType::F32 | DType::F16 | DType::Bf16 => [Scalar::Float(f64::NEG_INFINITY), Scalar::Float(f64::INFINITY)],
        DType::I64 => [i64::MIN, i64::MAX].map(Scalar::Int),
        DType::I32 => [i32::MIN.into(), i32::MAX.into()].map(Scalar::Int),
        DType::I8 => [-128, 127].map(Scalar::Int),
        DType::U32 | DType::U8 | DType::Bool => [0, u32::MAX.into()].map(Scalar::Int),
    };
    match kind {
        Kind::Sum | Kind::L1 | Kind::L2 | Kind::SumSquare => Scalar::Int(0),
        Kind::Product => Scalar::Int(1),
        Kind::Mean => Scalar::Float(f64::NAN),
        Kind::Max | Kind::LogSum | Kind::LogSumExp => least,
        Kind::Min => most,
    }
}

fn extreme_index(call: &Call, is_max: bool) -> Result<Value> {
    let (x, axis, takes_last) = (call.input(0)?, call.axis_or(0)?, call.flag("select_last_index")?);
    let len = x.shape()[axis];
    ensure!(len > 0, "its axis is empty");
    let x = if takes_last { x.strided(axis, len - 1, len, -1)? } else { x.clone() };
    let index = for_numbers!(x.dtype(), T => {
        let x = call.typed::<T>(&x)?;
        if is_max { x.argmax(axis as isize)? } else { x.argmin(axis as isize)? }
    });
    let index = Value::from(if takes_last { index.neg()?.add(len as i64 - 1)? } else { index }.cast::<i64>()?);
    if call.int_or("keepdims", 1)? != 0 { index.unsqueeze(axis) } else { Ok(index) }
}

fn scan<T: Number>(call: &Call, identity: f64, run: fn(&Tensor<T>, isize) -> Result<Tensor<T>>) -> Result<Value> {
    let mut x = call.tensor::<T>(0)?;
    let axis = position(call.host_int(1)?, x.rank())?;
    let turned = |x: Tensor<T>| if call.flag("reverse")? { x.flip(axis as isize) } else { Ok(x) };
    x = turned(x)?;
    if call.flag("exclusive")? && x.numel() > 0 {
        x = x.pad([&vec![0; 2 * (x.rank() - 1 - axis)][..], &[1, -1]].concat(), Padding::Constant(identity))?;
    }
    Ok(turned(run(&x, axis as isize)?)?.into())
}
