//! Products with packed weights, against plain loops over their values.

use vulkern::{DType, QuantFormat, QuantOptions, Tier};

use super::quant::random;
use super::{expect_near, gpu_tuned, names, one_or_all};
use crate::harness::*;

/// x·wᵀ, with each row taking the matrix of `weights` that `matrix` names, or giving zeros.
fn product(x: &Array, weights: &Array, matrix: impl Fn(usize) -> Option<usize>) -> Array {
    let (n, k) = (weights.shape[weights.shape.len() - 2], x.shape[1]);
    Array::from_fn(&[x.shape[0], n], |at| {
        let row = |matrix| weights.values[(matrix * n + at[1]) * k..].iter().zip(&x.values[at[0] * k..][..k]);
        matrix(at[0]).map_or(0.0, |matrix| row(matrix).map(|(w, x)| w * x).sum())
    })
}

fn numbers(shape: &[usize]) -> Array {
    Array::random(&mut fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64), shape)
}

fn check<T: Value + Float>(run: Run, format: QuantFormat, [m, n, k]: [usize; 3], backward: bool) -> Result<()> {
    let ((weight, values), x, dy) = (random(run.device, format, &[n, k])?, numbers(&[m, k]), numbers(&[m, n]));
    let input = run.upload::<T>(&x)?.requires_grad();
    let (y, what) = (input.quant_matmul(&weight)?, format!("{format} at {:?}", [m, n, k]));
    // Only the matrix cores round the weights.
    let has_matrices = m > 2 && run.device.info().has(Tier::CooperativeMatrix);
    let tolerance = if m > 8 || has_matrices { Tolerance::through::<T>() } else { Tolerance::Rounded };
    expect(&what, &y, &product(&x, &values, |_| Some(0)), tolerance)?;
    if backward {
        let expected = product(&dy, &values.permute(&[1, 0]), |_| Some(0));
        expect(&what, &gradient(&y, &run.upload(&dy)?, &input)?, &expected, Tolerance::through::<T>())?;
    }
    Ok(())
}

/// In Audit, on every tier of a GPU, with the types taking turns. A software device takes turns with all.
fn runs_for(turn: usize) -> Vec<Run<'static>> {
    if is_software() {
        return one_or_all(turn);
    }
    let tiers =
        |run: &Run| (run.device.info().has(Tier::CooperativeMatrix2), run.device.info().has(Tier::CooperativeMatrix));
    let mut runs = one_or_all(turn);
    runs.retain(|run| match (run.device.mode(), tiers(run)) {
        // No packed product has a variant for the second extension.
        (_, (true, _)) => false,
        (vulkern::Mode::Audit, (_, true)) => run.dtype == [DType::F16, DType::Bf16][turn % 2],
        (vulkern::Mode::Audit, _) => run.dtype == [DType::F32, DType::Bf16, DType::F16][turn % 3],
        (_, (_, matrices)) => matrices && run.dtype == [DType::Bf16, DType::F16][turn % 2],
    });
    runs
}

macro_rules! each_format {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            let format: QuantFormat = stringify!($name).parse().unwrap();
            let turn = QuantFormat::ALL.iter().position(|&other| other == format).unwrap();
            let k = if format.block_len() == 256 { 512 } else { 96 };
            on_runs(runs_for(turn), |run| {
                with_float!(run.dtype, T => {
                    check::<T>(run, format, [1 + turn % 2, 7, k], false)?;
                    check::<T>(run, format, [9, 37, k], false)?;
                    check::<T>(run, format, [33, 37, k], turn % 4 == 0)?;
                });
                Ok(())
            });
        }
    )*};
}

each_format! {
    f32 f16 bf16 int8 q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k
    iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s iq4_nl iq4_xs mxfp4
}

#[test]
fn every_type_on_every_tier() {
    on_runs(Run::all(devices(), &[Layout::Contiguous]), |run| {
        with_float!(run.dtype, T => [1, 9, 33].iter().try_for_each(|&m| check::<T>(run, QuantFormat::Q8_0, [m, 37, 96], false))?);
        Ok(())
    });
}

#[test]
fn awkward_shapes_and_views() {
    let shapes = [[0, 3, 5], [1, 1, 1], [3, 5, 45], [8, 2, 17], [33, 1, 17], [65, 67, 45]];
    on_runs(Run::some(devices(), 1), |run| {
        with_float!(run.dtype, T => shapes.iter().try_for_each(|&shape| check::<T>(run, QuantFormat::Int8, shape, shape[0] > 8))?);
        Ok(())
    });
}

