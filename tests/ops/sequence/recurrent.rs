//! Elman, GRU and LSTM layers, against PyTorch's.

use vulkern::{RecurrentWeights, RnnActivation};

use super::folded::{Breadth, Folded, folded_cases};
use crate::common::profiled;
use crate::harness::*;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Rnn(RnnActivation),
    Gru,
    Lstm,
}
use Kind::{Gru, Lstm};
const TANH: Kind = Kind::Rnn(RnnActivation::Tanh);
const RELU: Kind = Kind::Rnn(RnnActivation::Relu);

folded_cases! {
    gru_cell_in_each_type: whole(Gru) on Types for "gru_cell";
    rnn_cell: whole(TANH) on Audit for "tanh_cell";
    rnn_cell_with_relu: whole(RELU) on Fast for "relu_cell";
    lstm_cell: whole(Lstm) on Audit for "lstm_cell", "lstm_cell_bare";
    rnn_scan: whole(TANH) on Audit for "tanh_1", "tanh_63", "tanh_64", "tanh_65", "tanh_4096";
    rnn_scan_with_relu: whole(RELU) on Fast for "relu_9";
    gru_scan: whole(Gru) on Audit for "gru_1", "gru_63", "gru_64", "gru_65", "gru_4096";
    gru_scan_of_odd_sizes: whole(Gru) on Audit for "gru_odd";
    gru_scan_in_halves: whole(Gru) on Halves for "gru_65";
    lstm_scan: whole(Lstm) on Audit for "lstm_1", "lstm_63", "lstm_64", "lstm_65", "lstm_4096";
    sequences_share_a_workgroup: whole(Lstm) on Audit for "lstm_crowd";
    a_state_past_128_units: whole(Gru) on Fast for "gru_wide";
    a_state_past_the_smallest_workgroup: whole(Gru) on Smallest for "gru_wide";
    a_state_past_any_workgroup: whole(Lstm) on Fast for "lstm_wide";
    rnn_steps_equal_the_scan: stepped(TANH) on Fast for "tanh_65";
    gru_steps_equal_the_scan: stepped(Gru) on Fast for "gru_65";
    lstm_steps_equal_the_scan: stepped(Lstm) on Fast for "lstm_65";
}

fn whole<T: Value + Float>(case: Folded, kind: Kind) -> Result<()> {
    check::<T>(case, |x, weights, state| layer(kind, x, weights, state))
}

fn stepped<T: Value + Float>(case: Folded, kind: Kind) -> Result<()> {
    // The tape adds up the steps' gradients in their own type, so in halves that is a rounding a step.
    let case = if T::DTYPE == vulkern::DType::F32 { case } else { case.untracked() };
    check::<T>(case, |x, weights, state| {
        let (mut state, mut each) = (state.to_vec(), Vec::new());
        for x in x.chunk(x.shape()[1], 1)? {
            state = layer(kind, &x.squeeze(1)?, weights, &state)?;
            each.push(state[0].clone());
        }
        Ok([vec![Tensor::stack(&each, 1)?], state].concat())
    })
}

fn check<T: Value + Float>(
    mut case: Folded,
    op: impl Fn(&Tensor<T>, RecurrentWeights<T>, &[Tensor<T>]) -> Result<Vec<Tensor<T>>>,
) -> Result<()> {
    let (x, weight_ih, weight_hh) = (case.get("x")?, case.get("weight_ih")?, case.get("weight_hh")?);
    let (biases, weights) =
        (case.optional("bias_ih")?.zip(case.optional("bias_hh")?), RecurrentWeights::new(&weight_ih, &weight_hh));
    let weights = biases.as_ref().map_or(weights, |(ih, hh)| weights.bias_ih(ih).bias_hh(hh));
    let state: Vec<_> = case.optional("h")?.into_iter().chain(case.optional("c")?).collect();
    case.check(&op(&x, weights, &state)?.iter().map(Tensor::cast).collect::<Result<Vec<_>>>()?)
}

