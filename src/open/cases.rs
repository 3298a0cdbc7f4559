//! Small calls of ops that reach a tier's kernels, and their comparison with the baseline's results.
#![allow(missing_docs)] // Public only for the command `vulkern`.

use crate::{AttentionOptions, DType, Device, Element, Float, Result, Tensor, Tier, bf16, f16};

pub type Outputs = Vec<Vec<f32>>;

/// The element type that takes ops to a tier's kernels.
pub fn dtype_for(tier: Tier) -> DType {
    match tier {
        Tier::HalfDot | Tier::CooperativeMatrix | Tier::CooperativeMatrix2 => DType::F16,
        Tier::Bfloat16 => DType::Bf16,
        _ => DType::F32,
    }
}

/// Multiples of 1/128 in -1..1, which every float type holds exactly. They come from the host, so no kernel shapes them.
pub fn input<T: Float>(device: &Device, shape: &[usize], seed: u32) -> Result<Tensor<T>> {
    let mut state = seed;
    let mut next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        T::nearest(f64::from(state >> 24) / 128.0 - 1.0)
    };
    let values: Vec<T> = (0..shape.iter().product()).map(|_: usize| next()).collect();
    Tensor::from_slice(device, &values, shape)
}

pub fn read<T: Element>(tensor: &Tensor<T>) -> Result<Vec<f32>> {
    Ok(tensor.to_vec()?.into_iter().map(|value| value.to_double() as f32).collect())
}

/// The greatest difference, as a share of the greatest expected value of its output.
pub fn compare(got: &Outputs, expected: &Outputs, dtype: DType) -> std::result::Result<f32, String> {
    // A few roundings of the type. Sums in f32 differ by their order, and rounded operands by more.
    let tolerance = match dtype {
        DType::F16 => 1.0 / 128.0,
        DType::Bf16 => 1.0 / 32.0,
        _ => 2e-5,
    };
    let mut worst = 0f32;
    for (output, (got, expected)) in got.iter().zip(expected).enumerate() {
        if got.len() != expected.len() {
            return Err(format!("output {output} has {} elements, and the baseline's {}", got.len(), expected.len()));
        }
        let scale = expected.iter().fold(f32::MIN_POSITIVE, |most, value| most.max(value.abs()));
        for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
            let error = (got - expected).abs() / scale;
            if error.is_nan() || error > tolerance {
                return Err(format!("output {output} has {got} at {at}, and the baseline's {expected}"));
            }
            worst = worst.max(error);
        }
    }
    Ok(worst)
}

/// The fewest calls that use each feature of `tier`. The baseline runs them in f32, so all tiers share its pipelines.
pub(super) fn quick(device: &Device, tier: Tier) -> Result<Outputs> {
    match tier {
        Tier::Baseline => Ok(Vec::new()),
        Tier::Subgroup => {
            let x = input::<f32>(device, &[5, 3001], 1)?;
            Ok(vec![read(&x.softmax(-1)?)?, read(&x.cumsum(-1)?)?])
        }
        Tier::IntegerDot => integer_dots(device),
        _ if !device.info().has(tier) => products::<f32>(device),
        Tier::Bfloat16 => products::<bf16>(device),
        _ => products::<f16>(device),
    }
}

fn products<T: Float>(device: &Device) -> Result<Outputs> {
    let product = input::<T>(device, &[70, 56], 1)?.matmul(&input(device, &[56, 136], 2)?)?;
    let shape = [1, 2, 80, device.tuning().attention.max_matrix_head.clamp(16, 64)];
    let [q, k, v] = [1, 2, 3].map(|seed| input::<T>(device, &shape, seed));
    Ok(vec![read(&product)?, read(&q?.attention(&k?, &v?, AttentionOptions::default().causal(true))?)?])
}

/// A sum that a product rounds to f16 otherwise than the host does, among those at and beside ties of every size.
pub(super) fn misrounded(device: &Device) -> Result<Option<String>> {
    // A row is a number and a part of its last place. That part is scaled, so that f16 holds it.
    const SCALE: f32 = 2048.0;
    const WIDTH: usize = 16;
    let mut rows = vec![[f32::INFINITY, 0.0], [f32::NAN, 0.0], [65_504.0, 15.0 * SCALE], [65_504.0, 16.0 * SCALE]];
    for bits in (0..f16::MAX.to_bits()).step_by(127) {
        let [low, high] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32());
        rows.extend([63.0, 64.0, 65.0].map(|part| [low, (high - low) * part / 128.0 * SCALE]));
    }
    let rows: Vec<_> = rows.iter().flat_map(|&row| [row, row.map(|value| -value)]).collect();
    let padded = |rows: &[[f32; 2]]| {
        let row = |row: &[f32; 2]| std::array::from_fn::<_, WIDTH, _>(|at| f16::from_f32(*row.get(at).unwrap_or(&0.0)));
        Tensor::from_slice(device, &rows.iter().flat_map(row).collect::<Vec<_>>(), [rows.len(), WIDTH])
    };
    let got = padded(&rows)?.linear(&padded(&[[1.0, 1.0 / SCALE]; WIDTH])?, None)?.to_vec()?;
    let mut sums = rows.iter().map(|[number, part]| number + part / SCALE).zip(got.into_iter().step_by(WIDTH));
    let wrong = sums.find(|&(sum, got)| got != f16::from_f32(sum) && !(got.is_nan() && sum.is_nan()));
    Ok(wrong.map(|(sum, got)| format!("{sum:e} becomes {got:e}")))
}

#[cfg(feature = "llm")]
fn integer_dots(device: &Device) -> Result<Outputs> {
    let weight = input::<f32>(device, &[48, 64], 1)?.quantize(crate::QuantFormat::Q4_0)?;
    let options = crate::QuantOptions::default().integer_dot(true);
    Ok(vec![read(&input::<f32>(device, &[1, 64], 2)?.quant_matmul_with(&weight, options)?)?])
}

/// Only quantised products have such kernels.
#[cfg(not(feature = "llm"))]
fn integer_dots(_: &Device) -> Result<Outputs> {
    Ok(Vec::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rounding_that_a_device_is_opened_with_is_exact() -> Result<()> {
        let all_tiers = r#"{ "disabled_tiers": [] }"#;
        for self_test in [false, true] {
            let device = Device::with_options(
                crate::DeviceOptions::default().cache_dir(None).tuning(all_tiers).self_test(self_test),
            )?;
            assert_eq!(misrounded(&device)?, None);
        }
        Ok(())
    }

    #[test]
    fn a_wrong_value_a_nan_or_a_wrong_length_fails() {
        let against = |got: &[f32]| compare(&vec![got.to_vec()], &vec![vec![1.0, -4.0]], DType::F16);
        assert_eq!(against(&[1.015625, -4.0]), Ok(1.0 / 256.0));
        assert_eq!(against(&[1.0, -4.5]), Err("output 0 has -4.5 at 1, and the baseline's -4".into()));
        assert!(against(&[f32::NAN, -4.0]).is_err() && against(&[1.0]).is_err());
    }
}
