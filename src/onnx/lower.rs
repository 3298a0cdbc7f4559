//! From a file's messages to a checked graph: names resolved, functions inlined, nodes in order, and all that we lack
//! counted. Nothing here touches the device.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::rc::Rc;
use std::sync::Arc;

use prost::bytes::Bytes;
use rustc_hash::FxHashMap;

use super::file::doubles;
use super::file::proto::{self, Parsed, decode};
use super::file::tensors::{self, Folder, Stored};
use super::graph::{Attribute, Graph, Node, Op, Slot};
use super::host::{Host, folds};
use super::ops;
use crate::DType;

pub const NEWEST_OPSET: i64 = 29;
/// Of subgraphs and functions inside each other.
const MAX_DEPTH: usize = 24;
/// Of nodes, attributes and values, once functions are inlined.
const MAX_ITEMS: usize = 1 << 21;
/// The bytes that inlining may add to a model's own.
const MAX_INLINED: usize = 256 << 20;
/// The attributes that name an element type.
const TYPE_ATTRIBUTES: [&str; 4] = ["to", "dtype", "output_dtype", "output_datatype"];

pub struct Lowering<'a> {
    folder: &'a Folder,
    ops: FxHashMap<&'static str, Op>,
    functions: BTreeMap<[String; 3], Rc<proto::Function>>,
    next_slot: Slot,
    items: usize,
    bytes_left: usize,
    pub constants: BTreeMap<Slot, Stored>,
    /// How often the model has each op, and each thing that we lack.
    pub counts: BTreeMap<String, usize>,
    pub lacking: BTreeMap<String, usize>,
    pub has_halves: bool,
    /// Whether a tensor other than the main graph's initialisers has external data.
    pub has_inner_external: bool,
}

/// What names mean in one graph or function.
#[derive(Default)]
struct Scope<'a> {
    /// `None` is an input that a function's caller has left out.
    names: std::collections::HashMap<String, Option<Slot>>,
    outer: Option<&'a Scope<'a>>,
    /// The attributes of the function that is being inlined.
    arguments: Rc<BTreeMap<String, proto::Attribute>>,
    opset: i64,
    depth: usize,
}

impl Scope<'_> {
    fn find(&self, name: &str) -> Parsed<Option<Slot>> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(&slot), _) => Ok(slot),
            (None, Some(outer)) => outer.find(name),
            (None, None) => Err(format!("uses the value {name:?}, which nothing gives")),
        }
    }
}

/// The main graph, with what its interface says.
pub struct Lowered {
    pub graph: Graph,
    pub initializers: Vec<(String, Slot)>,
    pub inputs: Vec<proto::ValueInfo>,
    /// The inputs that have an initialiser, and need not be given.
    pub optional_inputs: Vec<(proto::ValueInfo, Slot)>,
    pub outputs: Vec<proto::ValueInfo>,
}

fn opset_of(imports: &[Bytes]) -> Parsed<Option<i64>> {
    let imports: Vec<proto::OperatorSet> = imports.iter().map(decode).collect::<Parsed<_>>()?;
    Ok(imports.iter().find(|import| matches!(&*import.domain, "" | "ai.onnx")).map(|import| import.version))
}

impl<'a> Lowering<'a> {
    pub fn new(folder: &'a Folder, file_len: usize) -> Self {
        Self {
            folder,
            ops: ops::all().map(|op| (op.name, op)).collect(),
            functions: BTreeMap::new(),
            next_slot: 0,
            items: 0,
            bytes_left: file_len.saturating_mul(2).saturating_add(MAX_INLINED),
            constants: BTreeMap::new(),
            counts: BTreeMap::new(),
            lacking: BTreeMap::new(),
            has_halves: false,
            has_inner_external: false,
        }
    }

