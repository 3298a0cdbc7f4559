//! What a gradient rule sees of the run that calls it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Edge, Node, Unwind};
use crate::{AnyTensor, Element, Error, Result, Tensor};

/// A node's place on the tape. A rule saves only values, so that ordinary training holds no more than it needs, and
/// puts them back on the tape with this when its own gradient is wanted.
pub struct Tape<'a> {
    pub(super) node: &'a Arc<Node>,
    pub(super) inputs: &'a [Option<Edge>],
    /// Whether each input needs its gradient.
    pub needs: &'a [bool],
    pub run: Unwind<'a>,
}

impl Tape<'_> {
    /// Whether the rule has to work in tracked ops.
    pub fn records(&self) -> bool {
        self.run.records
    }

    /// For a rule that cannot.
    pub fn expect_first_order(&self) -> Result<()> {
        let reason = "it has a gradient of first order only, so `grad` and `create_graph` cannot pass through it";
        if self.records() { Err(Error::Gradient { op: self.node.op, reason }) } else { Ok(()) }
    }

    /// Input `at`, tracked as it was, from a tensor with its shape and values.
    pub fn input<T: Element>(&self, at: usize, values: &Tensor<T>) -> Tensor<T> {
        Tensor::from_any(AnyTensor { edge: self.inputs[at].clone(), ..values.detach().any })
    }

    /// The same for the only output.
    pub fn output<T: Element>(&self, values: &Tensor<T>) -> Tensor<T> {
        let edge = Some(Edge { node: self.node.clone(), output: 0 });
        Tensor::from_any(AnyTensor { edge, ..values.detach().any })
    }

    /// The tracked gradients of a fused op, from the values of its inputs and from `unfused`, which computes the same
    /// result with ops that have gradients of any order.
    pub fn through<T: Element, Y: Element, const N: usize>(
        &self,
        values: [Option<&Tensor<T>>; N],
        dy: Tensor<Y>,
        unfused: impl FnOnce([Option<Tensor<T>>; N]) -> Result<Tensor<Y>>,
    ) -> Result<[Option<Tensor<T>>; N]> {
        // Each gets a node of its own, since one input may be another, or be computed from it.
        let inputs: [_; N] = std::array::from_fn(|at| Some(self.input(at, values[at]?).alias()));
        let keys: [_; N] = std::array::from_fn(|at| inputs[at].as_ref().filter(|_| self.needs[at])?.any.tape_id());
        let targets: BTreeSet<_> = keys.into_iter().flatten().collect();
        let run = Unwind { start: 0, targets: Some(&targets), ..self.run };
        let mut found = unfused(inputs)?.any.edge.map(|root| run.run_from(root, dy.any)).transpose()?;
        Ok(keys.map(|key| found.as_mut()?.remove(&key?).map(Tensor::from_any)))
    }
}
