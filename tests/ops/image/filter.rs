//! Filters, derivatives and morphology.

use vulkern::image::Morphology::{BlackHat, Close, Gradient, Open, TopHat};
use vulkern::image::Structure::{Cross, Ellipse, Rectangle};
use vulkern::image::{self, Border, MorphologyOptions};

use super::borders;
use crate::harness::Tolerance::{Exact, Rounded};
use crate::harness::*;
use crate::stored::*;

const FILE: &str = "image_filters";
const MIRROR: Border = Border::Reflect101;

#[test]
fn every_border() {
    on_fixture(FILE, |f| {
        let (odd, kernels) = (f.get("odd")?, f.get::<f32>("kernels")?);
        let (across, down) = (kernels.narrow(1, 0, 1)?.squeeze(1)?, kernels.narrow(2, 1, 1)?.squeeze(2)?);
        for (name, border) in borders(0.0) {
            f.expect(&format!("convolve/{name}"), &image::convolve(&odd, &kernels, border)?, Rounded)?;
            f.expect(&format!("separable/{name}"), &image::separable_convolve(&odd, &across, &down, border)?, Rounded)?;
        }
        Ok(())
    });
}

#[test]
fn blurs() {
    on_fixture(FILE, |f| {
        let (photo, sigmas) = (f.get("photo")?, f.get("sigmas")?);
        f.expect("box", &image::box_blur(&photo, [3, 5], MIRROR)?, Rounded)?;
        f.expect("gaussian/each", &image::gaussian_blur(&photo, [9, 9], &sigmas, MIRROR)?, Rounded)?;
        for size in [[3, 5], [9, 9], [7, 1], [11, 23]] {
            f.expect(&format!("gaussian/{}", size[0]), &image::gaussian_blur(&photo, size, 0.0, MIRROR)?, Rounded)?;
        }
        f.expect("unsharp", &image::unsharp_mask(&photo, [3, 5], 1.2, &sigmas, MIRROR)?, Rounded)
    });
}

#[test]
fn median_and_bilateral() {
    on_fixture(FILE, |f| {
        let signed = f.array("signed").map(|byte| byte - 128.0).upload(f.device, Layout::Contiguous)?;
        for size in [1, 3, 5, 7, 15] {
            f.expect(&format!("median/{size}"), &image::median_blur(&signed, size)?, Exact)?;
        }
        let (odd, sigmas) = (f.get("odd")?, f.get("sigmas")?);
        f.expect("bilateral/color", &image::bilateral_filter(&odd, 5, &sigmas, 1.5, MIRROR)?, Rounded)?;
        let y = image::bilateral_filter(&odd.narrow(1, 0, 1)?, 7, 0.3, &sigmas, Border::Replicate)?;
        f.expect("bilateral/grey", &y, Rounded)
    });
}

#[test]
fn derivatives() {
    on_fixture(FILE, |f| {
        let (photo, odd) = (f.get("photo")?, f.get("odd")?);
        for (dx, dy, size) in [(1, 0, 3), (1, 1, 3), (0, 2, 1), (3, 1, 7)] {
            f.expect(&format!("sobel/{dx}/{dy}/{size}"), &image::sobel(&photo, dx, dy, size, MIRROR)?, Rounded)?;
        }
        for dx in [0, 1] {
            f.expect(&format!("scharr/{dx}"), &image::scharr(&photo, dx, 1 - dx, MIRROR)?, Rounded)?;
        }
        for size in [1, 3, 7] {
            f.expect(&format!("laplacian/{size}"), &image::laplacian(&odd, size, MIRROR)?, Rounded)?;
        }
        f.expect("sharpen", &image::sharpen(&odd, 1.0, MIRROR)?, Rounded)
    });
}

#[test]
fn morphology() {
    on_fixture(FILE, |f| {
        let (grey, plain) = (f.get::<f32>("photo")?.narrow(1, 0, 1)?, MorphologyOptions::default());
        for (name, structure) in [("rectangle", Rectangle), ("cross", Cross), ("ellipse", Ellipse)] {
            let options = plain.structure(structure);
            f.expect(&format!("erode/{name}"), &image::erode(&grey, [3, 5], options)?, Exact)?;
            f.expect(&format!("dilate/{name}"), &image::dilate(&grey.sub(1)?, [3, 5], options.iterations(2))?, Exact)?;
            let y = image::erode(&grey, [3, 5], options.border(Border::Constant(0.125)))?;
            f.expect(&format!("erode/{name}/constant"), &y, Exact)?;
        }
        for (at, kind) in [Open, Close, Gradient, TopHat, BlackHat].into_iter().enumerate() {
            f.expect(&format!("morphology/{at}"), &image::morphology(&grey, kind, [3, 5], plain)?, Exact)?;
        }
        let dot = image::pad(&Tensor::ones(f.device, [1; 4])?, [10, 10, 15, 15], Border::Constant(0.0))?;
        f.expect("ellipse", &image::dilate(&dot, [21, 31], plain.structure(Ellipse))?.reshape([21, 31])?, Exact)
    });
}

