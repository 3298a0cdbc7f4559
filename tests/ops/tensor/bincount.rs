//! Counting indices.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    weighted: |ids: i32, weights| ids.bincount(Some(&weights), 0);
    counts: |ids: u8| ids.bincount::<i32>(None, 0);
    at_least: |ids: u32| ids.bincount::<i32>(None, 12);
}

#[test]
fn nothing_gives_the_least_length() -> Result<()> {
    expect_values(&Tensor::<i32>::zeros(both_modes()[0], [0])?.bincount::<u32>(None, 2)?, &[0.0; 2])
}

#[test]
fn only_the_static_form_can_be_captured() {
    on(both_modes(), |device| {
        let ids = Tensor::from_slice(device, &[2, 0, 2], [3])?;
        refused!(device.capture(|| ids.bincount::<i32>(None, 0)), Capture, "bincount");
        let graph = device.capture(|| ids.bincount_static::<i32>(None, 4))?;
        ids.write(&[3, 3, 1])?;
        graph.replay()?;
        expect_values(graph.output(), &[0.0, 1.0, 0.0, 2.0])
    });
}

#[test]
fn indices_out_of_range_are_counted_without_an_error() {
    on(both_modes(), |device| {
        let ids = Tensor::from_slice(device, &[0, 4, 5, -1, i32::MIN, i32::MAX], [2, 3])?.transpose(0, 1)?;
        for (size, outside) in [(0, 6), (5, 4), (6, 3), (usize::MAX, 2)] {
            assert_eq!(ids.validate_indices(size)?.item()?, outside, "size {size}");
        }
        let words = Tensor::from_slice(device, &[u32::MAX, 1 << 31], [2])?;
        assert_eq!(words.validate_indices(u32::MAX as usize)?.item()?, 1);
        assert_eq!(words.validate_indices(usize::MAX)?.item()?, 0);
        assert_eq!(Tensor::from_slice(device, &[255u8, 3], [2])?.validate_indices(255)?.item()?, 1);
        Ok(())
    });
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let ids = |values: [i32; 2]| Tensor::from_slice(both_modes()[0], &values, [2]);
    refused!(ids([1, -1])?.bincount::<i32>(None, 0)?.to_vec(), Index, "bincount");
    refused!(ids([1, 2])?.bincount_static::<i32>(None, 2)?.to_vec(), Index, "bincount_static");
    refused!(ids([1, i32::MAX])?.bincount::<i32>(None, 0), Limit, "bincount");
    refused!(ids([1, 2])?.bincount(Some(&ones([3])), 0), Shape, "bincount");
    refused!(ids([1, 2])?.unsqueeze(0)?.bincount::<i32>(None, 0), Shape, "bincount");
    Ok(())
}
