//! Runs elementwise launches that feed each other as one program, so that their intermediates stay in registers.
//!
//! A first pass gathers them in groups. A group stays open, and so moves later, until a step depends on it in any other
//! way. A value of a closed group is computed again where that loads no more bytes than reading it would. A second pass
//! goes backwards, and has each group store only what is read. Then hosts.rs joins programs to their neighbours.

use rustc_hash::{FxHashMap, FxHashSet};

use super::elementwise::{Input, Node};
use super::hosts::{self, Chain, Part};
use super::program::{self, Program, STEPS, room_for};
use super::{Context, Rule, key};
use crate::Result;
use crate::runtime::launch::{Launch, Step};

pub const RULE: Rule = Rule { order: 5, apply };

/// Bounds the search for the groups that a step depends on.
const MOST_OPEN: usize = 16;
/// The most nodes that are computed again for one value.
const MOST_RECOMPUTED: usize = STEPS / 2;

/// A node, with the node that last wrote each of its operands if it reads that element for element.
struct Entry {
    node: Node,
    launch: Option<Box<Launch>>,
    producers: [Option<usize>; 3],
    /// The place of its step.
    time: usize,
}

#[derive(Clone, Default)]
struct Group {
    /// Entries, in order: those whose results it has to store, and those too that it only computes again.
    own: Vec<usize>,
    all: Vec<usize>,
}

#[allow(clippy::large_enum_variant)] // Most are steps.
enum Item {
    Step(Step),
    Group(Group),
}

#[derive(Default)]
struct Fuser {
    entries: Vec<Entry>,
    open: Vec<Group>,
    items: Vec<Item>,
    /// For each memory, the place of the last step that wrote it, and that one's entry.
    writers: FxHashMap<usize, (usize, Option<usize>)>,
}

fn apply(steps: Vec<Step>, context: &Context) -> Result<Vec<Step>> {
    if !context.fuses {
        return Ok(steps);
    }
    let mut fuser = Fuser::default();
    for (time, step) in steps.into_iter().enumerate() {
        let mut written = Vec::new();
        step.each_effect(|region, effect| written.extend(effect.writes().then(|| key(&region.memory))));
        let entry = match (if let Step::Launch(launch) = &step { Node::of(launch) } else { None }, step) {
            (Some(node), Step::Launch(launch)) => Some(fuser.add(node, launch, time)),
            (_, step) => fuser.pass(step),
        };
        fuser.writers.extend(written.into_iter().map(|memory| (memory, (time, entry))));
    }
    fuser.close(|_, _| true);
    hosts::into_steps(fuser.finish(context), context)
}

