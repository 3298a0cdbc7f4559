//! A batch's step: a chunk of the waiting prompts, and then one token for each sequence that has read its own.

use std::collections::btree_map::Entry;

use super::pages::Pages;
use super::{Batch, OP, Sequence, SequenceId, within_context};
use crate::models::llama::decoder::FUSED_SEQUENCES;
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
    table: PageTable,
}

type Outcomes = Vec<(SequenceId, Result<Drawn>)>;

impl Sequence {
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
        for (&id, sequence) in self.sequences.iter_mut().filter(|(_, sequence)| sequence.running) {
            let last = sequence.tokens.len() - 1;
            self.pages.share(&mut sequence.held, &sequence.tokens[..last]);
            let start = sequence.held.length;
            let end = last.min(start.saturating_add(budget));
            if let Err(error) = sequence.reserve(&mut self.pages, end + usize::from(end == last), self.context) {
                outcomes.push((id, Err(error)));
                continue;
            }
            if end > start {
                let table = PageTable::for_prompt(&self.caches[0], self.context, &sequence.held.pages, [start, end])?;
                let caches: Vec<_> = self.caches.iter().map(|cache| table.over(cache)).collect();
                let ids = Tensor::from_slice(self.model.device(), &sequence.tokens[start..end], [1, end - start])?;
                self.model.through_layers(&ids, Some(&caches), false)?;
                self.pages.advance(&mut sequence.held, &sequence.tokens[..end]);
                budget -= end - start;
            }
            ready.extend((end == last).then_some(id));
        }
        Ok(ready)
    }

    fn decode(&mut self, ready: &[SequenceId], outcomes: &mut Outcomes) -> Result<()> {
        // Idle rows pad the batch, so that few graphs serve all its sizes.
        let rows = ready.len().next_power_of_two().min(ready.len().next_multiple_of(8));
        let step = match self.graphs.entry(rows) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let (device, fused) = (self.model.device(), rows <= FUSED_SEQUENCES);
                let tokens = Tensor::zeros(device, [rows, 1])?;
                let table = PageTable::new(device, rows, self.pages.size, self.context)?;
                let caches: Vec<_> = self.caches.iter().map(|cache| table.over(cache)).collect();
                let graph = device
                    .capture(|| self.model.logits(&self.model.through_layers(&tokens, Some(&caches), fused)?, fused))?;
                entry.insert(StepGraph { graph, tokens, table })
            }
        };
        let sequences: Vec<_> = ready.iter().map(|id| &self.sequences[id]).collect();
        let mut latest: Vec<_> = sequences.iter().map(|own| own.tokens[own.held.length]).collect();
        latest.resize(rows, 0);
        step.tokens.write(&latest)?;
        step.table.write(&sequences.iter().map(|own| (own.held.length, &own.held.pages[..])).collect::<Vec<_>>())?;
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
            sequence.tokens.push(token);
            let stopped = sequence.stop_tokens.contains(&token);
            outcomes.push((*id, Ok(Drawn { token, stopped, logits: logits.narrow(0, row, 1)?.squeeze(0)? })));
        }
        Ok(())
    }
}
