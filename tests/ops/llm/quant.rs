//! Packing, unpacking and gathering, against the `gguf` package.

use sha2::{Digest, Sha256};
use vulkern::{QuantFormat, QuantTensor};

use super::names;
use crate::harness::*;

const SHAPE: [usize; 2] = [64, 1024];

fn stored(format: QuantFormat, name: &str) -> Array {
    read_fixture("quant", &format!("{format}/{name}")).remove("").unwrap().1
}

fn stored_bytes(format: QuantFormat, name: &str) -> Vec<u8> {
    stored(format, name).values.iter().map(|&byte| byte as u8).collect()
}

/// Random blocks with small, finite scales, as in tool/reference/llm_quant.py. Smaller shapes get the first of them.
pub fn random_bytes(format: QuantFormat, shape: &[usize]) -> Vec<u8> {
    let (&width, outer) = shape.split_last().unwrap();
    let (mut keep, mut add) = (stored_bytes(format, "keep"), stored_bytes(format, "add"));
    if format == QuantFormat::Int8 {
        keep.resize(width + 4, 0xff);
        add.resize(width + 4, 0);
    }
    let noise = (0u32..).flat_map(|i| Sha256::digest(i.to_le_bytes()));
    let tamed = noise.zip(keep.iter().zip(&add).cycle()).map(|(byte, (keep, add))| byte & keep | add);
    tamed.take(outer.iter().product::<usize>() * format.row_bytes(width).unwrap()).collect()
}

/// A tensor and its values. They come from `dequantize`, which the first test holds to the package's bits.
pub fn random(device: &Device, format: QuantFormat, shape: &[usize]) -> Result<(QuantTensor, Array)> {
    let bytes = random_bytes(format, shape);
    let values = QuantTensor::from_bytes(both_modes()[1], format, shape, &bytes)?.dequantize::<f32>()?;
    Ok((QuantTensor::from_bytes(device, format, shape, &bytes)?, Array::read(&values)?))
}

#[test]
fn every_format_decodes_to_the_bits_of_gguf() {
    on(both_modes(), |device| {
        for &format in QuantFormat::ALL {
            let bytes = random_bytes(format, &SHAPE);
            let packed = QuantTensor::from_bytes(device, format, SHAPE, &bytes)?;
            assert!(packed.to_bytes()? == bytes, "{format} changed its bytes");
            let values = packed.dequantize::<f32>()?;
            let start = values.flatten(0, 1)?.narrow(0, 0, 256)?;
            expect(&format.to_string(), &start, &stored(format, "start"), Tolerance::Exact)?;
            // Adding zero drops the sign of a zero.
            let bits: Vec<u8> = values.to_vec()?.iter().flat_map(|value| (value + 0.0).to_le_bytes()).collect();
            assert_eq!(Sha256::digest(bits)[..], stored_bytes(format, "digest"), "{format}");
        }
        Ok(())
    });
}

#[test]
fn quantize_gives_the_bits_of_ggml() {
    let x = read_fixture("quant", "x").remove("").unwrap().1;
    let all = Run::all(both_modes(), &[Layout::Contiguous]);
    for (turn, &format) in QuantFormat::ALL.iter().filter(|format| format.is_writable()).enumerate() {
        let runs = if is_software() { vec![all[turn % all.len()]] } else { all.clone() };
        on_runs(runs, |run| {
            with_float!(run.dtype, T => {
                let (got, expected) = (run.upload::<T>(&x)?.quantize(format)?.to_bytes()?, stored_bytes(format, "packed"));
                let wrong: Vec<_> = (0..expected.len()).filter(|&at| got[at] != expected[at]).collect();
                assert!(got.len() == expected.len() && wrong.is_empty(), "{format} differs at {wrong:?} in {run:?}");
            });
            Ok(())
        });
    }
}

