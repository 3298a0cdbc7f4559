//! One step: a product for the state, and a kernel for the gates.

use super::{Layer, RecurrentWeights, State};
use crate::kernels::{self, Recurrence};
use crate::ops::sequence::untracked_contiguous_if;
use crate::{Float, Result, Tensor};

impl Layer {
    pub(super) fn cell<T: Float>(
        self,
        x: &Tensor<T>,
        weights: RecurrentWeights<T>,
        state: [Option<&Tensor<T>>; 2],
    ) -> Result<State<T>> {
        let (gates, state) = self.start(x, &["batch", "inputs"], weights, state)?;
        self.step(&gates, weights.weight_hh, weights.bias_hh, &state)
    }

    /// The next state, from the input's projection.
    pub(super) fn step<T: Float>(
        self,
        gates: &Tensor<T>,
        weight: &Tensor<T>,
        bias: Option<&Tensor<T>>,
        state: &State<T>,
    ) -> Result<State<T>> {
        let Self { op, backward, recurrence } = self;
        let mixed = state.h.linear(weight, bias)?;
        let inputs = [Some(gates), Some(&mixed), Some(&state.h), state.c.as_ref()];
        let (gates, mixed, h, c) = (
            gates.untracked_contiguous(op)?,
            mixed.untracked_contiguous(op)?,
            state.h.untracked_contiguous(op)?,
            untracked_contiguous_if(op, inputs[3])?,
        );
        let (batch, hidden, width) = (h.shape()[0], h.shape()[1], gates.shape()[1]);
        let next_h = h.uninit_like(op)?;
        let next_c = c.as_ref().map(|c| c.uninit_like(op)).transpose()?;
        kernels::RecurrentCell {
            gates: &gates,
            mixed: &mixed,
            h: &h,
            c: c.as_ref(),
            next_h: &next_h,
            next_c: next_c.as_ref(),
            batch,
            hidden,
            width,
            recurrence,
        }
        .launch_as(op)?;

        let h = h.save();
        let c = c.map(|c| c.save());
        let rule = move |dy: Vec<Option<Tensor<T>>>, _: &[bool]| {
            let h = h.get(op)?;
            let c = c.as_ref().map(|c| c.get(op)).transpose()?;
            let given = |output: usize| untracked_contiguous_if(backward, dy.get(output).and_then(Option::as_ref));
            let like = |x: Option<&Tensor<T>>| x.map(|x| x.uninit_like(backward)).transpose();
            let gru = recurrence == Recurrence::Gru;
            let dgates = gates.uninit_like(backward)?;
            let dmixed = like(gru.then_some(&mixed))?;
            let dh = like(gru.then_some(h))?;
            let dc = like(c)?;
            kernels::RecurrentCellBackward {
                gates: &gates,
                mixed: &mixed,
                h,
                c,
                dnext_h: given(0)?.as_ref(),
                dnext_c: given(1)?.as_ref(),
                dgates: &dgates,
                dmixed: dmixed.as_ref(),
                dh: dh.as_ref(),
                dc: dc.as_ref(),
                batch,
                hidden,
                width,
                recurrence,
            }
            .launch_as(backward)?;
            Ok(vec![Some(dgates.clone()), dmixed.or(Some(dgates)), dh, dc])
        };
        let mut next = Tensor::with_gradients([next_h].into_iter().chain(next_c).collect(), op, inputs, rule);
        Ok(State { h: next.remove(0), c: next.pop() })
    }
}
