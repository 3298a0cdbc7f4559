//! The caching memory pool.
//!
//! A freed tensor's block can be handed out at once: all its users are already in the stream, and hazards are
//! tracked by address. Blocks that the host touches are held by their submissions until those finish.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::vulkan::{Buffer, Gpu, Usage};
use crate::{Error, Result};

pub struct Pool {
    gpu: Arc<Gpu>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    free: HashMap<(Usage, u64), Vec<Buffer>>,
    bytes: Bytes,
    budget: Option<u64>,
}

/// Counts of tensor memory.
#[derive(Default, Clone, Copy)]
pub struct Bytes {
    pub live: u64,
    pub peak: u64,
    pub reserved: u64,
}

/// A buffer that goes back to the pool when dropped, or to the driver if it is `apart`.
pub struct Block {
    pub apart: bool,
    buffer: Option<Buffer>,
    key: (Usage, u64),
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(gpu: Arc<Gpu>, budget: Option<u64>) -> Arc<Self> {
        Arc::new(Self { gpu, state: Mutex::new(State { budget, ..State::default() }) })
    }

    /// Eight sizes to each power of two: at most an eighth is wasted, and changing shapes meet few sizes.
    pub fn size_class(&self, bytes: u64) -> u64 {
        let step = (bytes.next_power_of_two() / 16).max(256);
        bytes.max(1).next_multiple_of(step).min(self.gpu.capabilities.info.limits.tensor_bytes.max(bytes))
    }

    pub fn allocate(self: &Arc<Self>, bytes: u64, usage: Usage) -> Result<Arc<Block>> {
        self.block(bytes, usage, false)
    }

    /// A new buffer that counts against the budget and never enters the cache. The batch of its last use must hold it.
    pub fn allocate_apart(self: &Arc<Self>, bytes: u64, usage: Usage) -> Result<Arc<Block>> {
        self.block(bytes, usage, true)
    }

    fn block(self: &Arc<Self>, bytes: u64, usage: Usage, apart: bool) -> Result<Arc<Block>> {
        let size = self.size_class(bytes);
        let counted = if usage == Usage::Device { size } else { 0 };
        let mut state = self.state.lock();
        let buffer = match state.free.get_mut(&(usage, size)).filter(|_| !apart).and_then(Vec::pop) {
            Some(buffer) => buffer,
            None => {
                let fits = counted == 0 || state.budget.is_none_or(|budget| state.bytes.reserved + counted <= budget);
                let made = if fits { Buffer::new(&self.gpu, size, usage)? } else { None };
                let buffer =
                    made.ok_or(Error::OutOfMemory { requested: bytes, live: state.bytes.live, budget: state.budget })?;
                state.bytes.reserved += counted;
                buffer
            }
        };
        state.bytes.live += counted;
        state.bytes.peak = state.bytes.peak.max(state.bytes.live);
        Ok(Arc::new(Block { apart, buffer: Some(buffer), key: (usage, size), pool: self.clone() }))
    }

    /// Empties the cache. Work in the stream may still use these buffers, so the caller waits before dropping them.
    pub fn take_cached(&self) -> Vec<Buffer> {
        let mut state = self.state.lock();
        state.bytes.reserved = state.bytes.live;
        state.free.drain().flat_map(|(_, buffers)| buffers).collect()
    }

    pub fn bytes(&self) -> Bytes {
        self.state.lock().bytes
    }

    pub fn reset_peak(&self) {
        let bytes = &mut self.state.lock().bytes;
        bytes.peak = bytes.live;
    }

    pub fn set_budget(&self, budget: Option<u64>) {
        self.state.lock().budget = budget;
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
        let mut state = self.pool.state.lock();
        if let (Usage::Device, size) = self.key {
            state.bytes.live -= size;
            state.bytes.reserved -= if self.apart { size } else { 0 };
        }
        if !self.apart {
            state.free.entry(self.key).or_default().extend(self.buffer.take());
        }
    }
}
