//! The calling thread's capture: while one is open, launches are noted and not run.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::step::Step;
use crate::runtime::memory::Memory;
use crate::{Error, Result};

/// The host's part of a replay. It is called first with `false`, to refuse the replay, and then with `true`, to note it.
pub type Hook = Box<dyn Fn(bool) -> Result<()> + Send + Sync>;

pub struct Capture {
    id: u64,
    pub hooks: Vec<Hook>,
    device: DeviceId,
    pub steps: Vec<Step>,
    pub made: Vec<Made>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DeviceId(pub usize);

/// Memory that still needs an address.
pub struct Made {
    pub memory: Arc<Memory>,
    /// The storage through which a tensor may yet refer to it.
    holder: Weak<dyn Send + Sync>,
}

impl Made {
    pub fn is_held(&self) -> bool {
        self.holder.strong_count() > 0
    }
}

thread_local! {
    static OPEN: RefCell<Option<Capture>> = const { RefCell::new(None) };
}

/// Runs `body` with a capture open.
pub fn collect<R>(device: DeviceId, body: impl FnOnce() -> Result<R>) -> Result<(R, Capture)> {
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
        device,
        steps: Vec::new(),
        made: Vec::new(),
    }));
    let _closer = Closer;
    let output = body()?;
    Ok((output, OPEN.take().expect("only this function closes a capture")))
}

/// Runs `body` at once, even while a capture is open. It must use no tensor that the capture has made.
#[cfg(feature = "onnx")]
pub fn outside<R>(body: impl FnOnce() -> R) -> R {
    struct Reopener(Option<Capture>);
    impl Drop for Reopener {
        fn drop(&mut self) {
            OPEN.set(self.0.take());
        }
    }

    let _reopener = Reopener(OPEN.take());
    body()
}

/// Whether a capture is open, which `act` is then given. A thread that is exiting has none.
fn with_open(op: &'static str, device: DeviceId, act: impl FnOnce(&mut Capture)) -> Result<bool> {
    let attempt = |open: &RefCell<Option<Capture>>| match &mut *open.borrow_mut() {
        None => Ok(false),
        Some(capture) if capture.device != device => {
            Err(Error::Capture { op, reason: "this thread is capturing on another device" })
        }
        Some(capture) => {
            act(capture);
            Ok(true)
        }
    };
    OPEN.try_with(attempt).unwrap_or(Ok(false))
}

/// Whether a capture will place the `memories` of `holder`.
pub fn defer<'a>(
    op: &'static str,
    device: DeviceId,
    memories: impl Iterator<Item = &'a Arc<Memory>>,
    holder: &Arc<impl Send + Sync + 'static>,
) -> Result<bool> {
    let made = memories.map(|memory| Made { memory: memory.clone(), holder: Arc::downgrade(holder) as _ });
    with_open(op, device, |capture| capture.made.extend(made))
}

/// Adds to the open capture, if there is one.
pub fn append(op: &'static str, device: DeviceId, steps: impl IntoIterator<Item = Step>) -> Result<()> {
    with_open(op, device, |capture| capture.steps.extend(steps)).map(drop)
}

/// Runs `body` in the open capture, and takes back the steps that it adds.
pub fn set_aside(body: impl FnOnce() -> Result<()>) -> Result<Vec<Step>> {
    let start = OPEN.with_borrow(|open| open.as_ref().map_or(0, |capture| capture.steps.len()));
    let outcome = body();
    let steps = OPEN.with_borrow_mut(|open| open.as_mut().map(|capture| capture.steps.split_off(start)));
    outcome.map(|()| steps.unwrap_or_default())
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
