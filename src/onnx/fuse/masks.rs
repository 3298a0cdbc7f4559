//! Finds the attention masks that depend only on constants and shapes, so that each is worked out once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::attention::{BIAS, FILL};
use crate::onnx::graph::{Attribute, FixedMask, Graph, Node, Slot};
use crate::onnx::ops::attention::MASK;
use crate::onnx::ops::generators::is_random;

/// No exporter spells a mask in more, and the search stays short whatever the file.
const MAX_NODES: usize = 512;

/// Gives each node that takes such a mask the part of `nodes` that makes it. `fixed` are the constants that never change.
pub fn mark(nodes: &mut [Node], fixed: &BTreeSet<Slot>) {
    let writers = nodes.iter().enumerate().flat_map(|(at, node)| node.writes().map(move |slot| (slot, at)));
    let writers: FxHashMap<Slot, usize> = writers.collect();
    // Layers that share a mask share its results.
    let mut found = BTreeMap::new();
    for at in 0..nodes.len() {
        let inputs: &[usize] = match nodes[at].op.name {
            "attention" => &[BIAS, FILL],
            "Attention" => &[MASK],
            _ => &[],
        };
        for &input in inputs {
            let Some(slot) = nodes[at].input(input) else { continue };
            let mask = found.entry(slot).or_insert_with(|| source(nodes, &writers, fixed, slot).map(Arc::new));
            nodes[at].attributes.extend(mask.clone().map(|mask| (FixedMask::name(input), Attribute::Mask(mask))));
        }
    }
}

fn source(nodes: &[Node], writers: &FxHashMap<Slot, usize>, fixed: &BTreeSet<Slot>, mask: Slot) -> Option<FixedMask> {
    let (mut open, mut needed, mut shapes) = (vec![mask], BTreeSet::new(), BTreeSet::new());
    while let Some(slot) = open.pop() {
        if fixed.contains(&slot) {
            continue;
        }
        let at = *writers.get(&slot)?;
        let node = &nodes[at];
        if matches!(node.op.name, "Shape" | "Size") {
            shapes.insert(slot);
        } else if is_random(node) || node.subgraphs().next().is_some() || needed.len() == MAX_NODES {
            return None;
        } else if needed.insert(at) {
            open.extend(node.reads());
        }
    }
    let nodes = needed.into_iter().map(|at| nodes[at].clone()).collect();
    Some(FixedMask::new(Graph::new(shapes.into_iter().collect(), vec![mask], nodes)))
}
