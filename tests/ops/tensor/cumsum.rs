//! Running sums.

use vulkern::DeviceKind;

use crate::common;
use crate::harness::*;

cases! {
    on devices(), rounded Once;
    last_axis: |x| x.cumsum(-1);
    first_axis: |x| x.cumsum(0);
    not_finite: |x| x.cumsum(1);
}

fn running(x: &Array, reverse: bool) -> Array {
    let mut sums = x.clone();
    for row in sums.values.chunks_mut(x.shape[1].max(1)) {
        for i in 1..row.len() {
            let (to, from) = if reverse { (row.len() - 1 - i, row.len() - i) } else { (i, i - 1) };
            row[to] += row[from];
        }
    }
    sums
}

#[test]
fn awkward_rows_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(20);
    for (turn, shape) in ROWS.into_iter().enumerate() {
        let x = Array::random(&mut rng, &shape);
        on_runs(Run::some(devices(), turn), |run| {
            with_float!(run.dtype, T => {
                let input = run.upload::<T>(&x)?.requires_grad();
                let y = input.cumsum(1)?;
                expect("cumsum", &y, &running(&x, false), Tolerance::Exact)?;
                expect("its gradient", &gradient(&y, &run.upload(&x)?, &input)?, &running(&x, true), Tolerance::Exact)?;
            });
            Ok(())
        });
    }
}

#[test]
fn many_columns_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(22);
    for shape in [[4100, 9, 16], [1, 3, 65_541], [16_400, 2, 3]] {
        let x = Array::random(&mut rng, &shape);
        let sum =
            |i: &[usize], steps: std::ops::Range<usize>| steps.map(|j| x.values[x.position(&[i[0], j, i[2]])]).sum();
        let (y, dx) =
            (Array::from_fn(&shape, |i| sum(i, 0..i[1] + 1)), Array::from_fn(&shape, |i| sum(i, i[1]..shape[1])));
        on_runs(Run::all(both_modes(), &[Layout::Contiguous]), |run| {
            with_float!(run.dtype, T => {
                let input = run.upload::<T>(&x)?.requires_grad();
                let got = input.cumsum(1)?;
                assert!(got.is_contiguous());
                expect("cumsum", &got, &y, Tolerance::Exact)?;
                expect("its gradient", &gradient(&got, &run.upload(&x)?, &input)?, &dx, Tolerance::Exact)?;
            });
            Ok(())
        });
    }
}

/// More tiles than one look back covers, and on a GPU enough for the largest tiles.
fn long(device: &Device) -> usize {
    if device.info().kind == DeviceKind::Software { 300_001 } else { 9_000_001 }
}

#[test]
fn long_integer_sums_are_exact() {
    let split = Device::with_options(common::options(vulkern::Mode::Fast).max_groups(4)).unwrap();
    on(devices().iter().chain([&split]), |device| {
        let mut rng = fastrand::Rng::with_seed(21);
        let most = u32::MAX / long(device) as u32;
        let words: Vec<u32> = (0..long(device)).map(|_| rng.u32(most / 2..most)).collect();
        let add = |sum: &mut u32, &word| {
            *sum += word;
            Some(*sum)
        };
        let sums: Vec<u32> = words.iter().scan(0, add).collect();
        assert!(Tensor::from_slice(device, &words, [words.len()])?.cumsum(0)?.to_vec()? == sums);
        // These totals jump all over the range.
        let totals: Vec<i32> = (0..long(device)).map(|_| rng.i32(-1 << 30..1 << 30)).collect();
        let steps: Vec<i32> =
            totals.iter().zip([0].iter().chain(&totals)).map(|(total, before)| total - before).collect();
        assert!(Tensor::from_slice(device, &steps, [steps.len()])?.cumsum(0)?.to_vec()? == totals);
        Ok(())
    });
}

#[test]
fn long_float_sums_have_the_same_bits_on_every_run() {
    on(both_modes(), |device| {
        let mut rng = fastrand::Rng::with_seed(22);
        let values: Vec<f32> = (0..long(device)).map(|_| rng.f32() - 0.5).collect();
        let x = Tensor::from_slice(device, &values, [values.len()])?;
        let (first, graph) = (x.cumsum(0)?.to_vec()?, device.capture(|| x.cumsum(0))?);
        for _ in 0..4 {
            graph.replay()?;
            assert!(graph.output().to_vec()? == first);
        }
        Ok(())
    });
}

#[test]
fn a_bad_axis_is_refused() {
    refused!(ones([2, 3]).cumsum(2), Axis, "cumsum");
    refused!(ones([]).cumsum(1), Axis, "cumsum");
}
