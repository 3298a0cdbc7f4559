//! Sorting, and the greatest few.

use crate::harness::*;

cases! {
    on devices(), rounded Once;
    ascending: |x| x.sort(-1, false).map(|(values, _)| values);
    descending: |x| x.sort(0, true).map(|(values, _)| values);
    argsort: |x| x.argsort(1, false);
    special_ascending: |x| x.argsort(0, false);
    special_descending: |x| x.argsort(0, true);
    largest: |x| x.top_k(5, -1, true).map(|(values, _)| values);
    smallest: |x| x.top_k(2, 0, false).map(|(values, _)| values);
    largest_indices: |x| x.top_k(7, -1, true).map(|(_, indices)| indices);
}

/// Values all over `T`'s range, with many ties, and for floats both zeros, infinities and NaNs.
fn mixed<T: Value>(rng: &mut fastrand::Rng, shape: &[usize]) -> Array {
    let special = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
    let top = if T::DTYPE.bytes() == 4 { 33 } else { 12 };
    let value = |_: &[usize]| match rng.u8(..4) {
        0 => special[rng.usize(..special.len())],
        _ => (rng.f64() - 0.5) * 2f64.powi(rng.i32(-4..top)),
    };
    Array::from_fn(shape, value).map(|x| T::narrow(x).widen())
}

/// Checks `top_k`, which is `sort` when `k` is the whole row, against the standard library's stable sort.
fn check<T: Value>(device: &Device, layout: Layout, x: &Array, k: usize, descending: bool) -> Result<()> {
    let [rows, len] = x.shape[..] else { unreachable!() };
    let key = |value: f64| if value.is_nan() { (1, 0.0) } else { (0, value) };
    let order = (0..rows).flat_map(|row| {
        let mut order: Vec<usize> = (0..len).collect();
        order.sort_by(|&a, &b| {
            let ascending = key(x.at(&[row, a])).partial_cmp(&key(x.at(&[row, b]))).unwrap();
            if descending { ascending.reverse() } else { ascending }
        });
        order.into_iter().take(k).map(|index| index as f64)
    });
    let order = Array::new(&[rows, k], order);
    let values = Array::from_fn(&order.shape, |i| x.at(&[i[0], order.at(i) as usize]));

    let (input, what) = (x.upload::<T>(device, layout)?, format!("{k} of {:?}, descending: {descending}", x.shape));
    let got = if k == len { input.sort(1, descending)? } else { input.top_k(k, 1, descending)? };
    expect(&format!("indices of {what}"), &got.1, &order, Tolerance::Exact)?;
    expect(&what, &got.0, &values, Tolerance::Exact)
}

#[test]
fn awkward_rows_match_a_stable_sort() {
    // Rows that share a workgroup, fill one, or take several tiles; then none, one or two rounds of selection.
    let sorts = [[0, 3], [3, 0], [700, 1], [67, 3], [2, 513], [1, 2048], [3, 2049], [1, 20_000]];
    let tops = [[3, 9, 0], [67, 8, 2], [3, 513, 1], [2, 4100, 50], [1, 70_001, 200], [2, 5000, 1500]];
    let problems = sorts.map(|[rows, len]| [rows, len, len]).into_iter().chain(tops);
    let mut rng = fastrand::Rng::with_seed(23);
    for (turn, [rows, len, k]) in problems.enumerate() {
        let x = mixed::<f32>(&mut rng, &[rows, len]);
        on(devices(), |device| check::<f32>(device, Layout::ALL[turn % 3], &x, k, turn % 2 == 0));
    }
}

#[test]
fn every_type_sorts() {
    let mut rng = fastrand::Rng::with_seed(24);
    each_type!(T in [f16, bf16, i32, u32, u8, bool] => {
        for (len, k, descending) in [(100, 100, true), (3000, 3000, false), (3000, 3000, true), (3000, 9, true)] {
            let x = mixed::<T>(&mut rng, &[2, len]);
            on([both_modes()[1]], |device| check::<T>(device, Layout::Contiguous, &x, k, descending));
        }
    });
}

#[test]
fn equal_elements_keep_their_order() {
    let x = Array::from_fn(&[1, 9000], |_| f64::from(u32::MAX));
    on(both_modes(), |device| {
        [9000, 100].into_iter().try_for_each(|k| check::<u32>(device, Layout::Contiguous, &x, k, false))
    });
}

#[test]
fn a_row_larger_than_a_workgroup_is_sorted_whole() {
    let falling: Vec<i32> = (0..=1024).rev().collect();
    on(devices(), |device| {
        assert_eq!(Tensor::from_slice(device, &falling, [1025])?.argsort(0, false)?.to_vec()?, falling);
        Ok(())
    });
}

#[test]
fn bad_arguments_are_refused() {
    refused!(ones([2, 3]).sort(2, false), Axis, "sort");
    refused!(ones([]).argsort(1, false), Axis, "argsort");
    refused!(ones([2, 3]).top_k(4, 1, true), Argument, "top_k");
}
