//! Writing by index.

use vulkern::Mode;
use vulkern::ScatterReduction::{self, Max, Mean, Min, Prod, Sum};

use crate::common;
use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    scatter: |x, index: i32, source| x.scatter(1, &index, &source);
    put: |x, index: i32, values| x.index_put(&[index], &values, false);
    put_accumulating: |x, rows: i32, columns: i32, values| x.index_put(&[rows, columns], &values, true);
    sum_with_self: |x, index: i32, source| x.scatter_reduce(1, &index, &source, Sum, true);
    sum_without: |x, index: u32, source| x.scatter_reduce(1, &index, &source, Sum, false);
    prod_with_self: |x, index: i32, source| x.scatter_reduce(1, &index, &source, Prod, true);
    prod_without: |x, index: u8, source| x.scatter_reduce(1, &index, &source, Prod, false);
    mean_with_self: |x, index: i32, source| x.scatter_reduce(1, &index, &source, Mean, true);
    mean_without: |x, index: i32, source| x.scatter_reduce(1, &index, &source, Mean, false);
    max_with_self: |x, index: i32, source| x.scatter_reduce(1, &index, &source, Max, true);
    max_without: |x, index: i32, source| x.scatter_reduce(1, &index, &source, Max, false);
    min_with_self: |x, index: i32, source| x.scatter_reduce(1, &index, &source, Min, true);
    min_without: |x, index: i32, source| x.scatter_reduce(1, &index, &source, Min, false);
}

/// Most of them are 0, and some rows get none.
fn skewed(rng: &mut fastrand::Rng, count: usize, rows: usize) -> Array {
    Array::from_fn(&[count], |_| (rng.f64().powi(12) * rows as f64).floor())
}

#[test]
fn the_last_of_repeated_indices_wins_the_value_and_the_gradient() {
    let mut rng = fastrand::Rng::with_seed(27);
    for (layout, [rows, count]) in Layout::ALL.into_iter().zip([[300, 5001], [7, 0], [1, 130]]) {
        let (x, source) = (Array::random(&mut rng, &[rows]), Array::random(&mut rng, &[count + 2]));
        let (index, dy) = (skewed(&mut rng, count, rows), Array::random(&mut rng, &[rows]));
        let (mut y, mut dx, mut dsource) = (x.clone(), dy.clone(), source.map(|_| 0.0));
        for row in 0..rows {
            if let Some(last) = index.values.iter().rposition(|&at| at == row as f64) {
                (y.values[row], dx.values[row], dsource.values[last]) = (source.values[last], 0.0, dy.values[row]);
            }
        }
        on(both_modes(), |device| {
            let tracked = |array: &Array| array.upload::<f32>(device, layout).map(Tensor::requires_grad);
            let (x, source) = (tracked(&x)?, tracked(&source)?);
            let got = x.scatter(0, &index.upload::<i32>(device, layout)?, &source)?;
            expect("scatter", &got, &y, Tolerance::Exact)?;
            let gradients = got.backward_with(&dy.upload(device, layout)?)?;
            expect("dx", &gradients.get(&x).unwrap(), &dx, Tolerance::Exact)?;
            expect("dsource", &gradients.get(&source).unwrap(), &dsource, Tolerance::Exact)
        });
    }
}

fn merged(members: &[f64], reduction: ScatterReduction, whole: bool) -> f64 {
    let mean = members.iter().sum::<f64>() / members.len() as f64;
    match reduction {
        Sum => members.iter().sum(),
        Prod => members.iter().product(),
        Mean if whole => mean.floor(),
        Mean => mean,
        Max => members.iter().copied().fold(f64::NEG_INFINITY, f64::max),
        _ => members.iter().copied().fold(f64::INFINITY, f64::min),
    }
}

#[test]
fn skewed_reductions_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(28);
    let (rows, count) = (300, 9001);
    for (turn, reduction) in [Sum, Prod, Mean, Max, Min].into_iter().enumerate() {
        let (index, include_self) = (skewed(&mut rng, count, rows), turn % 2 == 0);
        each_type!(T in [f32, i32, u32] => {
            let mut draw = |len| {
                let mut value = || match (reduction, rng.u32(..1000)) {
                    (Prod, 0) => 2,
                    (Prod, _) => 1,
                    _ => rng.i32(-9000..9000) / rng.i32(1..50),
                };
                Array::from_fn(&[len], |_| T::narrow(value().into()).widen())
            };
            let (x, source) = (draw(rows), draw(count));
            let y = Array::from_fn(&[rows], |row| {
                let named = index.values.iter().zip(&source.values).filter(|&(&at, _)| at == row[0] as f64);
                let mut members: Vec<f64> = named.map(|(_, &value)| value).collect();
                members.extend((include_self || members.is_empty()).then(|| x.at(row)));
                merged(&members, reduction, !<T as vulkern::Element>::DTYPE.is_float())
            });
            on([both_modes()[turn % 2]], |device| {
                let (x, source) = (vector::<T>(device, &x.values)?, vector(device, &source.values)?);
                let got = x.scatter_reduce(0, &vector::<i32>(device, &index.values)?, &source, reduction, include_self)?;
                expect(&format!("{reduction:?}"), &got, &y, Tolerance::Rounded)
            });
        });
    }
}

