//! A decoder's caches. A layer with a sliding window keeps its keys in a ring, if that is smaller than all of them.

use super::Llama;
use crate::ops::llm::PageTable;
use crate::{DType, Float, KvCache, QuantFormat, Result, Tensor};

/// Tokens of a prompt that go through the model at a time, which bounds the memory of their activations.
pub const CHUNK: usize = 2048;
/// A ring is a page table that names the same pages again and again.
const RING_PAGE: usize = 64;

pub struct Caches {
    /// For each layer its cache, and whether that holds rings.
    layers: Vec<(KvCache, bool)>,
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

impl<T: Float> Llama<T> {
    /// One layer's.
    pub(super) fn cache(&self, format: Option<QuantFormat>, batch: usize, capacity: usize) -> Result<KvCache> {
        let format = format.unwrap_or(if T::DTYPE == DType::Bf16 { QuantFormat::Bf16 } else { QuantFormat::F16 });
        KvCache::new(self.device(), format, [batch, self.config.groups, capacity, self.config.head_size])
    }
}

impl Caches {
    pub fn new<T: Float>(model: &Llama<T>, format: Option<QuantFormat>, batch: usize, capacity: usize) -> Result<Self> {
        let lengths = Tensor::<u32>::zeros(model.device(), [batch])?;
        let saves = |window: &usize| window.saturating_add(CHUNK + RING_PAGE) < capacity;
        let windows = (0..model.config.layers).map(|index| model.config.layer(index).attention.window.filter(saves));
        let ring = windows.clone().flatten().max().map(|window| Ring::new(&lengths, window, capacity)).transpose()?;
        let layer = |window: Option<usize>| match window.and(ring.as_ref()) {
            Some(ring) => Ok((model.cache(format, batch * ring.pages, RING_PAGE)?, true)),
            None => {
                let mut cache = model.cache(format, batch, capacity)?;
                cache.lengths = lengths.clone();
                Ok((cache, false))
            }
        };
        Ok(Self { layers: windows.map(layer).collect::<Result<_>>()?, lengths, capacity, ring })
    }

    /// Each layer's, for the next token of all sequences.
    pub fn for_step(&self) -> Result<Vec<KvCache>> {
        self.ring.iter().try_for_each(|ring| ring.table.set_lengths(&self.lengths))?;
        let view = |(cache, is_ring): &(KvCache, bool)| match self.ring.as_ref().filter(|_| *is_ring) {
            Some(ring) => ring.table.over(cache),
            None => cache.clone(),
        };
        Ok(self.layers.iter().map(view).collect())
    }

    /// Each layer's, for a chunk that takes one sequence from its length to a new one.
    pub fn for_prompt(&self, sequence: usize, span: [usize; 2]) -> Result<Vec<KvCache>> {
        let rings = self.ring.as_ref().zip(self.layers.iter().find(|(_, is_ring)| *is_ring));
        let table = rings.map(|(ring, (cache, _))| {
            PageTable::for_prompt(cache, self.capacity, &ring.pages_of(sequence, self.capacity), span)
        });
        let table = table.transpose()?;
        let view = |(cache, is_ring): &(KvCache, bool)| match table.as_ref().filter(|_| *is_ring) {
            Some(table) => Ok(table.over(cache)),
            None => cache.sequence(sequence),
        };
        self.layers.iter().map(view).collect()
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
