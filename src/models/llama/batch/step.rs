//! A batch's step: a chunk of the waiting prompts, and then one token for each sequence that has read its own.

use std::collections::btree_map::Entry;

use super::pages::Pages;
use super::{Batch, OP, Sequence, SequenceId, within_context};
use crate::models::llama::states::{MARGIN, States};
use crate::ops::llm::PageTable;
use crate::{Error, Float, Graph, Result, Tensor, no_grad};

/// What a step gave one sequence.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Drawn {
    /// The sequence's new last token.
    pub token: i32,
    /// Whether that is a stop token, so that the sequence is paused.
    pub stopped: bool,
    /// What the token was drawn from, before any penalty: \[vocabulary\].
    pub logits: Tensor<f32>,
}

/// The model for a fixed number of rows, and its inputs.
pub struct StepGraph<T: Float> {
    graph: Graph<Tensor<T>>,
    tokens: Tensor<i32>,
    /// For the layers that keep all tokens, and for those with a window.
    tables: [PageTable; 2],
    slots: Tensor<u32>,
}

type Outcomes = Vec<(SequenceId, Result<Drawn>)>;

/// Idle rows pad a batch, so that few graphs serve all its sizes.
fn padded(sequences: usize) -> usize {
    sequences.next_power_of_two().min(sequences.next_multiple_of(8))
}

impl Sequence {
    /// Takes the pages and the state back to the greatest length that both can have.
    fn align(&mut self, pages: &mut Pages, states: &States) -> Result<()> {
        loop {
            match self.progress.reachable(self.held.length) {
                length if length == self.held.length => return states.rewind(self.slot, &mut self.progress, length),
                length => pages.truncate(&mut self.held, length),
            }
        }
    }

    fn reserve(&mut self, pages: &mut Pages, end: usize, context: usize) -> Result<()> {
        within_context(self.tokens.len(), context)?;
        pages
            .reserve(&mut self.held, end)
            .or_else(|lacking| Error::within(OP, pages.count() + lacking, pages.count(), "pages in the cache"))
    }
}

impl<T: Float> Batch<T> {
    /// Reads a chunk of the waiting prompts, oldest sequence first, and draws a token for each running sequence that has
    /// read all of its own. It waits for the device.
    ///
    /// A sequence that finds no free page or is past its context gets [`Error::Limit`], and one whose logits are not
    /// finite [`Error::Argument`]. It is paused with its tokens as they were, and the others go on.
    ///
    /// # Errors
    /// Only those of the device.
    pub fn step(&mut self) -> Result<Vec<(SequenceId, Result<Drawn>)>> {
        let mut outcomes = Vec::new();
        no_grad(|| {
            let ready = self.read_prompts(&mut outcomes)?;
            if ready.is_empty() { Ok(()) } else { self.decode(&ready, &mut outcomes) }
        })?;
        for (id, outcome) in &outcomes {
            if !outcome.as_ref().is_ok_and(|drawn| !drawn.stopped) {
                self.pause(*id)?;
            }
        }
        outcomes.sort_by_key(|&(id, _)| id);
        Ok(outcomes)
    }

    /// Gives the sequences that lack only their last token, and have room for it.
    fn read_prompts(&mut self, outcomes: &mut Outcomes) -> Result<Vec<SequenceId>> {
        let (mut ready, mut budget) = (Vec::new(), self.chunk);
        let running: Vec<_> = self.sequences.iter().filter(|(_, own)| own.running).map(|(&id, _)| id).collect();
        self.grow()?;
        for id in running {
            let sequence = self.sequences.get_mut(&id).expect("it was running");
            let last = sequence.tokens.len() - 1;
            if self.states.is_empty() {
                self.pages.share(&mut sequence.held, &sequence.tokens[..last]);
            } else {
                sequence.align(&mut self.pages, &self.states)?;
            }
            let start = sequence.held.length;
            let end = last.min(start.saturating_add(budget));
            if let Err(error) = sequence.reserve(&mut self.pages, end + usize::from(end == last), self.context) {
                outcomes.push((id, Err(error)));
                continue;
            }
            self.grow()?;
            // A rewind into a shared page goes back to its start, so that is where a checkpoint serves.
            let mark = last.saturating_sub(MARGIN) / self.pages.size * self.pages.size;
            if !self.states.is_empty() && (start..=end).contains(&mark) {
                self.read(id, mark)?;
                let sequence = self.sequences.get_mut(&id).expect("it was running");
                self.states.checkpoint(sequence.slot, &mut sequence.progress)?;
            }
            self.read(id, end)?;
            budget -= end - start;
            ready.extend((end == last).then_some(id));
        }
        Ok(ready)
    }

