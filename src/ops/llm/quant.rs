//! Packed tensors: making them, and reading their rows.
//!
//! Reference: the Python package `gguf`.

use std::fmt;

use super::format::{DECODED_AT_ONCE, QuantFormat};
use crate::runtime::on_cores;
use crate::tensor::{Dims, Layout};
use crate::{Device, Error, Float, Index, Result, Tensor, f16};

/// Bytes that one core rearranges at a time, and how many such slices the host holds at once.
const SLICE: usize = 2 << 20;
const SLICES: usize = 16;
/// Values that one launch packs, well within its 32-bit indices.
const PACKED_AT_ONCE: usize = 1 << 29;

/// A tensor whose last axis is packed in a [`QuantFormat`]. Kernels read it as it is, and it never changes.
///
/// ```
/// use vulkern::{Device, QuantFormat, Tensor};
///
/// let device = Device::new()?;
/// let weight = Tensor::<f32>::full(&device, [3, 64], 0.5)?.quantize(QuantFormat::Q4_0)?;
/// assert_eq!(weight.to_bytes()?.len(), 3 * 2 * 18);
/// assert_eq!(Tensor::<f32>::ones(&device, [64])?.quant_matmul(&weight)?.to_vec()?, [32.0; 3]);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Clone)]
pub struct QuantTensor {
    format: QuantFormat,
    shape: Dims,
    /// The two parts of each row, as [rows, words]. The elements are only bits.
    pub(super) body: Tensor<f16>,
    pub(super) rest: Tensor<f16>,
    pub(super) codebook: Tensor<u32>,
}

/// A launcher, with the fields that all kernels on packed data have filled in from a [`QuantTensor`].
macro_rules! packed {
    ($kernel:ident { $($field:tt)* } on $packed:expr) => {{
        let (packed, cut) = ($packed, $packed.format().cut());
        $crate::kernels::$kernel {
            body: &packed.body,
            rest: &packed.rest,
            codebook: &packed.codebook,
            pieces: packed.pieces(),
            entries: packed.codebook.numel(),
            format: cut.kernel,
            block: cut.block,
            body_words: cut.words().0,
            rest_words: cut.words().1,
            $($field)*
        }
    }};
}
pub(super) use packed;

impl QuantTensor {
    /// A tensor from its rows' bytes, as a GGUF file has them.
    ///
    /// # Errors
    /// [`Error::Shape`] for a shape that is empty or does not end in whole blocks, or the wrong number of bytes.
    pub fn from_bytes(device: &Device, format: QuantFormat, shape: impl AsRef<[usize]>, bytes: &[u8]) -> Result<Self> {
        const OP: &str = "from_bytes";
        let shape = shape.as_ref();
        let (rows, width, row_bytes) = sizes(OP, format, shape)?;
        if rows.checked_mul(row_bytes) != Some(bytes.len()) {
            let expected = format_args!("{rows} rows of {row_bytes} bytes, for {shape:?} in {format}");
            return Err(Error::shape(OP, "bytes", expected, &[bytes.len()]));
        }
        let packed = Self::uninit(OP, device, format, shape)?;
        let (run, own) = format.cut().run(width);
        let pitch = format.cut().row_words(width).0 * 2;
        if own.len() == run && pitch == row_bytes {
            return packed.body.storage().upload(OP, 0, bytes).map(|()| packed);
        }
        let rearrange = |(rows, [body, rest]): (&[u8], &mut [Vec<u8>; 2])| {
            for row in rows.chunks(row_bytes) {
                for run in row.chunks(run) {
                    body.extend_from_slice(&run[own.clone()]);
                    rest.extend_from_slice(&run[..own.start]);
                    rest.extend_from_slice(&run[own.end..]);
                    rest.resize(rest.len().next_multiple_of(2), 0);
                }
                body.resize(body.len().next_multiple_of(pitch), 0);
            }
            Ok(())
        };
        let (slice_bytes, mut written) = (SLICE.next_multiple_of(row_bytes), [0; 2]);
        let mut buffers: [[Vec<u8>; 2]; SLICES] = Default::default();
        for chunk in bytes.chunks(SLICES * slice_bytes) {
            on_cores(chunk.chunks(slice_bytes).zip(&mut buffers), rearrange)?;
            for parts in &mut buffers[..chunk.len().div_ceil(slice_bytes)] {
                for ((part, bytes), at) in [&packed.body, &packed.rest].into_iter().zip(parts).zip(&mut written) {
                    part.storage().upload(OP, *at, bytes)?;
                    *at += bytes.len() / 2;
                    bytes.clear();
                }
            }
        }
        Ok(packed)
    }

