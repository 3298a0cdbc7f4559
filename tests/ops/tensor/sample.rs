//! The distributions of all the random ops, by Pearson's test with fixed seeds.

use vulkern::{Rng, SampleOptions};

use crate::harness::*;

const DRAWS: usize = 20_000;

/// Asserts that the outcomes occur in proportion to `weights`, and never where the weight is 0.
#[track_caller]
fn fits(outcomes: impl IntoIterator<Item = usize>, weights: &[f64]) {
    let mut counts = vec![0.0; weights.len()];
    outcomes.into_iter().for_each(|outcome| counts[outcome] += 1.0);
    let scale = counts.iter().sum::<f64>() / weights.iter().sum::<f64>();
    let (mut statistic, mut freedom) = (0.0, -1.0);
    for (outcome, (count, weight)) in counts.iter().zip(weights).enumerate() {
        if *weight == 0.0 {
            assert_eq!(*count, 0.0, "outcome {outcome} is impossible");
        } else {
            statistic += (count - scale * weight).powi(2) / (scale * weight);
            freedom += 1.0;
        }
    }
    // The χ² quantile at four standard deviations, which chance passes once in 30,000 (Wilson and Hilferty).
    let spread: f64 = 2.0 / (9.0 * freedom);
    let limit = freedom * (1.0 - spread + 4.0 * spread.sqrt()).powi(3);
    assert!(statistic < limit, "χ² is {statistic}, past {limit}");
}

fn outcomes(y: &Tensor<i32>) -> Result<Vec<usize>> {
    Ok(y.to_vec()?.into_iter().map(|index| index as usize).collect())
}

#[test]
fn uniform_normal_and_dropout_fit() -> Result<()> {
    let rng = Rng::new(both_modes()[1], 1)?;
    fits(rng.uniform::<f32>([DRAWS], 0.0, 50.0)?.to_vec()?.into_iter().map(|x| x as usize), &[1.0; 50]);
    // Bins of one standard deviation, and the tails past three.
    let normal = rng.normal::<f32>([10 * DRAWS], 4.0, 1.0)?.to_vec()?;
    let chances = [0.001_350, 0.021_400, 0.135_905, 0.341_345, 0.341_345, 0.135_905, 0.021_400, 0.001_350];
    fits(normal.into_iter().map(|x| (x as usize).min(7)), &chances);
    let kept = Tensor::<f32>::ones(rng.device(), [DRAWS])?.dropout(0.3, &rng)?.to_vec()?;
    fits(kept.chunks(2).map(|pair| 2 * usize::from(pair[0] > 0.0) + usize::from(pair[1] > 0.0)), &[9., 21., 21., 49.]);
    Ok(())
}

#[test]
fn randint_is_even() -> Result<()> {
    let rng = Rng::new(both_modes()[1], 2)?;
    fits(rng.randint::<i32>([DRAWS], -3, 4)?.to_vec()?.into_iter().map(|x| (x + 3) as usize), &[1.0; 7]);
    fits(rng.randint::<u8>([DRAWS], 0, 256)?.to_vec()?.into_iter().map(usize::from), &[1.0; 256]);
    // Scaling a single word to this range would give one residue twice the chance of the others.
    fits(rng.randint::<u32>([DRAWS], 0, 3 << 30)?.to_vec()?.into_iter().map(|x| x as usize % 3), &[1.0; 3]);
    Ok(())
}

#[test]
fn randperm_is_even() -> Result<()> {
    let rng = Rng::new(both_modes()[1], 3)?;
    let order = outcomes(&rng.randperm(DRAWS)?)?;
    let mut sorted = order.clone();
    sorted.sort_unstable();
    assert!(sorted.into_iter().eq(0..DRAWS));
    fits(order.iter().enumerate().map(|(at, from)| at * 8 / DRAWS * 8 + from * 8 / DRAWS), &[1.0; 64]);

    let small: Vec<_> = (0..300).map(|_| outcomes(&rng.randperm(3)?)).collect::<Result<_>>()?;
    fits(small.iter().map(|order| 3 * order[0] + order[1]), &[0., 1., 1., 1., 0., 1., 1., 1., 0.]);
    assert_eq!(rng.randperm(0)?.shape(), [0]);
    Ok(())
}

