//! What each of a list of commands reads and writes, and the search for the slots that some bytes depend on.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::runtime::command::{Command, Role};
use crate::runtime::memory::{Effect, Memory, Region};

/// Bytes of a memory that may be gone. The weak reference keeps its address from naming another.
#[derive(Clone)]
pub struct Access {
    pub memory: Weak<Memory>,
    pub bytes: Range<u64>,
    pub effect: Effect,
}

impl Access {
    pub fn key(&self) -> usize {
        self.memory.as_ptr().addr()
    }
}

/// Which faults leave a command's outputs right, so that they need be reported only once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Harmless {
    None,
    /// Those of its inputs, after which it does nothing.
    Inherited,
    /// Its own, which is a write that it refused.
    Own,
}

pub struct Step {
    accesses: Range<usize>,
    /// Counts the flow's slots.
    pub slot: Option<usize>,
    pub harmless: Harmless,
}

#[derive(Default)]
pub struct Flow {
    steps: Vec<Step>,
    accesses: Vec<Access>,
    pub slots: usize,
    /// For a flow that runs many times, the writes through which a fault can leave it.
    exits: Option<Vec<Access>>,
}

impl Flow {
    pub fn push(&mut self, command: &Command) {
        let start = self.accesses.len();
        command.each_effect(|Region { memory, bytes }, effect| {
            self.accesses.push(Access { memory: Arc::downgrade(memory), bytes: bytes.clone(), effect });
        });
        let harmless = match command.role() {
            Role::Guarded => Harmless::Inherited,
            Role::Refusing => Harmless::Own,
            _ => Harmless::None,
        };
        let slot = command.slot().map(|_| self.slots);
        self.slots += usize::from(slot.is_some());
        self.steps.push(Step { accesses: start..self.accesses.len(), slot, harmless });
    }

    /// Leaves an empty flow with room for as much again.
    pub fn take(&mut self) -> Self {
        let (steps, accesses) = (Vec::with_capacity(self.steps.len()), Vec::with_capacity(self.accesses.len()));
        std::mem::replace(self, Self { steps, accesses, ..Self::default() })
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (&Step, &[Access])> {
        self.steps.iter().map(|step| (step, &self.accesses[step.accesses.clone()]))
    }

    pub fn writes(&self, memory: &Arc<Memory>) -> bool {
        self.accesses.iter().any(|access| access.effect.writes() && access.memory.as_ptr() == Arc::as_ptr(memory))
    }

    /// Lets [`Self::trace_back`] pass over the flow quickly. `is_private` takes the address of a memory.
    pub fn summarise(&mut self, is_private: impl Fn(usize) -> bool) {
        let spoiling = self.steps().filter(|(step, _)| step.harmless != Harmless::Inherited || step.slot.is_some());
        let writes = spoiling.flat_map(|(_, accesses)| accesses).filter(|access| access.effect.writes());
        self.exits = Some(writes.filter(|access| !is_private(access.key())).cloned().collect());
    }

    /// Turns `wanted` from bytes after the flow into those before it that they are computed from, and gives `found`
    /// each slot on the way.
    pub fn trace_back(&self, wanted: &mut Wanted, mut found: impl FnMut(usize)) {
        if self.exits.as_ref().is_some_and(|exits| !exits.iter().any(|exit| wanted.meets(exit.key(), &exit.bytes))) {
            return;
        }
        for (step, accesses) in self.steps().rev() {
            if !accesses.iter().any(|access| access.effect.writes() && wanted.meets(access.key(), &access.bytes)) {
                continue;
            }
            step.slot.filter(|_| step.harmless != Harmless::Own).into_iter().for_each(&mut found);
            if step.harmless != Harmless::Inherited {
                accesses
                    .iter()
                    .filter(|access| access.effect == Effect::Replace)
                    .for_each(|access| wanted.remove(access));
                accesses
                    .iter()
                    .filter(|access| access.effect.reads())
                    .for_each(|access| wanted.add(access.key(), &access.bytes));
            }
        }
    }
}

/// Ranges of bytes, which may overlap, each with a value.
pub type Spans<V> = SmallVec<[(Range<u64>, V); 1]>;

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

pub fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

pub fn cut_out<V: Clone>(spans: &mut Spans<V>, gap: &Range<u64>) {
    for (span, value) in std::mem::take(spans) {
        let parts = [span.start..span.end.min(gap.start), span.start.max(gap.end)..span.end];
        spans.extend(parts.into_iter().filter(|part| !part.is_empty()).map(|part| (part, value.clone())));
    }
}

/// A set of bytes, by the address of their memory.
#[derive(Clone, Default)]
pub struct Wanted(FxHashMap<usize, Spans<()>>);

impl Wanted {
    pub fn of(regions: &[Region]) -> Self {
        let mut wanted = Self::default();
        regions.iter().for_each(|region| wanted.add(Arc::as_ptr(&region.memory).addr(), &region.bytes));
        wanted
    }

    pub fn spans(&self) -> impl Iterator<Item = (usize, &Range<u64>)> {
        self.0.iter().flat_map(|(&key, spans)| spans.iter().map(move |(span, ())| (key, span)))
    }

    pub fn extend(&mut self, other: &Self) {
        other.spans().for_each(|(key, bytes)| self.add(key, bytes));
    }

    fn meets(&self, key: usize, bytes: &Range<u64>) -> bool {
        self.0.get(&key).is_some_and(|spans| spans.iter().any(|(span, ())| overlap(span, bytes)))
    }

    fn add(&mut self, key: usize, bytes: &Range<u64>) {
        let spans = self.0.entry(key).or_default();
        match spans.iter_mut().find(|(span, ())| span.start <= bytes.end && bytes.start <= span.end) {
            Some((span, ())) => *span = span.start.min(bytes.start)..span.end.max(bytes.end),
            None => spans.push((bytes.clone(), ())),
        }
    }

    fn remove(&mut self, access: &Access) {
        if let Entry::Occupied(mut spans) = self.0.entry(access.key()) {
            match spans.get().iter().all(|(span, ())| covers(&access.bytes, span)) {
                true => drop(spans.remove()),
                false => cut_out(spans.get_mut(), &access.bytes),
            }
        }
    }
}