impl Fuser {
    /// These entries as steps, each of which takes from the others what they compute.
    fn steps(&self, entries: &[usize]) -> Vec<program::Step<'_>> {
        let step = |&entry: &usize| {
            let Entry { node, producers, .. } = &self.entries[entry];
            program::Step { node, sources: producers.map(|producer| entries.binary_search(&producer?).ok()) }
        };
        entries.iter().map(step).collect()
    }

    fn writes(&self, group: &Group, memory: usize) -> bool {
        group.own.iter().any(|&entry| key(&self.entries[entry].node.result.data.memory) == memory)
    }

    fn reads(&self, group: &Group, memory: usize) -> bool {
        group.all.iter().any(|&entry| sources_of(&self.entries[entry].node).any(|own| own == memory))
    }

    fn close(&mut self, must: impl Fn(&Self, &Group) -> bool) {
        let (closed, open): (Vec<_>, _) =
            std::mem::take(&mut self.open).into_iter().partition(|group| must(self, group));
        self.items.extend(closed.into_iter().map(Item::Group));
        self.open = open;
    }

    fn pass(&mut self, step: Step) -> Option<usize> {
        self.close(|fuser, group| {
            let mut depends = matches!(step, Step::Fence);
            step.each_effect(|region, effect| {
                let memory = key(&region.memory);
                depends = depends || fuser.writes(group, memory) || effect.writes() && fuser.reads(group, memory);
            });
            depends
        });
        self.items.push(Item::Step(step));
        None
    }

    fn add(&mut self, node: Node, launch: Box<Launch>, time: usize) -> usize {
        let producer = |input: &Input| {
            let entry = self.writers.get(&key(&input.bound.data.memory))?.1?;
            let result = &self.entries[entry].node.result;
            (input.is_whole(result) && node.result.len == result.len).then_some(entry)
        };
        let producers = node.inputs.each_ref().map(|input| producer(input.as_ref()?));
        let loaded = node
            .inputs
            .iter()
            .zip(producers)
            .filter_map(|(input, producer)| input.as_ref().filter(|_| producer.is_none()));
        let loaded: Vec<_> =
            loaded.map(|input| &input.bound).chain(&node.draw).map(|bound| key(&bound.data.memory)).collect();
        let result = key(&node.result.data.memory);
        self.close(|fuser, group| {
            loaded.iter().any(|&memory| fuser.writes(group, memory))
                || fuser.writes(group, result)
                || fuser.reads(group, result)
        });

        let entry = self.entries.len();
        self.entries.push(Entry { node, launch: Some(launch), producers, time });
        let mut group = Group { own: vec![entry], all: vec![entry] };
        // It may not join what would then be loaded from memory that it has itself overwritten.
        let fits = |fuser: &Self, group: &Group| {
            !fuser.reads(group, result) && Program::new(&fuser.steps(&group.all), None).is_some()
        };
        for producer in producers.into_iter().flatten() {
            let Some(at) = self.open.iter().position(|open| open.own.contains(&producer)) else { continue };
            let other = self.open.remove(at);
            let joined = Group { own: union(&group.own, &other.own), all: union(&group.all, &other.all) };
            if fits(self, &joined) { group = joined } else { self.items.push(Item::Group(other)) }
        }
        for producer in producers.into_iter().flatten() {
            let Some(again) = self.recomputation(producer, &group) else { continue };
            let joined = Group { own: group.own.clone(), all: union(&group.all, &again) };
            if fits(self, &joined) {
                group = joined;
            }
        }
        if self.open.len() == MOST_OPEN {
            self.items.push(Item::Group(self.open.remove(0)));
        }
        self.open.push(group);
        entry
    }

    /// The entries that give `value` again, from inputs that are unchanged and no larger than it.
    fn recomputation(&self, value: usize, group: &Group) -> Option<Vec<usize>> {
        let is_unchanged = |entry: &Entry| {
            sources_of(&entry.node).all(|memory| self.writers.get(&memory).is_none_or(|&(time, _)| time < entry.time))
        };
        let bytes = |entries: &[usize]| {
            let steps = self.steps(entries);
            let loaded = steps.iter().flat_map(program::Step::loaded).map(|input| &input.bound.data);
            let distinct: FxHashSet<_> =
                loaded.map(|region| (key(&region.memory), region.bytes.start, region.len())).collect();
            // What is broadcast stays in the cache.
            distinct
                .iter()
                .map(|&(.., len)| len)
                .filter(|&len| len >= self.entries[value].node.result.len.into())
                .sum::<u64>()
        };
        // Breadth first, keeping the cheapest frontier. On a tie the deeper one spares more stores.
        let mut found = vec![value];
        let mut best = (bytes(&group.all), 0);
        let mut at = 0;
        while at < found.len().min(MOST_RECOMPUTED) && !group.all.contains(&value) {
            let entry = &self.entries[found[at]];
            if !is_unchanged(entry) {
                break;
            }
            at += 1;
            let cost = bytes(&union(&group.all, &found[..at]));
            best = if cost <= best.0 { (cost, at) } else { best };
            for &producer in entry.producers.iter().flatten() {
                if !found.contains(&producer) && !group.all.contains(&producer) {
                    found.push(producer);
                }
            }
        }
        found.truncate(best.1);
        (!found.is_empty()).then_some(found)
    }

    fn finish(mut self, context: &Context) -> Vec<Part> {
        let mut needed = FxHashSet::default();
        let mut parts = Vec::new();
        for item in std::mem::take(&mut self.items).into_iter().rev() {
            match item {
                Item::Step(step) => {
                    step.each_effect(|region, effect| needed.extend(effect.reads().then(|| key(&region.memory))));
                    parts.push(Part::Step(step));
                }
                Item::Group(group) => {
                    let is_read = |&entry: &usize| {
                        let memory = key(&self.entries[entry].node.result.data.memory);
                        !context.is_private(memory) || needed.contains(&memory)
                    };
                    let stored = group.own.iter().copied().filter(is_read).collect();
                    for chain in self.chains(&group, stored) {
                        needed.extend(chain.footprint().reads);
                        parts.push(Part::Chain(chain));
                    }
                }
            }
        }
        parts.reverse();
        parts
    }

    /// One, or several independent ones if there are more results than the kernel has buffers.
    fn chains(&mut self, group: &Group, mut stored: Vec<usize>) -> Vec<Chain> {
        let mut chains = Vec::new();
        while !stored.is_empty() {
            let mut counts = [0; 5];
            let has_room = |entry: &mut usize| {
                let result = &self.entries[*entry].node.result;
                counts[result.element_bytes() as usize] += 1;
                counts[result.element_bytes() as usize] <= room_for(result)
            };
            let now: Vec<_> = stored.extract_if(.., has_room).collect();
            let mut live = now.clone();
            for &entry in group.all.iter().rev() {
                if live.contains(&entry) {
                    live.extend(
                        self.entries[entry].producers.iter().flatten().filter(|producer| group.all.contains(producer)),
                    );
                }
            }
            let live = union(&live, &[]);
            chains.push(Chain {
                nodes: self.steps(&live).into_iter().map(|step| (step.node.clone(), step.sources)).collect(),
                stored: now.iter().filter_map(|entry| live.binary_search(entry).ok()).collect(),
                alone: if let [only] = live[..] { self.entries[only].launch.take() } else { None },
            });
        }
        chains
    }
}

/// The memories that a node reads.
fn sources_of(node: &Node) -> impl Iterator<Item = usize> {
    node.inputs.iter().flatten().map(|input| &input.bound).chain(&node.draw).map(|bound| key(&bound.data.memory))
}

fn union(a: &[usize], b: &[usize]) -> Vec<usize> {
    let mut all = [a, b].concat();
    all.sort_unstable();
    all.dedup();
    all
}
