//! A layer's feed-forward block on the device: an MLP, experts, or both.

use super::experts::{Experts, Router};
use super::linears::Linear;
use super::projection::{Norm, Pass, Projection, Reader};
use crate::models::blocks::{self, Gate};
use crate::{Float, Result, Tensor};

#[derive(Clone)]
pub enum FeedForward<T: Float> {
    Mlp(Box<Mlp<T>>),
    Experts(Box<Mixture<T>>),
    Both(Box<Both<T>>),
}

#[derive(Clone)]
pub struct Both<T: Float> {
    mlp: Mlp<T>,
    mixture: Mixture<T>,
    /// Those of their results.
    norms: [Norm<T>; 2],
}

#[derive(Clone)]
pub struct Mlp<T: Float> {
    gate_up: Projection<T>,
    down: Projection<T>,
    gate: Gate,
}

#[derive(Clone)]
pub struct Mixture<T: Float> {
    routed: Experts<T>,
    /// An expert for all tokens, and the logit of its weight.
    shared: Option<(Mlp<T>, Projection<T>)>,
}

impl<T: Float> FeedForward<T> {
    pub fn read(reader: &mut Reader, settings: blocks::FeedForward, norm: Option<Norm<T>>) -> Result<Self> {
        let width = reader.config.width;
        Ok(match settings {
            blocks::FeedForward::Mlp(mlp) => Self::Mlp(Mlp::read(reader, mlp, norm)?.into()),
            blocks::FeedForward::Experts(experts) => {
                let router = Router::plain(reader, experts)?;
                Self::Experts(Mixture::read(reader, "mlp.experts", experts, norm, router)?.into())
            }
            blocks::FeedForward::Both(mlp, experts) => {
                let router = Router::with_gains(reader, experts)?;
                let own_norm = Some(reader.norm("pre_feedforward_layernorm_2", width)?);
                let mixture = Mixture::read(reader, "experts", experts, own_norm, router)?;
                let [first, second] =
                    [1, 2].map(|part| reader.norm(&format!("post_feedforward_layernorm_{part}"), width));
                Self::Both(Both { mlp: Mlp::read(reader, mlp, norm)?, mixture, norms: [first?, second?] }.into())
            }
        })
    }

    /// From the rows `x` to as many, plus any `residual`.
    pub fn forward(&self, x: &Tensor<T>, residual: Option<&Tensor<T>>, pass: Pass<T>) -> Result<Tensor<T>> {
        match self {
            Self::Mlp(mlp) => mlp.forward(x, residual, pass),
            Self::Experts(mixture) => mixture.forward(x, residual, pass),
            Self::Both(both) => {
                let Both { mlp, mixture, norms: [first, second] } = &**both;
                let y = first
                    .forward(&mlp.forward(x, None, pass)?)?
                    .add(second.forward(&mixture.forward(x, None, pass)?)?)?;
                residual.into_iter().try_fold(y, |y, residual| y.add(residual))
            }
        }
    }

    /// Those that can have adapters.
    pub fn projections(&mut self) -> Vec<&mut Projection<T>> {
        let (mlp, mixture) = match self {
            Self::Mlp(mlp) => (Some(&mut **mlp), None),
            Self::Experts(mixture) => (None, Some(&mut **mixture)),
            Self::Both(both) => (Some(&mut both.mlp), Some(&mut both.mixture)),
        };
        let (shared, weight) =
            mixture.and_then(|mixture| mixture.shared.as_mut()).map(|(mlp, weight)| (mlp, weight)).unzip();
        mlp.into_iter().chain(shared).flat_map(|mlp| [&mut mlp.gate_up, &mut mlp.down]).chain(weight).collect()
    }
}

impl<T: Float> Mlp<T> {
    fn read(reader: &mut Reader, settings: blocks::Mlp, norm: Option<Norm<T>>) -> Result<Self> {
        Ok(Self {
            gate_up: reader.projection(norm, Linear::before_gating(settings.joined), settings.bias)?,
            down: reader.projection(None, &[Linear::Down], settings.bias)?,
            gate: settings.gate,
        })
    }

    fn forward(&self, x: &Tensor<T>, residual: Option<&Tensor<T>>, pass: Pass<T>) -> Result<Tensor<T>> {
        self.down.single(&self.gate_up.gated(x, self.gate, pass)?, residual, pass)
    }
}

impl<T: Float> Mixture<T> {
    fn read(
        reader: &mut Reader,
        name: &str,
        settings: blocks::Experts,
        norm: Option<Norm<T>>,
        router: Router<T>,
    ) -> Result<Self> {
        let shared = settings.shared.map(|_| -> Result<_> {
            let mlp = Mlp {
                gate_up: reader.projection(norm.clone(), &[Linear::SharedGate, Linear::SharedUp], false)?,
                down: reader.projection(None, &[Linear::SharedDown], false)?,
                gate: settings.gate,
            };
            Ok((mlp, reader.projection(norm.clone(), &[Linear::SharedWeight], false)?))
        });
        Ok(Self { shared: shared.transpose()?, routed: Experts::read(reader, name, settings, norm, router)? })
    }

    fn forward(&self, x: &Tensor<T>, residual: Option<&Tensor<T>>, pass: Pass<T>) -> Result<Tensor<T>> {
        let Some((mlp, weight)) = &self.shared else { return self.routed.forward(x, residual, pass.arithmetic) };
        let shared = mlp.forward(x, None, pass)?.mul(weight.single(x, None, pass)?.sigmoid()?)?;
        let rest = residual.into_iter().try_fold(shared, |y, residual| y.add(residual))?;
        self.routed.forward(x, Some(&rest), pass.arithmetic)
    }
}
