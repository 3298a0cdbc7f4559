//! The caching memory pool.
//!
//! A freed tensor's block can be handed out at once: all its users are already in the stream, and hazards are
//! tracked by address. Blocks that the host touches are held by their submissions until those finish.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::vulkan::{Buffer, Gpu, Usage};
use crate::{Error, Result};

/// The pool holds at most twice the most that was ever in use, and this much more.
const SLACK: u64 = 64 << 20;

pub struct Pool {
    gpu: Arc<Gpu>,
    /// By usage.
    shelves: [Mutex<Shelf>; 5],
}

#[derive(Default)]
struct Shelf {
    /// By size, each with the number of its release, the latest last.
    free: BTreeMap<u64, VecDeque<(u64, Buffer)>>,
    releases: u64,
    bytes: Bytes,
    /// As `bytes.peak`, and never reset.
    high_water: u64,
    budget: Option<u64>,
}

#[derive(Default, Clone, Copy)]
pub struct Bytes {
    pub live: u64,
    pub peak: u64,
    pub reserved: u64,
}

/// A buffer that goes back to the pool when dropped, or to the driver if it is `apart`.
pub struct Block {
    pub apart: bool,
    pub usage: Usage,
    /// What it counts for as live, which is less than the buffer's size if it has borrowed a larger one.
    size: u64,
    buffer: Option<Buffer>,
    pool: Arc<Pool>,
}

impl Shelf {
    fn bound_with(&self, size: u64) -> u64 {
        2 * self.high_water.max(self.bytes.live + size) + SLACK
    }

    fn is_crowded_by(&self, size: u64) -> bool {
        self.bytes.reserved + size > self.bound_with(size)
    }

    /// A cached buffer of this size or, where a new one would pass the bound, of up to twice that.
    fn take(&mut self, size: u64) -> Option<Buffer> {
        let largest = if self.is_crowded_by(size) { 2 * size } else { size };
        self.free.range_mut(size..=largest).find_map(|(_, buffers)| buffers.pop_back()).map(|(_, buffer)| buffer)
    }

    /// Gives up the buffers that have been free the longest, until at most `bytes` are reserved.
    fn shrink_to(&mut self, bytes: u64) -> Vec<Buffer> {
        let mut evicted = Vec::new();
        while self.bytes.reserved > bytes {
            let oldest = self.free.values_mut().min_by_key(|buffers| buffers.front().map_or(u64::MAX, |first| first.0));
            let Some((_, buffer)) = oldest.and_then(VecDeque::pop_front) else { break };
            self.bytes.reserved -= buffer.bytes;
            evicted.push(buffer);
        }
        evicted
    }

    /// Well under the bound, so that the next few sizes need not wait for the device as well.
    fn make_room(&mut self, size: u64) -> Vec<Buffer> {
        self.shrink_to((self.bound_with(size) / 4 * 3).saturating_sub(size))
    }
}

impl Pool {
    pub fn new(gpu: Arc<Gpu>, budget: Option<u64>) -> Arc<Self> {
        let pool = Self { gpu, shelves: Default::default() };
        pool.set_budget(budget);
        Arc::new(pool)
    }

    fn tensors(&self) -> &Mutex<Shelf> {
        &self.shelves[Usage::Device as usize]
    }

    /// Eight sizes to each power of two: at most an eighth is wasted, and changing shapes meet few sizes.
    pub fn size_class(&self, bytes: u64) -> u64 {
        let step = (bytes.next_power_of_two() / 16).max(256);
        bytes.max(1).next_multiple_of(step).min(self.gpu.capabilities.info.limits.tensor_bytes.max(bytes))
    }

    /// A block from the cache.
    pub fn reuse(self: &Arc<Self>, bytes: u64, usage: Usage) -> Option<Arc<Block>> {
        let size = self.size_class(bytes);
        let shelf = &mut *self.shelves[usage as usize].lock();
        shelf.take(size).map(|buffer| self.lend(shelf, buffer, size, usage, false))
    }

    pub fn allocate(self: &Arc<Self>, bytes: u64, usage: Usage) -> Result<Arc<Block>> {
        self.reuse(bytes, usage).map_or_else(|| self.create(bytes, usage, false), Ok)
    }

