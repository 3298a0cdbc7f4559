//! The memory behind a tensor, and copies between it and the host.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::command::{Command, Region};
use super::cores::{read_slices, write_slices};
use super::pool::Block;
use super::{Device, Mode, audit, capture, secret};
use crate::vulkan::Usage;
use crate::{DType, Error, Result};

/// Large transfers go through staging blocks of this size, so that copying overlaps and host memory stays bounded.
pub(super) const PIECE: usize = 8 << 20;
/// The pieces that the host's cores copy together.
const WAVE: usize = 16 * PIECE;

/// Bytes that commands can refer to. Inside a capture they have no address yet.
pub struct Memory {
    pub bytes: u64,
    block: OnceLock<Arc<Block>>,
    version: AtomicU64,
    /// For a secret, the device that wipes it once neither a handle nor a command refers to it.
    wiper: Option<Device>,
}

impl Memory {
    pub(super) fn new(bytes: u64, wiper: Option<Device>) -> Arc<Self> {
        // Rounded so that a fill, which takes whole words, can reach every byte.
        Arc::new(Self { bytes: bytes.next_multiple_of(4), block: OnceLock::new(), version: AtomicU64::new(0), wiper })
    }

    pub fn is_secret(&self) -> bool {
        self.wiper.is_some()
    }

    pub fn place(&self, block: Arc<Block>) {
        let _ = self.block.set(block);
    }

    pub fn block(&self, op: &'static str) -> Result<&Arc<Block>> {
        self.block
            .get()
            .ok_or(Error::Capture { op, reason: "a tensor was made in a capture that failed or has not ended" })
    }

    pub fn note_write(&self) {
        self.version.fetch_add(1, Relaxed);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(device) = &self.wiper
            && let Some(block) = self.block.take()
        {
            secret::wipe(device, block);
        }
    }
}

/// The elements that a tensor and its views share.
pub struct Storage {
    pub(super) memory: Arc<Memory>,
    /// Audit's word for each element.
    pub(super) shadow: Option<Arc<Memory>>,
    pub(super) element_bytes: usize,
    device: Device,
}

impl Storage {
    /// Uninitialised elements. In `Audit` they are NaNs, and a kernel that reads one faults.
    pub fn new(op: &'static str, device: &Device, dtype: DType, len: usize) -> Result<Arc<Self>> {
        Self::with_secrecy(op, device, dtype, len, false)
    }

    /// As [`Self::new`]. `secret` elements lie outside the pool, and are wiped when they are released.
    pub(super) fn with_secrecy(
        op: &'static str,
        device: &Device,
        dtype: DType,
        len: usize,
        secret: bool,
    ) -> Result<Arc<Self>> {
        if secret {
            capture::refuse(op, "a graph would keep its secrets, and repeat its randomness at each replay")?;
        }
        let (bytes, audited) = (len as u64 * dtype.bytes() as u64, device.mode() == Mode::Audit);
        let (limit, shadow_bytes) = (device.info().limits.tensor_bytes, 4 * len as u64);
        Error::within(op, bytes, limit, "bytes in a tensor")?;
        if audited {
            Error::within(op, len, limit / 4, "elements in an audited tensor")?;
        }
        let shadow = audited.then(|| Memory::new(shadow_bytes, None));
        let memory = Memory::new(bytes, secret.then(|| device.clone()));
        let storage = Arc::new(Self { memory, shadow, element_bytes: dtype.bytes(), device: device.clone() });
        if !capture::defer(op, &storage)? {
            for memory in storage.memories() {
                let allocate = if memory.is_secret() { Device::allocate_apart } else { Device::allocate };
                memory.place(allocate(device, memory.bytes, Usage::Device)?);
            }
        }
        if let (Some(shadow), true) = (&storage.shadow, len > 0) {
            device.enqueue(
                op,
                [Command::fill(Region::whole(&storage.memory), !0), Command::fill(Region::whole(shadow), 0)],
            )?;
        }
        Ok(storage)
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Changes with every write.
    pub fn version(&self) -> u64 {
        self.memory.version.load(Relaxed)
    }

    pub(super) fn memories(&self) -> impl Iterator<Item = &Arc<Memory>> {
        std::iter::once(&self.memory).chain(&self.shadow)
    }

    /// Writes `data` from element `offset` on, in stream order. A capture keeps a copy and writes it at each replay.
    pub fn upload(&self, op: &'static str, offset: usize, data: &[u8]) -> Result<()> {
        let size = self.element_bytes;
        for (wave, start) in data.chunks(WAVE).zip((offset * size..).step_by(WAVE)) {
            let stage = |piece: &[u8]| self.device.allocate(piece.len() as u64, Usage::Staging);
            let blocks: SmallVec<[_; 1]> = wave.chunks(PIECE).map(stage).collect::<Result<_>>()?;
            write_slices(wave, |at, slice| blocks[at / PIECE].write((at % PIECE) as u64, slice))?;
            for (staging, at) in blocks.into_iter().zip((start..).step_by(PIECE)) {
                let end = (at + PIECE).min(start + wave.len());
                let to = Region::new(&self.memory, at..end);
                let settle = self.shadow.as_ref().map(|shadow| audit::settle(shadow, at / size..end / size));
                self.device.enqueue(op, std::iter::once(Command::Upload { staging, to }).chain(settle))?;
            }
        }
        Ok(())
    }

    /// Fills `out` from element `offset` on. It waits for the device, and reports this thread's faults.
    pub fn download(&self, op: &'static str, offset: usize, out: &mut [u8]) -> Result<()> {
        capture::refuse(op, "reading a tensor would have to wait, which a capture cannot: return it from the closure")?;
        let start = offset * self.element_bytes;
        let request = |bytes: Range<usize>| {
            let staging = self.device.allocate(bytes.len() as u64, Usage::Staging)?;
            let from = Region::new(&self.memory, bytes);
            self.device.enqueue(op, [Command::Download { from, staging: staging.clone() }])?;
            Ok::<_, Error>((staging, self.device.flush()?))
        };
        for (wave, start) in out.chunks_mut(WAVE).zip((start..).step_by(WAVE)) {
            let end = start + wave.len();
            let requests = (start..end).step_by(PIECE).map(|at| request(at..end.min(at + PIECE)));
            let requests: SmallVec<[_; 1]> = requests.collect::<Result<_>>()?;
            // The device copies the later pieces while the host copies the first.
            read_slices(wave, |at, slice| {
                let (staging, serial) = &requests[at / PIECE];
                self.device.wait(*serial).map(|()| staging.read((at % PIECE) as u64, slice))
            })?;
        }
        if out.is_empty() { self.device.synchronize() } else { self.device.take_fault() }
    }
}
