//! Which bytes the faults so far have spoilt, and who has yet to be told.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::flow::{Access, Flow, Harmless, Spans, Wanted, covers, cut_out, overlap};
use super::raised::{Raised, Sources, Verdict};
use super::slots::{Pages, check};
use crate::Result;
use crate::runtime::command::Command;
use crate::runtime::memory::{Effect, Memory, Pool, Region};
use crate::runtime::pipelines::Pipelines;

/// Where a graph learns of the first fault of its replays that nobody has been told of.
pub type FirstFault = Arc<Mutex<Option<Arc<Raised>>>>;

pub enum Origin {
    /// The thread that launched each slot's dispatch.
    Eager(Vec<ThreadId>),
    /// `number` counts from 1.
    Replay { thread: ThreadId, number: u64, first_fault: FirstFault },
}

/// Work whose slots have not been read.
struct Entry {
    flow: Arc<Flow>,
    pages: Pages,
    origin: Origin,
    /// The submission that ends it.
    serial: u64,
}

#[derive(Default)]
struct Marks {
    spoilt: Spans<Arc<Raised>>,
    missed: Spans<Arc<Raised>>,
    memory: Weak<Memory>,
    /// Once the memory is gone, the count of settled entries after which no flow can name it.
    expires: Option<u64>,
}

/// Gets the faults that some bytes have after one submission, whatever later ones do to them.
#[derive(Clone, Default)]
pub struct Watch(Arc<Mutex<Verdict>>);

impl Watch {
    /// The ledger has settled that submission.
    pub fn take(&self) -> Verdict {
        std::mem::take(&mut self.0.lock())
    }
}

#[derive(Default)]
pub struct Ledger {
    watches: Vec<(Region, u64, Watch)>,
    /// The eager commands since the last submission.
    open: Flow,
    open_pages: Pages,
    open_threads: Vec<ThreadId>,
    pending: VecDeque<Entry>,
    pending_slots: usize,
    settled: u64,
    marks: FxHashMap<usize, Marks>,
    /// The first fault of each thread since it was last told of one.
    first_faults: FxHashMap<ThreadId, Arc<Raised>>,
}

impl Ledger {
    /// Whether nothing is spoilt or can turn out to be, so that commands need no notes.
    pub fn is_clear(&self) -> bool {
        self.open.slots + self.pending_slots == 0 && self.marks.is_empty()
    }

    /// Gives a slot to each of these eager commands that can fault, and fills in a guard at their head.
    pub fn prepare(&mut self, commands: &mut [Command], pool: &Arc<Pool>, pipelines: &Pipelines) -> Result<()> {
        if let Some(Command::Guard(guard)) = commands.first_mut() {
            let sources = if self.is_clear() { Sources::default() } else { self.sources(Wanted::of(&guard.watched)) };
            guard.repeated = sources.reported().filter(|_| guard.insists);
            guard.check = check(pipelines, sources, &guard.word)?;
        }
        for (slot, index) in commands.iter_mut().filter_map(Command::wanted_slot).zip(self.open.slots..) {
            self.open_pages.reserve(pool, index + 1)?;
            *slot = Some(self.open_pages.slot(index));
        }
        Ok(())
    }

    /// Notes eager commands that have been recorded.
    pub fn note(&mut self, commands: &[Command]) {
        for command in commands {
            if command.slot().is_some() {
                self.open_threads.push(thread::current().id());
            } else if self.is_clear() {
                continue;
            }
            self.open.push(command);
        }
    }

    /// Closes the eager commands so far, which have finished once submission `serial` has.
    pub fn seal(&mut self, serial: u64) {
        if self.open.steps().next().is_some() {
            let (flow, pages) = (self.open.take(), std::mem::take(&mut self.open_pages));
            let origin = Origin::Eager(std::mem::take(&mut self.open_threads));
            self.add(Arc::new(flow), pages, origin, serial);
        }
    }

    /// Notes a run of `flow` that follows all that is sealed.
    pub fn add(&mut self, flow: Arc<Flow>, pages: Pages, origin: Origin, serial: u64) {
        self.pending_slots += flow.slots;
        if !self.is_clear() || !self.pending.is_empty() {
            self.pending.push_back(Entry { flow, pages, origin, serial });
        }
    }

    pub fn sources(&self, mut wanted: Wanted) -> Sources {
        let mut unread_slots = Vec::new();
        let pending = self.pending.iter().rev().map(|entry| (&*entry.flow, &entry.pages));
        for (flow, pages) in std::iter::once((&self.open, &self.open_pages)).chain(pending) {
            flow.trace_back(&mut wanted, |slot| unread_slots.push(pages.slot(slot)));
        }
        let known = wanted.spans().filter_map(|(key, bytes)| self.verdict(key, bytes).spoilt);
        Sources { known: known.min_by_key(|raised| raised.is_reported()), unread_slots }
    }

    /// The submission after which the faults of `region` are known, given the one that last writes it. All is sealed.
    pub fn settles_at(&self, region: &Region, written: u64) -> u64 {
        // An entry ends with the batch after that of a command, at the latest.
        let later = self.pending.iter().skip_while(|entry| entry.serial < written);
        let count = later.clone().take_while(|entry| entry.serial == written).count() + 1;
        later.take(count).filter(|entry| entry.flow.writes(&region.memory)).last().map_or(written, |entry| entry.serial)
    }

    pub fn watch(&mut self, region: Region, serial: u64) -> Watch {
        let watch = Watch::default();
        if !self.is_clear() {
            self.watches.push((region, serial, watch.clone()));
            self.tell_watches(self.pending.front().map_or(u64::MAX, |entry| entry.serial));
        }
        watch
    }

