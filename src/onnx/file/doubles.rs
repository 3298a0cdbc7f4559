//! The doubles that PyTorch's older exporter writes for a model that has none.

use std::collections::{HashMap, HashSet};

use super::proto::{self, decode};

const DOUBLE: i32 = 11;

/// A lone double that is in the range of `f32`. Python's numbers are written so, and cast.
pub fn single_double(tensor: &proto::Tensor) -> Option<f32> {
    let raw = tensor.raw_data.as_deref().and_then(|raw| raw.try_into().ok()).map(f64::from_le_bytes);
    let is_single = tensor.data_type == DOUBLE && tensor.dims.len() <= 1 && tensor.dims.iter().all(|&size| size == 1);
    let number = raw.or(tensor.double_data.first().copied()).filter(|_| is_single)?;
    (number == 0.0 || !number.is_finite() || (number as f32).is_normal()).then_some(number as f32)
}

/// `isinf` is written with a cast to double before it, which changes no answer. Takes out those that nothing else reads.
pub fn skip_casts_before_is_inf(nodes: &mut Vec<proto::Node>) {
    let is = |node: &proto::Node, op: &str| node.op_type == op && node.domain.is_empty();
    let reads = |by_is_inf: bool| -> HashSet<&String> {
        nodes.iter().filter(|node| is(node, "IsInf") == by_is_inf).flat_map(|node| &node.input).collect()
    };
    let (tested, used) = (reads(true), reads(false));
    let skipped = |node: &proto::Node| {
        let ([x], [y], [to]) = (&node.input[..], &node.output[..], &node.attribute[..]) else { return None };
        let widens = || decode::<proto::Attribute>(to).is_ok_and(|to| to.name == "to" && to.i == i64::from(DOUBLE));
        (is(node, "Cast") && tested.contains(y) && !used.contains(y) && widens()).then(|| (y.clone(), x.clone()))
    };
    let sources: HashMap<String, String> = nodes.iter().filter_map(skipped).collect();
    nodes.retain(|node| !node.output.first().is_some_and(|y| sources.contains_key(y)));
    for name in nodes.iter_mut().flat_map(|node| &mut node.input) {
        if let Some(source) = sources.get(name) {
            name.clone_from(source);
        }
    }
}
