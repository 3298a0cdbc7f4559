//! GGUF files, in which llama.cpp keeps a model. No size in a header is used before it is checked against the file.

mod splits;
mod value;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

pub(crate) use splits::Splits;
pub use value::{GgufArray, GgufValue};
use value::{Reader, cut_short};

use super::failure;
use super::file::Opened;
use crate::{Device, QuantFormat, QuantTensor, Result};

/// Of keys, and of tensors.
const MAX_ENTRIES: usize = 1 << 20;
/// A header does not tell its length, so these are tried in turn.
const HEADER_BYTES: [u64; 3] = [1 << 20, 16 << 20, 256 << 20];

/// A GGUF file of version 2 or 3, whose tensors are read when they are asked for.
pub struct Gguf {
    file: Opened,
    header: Vec<u8>,
    /// Where each value's type stands.
    metadata: BTreeMap<String, usize>,
    tensors: BTreeMap<String, Entry>,
}

#[derive(Debug)]
struct Entry {
    shape: Vec<usize>,
    /// ggml's number for the type.
    kind: u64,
    /// Empty for a type that has no format.
    bytes: Range<u64>,
}

impl Gguf {
    /// Reads the header.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) for a file that is missing, cut short, damaged or of another kind.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let file = Opened::new(path.as_ref())?;
        let mut gguf = Self { file, header: Vec::new(), metadata: BTreeMap::new(), tensors: BTreeMap::new() };
        let mut outcome = Ok(());
        for len in HEADER_BYTES {
            let mut header = gguf.file.read(0..len.min(gguf.file.len))?;
            let mut reader = Reader { bytes: &header, file_len: gguf.file.len, at: 0 };
            gguf.metadata.clear();
            outcome = gguf.read_header(&mut reader);
            if reader.at <= header.len() {
                header.truncate(reader.at);
                gguf.header = header;
                break;
            }
        }
        outcome.map(|()| gguf).map_err(|why| failure(path.as_ref(), why))
    }

    fn read_header(&mut self, reader: &mut Reader) -> Result<(), String> {
        if reader.number(4)? != u64::from(u32::from_le_bytes(*b"GGUF")) {
            return Err(format!(
                "is not a GGUF file: it starts with \"{}\"",
                reader.bytes[..reader.bytes.len().min(24)].escape_ascii()
            ));
        }
        match reader.number(4)? as u32 {
            2 | 3 => {}
            version if matches!(version.swap_bytes(), 2 | 3) => {
                return Err("is big-endian, which vulkern does not read".into());
            }
            version => return Err(format!("has GGUF version {version}, and vulkern reads 2 and 3")),
        }
        let counts = [reader.number(8)?, reader.number(8)?];
        let (tensors, keys) = (reader.room(counts[0], 24)?, reader.room(counts[1], 13)?);
        if tensors.max(keys) > MAX_ENTRIES {
            return Err(format!("has {tensors} tensors and {keys} keys, past the limit of {MAX_ENTRIES}"));
        }
        for _ in 0..keys {
            let key = reader.text()?;
            if self.metadata.insert(key.to_string(), reader.at).is_some() {
                return Err(format!("has the key {key:?} twice"));
            }
            reader.typed_value()?;
        }
        let alignment = self.metadata.get("general.alignment").map(|&at| Reader { at, ..*reader }.typed_value());
        let alignment = match alignment.transpose()?.unwrap_or(GgufValue::Integer(32)) {
            GgufValue::Integer(bytes @ 8..=0xffff_ffff) if bytes % 8 == 0 => bytes as u128,
            other => return Err(format!("has the alignment {other:?}, which is no positive multiple of 8")),
        };

        let mut listed = Vec::new();
        for _ in 0..tensors {
            let (name, rank) = (reader.text()?, reader.number(4)?);
            if rank > 4 {
                return Err(format!("gives {name:?} {rank} axes, past the limit of 4"));
            }
            let sizes = (0..rank).map(|_| reader.number(8).map(|size| usize::try_from(size).unwrap_or(usize::MAX)));
            let mut shape = sizes.collect::<Result<Vec<_>, _>>()?;
            shape.reverse();
            let (kind, offset) = (reader.number(4)?, reader.number(8)?);
            listed.push((u128::from(offset), name, shape, kind));
        }
        listed.sort();
        let data = (reader.at as u128).next_multiple_of(alignment);
        let mut end = 0;
        for (offset, name, shape, kind) in listed {
            let (&width, outer) = shape.split_last().unwrap_or((&1, &[]));
            let row = format_of(kind).map_or(Some(0), |format| format.row_bytes(width));
            let len = row.and_then(|row| outer.iter().try_fold(row, |len, &size| len.checked_mul(size)));
            let len = len
                .ok_or_else(|| format!("gives {name:?} the shape {shape:?}, which is too large or not whole blocks"))?;
            if offset % alignment != 0 || len > 0 && data + offset < end {
                return Err(format!("puts {name:?} at {offset}, which is misaligned or inside another tensor"));
            }
            let start = data + offset;
            end = end.max(start + len as u128);
            if end > self.file.len.into() {
                return Err(cut_short(self.file.len, end));
            }
            if self
                .tensors
                .insert(name.to_string(), Entry { shape, kind, bytes: start as u64..start as u64 + len as u64 })
                .is_some()
            {
                return Err(format!("has the tensor {name:?} twice"));
            }
        }
        Ok(())
    }

    /// The keys of the metadata, sorted.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.metadata.keys().map(String::as_str)
    }

    /// The value of a key, such as `general.architecture`.
    pub fn metadata(&self, key: &str) -> Option<GgufValue<'_>> {
        Reader { bytes: &self.header, file_len: self.file.len, at: *self.metadata.get(key)? }.typed_value().ok()
    }

    /// The names of the tensors, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The shape of a tensor in PyTorch's order, which is the reverse of the file's.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.tensors.get(name).map(|entry| &entry.shape[..])
    }

    /// Uploads a tensor, still packed.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if there is none of that name, or its type is no [`QuantFormat`].
    pub fn tensor(&self, device: &Device, name: &str) -> Result<QuantTensor> {
        let Entry { shape, kind, bytes } =
            self.tensors.get(name).ok_or_else(|| failure(&self.file.path, format_args!("has no tensor {name:?}")))?;
        let unknown = || {
            failure(&self.file.path, format_args!("holds {name:?} in ggml's type {kind}, which vulkern does not read"))
        };
        let shape = if shape.is_empty() { &[1] } else { &shape[..] };
        let format = format_of(*kind).ok_or_else(unknown)?;
        let bytes = self.file.read(bytes.clone())?;
        self.file.expect_unchanged()?;
        QuantTensor::from_bytes(device, format, shape, &bytes)
    }
}

impl std::fmt::Debug for Gguf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Gguf({:?}, {} keys, {} tensors)", self.file.path, self.metadata.len(), self.tensors.len())
    }
}

fn format_of(kind: u64) -> Option<QuantFormat> {
    use QuantFormat::*;
    let runs: [(u64, &[QuantFormat]); 5] = [
        (0, &[F32, F16, Q4_0, Q4_1]),
        (6, &[Q5_0, Q5_1, Q8_0, Q8_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K]),
        (16, &[IQ2_XXS, IQ2_XS, IQ3_XXS, IQ1_S, IQ4_NL, IQ3_S, IQ2_S, IQ4_XS]),
        (29, &[IQ1_M, Bf16]),
        (39, &[MXFP4]),
    ];
    runs.into_iter().find_map(|(first, formats)| formats.get(kind.checked_sub(first)? as usize).copied())
}