#[test]
fn seventy_thousand_adds_reach_one_slot() {
    on(devices(), |device| {
        let (index, x) = (Tensor::full(device, [70_000], 1)?, Tensor::<f32>::zeros(device, [3])?);
        let y = x.scatter_reduce(0, &index, &Tensor::ones(device, [70_000])?, Sum, true)?;
        expect_values(&y, &[0.0, 70_000.0, 0.0])
    });
}

#[test]
fn halves_are_merged_in_f32() {
    on(both_modes(), |device| {
        each_type!(T in [f16, bf16] => {
            let (index, x) = (Tensor::full(device, [4096], 0)?, Tensor::<T>::zeros(device, [1])?);
            expect_values(&x.index_put(&[index], &Tensor::ones(device, [])?, true)?, &[4096.0])?;
        });
        Ok(())
    });
}

#[test]
fn float_sums_have_the_same_bits_on_every_run() {
    let mut rng = fastrand::Rng::with_seed(29);
    let (index, source) = (skewed(&mut rng, 9001, 300), Array::from_fn(&[9001], |_| rng.f64() - 0.5));
    on([both_modes()[1]], |device| {
        let (index, source) = (vector::<i32>(device, &index.values)?, vector::<f32>(device, &source.values)?);
        let sum = || Tensor::zeros(device, [300])?.scatter_reduce(0, &index, &source, Sum, true);
        let (first, graph) = (sum()?.to_vec()?, device.capture(sum)?);
        for _ in 0..3 {
            graph.replay()?;
            assert_eq!(graph.output().to_vec()?, first);
        }
        Ok(())
    });
}

#[test]
fn extremes_keep_nan_and_infinity() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    on(both_modes(), |device| {
        let (x, index) = (vector::<f32>(device, &[0.0, 0.0, 0.0, nan])?, vector::<i32>(device, &[0., 0., 1., 2., 3.])?);
        let source = vector(device, &[nan, 1.0, -inf, inf, 5.0])?;
        [Max, Min].into_iter().try_for_each(|reduction| {
            expect_values(&x.scatter_reduce(0, &index, &source, reduction, false)?, &[nan, -inf, inf, 5.0])
        })
    });
}

#[test]
fn bytes_wrap_and_flags_join_when_accumulated() {
    on(both_modes(), |device| {
        let index = [Tensor::from_slice(device, &[0, -3, 1], [3])?];
        let bytes = vector::<u8>(device, &[200.0, 1.0, 2.0])?;
        expect_values(&bytes.index_put(&index, &vector(device, &[50.0])?, true)?, &[44.0, 51.0, 2.0])?;
        let (flags, values) = (Tensor::<bool>::zeros(device, [3])?, vector(device, &[1.0, 0.0, 0.0])?);
        expect_values(&flags.index_put(&index, &values, true)?, &[1.0, 0.0, 0.0])?;
        expect_values(&flags.index_put(&index, &values, false)?, &[0.0; 3])
    });
}

#[test]
fn a_bad_index_is_reported_and_corrupts_no_neighbour() {
    let checked = Device::with_options(common::options(Mode::Checked)).unwrap();
    on(crate::common::own_devices().iter().chain([&checked]), |device| {
        let all = Tensor::<f32>::ones(device, [3, 2, 4])?;
        let (x, source) = (all.narrow(0, 1, 1)?.squeeze(0)?, Tensor::full(device, [2, 1], 7.0)?);
        for bad in [4, i32::MAX, -5] {
            let (index, rows) = (Tensor::from_slice(device, &[bad, 2], [2, 1])?, tensor(device, &[0.0, 1.0], [2, 1])?);
            for op in ["scatter", "scatter_reduce", "index_put"] {
                let y = match op {
                    "scatter" => x.scatter(1, &index, &source)?,
                    "scatter_reduce" => x.scatter_reduce(1, &index, &source, Max, true)?,
                    _ => x.index_put(&[&rows, &index], &source, false)?,
                };
                assert_eq!(
                    y.to_vec().unwrap_err().to_string(),
                    format!("{op}: index {bad} is out of range for size 4")
                );
                device.clear_faults()?;
                expect_values(&y, &[1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 7.0, 1.0])?;
                expect_values(&all, &[1.0; 24])?;
            }
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (x, index) = (ones([2, 3]), Tensor::<i32>::zeros(both_modes()[0], [2, 2])?);
    refused!(x.scatter(2, &index, &x), Axis, "scatter");
    refused!(x.scatter(1, &index, &ones([2, 1])), Shape, "scatter");
    refused!(ones([1, 3]).scatter_reduce(1, &index, &x, Sum, true), Shape, "scatter_reduce");
    refused!(x.scatter(1, &index, &elsewhere([2, 2])), WrongDevice, "scatter");
    refused!(x.index_put(&[&index; 0], &x, false), Argument, "index_put");
    refused!(x.index_put(&[&index; 3], &x, false), Shape, "index_put");
    refused!(x.index_put(&[&index], &ones([2]), false), Shape, "index_put");
    Ok(())
}
