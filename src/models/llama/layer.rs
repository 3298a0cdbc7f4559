//! One layer of a Llama. The same code serves training, prefill and the decode step.

use super::adapters::Adapters;
use super::{LlamaConfig, OP};
use crate::ops::llm::Fused;
use crate::{Float, QuantOptions, QuantTensor, Result, Tensor};

/// A layer's linear layers, under Hugging Face's names. An index into this list names one.
pub const LINEARS: [&str; 7] = [
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "self_attn.o_proj",
    "mlp.gate_proj",
    "mlp.up_proj",
    "mlp.down_proj",
];

/// Gives a tensor by its name and its shape.
pub type Read<'a> = dyn FnMut(&str, &[usize]) -> Result<QuantTensor> + 'a;

impl LlamaConfig {
    /// The outputs and the inputs of each of [`LINEARS`].
    pub(super) fn linear_shapes(&self) -> [[usize; 2]; 7] {
        let Self { width, hidden, .. } = *self;
        let (queries, keys) = (self.heads * self.head_size, self.groups * self.head_size);
        [
            [queries, width],
            [keys, width],
            [keys, width],
            [width, queries],
            [hidden, width],
            [hidden, width],
            [width, hidden],
        ]
    }
}

/// Neighbouring linear layers on one input that have one format, as one matrix.
pub struct Joined<T: Float> {
    weight: QuantTensor,
    bias: Option<Tensor<T>>,
    outputs: Vec<usize>,
}

/// Linear layers on one input, perhaps after an RMS norm.
pub struct Projection<T: Float> {
    norm: Option<(Tensor<T>, f32)>,
    parts: Vec<Joined<T>>,
    /// The place of the first in [`LINEARS`].
    first: usize,
}

/// How a layer runs.
#[derive(Clone, Copy)]
pub struct Pass<'a, T: Float> {
    /// Whether there are few rows and no gradient, so that each projection can be one dispatch.
    pub fused: bool,
    pub adapters: Option<&'a Adapters<T>>,
}

impl<T: Float> Projection<T> {
    pub fn new(
        norm: Option<(Tensor<T>, f32)>,
        linears: &[(QuantTensor, Option<Tensor<T>>)],
        first: usize,
    ) -> Result<Self> {
        let parts = linears.chunk_by(|a, b| a.0.format() == b.0.format()).map(|same| {
            let weights: Vec<_> = same.iter().map(|(weight, _)| weight.clone()).collect();
            let biases: Option<Vec<_>> = same.iter().map(|(_, bias)| bias.as_ref()).collect();
            Ok(Joined {
                weight: QuantTensor::stacked(OP, &weights)?,
                bias: biases.map(|biases| Tensor::untracked_concat(OP, &biases, 0)).transpose()?,
                outputs: weights.iter().map(QuantTensor::rows).collect(),
            })
        });
        Ok(Self { norm, parts: parts.collect::<Result<_>>()?, first })
    }

    /// Each layer's result for the contiguous matrix `x`.
    pub fn each(&self, x: &Tensor<T>, pass: Pass<T>) -> Result<Vec<Tensor<T>>> {
        self.run(x, None, false, pass)
    }

    /// silu(the first layer's result) · the second's.
    fn gated(&self, x: &Tensor<T>, pass: Pass<T>) -> Result<Tensor<T>> {
        Ok(self.run(x, None, true, pass)?.remove(0))
    }

    /// `residual` + the only layer's result.
    fn added_to(&self, residual: &Tensor<T>, x: &Tensor<T>, pass: Pass<T>) -> Result<Tensor<T>> {
        Ok(self.run(x, Some(residual), false, pass)?.remove(0))
    }

    fn run(&self, x: &Tensor<T>, residual: Option<&Tensor<T>>, gated: bool, pass: Pass<T>) -> Result<Vec<Tensor<T>>> {
        let mut own = self.first..self.first + self.parts.iter().map(|part| part.outputs.len()).sum::<usize>();
        let adapters = pass.adapters.filter(|adapters| own.any(|linear| adapters.has(linear)));
        let joined = gated && adapters.is_none() && self.parts.len() == 1;
        let mut results = Vec::new();
        let mut norm = self.norm.as_ref().map(|(gain, eps)| (gain, *eps));
        let x = match norm.take_if(|_| !pass.fused || adapters.is_some() || !Fused::<T>::takes(x.shape()[1])) {
            Some((gain, eps)) => x.rms_norm(gain, eps)?,
            None => x.clone(),
        };
        for Joined { weight, bias, outputs } in &self.parts {
            let y = if pass.fused {
                Fused { norm, gated: joined, bias: bias.as_ref(), residual }.run(OP, &x, weight)?
            } else {
                let options = bias.iter().fold(QuantOptions::default(), QuantOptions::bias);
                let y = x.quant_matmul_with(weight, residual.into_iter().fold(options, QuantOptions::residual))?;
                if joined { y.silu_mul()? } else { y }
            };
            results.extend(if joined || outputs.len() == 1 { vec![y] } else { y.split(outputs, 1)? });
        }
        if let Some(adapters) = adapters {
            for (y, linear) in results.iter_mut().zip(self.first..) {
                *y = adapters.apply(linear, &x, y)?;
            }
        }
        if gated && !joined { Ok(vec![results[0].swiglu(&results[1])?]) } else { Ok(results) }
    }
}

pub struct Layer<T: Float> {
    qkv: Projection<T>,
    output: Projection<T>,
    gate_up: Projection<T>,
    down: Projection<T>,
}

impl<T: Float> Layer<T> {
    pub fn read(config: &LlamaConfig, index: usize, read: &mut Read) -> Result<Self> {
        let mut read = |name: &str, shape: &[usize]| read(&format!("model.layers.{index}.{name}"), shape);
        let mut projection = |norm: Option<&str>, linears: std::ops::Range<usize>| {
            let gain = norm.map(|name| read(&format!("{name}.weight"), &[config.width])?.dequantize()).transpose()?;
            let read_linear = |linear: usize| {
                let name = LINEARS[linear];
                let shape = config.linear_shapes()[linear];
                let weight = read(&format!("{name}.weight"), &shape)?;
                let bias = config.biased[linear / 4].then(|| read(&format!("{name}.bias"), &shape[..1])?.dequantize());
                Ok((weight, bias.transpose()?))
            };
            let all: Vec<_> = linears.clone().map(read_linear).collect::<Result<_>>()?;
            Projection::new(gain.map(|gain| (gain, config.eps)), &all, linears.start)
        };
        Ok(Self {
            qkv: projection(Some("input_layernorm"), 0..3)?,
            output: projection(None, 3..4)?,
            gate_up: projection(Some("post_attention_layernorm"), 4..6)?,
            down: projection(None, 6..7)?,
        })
    }

    /// `attend` takes the queries, the keys and the values, and gives a matrix with a row for each of x.
    pub fn forward(
        &self,
        x: &Tensor<T>,
        pass: Pass<T>,
        attend: impl FnOnce([&Tensor<T>; 3]) -> Result<Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let qkv = self.qkv.each(x, pass)?;
        let attended = attend([&qkv[0], &qkv[1], &qkv[2]])?;
        let x = self.output.added_to(x, &attended, pass)?;
        let hidden = self.gate_up.gated(&x, pass)?;
        self.down.added_to(&x, &hidden, pass)
    }
}
