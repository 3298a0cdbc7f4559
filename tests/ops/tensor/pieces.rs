//! Tensors with more elements than a kernel indexes: small ones under a lowered limit, and some of 2³¹ + 1.

use std::sync::LazyLock;

use vulkern::Mode;

use crate::common::{options, share, skip};
use crate::harness::*;

/// Pieces end inside a row, between rows, and inside the middle axis.
const SHAPES: [&[usize]; 4] = [&[261], &[3, 87], &[87, 3], &[2, 29, 5]];
const LARGE: usize = (1 << 31) + 1;

fn own_lowered(mode: Mode) -> Device {
    Device::with_options(options(mode).max_kernel_elements(64)).unwrap()
}

fn lowered(mode: Mode) -> &'static Device {
    static DEVICES: LazyLock<[Device; 2]> = LazyLock::new(|| [Mode::Audit, Mode::Fast].map(own_lowered).map(share));
    &DEVICES[usize::from(mode == Mode::Fast)]
}

/// Audit shows that the pieces cover each result once. The plain artifacts are the same for any size.
fn on_shapes(body: impl Fn(&Device, &[usize], &mut fastrand::Rng) -> Result<()>) {
    for (seed, shape) in SHAPES.into_iter().enumerate() {
        println!("{shape:?}");
        on([lowered(Mode::Audit)], |device| body(device, shape, &mut fastrand::Rng::with_seed(seed as u64)));
    }
}

#[test]
fn elementwise_ops_take_pieces() {
    on_shapes(|device, shape, rng| {
        let (a, b, row) = (Array::random(rng, shape), Array::random(rng, shape), Array::random(rng, &shape[1..]));
        let each = |f: fn(f64, f64, f64) -> f64| Array::from_fn(shape, |i| f(a.at(i), b.at(i), row.at(&i[1..])));
        let (x, y) = (a.upload::<f32>(device, Layout::Contiguous)?, b.upload::<f32>(device, Layout::Strided)?);
        let z = row.upload::<f32>(device, Layout::Contiguous)?;
        expect("full", &Tensor::full(device, shape, 7f32)?, &each(|_, _, _| 7.0), Tolerance::Exact)?;
        expect("abs", &y.abs()?, &each(|_, b, _| b.abs()), Tolerance::Exact)?;
        expect("add", &x.add(&y)?.add(&z)?, &each(|a, b, c| a + b + c), Tolerance::Exact)?;
        expect("lerp", &x.lerp(&z, 0.5)?, &each(|a, _, c| (a + c) / 2.0), Tolerance::Exact)?;
        let chosen = x.lt(&y)?.where_cond(&y, &z)?;
        expect("where_cond", &chosen, &each(|a, b, c| if a < b { b } else { c }), Tolerance::Exact)
    });
}

#[test]
fn copies_take_pieces() {
    on_shapes(|device, shape, rng| {
        let a = Array::whole(rng, shape, 256);
        let x = a.upload::<u8>(device, Layout::Strided)?;
        expect("cast", &x.cast::<f16>()?, &a, Tolerance::Exact)?;
        let into = a.map(|_| 0.0).upload::<u8>(device, Layout::ChannelsLast)?;
        into.copy_from(&x)?;
        expect("copy_from", &into, &a, Tolerance::Exact)?;
        let longer = [&[shape[0] + 1], &shape[1..]].concat();
        let expected = Array::from_fn(&longer, |i| a.at(&[&[i[0] % shape[0]], &i[1..]].concat()));
        expect("concat", &Tensor::concat(&[&x, &x.narrow(0, 0, 1)?], 0)?, &expected, Tolerance::Exact)
    });
}

#[test]
fn reductions_take_pieces() {
    on_shapes(|device, shape, rng| {
        let a = Array::random(rng, shape);
        let x = a.upload::<f32>(device, Layout::Contiguous)?;
        expect_values(&x.mean(..)?, &[a.values.iter().sum::<f64>() / a.values.len() as f64])?;
        for axis in 0..shape.len() {
            let line =
                |i: &[usize]| (0..shape[axis]).map(|at| a.at(&[&i[..axis], &[at], &i[axis + 1..]].concat())).collect();
            let kept = [&shape[..axis], &[1], &shape[axis + 1..]].concat();
            let each = |fold: fn(Vec<f64>) -> f64| Array::from_fn(&kept, |i| fold(line(i)));
            let at = axis as isize;
            expect("sum", &x.sum_keepdim(at)?, &each(|line| line.iter().sum()), Tolerance::Exact)?;
            if shape[axis] > 64 {
                refused!(x.argmax(at), Limit, "argmax");
                continue;
            }
            let first_greatest = |line: Vec<f64>| line.iter().position(|x| line.iter().all(|y| y <= x)).unwrap() as f64;
            expect("argmax", &x.argmax_keepdim(at)?, &each(first_greatest), Tolerance::Exact)?;
        }
        Ok(())
    });
}

