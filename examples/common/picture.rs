//! Writing an example's picture.

use std::io::Cursor;
use std::path::Path;

use image::{ImageFormat, ImageResult, RgbImage};

/// The format that `output` names, found before any work is done. It must not be the `input` file.
pub fn format(output: &Path, input: &Path) -> Result<ImageFormat, String> {
    // Opening a pipe here would wait for its other end.
    if output.is_file() && input.is_file() && same_file::is_same_file(output, input).unwrap_or(false) {
        return Err(format!("cannot write {output:?}: it is the input"));
    }
    if output.parent().is_some_and(|folder| !Path::new(".").join(folder).is_dir()) {
        return Err(format!("cannot write {output:?}: there is no such folder"));
    }
    let format = ImageFormat::from_path(output).ok().filter(ImageFormat::writing_enabled);
    format.ok_or(format!("cannot write {output:?}: its name must end in .png or .jpg"))
}

/// Encodes first, so that a picture that the format cannot hold leaves an old file as it is.
pub fn write(picture: &RgbImage, path: &Path, format: ImageFormat) -> Result<(), String> {
    let write = || -> ImageResult<()> {
        let mut bytes = Cursor::new(Vec::new());
        picture.write_to(&mut bytes, format)?;
        Ok(std::fs::write(path, bytes.into_inner())?)
    };
    write().map_err(|error| format!("cannot write {path:?}: {error}"))
}
