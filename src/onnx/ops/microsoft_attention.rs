//! onnxruntime's attention ops.

use super::attention::{Offset, Scoring, after_past, in_heads, per_sample};
use super::indexing::write_at;
use super::products::affine;
use super::rotary::rotated;
use super::shapes::padded;
use crate::onnx::call::{size, sizes};
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{ensure, invalid, largest};
use crate::onnx::value::{Value, dims, for_floats};
use crate::{Float, Padding, Result, Tensor};

pub const OPS: &[Op] = &[
    Op::many(
        "com.microsoft.Attention",
        [6, 2],
        "num_heads unidirectional qkv_hidden_sizes mask_filter_value scale do_rotary=0 past_present_share_buffer=0",
        |call| for_floats!(call.dtype(&[0, 1])?, T => attend_projected(call, &projected(call, &call.tensor::<T>(0)?)?)),
    ),
    Op::many("com.microsoft.MultiHeadAttention", [8, 3], "num_heads unidirectional mask_filter_value scale", |call| {
        for_floats!(call.dtype(&[0, 1, 2])?, T => multi_head::<T>(call))
    }),
    Op::many(
        "com.microsoft.GroupQueryAttention",
        [12, 3],
        "num_heads kv_num_heads scale softcap local_window_size do_rotary rotary_interleaved causal=1 smooth_softmax=0|-1 qk_output=0",
        |call| for_floats!(call.dtype(&[0, 1, 2])?, T => group_query::<T>(call)),
    )
    .settings(&[7, 8]),
    Op::one("com.microsoft.PackedAttention", 6, "num_heads qkv_hidden_sizes scale", |call| {
        for_floats!(call.dtype(&[0, 1])?, T => packed::<T>(call))
    }),
    Op::many("com.microsoft.RemovePadding", [2, 4], "", remove_padding),
    Op::one("com.microsoft.RestorePadding", 2, "", |call| map_floats!(call, x => restored(call, &x, 1)?)),
];

/// The queries, the keys and the values side by side, from one product with the inputs 1 and 2.
fn projected<T: Float>(call: &Call, x: &Tensor<T>) -> Result<Tensor<T>> {
    call.input(1)?.dims::<2>()?;
    affine(x, &call.tensor(1)?, call.optional_tensor(2)?.as_ref())
}

fn apart<T: Float>(call: &Call, projected: &Tensor<T>) -> Result<[Tensor<T>; 3]> {
    let [_, _, width] = dims(projected.shape())?;
    let widths = call.ints("qkv_hidden_sizes")?.map_or(Ok(vec![width / 3; 3]), sizes)?;
    let parts = projected.split(widths, -1)?;
    let heads = parts.iter().map(|part| part.split_heads(call.count("num_heads")?)).collect::<Result<Vec<_>>>()?;
    heads.try_into().map_err(|_| invalid("`qkv_hidden_sizes` is not three sizes"))
}

/// From the inputs `mask` and `bias`, for `keys` of which the last `new` are not from the past.
fn scoring<T: Float>(call: &Call, [mask, bias]: [usize; 2], [batch, new, keys]: [usize; 3]) -> Result<Scoring<T>> {
    let mut scoring = Scoring {
        scale: call.float("scale")?.filter(|&scale| scale != 0.0),
        offset: Offset::All(keys - new),
        right: call.flag("unidirectional")?.then_some(0),
        bias: call.optional_tensor(bias)?,
        ..Scoring::default()
    };
    if call.optional(mask).is_some() {
        let (mask, places) = (call.indices(mask)?, call.positions(keys, 1)?);
        let part = |at: usize| per_sample(mask.narrow(0, at * batch, batch)?);
        let seen = match *mask.shape() {
            [len] if len == batch => places.lt(part(0)?)?,
            [len] if len == 2 * batch => places.lt(part(0)?)?.logical_and(&places.ge(part(1)?)?)?,
            [_, _] => mask.gt(0)?.unsqueeze(1)?.unsqueeze(1)?,
            [_, _, _] => mask.gt(0)?.unsqueeze(1)?,
            _ => return Err(invalid(format_args!("a mask of {:?} is not supported", mask.shape()))),
        };
        let filler = f64::from(call.float_or("mask_filter_value", -10_000.0)?).max(-largest(T::DTYPE));
        scoring.add_bias(seen.where_cond(0, filler)?)?;
    }
    Ok(scoring)
}

