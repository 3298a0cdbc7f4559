//! Addresses for what a capture has made, which intermediates share if their lives do not overlap.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::Result;
use crate::runtime::command::Command;
use crate::runtime::launch::capture::Made;
use crate::runtime::memory::{Block, Memory, Pool};

/// Blocks that hold intermediates, by their address. Replays never overlap, so every graph of a device may use them all.
pub type Blocks = BTreeMap<u64, Arc<Block>>;

/// What no tensor refers to, each with the first and the last level that uses it, in the order of the first.
pub struct Intermediates(Vec<(usize, usize, Arc<Memory>)>);

/// A block for each intermediate, some of which are yet to be allocated.
pub struct Placement {
    /// A block or the size of a new one.
    blocks: Vec<Result<Arc<Block>, u64>>,
    chosen: Vec<usize>,
}

/// Gives an address to the memory that tensors still refer to, and returns that and the rest.
pub fn place_kept(
    allocate: impl Fn(u64) -> Result<Arc<Block>>,
    levels: &[Vec<Command>],
    made: Vec<Made>,
) -> Result<(Vec<Arc<Memory>>, Intermediates)> {
    let mut lives: HashMap<*const Memory, (usize, usize)> = HashMap::new();
    for (level, commands) in levels.iter().enumerate() {
        for command in commands {
            command
                .each_access(|region, _| lives.entry(Arc::as_ptr(&region.memory)).or_insert((level, level)).1 = level);
        }
    }
    let (mut kept, mut passing) = (Vec::new(), Vec::new());
    for made in made {
        let is_held = made.is_held();
        let memory = made.memory;
        match lives.get(&Arc::as_ptr(&memory)) {
            Some(&(first, last)) if !is_held => passing.push((first, last, memory)),
            _ => {
                // Empty tensors are bound without being accessed, so they need an address too.
                let used = is_held || Arc::strong_count(&memory) > 1;
                if used {
                    memory.set_awaits_replay(true);
                    memory.place(allocate(memory.bytes)?);
                    kept.push(memory);
                }
            }
        }
    }
    passing.sort_by_key(|(first, _, memory)| (*first, std::cmp::Reverse(memory.bytes)));
    Ok((kept, Intermediates(passing)))
}

impl Intermediates {
    pub fn blocks(&self) -> impl Iterator<Item = Arc<Block>> {
        self.0.iter().filter_map(|(.., memory)| Some(memory.block("capture").ok()?.into_owned()))
    }

    /// A secret is wiped where it first lay.
    pub fn can_move(&self) -> bool {
        !self.0.iter().any(|(.., memory)| memory.is_secret())
    }

    /// On `offered` blocks where they suit.
    pub fn plan(&self, pool: &Pool, offered: &Blocks) -> Placement {
        let mut blocks: Vec<_> = offered.values().cloned().map(Ok).collect();
        let size_of = |block: &Result<Arc<Block>, u64>| block.as_ref().map_or_else(|bytes| *bytes, |block| block.bytes);
        let [mut free, mut others] = [(); 2].map(|()| BTreeMap::<u64, Vec<usize>>::new());
        blocks.iter().enumerate().for_each(|(at, block)| others.entry(size_of(block)).or_default().push(at));
        let mut busy: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        let mut chosen = Vec::new();
        for (first, last, memory) in &self.0 {
            while let Some(ended) = busy.first_entry().filter(|ended| ended.key() < first) {
                ended.remove().into_iter().for_each(|at| free.entry(size_of(&blocks[at])).or_default().push(at));
            }
            // A far larger block is left for a tensor of its own size.
            let size = pool.size_class(memory.bytes);
            let reused = free.range_mut(size..=4 * size).find_map(|(_, blocks)| blocks.pop());
            let at = reused.or_else(|| others.range_mut(size..=16 * size).find_map(|(_, blocks)| blocks.pop()));
            let at = at.unwrap_or_else(|| {
                blocks.push(Err(size));
                blocks.len() - 1
            });
            busy.entry(*last).or_default().push(at);
            chosen.push(at);
        }
        Placement { blocks, chosen }
    }

    /// Moves each to its block, in the order of [`Self::blocks`].
    pub fn place(&self, blocks: Vec<Arc<Block>>) {
        self.0.iter().zip(blocks).for_each(|((.., memory), block)| memory.lend(block));
    }
}

impl Placement {
    pub fn new_bytes(&self) -> u64 {
        self.blocks.iter().filter_map(|block| block.as_ref().err()).sum()
    }

    pub fn allocate(self, allocate: impl Fn(u64) -> Result<Arc<Block>>) -> Result<Vec<Arc<Block>>> {
        let blocks: Vec<_> = self.blocks.into_iter().map(|block| block.or_else(&allocate)).collect::<Result<_>>()?;
        Ok(self.chosen.into_iter().map(|at| blocks[at].clone()).collect())
    }
}
