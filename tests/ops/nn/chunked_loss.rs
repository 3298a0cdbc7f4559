//! `linear_cross_entropy` with logits that no tensor could hold.

use vulkern::{CrossEntropyOptions, Mode, Reduction};

use crate::common;
use crate::harness::*;

const ROWS: usize = 150;
const CLASSES: usize = 61;

#[test]
fn chunks_match_plain_loops() -> Result<()> {
    let device = &Device::with_options(common::options(Mode::Audit).max_kernel_elements(4096))?;
    let wave = |shape: &[usize], step: f64| {
        Array::new(shape, (0..shape.iter().product()).map(|at: usize| f64::from((step * at as f64).sin() as f32)))
    };
    let (x, weight) = (wave(&[ROWS, 2], 0.7), wave(&[CLASSES, 2], 1.3));
    let ids = Array::from_fn(&[ROWS], |at| if at[0] % 9 == 0 { -100.0 } else { (at[0] * 7 % CLASSES) as f64 });
    let shares = Array::from_fn(&[CLASSES], |at| 1.0 + (at[0] % 3) as f64);
    let is_kept = |row: usize| ids.values[row] >= 0.0 && !row.is_multiple_of(4);

    let share = |row: usize| if is_kept(row) { shares.values[ids.values[row] as usize] } else { 0.0 };
    let total: f64 = (0..ROWS).map(share).sum();
    let (mut loss, mut dx, mut dweight) = (0.0, vec![0.0; 2 * ROWS], vec![0.0; 2 * CLASSES]);
    for row in (0..ROWS).filter(|&row| is_kept(row)) {
        let logit = |class: usize| (0..2).map(|k| x.values[2 * row + k] * weight.values[2 * class + k]).sum::<f64>();
        let (target, sum) = (ids.values[row] as usize, (0..CLASSES).map(|class| logit(class).exp()).sum::<f64>());
        loss += share(row) * (sum.ln() - logit(target));
        for (class, k) in (0..CLASSES).flat_map(|class| [(class, 0), (class, 1)]) {
            let slope = share(row) / total * (logit(class).exp() / sum - f64::from(class == target));
            dx[2 * row + k] += slope * weight.values[2 * class + k];
            dweight[2 * class + k] += slope * x.values[2 * row + k];
        }
    }

    let mask = Tensor::from_slice(device, &Vec::from_iter((0..ROWS).map(|row| row % 4 != 0)), [ROWS])?;
    let upload = |array: &Array| {
        Tensor::from_slice(device, &Vec::from_iter(array.values.iter().map(|&x| x as f32)), &array.shape)
    };
    let (x, weight, ids, shares) =
        (upload(&x)?.requires_grad(), upload(&weight)?.requires_grad(), upload(&ids)?.cast::<i32>()?, upload(&shares)?);
    assert!(matches!(x.linear(&weight, None), Err(Error::Limit { .. })));
    let options = CrossEntropyOptions::default().weight(&shares).mask(&mask);
    let each = x.linear_cross_entropy_with(&weight, None, &ids, options.reduction(Reduction::None))?;
    expect_values(&each.sum(0)?, &[loss])?;
    let mean = x.linear_cross_entropy_with(&weight, None, &ids, options)?;
    expect_values(&mean, &[loss / total])?;
    let gradients = mean.backward()?;
    expect("dx", &gradients.get(&x).unwrap(), &Array::new(&[ROWS, 2], dx), Tolerance::Rounded)?;
    expect("dweight", &gradients.get(&weight).unwrap(), &Array::new(&[CLASSES, 2], dweight), Tolerance::Rounded)
}

/// The tokens repeat a few vectors, so the reference needs only so many softmaxes.
#[test]
fn a_long_batch_trains_with_a_whole_vocabulary() -> Result<()> {
    const WIDTH: usize = 8;
    const PERIOD: usize = 3;
    let options = common::options(Mode::Fast);
    let (options, tokens, classes) =
        if is_software() { (options.max_kernel_elements(4096), 100, 152) } else { (options, 32_768, 152_000) };
    let device = &Device::with_options(options)?;
    let wave = |row: usize, k: usize| f64::from((0.7 * (row * WIDTH + k) as f64).sin() as f32);
    let x = Array::from_fn(&[tokens, WIDTH], |at| wave(at[0] % PERIOD, at[1]));
    let weight = Array::from_fn(&[classes, WIDTH], |at| wave(at[0] + PERIOD, at[1]));
    let target = |token: usize| token * 7919 % classes;

    let (mut loss, mut dx, mut dweight) = (0.0, vec![0.0; tokens * WIDTH], vec![0.0; classes * WIDTH]);
    for first in 0..PERIOD {
        let (vector, rows) = (&x.values[first * WIDTH..][..WIDTH], || weight.values.chunks(WIDTH));
        let logits: Vec<f64> = rows().map(|row| row.iter().zip(vector).map(|(w, x)| w * x).sum()).collect();
        let log_sum_exp = logits.iter().map(|logit| logit.exp()).sum::<f64>().ln();
        let own = (first..tokens).step_by(PERIOD);
        let mut mean_row = [0.0; WIDTH];
        for (class, k) in (0..classes).flat_map(|class| (0..WIDTH).map(move |k| (class, k))) {
            let probability = (logits[class] - log_sum_exp).exp();
            mean_row[k] += probability * weight.values[class * WIDTH + k];
            dweight[class * WIDTH + k] += own.len() as f64 * probability * vector[k];
        }
        for token in own {
            loss += log_sum_exp - logits[target(token)];
            for k in 0..WIDTH {
                dx[token * WIDTH + k] = mean_row[k] - weight.values[target(token) * WIDTH + k];
                dweight[target(token) * WIDTH + k] -= vector[k];
            }
        }
    }

    let upload = |array: &Array| array.upload::<f32>(device, Layout::Contiguous).map(Tensor::requires_grad);
    let (x, weight) = (upload(&x)?, upload(&weight)?);
    let ids = Tensor::from_slice(device, &Vec::from_iter((0..tokens).map(|token| target(token) as i64)), [tokens])?;
    assert!(matches!(x.linear(&weight, None), Err(Error::Limit { .. })));
    let mean = x.linear_cross_entropy(&weight, None, &ids)?;
    let gradients = mean.backward()?;
    // The rounding of a sum over the classes grows as a random walk does.
    let tolerance = Tolerance::Through((classes as f64).sqrt() * f64::from(f32::EPSILON));
    let per_token = |shape: &[usize], sums: Vec<f64>| Array::new(shape, sums).map(|sum| sum / tokens as f64);
    expect("loss", &mean, &per_token(&[], vec![loss]), tolerance)?;
    expect("dx", &gradients.get(&x).unwrap(), &per_token(x.shape(), dx), tolerance)?;
    expect("dweight", &gradients.get(&weight).unwrap(), &per_token(weight.shape(), dweight), tolerance)
}
