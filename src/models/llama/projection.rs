//! Norms and linear layers on the device. With few rows, all that one input goes through is one dispatch.

use super::OP;
use super::adapters::Adapters;
use super::linears::Linear;
use crate::models::LlamaConfig;
use crate::models::blocks::Gate;
use crate::ops::llm::{Fused, Gating};
use crate::{Device, Float, QuantFormat, QuantOptions, QuantTensor, Result, Tensor};

/// Gives a tensor by its name and its shape.
pub type Read<'a> = dyn FnMut(&str, &[usize]) -> Result<QuantTensor> + 'a;

/// Reads the tensors whose names start with `prefix`.
pub struct Reader<'a, 'r> {
    pub config: &'a LlamaConfig,
    pub device: &'a Device,
    pub prefix: String,
    /// The index of the layer that it is reading.
    pub layer: usize,
    pub read: &'a mut Read<'r>,
}

impl Reader<'_, '_> {
    pub fn weight(&mut self, name: &str, shape: &[usize]) -> Result<QuantTensor> {
        self.tensor(&format!("{name}.weight"), shape)
    }

    pub fn tensor(&mut self, name: &str, shape: &[usize]) -> Result<QuantTensor> {
        (self.read)(&format!("{}{name}", self.prefix), shape)
    }

    pub fn norm<T: Float>(&mut self, name: &str, width: usize) -> Result<Norm<T>> {
        let stored = self.weight(name, &[width])?;
        let gain = match self.config.norm_offset {
            0.0 => stored.dequantize()?,
            offset => stored.dequantize::<f32>()?.add(offset)?.cast()?,
        };
        Ok(Norm { gain, eps: self.config.eps })
    }

    pub fn projection<T: Float>(
        &mut self,
        norm: Option<Norm<T>>,
        linears: &[Linear],
        bias: bool,
    ) -> Result<Projection<T>> {
        let read = |linear: &Linear| {
            let shape = linear.shape(self.config, self.layer);
            let weight = self.weight(linear.name(), &shape)?;
            let name = format!("{}.bias", linear.name());
            Ok((weight, bias.then(|| self.tensor(&name, &shape[..1])?.dequantize()).transpose()?))
        };
        Projection::new(norm, &linears.iter().map(read).collect::<Result<Vec<_>>>()?, linears)
    }
}

/// An RMS norm.
#[derive(Clone)]
pub struct Norm<T: Float> {
    pub gain: Tensor<T>,
    pub eps: f32,
}

impl<T: Float> Norm<T> {
    /// Normalises each run of the gain's length.
    pub fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let run = self.gain.numel();
        x.reshaped(OP, [x.numel() / run, run])?.rms_norm(&self.gain, self.eps)?.reshaped(OP, x.shape())
    }

    pub fn fused(&self) -> (&Tensor<T>, f32) {
        (&self.gain, self.eps)
    }
}

/// How a layer runs.
#[derive(Clone, Copy)]
pub struct Pass<'a, T: Float> {
    pub arithmetic: Arithmetic,
    pub adapters: Option<&'a Adapters<T>>,
}

/// What a pass allows its products.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    /// Only ops that have a gradient.
    Tracked,
    /// Also fused kernels.
    Exact,
    /// Also activations that are rounded to bytes.
    Rounded,
}

pub fn gating(gate: Gate) -> Gating {
    match gate {
        Gate::Silu => Gating::Silu,
        Gate::GeluTanh => Gating::GeluTanh,
    }
}

impl<T: Float> Pass<'_, T> {
    fn fuses(self, x: &Tensor<T>) -> bool {
        self.arithmetic != Arithmetic::Tracked && Fused::suits(x)
    }
}

/// Neighbouring linear layers on one input that have one format, as one matrix.
#[derive(Clone)]
struct Joined<T: Float> {
    weight: QuantTensor,
    bias: Option<Tensor<T>>,
    outputs: Vec<usize>,
}

/// Linear layers on one input, perhaps after an RMS norm.
#[derive(Clone)]
pub struct Projection<T: Float> {
    norm: Option<Norm<T>>,
    parts: Vec<Joined<T>>,
    /// Which they are, unless they take no adapters.
    linears: Vec<Linear>,
}

impl<T: Float> Projection<T> {
    pub fn new(
        norm: Option<Norm<T>>,
        matrices: &[(QuantTensor, Option<Tensor<T>>)],
        linears: &[Linear],
    ) -> Result<Self> {
        let parts = matrices.chunk_by(|a, b| a.0.format() == b.0.format()).map(|same| {
            let weights: Vec<_> = same.iter().map(|(weight, _)| weight.clone()).collect();
            let biases: Option<Vec<_>> = same.iter().map(|(_, bias)| bias.as_ref()).collect();
            Ok(Joined {
                weight: QuantTensor::stacked(OP, &weights)?,
                bias: biases.map(|biases| Tensor::concat_as(OP, &biases, 0)).transpose()?,
                outputs: weights.iter().map(QuantTensor::rows).collect(),
            })
        });
        Ok(Self { norm, parts: parts.collect::<Result<_>>()?, linears: linears.into() })
    }

