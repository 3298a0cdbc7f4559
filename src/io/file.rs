//! A file that is read a range at a time. It is not mapped, since a map of a file that shrinks kills the process.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use same_file::Handle;

use super::failure;
use crate::{Error, Result};

/// safetensors' limit on a header, which serves for any JSON.
pub const MAX_JSON_BYTES: u64 = 100_000_000;

#[derive(Debug)]
pub struct Opened {
    pub path: PathBuf,
    pub len: u64,
    file: File,
    modified: Option<SystemTime>,
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| failure(path, format_args!("cannot be read: {error}"))
}

impl Opened {
    pub fn new(path: &Path) -> Result<Self> {
        // Opening a pipe would wait for a writer.
        if !path.metadata().map_err(unreadable(path))?.is_file() {
            return Err(failure(path, "is not a regular file"));
        }
        let file = File::open(path).map_err(unreadable(path))?;
        let metadata = file.metadata().map_err(unreadable(path))?;
        Ok(Self { path: path.into(), len: metadata.len(), modified: metadata.modified().ok(), file })
    }

    /// A file that has been replaced by a rename, as a save does it, is still the one that was opened.
    pub fn expect_unchanged(&self) -> Result<()> {
        let now = self.file.metadata().map_err(unreadable(&self.path))?;
        match (now.len(), now.modified().ok()) == (self.len, self.modified) {
            true => Ok(()),
            false => Err(failure(&self.path, "has been changed since it was opened")),
        }
    }

    /// Whether its path now leads to another file.
    pub fn is_replaced(&self) -> Result<bool> {
        let compare = || Ok(Handle::from_file(self.file.try_clone()?)? != Handle::from_path(&self.path)?);
        compare().map_err(unreadable(&self.path))
    }

    /// All of it, without a byte order mark.
    pub fn text(&self) -> Result<String> {
        if self.len > MAX_JSON_BYTES {
            return Err(failure(&self.path, format_args!("is past the limit of {MAX_JSON_BYTES} bytes")));
        }
        let text = String::from_utf8(self.read(0..self.len)?)
            .map_err(|error| failure(&self.path, format_args!("is not UTF-8: {error}")))?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = crate::error::zeroed("load", (range.end - range.start) as usize)?;
        if let Err(error) = read_exact_at(&self.file, &mut bytes, range.start) {
            return self.expect_unchanged().and(Err(unreadable(&self.path)(error)));
        }
        Ok(bytes)
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, mut bytes: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        match std::os::windows::fs::FileExt::seek_read(file, bytes, offset)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => (bytes, offset) = (&mut bytes[count..], offset + count as u64),
        }
    }
    Ok(())
}

/// A text file's content, without a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    Opened::new(path)?.text()
}