/// The cell or the scan, by the rank of `x`.
fn layer<T: Float>(
    kind: Kind,
    x: &Tensor<T>,
    weights: RecurrentWeights<T>,
    state: &[Tensor<T>],
) -> Result<Vec<Tensor<T>>> {
    let (h, both) = (state.first(), state.first().zip(state.get(1)));
    match (kind, x.rank()) {
        (Kind::Rnn(activation), 2) => x.rnn_cell(weights, h, activation).map(|h| vec![h]),
        (Gru, 2) => x.gru_cell(weights, h).map(|h| vec![h]),
        (Lstm, 2) => x.lstm_cell(weights, both).map(|(h, c)| vec![h, c]),
        (Kind::Rnn(activation), _) => x.rnn_scan(weights, h, activation).map(|(y, h)| vec![y, h]),
        (Gru, _) => x.gru_scan(weights, h).map(|(y, h)| vec![y, h]),
        (Lstm, _) => x.lstm_scan(weights, both).map(|(y, (h, c))| vec![y, h, c]),
    }
}

#[test]
fn a_scan_too_long_for_one_launch_goes_on_from_its_state() -> Result<()> {
    // With both weights 1, ReLU counts the steps, and each input reaches the last state unchanged.
    let (device, steps) = (both_modes()[1], 40_000);
    let (x, one) = (Tensor::<f32>::ones(device, [1, steps, 1])?.requires_grad(), Tensor::ones(device, [1, 1])?);
    let (y, last) = x.rnn_scan(RecurrentWeights::new(&one, &one), None, RnnActivation::Relu)?;
    assert!(y.to_vec()?.into_iter().eq((1..=steps).map(|step| step as f32)));
    assert_eq!(gradient(&last, &one, &x)?.to_vec()?, vec![1.0; steps]);
    Ok(())
}

#[test]
fn the_dispatches_of_a_scan_do_not_grow_with_its_length() -> Result<()> {
    let device = Device::with_options(crate::common::options(vulkern::Mode::Fast))?;
    let (weight_ih, weight_hh) = (Tensor::<f32>::ones(&device, [24, 4])?, Tensor::ones(&device, [24, 8])?);
    let dispatches = |steps| {
        let x = Tensor::ones(&device, [2, steps, 4])?;
        Ok::<_, Error>(
            profiled(&device, || x.gru_scan(RecurrentWeights::new(&weight_ih, &weight_hh), None))?.1.spans().len(),
        )
    };
    // With many rows and a tiny k, the product takes one more. Old lavapipe cuts a longer scan into stretches.
    assert_eq!(
        [dispatches(2)?, dispatches(200)?, dispatches(320)?],
        [4, 5, 5],
        "a fill, a product, a transpose and the scan"
    );
    Ok(())
}

#[test]
fn no_steps_leave_the_state_as_it_is() -> Result<()> {
    let (weight_ih, weight_hh, h) = (ones([6, 4]), ones([6, 2]), ones([3, 2]));
    let weights = RecurrentWeights::new(&weight_ih, &weight_hh);
    let (y, last) = ones([3, 0, 4]).gru_scan(weights, &h)?;
    assert_eq!((y.shape(), last.to_vec()?), (&[3, 0, 2][..], vec![1.0; 6]));
    assert_eq!(ones([0, 5, 4]).gru_scan(weights, None)?.0.shape(), [0, 5, 2]);
    assert_eq!(ones([0, 4]).gru_cell(weights, None)?.shape(), [0, 2]);
    Ok(())
}

#[test]
fn bad_arguments_are_refused() {
    let (x, weight_ih, weight_hh, h) = (ones([3, 5, 4]), ones([8, 4]), ones([8, 2]), ones([3, 2]));
    let (weights, none) = (RecurrentWeights::new(&weight_ih, &weight_hh), ones([0, 0]));
    let names =
        |result: Result<_>, name| assert!(matches!(result, Err(Error::Shape { argument, .. }) if argument == name));
    names(x.lstm_scan(weights, Some((&ones([2, 2]), &h))), "h");
    names(x.lstm_scan(weights, Some((&h, &ones([3, 3])))), "c");
    names(x.lstm_scan(weights.bias_hh(&ones([2])), None), "bias_hh");
    names(ones([3, 5, 2]).lstm_scan(weights, None), "weight_ih");
    names(x.lstm_scan(RecurrentWeights::new(&none, &none), None), "weight_hh");
    refused!(x.gru_scan(weights, None), Shape, "gru_scan");
    refused!(x.lstm_cell(weights, None), Shape, "lstm_cell");
    refused!(ones([3, 4]).rnn_scan(weights, None, RnnActivation::Tanh), Shape, "rnn_scan");
    refused!(x.lstm_scan(weights, Some((&h, &elsewhere([3, 2])))), WrongDevice, "lstm_scan");
}
