//! `i64`, `i8` and `u8` against Rust's own arithmetic in `i128`.

use vulkern::io::Weights;
use vulkern::{Index, Integer, Padding, Rng, ScatterReduction};

use crate::harness::*;

trait Int: Integer + Index + Copy + Into<i128> + Ord {
    const BITS: i128;
    fn wrap(value: i128) -> Self;
}

macro_rules! ints {
    ($($type:ty),*) => {$(
        impl Int for $type {
            const BITS: i128 = <$type>::BITS as i128;
            fn wrap(value: i128) -> Self {
                value as Self
            }
        }
    )*};
}
ints!(i64, i8, u8);

/// Values at the edges of the type and of its words, and random ones of every size.
fn samples<T: Int>(count: usize) -> Vec<T> {
    let half = 1 << (T::BITS - 1);
    let edges = [0, 1, -1, 2, -2, 7, 8, 31, 32, 33, 63, 64, half - 1, -half, 1 << 31, 1 << 32, -1 << 32, (1 << 32) - 1];
    let mut rng = fastrand::Rng::with_seed(1);
    let random = std::iter::repeat_with(|| (rng.i64(..) >> rng.u32(..64)).into());
    edges.into_iter().chain(random).take(count).map(T::wrap).collect()
}

fn upload<T: Element>(device: &Device, values: &[T]) -> Result<Tensor<T>> {
    Tensor::from_slice(device, values, [values.len()])
}

#[track_caller]
fn faults<T: Element>(result: Result<Tensor<T>>, op: &str) {
    let error = result.and_then(|tensor| tensor.to_vec()).err().unwrap_or_else(|| panic!("{op} gave a result"));
    assert!(matches!(error, Error::Argument { op: named, .. } if named == op), "{error}");
}