#[test]
fn multinomial_follows_each_rows_weights() {
    // Three levels of sums, with most weights 0, the last among them.
    let weights = Array::from_fn(&[2, 531], |i| if i[1] % 23 == i[0] * 5 { (1 + i[1] % 7) as f64 } else { 0.0 });
    on_runs(Run::some(both_modes(), 0), |run| {
        let rng = Rng::new(run.device, 4)?;
        with_float!(run.dtype, T => {
            let y = run.upload::<T>(&weights)?.multinomial(DRAWS, true, &rng)?;
            assert_eq!(y.shape(), [2, DRAWS]);
            for (drawn, weights) in outcomes(&y)?.chunks(DRAWS).zip(weights.values.chunks(531)) {
                fits(drawn.iter().copied(), weights);
            }
        });
        Ok(())
    });
}

#[test]
fn multinomial_without_replacement_draws_from_what_is_left() {
    let weights = [4.0, 0.0, 1.0, 2.0, 3.0];
    let pair = |i: &[usize]| if i[0] == i[1] { 0.0 } else { weights[i[0]] * weights[i[1]] / (10.0 - weights[i[0]]) };
    on(both_modes(), |device| {
        let (rng, rows) = (Rng::new(device, 5)?, vector::<f32>(device, &weights)?.expand([DRAWS, 5])?);
        let drawn = outcomes(&rows.multinomial(5, false, &rng)?)?;
        fits(drawn.chunks(5).map(|row| 5 * row[0] + row[1]), &Array::from_fn(&[5, 5], pair).values);
        assert!(drawn.chunks(5).all(|row| row[4] == 1));
        Ok(())
    });
}

/// The weights left by a temperature, then top-k, then top-p.
fn filtered(logits: &[f64], temperature: f64, top_k: usize, top_p: f64) -> Vec<f64> {
    let mut order: Vec<usize> = (0..logits.len()).collect();
    order.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    order.truncate(top_k);
    let weight = |i: usize| ((logits[i] - logits[order[0]]) / temperature).exp();
    let (total, mut kept): (f64, _) = (order.iter().map(|&i| weight(i)).sum(), vec![0.0; logits.len()]);
    for &i in &order {
        if kept.iter().sum::<f64>() < top_p * total {
            kept[i] = weight(i);
        }
    }
    kept
}

#[test]
fn sample_logits_follows_its_filters() {
    let logit = |i: usize| if i % 9 == 4 { f64::NEG_INFINITY } else { 200.0 + (i * 17 % 40) as f64 / 16.0 };
    let logits: Vec<f64> = (0..40).map(logit).collect();
    on(both_modes(), |device| {
        let (rng, rows) = (Rng::new(device, 6)?, vector::<f32>(device, &logits)?.expand([DRAWS / 4, 40])?);
        for (temperature, top_k, top_p) in [(1.0, 99, 1.0), (2.0, 7, 1.0), (1.5, 40, 0.8), (0.5, 20, 0.6)] {
            let options = SampleOptions::default().temperature(temperature).top_k(top_k).top_p(top_p);
            let expected = filtered(&logits, temperature.into(), top_k, top_p.into());
            fits(outcomes(&rows.sample_logits(options, &rng)?)?, &expected);
        }
        Ok(())
    });
}

