//! RNN, GRU and LSTM. Our scans take PyTorch's settings, and the rest goes a step at a time.

use super::quantized::dynamically_quantized;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::ensure;
use crate::onnx::value::Value;
use crate::{DType, RecurrentWeights, Result, RnnActivation, Tensor};

type Single = Tensor<f32>;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Rnn,
    Gru,
    Lstm,
}

macro_rules! attributes {
    ($own:literal) => {
        concat!(
            "activations=Sigmoid|Tanh|Relu clip direction=forward|reverse|bidirectional hidden_size layout=0|1 ",
            $own
        )
    };
}

pub const OPS: &[Op] = &[
    Op::many("RNN", [6, 2], attributes!(""), |call| layer(call, Cell::Rnn, false)),
    Op::many("GRU", [6, 2], attributes!("linear_before_reset"), |call| layer(call, Cell::Gru, false)),
    Op::many("LSTM", [8, 3], attributes!("input_forget=0"), |call| layer(call, Cell::Lstm, false)),
    Op::many("com.microsoft.DynamicQuantizeLSTM", [12, 3], attributes!("input_forget=0"), quantized_lstm)
        .settings(&[8, 10]),
];

impl Cell {
    fn activations(self) -> &'static [&'static str] {
        match self {
            Self::Rnn => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }

    /// Where ONNX has each of PyTorch's gates.
    fn gates(self) -> &'static [usize] {
        match self {
            Self::Rnn => &[0],
            Self::Gru => &[1, 0, 2],
            Self::Lstm => &[0, 2, 3, 1],
        }
    }
}

/// One direction of a layer. Each pair is for the input and for the hidden state, with the gates in PyTorch's order.
struct Direction<'a> {
    call: &'a Call<'a>,
    cell: Cell,
    reverses: bool,
    /// Whether what meets a weight is first rounded to bytes.
    quantizes: bool,
    activations: Vec<&'a str>,
    weights: [Single; 2],
    biases: [Single; 2],
    /// For the input, the output and the forget gate.
    peepholes: Option<Vec<Single>>,
}

/// Its weights are bytes of [directions, inputs, gates], with scales and zero points for a direction or for a gate.
fn quantized_lstm(call: &Call) -> Result<Vec<Value>> {
    let mut inputs = call.picked([0, 1, 2, 3, 4, 5, 6, 7]);
    for (at, scale) in [(1, 8), (2, 10)] {
        let [directions, _, _] = call.input(at)?.dims()?;
        let spread = |at| call.converted::<f32>(at)?.reshape([directions as isize, 1, -1]);
        let weight = call.converted::<f32>(at)?.sub(spread(scale + 1)?)?.mul(spread(scale)?)?;
        inputs[at] = Some(weight.transpose(1, 2)?.into());
    }
    layer(&call.with_inputs(inputs), Cell::Lstm, true)
}

fn layer(call: &Call, cell: Cell, quantizes: bool) -> Result<Vec<Value>> {
    let (direction, is_batch_first) = (call.text_or("direction", "forward")?, call.flag("layout")?);
    let batch_first = |x: Single| if is_batch_first { Ok(x) } else { x.transpose(0, 1) };
    call.input(0)?.dims::<3>()?;
    let (x, [directions, _, hidden]) = (batch_first(call.tensor(0)?)?, call.input(2)?.dims()?);
    ensure!(directions == 1 + usize::from(direction == "bidirectional"), "its weights have {directions} directions");
    ensure!(call.int_or("hidden_size", hidden as i64)? == hidden as i64, "`hidden_size` is not the weights' {hidden}");
    let (per_direction, rows) = (cell.activations().len(), cell.gates().len() * hidden);
    let names = call
        .texts("activations")?
        .map_or(cell.activations().repeat(2), |names| names.iter().map(String::as_str).collect());
    ensure!(names.len() >= directions * per_direction, "it has too few activations");
    let reordered = |x: Single| {
        ensure!(x.shape().first() == Some(&rows), "a weight or a bias does not have {rows} rows");
        Tensor::concat(
            &cell.gates().iter().map(|gate| x.narrow(0, gate * hidden, hidden)).collect::<Result<Vec<_>>>()?,
            0,
        )
    };
    let mut results = [Vec::new(), Vec::new(), Vec::new()];
    for at in 0..directions {
        let own = |input| call.optional_tensor::<f32>(input)?.map(|x| x.select(0, at as isize)).transpose();
        let bias = own(3)?.map_or_else(|| Tensor::zeros(call.device(), [2 * rows]), Ok)?.reshape([2, rows])?;
        let state = |input| match call.optional_tensor(input)? {
            Some(state) => batch_first(state)?.select(1, at as isize),
            None => Tensor::zeros(call.device(), [x.shape()[0], hidden]),
        };
        let direction = Direction {
            call,
            cell,
            reverses: at == 1 || direction == "reverse",
            quantizes,
            activations: names[at * per_direction..][..per_direction].to_vec(),
            weights: [
                reordered(call.tensor::<f32>(1)?.select(0, at as isize)?)?,
                reordered(call.tensor::<f32>(2)?.select(0, at as isize)?)?,
            ],
            biases: [reordered(bias.select(0, 0)?)?, reordered(bias.select(0, 1)?)?],
            peepholes: own(7)?.map(|all| all.reshape([3, hidden])?.unbind(0)).transpose()?,
        };
        results.iter_mut().zip(direction.run(&x, state(5)?, state(6)?)?).for_each(|(all, one)| all.push(one));
    }
    let y = Tensor::stack(&results[0], 2)?;
    let y = if is_batch_first { y } else { y.permute([1, 2, 0, 3])? };
    let outputs = [y, batch_first(Tensor::stack(&results[1], 1)?)?, batch_first(Tensor::stack(&results[2], 1)?)?];
    outputs.into_iter().map(|y| Value::from(y).cast(call.dtype(&[0, 1])?)).collect()
}

