//! Matrix products.

use vulkern::{Activation, DType, LinearOptions, f16};

use crate::common;
use crate::harness::*;

cases! {
    on devices(), rounded Once;
    aligned: |a, b| a.matmul(&b);
    unaligned: |a, b| a.matmul(&b);
    batched: |a, b| a.matmul(&b);
    batch_by_matrix: |a, b| a.matmul(&b);
    vector_by_vector: |a, b| a.matmul(&b);
    matrix_by_vector: |a, b| a.matmul(&b);
    transposed: |a, b| a.transpose(1, 2)?.matmul(&b.transpose(1, 2)?);
}

// The gradient of an operand that broadcasts is a sum of stored products.
cases! {
    on both_modes(), rounded InGradient;
    broadcast: |a, b| a.matmul(&b);
    broadcast_on_three_axes: |a, b| a.matmul(&b);
    matrix_by_batch: |a, b| a.matmul(&b);
    vector_by_batch: |a, b| a.matmul(&b);
}

const TRANSPOSITIONS: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

/// Checks an m × k by k × n product with each operand stored as it is or transposed. The sums are exact in `f32`.
fn check_product([m, k, n]: [usize; 3], transposed: [bool; 2], runs: Vec<Run>) {
    let mut rng = fastrand::Rng::with_seed((m + k + n) as u64);
    let (a, b) = (Array::random(&mut rng, &[m, k]), Array::random(&mut rng, &[k, n]));
    // Of a large product: the last row, the last column and a scattering that touches every tile.
    let entries: Vec<usize> =
        (0..m * n).filter(|i| m * k * n < 1 << 24 || i / n == m - 1 || i % n == n - 1 || rng.u8(..) == 0).collect();
    let dot = |i: usize| (0..k).map(|j| a.values[i / n * k + j] * b.values[j * n + i % n]).sum();
    let sums: Vec<f64> = entries.iter().map(|&i| dot(i)).collect();
    let stored = [(&a, transposed[0]), (&b, transposed[1])].map(|(x, flip)| x.permute(&[flip.into(), (!flip).into()]));
    on_runs(runs, |run| {
        with_float!(run.dtype, T => {
            let operand = |i: usize| run.upload::<T>(&stored[i])?.transpose(0, transposed[i].into());
            let y = operand(0)?.matmul(&operand(1)?)?;
            assert_eq!(y.shape(), [m, n]);
            let got = y.to_vec()?;
            for (&i, &sum) in entries.iter().zip(&sums) {
                let (got, expected, at) = (got[i], T::narrow(sum), [i / n, i % n]);
                assert!(
                    got == expected,
                    "{m}x{k}x{n}, transposed {transposed:?}, {run:?}: at {at:?}, got {got}, expected {expected}"
                );
            }
        });
        Ok(())
    });
}

#[test]
fn every_transposition_matches_a_loop() {
    for (turn, transposed) in TRANSPOSITIONS.into_iter().enumerate() {
        for sizes in [[65, 33, 31], [63, 17, 129], [72, 40, 136], [64, 64, 64]] {
            check_product(sizes, transposed, Run::some(devices(), turn));
        }
    }
}

#[test]
fn awkward_sizes_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(8);
    let fixed = [[2, 0, 3], [8, 0, 8], [0, 3, 2], [3, 2, 0], [1, 1, 1], [1, 64, 64], [64, 64, 1], [64, 1, 64]];
    let random: Vec<[usize; 3]> =
        (0..12).map(|_| [(); 3].map(|()| [1, 2, 7, 15, 31, 33, 67][rng.usize(..7)])).collect();
    for (i, sizes) in fixed.into_iter().chain(random).enumerate() {
        check_product(sizes, TRANSPOSITIONS[i % 4], Run::some(devices(), i % 4));
    }
}

#[test]
fn a_long_inner_axis_is_split() {
    check_product([8, 2048, 8], [false, false], Run::all(both_modes(), &[Layout::Contiguous]));
    check_product([8, 2056, 16], [true, false], Run::some(devices(), 0));
    check_product([5, 1031, 7], [false, true], Run::some(devices(), 1));
}

#[test]
fn sizes_past_65535_are_whole() {
    on(both_modes(), |device| {
        let ones = |shape: &[usize]| Tensor::<f32>::ones(device, shape);
        expect_values(&ones(&[1, 70_000])?.matmul(&ones(&[70_000, 1])?)?, &[70_000.0])
    });
    // The checked artifact would take minutes over this many workgroups on a software device.
    on([both_modes()[1]], |device| {
        let x = Tensor::<f32>::ones(device, [70_000, 2, 2])?;
        let (a, twos) = (x.clone().requires_grad(), Array::from_fn(x.shape(), |_| 2.0));
        let y = a.matmul(&x)?;
        expect("the product", &y, &twos, Tolerance::Exact)?;
        expect("its gradient", &y.sum(..)?.backward()?.get(&a).unwrap(), &twos, Tolerance::Exact)
    });
}

