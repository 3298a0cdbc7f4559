//! Runs a program inside the launch next to it: as the epilogue of the one that feeds it, or the prologue of the one it feeds.
//!
//! The earlier of the two moves down to the later, which must be the first step that depends on it.

use rustc_hash::FxHashMap;

use super::elementwise::Node;
use super::order::{Footprint, first_dependents};
use super::program::{self, Host, Program};
use super::{Context, key, twin};
use crate::Result;
use crate::runtime::command::{Bound, Role};
use crate::runtime::launch::{Launch, Step};

/// Nodes that fit one program.
pub struct Chain {
    /// Each with, for each operand that an earlier one computes, that one.
    pub nodes: Vec<(Node, [Option<usize>; 3])>,
    /// The nodes whose results are read.
    pub stored: Vec<usize>,
    /// The launch of a lone node.
    pub alone: Option<Box<Launch>>,
}

#[allow(clippy::large_enum_variant)] // Most are steps.
pub enum Part {
    Step(Step),
    Chain(Chain),
}

impl Chain {
    fn steps(&self) -> Vec<program::Step<'_>> {
        self.nodes.iter().map(|(node, sources)| program::Step { node, sources: *sources }).collect()
    }

    fn result(&self, node: usize) -> &Bound {
        &self.nodes[node].0.result
    }

    pub fn footprint(&self) -> Footprint {
        let memory = |bound: &Bound| key(&bound.data.memory);
        let steps = self.steps();
        let loaded = steps.iter().flat_map(|step| step.loaded().map(|input| &input.bound).chain(&step.node.draw));
        Footprint {
            reads: loaded.map(memory).collect(),
            writes: self.stored.iter().map(|&node| memory(self.result(node))).collect(),
            is_fence: false,
        }
    }

    fn launch(mut self, context: &Context) -> Result<Box<Launch>> {
        if let Some(launch) = self.alone.take() {
            return Ok(launch);
        }
        let steps = self.steps();
        let program = Program::new(&steps, None).expect("a part of what fits does too");
        program.launch(&self.stored, None, context.info).map(Box::new)
    }
}

/// Two parts as one launch.
struct Merger {
    launch: Launch,
    saved_bytes: u64,
}

pub fn into_steps(parts: Vec<Part>, context: &Context) -> Result<Vec<Step>> {
    let footprint = |part: &Part| match part {
        Part::Step(step) => Footprint::of(step),
        Part::Chain(chain) => chain.footprint(),
    };
    let footprints: Vec<_> = parts.iter().map(footprint).collect();
    let reads = footprints.iter().enumerate().flat_map(|(at, own)| own.reads.iter().map(move |&memory| (memory, at)));
    let last_reads: FxHashMap<usize, usize> = reads.collect();

    let mut mergers = Vec::new();
    for (earlier, later) in first_dependents(&footprints).into_iter().enumerate() {
        let outlives = |memory| !context.is_private(memory) || last_reads.get(&memory).is_some_and(|&at| at > later);
        let merger = match (&parts[earlier], parts.get(later)) {
            (Part::Step(Step::Launch(host)), Some(Part::Chain(chain))) => merge(host, chain, true, outlives, context),
            (Part::Chain(chain), Some(Part::Step(Step::Launch(host)))) => merge(host, chain, false, outlives, context),
            _ => None,
        };
        mergers.extend(merger.map(|merger| (earlier, later, merger)));
    }
    // A chain with several possible hosts takes the one that spares the most.
    mergers.sort_by_key(|(earlier, _, merger)| std::cmp::Reverse((merger.saved_bytes, *earlier)));
    let mut parts: Vec<_> = parts.into_iter().map(Some).collect();
    let mut is_merged = vec![false; parts.len()];
    for (earlier, later, Merger { launch, .. }) in mergers {
        if !is_merged[earlier] && !is_merged[later] {
            (is_merged[earlier], is_merged[later]) = (true, true);
            parts[earlier] = None;
            parts[later] = Some(Part::Step(Step::Launch(Box::new(launch))));
        }
    }
    let step = |part| match part {
        Part::Step(step) => Ok(step),
        Part::Chain(chain) => chain.launch(context).map(Step::Launch),
    };
    parts.into_iter().flatten().map(step).collect()
}

/// `None` unless one tensor is all that links the two, and the host's twin takes them as they are.
fn merge(
    host: &Launch,
    chain: &Chain,
    is_epilogue: bool,
    outlives: impl Fn(usize) -> bool,
    context: &Context,
) -> Option<Merger> {
    let (kernel, variant) = twin(host, "fused")?;
    let (Role::Ordinary, [passed]) = (&host.role, &host.items[..]) else { return None };
    let pays = !context.tuning.unfused_kernels.iter().any(|name| name == host.kernel.name);
    if !pays || !passed.wide || (kernel.constant("IS_EPILOGUE") == 1) != is_epilogue {
        return None;
    }
    let slot = kernel.buffers.iter().position(|buffer| buffer.name == if is_epilogue { "y" } else { "x" })?;
    let link = passed.item.buffers[slot].as_ref().filter(|link| link.len == chain.result(0).len)?;
    let memory = key(&link.data.memory);
    let steps = chain.steps();
    let mut stored = chain.stored.clone();
    let mut buffers = passed.item.buffers.clone();
    let yielded = match is_epilogue {
        true => {
            steps.iter().flat_map(program::Step::loaded).find(|input| input.is_whole(link))?;
            None
        }
        false => Some(*stored.iter().find(|&&node| chain.result(node).data.is(&link.data))?),
    };
    if !outlives(memory) {
        stored.retain(|&node| Some(node) != yielded);
    }
    if !outlives(memory) || !is_epilogue {
        buffers[slot] = None;
    }
    let program = Program::new(&steps, Some(link).filter(|_| is_epilogue))?;
    // Any other use of a result that no longer has a buffer would go unseen by the contract's check on overlaps.
    let others = buffers.iter().enumerate().filter(|&(at, _)| at != slot).filter_map(|(_, bound)| bound.as_ref());
    if program.loaded().chain(others).any(|bound| key(&bound.data.memory) == memory) {
        return None;
    }
    let host = Host { launch: host, kernel, variant, buffers: &buffers, yielded };
    let launch = program.launch(&stored, Some(host), context.info).ok().filter(|launch| launch.items[0].wide)?;
    Some(Merger { launch, saved_bytes: link.data.len() * if outlives(memory) { 1 } else { 2 } })
}
