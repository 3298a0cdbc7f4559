//! Draws the log-mel spectrogram of a WAV file, as Whisper would hear it.

#[path = "../common/picture.rs"]
mod picture;

use std::error::Error;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use hound::{SampleFormat, WavReader, WavSpec};
use image::{Rgb, RgbImage};
use vulkern::audio::{self, MelNormalization, MelOptions};
use vulkern::{Device, Tensor};

/// The rate that [`MelOptions::whisper`] expects.
const RATE: u32 = 16_000;
/// The pixels of a band.
const ZOOM: u32 = 4;
/// The colours from 80 dB below the loudest band up to it.
const RAMP: [[f32; 3]; 5] =
    [[0.0, 0.0, 0.0], [70.0, 20.0, 120.0], [190.0, 50.0, 100.0], [250.0, 150.0, 30.0], [255.0, 255.0, 200.0]];

/// Writes the log-mel spectrogram of a sound: 100 pixels a second, and 80 bands from 0 at the bottom to 8 kHz.
#[derive(Parser)]
struct Args {
    /// A WAV file of integers or 32-bit floats, at any rate and with any number of channels
    sound: PathBuf,
    /// The PNG or JPEG to write
    picture: PathBuf,
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("spectrogram: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let format = picture::format(&args.picture, &args.sound)?;
    let (spec, samples) =
        read(&args.sound).map_err(|error| format!("cannot read {:?} as a WAV: {error}", args.sound))?;
    let channels = usize::from(spec.channels);
    let clip =
        Tensor::from_slice(&Device::new()?, &samples, [1, samples.len() / channels, channels])?.transpose(1, 2)?;
    let speech = audio::resample(&audio::to_mono(&clip)?, spec.sample_rate, RATE)?;
    let mel =
        audio::mel_normalize(&audio::mel_spectrogram(&speech, MelOptions::whisper())?, MelNormalization::Whisper)?;

    // Whisper's features span 2. Silence would put its floor at the top of the ramp.
    let (levels, bands, frames) = (mel.to_vec()?, mel.shape()[2] as u32, mel.shape()[3] as u32);
    let floor = levels.iter().copied().fold(0.5, f32::max) - 2.0;
    let level = |x: u32, y: u32| (levels[((bands - 1 - y / ZOOM) * frames + x) as usize] - floor) / 2.0;
    picture::write(&RgbImage::from_fn(frames, ZOOM * bands, |x, y| color(level(x, y))), &args.picture, format)?;
    println!("wrote {frames} frames of {bands} bands to {:?}", args.picture);
    Ok(())
}

/// The format and the interleaved samples of a file that has some.
fn read(path: &Path) -> Result<(WavSpec, Vec<f32>), String> {
    let (spec, samples) =
        decode(File::open(path).map_err(|error| error.to_string())?).map_err(|error| match error {
            // hound does not skip the byte that pads such a chunk, and then runs off the end.
            hound::Error::IoError(error) => format!("it is cut short, or has a chunk of odd length ({error})"),
            error => format!("{error}; save it again with integers or 32-bit floats"),
        })?;
    match samples.iter().position(|sample| !sample.is_finite()) {
        _ if samples.is_empty() => Err("it has no samples".into()),
        Some(at) => Err(format!("sample {at} is {}", samples[at])),
        None => Ok((spec, samples)),
    }
}

/// Integers are scaled to [−1, 1).
fn decode(file: File) -> hound::Result<(WavSpec, Vec<f32>)> {
    let reader = WavReader::new(BufReader::new(file))?;
    let spec = reader.spec();
    let scaled = |sample: i32| sample as f32 * 0.5f32.powi(i32::from(spec.bits_per_sample) - 1);
    let samples: hound::Result<_> = match spec.sample_format {
        SampleFormat::Float => reader.into_samples().collect(),
        SampleFormat::Int => reader.into_samples().map(|sample| sample.map(scaled)).collect(),
    };
    Ok((spec, samples?))
}

fn color(level: f32) -> Rgb<u8> {
    let place = level.clamp(0.0, 1.0) * (RAMP.len() - 1) as f32;
    let (below, above) = (RAMP[place as usize], RAMP[place.ceil() as usize]);
    Rgb([0, 1, 2].map(|c| (below[c] + (above[c] - below[c]) * place.fract()).round() as u8))
}
