//! Matrices of several panels, and long transforms. Factors are multiplied out in `f64` on one vector.

use std::f64::consts::TAU;

use serde_json::{Value, json};
use vulkern::Mode;

use crate::common::options;
use crate::harness::*;

fn random(device: &Device, shape: &[usize]) -> Result<Tensor<f32>> {
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    let values: Vec<f32> = (0..shape.iter().product()).map(|_: usize| 2.0 * rng.f32() - 1.0).collect();
    Tensor::from_slice(device, &values, shape)
}

/// For each item, the product of `factors` and a fixed vector, and the same in squares.
fn probe(factors: &[&Tensor<f32>]) -> Result<Vec<Vec<[f64; 2]>>> {
    let last = factors[factors.len() - 1].shape();
    let mut vectors = vec![(1..=last[2]).map(|at| (at as f64).sin()).map(|x| [x, x * x]).collect::<Vec<_>>(); last[0]];
    for factor in factors.iter().rev() {
        let (values, [rows, columns]) = (factor.to_vec()?, [1, 2].map(|axis| factor.shape()[axis]));
        for (vector, matrix) in vectors.iter_mut().zip(values.chunks(rows * columns)) {
            let dot = |row: &[f32]| {
                let terms = row.iter().map(|&a| f64::from(a)).zip(vector.iter());
                terms.fold([0.0; 2], |sum, (a, x)| [sum[0] + a * x[0], sum[1] + a * a * x[1]])
            };
            *vector = matrix.chunks(columns).map(dot).collect();
        }
    }
    Ok(vectors)
}

/// Rounding errors add up as a random walk does, so they grow with the root of the side, relative to the terms' squares.
fn expect_product(name: &str, factors: &[&Tensor<f32>], whole: &Tensor<f32>) -> Result<()> {
    let side = factors.iter().flat_map(|factor| factor.shape()).max().copied().unwrap_or(1) as f64;
    for (got, expected) in probe(factors)?.iter().zip(probe(&[whole])?) {
        let error = got.iter().zip(&expected).map(|(got, expected)| (got[0] - expected[0]).powi(2)).sum::<f64>().sqrt();
        let bound = 4.0 * side.sqrt() * f64::from(f32::EPSILON) * got.iter().map(|got| got[1]).sum::<f64>().sqrt();
        assert!(got.len() == expected.len() && error <= bound, "{name} of {:?}: {error:e} > {bound:e}", whole.shape());
    }
    Ok(())
}

fn expect_orthonormal(name: &str, columns: &Tensor<f32>) -> Result<()> {
    let (batch, side) = (columns.shape()[0], columns.shape()[2]);
    let identity = Tensor::eye(columns.device(), side, side)?.expand([batch, side, side])?;
    expect_product(name, &[&columns.transpose(1, 2)?, columns], &identity)
}

fn check_lu(a: &Tensor<f32>) -> Result<()> {
    let (p, lower, upper) = a.lu()?;
    assert!(lower.to_vec()?.iter().all(|multiplier| multiplier.abs() <= 1.0 + 1e-6), "a pivot was not the largest");
    expect_product("lu", &[&p, &lower, &upper], a)
}

fn check_qr(a: &Tensor<f32>) -> Result<()> {
    let (q, r) = a.qr()?;
    assert_eq!(r.to_vec()?, r.triu(0)?.to_vec()?);
    expect_product("qr", &[&q, &r], a).and_then(|()| expect_orthonormal("Q", &q))
}

fn check_solvers(a: &Tensor<f32>) -> Result<()> {
    let (batch, side) = (a.shape()[0], a.shape()[1]);
    for columns in [1, 11] {
        let b = random(a.device(), &[batch, side, columns])?;
        expect_product("solve", &[a, &a.solve(&b)?], &b)?;
    }
    let definite = a.matmul(&a.transpose(1, 2)?)?.add(Tensor::<f32>::eye(a.device(), side, side)?)?;
    let unread = Tensor::<f32>::full(a.device(), [side, side], f32::NAN)?.triu(1)?;
    let lower = definite.add(unread)?.cholesky()?;
    expect_product("cholesky", &[&lower, &lower.transpose(1, 2)?], &definite)
}

fn check_spectra(a: &Tensor<f32>) -> Result<()> {
    let (u, values, vt) = a.svd()?;
    expect_product("svd", &[&u, &values.diag_embed(0)?, &vt], a)?;
    let symmetric = a.transpose(1, 2)?.matmul(a)?.sub(1)?;
    let (values, vectors) = symmetric.eigh()?;
    expect_product("eigh", &[&vectors, &values.diag_embed(0)?, &vectors.transpose(1, 2)?], &symmetric)?;
    [u, vt, vectors].iter().try_for_each(|basis| expect_orthonormal("a basis", basis))
}

