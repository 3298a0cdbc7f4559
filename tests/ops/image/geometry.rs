//! Resizing, cropping and warping.

use vulkern::Rng;
use vulkern::image::Sampling::{Bilinear, Nearest};
use vulkern::image::{self, Border, Sampling, WarpOptions};

use super::borders;
use crate::harness::Tolerance::{Exact, Rounded};
use crate::harness::*;
use crate::stored::*;

const FILE: &str = "image_geometry";
const SAMPLINGS: [(&str, Sampling); 2] = [("nearest", Nearest), ("bilinear", Bilinear)];
/// Both sides compute places of up to 30 pixels in `f32`, and neighbouring pixels differ by up to 1.
const PLACES: f64 = 1e-5;

#[test]
fn resize() {
    on_fixture(FILE, |f| {
        let (photo, strip) = (f.get("photo")?, f.get("strip")?);
        for (name, sampling) in SAMPLINGS {
            for (case, x, size) in [("mixed", &photo, [19, 7]), ("dot", &photo, [1, 1]), ("strip", &strip, [34, 74])] {
                f.expect(&format!("resize/{name}/{case}"), &image::resize(x, size, sampling)?, Rounded)?;
            }
        }
        let y = image::resize_normalize(&photo, [6, 8], Bilinear, &[0.4, 0.5, 0.6], &[0.2, 0.25, 0.3])?;
        f.expect("resize_normalize", &y, Rounded)
    });
}

#[test]
fn crop_flip_and_pad() {
    on_fixture(FILE, |f| {
        let (photo, odd) = (f.get("photo")?, f.get("odd")?);
        f.expect("crop", &image::crop(&photo, &f.get("corners")?, [6, 8])?, Exact)?;
        for size in [[4, 5], [6, 7], [12, 9]] {
            f.expect(&format!("center_crop/{}", size[0]), &image::center_crop(&photo, size)?, Exact)?;
        }
        let first = vector::<bool>(f.device, &[1.0, 0.0])?;
        f.expect("flip/each", &image::flip(&odd, &first, &vector(f.device, &[0.0, 1.0])?)?, Exact)?;
        f.expect("flip/both", &image::flip(&odd, true, true)?, Exact)?;
        let plane = odd.narrow(0, 0, 1)?.narrow(1, 0, 1)?;
        let pad =
            |(name, border)| f.expect(&format!("pad/{name}"), &image::pad(&plane, [1, 16, 25, 2], border)?, Exact);
        borders(0.25).into_iter().try_for_each(pad)
    });
}

#[test]
fn every_border_with_every_sampling() {
    on_fixture(FILE, |f| {
        let (odd, affine, map_x, map_y) = (f.get("odd")?, f.get("affine")?, f.get("map_x")?, f.get("map_y")?);
        for (edge, border) in borders(0.25) {
            for (name, sampling) in SAMPLINGS {
                let options = WarpOptions::default().sampling(sampling).border(border).size([6, 10]);
                f.expect(
                    &format!("affine/{name}/{edge}"),
                    &image::warp_affine(&odd, &affine, options)?,
                    within(PLACES),
                )?;
                let y = image::remap(&odd.narrow(1, 0, 1)?, &map_x, &map_y, sampling, border)?;
                f.expect(&format!("remap/{name}/{edge}"), &y, Rounded)?;
            }
        }
        let first = |map: Tensor<f32>| map.narrow(0, 0, 1)?.squeeze(0);
        f.expect("remap/shared", &image::remap(&odd, &first(map_x)?, &first(map_y)?, Bilinear, Border::Wrap)?, Rounded)
    });
}

#[test]
fn transforms() {
    on_fixture(FILE, |f| {
        let (odd, singular, plain) = (f.get("odd")?, f.get::<f32>("singular")?, WarpOptions::default());
        for (name, options) in [("plain", plain), ("inverse", plain.inverse(true))] {
            f.expect(
                &format!("affine/{name}"),
                &image::warp_affine(&odd, &f.get("affine")?, options)?,
                within(PLACES),
            )?;
            let y = image::warp_perspective(&odd, &f.get("perspective")?, options)?;
            f.expect(&format!("perspective/{name}"), &y, within(PLACES))?;
        }
        f.expect("affine/singular", &image::warp_affine(&odd, &singular.narrow(0, 0, 2)?, plain)?, Exact)?;
        f.expect("perspective/singular", &image::warp_perspective(&odd, &singular, plain)?, Exact)?;
        f.expect("rotate", &image::rotate(&odd, &f.get("degrees")?, plain)?, within(PLACES))?;
        f.expect("rotate/quarter", &image::rotate(&odd, 450.0, plain.size([11, 7]))?, Exact)?;
        f.expect("rotate/quarter", &image::rotate(&odd, -90.0, plain.size([11, 7]).inverse(true))?, Exact)?;
        f.expect("resized_crop", &image::resized_crop(&f.get("photo")?, &f.get("regions")?, [7, 6])?, within(PLACES))
    });
}