    /// The bytes that [`from_bytes`](Self::from_bytes) takes. It waits for the device.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (body, rest) = (self.body.read("to_bytes")?, self.rest.read("to_bytes")?);
        let (cut, mut rest): (_, &[u8]) = (self.format.cut(), bytemuck::cast_slice(&rest));
        let (run, own) = cut.run(self.width());
        let mut bytes = Vec::new();
        let pitch = 2 * if cut.block == 1 { cut.row_words(self.width()).0 } else { cut.words().0 };
        for body in bytemuck::cast_slice::<_, u8>(&body).chunks(pitch) {
            let (around, later) = rest.split_at((run - own.len()).next_multiple_of(2));
            bytes.extend(
                [&around[..own.start], &body[..own.len()], &around[own.start..run - own.len()]].into_iter().flatten(),
            );
            rest = later;
        }
        Ok(bytes)
    }

    /// How it is packed.
    pub fn format(&self) -> QuantFormat {
        self.format
    }

    /// The size of each axis, in values.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.body.device()
    }

    /// The values, rounded to `T`.
    pub fn dequantize<T: Float>(&self) -> Result<Tensor<T>> {
        self.decoded("dequantize", None, 1, &self.shape[..self.shape.len() - 1])
    }

    /// The rows of this matrix that `ids` names, as [`Tensor::embedding`].
    ///
    /// # Errors
    /// An id out of range gives [`Error::Index`] when the result is read.
    pub fn quant_embedding<T: Float>(&self, ids: &Tensor<impl Index>) -> Result<Tensor<T>> {
        const OP: &str = "quant_embedding";
        if self.shape.len() != 2 {
            return Err(Error::shape(OP, "table", "2 axes", &self.shape));
        }
        ids.expect_device(OP, "ids", self.device())?;
        self.decoded(OP, Some(ids.index_words(OP)?), 1, ids.shape())
    }

    /// The runs of `each` rows that `ids` counts, of all that the axes before the last have.
    pub(super) fn gathered<T: Float>(&self, op: &'static str, ids: &Tensor<u32>, each: usize) -> Result<Tensor<T>> {
        self.decoded(op, Some((ids.clone(), false)), each, &[ids.numel(), each])
    }

    fn decoded<T: Float>(
        &self,
        op: &'static str,
        ids: Option<(Tensor<u32>, bool)>,
        each: usize,
        outer: &[usize],
    ) -> Result<Tensor<T>> {
        let rows = self.rows();
        let width = self.width();
        let (ids, signed) = ids.unzip();
        let y = Tensor::uninit(op, self.device(), [outer, &[width]].concat())?;
        let ids = ids.as_ref();
        let count = y.numel() / width;
        let signed = signed.unwrap_or(false);
        packed!(QuantRows { ids, y: &y, rows, count, each, width, signed } on self).launch_as(op).map(|()| y)
    }

    pub(super) fn uninit(op: &'static str, device: &Device, format: QuantFormat, shape: &[usize]) -> Result<Self> {
        let (rows, width, _) = sizes(op, format, shape)?;
        let (body, rest) = format.cut().row_words(width);
        let codebook = format.codebook();
        Ok(Self {
            format,
            shape: shape.into(),
            body: Tensor::uninit(op, device, [rows, body])?,
            rest: Tensor::uninit(op, device, [rows, rest])?,
            codebook: Tensor::from_slice(device, codebook, [codebook.len()])?,
        })
    }

    /// A view of `len` indices of the first axis.
    pub(crate) fn narrow(&self, start: usize, len: usize) -> Self {
        let each = self.rows() / self.shape[0];
        let mut shape = self.shape.clone();
        shape[0] = len;
        let [body, rest] = [&self.body, &self.rest].map(|part| part.sliced("narrow", 0, start * each, len * each, 1));
        Self { shape, body, rest, ..self.clone() }
    }

    /// The rows of matrices that have one format and one width.
    pub(crate) fn stacked(op: &'static str, matrices: &[Self]) -> Result<Self> {
        let [first, _, ..] = matrices else { return Ok(matrices[0].clone()) };
        let join =
            |part: fn(&Self) -> &Tensor<f16>| Tensor::concat_as(op, &matrices.iter().map(part).collect::<Vec<_>>(), 0);
        let (body, rest) = (join(|matrix| &matrix.body)?, join(|matrix| &matrix.rest)?);
        Ok(Self { shape: [body.shape()[0], first.width()][..].into(), body, rest, ..first.clone() })
    }

    /// The same values in memory of their own.
    pub(crate) fn copied(self, op: &'static str) -> Result<Self> {
        Ok(Self { body: self.body.untracked_copy(op)?, rest: self.rest.untracked_copy(op)?, ..self })
    }

    /// The same rows under other axes.
    pub(crate) fn reshaped(self, shape: &[usize]) -> Self {
        debug_assert_eq!(shape.iter().product::<usize>(), self.rows() * self.width());
        Self { shape: shape.into(), ..self }
    }

    /// A copy of the first or the second half of the rows of each matrix, in a tensor of three axes.
    pub(crate) fn half_of_each(&self, op: &'static str, half: usize) -> Result<Self> {
        let (count, rows) = (self.shape[0], self.shape[1] / 2);
        let take = |part: &Tensor<f16>| {
            let words = part.shape()[1];
            let own = part.reshaped(op, [count, 2, rows * words])?.narrow(1, half, 1)?;
            own.untracked_copy::<f16>(op)?.reshaped(op, [count * rows, words])
        };
        let shape = [count, rows, self.width()][..].into();
        Ok(Self { shape, body: take(&self.body)?, rest: take(&self.rest)?, ..self.clone() })
    }

    /// The values without a copy, if they are stored as `T` and need no padding.
    pub(super) fn as_plain<T: Float>(&self) -> Option<Tensor<T>> {
        let same = self.format == QuantFormat::plain(T::DTYPE) && T::DTYPE.bytes() == 2;
        (same && self.width().is_multiple_of(DECODED_AT_ONCE)).then(|| self.body.reinterpret())
    }

    pub(crate) fn rows(&self) -> usize {
        self.body.shape()[0]
    }

    pub(crate) fn width(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    pub(super) fn pieces(&self) -> usize {
        self.width().div_ceil(DECODED_AT_ONCE)
    }
}

