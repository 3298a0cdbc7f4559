//! Routed experts on the device, multiplied from their packed form.
//!
//! Many tokens are sorted by expert and go through grouped products. A few take four dispatches in all: the router, its
//! choice, the gated products, and the last product, which also sums the experts.

use super::OP;
use super::projection::{Arithmetic, Norm, Reader, gating};
use crate::models::blocks::{self, Gate};
use crate::ops::llm::{Fused, Gating, Routes, Routing};
use crate::{Float, QuantOptions, QuantTensor, Result, Tensor};

/// The most bytes that gates and up projections have when they are joined, which a launch's indices span.
const MAX_JOINED: usize = u32::MAX as usize - 1;

#[derive(Clone)]
pub struct Experts<T: Float> {
    settings: blocks::Experts,
    norm: Option<Norm<T>>,
    router: Router<T>,
    gate: Affine<T>,
    up: Affine<T>,
    /// All gates and then all up projections, if they have one format. Those two are then views of it.
    gate_up: Option<Affine<T>>,
    down: Affine<T>,
}

#[derive(Clone)]
pub struct Router<T: Float> {
    /// What it has in place of the experts' norm.
    norm: Option<Norm<T>>,
    /// In `f32`, since logits that are rounded to halves often tie.
    scores: Affine<f32>,
    /// A factor on each expert's weight.
    gains: Option<Tensor<f32>>,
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

    /// Both in one, of which each becomes a view.
    fn join(first: &mut Self, second: &mut Self) -> Result<Option<Self>> {
        let (format, &[count, rows, width]) = (first.weight.format(), first.weight.shape()) else { return Ok(None) };
        let bytes = format.row_bytes(width.next_multiple_of(16)).unwrap_or(usize::MAX).saturating_mul(2 * count * rows);
        if format != second.weight.format() || bytes > MAX_JOINED {
            return Ok(None);
        }
        let weight = QuantTensor::stacked(OP, &[first.weight.clone(), second.weight.clone()])?;
        let weight = weight.reshaped(&[2 * count, rows, width]);
        (first.weight, second.weight) = (weight.narrow(0, count), weight.narrow(count, count));
        let bias =
            first.bias.as_ref().zip(second.bias.as_ref()).map(|(a, b)| Tensor::concat(&[a, b], 0)).transpose()?;
        Ok(Some(Self { weight, bias }))
    }

    /// For rows in the order of their experts. `owners` has each row's expert, if there are biases.
    fn grouped(&self, x: &Tensor<T>, ends: &Tensor<i32>, owners: Option<&Tensor<i32>>) -> Result<Tensor<T>> {
        let y = x.quant_grouped_matmul(&self.weight, ends)?;
        self.bias.iter().zip(owners).try_fold(y, |y, (bias, owners)| y.add(bias.index_select(0, owners)?))
    }
}

impl<T: Float> Router<T> {
    /// Mixtral's, on the experts' own input.
    pub fn plain(reader: &mut Reader, settings: blocks::Experts) -> Result<Self> {
        let scores = Affine::read(reader, "mlp.gate", &[settings.count, reader.config.width], settings.bias)?;
        Ok(Self { norm: None, scores, gains: None })
    }

    /// Gemma 4's, with a norm of its own and a gain for each expert.
    pub fn with_gains(reader: &mut Reader, settings: blocks::Experts) -> Result<Self> {
        let width = reader.config.width;
        let gain = reader.tensor("router.scale", &[width])?.dequantize::<f32>()?.div((width as f32).sqrt())?.cast()?;
        Ok(Self {
            norm: Some(Norm { gain, eps: reader.config.eps }),
            scores: Affine::read(reader, "router.proj", &[settings.count, width], settings.bias)?,
            gains: Some(reader.tensor("router.per_expert_scale", &[settings.count])?.dequantize()?),
        })
    }
}

impl<T: Float> Experts<T> {
    /// The matrices are under `name`.
    pub fn read(
        reader: &mut Reader,
        name: &str,
        settings: blocks::Experts,
        norm: Option<Norm<T>>,
        router: Router<T>,
    ) -> Result<Self> {
        let (blocks::Experts { count, hidden, bias, .. }, width) = (settings, reader.config.width);
        let mut gate = Affine::read(reader, &format!("{name}.gate_proj"), &[count, hidden, width], bias)?;
        let mut up = Affine::read(reader, &format!("{name}.up_proj"), &[count, hidden, width], bias)?;
        let gate_up = Affine::join(&mut gate, &mut up)?;
        let down = Affine::read(reader, &format!("{name}.down_proj"), &[count, width, hidden], bias)?;
        Ok(Self { settings, norm, router, gate, up, gate_up, down })
    }