/// What `Attention` does after its product.
pub fn attend_projected<T: Float>(call: &Call, projected: &Tensor<T>) -> Result<Vec<Value>> {
    let ([batch, new, _], [q, mut k, mut v]) = (dims(projected.shape())?, apart(call, projected)?);
    if let Some(past) = call.optional_tensor::<T>(4)? {
        (k, v) = (Tensor::concat(&[past.select(0, 0)?, k], 2)?, Tensor::concat(&[past.select(0, 1)?, v], 2)?);
    }
    let y = scoring(call, [3, 5], [batch, new, k.shape()[2]])?.attend(call, [&q, &k, &v])?.merge_heads()?;
    let present = call.wants(1).then(|| Tensor::stack(&[k, v], 0)).transpose()?;
    Ok([y].into_iter().chain(present).map(Value::from).collect())
}

fn multi_head<T: Float>(call: &Call) -> Result<Vec<Value>> {
    let ([batch, _, width], bias) = (call.input(0)?.dims()?, call.optional_tensor::<T>(3)?);
    let [q, k, v] = [0, 1, 2].map(|at| {
        let x = call.tensor::<T>(at)?;
        // Keys and values that come in heads have had their bias.
        let own = bias
            .iter()
            .filter(|_| x.rank() == 3)
            .try_fold(x.clone(), |x, bias| x.add(bias.narrow(0, at * width, x.shape()[2])?))?;
        in_heads(call, own, "num_heads")
    });
    let (k, v) = (k?, after_past(call, 7, v?)?);
    let (new, k) = (k.shape()[2], after_past(call, 6, k)?);
    let y = scoring(call, [4, 5], [batch, new, k.shape()[2]])?.attend(call, [&q?, &k, &v])?.merge_heads()?;
    Ok(vec![y.into(), k.into(), v.into()])
}

fn group_query<T: Float>(call: &Call) -> Result<Vec<Value>> {
    let ([_, new, _], heads, kv_heads) =
        (call.input(0)?.dims()?, call.count("num_heads")?, call.count("kv_num_heads")?);
    let mut parts = match call.optional(1) {
        None => call.tensor::<T>(0)?.split_heads(heads + 2 * kv_heads)?.split([heads, kv_heads, kv_heads], 1)?,
        Some(_) => [heads, kv_heads, kv_heads]
            .iter()
            .enumerate()
            .map(|(at, &heads)| call.tensor::<T>(at)?.split_heads(heads))
            .collect::<Result<_>>()?,
    };
    let (total, lengths) = (size(call.host_int(6)?)?, call.indices(5)?.add(1)?);
    // A first prompt starts at 0, however much of it is padding.
    let starts = lengths.sub(new as i64)?.mul(i32::from(total != new))?.reshape([lengths.numel(), 1])?;
    if call.flag("do_rotary")? {
        let ids = if call.optional(9).is_some() { call.indices(9)? } else { starts.add(call.positions(new, 1)?)? };
        let tables = [call.tensor::<f32>(7)?.embedding(&ids)?, call.tensor::<f32>(8)?.embedding(&ids)?];
        for part in &mut parts[..2] {
            *part = rotated(call, &part.cast()?, &tables, call.flag("rotary_interleaved")?)?.cast()?;
        }
    }
    let [k, v] = [1, 2].map(|at| {
        let own = Value::from(parts[at].clone());
        let past = call.optional(at + 2).map_or(own.narrow(2, 0, 0), |past| Ok(past.clone()))?;
        let room = [0, total.saturating_sub(past.dims::<4>()?[2]) as isize];
        let past = padded(call, &past, &[[0, 0], [0, 0], room, [0, 0]], Padding::Constant(0.0))?;
        call.typed::<T>(&write_at(call, &past, &own, 2, &starts, false)?)
    });
    let (k, v, window) = (k?, v?, call.int_or("local_window_size", -1)?);
    ensure!(window != 0, "`local_window_size` is 0");
    let mut scoring = Scoring {
        scale: call.float("scale")?.filter(|&scale| scale != 0.0),
        soft_cap: call.float("softcap")?.filter(|&cap| cap != 0.0),
        offset: if total == new { Offset::All(0) } else { Offset::Each(per_sample(starts)?) },
        left: (window > 0).then(|| size(window - 1)).transpose()?,
        right: Some(0),
        sinks: call.optional_tensor(11)?,
        ..Scoring::default()
    };
    scoring.bias = call.optional_tensor(10)?;
    let y = scoring.attend(call, [&parts[0], &k.narrow(2, 0, total)?, &v.narrow(2, 0, total)?])?.merge_heads()?;
    Ok(vec![y.into(), k.into(), v.into()])
}

