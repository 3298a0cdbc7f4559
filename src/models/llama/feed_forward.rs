//! A layer's feed-forward block on the device: an MLP, or experts that are multiplied from their packed form.

use super::linears::Linear;
use super::projection::{Norm, Pass, Projection, Reader};
use crate::models::blocks::{self, Gate};
use crate::{Float, QuantOptions, QuantTensor, Result, Tensor};

#[derive(Clone)]
pub enum FeedForward<T: Float> {
    Mlp(Box<Mlp<T>>),
    Experts(Box<Experts<T>>),
}

#[derive(Clone)]
pub struct Mlp<T: Float> {
    pub gate_up: Projection<T>,
    pub down: Projection<T>,
    gate: Gate,
}

#[derive(Clone)]
pub struct Experts<T: Float> {
    settings: blocks::Experts,
    norm: Option<Norm<T>>,
    /// In `f32`, since logits that are rounded to halves often tie.
    router: Affine<f32>,
    gate: Affine<T>,
    up: Affine<T>,
    down: Affine<T>,
}

/// A matrix and its bias, or one of each for every expert.
#[derive(Clone)]
struct Affine<T: Float> {
    weight: QuantTensor,
    bias: Option<Tensor<T>>,
}

impl<T: Float> Affine<T> {
    fn read(reader: &mut Reader, name: &str, shape: &[usize], bias: bool) -> Result<Self> {
        let weight = reader.weight(name, shape)?;
        let bias = bias.then(|| reader.tensor(&format!("{name}.bias"), &shape[..shape.len() - 1])?.dequantize());
        Ok(Self { weight, bias: bias.transpose()? })
    }

    /// For rows in the order of their experts. `owners` has each row's expert, if there are biases.
    fn grouped(&self, x: &Tensor<T>, ends: &Tensor<i32>, owners: Option<&Tensor<i32>>) -> Result<Tensor<T>> {
        let y = x.quant_grouped_matmul(&self.weight, ends)?;
        self.bias.iter().zip(owners).try_fold(y, |y, (bias, owners)| y.add(bias.index_select(0, owners)?))
    }
}

impl<T: Float> FeedForward<T> {
    pub fn read(reader: &mut Reader, settings: blocks::FeedForward, norm: Option<Norm<T>>) -> Result<Self> {
        let width = reader.config.width;
        Ok(match settings {
            blocks::FeedForward::Mlp(mlp) => Self::Mlp(Box::new(Mlp {
                gate_up: reader.projection(norm, Linear::before_gating(mlp.joined), mlp.bias)?,
                down: reader.projection(None, &[Linear::Down], mlp.bias)?,
                gate: mlp.gate,
            })),
            blocks::FeedForward::Experts(settings @ blocks::Experts { count, hidden, .. }) => {
                Self::Experts(Box::new(Experts {
                    settings,
                    norm,
                    router: Affine::read(reader, "mlp.gate", &[count, width], settings.bias)?,
                    gate: Affine::read(reader, "mlp.experts.gate_proj", &[count, hidden, width], settings.bias)?,
                    up: Affine::read(reader, "mlp.experts.up_proj", &[count, hidden, width], settings.bias)?,
                    down: Affine::read(reader, "mlp.experts.down_proj", &[count, width, hidden], settings.bias)?,
                }))
            }
        })
    }

    /// From the rows `x` to as many, plus any `residual`.
    pub fn forward(&self, x: &Tensor<T>, residual: Option<&Tensor<T>>, pass: Pass<T>) -> Result<Tensor<T>> {
        match self {
            Self::Mlp(mlp) => mlp.down.single(&mlp.gate_up.gated(x, mlp.gate, pass)?, residual, pass),
            Self::Experts(experts) => residual.into_iter().try_fold(experts.forward(x)?, |y, residual| y.add(residual)),
        }
    }
}

impl<T: Float> Experts<T> {
    fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let x = self.norm.as_ref().map_or(Ok(x.clone()), |norm| norm.forward(x))?;
        let options = self.router.bias.iter().fold(QuantOptions::default(), QuantOptions::bias);
        let scores = x.cast::<f32>()?.quant_matmul_with(&self.router.weight, options)?.softmax(1)?;
        let (_, chosen) = scores.detach().top_k(self.settings.active, 1, true)?;
        let weights =
            if self.settings.normalize { scores.moe_route_weights(&chosen)? } else { scores.gather(1, &chosen)? };
        let plan = chosen.moe_plan(self.settings.count)?;
        let (routed, ends) = (x.moe_gather(&plan)?, plan.ends());
        let owners = self.settings.bias.then(|| chosen.flatten(0, 1)?.sort(0, false)).transpose()?;
        let owners = owners.as_ref().map(|(sorted, _)| sorted);
        let (gate, up) = (self.gate.grouped(&routed, &ends, owners)?, self.up.grouped(&routed, &ends, owners)?);
        let hidden = match self.settings.limit.map(f64::from) {
            None => gate.swiglu(&up)?,
            Some(limit) => gate.clamp(None, limit)?.gelu_quick()?.mul(up.clamp(-limit, limit)?.add(1.0f32)?)?,
        };
        self.down.grouped(&hidden, &ends, owners)?.moe_combine(&plan, &weights)
    }
}
