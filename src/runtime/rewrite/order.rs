//! How far a step can be put off.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::key;
use crate::runtime::launch::Step;

/// The memories that a step uses.
#[derive(Default)]
pub struct Footprint {
    pub reads: SmallVec<[usize; 8]>,
    pub writes: SmallVec<[usize; 4]>,
    pub is_fence: bool,
}

impl Footprint {
    pub fn of(step: &Step) -> Self {
        let mut footprint = Self { is_fence: matches!(step, Step::Fence), ..Self::default() };
        step.each_effect(|region, effect| {
            footprint.reads.extend(effect.reads().then(|| key(&region.memory)));
            footprint.writes.extend(effect.writes().then(|| key(&region.memory)));
        });
        footprint
    }
}

/// For each step, the first later one that has to stay behind it, or the number of steps.
pub fn first_dependents(steps: &[Footprint]) -> Vec<usize> {
    let mut next_write = FxHashMap::default();
    let mut next_use = FxHashMap::default();
    let mut next_fence = steps.len();
    let mut dependents = vec![0; steps.len()];
    for (at, Footprint { reads, writes, is_fence }) in steps.iter().enumerate().rev() {
        let overwriters = reads.iter().filter_map(|memory| next_write.get(memory));
        let users = writes.iter().filter_map(|memory| next_use.get(memory));
        dependents[at] = overwriters.chain(users).copied().fold(next_fence, usize::min);
        next_write.extend(writes.iter().map(|&memory| (memory, at)));
        next_use.extend(reads.iter().chain(writes).map(|&memory| (memory, at)));
        next_fence = if *is_fence { at } else { next_fence };
    }
    dependents
}
