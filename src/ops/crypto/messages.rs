//! A batch of messages on the device.

use super::batch::Rows;
use crate::{Device, Error, Result, Tensor};

/// A batch of byte strings on the device, which may differ in length.
///
/// One made from tensors refers to them, so a graph that hashes it sees what they hold at each replay.
#[derive(Debug, Clone)]
pub struct Messages(Form);

#[derive(Debug, Clone)]
enum Form {
    Rows {
        rows: Tensor<u8>,
        lengths: Option<Tensor<u32>>,
    },
    /// End to end. `spans` has a row of lengths and a row of starts.
    Joined {
        bytes: Tensor<u8>,
        spans: Tensor<u32>,
        longest: usize,
    },
}

/// Messages as the sponge's kernel takes them.
pub(super) struct Placed {
    pub bytes: Tensor<u8>,
    /// No row, one of lengths, or also one of starts.
    pub spans: Tensor<u32>,
    /// From one start to the next, where `spans` has none.
    pub stride: usize,
    /// No message is longer.
    pub width: usize,
    /// Nor are all of them together.
    pub total: usize,
}

impl Messages {
    /// Uploads messages of any lengths.
    ///
    /// # Errors
    /// [`Error::Limit`] for 2³¹ bytes or more in all.
    pub fn from_slices(device: &Device, messages: &[impl AsRef<[u8]>]) -> Result<Self> {
        const OP: &str = "Messages::from_slices";
        let slices: Vec<&[u8]> = messages.iter().map(AsRef::as_ref).collect();
        let total = slices.iter().fold(0usize, |total, slice| total.saturating_add(slice.len()));
        device.expect_indexable(OP, total)?;
        let lengths = slices.iter().map(|slice| slice.len() as u32);
        let starts = lengths.clone().scan(0, |next, len| Some(std::mem::replace(next, *next + len)));
        let spans: Vec<u32> = lengths.clone().chain(starts).collect();
        Ok(Self(Form::Joined {
            bytes: Tensor::from_slice(device, &slices.concat(), [total])?,
            spans: Tensor::from_slice(device, &spans, [2, slices.len()])?,
            longest: lengths.max().unwrap_or(0) as usize,
        }))
    }

    /// Takes each row of a matrix as a message.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `rows` has two axes.
    pub fn from_rows(rows: &Tensor<u8>) -> Result<Self> {
        expect_matrix("Messages::from_rows", rows).map(|()| Self::of_rows(rows))
    }

    /// Takes the first `lengths[i]` bytes of row `i` as a message.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `rows` has two axes and `lengths` an element for each row. A length past the end of its
    /// row is an [`Error::Index`] of the op that meets it.
    pub fn from_padded(rows: &Tensor<u8>, lengths: &Tensor<u32>) -> Result<Self> {
        const OP: &str = "Messages::from_padded";
        expect_matrix(OP, rows)?;
        lengths.expect_shape(OP, "lengths", [rows.count()])?;
        lengths.expect_device(OP, "lengths", rows.device())?;
        Ok(Self(Form::Rows { rows: rows.clone(), lengths: Some(lengths.clone()) }))
    }

    /// The number of messages.
    pub fn count(&self) -> usize {
        match &self.0 {
            Form::Rows { rows, .. } => rows.count(),
            Form::Joined { spans, .. } => spans.shape()[1],
        }
    }

    /// The device that holds them.
    pub fn device(&self) -> &Device {
        let (Form::Rows { rows: bytes, .. } | Form::Joined { bytes, .. }) = &self.0;
        bytes.device()
    }

    pub(super) fn of_rows(rows: &Tensor<u8>) -> Self {
        Self(Form::Rows { rows: rows.clone(), lengths: None })
    }

    pub(super) fn placed(&self, op: &'static str) -> Result<Placed> {
        match &self.0 {
            Form::Joined { bytes, spans, longest } => Ok(Placed {
                bytes: bytes.clone(),
                spans: spans.clone(),
                stride: 0,
                width: *longest,
                total: bytes.numel(),
            }),
            Form::Rows { rows, lengths } => {
                let bytes = if rows.strides()[1] == 1 { rows.clone() } else { rows.untracked_contiguous(op)? };
                let spans = match lengths {
                    Some(lengths) => lengths.untracked_contiguous(op)?.unsqueezed(op, 0)?,
                    None => Tensor::uninit(op, rows.device(), [0, 0])?,
                };
                Ok(Placed { stride: bytes.stride(), bytes, spans, width: rows.shape()[1], total: rows.numel() })
            }
        }
    }
}

fn expect_matrix(op: &'static str, rows: &Tensor<u8>) -> Result<()> {
    if rows.rank() == 2 { Ok(()) } else { Err(Error::shape(op, "rows", "shape [count, length]", rows.shape())) }
}
