//! Work that is past a device's limits is split, or refused by name.

use vulkern::{Device, Error, Mode, Result, Tensor};

use crate::common::smallest;
use crate::{fast, open, refused, vector};

#[test]
fn a_grid_past_the_limit_on_groups_is_split() -> Result<()> {
    for mode in [Mode::Fast, Mode::Audit] {
        let device = open(|options| options.mode(mode).max_groups(4))?;
        assert_eq!(Tensor::full(&device, [5000], 7)?.to_vec()?, [7; 5000]);
        let data: Vec<i32> = (0..50_000).collect();
        let (x, before) = (vector(&device, &data)?, device.synchronize().map(|()| device.statistics()));
        assert!(x.add(&x)?.to_vec()?.into_iter().eq((0..100_000).step_by(2)));
        assert!(device.statistics().dispatches > before?.dispatches + 2);
        // A list kernel finds its item from the group's number.
        let parts = x.split([20_000, 1, 29_999], 0)?;
        let graph = device.capture(|| Tensor::concat(&parts, 0))?;
        graph.replay()?;
        assert_eq!(graph.output().to_vec()?, data);
    }
    Ok(())
}

#[test]
fn work_past_the_budget_takes_several_submissions() -> Result<()> {
    let device = open(|options| options.max_work(1 << 21))?;
    let ones = Tensor::<f32>::ones(&device, [256, 256])?;
    let graph = device.capture(|| ones.matmul(&ones))?;
    let replayed = || graph.replay().map(|()| graph.output().clone());
    for product in [&|| ones.matmul(&ones), &replayed as &dyn Fn() -> _] {
        device.synchronize()?;
        let (before, y) = (device.statistics().submissions, product()?);
        device.synchronize()?;
        assert!(device.statistics().submissions >= before + 4);
        assert_eq!(y.to_vec()?, vec![256.0; 256 * 256]);
    }
    Ok(())
}

#[test]
fn the_smallest_device_multiplies() -> Result<()> {
    let ones = Tensor::<f32>::ones(&open(smallest)?, [65, 65])?;
    assert_eq!(ones.matmul(&ones)?.to_vec()?, vec![65.0; 65 * 65]);
    Ok(())
}

#[test]
fn a_tensor_past_a_limit_is_refused_by_name() -> Result<()> {
    let device = open(|options| options.max_tensor_bytes(1024))?;
    refused(Tensor::<f32>::zeros(&device, [257]), &["zeros", "1028", "1024 bytes in a tensor"]);
    refused(Tensor::<u8>::zeros(&device, [usize::MAX, usize::MAX]), &["elements in a tensor"]);
    refused(Tensor::<u8>::zeros(&device, [1; 9]), &["8 axes"]);
    assert_eq!(Tensor::<f32>::ones(&device, [256])?.to_vec()?, [1.0; 256]);
    Ok(())
}

#[test]
fn a_transfer_of_several_pieces_keeps_its_order() -> Result<()> {
    let data: Vec<u32> = (0..5_000_001).collect();
    assert!(vector(fast(), &data)?.narrow(0, 1, 5_000_000)?.to_vec()? == data[1..]);
    Ok(())
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    refused(open(|options| options.max_invocations(64)), &["max_invocations", "at least 128", "64"]);
    refused(open(|options| options.max_groups(0)), &["max_groups"]);
    let missing: Result<Device> = open(|options| options.device("no such device"));
    assert!(matches!(missing, Err(Error::NoDevice { reason, .. }) if reason.contains(&fast().info().name)));
}
