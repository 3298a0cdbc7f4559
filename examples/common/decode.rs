//! Reading a photo.

use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};

/// The photo in a file, turned upright.
pub fn decode(path: &Path) -> Result<DynamicImage, String> {
    let decode = || -> ImageResult<DynamicImage> {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        // A small file can claim any size.
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut photo = DynamicImage::from_decoder(decoder)?;
        photo.apply_orientation(orientation);
        Ok(photo)
    };
    decode().map_err(|error| format!("cannot read {path:?} as a PNG or a JPEG: {error}"))
}