    pub fn model(&mut self, model: &proto::Model, graph: &proto::Graph) -> Parsed<Lowered> {
        self.spend(model.functions.len() + model.opset_import.len(), 0)?;
        for bytes in &model.functions {
            let function: proto::Function = decode(bytes)?;
            let key = [&function.domain, &function.name, &function.overload].map(String::clone);
            self.functions.insert(key, Rc::new(function));
        }
        if model.opset_import.is_empty() {
            return Err("is cut short, or is no ONNX model: it names no opset".into());
        }
        let opset = opset_of(&model.opset_import)?.unwrap_or(NEWEST_OPSET);
        self.graph(graph, &Scope { opset, ..Scope::default() })
    }

    fn lacks(&mut self, what: String) {
        *self.lacking.entry(what).or_default() += 1;
    }

    fn spend(&mut self, items: usize, bytes: usize) -> Parsed<()> {
        self.items += items;
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        match (self.items <= MAX_ITEMS, self.bytes_left > 0) {
            (true, true) => Ok(()),
            (false, _) => Err(format!("is past the limit of {MAX_ITEMS} nodes, attributes and values")),
            (_, false) => Err(format!("is past the limit of {MAX_INLINED} bytes of inlined functions")),
        }
    }

    fn dtype(&mut self, code: i64) -> Option<DType> {
        let dtype = tensors::dtype(code).map_err(|name| self.lacks(name)).ok()?;
        self.has_halves |= matches!(dtype, DType::F16 | DType::Bf16);
        Some(dtype)
    }

    fn define(&mut self, scope: &mut Scope, name: &str) -> Parsed<Slot> {
        self.next_slot += 1;
        match scope.names.insert(name.into(), Some(self.next_slot)) {
            None => Ok(self.next_slot),
            Some(_) => Err(format!("gives the value {name:?} twice")),
        }
    }

    fn stored(&mut self, tensor: &proto::Tensor, is_initializer: bool) -> Parsed<Option<Stored>> {
        let stored = self.dtype(tensor.data_type.into()).map(|dtype| self.folder.stored(tensor, dtype)).transpose()?;
        self.has_inner_external |= !is_initializer && stored.as_ref().is_some_and(Stored::is_external);
        Ok(stored)
    }

    fn value_info(&mut self, bytes: &Bytes) -> Parsed<proto::ValueInfo> {
        let info: proto::ValueInfo = decode(bytes)?;
        let kind = info.kind.clone().unwrap_or_default();
        let others = [
            (kind.sequence_type, "sequence"),
            (kind.map_type, "map"),
            (kind.optional_type, "optional"),
            (kind.sparse_tensor_type, "sparse tensor"),
        ];
        others.iter().filter(|(field, _)| field.is_some()).for_each(|(_, name)| self.lacks(format!("type {name}")));
        if let Some(tensor) = kind.tensor_type.filter(|tensor| tensor.elem_type != 0) {
            self.dtype(tensor.elem_type.into());
        }
        Ok(info)
    }

    fn graph(&mut self, graph: &proto::Graph, outer: &Scope) -> Parsed<Lowered> {
        self.spend(
            graph.initializer.len() + graph.input.len() + graph.output.len() + graph.sparse_initializer.len(),
            0,
        )?;
        let (arguments, is_main) = (outer.arguments.clone(), outer.depth == 0);
        let mut scope =
            Scope { outer: Some(outer), arguments, opset: outer.opset, depth: outer.depth + 1, ..Scope::default() };
        graph.sparse_initializer.iter().for_each(|_| self.lacks("type sparse tensor".into()));
        let mut initializers = Vec::new();
        for bytes in &graph.initializer {
            let tensor: proto::Tensor = decode(bytes)?;
            let slot = self.define(&mut scope, &tensor.name)?;
            let stored = self.stored(&tensor, is_main)?;
            self.constants.extend(stored.map(|stored| (slot, stored)));
            initializers.push((tensor.name, slot));
        }
        let (mut inputs, mut optional_inputs, mut input_slots) = (Vec::new(), Vec::new(), Vec::new());
        let last_initializer = self.next_slot;
        for bytes in &graph.input {
            let info = self.value_info(bytes)?;
            match scope.names.get(&info.name) {
                Some(&Some(slot)) if slot <= last_initializer => optional_inputs.push((info, slot)),
                _ => {
                    input_slots.push(self.define(&mut scope, &info.name)?);
                    inputs.push(info);
                }
            }
        }
        let nodes = self.nodes(&graph.node, &mut scope)?;
        let outputs: Vec<_> = graph.output.iter().map(|bytes| self.value_info(bytes)).collect::<Parsed<_>>()?;
        let slot = |info: &proto::ValueInfo| scope.find(&info.name)?.ok_or("has an output without a value".to_owned());
        let graph = Graph::new(input_slots, outputs.iter().map(slot).collect::<Parsed<_>>()?, sorted(nodes)?);
        Ok(Lowered { graph, initializers, inputs, optional_inputs, outputs })
    }

