//! What every checked artifact catches: accesses out of bounds, and misaligned ones.

use vulkern::FaultKind::{Misaligned, ReadOutOfBounds, WriteOutOfBounds};
use vulkern::{Error, Tensor};

use crate::common::on;
use crate::kernels::{CopyQuad, Shift};
use crate::{all_modes, expect_fault, tensor};

const DATA: [f32; 8] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];

#[test]
fn accesses_in_bounds_pass() {
    on(all_modes(), |device| {
        let (x, y) = (&tensor(device, &DATA)?, &tensor(device, &[9.0; 8])?);
        Shift { x, y, count: 6, read_shift: 0, write_shift: 0 }.launch()?;
        assert_eq!(y.to_vec()?, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 9.0, 9.0]);
        CopyQuad { x, y, from: 0, to: 4 }.launch()?;
        assert_eq!(y.to_vec()?, [1.0, 2.0, 3.0, 4.0, 1.0, 2.0, 3.0, 4.0]);
        Ok(())
    });
}

#[test]
fn a_read_out_of_bounds_is_named_and_gives_zero() {
    on(all_modes(), |device| {
        // The tensor goes on, but the contract ends at 6.
        let (x, y) = (&tensor(device, &DATA)?, &tensor(device, &[9.0; 6])?);
        Shift { x, y, count: 6, read_shift: 1, write_shift: 0 }.launch_as("my op")?;
        let fault = expect_fault(device, ReadOutOfBounds, "shift", "x", 6);
        assert_eq!(
            fault.to_string(),
            "my op: kernel `shift` read out of bounds: buffer `x`, index 6, length 6, workgroup 1, lane 1"
        );
        assert_eq!(y.to_vec()?, [2.0, 3.0, 4.0, 5.0, 6.0, 0.0]);
        Ok(())
    });
}

#[test]
fn a_write_out_of_bounds_is_named_and_dropped() {
    on(all_modes(), |device| {
        let (x, whole) = (&tensor(device, &DATA)?, tensor(device, &[9.0; 8])?);
        Shift { x, y: &whole.narrow(0, 1, 6)?, count: 6, read_shift: 0, write_shift: 1 }.launch()?;
        let fault = expect_fault(device, WriteOutOfBounds, "shift", "y", 6);
        assert_eq!((fault.len, fault.invocation), (6, Some((1, 1))));
        assert_eq!(whole.to_vec()?, [9.0, 9.0, 1.0, 2.0, 3.0, 4.0, 5.0, 9.0]);
        Ok(())
    });
}

#[test]
fn an_index_that_wraps_below_zero_is_out_of_bounds() {
    on(all_modes(), |device| {
        let (x, whole) = (&tensor(device, &DATA)?, tensor(device, &[9.0; 4])?);
        let minus_one = u32::MAX as usize;
        Shift { x, y: &whole.narrow(0, 1, 2)?, count: 2, read_shift: 0, write_shift: minus_one }.launch()?;
        expect_fault(device, WriteOutOfBounds, "shift", "y", minus_one);
        assert_eq!(whole.to_vec()?, [9.0, 2.0, 9.0, 9.0]);
        Ok(())
    });
}

#[test]
fn a_misaligned_access_is_named_and_not_made() {
    on(all_modes(), |device| {
        let x = &tensor(device, &DATA)?;
        for (x, from) in [(x, 2), (&x.narrow(0, 1, 4)?, 0)] {
            let y = &tensor(device, &[9.0; 4])?;
            CopyQuad { x, y, from, to: 0 }.launch()?;
            expect_fault(device, Misaligned, "copy_quad", "x", from);
            assert_eq!(y.to_vec()?, [0.0; 4]);
        }
        let y = &tensor(device, &[9.0; 8])?;
        CopyQuad { x, y, from: 0, to: 3 }.launch()?;
        expect_fault(device, Misaligned, "copy_quad", "y", 3);
        assert_eq!(y.to_vec()?, [9.0; 8]);
        Ok(())
    });
}

#[test]
fn a_fault_comes_with_the_kernels_output_and_not_with_its_input() {
    on(all_modes(), |device| {
        let (x, y) = (&tensor(device, &DATA)?, &Tensor::zeros(device, [8])?);
        Shift { x, y, count: 8, read_shift: 1, write_shift: 0 }.launch()?;
        assert!(matches!(y.to_vec(), Err(Error::Fault(fault)) if fault.kernel == "shift"));
        assert_eq!(x.to_vec()?, DATA);
        Ok(())
    });
}

#[test]
fn each_replay_of_a_broken_kernel_faults() {
    on(all_modes(), |device| {
        let (x, y) = (&tensor(device, &DATA)?, &Tensor::zeros(device, [8])?);
        let graph = device.capture(|| Shift { x, y, count: 8, read_shift: 1, write_shift: 0 }.launch())?;
        for _ in 0..2 {
            graph.replay()?;
            expect_fault(device, ReadOutOfBounds, "shift", "x", 8);
        }
        Ok(())
    });
}