    /// From the rows `x` to as many, plus any `residual`.
    pub fn forward(&self, x: &Tensor<T>, residual: Option<&Tensor<T>>, arithmetic: Arithmetic) -> Result<Tensor<T>> {
        let blocks::Experts { count, active, .. } = self.settings;
        let is_few = arithmetic != Arithmetic::Tracked && Routes::suit(x.shape()[0], active, count);
        match self.gate_up.as_ref().filter(|_| is_few) {
            Some(gate_up) => self.by_token(x, residual, gate_up, arithmetic == Arithmetic::Rounded),
            None => residual.into_iter().try_fold(self.by_expert(x)?, |y, residual| y.add(residual)),
        }
    }

    fn by_token(
        &self,
        x: &Tensor<T>,
        residual: Option<&Tensor<T>>,
        gate_up: &Affine<T>,
        rounds: bool,
    ) -> Result<Tensor<T>> {
        let Self { settings: blocks::Experts { active, normalize, limit, gate, .. }, router, down, .. } = self;
        let norm = router.norm.as_ref().or(self.norm.as_ref()).map(Norm::fused);
        let logits = Fused { norm, ..Fused::default() }.scores(OP, x, &router.scores.weight)?;
        let routes = Routes::new(OP, &logits, router.scores.bias.as_ref(), router.gains.as_ref(), *active, *normalize)?;
        let gated = Fused {
            norm: self.norm.as_ref().map(Norm::fused),
            gating: Some(limit.map_or(gating(*gate), Gating::Clamped)),
            bias: gate_up.bias.as_ref(),
            residual: None,
            routing: Some(Routing::Spread(&routes)),
            rounds,
        };
        let routing = Some(Routing::Combine(&routes));
        let summed = Fused { bias: down.bias.as_ref(), residual, routing, rounds, ..Fused::default() };
        summed.run(OP, &gated.run(OP, x, &gate_up.weight)?, &down.weight)
    }

    fn by_expert(&self, input: &Tensor<T>) -> Result<Tensor<T>> {
        let Self { settings, router, .. } = self;
        let x = self.norm.as_ref().map_or(Ok(input.clone()), |norm| norm.forward(input))?;
        let own = router.norm.as_ref().map_or(Ok(x.clone()), |norm| norm.forward(input))?;
        let options = router.scores.bias.iter().fold(QuantOptions::default(), QuantOptions::bias);
        let scores = own.cast::<f32>()?.quant_matmul_with(&router.scores.weight, options)?.softmax(1)?;
        let (_, chosen) = scores.detach().top_k(settings.active, 1, true)?;
        let mut weights =
            if settings.normalize { scores.moe_route_weights(&chosen)? } else { scores.gather(1, &chosen)? };
        if let Some(gains) = &router.gains {
            weights = weights.mul(gains.expand(scores.shape())?.gather(1, &chosen)?)?;
        }
        let plan = chosen.moe_plan(settings.count)?;
        let (routed, ends) = (x.moe_gather(&plan)?, plan.ends());
        let owners = settings.bias.then(|| chosen.flatten(0, 1)?.sort(0, false)).transpose()?;
        let owners = owners.as_ref().map(|(sorted, _)| sorted);
        let (gate, up) = (self.gate.grouped(&routed, &ends, owners)?, self.up.grouped(&routed, &ends, owners)?);
        let hidden = match (settings.limit.map(f64::from), settings.gate) {
            (None, Gate::Silu) => gate.swiglu(&up)?,
            (None, Gate::GeluTanh) => gate.gelu_tanh()?.mul(&up)?,
            (Some(limit), _) => gate.clamp(None, limit)?.gelu_quick()?.mul(up.clamp(-limit, limit)?.add(1.0f32)?)?,
        };
        self.down.grouped(&hidden, &ends, owners)?.moe_combine(&plan, &weights)
    }
}
