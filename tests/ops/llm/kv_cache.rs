//! The cache and `decode_attention`, against a plain loop.

use vulkern::{KvCache, QuantFormat};

use super::{names, one_or_all};
use crate::harness::*;

const GROUPS: usize = 2;

/// Keys or values as a cache in `format` holds them. `quantize` has tests of its own.
fn held(x: &Array, format: QuantFormat) -> Result<Array> {
    Array::read(&x.upload::<f32>(both_modes()[1], Layout::Contiguous)?.quantize(format)?.dequantize::<f32>()?)
}

/// Each sequence's queries are its last tokens.
fn attend(q: &Array, k: &Array, v: &Array, lengths: &[usize]) -> Array {
    let &[batch, heads, tokens, size] = &q.shape[..] else { unreachable!() };
    let rows = (0..batch * heads * tokens).flat_map(|row| {
        let (sequence, group, token) = (row / tokens / heads, row / tokens % heads / (heads / GROUPS), row % tokens);
        let start = |key| k.position(&[sequence, group, key, 0]);
        let score = |key| (0..size).map(|i| q.values[row * size + i] * k.values[start(key) + i]).sum::<f64>();
        let seen = 0..(lengths[sequence] + token + 1).saturating_sub(tokens);
        let weights: Vec<f64> = seen.map(|key| (score(key) / (size as f64).sqrt()).exp()).collect();
        let total: f64 = weights.iter().sum();
        let mixed = |i| weights.iter().enumerate().map(|(key, weight)| weight / total * v.values[start(key) + i]).sum();
        (0..size).map(mixed).collect::<Vec<f64>>()
    });
    Array::new(&q.shape, rows)
}

fn check<T: Value + Float>(
    run: Run,
    format: QuantFormat,
    [heads, capacity, size]: [usize; 3],
    lengths: &[usize],
    tokens: &[usize],
) -> Result<()> {
    let (rng, batch) = (&mut fastrand::Rng::with_seed(5), lengths.len());
    let shape = [batch, GROUPS, *lengths.iter().max().unwrap(), size];
    let (k, v) = (Array::random(rng, &shape), Array::random(rng, &shape));
    let (cache, keys, values) = (
        KvCache::new(run.device, format, [batch, GROUPS, capacity, size])?,
        run.upload::<T>(&k)?,
        run.upload::<T>(&v)?,
    );
    for (sequence, &length) in lengths.iter().enumerate() {
        for (start, len) in [(0, length / 2), (length / 2, length - length / 2)] {
            let part = |x: &Tensor<T>| x.narrow(0, sequence, 1)?.narrow(2, start, len);
            cache.sequence(sequence)?.append(&part(&keys)?, &part(&values)?)?;
        }
    }
    assert_eq!(cache.lengths().to_vec()?, lengths.iter().map(|&length| length as u32).collect::<Vec<_>>());
    let (k, v) = (held(&k, format)?, held(&v, format)?);
    for &tokens in tokens {
        let q = Array::random(rng, &[batch, heads, tokens, size]);
        let y = run.upload::<T>(&q)?.decode_attention(&cache, None)?;
        // Flash attention takes the keys, the values and the weights rounded to `T`.
        let tolerance = if tokens > 8 { Tolerance::Through(2.0 * T::ROUNDING.0) } else { Tolerance::Rounded };
        expect(&format!("{tokens} tokens on {format}"), &y, &attend(&q, &k, &v, lengths), tolerance)?;
    }
    Ok(())
}

#[test]
fn every_writable_format() {
    for (turn, &format) in QuantFormat::ALL.iter().filter(|format| format.is_writable()).enumerate() {
        let runs = one_or_all(turn).into_iter().skip(if is_software() { 0 } else { turn % 7 }).step_by(7);
        on_runs(runs.collect(), |run| {
            with_float!(run.dtype, T => check::<T>(run, format, [4, 40, 64], &[37, 0, 11], &[1, 3, 12])?);
            Ok(())
        });
    }
}

#[test]
fn a_long_cache_is_split_in_every_type_on_every_tier() {
    on_runs(Run::all(devices(), &[Layout::Contiguous]), |run| {
        let lengths = if is_software() { [70, 2] } else { [1300, 2] };
        with_float!(run.dtype, T => check::<T>(run, QuantFormat::F16, [2, 1300, 16], &lengths, &[1])?);
        Ok(())
    });
}

