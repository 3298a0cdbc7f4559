//! GPT-2: learned positions, pre-norm blocks, and an output layer tied to the embedding.

use vulkern::optim::{AdamW, AdamWOptions, clip_grad_norm};
use vulkern::{Activation, AttentionOptions, Float, LinearOptions, Result, Rng, Tensor};

#[derive(Debug, Clone, Copy)]
pub struct Config {
    pub vocabulary: usize,
    pub context: usize,
    pub width: usize,
    pub heads: usize,
    pub layers: usize,
}

/// A linear layer or a layer norm.
struct Affine<T: Float> {
    weight: Tensor<T>,
    bias: Tensor<T>,
}

impl<T: Float> Affine<T> {
    fn new(weight: Tensor<T>) -> Result<Self> {
        let bias = Tensor::zeros(weight.device(), &weight.shape()[..1])?.requires_grad();
        Ok(Self { weight: weight.requires_grad(), bias })
    }

    fn norm(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.layer_norm(&self.weight, &self.bias, 1e-5)
    }

    fn linear<'a>(&'a self, x: &Tensor<T>, options: LinearOptions<'a, T>) -> Result<Tensor<T>> {
        x.linear_with(&self.weight, options.bias(&self.bias))
    }
}

pub struct Gpt<T: Float> {
    config: Config,
    tokens: Tensor<T>,
    places: Tensor<T>,
    /// Each block's norm, q k v, projection, norm, and two feed-forward layers.
    blocks: Vec<[Affine<T>; 6]>,
    norm: Affine<T>,
}

impl<T: Float> Gpt<T> {
    pub fn new(config: Config, rng: &Rng) -> Result<Self> {
        let Config { vocabulary, context, width, layers, .. } = config;
        let norm = || Affine::new(Tensor::ones(rng.device(), [width])?);
        let linear = |outputs, inputs, std| Affine::new(rng.normal([outputs, inputs], 0.0, std)?);
        // GPT-2's 0.02 suits its width of 768. Layers that add to the residual stream start smaller.
        let std = 0.02 * (768.0 / width as f32).sqrt();
        let residual = std / (2.0 * layers as f32).sqrt();
        let block = |_| {
            let (qkv, projection) = (linear(3 * width, width, std)?, linear(width, width, residual)?);
            Ok([norm()?, qkv, projection, norm()?, linear(4 * width, width, std)?, linear(width, 4 * width, residual)?])
        };
        Ok(Self {
            config,
            tokens: rng.normal([vocabulary, width], 0.0, std)?.requires_grad(),
            places: rng.normal([context, width], 0.0, std)?.requires_grad(),
            blocks: (0..layers).map(block).collect::<Result<_>>()?,
            norm: norm()?,
        })
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Tensor<T>> {
        let layers = self.blocks.iter().flatten().chain([&self.norm]);
        [&self.tokens, &self.places].into_iter().chain(layers.flat_map(|layer| [&layer.weight, &layer.bias]))
    }

    /// The last hidden state for `ids` of [batch, length].
    fn features(&self, ids: &Tensor<u32>) -> Result<Tensor<T>> {
        let (batch, length) = (ids.shape()[0], ids.shape()[1]);
        let Config { width, heads, .. } = self.config;
        let plain = LinearOptions::default();
        let mut x = self.tokens.embedding(ids)?.add(self.places.narrow(0, 0, length)?)?;
        for [first_norm, qkv, projection, second_norm, up, down] in &self.blocks {
            let qkv = qkv.linear(&first_norm.norm(&x)?, plain)?.chunk(3, -1)?;
            let split = |part: usize| qkv[part].reshape([batch, length, heads, width / heads])?.transpose(1, 2);
            let mixed = split(0)?.attention(&split(1)?, &split(2)?, AttentionOptions::default().causal(true))?;
            let middle = projection.linear(&mixed.transpose(1, 2)?.flatten(2, 3)?, plain.residual(&x))?;
            let hidden = up.linear(&second_norm.norm(&middle)?, plain.activation(Activation::GeluTanh))?;
            x = down.linear(&hidden, plain.residual(&middle))?;
        }
        self.norm.norm(&x)
    }

    pub fn loss(&self, ids: &Tensor<u32>, targets: &Tensor<i32>) -> Result<Tensor<f32>> {
        self.features(ids)?.linear_cross_entropy(&self.tokens, None, targets)
    }

    /// The logits of the token that follows each sequence.
    pub fn next_logits(&self, ids: &Tensor<u32>) -> Result<Tensor<f32>> {
        self.features(ids)?.slice(1, -1.., 1)?.linear(&self.tokens, None)?.cast()
    }

    /// Matrices decay; biases and norms do not.
    pub fn optimizer(&self) -> Result<AdamW> {
        let options = AdamWOptions::default().betas((0.9, 0.99));
        let mut optimizer = AdamW::new(self.parameters().filter(|p| p.rank() == 2), options.weight_decay(0.1))?;
        optimizer.add_group(self.parameters().filter(|p| p.rank() == 1), options.weight_decay(0.0))?;
        Ok(optimizer)
    }

    /// One training step, which returns its loss.
    pub fn step(&self, optimizer: &mut AdamW, ids: &Tensor<u32>, targets: &Tensor<i32>) -> Result<Tensor<f32>> {
        let loss = self.loss(ids, targets)?;
        let mut gradients = loss.backward()?;
        clip_grad_norm(&mut gradients, 1.0)?;
        optimizer.step(&gradients)?;
        Ok(loss)
    }
}
