//! Draws a contact sheet of the image ops on a photo.
//!
//! Here `image` is the crate that reads and writes files, and `vision` is vulkern's module of that name.

#[path = "../common/decode.rs"]
mod decode;
mod gallery;
#[path = "../common/picture.rs"]
mod picture;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use font8x8::legacy::BASIC_LEGACY;
use image::{Rgb, RgbImage, RgbaImage, imageops};
use vulkern::image::{self as vision, Border, Sampling};
use vulkern::{Device, Rng, Tensor};

/// In pixels: the longer side of a thumbnail, the gap around it, and the room for its label.
const SIDE: u32 = 192;
const GAP: u32 = 8;
const LABEL: u32 = 14;
const COLUMNS: u32 = 8;

/// Writes a labelled contact sheet of vulkern's image ops on a photo.
#[derive(Parser)]
struct Args {
    /// A PNG, a JPEG or a WebP
    photo: PathBuf,
    /// The PNG or JPEG to write
    sheet: PathBuf,
    /// The seed of the noise and of the random crops
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("augment: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let format = picture::format(&args.sheet, &args.photo)?;
    let photo = decode::decode(&args.photo)?.into_rgba8();
    let device = Device::new()?;
    let thumbnail = thumbnail(&device, &photo)?;
    let cells = gallery::all(&thumbnail, &Rng::new(&device, args.seed)?)?;

    let height = thumbnail.shape()[2] as u32;
    let across = SIDE + GAP;
    let down = LABEL + height + GAP;
    let rows = (cells.len() as u32).div_ceil(COLUMNS);
    let mut sheet = RgbImage::from_pixel(COLUMNS * across + GAP, rows * down + GAP, Rgb([32; 3]));
    for ((label, cell), at) in cells.iter().zip(0..) {
        let (left, top) = (GAP + at % COLUMNS * across, GAP + at / COLUMNS * down);
        // A mask has one channel.
        let bytes = vision::to_bytes(&cell.expand([1, 3, -1, -1])?)?;
        let (height, width) = (bytes.shape()[1] as u32, bytes.shape()[2] as u32);
        let cell = RgbImage::from_raw(width, height, bytes.to_vec()?).expect("there are three bytes a pixel");
        imageops::replace(&mut sheet, &cell, left.into(), (top + LABEL).into());
        draw_text(&mut sheet, label, left, top + 2);
    }
    picture::write(&sheet, &args.sheet, format)?;
    println!("wrote {} pictures to {:?}", cells.len(), args.sheet);
    Ok(())
}

/// The photo over white, as [1, 3, height, width] with `SIDE` as the longer side.
fn thumbnail(device: &Device, photo: &RgbaImage) -> vulkern::Result<Tensor<f32>> {
    let sides = [photo.height() as usize, photo.width() as usize];
    let rgba = vision::from_bytes(&Tensor::from_slice(device, photo.as_raw(), [1, sides[0], sides[1], 4])?)?;
    let (rgb, alpha) = (rgba.narrow(1, 0, 3)?, rgba.narrow(1, 3, 1)?);
    let opaque = vision::composite(&rgb, &Tensor::ones(device, rgb.shape())?, &alpha)?;
    // `resize` does not antialias, so the pixels that become one are averaged first.
    let longer = sides[0].max(sides[1]);
    let smooth = vision::box_blur(&opaque, [(longer / SIDE as usize).min(255) | 1; 2], Border::Replicate)?;
    vision::resize(&smooth, sides.map(|side| (side * SIDE as usize).div_ceil(longer)), Sampling::Bilinear)
}

fn draw_text(sheet: &mut RgbImage, text: &str, left: u32, top: u32) {
    for (letter, left) in text.bytes().zip((left..left + SIDE).step_by(8)) {
        for (bits, y) in BASIC_LEGACY[usize::from(letter)].into_iter().zip(top..) {
            (0..8).filter(|x| bits >> x & 1 == 1).for_each(|x| sheet.put_pixel(left + x, y, Rgb([255; 3])));
        }
    }
}
