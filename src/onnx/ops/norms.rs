//! Normalisations.

use super::convolution::per_channel;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{count, ensure};
use crate::onnx::value::{Value, for_floats, joint_type, positions, signed};
use crate::{BatchNormOptions, Float, Padding, Result, Tensor, no_grad};

pub const OPS: &[Op] = &[
    Op::many("LayerNormalization", [3, 3], "axis epsilon stash_type=1", |call| stated(call, true)),
    Op::many("RMSNormalization", [2, 1], "axis epsilon stash_type=1", |call| stated(call, false)),
    // onnxruntime puts this one in ONNX's own domain.
    Op::many("SimplifiedLayerNormalization", [2, 1], "axis epsilon stash_type=1", |call| stated(call, false)),
    Op::many(
        "BatchNormalization",
        [5, 3],
        "epsilon momentum training_mode spatial=1",
        |call| for_floats!(call.dtype(&[0, 1])?, T => batch_norm::<T>(call)),
    ),
    Op::one("InstanceNormalization", 3, "epsilon", |call| group_norm(call, call.input(1)?.numel())),
    Op::one("GroupNormalization", 3, "epsilon num_groups stash_type=1", |call| {
        group_norm(call, call.count("num_groups")?)
    })
    .since(18),
    Op::one("LpNormalization", 1, "axis p=1|2", |call| {
        call.in_f32(|x| {
            let length = x.norm_keepdim(call.int_or("p", 2)? as f32, call.axis_or(-1)? as isize)?;
            x.div(length.eq(0)?.where_cond::<f32>(1, &length)?)
        })
    }),
    Op::one("MeanVarianceNormalization", 1, "axes epsilon", |call| {
        call.in_f32(|x| {
            let listed = signed(&positions(call.ints("axes")?.unwrap_or(&[0, 2, 3]), x.rank())?);
            let axes = &if listed.is_empty() { (0..x.rank() as isize).collect() } else { listed }[..];
            x.sub(x.mean_keepdim(axes)?)?.div(x.std_keepdim(axes, 0)?.add(call.float_or("epsilon", 1e-9)?)?)
        })
    }),
    Op::one("LRN", 1, "alpha beta bias size", local_response),
];

/// A layer norm, or without `centres` an RMS norm, over the axes from `axis` on.
pub struct RowNorm<'a> {
    pub axis: usize,
    pub centres: bool,
    pub eps: f32,
    pub weight: Option<&'a Value>,
    pub bias: Option<&'a Value>,
}

impl RowNorm<'_> {
    pub fn apply(&self, call: &Call, x: &Value) -> Result<Value> {
        let (outer, inner) = x.shape().split_at(self.axis);
        let width = count(inner);
        let fits = |factor: &Value| {
            factor.numel() == width
                && factor.rank() <= x.rank()
                && inner.ends_with(&factor.shape()[factor.rank().saturating_sub(inner.len())..])
        };
        let in_kernel = self.weight.is_none_or(fits) && self.bias.is_none_or(|bias| self.centres && fits(bias));
        for_floats!(joint_type([Some(x), self.weight, self.bias].into_iter().flatten())?, T => {
            let rows = call.typed::<T>(&x.reshape(&[outer, &[width]].concat())?)?;
            let vector = |factor: Option<&Value>| factor.filter(|_| in_kernel).map(|factor| call.typed::<T>(&factor.reshape(&[width])?)).transpose();
            let (weight, bias) = (vector(self.weight)?, vector(self.bias)?);
            let y = if self.centres { rows.layer_norm(weight.as_ref(), bias.as_ref(), self.eps)? } else { rows.rms_norm(weight.as_ref(), self.eps)? };
            let mut y = y.reshape(x.shape())?;
            if let Some(weight) = self.weight.filter(|_| !in_kernel) {
                y = y.mul(call.typed::<T>(weight)?)?;
            }
            if let Some(bias) = self.bias.filter(|_| !in_kernel) {
                y = y.add(call.typed::<T>(bias)?)?;
            }
            Ok(y.into())
        })
    }

    /// The result, and the means and inverse deviations if the node has outputs for them.
    pub fn outputs(&self, call: &Call, x: &Value) -> Result<Vec<Value>> {
        let y = self.apply(call, x)?;
        if !call.wants(1) && !call.wants(2) {
            return Ok(vec![y; 3]);
        }
        let (x, axes) = (call.typed::<f32>(x)?, &(self.axis as isize..x.rank() as isize).collect::<Vec<_>>()[..]);
        let spread = if self.centres { x.var_keepdim(axes, 0)? } else { x.square()?.mean_keepdim(axes)? };
        Ok(vec![y, x.mean_keepdim(axes)?.into(), spread.add(self.eps)?.rsqrt()?.into()])
    }
}

