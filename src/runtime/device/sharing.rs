//! Buffers and semaphores that the application has too.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::handle::Device;
use super::options::Mode;
use super::storage::Storage;
use crate::runtime::launch::capture;
use crate::runtime::lower::audit;
use crate::runtime::memory::{Block, Memory};
use crate::vulkan::{Buffer, BufferId, Point};
use crate::{DType, Error, Result};

/// The one memory of each shared buffer, so that all its tensors are known to overlap.
#[derive(Default)]
struct SharedBuffers(Mutex<FxHashMap<BufferId, Weak<Memory>>>);

impl Device {
    fn expect_shared(&self, op: &'static str) -> Result<()> {
        capture::refuse(op, "a replay could not repeat it")?;
        let reason = "it needs a device from `Device::from_raw`, or from the feature `wgpu`".into();
        if self.gpu().is_foreign() { Ok(()) } else { Err(Error::Unsupported { op, reason }) }
    }

    /// Nothing is submitted while the result lives.
    #[cfg(feature = "wgpu")]
    pub(crate) fn pause(&self) -> impl Sized + '_ {
        self.stream()
    }

    /// Puts all later work behind `wait`, or reaches `signal` after all earlier work.
    pub(crate) fn meet(&self, op: &'static str, wait: Option<Point>, signal: Option<Point>) -> Result<()> {
        self.expect_shared(op)?;
        self.stream().meet(wait, signal)
    }
}

impl Storage {
    /// The first `len` elements of the buffer `id`, which `wrap` gives unless it has a tensor already.
    pub fn import(
        op: &'static str,
        device: &Device,
        dtype: DType,
        len: usize,
        id: BufferId,
        wrap: impl FnOnce(&Arc<crate::vulkan::Gpu>) -> Buffer,
    ) -> Result<Arc<Self>> {
        device.expect_shared(op)?;
        let buffers = device.attached::<SharedBuffers>();
        let mut known = buffers.0.lock();
        known.retain(|_, memory| memory.strong_count() > 0);
        let memory = match known.get(&id).and_then(Weak::upgrade) {
            Some(memory) => memory,
            None => {
                let buffer = wrap(device.gpu());
                if !buffer.address.is_multiple_of(16) || !buffer.bytes.is_multiple_of(4) {
                    let got = format!("{} bytes at {:#x}", buffer.bytes, buffer.address);
                    return Err(Error::argument(op, "buffer", "a multiple of 4 bytes, at a multiple of 16", got));
                }
                let bytes = buffer.bytes;
                Memory::of(device.pool().adopt(buffer), bytes)
            }
        };
        memory.share();
        known.insert(id, Arc::downgrade(&memory));
        drop(known);
        let bytes = (len as u64).saturating_mul(dtype.bytes() as u64);
        Error::within(op, bytes, memory.bytes, "bytes of the buffer")?;
        Error::within(op, bytes, device.info().limits.tensor_bytes, "bytes in a tensor")?;
        let mut shadow = None;
        if device.mode() == Mode::Audit {
            // Audit follows each word of an `i64`.
            let len = len * dtype.bytes().div_ceil(4);
            let words = Memory::of(device.allocate(4 * len as u64, crate::vulkan::Usage::Device)?, 4 * len as u64);
            device.enqueue(op, (len > 0).then(|| audit::settle(&words, 0..len)))?;
            shadow = Some(words);
        }
        Ok(Arc::new(Self { memory, shadow, element_bytes: dtype.bytes(), device: device.clone() }))
    }

    /// The block whose first bytes are the elements, and how many those are.
    pub fn export(&self, op: &'static str) -> Result<(Arc<Block>, u64)> {
        self.device.expect_shared(op)?;
        let block = self.memory.block(op)?.into_owned();
        self.memory.share();
        let buffers = self.device.attached::<SharedBuffers>();
        let mut known = buffers.0.lock();
        known.retain(|_, memory| memory.strong_count() > 0);
        known.insert(block.raw.into(), Arc::downgrade(&self.memory));
        Ok((block, self.memory.bytes))
    }
}
