//! Attention and the rotary embedding.

use super::matcher::{Found, Matcher, as_spelt, int, ints};
use crate::onnx::call::required;
use crate::onnx::graph::{Attribute, Call, Node, Op, Slot};
use crate::onnx::host::{Host, Scalar, count};
use crate::onnx::mask::ABSORBING;
use crate::onnx::ops::attention::Scoring;
use crate::onnx::ops::elementwise::{div, mul, number_beside, select};
use crate::onnx::ops::rotary::turned;
use crate::onnx::ops::shapes::resolved;
use crate::onnx::value::{Value, for_floats, joint_shape, joint_type};
use crate::{DType, Error, Float, Result};

// The inputs of the fused node. Each of the first two is followed by its factor and its divisor, as `SCORES` is.
const QUERIES: usize = 0;
const KEYS: usize = 3;
const SCORES: usize = 6;
const VALUES: usize = 9;
pub const BIAS: usize = 10;
/// A condition, and the score where it is true or where it is false.
pub const FILL: usize = 11;
/// Likewise, the inputs of a `Where` that gives the bias.
const CHOICE: usize = 14;

/// A value, its factor and its divisor.
fn scaled(graph: &Matcher, slot: Slot) -> [Option<Slot>; 3] {
    match (graph.of(slot, "Mul"), graph.of(slot, "Div")) {
        (Some([x, factor]), _) if graph.is_read_once(slot) => [Some(x), Some(factor), None],
        (_, Some([x, divisor])) if graph.is_read_once(slot) => [Some(x), None, Some(divisor)],
        _ => [Some(slot), None, None],
    }
}

fn uncast(graph: &Matcher, slot: Slot) -> Slot {
    let is_float = |node: &&Node| matches!(int(node, "to"), Some(1 | 10 | 16));
    graph.node(slot, "Cast").filter(is_float).and_then(|node| node.input(0)).unwrap_or(slot)
}

pub fn attention(graph: &Matcher, node: &Node) -> Option<Found> {
    ending_at(graph, node.output(0)?)
}

/// softmax(q·kᵀ · scale + bias)·v, with the scale anywhere.
pub fn ending_at(graph: &Matcher, y: Slot) -> Option<Found> {
    let [weights, values] = graph.of(y, "MatMul")?;
    let weights = uncast(graph, uncast(graph, weights));
    // PyTorch gives zeros for a query that sees no key, as our kernels do.
    let guarded = graph.of(weights, "Where").and_then(|[is_nan, zero, weights]| {
        graph.is(zero, 0.0).filter(|()| graph.of(is_nan, "IsNaN") == Some([weights])).map(|()| weights)
    });
    let softmax = graph.node(guarded.unwrap_or(weights), "Softmax")?;
    let product = |slot| {
        let [scores, factor, divisor] = scaled(graph, slot);
        let [queries, keys] = graph.of(scores?, "MatMul")?;
        Some([scaled(graph, queries), scaled(graph, keys), [None, factor, divisor]].concat())
    };
    let filled = |slot| match graph.of(slot, "Where") {
        Some([condition, a, b]) => product(b)
            .map(|inputs| (inputs, [Some(condition), Some(a), None]))
            .or_else(|| Some((product(a)?, [Some(condition), None, Some(b)]))),
        None => Some((product(slot)?, [None; 3])),
    };
    let scores = uncast(graph, softmax.input(0)?);
    let biased = graph.either(scores, "Add", |scores, bias| Some((filled(scores)?, Some(bias))));
    let ((inputs, fill), bias) = biased.or_else(|| Some((filled(scores)?, None)))?;
    let choice = bias.and_then(|bias| graph.of(bias, "Where")).map_or([None; 3], |inputs| inputs.map(Some));
    let inputs = [&inputs[..], &[Some(values), bias], &fill, &choice].concat();
    let found = Found::new(Op::one("attention", CHOICE + 3, "", attend), inputs);
    Some(found.with("axis", Attribute::Int(int(softmax, "axis").unwrap_or(if softmax.opset < 13 { 1 } else { -1 }))))
}

