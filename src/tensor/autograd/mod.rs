//! The tape. Tensors own it, and nothing here recurses, so a chain of any length is fine.

mod record;
mod tape;
mod unwind;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

pub use record::Direction;
pub use tape::Tape;
pub use unwind::Unwind;

use super::{AnyTensor, Element, Float, Tensor};
use crate::runtime::capture_id;
use crate::{Error, Result};

/// From the gradient of each output that has one to the inputs' gradients. It may take what the first input has
/// gathered so far, and add that to its own. The lock lets threads share a tape that is kept.
pub(super) type Rule = Arc<Mutex<dyn Fn(Slots, &Tape, &mut Option<AnyTensor>) -> Result<Slots> + Send>>;
pub(super) type Slots = Vec<Option<AnyTensor>>;

/// One output of a node.
#[derive(Clone)]
pub struct Edge {
    node: Arc<Node>,
    output: usize,
}

/// Names an [`Edge`]: its node's id plus its output.
pub(super) type Key = u64;
/// Sums two gradients of one tensor.
pub type Add = fn(&AnyTensor, &AnyTensor) -> Result<AnyTensor>;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// No node made from now on has a lower id.
pub(super) fn next_id() -> u64 {
    NEXT_ID.load(Relaxed)
}

impl Edge {
    pub(super) fn key(&self) -> Key {
        self.node.id + self.output as u64
    }

    /// The leaves and the edges older than `start` that the newer part of the tape behind this edge uses.
    pub(super) fn sources(self, start: u64) -> Vec<Self> {
        let mut seen = BTreeSet::new();
        let mut sources = Vec::new();
        let mut next = vec![self];
        while let Some(edge) = next.pop() {
            if seen.insert(edge.key()) {
                match &*edge.node.state.lock() {
                    State::Recorded { inputs, .. } if edge.node.id >= start => {
                        next.extend(inputs.iter().flatten().cloned())
                    }
                    _ => sources.push(edge.clone()),
                }
            }
        }
        sources
    }

    /// The one output of a new node.
    pub(super) fn recorded(op: &'static str, inputs: Vec<Self>, rule: Rule) -> Self {
        let inputs = inputs.into_iter().map(Some).collect();
        Self { node: Node::new(op, 1, false, State::Recorded { inputs, rule }), output: 0 }
    }
}

struct Node {
    /// Rises with time, so a node's inputs all have lower ids. Each output takes one.
    id: u64,
    op: &'static str,
    outputs: usize,
    /// Whether its values were computed once, outside any capture, so that no replay renews them.
    is_eager: bool,
    /// Only a leaf is ever frozen.
    frozen: AtomicBool,
    state: Mutex<State>,
}

enum State {
    Leaf,
    Recorded { inputs: Vec<Option<Edge>>, rule: Rule },
    Released,
}

impl Node {
    fn new(op: &'static str, outputs: usize, is_view: bool, state: State) -> Arc<Self> {
        let is_eager = !is_view && capture_id().is_none();
        let id = NEXT_ID.fetch_add(outputs.max(1) as u64, Relaxed);
        Arc::new(Self { id, op, outputs, is_eager, frozen: false.into(), state: Mutex::new(state) })
    }

    fn take_inputs(&mut self) -> Vec<Option<Edge>> {
        // The rule goes first, since that of `recompute` holds its inputs too.
        match std::mem::replace(self.state.get_mut(), State::Released) {
            State::Recorded { inputs, .. } => inputs,
            _ => Vec::new(),
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let mut edges = self.take_inputs();
        while let Some(edge) = edges.pop() {
            if let Some(mut node) = edge.and_then(|edge| Arc::into_inner(edge.node)) {
                edges.append(&mut node.take_inputs());
            }
        }
    }
}

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(true) };
}

/// Runs `body` without recording gradients on this thread, as for evaluation.
pub fn no_grad<R>(body: impl FnOnce() -> R) -> R {
    with_recording(false, body)
}

pub(crate) fn with_recording<R>(recording: bool, body: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            RECORDING.set(self.0);
        }
    }
    let _restore = Restore(RECORDING.replace(recording));
    body()
}