#[test]
fn factors_of_several_panels_multiply_out() {
    on([both_modes()[0]], |device| {
        let a = random(device, &[3, 37, 37])?;
        check_solvers(&a)?;
        check_qr(&a)?;
        check_spectra(&random(device, &[2, 23, 19])?)
    });
    on(devices(), |device| check_lu(&random(device, &[2, 150, 9])?));
}

#[test]
fn columns_too_long_for_a_workgroup_are_reflected() {
    on([both_modes()[1]], |device| {
        let a = random(device, &[2, if is_software() { 600 } else { 9000 }, 3])?;
        a.narrow(0, 1, 1)?.narrow(2, 1, 1)?.copy_from(&Tensor::zeros(device, [1])?)?;
        check_qr(&a)
    });
}

#[test]
fn the_panels_of_a_gpu_multiply_out() {
    let profile: Value = serde_json::from_str(include_str!("../../../tuning/nvidia.json")).unwrap();
    let tuning = json!({ "linalg": profile["settings"]["linalg"] });
    on([&Device::with_options(options(Mode::Fast).tuning(tuning)).unwrap()], |device| {
        let shapes: &[_] = if is_software() { &[[1, 128, 128]] } else { &[[999, 3, 3], [99, 32, 32], [2, 1100, 1100]] };
        for shape in shapes {
            let a = random(device, shape)?;
            check_solvers(&a)?;
            check_qr(&a)?;
            check_spectra(&if is_software() { random(device, &[1, 64, 60])? } else { a })?;
        }
        Ok(())
    });
}

#[test]
fn a_bad_matrix_is_named_from_a_later_panel() {
    on([both_modes()[1]], |device| {
        let diagonals = Array::from_fn(&[3, 70], |at| f64::from(at != [2, 66]));
        let a = diagonals.upload::<f32>(device, Layout::Contiguous)?.diag_embed(0)?;
        for result in [a.inv()?, a.cholesky()?] {
            let message = result.to_vec().unwrap_err().to_string();
            assert!(message.contains("item 2"), "{message}");
        }
        let unknown = a.narrow(1, 0, 5)?.narrow(2, 0, 5)?.mul(f64::NAN)?;
        for values in [unknown.det()?, unknown.svd()?.1, unknown.eigh()?.0] {
            assert!(values.to_vec()?.iter().all(|value| value.is_nan()));
        }
        Ok(())
    });
}

/// Some bins of each row, against the sum that defines them.
fn expect_bins(name: &str, x: &Tensor<f32>, y: &Tensor<f32>, sign: f64) -> Result<()> {
    let (len, bins, parts) = (x.shape()[1], y.shape()[1], x.rank() - 1);
    for (x, y) in x.to_vec()?.chunks(len * parts).zip(y.to_vec()?.chunks(2 * bins)) {
        for bin in [0, 1, bins / 3, bins / 2, bins * 5 / 7, bins - 1] {
            let mut sum = [0.0; 2];
            for (at, x) in x.chunks(parts).enumerate() {
                let (sin, cos) = (sign * TAU * (at * bin % len) as f64 / len as f64).sin_cos();
                let [real, imaginary] = [x[0], x.get(1).copied().unwrap_or(0.0)].map(f64::from);
                sum = [sum[0] + real * cos - imaginary * sin, sum[1] + real * sin + imaginary * cos];
            }
            let error = (f64::from(y[2 * bin]) - sum[0]).hypot(f64::from(y[2 * bin + 1]) - sum[1]);
            assert!(error <= 2e-6 * (len as f64).sqrt(), "{name} of {len}: bin {bin} is off by {error:e}");
        }
    }
    Ok(())
}

#[test]
fn transforms_of_every_kind_of_length_match_their_sums() {
    // One pass; a prime of its own; Bluestein's; several passes; an odd length.
    let cases = [(0, &[2, 4, 90, 1024, 154, 142, 20_480, 45][..]), (1, &[8192, 154])];
    for (mode, lengths) in cases {
        on([both_modes()[mode]], |device| {
            for &len in lengths {
                // At an odd offset.
                let x = random(device, &[3 * len + 1])?.narrow(0, 1, 3 * len)?.reshape([3, len])?;
                expect_bins("rfft", &x, &x.rfft(-1)?, -1.0)?;
            }
            let len = [32, 1 << 17][mode];
            let x = random(device, &[[70, 1][mode], len, 2])?;
            expect_bins("icfft", &x, &x.icfft(1)?.mul(len as f64)?, 1.0)
        });
    }
}
