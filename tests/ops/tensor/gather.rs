//! Reading by index. `embedding` has the tests of skewed gradients.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    gather: |x, index: i32| x.gather(1, &index);
    select_rows: |x, index: u8| x.index_select(0, &index);
    select_inner: |x, index: u32| x.index_select(1, &index);
    select_one: |x, index: i32| x.index_select(-1, &index);
    nd: |x, index: i32| x.gather_nd(&index, 0);
    nd_batched: |x, index: i32| x.gather_nd(&index, 1);
    two_d: |x, rows: i32, columns: i32| x.gather_2d(&rows, &columns);
}

#[test]
fn any_shape_and_type_matches_a_loop() {
    let mut rng = fastrand::Rng::with_seed(25);
    for turn in 0..24 {
        let shape: Vec<usize> = (0..=turn % 8).map(|_| rng.usize(1..if turn % 8 < 3 { 14 } else { 4 })).collect();
        let (axis, mut sizes) = (rng.usize(..shape.len()), shape.clone());
        sizes.iter_mut().for_each(|size| *size = rng.usize(1..=*size));
        sizes[axis] = rng.usize(..20);
        let (x, index) = (Array::whole(&mut rng, &shape, 200), Array::whole(&mut rng, &sizes, shape[axis] as u32));
        let list = Array::whole(&mut rng, &[sizes[axis]], shape[axis] as u32);
        let moved = |i: &[usize], to: f64| x.at(&[&i[..axis], &[to as usize], &i[axis + 1..]].concat());
        let gathered = Array::from_fn(&sizes, |i| moved(i, index.at(i)));
        let listed = [&shape[..axis], &list.shape, &shape[axis + 1..]].concat();
        let selected = Array::from_fn(&listed, |i| moved(i, list.values[i[axis]]));
        on(both_modes(), |device| {
            let layout = Layout::ALL[turn % 3];
            let (index, list) = (index.upload::<i32>(device, layout)?, list.upload::<i32>(device, layout)?);
            each_type!(T in [u8, bf16, i32] => {
                let x = x.upload::<T>(device, layout)?;
                expect("gather", &x.gather(axis as isize, &index)?, &gathered, Tolerance::Exact)?;
                expect("index_select", &x.index_select(axis as isize, &list)?, &selected, Tolerance::Exact)?;
            });
            Ok(())
        });
    }
}

#[test]
fn each_axis_is_tested_and_a_bad_index_reads_zero() {
    on(&crate::common::own_devices(), |device| {
        let x = Tensor::from_slice(device, &[1, 2, 3, 4, 5, 6], [2, 3])?;
        let ids = |values: &[i32]| Tensor::from_slice(device, values, [values.len()]);
        let bad = |y: Tensor<i32>, message: &str, values: &[f64]| {
            assert_eq!(y.to_vec().unwrap_err().to_string(), message);
            device.clear_faults()?;
            expect_values(&y, values)
        };
        // Column 3 of row 0 lies inside the tensor, but not inside its axis.
        let y = x.gather_2d(&ids(&[0, -1])?, &ids(&[3, -3])?)?;
        bad(y, "gather_2d: index 3 is out of range for size 3", &[0.0, 4.0])?;
        let y = x.gather_2d(&ids(&[-3, 1])?, &ids(&[2])?)?;
        bad(y, "gather_2d: index -3 is out of range for size 2", &[0.0, 6.0])?;
        let y = x.gather_nd(&ids(&[i32::MIN])?, 0)?;
        bad(y, "gather_nd: index -2147483648 is out of range for size 2", &[0.0; 3])?;
        let y = x.gather(1, &ids(&[-1, 0])?.reshape([2, 1])?)?;
        bad(y, "gather: index -1 is out of range for size 3", &[0.0, 4.0])?;
        let y = x.index_select(1, &Tensor::from_slice(device, &[u32::MAX, 1], [2])?)?;
        bad(y, "index_select: index 4294967295 is out of range for size 3", &[0.0, 2.0, 0.0, 5.0])
    });
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (x, index) = (ones([2, 3]), |shape: &[usize]| Tensor::<i32>::zeros(both_modes()[0], shape));
    refused!(x.gather(2, &index(&[2, 3])?), Axis, "gather");
    refused!(x.gather(1, &index(&[3, 3])?), Shape, "gather");
    refused!(x.gather(0, &index(&[2])?), Shape, "gather");
    refused!(x.gather(0, &elsewhere::<i32, 2>([2, 3])), WrongDevice, "gather");
    refused!(x.index_select(0, &index(&[1, 1])?), Shape, "index_select");
    refused!(x.gather_nd(&index(&[4, 3])?, 0), Shape, "gather_nd");
    refused!(x.gather_nd(&index(&[4, 0])?, 0), Shape, "gather_nd");
    refused!(x.gather_nd(&index(&[4, 1])?, 1), Shape, "gather_nd");
    refused!(x.gather_nd(&index(&[])?, 0), Argument, "gather_nd");
    refused!(x.gather_2d(&index(&[2])?, &index(&[3])?), Shape, "gather_2d");
    refused!(ones([2]).gather_2d(&index(&[2])?, &index(&[2])?), Shape, "gather_2d");
    let (tall, wide) = (index(&[1])?.expand([1 << 20, 1])?, index(&[1])?.expand([1 << 20])?);
    refused!(x.gather_2d(&tall, &wide), Limit, "gather_2d");
    Ok(())
}

#[test]
fn arbitrary_shapes_never_panic_or_break_a_contract() -> Result<()> {
    let (mut rng, device) = (fastrand::Rng::with_seed(26), both_modes()[1]);
    let mut accepted = 0;
    for _ in 0..400 {
        let mut shape = || (0..rng.usize(..4)).map(|_| rng.usize(..3)).collect::<Vec<_>>();
        let (x, source) = (Tensor::<f32>::ones(device, shape())?.requires_grad(), Tensor::ones(device, shape())?);
        let (index, mask) = (Tensor::full(device, shape(), 1)?, Tensor::ones(device, shape())?);
        let (axis, size) = (rng.isize(-3..3), rng.usize(..3));
        let results = [
            x.gather(axis, &index),
            x.index_select(axis, &index),
            x.gather_nd(&index, size),
            x.gather_2d(&index, &index),
            x.embedding(&index),
            x.scatter(axis, &index, &source),
            x.scatter_reduce(axis, &index, &source, vulkern::ScatterReduction::Mean, false),
            x.index_put(&vec![&index; size], &source, axis < 0),
            x.masked_select_static(&mask, size).map(|(y, _)| y),
            x.top_k(size, axis, true).map(|(y, _)| y),
            x.cumsum(axis),
            index.bincount_static(Some(&x), size),
        ];
        for result in results {
            match result {
                Ok(y) => {
                    assert_eq!(gradient(&y, &y.detach(), &x)?.shape(), x.shape());
                    accepted += 1;
                }
                Err(Error::Shape { .. } | Error::Axis { .. } | Error::Argument { .. }) => {}
                Err(error) => panic!("{error}"),
            }
        }
        assert!(matches!(device.synchronize(), Ok(()) | Err(Error::Index { .. })));
    }
    assert!(accepted > 400, "only {accepted} calls were valid");
    Ok(())
}
