//! The memory behind a tensor, and copies between it and the host.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::handle::Device;
use super::options::Mode;
use crate::runtime::command::Command;
use crate::runtime::faults::Verdict;
use crate::runtime::launch::capture;
use crate::runtime::lower::audit;
use crate::runtime::memory::cores::{SLICE, on_cores, read_slices};
use crate::runtime::memory::{Memory, Region};
use crate::vulkan::Usage;
use crate::{DType, Error, Result};

/// Large transfers go through staging blocks of this size, so that copying overlaps and host memory stays bounded.
pub(super) const STAGING_BYTES: usize = 8 << 20;
/// The pieces that the host's cores copy together.
const WAVE: usize = 16 * STAGING_BYTES;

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
        let bytes = len as u64 * dtype.bytes() as u64;
        let audited = device.mode() == Mode::Audit;
        let limit = device.info().limits.tensor_bytes;
        let shadow_bytes = bytes.max(4 * len as u64);
        Error::within(op, bytes, limit, "bytes in a tensor")?;
        if audited {
            Error::within(op, len, limit / 4, "elements in an audited tensor")?;
        }
        let shadow = audited.then(|| Memory::new(shadow_bytes, None));
        let memory = Memory::new(bytes, secret.then(|| device.wiper()));
        let storage = Arc::new(Self { memory, shadow, element_bytes: dtype.bytes(), device: device.clone() });
        if !capture::defer(op, device.id(), storage.memories(), &storage)? {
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

    /// Elements that could not be made. Every use of them gives `error`.
    pub fn failed(device: &Device, dtype: DType, len: usize, error: Error) -> Arc<Self> {
        let memory = Memory::new((len * dtype.bytes()) as u64, None);
        memory.fail(error);
        Arc::new(Self { memory, shadow: None, element_bytes: dtype.bytes(), device: device.clone() })
    }

    /// An error if the open capture would give this the same values from the host at every replay, though it
    /// outlives them.
    pub fn expect_writable_by_host(&self, op: &'static str) -> Result<()> {
        let reason = "every replay would write the values of the capture again: write the tensor between replays";
        if self.memory.is_placed() { capture::refuse(op, reason) } else { Ok(()) }
    }

    /// Ends the faults of elements that nothing will read before they are written again.
    #[cfg(feature = "rl")]
    pub fn discard(&self, op: &'static str) -> Result<()> {
        self.device.enqueue(op, [Command::Discard(Region::whole(&self.memory))])
    }

    /// The size of what kernels index and Audit follows: an element, or one word of an `i64`.
    pub(super) fn unit_bytes(&self) -> usize {
        self.element_bytes.min(4)
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Changes with every write.
    pub fn version(&self) -> u64 {
        self.memory.version()
    }

    pub(super) fn memories(&self) -> impl Iterator<Item = &Arc<Memory>> {
        std::iter::once(&self.memory).chain(&self.shadow)
    }

    /// Writes `data` from element `offset` on, in stream order. A capture keeps a copy and writes it at each replay.
    pub fn upload(&self, op: &'static str, offset: usize, data: &[u8]) -> Result<()> {
        self.upload_from(op, offset, data.len(), |bytes, write| {
            write(&data[bytes]);
            Ok(())
        })
    }

    /// As [`Self::upload`], for `len` bytes that `source` hands over a range at a time, on any thread.
    pub fn upload_from(
        &self,
        op: &'static str,
        offset: usize,
        len: usize,
        source: impl Fn(Range<usize>, &dyn Fn(&[u8])) -> Result<()> + Sync,
    ) -> Result<()> {
        self.expect_writable_by_host(op)?;
        let (size, unit) = (self.element_bytes, self.unit_bytes());
        if len + 4 > self.memory.bytes as usize {
            self.memory.set_awaits_replay(false);
        }
        for wave in cut(0..len, WAVE) {
            let stage = |piece: Range<usize>| self.device.allocate(piece.len() as u64, Usage::Staging);
            let blocks: SmallVec<[_; 1]> = cut(wave.clone(), STAGING_BYTES).map(stage).collect::<Result<_>>()?;
            on_cores(cut(wave.clone(), SLICE), |slice| {
                let at = slice.start - wave.start;
                source(slice, &|bytes| blocks[at / STAGING_BYTES].write((at % STAGING_BYTES) as u64, bytes))
            })?;
            let commands = cut(wave, STAGING_BYTES).zip(blocks).flat_map(|(piece, staging)| {
                let from = Region::new(&Memory::of(staging, piece.len() as u64), 0..piece.len());
                let (start, end) = (offset * size + piece.start, offset * size + piece.end);
                let settle = self.shadow.as_ref().map(|shadow| audit::settle(shadow, start / unit..end / unit));
                std::iter::once(Command::Copy { name: "upload", from, to: Region::new(&self.memory, start..end) })
                    .chain(settle)
            });
            self.device.enqueue(op, commands)?;
        }
        Ok(())
    }

    /// Fills `out` from element `offset` on. It waits for the device, and gives the faults that the values depend on.
    pub fn download(&self, op: &'static str, offset: usize, out: &mut [u8]) -> Result<Verdict> {
        capture::refuse(op, "reading a tensor would have to wait, which a capture cannot: return it from the closure")?;
        let start = offset * self.element_bytes;
        let mut verdict = Verdict::default();
        let request = |bytes: Range<usize>| {
            let staging = self.device.allocate(bytes.len() as u64, Usage::Staging)?;
            let to = Region::new(&Memory::of(staging, bytes.len() as u64), 0..bytes.len());
            let from = Region::new(&self.memory, bytes);
            self.device.enqueue(op, [Command::Copy { name: "download", from, to: to.clone() }])?;
            Ok::<_, Error>((to, self.device.flush()?))
        };
        for (wave, start) in out.chunks_mut(WAVE).zip((start..).step_by(WAVE)) {
            let requests: SmallVec<[_; 1]> =
                cut(start..start + wave.len(), STAGING_BYTES).map(request).collect::<Result<_>>()?;
            // The device copies the later pieces while the host copies the first.
            read_slices(wave, |at, slice| {
                let (staging, serial) = &requests[at / STAGING_BYTES];
                self.device.wait(*serial)?;
                staging.memory.block(op).map(|block| block.read((at % STAGING_BYTES) as u64, slice))
            })?;
            for (staging, _) in &requests {
                verdict = verdict.or(self.device.verdict_on(staging)?);
            }
        }
        // An empty result depends on nothing, so the fault of the op that made it would find no other way out.
        if out.is_empty() { self.device.synchronize().map(|()| verdict) } else { Ok(verdict) }
    }
}

fn cut(range: Range<usize>, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// While it lives, any thread that would write these storages waits, so that reads of them all see one moment.
pub struct Hold(Vec<(Device, Arc<FxHashSet<usize>>)>);

impl Hold {
    pub fn new<'a>(storages: impl Iterator<Item = &'a Storage> + Clone) -> Self {
        let set =
            Arc::new(storages.clone().map(|storage| Arc::as_ptr(&storage.memory).addr()).collect::<FxHashSet<_>>());
        let mut hold = Self(Vec::new());
        for Storage { device, .. } in storages {
            if hold.0.iter().all(|(known, _)| known != device) {
                device.stream().held.push(set.clone());
                hold.0.push((device.clone(), set.clone()));
            }
        }
        hold
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.0.iter().map(|(device, _)| device)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for (device, own) in &self.0 {
            device.stream().held.retain(|set| !Arc::ptr_eq(set, own));
            device.wake_writers();
        }
    }
}
