//! A checked graph, and the interpreter that walks it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::host::{Host, ensure, invalid};
use super::mask::Mask;
use super::value::Value;
use crate::runtime::outside_capture;
use crate::{DType, Device, Error, Result, Rng, Tensor};

/// Names a value. No two are alike in a model, its subgraphs included.
pub type Slot = usize;
pub type Constants = FxHashMap<Slot, Value>;

#[derive(Clone, Copy)]
pub enum Run {
    One(fn(&Call) -> Result<Value>),
    Many(fn(&Call) -> Result<Vec<Value>>),
}

/// How one op is run, and all that a node of it may ask for.
#[derive(Clone, Copy)]
pub struct Op {
    /// With its domain and a dot in front, if that is not the default.
    pub name: &'static str,
    pub run: Run,
    pub inputs: usize,
    pub outputs: usize,
    /// The attributes that it implements, apart by spaces. `name=a|b` also lists the values.
    pub attributes: &'static str,
    /// The optional inputs that it does not implement.
    pub without: &'static [usize],
    /// The inputs that are settings, and so never parameters.
    pub settings: &'static [usize],
    /// The first opset whose meaning it has.
    pub since: i64,
}

/// As many inputs or outputs as a node likes.
pub const ANY: usize = usize::MAX;

impl Op {
    pub const fn one(
        name: &'static str,
        inputs: usize,
        attributes: &'static str,
        run: fn(&Call) -> Result<Value>,
    ) -> Self {
        Self { name, run: Run::One(run), inputs, outputs: 1, attributes, without: &[], settings: &[], since: 7 }
    }

    pub const fn many(
        name: &'static str,
        [inputs, outputs]: [usize; 2],
        attributes: &'static str,
        run: fn(&Call) -> Result<Vec<Value>>,
    ) -> Self {
        Self { name, run: Run::Many(run), inputs, outputs, attributes, without: &[], settings: &[], since: 7 }
    }

    pub const fn without(self, without: &'static [usize]) -> Self {
        Self { without, ..self }
    }

    pub const fn settings(self, settings: &'static [usize]) -> Self {
        Self { settings, ..self }
    }

    pub const fn since(self, since: i64) -> Self {
        Self { since, ..self }
    }
}

#[derive(Clone)]
pub enum Attribute {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    Tensor(Arc<Host>),
    Graph(Arc<Graph>),
    Mask(Arc<FixedMask>),
    /// Weights that were repacked for a quantised kernel.
    #[cfg(feature = "llm")]
    Packed(Arc<crate::QuantTensor>),
}

#[derive(Clone)]
pub struct Node {
    pub name: String,
    pub op: Op,
    /// That of ONNX's own domain.
    pub opset: i64,
    pub inputs: Vec<Option<Slot>>,
    pub outputs: Vec<Option<Slot>>,
    pub attributes: BTreeMap<String, Attribute>,
    /// The values that nothing later needs. A capture fuses and shares only what nobody holds.
    pub frees: Vec<Slot>,
}

impl Node {
    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.values().filter_map(|attribute| match attribute {
            Attribute::Graph(graph) => Some(&**graph),
            _ => None,
        })
    }

    /// Its inputs, what its subgraphs take from outside, and the shapes on which its masks depend.
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        let inner = self.attributes.values().flat_map(|attribute| match attribute {
            Attribute::Graph(graph) => &graph.captured[..],
            Attribute::Mask(mask) => &mask.graph.inputs,
            _ => &[],
        });
        self.inputs.iter().flatten().chain(inner).copied()
    }

    pub fn writes(&self) -> impl Iterator<Item = Slot> {
        self.outputs.iter().flatten().copied()
    }

    pub fn input(&self, at: usize) -> Option<Slot> {
        *self.inputs.get(at)?
    }

    pub fn output(&self, at: usize) -> Option<Slot> {
        *self.outputs.get(at)?
    }
}

pub struct Graph {
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// Each after those that it reads.
    pub nodes: Vec<Node>,
    /// What it takes from outer graphs and from the constants.
    pub captured: Vec<Slot>,
}

impl Graph {
    /// The graph of those `nodes` that the outputs need.
    pub fn new(inputs: Vec<Slot>, outputs: Vec<Slot>, nodes: Vec<Node>) -> Self {
        let own: BTreeSet<Slot> = nodes.iter().flat_map(Node::writes).chain(inputs.iter().copied()).collect();
        let mut needed: BTreeSet<Slot> = outputs.iter().copied().collect();
        let mut kept = Vec::new();
        for mut node in nodes.into_iter().rev() {
            if node.writes().any(|slot| needed.contains(&slot)) {
                let touched = node.reads().chain(node.writes());
                let frees = touched.filter(|&slot| needed.insert(slot) && own.contains(&slot)).collect();
                node.frees = frees;
                kept.push(node);
            }
        }
        kept.reverse();
        Self { inputs, outputs, nodes: kept, captured: needed.difference(&own).copied().collect() }
    }

    /// Calls `visit` with each node, those of subgraphs first.
    pub fn each_node<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        for node in &self.nodes {
            node.subgraphs().for_each(|graph| graph.each_node(visit));
            visit(node);
        }
    }
}

