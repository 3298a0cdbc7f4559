//! Quantisation to bytes, and products of those.

use super::convolution::{self, convolve, per_channel};
use super::indexing::{from_start, taken};
use super::products::affine;
use super::shapes::padded;
use crate::onnx::call::size;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{count, ensure, invalid};
use crate::onnx::value::{Value, for_floats};
use crate::{DType, Padding, Result, Tensor};

type Single = Tensor<f32>;

/// So many products of two bytes' differences sum exactly in `f32`.
const EXACT_TERMS: usize = (1 << 24) / (255 * 255);

pub const OPS: &[Op] = &[
    // `saturate` concerns only floats of 8 bits, which are refused.
    Op::one("QuantizeLinear", 3, "axis block_size output_dtype precision=0|1 saturate", |call| {
        let dtype = call.optional(2).map(Value::dtype).or(call.element_type("output_dtype")?).unwrap_or(DType::U8);
        let levels = call.converted::<f32>(0)?.div(spread(call, call.converted(1)?)?)?;
        quantized(levels, zero_point(call, 2)?.map(|zero| spread(call, zero)).transpose()?, dtype)
    })
    .settings(&[1]),
    Op::one("DequantizeLinear", 3, "axis block_size output_dtype", |call| {
        let zero = zero_point(call, 2)?.map(|zero| spread(call, zero)).transpose()?;
        let y = centred(call, 0, zero)?.mul(spread(call, call.converted(1)?)?)?;
        Value::from(y).cast(call.element_type("output_dtype")?.unwrap_or(call.input(1)?.dtype()))
    })
    .settings(&[1]),
    Op::many("DynamicQuantizeLinear", [1, 3], "", |call| Ok(dynamically_quantized(call, call.input(0)?)?.into())),
    Op::one("MatMulInteger", 4, "", |call| Ok(byte_matmul(call, [0, 2], [1, 3])?.into())),
    Op::one("QLinearMatMul", 8, "", |call| {
        let scale = per_row(call.converted(1)?)?.mul(call.converted::<f32>(4)?)?.div(call.converted::<f32>(6)?)?;
        quantized(
            byte_matmul(call, [0, 2], [3, 5])?.cast::<f32>()?.mul(scale)?,
            zero_point(call, 7)?,
            call.input(7)?.dtype(),
        )
    })
    .settings(&[1, 4, 6]),
    Op::one("ConvInteger", 4, convolution::ATTRIBUTES, |call| Ok(byte_convolution(call, [0, 2], [1, 3])?.into())),
    Op::one("QLinearConv", 9, convolution::ATTRIBUTES, |call| {
        let sums = byte_convolution(call, [0, 2], [3, 5])?;
        let rank = sums.rank();
        let sums =
            call.optional_tensor::<i32>(8)?.iter().try_fold(sums, |sums, bias| sums.add(per_channel(bias, rank)?))?;
        let scale =
            per_channel(&call.tensor::<f32>(4)?, rank)?.mul(call.tensor::<f32>(1)?)?.div(call.tensor::<f32>(6)?)?;
        quantized(sums.cast::<f32>()?.mul(scale)?, zero_point(call, 7)?, call.input(7)?.dtype())
    })
    .settings(&[1, 4, 6]),
    // `accuracy_level` allows less precision, and never asks for more than the input's.
    Op::one("com.microsoft.MatMulNBits", 6, "K N bits=2|4|8 block_size accuracy_level weight_prepacked=0", n_bits)
        .without(&[4])
        .settings(&[2, 3]),
    Op::one(
        "com.microsoft.GatherBlockQuantized",
        4,
        "bits=2|4|8 block_size gather_axis=0 quantize_axis=1|-1",
        gathered,
    )
    .settings(&[2]),
];

/// The bytes, their scale and their zero point.
pub fn dynamically_quantized(call: &Call, x: &Value) -> Result<[Value; 3]> {
    let x = call.typed::<f32>(x)?;
    let all = if x.numel() == 0 { Tensor::zeros(call.device(), [1])? } else { x.clone() };
    let least = all.min(..)?.minimum(0)?;
    let range = all.max(..)?.maximum(0)?.sub(&least)?;
    let scale = range.eq(0)?.where_cond::<f32>(1, range.div(255)?)?;
    let zero = least.neg()?.div(&scale)?.clamp(0.0, 255.0)?.round()?;
    Ok([quantized(x.div(&scale)?, Some(zero.clone()), DType::U8)?, scale.into(), zero.cast::<u8>()?.into()])
}

