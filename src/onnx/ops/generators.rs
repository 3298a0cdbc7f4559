//! Ops that make a tensor from nothing, random ones among them. A `seed` names no generator, so it is refused.

use crate::onnx::call::{required, size, sizes};
use crate::onnx::graph::{Call, Node, Op};
use crate::onnx::host::{Host, Scalar, ensure, folds};
use crate::onnx::value::{Value, expect_shape};
use crate::{DType, Result, Tensor};

pub const OPS: &[Op] = &[
    Op::one("ConstantOfShape", 1, "value", |call| {
        let value = call.table("value")?.cloned().unwrap_or(Host::scalar(DType::F32, Scalar::Float(0.0)));
        Value::from(value).reshape(&[])?.expand(&call.host_sizes(0)?, call.device())
    }),
    Op::one("Range", 3, "stash_type=1", range).settings(&[0, 1, 2]),
    Op::one("EyeLike", 1, "dtype k", |call| {
        let [rows, columns] = call.input(0)?.dims()?;
        let offsets = call.positions(columns, 1)?.sub(call.positions(rows, 2)?)?;
        like(call, offsets.eq(call.int_or("k", 0)?.clamp(i32::MIN.into(), i32::MAX.into()))?.into())
    }),
    Op::one("RandomNormal", 0, "dtype mean scale shape", |call| normal(call, &stated_shape(call)?)),
    Op::one("RandomNormalLike", 1, "dtype mean scale", |call| normal(call, call.input(0)?.shape())),
    Op::one("RandomUniform", 0, "dtype high low shape", |call| uniform(call, &stated_shape(call)?)),
    Op::one("RandomUniformLike", 1, "dtype high low", |call| uniform(call, call.input(0)?.shape())),
    Op::one("Bernoulli", 1, "dtype", |call| like(call, call.frame.rng.bernoulli(&call.tensor::<f32>(0)?)?.into())),
    Op::one("Multinomial", 1, "dtype=6|7 sample_size", |call| {
        let (chances, samples) = (call.tensor::<f32>(0)?.softmax(-1)?, size(call.int_or("sample_size", 1)?)?);
        let drawn = chances.multinomial(samples, true, call.frame.rng)?;
        Value::from(drawn).cast(call.element_type("dtype")?.unwrap_or(DType::I32))
    }),
    Op::many("Dropout", [3, 2], "ratio", dropout).settings(&[1]),
];

/// Whether two runs of `node` may differ.
pub fn is_random(node: &Node) -> bool {
    node.op.name.starts_with("Random") || matches!(node.op.name, "Bernoulli" | "Dropout" | "Multinomial")
}

fn stated_shape(call: &Call) -> Result<Vec<usize>> {
    sizes(required(call.ints("shape")?, "shape")?)
}

/// In the type that `dtype` names, or else in the input's.
fn like(call: &Call, y: Value) -> Result<Value> {
    y.cast(call.element_type("dtype")?.or(call.optional(0).map(Value::dtype)).unwrap_or(DType::F32))
}

fn normal(call: &Call, shape: &[usize]) -> Result<Value> {
    like(call, call.frame.rng.normal::<f32>(shape, call.float_or("mean", 0.0)?, call.float_or("scale", 1.0)?)?.into())
}

fn uniform(call: &Call, shape: &[usize]) -> Result<Value> {
    like(call, call.frame.rng.uniform::<f32>(shape, call.float_or("low", 0.0)?, call.float_or("high", 1.0)?)?.into())
}

fn dropout(call: &Call) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let trains = call.frame.training && call.host_scalar(2)?.is_some_and(|mode| mode.int() != 0);
    let ratio = if trains { call.host_scalar(1)?.map_or(0.5, Scalar::float) as f32 } else { 0.0 };
    if ratio == 0.0 {
        return Ok(vec![
            x.clone(),
            Value::from(Host::scalar(DType::Bool, true.into())).expand(x.shape(), call.device())?,
        ]);
    }
    if !call.wants(1) {
        return Ok(vec![map_floats!(call, x => x.dropout(ratio, call.frame.rng)?)?]);
    }
    let factors = Tensor::<f32>::ones(call.device(), x.shape())?.dropout(ratio, call.frame.rng)?;
    Ok(vec![call.in_f32(|x| x.mul(&factors))?, factors.ne(0)?.into()])
}

fn range(call: &Call) -> Result<Value> {
    let [start, limit, step] = [0, 1, 2].map(|at| required(call.host_scalar(at)?, "a bound"));
    let (dtype, start, limit, step) = (call.input(0)?.dtype(), start?, limit?, step?);
    ensure!(step.float() != 0.0, "its step is 0");
    let len = match (start, limit, step) {
        (Scalar::Int(start), Scalar::Int(limit), Scalar::Int(step)) => {
            let span = (i128::from(limit) - i128::from(start)) * i128::from(step.signum());
            (span.max(0) as u128).div_ceil(step.unsigned_abs().into()).min(i64::MAX as u128) as i64
        }
        _ => ((limit.float() - start.float()) / step.float()).ceil().max(0.0) as i64,
    };
    let shape = [size(len)?];
    expect_shape(&shape)?;
    if folds(&shape) {
        let element = |at: i64| match start {
            Scalar::Int(start) => Scalar::Int(start.wrapping_add(at.wrapping_mul(step.int()))),
            Scalar::Float(start) => Scalar::Float(start + at as f64 * step.float()),
        };
        return Ok(Host::new(dtype, &shape, (0..len).map(element)).into());
    }
    let steps = call.positions(shape[0], 1)?;
    match start {
        Scalar::Int(start) => Value::from(steps.cast::<i64>()?.mul(step.int())?.add(start)?),
        Scalar::Float(start) => steps.cast::<f32>()?.mul(step.float())?.add(start)?.into(),
    }
    .cast(dtype)
}