#[test]
fn a_variance_and_its_gradient_take_pieces() {
    on([lowered(Mode::Fast)], |device| {
        for shape in [[3, 87], [87, 3]] {
            let (a, rows) = (Array::random(&mut fastrand::Rng::with_seed(5), &shape), shape[0] as f64);
            let mean = |of: &Array, j: usize| (0..shape[0]).map(|i| of.at(&[i, j])).sum::<f64>() / rows;
            let deviations = Array::from_fn(&shape, |i| a.at(i) - mean(&a, i[1]));
            let x = a.upload::<f32>(device, Layout::Contiguous)?.requires_grad();
            let (y, squares) = (x.var(0, 0)?, deviations.map(|d| d * d));
            expect("var", &y, &Array::from_fn(&shape[1..], |j| mean(&squares, j[0])), Tolerance::Rounded)?;
            let dx = gradient(&y, &Tensor::ones(device, y.shape())?, &x)?;
            expect("its gradient", &dx, &deviations.map(|d| 2.0 * d / rows), Tolerance::Rounded)?;
        }
        Ok(())
    });
}

#[test]
fn an_embedding_takes_its_table_and_its_ids_in_pieces() {
    on([&own_lowered(Mode::Audit)], |device| {
        let mut rng = fastrand::Rng::with_seed(6);
        for (rows, width, count) in [(50, 12, 23), (3, 20, 9), (60, 5, 2), (4, 64, 3)] {
            let (table, ids) =
                (Array::whole(&mut rng, &[rows, width], 256), Array::whole(&mut rng, &[count], rows as u32));
            let y = table.upload::<u8>(device, Layout::Contiguous)?.embedding(&vector::<i32>(device, &ids.values)?)?;
            let expected = Array::from_fn(&[count, width], |i| table.at(&[ids.values[i[0]] as usize, i[1]]));
            expect("embedding", &y, &expected, Tolerance::Exact)?;
        }
        let y = Tensor::<u8>::ones(device, [50, 12])?.embedding(&vector::<i32>(device, &[49.0, 50.0])?)?;
        assert!(matches!(device.synchronize(), Err(Error::Index { index: 50, size: 50, .. })));
        device.clear_faults()?;
        expect_values(&y, &[[1.0; 12], [0.0; 12]].concat())
    });
}

#[test]
fn other_ops_name_the_limit() -> Result<()> {
    let device = lowered(Mode::Fast);
    let (x, ids) = (Tensor::<f32>::ones(device, [65, 1])?, Tensor::<i32>::zeros(device, [1])?);
    let (wide, repeated) = (x.transpose(0, 1)?, x.narrow(0, 0, 1)?.expand([65, 1])?);
    assert_eq!(
        x.cumsum(0).unwrap_err().to_string(),
        "cumsum: 65 is past the limit of 64 elements that a kernel indexes"
    );
    refused!(repeated.matmul(&wide.narrow(1, 0, 1)?), Limit, "matmul");
    refused!(x.count_equal(1), Limit, "count_equal");
    refused!(x.embedding(&ids), Limit, "embedding");
    refused!(wide.embedding(&ids), Limit, "embedding");
    Ok(())
}

#[test]
fn two_to_the_31_bytes_and_one_are_right() -> Result<()> {
    if is_software() && std::env::var_os("VULKERN_TEST_EXHAUSTIVE").is_none() {
        skip("a software device needs minutes and 13 GiB, so it needs VULKERN_TEST_EXHAUSTIVE");
        return Ok(());
    }
    let device = &Device::with_options(options(Mode::Fast))?;
    // Lavapipe's allocations hold one byte too few, which is still more than a kernel indexes.
    let (len, width) = match device.info().limits.tensor_bytes as usize {
        LARGE.. => (LARGE, 3),
        len if len == LARGE - 1 => (len, 4),
        _ => {
            skip("no allocation of this device holds 2 GiB");
            return Ok(());
        }
    };
    // The period is prime, so an index that wraps at any power of two reads another value.
    let period: Vec<u8> = (0..251).collect();
    let mut data = period.repeat(len.div_ceil(period.len()));
    data.truncate(len);
    data[len - 1] = 255;
    let x = Tensor::from_slice(device, &data, [len])?;

    let last = x.eq(255)?;
    assert_eq!([last.any(..)?.item()?, last.narrow(0, 0, len - 1)?.any(..)?.item()?], [true, false]);
    assert!(last.reshape([width, len / width])?.any(1)?.to_vec()?.into_iter().eq((1..=width).map(|row| row == width)));
    let copy = Tensor::zeros(device, [len])?;
    copy.copy_from(&last.where_cond(254, &x)?)?;
    data[len - 1] = 254;
    assert!(copy.to_vec()? == data);

    let rows = len / width;
    let ids = [rows - 1, 0, rows - 2, rows / 2];
    let picked = copy.reshape([rows, width])?.embedding(&Tensor::from_slice(device, &ids.map(|id| id as i32), [4])?)?;
    assert_eq!(picked.to_vec()?, ids.map(|id| &data[width * id..][..width]).concat());
    refused!(copy.flip(0), Limit, "flip");
    Ok(())
}

#[test]
fn two_to_the_31_halves_and_one_are_past_any_allocation() -> Result<()> {
    let error = Tensor::<f16>::zeros(both_modes()[1], [LARGE]).unwrap_err();
    assert!(matches!(error, Error::Limit { op: "zeros", what: "bytes in a tensor", .. }), "{error}");
    Ok(())
}
