//! Elman, GRU and LSTM layers: one step, or a whole sequence.
//!
//! Reference: PyTorch.

mod cell;
mod scan;

use super::expect;
use crate::kernels::Recurrence;
use crate::ops::setters;
use crate::{Error, Float, Result, Tensor};

/// The parameters of a recurrent layer, in PyTorch's layout and gate order: r, z, n for a GRU, and i, f, g, o for an
/// LSTM.
///
/// ```
/// use vulkern::{Device, RecurrentWeights, Rng, Tensor};
///
/// let rng = Rng::new(&Device::new()?, 0)?;
/// let (weight_ih, weight_hh) = (rng.normal([3 * 8, 5], 0.0, 0.3)?, rng.normal([3 * 8, 8], 0.0, 0.3)?);
/// let x: Tensor<f32> = rng.normal([2, 10, 5], 0.0, 1.0)?;
/// let (y, h) = x.gru_scan(RecurrentWeights::new(&weight_ih, &weight_hh), None)?;
/// assert_eq!((y.shape(), h.shape()), (&[2, 10, 8][..], &[2, 8][..]));
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct RecurrentWeights<'a, T: Float> {
    weight_ih: &'a Tensor<T>,
    weight_hh: &'a Tensor<T>,
    bias_ih: Option<&'a Tensor<T>>,
    bias_hh: Option<&'a Tensor<T>>,
}

impl<'a, T: Float> RecurrentWeights<'a, T> {
    /// A layer without biases, from weights of [gates · hidden, inputs] and [gates · hidden, hidden].
    pub fn new(weight_ih: &'a Tensor<T>, weight_hh: &'a Tensor<T>) -> Self {
        Self { weight_ih, weight_hh, bias_ih: None, bias_hh: None }
    }

    setters! {
        /// Added to the projection of the input.
        bias_ih: &'a Tensor<T> => Some;
        /// Added to the projection of the state.
        bias_hh: &'a Tensor<T> => Some;
    }
}

/// The `nonlinearity` of `torch.nn.RNN`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RnnActivation {
    #[default]
    Tanh,
    Relu,
}

impl RnnActivation {
    fn recurrence(self) -> Recurrence {
        match self {
            Self::Tanh => Recurrence::Tanh,
            Self::Relu => Recurrence::Relu,
        }
    }
}

#[derive(Clone, Copy)]
struct Layer {
    op: &'static str,
    backward: &'static str,
    recurrence: Recurrence,
}

macro_rules! layer {
    ($op:literal, $recurrence:expr) => {
        Layer { op: $op, backward: concat!($op, " backward"), recurrence: $recurrence }
    };
}

/// Only an LSTM has `c`.
struct State<T: Float> {
    h: Tensor<T>,
    c: Option<Tensor<T>>,
}

impl<T: Float> State<T> {
    fn cast<U: Float>(&self) -> Result<State<U>> {
        Ok(State { h: self.h.cast()?, c: self.c.as_ref().map(Tensor::cast).transpose()? })
    }

    fn pair(self) -> (Tensor<T>, Tensor<T>) {
        (self.h, self.c.expect("an LSTM has a cell state"))
    }
}

