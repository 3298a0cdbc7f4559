//! The gradients of elementwise ops and of reductions in tracked ops, for gradients of gradients.

use super::folding::Chosen;
use super::operand::Right;
use crate::kernels::{Fold, Function, Operator, Side};
use crate::tensor::Tape;
use crate::{Float, Number, Result, Tensor};

impl Tape<'_> {
    /// [`Tape::through`] in `f32`, as fused kernels work. `unfused` gets the first input, and then all of them.
    pub(crate) fn through_f32<T: Float, Y: Float, const N: usize>(
        &self,
        values: [Option<&Tensor<T>>; N],
        dy: &Tensor<Y>,
        unfused: impl FnOnce(&Tensor<f32>, &[Option<Tensor<f32>>]) -> Result<Tensor<f32>>,
    ) -> Result<[Option<Tensor<T>>; N]> {
        self.through(values, dy.cast()?, |inputs| {
            let inputs = inputs.iter().map(|input| input.as_ref().map(Tensor::cast).transpose());
            let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
            unfused(inputs[0].as_ref().expect("an op has its first input"), &inputs)
        })
    }
}

impl<T: Number> Tensor<T> {
    /// dy·f′(x) in one kernel, on the tape.
    pub(crate) fn slope_times(
        &self,
        op: &'static str,
        function: Function,
        settings: [f32; 2],
        dy: &Self,
    ) -> Result<Self> {
        let dx = self.apply(op, function, settings, Some(dy))?;
        if !self.records() && !dy.records() {
            return Ok(dx);
        }
        let saved = (self.save(), dy.save());
        Ok(dx.with_higher_gradient(op, [Some(self), Some(dy)], move |ddx, needs, tape| {
            let x = tape.input(0, saved.0.get(op)?);
            let curvature = if needs[0] { curvature(&x.cast()?, function, settings)? } else { None };
            let bent = |curvature: Tensor<f32>| {
                curvature.mul(tape.input(1, saved.1.get(op)?).cast::<f32>()?)?.mul(ddx.cast::<f32>()?)?.cast()
            };
            Ok([
                curvature.map(bent).transpose()?,
                needs[1].then(|| x.slope_times(op, function, settings, &ddx)).transpose()?,
            ])
        }))
    }

    /// The gradient of one side of `operator`, before its broadcast axes are summed.
    pub(super) fn binary_gradient(
        &self,
        op: &'static str,
        operator: Operator,
        right: Right<T>,
        dy: &Self,
        side: Side,
    ) -> Result<Self> {
        let b =
            || right.tensor().map_or_else(|| Tensor::filled(op, self.device(), &[], right.scalar() as f32), Self::cast);
        let (a, dy) = (self.cast::<f32>()?, dy.cast::<f32>()?);
        let gradient = match (operator, side) {
            (Operator::Mul, Side::Left) => dy.mul(b()?),
            (Operator::Mul, Side::Right) => dy.mul(a),
            (Operator::Div, Side::Left) => dy.div(b()?),
            (Operator::Div, Side::Right) => dy.mul(a.div(b()?)?.div(b()?)?)?.neg(),
            // The masks keep 0 · ∞ out, as the fused kernel does.
            (Operator::Pow, Side::Left) => {
                let b = b()?;
                let flat = b.eq(0)?.logical_and(&a.eq(0)?)?;
                dy.mul(a.pow(flat.where_cond(0, b.sub(1)?)?)?.mul(b)?)
            }
            (Operator::Pow, Side::Right) => {
                let b = b()?;
                let a = a.eq(0)?.logical_and(&b.ge(0)?)?.where_cond(1, &a)?;
                dy.mul(a.pow(b)?.mul(a.log()?)?)
            }
            // The rest are piecewise linear.
            _ => {
                let one = Tensor::filled(op, self.device(), &[], 1.0)?;
                dy.mul(a.untracked_binary(op, operator, Right::Tensor(&b()?), Some((&one, side)))?)
            }
        };
        gradient?.cast()
    }
}