impl Direction<'_> {
    /// Every step's h as [batch, steps, hidden], and the last h and c.
    fn run(&self, x: &Single, h: Single, c: Single) -> Result<[Single; 3]> {
        let Self { call, cell, .. } = *self;
        let is_usual = !self.quantizes
            && self.activations == cell.activations()
            && (cell != Cell::Gru || call.flag("linear_before_reset")?);
        if !is_usual || self.peepholes.is_some() || call.float("clip")?.is_some() || call.optional(4).is_some() {
            return self.stepwise(x, h, c);
        }
        let turned = |x: &Single| if self.reverses { x.flip(1) } else { Ok(x.clone()) };
        let weights =
            RecurrentWeights::new(&self.weights[0], &self.weights[1]).bias_ih(&self.biases[0]).bias_hh(&self.biases[1]);
        let (y, (h, c)) = match cell {
            Cell::Rnn => turned(x)?.rnn_scan(weights, &h, RnnActivation::Tanh).map(|(y, h)| (y, (h, c)))?,
            Cell::Gru => turned(x)?.gru_scan(weights, &h).map(|(y, h)| (y, (h, c)))?,
            Cell::Lstm => turned(x)?.lstm_scan(weights, Some((&h, &c)))?,
        };
        Ok([turned(&y)?, h, c])
    }

    fn stepwise(&self, x: &Single, mut h: Single, mut c: Single) -> Result<[Single; 3]> {
        let (steps, inputs) = (x.shape()[1], self.product(0, x)?);
        let lengths = self.call.optional(4).map(|_| self.call.indices(4)?.unsqueeze(1)).transpose()?;
        let mut outputs = vec![h.clone(); steps];
        for step in (0..steps).map(|step| if self.reverses { steps - 1 - step } else { step }) {
            let (next_h, next_c) = self.step(&inputs.select(1, step as isize)?, &h, &c)?;
            (outputs[step], h, c) = match lengths.as_ref().map(|lengths| lengths.gt(step as i64)).transpose()? {
                Some(live) => {
                    (live.where_cond(&next_h, 0)?, live.where_cond(&next_h, &h)?, live.where_cond(&next_c, &c)?)
                }
                None => (next_h.clone(), next_h, next_c),
            };
        }
        Ok([Tensor::stack(&outputs, 1)?, h, c])
    }

    fn product(&self, at: usize, x: &Single) -> Result<Single> {
        if !self.quantizes {
            return x.linear(&self.weights[at], &self.biases[at]);
        }
        let parts = dynamically_quantized(self.call, &x.clone().into())?;
        let [levels, scale, zero] = parts.map(|part| self.call.typed::<f32>(&part.cast(DType::F32)?));
        levels?.sub(zero?)?.mul(scale?)?.linear(&self.weights[at], &self.biases[at])
    }

    fn activated(&self, at: usize, x: Single) -> Result<Single> {
        // The cell's own state, which the third activation takes, is not clipped.
        let limit = self.call.float("clip")?.filter(|_| at < 2).map(f64::from);
        let x = limit.into_iter().try_fold(x, |x, limit| x.clamp(-limit, limit))?;
        match self.activations[at] {
            "Sigmoid" => x.sigmoid(),
            "Relu" => x.relu(),
            _ => x.tanh(),
        }
    }

    fn step(&self, input: &Single, h: &Single, c: &Single) -> Result<(Single, Single)> {
        let (recurrent, hidden) = (self.product(1, h)?, self.weights[1].shape()[1]);
        let part = |x: &Single, axis, gate: usize| x.narrow(axis, gate * hidden, hidden);
        let sum = |gate| part(input, 1, gate)?.add(part(&recurrent, 1, gate)?);
        match self.cell {
            Cell::Rnn => Ok((self.activated(0, sum(0)?)?, c.clone())),
            Cell::Gru => {
                let (reset, update) = (self.activated(0, sum(0)?)?, self.activated(0, sum(1)?)?);
                let memory = match self.call.flag("linear_before_reset")? {
                    true => reset.mul(part(&recurrent, 1, 2)?)?,
                    false => reset.mul(h)?.linear(&part(&self.weights[1], 0, 2)?, &part(&self.biases[1], 0, 2)?)?,
                };
                Ok((self.activated(1, part(input, 1, 2)?.add(memory)?)?.lerp(h, update)?, c.clone()))
            }
            Cell::Lstm => {
                let gate = |gate, peephole: usize, c: &Single| {
                    self.activated(
                        0,
                        self.peepholes.iter().try_fold(sum(gate)?, |sum, all| sum.add(c.mul(&all[peephole])?))?,
                    )
                };
                let c = gate(1, 2, c)?.mul(c)?.add(gate(0, 0, c)?.mul(self.activated(1, sum(2)?)?)?)?;
                Ok((gate(3, 1, &c)?.mul(self.activated(2, c.clone())?)?, c))
            }
        }
    }
}
