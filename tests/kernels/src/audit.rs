//! What only `Audit` catches: the breaches of write contracts, and reads of memory that is not ready.

use vulkern::FaultKind::{LeftUnwritten, OutsideView, Race, SecondWriter, UnwrittenRead};
use vulkern::{Device, Mode, Result, Tensor};

use crate::common::own_device;
use crate::common::{on, options};
use crate::kernels::{Exchange, FillStrided, Rotate, Scatter, ScatterByGroup, Shift, ThroughScratch};
use crate::{all_modes, audited, expect_fault, next_fault, tensor};

fn scatter(places: &[u32], y: &Tensor<f32>) -> Result<()> {
    Scatter { places: &tensor(y.device(), places)?, y, count: places.len(), size: y.numel() }.launch()
}

fn scatter_by_group(places: &[u32], y: &Tensor<f32>) -> Result<()> {
    ScatterByGroup { places: &tensor(y.device(), places)?, y, count: places.len(), size: y.numel() }.launch()
}

fn copy(x: &Tensor<f32>) -> Result<Tensor<f32>> {
    let y = Tensor::empty(x.device(), x.shape())?;
    Shift { x, y: &y, count: x.numel(), read_shift: 0, write_shift: 0 }.launch()?;
    Ok(y)
}

#[test]
fn one_writer_for_each_element_passes_in_every_dispatch() -> Result<()> {
    let y = Tensor::empty(audited(), [6])?;
    scatter(&[0, 1, 2, 3, 4, 5], &y)?;
    scatter(&[5, 4, 3, 2, 1, 0], &y)?;
    assert_eq!(copy(&y)?.to_vec()?, [1.0; 6]);
    Ok(())
}

#[test]
fn two_writers_of_one_element_are_named() -> Result<()> {
    let y = Tensor::empty(audited(), [5])?;
    let (in_one_group, in_two) = ([0, 2, 1, 2, 3, 4], [0, 1, 2, 3, 4, 2]);
    for places in [in_one_group, in_two] {
        scatter(&places, &y)?;
        expect_fault(audited(), SecondWriter, "scatter", "y", 2);
    }
    scatter_by_group(&in_one_group, &y)?;
    audited().synchronize()?;
    scatter_by_group(&in_two, &y)?;
    expect_fault(audited(), SecondWriter, "scatter_by_group", "y", 2);
    Ok(())
}

#[test]
fn an_element_left_unwritten_is_named_even_if_it_was_written_before() -> Result<()> {
    for y in [Tensor::empty(audited(), [6])?, Tensor::zeros(audited(), [6])?] {
        scatter(&[0, 1, 2, 3, 5], &y)?;
        let fault = expect_fault(audited(), LeftUnwritten, "scatter", "y", 4);
        assert_eq!((fault.len, fault.invocation), (6, None));
    }
    Ok(())
}

#[test]
fn a_read_of_unwritten_memory_is_named() -> Result<()> {
    let x = Tensor::empty(audited(), [6])?;
    scatter_by_group(&[0, 1, 2, 4, 5], &x)?;
    audited().synchronize()?;
    let y = copy(&x)?;
    expect_fault(audited(), UnwrittenRead, "shift", "x", 3);
    assert!(y.to_vec()?[3].is_nan());
    Ok(())
}

#[test]
fn views_share_the_record_of_what_is_written() -> Result<()> {
    let x = Tensor::empty(audited(), [8])?;
    x.narrow(0, 0, 3)?.write(&[2.0; 3])?;
    scatter(&[0, 1, 2, 3], &x.narrow(0, 4, 4)?)?;
    assert_eq!(copy(&x.narrow(0, 1, 2)?)?.to_vec()?, [2.0; 2]);
    assert_eq!(copy(&x.narrow(0, 5, 3)?)?.to_vec()?, [1.0; 3]);
    copy(&x.narrow(0, 2, 4)?)?;
    expect_fault(audited(), UnwrittenRead, "shift", "x", 1);
    Ok(())
}

#[test]
fn memory_that_the_pool_reuses_is_unwritten_again() -> Result<()> {
    // A device of its own, so that no other test takes the freed memory.
    let device = &own_device(Mode::Audit);
    let y = &Tensor::zeros(device, [64])?;
    drop(Tensor::<f32>::ones(device, [64])?);
    device.synchronize()?;
    let reserved = device.statistics().reserved_bytes;
    let x = &Tensor::empty(device, [64])?;
    assert_eq!(device.statistics().reserved_bytes, reserved, "the memory is not reused");
    Shift { x, y, count: 1, read_shift: 0, write_shift: 0 }.launch()?;
    expect_fault(device, UnwrittenRead, "shift", "x", 0);
    Ok(())
}

#[test]
fn scratch_is_unwritten_at_each_launch_and_replay() -> Result<()> {
    let device = &own_device(Mode::Audit);
    let (x, y) = (&Tensor::ones(device, [9])?, &Tensor::zeros(device, [9])?);
    let both = || [9, 4].into_iter().try_for_each(|skipped| ThroughScratch { x, y, count: 9, skipped }.launch());
    both()?;
    expect_fault(device, UnwrittenRead, "through_scratch", "spare", 4);
    let graph = device.capture(both)?;
    for _ in 0..2 {
        graph.replay()?;
        expect_fault(device, UnwrittenRead, "through_scratch", "spare", 4);
    }
    Ok(())
}

#[test]
fn a_read_of_what_another_workgroup_writes_is_named_in_either_order() -> Result<()> {
    // With a dispatch for each workgroup, lavapipe runs them in order.
    let split = Device::with_options(options(Mode::Audit).max_groups(1))?;
    on([audited(), &split], |device| {
        let (cell, seen) = (&tensor(device, &[0.0])?, &tensor(device, &[0.0])?);
        for (writer, reader) in [(0, 1), (1, 0)] {
            Exchange { cell, seen, writer, reader }.launch()?;
            expect_fault(device, Race, "exchange", "cell", 0);
        }
        Exchange { cell, seen, writer: 1, reader: 1 }.launch()?;
        assert_eq!(seen.item()?, 7.0);
        Ok(())
    });
    Ok(())
}

#[test]
fn a_race_through_an_alias_is_named() -> Result<()> {
    let (x, y) = (&tensor(audited(), &[1.0, 2.0, 3.0])?, &Tensor::empty(audited(), [3])?);
    Rotate { x, y, count: 3, by: 1 }.launch()?;
    assert_eq!(y.to_vec()?, [4.0, 6.0, 2.0]);
    Rotate { x, y: x, count: 3, by: 1 }.launch()?;
    // Every element is raced for, so any may be reported, under either name.
    let fault = next_fault(audited());
    assert_eq!((fault.kind, fault.kernel), (Race, "rotate"));
    Ok(())
}

#[test]
fn a_write_between_the_elements_of_a_view_is_named() -> Result<()> {
    let whole = Tensor::zeros(audited(), [8])?;
    let y = &whole.slice(0, 1.., 3)?;
    FillStrided { y, count: 3, stride: 3, stray: 0 }.launch()?;
    assert_eq!(whole.to_vec()?, [0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1.0]);
    FillStrided { y, count: 3, stride: 3, stray: 4 }.launch()?;
    expect_fault(audited(), OutsideView, "fill_strided", "y", 4);
    Ok(())
}

#[test]
fn the_other_modes_keep_no_record_of_writers() {
    on(&all_modes()[1..], |device| {
        let y = Tensor::zeros(device, [3])?;
        scatter(&[0, 0, 2], &y)?;
        assert_eq!(y.to_vec()?, [1.0, 0.0, 1.0]);
        Ok(())
    });
}