fn stated(call: &Call, centres: bool) -> Result<Vec<Value>> {
    let (axis, eps) = (call.axis_or(-1)?, call.float_or("epsilon", 1e-5)?);
    RowNorm { axis, centres, eps, weight: Some(call.input(1)?), bias: call.optional(2) }.outputs(call, call.input(0)?)
}

fn batch_norm<T: Float>(call: &Call) -> Result<Vec<Value>> {
    let (x, weight, bias) = (call.tensor::<T>(0)?, call.tensor::<T>(1)?, call.tensor::<T>(2)?);
    let running = [call.tensor::<f32>(3)?.contiguous()?, call.tensor::<f32>(4)?.contiguous()?];
    let options = BatchNormOptions::default().weight(&weight).bias(&bias).eps(call.float_or("epsilon", 1e-5)?);
    ensure!(
        call.flag("training_mode")? || !call.wants(1) && !call.wants(2),
        "it has statistics as outputs without `training_mode`"
    );
    if !(call.flag("training_mode")? && call.frame.training) {
        let y = x.batch_norm(options.training(false).running(running.each_ref()))?;
        return Ok(vec![y.into(), call.input(3)?.clone(), call.input(4)?.clone()]);
    }
    let mut outputs = vec![x.batch_norm(options.training(true))?.into()];
    no_grad(|| {
        let (x, axes) = (x.cast::<f32>()?, &(0..x.rank() as isize).filter(|&axis| axis != 1).collect::<Vec<_>>()[..]);
        for (at, current) in [x.mean(axes)?, x.var(axes, 0)?].into_iter().enumerate() {
            let stored = call.input(3 + at)?;
            let next =
                Value::from(current.lerp(&running[at], call.float_or("momentum", 0.9)?)?).cast(stored.dtype())?;
            if call.frame.learns && call.node.input(3 + at).is_some_and(|slot| call.frame.constants.contains_key(&slot))
            {
                for_floats!(stored.dtype(), U => call.typed::<U>(stored)?.copy_from(&call.typed(&next)?)?);
            }
            outputs.push(next);
        }
        Ok(outputs)
    })
}

/// The weight and the bias of a convolution that does an inference batch norm too. `at` is the norm's first parameter.
pub fn folded_into<T: Float>(
    call: &Call,
    at: usize,
    weight: &Tensor<T>,
    bias: Option<Tensor<f32>>,
) -> Result<[Tensor<T>; 2]> {
    let [gain, shift, mean, variance] = [0, 1, 2, 3].map(|offset| call.tensor::<f32>(at + offset));
    let scale = gain?.mul(variance?.add(call.float_or("epsilon", 1e-5)?)?.rsqrt()?)?;
    let centre = bias.iter().try_fold(mean?, |mean, bias| mean.sub(bias))?;
    let weight = weight.cast::<f32>()?.mul(per_channel(&scale, weight.rank() + 1)?)?;
    Ok([weight.cast()?, shift?.sub(centre.mul(scale)?)?.cast()?])
}

fn group_norm(call: &Call, groups: usize) -> Result<Value> {
    for_floats!(call.dtype(&[0, 1])?, T => {
        let x = call.tensor::<T>(0)?;
        // Before opset 21, the factors are those of whole groups.
        let shared = x.shape().get(1).filter(|_| call.node.opset < 21).map_or(1, |channels| channels / groups.max(1));
        let [weight, bias] = [1, 2].map(|at| {
            if shared > 1 { call.tensor::<T>(at)?.repeat_interleave(shared, 0) } else { call.tensor(at) }
        });
        Ok(x.group_norm(groups, &weight?, &bias?, call.float_or("epsilon", 1e-5)?)?.into())
    })
}

fn local_response(call: &Call) -> Result<Value> {
    let size = call.count("size")?;
    call.in_f32(|x| {
        ensure!(x.rank() > 1, "its input has no channels");
        let (squares, channels) = (x.square()?.movedim(1, -1)?, x.shape()[1]);
        let [before, after] = [(size - 1) / 2, size / 2].map(|reach| reach.min(channels));
        let squares = squares.pad([before as isize, after as isize], Padding::Constant(0.0))?;
        let first = squares.narrow(-1, 0, channels)?;
        let sums = (1..=before + after).try_fold(first, |sum, start| sum.add(squares.narrow(-1, start, channels)?))?;
        let base =
            sums.movedim(-1, 1)?.mul(call.float_or("alpha", 1e-4)? / size as f32)?.add(call.float_or("bias", 1.0)?)?;
        x.div(base.pow(call.float_or("beta", 0.75)?)?)
    })
}
