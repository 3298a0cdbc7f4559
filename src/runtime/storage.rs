//! The memory behind a tensor, and copies between it and the host.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::command::{Command, Region};
use super::cores::{SLICE, on_cores, read_slices};
use super::faults::Verdict;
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
    /// Or the error that stands in for values that could not be made.
    block: OnceLock<Result<Arc<Block>, Box<Error>>>,
    version: AtomicU64,
    awaits_replay: AtomicBool,
    /// For a secret, the device that wipes it once neither a handle nor a command refers to it.
    wiper: Option<Device>,
}

impl Memory {
    pub(super) fn new(bytes: u64, wiper: Option<Device>) -> Arc<Self> {
        // Rounded so that a fill, which takes whole words, can reach every byte.
        Arc::new(Self {
            bytes: bytes.next_multiple_of(4),
            block: OnceLock::new(),
            version: AtomicU64::new(0),
            awaits_replay: false.into(),
            wiper,
        })
    }

    /// The first `bytes` of `block`.
    pub(super) fn of(block: Arc<Block>, bytes: u64) -> Arc<Self> {
        let memory = Self::new(bytes, None);
        memory.place(block);
        memory
    }

    /// Whether a capture has made it, and no replay has yet given it values.
    pub fn awaits_replay(&self) -> bool {
        self.awaits_replay.load(Relaxed)
    }

    pub fn set_awaits_replay(&self, awaits: bool) {
        self.awaits_replay.store(awaits, Relaxed);
    }

    pub fn expect_values(&self, op: &'static str) -> Result<()> {
        let reason = "a tensor was made in a capture, and has no values until that graph is replayed: replay it first, \
                      or make the tensor before the capture";
        if self.awaits_replay() { Err(Error::Capture { op, reason }) } else { Ok(()) }
    }

    pub fn is_secret(&self) -> bool {
        self.wiper.is_some()
    }

    pub fn place(&self, block: Arc<Block>) {
        let _ = self.block.set(Ok(block));
    }

    pub fn block(&self, op: &'static str) -> Result<&Arc<Block>> {
        match self.block.get() {
            Some(placed) => placed.as_ref().map_err(|error| Error::clone(error)),
            None => Err(Error::Capture { op, reason: "a tensor was made in a capture that failed or has not ended" }),
        }
    }

    pub fn note_write(&self) {
        self.version.fetch_add(1, Relaxed);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(device) = &self.wiper
            && let Some(Ok(block)) = self.block.take()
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

    /// Elements that could not be made. Every use of them gives `error`.
    pub fn failed(device: &Device, dtype: DType, len: usize, error: Error) -> Arc<Self> {
        let memory = Memory::new((len * dtype.bytes()) as u64, None);
        let _ = memory.block.set(Err(Box::new(error)));
        Arc::new(Self { memory, shadow: None, element_bytes: dtype.bytes(), device: device.clone() })
    }

    /// An error if the open capture would give this the same values from the host at every replay, though it
    /// outlives them.
    pub fn expect_writable_by_host(&self, op: &'static str) -> Result<()> {
        let reason = "every replay would write the values of the capture again: write the tensor between replays";
        if self.memory.block.get().is_some() { capture::refuse(op, reason) } else { Ok(()) }
    }

    /// Ends the faults of elements that nothing will read before they are written again.
    #[cfg(feature = "rl")]
    pub fn discard(&self, op: &'static str) -> Result<()> {
        self.device.enqueue(op, [Command::Discard(Region::whole(&self.memory))])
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
        let size = self.element_bytes;
        if len + 4 > self.memory.bytes as usize {
            self.memory.set_awaits_replay(false);
        }
        for wave in cut(0..len, WAVE) {
            let stage = |piece: Range<usize>| self.device.allocate(piece.len() as u64, Usage::Staging);
            let blocks: SmallVec<[_; 1]> = cut(wave.clone(), PIECE).map(stage).collect::<Result<_>>()?;
            on_cores(cut(wave.clone(), SLICE), |slice| {
                let at = slice.start - wave.start;
                source(slice, &|bytes| blocks[at / PIECE].write((at % PIECE) as u64, bytes))
            })?;
            let commands = cut(wave, PIECE).zip(blocks).flat_map(|(piece, staging)| {
                let from = Region::new(&Memory::of(staging, piece.len() as u64), 0..piece.len());
                let (start, end) = (offset * size + piece.start, offset * size + piece.end);
                let settle = self.shadow.as_ref().map(|shadow| audit::settle(shadow, start / size..end / size));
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
        let (start, mut verdict) = (offset * self.element_bytes, Verdict::default());
        let request = |bytes: Range<usize>| {
            let staging = self.device.allocate(bytes.len() as u64, Usage::Staging)?;
            let to = Region::new(&Memory::of(staging, bytes.len() as u64), 0..bytes.len());
            let from = Region::new(&self.memory, bytes);
            self.device.enqueue(op, [Command::Copy { name: "download", from, to: to.clone() }])?;
            Ok::<_, Error>((to, self.device.flush()?))
        };
        for (wave, start) in out.chunks_mut(WAVE).zip((start..).step_by(WAVE)) {
            let requests: SmallVec<[_; 1]> =
                cut(start..start + wave.len(), PIECE).map(request).collect::<Result<_>>()?;
            // The device copies the later pieces while the host copies the first.
            read_slices(wave, |at, slice| {
                let (staging, serial) = &requests[at / PIECE];
                self.device.wait(*serial)?;
                staging.memory.block(op).map(|block| block.read((at % PIECE) as u64, slice))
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