/// The places in the padded batch of the first `tokens`, from the input `at`.
fn places(call: &Call, at: usize, tokens: usize) -> Result<Tensor<i32>> {
    call.input(at)?.dims::<2>()?;
    call.indices(at)?.flatten(0, 1)?.narrow(0, 0, tokens)
}

/// [tokens, width] as [batch, padded length, width].
fn restored<T: Float>(call: &Call, x: &Tensor<T>, offsets: usize) -> Result<Tensor<T>> {
    let ([tokens, width], [batch, len]) = (dims(x.shape())?, call.input(offsets)?.dims()?);
    let empty = Tensor::zeros(call.device(), [batch * len, width])?;
    empty.index_add(0, &places(call, offsets, tokens)?, x)?.reshape([batch, len, width])
}

fn packed<T: Float>(call: &Call) -> Result<Value> {
    let ([tokens, _], [batch, len]) = (call.input(0)?.dims()?, call.input(3)?.dims()?);
    let [q, k, v] = apart(call, &projected(call, &restored(call, &call.tensor::<T>(0)?, 3)?)?)?;
    let ends = call.indices(4)?;
    let lengths = per_sample(ends.narrow(0, 1, batch)?.sub(ends.narrow(0, 0, batch)?)?)?;
    let scoring = Scoring {
        scale: call.float("scale")?.filter(|&scale| scale != 0.0),
        mask: Some(call.positions(len, 1)?.lt(lengths)?),
        bias: call.optional_tensor(5)?,
        ..Scoring::default()
    };
    Ok(scoring
        .attend(call, [&q, &k, &v])?
        .merge_heads()?
        .flatten(0, 1)?
        .index_select(0, &places(call, 3, tokens)?)?
        .into())
}

fn remove_padding(call: &Call) -> Result<Vec<Value>> {
    let ([batch, len, _], lengths) = (call.input(0)?.dims()?, call.indices(1)?);
    let is_padding = call.positions(len, 1)?.ge(lengths.reshape([batch, 1])?)?;
    // The sort is stable, so the real tokens keep their order.
    let offsets = is_padding.cast::<i32>()?.flatten(0, 1)?.argsort(0, false)?;
    let ends = lengths.pad([1, 0], Padding::Constant(0.0))?.cumsum(0)?;
    let real = offsets.narrow(0, 0, size(ends.select(0, -1)?.item()?.into())?)?;
    let tokens = map_floats!(call, x => x.flatten(0, 1)?.index_select(0, &real)?)?;
    Ok(vec![tokens, offsets.reshape([batch, len])?.into(), ends.into(), lengths.max_keepdim(0)?.into()])
}
