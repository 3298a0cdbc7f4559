//! Reading a photo.

use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};

/// The photo in a file, turned upright.
pub fn decode(path: &Path) -> Result<DynamicImage, String> {
    let decode = || -> ImageResult<DynamicImage> {
        let reader = ImageReader::open(path)?.with_guessed_format()?;
        // The decoder would fill what is missing with grey.
        if reader.format() == Some(ImageFormat::Jpeg) && !reaches_its_end(&std::fs::read(path)?) {
            return Err(std::io::Error::other("it is cut short").into());
        }
        let mut decoder = reader.into_decoder()?;
        // A small file can claim any size.
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut photo = DynamicImage::from_decoder(decoder)?;
        photo.apply_orientation(orientation);
        Ok(photo)
    };
    decode().map_err(|error| format!("cannot read {path:?} as a PNG, a JPEG or a WebP: {error}"))
}

/// Whether a JPEG has its end marker (ITU T.81, annex B). Segments are stepped over, since a thumbnail has one too.
fn reaches_its_end(mut rest: &[u8]) -> bool {
    loop {
        let step = match *rest {
            [0xff, 0xd9, ..] => return true,
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            [_, ..] => 1,
            [] => return false,
        };
        rest = rest.get(step..).unwrap_or_default();
    }
}