    /// Takes a sequence up to `end` tokens, for which it has the pages.
    fn read(&mut self, id: SequenceId, end: usize) -> Result<()> {
        let sequence = self.sequences.get_mut(&id).expect("it was running");
        let (device, start) = (self.model.device(), sequence.held.length);
        if end == start {
            return Ok(());
        }
        let table = |pages: &[u32], window| {
            PageTable::new(device, 1, self.pages.size, self.context)?.for_prompt(pages, [start, end], window)
        };
        let whole = table(&sequence.held.pages, None)?;
        let windowed = self.pages.window.map(|window| table(&self.pages.frames(&sequence.held), Some(window.tokens)));
        let windowed = windowed.transpose()?;
        let pasts = self.stores.pasts(
            &self.model.config,
            |cache| Ok(whole.over(cache)),
            |cache| windowed.as_ref().map(|table| table.over(cache)),
            |layer| self.states.for_prompt(layer, sequence.slot),
        )?;
        let ids = Tensor::from_slice(device, &sequence.tokens[start..end], [1, end - start])?;
        sequence.progress.length = None;
        self.model.through_layers(&ids, Some(&pasts))?;
        sequence.progress.length = Some(end);
        self.pages.advance(&mut sequence.held, &sequence.tokens[..end]);
        Ok(())
    }

    /// Makes the windowed layers' caches and the states as large as the sequences need. Graphs hold the old ones.
    fn grow(&mut self) -> Result<()> {
        let frames = self.pages.most_frames();
        for cache in self.stores.windowed.values_mut().filter(|cache| cache.shape()[0] < frames) {
            self.graphs.clear();
            *cache = cache.grown(frames.max(2 * cache.shape()[0]).min(self.pages.count()))?;
        }
        let slots = self.sequences.len() + self.free_slots.len();
        if self.states.lack(slots) {
            self.graphs.clear();
            self.states =
                States::new(&self.model.config, self.model.device(), padded(slots))?.starting_with(&self.states)?;
        }
        Ok(())
    }

    fn decode(&mut self, ready: &[SequenceId], outcomes: &mut Outcomes) -> Result<()> {
        let rows = padded(ready.len());
        let step = match self.graphs.entry(rows) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let device = self.model.device();
                let (tokens, slots) = (Tensor::zeros(device, [rows])?, Tensor::zeros(device, [rows])?);
                let table = || PageTable::new(device, rows, self.pages.size, self.context);
                let tables = [table()?, table()?];
                let pasts = self.stores.pasts(
                    &self.model.config,
                    |cache| Ok(tables[0].over(cache)),
                    |cache| Some(tables[1].over(cache)),
                    |layer| self.states.for_step(layer, &slots),
                )?;
                let graph = device.capture(|| self.model.step(&tokens, &pasts))?;
                entry.insert(StepGraph { graph, tokens, tables, slots })
            }
        };
        for id in ready {
            self.sequences.get_mut(id).expect("it was ready").progress.length = None;
        }
        let sequences: Vec<_> = ready.iter().map(|id| &self.sequences[id]).collect();
        let mut latest: Vec<_> = sequences.iter().map(|own| own.tokens[own.held.length]).collect();
        latest.resize(rows, 0);
        step.tokens.write(&latest)?;
        step.tables[0]
            .write(&sequences.iter().map(|own| (own.held.length, &own.held.pages[..])).collect::<Vec<_>>())?;
        if self.pages.window.is_some() {
            let frames: Vec<_> = sequences.iter().map(|own| (own.held.length, self.pages.frames(&own.held))).collect();
            step.tables[1].write(&frames.iter().map(|(length, frames)| (*length, &frames[..])).collect::<Vec<_>>())?;
        }
        if !self.states.is_empty() {
            let mut slots: Vec<_> = sequences.iter().map(|own| own.slot as u32).collect();
            slots.resize(rows, u32::MAX);
            step.slots.write(&slots)?;
        }
        step.graph.replay()?;
        let logits = step.graph.output().narrow(0, 0, ready.len())?.untracked_copy::<f32>(OP)?;
        let settings: Vec<_> = sequences.iter().map(|own| (own.sampling, &own.tokens[..])).collect();
        let drawn = logits.sample_rows(&settings)?.to_vec()?;

        for (row, (id, token)) in ready.iter().zip(drawn).enumerate() {
            let sequence = self.sequences.get_mut(id).expect("it was ready");
            if token < 0 {
                outcomes
                    .push((*id, Err(Error::argument(OP, "logits", "finite", format_args!("a NaN or an infinity")))));
                continue;
            }
            self.pages.advance(&mut sequence.held, &sequence.tokens);
            sequence.progress.length = Some(sequence.held.length);
            sequence.tokens.push(token);
            let stopped = sequence.stop_tokens.contains(&token);
            outcomes.push((*id, Ok(Drawn { token, stopped, logits: logits.narrow(0, row, 1)?.squeeze(0)? })));
        }
        Ok(())
    }
}
