//! The questions that patterns ask of a graph.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::onnx::call::required;
use crate::onnx::graph::{Attribute, Call, Constants, Graph, Node, Op, Slot};
use crate::onnx::value::Value;
use crate::{DType, Result};

/// The attribute with the nodes that a pattern replaced.
pub const SPELT: &str = "spelt";
/// No pattern has more nodes.
const MAX_NODES: usize = 24;

pub struct Found {
    pub op: Op,
    pub inputs: Vec<Option<Slot>>,
    pub attributes: BTreeMap<String, Attribute>,
}

impl Found {
    pub fn new(op: Op, inputs: impl IntoIterator<Item: Into<Option<Slot>>>) -> Self {
        Self { op, inputs: inputs.into_iter().map(Into::into).collect(), attributes: BTreeMap::new() }
    }

    pub fn with(mut self, name: &str, attribute: Attribute) -> Self {
        self.attributes.insert(name.into(), attribute);
        self
    }
}

/// The result of the nodes as the file has them.
pub fn as_spelt(call: &Call) -> Result<Value> {
    required(call.frame.call(required(call.subgraph(SPELT)?, SPELT)?, Vec::new())?.pop(), "a result")
}

pub struct Matcher<'a> {
    nodes: &'a [Node],
    constants: &'a Constants,
    writers: FxHashMap<Slot, usize>,
    reads: FxHashMap<Slot, usize>,
}

impl<'a> Matcher<'a> {
    pub fn new(graph: &'a Graph, constants: &'a Constants) -> Self {
        let writers = graph.nodes.iter().enumerate().flat_map(|(at, node)| node.writes().map(move |slot| (slot, at)));
        let mut reads = FxHashMap::default();
        for slot in graph.nodes.iter().flat_map(Node::reads).chain(graph.outputs.iter().copied()) {
            *reads.entry(slot).or_default() += 1;
        }
        Self { nodes: &graph.nodes, constants, writers: writers.collect(), reads }
    }

    /// The nodes from `inputs` to `last`, unless some other node reads a value between them.
    pub fn covered(&self, last: usize, inputs: &[Option<Slot>]) -> Option<BTreeSet<usize>> {
        let (mut covered, mut open, mut reads) =
            (BTreeSet::from([last]), vec![last], FxHashMap::<Slot, usize>::default());
        while let Some(at) = open.pop() {
            for slot in self.nodes[at].reads().filter(|&slot| !inputs.contains(&Some(slot))) {
                *reads.entry(slot).or_default() += 1;
                open.extend(self.writers.get(&slot).copied().filter(|&writer| covered.insert(writer)));
            }
            if covered.len() > MAX_NODES {
                return None;
            }
        }
        let mut inner = covered.iter().filter(|&&at| at != last).flat_map(|&at| self.nodes[at].writes());
        (self.nodes[last].writes().count() == 1 && inner.all(|slot| reads.get(&slot) == self.reads.get(&slot)))
            .then_some(covered)
    }

    /// The node that gives `slot`, if it is an `op`.
    pub fn node(&self, slot: Slot, op: &str) -> Option<&'a Node> {
        self.writers.get(&slot).map(|&at| &self.nodes[at]).filter(|node| node.op.name == op)
    }

    /// The first inputs of that node.
    pub fn of<const N: usize>(&self, slot: Slot, op: &str) -> Option<[Slot; N]> {
        let node = self.node(slot, op)?;
        (0..N).map(|at| node.input(at)).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// What `test` makes of the inputs of a commutative `op`, in either order.
    pub fn either<R>(&self, slot: Slot, op: &str, test: impl Fn(Slot, Slot) -> Option<R>) -> Option<R> {
        let [a, b] = self.of(slot, op)?;
        test(a, b).or_else(|| test(b, a))
    }

    pub fn is_read_once(&self, slot: Slot) -> bool {
        self.reads.get(&slot) == Some(&1)
    }

    /// A constant of one element and at most one axis.
    pub fn number(&self, slot: Slot) -> Option<f64> {
        self.constants.get(&slot).filter(|value| value.rank() <= 1)?.known_number()
    }

    /// `Some` if the constant is `wanted`, as nearly as its type can hold that.
    pub fn is(&self, slot: Slot, wanted: f64) -> Option<()> {
        let tolerance = match self.constants.get(&slot)?.dtype() {
            DType::F16 => 5e-4,
            DType::Bf16 => 4e-3,
            _ => 1e-6,
        };
        ((self.number(slot)? - wanted).abs() <= tolerance * wanted.abs()).then_some(())
    }

    /// The other operand of a commutative `op` with the constant `wanted`.
    pub fn beside(&self, slot: Slot, op: &str, wanted: f64) -> Option<Slot> {
        self.either(slot, op, |other, constant| self.is(constant, wanted).map(|()| other))
    }

    /// The base of a whole `power`.
    pub fn base(&self, slot: Slot, power: u8) -> Option<Slot> {
        let stated = self.of(slot, "Pow").and_then(|[base, exponent]| self.is(exponent, power.into()).map(|()| base));
        let lower = |rest| if power == 2 { Some(rest) } else { self.base(rest, power - 1) };
        stated.or_else(|| self.either(slot, "Mul", |base, rest| (lower(rest)? == base).then_some(base)))
    }
}

pub fn int(node: &Node, name: &str) -> Option<i64> {
    if let Attribute::Int(value) = node.attributes.get(name)? { Some(*value) } else { None }
}

pub fn ints<'a>(node: &'a Node, name: &str) -> Option<&'a [i64]> {
    if let Attribute::Ints(values) = node.attributes.get(name)? { Some(values) } else { None }
}
