//! Which initialisers are trained. ONNX does not say, and exporters store constants and statistics among the weights.

use std::collections::{BTreeMap, BTreeSet};

use super::file::tensors::Stored;
use super::graph::{Attribute, Graph, Node, Slot};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Parameter,
    /// Batch norm's running statistics.
    Buffer,
    Constant,
}

/// The ops whose later inputs are weights, even of one element.
const LAYERS: [&str; 8] = [
    "Conv",
    "ConvTranspose",
    "Gemm",
    "MatMul",
    "PRelu",
    "BatchNormalization",
    "InstanceNormalization",
    "LayerNormalization",
];

/// The role of each of `initializers`. `data` is the model's float inputs.
pub fn roles(
    graph: &Graph,
    data: impl Iterator<Item = Slot>,
    initializers: &[(String, Slot)],
    stored: &BTreeMap<Slot, Stored>,
) -> Vec<Role> {
    let mut nodes = Vec::new();
    graph.each_node(&mut |node| nodes.push(node));
    let (mut fixed, mut statistics, mut weights) =
        (frequencies(&nodes, data, stored), BTreeSet::new(), BTreeSet::new());
    for node in &nodes {
        fixed.extend(node.op.settings.iter().filter_map(|&at| node.input(at)));
        if LAYERS.contains(&node.op.name) {
            weights.extend([1, 2].into_iter().filter_map(|at| node.input(at)));
        }
        if node.op.name == "BatchNormalization" {
            statistics.extend([3, 4].into_iter().filter_map(|at| node.input(at)));
        }
    }
    // Exporters write a tensor that equals another as an `Identity` of that.
    for node in nodes.iter().rev().filter(|node| node.op.name == "Identity") {
        for set in [&mut fixed, &mut statistics, &mut weights] {
            if node.writes().any(|slot| set.contains(&slot)) {
                set.extend(node.reads());
            }
        }
    }
    let role = |(name, slot): &(String, Slot)| {
        let Stored { dtype, shape, .. } = &stored[slot];
        let is_weight = weights.contains(slot) || name.contains("weight") || name.contains("bias");
        match shape.iter().product::<usize>() {
            _ if !dtype.is_float() || fixed.contains(slot) || graph.captured.binary_search(slot).is_err() => {
                Role::Constant
            }
            _ if statistics.contains(slot) => Role::Buffer,
            0 => Role::Constant,
            1 if !is_weight => Role::Constant,
            _ => Role::Parameter,
        }
    };
    initializers.iter().map(role).collect()
}

/// The values that only products read, each as its [k, n] operand. Their kernels are fastest where that runs along k.
pub fn right_operands(graph: &Graph) -> BTreeSet<Slot> {
    let (mut found, mut others) = (BTreeSet::new(), BTreeSet::new());
    graph.each_node(&mut |node| {
        let is_plain = matches!(node.attributes.get("transB"), None | Some(Attribute::Int(0)));
        let is_product = matches!(node.op.name, "MatMul" | "Gemm") && is_plain;
        for (at, slot) in node.inputs.iter().enumerate() {
            if is_product && at == 1 { found.extend(*slot) } else { others.extend(*slot) }
        }
    });
    &found - &others
}

/// What goes into a sine or a cosine of positions alone: the frequencies of a rotary or a sinusoidal embedding.
fn frequencies(nodes: &[&Node], data: impl Iterator<Item = Slot>, stored: &BTreeMap<Slot, Stored>) -> BTreeSet<Slot> {
    let is_matrix = |x: &Stored| x.dtype.is_float() && x.shape.iter().filter(|&&size| size > 1).count() > 1;
    let mut active: BTreeSet<Slot> =
        stored.iter().filter(|(_, x)| is_matrix(x)).map(|(&slot, _)| slot).chain(data).collect();
    active.extend(nodes.iter().flat_map(|node| node.subgraphs()).flat_map(|graph| &graph.inputs));
    let carrying = || nodes.iter().filter(|node| !matches!(node.op.name, "Shape" | "Size"));
    for node in carrying() {
        if node.reads().any(|slot| active.contains(&slot)) {
            active.extend(node.writes());
        }
    }
    let mut found = BTreeSet::new();
    for node in carrying().rev() {
        let is_angle = matches!(node.op.name, "Sin" | "Cos") && node.reads().all(|slot| !active.contains(&slot));
        if is_angle || node.writes().any(|slot| found.contains(&slot)) {
            found.extend(node.reads());
        }
    }
    found
}
