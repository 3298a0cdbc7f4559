//! Colour spaces and matrices.

use vulkern::image;
use vulkern::image::ColorSpace::{Bgr, Hsv, Rgb, YCbCr};

use crate::harness::Tolerance::{Exact, Rounded};
use crate::harness::*;
use crate::stored::*;

const FILE: &str = "image_color";

#[test]
fn conversions() {
    on_fixture(FILE, |f| {
        for (input, from, to, output) in [
            ("rgb", Rgb, Bgr, "bgr"),
            ("rgb", Rgb, YCbCr, "ycbcr"),
            ("bgr", Bgr, YCbCr, "ycbcr"),
            ("ycbcr", YCbCr, Rgb, "ycbcr/rgb"),
            ("hsv", Hsv, Bgr, "hsv/bgr"),
            ("hsv", Hsv, YCbCr, "hsv/ycbcr"),
            ("hsv", Hsv, Hsv, "hsv"),
        ] {
            f.expect(output, &image::convert_color(&f.get(input)?, from, to)?, Rounded)?;
        }
        // In turns, so that the hue's size does not loosen the test of the other two.
        let turns = |hsv: &Array| Array::from_fn(&hsv.shape, |i| hsv.at(i) / [360.0, 1.0, 1.0][i[1]]);
        let hsv = turns(&Array::read(&image::convert_color(&f.get("bgr")?, Bgr, Hsv)?)?);
        expect("hsv", &hsv.upload::<f32>(f.device, Layout::Contiguous)?, &turns(f.array("hsv")), Rounded)
    });
}

#[test]
fn hue_wraps() {
    on([both_modes()[0]], |device| {
        let hsv = tensor(device, &[-120.0, 480.0, 1.0, 1.0, 1.0, 1.0], [1, 3, 1, 2])?;
        let rgb = Array::new(&[1, 3, 1, 2], [0.0, 0.0, 0.0, 1.0, 1.0, 0.0]);
        expect("rgb", &image::convert_color(&hsv, Hsv, Rgb)?, &rgb, Rounded)
    });
}

#[test]
fn channels() {
    on_fixture(FILE, |f| {
        f.expect("grey", &image::grayscale(&f.get("rgb")?)?, Rounded)?;
        f.expect("grey", &image::grayscale(&f.get("grey")?)?, Exact)?;
        f.expect("reorder", &image::channel_reorder(&f.get("rgb")?, &[2, 0, 0, 1])?, Exact)?;
        f.expect("twist", &image::color_twist(&f.get("photo")?, &f.get("matrices")?)?, Rounded)
    });
}

#[test]
fn bad_arguments_are_named() {
    let x = ones([2, 3, 4, 4]);
    names(image::grayscale(&ones([1, 2, 4, 4])), "grayscale", "images");
    names(image::convert_color(&ones([1, 4, 4, 4]), Rgb, Hsv), "convert_color", "images");
    names(image::channel_reorder(&x, &[0, 3]), "channel_reorder", "order");
    names(image::channel_reorder(&x, &[]), "channel_reorder", "order");
    names(image::color_twist(&x, &ones([3, 3])), "color_twist", "matrix");
}
