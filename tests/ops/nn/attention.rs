//! Attention.

use vulkern::{AttentionOptions, Rng};

use crate::common;
use crate::harness::*;

cases! {
    on devices(), rounded Throughout;
    causal: |q, k, v| q.attention(&k, &v, plain().causal(true));
    size_5: |q, k, v| q.attention(&k, &v, plain());
    size_40_scaled: |q, k, v| q.attention(&k, &v, plain().scale(0.25));
    size_64_causal: |q, k, v| q.attention(&k, &v, plain().causal(true));
    size_128: |q, k, v| q.attention(&k, &v, plain());
    size_256: |q, k, v| q.attention(&k, &v, plain());
    grouped_heads: |q, k, v| q.attention(&k, &v, plain().causal(true));
    one_query: |q, k, v| q.attention(&k, &v, plain());
    causal_with_more_keys: |q, k, v| q.attention(&k, &v, plain().causal(true));
    causal_with_more_queries: |q, k, v| q.attention(&k, &v, plain().causal(true));
    past_512_queries: |q, k, v| q.attention(&k, &v, plain().causal(true));
    masked: |q, k, v, mask: bool| q.attention(&k, &v, plain().mask(&mask));
    masked_keys_and_causal: |q, k, v, mask: bool| q.attention(&k, &v, plain().mask(&mask).causal(true));
    biased: |q, k, v, bias| q.attention(&k, &v, plain().bias(&bias).causal(true));
    packed_projections: |x| {
        let part = |i| x.narrow(2, i, 1)?.squeeze(2)?.transpose(1, 2);
        part(0)?.attention(&part(1)?, &part(2)?, plain().causal(true))?.transpose(1, 2)?.flatten(2, 3)
    };
}

fn plain<'a, T: Float>() -> AttentionOptions<'a, T> {
    AttentionOptions::default()
}

/// Rows of 16 equal elements, a size that every tier takes.
fn rows(values: &[f64]) -> Array {
    Array::from_fn(&[values.len(), 16], |i| values[i[0]])
}

/// One head, with its result and gradients by plain loops.
pub struct Problem {
    pub inputs: [Array; 3],
    pub dy: Array,
    pub y: Array,
    pub gradients: [Array; 3],
}

impl Problem {
    /// For a query and a key, `seen` says whether they meet, and `kept` gives dropout's factor.
    pub fn new([q, k, v, dy]: [Array; 4], seen: impl Fn(&[usize]) -> bool, kept: impl Fn(&[usize]) -> f64) -> Self {
        Self::capped([q, k, v, dy], seen, kept, None)
    }

    fn capped(
        [q, k, v, dy]: [Array; 4],
        seen: impl Fn(&[usize]) -> bool,
        kept: impl Fn(&[usize]) -> f64,
        cap: Option<f64>,
    ) -> Self {
        let product = |a: &Array, b: &Array| {
            Array::from_fn(&[a.shape[0], b.shape[1]], |i| {
                (0..b.shape[0]).map(|j| a.at(&[i[0], j]) * b.at(&[j, i[1]])).sum()
            })
        };
        let per_score = |value: &dyn Fn(&[usize]) -> f64| Array::from_fn(&[q.shape[0], k.shape[0]], value);
        let (scores, scale) = (product(&q, &k.permute(&[1, 0])), (q.shape[1] as f64).sqrt());
        let logits = per_score(&|i| cap.map_or(scores.at(i) / scale, |cap| cap * (scores.at(i) / scale / cap).tanh()));
        let powers = per_score(&|i| if seen(i) { logits.at(i).exp() } else { 0.0 });
        let (totals, slopes) = (powers.row_sums(), product(&dy, &v.permute(&[1, 0])));
        let weights = per_score(&|i| powers.at(i) / totals[i[0]] * kept(i));
        let deltas = per_score(&|i| weights.at(i) * slopes.at(i)).row_sums();
        let ds = per_score(&|i| (weights.at(i) * slopes.at(i) - powers.at(i) / totals[i[0]] * deltas[i[0]]) / scale);
        let ds = per_score(&|i| ds.at(i) * cap.map_or(1.0, |cap| 1.0 - (logits.at(i) / cap).powi(2)));
        let gradients = [product(&ds, &k), product(&ds.permute(&[1, 0]), &q), product(&weights.permute(&[1, 0]), &dy)];
        Self { y: product(&weights, &v), inputs: [q, k, v], dy, gradients }
    }

