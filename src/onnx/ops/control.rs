//! Branches and loops. A capture unrolls a loop whose trips do not depend on data.

use crate::onnx::call::required;
use crate::onnx::graph::{ANY, Call, Graph, Op};
use crate::onnx::host::{Host, OP, Scalar, ensure, invalid};
use crate::onnx::value::{Value, position};
use crate::{DType, Error, Result};

pub const OPS: &[Op] = &[
    Op::many("If", [1, ANY], "then_branch else_branch", |call| {
        let name = if call.host_int(0)? != 0 { "then_branch" } else { "else_branch" };
        call.frame.call(required(call.subgraph(name)?, name)?, Vec::new())
    }),
    Op::many("Loop", [ANY, ANY], "body", run_loop),
    Op::many(
        "Scan",
        [ANY, ANY],
        "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
        scan,
    )
    .since(9),
];

/// One pass through a body, which gives the first `carried` of its outputs and then the rest.
fn trip(call: &Call, body: &Graph, inputs: Vec<Value>, carried: usize) -> Result<(Vec<Value>, Vec<Value>)> {
    if let Some(left) = call.frame.trips_left.get() {
        let too_long = Error::Capture { op: OP, reason: "a loop is too long to unroll" };
        call.frame.trips_left.set(Some(left.checked_sub(1).ok_or(too_long)?));
    }
    let mut outputs = call.frame.call(body, inputs)?;
    ensure!(outputs.len() >= carried, "its body has {} outputs, for {carried} carried values", outputs.len());
    let rest = outputs.split_off(carried);
    Ok((outputs, rest))
}

/// One output of every trip, joined on a new axis.
fn stacked(call: &Call, trips: &[Vec<Value>], output: usize, axis: i64, reverses: bool) -> Result<(Value, usize)> {
    let axis = position(axis, trips[0][output].rank() + 1)?;
    let mut parts: Vec<Value> = trips.iter().map(|trip| trip[output].unsqueeze(axis)).collect::<Result<_>>()?;
    if reverses {
        parts.reverse();
    }
    Ok((Value::concat(&parts, axis as i64, call.device())?, axis))
}

fn run_loop(call: &Call) -> Result<Vec<Value>> {
    let body = required(call.subgraph("body")?, "body")?;
    let most = call.host_scalar(0)?.map_or(i64::MAX, Scalar::int);
    let condition = call.optional(1).cloned().unwrap_or(Host::scalar(DType::Bool, true.into()).into());
    let (mut carried, mut trips) = ([vec![condition], call.rest(2)?].concat(), Vec::new());
    let holds = |condition: &Value| {
        let flag = condition.to_host()?.item().ok_or_else(|| invalid("its condition is not one element"))?;
        Ok::<_, Error>(flag.int() != 0)
    };
    let pass = |index: usize, carried: &[Value]| {
        let index = Host::scalar(DType::I64, Scalar::Int(index as i64)).into();
        trip(call, body, [&[index], carried].concat(), carried.len())
    };
    // Without a first condition, the body's is ignored.
    while (trips.len() as i64) < most && (call.optional(1).is_none() || holds(&carried[0])?) {
        let rest;
        (carried, rest) = pass(trips.len(), &carried)?;
        trips.push(rest);
    }
    let (len, collected) = (trips.len(), body.outputs.len().saturating_sub(carried.len()));
    if len == 0 && collected > 0 {
        // Only a pass can tell the shapes of the empty results.
        trips.push(pass(0, &carried)?.1);
    }
    let results = (0..collected).map(|output| stacked(call, &trips, output, 0, false)?.0.narrow(0, 0, len));
    carried.into_iter().skip(1).map(Ok).chain(results).collect()
}

fn scan(call: &Call) -> Result<Vec<Value>> {
    let (body, mut state, scanned) =
        (required(call.subgraph("body")?, "body")?, call.rest(0)?, call.count("num_scan_inputs")?);
    ensure!(scanned <= state.len(), "it has fewer than {scanned} inputs");
    let inputs = state.split_off(state.len() - scanned);
    let entry =
        |name: &str, at: usize| call.ints(name)?.map_or(Ok(0), |values| required(values.get(at).copied(), name));
    let axes = (0..scanned)
        .map(|at| position(entry("scan_input_axes", at)?, inputs[at].rank()))
        .collect::<Result<Vec<_>>>()?;
    let len = inputs[0].shape()[axes[0]];
    ensure!((0..scanned).all(|at| inputs[at].shape()[axes[at]] == len), "its inputs differ in length");
    let mut trips = Vec::new();
    // Only a pass, here on zeros, can tell the shapes of empty results.
    for step in 0..len.max(1) {
        let element = |at: usize| match (&inputs[at], axes[at]) {
            (x, axis) if len == 0 => {
                let zero = Value::from(Host::scalar(x.dtype(), Scalar::Int(0)));
                zero.expand(&[&x.shape()[..axis], &x.shape()[axis + 1..]].concat(), call.device())
            }
            (x, axis) => x.select(axis, if entry("scan_input_directions", at)? != 0 { len - 1 - step } else { step }),
        };
        let given = state.iter().cloned().map(Ok).chain((0..scanned).map(element)).collect::<Result<_>>()?;
        let (next, rest) = trip(call, body, given, state.len())?;
        state = if len == 0 { state } else { next };
        trips.push(rest);
    }
    for output in 0..trips[0].len() {
        let (y, axis) = stacked(
            call,
            &trips,
            output,
            entry("scan_output_axes", output)?,
            entry("scan_output_directions", output)? != 0,
        )?;
        state.push(y.narrow(axis, 0, len)?);
    }
    Ok(state)
}
