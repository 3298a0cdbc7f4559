//! Gives the weights of `MatMulNBits` to the quantised kernels, which multiply without unpacking them in memory.

use std::sync::Arc;

use super::matcher::int;
use crate::onnx::graph::{Attribute, Call, Constants, Node, Op};
use crate::onnx::host::invalid;
use crate::onnx::value::{Value, for_floats};
use crate::{DType, Device, QuantFormat, QuantOptions, QuantTensor, Result, f16};

/// The levels in a block of ggml's q4_0 and q4_1.
const BLOCK: usize = 32;

/// Leaves the node as it is, unless its weights have 4 bits and their scales fit `f16` as nearly as the model asks.
pub fn repack(node: &mut Node, constants: &Constants, device: &Device, working: DType) -> Result<()> {
    let size =
        |name| int(node, name).and_then(|size| usize::try_from(size).ok()).filter(|size| (1..1 << 31).contains(size));
    let constant = |at| node.input(at).map(|slot| constants.get(&slot));
    let ("com.microsoft.MatMulNBits", Some(inputs), Some(outputs), Some(block), Some(Some(levels)), Some(Some(scales))) =
        (node.op.name, size("K"), size("N"), size("block_size"), constant(1), constant(2))
    else {
        return Ok(());
    };
    let (blocks, zeros) = (inputs / block, constant(3));
    let is_regular = int(node, "bits").unwrap_or(4) == 4 && block % BLOCK == 0 && inputs % block == 0;
    let has_sizes =
        levels.dtype() == DType::U8 && levels.numel() == outputs * inputs / 2 && scales.numel() == outputs * blocks;
    let takes = |zeros: &Value| zeros.dtype() == DType::U8 && zeros.numel() == outputs * blocks.div_ceil(2);
    if !is_regular || !has_sizes || !zeros.is_none_or(|zeros| zeros.is_some_and(takes)) {
        return Ok(());
    }
    let may_round = working != DType::F32
        || scales.dtype() != DType::F32
        || int(node, "accuracy_level").is_some_and(|level| level > 1);
    let (scales, zeros) = (scales.to_host()?, zeros.flatten().map(Value::to_host).transpose()?);
    // The scale of a block, and with zero points its least value.
    let header = |row: usize, at: usize| {
        let scale = scales.get(row * blocks + at).float();
        let zero = zeros.as_ref().map(|zeros| zeros.bytes[row * blocks.div_ceil(2) + at / 2] >> (at % 2 * 4) & 15);
        [scale].into_iter().chain(zero.map(|zero| -scale * f64::from(zero)))
    };
    let fits = |value: f64| {
        (f16::from_f64(value).to_f64() - value).abs() <= if may_round { 1e-3 * value.abs() + 1e-7 } else { 0.0 }
    };
    if !(0..outputs * blocks).all(|at| header(at / blocks, at % blocks).all(fits)) {
        return Ok(());
    }
    let mut bytes = Vec::new();
    for (at, pairs) in levels.to_host()?.bytes.chunks(BLOCK / 2).enumerate() {
        let (row, column) = (at * BLOCK / inputs, at * BLOCK % inputs);
        bytes.extend(header(row, column / block).flat_map(|value| f16::from_f64(value).to_le_bytes()));
        // ONNX puts neighbours in a byte, and ggml levels half a block apart.
        let level = |at: usize| pairs[at / 2] >> (at % 2 * 4) & 15;
        bytes.extend((0..BLOCK / 2).map(|at| level(at) | level(at + BLOCK / 2) << 4));
    }
    let format = if zeros.is_some() { QuantFormat::Q4_1 } else { QuantFormat::Q4_0 };
    let weight = QuantTensor::from_bytes(device, format, [outputs, inputs], &bytes)?;
    node.attributes.insert("weight".into(), Attribute::Packed(Arc::new(weight)));
    (node.op, node.inputs) = (Op::one(node.op.name, 2, "", multiply), vec![node.input(0), node.input(5)]);
    Ok(())
}

fn multiply(call: &Call) -> Result<Value> {
    let Some(Attribute::Packed(weight)) = call.node.attributes.get("weight") else {
        return Err(invalid("it has no weight"));
    };
    for_floats!(call.frame.half.unwrap_or(call.input(0)?.dtype()), T => {
        let bias = call.optional_tensor::<T>(1)?;
        let options = bias.iter().fold(QuantOptions::default(), QuantOptions::bias);
        Ok(call.tensor::<T>(0)?.quant_matmul_with(weight, options)?.into())
    })
}
