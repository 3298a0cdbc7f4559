//! Ops at the sizes of real models, captured with their gradients. `compile` reads their pipelines, and `tune` their times.

use std::time::{Duration, Instant};

use vulkern::__private::cases::{Outputs, read};
use vulkern::{
    AttentionOptions, BatchNormOptions, ConvOptions, DType, Device, Float, Graph, Result, Rng, Tensor, bf16, f16,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Job {
    /// Forward alone, with both operands along k.
    Product {
        m: usize,
        n: usize,
        k: usize,
    },
    Linear {
        rows: usize,
        inputs: usize,
        outputs: usize,
    },
    /// Two layers written plainly, so that their products take in fused programs.
    FeedForward {
        rows: usize,
        width: usize,
    },
    Conv {
        batch: usize,
        side: usize,
        channels: usize,
        filters: usize,
        kernel: usize,
        stride: usize,
        groups: usize,
    },
    Attention {
        heads: usize,
        length: usize,
        size: usize,
        causal: bool,
    },
    /// Forward alone.
    OneQuery {
        heads: usize,
        keys: usize,
        size: usize,
    },
    LayerNorm {
        rows: usize,
        width: usize,
    },
    RmsNorm {
        rows: usize,
        width: usize,
    },
    BatchNorm {
        batch: usize,
        side: usize,
        channels: usize,
    },
    GroupNorm {
        batch: usize,
        side: usize,
        channels: usize,
    },
    Softmax {
        rows: usize,
        width: usize,
    },
    Cumsum {
        length: usize,
    },
    Sort {
        length: usize,
    },
    #[cfg(feature = "llm")]
    Decode {
        keys: usize,
    },
    #[cfg(feature = "llm")]
    Quantised {
        rows: usize,
        width: usize,
    },
}

pub trait Captured {
    fn once(&self) -> Result<()>;
    /// The least time of a replay.
    fn time(&self) -> Result<Duration>;
    /// Evenly spread elements of each result of the last replay.
    fn sample(&self) -> Result<Outputs>;
}

impl<T: Float> Captured for Graph<Vec<Tensor<T>>> {
    fn once(&self) -> Result<()> {
        self.replay()
    }

    fn time(&self) -> Result<Duration> {
        let timed = |replays: u32| {
            let start = Instant::now();
            (0..replays).try_for_each(|_| self.replay())?;
            self.output()[0].device().synchronize().map(|()| start.elapsed() / replays)
        };
        let once = timed(1)?.min(timed(1)?);
        if once > Duration::from_millis(50) {
            return Ok(once);
        }
        let replays = (0.01 / once.as_secs_f64()).clamp(1.0, 1000.0) as u32;
        (0..3).try_fold(once, |least, _| Ok(least.min(timed(replays)?)))
    }

    fn sample(&self) -> Result<Outputs> {
        // A prime step meets every place in a tile.
        let step = |x: &Tensor<T>| if x.numel() < 1 << 16 { 1 } else { 61 };
        self.output().iter().map(|x| read(&x.reshape([x.numel()])?.slice(0, .., step(x))?)).collect()
    }
}

impl Job {
    pub fn capture(self, device: &Device, dtype: DType) -> Result<Box<dyn Captured>> {
        Ok(match dtype {
            DType::F16 => Box::new(self.graph::<f16>(device)?),
            DType::Bf16 => Box::new(self.graph::<bf16>(device)?),
            _ => Box::new(self.graph::<f32>(device)?),
        })
    }

    fn graph<T: Float>(self, device: &Device) -> Result<Graph<Vec<Tensor<T>>>> {
        let rng = Rng::new(device, 1)?;
        let normal = |shape: &[usize]| rng.normal::<T>(shape, 0.0, 1.0);
        let weight =
            |shape: &[usize]| rng.normal::<T>(shape, 0.0, (shape[1..].iter().product::<usize>() as f32).powf(-0.5));
        let images = |batch, side, channels| normal(&[batch, side, side, channels])?.permute([0, 3, 1, 2]);
        let forward = |op: &dyn Fn() -> Result<Tensor<T>>| device.capture(|| Ok(vec![op()?]));
        match self {
            Self::Product { m, n, k } => {
                let (a, b) = (normal(&[m, k])?, weight(&[n, k])?);
                forward(&|| a.linear(&b, None))
            }
            Self::Linear { rows, inputs, outputs } => {
                let operands = [normal(&[rows, inputs])?, weight(&[outputs, inputs])?, normal(&[outputs])?];
                both_ways(operands, normal(&[rows, outputs])?, |[x, weight, bias]| x.linear(weight, bias))
            }
            Self::FeedForward { rows, width } => {
                let operands = [normal(&[rows, width])?, weight(&[4 * width, width])?, weight(&[width, 4 * width])?];
                both_ways(operands, normal(&[rows, width])?, |[x, up, down]| {
                    x.linear(up, None)?.gelu()?.linear(down, None)?.add(x)
                })
            }
            Self::Conv { batch, side, channels, filters, kernel, stride, groups } => {
                let options = ConvOptions::default().padding(kernel / 2).stride(stride).groups(groups);
                let operands = [images(batch, side, channels)?, weight(&[filters, channels / groups, kernel, kernel])?];
                both_ways(operands, images(batch, side / stride, filters)?, |[x, weight]| {
                    x.conv2d(weight, None, options)
                })
            }
            Self::Attention { heads, length, size, causal } => {
                let one = || normal(&[1, heads, length, size]);
                both_ways([one()?, one()?, one()?], one()?, |[q, k, v]| {
                    q.attention(k, v, AttentionOptions::default().causal(causal))
                })
            }
            Self::OneQuery { heads, keys, size } => {
                let (q, k) = (normal(&[heads, 1, size])?, normal(&[heads, keys, size])?);
                forward(&|| q.attention(&k, &k, AttentionOptions::default()))
            }
            Self::LayerNorm { rows, width } => {
                let operands = [normal(&[rows, width])?, normal(&[width])?, normal(&[width])?];
                both_ways(operands, normal(&[rows, width])?, |[x, weight, bias]| x.layer_norm(weight, bias, 1e-5))
            }
            Self::RmsNorm { rows, width } => {
                let operands = [normal(&[rows, width])?, normal(&[width])?];
                both_ways(operands, normal(&[rows, width])?, |[x, weight]| x.rms_norm(weight, 1e-5))
            }
            Self::BatchNorm { batch, side, channels } | Self::GroupNorm { batch, side, channels } => {
                let operands = [images(batch, side, channels)?, normal(&[channels])?, normal(&[channels])?];
                both_ways(operands, images(batch, side, channels)?, |[x, weight, bias]| match self {
                    Self::BatchNorm { .. } => x.batch_norm(BatchNormOptions::default().weight(weight).bias(bias)),
                    _ => x.group_norm(32, weight, bias, 1e-5),
                })
            }
            Self::Softmax { rows, width } => {
                both_ways([normal(&[rows, width])?], normal(&[rows, width])?, |[x]| x.softmax(-1))
            }
            Self::Cumsum { length } => {
                let x = normal(&[length / 65_536, 65_536])?;
                forward(&|| x.cumsum(-1))
            }
            Self::Sort { length } => {
                let x = normal(&[length])?;
                forward(&|| Ok(x.sort(0, false)?.0))
            }
            #[cfg(feature = "llm")]
            Self::Decode { keys } => {
                let cache = vulkern::KvCache::new(device, vulkern::QuantFormat::F16, [1, 8, keys, 128])?;
                cache.append(&normal(&[1, 8, keys, 128])?, &normal(&[1, 8, keys, 128])?)?;
                let q = normal(&[1, 32, 1, 128])?;
                forward(&|| q.decode_attention(&cache, None))
            }
            #[cfg(feature = "llm")]
            Self::Quantised { rows, width } => {
                let packed = rng.normal::<f32>([width, width], 0.0, 0.02)?.quantize(vulkern::QuantFormat::Q4_0)?;
                let x = normal(&[rows, width])?;
                forward(&|| x.quant_matmul(&packed))
            }
        }
    }
}

/// The result, and then the operands' gradients.
fn both_ways<T: Float, const N: usize>(
    operands: [Tensor<T>; N],
    dy: Tensor<T>,
    op: impl Fn(&[Tensor<T>; N]) -> Result<Tensor<T>>,
) -> Result<Graph<Vec<Tensor<T>>>> {
    let operands = operands.map(|x| x.requires_grad());
    dy.device().capture(|| {
        let y = op(&operands)?;
        let gradients = y.backward_with(&dy)?;
        Ok([y.detach()].into_iter().chain(operands.iter().filter_map(|x| gradients.get(x))).collect())
    })
}
