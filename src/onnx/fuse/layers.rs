//! Norms, activations, linear layers, and a convolution with its batch norm.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use super::matcher::{Found, Matcher, as_spelt, int, ints};
use crate::Result;
use crate::onnx::graph::{Attribute, Call, Node, Op, Slot};
use crate::onnx::ops::convolution::convolve;
use crate::onnx::ops::norms::{RowNorm, folded_into};
use crate::onnx::ops::products::affine;
use crate::onnx::value::{Value, for_floats};

/// The input and the axis of a mean that keeps its one axis.
fn mean(graph: &Matcher, slot: Slot) -> Option<(Slot, i64)> {
    let node = graph.node(slot, "ReduceMean").filter(|node| int(node, "keepdims") != Some(0))?;
    let axis = match ints(node, "axes") {
        Some(&[axis]) => axis,
        Some(_) => return None,
        None => graph.number(node.input(1)?)? as i64,
    };
    Some((node.input(0)?, axis))
}

/// x / √(mean(x²) + ε), where x may be a difference from the mean.
fn standardised(graph: &Matcher, slot: Slot) -> Option<Found> {
    let inverse = |slot| {
        let quotient = graph.of(slot, "Div").and_then(|[one, root]| graph.is(one, 1.0).map(|()| root));
        quotient.or(graph.of(slot, "Reciprocal").map(|[root]| root))
    };
    let [x, root] =
        graph.of(slot, "Div").or_else(|| graph.either(slot, "Mul", |x, factor| Some([x, inverse(factor)?])))?;
    let [sum] = graph.of(root, "Sqrt")?;
    let ((squares, axis), eps) = graph.either(sum, "Add", |spread, eps| mean(graph, spread).zip(graph.number(eps)))?;
    (graph.base(squares, 2)? == x).then_some(())?;
    let uncentred = graph.of(x, "Sub").and_then(|[x, centre]| (mean(graph, centre)? == (x, axis)).then_some(x));
    let op = Op::one(if uncentred.is_some() { "layer norm" } else { "RMS norm" }, 3, "", |call| {
        let (x, axis) = (call.input(0)?, call.int_or("axis", -1)?);
        if x.rank() == 0 || ![-1, x.rank() as i64 - 1].contains(&axis) {
            return as_spelt(call);
        }
        let (centres, eps) = (call.flag("centres")?, call.float_or("epsilon", 0.0)?);
        RowNorm { axis: x.rank() - 1, centres, eps, weight: call.optional(1), bias: call.optional(2) }.apply(call, x)
    });
    let found = Found::new(op, [uncentred.unwrap_or(x)]).with("centres", Attribute::Int(uncentred.is_some().into()));
    Some(found.with("axis", Attribute::Int(axis)).with("epsilon", Attribute::Float(eps as f32)))
}

pub fn row_norm(graph: &Matcher, node: &Node) -> Option<Found> {
    let extended = |mut found: Found, input| {
        found.inputs.push(Some(input));
        found
    };
    let scaled = |slot| graph.either(slot, "Mul", |y, weight| Some(extended(standardised(graph, y)?, weight)));
    let y = node.output(0)?;
    graph
        .either(y, "Add", |y, bias| Some(extended(scaled(y)?, bias)))
        .or_else(|| scaled(y))
        .or_else(|| standardised(graph, y))
}

/// A constant of one axis would give that to a result without any.
fn elementwise(call: &Call, run: fn(&Call) -> Result<Value>) -> Result<Value> {
    if call.input(0)?.rank() == 0 { as_spelt(call) } else { run(call) }
}