    fn nodes(&mut self, encoded: &[Bytes], scope: &mut Scope) -> Parsed<Vec<Node>> {
        if scope.depth > MAX_DEPTH {
            return Err(format!("nests subgraphs or functions past the limit of {MAX_DEPTH}, or one calls itself"));
        }
        self.spend(encoded.len(), 0)?;
        let mut decoded = Vec::new();
        for bytes in encoded {
            let node: proto::Node = decode(bytes)?;
            let nested: usize = node.attribute.iter().map(Bytes::len).sum();
            self.spend(node.input.len() + node.output.len() + node.attribute.len(), bytes.len() - nested)?;
            decoded.push(node);
        }
        doubles::skip_casts_before_is_inf(&mut decoded);
        // Files are not always in order, so every name is defined before any is used.
        for name in decoded.iter().flat_map(|node| &node.output).filter(|name| !name.is_empty()) {
            self.define(scope, name)?;
        }
        let mut nodes = Vec::new();
        decoded.into_iter().try_for_each(|node| self.node(node, scope, &mut nodes))?;
        Ok(nodes)
    }

    fn node(&mut self, node: proto::Node, scope: &Scope, nodes: &mut Vec<Node>) -> Parsed<()> {
        let slots = |names: &[String]| names.iter().map(|name| scope.find(name)).collect::<Parsed<Vec<_>>>();
        let (inputs, outputs) = (slots(&node.input)?, slots(&node.output)?);
        let mut given = BTreeMap::new();
        for bytes in &node.attribute {
            let attribute: proto::Attribute = decode(bytes)?;
            let name = attribute.name.clone();
            let value = match &*attribute.ref_attr_name {
                "" => Some(attribute),
                argument => scope.arguments.get(argument).cloned(),
            };
            if let Some(value) = value {
                let data =
                    [&value.s, &value.t].into_iter().flatten().chain(&value.strings).map(|bytes| bytes.len() + 1);
                self.spend(0, name.len() + value.ints.len() + value.floats.len() + data.sum::<usize>())?;
                if given.insert(name.clone(), value).is_some() {
                    return Err(format!("gives the attribute {name:?} twice"));
                }
            }
        }
        let label = if node.name.is_empty() { node.output.first().cloned().unwrap_or_default() } else { node.name };
        let is_standard = matches!(&*node.domain, "" | "ai.onnx");
        let name = if is_standard { node.op_type.clone() } else { format!("{}.{}", node.domain, node.op_type) };
        let blank = |op, inputs, outputs| Node {
            name: label.clone(),
            op,
            opset: scope.opset,
            inputs,
            outputs,
            attributes: BTreeMap::new(),
            frees: Vec::new(),
        };
        if let Some(function) = self.functions.get(&[node.domain, node.op_type, node.overload]).cloned() {
            let results = self.inline(&function, &inputs, given, scope, nodes)?;
            let links = results.into_iter().zip(outputs).filter(|(_, output)| output.is_some());
            nodes.extend(links.map(|(result, output)| blank(self.ops["Identity"], vec![result], vec![output])));
            return Ok(());
        }
        *self.counts.entry(name.clone()).or_default() += 1;
        if name == "Constant" && given.len() == 1 && outputs.len() == 1 {
            let stored = given.pop_first().map(|(name, value)| self.constant(&name, value)).transpose()?.flatten();
            self.constants.extend(outputs[0].zip(stored));
            return Ok(());
        }
        let op = self.ops.get(&*name).copied();
        match op {
            None => self.lacks(name.clone()),
            Some(op) if is_standard && !(op.since..=NEWEST_OPSET).contains(&scope.opset) => {
                self.lacks(format!("{name} of opset {}", scope.opset));
            }
            Some(op) => {
                let extra = |slots: &[Option<Slot>], most: usize, without: &[usize]| {
                    (0..slots.len()).find(|at| slots[*at].is_some() && (*at >= most || without.contains(at)))
                };
                let lacked =
                    [("input", extra(&inputs, op.inputs, op.without)), ("output", extra(&outputs, op.outputs, &[]))];
                for (side, at) in lacked {
                    at.into_iter().for_each(|at| self.lacks(format!("{name} with {side} {at}")));
                }
            }
        }
        // An op that we lack is still walked, for what its subgraphs lack.
        let mut lowered = blank(op.unwrap_or(self.ops["Identity"]), inputs, outputs);
        for (key, value) in given {
            let attribute = self.attribute(&name, &key, value, scope)?;
            if let Some(refused) = op.and_then(|op| refusal(op, &key, attribute.as_ref())) {
                self.lacks(format!("{name} with {refused}"));
            }
            lowered.attributes.extend(attribute.map(|attribute| (key, attribute)));
        }
        if let Some(refused) = ops::refusal(&lowered) {
            self.lacks(format!("{name} with {refused}"));
        }
        nodes.push(lowered);
        Ok(())
    }

