//! Plans a captured list of commands: an order with few barriers, and addresses that dead intermediates share.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::command::Command;
use super::pool::Block;
use super::storage::Memory;
use super::{Device, Storage};
use crate::Result;
use crate::vulkan::Usage;

/// An access that later ones may depend on.
struct Earlier {
    bytes: Range<u64>,
    writes: bool,
    level: usize,
    /// A command at that level which made it.
    command: usize,
}

/// The commands in levels. Those of one level are independent, so one barrier serves them all.
pub fn levels(commands: Vec<Command>, fences: &[usize]) -> Vec<Vec<Command>> {
    let mut history: HashMap<*const Memory, Vec<Earlier>> = HashMap::new();
    let mut levels = Vec::with_capacity(commands.len());
    // The level of the first command to depend on each.
    let mut needed_at = vec![usize::MAX; commands.len()];
    // Whether each reads nothing and depends on no other.
    let mut only_writes = vec![true; commands.len()];
    // The first level open to a command, and the one after the last in use.
    let (mut floor, mut end) = (0, 0);
    for (index, command) in commands.iter().enumerate() {
        if fences.binary_search(&index).is_ok() {
            floor = end;
        }
        let (mut level, mut sources) = (floor, Vec::new());
        command.each_access(|region, writes| {
            only_writes[index] &= writes || matches!(command, Command::Copy { .. });
            for earlier in history.get(&Arc::as_ptr(&region.memory)).into_iter().flatten() {
                let overlap = earlier.bytes.start < region.bytes.end && region.bytes.start < earlier.bytes.end;
                if overlap && (writes || earlier.writes) {
                    level = level.max(earlier.level + 1);
                    sources.push(earlier.command);
                }
            }
        });
        only_writes[index] &= sources.is_empty();
        end = end.max(level + 1);
        for source in sources {
            needed_at[source] = needed_at[source].min(level);
        }
        command.each_access(|region, writes| {
            let (earlier, bytes) = (history.entry(Arc::as_ptr(&region.memory)).or_default(), &region.bytes);
            // Whatever conflicts with an access that this write covers conflicts with the write too.
            if writes {
                earlier.retain(|earlier| earlier.bytes.start < bytes.start || earlier.bytes.end > bytes.end);
            }
            match earlier.iter_mut().find(|earlier| !earlier.writes && earlier.bytes == *bytes) {
                Some(same_read) => same_read.level = same_read.level.max(level),
                None => earlier.push(Earlier { bytes: bytes.clone(), writes, level, command: index }),
            }
        });
        levels.push(level);
    }

    let mut grouped: Vec<Vec<Command>> =
        (0..levels.iter().max().map_or(0, |last| last + 1)).map(|_| Vec::new()).collect();
    for (index, command) in commands.into_iter().enumerate() {
        // A fill that ran at the start would hold its memory all the way to its first use.
        let waits = only_writes[index] && needed_at[index] != usize::MAX;
        grouped[if waits { needed_at[index] - 1 } else { levels[index] }].push(command);
    }
    grouped
}

/// Gives an address to all that the capture made, and returns the memory that tensors still refer to.
pub fn place(
    device: &Device,
    levels: &[Vec<Command>],
    made: Vec<(Arc<Memory>, Weak<Storage>)>,
) -> Result<Vec<Arc<Memory>>> {
    let mut lives: HashMap<*const Memory, (usize, usize)> = HashMap::new();
    for (level, commands) in levels.iter().enumerate() {
        for command in commands {
            command
                .each_access(|region, _| lives.entry(Arc::as_ptr(&region.memory)).or_insert((level, level)).1 = level);
        }
    }
    let (mut kept, mut passing) = (Vec::new(), Vec::new());
    for (memory, storage) in made {
        match lives.get(&Arc::as_ptr(&memory)) {
            Some(&(first, last)) if storage.strong_count() == 0 => passing.push((first, last, memory)),
            _ => {
                // Empty tensors are bound without being accessed, so they need an address too.
                let used = storage.strong_count() > 0 || Arc::strong_count(&memory) > 1;
                if used {
                    memory.set_awaits_replay(true);
                    memory.place(device.allocate(memory.bytes, Usage::Device)?);
                    kept.push(memory);
                }
            }
        }
    }

    passing.sort_by_key(|(first, _, memory)| (*first, std::cmp::Reverse(memory.bytes)));
    let mut busy: BTreeMap<usize, Vec<Arc<Block>>> = BTreeMap::new();
    let mut free: BTreeMap<u64, Vec<Arc<Block>>> = BTreeMap::new();
    for (first, last, memory) in passing {
        while let Some(ended) = busy.first_entry().filter(|ended| *ended.key() < first) {
            ended.remove().into_iter().for_each(|block| free.entry(block.bytes).or_default().push(block));
        }
        // A far larger block is left for a tensor of its own size.
        let size = device.pool().size_class(memory.bytes);
        let reused = free.range_mut(size..=4 * size).find_map(|(_, blocks)| blocks.pop());
        let block = reused.map_or_else(|| device.allocate(size, Usage::Device), Ok)?;
        busy.entry(last).or_default().push(block.clone());
        memory.place(block);
    }
    Ok(kept)
}
