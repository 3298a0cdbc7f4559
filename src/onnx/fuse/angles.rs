//! `atan2`, as PyTorch's older exporter spells it: the arctangent of a quotient, moved by π on the left.

use std::f64::consts::PI;

use super::matcher::{Found, Matcher, as_spelt};
use crate::Result;
use crate::onnx::graph::{Call, Node, Op};
use crate::onnx::host::{Host, Scalar};
use crate::onnx::ops::elementwise::select;
use crate::onnx::value::Value;

pub fn atan2(graph: &Matcher, node: &Node) -> Option<Found> {
    let [is_left, moved, angle] = graph.of(node.output(0)?, "Where")?;
    let [y, x] = graph.of(graph.of::<1>(angle, "Atan")?[0], "Div")?;
    let [is_above, raised, lowered] = graph.of(moved, "Where")?;
    let steps = [
        (is_left, "Less", x, 0.0),
        (is_above, "Greater", y, 0.0),
        (raised, "Add", angle, PI),
        (lowered, "Sub", angle, PI),
    ];
    for (result, op, operand, number) in steps {
        graph.of(result, op).filter(|&[own, _]| own == operand).and_then(|[_, own]| graph.is(own, number))?;
    }
    Some(Found::new(Op::one("atan2", 2, "", zero_at_origin), [y, x]))
}

/// There the quotient is NaN, and PyTorch gives 0. A vocoder takes the phase of bins that are 0 but for rounding.
fn zero_at_origin(call: &Call) -> Result<Value> {
    let is_origin = call.tensor::<f32>(0)?.eq(0)?.logical_and(&call.tensor::<f32>(1)?.eq(0)?)?;
    let angle = as_spelt(call)?;
    select(call, &is_origin.into(), &Host::scalar(angle.dtype(), Scalar::Float(0.0)).into(), &angle)
}