fn arithmetic<T: Int>(device: &Device) -> Result<()> {
    type Pair<T> = (&'static str, fn(&Tensor<T>, &Tensor<T>) -> Result<Tensor<T>>, fn(i128, i128) -> i128);
    fn floor(a: i128, b: i128) -> i128 {
        a / b - i128::from(a % b != 0 && (a < 0) != (b < 0))
    }
    fn power(a: i128, b: i128) -> i128 {
        let steps = (0..64).rev().map(|bit| if b >> bit & 1 == 1 { a } else { 1 });
        if b < 0 && a.abs() != 1 { 0 } else { steps.fold(1, |y: i128, by| y.wrapping_mul(y).wrapping_mul(by)) }
    }
    let total: [Pair<T>; 14] = [
        ("add", |a, b| a + b, |a, b| a + b),
        ("sub", |a, b| a - b, |a, b| a - b),
        ("mul", |a, b| a * b, |a, b| a * b),
        ("maximum", |a, b| a.maximum(b), Ord::max),
        ("minimum", |a, b| a.minimum(b), Ord::min),
        ("pow", |a, b| a.pow(b), power),
        ("bits", |a, b| a.bitwise_and(b)?.bitwise_xor(a.bitwise_not()?.bitwise_or(b)?), |a, b| a & b ^ (!a | b)),
        ("shift_left", |a, b| a.shift_left(b), |a, b| if (0..T::BITS).contains(&b) { a << b } else { 0 }),
        ("shift_right", |a, b| a.shift_right(b), |a, b| a >> if (0..T::BITS).contains(&b) { b } else { 127 }),
        ("lt", |a, b| a.lt(b)?.cast(), |a, b| (a < b).into()),
        ("ge", |a, b| a.ge(b)?.cast(), |a, b| (a >= b).into()),
        ("where", |a, b| a.ne(b)?.where_cond(a, 5), |a, b| if a != b { a } else { 5 }),
        ("abs and sign", |a, b| a.abs()?.add(b.sign()?), |a, b| a.abs() + b.signum()),
        ("neg and square", |a, b| a.neg()?.add(b.square()?), |a, b| b * b - a),
    ];
    let dividing: [Pair<T>; 4] = [
        ("div", |a, b| a / b, |a, b| a / b),
        ("fmod", |a, b| a.fmod(b), |a, b| a % b),
        ("floor_divide", |a, b| a.floor_divide(b), floor),
        ("remainder", |a, b| a.remainder(b), |a, b| a - b * floor(a, b)),
    ];
    let all = samples::<T>(48);
    let divisors: Vec<T> = all.iter().copied().filter(|&b| ![0, -1].contains(&b.into())).collect();
    for (pairs, right) in [(&total[..], &all), (&dividing, &divisors)] {
        let shape = [all.len(), right.len()];
        let (a, b) = (upload(device, &all)?.unsqueeze(1)?.expand(shape)?, upload(device, right)?);
        for (name, op, reference) in pairs {
            let row = |&a: &T| right.iter().map(move |&b| T::wrap(reference(a.into(), b.into())));
            assert_eq!(op(&a, &b)?.to_vec()?, all.iter().flat_map(row).collect::<Vec<_>>(), "{name} of {}", T::DTYPE);
        }
    }
    faults(upload(device, &all)?.div(0), "div");
    if T::wrap(-1).into() == -1 {
        faults(upload(device, &all)?.div(-1), "div");
    }
    Ok(())
}

#[test]
fn arithmetic_wraps_and_divides_as_in_rust() {
    on([both_modes()[0]], |device| each_of(device, [arithmetic::<i64>, arithmetic::<i8>, arithmetic::<u8>]));
}

fn each_of(device: &Device, checks: [fn(&Device) -> Result<()>; 3]) -> Result<()> {
    checks.into_iter().try_for_each(|check| check(device))
}

#[test]
fn scalars_keep_all_64_bits() {
    on(both_modes(), |device| {
        let x = Tensor::full(device, [2], i64::MAX - 1)?;
        assert_eq!(x.add(1)?.eq(i64::MAX)?.to_vec()?, [true; 2]);
        assert_eq!(x.sub(i64::MAX - 4)?.to_string(), "[3 3]");
        assert_eq!(x.masked_fill(&upload(device, &[true, false])?, i64::MIN + 1)?.to_vec()?, [-i64::MAX, i64::MAX - 1]);
        assert_eq!(Tensor::<i64>::arange(device, -6e9, 7e9, 5e9)?.to_vec()?, [-6e9, -1e9, 4e9].map(|x| x as i64));
        assert_eq!(Tensor::<i8>::arange(device, 100, -101, -200)?.to_vec()?, [100, -100]);
        refused!(x.add(i64::MAX as f64), Argument, "add");
        refused!(x.cast::<i32>()?.add(1i64 << 31), Argument, "add");
        refused!(x.cast::<u8>()?.add(256), Argument, "add");
        Ok(())
    });
}

#[test]
fn casts_are_those_of_rust() {
    on([both_modes()[0]], |device| {
        let ties = [1, 3, 0x101].map(|low| (1 << 62) + (low << 38) + (low >> 8));
        let longs = [&samples::<i64>(200)[..], &ties].concat();
        let floats: Vec<f32> =
            longs.iter().map(|&x| x as f32).chain([f32::NAN, 1e30, -1e30, -0.9, 2.5, -7.9]).collect();
        let bytes = samples::<i8>(20);
        let (words, flags) = ([0, 7, u32::MAX], [true, false]);
        macro_rules! check {
            ($values:ident: $($to:ty),*) => {$(
                let expected: Vec<_> = $values.iter().map(|&x| x as $to).collect();
                assert_eq!(upload(device, &$values)?.cast::<$to>()?.to_vec()?, expected);
            )*};
        }
        check!(longs: f32, i32, u32, i8, u8);
        check!(floats: i64);
        check!(bytes: i64, i32, u32, u8, f32);
        check!(words: i64, i8);
        check!(flags: i64, i8);
        let x = upload(device, &[0, 1 << 32, -3i64])?;
        assert_eq!(x.cast::<bool>()?.to_vec()?, [false, true, true]);
        assert_eq!(x.cast::<bf16>()?.cast::<i64>()?.to_vec()?, [0, 1 << 32, -3]);
        Ok(())
    });
}

fn reductions<T: Int>(device: &Device) -> Result<()> {
    let values = samples::<T>(2 * 70 * 3);
    let x = upload(device, &values)?.reshape([2, 70, 3])?;
    let lines: Vec<Vec<T>> =
        (0..6).map(|at| (0..70).map(|k| values[at / 3 * 210 + k * 3 + at % 3]).collect()).collect();
    let each = |fold: fn(&[T]) -> T| lines.iter().map(|line| fold(line)).collect::<Vec<_>>();
    let (most, least) = (each(|line| *line.iter().max().unwrap()), each(|line| *line.iter().min().unwrap()));
    let first = |wanted: &[T]| -> Vec<i32> {
        lines.iter().zip(wanted).map(|(line, x)| line.iter().position(|own| own == x).unwrap() as i32).collect()
    };
    assert_eq!((x.argmax(1)?.to_vec()?, x.argmin(1)?.to_vec()?), (first(&most), first(&least)));
    assert_eq!((x.max(1)?.to_vec()?, x.min(1)?.to_vec()?), (most, least));
    let odd_product = |line: &[T]| T::wrap(line.iter().fold(1, |y: i128, &x| y.wrapping_mul(x.into() | 1)));
    assert_eq!(x.bitwise_or(1)?.prod(1)?.to_vec()?, each(odd_product));

    let mut order: Vec<i32> = (0..70).collect();
    order.sort_by_key(|&at| std::cmp::Reverse(lines[0][at as usize]));
    let sorted: Vec<T> = order.iter().map(|&at| lines[0][at as usize]).collect();
    let (top, indices) = upload(device, &lines[0])?.top_k(60, 0, true)?;
    assert_eq!((&top.to_vec()?[..], &indices.to_vec()?[..]), (&sorted[..60], &order[..60]));
    let below = |x: &T| sorted.iter().filter(|own| *own < x).count() as i32;
    let rising = upload(device, &lines[0])?.sort(0, false)?.0;
    assert_eq!(rising.searchsorted(&x, false)?.to_vec()?, values.iter().map(below).collect::<Vec<_>>());

    let greatest = if T::wrap(-1).into() < 0 { (1 << (T::BITS - 1)) - 1 } else { 255 };
    let part = T::wrap(greatest / 70);
    let parts = Tensor::full(device, [70], part)?;
    assert_eq!(parts.sum(..)?.item()?.into(), 70 * part.into());
    assert_eq!(parts.cumsum(0)?.to_vec()?, (1..=70).map(|k| T::wrap(k * part.into())).collect::<Vec<_>>());
    let bins = Tensor::<T>::zeros(device, [70])?;
    assert_eq!(bins.bincount(Some(&parts), 2)?.to_vec()?, [70 * part.into(), 0].map(T::wrap));
    let more = parts.add(1)?;
    faults(more.sum(..), "sum");
    faults(more.cumsum(0), "cumsum");
    faults(bins.bincount(Some(&more), 2), "bincount");
    assert_eq!(parts.narrow(0, 0, 0)?.sum(..)?.item()?.into(), 0);
    Ok(())
}

#[test]
fn reductions_and_sorts_are_exact() {
    on([both_modes()[0]], |device| {
        let cancelling = upload(device, &[i64::MAX, i64::MAX, -5, i64::MIN, i64::MIN])?;
        assert_eq!(cancelling.sum(..)?.item()?, -7);
        assert_eq!(cancelling.narrow(0, 1, 3)?.cumsum(0)?.to_vec()?, [i64::MAX, i64::MAX - 5, -6]);
        each_of(device, [reductions::<i64>, reductions::<i8>, reductions::<u8>])
    });
}

#[test]
fn scatters_merge_long_runs() {
    on([both_modes()[0]], |device| {
        let source: Vec<i64> = samples::<i64>(1500).iter().map(|x| x >> 12 | 1).collect();
        let index: Vec<i64> = (0..1500).map(|at| if at % 7 == 0 { 3 } else { at.min(1) }).collect();
        let base = [5, -1 << 40, 9, 1 << 60];
        type Merge = fn(&[i64]) -> i64;
        let merges: [(_, Merge); 5] = [
            (ScatterReduction::Sum, |all| all.iter().sum()),
            (ScatterReduction::Prod, |all| all.iter().fold(1, |y, &x| y.wrapping_mul(x))),
            (ScatterReduction::Mean, |all| all.iter().sum::<i64>().div_euclid(all.len() as i64)),
            (ScatterReduction::Max, |all| *all.iter().max().unwrap()),
            (ScatterReduction::Min, |all| *all.iter().min().unwrap()),
        ];
        for ((reduction, merge), own) in merges.into_iter().flat_map(|merge| [(merge, false), (merge, true)]) {
            let expected = [0, 1, 2, 3].map(|row| {
                let mut all: Vec<_> = (0..1500).filter(|&at| index[at] == row).map(|at| source[at]).collect();
                all.extend((own || all.is_empty()).then_some(base[row as usize]));
                merge(&all)
            });
            let (index, source) = (upload(device, &index)?, upload(device, &source)?);
            let y = upload(device, &base)?.scatter_reduce(0, &index, &source, reduction, own)?;
            assert_eq!(y.to_vec()?, expected, "{reduction:?}");
        }
        let bytes = upload(device, &[-100i8, 3])?;
        assert_eq!(bytes.index_add(0, &upload(device, &[1i8, 1])?, &bytes)?.to_vec()?, [-100, -94]);
        Ok(())
    });
}

/// The thorough tests above run in Audit alone.
#[test]
fn the_unchecked_kernels_agree() {
    on([both_modes()[1]], |device| {
        let bytes = upload(device, &[100i8, -3])?;
        assert_eq!(bytes.mul(&bytes)?.to_vec()?, [16, 9]);
        let longs = upload(device, &[1i64 << 40, -1])?;
        assert_eq!(longs.sum(..)?.item()?, (1 << 40) - 1);
        assert_eq!(longs.index_add(0, &upload(device, &[1, 1])?, &longs)?.to_vec()?, [1 << 40, (1 << 40) - 2]);
        Ok(())
    });
}

#[test]
fn data_moves_whole() {
    on(both_modes(), |device| {
        let [a, b, c, d, e, f] = [1, -2, 3, -4, 5, -6].map(|x: i64| x * 0x1_0000_0003);
        let x = Tensor::from_slice(device, &[a, b, c, d, e, f], [2, 3])?;
        assert_eq!(x.transpose(0, 1)?.to_vec()?, [a, d, b, e, c, f]);
        assert_eq!(Tensor::concat(&[x.flip(1)?, x.narrow(1, 1, 1)?], 1)?.to_vec()?, [c, b, a, b, f, e, d, e]);
        assert_eq!(x.select(0, 1)?.pad([1, 0], Padding::Constant(-1e12))?.to_vec()?, [-1e12 as i64, d, e, f]);
        assert_eq!(x.masked_select(&x.lt(0)?)?.to_vec()?, [b, d, f]);
        let index = upload(device, &[2i64, 0])?;
        assert_eq!(x.index_select(1, &index)?.to_vec()?, [c, a, f, d]);
        assert_eq!(index.one_hot::<i64>(3)?.to_vec()?, [0, 0, 1, 1, 0, 0]);
        assert_eq!(x.gather_2d(&upload(device, &[-1i8])?, &upload(device, &[-2i8])?)?.to_vec()?, [e]);
        x.select(1, 1)?.write(&[7, 8])?;
        x.select(0, 1)?.narrow(0, 2, 1)?.write(&[9])?;
        assert_eq!(x.to_vec()?, [a, 7, c, d, 8, 9]);
        Ok(())
    });
}

#[test]
fn an_index_is_not_cut_to_its_low_word() {
    on(both_modes(), |device| {
        let logits = Tensor::<f32>::zeros(device, [2, 4])?;
        let loss = logits.cross_entropy(&upload(device, &[3i64, -100])?)?.item()?;
        assert!((loss - 4f32.ln()).abs() < 1e-6);
        for bad in [1 << 32, i64::MIN, (1 << 32) - 100] {
            let index = upload(device, &[1, bad])?;
            assert!(matches!(logits.embedding(&index)?.to_vec(), Err(Error::Index { .. })));
            assert!(matches!(logits.cross_entropy(&index)?.item(), Err(Error::Index { .. })));
            assert_eq!(index.validate_indices(2)?.item()?, 1);
        }
        Ok(())
    });
}

#[test]
fn a_capture_gives_the_eager_values() {
    on(both_modes(), |device| {
        let (bytes, longs) = (upload(device, &[-3i8, 4, -128, 127])?, upload(device, &[1i64 << 40, -2, 3, -4])?);
        let graph = device.capture(|| {
            let scaled = bytes.cast::<f32>()?.mul(0.5)?.cast::<i8>()?.cast::<f32>()?.add(1)?;
            Ok((bytes.lt(0)?.where_cond::<i64>(&longs, longs.neg()?)?.add(scaled.cast::<i64>()?)?, scaled))
        })?;
        graph.replay()?;
        assert_eq!(graph.output().1.to_vec()?, [0.0, 3.0, -63.0, 64.0]);
        assert_eq!(graph.output().0.to_vec()?, [1 << 40, 5, -60, 68]);
        Ok(())
    });
}

#[test]
fn random_integers_fill_a_wide_range() {
    let rng = Rng::new(both_modes()[1], 3).unwrap();
    for (low, step) in [(-3, 2i64), (i64::MIN, 5 << 60), (7, 1 << 32)] {
        let high = (i128::from(low) + 3 * i128::from(step)) as i64;
        let mut thirds = [0; 3];
        for value in rng.randint::<i64>([3000], low, high).and_then(|x| x.to_vec()).unwrap() {
            thirds[((i128::from(value) - i128::from(low)).div_euclid(step.into())) as usize] += 1;
        }
        assert!(thirds.iter().all(|count| (880..1120).contains(count)), "{thirds:?}");
    }
}

#[test]
fn files_keep_every_bit() -> Result<()> {
    let device = both_modes()[0];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("integers.safetensors");
    let (longs, bytes) = ([i64::MAX - 1, -5, i64::MIN], [-128i8, 5]);
    let tensors = [("longs".into(), upload(device, &longs)?.into()), ("bytes".into(), upload(device, &bytes)?.into())];
    vulkern::io::save(&path, &tensors.into())?;
    let file = std::fs::read(&path).unwrap();
    let stored = safetensors::SafeTensors::deserialize(&file).unwrap().tensor("longs").unwrap();
    assert_eq!((stored.dtype(), stored.data()), (safetensors::Dtype::I64, bytemuck::cast_slice(&longs)));
    let weights = Weights::open(&path)?;
    assert_eq!(weights.tensor::<i64>(device, "longs")?.to_vec()?, longs);
    assert_eq!(weights.tensor::<i8>(device, "bytes")?.to_vec()?, bytes);
    assert_eq!(weights.tensor::<i64>(device, "bytes")?.to_vec()?, [-128, 5]);
    assert!(weights.tensor::<i32>(device, "longs").is_err());
    Ok(())
}
