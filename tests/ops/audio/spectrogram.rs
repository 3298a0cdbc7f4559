//! The example spectrogram as a command.

use std::path::Path;

use hound::{SampleFormat, WavSpec, WavWriter};

use crate::process::{example, fails, succeeds};

/// `samples` of each channel, of which all but the last are silent.
fn write(path: &Path, spec: WavSpec, samples: impl Iterator<Item = f32>) {
    let mut writer = WavWriter::create(path, spec).unwrap();
    for sample in samples.flat_map(|sample| (1..=spec.channels).map(move |at| sample * f32::from(at == spec.channels)))
    {
        match spec.sample_format {
            SampleFormat::Float => writer.write_sample(sample).unwrap(),
            SampleFormat::Int => {
                writer.write_sample((sample * 2f32.powi(i32::from(spec.bits_per_sample) - 1)) as i32).unwrap()
            }
        }
    }
}

#[test]
fn a_tone_shows_in_its_band_in_every_format() {
    let folder = tempfile::tempdir().unwrap();
    let [sound, picture] = ["tone.wav", "tone.png"].map(|name| folder.path().join(name));
    for (channels, sample_rate, bits_per_sample, sample_format) in [
        (1, 16_000, 16, SampleFormat::Int),
        (2, 44_100, 24, SampleFormat::Int),
        (2, 48_000, 32, SampleFormat::Float),
        (1, 8000, 8, SampleFormat::Int),
    ] {
        let tone = (0..sample_rate / 5)
            .map(|at| 0.5 * (std::f32::consts::TAU * 1000.0 * at as f32 / sample_rate as f32).sin());
        write(&sound, WavSpec { channels, sample_rate, bits_per_sample, sample_format }, tone);
        assert!(succeeds(example("spectrogram").args([&sound, &picture])).contains("wrote 21 frames of 80 bands"));
        let shades = image::open(&picture).unwrap().into_luma8();
        // 1 kHz is 15 on a scale that ends at 45.2, so of the peaks at each 81st of that, the 27th is nearest.
        let brightest = (0..80).max_by_key(|band| shades[(10, 319 - 4 * band)].0);
        assert!(brightest == Some(26) && shades[(10, 0)].0[0] < 64, "{sample_rate} Hz: band {brightest:?}");
    }
}

#[test]
fn a_bad_file_is_refused_in_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let [sound, picture] = ["sound.wav", "sound.png"].map(|name| folder.path().join(name));
    let refused = |words| fails(example("spectrogram").args([&sound, &picture]), words);
    let spec = WavSpec { channels: 1, sample_rate: 8000, bits_per_sample: 32, sample_format: SampleFormat::Float };
    refused("cannot read");
    write(&sound, spec, [].into_iter());
    refused("it has no samples");
    write(&sound, spec, [0.0, f32::NAN].into_iter());
    refused("sample 1 is NaN");
    let bytes = std::fs::read(&sound).unwrap();
    std::fs::write(&sound, &bytes[..bytes.len() - 2]).unwrap();
    refused("cut short");
    assert!(!picture.exists());
}

/// A mono WAV at 16 kHz, after a chunk of odd length. `stated` replaces the true lengths.
fn wav(tag: u16, bits: u16, extension: &[u8], data: &[u8], stated: Option<u32>) -> Vec<u8> {
    let chunk = |name: &[u8], body: &[u8], stated: Option<u32>| {
        [name, &stated.unwrap_or(body.len() as u32).to_le_bytes(), body, &[0][..body.len() % 2]].concat()
    };
    let format = [tag, 1, 16_000, 0, (2000 * u32::from(bits)) as u16, bits / 33, bits / 8, bits].map(u16::to_le_bytes);
    let format = chunk(b"fmt ", &[format.as_flattened(), extension].concat(), None);
    let chunks = [b"WAVE".to_vec(), format, chunk(b"note", b"odd", None), chunk(b"data", data, stated)];
    chunk(b"RIFF", &chunks.concat(), stated)
}

#[test]
fn files_as_other_programs_write_them_give_the_same_picture() {
    let folder = tempfile::tempdir().unwrap();
    let [sound, picture] = ["sound", "sound.png"].map(|name| folder.path().join(name));
    let draw = |bytes: Vec<u8>| {
        std::fs::write(&sound, bytes).unwrap();
        succeeds(example("spectrogram").args([&sound, &picture]));
        image::open(&picture).unwrap().into_luma8()
    };
    // A square wave of 1 kHz, at a level that µ-law has exactly.
    let wave = |high: &[u8], low: &[u8]| [high.repeat(8), low.repeat(8)].concat().repeat(200);
    let shorts = wave(&7932i16.to_le_bytes(), &(-7932i16).to_le_bytes());
    let clean = draw(wav(1, 16, &[], &shorts, None));
    let extensible = b"\x16\0\x18\0\x04\0\0\0\x01\0\0\0\0\0\x10\0\x80\0\0\xaa\0\x38\x9b\x71";
    let level = 7932.0 / 32768.0f64;
    for (name, bytes) in [
        (
            "24 in 32",
            wav(0xfffe, 32, extensible, &wave(&(7932i32 << 16).to_le_bytes(), &(-7932i32 << 16).to_le_bytes()), None),
        ),
        ("ffmpeg's pipe", wav(1, 16, &[], &shorts, Some(u32::MAX))),
        ("f64", wav(3, 64, &[], &wave(&level.to_le_bytes(), &(-level).to_le_bytes()), None)),
        ("µ-law", wav(7, 8, &[0, 0], &wave(&[0xa0], &[0x20]), None)),
        ("FLAC", std::fs::read(crate::common::fixture("runtime/square.flac")).unwrap()),
    ] {
        assert!(draw(bytes) == clean, "{name}");
    }
    let lossy = draw(std::fs::read(crate::common::fixture("runtime/square.mp3")).unwrap());
    assert_eq!((0..80).max_by_key(|band| lossy[(12, 319 - 4 * band)].0), Some(26));
}
