//! A stretch of the tape that is forgotten on the way forward, and made again for its gradient.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::autograd::{self, Edge, Key, Slots, Tape, Unwind};
use super::{AnyTensor, Float, Tensor};
use crate::runtime::Storage;
use crate::{Error, Result};

const OP: &str = "recompute";
const DIFFERS: Error = Error::Gradient { op: OP, reason: "the closure did not do the same when it ran again" };

/// What one run of a closure has used.
#[derive(Default)]
struct Run {
    /// Whether this is the second run, which takes its draws from `draws` where the first leaves them.
    again: bool,
    draws: VecDeque<Tensor<u32>>,
    /// Each storage that a kernel was given, with its version before that.
    used: HashMap<*const Storage, (Weak<Storage>, u64)>,
}

thread_local! {
    /// The runs in progress on this thread, the outermost first.
    static RUNS: RefCell<Vec<Run>> = const { RefCell::new(Vec::new()) };
}

impl Run {
    fn around<R>(self, body: impl FnOnce() -> Result<R>) -> Result<(R, Self)> {
        /// Ends the run on an error or a panic too.
        struct Closer(usize);
        impl Drop for Closer {
            fn drop(&mut self) {
                RUNS.with_borrow_mut(|runs| runs.truncate(self.0));
            }
        }
        let _closer = Closer(RUNS.with_borrow(Vec::len));
        RUNS.with_borrow_mut(|runs| runs.push(self));
        Ok((body()?, RUNS.with_borrow_mut(Vec::pop).expect("it was pushed above")))
    }
}

pub(super) fn note_use(storage: &Arc<Storage>) {
    // A thread that is exiting has no runs.
    let _ = RUNS.try_with(|runs| {
        for run in runs.borrow_mut().iter_mut().filter(|run| !run.again) {
            run.used.entry(Arc::as_ptr(storage)).or_insert_with(|| (Arc::downgrade(storage), storage.version()));
        }
    });
}

/// Which run of a closure this thread is in.
#[derive(PartialEq, Eq)]
pub enum Rerun {
    Outside,
    First,
    Again,
}

pub fn rerun() -> Rerun {
    let find = |runs: &RefCell<Vec<Run>>| match runs.borrow().iter().map(|run| run.again).max() {
        None => Rerun::Outside,
        Some(false) => Rerun::First,
        Some(true) => Rerun::Again,
    };
    RUNS.try_with(find).unwrap_or(Rerun::Outside)
}

/// A generator's `fresh` draw, or in the second run of a closure the one that the first had here.
pub fn remembered(fresh: impl FnOnce() -> Result<Tensor<u32>>) -> Result<Tensor<u32>> {
    if RUNS.try_with(|runs| runs.borrow().is_empty()).unwrap_or(true) {
        return fresh();
    }
    let earlier = RUNS.with_borrow_mut(|runs| Some(runs.iter_mut().rfind(|run| run.again)?.draws.pop_front()));
    let draw = earlier.map_or_else(fresh, |draw| draw.ok_or(DIFFERS))?;
    RUNS.with_borrow_mut(|runs| {
        runs.iter_mut().rev().take_while(|run| !run.again).for_each(|run| run.draws.push_back(draw.clone()));
    });
    Ok(draw)
}

/// Runs `body`, and replaces all that it puts on the tape by one node, whose rule runs it again.
pub fn recompute<T: Float>(body: impl Fn() -> Result<Tensor<T>> + Send + 'static) -> Result<Tensor<T>> {
    let start = autograd::next_id();
    let (mut y, Run { draws, used, .. }) = Run::default().around(&body)?;
    let Some(edge) = y.any.edge.take_if(|edge| edge.key() >= start) else { return Ok(y) };
    let inputs = edge.sources(start);
    let keys: Vec<Key> = inputs.iter().map(Edge::key).collect();
    // What the closure itself wrote, such as a generator's counter, is no input.
    let is_unchanged =
        |(storage, version): &(Weak<Storage>, u64)| storage.upgrade().map(|own| own.version() == *version);
    let read: Vec<_> = used.into_values().filter(|used| is_unchanged(used) == Some(true)).collect();

    let rule = move |mut dy: Slots, tape: &Tape, _: &mut Option<AnyTensor>| {
        let Some(dy) = dy.pop().flatten() else { return Ok(Vec::new()) };
        if read.iter().any(|read| is_unchanged(read) == Some(false)) {
            return Err(Error::Gradient { op: OP, reason: "a tensor that the closure reads was overwritten in place" });
        }
        // A graph would otherwise run this as early as its inputs allow, and hold all its results until now.
        dy.device().fence(OP)?;
        let start = autograd::next_id();
        let run = Run { again: true, draws: draws.clone(), ..Run::default() };
        let (y, run) = run.around(|| autograd::with_recording(true, &body))?;
        let same = y.shape() == dy.shape() && run.draws.is_empty();
        let root = y.any.edge.clone().filter(|_| same).ok_or(DIFFERS)?;
        drop(y);
        let mut gradients = Unwind { start, targets: None, keeps: tape.records(), ..tape.run }.run_from(root, dy)?;
        let known = keys.iter().map(|key| gradients.remove(key)).collect();
        if gradients.keys().any(|&key| key < start) { Err(DIFFERS) } else { Ok(known) }
    };
    y.any.edge = Some(Edge::recorded(OP, inputs, Arc::new(Mutex::new(rule))));
    Ok(y)
}
