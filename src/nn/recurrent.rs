//! Stacks of recurrent layers, in one direction or in both.

use super::{Dropout, Members, Module, uniform_parameter};
use crate::ops::setters;
use crate::{Error, Float, RecurrentWeights, Result, Rng, Tensor};

/// Settings for [`Lstm`] and [`Gru`], with PyTorch's defaults.
#[derive(Debug, Clone, Copy)]
pub struct RecurrentOptions {
    num_layers: usize,
    bias: bool,
    dropout: f32,
    bidirectional: bool,
}

impl Default for RecurrentOptions {
    fn default() -> Self {
        Self { num_layers: 1, bias: true, dropout: 0.0, bidirectional: false }
    }
}

impl RecurrentOptions {
    setters! {
        /// The default is 1.
        num_layers: usize;
        /// Whether the layers have biases, as they do by default.
        bias: bool;
        /// The probability of the dropout between layers. The default is 0.
        dropout: f32;
        /// Whether each layer also runs backwards, which doubles the width of its result.
        bidirectional: bool;
    }
}

/// One layer in one direction: the input's weight and the state's, and their biases.
#[derive(Debug, Clone)]
struct Cell<T: Float> {
    weights: [Tensor<T>; 2],
    biases: Option<[Tensor<T>; 2]>,
}

#[derive(Debug, Clone)]
struct Stack<T: Float> {
    op: &'static str,
    /// By layer, and then by direction.
    cells: Vec<Cell<T>>,
    directions: usize,
    hidden: usize,
    dropout: Dropout,
}

impl<T: Float> Stack<T> {
    fn new(
        op: &'static str,
        rng: &Rng,
        [gates, inputs, hidden]: [usize; 3],
        options: RecurrentOptions,
    ) -> Result<Self> {
        for (name, count) in [("num_layers", options.num_layers), ("hidden", hidden)] {
            if count == 0 {
                return Err(Error::argument(op, name, "at least 1", count));
            }
        }
        let (directions, rows) = (1 + usize::from(options.bidirectional), gates.saturating_mul(hidden));
        let draw = |shape: &[usize]| uniform_parameter(rng, shape, hidden);
        let cell = |at: usize| {
            let weights =
                [draw(&[rows, if at < directions { inputs } else { directions * hidden }])?, draw(&[rows, hidden])?];
            Ok(Cell { weights, biases: if options.bias { Some([draw(&[rows])?, draw(&[rows])?]) } else { None } })
        };
        let cells = (0..options.num_layers.saturating_mul(directions)).map(cell).collect::<Result<_>>()?;
        let dropout = Dropout::new(rng, options.dropout).map_err(|error| error.in_op(op))?;
        Ok(Self { op, cells, directions, hidden, dropout })
    }

    /// `scan` runs one cell from its part of each of the `N` states.
    fn forward<const N: usize>(
        &self,
        x: &Tensor<T>,
        states: Option<[&Tensor<T>; N]>,
        scan: impl Fn(&Tensor<T>, RecurrentWeights<T>, Option<&[Tensor<T>]>) -> Result<(Tensor<T>, [Tensor<T>; N])>,
    ) -> Result<(Tensor<T>, Vec<Tensor<T>>)> {
        let &[batch, _, _] = x.shape() else { return Err(Error::shape(self.op, "input", "3 axes", x.shape())) };
        states
            .iter()
            .flatten()
            .try_for_each(|state| state.expect_shape(self.op, "state", [self.cells.len(), batch, self.hidden]))?;
        let (mut x, mut lasts) = (x.clone(), Vec::new());
        for (layer, cells) in self.cells.chunks(self.directions).enumerate() {
            let input = if layer == 0 { x } else { self.dropout.forward(&x)? };
            let mut outputs = Vec::new();
            for (direction, Cell { weights: [ih, hh], biases }) in cells.iter().enumerate() {
                let weights = RecurrentWeights::new(ih, hh);
                let weights = biases.as_ref().map_or(weights, |[ih, hh]| weights.bias_ih(ih).bias_hh(hh));
                let own =
                    states.map(|states| states.iter().map(|state| state.select(0, lasts.len() as isize)).collect());
                let own: Option<Vec<_>> = Option::<Result<_>>::transpose(own)?;
                let turned = |x: &Tensor<T>| if direction == 0 { Ok(x.clone()) } else { x.flip(1) };
                let (y, last) = scan(&turned(&input)?, weights, own.as_deref())?;
                outputs.push(turned(&y)?);
                lasts.push(last);
            }
            x = if self.directions == 1 { outputs.remove(0) } else { Tensor::concat(&outputs, 2)? };
        }
        let stacked = |part: usize| Tensor::stack(&lasts.iter().map(|last| &last[part]).collect::<Vec<_>>(), 0);
        Ok((x, (0..N).map(stacked).collect::<Result<_>>()?))
    }