    pub fn check<T: Value + Float>(&self, run: Run, options: AttentionOptions<T>) -> Result<()> {
        let [q, k, v] = self.inputs.each_ref().map(|x| run.upload::<T>(x).map(Tensor::requires_grad));
        let inputs = [q?, k?, v?];
        let y = inputs[0].attention(&inputs[1], &inputs[2], options)?;
        expect("y", &y, &self.y, Tolerance::through::<T>())?;
        let gradients = y.backward_with(&run.upload(&self.dy)?)?;
        inputs.iter().zip(&self.gradients).try_for_each(|(input, expected)| {
            expect("a gradient", &gradients.get(input).unwrap(), expected, Tolerance::through::<T>())
        })
    }
}

#[test]
fn a_query_that_sees_no_key_gives_zeros() {
    on_runs(Run::some(devices(), 0), |run| {
        with_float!(run.dtype, T => {
            let tracked = |values| run.upload::<T>(&rows(values)).map(Tensor::requires_grad);
            let (q, k, v) = (tracked(&[0.0, 0.0])?, tracked(&[1.0, 1.0])?, tracked(&[2.0, 4.0])?);
            let mask = Tensor::from_slice(run.device, &[false, false, true, true], [2, 2])?;
            let y = q.attention(&k, &v, plain().mask(&mask))?;
            expect("y", &y, &rows(&[0.0, 3.0]), Tolerance::Rounded)?;
            let gradients = y.backward_with(&run.upload(&rows(&[1.0, 1.0]))?)?;
            assert!(gradients.get(&q).unwrap().to_vec()?.iter().all(|dq| dq.widen().abs() < 1e-5), "dq, {run:?}");
            expect("dk", &gradients.get(&k).unwrap(), &rows(&[0.0, 0.0]), Tolerance::Exact)?;
            expect("dv", &gradients.get(&v).unwrap(), &rows(&[0.5, 0.5]), Tolerance::Rounded)?;
        });
        Ok(())
    });
}

#[test]
fn nan_past_the_end_of_a_cache_does_not_leak() {
    let cache = rows(&[&[5.0][..], &[f64::NAN; 63]].concat());
    on_runs(Run::some(devices(), 0), |run| {
        with_float!(run.dtype, T => {
            let used = run.upload::<T>(&cache)?.narrow(0, 0, 1)?;
            expect("y", &used.attention(&used, &used, plain())?, &rows(&[5.0]), Tolerance::Rounded)?;
        });
        Ok(())
    });
}

#[test]
fn a_bias_of_minus_infinity_hides_a_key() {
    let bias = Array::new(&[2, 2], [f64::NEG_INFINITY, 0.0, f64::NEG_INFINITY, f64::NEG_INFINITY]);
    on_runs(Run::some(devices(), 0), |run| {
        with_float!(run.dtype, T => {
            let (v, bias) = (run.upload::<T>(&rows(&[2.0, 4.0]))?, run.upload(&bias)?);
            expect("y", &v.attention(&v, &v, plain().bias(&bias).scale(0.01))?, &rows(&[4.0, 0.0]), Tolerance::Rounded)?;
        });
        Ok(())
    });
}

#[test]
fn dropout_has_one_mask_on_every_tier_and_in_both_passes() -> Result<()> {
    let (mut rng, [queries, keys, size], p) = (fastrand::Rng::with_seed(4), [70, 16, 16], 0.25);
    let [q, k, v, dy] = [queries, keys, keys, queries].map(|rows| Array::random(&mut rng, &[rows, size]));
    // With equal scores and the identity as values, the result is the mask over the number of keys.
    let device = both_modes()[0];
    let (zeros, identity) = (Tensor::<f32>::zeros(device, [queries, size])?, Tensor::eye(device, keys, keys)?);
    let shown = zeros.attention(&identity, &identity, plain().dropout(p, &Rng::new(device, 9)?))?;
    let kept = Array::read(&shown)?.map(|weight| if weight > 0.0 { 1.0 / 0.75 } else { 0.0 });
    let dropped = kept.values.iter().filter(|&&factor| factor == 0.0).count();
    assert!(dropped.abs_diff(280) < 58, "{dropped} of 1120 is four deviations from a quarter");

    let problem = Problem::new([q, k, v, dy], |_| true, |i| kept.at(i));
    on_runs(Run::some(devices(), 0), |run| {
        with_float!(run.dtype, T => problem.check::<T>(run, plain().dropout(p, &Rng::new(run.device, 9)?))?);
        Ok(())
    });
    Ok(())
}