#[test]
fn a_vocabulary_of_256k_is_sampled() {
    let mut logits = vec![-30.0; 1 << 18];
    (logits[77], logits[200_000], logits[(1 << 18) - 1]) = (1.0, 90.0, 90.0);
    on([both_modes()[1]], |device| {
        let (rng, x, plain) = (Rng::new(device, 7)?, vector::<bf16>(device, &logits)?, SampleOptions::default());
        for options in [plain.temperature(0.0), plain.top_k(1), plain.top_p(0.0), plain.top_k(50).top_p(0.4)] {
            assert_eq!(x.sample_logits(options, &rng)?.item()?, 200_000, "{options:?}");
        }
        let mut drawn: Vec<_> = (0..12).map(|_| x.sample_logits(plain, &rng)?.item()).collect::<Result<_>>()?;
        drawn.sort_unstable();
        drawn.dedup();
        assert_eq!(drawn, [200_000, (1 << 18) - 1]);
        Ok(())
    });
}

#[test]
fn every_tier_and_every_replay_draws_the_same() -> Result<()> {
    let logits = Array::random(&mut fastrand::Rng::with_seed(31), &[3, 700]);
    let draw = |x: &Tensor<f32>, rng: &Rng| {
        let token = x.sample_logits(SampleOptions::default().top_k(60).top_p(0.9), rng)?;
        let picks = [true, false].map(|replacement| x.abs()?.multinomial(4, replacement, rng)?.flatten(0, 1));
        let [with, without] = picks;
        Tensor::concat(&[token, with?, without?, rng.randperm(2100)?, rng.randint([5], 0, 99)?], 0)
    };
    let start = |device| Ok::<_, Error>((logits.upload(device, Layout::Contiguous)?, Rng::new(device, 8)?));
    let (x, rng) = start(devices().last().unwrap())?;
    let eager: Vec<_> = (0..3).map(|_| draw(&x, &rng)?.to_vec()).collect::<Result<_>>()?;
    assert!(eager[0] != eager[1] && eager[1] != eager[2]);
    for device in devices() {
        let (x, rng) = start(device)?;
        let graph = device.capture(|| draw(&x, &rng))?;
        for expected in &eager {
            graph.replay()?;
            assert!(graph.output().to_vec()? == *expected, "on {device:?}");
        }
    }
    Ok(())
}

#[test]
fn bad_distributions_are_reported() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    on(&crate::common::own_devices(), |device| {
        let rng = Rng::new(device, 9)?;
        for (turn, weights) in [[1.0, -1.0], [nan, 1.0], [inf, 1.0], [0.0, 0.0], [0.0, 0.0]].iter().enumerate() {
            let y = vector::<f32>(device, weights)?.multinomial(1, turn % 2 == 0, &rng)?;
            refused!(y.to_vec(), Argument, "multinomial");
            device.clear_faults()?;
            assert!((0..2).contains(&y.item()?));
        }
        let sample = |logits| vector::<f32>(device, logits)?.sample_logits(SampleOptions::default(), &rng)?.item();
        let logits = [[1.0, nan], [-inf, -inf], [1e30, inf]];
        refused!(sample(&logits[0]), Argument, "sample_logits");
        refused!(sample(&logits[1]), Argument, "sample_logits");
        assert_eq!(sample(&logits[2])?, 1);
        Ok(())
    });
}

#[test]
fn bad_settings_are_refused() -> Result<()> {
    let (rng, plain) = (Rng::new(both_modes()[0], 10)?, SampleOptions::default());
    refused!(ones([3]).multinomial(4, false, &rng), Argument, "multinomial");
    refused!(ones([3]).multinomial(usize::MAX, true, &rng), Limit, "multinomial");
    refused!(ones([3, 0]).multinomial(1, true, &rng), Shape, "multinomial");
    refused!(ones([]).sample_logits(plain, &rng), Shape, "sample_logits");
    refused!(elsewhere::<f32, 1>([3]).sample_logits(plain, &rng), WrongDevice, "sample_logits");
    for options in [plain.temperature(-1.0), plain.temperature(f32::NAN), plain.top_k(0), plain.top_p(1.5)] {
        refused!(ones([3]).sample_logits(options, &rng), Argument, "sample_logits");
    }
    assert_eq!(ones([0, 3]).sample_logits(plain.top_p(0.5), &rng)?.shape(), [0]);
    Ok(())
}