    fn members(&self, members: &mut Members) {
        for (at, Cell { weights, biases }) in self.cells.iter().enumerate() {
            let suffix =
                format!("l{}{}", at / self.directions, if at % self.directions == 0 { "" } else { "_reverse" });
            let tensors = weights.iter().chain(biases.iter().flatten());
            for (name, tensor) in ["weight_ih", "weight_hh", "bias_ih", "bias_hh"].into_iter().zip(tensors) {
                members.parameter(&format!("{name}_{suffix}"), tensor);
            }
        }
        self.dropout.members(members);
    }
}

/// `torch.nn.LSTM` with `batch_first`. Clones share the parameters.
#[derive(Debug, Clone)]
pub struct Lstm<T: Float>(Stack<T>);

/// An LSTM's h and c.
type Pair<T> = (Tensor<T>, Tensor<T>);

impl<T: Float> Lstm<T> {
    /// Layers whose parameters are uniform in ±1/√`hidden`.
    pub fn new(rng: &Rng, inputs: usize, hidden: usize, options: RecurrentOptions) -> Result<Self> {
        Stack::new("Lstm", rng, [4, inputs, hidden], options).map(Self)
    }

    /// The last layer's h at each step of [batch, steps, inputs], and every layer's last (h, c). Each of those, and of a
    /// first `state` other than zeros, is [layers · directions, batch, hidden].
    pub fn forward(&self, x: &Tensor<T>, state: Option<(&Tensor<T>, &Tensor<T>)>) -> Result<(Tensor<T>, Pair<T>)> {
        let (y, mut last) = self.0.forward(x, state.map(<[_; 2]>::from), |x, weights, state| {
            x.lstm_scan(weights, state.map(|state| (&state[0], &state[1]))).map(|(y, last)| (y, last.into()))
        })?;
        Ok((y, (last.remove(0), last.remove(0))))
    }
}

impl<T: Float> Module for Lstm<T> {
    fn members(&self, members: &mut Members) {
        self.0.members(members);
    }
}

/// `torch.nn.GRU` with `batch_first`. Clones share the parameters.
#[derive(Debug, Clone)]
pub struct Gru<T: Float>(Stack<T>);

impl<T: Float> Gru<T> {
    /// Layers whose parameters are uniform in ±1/√`hidden`.
    pub fn new(rng: &Rng, inputs: usize, hidden: usize, options: RecurrentOptions) -> Result<Self> {
        Stack::new("Gru", rng, [3, inputs, hidden], options).map(Self)
    }

    /// As [`Lstm::forward`], with a state of h alone.
    pub fn forward(&self, x: &Tensor<T>, h: Option<&Tensor<T>>) -> Result<(Tensor<T>, Tensor<T>)> {
        let (y, mut last) = self.0.forward(x, h.map(|h| [h]), |x, weights, state| {
            x.gru_scan(weights, state.map(|state| &state[0])).map(|(y, last)| (y, [last]))
        })?;
        Ok((y, last.remove(0)))
    }
}

impl<T: Float> Module for Gru<T> {
    fn members(&self, members: &mut Members) {
        self.0.members(members);
    }
}
