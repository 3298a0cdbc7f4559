//! A Gated DeltaNet on the device: in chunks for training and prompts, and in two kernels for a step.

use super::OP;
use super::linears::Linear;
use super::projection::{Norm, Pass, Projection, Reader};
use super::states::State;
use crate::models::blocks;
use crate::{ConvOptions, Float, Result, Tensor, kernels};

/// What `transformers` adds to the squared length of each query and key.
const LENGTH_EPS: f32 = 1e-6;

type Single = Tensor<f32>;

#[derive(Clone)]
pub struct DeltaNet<T: Float> {
    /// The queries, keys and values together; the output's gate; β; and the decay's step.
    pub input: Projection<T>,
    pub output: Projection<T>,
    settings: blocks::DeltaNet,
    /// [channels, 1, taps]
    filters: Single,
    /// −exp(A_log)
    rates: Single,
    step_bias: Single,
    norm: Norm<f32>,
}

impl<T: Float> DeltaNet<T> {
    pub fn read(reader: &mut Reader, settings: blocks::DeltaNet, norm: Option<Norm<T>>) -> Result<Self> {
        let blocks::DeltaNet { heads, value_size, taps, .. } = settings;
        Ok(Self {
            input: reader.projection(norm, Linear::BEFORE_DELTA_RULE, false)?,
            output: reader.projection(None, &[Linear::DeltaOutput], false)?,
            settings,
            filters: reader.weight("linear_attn.conv1d", &[settings.channels(), 1, taps])?.dequantize()?,
            rates: reader.tensor("linear_attn.A_log", &[heads])?.dequantize::<f32>()?.exp()?.neg()?,
            step_bias: reader.tensor("linear_attn.dt_bias", &[heads])?.dequantize()?,
            // This one is stored as it is, even where the others have an offset.
            norm: Norm {
                gain: reader.weight("linear_attn.norm", &[value_size])?.dequantize()?,
                eps: reader.config.eps,
            },
        })
    }

    /// From the rows `x` of `batch` sequences to as many, plus any `residual`. It moves any `state` on.
    pub fn forward(
        &self,
        x: &Tensor<T>,
        residual: Option<&Tensor<T>>,
        batch: usize,
        state: Option<&State>,
        pass: Pass<T>,
    ) -> Result<Tensor<T>> {
        let parts = self.input.each(x, pass)?;
        let (qkv, gate) = (parts[0].cast::<f32>()?, parts[1].cast::<f32>()?);
        let beta = parts[2].cast::<f32>()?.sigmoid()?;
        let log_decay = parts[3].cast::<f32>()?.add(&self.step_bias)?.softplus()?.mul(&self.rates)?;
        let y = match state {
            Some(state @ State { slots: Some(slots), .. }) => self.step([&qkv, &log_decay, &beta], state, slots)?,
            _ => self.scan([&qkv, &log_decay, &beta], batch, state)?,
        };
        self.output.single(&self.norm.forward(&y)?.mul(gate.silu()?)?.cast()?, residual, pass)
    }

    fn scan(&self, [qkv, log_decay, beta]: [&Single; 3], batch: usize, state: Option<&State>) -> Result<Single> {
        let blocks::DeltaNet { key_heads, key_size, heads, value_size, taps, tiled } = self.settings;
        let (rows, channels) = (qkv.shape()[0], self.settings.channels());
        if rows == 0 {
            return Tensor::zeros(qkv.device(), [0, heads * value_size]);
        }
        let tokens = rows / batch;
        let history = match state {
            Some(state) => state.history.clone(),
            None => Tensor::zeros(qkv.device(), [batch, taps - 1, channels])?,
        };
        let inputs = Tensor::concat(&[history, qkv.reshaped(OP, [batch, tokens, channels])?], 1)?;
        let mixed = inputs.transposed(1, 2).conv1d(&self.filters, None, ConvOptions::default().groups(channels))?;
        let parts = mixed.silu()?.transposed(1, 2).split(self.settings.widths(), 2)?;

        // An RMS norm leaves a length of √size.
        let size = key_size as f32;
        let of_length = |x: &Single, length: f32| {
            let x = x.reshaped(OP, [batch, tokens, key_heads, key_size])?.rms_norm(None, LENGTH_EPS / size)?;
            let x = x.mul(length / size.sqrt())?;
            if tiled { Tensor::concat(&vec![x; heads / key_heads], 2) } else { Ok(x) }
        };
        let (y, last) = of_length(&parts[0], size.sqrt().recip())?.gated_delta_rule(
            &of_length(&parts[1], 1.0)?,
            &parts[2].reshaped(OP, [batch, tokens, heads, value_size])?,
            &log_decay.reshaped(OP, [batch, tokens, heads])?,
            &beta.reshaped(OP, [batch, tokens, heads])?,
            state.map(|state| &state.matrices),
        )?;
        if let Some(state) = state {
            state.history.copy_from(&inputs.narrow(1, tokens, taps - 1)?)?;
            state.matrices.copy_from(&last)?;
        }
        y.reshaped(OP, [rows, heads * value_size])
    }

    fn step(&self, [qkv, log_decay, beta]: [&Single; 3], state: &State, slots: &Tensor<u32>) -> Result<Single> {
        let blocks::DeltaNet { key_heads, key_size, heads, value_size, taps, tiled } = self.settings;
        let (rows, channels, count) = (qkv.shape()[0], self.settings.channels(), state.history.shape()[0]);
        let (x, mixed) = (&qkv.untracked_contiguous(OP)?, &qkv.uninit_like(OP)?);
        let (weight, history) = (&self.filters, &state.history);
        kernels::DeltaConvStep { x, weight, slots, history, y: mixed, rows, channels, taps, count }.launch_as(OP)?;
        let y = Tensor::uninit(OP, x.device(), [rows, heads * value_size])?;
        kernels::DeltaStep {
            x: mixed,
            log_decay: &log_decay.untracked_contiguous(OP)?,
            beta: &beta.untracked_contiguous(OP)?,
            slots,
            states: &state.matrices,
            y: &y,
            rows,
            heads,
            key_heads,
            key_size,
            value_size,
            count,
            eps: LENGTH_EPS,
            lines: key_size.div_ceil(4).next_power_of_two(),
            tiled,
        }
        .launch_as(OP)
        .map(|()| y)
    }
}
