//! One safetensors file.

use std::ops::Range;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::failure;
use super::file::{MAX_JSON_BYTES, Opened};
use crate::Result;

#[derive(Debug)]
pub struct SafetensorsFile {
    pub file: Opened,
    pub header: Metadata,
    data_start: u64,
}

impl SafetensorsFile {
    /// The lengths are checked here, since the crate's own sum of them can overflow and its errors give none.
    pub fn open(path: &Path) -> Result<Self> {
        let file = Opened::new(path)?;
        let len = file.len;
        let cut = |needed: u128| failure(path, format_args!("is cut short: it has {len} bytes of at least {needed}"));
        let foreign = |why: &dyn std::fmt::Display| failure(path, format_args!("is not a safetensors file: {why}"));
        let start = file.read(0..len.min(24))?;
        let (header_len, rest) = start.split_first_chunk().ok_or_else(|| cut(8))?;
        let header_len = u64::from_le_bytes(*header_len);
        if header_len > MAX_JSON_BYTES {
            if rest.starts_with(b"{\"") {
                let reason = format_args!("has a header of {header_len} bytes, past the limit of {MAX_JSON_BYTES}");
                return Err(failure(path, reason));
            }
            return Err(foreign(&format_args!("it starts with \"{}\"", start.escape_ascii())));
        }
        let data_start = 8 + header_len;
        if data_start > len {
            return Err(cut(data_start.into()));
        }
        let header: Metadata = serde_json::from_slice(&file.read(8..data_start)?).map_err(|error| foreign(&error))?;
        match u128::from(data_start) + header.data_len() as u128 {
            whole if whole > len.into() => Err(cut(whole)),
            whole if whole < len.into() => {
                Err(foreign(&format_args!("it has {len} bytes, and its header says {whole}")))
            }
            _ => Ok(Self { file, header, data_start }),
        }
    }

    /// The stored bytes of some of a tensor's elements, which take whole bytes.
    pub fn read(&self, info: &TensorInfo, elements: Range<usize>) -> Result<Vec<u8>> {
        let at = |element: usize| self.data_start + (info.data_offsets.0 + element * (info.dtype.bitsize() / 8)) as u64;
        self.file.read(at(elements.start)..at(elements.end))
    }
}
