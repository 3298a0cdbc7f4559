//! onnxruntime's fused activations, products and norms.

use super::activations::swish;
use super::convolution::convolve;
use super::elementwise::add;
use super::indexing::taken;
use super::norms::RowNorm;
use super::products::gemm;
use crate::onnx::call::required;
use crate::onnx::graph::{Call, Op};
use crate::onnx::value::{Value, for_floats, position};
use crate::{Float, Result, Tensor};

const EPSILON: f32 = 1e-12;

pub const OPS: &[Op] = &[
    Op::one("com.microsoft.Gelu", 1, "", |call| map_floats!(call, x => x.gelu()?)),
    Op::one(
        "com.microsoft.BiasGelu",
        2,
        "",
        |call| for_floats!(call.dtype(&[0, 1])?, T => Ok(biased::<T>(call)?.gelu()?.into())),
    ),
    Op::one(
        "com.microsoft.FastGelu",
        2,
        "",
        |call| for_floats!(call.dtype(&[0, 1])?, T => Ok(biased::<T>(call)?.gelu_tanh()?.into())),
    ),
    Op::one("com.microsoft.QuickGelu", 1, "alpha", |call| call.in_f32(|x| swish(&x, call.float_or("alpha", 1.702)?))),
    Op::one("com.microsoft.FusedMatMul", 2, "alpha transA transB transBatchA transBatchB", |call| {
        let call = &call.with_inputs([batched(call, 0, "transBatchA")?, batched(call, 1, "transBatchB")?].map(Some));
        for_floats!(call.dtype(&[0, 1])?, T => gemm::<T>(call))
    }),
    Op::one(
        "com.microsoft.FusedGemm",
        3,
        "alpha beta transA transB activation_alpha activation_beta \
         activation=Relu|Sigmoid|Tanh|LeakyRelu|HardSigmoid|Elu|Softplus",
        |call| for_floats!(call.dtype(&[0, 1])?, T => activated(call, call.typed::<T>(&gemm::<T>(call)?)?)),
    ),
    Op::one(
        "com.microsoft.FusedConv",
        4,
        "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides activation_params \
         activation=Relu|Sigmoid|Tanh|LeakyRelu|Clip|HardSigmoid",
        |call| {
            for_floats!(call.dtype(&[0, 1])?, T => {
                let y = convolve::<T>(call, &call.tensor(0)?, &call.tensor(1)?, call.optional_tensor(2)?.as_ref())?;
                activated(call, call.optional_tensor::<T>(3)?.iter().try_fold(y, |y, residual| y.add(residual))?)
            })
        },
    ),
    Op::many("com.microsoft.SkipLayerNormalization", [5, 4], "epsilon", |call| skip_norm(call, true)),
    Op::many("com.microsoft.SkipSimplifiedLayerNormalization", [4, 4], "epsilon", |call| skip_norm(call, false)),
    Op::many("com.microsoft.EmbedLayerNormalization", [9, 3], "epsilon mask_index_type", embed_norm),
];

/// With the attribute `moved`, the input's first axis holds the rows of its matrices.
fn batched(call: &Call, at: usize, moved: &str) -> Result<Value> {
    let x = call.input(at)?;
    let mut order: Vec<usize> = (0..x.rank()).collect();
    if call.flag(moved)? && x.rank() > 2 {
        order[..x.rank() - 1].rotate_left(1);
    }
    x.permute(&order)
}

fn biased<T: Float>(call: &Call) -> Result<Tensor<T>> {
    call.optional_tensor::<T>(1)?.iter().try_fold(call.tensor::<T>(0)?, |x, bias| x.add(bias))
}

fn activated<T: Float>(call: &Call, x: Tensor<T>) -> Result<Value> {
    let parameter = |at: usize| {
        let listed = call.floats("activation_params")?.and_then(|all| all.get(at).copied());
        required(listed.or(call.float(["activation_alpha", "activation_beta"][at])?), "the activation's parameter")
    };
    Ok(Value::from(match call.text_or("activation", "")? {
        "Relu" => x.relu()?,
        "Sigmoid" => x.sigmoid()?,
        "Tanh" => x.tanh()?,
        "Softplus" => x.softplus()?,
        "Elu" => x.elu(parameter(0)?)?,
        "LeakyRelu" => x.leaky_relu(parameter(0)?)?,
        "Clip" => x.clamp(f64::from(parameter(0)?), f64::from(parameter(1)?))?,
        "HardSigmoid" => x.mul(parameter(0)?)?.add(parameter(1)?)?.clamp(0.0, 1.0)?,
        _ => x,
    }))
}

fn skip_norm(call: &Call, centres: bool) -> Result<Vec<Value>> {
    let sum = add(call, call.input(0)?, call.input(1)?)?;
    let sum = call.optional(3 + usize::from(centres)).into_iter().try_fold(sum, |sum, bias| add(call, &sum, bias))?;
    let (axis, eps) = (position(-1, sum.rank())?, call.float_or("epsilon", EPSILON)?);
    let norm = RowNorm { axis, centres, eps, weight: Some(call.input(2)?), bias: call.optional(3).filter(|_| centres) };
    Ok([norm.outputs(call, &sum)?, vec![sum]].concat())
}

pub fn embed_norm(call: &Call) -> Result<Vec<Value>> {
    let [batch, tokens] = call.input(0)?.dims()?;
    let rows = |table: usize, ids: &Tensor<i32>| {
        call.input(table).and_then(|table| table.dims::<2>().and_then(|_| taken(call, table, 0, ids)))
    };
    let places = if call.optional(8).is_some() { call.indices(8)? } else { call.positions(tokens, 1)? };
    let mut sum = add(call, &rows(2, &call.indices(0)?)?, &rows(3, &places)?)?;
    if call.optional(1).is_some() {
        sum = add(call, &sum, &rows(4, &call.indices(1)?)?)?;
    }
    let lengths = match call.optional(7) {
        Some(_) => call.indices(7)?.eq(1)?.cast::<i32>()?.sum(1)?,
        None => Tensor::zeros(call.device(), [batch])?,
    };
    let norm = RowNorm {
        axis: 2,
        centres: true,
        eps: call.float_or("epsilon", EPSILON)?,
        weight: call.optional(5),
        bias: call.optional(6),
    };
    Ok(vec![norm.apply(call, &sum)?, lengths.into(), sum])
}
