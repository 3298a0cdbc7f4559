//! Ops that research code uses beyond the usual layers.

use vulkern::{AttentionOptions, Conv3dOptions, Device, GridSampleOptions, Result, Rng, Tensor, bf16, einsum};

use crate::workload::{Setup, Workload, check, dot, host, last, on_device, random, sized};

pub const WORKLOADS: &[(&str, Setup)] =
    &[("conv3d", conv3d), ("grid-sample", grid_sample), ("einsum", scores), ("attention-window", window)];

/// Channels last.
fn conv3d(device: &Device) -> Result<Workload> {
    let [batch, channels, depth, side] = sized(device, [4, 128, 16, 56], [1, 16, 4, 8]);
    let x = random::<bf16>(device, 1, [batch, depth, side, side, channels])?.permute([0, 4, 1, 2, 3])?;
    let weight = random::<bf16>(device, 2, [channels, 3, 3, 3, channels])?.permute([0, 4, 1, 2, 3])?;
    // The last voxel's window has two taps of each axis inside the volume.
    let corner = host(&(2..5).try_fold(last(&x, 0)?, |x, axis| x.slice(axis, -2.., 1))?)?;
    let filters = host(&(2..5).try_fold(weight.clone(), |x, axis| x.slice(axis, ..2, 1))?)?;
    let work = move || x.conv3d(&weight, None, Conv3dOptions::default().padding([1; 3]));
    let got = [0, 2, 3, 4].into_iter().try_fold(work()?, |y, axis| last(&y, axis))?;
    check(&host(&got)?, filters.chunks(corner.len()).map(|filter| dot(filter, &corner)), 4e-3);
    Ok(on_device(device, work))
}

/// Bilinear, at points that lie within a few pixels of their own, as in warping by optical flow.
fn grid_sample(device: &Device) -> Result<Workload> {
    let [batch, channels, side] = sized(device, [32, 32, 256], [2, 8, 16]);
    let x = random::<f32>(device, 1, [batch, channels, side, side])?;
    let maps = Tensor::<f32>::eye(device, 2, 3)?.mul(0.9)?.expand([batch, 2, 3])?;
    let flow = Rng::new(device, 2)?.uniform::<f32>([batch, side, side, 2], -0.02, 0.02)?;
    let grid = maps.affine_grid([side, side], false)?.add(flow)?;

    let last_point = |x: &Tensor<f32>, axes: [isize; 3]| axes.into_iter().try_fold(x.clone(), |x, axis| last(&x, axis));
    let point = host(&last_point(&grid, [0, 1, 2])?)?;
    let tent = |axis: usize, pixel: usize| {
        (1.0 - ((point[axis] + 1.0) * side as f64 / 2.0 - 0.5 - pixel as f64).abs()).max(0.0)
    };
    let weights: Vec<f64> = (0..side * side).map(|at| tent(0, at % side) * tent(1, at / side)).collect();
    let planes = host(&last(&x, 0)?)?;
    let work = move || x.grid_sample(&grid, GridSampleOptions::default());
    check(
        &host(&last_point(&work()?, [0, 2, 3])?)?,
        planes.chunks(side * side).map(|plane| dot(plane, &weights)),
        1e-4,
    );
    Ok(on_device(device, work))
}

/// Attention's scores, from tensors whose heads lie between their other axes.
fn scores(device: &Device) -> Result<Workload> {
    let shape @ [.., size] = sized(device, [16, 1024, 16, 128], [2, 32, 2, 16]);
    let (q, k) = (random::<f32>(device, 1, shape)?, random::<f32>(device, 2, shape)?);
    let head = |x: &Tensor<f32>| last(&last(x, 0)?, 2);
    let (query, keys) = (host(&last(&head(&q)?, 1)?)?, host(&head(&k)?)?);
    let work = move || einsum("bqhd,bkhd->bhqk", &[&q, &k]);
    let got = (0..3).try_fold(work()?, |y, axis| last(&y, axis))?;
    check(&host(&got)?, keys.chunks(size).map(|key| dot(&query, key)), 1e-5);
    Ok(on_device(device, work))
}

fn window(device: &Device) -> Result<Workload> {
    let (shape @ [.., size], window) = sized(device, ([2, 32, 8192, 128], 1024), ([1, 2, 128, 64], 32));
    let one = |seed| random::<bf16>(device, seed, shape);
    let (q, k, v) = (one(1)?, one(2)?, one(3)?);
    let tail = |x: &Tensor<bf16>, rows: usize| host(&last(&last(x, 0)?, 1)?.slice(2, -(rows as isize).., 1)?);
    let (query, keys, values) = (tail(&q, 1)?, tail(&k, window)?, tail(&v, window)?);
    let powers: Vec<f64> = keys.chunks(size).map(|key| (dot(&query, key) / (size as f64).sqrt()).exp()).collect();
    let total: f64 = powers.iter().sum();
    let mix =
        |column: usize| powers.iter().zip(values.chunks(size)).map(|(power, row)| power / total * row[column]).sum();
    let work = move || q.attention(&k, &v, AttentionOptions::default().causal(true).window(window));
    check(&tail(&work()?, 1)?, (0..size).map(mix), 8e-3);
    Ok(on_device(device, work))
}