fn check_large(sizes: [usize; 3], transposed: [bool; 2], on: &[&'static Device]) {
    if !common::takes_large_tiles() {
        return;
    }
    check_product(sizes, transposed, Run::all(on.iter().copied(), &[Layout::Contiguous]));
}

/// A test for each size and transposition, so that their hundreds of pipelines compile side by side.
macro_rules! large_products {
    ($($name:ident: $sizes:expr;)*) => {$(
        mod $name {
            large_products!(@each $sizes; plain: [false, false], a_flipped: [true, false], b_flipped: [false, true], both: [true, true]);
        }
    )*};
    (@each $sizes:expr; $($name:ident: $transposed:expr),*) => {$(
        #[test]
        fn $name() {
            super::check_large($sizes, $transposed, &Vec::from_iter(super::devices()));
        }
    )*};
}

large_products! {
    large_and_odd: [1025, 1031, 1033];
    large_and_round: [2048, 512, 1024];
    large_and_wider_than_tall: [1024, 256, 4096];
    large_with_partial_tiles: [2056, 264, 1032];
    large_with_tiles_moved_inside: [4000, 192, 2008];
    large_with_a_long_inner_axis: [264, 8200, 520];
    large_with_a_short_inner_axis: [2049, 67, 1025];
}

#[test]
fn large_enough_for_workgroup_matrices_in_several_stretches() {
    check_large([1032, 16_392, 1032], [false, true], &both_modes());
}

#[test]
fn the_identity_changes_nothing() {
    let mut rng = fastrand::Rng::with_seed(9);
    for size in [33, 45, 129] {
        let (identity, b) =
            (Array::from_fn(&[size; 2], |i| (i[0] == i[1]).into()), Array::random(&mut rng, &[size; 2]));
        on(devices(), |device| {
            let y =
                identity.upload::<f16>(device, Layout::Contiguous)?.matmul(&b.upload(device, Layout::Contiguous)?)?;
            expect("identity × b", &y, &b, Tolerance::Exact)
        });
    }
}

#[test]
fn f32_keeps_all_its_bits() {
    on(devices(), |device| {
        let value = 1.0 + f32::EPSILON;
        assert_eq!(Tensor::full(device, [1], value)?.matmul(&Tensor::ones(device, [1])?)?.item()?, value);
        Ok(())
    });
}

#[test]
fn views_do_not_read_past_their_edges() {
    on(both_modes(), |device| {
        for size in [13, 16] {
            let framed = Array::from_fn(&[24, 24], |i| if i[0].max(i[1]) < size { 1.0 } else { f64::NAN });
            let x = framed.upload::<f16>(device, Layout::Contiguous)?.narrow(0, 0, size)?.narrow(1, 0, size)?;
            let expected = Array::from_fn(&[size, size], |_| size as f64);
            expect("a framed view", &x.matmul(&x)?, &expected, Tolerance::Exact)?;
            let expanded = x.narrow(0, 0, 1)?.expand([size, size])?;
            expect("an expanded view", &expanded.matmul(&expanded)?, &expected, Tolerance::Exact)?;
        }
        Ok(())
    });
}

#[test]
fn bad_operands_are_refused() {
    refused!(ones([2, 3]).matmul(&ones([2, 3])), Shape, "matmul");
    refused!(ones([2, 2, 3]).matmul(&ones([3, 3, 2])), Shape, "matmul");
    refused!(ones([]).matmul(&ones([1])), Shape, "matmul");
    refused!(ones([1]).matmul(&ones([])), Shape, "matmul");
    refused!(ones([2]).matmul(&elsewhere([2])), WrongDevice, "matmul");
}

#[test]
fn forced_tiles_match_a_loop() {
    for (turn, forced) in forced_gemm_tiles().enumerate() {
        check_product([136, 200, 144], TRANSPOSITIONS[(turn + 2) % 4], vec![forced.run()]);
    }
}

#[test]
fn direct_products_with_split_k_match_a_loop() {
    for forced in forced_direct_gemm() {
        for transposed in [[false, true], [true, false]] {
            check_product([136, 64 * 37, 264], transposed, vec![forced.run()]);
        }
    }
}

#[test]
fn direct_weight_gradients_are_those_of_the_staged_gemm() {
    let (mut rng, forced) = (fastrand::Rng::with_seed(10), forced_direct_gemm());
    let runs: Vec<_> = forced.iter().map(Forced::run).collect();
    for (outputs, inputs) in [(256, 520), (520, 256)].into_iter().filter(|_| !runs.is_empty()) {
        let arrays = [[320, inputs], [outputs, inputs], [320, outputs]].map(|shape| Array::random(&mut rng, &shape));
        on_runs(runs.clone(), |run| {
            with_float!(run.dtype, T => {
                let gradient = |device| {
                    let [x, weight, dy] = arrays.each_ref().map(|x| x.upload::<T>(device, Layout::Contiguous));
                    let weight = weight?.requires_grad();
                    x?.linear(&weight, None)?.backward_with(&dy?)?.get(&weight).unwrap().to_vec()
                };
                assert!(gradient(run.device)? == gradient(both_modes()[1])?, "{outputs} by {inputs}, {run:?}");
            });
            Ok(())
        });
    }
}

/// Halves of these sums are exact, so they are the same in one product and in two.
#[test]
fn rows_past_the_last_whole_wave_get_their_epilogue_too() {
    if !common::takes_large_tiles() {
        return;
    }
    let mut rng = fastrand::Rng::with_seed(11);
    let arrays = [&[1500, 2048][..], &[3064, 2048], &[3064], &[1500, 3064]].map(|shape| Array::random(&mut rng, shape));
    on(both_modes(), |device| {
        let [x, weight, bias, residual] = arrays.each_ref().map(|x| x.upload::<f16>(device, Layout::Contiguous));
        let (x, weight, bias, residual) = (x?, weight?, bias?.requires_grad(), residual?);
        let of_rows = |start, rows| {
            let (x, residual) = (x.narrow(0, start, rows)?, residual.narrow(0, start, rows)?);
            let options = LinearOptions::default().bias(&bias).activation(Activation::Relu).residual(&residual);
            x.linear_with(&weight, options)
        };
        let both = |y: Tensor<f16>| {
            Result::<_>::Ok((
                y.to_vec()?,
                y.backward_with(&Tensor::ones(device, y.shape())?)?.get(&bias).unwrap().to_vec()?,
            ))
        };
        assert!(both(of_rows(0, 1500)?)? == both(Tensor::concat(&[of_rows(0, 700)?, of_rows(700, 800)?], 0)?)?);
        Ok(())
    });
}

#[test]
fn thin_products_match_a_loop() {
    for transposed in [[false, false], [false, true]] {
        check_product([2, 300, 36], transposed, Run::all(devices(), &[Layout::Contiguous]));
    }
    let shapes = [[1, 70_000, 1], [3, 1030, 7], [13, 33, 50], [45, 2100, 3], [40, 3, 41], [1, 1, 1], [130, 8, 2]];
    for (turn, sizes) in shapes.into_iter().enumerate() {
        for transposed in TRANSPOSITIONS {
            let dtype = [DType::F32, DType::Bf16][usize::from(turn % 3 == 1)];
            check_product(
                sizes,
                transposed,
                vec![Run { device: both_modes()[0], dtype, layout: Layout::ALL[turn % 4] }],
            );
        }
    }
}

#[test]
fn sums_round_to_nearest_even_at_every_size() {
    fn check<T: Value + vulkern::Float>(device: &Device, bits: i32, exponents: [i32; 2]) -> Result<()> {
        // Each row sums a number and a part of its last place: under, at and over a half, from even and odd, and with a carry.
        let mut rows = vec![[f64::INFINITY, 1.0], [f64::NEG_INFINITY, 0.0], [f64::NAN, 1.0], [0.0; 2]];
        for exponent in (exponents[0]..exponents[1]).step_by(7).chain([exponents[1]]) {
            let last = 2f64.powi(exponent + 1 - bits);
            for places in [0, 1, 2, (1 << (bits - 1)) - 1].map(|extra| f64::from((1 << (bits - 1)) + extra)) {
                for part in [0.25, 0.5 - 1.0 / 512.0, 0.5, 0.5 + 1.0 / 256.0] {
                    rows.extend([1.0, -1.0].map(|sign| [sign * places * last, sign * part * last]));
                }
            }
        }
        let a = Array::from_fn(&[rows.len(), 16], |i| rows[i[0]].get(i[1]).copied().unwrap_or(0.0));
        let got = a.upload::<T>(device, Layout::Contiguous)?.matmul(&Tensor::ones(device, [16, 16])?)?;
        let expected = Array::from_fn(&[rows.len(), 16], |i| rows[i[0]][0] + rows[i[0]][1]);
        expect("the rounded sums", &got, &expected, Tolerance::Exact)
    }
    on(devices(), |device| check::<f16>(device, 11, [5, 15]).and(check::<vulkern::bf16>(device, 8, [-100, 127])));
}