#[test]
fn long_rows_are_split() {
    on_runs(one_or_all(2).into_iter().step_by(5).collect(), |run| {
        with_float!(run.dtype, T => [1, 33].iter().try_for_each(|&m| check::<T>(run, QuantFormat::Q4_0, [m, 4, 16_384], false))?);
        Ok(())
    });
}

#[test]
fn the_gpus_tiles_for_a_few_dozen_rows_and_for_many() -> Result<()> {
    let run = Run { device: gpu_tuned(), dtype: DType::F16, layout: Layout::Contiguous };
    check::<f16>(run, QuantFormat::Q4_K, [3, 37, 1280], false)?;
    check::<f16>(run, QuantFormat::Q6_K, [32, 20, 768], false)?;
    // So many outputs take the wider tile.
    check::<f16>(run, QuantFormat::Q8_0, [16, 16_400, 32], false)?;
    check::<f16>(run, QuantFormat::Q4_0, [40, 37, 96], true)
}

#[test]
fn large_tiles() {
    if is_software() {
        return crate::common::skip("a software device has no large tiles");
    }
    on_runs(runs_for(0), |run| {
        with_float!(run.dtype, T => {
            // Only some rows are compared, since the plain loop is slow.
            // With more rows the weights would be decoded for the dense product.
            let (m, n, k) = (1000, 4100, 2048);
            let ((weight, values), x, dy) = (random(run.device, QuantFormat::Q4_K, &[n, k])?, numbers(&[m, k]), numbers(&[m, n]));
            let input = run.upload::<T>(&x)?.requires_grad();
            let y = input.quant_matmul(&weight)?;
            let some = |all: &Array| Array::from_fn(&[4, all.shape[1]], |at| all.at(&[333 * at[0], at[1]]));
            let dx = gradient(&y, &run.upload(&dy)?, &input)?;
            expect("y", &y.slice(0, .., 333)?, &product(&some(&x), &values, |_| Some(0)), Tolerance::through::<T>())?;
            let expected = product(&some(&dy), &values.permute(&[1, 0]), |_| Some(0));
            expect("dx", &dx.slice(0, .., 333)?, &expected, Tolerance::Through(T::ROUNDING.0 + 1e-6))?;
        });
        Ok(())
    });
}

#[test]
fn a_bias_and_a_residual() {
    on_runs(one_or_all(3).into_iter().step_by(5).collect(), |run| {
        for m in [2, 12, 33] {
            let (weight, values) = random(run.device, QuantFormat::Q8_0, &[6, 64])?;
            let (x, bias, residual) = (numbers(&[m, 64]), numbers(&[6]), numbers(&[m, 6]));
            let sums = product(&x, &values, |_| Some(0));
            let expected =
                Array::from_fn(&[1, m, 6], |at| sums.at(&at[1..]) + bias.at(&at[2..]) + residual.at(&at[1..]));
            with_float!(run.dtype, T => {
                let (bias, residual) = (run.upload::<T>(&bias)?.requires_grad(), run.upload::<T>(&residual)?.unsqueeze(0)?.requires_grad());
                let options = QuantOptions::default().bias(&bias).residual(&residual);
                let y = run.upload::<T>(&x)?.unsqueeze(0)?.quant_matmul_with(&weight, options)?;
                expect("y", &y, &expected, Tolerance::through::<T>())?;
                let gradients = y.sum(..)?.backward()?;
                expect_values(&gradients.get(&bias).unwrap(), &[m as f64; 6])?;
                expect_values(&gradients.get(&residual).unwrap(), &vec![1.0; 6 * m])?;
            });
        }
        Ok(())
    });
}

