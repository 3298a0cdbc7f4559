//! Evenly spaced values.

use crate::harness::*;

creation_cases! {
    arange: |device| Tensor::<T>::arange(device, -2, 7.3, 0.3);
    arange_down: |device| Tensor::<T>::arange(device, 5, -3, -0.5);
    linspace: |device| Tensor::<T>::linspace(device, -1.5, 7, 37);
}

#[test]
fn integers_are_exact() {
    on(both_modes(), |device| {
        let expected: Vec<i32> = (i32::MIN..i32::MAX).step_by(1_000_003).collect();
        assert_eq!(Tensor::<i32>::arange(device, i32::MIN, i32::MAX, 1_000_003)?.to_vec()?, expected);
        assert_eq!(Tensor::<u32>::arange(device, u32::MAX, -1, -2_147_483_647)?.to_vec()?, [u32::MAX, 1 << 31, 1]);
        assert_eq!(Tensor::<i32>::arange(device, 3, 3, 1)?.shape(), [0]);
        Ok(())
    });
}

#[test]
fn linspace_has_exact_ends() -> Result<()> {
    for steps in [0, 1, 2, 3, 4099] {
        let values = Tensor::<f32>::linspace(both_modes()[0], 0.1, -7.3, steps)?.to_vec()?;
        assert_eq!(values.len(), steps);
        assert!(steps < 1 || values[0] == 0.1);
        assert!(steps < 2 || values[steps - 1] == -7.3);
    }
    Ok(())
}

#[test]
fn bad_ranges_are_refused() {
    let device = both_modes()[0];
    for [start, end, step] in
        [[0.0, 1.0, 0.0], [0.0, 1.0, -1.0], [0.5, 3.0, 1.0], [0.0, 3.0, 0.5], [0.0, 3e9, 1.2e9], [0.0, f64::NAN, 1.0]]
    {
        refused!(Tensor::<i32>::arange(device, start, end, step), Argument, "arange");
    }
    refused!(Tensor::<f32>::arange(device, 0, 1, 1e-30), Limit, "arange");
    refused!(Tensor::<f32>::linspace(device, 0, f64::INFINITY, 3), Argument, "linspace");
}
