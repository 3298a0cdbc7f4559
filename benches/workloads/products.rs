//! Matrix products and attention.

use vulkern::{AttentionOptions, DType, Device, Float, Result, Tensor, bf16};

use crate::workload::{Setup, Workload, check, dot, host, last, on_device, on_device_after, random, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[
    ("matmul-bf16", |device| matmul::<bf16>(device, sized(device, [8192; 3], [256; 3]))),
    ("matmul-bf16-short", |device| matmul::<bf16>(device, sized(device, [8192, 768, 3072], [256, 64, 128]))),
    ("matmul-bf16-round", |device| matmul::<bf16>(device, sized(device, [1024, 768, 50304], [64, 64, 512]))),
    ("matmul-bf16-odd", |device| matmul::<bf16>(device, sized(device, [1000, 768, 50257], [61, 64, 509]))),
    ("matmul-f32", |device| matmul::<f32>(device, sized(device, [4096; 3], [256; 3]))),
    ("attention-forward", attention_forward),
    ("attention-backward", attention_backward),
];

/// a · bᵀ, as a linear layer has it.
fn matmul<T: Float>(device: &Device, [m, k, n]: [usize; 3]) -> Result<Workload> {
    let (a, b) = (random::<T>(device, 1, [m, k])?, random::<T>(device, 2, [n, k])?);
    let row = host(&last(&a, 0)?)?;
    let columns = host(&b.slice(0, -128.., 1)?)?;
    let b = b.transpose(0, 1)?;
    let got = host(&last(&a.matmul(&b)?, 0)?.slice(1, -128.., 1)?)?;
    check(&got, columns.chunks(k).map(|column| dot(&row, column)), if T::DTYPE == DType::F32 { 1e-5 } else { 4e-3 });
    Ok(on_device(device, move || a.matmul(&b)))
}

/// Queries, keys, values and a gradient.
fn inputs(device: &Device) -> Result<[Tensor<bf16>; 4]> {
    let one = |seed| random(device, seed, sized(device, [4, 32, 4096, 128], [1, 2, 128, 64]));
    Ok([one(1)?, one(2)?, one(3)?, one(4)?])
}

fn attend(q: &Tensor<bf16>, k: &Tensor<bf16>, v: &Tensor<bf16>) -> Result<Tensor<bf16>> {
    q.attention(k, v, AttentionOptions::default().causal(true))
}

/// The rows of the last head.
fn head(x: &Tensor<bf16>) -> Result<Vec<Vec<f64>>> {
    Ok(host(&last(&last(x, 0)?, 1)?)?.chunks(x.shape()[3]).map(<[f64]>::to_vec).collect())
}

fn last_row(x: &Tensor<bf16>) -> Result<Vec<f64>> {
    Ok(head(x)?.pop().unwrap_or_default())
}

/// What the last query gives each key.
fn probabilities(query: &[f64], keys: &[Vec<f64>]) -> Vec<f64> {
    let powers: Vec<f64> = keys.iter().map(|key| (dot(query, key) / (query.len() as f64).sqrt()).exp()).collect();
    let total: f64 = powers.iter().sum();
    powers.iter().map(|power| power / total).collect()
}

fn mix(weights: &[f64], rows: &[Vec<f64>]) -> Vec<f64> {
    (0..rows[0].len()).map(|column| weights.iter().zip(rows).map(|(weight, row)| weight * row[column]).sum()).collect()
}

fn attention_forward(device: &Device) -> Result<Workload> {
    let [q, k, v, _] = inputs(device)?;
    check(&last_row(&attend(&q, &k, &v)?)?, mix(&probabilities(&last_row(&q)?, &head(&k)?), &head(&v)?), 8e-3);
    Ok(on_device(device, move || attend(&q, &k, &v)))
}

fn attention_backward(device: &Device) -> Result<Workload> {
    let [q, k, v, dy] = inputs(device)?;
    let query = last_row(&q)?;
    let keys = head(&k)?;
    let values = head(&v)?;
    let slope = last_row(&dy)?;
    let p = probabilities(&query, &keys);
    let delta = dot(&mix(&p, &values), &slope);
    let scale = (query.len() as f64).sqrt().recip();
    let ds: Vec<f64> = p.iter().zip(&values).map(|(p, value)| scale * p * (dot(&slope, value) - delta)).collect();

    let [q, k, v] = [q, k, v].map(Tensor::requires_grad);
    let gradients = attend(&q, &k, &v)?.backward_with(&dy)?;
    let gradient = |x| last_row(&gradients.get(x).expect("it is tracked"));
    // Only the last query sees the last key.
    check(&gradient(&q)?, mix(&ds, &keys), 8e-3);
    check(&gradient(&k)?, query.iter().map(|q| ds[ds.len() - 1] * q), 8e-3);
    check(&gradient(&v)?, slope.iter().map(|dy| p[p.len() - 1] * dy), 8e-3);
    Ok(on_device_after(device, move || attend(&q, &k, &v), move |y| y.backward_with(&dy)))
}