#[test]
fn integer_dot_rounds_the_activations_to_bytes() {
    // Each block has 127 as its greatest magnitude, so it is rounded to whole numbers.
    let whole = Array::from_fn(&[11, 256], |at| {
        if at[1] % 32 == 3 { -127.0 } else { ((at[0] * 31 + at[1] * 17) % 61) as f64 - 30.0 }
    });
    let x = whole.map(|value| if value > -127.0 { value + 0.25 } else { value });
    let packed: Vec<_> = QuantFormat::ALL[3..].to_vec();
    let runs = Run::all(both_modes().into_iter().chain(devices().last()), &[Layout::Contiguous]);
    let cases = packed.iter().zip(runs.iter().cycle()).step_by(if is_software() { 4 } else { 1 });
    let tuned = Run { device: gpu_tuned(), dtype: DType::F16, layout: Layout::Contiguous };
    for (&format, &run) in cases.chain([QuantFormat::Q4_K, QuantFormat::Q6_K].iter().zip([&tuned; 2])) {
        on_runs(vec![run], |run| {
            let (weight, values) = random(run.device, format, &[5, 256])?;
            with_float!(run.dtype, T => {
                let y = run.upload::<T>(&x)?.quant_matmul_with(&weight, QuantOptions::default().integer_dot(true))?;
                expect(&format.to_string(), &y, &product(&whole, &values, |_| Some(0)), Tolerance::Rounded)?;
            });
            Ok(())
        });
    }
}

#[test]
fn rounding_keeps_zeros_and_carries_a_nan() -> Result<()> {
    let (weight, _) = random(gpu_tuned(), QuantFormat::Q4_0, &[5, 64])?;
    let x = Array::from_fn(&[2, 64], |at| if at == [1, 40] { f64::NAN } else { 0.0 });
    let options = QuantOptions::default().integer_dot(true);
    let y = x.upload::<f32>(gpu_tuned(), Layout::Contiguous)?.quant_matmul_with(&weight, options)?.to_vec()?;
    assert!(y[..5] == [0.0; 5] && y[5..].iter().all(|y| y.is_nan()), "{y:?}");
    Ok(())
}

#[test]
fn f16_sums_stay_close() {
    on(devices(), |device| {
        let ((weight, values), x) = (random(device, QuantFormat::Q8_0, &[37, 96])?, numbers(&[9, 96]));
        let y = x
            .upload::<f16>(device, Layout::Contiguous)?
            .quant_matmul_with(&weight, QuantOptions::default().f16_sums(true))?;
        // A sum is rounded at most once for each of its 96 terms, and those errors add like a random walk.
        expect_near("y", &y, &product(&x, &values, |_| Some(0)).values, 96f64.sqrt() * f16::ROUNDING.0)
    });
}

#[test]
fn quant_grouped_matmul_and_its_gradient() {
    on_runs(one_or_all(4).into_iter().step_by(2).collect(), |run| {
        for (rows, ends) in [(6, [2, 2, 5]), (110, [70, 70, 103])] {
            let ((weights, values), x, dy) =
                (random(run.device, QuantFormat::Q5_1, &[3, 10, 64])?, numbers(&[rows, 64]), numbers(&[rows, 10]));
            let matrix = |row| ends.iter().position(|&end| (row as i32) < end);
            with_float!(run.dtype, T => {
                let input = run.upload::<T>(&x)?.requires_grad();
                let y = input.quant_grouped_matmul(&weights, &Tensor::from_slice(run.device, &ends, [3])?)?;
                expect("y", &y, &product(&x, &values, matrix), Tolerance::through::<T>())?;
                let expected = product(&dy, &values.permute(&[0, 2, 1]), matrix);
                expect("dx", &gradient(&y, &run.upload(&dy)?, &input)?, &expected, Tolerance::through::<T>())?;
            });
        }
        Ok(())
    });
}

#[test]
fn bad_arguments() {
    let (matrix, matrices) =
        (ones([3, 32]).quantize(QuantFormat::Q8_0).unwrap(), ones([2, 3, 32]).quantize(QuantFormat::Q8_0).unwrap());
    refused!(ones([2, 64]).quant_matmul(&matrix), Shape, "quant_matmul");
    refused!(ones([2, 32]).quant_matmul(&matrices), Shape, "quant_matmul");
    refused!(elsewhere::<f32, 2>([2, 32]).quant_matmul(&matrix), WrongDevice, "quant_matmul");
    refused!(ones([32]).quant_matmul_with(&matrix, QuantOptions::default().bias(&ones([4]))), Shape, "quant_matmul");
    let ends = vector::<i32>(both_modes()[0], &[3.0, 1.0]).unwrap();
    refused!(ones([4, 32]).quant_grouped_matmul(&matrix, &ends), Shape, "quant_grouped_matmul");
    names(ones([4, 32]).quant_grouped_matmul(&matrices, &ends).unwrap().to_vec(), "quant_grouped_matmul: index 3");
}
