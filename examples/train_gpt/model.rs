//! GPT-2: learned positions, pre-norm blocks, and an output layer tied to the embedding.

use vulkern::nn::{Embedding, LayerNorm, Linear, Members, Module};
use vulkern::optim::{AdamW, AdamWOptions, clip_grad_norm};
use vulkern::{Activation, AttentionOptions, Float, Gradients, LinearOptions, Result, Rng, Tensor};

#[derive(Debug, Clone, Copy)]
pub struct Config {
    pub vocabulary: usize,
    pub context: usize,
    pub width: usize,
    pub heads: usize,
    pub layers: usize,
}

struct Block<T: Float> {
    first_norm: LayerNorm<T>,
    qkv: Linear<T>,
    projection: Linear<T>,
    second_norm: LayerNorm<T>,
    up: Linear<T>,
    down: Linear<T>,
}

impl<T: Float> Module for Block<T> {
    fn members(&self, members: &mut Members) {
        members.module("first_norm", &self.first_norm).module("qkv", &self.qkv).module("projection", &self.projection);
        members.module("second_norm", &self.second_norm).module("up", &self.up).module("down", &self.down);
    }
}

pub struct Gpt<T: Float> {
    config: Config,
    tokens: Embedding<T>,
    places: Embedding<T>,
    blocks: Vec<Block<T>>,
    norm: LayerNorm<T>,
}

impl<T: Float> Module for Gpt<T> {
    fn members(&self, members: &mut Members) {
        members.module("tokens", &self.tokens).module("places", &self.places);
        members.module("blocks", &self.blocks).module("norm", &self.norm);
    }
}

impl<T: Float> Gpt<T> {
    pub fn new(config: Config, rng: &Rng) -> Result<Self> {
        let (Config { vocabulary, context, width, layers, .. }, device) = (config, rng.device());
        // GPT-2's 0.02 suits its width of 768. Layers that add to the residual stream start smaller.
        let std = 0.02 * (768.0 / width as f32).sqrt();
        let residual = std / (2.0 * layers as f32).sqrt();
        let table = |rows| Embedding::from_tensor(rng.normal([rows, width], 0.0, std)?);
        let linear = |inputs, outputs, std| {
            Linear::from_tensors(rng.normal([outputs, inputs], 0.0, std)?, Some(Tensor::zeros(device, [outputs])?))
        };
        let block = |_| {
            Ok(Block {
                first_norm: LayerNorm::new(device, width)?,
                qkv: linear(width, 3 * width, std)?,
                projection: linear(width, width, residual)?,
                second_norm: LayerNorm::new(device, width)?,
                up: linear(width, 4 * width, std)?,
                down: linear(4 * width, width, residual)?,
            })
        };
        Ok(Self {
            config,
            tokens: table(vocabulary)?,
            places: table(context)?,
            blocks: (0..layers).map(block).collect::<Result<_>>()?,
            norm: LayerNorm::new(device, width)?,
        })
    }

    /// The last hidden state for `ids` of [batch, length].
    fn features(&self, ids: &Tensor<u32>) -> Result<Tensor<T>> {
        let (batch, length) = (ids.shape()[0], ids.shape()[1]);
        let Config { width, heads, .. } = self.config;
        let plain = LinearOptions::default();
        let mut x = self.tokens.forward(ids)?.add(self.places.weight.narrow(0, 0, length)?)?;
        for Block { first_norm, qkv, projection, second_norm, up, down } in &self.blocks {
            let qkv = qkv.forward(&first_norm.forward(&x)?)?.chunk(3, -1)?;
            let split = |part: usize| qkv[part].reshape([batch, length, heads, width / heads])?.transpose(1, 2);
            let mixed = split(0)?.attention(&split(1)?, &split(2)?, AttentionOptions::default().causal(true))?;
            let middle = projection.forward_with(&mixed.transpose(1, 2)?.flatten(2, 3)?, plain.residual(&x))?;
            let hidden = up.forward_with(&second_norm.forward(&middle)?, plain.activation(Activation::GeluTanh))?;
            x = down.forward_with(&hidden, plain.residual(&middle))?;
        }
        self.norm.forward(&x)
    }

    pub fn loss(&self, ids: &Tensor<u32>, targets: &Tensor<i32>) -> Result<Tensor<f32>> {
        self.features(ids)?.linear_cross_entropy(&self.tokens.weight, None, targets)
    }

    /// The logits of the token that follows each sequence.
    pub fn next_logits(&self, ids: &Tensor<u32>) -> Result<Tensor<f32>> {
        self.features(ids)?.slice(1, -1.., 1)?.linear(&self.tokens.weight, None)?.cast()
    }

    /// Matrices decay; biases and norms do not.
    pub fn optimizer(&self) -> Result<AdamW> {
        let options = AdamWOptions::default().betas((0.9, 0.99));
        let (matrices, vectors): (Vec<_>, _) = self.parameters().into_iter().partition(|p| p.shape().len() == 2);
        let mut optimizer = AdamW::new(matrices, options.weight_decay(0.1))?;
        optimizer.add_group(vectors, options.weight_decay(0.0))?;
        Ok(optimizer)
    }

    /// One training step, which returns its loss.
    pub fn step(&self, optimizer: &mut AdamW, ids: &Tensor<u32>, targets: &Tensor<i32>) -> Result<Tensor<f32>> {
        let loss = self.loss(ids, targets)?;
        update(optimizer, loss.backward()?).map(|()| loss)
    }
}

/// The second half of a step.
pub fn update(optimizer: &mut AdamW, mut gradients: Gradients) -> Result<()> {
    clip_grad_norm(&mut gradients, 1.0)?;
    optimizer.step(&gradients)
}
