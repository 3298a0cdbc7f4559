//! Ops that take each value on its own: conversions, adjustments, thresholds, blends and noise.

use vulkern::Rng;
use vulkern::image::Threshold::{Binary, BinaryInverted, ToZero, ToZeroInverted, Truncate};
use vulkern::image::{self, LocalMean};

use crate::harness::Tolerance::{Exact, Rounded};
use crate::harness::*;
use crate::stored::*;

const FILE: &str = "image_values";

#[test]
fn bytes() {
    on_fixture(FILE, |f| {
        f.expect("from_bytes", &image::from_bytes(&f.get("bytes")?)?, Exact)?;
        f.expect("bytes", &image::to_bytes(&f.get("from_bytes")?)?, Exact)?;
        let x =
            tensor(f.device, &[-1.0, f64::NAN, 0.4 / 255.0, 0.6 / 255.0, 7.0, f64::INFINITY, 0.2, 1.0], [1, 2, 1, 4])?;
        let bytes = image::to_bytes(&x)?;
        expect_values(&bytes, &[0.0, 255.0, 0.0, 255.0, 0.0, 51.0, 1.0, 255.0])?;
        expect_values(&image::from_bytes(&bytes)?, &[0.0, 0.0, 0.0, 1.0 / 255.0, 1.0, 1.0, 0.2, 1.0])
    });
}

#[test]
fn adjustments() {
    on_fixture(FILE, |f| {
        let (photo, odd, low, high) = (f.get("photo")?, f.get("odd")?, f.get("low")?, f.get("high")?);
        f.expect("clamp", &image::clamp(&odd, &low, &high)?, Exact)?;
        f.expect("invert", &image::invert(&odd)?, Rounded)?;
        f.expect("brightness_contrast/color", &image::brightness_contrast(&photo, &high, 1.5)?, Rounded)?;
        f.expect(
            "brightness_contrast/grey",
            &image::brightness_contrast(&photo.narrow(1, 0, 1)?, &high, 1.5)?,
            Rounded,
        )?;
        f.expect("gamma", &image::gamma_contrast(&photo, &high, 1.25)?, Rounded)?;
        f.expect("solarize", &image::solarize(&photo, &low)?, Rounded)?;
        f.expect("posterize", &image::posterize(&photo, &f.get("bits")?)?, Rounded)?;
        f.expect("erase", &image::erase(&odd, &f.get("regions")?, &low)?, Exact)?;
        f.expect("normalize", &image::normalize(&photo, &[0.4, 0.5, 0.6], &[0.25])?, Rounded)
    });
}

#[test]
fn edge_cases() {
    on([both_modes()[0]], |device| {
        let x = tensor(device, &[0.0, f64::NAN, 4.0], [1, 1, 1, 3])?;
        expect_values(&image::clamp(&x, 0.5, f32::INFINITY)?, &[0.5, f64::NAN, 4.0])?;
        expect_values(&image::gamma_contrast(&x, 0.5, 1.0)?, &[0.0, f64::NAN, 2.0])?;
        expect_values(&image::erase(&x, [-7, -1, i32::MAX, 3], 9.0)?, &[9.0, 9.0, 4.0])?;
        expect_values(&image::erase(&x, [i32::MIN, 0, i32::MAX, 3], 9.0)?, &[0.0, f64::NAN, 4.0])
    });
}

#[test]
fn thresholds() {
    on_fixture(FILE, |f| {
        let (steps, low) = (f.get("steps")?, f.get("low")?);
        for (at, kind) in [Binary(0.9), BinaryInverted(0.9), Truncate, ToZero, ToZeroInverted].into_iter().enumerate() {
            f.expect(&format!("threshold/{at}"), &image::threshold(&steps, &low, kind)?, Exact)?;
        }
        let scan = f.array("scan").map(|byte| byte / 255.0).upload(f.device, Layout::Contiguous)?;
        for (name, mean) in [("box", LocalMean::Box), ("gaussian", LocalMean::Gaussian)] {
            for (at, kind) in [Binary(255.0), BinaryInverted(255.0)].into_iter().enumerate() {
                let y = image::adaptive_threshold(&scan, mean, 11, 2.5 / 255.0, kind)?;
                f.expect(&format!("adaptive/{name}/{at}"), &y, Exact)?;
            }
        }
        f.expect("in_range/color", &image::in_range(&f.get("odd")?, &[0.1, 0.2, 0.3], &[0.8])?, Exact)?;
        f.expect("in_range/steps", &image::in_range(&steps, &[0.25], &[0.5])?, Exact)
    });
}

