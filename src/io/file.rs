//! One safetensors file, mapped into memory.

use std::fs::File;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use safetensors::tensor::{Metadata, TensorInfo};

use super::failure;
use crate::Result;

/// The format's limit on a header, which serves for an index too.
pub const MAX_JSON_BYTES: u64 = 100_000_000;

#[derive(Debug)]
pub struct Mapped {
    pub path: PathBuf,
    pub header: Metadata,
    map: Mmap,
    data_start: usize,
}

pub fn map(path: &Path) -> Result<Mmap> {
    let unreadable = |error| failure(path, format_args!("cannot be read: {error}"));
    // Opening a pipe would wait for a writer.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(failure(path, "is not a regular file"));
    }
    let file = File::open(path).map_err(unreadable)?;
    // SAFETY: the map is only read, and `Weights::open` tells its caller that the file must not change in place.
    // Saving replaces a file by a rename, which leaves a map of the old one as it was.
    unsafe { Mmap::map(&file) }.map_err(unreadable)
}

impl Mapped {
    /// The lengths are checked here, since the crate's own sum of them can overflow and its errors give none.
    pub fn open(path: &Path) -> Result<Self> {
        let map = map(path)?;
        let len = map.len();
        let cut = |needed: u128| failure(path, format_args!("is cut short: it has {len} bytes of at least {needed}"));
        let foreign = |why: &dyn std::fmt::Display| failure(path, format_args!("is not a safetensors file: {why}"));
        let (header_len, rest) = map.split_first_chunk().ok_or_else(|| cut(8))?;
        let header_len = u64::from_le_bytes(*header_len);
        if header_len > MAX_JSON_BYTES {
            if rest.starts_with(b"{\"") {
                let reason = format_args!("has a header of {header_len} bytes, past the limit of {MAX_JSON_BYTES}");
                return Err(failure(path, reason));
            }
            return Err(foreign(&format_args!("it starts with \"{}\"", map[..len.min(24)].escape_ascii())));
        }
        let data_start = 8 + header_len as usize;
        let text = rest.get(..header_len as usize).ok_or_else(|| cut(data_start as u128))?;
        let header: Metadata = serde_json::from_slice(text).map_err(|error| foreign(&error))?;
        match data_start as u128 + header.data_len() as u128 {
            whole if whole > len as u128 => Err(cut(whole)),
            whole if whole < len as u128 => {
                Err(foreign(&format_args!("it has {len} bytes, and its header says {whole}")))
            }
            _ => Ok(Self { path: path.to_owned(), header, map, data_start }),
        }
    }

    pub fn data(&self, info: &TensorInfo) -> &[u8] {
        &self.map[self.data_start..][info.data_offsets.0..info.data_offsets.1]
    }
}