#[test]
fn wild_settings_stay_inside_the_images() {
    on([both_modes()[0]], |device| {
        let x = Tensor::full(device, [1, 1, 1, 3], 2.0)?;
        let wild = tensor(device, &[f64::NAN, f64::INFINITY, -1e30, 3e9], [1, 4])?;
        expect_values(&image::remap(&x, &wild, &wild, Bilinear, Border::Reflect101)?, &[0.0, 0.0, 2.0, 2.0])?;
        expect_values(&image::crop(&x, [i32::MAX, i32::MIN], [1, 3])?, &[0.0; 3])?;
        expect_values(&image::resized_crop(&x, &vector(device, &[0.0, 1.0, -5.0, 0.0])?, [1, 2])?, &[2.0; 2])?;
        expect_values(&image::rotate(&x, &vector(device, &[f64::NAN])?, WarpOptions::default())?, &[0.0; 3])
    });
}

#[test]
fn a_captured_pipeline_draws_new_settings_at_each_replay() {
    on([both_modes()[0]], |device| {
        let x = Rng::new(device, 1)?.uniform([4, 3, 9, 12], 0.0, 1.0)?;
        let pipeline = |rng: &Rng| {
            let x = image::crop(&x, &rng.randint([4, 2], -2, 3)?, [9, 12])?;
            let x = image::rotate(&x, &rng.uniform([4], -30.0, 30.0)?, WarpOptions::default())?;
            let x = image::gaussian_blur(&x, [9, 9], &rng.uniform([4], 0.1, 2.0)?, Border::default())?;
            image::normalize(&image::gaussian_noise(&x, 0.1, rng)?, &[0.5], &[0.25])
        };
        let (eager, captured) = (Rng::new(device, 2)?, Rng::new(device, 2)?);
        let (graph, mut last) = (device.capture(|| pipeline(&captured))?, Vec::new());
        for _ in 0..3 {
            graph.replay()?;
            let y = graph.output().to_vec()?;
            assert!(y == pipeline(&eager)?.to_vec()? && y != last);
            last = y;
        }
        Ok(())
    });
}

#[test]
fn an_empty_batch_stays_empty() -> Result<()> {
    let x = ones([0, 3, 4, 4]);
    assert_eq!(image::resize(&x, [2, 3], Bilinear)?.shape(), [0, 3, 2, 3]);
    assert_eq!(image::rotate(&x, &ones([0]), WarpOptions::default())?.shape(), x.shape());
    assert_eq!(image::gaussian_blur(&x, [3, 3], &ones([0]), Border::Wrap)?.shape(), x.shape());
    assert_eq!(image::brightness_contrast(&x, 1.0, 1.0)?.shape(), x.shape());
    assert_eq!(image::from_bytes(&image::to_bytes(&x)?)?.shape(), x.shape());
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    let (x, plain) = (ones([2, 3, 4, 4]), WarpOptions::default());
    names(image::resize(&ones([3, 4, 4]), [2, 2], Bilinear), "resize", "images");
    names(image::resize(&ones([1, 3, 0, 4]), [2, 2], Bilinear), "resize", "images");
    names(image::resize(&x, [0, 2], Bilinear), "resize", "size");
    names(image::resize_normalize(&x, [2, 2], Bilinear, &[0.0; 2], &[1.0]), "resize_normalize", "mean");
    names(image::resize_normalize(&x, [2, 2], Bilinear, &[0.0], &[0.0]), "resize_normalize", "std");
    names(image::center_crop(&x, [2, 0]), "center_crop", "size");
    names(image::crop(&x, &Tensor::zeros(x.device(), [3, 2]).unwrap(), [2, 2]), "crop", "corner");
    names(image::resized_crop(&x, [0, 0, 0, 1], [2, 2]), "resized_crop", "region");
    names(image::rotate(&x, f32::NAN, plain), "rotate", "degrees");
    names(image::rotate(&x, &elsewhere([2]), plain), "rotate", "degrees");
    names(image::warp_affine(&x, [[0.1, 0.3, 0.0], [0.3, 0.9, 5.0]], plain), "warp_affine", "matrix");
    names(image::warp_affine(&x, [[1.0, 0.0, f32::INFINITY], [0.0, 1.0, 0.0]], plain), "warp_affine", "matrix");
    names(image::warp_perspective(&x, [[1.0, 2.0, 3.0]; 3], plain), "warp_perspective", "matrix");
    names(image::remap(&x, &ones([3, 4, 4]), &ones([3, 4, 4]), Nearest, Border::Wrap), "remap", "map_x");
    names(image::remap(&x, &ones([4, 4]), &ones([4, 5]), Nearest, Border::Wrap), "remap", "map_y");
    refused!(image::resize(&x, [1 << 20, 1 << 20], Nearest), Limit, "resize");
    refused!(image::pad(&x, [usize::MAX; 4], Border::Wrap), Limit, "pad");
    refused!(image::flip(&x.clone().requires_grad(), true, false), Gradient, "flip");
}
