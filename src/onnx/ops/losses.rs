//! Classification losses, for [batch, classes, …] scores.

use super::activations::log_softmax;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::invalid;
use crate::onnx::value::Value;
use crate::{CrossEntropyOptions, Reduction, Result, Tensor};

const ATTRIBUTES: &str = "ignore_index reduction=none|sum|mean";

pub const OPS: &[Op] = &[
    Op::one("NegativeLogLikelihoodLoss", 3, ATTRIBUTES, |call| call.in_f32(|x| loss(call, &x))).settings(&[2]),
    Op::many("SoftmaxCrossEntropyLoss", [3, 2], ATTRIBUTES, |call| {
        let (logarithms, dtype) = (log_softmax(&call.tensor(0)?, 1)?, call.input(0)?.dtype());
        [loss(call, &logarithms)?, logarithms].map(|y| Value::from(y).cast(dtype)).into_iter().collect()
    })
    .settings(&[2]),
];

fn loss(call: &Call, logarithms: &Tensor<f32>) -> Result<Tensor<f32>> {
    let reduction = match call.text_or("reduction", "mean")? {
        "none" => Reduction::None,
        "sum" => Reduction::Sum,
        _ => Reduction::Mean,
    };
    // By default no label is ignored.
    let ignored = call.int_or("ignore_index", (i32::MIN + 1).into())?;
    let ignored = ignored.try_into().map_err(|_| invalid(format_args!("`ignore_index` is {ignored}")))?;
    let (options, weight) = (CrossEntropyOptions::from(reduction).ignore_index(ignored), call.optional_tensor(2)?);
    logarithms.nll_loss(&call.indices(1)?, weight.as_ref().map_or(options, |weight| options.weight(weight)))
}
