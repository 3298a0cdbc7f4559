//! Bounds.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    both: |x| x.clamp(-1.0, 1.5);
    lower: |x| x.clamp(0.5, None);
    upper: |x| x.clamp(None, 0.0);
    crossed: |x| x.clamp(1.0, -1.0);
}

#[test]
fn integer_bounds_are_exact() -> Result<()> {
    let x = Tensor::from_slice(both_modes()[0], &[i32::MIN, 0, i32::MAX], [3])?;
    assert_eq!(x.clamp(-16_777_217.0, 16_777_219.0)?.to_vec()?, [-16_777_217, 0, 16_777_219]);
    refused!(x.clamp(0.5, None), Argument, "clamp");
    refused!(x.clamp(None, None), Argument, "clamp");
    Ok(())
}
