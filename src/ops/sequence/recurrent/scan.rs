//! A whole sequence. Workgroups cannot wait for each other, so each takes whole sequences and reads the whole weight.

use super::{Layer, RecurrentWeights, State};
use crate::kernels::{self, Recurrence};
use crate::ops::sequence::{CAPPED_TRIPS, untracked_contiguous_if};
use crate::{Device, Float, Result, Tensor};

/// The multiply-adds of a lane in one launch, which keep it far from a driver's watchdog.
const MOST_WORK: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Plan {
    workgroup: usize,
    /// The sequences of a workgroup.
    rows: usize,
    /// The most steps of a launch.
    span: usize,
}

impl Plan {
    /// `None` unless the state fits a workgroup.
    fn new(device: &Device, batch: usize, hidden: usize, width: usize) -> Option<Self> {
        let info = device.info();
        let capabilities = device.capabilities();
        let fits = |lanes: usize, rows: usize| {
            hidden <= device.tuning().recurrent.max_hidden
                && rows * hidden <= lanes
                && lanes <= info.limits.invocations as usize
                && 16 * (rows + 1) * lanes <= info.limits.shared_bytes as usize
        };
        let weights = hidden.saturating_mul(width);
        let wanted = device.tuning().recurrent.weights_per_lane.map_or(hidden, |each| hidden.max(weights / each));
        let workgroup =
            [1024, 512, 256, 128].into_iter().find(|&lanes| lanes / 2 < wanted.max(128) && fits(lanes, 1))?;
        // Sequences share a workgroup's reads of the weight only once every multiprocessor has work.
        let shares = |&rows: &usize| batch > rows / 2 * capabilities.multiprocessors && fits(workgroup, rows);
        let rows = [4, 2].into_iter().find(shares).unwrap_or(1);
        let each = weights.div_ceil(workgroup);
        let trips = 2 * each + width / 4 + 4 * hidden.div_ceil(4) + 16;
        let span = if capabilities.loop_cap { CAPPED_TRIPS / trips } else { MOST_WORK / (rows * each + 32) };
        Some(Self { workgroup, rows, span })
    }
}

impl Layer {
    pub(super) fn scan<T: Float>(
        self,
        x: &Tensor<T>,
        weights: RecurrentWeights<T>,
        state: [Option<&Tensor<T>>; 2],
    ) -> Result<(Tensor<T>, State<T>)> {
        let (gates, state) = self.start(x, &["batch", "steps", "inputs"], weights, state)?;
        let gates = gates.cast::<f32>()?;
        let mut state = state.cast()?;
        let weight = weights.weight_hh.cast()?;
        let bias = weights.bias_hh.map(Tensor::cast).transpose()?;
        let batch = x.shape()[0];
        let steps = x.shape()[1];
        let hidden = weight.shape()[1];
        if gates.numel() == 0 {
            return Ok((gates.narrow(2, 0, hidden)?.cast()?, state.cast()?));
        }
        let plan = Plan::new(x.device(), batch, hidden, weight.shape()[0]);
        let spans = steps.div_ceil(plan.map_or(1, |plan| plan.span));
        let mut outputs = Vec::new();
        for gates in if spans > 1 { gates.chunk(spans, 1)? } else { vec![gates] } {
            let (y, next) = match plan {
                Some(plan) => self.all_steps(plan, &gates, &weight, bias.as_ref(), &state)?,
                None => {
                    let next = self.step(&gates.squeeze(1)?, &weight, bias.as_ref(), &state)?;
                    (next.h.unsqueeze(1)?, next)
                }
            };
            outputs.push(y);
            state = next;
        }
        let y = if spans > 1 { Tensor::concat(&outputs, 1)? } else { outputs.remove(0) };
        Ok((y.cast()?, state.cast()?))
    }

    fn all_steps(
        self,
        Plan { workgroup, rows, .. }: Plan,
        gates: &Tensor<f32>,
        weight: &Tensor<f32>,
        bias: Option<&Tensor<f32>>,
        state: &State<f32>,
    ) -> Result<(Tensor<f32>, State<f32>)> {
        let Self { op, backward, recurrence } = self;
        let inputs = [Some(gates), Some(weight), bias, Some(&state.h), state.c.as_ref()];
        let device = weight.device().clone();
        let gates = gates.untracked_contiguous(op)?;
        let (batch, steps, width, hidden) = (gates.shape()[0], gates.shape()[1], gates.shape()[2], weight.shape()[1]);
        let lstm = state.c.is_some();
        let tracked = inputs.into_iter().flatten().any(Tensor::records);
        let fresh = move |wanted: bool, shape: &[usize]| wanted.then(|| Tensor::uninit(op, &device, shape)).transpose();
        let y = Tensor::uninit(op, gates.device(), [batch, steps, hidden])?;
        let last_h = state.h.uninit_like(op)?;
        let last_c = fresh(lstm, &[batch, hidden])?;
        let mixed = fresh(tracked, gates.shape())?;
        let (each_h, each_c) = (fresh(tracked, y.shape())?, fresh(tracked && lstm, y.shape())?);
        kernels::RecurrentScan {
            gates: &gates,
            weight: &weight.detach().flipped().untracked_contiguous(op)?,
            bias: untracked_contiguous_if(op, bias)?.as_ref(),
            h: &state.h.untracked_contiguous(op)?,
            c: untracked_contiguous_if(op, state.c.as_ref())?.as_ref(),
            y: &y,
            last_h: &last_h,
            last_c: last_c.as_ref(),
            mixed: mixed.as_ref(),
            each_h: each_h.as_ref(),
            each_c: each_c.as_ref(),
            batch,
            steps,
            hidden,
            width,
            workgroup,
            rows,
            recurrence,
        }
        .launch_as(op)?;

        let weight = weight.save();
        let rule = move |dy: Vec<Option<Tensor<f32>>>, needs: &[bool]| {
            let weight = weight.get(op)?;
            let (mixed, each_h) = mixed.as_ref().zip(each_h.as_ref()).expect("a tracked scan keeps them");
            let given = |output: usize| untracked_contiguous_if(backward, dy.get(output).and_then(Option::as_ref));
            let dgates = gates.uninit_like(op)?;
            let dmixed = fresh(recurrence == Recurrence::Gru, gates.shape())?;
            let dh = Tensor::uninit(op, gates.device(), [batch, hidden])?;
            let dc = fresh(lstm, &[batch, hidden])?;
            kernels::RecurrentScanBackward {
                gates: &gates,
                mixed,
                each_h,
                each_c: each_c.as_ref(),
                weight: &weight.untracked_contiguous(backward)?,
                dy: given(0)?.as_ref(),
                dlast_h: given(1)?.as_ref(),
                dlast_c: given(2)?.as_ref(),
                dgates: &dgates,
                dmixed: dmixed.as_ref(),
                dh: &dh,
                dc: dc.as_ref(),
                batch,
                steps,
                hidden,
                width,
                workgroup,
                rows,
                recurrence,
            }
            .launch_as(backward)?;
            let dmixed = dmixed.as_ref().unwrap_or(&dgates).flatten(0, 1)?;
            let each_h = each_h.flatten(0, 1)?;
            let [_, dweight, dbias] =
                dmixed.linear_gradients(backward, &each_h, weight, [false, needs[1], needs[2]])?;
            Ok(vec![Some(dgates), dweight, dbias, Some(dh), dc])
        };
        let mut outputs = Tensor::with_gradients([y, last_h].into_iter().chain(last_c).collect(), op, inputs, rule);
        Ok((outputs.remove(0), State { h: outputs.remove(0), c: outputs.pop() }))
    }
}
