//! Addresses for what a capture has made, which intermediates share if their lives do not overlap.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::Result;
use crate::runtime::command::Command;
use crate::runtime::launch::capture::Made;
use crate::runtime::memory::{Block, Memory, Pool};

/// The blocks that hold the intermediates of a device's graphs. Replays never overlap, so every graph may use them all.
#[derive(Default)]
pub struct SharedBlocks(Mutex<Vec<Weak<Block>>>);

/// Gives an address to all that the capture made, and returns the memory that tensors still refer to.
pub fn place(
    pool: &Pool,
    shared: &SharedBlocks,
    allocate: impl Fn(u64) -> Result<Arc<Block>>,
    levels: &[Vec<Command>],
    made: Vec<Made>,
) -> Result<Vec<Arc<Memory>>> {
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
    let mut busy: BTreeMap<usize, Vec<Arc<Block>>> = BTreeMap::new();
    let mut free: BTreeMap<u64, Vec<Arc<Block>>> = BTreeMap::new();
    let mut others: BTreeMap<u64, Vec<Arc<Block>>> = BTreeMap::new();
    shared
        .0
        .lock()
        .retain(|block| block.upgrade().map(|block| others.entry(block.bytes).or_default().push(block)).is_some());
    for (first, last, memory) in passing {
        while let Some(ended) = busy.first_entry().filter(|ended| *ended.key() < first) {
            ended.remove().into_iter().for_each(|block| free.entry(block.bytes).or_default().push(block));
        }
        // A far larger block is left for a tensor of its own size.
        let size = pool.size_class(memory.bytes);
        let reused = free.range_mut(size..=4 * size).find_map(|(_, blocks)| blocks.pop());
        let borrowed = || others.range_mut(size..=16 * size).find_map(|(_, blocks)| blocks.pop());
        let new = || allocate(size).inspect(|block| shared.0.lock().push(Arc::downgrade(block)));
        let block = reused.or_else(borrowed).map_or_else(new, Ok)?;
        busy.entry(last).or_default().push(block.clone());
        memory.place(block);
    }
    Ok(kept)
}