/// f″(x), or `None` where f is piecewise linear.
fn curvature(x: &Tensor<f32>, function: Function, [alpha, beta]: [f32; 2]) -> Result<Option<Tensor<f32>>> {
    use std::f32::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E, PI, TAU};
    let one_minus = |x: &Tensor<f32>| x.neg()?.add(1);
    // σ′, and σ″ / σ′.
    let logistic = |x: &Tensor<f32>| {
        let (s, rest) = (x.sigmoid()?, x.neg()?.sigmoid()?);
        Ok::<_, crate::Error>((s.mul(&rest)?, rest.sub(s)?))
    };
    let silu = |x: &Tensor<f32>| logistic(x).and_then(|(slope, bend)| slope.mul(x.mul(bend)?.add(2)?));
    let curvature = match function {
        Function::Identity
        | Function::Neg
        | Function::Abs
        | Function::Sign
        | Function::Floor
        | Function::Ceil
        | Function::Round
        | Function::Trunc
        | Function::Hardsigmoid
        | Function::Clamp
        | Function::Relu
        | Function::LeakyRelu => return Ok(None),
        Function::Square => Tensor::full(x.device(), [], 2.0),
        Function::Sqrt => x.pow(-1.5)?.mul(-0.25),
        Function::Rsqrt => x.pow(-2.5)?.mul(0.75),
        Function::Reciprocal => x.pow(-3)?.mul(2),
        Function::Exp | Function::Expm1 => x.exp(),
        Function::Log => x.reciprocal()?.square()?.neg(),
        Function::Log1p => x.add(1)?.reciprocal()?.square()?.neg(),
        Function::Sin => x.sin()?.neg(),
        Function::Cos => x.cos()?.neg(),
        Function::Tanh => x.slope_times("tanh backward", function, [0.0; 2], &x.tanh()?)?.mul(-2),
        Function::Erf => x.square()?.neg()?.exp()?.mul(x)?.mul(-2.0 * FRAC_2_SQRT_PI),
        Function::Gelu => x.square()?.mul(-0.5)?.exp()?.mul(x.square()?.sub(2)?)?.div(-TAU.sqrt()),
        Function::GeluTanh => {
            // x·σ(u), for u = a x + b x³.
            let a = 2.0 * (4.0 / TAU).sqrt();
            let b = 0.044715 * a;
            let (slope, bend) = logistic(&x.square()?.mul(b)?.add(a)?.mul(x)?)?;
            let du = x.square()?.mul(3.0 * b)?.add(a)?;
            slope.mul(du.square()?.mul(bend)?.add(x.mul(6.0 * b)?)?.mul(x)?.add(du.mul(2)?)?)
        }
        Function::Silu => silu(x),
        Function::GeluQuick => silu(&x.mul(1.702)?)?.mul(1.702),
        Function::Sigmoid => logistic(x).and_then(|(slope, bend)| slope.mul(bend)),
        Function::Elu => x.clamp(None, 0.0)?.exp()?.mul(alpha)?.masked_fill(&x.gt(0)?, 0),
        Function::Mish => {
            let (s, t) = (x.sigmoid()?, x.softplus()?.tanh()?);
            let bend = one_minus(&t.mul(2)?.add(1)?.mul(&s)?)?;
            s.mul(one_minus(&t.square()?)?)?.mul(x.mul(bend)?.add(2)?)
        }
        Function::Tan => x.slope_times("tan backward", function, [0.0; 2], &x.tan()?)?.mul(2),
        Function::Asin => one_minus(&x.square()?)?.pow(-1.5)?.mul(x),
        Function::Acos => one_minus(&x.square()?)?.pow(-1.5)?.mul(x)?.neg(),
        Function::Atan => x.div(x.square()?.add(1)?.square()?)?.mul(-2),
        Function::Sinh => x.sinh(),
        Function::Cosh => x.cosh(),
        Function::Asinh => x.square()?.add(1)?.pow(-1.5)?.mul(x)?.neg(),
        Function::Acosh => x.square()?.sub(1)?.pow(-1.5)?.mul(x)?.neg(),
        Function::Atanh => x.div(one_minus(&x.square()?)?.square()?)?.mul(2),
        Function::Exp2 => x.exp2()?.mul(LN_2 * LN_2),
        Function::Log2 => x.reciprocal()?.square()?.mul(-LOG2_E),
        Function::Log10 => x.reciprocal()?.square()?.mul(-LOG10_E),
        Function::Erfinv => x.erfinv().and_then(|y| y.square()?.mul(2)?.exp()?.mul(y)?.mul(PI / 2.0)),
        Function::Lgamma => x.map("lgamma backward", "lgamma backward", Function::Polygamma, [1.0, 0.0]),
        Function::Polygamma => x.map("digamma backward", "digamma backward", function, [alpha + 2.0, 0.0]),
        Function::Hardswish => x.abs()?.lt(3)?.where_cond(1.0 / 3.0, 0),
        Function::LogSigmoid => logistic(x)?.0.neg(),
        Function::Softplus => {
            let scaled = x.mul(alpha)?;
            logistic(&scaled)?.0.mul(alpha)?.masked_fill(&scaled.gt(beta)?, 0)
        }
    };
    curvature.map(Some)
}

