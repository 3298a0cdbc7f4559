//! Printing, against NumPy's `str`.

use safetensors::Dtype;

use crate::harness::*;

#[test]
fn tensors_print_as_in_numpy() -> Result<()> {
    let (arrays, device) = (read_fixture("display", ""), both_modes()[0]);
    let mut wrong = String::new();
    for (name, (dtype, x)) in arrays.iter().filter(|(name, _)| !name.ends_with("/text")) {
        let got = match dtype {
            Dtype::F32 => x.upload::<f32>(device, Layout::Strided)?.to_string(),
            Dtype::F16 => x.upload::<f16>(device, Layout::Contiguous)?.to_string(),
            Dtype::I32 => x.upload::<i32>(device, Layout::Contiguous)?.to_string(),
            Dtype::U8 => x.upload::<u8>(device, Layout::Contiguous)?.to_string(),
            _ => x.upload::<bool>(device, Layout::Contiguous)?.to_string(),
        };
        let expected: String =
            arrays[&format!("{name}/text")].1.values.iter().map(|&byte| byte as u8 as char).collect();
        if got != expected {
            wrong += &format!("{name}: got\n{got}\nexpected\n{expected}\n");
        }
    }
    assert!(!arrays.is_empty() && wrong.is_empty(), "{wrong}");
    Ok(())
}

#[test]
fn a_precision_bounds_the_digits() -> Result<()> {
    assert_eq!(format!("{:.2}", vector::<f32>(both_modes()[0], &[1.23456, 0.5])?), "[1.23 0.5 ]");
    Ok(())
}
