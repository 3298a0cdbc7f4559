//! Arithmetic, comparisons, logic and casts. What shape arithmetic uses is folded on the host.

use crate::onnx::call::required;
use crate::onnx::graph::{ANY, Call, Op};
use crate::onnx::host::Scalar::{Float, Int};
use crate::onnx::host::{Host, Scalar};
use crate::onnx::value::{Value, for_floats, for_integers, for_numbers, joint_type};
use crate::{DType, Result, dispatch};

/// `None` unless every operand is on the host, and `fold` takes them all.
fn folded<const N: usize>(values: [&Value; N], dtype: DType, fold: fn([Scalar; N]) -> Option<Scalar>) -> Option<Value> {
    let hosts: Vec<&Host> = values.iter().map(|value| value.as_host()).collect::<Option<_>>()?;
    Host::zip(hosts.try_into().ok()?, dtype, fold).map(Value::from)
}

/// A float that can stand for `value` beside `other`. It keeps its precision beside halves, and needs no tensor.
pub fn number_beside(value: &Value, other: &Value) -> Option<f64> {
    value
        .known_number()
        .filter(|_| value.dtype().is_float() && other.dtype().is_float() && value.rank() <= other.rank())
}

macro_rules! binary {
    ($($name:ident: $class:ident $(-> $result:ident)?, $fold:expr;)*) => {$(
        pub fn $name(call: &Call, a: &Value, b: &Value) -> Result<Value> {
            let dtype = joint_type([a, b])?;
            if let Some(y) = folded([a, b], [$(DType::$result,)? dtype][0], $fold) {
                return Ok(y);
            }
            $class!(dtype, T => {
                let x = call.typed::<T>(a)?;
                Ok(match number_beside(b, a) {
                    Some(number) => x.$name(number)?,
                    None => x.$name(call.typed::<T>(b)?)?,
                }.into())
            })
        }
    )*};
}

fn numbers(pair: [Scalar; 2], int: fn(i64, i64) -> Option<i64>, float: fn(f64, f64) -> Option<f64>) -> Option<Scalar> {
    match pair {
        [Int(a), Int(b)] => int(a, b).map(Int),
        [Float(a), Float(b)] => float(a, b).map(Float),
        _ => None,
    }
}

fn floored(a: i64, b: i64) -> Option<i64> {
    a.checked_rem(b).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
}

binary! {
    add: for_numbers, |pair| numbers(pair, |a, b| Some(a.wrapping_add(b)), |a, b| Some(a + b));
    sub: for_numbers, |pair| numbers(pair, |a, b| Some(a.wrapping_sub(b)), |a, b| Some(a - b));
    mul: for_numbers, |pair| numbers(pair, |a, b| Some(a.wrapping_mul(b)), |a, b| Some(a * b));
    div: for_numbers, |pair| numbers(pair, i64::checked_div, |a, b| Some(a / b));
    remainder: for_numbers, |pair| numbers(pair, floored, |_, _| None);
    fmod: for_numbers, |pair| numbers(pair, i64::checked_rem, |_, _| None);
    maximum: for_numbers, |[a, b]| a.partial_cmp(&b).map(|order| if order.is_lt() { b } else { a });
    minimum: for_numbers, |[a, b]| a.partial_cmp(&b).map(|order| if order.is_gt() { b } else { a });
    eq: dispatch -> Bool, |[a, b]| Some((a == b).into());
    lt: for_numbers -> Bool, |[a, b]| Some((a < b).into());
    le: for_numbers -> Bool, |[a, b]| Some((a <= b).into());
    gt: for_numbers -> Bool, |[a, b]| Some((a > b).into());
    ge: for_numbers -> Bool, |[a, b]| Some((a >= b).into());
    bitwise_and: for_integers, |_| None;
    bitwise_or: for_integers, |_| None;
    bitwise_xor: for_integers, |_| None;
    shift_left: for_integers, |_| None;
    shift_right: for_integers, |_| None;
}

type Binary = fn(&Call, &Value, &Value) -> Result<Value>;

fn both(call: &Call, op: Binary) -> Result<Value> {
    op(call, call.input(0)?, call.input(1)?)
}

/// Of all the inputs. A constant goes second, where it can be a number.
fn commuting(call: &Call, op: Binary) -> Result<Value> {
    let step = |a: Value, b: &Value| if number_beside(&a, b).is_some() { op(call, b, &a) } else { op(call, &a, b) };
    call.rest(1)?.iter().try_fold(call.input(0)?.clone(), step)
}

