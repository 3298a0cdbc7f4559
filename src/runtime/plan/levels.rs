//! An order of commands with few barriers.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::runtime::command::Command;
use crate::runtime::memory::Memory;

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
        let mut level = floor;
        let mut sources = Vec::new();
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
            let earlier = history.entry(Arc::as_ptr(&region.memory)).or_default();
            let bytes = &region.bytes;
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
