//! The ops that onnxruntime's quantiser and optimiser write. Products sum exact integers. The others are a float op
//! between a dequantisation and a quantisation.

use super::activations::softmax_from;
use super::microsoft::embed_norm;
use super::microsoft_attention::attend_projected;
use super::pooling::{average_pool, global};
use super::quantized::{byte_matmul, centred, dynamically_quantized, quantized, zero_point};
use super::reductions::Kind;
use crate::onnx::call::required;
use crate::onnx::graph::{ANY, Call, Op};
use crate::onnx::host::ensure;
use crate::onnx::value::Value;
use crate::{Result, Tensor};

type Single = Tensor<f32>;

pub const OPS: &[Op] = &[
    Op::one("com.microsoft.MatMulIntegerToFloat", 7, "", |call| Ok(scaled_product(call)?.into())).settings(&[2, 3]),
    Op::one("com.microsoft.DynamicQuantizeMatMul", 5, "", |call| {
        let [a, scale, zero] = dynamically_quantized(call, call.input(0)?)?.map(Some);
        let [b, b_scale, b_zero, bias] = call.picked([1, 2, 3, 4]);
        Ok(scaled_product(&call.with_inputs([a, b, scale, b_scale, zero, b_zero, bias]))?.into())
    })
    .settings(&[2]),
    Op::one("com.microsoft.QGemm", 9, "alpha transA transB", gemm).settings(&[1, 4, 7]),
    Op::many(
        "com.microsoft.QAttention",
        [9, 2],
        "num_heads unidirectional mask_filter_value scale do_rotary=0 past_present_share_buffer=0",
        |call| {
            let projected = scaled_product(&call.with_inputs(call.picked([0, 1, 3, 4, 6, 7, 2])))?;
            let [mask, past] = call.picked([5, 8]);
            attend_projected(&call.with_inputs([None, None, None, mask, past]), &projected)
        },
    )
    .settings(&[3, 4]),
    Op::many("com.microsoft.QEmbedLayerNormalization", [18, 2], "epsilon", |call| {
        let input = |at| match call.optional(at) {
            Some(_) if (2..7).contains(&at) => Ok(Some(real(call, [at, at + 6, at + 11])?.into())),
            other => Ok(other.cloned()),
        };
        embed_norm(&call.with_inputs((0..8).map(input).collect::<Result<Vec<_>>>()?))
    })
    .settings(&[8, 9, 10, 11, 12]),
    Op::one("com.microsoft.QLinearAdd", 8, "", |call| {
        requantized(call, real(call, [0, 1, 2])?.add(real(call, [3, 4, 5])?)?, 6, 0)
    })
    .settings(&[1, 4, 6]),
    Op::one("com.microsoft.QLinearMul", 8, "", |call| {
        requantized(call, real(call, [0, 1, 2])?.mul(real(call, [3, 4, 5])?)?, 6, 0)
    })
    .settings(&[1, 4, 6]),
    Op::one("com.microsoft.QLinearWhere", 9, "", |call| {
        let y = call.tensor::<bool>(0)?.where_cond(real(call, [1, 2, 3])?, real(call, [4, 5, 6])?)?;
        requantized(call, y, 7, 1)
    })
    .settings(&[2, 5, 7]),
    Op::one("com.microsoft.QLinearConcat", ANY, "axis", |call| {
        let parts = (2..call.inputs.len()).step_by(3).map(|at| real(call, [at, at + 1, at + 2]).map(Value::from));
        let y = Value::concat(&parts.collect::<Result<Vec<_>>>()?, required(call.int("axis")?, "axis")?, call.device())?;
        requantized(call, call.typed(&y)?, 0, 2)
    })
    .settings(&[0]),
    Op::one("com.microsoft.QLinearSigmoid", 5, "", |call| unary(call, |call| call.in_f32(|x| x.sigmoid())))
        .settings(&[1, 3]),
    Op::one("com.microsoft.QLinearLeakyRelu", 5, "alpha", |call| {
        unary(call, |call| call.in_f32(|x| x.leaky_relu(call.float_or("alpha", 0.01)?)))
    })
    .settings(&[1, 3]),
    Op::one("com.microsoft.QLinearSoftmax", 5, "axis opset", |call| {
        unary(call, |call| softmax_from(call, required(call.int("opset")?, "opset")?))
    })
    .settings(&[1, 3]),
    Op::one("com.microsoft.QLinearGlobalAveragePool", 5, "channels_last=0", |call| {
        unary(call, |call| global(call, Kind::Mean))
    })
    .settings(&[1, 3]),
    Op::one(
        "com.microsoft.QLinearAveragePool",
        5,
        "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode count_include_pad kernel_shape pads strides channels_last=0",
        |call| unary(call, average_pool),
    )
    .settings(&[1, 3]),
];

/// The numbers for which these inputs stand.
fn real(call: &Call, [levels, scale, zero]: [usize; 3]) -> Result<Single> {
    centred(call, levels, zero_point(call, zero)?)?.mul(call.converted::<f32>(scale)?)
}

/// By the input `scale` and the zero point after it, in the type of the input `like`.
fn requantized(call: &Call, y: Single, scale: usize, like: usize) -> Result<Value> {
    let dtype = call.optional(scale + 1).unwrap_or(call.input(like)?).dtype();
    quantized(y.div(call.converted::<f32>(scale)?)?, zero_point(call, scale + 1)?, dtype)
}

fn unary(call: &Call, op: fn(&Call) -> Result<Value>) -> Result<Value> {
    let y = op(&call.with_inputs([Some(real(call, [0, 1, 2])?.into())]))?;
    requantized(call, call.typed(&y)?, 3, 0)
}

/// The inputs are the two matrices, their scales, their zero points, and a bias of floats.
fn scaled_product(call: &Call) -> Result<Single> {
    let scale = call.tensor::<f32>(2)?.mul(call.tensor::<f32>(3)?)?;
    let y = byte_matmul(call, [0, 4], [1, 5])?.cast::<f32>()?.mul(scale)?;
    call.optional_tensor::<f32>(6)?.iter().try_fold(y, |y, bias| y.add(bias))
}

fn gemm(call: &Call) -> Result<Value> {
    let operand = |at: usize, transposed| {
        let x = call.input(at)?;
        ensure!(x.rank() == 2, "it takes matrices");
        x.permute(if call.flag(transposed)? { &[1, 0] } else { &[0, 1] }).map(Some)
    };
    let [a_zero, b_zero] = call.picked([2, 5]);
    let sums =
        byte_matmul(&call.with_inputs([operand(0, "transA")?, a_zero, operand(3, "transB")?, b_zero]), [0, 1], [2, 3])?;
    let sums = call.optional_tensor::<i32>(6)?.iter().try_fold(sums, |sums, bias| sums.add(bias))?;
    let scale = call.tensor::<f32>(1)?.mul(call.tensor::<f32>(4)?)?.mul(call.float_or("alpha", 1.0)?)?;
    let y = sums.cast::<f32>()?.mul(scale)?;
    if call.optional(7).is_some() { requantized(call, y, 7, 0) } else { Ok(y.into()) }
}
