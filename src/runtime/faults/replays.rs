//! A graph's side of the ledger: what is worked out once at its capture, and what each replay adds.

use std::sync::Arc;
use std::thread;

use super::flow::{Flow, Wanted};
use super::ledger::{FirstFault, Ledger, Origin};
use super::slots::{GraphSlots, check, guard_on, new_word};
use crate::runtime::command::Command;
use crate::runtime::memory::{Memory, Pool, Region};
use crate::runtime::pipelines::Pipelines;
use crate::{Error, Result};

/// The part of a guard's verdict that comes from before the replay.
struct Inheritance {
    /// What the guard watches, traced back to the graph's inputs.
    inputs: Wanted,
    word: Region,
    insists: bool,
    may_be_set: bool,
}

pub struct Replays {
    flow: Arc<Flow>,
    slots: GraphSlots,
    inheritances: Vec<Inheritance>,
    all_inputs: Wanted,
    first_fault: FirstFault,
    count: u64,
}

impl Replays {
    /// Gives `commands` their slots, fills in their guards, and adds the one that publishes the slots. Each replay
    /// makes `made` afresh, and nothing outside can reach the memories for which `is_private` holds.
    pub fn new<'a>(
        commands: &mut Vec<Command>,
        made: impl Iterator<Item = &'a Arc<Memory>>,
        is_private: impl Fn(usize) -> bool,
        pool: &Arc<Pool>,
        pipelines: &Pipelines,
    ) -> Result<Self> {
        let slots = GraphSlots::new(pool, commands.iter_mut().filter_map(Command::wanted_slot).count())?;
        let pages = slots.while_running();
        let mut flow = Flow::default();
        let mut inheritances = Vec::new();
        let mut all_inputs = Wanted::default();
        made.for_each(|memory| flow.push(&Command::Discard(Region::whole(memory))));
        for command in &mut *commands {
            if let Some(slot) = command.wanted_slot() {
                *slot = Some(pages.slot(flow.slots));
            }
            if let Command::Guard(guard) = command {
                let mut inputs = Wanted::of(&guard.watched);
                let word = new_word(pool)?;
                let mut watched_slots = vec![word.clone()];
                flow.trace_back(&mut inputs, |slot| watched_slots.push(pages.slot(slot)));
                guard.check = guard_on(pipelines, watched_slots, &guard.word)?;
                all_inputs.extend(&inputs);
                inheritances.push(Inheritance { inputs, word, insists: guard.insists, may_be_set: false });
            }
            flow.push(command);
        }
        flow.summarise(is_private);
        commands.extend(slots.publish(pipelines)?);
        Ok(Self { flow: Arc::new(flow), slots, inheritances, all_inputs, first_fault: FirstFault::default(), count: 0 })
    }

    /// What must run once, before the first replay.
    pub fn setup(&self) -> impl Iterator<Item = Command> {
        let words = self.inheritances.iter().map(|inheritance| &inheritance.word);
        self.slots.on_device.iter().chain(words).map(|region| Command::fill(region.clone(), 0))
    }

    /// The first settled fault of an earlier replay, unless a caller has had it.
    pub fn report_earlier(&self) -> Result<()> {
        self.first_fault
            .lock()
            .take()
            .filter(|raised| !raised.is_reported())
            .map_or(Ok(()), |raised| Err(raised.report()))
    }

    /// The commands that tell the guards of faults in the graph's inputs, and the fault that one of them insists on.
    pub fn prelude(&mut self, ledger: &Ledger, pipelines: &Pipelines) -> Result<(Vec<Command>, Option<Error>)> {
        let is_clear =
            self.inheritances.is_empty() || ledger.is_clear() || ledger.sources(self.all_inputs.clone()).is_empty();
        let mut commands = Vec::new();
        let mut repeated = None;
        for Inheritance { inputs, word, insists, may_be_set } in &mut self.inheritances {
            commands.extend(may_be_set.then(|| Command::fill(word.clone(), 0)));
            if !is_clear {
                let sources = ledger.sources(inputs.clone());
                repeated = repeated.or(sources.reported().filter(|_| *insists));
                *may_be_set |= !sources.is_empty();
                commands.extend(check(pipelines, sources, word)?);
            }
        }
        Ok((commands, repeated))
    }

    /// Notes a replay that ends with submission `serial`, and whose prelude has set no word if `is_clear`.
    pub fn note(&mut self, ledger: &mut Ledger, serial: u64, is_clear: bool) {
        self.inheritances.iter_mut().for_each(|inheritance| inheritance.may_be_set &= !is_clear);
        let pages = self.slots.after(self.count);
        self.count += 1;
        let origin = Origin::Replay {
            thread: thread::current().id(),
            number: self.count,
            first_fault: self.first_fault.clone(),
        };
        ledger.add(self.flow.clone(), pages, origin, serial);
    }
}