#[test]
fn long_sequences_of_large_heads_match_a_loop() {
    if !common::takes_large_tiles() {
        return;
    }
    for (size, causal) in [(64, true), (64, false), (72, false), (128, true), (200, true)] {
        let mut rng = fastrand::Rng::with_seed(5);
        let inputs = [530, 601, 601, 530].map(|rows| Array::random(&mut rng, &[rows, size]).map(|x| x / 2.0));
        let problem = Problem::new(inputs, |i| !causal || i[1] <= i[0], |_| 1.0);
        on_runs(Run::all(devices(), &[Layout::Contiguous]), |run| {
            with_float!(run.dtype, T => problem.check::<T>(run, plain().causal(causal))?);
            Ok(())
        });
    }
}

#[test]
fn a_window_and_a_soft_cap_match_a_loop() {
    // Narrower than a tile, and so wide that some tiles are wholly visible and some wholly hidden.
    for (turn, (window, cap)) in [(5, None), (131, Some(0.5))].into_iter().enumerate() {
        let mut rng = fastrand::Rng::with_seed(6);
        let inputs = [270, 275, 275, 270].map(|rows| Array::random(&mut rng, &[rows, 16]).map(|x| x / 2.0));
        let problem = Problem::capped(inputs, |i| i[1] <= i[0] && i[0] - i[1] < window, |_| 1.0, cap);
        on_runs(Run::some(devices(), turn), |run| {
            with_float!(run.dtype, T => {
                let options = plain::<T>().causal(true).window(window);
                problem.check(run, cap.into_iter().fold(options, |options, cap| options.soft_cap(cap as f32)))?
            });
            Ok(())
        });
    }
}

#[test]
fn a_window_over_grouped_heads_equals_its_mask() {
    on(both_modes(), |device| {
        let rng = Rng::new(device, 2)?;
        let [q, k, v] = [2, 1, 1].map(|heads| rng.normal::<f32>([heads, 150, 16], 0.0, 1.0).unwrap().requires_grad());
        let band: Vec<_> = (0..150 * 150).map(|i| (0..5).contains(&(i / 150 - i % 150))).collect();
        let band = Tensor::from_slice(device, &band, [150, 150])?;
        let [windowed, masked] = [plain().causal(true).window(5), plain().mask(&band)]
            .map(|options| q.attention(&k, &v, options)?.square()?.sum(..)?.backward());
        let (windowed, masked) = (windowed?, masked?);
        [&q, &k, &v].into_iter().try_for_each(|x| {
            let expected = Array::read(&masked.get(x).unwrap())?;
            expect("a gradient", &windowed.get(x).unwrap(), &expected, Tolerance::through::<f32>())
        })
    });
}

#[test]
fn large_scores_do_not_overflow() {
    on_runs(Run::some(devices(), 0), |run| {
        with_float!(run.dtype, T => {
            let [q, k, v] = [[256.0, -256.0], [128.0, 256.0], [2.0, 4.0]].map(|values| run.upload::<T>(&rows(&values)));
            expect("y", &q?.attention(&k?, &v?, plain())?, &rows(&[4.0, 2.0]), Tolerance::Rounded)?;
        });
        Ok(())
    });
}

#[test]
fn empty_sequences_give_zeros() -> Result<()> {
    let (some, none) = (ones([2, 16]).requires_grad(), ones([0, 16]));
    expect_values(&some.attention(&none, &none, plain())?, &[0.0; 32])?;
    expect_values(&gradient(&none.attention(&some, &some, plain())?, &none, &some)?, &[0.0; 32])
}

