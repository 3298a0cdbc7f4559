//! The selftest's cases: small calls of ops that between them reach every kernel with a faster tier.

use vulkern::__private::cases::{input, read};
use vulkern::{AttentionOptions, ConvOptions, DType, Device, DeviceKind, Float, Result, Tensor, bf16, f16, optim};

type Outputs = Result<Vec<Vec<f32>>>;

pub struct Case {
    pub name: &'static str,
    /// The kernels that it is there for, which decide the tiers that it runs on.
    pub kernels: &'static [&'static str],
    /// A software device would take long over it, and reach nothing new.
    is_large: bool,
    /// In f32, f16 and bf16.
    bodies: [fn(&Device) -> Outputs; 3],
}

impl Case {
    pub fn suits(&self, device: &Device) -> bool {
        !self.is_large || device.info().kind != DeviceKind::Software
    }

    pub fn run(&self, device: &Device, dtype: DType) -> Outputs {
        let at = [DType::F32, DType::F16].iter().position(|&own| own == dtype).unwrap_or(2);
        self.bodies[at](device)
    }
}

macro_rules! case {
    ($name:ident, $($kernel:ident),*) => {
        Case {
            name: stringify!($name),
            kernels: &[$(stringify!($kernel)),*],
            is_large: false,
            bodies: [$name::<f32>, $name::<f16>, $name::<bf16>],
        }
    };
}

pub const CASES: &[Case] = &[
    case!(reduce, reduce),
    case!(softmax, softmax, softmax_backward),
    case!(layer_norm, layer_norm, layer_norm_backward),
    case!(cross_entropy, cross_entropy),
    case!(clip_grad_norm, sum_squares),
    case!(cumsum, cumsum),
    case!(masked_select, compact_count, compact),
    case!(sort, sort_scatter, sort_select),
    case!(matmul, matmul),
    Case { is_large: true, ..case!(direct_matmul, matmul_direct, fragment_probe) },
    case!(gemv, gemv_along_k),
    case!(attention_of_one_query, attention_split),
    case!(conv2d, conv),
    case!(grouped_matmul, grouped),
    case!(attention, attention, attention_deltas, attention_backward),
    #[cfg(feature = "full")]
    case!(lu, lu_panel),
    #[cfg(feature = "llm")]
    case!(decode_attention, decode_attention),
    #[cfg(feature = "llm")]
    case!(quant_vector, quant_vector, quant_thin),
    #[cfg(feature = "llm")]
    case!(quant_matmul, quant_matmul, quant_matmul_half),
];

/// The result of `op` on inputs of these shapes, and then their gradients.
fn both_ways<T: Float, U: Float, const N: usize>(
    device: &Device,
    shapes: [&[usize]; N],
    op: impl Fn(&[Tensor<T>]) -> Result<Tensor<U>>,
) -> Outputs {
    let inputs = shapes.iter().zip(1..).map(|(shape, seed)| Ok(input(device, shape, seed)?.requires_grad()));
    let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
    let y = op(&inputs)?;
    let gradients = y.backward_with(&input(device, y.shape(), 0)?)?;
    [read(&y)].into_iter().chain(inputs.iter().filter_map(|x| gradients.get(x)).map(|dx| read(&dx))).collect()
}

fn reduce<T: Float>(device: &Device) -> Outputs {
    let x = input::<T>(device, &[5, 3001], 1)?;
    Ok(vec![read(&x.sum(1)?)?, read(&x.argmax(1)?)?])
}

fn softmax<T: Float>(device: &Device) -> Outputs {
    both_ways::<T, T, 1>(device, [&[5, 333]], |x| x[0].softmax(-1))
}

fn layer_norm<T: Float>(device: &Device) -> Outputs {
    both_ways::<T, T, 3>(device, [&[5, 333], &[333], &[333]], |x| x[0].layer_norm(&x[1], &x[2], 1e-5))
}

fn cross_entropy<T: Float>(device: &Device) -> Outputs {
    let targets = Tensor::from_slice(device, &[0, 332, 17], [3])?;
    both_ways::<T, f32, 1>(device, [&[3, 333]], |x| x[0].cross_entropy::<i32>(&targets))
}

fn clip_grad_norm<T: Float>(device: &Device) -> Outputs {
    let mut gradients =
        input::<T>(device, &[5000], 1)?.requires_grad().square()?.backward_with(&input(device, &[5000], 2)?)?;
    Ok(vec![optim::clip_grad_norm(&mut gradients, 1.0)?.to_vec()?])
}

