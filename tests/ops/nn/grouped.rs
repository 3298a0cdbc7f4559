//! Products over ragged groups of rows.

use vulkern::Tier;

use crate::harness::*;

/// Both modes, and where they have tensor cores both modes without, which is all that changes the kernel.
fn cores() -> [&'static Device; 4] {
    let baseline = |own: &Device| {
        devices().iter().find(|other| other.mode() == own.mode() && !other.info().has(Tier::CooperativeMatrix)).unwrap()
    };
    let [audit, fast] = both_modes();
    [audit, fast, baseline(audit), baseline(fast)]
}

cases! {
    on cores(), rounded Once;
    linear: |x, weight, bias, ends: i32| x.grouped_linear(&weight, &bias, &ends);
    matmul: |x, matrices, ends: i32| x.grouped_matmul(&matrices, &ends);
}

#[test]
fn many_ragged_groups_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(41);
    for [rows, groups, k, n] in [[700, 150, 8, 136], [0, 2, 8, 8], [5, 0, 8, 8], [5, 2, 0, 8]] {
        let (x, weight) = (Array::random(&mut rng, &[rows, k]), Array::random(&mut rng, &[groups, n, k]));
        let mut ends = Array::from_fn(&[groups], |_| (rng.f64().powi(9) * rows as f64).round());
        ends.values.sort_by(f64::total_cmp);
        let y = Array::from_fn(&[rows, n], |i| match ends.values.iter().position(|&end| end > i[0] as f64) {
            Some(group) => (0..k).map(|j| x.at(&[i[0], j]) * weight.at(&[group, i[1], j])).sum(),
            None => 0.0,
        });
        on(both_modes(), |device| {
            let upload = |array: &Array| array.upload::<f16>(device, Layout::Contiguous);
            let got = upload(&x)?.grouped_matmul(&upload(&weight)?.transpose(1, 2)?, &vector(device, &ends.values)?)?;
            expect("grouped_matmul", &got, &y, Tolerance::Exact)
        });
    }
}

#[test]
fn bad_ends_are_reported_and_give_zeros() {
    on(&crate::common::own_devices(), |device| {
        let (x, weight) = (Tensor::<f16>::ones(device, [5, 8])?, Tensor::ones(device, [2, 8, 8])?);
        for ends in [[2, 6], [-1, 5], [4, 3], [i32::MAX, i32::MIN]] {
            let y = x.grouped_linear(&weight, None, &Tensor::from_slice(device, &ends, [2])?)?;
            refused!(y.to_vec(), Index, "grouped_linear");
            device.clear_faults()?;
            expect_values(&y, &[0.0; 40])?;
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (x, ends) = (ones([5, 4]), Tensor::zeros(both_modes()[0], [2])?);
    refused!(ones([4]).grouped_matmul(&ones([2, 4, 3]), &ends), Shape, "grouped_matmul");
    refused!(x.grouped_matmul(&ones([2, 3, 4]), &ends), Shape, "grouped_matmul");
    refused!(x.grouped_matmul(&ones([3, 4, 3]), &ends), Shape, "grouped_matmul");
    refused!(x.grouped_matmul(&ones([2, 4, 3]), &elsewhere([2])), WrongDevice, "grouped_matmul");
    refused!(x.grouped_linear(&ones([2, 3, 4]), &ones([3]), &ends), Shape, "grouped_linear");
    Ok(())
}
