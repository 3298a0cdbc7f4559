//! The memory behind a tensor, and copies to it from the host.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::handle::Device;
use super::options::Mode;
use crate::runtime::command::Command;
use crate::runtime::launch::capture;
use crate::runtime::lower::audit;
use crate::runtime::memory::cores::{SLICE, on_cores_with};
use crate::runtime::memory::{Block, Memory, Region};
use crate::runtime::record::Copy;
use crate::vulkan::{Lane, Usage};
use crate::{DType, Error, Result};

/// Large transfers go through staging blocks of this size, so that copying overlaps and host memory stays bounded.
pub(super) const STAGING_BYTES: usize = 8 << 20;
/// The pieces that the host's cores copy together.
pub(super) const WAVE: usize = 16 * STAGING_BYTES;
/// An upload that is worth a submission of its own, and the most of those that wait on the device for their tensors.
const LANDING_BYTES: Range<usize> = 4 << 20..512 << 20;

/// The elements that a tensor and its views share.
pub struct Storage {
    pub(super) memory: Arc<Memory>,
    /// Audit's word for each element.
    pub(super) shadow: Option<Arc<Memory>>,
    pub(super) element_bytes: usize,
    pub(super) device: Device,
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

    /// Ends a submission after each update, so that the host can read the result while later work runs.
    pub fn set_awaited(&self) {
        self.memory.set_awaited();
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
        if len + 4 > self.memory.bytes as usize {
            self.memory.set_awaits_replay(false);
        }
        for wave in cut(0..len, WAVE) {
            let stage = |piece: Range<usize>| self.device.allocate(piece.len() as u64, Usage::Staging);
            let mut blocks: SmallVec<[_; 1]> = cut(wave.clone(), STAGING_BYTES).map(stage).collect::<Result<_>>()?;
            let slices = |piece: Range<usize>| AtomicUsize::new(piece.len().div_ceil(SLICE));
            let unwritten: SmallVec<[_; 1]> = cut(wave.clone(), STAGING_BYTES).map(slices).collect();
            let write = |slice: Range<usize>| {
                let (piece, at) = ((slice.start - wave.start) / STAGING_BYTES, slice.start % STAGING_BYTES);
                source(slice, &|bytes| blocks[piece].write(at as u64, bytes))?;
                unwritten[piece].fetch_sub(1, Release);
                Ok(())
            };
            // An idle device takes each piece as soon as it is staged, so the bus works while the host still copies.
            let is_idle = blocks.len() > 1 && !capture::is_open() && !self.is_behind_work()?;
            let (start, mut sent) = (offset * self.element_bytes + wave.start, 0);
            on_cores_with(cut(wave.clone(), SLICE), write, || {
                while is_idle && sent + 1 < blocks.len() && unwritten[sent].load(Acquire) == 0 {
                    self.receive(op, start + sent * STAGING_BYTES, &blocks[sent..=sent], STAGING_BYTES)?;
                    sent += 1;
                }
                Ok(())
            })?;
            let (rest, bytes) = (&mut blocks[sent..], wave.len() - sent * STAGING_BYTES);
            if bytes >= LANDING_BYTES.start {
                self.send_ahead(rest, bytes)?;
            }
            self.receive(op, start + sent * STAGING_BYTES, rest, bytes)?;
        }
        Ok(())
    }

    /// Copies the `len` bytes that `blocks` hold to byte `start` on, in stream order.
    fn receive(&self, op: &'static str, start: usize, blocks: &[Arc<Block>], len: usize) -> Result<()> {
        let unit = self.unit_bytes();
        let commands = cut(start..start + len, STAGING_BYTES).zip(blocks).flat_map(|(piece, block)| {
            let from = Region::new(&Memory::of(block.clone(), piece.len() as u64), 0..piece.len());
            let settle = self.shadow.as_ref().map(|shadow| audit::settle(shadow, piece.start / unit..piece.end / unit));
            std::iter::once(Command::Copy { name: "upload", from, to: Region::new(&self.memory, piece) }).chain(settle)
        });
        self.device.enqueue(op, commands)
    }

    /// Whether kernels would run before a copy that the stream got now. It submits them.
    fn is_behind_work(&self) -> Result<bool> {
        let mut stream = self.device.stream();
        stream.flush()?;
        stream.poll().map(|()| stream.is_computing())
    }

    /// While the device is busy, sends the `len` bytes of `staged` over the bus at once, and puts the blocks in which
    /// they land in their place. The stream then only copies within the device.
    fn send_ahead(&self, staged: &mut [Arc<Block>], len: usize) -> Result<()> {
        let device = &self.device;
        if !device.gpu().has_side_lanes() || capture::is_open() || device.pool().has_budget() {
            return Ok(());
        }
        loop {
            if !self.is_behind_work()? {
                return Ok(());
            }
            if device.pool().live_bytes(Usage::Landing) as usize + len <= LANDING_BYTES.end {
                break;
            }
            let stream = device.stream();
            // Another thread may have seen all the work end since.
            let oldest = stream.submissions.min(stream.completed() + 1);
            drop(stream);
            device.wait(oldest)?;
        }
        let copy = |(piece, from): (Range<usize>, &Arc<Block>)| {
            let bytes = piece.len() as u64;
            device.pool().allocate(bytes, Usage::Landing).map(|to| Copy { from: from.clone(), offset: 0, to, bytes })
        };
        // Without the memory, the upload takes its turn.
        let Ok(copies) = cut(0..len, STAGING_BYTES).zip(&*staged).map(copy).collect::<Result<Vec<_>>>() else {
            return Ok(());
        };
        staged.iter_mut().zip(&copies).for_each(|(block, copy)| *block = copy.to.clone());
        device.stream().copy_aside(Lane::Upload, 0, copies).map(drop)
    }
}

pub(super) fn cut(range: Range<usize>, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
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