/// x · ½ · (1 + erf(x / √2)) or its approximation by tanh, with the factors in any order.
pub fn gelu(graph: &Matcher, node: &Node) -> Option<Found> {
    let exact = |curve| {
        let [scaled] = graph.of(curve, "Erf")?;
        let quotient = graph.of(scaled, "Div").and_then(|[x, divisor]| graph.is(divisor, SQRT_2).map(|()| x));
        let op = Op::one("GELU", 1, "", |call| elementwise(call, |call| float_op(call, Curve::Gelu)));
        Some((quotient.or_else(|| graph.beside(scaled, "Mul", FRAC_1_SQRT_2))?, op))
    };
    let approximate = |curve| {
        let [scaled] = graph.of(curve, "Tanh")?;
        let sum = graph.beside(scaled, "Mul", FRAC_2_PI.sqrt())?;
        let x = graph
            .either(sum, "Add", |x, cubic| (graph.base(graph.beside(cubic, "Mul", 0.044715)?, 3)? == x).then_some(x))?;
        Some((x, Op::one("GELU", 1, "", |call| elementwise(call, |call| float_op(call, Curve::GeluTanh)))))
    };
    graph.either(node.output(0)?, "Mul", |product, third| {
        let [first, second] = graph.of(product, "Mul")?;
        let factors = [first, second, third];
        (0..3).find_map(|at| {
            let curve = graph.beside(factors[at], "Add", 1.0)?;
            let (x, op) = exact(curve).or_else(|| approximate(curve))?;
            let others = [factors[(at + 1) % 3], factors[(at + 2) % 3]];
            (0..2)
                .find_map(|half| graph.is(others[half], 0.5).filter(|()| others[1 - half] == x))
                .map(|()| Found::new(op, [x]))
        })
    })
}

enum Curve {
    Gelu,
    GeluTanh,
    Silu,
}

fn float_op(call: &Call, curve: Curve) -> Result<Value> {
    for_floats!(call.input(0)?.dtype(), T => {
        let x = call.tensor::<T>(0)?;
        Ok(Value::from(match curve {
            Curve::Gelu => x.gelu()?,
            Curve::GeluTanh => x.gelu_tanh()?,
            Curve::Silu => x.silu()?,
        }))
    })
}

pub fn silu(graph: &Matcher, node: &Node) -> Option<Found> {
    let x = graph.either(node.output(0)?, "Mul", |x, gate| (graph.of(gate, "Sigmoid")? == [x]).then_some(x))?;
    Some(Found::new(Op::one("SiLU", 1, "", |call| float_op(call, Curve::Silu)), [x]))
}

pub fn linear(graph: &Matcher, node: &Node) -> Option<Found> {
    let op = Op::one("linear", 3, "", |call| match call.dtype(&[0, 1, 2])? {
        dtype if dtype.is_float() => {
            for_floats!(dtype, T => Ok(affine::<T>(&call.tensor(0)?, &call.tensor(1)?, Some(&call.tensor(2)?))?.into()))
        }
        _ => as_spelt(call),
    });
    graph.either(node.output(0)?, "Add", |product, bias| {
        // The product may be the end of an attention.
        let [x, weight] =
            graph.of(product, "MatMul").filter(|_| super::attention::ending_at(graph, product).is_none())?;
        Some(Found::new(op, [x, weight, bias]))
    })
}

pub fn normalised_convolution(graph: &Matcher, node: &Node) -> Option<Found> {
    let [y, gain, shift, mean, variance] = graph.of(node.output(0)?, "BatchNormalization")?;
    let convolution = graph.node(y, "Conv").filter(|_| int(node, "training_mode").unwrap_or(0) == 0)?;
    let op = Op::one("convolution with batch norm", 7, "", |call| {
        for_floats!(call.dtype(&[0, 1])?, T => {
            let [weight, bias] = folded_into(call, 3, &call.tensor::<T>(1)?, call.optional_tensor(2)?)?;
            Ok(convolve(call, &call.tensor(0)?, &weight, Some(&bias))?.into())
        })
    });
    let mut found = Found::new(
        op,
        [0, 1, 2].map(|at| convolution.input(at)).into_iter().chain([gain, shift, mean, variance].map(Some)),
    );
    found.attributes = convolution.attributes.clone().into_iter().chain(node.attributes.clone()).collect();
    Some(found)
}