impl<T: Float> Tensor<T> {
    /// The gradient of the softmax of `scale`·x, or of its `logarithm`, of which this is the result.
    pub(super) fn softmax_gradient(
        &self,
        op: &'static str,
        dy: &Self,
        axis: Chosen,
        logarithm: bool,
        scale: f32,
    ) -> Result<Self> {
        let (y, dy) = (self.cast::<f32>()?, dy.cast::<f32>()?);
        match logarithm {
            true => dy.sub(y.exp()?.mul(dy.total(op, axis, false)?)?)?.cast(),
            false => dy.sub(dy.mul(&y)?.total(op, axis, false)?)?.mul(y)?.mul(scale)?.cast(),
        }
    }
}

impl Tensor<f32> {
    /// This power of sizes, with 0 and a slope of 0 at 0, where a root has none.
    pub(crate) fn pow_off_zero(&self, power: f32) -> Result<Self> {
        let zero = self.eq(0)?;
        self.masked_fill(&zero, 1)?.pow(power)?.masked_fill(&zero, 0)
    }
}

/// A reduction of statistics.rs.
#[derive(Clone, Copy)]
pub(super) enum Statistic {
    Product,
    Dispersion { freedom: f32, root: bool },
    Norm(f32),
    LogSumExp,
}

impl Statistic {
    /// Its result, with the axes kept.
    pub fn unfused(self, op: &'static str, x: &Tensor<f32>, chosen: Chosen) -> Result<Tensor<f32>> {
        let sum = |x: Tensor<f32>| x.total(op, chosen, false);
        match self {
            _ if x.numel() == 0 => sum(x.clone()),
            // A tree of products divides by nothing, so it is right at zeros too.
            Self::Product => (0..x.rank()).filter(|&axis| chosen.has(axis)).try_fold(x.clone(), |mut x, axis| {
                while x.shape()[axis] > 1 {
                    let (half, odd) = (x.shape()[axis] / 2, x.shape()[axis] % 2);
                    let parts = x.split([half, half, odd], axis as isize)?;
                    x = Tensor::concat(&[&parts[0].mul(&parts[1])?, &parts[2]], axis as isize)?;
                }
                Ok(x)
            }),
            Self::Dispersion { freedom, root } => {
                let variance = sum(x.sub(x.total(op, chosen, true)?)?.square()?)?.div(freedom)?;
                if root { variance.pow_off_zero(0.5) } else { Ok(variance) }
            }
            Self::Norm(f32::INFINITY) => x.abs()?.extreme(op, chosen, Fold::Max),
            Self::Norm(f32::NEG_INFINITY) => x.abs()?.extreme(op, chosen, Fold::Min),
            Self::Norm(0.0) => sum(x.sign()?.abs()?),
            Self::Norm(2.0) => sum(x.square()?)?.pow_off_zero(0.5),
            Self::Norm(p) => {
                let norm = sum(x.abs()?.pow_off_zero(p)?)?.pow_off_zero(p.recip())?;
                // To a negative power, one zero outweighs all the rest.
                if p < 0.0 {
                    norm.masked_fill(&x.detach().abs()?.extreme(op, chosen, Fold::Min)?.eq(0)?, 0)
                } else {
                    Ok(norm)
                }
            }
            Self::LogSumExp => {
                let top = x.detach().extreme(op, chosen, Fold::Max)?;
                let top = top.isfinite()?.where_cond(&top, 0)?;
                sum(x.sub(&top)?.exp()?)?.log()?.add(top)
            }
        }
    }
}