/// The rows, the values in each, and its bytes.
fn sizes(op: &'static str, format: QuantFormat, shape: &[usize]) -> Result<(usize, usize, usize)> {
    let Some((&width, outer)) = shape.split_last().filter(|_| !shape.contains(&0)) else {
        return Err(Error::shape(op, "input", "at least one axis, and no empty one", shape));
    };
    let expected = || format!("a last axis of whole blocks of {} for {format}", format.block_len());
    let bytes = format.row_bytes(width).ok_or_else(|| Error::shape(op, "input", expected(), shape))?;
    Ok((Layout::contiguous(op, &[outer, &[1]].concat())?.numel(), width, bytes))
}

impl<T: Float> Tensor<T> {
    /// Packs the last axis, on the device, into the bits that ggml's reference quantisers give. It has no gradient.
    ///
    /// A block with a NaN or an infinity becomes NaNs.
    ///
    /// # Errors
    /// [`Error::Argument`] unless the format [is writable](QuantFormat::is_writable), and [`Error::Shape`] unless the
    /// last axis is whole blocks.
    pub fn quantize(&self, format: QuantFormat) -> Result<QuantTensor> {
        const OP: &str = "quantize";
        format.expect_writable(OP)?;
        let packed = QuantTensor::uninit(OP, self.device(), format, self.shape())?;
        let (all, width) = (packed.rows(), packed.width());
        let matrix = self.detach().untracked_contiguous(OP)?.reshaped(OP, [all, width])?;
        let span = PACKED_AT_ONCE.div_ceil(width);
        for start in (0..all).step_by(span) {
            let rows = span.min(all - start);
            let (x, part) =
                (&matrix.narrow(0, start, rows)?, packed.clone().reshaped(&[all, width]).narrow(start, rows));
            let peaks = (format == QuantFormat::Int8).then(|| x.abs()?.max(-1)).transpose()?;
            packed!(Quantize { x, peaks: peaks.as_ref(), rows, width } on &part).launch_as(OP)?;
        }
        Ok(packed)
    }
}

impl fmt::Debug for QuantTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QuantTensor<{}>({:?})", self.format, self.shape())
    }
}
