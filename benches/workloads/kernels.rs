//! Workloads that memory bandwidth bounds, and the cost of one small op.

use vulkern::{Device, Result, Tensor};

use crate::workload::{Setup, Workload, check, dot, host, last, on_device, on_wall, random, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[
    ("add", add),
    ("sum", sum),
    ("softmax", softmax),
    ("layer-norm", layer_norm),
    ("transpose", transpose),
    ("tiny-op", tiny_op),
];

/// 2²⁸ elements in rows of 4096.
fn rows(device: &Device, seed: u64) -> Result<Tensor<f32>> {
    random(device, seed, [sized(device, 65536, 64), 4096])
}

fn add(device: &Device) -> Result<Workload> {
    let (x, y) = (rows(device, 1)?, rows(device, 2)?);
    let expected = host(&last(&x, 0)?)?.into_iter().zip(host(&last(&y, 0)?)?).map(|(x, y)| x + y);
    check(&host(&last(&x.add(&y)?, 0)?)?, expected, 1e-7);
    Ok(on_device(device, move || x.add(&y)))
}

fn sum(device: &Device) -> Result<Workload> {
    // Around 1, so that the sum is large beside its rounding.
    let x = rows(device, 1)?.add(1.0)?;
    check(&host(&x.sum(..)?)?, [x.to_vec()?.into_iter().map(f64::from).sum()], 1e-6);
    Ok(on_device(device, move || x.sum(..)))
}

fn softmax(device: &Device) -> Result<Workload> {
    let x = rows(device, 1)?;
    let powers: Vec<f64> = host(&last(&x, 0)?)?.into_iter().map(f64::exp).collect();
    let total: f64 = powers.iter().sum();
    check(&host(&last(&x.softmax(-1)?, 0)?)?, powers.iter().map(|power| power / total), 1e-5);
    Ok(on_device(device, move || x.softmax(-1)))
}

fn layer_norm(device: &Device) -> Result<Workload> {
    let x = rows(device, 1)?;
    let w = random(device, 2, [4096])?;
    let row = host(&last(&x, 0)?)?;
    let mean = row.iter().sum::<f64>() / 4096.0;
    let deviation = (dot(&row, &row) / 4096.0 - mean * mean + 1e-5).sqrt();
    let expected = row.iter().zip(host(&w)?).map(|(x, w)| (x - mean) / deviation * w + w);
    check(&host(&last(&x.layer_norm(&w, &w, 1e-5)?, 0)?)?, expected, 1e-5);
    Ok(on_device(device, move || x.layer_norm(&w, &w, 1e-5)))
}

fn transpose(device: &Device) -> Result<Workload> {
    let x = random::<f32>(device, 1, [sized(device, 16384, 512); 2])?;
    check(&host(&last(&x.transpose(0, 1)?.contiguous()?, 1)?)?, host(&last(&x, 0)?)?, 0.0);
    Ok(on_device(device, move || x.transpose(0, 1)?.contiguous()))
}

fn tiny_op(device: &Device) -> Result<Workload> {
    let x = random::<f32>(device, 1, [256])?;
    check(&host(&x.add(&x)?)?, host(&x)?.into_iter().map(|x| 2.0 * x), 0.0);
    Ok(on_wall(device, move || x.add(&x)))
}