/// The input `at` with its factor and its divisor, those that are numbers moved into `scale`.
fn unscaled(call: &Call, at: usize, scale: &mut f64) -> Result<Value> {
    let x = call.input(at)?;
    match (call.optional(at + 1), call.optional(at + 2)) {
        (Some(factor), _) => match (number_beside(factor, x), number_beside(x, factor)) {
            (Some(number), _) => *scale *= number,
            (_, Some(number)) => return Ok(factor.clone()).inspect(|_| *scale *= number),
            _ => return mul(call, x, factor),
        },
        (_, Some(divisor)) => match number_beside(divisor, x) {
            Some(number) => *scale /= number,
            None => return div(call, x, divisor),
        },
        _ => {}
    }
    Ok(x.clone())
}

fn attend(call: &Call) -> Result<Value> {
    let mut scale = 1.0;
    let (q, k, v) = (unscaled(call, QUERIES, &mut scale)?, unscaled(call, KEYS, &mut scale)?, call.input(VALUES)?);
    let rank = q.rank();
    for (at, power) in [(SCORES + 1, 1), (SCORES + 2, -1)] {
        match call.optional(at).map(|value| number_beside(value, &q)) {
            Some(None) => return as_spelt(call),
            number => scale *= number.flatten().unwrap_or(1.0).powi(power),
        }
    }
    let is_plain = (2..=4).contains(&rank)
        && [&k, v].iter().all(|x| x.rank() == rank && x.shape()[..rank - 2] == q.shape()[..rank - 2]);
    if !is_plain || ![-1, rank as i64 - 1].contains(&call.int_or("axis", -1)?) || k.numel() == 0 {
        return as_spelt(call);
    }
    let fill = call.optional(FILL + 1).or(call.optional(FILL + 2));
    let scores = [&q.shape()[..rank - 1], &k.shape()[rank - 1..]].concat();
    let fits = |mask: &Value| joint_shape(&scores, mask.shape()).is_ok_and(|shape| shape == scores);
    if fill.is_some_and(|fill| !fill.known_number().is_some_and(|fill| fill <= ABSORBING))
        || ![call.optional(BIAS), call.optional(FILL), fill].into_iter().flatten().all(fits)
    {
        return as_spelt(call);
    }
    for_floats!(joint_type([&q, &k, v])?, T => {
        let scoring = Scoring { scale: Some(scale as f32), ..masking::<T>(call, [scores[rank - 2], scores[rank - 1]])? };
        match scoring.attend(call, [&call.typed(&q)?, &call.typed::<T>(&k)?.transpose(-1, -2)?, &call.typed(v)?]) {
            Err(Error::Limit { .. }) => as_spelt(call),
            y => Ok(y?.into()),
        }
    })
}

/// The bias and the fill, for so many queries and keys.
fn masking<T: Float>(call: &Call, sizes: [usize; 2]) -> Result<Scoring<T>> {
    let mut scoring = Scoring::default();
    let is_alone = call.optional(BIAS).is_none() || call.optional(FILL).is_none();
    let levels = |at: usize| [1, 2].map(|side| call.optional(at + side).map_or(Some(0.0), Value::known_number));
    // The condition `at` as a mask, if it chooses between 0 and −∞.
    let seen = |at: usize| match levels(at) {
        [Some(0.0), Some(f64::NEG_INFINITY)] => call.tensor::<bool>(at).map(Some),
        [Some(f64::NEG_INFINITY), Some(0.0)] => call.tensor::<bool>(at)?.logical_not().map(Some),
        _ => Ok(None),
    };
    if call.optional(BIAS).is_some() && !scoring.add_fixed(call, BIAS, [0.0; 2], sizes, is_alone)? {
        match seen(CHOICE)? {
            Some(seen) => scoring.restrict(seen)?,
            None => scoring.add_bias(call.tensor(BIAS)?)?,
        }
    }
    if let Some(condition) = call.optional(FILL)
        && !scoring.add_fixed(call, FILL, levels(FILL).map(|level| level.unwrap_or(0.0) as f32), sizes, is_alone)?
    {
        let zero = Host::scalar(DType::F32, Scalar::Float(0.0)).into();
        let [a, b] = [1, 2].map(|side| call.optional(FILL + side).unwrap_or(&zero));
        match seen(FILL)? {
            Some(seen) => scoring.restrict(seen)?,
            None => scoring.add_bias(call.typed(&select(call, condition, a, b)?)?)?,
        }
    }
    Ok(scoring)
}

