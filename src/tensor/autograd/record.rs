//! The ways in which an op puts its results on the tape.

use super::{Edge, Node, Rule, State};
use crate::{AnyTensor, Element, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// Puts this result on the tape. `rule` gets its gradient and which inputs need theirs.
    /// It must hold tensors only as [`Saved`](super::Saved), or untracked ones that nobody else can write.
    pub(crate) fn with_gradient<U: Element, const N: usize>(
        self,
        op: &'static str,
        inputs: [Option<&Tensor<U>>; N],
        rule: impl FnOnce(Self, [bool; N]) -> Result<[Option<Tensor<U>>; N]> + Send + 'static,
    ) -> Self {
        self.record_one(op, inputs, |dy, needs, _| rule(dy, needs))
    }

    /// As [`Self::with_gradient`]. The rule also gets the gradient that the first input has gathered so far, and adds
    /// it to its own, which saves a pass.
    pub(crate) fn with_gradient_onto<const N: usize>(
        self,
        op: &'static str,
        inputs: [Option<&Self>; N],
        rule: impl FnOnce(Self, [bool; N], Option<Self>) -> Result<[Option<Self>; N]> + Send + 'static,
    ) -> Self {
        self.record_one(op, inputs, |dy, needs, gathered| rule(dy, needs, gathered.take().map(Self::from_any)))
    }

    /// As [`Self::with_gradient`], for any number of results and inputs. A result that was not used has no gradient.
    pub(crate) fn with_gradients<'a, U: Element>(
        outputs: Vec<Self>,
        op: &'static str,
        inputs: impl IntoIterator<Item = Option<&'a Tensor<U>>>,
        rule: impl FnOnce(Vec<Option<Self>>, &[bool]) -> Result<Vec<Option<Tensor<U>>>> + Send + 'static,
    ) -> Vec<Self> {
        Self::record(outputs, op, inputs, |dy, needs, _| rule(dy, needs))
    }

    fn record_one<U: Element, const N: usize>(
        self,
        op: &'static str,
        inputs: [Option<&Tensor<U>>; N],
        rule: impl FnOnce(Self, [bool; N], &mut Option<AnyTensor>) -> Result<[Option<Tensor<U>>; N]> + Send + 'static,
    ) -> Self {
        if !inputs.iter().flatten().any(|input| input.records()) {
            return self;
        }
        let rule = move |mut dy: Vec<Option<Self>>, needs: &[bool], gathered: &mut _| match dy.pop().flatten() {
            Some(dy) => Ok(rule(dy, std::array::from_fn(|input| needs[input]), gathered)?.into()),
            None => Ok(Vec::new()),
        };
        Self::record(vec![self], op, inputs, rule).swap_remove(0)
    }

    fn record<'a, U: Element>(
        mut outputs: Vec<Self>,
        op: &'static str,
        inputs: impl IntoIterator<Item = Option<&'a Tensor<U>>>,
        rule: impl FnOnce(Vec<Option<Self>>, &[bool], &mut Option<AnyTensor>) -> Result<Vec<Option<Tensor<U>>>>
        + Send
        + 'static,
    ) -> Vec<Self> {
        let mut is_view = false;
        let edge = |input: Option<&Tensor<U>>| {
            let input = input.filter(|input| input.records())?;
            is_view |= outputs.iter().all(|output| output.shares_storage(input));
            input.any.edge.clone()
        };
        let inputs: Vec<_> = inputs.into_iter().map(edge).collect();
        if T::DTYPE.is_float() && inputs.iter().any(Option::is_some) {
            let rule: Rule = Box::new(|dy, needs, gathered| {
                let dx = rule(dy.into_iter().map(|dy| dy.map(Self::from_any)).collect(), needs, gathered)?;
                Ok(dx.into_iter().map(|dx| dx.map(AnyTensor::from)).collect())
            });
            let node = Node::new(op, outputs.len(), is_view, State::Recorded { inputs, rule });
            for (output, tensor) in outputs.iter_mut().enumerate() {
                tensor.any.edge = Some(Edge { node: node.clone(), output });
            }
        }
        outputs
    }
}
