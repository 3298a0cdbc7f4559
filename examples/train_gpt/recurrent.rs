//! Mixers whose memory is a state of fixed size, so that each new token takes one step.

use vulkern::nn::{Linear, Members, Module};
use vulkern::{Float, Mamba3Config, Mamba3Inputs, Mamba3Options, Mamba3State, RecurrentWeights, Result, Rng, Tensor};

use crate::model::{Config, Mix, Mixer};

/// Mamba-3 (SISO) with the heads of the attention that it replaces, and a square state in each.
pub struct Mamba3<T: Float> {
    config: Mamba3Config,
    in_proj: Linear<T>,
    dt_bias: Tensor<T>,
    norms: [Tensor<T>; 2],
    /// Of b and c. They are flat, since the optimiser decays matrices.
    biases: [Tensor<T>; 2],
    skip: Tensor<T>,
}

impl<T: Float> Module for Mamba3<T> {
    fn members(&self, members: &mut Members) {
        members.module("in_proj", &self.in_proj).parameter("dt_bias", &self.dt_bias).parameter("D", &self.skip);
        members.parameter("B_norm.weight", &self.norms[0]).parameter("C_norm.weight", &self.norms[1]);
        members.parameter("B_bias", &self.biases[0]).parameter("C_bias", &self.biases[1]);
    }
}

impl<T: Float> Mamba3<T> {
    pub fn boxed(Config { width, heads, .. }: Config, rng: &Rng) -> Result<Box<dyn Mixer<T>>> {
        let device = rng.device();
        let size = width / heads;
        let (config, ones) =
            (Mamba3Config::new(heads, size, size), |len| Tensor::ones(device, [len]).map(Tensor::requires_grad));
        Ok(Box::new(Self {
            config,
            in_proj: Linear::without_bias(rng, width, config.projection_width())?,
            // Steps from about 0.01 to 0.3, so that the heads remember from a few bytes to a few lines.
            dt_bias: Tensor::linspace(device, -4.6, -1.0, heads)?.requires_grad(),
            norms: [ones(size)?, ones(size)?],
            biases: [ones(width)?, ones(width)?],
            skip: ones(heads)?,
        }))
    }

    fn run(
        &self,
        x: &Tensor<T>,
        op: impl Fn(&Mamba3Inputs<T>, Mamba3Options<T>) -> Result<Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let inputs =
            self.in_proj.forward(x)?.mamba3_preprocess(self.config, &self.dt_bias, Some(self.norms.each_ref()))?;
        let [b_bias, c_bias] = self.biases.each_ref().map(|bias| bias.reshape([self.skip.numel() as isize, -1]));
        op(&inputs, Mamba3Options::default().b_bias(&b_bias?).c_bias(&c_bias?).d(&self.skip))?.flatten(-2, -1)
    }
}

impl<T: Float> Mixer<T> for Mamba3<T> {
    fn mix(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        self.run(x, |inputs, options| inputs.mamba3_siso(options, None))
    }

    fn stepper(&self) -> Result<Option<Mix<'_, T>>> {
        let state = Mamba3State::new(self.skip.device(), 1, self.config)?;
        Ok(Some(Box::new(move |x| self.run(x, |inputs, options| inputs.mamba3_siso_step(options, &state)))))
    }
}

pub struct Gru<T: Float> {
    input: Linear<T>,
    hidden: Linear<T>,
}

impl<T: Float> Module for Gru<T> {
    fn members(&self, members: &mut Members) {
        members.parameter("weight_ih", &self.input.weight).parameter("weight_hh", &self.hidden.weight);
        members.parameter("bias_ih", &self.input.bias).parameter("bias_hh", &self.hidden.bias);
    }
}

impl<T: Float> Gru<T> {
    pub fn boxed(Config { width, .. }: Config, rng: &Rng) -> Result<Box<dyn Mixer<T>>> {
        Ok(Box::new(Self { input: Linear::new(rng, width, 3 * width)?, hidden: Linear::new(rng, width, 3 * width)? }))
    }

    fn weights(&self) -> RecurrentWeights<'_, T> {
        let weights = RecurrentWeights::new(&self.input.weight, &self.hidden.weight);
        let biases = self.input.bias.as_ref().zip(self.hidden.bias.as_ref());
        biases.map_or(weights, |(ih, hh)| weights.bias_ih(ih).bias_hh(hh))
    }
}

impl<T: Float> Mixer<T> for Gru<T> {
    fn mix(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        Ok(x.gru_scan(self.weights(), None)?.0)
    }

    fn stepper(&self) -> Result<Option<Mix<'_, T>>> {
        let h = Tensor::zeros(self.hidden.weight.device(), [1, self.hidden.weight.shape()[1]])?;
        Ok(Some(Box::new(move |x| {
            let next = x.gru_cell(self.weights(), &h)?;
            h.copy_from(&next).map(|()| next)
        })))
    }
}
