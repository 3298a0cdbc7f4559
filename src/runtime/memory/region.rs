//! Memory as commands see it: bytes that may not have an address yet.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::pool::Block;
use crate::{Error, Result};

pub type Wiper = Box<dyn Fn(Arc<Block>) + Send + Sync>;

/// Bytes that commands can refer to. Inside a capture they have no address yet.
pub struct Memory {
    pub bytes: u64,
    /// Or the error that stands in for values that could not be made.
    block: OnceLock<Result<Arc<Block>, Box<Error>>>,
    /// In place of that for a graph's intermediate, which may move.
    lent: Mutex<Option<Arc<Block>>>,
    version: AtomicU64,
    /// The serial of the submission that last writes it.
    last_write: AtomicU64,
    awaits_replay: AtomicBool,
    is_shared: AtomicBool,
    is_awaited: AtomicBool,
    /// For a secret, what wipes it once neither a handle nor a command refers to it.
    wiper: Option<Wiper>,
}

impl Memory {
    pub fn new(bytes: u64, wiper: Option<Wiper>) -> Arc<Self> {
        // Rounded so that a fill, which takes whole words, can reach every byte.
        Arc::new(Self {
            bytes: bytes.next_multiple_of(4),
            block: OnceLock::new(),
            lent: Mutex::new(None),
            version: AtomicU64::new(0),
            last_write: AtomicU64::new(0),
            awaits_replay: false.into(),
            is_shared: false.into(),
            is_awaited: false.into(),
            wiper,
        })
    }

    /// The first `bytes` of `block`.
    pub fn of(block: Arc<Block>, bytes: u64) -> Arc<Self> {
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

    /// As [`Self::place`], until the next call.
    pub fn lend(&self, block: Arc<Block>) {
        if self.is_secret() { self.place(block) } else { *self.lent.lock() = Some(block) }
    }

    /// Every use of it gives `error`.
    pub fn fail(&self, error: Error) {
        let _ = self.block.set(Err(Box::new(error)));
    }

    pub fn is_placed(&self) -> bool {
        self.block.get().is_some()
    }

    /// Changes with every write.
    pub fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    pub fn block(&self, op: &'static str) -> Result<Cow<'_, Arc<Block>>> {
        let reason = "a tensor was made in a capture that failed or has not ended";
        match self.block.get() {
            Some(placed) => placed.as_ref().map(Cow::Borrowed).map_err(|error| Error::clone(error)),
            None => self.lent.lock().clone().map(Cow::Owned).ok_or(Error::Capture { op, reason }),
        }
    }

    pub fn last_write(&self) -> u64 {
        self.last_write.load(Relaxed)
    }

    pub fn set_last_write(&self, serial: u64) {
        self.last_write.store(serial, Relaxed);
    }

    /// Whether the application may write it too, or name it as another type.
    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    pub fn share(&self) {
        self.is_shared.store(true, Relaxed);
    }

    /// Whether a submission ends after each write, so that the host can read it while later work runs.
    pub fn is_awaited(&self) -> bool {
        self.is_awaited.load(Relaxed)
    }

    pub fn set_awaited(&self) {
        self.is_awaited.store(true, Relaxed);
    }

    pub fn note_write(&self) {
        self.version.fetch_add(1, Relaxed);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(wipe) = &self.wiper
            && let Some(Ok(block)) = self.block.take()
        {
            wipe(block);
        }
    }
}

#[derive(Clone)]
pub struct Region {
    pub memory: Arc<Memory>,
    pub bytes: Range<u64>,
}

impl Region {
    pub fn new(memory: &Arc<Memory>, bytes: Range<usize>) -> Self {
        Self { memory: memory.clone(), bytes: bytes.start as u64..bytes.end as u64 }
    }

    pub fn whole(memory: &Arc<Memory>) -> Self {
        Self { memory: memory.clone(), bytes: 0..memory.bytes }
    }

    pub fn address(&self, op: &'static str) -> Result<u64> {
        Ok(self.memory.block(op)?.address + self.bytes.start)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.memory, &other.memory) && self.bytes == other.bytes
    }

    pub fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

/// What a command does to the values in a region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// It reads them and may write them.
    Update,
    /// It writes some of them.
    Write,
    /// It writes all of them.
    Replace,
}

impl Effect {
    pub fn reads(self) -> bool {
        matches!(self, Self::Read | Self::Update)
    }

    pub fn writes(self) -> bool {
        self != Self::Read
    }
}
