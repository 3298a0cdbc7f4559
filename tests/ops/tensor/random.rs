//! Random numbers, against a plain Philox4x32-10.

use std::f64::consts::TAU;

use vulkern::Rng;

use crate::common;
use crate::harness::*;

const SEED: u64 = 0x0123_4567_89ab_cdef;

fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (a, b) = (u64::from(counter[0]) * 0xd251_1f53, u64::from(counter[2]) * 0xcd9e_8d57);
        counter = [(b >> 32) as u32 ^ counter[1] ^ key[0], b as u32, (a >> 32) as u32 ^ counter[3] ^ key[1], a as u32];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

/// Element `i` of a draw, in [0, 1): the top 24 bits of its word.
fn unit(draw: u32, i: usize) -> f64 {
    f64::from(philox([i as u32 / 4, 0, draw, 0], [SEED as u32, (SEED >> 32) as u32])[i % 4] >> 8) / 16_777_216.0
}

#[test]
fn the_reference_matches_the_known_answers() {
    let Some(path) = common::outside_data("philox/philox4x32-10.kat") else { return };
    let text = std::fs::read_to_string(path).unwrap();
    let vectors: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("philox4x32 10")).collect();
    assert!(!vectors.is_empty());
    for line in vectors {
        let words: Vec<_> = line.split_whitespace().map(|word| u32::from_str_radix(word, 16).unwrap()).collect();
        assert_eq!(philox(words[..4].try_into().unwrap(), [words[4], words[5]]), words[6..]);
    }
}

#[test]
fn uniform_draws_are_philox_words() {
    on(both_modes(), |device| {
        let rng = Rng::new(device, SEED)?;
        for (draw, count) in (0..).zip([4099, 1, 0, 8]) {
            let expected = Array::from_fn(&[count], |i| unit(draw, i[0]));
            // Clones share the counter.
            expect("uniform", &rng.clone().uniform::<f32>([count], 0.0, 1.0)?, &expected, Tolerance::Exact)?;
        }
        Ok(())
    });
}

#[test]
fn integers_are_philox_words_scaled_to_their_range() {
    let word = |draw, half, i: usize| philox([i as u32 / 4, half, draw, 0], [SEED as u32, (SEED >> 32) as u32])[i % 4];
    on(both_modes(), |device| {
        let rng = Rng::new(device, SEED)?;
        for (draw, (low, high)) in (0..).zip([(-1 << 31, 1 << 31), (-7, 2_000_000_000), (5, 6)]) {
            let fraction = |i| i128::from(word(draw, 0, i)) << 32 | i128::from(word(draw, 1, i));
            let expected = Array::from_fn(&[1001], |i| (low + ((fraction(i[0]) * (high - low)) >> 64)) as f64);
            expect("randint", &rng.randint::<i32>([1001], low as i64, high as i64)?, &expected, Tolerance::Exact)?;
        }
        Ok(())
    });
}

#[test]
fn uniform_never_rounds_up_to_its_end() {
    on(both_modes(), |device| {
        each_type!(T in [f32, f16, bf16] => {
            let values = Array::from_fn(&[20_001], |i| 1.0 + unit(0, i[0]));
            let expected = values.map(|x| if T::narrow(x).widen() < 2.0 { x } else { 1.0 });
            let got = Rng::new(device, SEED)?.uniform::<T>([20_001], 1.0, 2.0)?;
            assert!(got.to_vec()?.iter().all(|x| (1.0..2.0).contains(&x.widen())), "{}", T::DTYPE);
            expect("uniform", &got, &expected, Tolerance::Rounded)?;
        });
        Ok(())
    });
}

#[test]
fn normal_draws_are_box_muller_pairs() {
    let expected = Array::from_fn(&[4099], |i| {
        let (radius, angle) = ((-2.0 * (1.0 - unit(0, i[0] & !1)).ln()).sqrt(), TAU * (unit(0, i[0] | 1) - 0.5));
        3.0 + 2.0 * radius * if i[0] % 2 == 0 { angle.cos() } else { angle.sin() }
    });
    on(both_modes(), |device| {
        each_type!(T in [f32, f16, bf16] => {
            // Vulkan's own sine and cosine are good to 2⁻¹¹.
            let got = Rng::new(device, SEED)?.normal::<T>([4099], 3.0, 2.0)?;
            expect("normal", &got, &expected, Tolerance::Through(2f64.powi(-12)))?;
        });
        Ok(())
    });
}

#[test]
fn dropout_and_its_gradient_share_one_mask() {
    let mut rng = fastrand::Rng::with_seed(11);
    let (x, dy) = (Array::random(&mut rng, &[13, 79]), Array::random(&mut rng, &[13, 79]));
    let masked =
        |x: &Array| Array::from_fn(&x.shape, |i| if unit(0, x.position(i)) < 0.25 { 0.0 } else { x.at(i) / 0.75 });
    on_runs(Run::all(both_modes(), &Layout::ALL), |run| {
        with_float!(run.dtype, T => {
            let (rng, input) = (Rng::new(run.device, SEED)?, run.upload::<T>(&x)?.requires_grad());
            let y = input.dropout(0.25, &rng)?;
            expect("dropout", &y, &masked(&x), Tolerance::Rounded)?;
            // A later draw must not change the mask.
            input.dropout(0.25, &rng)?;
            expect("its gradient", &gradient(&y, &run.upload(&dy)?, &input)?, &masked(&dy), Tolerance::Rounded)?;
        });
        Ok(())
    });
}

#[test]
fn dropout_of_none_draws_nothing_and_of_all_gives_zeros() -> Result<()> {
    let rng = Rng::new(both_modes()[0], SEED)?;
    expect_values(&ones([5]).dropout(0.0, &rng)?, &[1.0; 5])?;
    expect_values(&rng.uniform::<f32>([], 0.0, 1.0)?, &[unit(0, 0)])?;
    expect_values(&ones([5]).dropout(1.0, &rng)?, &[0.0; 5])
}

#[test]
fn bad_settings_are_refused() -> Result<()> {
    let rng = Rng::new(both_modes()[0], SEED)?;
    refused!(rng.uniform::<f32>([2], 1.0, 0.0), Argument, "uniform");
    refused!(rng.normal::<f32>([2], 0.0, -1.0), Argument, "normal");
    refused!(rng.randint::<i32>([2], 3, 3), Argument, "randint");
    refused!(rng.randint::<u8>([2], 0, 257), Argument, "randint");
    refused!(rng.randint::<u32>([2], i64::MIN, i64::MAX), Argument, "randint");
    refused!(rng.randperm(usize::MAX), Limit, "randperm");
    refused!(ones([2]).dropout(f32::NAN, &rng), Argument, "dropout");
    refused!(elsewhere::<f32, 1>([2]).dropout(0.5, &rng), WrongDevice, "dropout");
    Ok(())
}
