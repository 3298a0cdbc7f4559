//! The ways of attention that a tuning chooses among: staged or unstaged flash kernels, and products over chunks.

use serde_json::json;
use vulkern::{AttentionOptions, DType, Mode, Rng};

use super::attention::Problem;
use crate::common::{options, profiled};
use crate::harness::*;

/// In `Audit` and in `Fast`.
fn forced(attention: serde_json::Value) -> [Device; 2] {
    let options = |mode| options(mode).tuning(json!({ "attention": attention }));
    [Mode::Audit, Mode::Fast].map(|mode| Device::with_options(options(mode)).unwrap())
}

fn scalar(max_unstaged_head: usize) -> [Device; 2] {
    let scalar = json!({ "max_unstaged_head": max_unstaged_head });
    forced(json!({ "max_matrix_head": 0, "max_split_rows": 0, "by_products": [], "scalar": scalar }))
}

/// The shapes below are cut along the batch, the heads and the queries, each with a shorter last chunk.
fn by_products() -> [Device; 2] {
    let rules = [(false, false), (false, true), (true, false), (true, true)].map(|(backward, half)| {
        json!({ "backward": backward, "half": half, "min_head": 0, "min_rows": 0, "min_keys": 0, "causal_queries": 12 })
    });
    forced(json!({ "max_split_rows": 0, "chunk_scores": 6000, "chunk_queries": 20, "by_products": rules }))
}

/// Batch, heads, heads of keys, queries, keys and size.
type Shape = [usize; 6];

const GROUPED: Shape = [3, 6, 3, 27, 27, 16];
const MORE_KEYS: Shape = [1, 3, 3, 14, 45, 5];
const MORE_QUERIES: Shape = [5, 2, 1, 33, 10, 12];
const LARGE_HEAD: Shape = [1, 2, 1, 21, 30, 136];

/// The loops' answers for each head, side by side. A group's keys and values get the sum of its heads' gradients.
fn problem([batch, heads, kv_heads, queries, keys, size]: Shape, causal: bool) -> Problem {
    let (mut rng, sharing) = (fastrand::Rng::with_seed(8), heads / kv_heads);
    let (of_queries, of_keys) = ([batch, heads, queries, size], [batch, kv_heads, keys, size]);
    let [q, k, v, dy] =
        [of_queries, of_keys, of_keys, of_queries].map(|shape| Array::random(&mut rng, &shape).map(|x| x / 2.0));
    let one = |at: usize| {
        let head = |x: &Array| {
            Array::from_fn(&x.shape[2..], |i| x.at(&[at / heads, at % heads * x.shape[1] / heads, i[0], i[1]]))
        };
        Problem::new([&q, &k, &v, &dy].map(head), |i| !causal || i[1] <= i[0], |_| 1.0)
    };
    let all: Vec<_> = (0..batch * heads).map(one).collect();
    let y = Array::from_fn(&of_queries, |i| all[i[0] * heads + i[1]].y.at(&i[2..]));
    let gradients =
        [(0, of_queries, 1), (1, of_keys, sharing), (2, of_keys, sharing)].map(|(input, shape, sharing)| {
            let group = |i: &[usize]| &all[i[0] * heads + i[1] * sharing..][..sharing];
            Array::from_fn(&shape, |i| group(i).iter().map(|head| head.gradients[input].at(&i[2..])).sum())
        });
    Problem { inputs: [q, k, v], dy, y, gradients }
}

/// Checks the result and the gradients, and that these kernels gave them.
fn check(runs: Vec<Run>, shape: Shape, causal: bool, kernels: [&str; 2]) {
    let problem = problem(shape, causal);
    on_runs(runs, |run| {
        let ((), profile) = profiled(run.device, || {
            with_float!(run.dtype, T => problem.check::<T>(run, AttentionOptions::default().causal(causal))?);
            Ok(())
        })?;
        for kernel in kernels {
            assert!(profile.spans().iter().any(|span| span.kernel == kernel), "{kernel} did not run, {run:?}");
        }
        Ok(())
    });
}

fn check_all(devices: &[Device; 2], kernels: [&str; 2]) {
    check(Run::all(devices, &[Layout::Contiguous]), GROUPED, true, kernels);
    let run = |dtype, layout| vec![Run { device: &devices[0], dtype, layout }];
    check(run(DType::F32, Layout::Strided), MORE_KEYS, true, kernels);
    check(run(DType::F32, Layout::Offset), MORE_KEYS, false, kernels);
    check(run(DType::Bf16, Layout::Contiguous), MORE_QUERIES, true, kernels);
    check(run(DType::F16, Layout::Offset), MORE_QUERIES, false, kernels);
}

#[test]
fn staged_kernels_match_a_loop() {
    check(Run::all(&scalar(0), &[Layout::Contiguous]), GROUPED, true, ["attention", "attention_backward"]);
}

#[test]
fn unstaged_kernels_match_a_loop() {
    check_all(&scalar(64), ["attention_unstaged", "attention_backward_unstaged"]);
}

#[test]
fn products_match_a_loop() {
    let kernels = ["attention_softmax", "attention_score_gradient"];
    let devices = by_products();
    check_all(&devices, kernels);
    check(Run::all([&devices[0]], &[Layout::Contiguous]), LARGE_HEAD, false, kernels);
}

#[test]
fn long_rows_match_a_loop() {
    let ([products, _], [unstaged, _]) = (by_products(), scalar(64));
    // Longer than a chunk and than a trip of its softmax, and in Audit than an unstaged walk under old lavapipe's cap.
    for (device, keys) in [(&products, 5003), (&unstaged, 790), (&unstaged, 5003)] {
        let problem = problem([1, 1, 1, 9, keys, 16], false);
        let run = Run { device, dtype: DType::F32, layout: Layout::Contiguous };
        println!("{keys} keys");
        on_runs(vec![run], |run| problem.check::<f32>(run, AttentionOptions::default()));
    }
}

#[test]
fn products_give_any_one_gradient_with_the_same_bits() -> Result<()> {
    let rng = Rng::new(&by_products()[0], 1)?;
    let inputs = [4, 2, 2].map(|heads| rng.normal::<f32>([heads, 27, 16], 0.0, 1.0).unwrap());
    let gradient = |tracked: [bool; 3], of: usize| {
        let x = [0, 1, 2].map(|at| if tracked[at] { inputs[at].detach().requires_grad() } else { inputs[at].detach() });
        let y = x[0].attention(&x[1], &x[2], AttentionOptions::default().causal(true))?;
        y.square()?.sum(..)?.backward()?.get(&x[of]).unwrap().to_vec()
    };
    for of in 0..3 {
        assert_eq!(gradient([0, 1, 2].map(|at| at == of), of)?, gradient([true; 3], of)?);
    }
    Ok(())
}

#[test]
fn other_options_stay_on_the_staged_kernels() {
    let mut rng = fastrand::Rng::with_seed(9);
    let inputs = [(); 4].map(|()| Array::random(&mut rng, &[27, 16]));
    let problem = Problem::new(inputs, |i| i[1] <= i[0] && i[0] - i[1] < 5, |_| 1.0);
    let ([products, _], [unstaged, _]) = (by_products(), scalar(64));
    let runs = [&products, &unstaged].map(|device| Run { device, dtype: DType::F32, layout: Layout::Contiguous });
    on_runs(runs.into(), |run| problem.check::<f32>(run, AttentionOptions::default().causal(true).window(5)));
}
