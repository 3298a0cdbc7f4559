//! The example augment as a command.

use image::{DynamicImage, ImageBuffer, LumaA, Rgb, RgbImage};

use crate::process::{example, fails, succeeds};

/// The top left corner of picture `at` in the first row.
fn corner(at: u32) -> (u32, u32) {
    (8 + 200 * at, 22)
}

fn sheet(photo: &DynamicImage) -> RgbImage {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["photo.png", "sheet.png"].map(|name| folder.path().join(name));
    photo.save(&input).unwrap();
    assert!(succeeds(example("augment").args([&input, &output])).contains("wrote 50 pictures"));
    image::open(output).unwrap().into_rgb8()
}

#[test]
fn the_sheet_shows_the_photo_and_its_mirror_image_under_labels() {
    let photo = RgbImage::from_fn(192, 8, |x, y| Rgb([x as u8, 30 * y as u8, 99]));
    let sheet = sheet(&photo.clone().into());
    let cell = |at| image::imageops::crop_imm(&sheet, corner(at).0, corner(at).1, 192, 8).to_image();
    assert!(cell(0) == photo && cell(6) == image::imageops::flip_horizontal(&photo));
    assert!((0..8).all(|at| (0..8).any(|x| sheet[(corner(at).0 + x, 14)] == Rgb([255; 3]))), "a label is missing");
}

#[test]
fn grey_with_alpha_in_16_bits_is_shown_over_white() {
    let photo = ImageBuffer::from_fn(192, 4, |x, _| LumaA([100 * 257u16, if x < 96 { u16::MAX } else { 0 }]));
    let sheet = sheet(&DynamicImage::ImageLumaA16(photo));
    assert_eq!([0, 191].map(|x| sheet[(corner(0).0 + x, corner(0).1)]), [Rgb([100; 3]), Rgb([255; 3])]);
}

#[test]
fn a_bad_file_is_refused_in_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let [photo, sheet, gif] = ["photo.png", "sheet.png", "sheet.gif"].map(|name| folder.path().join(name));
    fails(example("augment").args([&photo, &sheet]), "cannot read");
    std::fs::write(&photo, "not a photo").unwrap();
    fails(example("augment").args([&photo, &sheet]), "as a PNG, a JPEG or a WebP");
    fails(example("augment").args([&photo, &gif]), "must end in .png or .jpg");
    fails(example("augment").args([&photo, &photo]), "it is the input");
    assert!(!sheet.exists() && !gif.exists());
}

#[test]
fn a_webp_is_read_and_half_a_jpeg_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let [webp, jpeg, sheet] = ["photo.webp", "photo.jpg", "sheet.png"].map(|name| folder.path().join(name));
    let photo = image::RgbImage::from_fn(64, 64, |x, y| image::Rgb([(x * y) as u8, (7 * x) as u8, (13 * y) as u8]));
    [&webp, &jpeg].into_iter().for_each(|path| photo.save(path).unwrap());
    succeeds(example("augment").args([&webp, &sheet]));
    let bytes = std::fs::read(&jpeg).unwrap();
    std::fs::write(&jpeg, &bytes[..bytes.len() / 2]).unwrap();
    fails(example("augment").args([&jpeg, &sheet]), "cut short");
}