macro_rules! unary {
    ($name:literal, $method:ident) => {
        Op::one($name, 1, "", |call| map_floats!(call, x => x.$method()?))
    };
    ($name:literal, $method:ident, $class:ident, $fold:expr) => {
        Op::one($name, 1, "", |call| {
            let x = call.input(0)?;
            match folded([x], x.dtype(), $fold) {
                Some(y) => Ok(y),
                None => $class!(x.dtype(), T => Ok(call.tensor::<T>(0)?.$method()?.into())),
            }
        })
    };
}

fn float([x]: [Scalar; 1], function: fn(f64) -> f64) -> Option<Scalar> {
    if let Float(x) = x { Some(Float(function(x))) } else { None }
}

fn number([x]: [Scalar; 1], int: fn(i64) -> i64, function: fn(f64) -> f64) -> Option<Scalar> {
    if let Int(x) = x { Some(Int(int(x))) } else { float([x], function) }
}

macro_rules! logic {
    ($name:literal, $method:ident, $operator:tt) => {
        Op::one($name, 2, "", |call| {
            match folded([call.input(0)?, call.input(1)?], DType::Bool, |[a, b]| Some(Int(a.int() $operator b.int()))) {
                Some(y) => Ok(y),
                None => Ok(call.tensor::<bool>(0)?.$method(&call.tensor::<bool>(1)?)?.into()),
            }
        })
    };
}

pub const OPS: &[Op] = &[
    Op::one("Add", 2, "", |call| commuting(call, add)),
    Op::one("Sub", 2, "", |call| both(call, sub)),
    Op::one("Mul", 2, "", |call| commuting(call, mul)),
    Op::one("Div", 2, "", |call| both(call, div)),
    Op::one("Mod", 2, "fmod=0|1", |call| both(call, if call.flag("fmod")? { fmod } else { remainder })),
    Op::one("Pow", 2, "", pow).settings(&[1]),
    Op::one("Sum", ANY, "", |call| commuting(call, add)),
    Op::one("Max", ANY, "", |call| commuting(call, maximum)),
    Op::one("Min", ANY, "", |call| commuting(call, minimum)),
    Op::one("Mean", ANY, "", |call| {
        div(call, &commuting(call, add)?, &Host::scalar(DType::F32, Float(call.inputs.len() as f64)).into())
    }),
    Op::one("Equal", 2, "", |call| both(call, eq)),
    Op::one("Less", 2, "", |call| both(call, lt)),
    Op::one("LessOrEqual", 2, "", |call| both(call, le)),
    Op::one("Greater", 2, "", |call| both(call, gt)),
    Op::one("GreaterOrEqual", 2, "", |call| both(call, ge)),
    Op::one("BitwiseAnd", 2, "", |call| both(call, bitwise_and)),
    Op::one("BitwiseOr", 2, "", |call| both(call, bitwise_or)),
    Op::one("BitwiseXor", 2, "", |call| both(call, bitwise_xor)),
    Op::one("BitShift", 2, "direction=LEFT|RIGHT", |call| {
        both(call, if required(call.text("direction")?, "direction")? == "LEFT" { shift_left } else { shift_right })
    }),
    logic!("And", logical_and, &),
    logic!("Or", logical_or, |),
    logic!("Xor", ne, ^),
    unary!("Not", logical_not, dispatch, |[x]| Some((x.int() == 0).into())).since(1),
    unary!("BitwiseNot", bitwise_not, for_integers, |_| None),
    unary!("Neg", neg, for_numbers, |x| number(x, i64::wrapping_neg, |x| -x)),
    unary!("Abs", abs, for_numbers, |x| number(x, i64::wrapping_abs, f64::abs)),
    unary!("Sign", sign, for_numbers, |_| None),
    unary!("Sqrt", sqrt, for_floats, |x| float(x, f64::sqrt)),
    unary!("Reciprocal", reciprocal, for_floats, |x| float(x, f64::recip)),
    unary!("Floor", floor, for_floats, |x| float(x, f64::floor)),
    unary!("Ceil", ceil, for_floats, |x| float(x, f64::ceil)),
    unary!("Round", round, for_floats, |x| float(x, f64::round_ties_even)),
    unary!("Exp", exp),
    unary!("Expm1", expm1),
    unary!("Log", log),
    unary!("Log1p", log1p),
    unary!("Erf", erf),
    unary!("Sin", sin),
    unary!("Cos", cos),
    unary!("Tan", tan),
    unary!("Asin", asin),
    unary!("Acos", acos),
    unary!("Atan", atan),
    unary!("Sinh", sinh),
    unary!("Cosh", cosh),
    unary!("Tanh", tanh),
    unary!("Asinh", asinh),
    unary!("Acosh", acosh),
    unary!("Atanh", atanh),
    unary!("IsNaN", isnan),
    Op::one("IsInf", 1, "detect_negative detect_positive", is_inf),
    Op::one("Where", 3, "", |call| select(call, call.input(0)?, call.input(1)?, call.input(2)?)),
    Op::one("Clip", 3, "min max", clip).settings(&[1, 2]),
    // `saturate` and `round_mode` concern only floats of 8 bits, which are refused.
    Op::one("Cast", 1, "to saturate round_mode", |call| call.input(0)?.cast(required(call.element_type("to")?, "to")?)),
    Op::one("CastLike", 2, "saturate round_mode", |call| call.input(0)?.cast(call.input(1)?.dtype())),
];

