//! GPT-2: learned positions, pre-norm blocks, and an output layer tied to the embedding. Another mixer can take
//! the place of attention.

use vulkern::nn::{Embedding, LayerNorm, Linear, Members, Module};
use vulkern::optim::{AdamW, AdamWOptions};
use vulkern::{Activation, AttentionOptions, Float, LinearOptions, Result, Rng, Tensor};

#[derive(Debug, Clone, Copy)]
pub struct Config {
    pub vocabulary: usize,
    pub context: usize,
    pub width: usize,
    pub heads: usize,
    pub layers: usize,
}

/// A function of a block's normalised input.
pub type Mix<'a, T> = Box<dyn Fn(&Tensor<T>) -> Result<Tensor<T>> + 'a>;
/// From an id to the logits of the next.
pub type Predict<'a> = Box<dyn Fn(&Tensor<u32>) -> Result<Tensor<f32>> + 'a>;
pub type NewMixer<T> = fn(Config, &Rng) -> Result<Box<dyn Mixer<T>>>;

/// The part of a block that looks at earlier tokens.
pub trait Mixer<T: Float>: Module {
    /// For whole sequences: [batch, length, width].
    fn mix(&self, x: &Tensor<T>) -> Result<Tensor<T>>;

    /// For one token after another, each [1, width], if the mixer can carry a state.
    fn stepper(&self) -> Result<Option<Mix<'_, T>>> {
        Ok(None)
    }
}

struct Attention<T: Float> {
    qkv: Linear<T>,
    heads: usize,
}

impl<T: Float> Module for Attention<T> {
    fn members(&self, members: &mut Members) {
        members.module("qkv", &self.qkv);
    }
}

impl<T: Float> Mixer<T> for Attention<T> {
    fn mix(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let qkv = self.qkv.forward(x)?.chunk(3, -1)?;
        let shape = x.shape();
        let split =
            |part: usize| qkv[part].reshape([shape[0], shape[1], self.heads, shape[2] / self.heads])?.transpose(1, 2);
        let mixed = split(0)?.attention(&split(1)?, &split(2)?, AttentionOptions::default().causal(true))?;
        mixed.transpose(1, 2)?.flatten(2, 3)
    }
}

struct Block<T: Float> {
    first_norm: LayerNorm<T>,
    mixer: Box<dyn Mixer<T>>,
    projection: Linear<T>,
    second_norm: LayerNorm<T>,
    up: Linear<T>,
    down: Linear<T>,
}

impl<T: Float> Module for Block<T> {
    fn members(&self, members: &mut Members) {
        self.mixer.members(members.module("first_norm", &self.first_norm));
        members.module("projection", &self.projection);
        members.module("second_norm", &self.second_norm).module("up", &self.up).module("down", &self.down);
    }
}

impl<T: Float> Block<T> {
    fn forward(&self, x: &Tensor<T>, mix: impl Fn(&Tensor<T>) -> Result<Tensor<T>>) -> Result<Tensor<T>> {
        let Self { first_norm, projection, second_norm, up, down, .. } = self;
        let plain = LinearOptions::default();
        let middle = projection.forward_with(&mix(&first_norm.forward(x)?)?, plain.residual(x))?;
        let hidden = up.forward_with(&second_norm.forward(&middle)?, plain.activation(Activation::GeluTanh))?;
        down.forward_with(&hidden, plain.residual(&middle))
    }
}

pub struct Gpt<T: Float> {
    tokens: Embedding<T>,
    /// Only attention needs to be told the order of the tokens.
    places: Option<Embedding<T>>,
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
    /// With attention, unless there is another `mixer`.
    pub fn new(config: Config, rng: &Rng, mixer: Option<NewMixer<T>>) -> Result<Self> {
        let Config { vocabulary, context, width, heads, layers } = config;
        let device = rng.device();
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
                mixer: match mixer {
                    Some(new) => new(config, rng)?,
                    None => Box::new(Attention { qkv: linear(width, 3 * width, std)?, heads }),
                },
                projection: linear(width, width, residual)?,
                second_norm: LayerNorm::new(device, width)?,
                up: linear(width, 4 * width, std)?,
                down: linear(4 * width, width, residual)?,
            })
        };
        Ok(Self {
            tokens: table(vocabulary)?,
            places: mixer.is_none().then(|| table(context)).transpose()?,
            blocks: (0..layers).map(block).collect::<Result<_>>()?,
            norm: LayerNorm::new(device, width)?,
        })
    }

    /// The last hidden state for `ids` of [batch, length].
    fn features(&self, ids: &Tensor<u32>) -> Result<Tensor<T>> {
        let mut x = self.tokens.forward(ids)?;
        if let Some(places) = &self.places {
            x = x.add(places.weight.narrow(0, 0, ids.shape()[1])?)?;
        }
        for block in &self.blocks {
            x = block.forward(&x, |x| block.mixer.mix(x))?;
        }
        self.norm.forward(&x)
    }

    pub fn loss(&self, ids: &Tensor<u32>, targets: &Tensor<i32>) -> Result<Tensor<f32>> {
        self.features(ids)?.linear_cross_entropy(&self.tokens.weight, None, targets)
    }

    /// At each place, the logits of the token that follows.
    pub fn next_logits(&self, ids: &Tensor<u32>) -> Result<Tensor<f32>> {
        self.features(ids)?.linear(&self.tokens.weight, None)?.cast()
    }

    /// For one id after another, each of shape [1], if the mixers can carry a state.
    pub fn stepper(&self) -> Result<Option<Predict<'_>>> {
        let steppers: Option<Vec<_>> = self.blocks.iter().map(|block| block.mixer.stepper()).collect::<Result<_>>()?;
        Ok(steppers.map(|steppers| {
            Box::new(move |id: &Tensor<u32>| {
                let mut blocks = self.blocks.iter().zip(&steppers);
                let x = blocks.try_fold(self.tokens.forward(id)?, |x, (block, step)| block.forward(&x, step))?;
                self.norm.forward(&x)?.linear(&self.tokens.weight, None)?.cast()
            }) as Predict
        }))
    }

    /// Matrices decay; biases and norms do not.
    pub fn optimizer(&self) -> Result<AdamW> {
        let options = AdamWOptions::default().betas((0.9, 0.99));
        let (matrices, vectors): (Vec<_>, _) = self.parameters().into_iter().partition(|p| p.shape().len() == 2);
        let mut optimizer = AdamW::new(matrices, options.weight_decay(0.1))?;
        optimizer.add_group(vectors, options.weight_decay(0.0))?;
        Ok(optimizer)
    }
}