pub fn zero_point(call: &Call, at: usize) -> Result<Option<Single>> {
    call.optional(at).map(|_| call.converted(at)).transpose()
}

pub fn centred(call: &Call, at: usize, zero: Option<Single>) -> Result<Single> {
    zero.iter().try_fold(call.converted::<f32>(at)?, |x, zero| x.sub(zero))
}

pub fn quantized(levels: Single, zero: Option<Single>, dtype: DType) -> Result<Value> {
    let (least, most) = match dtype {
        DType::U8 => (0.0, 255.0),
        DType::I8 => (-128.0, 127.0),
        _ => return Err(invalid(format_args!("it cannot quantise to {dtype}"))),
    };
    Value::from(zero.iter().try_fold(levels.round()?, |levels, zero| levels.add(zero))?.clamp(least, most)?).cast(dtype)
}

/// A scale or a zero point for all the input, for each index of `axis` or for each block, as it broadcasts.
fn spread(call: &Call, values: Single) -> Result<Single> {
    if values.numel() == 1 {
        return values.reshape::<usize>([]);
    }
    let (x, axis) = (call.input(0)?, call.axis_or(1)?);
    match size(call.int_or("block_size", 0)?)? {
        0 => per_channel(&values, x.rank() + 1 - axis),
        block => values.repeat_interleave(block.min(x.shape()[axis]), axis as isize)?.narrow(
            axis as isize,
            0,
            x.shape()[axis],
        ),
    }
}

fn per_row(values: Single) -> Result<Single> {
    if values.rank() == 1 && values.numel() > 1 { values.unsqueeze(1) } else { Ok(values) }
}

/// The sum of `part` over runs of `0..len`, each of them short enough to be exact.
fn exact_sum(len: usize, run: usize, part: impl Fn(usize, usize) -> Result<Single>) -> Result<Tensor<i32>> {
    let own = |start: usize| part(start, run.min(len - start))?.cast::<i32>();
    (run..len).step_by(run).try_fold(own(0)?, |sum, start| sum.add(own(start)?))
}

/// Each operand is the places of its bytes and of its zero point.
pub fn byte_matmul(call: &Call, a: [usize; 2], b: [usize; 2]) -> Result<Tensor<i32>> {
    ensure!(
        [a[0], b[0]].iter().all(|&at| call.optional(at).is_some_and(|x| x.dtype().bytes() == 1 && x.rank() > 0)),
        "it takes matrices of bytes"
    );
    let (a, b) = (
        centred(call, a[0], zero_point(call, a[1])?.map(per_row).transpose()?)?,
        centred(call, b[0], zero_point(call, b[1])?)?,
    );
    let (len, inner) = (a.shape()[a.rank() - 1], b.rank().saturating_sub(2));
    ensure!(b.shape()[inner] == len, "{:?} and {:?} cannot be multiplied", a.shape(), b.shape());
    exact_sum(len, EXACT_TERMS, |start, len| a.narrow(-1, start, len)?.matmul(&b.narrow(inner as isize, start, len)?))
}

fn byte_convolution(call: &Call, x: [usize; 2], weight: [usize; 2]) -> Result<Tensor<i32>> {
    let (rank, groups) = (call.input(x[0])?.rank(), size(call.int_or("group", 1)?)?);
    let zero = zero_point(call, weight[1])?.map(|zero| per_channel(&zero, rank + 1)).transpose()?;
    let (x, weight) = (centred(call, x[0], zero_point(call, x[1])?)?, centred(call, weight[0], zero)?);
    ensure!(rank > 2 && weight.rank() == rank, "{:?} and {:?} cannot be convolved", x.shape(), weight.shape());
    let (channels, taps) = (weight.shape()[1], count(&weight.shape()[2..]));
    let x = x.reshape([&[x.shape()[0], groups, channels], &x.shape()[2..]].concat())?;
    let over = |start, len, weight: &Single| {
        convolve(call, &x.narrow(2, start, len)?.flatten(1, 2)?, &weight.narrow(1, start, len)?, None)
    };
    if taps <= EXACT_TERMS {
        return exact_sum(channels, EXACT_TERMS / taps.max(1), |start, len| over(start, len, &weight));
    }
    // Even one channel's window is too long, so each pass has zeros for all but a run of its taps.
    let runs = call.positions(taps, 1)?.div(EXACT_TERMS as i64)?.reshape(&weight.shape()[2..])?;
    let passes = taps.div_ceil(EXACT_TERMS);
    exact_sum(channels * passes, 1, |at, len| {
        over(at / passes, len, &runs.eq((at % passes) as i64)?.where_cond(&weight, 0)?)
    })
}

