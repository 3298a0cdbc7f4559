//! The calling thread's capture: while one is open, commands are noted and not run.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::command::{Command, Commands};
use super::storage::Memory;
use super::{Device, Storage};
use crate::{Error, Result};

/// The host's part of a replay. It is called first with `false`, to refuse the replay, and then with `true`, to note it.
pub type Hook = Box<dyn Fn(bool) -> Result<()> + Send + Sync>;

pub struct Capture {
    id: u64,
    pub hooks: Vec<Hook>,
    device: Device,
    pub commands: Vec<Command>,
    /// Positions in `commands`, in order. No later command is moved before an earlier one.
    pub fences: Vec<usize>,
    /// The memory that still needs an address, with the storage through which a tensor may yet refer to it.
    pub made: Vec<(Arc<Memory>, Weak<Storage>)>,
}

thread_local! {
    static OPEN: RefCell<Option<Capture>> = const { RefCell::new(None) };
}

/// Runs `body` with a capture open.
pub fn collect<R>(device: &Device, body: impl FnOnce() -> Result<R>) -> Result<(R, Capture)> {
    /// Closes the capture on a panic too.
    struct Closer;
    impl Drop for Closer {
        fn drop(&mut self) {
            OPEN.take();
        }
    }

    refuse("capture", "captures cannot be nested")?;
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    OPEN.set(Some(Capture {
        id: NEXT_ID.fetch_add(1, Relaxed),
        hooks: Vec::new(),
        device: device.clone(),
        commands: Vec::new(),
        fences: Vec::new(),
        made: Vec::new(),
    }));
    let _closer = Closer;
    let output = body()?;
    Ok((output, OPEN.take().expect("only this function closes a capture")))
}

/// Whether a capture is open, which `act` is then given. A thread that is exiting has none.
fn with_open(op: &'static str, device: &Device, act: impl FnOnce(&mut Capture)) -> Result<bool> {
    let attempt = |open: &RefCell<Option<Capture>>| match &mut *open.borrow_mut() {
        None => Ok(false),
        Some(capture) if capture.device != *device => {
            Err(Error::Capture { op, reason: "this thread is capturing on another device" })
        }
        Some(capture) => {
            act(capture);
            Ok(true)
        }
    };
    OPEN.try_with(attempt).unwrap_or(Ok(false))
}

/// Whether a capture will find `storage` its memory.
pub fn defer(op: &'static str, storage: &Arc<Storage>) -> Result<bool> {
    let memories = storage.memories().map(|memory| (memory.clone(), Arc::downgrade(storage)));
    with_open(op, storage.device(), |capture| capture.made.extend(memories))
}

/// Whether a capture took the commands.
pub fn append(op: &'static str, device: &Device, commands: &mut Commands) -> Result<bool> {
    with_open(op, device, |capture| capture.commands.extend(commands.drain(..)))
}

/// Keeps the commands that follow behind all those so far, as they are outside a capture.
pub fn fence(op: &'static str, device: &Device) -> Result<()> {
    with_open(op, device, |capture| capture.fences.push(capture.commands.len())).map(drop)
}

/// Runs `body` in the open capture, and takes back the commands that it adds.
pub fn set_aside(body: impl FnOnce() -> Result<()>) -> Result<Commands> {
    let start = OPEN.with_borrow(|open| open.as_ref().map_or(0, |capture| capture.commands.len()));
    let outcome = body();
    let commands = OPEN.with_borrow_mut(|open| open.as_mut().map(|capture| capture.commands.split_off(start)));
    outcome.map(|()| commands.unwrap_or_default().into())
}

/// Has each replay of the open capture, if there is one, call the hook that `make` gives.
pub fn on_replay<H: Fn(bool) -> Result<()> + Send + Sync + 'static>(make: impl FnOnce() -> H) {
    if is_open() {
        let hook: Hook = Box::new(make());
        OPEN.with_borrow_mut(|open| open.iter_mut().zip([hook]).for_each(|(capture, hook)| capture.hooks.push(hook)));
    }
}

/// Tells this thread's open capture from every other.
pub fn id() -> Option<u64> {
    OPEN.try_with(|open| open.borrow().as_ref().map(|capture| capture.id)).ok()?
}

pub fn is_open() -> bool {
    id().is_some()
}

/// An error if this thread is capturing.
pub fn refuse(op: &'static str, reason: &'static str) -> Result<()> {
    if is_open() { Err(Error::Capture { op, reason }) } else { Ok(()) }
}