fn pow(call: &Call) -> Result<Value> {
    let (base, exponent) = (call.input(0)?, call.input(1)?);
    let dtype = base.dtype();
    if let Some(y) = folded([base, exponent], dtype, |pair| numbers(pair, |_, _| None, |a, b| Some(a.powf(b)))) {
        return Ok(y);
    }
    match exponent.known_number().filter(|_| dtype.is_float() && exponent.rank() <= base.rank()) {
        Some(2.0) => map_floats!(call, x => x.square()?),
        Some(power) => map_floats!(call, x => x.pow(power)?),
        None if exponent.dtype() != dtype && (dtype.is_float() || exponent.dtype().is_float()) => {
            let y = call.converted::<f32>(0)?.pow(call.converted::<f32>(1)?)?;
            // A whole power may come out just under its value, and the cast truncates.
            let nudge = if dtype.is_float() { 1.0 } else { 1.0 + 4.0 * f32::EPSILON };
            Value::from(y.mul(nudge)?).cast(dtype)
        }
        None => for_numbers!(dtype, T => Ok(call.tensor::<T>(0)?.pow(call.converted::<T>(1)?)?.into())),
    }
}

fn is_inf(call: &Call) -> Result<Value> {
    let x = call.converted::<f32>(0)?;
    // Nothing equals NaN.
    let side = |name, infinity: f32| x.eq(if call.int_or(name, 1)? != 0 { infinity } else { f32::NAN });
    Ok(side("detect_positive", f32::INFINITY)?.logical_or(&side("detect_negative", f32::NEG_INFINITY)?)?.into())
}

pub fn select(call: &Call, condition: &Value, a: &Value, b: &Value) -> Result<Value> {
    let dtype = joint_type([a, b])?;
    match folded([condition, a, b], dtype, |[condition, a, b]| Some(if condition.int() != 0 { a } else { b })) {
        Some(y) => Ok(y),
        None => dispatch!(dtype, T => {
            Ok(call.typed::<bool>(condition)?.where_cond::<T>(call.typed::<T>(a)?, call.typed::<T>(b)?)?.into())
        }),
    }
}

fn clip(call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let bound = |at, name| -> Result<Option<Value>> {
        let attribute = call.float(name)?.map(|value| Host::scalar(DType::F32, Float(value.into())).into());
        Ok(attribute.or(call.optional(at).cloned()))
    };
    let bounds = [bound(1, "min")?, bound(2, "max")?];
    // `clamp` passes the whole gradient at a bound, as PyTorch's does.
    let known =
        bounds.each_ref().map(|bound| bound.as_ref().map_or(Some(None), |bound| number_beside(bound, x).map(Some)));
    if let ([Some(least), Some(most)], None, true) = (known, x.as_host(), bounds.iter().any(Option::is_some)) {
        return map_floats!(call, x => x.clamp(least, most)?);
    }
    let raised = bounds[0].as_ref().map_or(Ok(x.clone()), |least| maximum(call, x, least))?;
    bounds[1].as_ref().map_or(Ok(raised.clone()), |most| minimum(call, &raised, most))
}