    /// Adds the adapters to their matrices, which then have `format`.
    pub fn merge(&mut self, adapters: &Adapters<T>, format: QuantFormat) -> Result<()> {
        if !self.is_adapted(adapters) {
            return Ok(());
        }
        let mut matrices = Vec::new();
        for Joined { weight, bias, outputs } in &self.parts {
            let mut start = 0;
            for &rows in outputs {
                let merged = adapters.merge(self.linears[matrices.len()], weight.narrow(start, rows), format)?;
                let bias = bias.as_ref().map(|bias| bias.narrow(0, start, rows)?.untracked_copy(OP));
                // A view would keep the whole old matrix alive.
                matrices.push((merged.copied(OP)?, bias.transpose()?));
                start += rows;
            }
        }
        *self = Self::new(self.norm.clone(), &matrices, &self.linears)?;
        Ok(())
    }

    fn is_adapted(&self, adapters: &Adapters<T>) -> bool {
        self.linears.iter().any(|linear| adapters.pairs.contains_key(linear))
    }

    /// Each layer's result for the contiguous matrix `x`.
    pub fn each(&self, x: &Tensor<T>, pass: Pass<T>) -> Result<Vec<Tensor<T>>> {
        self.run(x, Fused::default(), pass)
    }

    /// The only layer's result, plus any `residual`.
    pub fn single(&self, x: &Tensor<T>, residual: Option<&Tensor<T>>, pass: Pass<T>) -> Result<Tensor<T>> {
        Ok(self.run(x, Fused { residual, ..Fused::default() }, pass)?.remove(0))
    }

    /// gate(the first half of the outputs) · the second.
    pub fn gated(&self, x: &Tensor<T>, gate: Gate, pass: Pass<T>) -> Result<Tensor<T>> {
        let is_one_matrix = self.parts.len() == 1 && !pass.adapters.is_some_and(|adapters| self.is_adapted(adapters));
        if is_one_matrix && (gate == Gate::Silu || pass.fuses(x)) {
            let around = Fused { gating: Some(gating(gate)), ..Fused::default() };
            return Ok(self.run(x, around, pass)?.remove(0));
        }
        let mut halves = self.each(x, pass)?;
        if let [both] = &halves[..] {
            halves = both.split([both.shape()[1] / 2; 2], 1)?;
        }
        match gate {
            Gate::Silu => halves[0].swiglu(&halves[1]),
            Gate::GeluTanh => halves[0].gelu_tanh()?.mul(&halves[1]),
        }
    }

    /// `around` has the gate and the residual.
    fn run(&self, x: &Tensor<T>, around: Fused<T>, pass: Pass<T>) -> Result<Vec<Tensor<T>>> {
        let adapters = pass.adapters.filter(|adapters| self.is_adapted(adapters));
        let mut results = Vec::new();
        let mut norm = self.norm.as_ref().map(Norm::fused);
        let takes_norm = |part: &Joined<T>| Fused::takes_norm(x, &part.weight);
        let all_fuse = adapters.is_none() && pass.fuses(x) && self.parts.iter().all(takes_norm);
        let x = match norm.take_if(|_| !all_fuse) {
            Some((gain, eps)) => x.rms_norm(gain, eps)?,
            None => x.clone(),
        };
        let (gated, rounds) = (around.gating.is_some(), pass.arithmetic == Arithmetic::Rounded);
        for Joined { weight, bias, outputs } in &self.parts {
            let y = if pass.fuses(&x) {
                Fused { norm, bias: bias.as_ref(), rounds, ..around }.run(OP, &x, weight)?
            } else {
                let options = bias.iter().fold(QuantOptions::default(), QuantOptions::bias);
                let y =
                    x.quant_matmul_with(weight, around.residual.into_iter().fold(options, QuantOptions::residual))?;
                if gated { y.silu_mul()? } else { y }
            };
            results.extend(if gated || outputs.len() == 1 { vec![y] } else { y.split(outputs, 1)? });
        }
        if let Some(adapters) = adapters {
            for (y, &linear) in results.iter_mut().zip(&self.linears) {
                *y = adapters.apply(linear, &x, y)?;
            }
        }
        Ok(results)
    }
}

/// A factor of 1 costs no dispatch.
pub fn scaled<T: Float>(x: Tensor<T>, factor: f32) -> Result<Tensor<T>> {
    if factor == 1.0 { Ok(x) } else { x.mul(factor) }
}
