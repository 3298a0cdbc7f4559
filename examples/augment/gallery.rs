//! Each op that gives an image, with settings that make its effect plain.

use vulkern::image::{
    self, Border, ColorSpace, LocalMean, Morphology, MorphologyOptions, Sampling, Structure, Threshold, WarpOptions,
};
use vulkern::{Result, Rng, Tensor};

type Cells = Vec<(&'static str, Tensor<f32>)>;

const MIRROR: Border = Border::Reflect101;

/// Labelled pictures of one or three channels, none larger than `x`.
pub fn all(x: &Tensor<f32>, rng: &Rng) -> Result<Cells> {
    Ok([vec![("original", x.clone())], geometry(x, rng)?, colors(x)?, layers(x, rng)?, filters(x)?].concat())
}

fn geometry(x: &Tensor<f32>, rng: &Rng) -> Result<Cells> {
    let device = x.device();
    let size @ [height, width] = [x.shape()[2], x.shape()[3]];
    let (part, [tall, broad]) = (|parts: usize| size.map(|side| side.div_ceil(parts)), size.map(|side| side as f32));
    let plain = WarpOptions::default();
    let half = image::resize(x, part(2), Sampling::Bilinear)?;
    let [above, beside] = [height / 4, width / 4];

    // Settings in tensors are drawn on the device, with a row for each image of the batch.
    let corner = rng.randint([1, 2], 0, height.min(width) as i64 / 2 + 1)?;
    let rows = Tensor::<f32>::arange(device, 0.0, tall, 1.0)?.unsqueeze(1)?;
    let waves = Tensor::<f32>::arange(device, 0.0, broad, 1.0)?.add(rows.mul(0.2)?.sin()?.mul(4)?)?;
    let tilt = [[1.0, 0.35 * broad / tall, 0.0], [0.0, 1.7, 0.0], [0.0, 0.7 / tall, 1.0]];
    let region = [0, beside, part(2)[0], part(2)[1]].map(|pixels| pixels as i32);
    Ok(vec![
        ("resize nearest", image::resize(&image::resize(x, part(6), Sampling::Bilinear)?, size, Sampling::Nearest)?),
        ("resize_normalize", image::resize_normalize(x, part(2), Sampling::Bilinear, &[0.2], &[0.5])?),
        ("crop at random", image::crop(x, &corner, part(2))?),
        ("center_crop", image::center_crop(x, part(2))?),
        ("resized_crop", image::resized_crop(x, region, size)?),
        ("flip", image::flip(x, true, false)?),
        ("pad reflect", image::pad(&half, [above, above, beside, beside], Border::Reflect)?),
        ("rotate", image::rotate(x, 20.0, plain)?),
        ("warp_affine", image::warp_affine(x, [[0.7, 0.3 * broad / tall, 0.0], [0.0, 0.8, 0.1 * tall]], plain)?),
        ("warp_perspective", image::warp_perspective(x, tilt, plain)?),
        ("remap", image::remap(x, &waves, &rows.expand(size)?, Sampling::Bilinear, MIRROR)?),
    ])
}

fn colors(x: &Tensor<f32>) -> Result<Cells> {
    let grey = image::grayscale(x)?;
    let hsv = image::convert_color(x, ColorSpace::Rgb, ColorSpace::Hsv)?;
    let turned = image::color_twist(&hsv, [[1.0, 0.0, 0.0, 120.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]])?;
    let sepia = [[0.39, 0.77, 0.19, 0.0], [0.35, 0.69, 0.17, 0.0], [0.27, 0.53, 0.13, 0.0]];
    Ok(vec![
        ("clamp", image::clamp(x, 0.25, 0.6)?),
        ("invert", image::invert(x)?),
        ("brightness_contrast", image::brightness_contrast(x, 1.2, 1.6)?),
        ("gamma_contrast", image::gamma_contrast(x, 2.2, 1.0)?),
        ("solarize", image::solarize(x, 0.6)?),
        ("posterize", image::posterize(x, 2)?),
        ("normalize", image::normalize(x, &[0.485, 0.456, 0.406], &[0.229, 0.224, 0.225])?),
        ("convert_color, hue + 120", image::convert_color(&turned, ColorSpace::Hsv, ColorSpace::Rgb)?),
        ("channel_reorder", image::channel_reorder(x, &[2, 1, 0])?),
        ("color_twist", image::color_twist(x, sepia)?),
        ("threshold", image::threshold(&grey, 0.5, Threshold::Binary(1.0))?),
        ("adaptive_threshold", image::adaptive_threshold(&grey, LocalMean::Gaussian, 9, 0.03, Threshold::Binary(1.0))?),
        ("in_range, warm hues", image::in_range(&hsv, &[0.0, 0.4, 0.3], &[40.0, 1.0, 1.0])?),
        ("grayscale", grey),
    ])
}

fn layers(x: &Tensor<f32>, rng: &Rng) -> Result<Cells> {
    let grey = image::grayscale(x)?;
    let [height, width] = [2, 3].map(|axis| x.shape()[axis] as i32);
    let left = image::erase(&Tensor::zeros(x.device(), grey.shape())?, [0, 0, height, width / 2], 1.0)?;
    let labels = grey.mul(2.99)?.cast::<u8>()?.squeeze(1)?;
    let palette = Tensor::eye(x.device(), 3, 3)?;
    let greys = grey.expand(x.shape())?;
    Ok(vec![
        ("erase", image::erase(x, [height / 2, width / 4, height / 3, width / 2], 0.5)?),
        ("alpha_blend", image::alpha_blend(x, &image::flip(x, true, false)?, 0.6)?),
        ("composite", image::composite(x, &greys, &left)?),
        ("segmentation_overlay", image::segmentation_overlay(x, &labels, &palette, 0.4)?),
        ("gaussian_noise", image::gaussian_noise(x, 0.15, rng)?),
        ("salt_pepper_noise", image::salt_pepper_noise(x, 0.04, 0.04, rng)?),
    ])
}

fn filters(x: &Tensor<f32>) -> Result<Cells> {
    let device = x.device();
    let grey = image::grayscale(x)?;
    let emboss = Tensor::from_slice(device, &[-2.0, -1.0, 0.0, -1.0, 1.0, 1.0, 0.0, 1.0, 2.0], [3, 3])?;
    let streak = Tensor::full(device, [15], 1.0 / 15.0)?;
    let still = Tensor::ones(device, [1])?;
    // Derivatives have both signs, so 0 is drawn as grey.
    let signed = |slopes: Tensor<f32>, range: f32| image::normalize(&slopes, &[-range / 2.0], &[range]);
    let disc = MorphologyOptions::default().structure(Structure::Ellipse);
    let combined = |kind| image::morphology(x, kind, [5, 5], disc);
    Ok(vec![
        ("convolve", image::convolve(x, &emboss, MIRROR)?),
        ("separable_convolve", image::separable_convolve(x, &streak, &still, MIRROR)?),
        ("box_blur", image::box_blur(x, [9, 9], MIRROR)?),
        ("gaussian_blur", image::gaussian_blur(x, [9, 9], 1.5, MIRROR)?),
        ("median_blur", image::median_blur(x, 5)?),
        ("bilateral_filter", image::bilateral_filter(x, 9, 0.3, 3.0, MIRROR)?),
        ("sharpen", image::sharpen(x, 1.0, MIRROR)?),
        ("unsharp_mask", image::unsharp_mask(x, [9, 9], 2.0, 1.5, MIRROR)?),
        ("sobel, along x", signed(image::sobel(&grey, 1, 0, 3, MIRROR)?, 3.0)?),
        ("scharr, along y", signed(image::scharr(&grey, 0, 1, MIRROR)?, 12.0)?),
        ("laplacian", signed(image::laplacian(&grey, 3, MIRROR)?, 4.0)?),
        ("erode", image::erode(x, [5, 5], disc)?),
        ("dilate", image::dilate(x, [5, 5], disc)?),
        ("morphology open", combined(Morphology::Open)?),
        ("morphology close", combined(Morphology::Close)?),
        ("morphology gradient", combined(Morphology::Gradient)?),
        ("morphology top hat", combined(Morphology::TopHat)?),
        ("morphology black hat", combined(Morphology::BlackHat)?),
    ])
}