/// The nodes that make an attention mask from shapes and constants, and what they gave for the last few shapes.
pub struct FixedMask {
    graph: Graph,
    known: Mutex<VecDeque<(MaskKey, Arc<Mask>)>>,
}

/// The shapes, the type of the scores, and the bias where a boolean mask is true and where it is false.
type MaskKey = (Vec<Arc<Host>>, DType, [f32; 2]);

impl FixedMask {
    const KEPT: usize = 8;

    pub fn new(graph: Graph) -> Self {
        Self { graph, known: Mutex::default() }
    }

    /// That of the attribute which describes `input`.
    pub fn name(input: usize) -> String {
        format!("fixed input {input}")
    }

    /// For new shapes it waits for the device, also in a capture. `levels` are as in [`MaskKey`].
    pub fn get(&self, frame: &Frame, dtype: DType, levels: [f32; 2]) -> Result<Arc<Mask>> {
        let shapes: Vec<Value> = self.graph.inputs.iter().map(|&slot| frame.get(slot)).collect::<Result<_>>()?;
        let key = (shapes.iter().map(Value::to_host).collect::<Result<_>>()?, dtype, levels);
        let mut known = self.known.lock();
        if let Some((_, mask)) = known.iter().find(|(own, _)| *own == key) {
            return Ok(mask.clone());
        }
        let mask = Arc::new(outside_capture(|| {
            let apart = Frame { trips_left: None.into(), values: RefCell::default(), ..*frame };
            let mask = apart.call(&self.graph, shapes)?.swap_remove(0).to_device(frame.device)?;
            let bias: Tensor<f32> = match mask.dtype() {
                DType::Bool => mask.to_typed::<bool>()?.where_cond(levels[0], levels[1])?,
                _ => mask.cast(DType::F32)?.to_typed()?,
            };
            Mask::of(bias, dtype)
        })?);
        known.truncate(Self::KEPT - 1);
        known.push_front((key, mask.clone()));
        Ok(mask)
    }
}

/// One pass through a model.
pub struct Frame<'a> {
    pub device: &'a Device,
    pub constants: &'a Constants,
    pub rng: &'a Rng,
    /// The type that stands in for `f32`, if that was asked for.
    pub half: Option<DType>,
    /// Whether dropout and batch norm may train, where the file has them do so.
    pub training: bool,
    /// Whether batch norm's running statistics are kept up to date.
    pub learns: bool,
    /// The trips that loops may still unroll into a graph of our own.
    pub trips_left: Cell<Option<usize>>,
    pub values: RefCell<BTreeMap<Slot, Value>>,
}

/// A node with its inputs, as an op sees it.
pub struct Call<'a> {
    pub node: &'a Node,
    pub inputs: Vec<Option<Value>>,
    pub frame: &'a Frame<'a>,
}

impl Frame<'_> {
    pub fn get(&self, slot: Slot) -> Result<Value> {
        let values = self.values.borrow();
        values.get(&slot).or(self.constants.get(&slot)).cloned().ok_or_else(|| invalid("an input has no value"))
    }

    /// After an error, the node can be run again.
    pub fn step(&self, node: &Node) -> Result<()> {
        let outputs = self.outputs_of(node).map_err(|error| match error {
            Error::Shape { .. }
            | Error::Axis { .. }
            | Error::Argument { .. }
            | Error::Limit { .. }
            | Error::Unsupported { .. } => {
                Error::Node { name: node.name.clone(), op: node.op.name, error: Box::new(error) }
            }
            other => other,
        })?;
        let mut values = self.values.borrow_mut();
        values.extend(node.outputs.iter().zip(outputs).filter_map(|(&slot, value)| Some((slot?, value))));
        node.frees.iter().for_each(|slot| drop(values.remove(slot)));
        Ok(())
    }

    fn outputs_of(&self, node: &Node) -> Result<Vec<Value>> {
        let inputs = node.inputs.iter().map(|slot| slot.map(|slot| self.get(slot)).transpose());
        let call = Call { node, inputs: inputs.collect::<Result<_>>()?, frame: self };
        let outputs = match node.op.run {
            Run::One(run) => vec![run(&call)?],
            Run::Many(run) => run(&call)?,
        };
        ensure!(node.outputs.iter().skip(outputs.len()).all(Option::is_none), "it has only {} outputs", outputs.len());
        Ok(outputs)
    }

    /// Runs a whole graph, and leaves none of its values behind.
    pub fn call(&self, graph: &Graph, inputs: Vec<Value>) -> Result<Vec<Value>> {
        ensure!(
            inputs.len() == graph.inputs.len(),
            "its graph takes {} inputs, not {}",
            graph.inputs.len(),
            inputs.len()
        );
        self.values.borrow_mut().extend(graph.inputs.iter().copied().zip(inputs));
        let ran = graph.nodes.iter().try_for_each(|node| self.step(node));
        let outputs = ran.and_then(|()| graph.outputs.iter().map(|&slot| self.get(slot)).collect());
        let mut values = self.values.borrow_mut();
        graph
            .nodes
            .iter()
            .flat_map(Node::writes)
            .chain(graph.inputs.iter().copied())
            .for_each(|slot| drop(values.remove(&slot)));
        outputs
    }
}
