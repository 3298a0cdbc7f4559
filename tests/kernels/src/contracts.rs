//! What the host refuses before anything runs.

use vulkern::__private::{Item, SecretRows, launch};
use vulkern::{Error, Result, Tensor, Tier, f16};

use crate::common::on;
use crate::kernels::registry::REVEAL;
use crate::kernels::{Change, ChangeAll, CopyVectors, FillStrided, Number, Reveal, ReverseBlocks, Rotate, Shift};
use crate::{all_modes, audited, tensor};

#[track_caller]
fn expect_refusal(launch: Result<()>, name: &str, why: &str) {
    match launch {
        Err(Error::Contract { kernel, reason, .. }) => assert!(kernel == name && reason.contains(why), "{reason}"),
        other => panic!("expected a broken contract, got {other:?}"),
    }
}

fn copy(x: &Tensor<f32>, y: &Tensor<f32>, count: usize) -> Result<()> {
    Shift { x, y, count, read_shift: 0, write_shift: 0 }.launch()
}

#[test]
fn a_buffer_must_hold_its_extent() {
    on(all_modes(), |device| {
        let (long, short) = (&Tensor::ones(device, [8])?, &Tensor::zeros(device, [4])?);
        expect_refusal(copy(short, long, 5), "shift", "`x` needs 5 elements and has 4");
        expect_refusal(copy(long, short, 5), "shift", "`y` needs 5 elements and has 4");
        expect_refusal(copy(short, &long.narrow(0, 0, 3)?, 4), "shift", "`y` needs 4 elements and has 3");
        expect_refusal(copy(&long.slice(0, .., 2)?, short, 4), "shift", "`x` is not contiguous");
        let strided = |stride| FillStrided { y: short, count: 3, stride, stray: 0 }.launch();
        expect_refusal(strided(2), "fill_strided", "`y` needs 5 elements and has 4");
        expect_refusal(strided(0), "fill_strided", "repeats an element");
        assert_eq!(short.to_vec()?, [0.0; 4]);

        let (x, y) = (&Tensor::zeros(device, [5])?, &Tensor::zeros(device, [6])?);
        let blocks = ReverseBlocks { x, y, blocks: 2, last: 2 };
        expect_refusal(blocks.launch(), "reverse_blocks", "`x` needs 6 elements and has 5");
        Ok(())
    });
}

#[test]
fn a_written_buffer_overlaps_only_what_it_declares() {
    on(all_modes(), |device| {
        let x = &tensor(device, &[1.0, 2.0, 3.0, 4.0])?;
        expect_refusal(copy(x, x, 4), "shift", "overlaps");
        expect_refusal(copy(&x.narrow(0, 0, 2)?, &x.narrow(0, 1, 2)?, 2), "shift", "`x` overlaps `y`");
        copy(&x.narrow(0, 0, 2)?, &x.narrow(0, 2, 2)?, 2)?;
        Rotate { x, y: x, count: 4, by: 0 }.launch()?;
        assert_eq!(x.to_vec()?, [2.0, 4.0, 2.0, 4.0]);

        let twice = ChangeAll { x: &Tensor::<f16>::ones(device, [2])?, count: 2, step: 0, change: Change::Negate };
        expect_refusal(ChangeAll::launch_all("twice", [twice, twice]), "change_all", "`x` overlaps `x`");
        Ok(())
    });
}

#[test]
fn requirements_and_alignment_must_hold() {
    on(all_modes(), |device| {
        let (x, y) = (&Tensor::<u8>::ones(device, [32])?, &Tensor::zeros(device, [32])?);
        expect_refusal(CopyVectors { x, y, count: 24 }.launch(), "copy_vectors", "`count % 16 == 0` does not hold");
        let from = |start| CopyVectors { x: &x.narrow(0, start, 16)?, y, count: 16 }.launch();
        expect_refusal(from(4), "copy_vectors", "`x` starts at element 4, not at a multiple of 16");
        from(16)?;
        assert_eq!(y.to_vec()?, [[1; 16], [0; 16]].concat());
        Ok(())
    });
}

#[test]
fn secrets_and_tensors_do_not_stand_for_each_other() {
    on(all_modes(), |device| {
        let (key, y) = (&SecretRows::import("import", device, &5u32.to_ne_bytes(), 1, 1)?, &tensor(device, &[0u32])?);
        // The launcher's types allow neither of these.
        let untyped = |key, y| launch(&REVEAL, "reveal", None, &[], &[Item::new(&[Some(key), Some(y)], &[])]);
        expect_refusal(untyped(y.binding(), y.binding()), "reveal", "`key` is secret");
        expect_refusal(untyped(key.binding(), key.binding()), "reveal", "`y` is not secret");
        assert_eq!(y.item()?, 0);
        Reveal { key, y }.launch()?;
        assert_eq!(y.item()?, 5);
        Ok(())
    });
}

#[test]
fn arithmetic_in_an_extent_is_checked() -> Result<()> {
    let y = &Tensor::zeros(audited(), [8])?;
    let (divides_by_zero, goes_below_zero) = ([5, 0, 0], [1, 4, 4]);
    for n in [divides_by_zero, goes_below_zero] {
        expect_refusal(Number { y, n, count: 1 }.launch(), "number", "overflows or divides by zero");
    }
    assert!(matches!(Number { y, n: [1 << 32, 1, 1], count: 1 }.launch(), Err(Error::Limit { .. })));
    Ok(())
}

#[test]
fn a_launch_needs_one_device_and_a_tier_that_the_kernel_has() -> Result<()> {
    let [x, y] = [0, 1].map(|at| Tensor::zeros(&all_modes()[at], [4]));
    let (x, y) = (&x?, &y?);
    assert!(matches!(copy(x, y, 4), Err(Error::WrongDevice { argument: "y", .. })));
    let launch = Rotate { x, y: x, count: 4, by: 0 }.launch_on("rotate", Tier::Subgroup);
    assert!(matches!(launch, Err(Error::Unsupported { .. })));
    Ok(())
}