#[test]
fn bad_shapes_are_refused() -> Result<()> {
    let (x, mask) = (ones([1, 4, 3, 8]), Tensor::<bool>::ones(both_modes()[0], [3, 2])?);
    for other in [ones([1, 3, 3, 8]), ones([1, 0, 3, 8]), ones([1, 4, 3, 4]), ones([2, 4, 3, 8]), ones([3, 8])] {
        refused!(x.attention(&other, &other, plain()), Shape, "attention");
    }
    refused!(x.attention(&x, &ones([1, 4, 2, 8]), plain()), Shape, "attention");
    refused!(x.attention(&x, &x, plain().mask(&mask)), Shape, "attention");
    refused!(x.attention(&x, &x, plain().mask(&elsewhere([3, 3]))), WrongDevice, "attention");
    refused!(x.attention(&x, &elsewhere([1, 4, 3, 8]), plain()), WrongDevice, "attention");
    refused!(x.attention(&x, &x, plain().bias(&ones([3, 2]))), Shape, "attention");
    refused!(x.attention(&x, &x, plain().dropout(1.5, &Rng::new(x.device(), 0)?)), Argument, "attention");
    for options in
        [plain().window(2), plain().causal(true).window(0), plain().soft_cap(0.0), plain().soft_cap(f32::NAN)]
    {
        refused!(x.attention(&x, &x, options), Argument, "attention");
    }
    let wide = ones([1, 513]);
    refused!(wide.attention(&wide, &wide, plain()), Limit, "attention");
    Ok(())
}

#[test]
fn a_huge_bias_on_every_key_leaves_them_equal() {
    on_runs(Run::all(devices(), &[Layout::Contiguous]), |run| {
        with_float!(run.dtype, T => for bias in [-1e9, -6e4, f64::from(f32::MIN)] {
            let bias = Tensor::<f32>::full(run.device, [1, 4], bias as f32)?.cast::<T>()?;
            if bias.cast::<f32>()?.to_vec()?[0].is_infinite() {
                continue;
            }
            let zeros = |rows| Tensor::<T>::zeros(run.device, [rows, 16]);
            let values = zeros(4)?.requires_grad();
            let gradients = zeros(1)?.attention(&zeros(4)?, &values, plain().bias(&bias))?.sum(..)?.backward()?;
            expect_values(&gradients.get(&values).unwrap().cast::<f32>()?, &[0.25; 64])?;
        });
        Ok(())
    });
}

#[test]
fn forced_tiles_match_a_loop() {
    for (forced, size) in forced_attention_tiles() {
        let run = forced.run();
        let mut rng = fastrand::Rng::with_seed(5);
        let inputs = [70, 135, 135, 70].map(|rows| Array::random(&mut rng, &[rows, size]).map(|x| x / 2.0));
        let problem = Problem::new(inputs, |i| i[1] <= i[0], |_| 1.0);
        on_runs(vec![run], |run| problem.check::<f16>(run, plain().causal(true)));
    }
}

#[test]
fn few_queries_on_many_keys_match_a_loop() {
    for (queries, keys, size, runs) in
        [(3, 150, 16, Run::all(devices(), &[Layout::Contiguous])), (7, 700, 21, Run::some(devices(), 0))]
    {
        let mut rng = fastrand::Rng::with_seed(7);
        let inputs = [queries, keys, keys, queries].map(|rows| Array::random(&mut rng, &[rows, size]).map(|x| x / 2.0));
        let problem = Problem::new(inputs, |_| true, |_| 1.0);
        on_runs(runs, |run| {
            with_float!(run.dtype, T => problem.check::<T>(run, plain())?);
            Ok(())
        });
    }
}

#[test]
fn a_gradient_that_is_tracked_follows_the_window_and_the_cap() -> Result<()> {
    let rng = Rng::new(both_modes()[1], 2)?;
    let [q, k, v] = [(); 3].map(|()| rng.normal::<f32>([6, 4], 0.0, 2.0).unwrap().requires_grad());
    let loss = || q.attention(&k, &v, plain().causal(true).window(2).soft_cap(1.5))?.square()?.sum(..);
    let fused = loss()?.backward()?.get(&q).unwrap().to_vec()?;
    let tracked = loss()?.backward_using(vulkern::BackwardOptions::default().create_graph(true))?.get(&q).unwrap();
    assert!(tracked.is_tracked());
    assert!(tracked.to_vec()?.iter().zip(fused).all(|(a, b)| (a - b).abs() < 1e-3));
    Ok(())
}
