//! What an op of one's own is made of: gradient rules, and the opt-in to the plain artifact.

use vulkern::FaultKind::ReadOutOfBounds;
use vulkern::custom::{launch_all_unchecked, launch_unchecked};
use vulkern::{Error, Mode, Result, Tensor, f16, no_grad};

use crate::common::{on, own_devices, profiled};
use crate::kernels::{Change, ChangeAll, Shift};
use crate::{all_modes, audited, expect_fault, tensor};

fn copy(x: &Tensor<f32>) -> Result<Tensor<f32>> {
    let y = Tensor::empty(x.device(), x.shape())?;
    Shift { x: &x.contiguous()?, y: &y, count: x.numel(), read_shift: 0, write_shift: 0 }.launch()?;
    Ok(y)
}

/// x², with the kernel on both ways.
fn square(x: &Tensor<f32>) -> Result<Tensor<f32>> {
    let saved = x.save();
    let rule = move |dy: Tensor<f32>, _| Ok([Some(copy(&dy)?.mul(saved.get("my square")?)?.mul(2.0)?)]);
    Ok(copy(x)?.square()?.with_backward("my square", [x], rule))
}

#[test]
fn a_rule_takes_part_in_a_replayed_and_profiled_step() {
    on(&own_devices(), |device| {
        let x = tensor(device, &[1.0, -2.0])?.requires_grad();
        let graph = device.capture(|| square(&x)?.mul(3.0)?.sum(..)?.backward())?;
        graph.replay()?;
        assert_eq!(graph.output().get(&x).unwrap().to_vec()?, [6.0, -12.0]);
        x.write(&[4.0, 0.5])?;
        let (_, profile) = profiled(device, || graph.replay())?;
        assert_eq!(graph.output().get(&x).unwrap().to_vec()?, [24.0, 3.0]);
        assert_eq!(profile.spans().iter().filter(|span| span.kernel == "shift").count(), 2);
        assert!(!no_grad(|| square(&x))?.is_tracked());
        Ok(())
    });
}

#[test]
fn a_wrong_shape_or_an_overwritten_input_fails_the_backward_pass() -> Result<()> {
    let x = tensor(audited(), &[1.0, -2.0])?.requires_grad();
    let short = copy(&x)?.with_backward("short", [&x], |dy, _| Ok([Some(dy.narrow(0, 0, 1)?)]));
    let message = short.sum(..)?.backward().unwrap_err().to_string();
    assert_eq!(message, "short: expected `gradient` to have its input's shape [2], got shape [1]");

    let loss = square(&x)?.sum(..)?;
    x.write(&[0.0, 0.0])?;
    assert!(matches!(loss.backward(), Err(Error::Gradient { op: "my square", .. })));
    Ok(())
}

#[test]
fn a_joint_rule_is_told_which_gradients_there_are_and_which_are_needed() -> Result<()> {
    let (a, b) = (tensor(audited(), &[1.0, 2.0])?, tensor(audited(), &[3.0, 4.0])?.requires_grad());
    let [_, second] = Tensor::with_joint_backward([copy(&a)?, copy(&b)?], "pair", [&a, &b], |[da, db], needs| {
        assert_eq!((da.is_some(), needs), (false, [false, true]));
        Ok([None, db])
    });
    assert_eq!(second.square()?.sum(..)?.backward()?.get(&b).unwrap().to_vec()?, [6.0, 8.0]);
    Ok(())
}

#[test]
fn only_an_unchecked_launch_in_fast_mode_runs_the_plain_artifact() {
    on(all_modes(), |device| {
        let (x, y) = (&tensor(device, &[1.0, 2.0, 3.0])?, &tensor(device, &[9.0; 2])?);
        let past_the_extent = Shift { x, y, count: 2, read_shift: 1, write_shift: 0 };
        // SAFETY: the read that passes the extent, to tell the artifacts apart, stays inside the tensor.
        unsafe { launch_unchecked("plain", None, past_the_extent) }?;
        if device.mode() == Mode::Fast {
            assert_eq!(y.to_vec()?, [2.0, 3.0]);
        } else {
            expect_fault(device, ReadOutOfBounds, "shift", "x", 2);
        }
        past_the_extent.launch()?;
        expect_fault(device, ReadOutOfBounds, "shift", "x", 2);

        // SAFETY: the host refuses it.
        let too_long = unsafe { launch_unchecked("plain", None, Shift { count: 3, ..past_the_extent }) };
        assert!(matches!(too_long, Err(Error::Contract { .. })));
        Ok(())
    });
}

#[test]
fn lists_launch_unchecked() {
    on(all_modes(), |device| {
        let halves = [Tensor::<f16>::ones(device, [2])?, Tensor::ones(device, [3])?];
        let items = halves.iter().map(|x| ChangeAll { x, count: x.numel(), step: 0, change: Change::Negate });
        let (x, ys) = (&tensor(device, &[5.0])?, [tensor(device, &[0.0])?, tensor(device, &[0.0])?]);
        let copies = ys.iter().map(|y| Shift { x, y, count: 1, read_shift: 0, write_shift: 0 });
        // SAFETY: both kernels keep their contracts with these arguments.
        unsafe { launch_all_unchecked("negate", items).and(launch_all_unchecked("copy", copies)) }?;
        assert_eq!(Tensor::concat(&halves, 0)?.to_vec()?, [-f16::ONE; 5]);
        assert_eq!([ys[0].item()?, ys[1].item()?], [5.0; 2]);
        Ok(())
    });
}
