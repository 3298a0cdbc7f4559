//! Matrix products.

use crate::onnx::call::required;
use crate::onnx::graph::{ANY, Call, Op};
use crate::onnx::host::ensure;
use crate::onnx::value::{Value, for_floats, for_integers, for_numbers, joint_shape, joint_type};
use crate::{Float, Number, Result, Tensor, einsum};

pub const OPS: &[Op] = &[
    Op::one("MatMul", 2, "", |call| match call.dtype(&[0, 1])? {
        dtype if dtype.is_float() => {
            for_floats!(dtype, T => Ok(affine::<T>(&call.tensor(0)?, &call.tensor(1)?, None)?.into()))
        }
        dtype => for_integers!(dtype, T => Ok(integer_matmul::<T>(&call.tensor(0)?, &call.tensor(1)?)?.into())),
    }),
    Op::one("Gemm", 3, "alpha beta transA transB", |call| for_floats!(call.dtype(&[0, 1, 2])?, T => gemm::<T>(call))),
    Op::one("Einsum", ANY, "equation", |call| {
        let (equation, operands) = (required(call.text("equation")?, "equation")?, call.rest(0)?);
        for_numbers!(joint_type(&operands)?, T => {
            let operands: Vec<Tensor<T>> = operands.iter().map(|x| call.typed(x)).collect::<Result<_>>()?;
            Ok(einsum(equation, &operands)?.into())
        })
    }),
    Op::one("Det", 1, "", |call| call.in_f32(|x| x.det())),
    Op::one("GroupedMatMul", 4, "transB", |call| for_floats!(call.dtype(&[0, 1])?, T => grouped::<T>(call))),
];

/// a·b + c. `linear` has the kernels for few rows, and adds a bias in the same pass.
pub fn affine<T: Float>(a: &Tensor<T>, b: &Tensor<T>, c: Option<&Tensor<T>>) -> Result<Tensor<T>> {
    let is_layer = a.rank() > 0 && b.rank() == 2;
    let bias = c.filter(|c| is_layer && c.shape() == &b.shape()[1..]);
    let y = if is_layer { a.linear(&b.transpose(0, 1)?, bias)? } else { a.matmul(b)? };
    c.filter(|_| bias.is_none()).map_or(Ok(y.clone()), |c| y.add(c))
}

/// `matmul` takes only floats. `einsum` would also broadcast an inner size of 1.
fn integer_matmul<T: Number>(a: &Tensor<T>, b: &Tensor<T>) -> Result<Tensor<T>> {
    let inner = b.shape().get(b.rank().saturating_sub(2));
    ensure!(inner.is_some() && a.shape().last() == inner, "{:?} and {:?} cannot be multiplied", a.shape(), b.shape());
    let equation = match (a.rank(), b.rank()) {
        (_, 1) => "...j,j->...",
        (1, _) => "j,...jk->...k",
        _ => "...ij,...jk->...ik",
    };
    einsum(equation, &[a, b])
}

/// An input with its last two axes swapped, if the attribute says so.
pub fn operand<T: Float>(call: &Call, at: usize, transposed: &str) -> Result<Tensor<T>> {
    let x = call.tensor::<T>(at)?;
    if call.flag(transposed)? && x.rank() > 1 { x.transpose(-1, -2) } else { Ok(x) }
}

pub fn gemm<T: Float>(call: &Call) -> Result<Value> {
    let (a, b) = (operand::<T>(call, 0, "transA")?, operand::<T>(call, 1, "transB")?);
    let (alpha, beta) = (call.float_or("alpha", 1.0)?, call.float_or("beta", 1.0)?);
    let c = call.optional_tensor::<T>(2)?.filter(|_| beta != 0.0);
    if (alpha, beta) == (1.0, 1.0) {
        return Ok(affine(&a, &b, c.as_ref())?.into());
    }
    let y = affine(&a, &b, None)?.cast::<f32>()?.mul(alpha)?;
    let Some(c) = c else { return Ok(y.cast::<T>()?.into()) };
    ensure!(joint_shape(y.shape(), c.shape())? == y.shape(), "{:?} is larger than the product", c.shape());
    Ok(y.add(c.cast::<f32>()?.mul(beta)?)?.cast::<T>()?.into())
}

fn grouped<T: Float>(call: &Call) -> Result<Value> {
    let ([tokens, width], [groups, ..], [_, choices]) =
        (call.input(0)?.dims()?, call.input(1)?.dims::<3>()?, call.input(2)?.dims()?);
    let (weights, rows) = (operand::<T>(call, 1, "transB")?.transpose(1, 2)?, tokens.saturating_mul(choices));
    let shape = [tokens, choices, weights.shape()[1]];
    if rows == 0 {
        return Ok(Tensor::<T>::zeros(call.device(), shape)?.into());
    }
    // Each choice is routed as a token of its own.
    let plan = call.indices(2)?.reshape([rows, 1])?.moe_plan(groups)?;
    let x = call.tensor::<T>(0)?.unsqueeze(1)?.expand([tokens, choices, width])?.reshape([rows, width])?;
    let y = x.moe_gather(&plan)?.grouped_linear(&weights, call.optional_tensor::<T>(3)?.as_ref(), &plan.ends())?;
    Ok(y.moe_combine(&plan, &Tensor::<f32>::ones(call.device(), [rows, 1])?)?.reshape(shape)?.into())
}