impl AnyTensor {
    /// The key of its gradient, if `requires_grad` made this tensor.
    pub(crate) fn leaf_id(&self) -> Option<u64> {
        let node = &self.edge.as_ref()?.node;
        matches!(*node.state.lock(), State::Leaf).then_some(node.id)
    }

    /// The key of its gradient, if it is on the tape.
    pub(crate) fn tape_id(&self) -> Option<u64> {
        self.edge.as_ref().map(Edge::key)
    }

    pub(crate) fn is_tracked(&self) -> bool {
        self.edge.as_ref().is_some_and(|edge| !edge.node.frozen.load(Relaxed))
    }

    /// Stops or resumes the tracking of a parameter and of all its clones. Any other tensor stays as it is.
    pub(crate) fn set_frozen(&self, frozen: bool) {
        if let (Some(edge), Some(_)) = (&self.edge, self.leaf_id()) {
            edge.node.frozen.store(frozen, Relaxed);
        }
    }
}

/// A tensor that a gradient rule will need, from [`Tensor::save`]. It is detached, so it forms no cycle with its own
/// node.
#[derive(Debug, Clone)]
pub struct Saved<T: Element> {
    tensor: Tensor<T>,
    version: u64,
}

impl<T: Element> Saved<T> {
    /// The tensor, untracked.
    ///
    /// # Errors
    /// [`Error::Gradient`], in the name of `op`, if it has been overwritten since it was saved.
    pub fn get(&self, op: &'static str) -> Result<&Tensor<T>> {
        match self.tensor.storage().version() == self.version {
            true => Ok(&self.tensor),
            false => Err(Error::Gradient { op, reason: "a tensor that its gradient needs was overwritten in place" }),
        }
    }
}

impl<T: Float> Tensor<T> {
    /// Makes this a tensor whose gradient [`backward`](Self::backward) computes. It forgets how it was computed.
    #[must_use]
    pub fn requires_grad(self) -> Self {
        let parameter = self.into_parameter();
        parameter.any.set_frozen(false);
        parameter
    }

    /// As [`Self::requires_grad`], but one that is a parameter already stays frozen if it is.
    pub(crate) fn into_parameter(mut self) -> Self {
        if self.any.leaf_id().is_none() {
            self.any.edge = Some(Edge { node: Node::new("requires_grad", 1, false, State::Leaf), output: 0 });
        }
        self
    }

    /// Stops the gradient of this parameter and of its clones, so that optimisers pass over it, until
    /// [`requires_grad`](Self::requires_grad) is called on one of them. A graph whose optimiser has the parameter
    /// replays only while it is as frozen, or not, as at the capture.
    ///
    /// # Errors
    /// [`Error::Gradient`] for the tracked result of an op.
    pub fn freeze(&self) -> Result<()> {
        self.any.set_frozen(true);
        let reason = "only a parameter can be frozen: use `detach` for the result of an op";
        if self.is_tracked() { Err(Error::Gradient { op: "freeze", reason }) } else { Ok(()) }
    }
}

impl<T: Element> Tensor<T> {
    /// Whether a gradient flows through this tensor.
    pub fn is_tracked(&self) -> bool {
        self.any.is_tracked()
    }

    /// Whether `backward` has already run the rule of the op that made this tensor.
    #[cfg(feature = "sequence")]
    pub(crate) fn is_released(&self) -> bool {
        self.any.edge.as_ref().is_some_and(|edge| matches!(*edge.node.state.lock(), State::Released))
    }

    /// Whether an op on this tensor goes on the tape.
    pub(crate) fn records(&self) -> bool {
        self.is_tracked() && RECORDING.get()
    }

    /// Keeps this tensor for a gradient rule, without a copy. See [`with_backward`](Self::with_backward).
    pub fn save(&self) -> Saved<T> {
        Saved { tensor: self.detach(), version: self.storage().version() }
    }

    /// For an op without a gradient.
    ///
    /// # Errors
    /// [`Error::Gradient`] if this tensor is tracked, outside [`no_grad`].
    pub fn expect_untracked(&self, op: &'static str) -> Result<()> {
        let reason = "it has no gradient, and an input is tracked: use `detach` or `no_grad`";
        if self.records() { Err(Error::Gradient { op, reason }) } else { Ok(()) }
    }
}