#[test]
fn blends() {
    on_fixture(FILE, |f| {
        let (photo, other, low) = (f.get("photo")?, f.get("other")?, f.get("low")?);
        f.expect("alpha_blend", &image::alpha_blend(&photo, &other, &low)?, Rounded)?;
        f.expect("composite", &image::composite(&photo, &other, &other.narrow(1, 0, 1)?)?, Rounded)?;
        f.expect("other", &image::composite(&photo, &other, &Tensor::zeros(f.device, [1, 1, 9, 12])?)?, Exact)?;
        let (odd, palette) = (f.get("odd")?, f.get::<f32>("palette")?);
        let y = image::segmentation_overlay(&odd, &f.get::<i32>("labels")?, &palette.narrow(1, 0, 3)?, &low)?;
        f.expect("overlay/3", &y, Rounded)?;
        f.expect("overlay/4", &image::segmentation_overlay(&odd, &f.get::<u8>("labels")?, &palette, 0.5)?, Rounded)
    });
}

#[test]
fn noise_follows_the_generator() {
    on(two_devices(), |device| {
        let (shape, amounts) = ([2, 3, 40, 50], [0.125, 0.25]);
        let (x, each, rng) = (Tensor::full(device, shape, 0.5)?, vector(device, &amounts)?, || Rng::new(device, 3));
        let normal = Array::read(&rng()?.normal::<f32>(shape, 0.0, 1.0)?)?;
        let expected = Array::from_fn(&shape, |i| 0.5 + amounts[i[0]] * normal.at(i));
        expect("gaussian_noise", &image::gaussian_noise(&x, &each, &rng()?)?, &expected, Rounded)?;

        let uniform = Array::read(&rng()?.uniform::<f32>([2, 40, 50], 0.0, 1.0)?)?;
        let expected = Array::from_fn(&shape, |i| match uniform.at(&[i[0], i[2], i[3]]) - amounts[i[0]] {
            ..0.0 => 1.0,
            0.0..0.5 => 0.0,
            _ => 0.5,
        });
        expect("salt_pepper_noise", &image::salt_pepper_noise(&x, &each, 0.5, &rng()?)?, &expected, Exact)
    });
}

#[test]
fn a_label_outside_the_palette_is_reported() {
    on(&crate::common::own_devices(), |device| {
        let (x, palette) = (Tensor::ones(device, [1, 3, 1, 2])?, Tensor::zeros(device, [2, 3])?);
        let y = image::segmentation_overlay(&x, &tensor::<i32>(device, &[1.0, 2.0], [1, 1, 2])?, &palette, 1.0)?;
        names(y.to_vec(), "segmentation_overlay", "labels");
        device.clear_faults()?;
        expect_values(&y, &[0.0, 1.0, 0.0, 1.0, 0.0, 1.0])
    });
}

#[test]
fn bad_arguments_are_named() -> Result<()> {
    let x = ones([2, 3, 4, 4]);
    let (rng, labels) = (Rng::new(x.device(), 0)?, Tensor::<u8>::zeros(x.device(), [2, 4, 4])?);
    names(image::from_bytes(&labels), "from_bytes", "bytes");
    names(image::clamp(&x, 1.0, 0.0), "clamp", "high");
    names(image::brightness_contrast(&x, -1.0, 1.0), "brightness_contrast", "brightness");
    names(image::brightness_contrast(&ones([1, 4, 2, 2]), 1.0, 1.0), "brightness_contrast", "images");
    names(image::gamma_contrast(&x, -1.0, 1.0), "gamma_contrast", "gamma");
    names(image::solarize(&x, &ones([3])), "solarize", "threshold");
    names(image::posterize(&x, 9), "posterize", "bits");
    names(image::erase(&x, [0, 0, -1, 1], 0.0), "erase", "region");
    names(image::normalize(&x, &[0.0], &[1.0, 0.0, 1.0]), "normalize", "std");
    names(image::adaptive_threshold(&x, LocalMean::Box, 4, 0.0, Binary(1.0)), "adaptive_threshold", "size");
    names(image::adaptive_threshold(&x, LocalMean::Box, 3, 0.0, ToZero), "adaptive_threshold", "kind");
    names(image::in_range(&x, &[], &[1.0]), "in_range", "low");
    names(image::alpha_blend(&x, &ones([2, 3, 4, 5]), 0.5), "alpha_blend", "background");
    names(image::composite(&x, &x, &x), "composite", "mask");
    names(image::segmentation_overlay(&x, &labels, &ones([2, 2]), 0.5), "segmentation_overlay", "palette");
    names(image::salt_pepper_noise(&x, 0.1, 1.5, &rng), "salt_pepper_noise", "pepper");
    names(image::gaussian_noise(&elsewhere([1, 1, 1, 1]), 0.1, &rng), "gaussian_noise", "rng");
    Ok(())
}