/// The [outputs, inputs] matrix for which the inputs 1 to 3 stand: packed levels, and each block's scale and zero point.
fn unpacked(call: &Call, [outputs, inputs]: [usize; 2]) -> Result<Single> {
    let block = call.count("block_size")?;
    let (bits, blocks) = (size(call.int_or("bits", 4)?)?, inputs.div_ceil(block));
    // The `len` levels of each row, lowest bits first, as [outputs, blocks, …].
    let levels = |at: usize, len: usize| {
        let bytes =
            call.typed::<u8>(&call.input(at)?.reshape(&[outputs, (len * bits).div_ceil(8), 1])?)?.cast::<f32>()?;
        let places = call.positions(8 / bits, 1)?.cast::<f32>()?.mul(-(bits as f64))?.exp2()?;
        let shifted = bytes.mul(places)?.floor()?;
        let levels = shifted.sub(shifted.mul(0.5f64.powi(bits as i32))?.floor()?.mul(1 << bits)?)?;
        levels.flatten(1, 2)?.narrow(1, 0, len)?.reshape([outputs, blocks, len / blocks])
    };
    let per_block = |at: usize| call.typed::<f32>(&call.input(at)?.reshape(&[outputs, blocks, 1])?);
    let zeros = match call.optional(3).map(Value::dtype) {
        None => Tensor::full(call.device(), [], (1 << (bits - 1)) as f32)?,
        Some(DType::U8) => levels(3, blocks)?,
        Some(_) => per_block(3)?,
    };
    levels(1, blocks * block)?.sub(zeros)?.mul(per_block(2)?)?.flatten(1, 2)?.narrow(1, 0, inputs)
}

/// An embedding whose rows are packed as those of `MatMulNBits`. Only the chosen rows are unpacked.
fn gathered(call: &Call) -> Result<Value> {
    let ([rows, bytes], [_, blocks]) = (call.input(0)?.dims()?, call.input(2)?.dims()?);
    let (ids, bits) = (from_start(call.indices(1)?, rows)?, size(call.int_or("bits", 4)?)?);
    let (width, whole) = (bytes * 8 / bits, blocks * (call.count("block_size")? * bits / 8));
    let [levels, scales, zeros] = [0, 2, 3].map(|at| {
        call.optional(at)
            .map(|x| x.dims::<2>().and_then(|_| taken(call, x, 0, &ids.reshape([ids.numel()])?)))
            .transpose()
    });
    let filled = [[0, 0], [0, whole as isize - bytes as isize]];
    let levels = levels?.map(|levels| padded(call, &levels, &filled, Padding::Constant(0.0))).transpose()?;
    let y = unpacked(&call.with_inputs([None, levels, scales?, zeros?]), [ids.numel(), width])?;
    let dtype = call.frame.half.unwrap_or(call.input(2)?.dtype());
    Value::from(y).cast(dtype)?.reshape(&[ids.shape(), &[width]].concat())
}

fn n_bits(call: &Call) -> Result<Value> {
    let weight = unpacked(call, [call.count("N")?, call.count("K")?])?;
    for_floats!(call.frame.half.unwrap_or(call.input(0)?.dtype()), T => {
        let weight = weight.cast::<T>()?.transpose(0, 1)?;
        Ok(affine::<T>(&call.tensor(0)?, &weight, call.optional_tensor(5)?.as_ref())?.into())
    })
}