/// The correlation with `kernel`, around which the image is 0.5.
fn correlation(x: &Array, kernel: &Array) -> Array {
    let (tall, broad) = (kernel.shape[0], kernel.shape[1]);
    Array::from_fn(&x.shape, |i| {
        let term = |(at, weight): (usize, &f64)| {
            let (row, column) =
                ((i[2] + at / broad).wrapping_sub(tall / 2), (i[3] + at % broad).wrapping_sub(broad / 2));
            weight * if row < x.shape[2] && column < x.shape[3] { x.at(&[i[0], i[1], row, column]) } else { 0.5 }
        };
        kernel.values.iter().enumerate().map(term).sum()
    })
}

#[test]
fn tiles_meet_without_a_seam_up_to_the_largest_windows() {
    let (rng, border) = (&mut fastrand::Rng::with_seed(1), Border::Constant(0.5));
    for (sides, [tall, broad]) in
        [([49, 244], [9, 9]), ([25, 121], [3, 5]), ([13, 261], [3, 67]), ([7, 260], [255, 255]), ([17, 33], [31, 31])]
    {
        let x = Array::random(rng, &[1, 2, sides[0], sides[1]]);
        let (down, across) = (Array::random(rng, &[tall, 1]), Array::random(rng, &[1, broad]));
        let kernel = Array::from_fn(&[tall, broad], |i| down.values[i[0]] * across.values[i[1]]);
        // Beyond the rows' ends, the first pass would have made this of the constant.
        let beyond = 0.5 * down.values.iter().sum::<f64>() - 0.5;
        let expected = correlation(&correlation(&x, &down).map(|value| value - beyond), &across)
            .map(|value| value + beyond * across.values.iter().sum::<f64>());
        on(two_devices(), |device| {
            let (x, line) = (x.upload(device, Layout::Contiguous)?, |taps: &Array| vector(device, &taps.values));
            expect(
                "separable",
                &image::separable_convolve(&x, &line(&across)?, &line(&down)?, border)?,
                &expected,
                Rounded,
            )?;
            if broad <= 31 {
                expect(
                    "convolve",
                    &image::convolve(&x, &kernel.upload(device, Layout::Contiguous)?, border)?,
                    &expected,
                    Rounded,
                )?;
            }
            Ok(())
        });
    }
}

#[test]
fn the_largest_median_and_bilateral_windows_fit_the_smallest_device() {
    on([two_devices()[1]], |device| {
        // Both keep a step in place.
        let step = Array::from_fn(&[1, 3, 2, 40], |i| f64::from(i[3] >= 20));
        let x = step.upload(device, Layout::Contiguous)?;
        expect("median", &image::median_blur(&x, 31)?, &step, Exact)?;
        expect("bilateral", &image::bilateral_filter(&x, 21, 0.1, 5.0, Border::Replicate)?, &step, Rounded)
    });
}

#[test]
fn bad_arguments_are_named() {
    let (x, plain) = (ones([2, 3, 4, 4]), MorphologyOptions::default());
    for kernel in [ones([2, 3]), ones([0, 3]), ones([33, 3]), ones([3]), ones([3, 3, 3])] {
        names(image::convolve(&x, &kernel, MIRROR), "convolve", "kernel");
    }
    names(image::separable_convolve(&x, &ones([3]), &ones([257]), MIRROR), "separable_convolve", "vertical");
    for size in [[0, 3], [3, 4], [257, 3], [3, usize::MAX]] {
        names(image::box_blur(&x, size, MIRROR), "box_blur", "size");
        names(image::gaussian_blur(&x, size, 1.0, MIRROR), "gaussian_blur", "size");
        names(image::unsharp_mask(&x, size, 1.0, 1.0, MIRROR), "unsharp_mask", "size");
        names(image::morphology(&x, Open, size, plain), "morphology", "size");
    }
    names(image::gaussian_blur(&x, [3, 3], -1.0, MIRROR), "gaussian_blur", "sigma");
    names(image::median_blur(&x, 33), "median_blur", "size");
    names(image::bilateral_filter(&x, 23, 1.0, 1.0, MIRROR), "bilateral_filter", "diameter");
    names(image::bilateral_filter(&x, 3, 0.0, 1.0, MIRROR), "bilateral_filter", "sigma_color");
    names(image::sobel(&x, 3, 0, 3, MIRROR), "sobel", "dx");
    names(image::sobel(&x, 0, 0, 3, MIRROR), "sobel", "dy");
    names(image::scharr(&x, 1, 1, MIRROR), "scharr", "dy");
    names(image::laplacian(&x, 2, MIRROR), "laplacian", "size");
    names(image::erode(&x, [33, 33], plain.structure(Cross)), "erode", "size");
    names(image::dilate(&x, [3, 3], plain.iterations(0)), "dilate", "iterations");
}
