//! ResNet-18 (He et al., arXiv:1512.03385), under the names that timm and torchvision give its weights.

use vulkern::nn::{BatchNorm, Conv2d, Linear, Members, Module};
use vulkern::{ConvOptions, Float, Pool2dOptions, Result, Rng, Tensor};

/// A convolution that keeps the image's size, but for its stride, and its batch norm.
struct Unit<T: Float> {
    conv: Conv2d<T>,
    norm: BatchNorm<T>,
}

impl<T: Float> Unit<T> {
    fn new(rng: &Rng, inputs: usize, outputs: usize, kernel: usize, stride: usize) -> Result<Self> {
        let options = ConvOptions::default().stride(stride).padding(kernel / 2);
        let conv = Conv2d::without_bias(rng, inputs, outputs, kernel, options)?;
        Ok(Self { conv, norm: BatchNorm::new(rng.device(), outputs)? })
    }

    fn list(&self, members: &mut Members, conv: &str, norm: &str) {
        members.module(conv, &self.conv).module(norm, &self.norm);
    }

    fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        self.norm.forward(&self.conv.forward(x)?)
    }
}

struct Block<T: Float> {
    first: Unit<T>,
    second: Unit<T>,
    downsample: Option<Unit<T>>,
}

impl<T: Float> Module for Block<T> {
    fn members(&self, members: &mut Members) {
        self.first.list(members, "conv1", "bn1");
        self.second.list(members, "conv2", "bn2");
        self.downsample.iter().for_each(|unit| unit.list(members, "downsample.0", "downsample.1"));
    }
}

impl<T: Float> Block<T> {
    /// One that widens the image also halves its sides.
    fn new(rng: &Rng, inputs: usize, outputs: usize) -> Result<Self> {
        let stride = outputs / inputs;
        Ok(Self {
            first: Unit::new(rng, inputs, outputs, 3, stride)?,
            second: Unit::new(rng, outputs, outputs, 3, 1)?,
            downsample: (stride > 1).then(|| Unit::new(rng, inputs, outputs, 1, stride)).transpose()?,
        })
    }

    fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let shortcut = self.downsample.as_ref().map_or_else(|| Ok(x.clone()), |unit| unit.forward(x))?;
        self.second.forward(&self.first.forward(x)?.relu()?)?.add(shortcut)?.relu()
    }
}

pub struct ResNet18<T: Float> {
    stem: Unit<T>,
    layers: Vec<[Block<T>; 2]>,
    fc: Linear<T>,
}

impl<T: Float> Module for ResNet18<T> {
    fn members(&self, members: &mut Members) {
        self.stem.list(members, "conv1", "bn1");
        for (layer, number) in self.layers.iter().zip(1..) {
            members.module(&format!("layer{number}"), layer);
        }
        members.module("fc", &self.fc);
    }
}

impl<T: Float> ResNet18<T> {
    pub fn new(rng: &Rng, classes: usize) -> Result<Self> {
        let layer = |(inputs, outputs)| Ok([Block::new(rng, inputs, outputs)?, Block::new(rng, outputs, outputs)?]);
        Ok(Self {
            stem: Unit::new(rng, 3, 64, 7, 2)?,
            layers: [(64, 64), (64, 128), (128, 256), (256, 512)].into_iter().map(layer).collect::<Result<_>>()?,
            fc: Linear::new(rng, 512, classes)?,
        })
    }

    /// The logits of [batch, 3, height, width] images, which are best laid out with their channels last.
    pub fn forward(&self, images: &Tensor<T>) -> Result<Tensor<T>> {
        let halving = Pool2dOptions::default().stride([2, 2]).padding([1, 1]);
        let x = self.stem.forward(images)?.relu()?.max_pool2d([3, 3], halving)?;
        let x = self.layers.iter().flatten().try_fold(x, |x, block| block.forward(&x))?;
        self.fc.forward(&x.adaptive_avg_pool2d([1, 1])?.flatten(1, 3)?)
    }
}
