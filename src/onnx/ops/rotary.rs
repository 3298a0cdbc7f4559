//! Rotary embeddings from tables of cosines and sines, as one elementwise pass.

use super::attention::in_heads;
use crate::onnx::call::size;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::ensure;
use crate::onnx::value::{Value, dims};
use crate::{Result, Tensor};

type Single = Tensor<f32>;

pub const OPS: &[Op] = &[
    Op::one("RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", |call| {
        let table = |at| match call.optional(3) {
            Some(_) => call.tensor::<f32>(at)?.embedding(&call.indices(3)?),
            None => call.tensor(at),
        };
        embed(call, [table(1)?, table(2)?])
    })
    .settings(&[1, 2]),
    Op::one(
        "com.microsoft.RotaryEmbedding",
        4,
        "interleaved num_heads rotary_embedding_dim is_packed_batching=0 scale=1",
        |call| {
            let (mut ids, x) = (call.indices(1)?, call.input(0)?);
            ensure!(x.rank() >= 3, "its input has {} axes", x.rank());
            // One position is that of the first token.
            if ids.numel() == 1 {
                ids = ids.reshape([1, 1])?.add(call.positions(x.shape()[x.rank() - 2], 1)?)?;
            }
            embed(call, [call.tensor::<f32>(2)?.embedding(&ids)?, call.tensor::<f32>(3)?.embedding(&ids)?])
        },
    )
    .settings(&[2, 3]),
];

/// x·cos + (−second, first)·sin, where `axis` of `x`, counted from the end, has the two elements of each pair. Each of
/// `first` and `second` broadcasts over it, so nothing is joined, and a capture makes one dispatch of it all.
pub fn turned(
    call: &Call,
    x: &Single,
    [first, second]: [&Single; 2],
    [cos, sin]: [&Single; 2],
    axis: isize,
) -> Result<Single> {
    let is_first = call.positions(2, axis.unsigned_abs())?.eq(0)?;
    x.mul(cos)?.add(is_first.where_cond::<f32>(second.neg()?, first)?.mul(sin)?)
}

/// For [batch, heads, tokens, size] and tables of [batch, tokens, pairs]. Elements past the pairs stay.
pub fn rotated(call: &Call, x: &Single, tables: &[Single; 2], is_interleaved: bool) -> Result<Single> {
    let ([batch, heads, tokens, size], [_, _, pairs]) = (dims(x.shape())?, dims(tables[0].shape())?);
    let (axis, halves) = if is_interleaved { (-1, [pairs, 2]) } else { (-2, [2, pairs]) };
    let paired = x.narrow(3, 0, 2 * pairs)?.reshape([batch, heads, tokens, halves[0], halves[1]])?;
    let [cos, sin] = tables.each_ref().map(|table| table.unsqueeze(1)?.unsqueeze(axis));
    let y = turned(call, &paired, [&paired.narrow(axis, 0, 1)?, &paired.narrow(axis, 1, 1)?], [&cos?, &sin?], axis)?
        .flatten(3, 4)?;
    if size == 2 * pairs { Ok(y) } else { Tensor::concat(&[y, x.narrow(3, 2 * pairs, size - 2 * pairs)?], 3) }
}

fn embed(call: &Call, tables: [Single; 2]) -> Result<Value> {
    let [_, _, pairs] = dims(tables[0].shape())?;
    call.in_f32(|x| {
        let heads = match (x.rank(), call.int_or("num_heads", 0)?) {
            (3, 0) => x.split_heads(x.shape()[2] / (2 * pairs).max(1))?,
            _ => in_heads(call, x.clone(), "num_heads")?,
        };
        let width =
            Some(size(call.int_or("rotary_embedding_dim", 0)?)?).filter(|&width| width > 0).unwrap_or(heads.shape()[3]);
        ensure!(width == 2 * pairs, "its tables have {pairs} pairs, for {width} elements");
        let y = rotated(call, &heads, &tables, call.flag("interleaved")?)?;
        if x.rank() == 3 { y.merge_heads() } else { Ok(y) }
    })
}
