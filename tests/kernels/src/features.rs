//! The parts of the schema format that the built-in kernels use little or not at all.

use std::fmt::Debug;

use vulkern::FaultKind::{ReadOutOfBounds, WriteOutOfBounds};
use vulkern::{Device, Element, Result, Tensor, f16};

use crate::common::on;
use crate::kernels::{Change, ChangeAll, CopyTiles, CopyVectors, Number, ReverseBlocks, Tally, ThroughScratch};
use crate::{all_modes, audited, expect_fault, tensor};

#[test]
fn scratch_is_supplied_by_the_launch() {
    on(all_modes(), |device| {
        let data: Vec<f32> = (0..301u16).map(f32::from).collect();
        let (x, y) = (&tensor(device, &data)?, &Tensor::zeros(device, [301])?);
        let launch = || ThroughScratch { x, y, count: 301, skipped: 301 }.launch();
        launch()?;
        assert_eq!(y.to_vec()?, data);
        let graph = device.capture(launch)?;
        x.write(&[5.0; 301])?;
        graph.replay()?;
        assert_eq!(y.to_vec()?, [5.0; 301]);
        Ok(())
    });
}

#[test]
fn blocks_are_elements_with_bounds_of_their_own() {
    on(all_modes(), |device| {
        let (x, y) = (&tensor(device, &[1, 2, 3, 4, 5, 6])?, &Tensor::zeros(device, [6])?);
        ReverseBlocks { x, y, blocks: 2, last: 2 }.launch()?;
        assert_eq!(y.to_vec()?, [3, 2, 1, 6, 5, 4]);
        // The first block's fourth byte is inside the buffer, and still refused.
        ReverseBlocks { x, y, blocks: 2, last: 3 }.launch()?;
        expect_fault(device, ReadOutOfBounds, "reverse_blocks", "x", u32::MAX as usize);
        assert_eq!(y.to_vec()?, [0, 3, 2, 0, 6, 5]);
        Ok(())
    });
}

#[test]
fn tiles_are_clamped_to_their_matrix_and_checked_against_their_buffer() {
    if !audited().info().has(vulkern::Tier::CooperativeMatrix2) {
        return crate::common::skip("the device lacks the tier cooperative_matrix2");
    }
    on(all_modes(), |device| {
        let data: Vec<f32> = (0..40 * 32u16).map(f32::from).collect();
        let (x, y) = (&tensor(device, &data)?, &Tensor::zeros(device, [data.len()])?);
        CopyTiles { x, y, rows: 40, seen_rows: 40 }.launch()?;
        assert_eq!(y.to_vec()?, data);
        CopyTiles { x, y, rows: 40, seen_rows: 41 }.launch()?;
        assert_eq!(crate::next_fault(device).kind, ReadOutOfBounds);
        Ok(())
    });
}

#[test]
fn workgroups_share_elements_through_atomics() {
    on(all_modes(), |device| {
        let x = &tensor(device, &[-2, 0, 1, 3, 1].repeat(100))?;
        let (counts, summary) = (&tensor(device, &[0, 0, 0, 10])?, &tensor(device, &[9, -9, 0x10, 0x1f])?);
        Tally { x, counts, summary, count: 500, bins: 4 }.launch()?;
        assert_eq!(counts.to_vec()?, [100, 200, 100, 110]);
        assert_eq!(summary.to_vec()?, [-2, 3, 0x1e, 0x10]);
        Tally { x, counts, summary, count: 500, bins: 3 }.launch()?;
        expect_fault(device, WriteOutOfBounds, "tally", "counts", 3);
        assert_eq!(counts.to_vec()?, [200, 400, 200, 110]);
        Ok(())
    });
}

#[test]
fn sixteen_bytes_move_at_once_for_each_width() {
    fn copies<T: Element + PartialEq + Debug>(device: &Device, from: fn(u8) -> T) -> Result<()> {
        let data: Vec<T> = (0..=250).cycle().take(16 * 131).map(from).collect();
        let (x, y) = (&tensor(device, &data)?, &Tensor::zeros(device, [data.len()])?);
        CopyVectors { x, y, count: data.len() }.launch()?;
        assert_eq!(y.to_vec()?, data);
        Ok(())
    }
    on(all_modes(), |device| {
        copies(device, u8::from)?;
        copies(device, f16::from)?;
        copies(device, i32::from)
    });
}

#[test]
fn each_item_of_a_list_has_its_own_arguments() {
    on(all_modes(), |device| {
        let plan =
            [(130, -3, Change::AddStep), (0, 0, Change::Negate), (5, 0, Change::Negate), (2, 4, Change::AddStep)];
        let tensors: Vec<_> = plan.iter().map(|item| Tensor::ones(device, [item.0])).collect::<Result<_>>()?;
        let items = tensors.iter().zip(plan).map(|(x, (count, step, change))| ChangeAll { x, count, step, change });
        ChangeAll::launch_all("change", items)?;
        for (x, expected) in tensors.iter().zip([-2.0, 0.0, -1.0, 5.0]) {
            assert_eq!(x.to_vec()?, vec![f16::from_f32(expected); x.numel()]);
        }
        Ok(())
    });
}

#[test]
fn expressions_mean_what_they_do_in_c() -> Result<()> {
    // Audit passes only if the extent is exactly `count`.
    for (n, count) in [([5, 2, 0], 7), ([5, 2, 1], 4), ([1, 2, 0], 3), ([5, 9, 0], 5)] {
        let y = &Tensor::zeros(audited(), [count])?;
        Number { y, n, count }.launch()?;
        assert_eq!(y.to_vec()?, (n[0] as u32..).take(count).collect::<Vec<_>>());
    }
    Ok(())
}
