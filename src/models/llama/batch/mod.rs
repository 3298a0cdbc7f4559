//! Continuous batching (Orca, OSDI 2022) on a paged cache: sequences come and go while the others decode.

mod options;
mod pages;
mod step;

use std::collections::BTreeMap;
use std::fmt;

pub use options::{BatchOptions, SequenceOptions};
use pages::{Held, Pages, Window};
pub use step::Drawn;
use step::StepGraph;

use super::Llama;
use super::states::{Progress, States};
use super::stores::Stores;
use crate::{Error, Float, Result, Sampling};

const OP: &str = "Batch";

/// Names a sequence within its [`Batch`]. It is never given out again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SequenceId(u64);

struct Sequence {
    /// Its prompts and its draws. The last is never in the cache, so that a step can draw what follows it.
    tokens: Vec<i32>,
    held: Held,
    /// Where recurrent layers keep its state, and how far that has read.
    slot: usize,
    progress: Progress,
    sampling: Sampling,
    stop_tokens: Vec<i32>,
    running: bool,
}

/// Many conversations on one model. Each sequence has its own length, sampling and stop tokens, and holds only the
/// pages of the cache that it fills. A common prefix is read and stored once.
///
/// ```no_run
/// use vulkern::models::{BatchOptions, Llama, LlamaOptions, SequenceOptions};
/// use vulkern::{Device, Sampling, bf16};
///
/// let model = Llama::<bf16>::load(&Device::new()?, "HuggingFaceTB/SmolLM2-135M-Instruct", LlamaOptions::default())?;
/// let (tokenizer, mut batch) = (model.tokenizer()?, model.batch(BatchOptions::default())?);
/// for (question, seed) in ["What is a GPU?", "Name three rivers."].into_iter().zip(0..) {
///     let sampling = Sampling::default().temperature(0.7).top_k(50).min_p(0.05).seed(seed);
///     batch.join(&tokenizer.chat(&[("user", question)])?, SequenceOptions::default().sampling(sampling))?;
/// }
/// while batch.running() > 0 {
///     for (sequence, drawn) in batch.step()? {
///         if drawn?.stopped {
///             println!("{}", tokenizer.decode(&batch.leave(sequence)?)?);
///         }
///     }
/// }
/// # Ok::<(), vulkern::Error>(())
/// ```
pub struct Batch<T: Float> {
    model: Llama<T>,
    /// Each of the caches' sequences is a page. Those of windowed layers, and the states, grow as they are needed.
    stores: Stores,
    states: States,
    /// Those that sequences have left.
    free_slots: Vec<usize>,
    pages: Pages,
    context: usize,
    chunk: usize,
    sequences: BTreeMap<SequenceId, Sequence>,
    joined: u64,
    /// By their number of rows.
    graphs: BTreeMap<usize, StepGraph<T>>,
}

impl<T: Float> Llama<T> {
    /// A batch without sequences, and its cache.
    ///
    /// # Errors
    /// [`Error::Argument`] for a setting of 0.
    pub fn batch(&self, BatchOptions { pages, page_size, context, chunk, cache }: BatchOptions) -> Result<Batch<T>> {
        let sizes = [("pages", pages), ("page_size", page_size), ("context", context), ("chunk", chunk)];
        if let Some((name, _)) = sizes.into_iter().find(|&(_, size)| size == 0) {
            return Err(Error::argument(OP, name, "at least 1", 0));
        }
        let context = context.min(self.config.context);
        let window = self.config.widest_window(context.saturating_sub(chunk));
        // One sequence's window, what it keeps besides, and a chunk that is on its way in.
        let frames = window.map_or(0, |window| (window + 2 * chunk).div_ceil(page_size) + 1).min(pages);
        Ok(Batch {
            stores: Stores::new(self, cache, window, [[pages, page_size], [frames, page_size]])?,
            states: States::new(&self.config, self.device(), 1)?,
            free_slots: Vec::new(),
            model: self.clone(),
            pages: Pages::new(pages, page_size, window.map(|tokens| Window { tokens, slack: chunk })),
            context,
            chunk,
            sequences: BTreeMap::new(),
            joined: 0,
            graphs: BTreeMap::new(),
        })
    }
}