#[test]
fn zeros_stay_zeros_and_a_nan_marks_its_block() {
    let values = Array::from_fn(&[2, 32], |at| if at == [1, 7] { f64::NAN } else { 0.0 });
    let x = values.upload::<f32>(both_modes()[0], Layout::Strided).unwrap();
    for format in [QuantFormat::Q4_1, QuantFormat::Q8_0, QuantFormat::IQ4_NL, QuantFormat::Int8] {
        let got = x.quantize(format).unwrap().dequantize::<f32>().unwrap().to_vec().unwrap();
        assert!(got[..32] == [0.0; 32] && got[32..].iter().all(|value| value.is_nan()), "{format}: {got:?}");
    }
}

#[test]
fn rows_of_any_width_keep_their_values() {
    on(both_modes(), |device| {
        for (format, width) in [(QuantFormat::F32, 1), (QuantFormat::Bf16, 17), (QuantFormat::Int8, 45)] {
            // Each row's greatest magnitude is 127, so int8 holds it exactly.
            let x = Array::from_fn(&[2, 3, width], |at| 127.0 - (at[2] * (at[1] + 2)) as f64);
            let bytes = x.upload::<f32>(device, Layout::Offset)?.quantize(format)?.to_bytes()?;
            let again = QuantTensor::from_bytes(device, format, &x.shape, &bytes)?;
            expect("the values", &again.dequantize::<f32>()?, &x, Tolerance::Exact)?;
        }
        Ok(())
    });
}

#[test]
fn a_tensor_that_several_cores_rearrange_keeps_its_bytes() -> Result<()> {
    let (format, shape) = (QuantFormat::Q6_K, [41_000, 1024]);
    let mut bytes = vec![0; shape[0] * format.row_bytes(shape[1]).unwrap()];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    assert!(QuantTensor::from_bytes(both_modes()[1], format, shape, &bytes)?.to_bytes()? == bytes);
    Ok(())
}

#[test]
fn quant_embedding_gathers_rows() {
    let formats = QuantFormat::ALL.iter().rev().step_by(4);
    for (run, &format) in Run::all(both_modes(), &[Layout::Strided]).into_iter().zip(formats) {
        on_runs(vec![run], |run| {
            let (table, values) = random(run.device, format, &[5, 256])?;
            let ids = Array::new(&[2, 2], [4.0, 0.0, 4.0, 2.0]);
            let expected = Array::from_fn(&[2, 2, 256], |at| values.at(&[ids.at(&at[..2]) as usize, at[2]]));
            with_float!(run.dtype, T => {
                expect("rows", &table.quant_embedding::<T>(&run.upload::<i32>(&ids)?)?, &expected, Tolerance::Exact)?;
                let past = table.quant_embedding::<T>(&vector::<i32>(run.device, &[-1.0])?)?;
                names(past.to_vec(), "quant_embedding: index -1 is out of range for size 5");
            });
            Ok(())
        });
    }
}

#[test]
fn bad_arguments() {
    let device = both_modes()[0];
    names(ones([2, 48]).quantize(QuantFormat::Q4_0), "whole blocks of 32 for q4_0");
    names(ones([256]).quantize(QuantFormat::Q4_K), "q8_1, iq4_nl, got q4_k");
    refused!(ones([0, 32]).quantize(QuantFormat::Q8_0), Shape, "quantize");
    refused!(ones([]).quantize(QuantFormat::F16), Shape, "quantize");
    names(QuantTensor::from_bytes(device, QuantFormat::Q8_0, [2, 32], &[0; 67]), "2 rows of 34 bytes");
    for format in [QuantFormat::F32, QuantFormat::Q8_0] {
        for shape in [[1 << 40, 1 << 40], [1, usize::MAX - 31]] {
            assert!(QuantTensor::from_bytes(device, format, shape, &[]).is_err());
        }
    }
    let row = ones([32]).quantize(QuantFormat::Q8_0).unwrap();
    refused!(row.quant_embedding::<f32>(&elsewhere::<i32, 1>([1])), Shape, "quant_embedding");
    assert_eq!(" Q4_K".parse::<QuantFormat>().unwrap(), QuantFormat::Q4_K);
    names("q4_k_m".parse::<QuantFormat>(), "one of f32, f16");
}
