//! Recurrent layers, forward and backward.

use vulkern::{Device, Mamba3Inputs, Mamba3Options, RecurrentWeights, Result, Tensor};

use crate::workload::{Setup, Workload, check, dot, host, last, on_device, random, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[("gru", gru), ("mamba3", mamba3)];

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// Runs `work` once first. Compiling the backward pass would use up the warm-up, and leave the GPU idle meanwhile.
fn compiled<R>(device: &Device, work: impl Fn() -> Result<R> + 'static) -> Result<Workload> {
    let mut workload = on_device(device, work);
    workload(1).map(|_| workload)
}

/// The gradients are those of the parameters, for the sum of the outputs.
fn gru(device: &Device) -> Result<Workload> {
    let [batch, steps, width] = sized(device, [64, 512, 256], [2, 16, 16]);
    let parameter = |seed, shape: &[usize]| Ok(random::<f32>(device, seed, shape)?.mul(0.04)?.requires_grad());
    let [weight_ih, weight_hh]: [Result<_>; 2] = [1, 2].map(|seed| parameter(seed, &[3 * width, width]));
    let weight_ih = weight_ih?;
    let weight_hh = weight_hh?;
    let bias_ih = parameter(3, &[3 * width])?;
    let bias_hh = parameter(4, &[3 * width])?;
    let x = random(device, 5, [batch, steps, width])?;

    let (input, hidden) = ((host(&weight_ih)?, host(&bias_ih)?), (host(&weight_hh)?, host(&bias_hh)?));
    let project = |(weight, bias): &(Vec<f64>, Vec<f64>), x: &[f64]| -> Vec<f64> {
        weight.chunks(width).zip(bias).map(|(row, bias)| dot(row, x) + bias).collect()
    };
    let expected = host(&last(&x, 0)?)?.chunks(width).fold(vec![0.0; width], |h, x| {
        let (x, m) = (project(&input, x), project(&hidden, &h));
        let unit = |i: usize| {
            let [reset, keep] = [i, width + i].map(|at| sigmoid(x[at] + m[at]));
            keep * h[i] + (1.0 - keep) * (x[2 * width + i] + reset * m[2 * width + i]).tanh()
        };
        (0..width).map(unit).collect()
    });
    let forward =
        move || x.gru_scan(RecurrentWeights::new(&weight_ih, &weight_hh).bias_ih(&bias_ih).bias_hh(&bias_hh), None);
    check(&host(&last(&forward()?.1, 0)?)?, expected, 1e-5);
    compiled(device, move || forward()?.0.sum(..)?.backward())
}

/// SISO in f32, with one group, half of the state turning, a gate and a skip. Every input has a gradient.
fn mamba3(device: &Device) -> Result<Workload> {
    let [batch, tokens, heads, size] = sized(device, [8, 4096, 16, 64], [1, 128, 2, 8]);
    let leaf = |seed, axes: &[usize]| {
        random::<f32>(device, seed, [&[batch, tokens], axes].concat()).map(Tensor::requires_grad)
    };
    let dt = leaf(1, &[heads])?.sub(3.0)?.softplus()?.requires_grad();
    let scalars = [dt.clone(), dt.neg()?.requires_grad(), leaf(2, &[heads])?];
    let keys = [leaf(3, &[1, size])?, leaf(4, &[1, size])?];
    let mut inputs = Mamba3Inputs::new(leaf(5, &[heads, size])?, keys, scalars, leaf(6, &[1, size / 4])?);
    inputs.z = Some(leaf(7, &[heads, size])?);
    let ones = |shape: &[usize]| Tensor::<f32>::ones(device, shape).map(Tensor::requires_grad);
    let b_bias = ones(&[heads, size])?;
    let c_bias = ones(&[heads, size])?;
    let d = ones(&[heads])?;
    let dy = leaf(8, &[heads, size])?.detach();

    let expected = last_output(&inputs)?;
    let forward = move || inputs.mamba3_siso(Mamba3Options::default().b_bias(&b_bias).c_bias(&c_bias).d(&d), None);
    check(&host(&last(&last(&last(&forward()?, 0)?, 1)?, 2)?)?, expected, 1e-4);
    compiled(device, move || forward()?.backward_with(&dy))
}

/// The last head's output for the last token, as a sum over all tokens, with biases and a skip of 1.
fn last_output(inputs: &Mamba3Inputs<f32>) -> Result<Vec<f64>> {
    let (own, &[_, tokens, _, size]) = (|x| host(&last(&last(x, 0)?, 2)?), inputs.x.shape()) else { unreachable!() };
    let Mamba3Inputs { x, z, b, c, dt, a_dt, trap, angles, .. } = inputs;
    let x = own(x)?;
    let z = own(z.as_ref().expect("it is gated"))?;
    let b = own(b)?;
    let c = own(c)?;
    let dt = own(dt)?;
    let a_dt = own(a_dt)?;
    let trap = own(trap)?;
    let angles = own(angles)?;
    let end = (tokens - 1) * size;
    let mut y = x[end..].to_vec();
    let mut phases = vec![0.0f64; size / 2];
    let mut decay = 1.0;
    let mut given = 0.0;
    for t in (0..tokens).rev() {
        let pair = |i: usize| {
            let ([b0, b1], [c0, c1]) =
                ([0, 1].map(|j| b[t * size + 2 * i + j] + 1.0), [0, 1].map(|j| c[end + 2 * i + j] + 1.0));
            (b0 * c0 + b1 * c1) * phases[i].cos() + (b1 * c0 - b0 * c1) * phases[i].sin()
        };
        let weight = decay * (dt[t] * sigmoid(trap[t]) + given) * (0..size / 2).map(pair).sum::<f64>();
        y.iter_mut().zip(&x[t * size..]).for_each(|(y, x)| *y += weight * x);
        for (phase, angle) in phases.iter_mut().zip(&angles[t * size / 4..][..size / 4]) {
            *phase += std::f64::consts::PI * angle.tanh() * dt[t];
        }
        (decay, given) = (decay * a_dt[t].exp(), dt[t] * sigmoid(-trap[t]));
    }
    Ok(y.iter().zip(&z[end..]).map(|(y, &z)| y * z * sigmoid(z)).collect())
}
