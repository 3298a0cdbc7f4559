//! Recognises what exporters spell out, and puts one node in its place.
//!
//! Shapes are known only when a model runs. So the new node keeps the old ones as a subgraph, and runs that if its
//! inputs turn out not to suit its kernel.

mod angles;
mod attention;
mod layers;
mod masks;
mod matcher;
#[cfg(feature = "llm")]
mod packed;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::graph::{Attribute, Constants, Graph, Node, Slot};
use crate::{DType, Device, Result};
use matcher::{Found, Matcher, SPELT};

/// Each is asked about a node as the last of its pattern. Of two that end at the same node, the first wins.
const PATTERNS: &[fn(&Matcher, &Node) -> Option<Found>] = &[
    angles::atan2,
    attention::attention,
    attention::rotary,
    attention::swapped_axes,
    layers::row_norm,
    layers::gelu,
    layers::silu,
    layers::linear,
    layers::normalised_convolution,
];

/// `fixed` are those of the constants that training leaves alone, and `working` is the float type that was asked for.
#[cfg_attr(not(feature = "llm"), allow(clippy::only_used_in_recursion))]
pub fn fuse(
    graph: &Graph,
    constants: &Constants,
    fixed: &BTreeSet<Slot>,
    device: &Device,
    working: DType,
) -> Result<Graph> {
    let matcher = Matcher::new(graph, constants);
    let (mut nodes, mut absorbed) = (Vec::new(), BTreeSet::new());
    // From the end, so that a pattern is seen whole before its parts.
    for (at, node) in graph.nodes.iter().enumerate().rev() {
        if absorbed.contains(&at) {
            continue;
        }
        let whole = |found: Found| Some((matcher.covered(at, &found.inputs)?, found));
        let mut node = node.clone();
        match PATTERNS.iter().find_map(|pattern| pattern(&matcher, &node).and_then(whole)) {
            Some((covered, Found { op, inputs, mut attributes })) => {
                let spelt = covered.iter().map(|&at| graph.nodes[at].clone()).collect();
                attributes.insert(
                    SPELT.into(),
                    Attribute::Graph(Arc::new(Graph::new(Vec::new(), node.writes().collect(), spelt))),
                );
                node = Node { op, inputs, attributes, ..node };
                absorbed.extend(covered);
            }
            None => {
                for attribute in node.attributes.values_mut() {
                    if let Attribute::Graph(inner) = attribute {
                        *inner = Arc::new(fuse(inner, constants, fixed, device, working)?);
                    }
                }
                #[cfg(feature = "llm")]
                packed::repack(&mut node, constants, device, working)?;
            }
        }
        nodes.push(node);
    }
    nodes.reverse();
    masks::mark(&mut nodes, fixed);
    Ok(Graph::new(graph.inputs.clone(), graph.outputs.clone(), nodes))
}

/// How many nodes of each pattern `graph` has.
pub fn recognised(graph: &Graph) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    graph.each_node(&mut |node| {
        if node.attributes.contains_key(SPELT) {
            *counts.entry(node.op.name.to_owned()).or_default() += 1;
        }
    });
    counts
}
