//! A decoder's caches. A layer with a sliding window keeps its keys in a ring, if that is smaller than all of them.

use super::Llama;
use super::states::States;
use super::stores::{Past, Stores};
use crate::models::LlamaConfig;
use crate::ops::llm::PageTable;
use crate::{Float, QuantFormat, Result, Tensor};

/// Tokens of a prompt that go through the model at a time, which bounds the memory of their activations.
pub const CHUNK: usize = 2048;
/// A ring is a page table that names the same pages again and again.
const RING_PAGE: usize = 64;

pub struct Caches {
    stores: Stores,
    /// Each sequence has the slot of its own index.
    pub states: States,
    slots: Tensor<u32>,
    /// The tokens of each sequence.
    pub lengths: Tensor<u32>,
    pub capacity: usize,
    ring: Option<Ring>,
}

/// It has room for the widest window, and for a chunk that is written before any of it is read.
struct Ring {
    window: usize,
    pages: usize,
    table: PageTable,
}

impl Caches {
    pub fn new<T: Float>(model: &Llama<T>, format: Option<QuantFormat>, batch: usize, capacity: usize) -> Result<Self> {
        let device = model.device();
        let lengths = Tensor::<u32>::zeros(device, [batch])?;
        let window = model.config.widest_window(capacity.saturating_sub(CHUNK + RING_PAGE));
        let ring = window.map(|window| Ring::new(&lengths, window, capacity)).transpose()?;
        let rings = [batch * ring.as_ref().map_or(0, |ring| ring.pages), RING_PAGE];
        let mut stores = Stores::new(model, format, window, [[batch, capacity], rings])?;
        stores.whole.values_mut().for_each(|cache| cache.lengths = lengths.clone());
        let slots = Tensor::from_slice(device, &Vec::from_iter(0..batch as u32), [batch])?;
        Ok(Self { stores, states: States::new(&model.config, device, batch)?, slots, lengths, capacity, ring })
    }

    /// Each layer's, for the next token of all sequences.
    pub fn for_step(&self, config: &LlamaConfig) -> Result<Vec<Past>> {
        self.ring.iter().try_for_each(|ring| ring.table.set_lengths(&self.lengths))?;
        self.stores.pasts(
            config,
            |cache| Ok(cache.clone()),
            |cache| self.ring.as_ref().map(|ring| ring.table.over(cache)),
            |layer| self.states.for_step(layer, &self.slots),
        )
    }

    /// Each layer's, for a chunk that takes one sequence from its length to a new one.
    pub fn for_prompt(&self, config: &LlamaConfig, sequence: usize, span: [usize; 2]) -> Result<Vec<Past>> {
        let table = self.ring.as_ref().map(|ring| {
            let table = PageTable::new(self.lengths.device(), 1, RING_PAGE, self.capacity)?;
            table.for_prompt(&ring.pages_of(sequence, self.capacity), span, Some(ring.window))
        });
        let table = table.transpose()?;
        self.stores.pasts(
            config,
            |cache| cache.sequence(sequence),
            |cache| table.as_ref().map(|table| table.over(cache)),
            |layer| self.states.for_prompt(layer, sequence),
        )
    }

    /// The least length, other than 0, whose window is still there once a sequence has had `longest` tokens.
    pub fn least_kept(&self, longest: usize) -> usize {
        match &self.ring {
            Some(ring) if longest > ring.pages * RING_PAGE => longest - ring.pages * RING_PAGE + ring.window,
            _ => 0,
        }
    }
}

impl Ring {
    fn new(lengths: &Tensor<u32>, window: usize, capacity: usize) -> Result<Self> {
        let table = PageTable::new(lengths.device(), lengths.numel(), RING_PAGE, capacity)?;
        let ring = Self { window, pages: (window + CHUNK).div_ceil(RING_PAGE), table };
        let pages: Vec<_> = (0..lengths.numel()).map(|sequence| ring.pages_of(sequence, capacity)).collect();
        ring.table.write(&pages.iter().map(|pages| (0, &pages[..])).collect::<Vec<_>>()).map(|()| ring)
    }

    fn pages_of(&self, sequence: usize, capacity: usize) -> Vec<u32> {
        (0..capacity.div_ceil(RING_PAGE)).map(|page| (sequence * self.pages + page % self.pages) as u32).collect()
    }
}