impl<T: Float> Tensor<T> {
    /// One step of `torch.nn.RNNCell` on this [batch, inputs], from an `h` of [batch, hidden] or from zeros.
    ///
    /// # Errors
    /// [`Error::Shape`] names the weight, bias or state that does not fit.
    pub fn rnn_cell<'a>(
        &self,
        weights: RecurrentWeights<T>,
        h: impl Into<Option<&'a Self>>,
        activation: RnnActivation,
    ) -> Result<Self> {
        Ok(layer!("rnn_cell", activation.recurrence()).cell(self, weights, [h.into(), None])?.h)
    }

    /// One step of `torch.nn.GRUCell`, with the shapes of [`rnn_cell`](Self::rnn_cell).
    pub fn gru_cell<'a>(&self, weights: RecurrentWeights<T>, h: impl Into<Option<&'a Self>>) -> Result<Self> {
        Ok(layer!("gru_cell", Recurrence::Gru).cell(self, weights, [h.into(), None])?.h)
    }

    /// One step of `torch.nn.LSTMCell`, from a `state` of (h, c) or from zeros, to the next.
    pub fn lstm_cell(&self, weights: RecurrentWeights<T>, state: Option<(&Self, &Self)>) -> Result<(Self, Self)> {
        Ok(layer!("lstm_cell", Recurrence::Lstm).cell(self, weights, state.unzip().into())?.pair())
    }

    /// One layer of `torch.nn.RNN` on this [batch, steps, inputs], from an `h` of [batch, hidden] or from zeros.
    /// It gives every step's h, and the last.
    ///
    /// The inputs are projected in one product. Up to a hidden size of 512, or of a workgroup's invocations if that is
    /// less, one dispatch takes all the steps; a larger layer takes a product for each. The state is carried in `f32`.
    ///
    /// # Errors
    /// [`Error::Shape`] names the weight, bias or state that does not fit.
    pub fn rnn_scan<'a>(
        &self,
        weights: RecurrentWeights<T>,
        h: impl Into<Option<&'a Self>>,
        activation: RnnActivation,
    ) -> Result<(Self, Self)> {
        let (y, last) = layer!("rnn_scan", activation.recurrence()).scan(self, weights, [h.into(), None])?;
        Ok((y, last.h))
    }

    /// One layer of `torch.nn.GRU`, with the shapes and results of [`rnn_scan`](Self::rnn_scan).
    pub fn gru_scan<'a>(&self, weights: RecurrentWeights<T>, h: impl Into<Option<&'a Self>>) -> Result<(Self, Self)> {
        let (y, last) = layer!("gru_scan", Recurrence::Gru).scan(self, weights, [h.into(), None])?;
        Ok((y, last.h))
    }

    /// One layer of `torch.nn.LSTM`, as [`rnn_scan`](Self::rnn_scan) with a state of (h, c).
    pub fn lstm_scan(
        &self,
        weights: RecurrentWeights<T>,
        state: Option<(&Self, &Self)>,
    ) -> Result<(Self, (Self, Self))> {
        let (y, last) = layer!("lstm_scan", Recurrence::Lstm).scan(self, weights, state.unzip().into())?;
        Ok((y, last.pair()))
    }
}

impl Layer {
    fn gates(self) -> usize {
        match self.recurrence {
            Recurrence::Tanh | Recurrence::Relu => 1,
            Recurrence::Gru => 3,
            Recurrence::Lstm => 4,
        }
    }

    /// Checks the arguments, and gives the input's projection and the first state. `axes` names those of `x`.
    fn start<T: Float>(
        self,
        x: &Tensor<T>,
        axes: &[&str],
        weights: RecurrentWeights<T>,
        [h, c]: [Option<&Tensor<T>>; 2],
    ) -> Result<(Tensor<T>, State<T>)> {
        let op = self.op;
        let device = x.device();
        let gates = self.gates();
        if x.rank() != axes.len() {
            return Err(Error::shape(op, "input", format_args!("shape [{}]", axes.join(", ")), x.shape()));
        }
        let (width, hidden) = match *weights.weight_hh.shape() {
            [width, hidden] if hidden > 0 && hidden.checked_mul(gates) == Some(width) => (width, hidden),
            ref got => {
                return Err(Error::shape(op, "weight_hh", format_args!("shape [{gates} · hidden, hidden]"), got));
            }
        };
        weights.weight_hh.expect_device(op, "weight_hh", device)?;
        expect(op, "weight_ih", weights.weight_ih, &[width, x.shape()[x.rank() - 1]], device)?;
        for (name, bias) in [("bias_ih", weights.bias_ih), ("bias_hh", weights.bias_hh)] {
            bias.map_or(Ok(()), |bias| expect(op, name, bias, &[width], device))?;
        }
        let shape = [x.shape()[0], hidden];
        let part = |name, given: Option<&Tensor<T>>| match given {
            Some(given) => expect(op, name, given, &shape, device).map(|()| given.clone()),
            None => Tensor::filled(op, device, &shape, T::default()),
        };
        let h = part("h", h)?;
        let c = (self.recurrence == Recurrence::Lstm).then(|| part("c", c)).transpose()?;
        Ok((x.linear(weights.weight_ih, weights.bias_ih)?, State { h, c }))
    }
}