    /// Adds a function's nodes, and gives its results.
    fn inline(
        &mut self,
        function: &proto::Function,
        inputs: &[Option<Slot>],
        mut arguments: BTreeMap<String, proto::Attribute>,
        caller: &Scope,
        nodes: &mut Vec<Node>,
    ) -> Parsed<Vec<Option<Slot>>> {
        let names = function.input.iter().chain(&function.output);
        let lists = function.attribute_proto.iter().chain(&function.opset_import);
        self.spend(0, names.map(|name| name.len() + 1).chain(lists.map(|bytes| bytes.len() + 1)).sum())?;
        for bytes in &function.attribute_proto {
            let default: proto::Attribute = decode(bytes)?;
            arguments.entry(default.name.clone()).or_insert(default);
        }
        let given = inputs.iter().copied().chain(std::iter::repeat(None));
        let mut scope = Scope {
            names: function.input.iter().cloned().zip(given).collect(),
            outer: None,
            arguments: Rc::new(arguments),
            opset: opset_of(&function.opset_import)?.unwrap_or(caller.opset),
            depth: caller.depth + 1,
        };
        nodes.extend(self.nodes(&function.node, &mut scope)?);
        function.output.iter().map(|name| scope.find(name)).collect()
    }

    fn constant(&mut self, name: &str, value: proto::Attribute) -> Parsed<Option<Stored>> {
        use bytemuck::cast_slice as bytes;
        Ok(Some(match name {
            "value" => {
                let tensor = decode(&value.t.unwrap_or_default())?;
                let Some(number) = doubles::single_double(&tensor) else { return self.stored(&tensor, false) };
                Stored::inline(DType::F32, &vec![1; tensor.dims.len()], bytes(&[number]).to_vec())
            }
            "value_float" => Stored::inline(DType::F32, &[], bytes(&[value.f]).to_vec()),
            "value_int" => Stored::inline(DType::I64, &[], bytes(&[value.i]).to_vec()),
            "value_floats" => Stored::inline(DType::F32, &[value.floats.len()], bytes(&value.floats).to_vec()),
            "value_ints" => Stored::inline(DType::I64, &[value.ints.len()], bytes(&value.ints).to_vec()),
            _ => {
                self.lacks(format!("Constant with {name}"));
                return Ok(None);
            }
        }))
    }