    /// A new buffer. One that is `apart` never enters the cache, so the batch of its last use must hold it.
    pub fn create(self: &Arc<Self>, bytes: u64, usage: Usage, apart: bool) -> Result<Arc<Block>> {
        let size = self.size_class(bytes);
        let mut shelf = self.shelves[usage as usize].lock();
        // No submission uses a free block of host memory.
        if usage != Usage::Device && shelf.is_crowded_by(size) {
            drop(shelf.make_room(size));
        }
        let fits = shelf.budget.is_none_or(|budget| shelf.bytes.reserved + size <= budget);
        let Some(buffer) = (if fits { Buffer::new(&self.gpu, size, usage)? } else { None }) else {
            drop(shelf);
            let tensors = self.tensors().lock();
            return Err(Error::OutOfMemory { requested: bytes, live: tensors.bytes.live, budget: tensors.budget });
        };
        shelf.bytes.reserved += size;
        Ok(self.lend(&mut shelf, buffer, size, usage, apart))
    }

    /// A block for an application's buffer, which every batch that uses it holds.
    pub fn adopt(self: &Arc<Self>, buffer: Buffer) -> Arc<Block> {
        let shelf = &mut *self.shelves[Usage::Foreign as usize].lock();
        shelf.bytes.reserved += buffer.bytes;
        self.lend(shelf, buffer, 0, Usage::Foreign, true)
    }

    fn lend(self: &Arc<Self>, shelf: &mut Shelf, buffer: Buffer, size: u64, usage: Usage, apart: bool) -> Arc<Block> {
        shelf.bytes.live += size;
        shelf.bytes.peak = shelf.bytes.peak.max(shelf.bytes.live);
        shelf.high_water = shelf.high_water.max(shelf.bytes.live);
        Arc::new(Block { apart, usage, size, buffer: Some(buffer), pool: self.clone() })
    }

    /// Whether a new block for a tensor would take the pool past its bound, or past the driver's budget by no more than
    /// the cache can make good.
    pub fn is_crowded_by(&self, bytes: u64) -> bool {
        let size = self.size_class(bytes);
        let shelf = self.tensors().lock();
        let cached = shelf.bytes.reserved - shelf.bytes.live;
        shelf.is_crowded_by(size) || cached >= SLACK && (1..=cached).contains(&Buffer::over_budget(&self.gpu, size))
    }

    /// Frees enough of the cache for a tensor of `bytes`. The device must be idle.
    pub fn make_room(&self, bytes: u64) {
        let size = self.size_class(bytes);
        let mut shelf = self.tensors().lock();
        drop(if Buffer::over_budget(&self.gpu, size) > 0 { shelf.shrink_to(0) } else { shelf.make_room(size) });
    }

    pub fn live_bytes(&self, usage: Usage) -> u64 {
        self.shelves[usage as usize].lock().bytes.live
    }

    pub fn has_budget(&self) -> bool {
        self.tensors().lock().budget.is_some()
    }

    /// Frees the whole cache. The device must be idle.
    pub fn empty(&self) {
        self.shelves.iter().for_each(|shelf| drop(shelf.lock().shrink_to(0)));
    }

    /// Counts of tensor memory.
    pub fn bytes(&self) -> Bytes {
        self.tensors().lock().bytes
    }

    pub fn reset_peak(&self) {
        let bytes = &mut self.tensors().lock().bytes;
        bytes.peak = bytes.live;
    }

    pub fn set_budget(&self, budget: Option<u64>) {
        self.tensors().lock().budget = budget;
    }
}

impl Deref for Block {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        self.buffer.as_ref().expect("only `drop` takes the buffer")
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(buffer) = self.buffer.take() else { return };
        // Declared later, so unlocked before an application's buffer goes and runs its owner's `drop`.
        let mut shelf = self.pool.shelves[self.usage as usize].lock();
        let shelf = &mut *shelf;
        shelf.bytes.live -= self.size;
        if self.apart {
            shelf.bytes.reserved -= buffer.bytes;
        } else {
            shelf.releases += 1;
            shelf.free.entry(buffer.bytes).or_default().push_back((shelf.releases, buffer));
        }
    }
}
