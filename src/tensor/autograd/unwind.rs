//! Running the tape back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Add, Edge, Key, Node, Slots, State, Tape, with_recording};
use crate::runtime::capture_id;
use crate::{AnyTensor, Error, Result};

/// One run of the tape.
#[derive(Clone, Copy)]
pub struct Unwind<'a> {
    pub add: Add,
    /// Nodes older than this count as leaves.
    pub start: u64,
    /// The tensors whose gradients are wanted, in place of the leaves'. Only the rules on the way to them run.
    pub targets: Option<&'a BTreeSet<Key>>,
    /// Whether the nodes keep their rules.
    pub keeps: bool,
    /// Whether the rules go on the tape themselves.
    pub records: bool,
}

impl Unwind<'_> {
    /// The gradients behind `root`, given its own. The newest node runs first.
    pub fn run(self, root: &AnyTensor, seed: AnyTensor) -> Result<BTreeMap<Key, AnyTensor>> {
        let reason = "the tensor does not depend on any that `requires_grad`";
        self.run_from(root.edge.clone().ok_or(Error::Gradient { op: "backward", reason })?, seed)
    }

    pub(in crate::tensor) fn run_from(self, root: Edge, seed: AnyTensor) -> Result<BTreeMap<Key, AnyTensor>> {
        let route = self.targets.map(|targets| Route::new(&root, targets));
        let mut pending: BTreeMap<u64, (Arc<Node>, Slots)> = BTreeMap::new();
        let mut arriving = vec![(root, seed)];
        let mut found = BTreeMap::new();
        with_recording(self.records, || {
            loop {
                for (Edge { node, output }, gradient) in arriving.drain(..) {
                    let slots =
                        &mut pending.entry(node.id).or_insert_with(|| (node.clone(), vec![None; node.outputs])).1;
                    let sum = &mut slots[output];
                    *sum = Some(if let Some(sum) = sum { (self.add)(sum, &gradient)? } else { gradient });
                }
                let Some((id, (node, gradients))) = pending.pop_last() else { return Ok(found) };
                let runs = id >= self.start && route.as_ref().is_none_or(|route| route.nodes.contains(&id));
                let recorded = if runs { self.open(&node)? } else { None };
                for (key, gradient) in (id..).zip(&gradients) {
                    let wanted = self.targets.map_or(recorded.is_none(), |targets| targets.contains(&key));
                    if let Some(gradient) = gradient.as_ref().filter(|_| wanted) {
                        let edge = gradient.edge.clone().filter(|_| self.records);
                        found.insert(key, AnyTensor { edge, ..gradient.clone() });
                    }
                }
                let Some(State::Recorded { inputs, rule }) = recorded else { continue };
                let needed = |edge: &Edge| route.as_ref().is_none_or(|route| route.leads_on(edge));
                let needs: Vec<bool> = inputs.iter().map(|edge| edge.as_ref().is_some_and(needed)).collect();
                // A fused kernel would add to the sum without the tape's knowledge.
                let first = inputs.first().and_then(Option::as_ref).filter(|_| !self.records);
                let gathered = first.and_then(|edge| Some(&mut pending.get_mut(&edge.node.id)?.1[edge.output]));
                let tape = Tape { node: &node, inputs: &inputs, needs: &needs, run: self };
                let results = rule.lock()(gradients, &tape, gathered.unwrap_or(&mut None))?;
                let edges = inputs.into_iter().zip(needs).map(|(edge, needed)| edge.filter(|_| needed));
                arriving.extend(edges.zip(results).filter_map(|(edge, gradient)| edge.zip(gradient)));
            }
        })
    }

    /// The node's inputs and rule, unless it is a leaf.
    fn open(&self, node: &Node) -> Result<Option<State>> {
        match &mut *node.state.lock() {
            State::Leaf => Ok(None),
            State::Released => {
                let reason = "an earlier `backward` has released what its gradient needs: compute it again, or keep \
                              it with `retain_graph`";
                Err(Error::Gradient { op: node.op, reason })
            }
            State::Recorded { .. } if node.is_eager && capture_id().is_some() => {
                let reason = "it ran before the capture, so every replay would take its gradient from the same \
                              stale values: run the forward pass inside the capture too";
                Err(Error::Capture { op: node.op, reason })
            }
            State::Recorded { inputs, rule } if self.keeps => {
                Ok(Some(State::Recorded { inputs: inputs.clone(), rule: rule.clone() }))
            }
            state => Ok(Some(std::mem::replace(state, State::Released))),
        }
    }
}

/// The part of a tape that lies between its root and some targets.
struct Route<'a> {
    targets: &'a BTreeSet<Key>,
    /// Those with an input that leads to a target.
    nodes: BTreeSet<u64>,
}

impl<'a> Route<'a> {
    fn new(root: &Edge, targets: &'a BTreeSet<Key>) -> Self {
        let oldest = targets.first().copied().unwrap_or(u64::MAX);
        let mut route = Self { targets, nodes: BTreeSet::new() };
        let mut behind: BTreeMap<u64, Vec<Edge>> = BTreeMap::new();
        let mut next = vec![root.clone()];
        while let Some(Edge { node, .. }) = next.pop() {
            if node.id <= oldest || behind.contains_key(&node.id) {
                continue;
            }
            let inputs = match &*node.state.lock() {
                State::Recorded { inputs, .. } => inputs.iter().flatten().cloned().collect(),
                State::Leaf => Vec::new(),
                // It may have led to a target, so reaching it has to be an error.
                State::Released => {
                    route.nodes.insert(node.id);
                    Vec::new()
                }
            };
            next.extend(inputs.iter().cloned());
            behind.insert(node.id, inputs);
        }
        for (id, inputs) in behind {
            if inputs.iter().any(|edge| route.leads_on(edge)) {
                route.nodes.insert(id);
            }
        }
        route
    }

    fn leads_on(&self, edge: &Edge) -> bool {
        self.targets.contains(&edge.key()) || self.nodes.contains(&edge.node.id)
    }
}

impl AnyTensor {
    /// Whether the tape leads from this tensor back to `other`.
    pub(crate) fn derives_from(&self, other: &Self) -> bool {
        let targets = other.tape_id().into_iter().collect();
        self.edge.as_ref().is_some_and(|root| Route::new(root, &targets).leads_on(root))
    }
}
