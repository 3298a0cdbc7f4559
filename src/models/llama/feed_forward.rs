//! A layer's feed-forward block on the device: an MLP, or experts that are multiplied from their packed form.

use super::linears::Linear;
use super::projection::{Norm, Pass, Projection, Reader};
use crate::models::blocks::{self, Gate};
use crate::{Float, QuantTensor, Result, Tensor};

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
    router: QuantTensor,
    gate: QuantTensor,
    up: QuantTensor,
    down: QuantTensor,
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
                    router: reader.weight("mlp.gate", &[count, width])?,
                    gate: reader.weight("mlp.experts.gate_proj", &[count, hidden, width])?,
                    up: reader.weight("mlp.experts.up_proj", &[count, hidden, width])?,
                    down: reader.weight("mlp.experts.down_proj", &[count, width, hidden])?,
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
        // In `f32`, since logits that are rounded to halves often tie.
        let scores = x.cast::<f32>()?.quant_matmul(&self.router)?.softmax(1)?;
        let (_, chosen) = scores.detach().top_k(self.settings.active, 1, true)?;
        let weights =
            if self.settings.normalize { scores.moe_route_weights(&chosen)? } else { scores.gather(1, &chosen)? };
        let plan = chosen.moe_plan(self.settings.count)?;
        let (routed, ends) = (x.moe_gather(&plan)?, plan.ends());
        let gate = routed.quant_grouped_matmul(&self.gate, &ends)?;
        let hidden = gate.swiglu(&routed.quant_grouped_matmul(&self.up, &ends)?)?;
        hidden.quant_grouped_matmul(&self.down, &ends)?.moe_combine(&plan, &weights)
    }
}
