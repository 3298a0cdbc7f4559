//! Running a graph as captured segments. A node that has to read the device ends one, and runs eagerly before the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::graph::{Frame, Node, Slot};
use super::host::Host;
use super::value::Value;
use crate::{AnyTensor, DType, Error, Graph, GraphCache, Result, Tensor, dispatch};

/// The trips of loops that one segment unrolls. A longer loop runs eagerly.
const MAX_TRIPS: usize = 1024;

/// All that a capture fixes of a value.
#[derive(PartialEq)]
enum Signature {
    Host(Arc<Host>),
    Device(DType, Vec<usize>),
}

/// The training mode, and the values that are alive where a segment starts.
type Key = (bool, Vec<(Slot, Signature)>);
/// The tensors that a segment reads, into which each run copies its own.
type Inputs = Vec<(Slot, AnyTensor)>;

struct Segment {
    /// The first node that it does not cover.
    end: usize,
    made: Vec<(Slot, Value)>,
}

/// The graphs of each node at which a segment starts.
pub struct Segments {
    capacity: usize,
    graphs: BTreeMap<usize, GraphCache<Key, Inputs, Segment>>,
}

impl Segments {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, graphs: BTreeMap::new() }
    }

    pub fn len(&self) -> usize {
        self.graphs.values().map(GraphCache::len).sum()
    }

    /// Runs `nodes` on the values of `frame`. The results that it leaves there last until the next run.
    pub fn run(&mut self, frame: &Frame, nodes: &[Node]) -> Result<()> {
        let mut start = 0;
        while start < nodes.len() {
            let mut values = frame.values.take();
            let signatures = values.iter().map(|(&slot, value)| match value {
                Value::Host(host) => (slot, Signature::Host(host.clone())),
                Value::Device(tensor) => (slot, Signature::Device(tensor.dtype(), tensor.shape().to_vec())),
            });
            let graphs = self.graphs.entry(start).or_insert_with(|| GraphCache::new(self.capacity));
            let key = (frame.training, signatures.collect());
            let (inputs, graph) = graphs.get_or_capture(key, || capture(frame, &values, nodes, start))?;
            for (slot, input) in inputs {
                let source = values[slot].to_device(frame.device)?;
                dispatch!(input.dtype(), T => input.to_typed::<T>()?.copy_from(&source.to_typed()?))?;
            }
            graph.replay()?;
            let Segment { end, made } = graph.output();
            nodes[start..*end].iter().flat_map(|node| &node.frees).for_each(|slot| drop(values.remove(slot)));
            values.extend(made.iter().cloned());
            frame.values.replace(values);
            nodes.get(*end).map_or(Ok(()), |node| frame.step(node))?;
            start = end + 1;
        }
        Ok(())
    }
}

fn capture(
    frame: &Frame,
    values: &BTreeMap<Slot, Value>,
    nodes: &[Node],
    start: usize,
) -> Result<(Inputs, Graph<Segment>)> {
    let mut inputs = Inputs::new();
    for (&slot, value) in values {
        if let Value::Device(x) = value {
            inputs.push((slot, dispatch!(x.dtype(), T => Tensor::<T>::zeros(frame.device, x.shape())?.into())));
        }
    }
    let stand_ins = inputs.iter().map(|(slot, input)| (*slot, input.clone().into()));
    frame.values.replace(values.clone().into_iter().chain(stand_ins).collect());
    frame.trips_left.set(Some(MAX_TRIPS));
    let graph = frame.device.capture(|| {
        let mut end = start;
        while let Some(node) = nodes.get(end) {
            match frame.step(node) {
                Err(Error::Capture { .. }) => break,
                other => other.map(|()| end += 1)?,
            }
        }
        let made = frame.values.take().into_iter().filter(|(slot, _)| !values.contains_key(slot)).collect();
        Ok(Segment { end, made })
    });
    frame.trips_left.set(None);
    let graph = graph?;
    let read: BTreeSet<Slot> = nodes[start..graph.output().end].iter().flat_map(Node::reads).collect();
    inputs.retain(|(slot, _)| read.contains(slot));
    Ok((inputs, graph))
}
