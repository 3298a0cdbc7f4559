//! The ways in which an op puts its results on the tape. A rule may run several times.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Edge, Node, Slots, State, Tape, no_grad};
use crate::{AnyTensor, Element, Result, Tensor};

/// Which way to apply a linear map.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    /// Its transpose, which is its gradient.
    Adjoint,
}

type LinearMap<T> = Arc<dyn Fn(&Tensor<T>, Direction) -> Result<Tensor<T>> + Send + Sync>;

impl<T: Element> Tensor<T> {
    /// Puts this result on the tape, with a rule of first order. `rule` gets its gradient and which inputs need theirs.
    /// It must hold tensors only as [`Saved`](super::Saved), or untracked ones that nobody else can write.
    pub(crate) fn with_gradient<U: Element, const N: usize>(
        self,
        op: &'static str,
        inputs: [Option<&Tensor<U>>; N],
        rule: impl Fn(Self, [bool; N]) -> Result<[Option<Tensor<U>>; N]> + Send + 'static,
    ) -> Self {
        self.record_one(op, inputs, move |dy, needs, tape, _| tape.expect_first_order().and_then(|()| rule(dy, needs)))
    }

    /// As [`Self::with_gradient`], with a rule of any order: where [`Tape::records`], it works in tracked ops.
    pub(crate) fn with_higher_gradient<U: Element, const N: usize>(
        self,
        op: &'static str,
        inputs: [Option<&Tensor<U>>; N],
        rule: impl Fn(Self, [bool; N], &Tape) -> Result<[Option<Tensor<U>>; N]> + Send + 'static,
    ) -> Self {
        self.record_one(op, inputs, move |dy, needs, tape, _| rule(dy, needs, tape))
    }

    /// As [`Self::with_higher_gradient`]. The rule also gets the gradient that the first input has gathered so far, and
    /// adds it to its own, which saves a pass. There is none where the tape records.
    pub(crate) fn with_gradient_onto<const N: usize>(
        self,
        op: &'static str,
        inputs: [Option<&Self>; N],
        rule: impl Fn(Self, [bool; N], &Tape, Option<Self>) -> Result<[Option<Self>; N]> + Send + 'static,
    ) -> Self {
        self.record_one(op, inputs, move |dy, needs, tape, sum| rule(dy, needs, tape, sum.take().map(Self::from_any)))
    }

    /// Puts this result of a linear map on the tape. The map and its adjoint are each other's gradients, to any order,
    /// so `map` may be made of untracked kernels.
    pub(crate) fn with_linear_gradient(
        self,
        op: &'static str,
        input: &Self,
        map: impl Fn(&Self, Direction) -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        if input.records() { self.record_linear(op, input, Arc::new(map), Direction::Adjoint) } else { self }
    }

    fn record_linear(self, op: &'static str, input: &Self, map: LinearMap<T>, back: Direction) -> Self {
        let again = if back == Direction::Adjoint { Direction::Forward } else { Direction::Adjoint };
        self.with_higher_gradient(op, [Some(input)], move |dy, _, _| {
            let dx = no_grad(|| map(&dy, back))?.detach();
            Ok([Some(dx.record_linear(op, &dy, map.clone(), again))])
        })
    }

    /// As [`Self::with_gradient`], for any number of results and inputs. A result that was not used has no gradient.
    pub(crate) fn with_gradients<'a, U: Element>(
        outputs: Vec<Self>,
        op: &'static str,
        inputs: impl IntoIterator<Item = Option<&'a Tensor<U>>>,
        rule: impl Fn(Vec<Option<Self>>, &[bool]) -> Result<Vec<Option<Tensor<U>>>> + Send + 'static,
    ) -> Vec<Self> {
        Self::record(outputs, op, inputs, move |dy, tape, _| {
            tape.expect_first_order().and_then(|()| rule(dy, tape.needs))
        })
    }

    /// As [`Self::with_gradients`], with a rule in tracked ops.
    pub(crate) fn with_higher_gradients<'a>(
        outputs: Vec<Self>,
        op: &'static str,
        inputs: impl IntoIterator<Item = Option<&'a Self>>,
        rule: impl Fn(Vec<Option<Self>>) -> Result<Vec<Option<Self>>> + Send + 'static,
    ) -> Vec<Self> {
        Self::record(outputs, op, inputs, move |dy, _, _| rule(dy))
    }

    /// The same tensor, behind a node of its own.
    pub(crate) fn alias(&self) -> Self {
        self.detach().with_higher_gradient("alias", [Some(self)], |dy, _, _| Ok([Some(dy)]))
    }

    /// The same tensor, as a function of `other` too, with a slope of 0.
    pub(crate) fn constant_in(&self, op: &'static str, other: &Self) -> Self {
        self.detach().with_higher_gradient(op, [Some(self), Some(other)], |dy, _, _| Ok([Some(dy), None]))
    }

    fn record_one<U: Element, const N: usize>(
        self,
        op: &'static str,
        inputs: [Option<&Tensor<U>>; N],
        rule: impl Fn(Self, [bool; N], &Tape, &mut Option<AnyTensor>) -> Result<[Option<Tensor<U>>; N]> + Send + 'static,
    ) -> Self {
        if !inputs.iter().flatten().any(|input| input.records()) {
            return self;
        }
        let rule = move |mut dy: Vec<Option<Self>>, tape: &Tape, gathered: &mut _| match dy.pop().flatten() {
            Some(dy) => Ok(rule(dy, std::array::from_fn(|input| tape.needs[input]), tape, gathered)?.into()),
            None => Ok(Vec::new()),
        };
        Self::record(vec![self], op, inputs, rule).swap_remove(0)
    }

    fn record<'a, U: Element>(
        mut outputs: Vec<Self>,
        op: &'static str,
        inputs: impl IntoIterator<Item = Option<&'a Tensor<U>>>,
        rule: impl Fn(Vec<Option<Self>>, &Tape, &mut Option<AnyTensor>) -> Result<Vec<Option<Tensor<U>>>> + Send + 'static,
    ) -> Vec<Self> {
        let mut is_view = false;
        let edge = |input: Option<&Tensor<U>>| {
            let input = input.filter(|input| input.records())?;
            is_view |= outputs.iter().all(|output| output.shares_storage(input));
            input.any.edge.clone()
        };
        let inputs: Vec<_> = inputs.into_iter().map(edge).collect();
        if T::DTYPE.is_float() && inputs.iter().any(Option::is_some) {
            let rule = move |dy: Slots, tape: &Tape, gathered: &mut Option<AnyTensor>| {
                let dx = rule(dy.into_iter().map(|dy| dy.map(Self::from_any)).collect(), tape, gathered)?;
                Ok(dx.into_iter().map(|dx| dx.map(AnyTensor::from)).collect())
            };
            let state = State::Recorded { inputs, rule: Arc::new(Mutex::new(rule)) };
            let node = Node::new(op, outputs.len(), is_view, state);
            for (output, tensor) in outputs.iter_mut().enumerate() {
                tensor.any.edge = Some(Edge { node: node.clone(), output });
            }
        }
        outputs
    }
}
