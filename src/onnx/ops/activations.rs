//! Activations, and softmax with its kin.

use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{count, ensure};
use crate::onnx::value::{Value, for_floats, for_numbers};
use crate::{Result, Tensor};

pub const OPS: &[Op] = &[
    Op::one("Relu", 1, "", |call| match call.input(0)?.dtype() {
        dtype if dtype.is_float() => map_floats!(call, x => x.relu()?),
        dtype => for_numbers!(dtype, T => Ok(call.tensor::<T>(0)?.maximum(0)?.into())),
    }),
    Op::one("Sigmoid", 1, "", |call| map_floats!(call, x => x.sigmoid()?)),
    Op::one("Softplus", 1, "", |call| map_floats!(call, x => x.softplus()?)),
    Op::one("Mish", 1, "", |call| map_floats!(call, x => x.mish()?)),
    Op::one("HardSwish", 1, "", |call| map_floats!(call, x => x.hardswish()?)),
    Op::one("LeakyRelu", 1, "alpha", |call| map_floats!(call, x => x.leaky_relu(call.float_or("alpha", 0.01)?)?)),
    Op::one("Elu", 1, "alpha", |call| map_floats!(call, x => x.elu(call.float_or("alpha", 1.0)?)?)),
    Op::one(
        "Gelu",
        1,
        "approximate=none|tanh",
        |call| map_floats!(call, x => if is_tanh(call)? { x.gelu_tanh()? } else { x.gelu()? }),
    ),
    Op::one("Swish", 1, "alpha", |call| call.in_f32(|x| swish(&x, call.float_or("alpha", 1.0)?))),
    Op::one("SwiGLU", 2, "alpha", |call| gated(call, |x| swish(&x, call.float_or("alpha", 1.0)?))),
    Op::one("GeGLU", 2, "approximate=none|tanh", |call| {
        gated(call, |x| if is_tanh(call)? { x.gelu_tanh() } else { x.gelu() })
    }),
    Op::one("Selu", 1, "alpha gamma", |call| {
        call.in_f32(|x| x.elu(call.float_or("alpha", 1.673_263_2)?)?.mul(call.float_or("gamma", 1.050_701)?))
    }),
    Op::one("Celu", 1, "alpha", |call| {
        let alpha = call.float_or("alpha", 1.0)?;
        call.in_f32(|x| x.gt(0)?.where_cond(&x, x.clamp(None, 0.0)?.div(alpha)?.expm1()?.mul(alpha)?))
    }),
    Op::one("HardSigmoid", 1, "alpha beta", |call| {
        call.in_f32(|x| x.mul(call.float_or("alpha", 0.2)?)?.add(call.float_or("beta", 0.5)?)?.clamp(0.0, 1.0))
    }),
    Op::one("Softsign", 1, "", |call| call.in_f32(|x| x.div(x.abs()?.add(1)?))),
    Op::one("ThresholdedRelu", 1, "alpha", |call| {
        call.in_f32(|x| x.gt(call.float_or("alpha", 1.0)?)?.where_cond(&x, 0))
    }),
    Op::one("Shrink", 1, "bias lambd", |call| {
        let (bias, lambda) = (call.float_or("bias", 0.0)?, call.float_or("lambd", 0.5)?);
        call.in_f32(|x| x.lt(-lambda)?.where_cond(x.add(bias)?, x.gt(lambda)?.where_cond::<f32>(x.sub(bias)?, 0)?))
    }),
    Op::one("PRelu", 2, "", |call| {
        for_floats!(call.dtype(&[0, 1])?, T => {
            let x = call.tensor::<T>(0)?;
            Ok(x.gt(0)?.where_cond::<T>(&x, x.mul(call.tensor::<T>(1)?)?)?.into())
        })
    }),
    Op::one("Softmax", 1, "axis", |call| softmax_from(call, call.node.opset)),
    Op::one("LogSoftmax", 1, "axis", |call| {
        lines(call, call.node.opset, |x, axis| {
            Value::from(log_softmax(&call.typed(x)?, axis as isize)?).cast(x.dtype())
        })
    }),
    Op::one("Hardmax", 1, "axis", |call| {
        lines(call, call.node.opset, |x, axis| {
            let first = call.typed::<f32>(x)?.argmax_keepdim(axis as isize)?;
            Value::from(first.eq(call.positions(x.shape()[axis], x.rank() - axis)?)?).cast(x.dtype())
        })
    }),
];

fn is_tanh(call: &Call) -> Result<bool> {
    Ok(call.text_or("approximate", "none")? == "tanh")
}

pub fn swish(x: &Tensor<f32>, alpha: f32) -> Result<Tensor<f32>> {
    if alpha == 1.0 { x.silu() } else { x.mul(x.mul(alpha)?.sigmoid()?) }
}

/// Accurate near 0 too: a class that is nearly certain gets log(1 − the other classes' probabilities).
pub fn log_softmax(x: &Tensor<f32>, axis: isize) -> Result<Tensor<f32>> {
    let y = x.log_softmax(axis)?;
    let is_likely = y.gt(-0.1)?;
    let others = is_likely.where_cond::<f32>(0, y.exp()?)?.sum_keepdim(axis)?;
    is_likely.where_cond(others.clamp(None, 0.5)?.neg()?.log1p()?, y)
}

fn gated(call: &Call, activation: impl Fn(Tensor<f32>) -> Result<Tensor<f32>>) -> Result<Value> {
    ensure!(call.input(0)?.shape() == call.input(1)?.shape(), "its inputs differ in shape");
    call.in_f32(|gate| activation(gate)?.mul(call.tensor::<f32>(1)?))
}

/// As `opset` defines it.
pub fn softmax_from(call: &Call, opset: i64) -> Result<Value> {
    lines(call, opset, |x, axis| for_floats!(x.dtype(), T => Ok(call.typed::<T>(x)?.softmax(axis as isize)?.into())))
}

/// Before opset 13, all the axes from `axis` on were one line.
fn lines(call: &Call, opset: i64, body: impl Fn(&Value, usize) -> Result<Value>) -> Result<Value> {
    let x = call.input(0)?;
    if opset >= 13 {
        return body(x, call.axis_or(-1)?);
    }
    let (outer, inner) = x.shape().split_at(call.axis_or(1)?);
    body(&x.reshape(&[count(outer), count(inner)])?, 1)?.reshape(x.shape())
}