    /// `None` for one of a type that no op of ours takes.
    fn attribute(&mut self, op: &str, name: &str, value: proto::Attribute, scope: &Scope) -> Parsed<Option<Attribute>> {
        let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
        // An `output_dtype` of 0 leaves the type to the inputs.
        if TYPE_ATTRIBUTES.contains(&name) && self.ops.contains_key(op) && (name, value.i) != ("output_dtype", 0) {
            self.dtype(value.i);
        }
        // The numbers are those of `AttributeProto.AttributeType`.
        Ok(match value.kind {
            1 => Some(Attribute::Float(value.f)),
            2 => Some(Attribute::Int(value.i)),
            3 => Some(Attribute::Text(text(&value.s.unwrap_or_default()))),
            4 => {
                match self.stored(&decode(&value.t.unwrap_or_default())?, false)?.filter(|stored| folds(&stored.shape))
                {
                    Some(stored) => {
                        let bytes = stored.bytes().map_err(|error| format!("has a tensor in {error}"))?.to_vec();
                        Some(Attribute::Tensor(Arc::new(Host { dtype: stored.dtype, shape: stored.shape, bytes })))
                    }
                    None => None,
                }
            }
            5 => Some(Attribute::Graph(Arc::new(self.graph(&decode(&value.g.unwrap_or_default())?, scope)?.graph))),
            6 => Some(Attribute::Floats(value.floats)),
            7 => Some(Attribute::Ints(value.ints)),
            8 => Some(Attribute::Texts(value.strings.iter().map(text).collect())),
            _ => None,
        })
    }
}

/// What of an attribute `op` does not implement.
fn refusal(op: Op, name: &str, value: Option<&Attribute>) -> Option<String> {
    let mut known = op.attributes.split_whitespace().map(|entry| entry.split_once('=').unwrap_or((entry, "")));
    let (Some((_, choices)), Some(value)) = (known.find(|&(own, _)| own == name), value) else {
        return Some(name.into());
    };
    let texts = match value {
        _ if choices.is_empty() => return None,
        Attribute::Int(value) => vec![value.to_string()],
        Attribute::Float(value) => vec![value.to_string()],
        Attribute::Text(text) => vec![text.clone()],
        Attribute::Texts(texts) => texts.clone(),
        _ => return Some(name.into()),
    };
    texts.into_iter().find(|text| !choices.split('|').any(|choice| choice == text)).map(|text| format!("{name}={text}"))
}

/// Kahn's topological sort, which keeps the file's order where it can.
fn sorted(nodes: Vec<Node>) -> Parsed<Vec<Node>> {
    let writers = nodes.iter().enumerate().flat_map(|(at, node)| node.writes().map(move |slot| (slot, at)));
    let writers: FxHashMap<Slot, usize> = writers.collect();
    let (mut waiting, mut readers) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (at, node) in nodes.iter().enumerate() {
        for &writer in node.reads().filter_map(|slot| writers.get(&slot)) {
            waiting[at] += 1;
            readers[writer].push(at);
        }
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&at| waiting[at] == 0).map(Reverse).collect();
    let (mut left, mut order): (Vec<_>, Vec<_>) = (nodes.into_iter().map(Some).collect(), Vec::new());
    while let Some(Reverse(at)) = ready.pop() {
        order.extend(left[at].take());
        for &reader in &readers[at] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(Reverse(reader)));
        }
    }
    left.iter()
        .flatten()
        .next()
        .map_or(Ok(order), |node| Err(format!("has a cycle, at or before the node {:?}", node.name)))
}
