//! Tensors as the application's buffers, and its buffers as tensors.

use std::fmt;
use std::sync::Arc;

use ash::vk;

use crate::runtime::Storage;
use crate::tensor::Layout;
use crate::vulkan::Buffer;
use crate::{AnyTensor, Device, Element, Error, Result, Tensor};

/// Where a tensor's elements lie, from [`Tensor::export`]. They stay there while this lives, so keep it until the
/// application's work on them has finished.
///
/// The buffer can be a storage, uniform, vertex, index or indirect buffer, and either end of a copy.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ExportedBuffer {
    /// vulkern's own, so not the application's to destroy.
    pub buffer: vk::Buffer,
    /// The first element's place in it, in bytes.
    pub offset: u64,
    /// The size of all the elements.
    pub bytes: u64,
    /// The first element's device address.
    pub address: u64,
    /// The bytes from the buffer's start that are this tensor's or its other views'.
    #[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
    pub(super) extent: u64,
    _tensor: AnyTensor,
}

/// An application's buffer, for [`Tensor::from_buffer`].
#[derive(Clone)]
pub struct ForeignBuffer {
    /// It is bound, and has the usages `STORAGE_BUFFER`, `SHADER_DEVICE_ADDRESS`, `TRANSFER_SRC` and `TRANSFER_DST`.
    pub buffer: vk::Buffer,
    /// Its whole size, a multiple of 4.
    pub bytes: u64,
    /// What keeps it alive. vulkern drops this once no tensor and no unfinished work refers to the buffer.
    pub owner: Arc<dyn Send + Sync>,
}

impl fmt::Debug for ForeignBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForeignBuffer").field("buffer", &self.buffer).field("bytes", &self.bytes).finish()
    }
}

impl<T: Element> Tensor<T> {
    /// The buffer that holds the elements, for the application to read or write between [`Device::signal`] and
    /// [`Device::wait_for`]. Nothing is copied.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the device came from [`Device::from_raw`], and [`Error::Argument`] for a tensor that
    /// is empty or not contiguous.
    pub fn export(&self) -> Result<ExportedBuffer> {
        const OP: &str = "export";
        if !self.is_contiguous() || self.numel() == 0 {
            let got = format!("shape {:?} with strides {:?}", self.shape(), self.strides());
            return Err(Error::argument(OP, "input", "contiguous and not empty", got));
        }
        let (block, extent) = self.storage().export(OP)?;
        let [offset, bytes] = [self.layout().offset, self.numel()].map(|elements| (elements * T::DTYPE.bytes()) as u64);
        Ok(ExportedBuffer {
            buffer: block.raw,
            offset,
            bytes,
            address: block.address + offset,
            extent,
            _tensor: self.detach().into(),
        })
    }

    /// A contiguous tensor over the application's buffer, from byte `offset` on. Nothing is copied. Tensors over one
    /// buffer may overlap and differ in type: ops on them are ordered as those on views are.
    ///
    /// # Safety
    /// The buffer is of this device's [`RawDevice`](super::RawDevice) and as [`ForeignBuffer`] says. vulkern's queue
    /// family may use it, and its memory is that of no other buffer that vulkern has.
    ///
    /// # Errors
    /// As [`export`](Self::export), [`Error::Argument`] for an offset inside an element or a buffer that does not start
    /// at a multiple of 16 bytes, and [`Error::Limit`] if the tensor would pass the buffer's end.
    pub unsafe fn from_buffer(
        device: &Device,
        buffer: &ForeignBuffer,
        offset: u64,
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        const OP: &str = "from_buffer";
        let size = T::DTYPE.bytes() as u64;
        if !offset.is_multiple_of(size) || offset > buffer.bytes {
            return Err(Error::argument(OP, "offset", format_args!("a multiple of {size} within the buffer"), offset));
        }
        let mut layout = Layout::contiguous(OP, shape.as_ref())?;
        layout.offset = (offset / size) as usize;
        // SAFETY: as the caller promises.
        let wrap = |gpu: &_| unsafe { Buffer::foreign(gpu, buffer.buffer, buffer.bytes, buffer.owner.clone()) };
        let storage = Storage::import(
            OP,
            device,
            T::DTYPE,
            layout.offset.saturating_add(layout.numel()),
            buffer.buffer.into(),
            wrap,
        )?;
        Ok(Self::on_storage(storage, layout))
    }
}
