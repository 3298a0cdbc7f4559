//! Factorisations and Fourier transforms, of many small inputs and of one large one.
//!
//! A factorisation is many dispatches, so it is timed by the wall clock, with the gaps between them.

use std::f64::consts::TAU;

use vulkern::{Device, Result, Tensor};

use crate::workload::{Setup, Workload, check, dot, host, last, on_device, on_wall, random, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[
    ("solve-batched", |device| solve(&batched(device)?)),
    ("solve-large", |device| solve(&large(device)?)),
    ("cholesky-batched", |device| cholesky(&batched(device)?)),
    ("cholesky-large", |device| cholesky(&large(device)?)),
    ("svd-batched", |device| svd(batched(device)?)),
    ("svd-large", |device| svd(large(device)?)),
    ("rfft-batched", |device| rfft(device, sized(device, [65536, 1024], [16, 1024]))),
    ("rfft-large", |device| rfft(device, sized(device, [1, 1 << 24], [1, 1 << 14]))),
];

fn batched(device: &Device) -> Result<Tensor<f32>> {
    random(device, 1, sized(device, [16384, 32, 32], [16, 8, 8]))
}

fn large(device: &Device) -> Result<Tensor<f32>> {
    random(device, 1, sized(device, [1, 2048, 2048], [1, 32, 32]))
}

/// The last matrix times `vector`.
fn times(matrices: &Tensor<f32>, vector: &[f64]) -> Result<Vec<f64>> {
    Ok(host(&last(matrices, 0)?)?.chunks(vector.len()).map(|row| dot(row, vector)).collect())
}

/// Checks on one vector that the last of `factors` multiply out to the last of `a`.
fn check_factors(factors: &[&Tensor<f32>], a: &Tensor<f32>) -> Result<()> {
    let vector: Vec<f64> = (1..=a.shape()[2]).map(|at| (at as f64).sin()).collect();
    let got = factors.iter().rev().try_fold(vector.clone(), |vector, factor| times(factor, &vector))?;
    times(a, &vector).map(|expected| check(&got, expected, 1e-4))
}

fn solve(a: &Tensor<f32>) -> Result<Workload> {
    let (device, a) = (a.device(), a.clone());
    // A solution of ordinary size keeps the residual small whatever the matrix's condition.
    let b = a.matmul(&random(device, 2, [a.shape()[0], a.shape()[1], 1])?)?;
    check(&times(&a, &host(&last(&a.solve(&b)?, 0)?)?)?, host(&last(&b, 0)?)?, 1e-3);
    Ok(on_wall(device, move || a.solve(&b)))
}

fn cholesky(root: &Tensor<f32>) -> Result<Workload> {
    let (device, side) = (root.device(), root.shape()[1]);
    let a = root.matmul(&root.transpose(1, 2)?)?.div(side as f64)?.add(Tensor::<f32>::eye(device, side, side)?)?;
    let lower = a.cholesky()?;
    check_factors(&[&lower, &lower.transpose(1, 2)?], &a)?;
    Ok(on_wall(device, move || a.cholesky()))
}

fn svd(a: Tensor<f32>) -> Result<Workload> {
    let (u, values, vt) = a.svd()?;
    check_factors(&[&u.mul(values.unsqueeze(1)?)?, &vt], &a)?;
    Ok(on_wall(&a.device().clone(), move || a.svd()))
}

fn rfft(device: &Device, [rows, len]: [usize; 2]) -> Result<Workload> {
    let x = random::<f32>(device, 1, [rows, len])?;
    let (signal, bins) = (host(&last(&x, 0)?)?, [len / 7, len / 3]);
    let bin = |bin: usize| {
        signal.iter().enumerate().fold([0.0; 2], |sum, (at, x)| {
            let (sin, cos) = (TAU * (at * bin % len) as f64 / len as f64).sin_cos();
            [sum[0] + x * cos, sum[1] - x * sin]
        })
    };
    let got = last(&x.rfft(-1)?, 0)?.slice(1, bins[0] as isize..=bins[1] as isize, bins[1] - bins[0])?;
    check(&host(&got)?, bins.into_iter().flat_map(bin), 1e-4);
    Ok(on_device(device, move || x.rfft(-1)))
}