#[test]
fn awkward_heads_and_views() {
    for (turn, (heads, size, batch)) in
        [(6, 5, 2), (2, 72, 1), (2, 512, 1), (8, 16, 300), (6, 16, 300)].into_iter().enumerate()
    {
        let runs = Run::some(devices(), turn);
        on_runs(runs.iter().copied().skip(turn % 3.min(runs.len())).step_by(5).collect(), |run| {
            let (lengths, tokens): (_, &[_]) =
                if batch > 2 { (vec![3; batch], &[1]) } else { (vec![19; batch], &[2, 9]) };
            let tokens = if is_software() && size > 16 { &tokens[..1] } else { tokens };
            with_float!(run.dtype, T => check::<T>(run, QuantFormat::Bf16, [heads, 19, size], &lengths, tokens)?);
            Ok(())
        });
    }
}

#[test]
fn what_lies_past_the_length_is_never_seen() {
    on(both_modes(), |device| {
        let cache = KvCache::new(device, QuantFormat::F16, [1, 1, 64, 16])?;
        let x = Array::from_fn(&[1, 1, 64, 16], |at| if at[2] == 0 { 5.0 } else { f64::NAN })
            .upload::<f16>(device, Layout::Contiguous)?;
        cache.append(&x, &x)?;
        cache.lengths().write(&[1])?;
        for tokens in [1, 9] {
            let y = Tensor::<f16>::ones(device, [1, 1, tokens, 16])?.decode_attention(&cache, 0.5)?;
            expect_values(&y, &[vec![0.0; 16 * (tokens - 1)], vec![5.0; 16]].concat())?;
        }
        Ok(())
    });
}

#[test]
fn a_replay_appends_until_the_cache_is_full() {
    on(both_modes(), |device| {
        let (cache, value) =
            (KvCache::new(device, QuantFormat::F16, [1, 1, 3, 16])?, Tensor::<f32>::zeros(device, [1, 1, 1, 16])?);
        let zeros = Tensor::<f32>::zeros(device, [1, 1, 1, 16])?;
        let step =
            device.capture(|| cache.append(&zeros, &value).and_then(|()| zeros.decode_attention(&cache, None)))?;
        for (next, mean) in [(2.0, 2.0), (4.0, 3.0), (9.0, 5.0)] {
            value.write(&[next; 16])?;
            step.replay()?;
            expect_values(step.output(), &[mean; 16])?;
        }
        names(step.replay().and_then(|()| device.synchronize()), "append: index 3 is out of range for size 3");
        expect_values(step.output(), &[5.0; 16])
    });
}

#[test]
fn bad_arguments() {
    let new = |format, shape| KvCache::new(both_modes()[0], format, shape);
    refused!(new(QuantFormat::Q4_K, [1, 1, 4, 256]), Argument, "KvCache");
    refused!(new(QuantFormat::Q8_0, [1, 1, 4, 48]), Shape, "KvCache");
    refused!(new(QuantFormat::F16, [1, 1, 0, 16]), Shape, "KvCache");
    refused!(new(QuantFormat::F16, [1, 1, 4, 528]), Limit, "KvCache");
    let cache = new(QuantFormat::F16, [1, 2, 4, 16]).unwrap();
    refused!(cache.append(&ones([1, 2, 5, 16]), &ones([1, 2, 5, 16])), Shape, "append");
    refused!(cache.append(&ones([1, 2, 1, 16]), &ones([1, 2, 2, 16])), Shape, "append");
    refused!(cache.append(&ones([1, 2, 1, 16]).requires_grad(), &ones([1, 2, 1, 16])), Gradient, "append");
    refused!(cache.sequence(1), Argument, "sequence");
    refused!(ones([1, 3, 1, 16]).decode_attention(&cache, None), Shape, "decode_attention");
    refused!(elsewhere::<f32, 4>([1, 2, 1, 16]).decode_attention(&cache, None), WrongDevice, "decode_attention");
    assert_eq!(ones([1, 2, 0, 16]).decode_attention(&cache, None).unwrap().shape(), [1, 2, 0, 16]);
}