fn cumsum<T: Float>(device: &Device) -> Outputs {
    Ok(vec![read(&input::<T>(device, &[2, 9001], 1)?.cumsum(-1)?)?])
}

fn masked_select<T: Float>(device: &Device) -> Outputs {
    let x = input::<T>(device, &[9001], 1)?;
    Ok(vec![read(&x.masked_select(&x.gt(&input::<T>(device, &[9001], 2)?)?)?)?])
}

fn sort<T: Float>(device: &Device) -> Outputs {
    let x = input::<T>(device, &[5000], 1)?;
    Ok(vec![read(&x.argsort(0, false)?)?, read(&x.top_k(5, 0, true)?.1)?])
}

fn matmul<T: Float>(device: &Device) -> Outputs {
    Ok(vec![read(&input::<T>(device, &[70, 56], 1)?.matmul(&input(device, &[56, 136], 2)?)?)?])
}

/// Its tiles fill a large GPU.
fn direct_matmul<T: Float>(device: &Device) -> Outputs {
    Ok(vec![read(&input::<T>(device, &[2040, 256], 1)?.linear(&input(device, &[2040, 256], 2)?, None)?)?])
}

#[cfg(feature = "full")]
fn lu<T: Float>(device: &Device) -> Outputs {
    Ok(vec![read(&input::<T>(device, &[3, 40, 8], 1)?.cast::<f32>()?.lu()?.2)?])
}

fn gemv<T: Float>(device: &Device) -> Outputs {
    Ok(vec![read(&input::<T>(device, &[2, 600], 1)?.linear(&input(device, &[37, 600], 2)?, None)?)?])
}

fn attention_of_one_query<T: Float>(device: &Device) -> Outputs {
    let keys = input::<T>(device, &[2, 300, 64], 2)?;
    Ok(vec![read(&input::<T>(device, &[2, 1, 64], 1)?.attention(&keys, &keys, AttentionOptions::default())?)?])
}

fn conv2d<T: Float>(device: &Device) -> Outputs {
    let (x, weight) = (input::<T>(device, &[2, 16, 9, 9], 1)?, input(device, &[32, 16, 3, 3], 2)?);
    Ok(vec![read(&x.conv2d(&weight, None, ConvOptions::default().padding(1))?)?])
}

fn grouped_matmul<T: Float>(device: &Device) -> Outputs {
    let x = input::<T>(device, &[70, 32], 1)?;
    let ends = Tensor::from_slice(device, &[5, 5, 70], [3])?;
    Ok(vec![read(&x.grouped_matmul(&input(device, &[3, 32, 48], 2)?, &ends)?)?])
}

fn attention<T: Float>(device: &Device) -> Outputs {
    // On a software device only small heads take the matrix kernels.
    let shape: &[usize] = if device.info().kind == DeviceKind::Software { &[1, 2, 40, 16] } else { &[1, 2, 200, 64] };
    both_ways::<T, T, 3>(device, [shape; 3], |x| x[0].attention(&x[1], &x[2], AttentionOptions::default().causal(true)))
}

#[cfg(feature = "llm")]
use llm::*;

#[cfg(feature = "llm")]
mod llm {
    use vulkern::{Device, Float, KvCache, QuantFormat, QuantOptions};

    use super::{Outputs, input, read};

    pub fn decode_attention<T: Float>(device: &Device) -> Outputs {
        let cache = KvCache::new(device, QuantFormat::F16, [1, 2, 128, 32])?;
        cache.append::<T>(&input(device, &[1, 2, 100, 32], 1)?, &input(device, &[1, 2, 100, 32], 2)?)?;
        Ok(vec![read(&input::<T>(device, &[1, 4, 1, 32], 3)?.decode_attention(&cache, None)?)?])
    }

    fn product<T: Float>(device: &Device, rows: usize, options: [QuantOptions<T>; 2]) -> Outputs {
        let weight = input::<f32>(device, &[48, 64], 1)?.quantize(QuantFormat::Q4_0)?;
        let x = input::<T>(device, &[rows, 64], 2)?;
        options.into_iter().map(|options| read(&x.quant_matmul_with(&weight, options)?)).collect()
    }

    pub fn quant_vector<T: Float>(device: &Device) -> Outputs {
        let options = [false, true].map(|on| QuantOptions::default().integer_dot(on));
        Ok([product::<T>(device, 1, options)?, product::<T>(device, 12, options)?].concat())
    }

    pub fn quant_matmul<T: Float>(device: &Device) -> Outputs {
        product::<T>(device, 40, [false, true].map(|on| QuantOptions::default().f16_sums(on)))
    }
}