impl<T: Float> Batch<T> {
    /// Adds a running sequence. The next steps read its prompt.
    ///
    /// # Errors
    /// [`Error::Argument`] for an empty prompt, a token outside the vocabulary or bad sampling, and [`Error::Limit`] for a
    /// prompt that is longer than the context.
    pub fn join(
        &mut self,
        prompt: &[i32],
        SequenceOptions { sampling, stop_tokens }: SequenceOptions,
    ) -> Result<SequenceId> {
        if prompt.is_empty() {
            return Err(Error::argument(OP, "prompt", "at least one token", format_args!("an empty one")));
        }
        sampling.check(OP)?;
        self.expect_room(0, prompt)?;
        let stop_tokens = stop_tokens.unwrap_or(&self.model.config.end_tokens).to_vec();
        let id = SequenceId(self.joined);
        self.joined += 1;
        let (slot, progress) = (self.free_slots.pop().unwrap_or(self.sequences.len()), Progress::default());
        let sequence = Sequence {
            tokens: prompt.into(),
            held: Held::default(),
            slot,
            progress,
            sampling,
            stop_tokens,
            running: true,
        };
        self.sequences.insert(id, sequence);
        Ok(id)
    }

    /// Puts a further prompt, which may be empty, after a sequence's tokens, and sets it running.
    ///
    /// # Errors
    /// As [`join`](Self::join). Here and below, a sequence that has left is an [`Error::Argument`].
    pub fn extend(&mut self, id: SequenceId, prompt: &[i32]) -> Result<()> {
        self.expect_room(self.tokens(id)?.len(), prompt)?;
        let sequence = self.sequences.get_mut(&id).ok_or_else(|| unknown(id))?;
        sequence.tokens.extend(prompt);
        sequence.running = true;
        Ok(())
    }

    /// Keeps only a sequence's first `keep` tokens, at least one, and frees the pages of the others.
    ///
    /// The next steps read kept tokens again if a sliding window has moved more than a [chunk](BatchOptions::chunk) past
    /// them. Recurrent layers read what follows their latest checkpoint, which they take near the end of each prompt.
    pub fn rewind(&mut self, id: SequenceId, keep: usize) -> Result<()> {
        let sequence = self.sequences.get_mut(&id).ok_or_else(|| unknown(id))?;
        if !(1..=sequence.tokens.len()).contains(&keep) {
            return Err(Error::argument(OP, "keep", format_args!("from 1 to {}", sequence.tokens.len()), keep));
        }
        sequence.tokens.truncate(keep);
        self.pages.truncate(&mut sequence.held, keep - 1);
        sequence.progress.truncate(keep - 1);
        Ok(())
    }

    /// Leaves a sequence out of the steps until it is [extended](Self::extend). It keeps its pages.
    pub fn pause(&mut self, id: SequenceId) -> Result<()> {
        self.sequences.get_mut(&id).map(|sequence| sequence.running = false).ok_or_else(|| unknown(id))
    }

    /// Removes a sequence, frees its pages, and gives its tokens.
    pub fn leave(&mut self, id: SequenceId) -> Result<Vec<i32>> {
        let mut sequence = self.sequences.remove(&id).ok_or_else(|| unknown(id))?;
        self.pages.truncate(&mut sequence.held, 0);
        self.free_slots.push(sequence.slot);
        Ok(sequence.tokens)
    }

    /// A sequence's prompts and draws so far.
    pub fn tokens(&self, id: SequenceId) -> Result<&[i32]> {
        self.sequences.get(&id).map(|sequence| &sequence.tokens[..]).ok_or_else(|| unknown(id))
    }

    /// The number of sequences that are not paused.
    pub fn running(&self) -> usize {
        self.sequences.values().filter(|sequence| sequence.running).count()
    }

    /// The pages that no sequence holds.
    pub fn free_pages(&self) -> usize {
        self.pages.free()
    }

    /// The pages that layers with a sliding window still keep, of those that sequences hold.
    pub fn window_pages(&self) -> usize {
        self.pages.frames_in_use()
    }

    fn expect_room(&self, length: usize, prompt: &[i32]) -> Result<()> {
        self.model.expect_tokens("prompt", prompt)?;
        within_context(length + prompt.len(), self.context)
    }
}

fn within_context(tokens: usize, context: usize) -> Result<()> {
    Error::within(OP, tokens, context, "tokens in a sequence's context")
}

fn unknown(id: SequenceId) -> Error {
    Error::argument(OP, "id", "a sequence of this batch", id)
}

impl<T: Float> fmt::Debug for Batch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batch<{}>({} sequences, {} free pages)", T::DTYPE, self.sequences.len(), self.free_pages())
    }
}