    /// Those on submissions before `end`, all of which are settled.
    fn tell_watches(&mut self, end: u64) {
        for (region, _, watch) in self.watches.extract_if(.., |(_, serial, _)| *serial < end).collect::<Vec<_>>() {
            *watch.0.lock() = self.verdict_on(&region);
        }
    }

    /// Reads the slots of all up to submission `completed`.
    pub fn settle(&mut self, completed: u64, pipelines: &Pipelines) {
        while self.pending.front().is_some_and(|entry| entry.serial <= completed) {
            let Some(entry) = self.pending.pop_front() else { break };
            self.pending_slots -= entry.flow.slots;
            self.settled += 1;
            if !self.marks.is_empty() || (0..entry.flow.slots).any(|slot| entry.pages.report(slot).is_some()) {
                self.spread(&entry, pipelines);
            }
            self.tell_watches(self.pending.front().map_or(u64::MAX, |entry| entry.serial));
        }
        let noted = self.settled + self.pending.len() as u64 + u64::from(self.open.steps().next().is_some());
        self.marks.retain(|_, marks| {
            marks.missed.retain(|(_, raised)| !raised.is_reported());
            let is_gone = marks.memory.strong_count() == 0 && *marks.expires.get_or_insert(noted) <= self.settled;
            !is_gone && marks.spoilt.len() + marks.missed.len() > 0
        });
    }

    fn spread(&mut self, entry: &Entry, pipelines: &Pipelines) {
        for (step, accesses) in entry.flow.steps() {
            let reads = accesses.iter().filter(|access| access.effect.reads());
            let all = reads.fold(Verdict::default(), |all, access| all.or(self.verdict(access.key(), &access.bytes)));
            // A fault on spoilt input is only a result of the first.
            let own = step.slot.filter(|_| all.spoilt.is_none()).and_then(|slot| self.raise(entry, slot, pipelines));
            let Verdict { spoilt, missed } = match step.harmless {
                Harmless::None => Verdict { spoilt: all.spoilt.or(own), missed: all.missed },
                Harmless::Inherited => Verdict { spoilt: own, missed: all.missed.or(all.spoilt) },
                Harmless::Own => Verdict { spoilt: all.spoilt, missed: all.missed.or(own) },
            };
            for access in accesses.iter().filter(|access| access.effect.writes()) {
                let replaces = access.effect == Effect::Replace && step.harmless != Harmless::Inherited;
                self.mark(access, replaces, [&spoilt, &missed]);
            }
        }
    }

    fn raise(&mut self, entry: &Entry, slot: usize, pipelines: &Pipelines) -> Option<Arc<Raised>> {
        let report = entry.pages.report(slot)?;
        let (thread, replay) = match &entry.origin {
            Origin::Eager(threads) => (threads[slot], None),
            Origin::Replay { thread, number, .. } => (*thread, Some(*number)),
        };
        self.first_faults.retain(|_, raised| !raised.is_reported());
        let reported = self.first_faults.get(&thread).map(|first| first.reported.clone()).unwrap_or_default();
        let raised = Arc::new(Raised { error: report.error(pipelines, replay), reported });
        self.first_faults.entry(thread).or_insert_with(|| raised.clone());
        if let Origin::Replay { first_fault, .. } = &entry.origin {
            let mut first = first_fault.lock();
            *first = first.take().filter(|first| !first.is_reported()).or(Some(raised.clone()));
        }
        Some(raised)
    }

    fn mark(&mut self, access: &Access, replaces: bool, [spoilt, missed]: [&Option<Arc<Raised>>; 2]) {
        if spoilt.is_some() || missed.is_some() {
            self.marks.entry(access.key()).or_default().memory = access.memory.clone();
        }
        let Some(marks) = self.marks.get_mut(&access.key()) else { return };
        marks.missed.retain(|(_, raised)| !raised.is_reported());
        for (spans, raised) in [(&mut marks.spoilt, spoilt), (&mut marks.missed, missed)] {
            if replaces {
                cut_out(spans, &access.bytes);
            }
            if !spans.iter().any(|(span, _)| covers(span, &access.bytes)) {
                spans.extend(raised.clone().map(|raised| (access.bytes.clone(), raised)));
            }
        }
    }

    fn verdict(&self, key: usize, bytes: &Range<u64>) -> Verdict {
        let Some(Marks { spoilt, missed, .. }) = self.marks.get(&key) else { return Verdict::default() };
        let spoilt = spoilt.iter().find(|(span, _)| overlap(span, bytes));
        let missed = missed.iter().find(|(span, raised)| overlap(span, bytes) && !raised.is_reported());
        let [spoilt, missed] = [spoilt, missed].map(|found| found.map(|(_, raised)| raised.clone()));
        Verdict { spoilt, missed }
    }

    /// The faults of a region whose last write is settled.
    pub fn verdict_on(&self, region: &Region) -> Verdict {
        self.verdict(Arc::as_ptr(&region.memory).addr(), &region.bytes)
    }

    /// The first settled fault of this thread's work that nobody has been told of.
    pub fn report_own(&mut self) -> Result<()> {
        let missed = self.first_faults.remove(&thread::current().id()).filter(|raised| !raised.is_reported());
        Verdict { spoilt: None, missed }.report()
    }

    /// Forgets every settled fault.
    pub fn clear(&mut self) {
        self.marks.clear();
        self.first_faults.drain().for_each(|(_, raised)| raised.reported.store(true, Relaxed));
    }
}