/// A swap of the last two axes that goes through three axes, where merging the batch and the heads would copy.
pub fn swapped_axes(graph: &Matcher, node: &Node) -> Option<Found> {
    let [swapped, last_shape] = graph.of(node.output(0)?, "Reshape")?;
    let merged = graph.node(swapped, "Transpose").filter(|node| ints(node, "perm") == Some(&[0, 2, 1]))?.input(0)?;
    let [x, first_shape] = graph.of(merged, "Reshape")?;
    let op = Op::one("transpose", 3, "", |call| {
        let x = call.input(0)?;
        let Ok([batch, heads, rows, columns]) = x.dims() else { return as_spelt(call) };
        let asked = |at, old: &[usize]| resolved(old, &required(call.host_ints(at)?, "shape")?, false);
        let is_swap = count(x.shape()) > 0
            && asked(1, x.shape())? == [batch * heads, rows, columns]
            && asked(2, &[batch * heads, columns, rows])? == [batch, heads, columns, rows];
        if is_swap { x.permute(&[0, 1, 3, 2]) } else { as_spelt(call) }
    });
    Some(Found::new(op, [x, first_shape, last_shape]))
}

/// x · cos + (−second half, first half) · sin.
pub fn rotary(graph: &Matcher, node: &Node) -> Option<Found> {
    graph.either(node.output(0)?, "Add", |straight, turned| {
        let [x, cos] = graph.of(straight, "Mul")?;
        graph.either(turned, "Mul", |joined, sin| {
            let join = graph.node(joined, "Concat").filter(|node| node.inputs.len() == 2)?;
            let [second] = graph.of(join.input(0)?, "Neg")?;
            let found = Found::new(Op::one("RoPE", 5, "", rotate), [x, cos, sin, join.input(1)?, second]);
            Some(found.with("axis", Attribute::Int(int(join, "axis")?)))
        })
    })
}

fn rotate(call: &Call) -> Result<Value> {
    let (half, axis) = (call.input(3)?, call.int_or("axis", -1)?);
    let width = half.shape().last().map(|pairs| 2 * pairs);
    let fits = (0..3).all(|at| {
        call.optional(at).is_some_and(|x| x.dtype().is_float() && x.rank() < 8 && x.shape().last().copied() == width)
    });
    if !fits
        || width.is_none()
        || half.rank() == 8
        || half.shape() != call.input(4)?.shape()
        || ![-1, half.rank() as i64 - 1].contains(&axis)
    {
        return as_spelt(call);
    }
    let [x, cos, sin, first, second] = [(0, 2), (1, 2), (2, 2), (3, 1), (4, 1)].map(|(at, halves)| {
        let x = call.input(at)?;
        let (outer, last) = x.shape().split_at(x.rank() - 1);
        call.typed::<f32>(&x.reshape(&[outer, &[halves, last[0] / halves]].concat())?)
    });
    let y = turned(call, &x?, [&first?, &second?], [&cos?, &sin?], -2)?;
    let shape = [&y.shape()[..y.rank() - 2], width.as_slice()].concat();
    Value::from(y).cast(call.dtype(&[0, 1, 2])?)?.reshape(&shape)
}
