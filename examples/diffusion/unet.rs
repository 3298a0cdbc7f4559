//! A U-Net of three resolutions, which is told the noise level and the digit.

use vulkern::nn::{Conv2d, Embedding, GroupNorm, Linear, Module};
use vulkern::{ConvOptions, Interpolation, Result, Rng, Tensor};

const GROUPS: usize = 8;
/// The frequencies at which the network sees the time.
const WAVES: usize = 16;

fn conv(rng: &Rng, inputs: usize, outputs: usize, stride: usize) -> Result<Conv2d<f32>> {
    Conv2d::new(rng, inputs, outputs, 3, ConvOptions::default().padding(1).stride(stride))
}

#[derive(Module)]
struct Residual {
    norms: [GroupNorm<f32>; 2],
    convs: [Conv2d<f32>; 2],
    condition: Linear<f32>,
}

impl Residual {
    fn new(rng: &Rng, width: usize, condition: usize) -> Result<Self> {
        let norm = || GroupNorm::new(rng.device(), GROUPS, width);
        Ok(Self {
            norms: [norm()?, norm()?],
            convs: [conv(rng, width, width, 1)?, conv(rng, width, width, 1)?],
            condition: Linear::new(rng, condition, width)?,
        })
    }

    fn forward(&self, x: &Tensor<f32>, condition: &Tensor<f32>) -> Result<Tensor<f32>> {
        let shift = self.condition.forward(condition)?.unsqueeze(-1)?.unsqueeze(-1)?;
        let hidden = self.convs[0].forward(&self.norms[0].forward(x)?.silu()?)?;
        self.convs[1].forward(&(self.norms[1].forward(&hidden) + shift)?.silu()?) + x
    }
}

/// One resolution: a block on the way down, the way to the next resolution and back, and a block on the way up.
#[derive(Module)]
struct Level {
    before: Residual,
    down: Conv2d<f32>,
    up: Conv2d<f32>,
    after: Residual,
}

#[derive(Module)]
pub struct UNet {
    time: Linear<f32>,
    digit: Embedding<f32>,
    stem: Conv2d<f32>,
    levels: Vec<Level>,
    middle: Residual,
    norm: GroupNorm<f32>,
    head: Conv2d<f32>,
}

impl UNet {
    /// `width` is the channels at full resolution.
    pub fn new(rng: &Rng, width: usize) -> Result<Self> {
        let condition = 4 * width;
        let level = |width: usize| {
            Ok(Level {
                before: Residual::new(rng, width, condition)?,
                down: conv(rng, width, 2 * width, 2)?,
                up: conv(rng, 2 * width, width, 1)?,
                after: Residual::new(rng, width, condition)?,
            })
        };
        Ok(Self {
            time: Linear::new(rng, 2 * WAVES, condition)?,
            digit: Embedding::new(rng, 10, condition)?,
            stem: conv(rng, 1, width, 1)?,
            levels: [width, 2 * width].into_iter().map(level).collect::<Result<_>>()?,
            middle: Residual::new(rng, 4 * width, condition)?,
            norm: GroupNorm::new(rng.device(), GROUPS, width)?,
            head: conv(rng, width, 1, 1)?,
        })
    }

    /// For [N, 1, 28, 28] images, with each one's angle of noise and its digit.
    pub fn forward(&self, x: &Tensor<f32>, angles: &Tensor<f32>, digits: &Tensor<u8>) -> Result<Tensor<f32>> {
        let phases = angles.flatten(0, -1)?.outer(&Tensor::linspace(x.device(), 0, 6, WAVES)?.exp2()?)?;
        let time = self.time.forward(&Tensor::concat(&[phases.sin()?, phases.cos()?], 1)?)?;
        let condition = (time + self.digit.forward(digits))?.silu()?;

        let (mut x, mut skips) = (self.stem.forward(x)?, Vec::new());
        for level in &self.levels {
            let skip = level.before.forward(&x, &condition)?;
            x = level.down.forward(&skip)?;
            skips.push(skip);
        }
        x = self.middle.forward(&x, &condition)?;
        for (level, skip) in self.levels.iter().zip(skips).rev() {
            let larger = x.interpolate([skip.shape()[2]; 2], Interpolation::Nearest)?;
            x = level.after.forward(&(level.up.forward(&larger) + skip)?, &condition)?;
        }
        self.head.forward(&self.norm.forward(&x)?.silu()?)
    }
}
