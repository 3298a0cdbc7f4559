//! The values of a GGUF header, read in place.

use std::borrow::Cow;

/// Arrays of arrays go no deeper.
const MAX_DEPTH: u32 = 8;
const TEXT: u32 = 8;
const ARRAY: u32 = 9;

/// A value of a GGUF file's metadata.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum GgufValue<'a> {
    /// Any integer, signed or not.
    Integer(i128),
    /// An `f32` or an `f64`.
    Float(f64),
    /// A flag.
    Bool(bool),
    /// A string. Bytes that are not UTF-8 become U+FFFD.
    Text(Cow<'a, str>),
    /// Values of one type.
    Array(GgufArray<'a>),
}

/// The elements of an array, which are decoded as they are asked for.
#[derive(Clone)]
pub struct GgufArray<'a> {
    kind: u32,
    left: usize,
    reader: Reader<'a>,
}

impl<'a> Iterator for GgufArray<'a> {
    type Item = GgufValue<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        // The whole header was read once when the file was opened.
        self.reader.value(self.kind, 0).ok()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for GgufArray<'_> {}

impl std::fmt::Debug for GgufArray<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{} values]", self.left)
    }
}

/// Its errors follow the file's name in a message.
#[derive(Clone)]
pub struct Reader<'a> {
    /// The start of a file of `file_len` bytes.
    pub bytes: &'a [u8],
    pub file_len: u64,
    /// Past the end of `bytes` after an error that more of the file would mend.
    pub at: usize,
}

impl<'a> Reader<'a> {
    /// Tests that `count` things of at least `each` bytes can follow.
    pub fn room(&self, count: u64, each: u64) -> Result<usize, String> {
        match self.at as u128 + u128::from(count) * u128::from(each) {
            needed if needed > self.file_len.into() => Err(cut_short(self.file_len, needed)),
            _ => Ok(count as usize),
        }
    }

    fn take(&mut self, count: u64, each: u64) -> Result<&'a [u8], String> {
        let len = self.room(count, each)? * each as usize;
        self.at += len;
        self.bytes
            .get(self.at - len..self.at)
            .ok_or_else(|| format!("has a header past the limit of {} bytes", self.bytes.len()))
    }

    /// An unsigned little-endian integer of `len` bytes.
    pub fn number(&mut self, len: u64) -> Result<u64, String> {
        Ok(self.take(len, 1)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn text(&mut self) -> Result<Cow<'a, str>, String> {
        let len = self.number(8)?;
        Ok(String::from_utf8_lossy(self.take(len, 1)?))
    }

    /// A type, and then a value of it.
    pub fn typed_value(&mut self) -> Result<GgufValue<'a>, String> {
        let kind = self.number(4)? as u32;
        self.value(kind, 0)
    }

    fn value(&mut self, kind: u32, depth: u32) -> Result<GgufValue<'a>, String> {
        let len = least_bytes(kind)?;
        Ok(match kind {
            TEXT => GgufValue::Text(self.text()?),
            ARRAY if depth == MAX_DEPTH => return Err(format!("nests arrays past the limit of {MAX_DEPTH}")),
            ARRAY => {
                let (kind, count) = (self.number(4)? as u32, self.number(8)?);
                let array = GgufArray { kind, left: self.room(count, least_bytes(kind)?)?, reader: self.clone() };
                match kind {
                    TEXT | ARRAY => (0..count).try_for_each(|_| self.value(kind, depth + 1).map(drop))?,
                    _ => self.take(count, least_bytes(kind)?).map(drop)?,
                }
                GgufValue::Array(array)
            }
            6 => GgufValue::Float(f32::from_bits(self.number(len)? as u32).into()),
            12 => GgufValue::Float(f64::from_bits(self.number(len)?)),
            7 => GgufValue::Bool(self.number(len)? != 0),
            1 | 3 | 5 | 11 => GgufValue::Integer(i128::from(self.number(len)?) << (128 - 8 * len) >> (128 - 8 * len)),
            _ => GgufValue::Integer(self.number(len)?.into()),
        })
    }
}

pub fn cut_short(len: u64, needed: u128) -> String {
    format!("is cut short, or its header is damaged: it has {len} bytes of at least {needed}")
}

/// The bytes of a number, or those of an empty string or array.
fn least_bytes(kind: u32) -> Result<u64, String> {
    let known = [1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8].get(kind as usize);
    known.copied().ok_or_else(|| format!("has a value of the unknown type {kind}"))
}
