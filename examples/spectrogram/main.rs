//! Draws the log-mel spectrogram of a sound file, as Whisper would hear it.

#[path = "../common/picture.rs"]
mod picture;

use std::error::Error;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use image::{Rgb, RgbImage};
use symphonia::core::errors::Error as SoundError;
use symphonia::core::formats::TrackType;
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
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
    /// A WAV, FLAC, MP3 or Ogg Vorbis file, at any rate and with any number of channels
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
    let Sound { rate, channels, samples } =
        read(&args.sound).map_err(|error| format!("cannot read {:?} as a sound: {error}", args.sound))?;
    let clip =
        Tensor::from_slice(&Device::new()?, &samples, [1, samples.len() / channels, channels])?.transpose(1, 2)?;
    let speech = audio::resample(&audio::to_mono(&clip)?, rate, RATE)?;
    let mel =
        audio::mel_normalize(&audio::mel_spectrogram(&speech, MelOptions::whisper())?, MelNormalization::Whisper)?;

    // Whisper's features span 2. Silence would put its floor at the top of the ramp.
    let levels = mel.to_vec()?;
    let bands = mel.shape()[2] as u32;
    let frames = mel.shape()[3] as u32;
    let floor = levels.iter().copied().fold(0.5, f32::max) - 2.0;
    let level = |x: u32, y: u32| (levels[((bands - 1 - y / ZOOM) * frames + x) as usize] - floor) / 2.0;
    picture::write(&RgbImage::from_fn(frames, ZOOM * bands, |x, y| color(level(x, y))), &args.picture, format)?;
    println!("wrote {frames} frames of {bands} bands to {:?}", args.picture);
    Ok(())
}

#[derive(Default)]
struct Sound {
    rate: u32,
    channels: usize,
    /// Interleaved, with integers scaled to [−1, 1).
    samples: Vec<f32>,
}

fn read(path: &Path) -> Result<Sound, Box<dyn Error>> {
    let source = MediaSourceStream::new(Box::new(ReadOnlySource::new(File::open(path)?)), Default::default());
    let mut format =
        symphonia::default::get_probe().probe(&Default::default(), source, Default::default(), Default::default())?;
    let track = format.default_track(TrackType::Audio).ok_or("it has no sound track")?.clone();
    let codec = track.codec_params.as_ref().and_then(|codec| codec.audio()).ok_or("its codec is unknown")?;
    let mut decoder = symphonia::default::get_codecs().make_audio_decoder(codec, &Default::default())?;
    let mut sound = Sound::default();
    let mut block = Vec::<f32>::new();
    loop {
        let packet = match format.next_packet() {
            Ok(Some(packet)) if packet.track_id != track.id => continue,
            Ok(Some(packet)) => packet,
            Ok(None) => break,
            Err(SoundError::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
            Err(error) => return Err(error.into()),
        };
        let decoded = decoder.decode(&packet)?;
        (sound.rate, sound.channels) = (decoded.spec().rate(), decoded.spec().channels().count());
        decoded.copy_to_vec_interleaved(&mut block);
        sound.samples.extend(&block);
    }
    // A writer that cannot seek, as to a pipe, states no length, or one near 2 GiB or 4 GiB.
    let frames = sound.samples.len().checked_div(sound.channels).unwrap_or(0) as u64;
    let frame_bytes = u64::from(codec.bits_per_coded_sample.or(codec.bits_per_sample).unwrap_or(0) / 8);
    let stated = track.num_frames.filter(|stated| stated * frame_bytes * (sound.channels as u64) < 0x7f00_0000);
    match (sound.samples.iter().position(|sample| !sample.is_finite()), stated) {
        _ if frames == 0 => Err("it has no samples".into()),
        (_, Some(stated)) if frames < stated => Err(format!("it is cut short, at {frames} of {stated} frames").into()),
        (Some(at), _) => Err(format!("sample {at} is {}", sound.samples[at]).into()),
        _ => Ok(sound),
    }
}

fn color(level: f32) -> Rgb<u8> {
    let place = level.clamp(0.0, 1.0) * (RAMP.len() - 1) as f32;
    let (below, above) = (RAMP[place as usize], RAMP[place.ceil() as usize]);
    Rgb([0, 1, 2].map(|c| (below[c] + (above[c] - below[c]) * place.fract()).round() as u8))
}
