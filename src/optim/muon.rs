//! Momentum whose update is made nearly orthogonal by Newton–Schulz iterations.

use std::collections::BTreeMap;

use super::optimizer::{Algorithm, Update};
use super::{Optimizer, Options, expect_sizes};
use crate::ops::setters;
use crate::{Error, Float, Result, Tensor, bf16, kernels};

const OP: &str = "Muon";
/// Matrices of one shape are iterated as one batch of at most this many elements, which bounds the memory.
const BATCH_ELEMENTS: usize = 1 << 25;

/// `torch.optim.Muon`, which iterates in `bf16` whatever the parameters' type.
///
/// PyTorch takes only matrices. Here a vector or a scalar is a matrix of one row, so its update is its momentum at
/// a fixed length, and a tensor of more axes, such as a convolution's filters, has a row for each index of its first.
pub type Muon = Optimizer<MuonOptions>;

/// How [`Muon`] scales the learning rate of a matrix: PyTorch's `adjust_lr_fn`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AdjustLr {
    /// By √max(1, rows / columns).
    #[default]
    Original,
    /// By 0.2 √max(rows, columns), so that AdamW's learning rate and weight decay carry over.
    MatchRmsAdamW,
}

/// The settings of a group of [`Muon`], with PyTorch's defaults.
#[derive(Debug, Clone, Copy)]
pub struct MuonOptions {
    lr: f64,
    weight_decay: f64,
    momentum: f64,
    nesterov: bool,
    ns_coefficients: (f64, f64, f64),
    eps: f64,
    ns_steps: usize,
    adjust_lr: AdjustLr,
}

impl Default for MuonOptions {
    fn default() -> Self {
        Self {
            lr: 1e-3,
            weight_decay: 0.1,
            momentum: 0.95,
            nesterov: true,
            ns_coefficients: (3.4445, -4.775, 2.0315),
            eps: 1e-7,
            ns_steps: 5,
            adjust_lr: AdjustLr::Original,
        }
    }
}

impl MuonOptions {
    setters! {
        /// The learning rate. The default is 0.001.
        lr: f64;
        /// Decoupled, as in AdamW. The default is 0.1.
        weight_decay: f64;
        /// The decay of the mean gradient. The default is 0.95.
        momentum: f64;
        /// Nesterov's momentum. It is on by default.
        nesterov: bool;
        /// Each iteration maps a singular value s to a·s + b·s³ + c·s⁵. The default is (3.4445, −4.775, 2.0315).
        ns_coefficients: (f64, f64, f64);
        /// The least norm by which an update is divided. The default is 1e-7.
        eps: f64;
        /// The number of iterations, below 100. The default is 5.
        ns_steps: usize;
        /// The default is [`AdjustLr::Original`].
        adjust_lr: AdjustLr;
    }

    fn lr_factor(&self, (rows, columns): (usize, usize)) -> f64 {
        match self.adjust_lr {
            AdjustLr::Original => (rows as f64 / columns.max(1) as f64).max(1.0).sqrt(),
            AdjustLr::MatchRmsAdamW => 0.2 * (rows.max(columns) as f64).sqrt(),
        }
    }

    /// Brings the singular values of each matrix of a batch near 1.
    fn orthogonalise(&self, x: &Tensor<f32>) -> Result<Tensor<bf16>> {
        // Frobenius's norm bounds the singular values, and the iteration converges from below 1.
        let mut x = x.div(x.square()?.sum_keepdim([1, 2])?.sqrt()?.maximum(self.eps)?)?.cast::<bf16>()?;
        let tall = x.shape()[1] > x.shape()[2];
        let (a, b, c) = self.ns_coefficients;
        let [a, b, c] = [a, b, c].map(|coefficient| coefficient as f32);
        for _ in 0..self.ns_steps {
            // The smaller of the two Gram matrices.
            let gram = &if tall { x.flipped().matmul(&x) } else { x.matmul(&x.flipped()) }?;
            let gram_squared = &gram.matmul(gram)?;
            let y = &gram.uninit_like(OP)?;
            kernels::MuonPolynomial { gram, gram_squared, y, count: y.numel(), size: y.shape()[1], a, b, c }
                .launch_as(OP)?;
            x = if tall { x.matmul(y) } else { y.matmul(&x) }?;
        }
        Ok(x)
    }
}

fn as_matrix(shape: &[usize]) -> (usize, usize) {
    let (rows, columns) = shape.split_at(usize::from(shape.len() > 1));
    (rows.iter().product(), columns.iter().product())
}

impl Options for MuonOptions {}

impl Algorithm for MuonOptions {
    const NAME: &'static str = OP;

    fn check(&self) -> Result<f64> {
        let Self { lr, weight_decay, momentum, eps, ns_coefficients: (a, b, c), .. } = *self;
        expect_sizes(OP, [("lr", lr), ("weight_decay", weight_decay), ("momentum", momentum), ("eps", eps)])?;
        if ![a, b, c].into_iter().all(f64::is_finite) {
            return Err(Error::argument(OP, "ns_coefficients", "finite", (a, b, c)));
        }
        if self.ns_steps < 100 { Ok(lr) } else { Err(Error::argument(OP, "ns_steps", "below 100", self.ns_steps)) }
    }

    fn buffers(&self) -> &'static [&'static str] {
        &["momentum_buffer"]
    }

    fn prepare<T: Float>(updates: &mut [Update<Self, T>]) -> Result<()> {
        // The updates of a group are neighbours.
        for group in updates.chunk_by_mut(|a, b| std::ptr::eq(a.options, b.options)) {
            let mut by_shape: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for update in group.iter_mut().filter(|update| update.parameter.numel() > 0) {
                by_shape.entry(as_matrix(update.state.shape())).or_default().push(update);
            }
            for ((rows, columns), mut alike) in by_shape {
                let most = (BATCH_ELEMENTS / (rows * columns)).max(1);
                alike.chunks_mut(most).try_for_each(|batch| find_directions(batch, rows, columns))?;
            }
        }
        Ok(())
    }

    fn apply<T: Float>(updates: &[Update<Self, T>]) -> Result<()> {
        let items = updates.iter().filter_map(|update| {
            Some(kernels::Muon {
                parameter: &update.parameter,
                gradient: update.gradient.as_ref(),
                gradient_f32: update.gradient_f32.as_ref(),
                master: update.state.master.as_ref(),
                mean: &update.state.buffers[0],
                direction: update.direction.as_ref()?,
                lr: update.lr,
                skip: update.skip,
                count: update.parameter.numel(),
                rate: (1.0 - update.options.momentum) as f32,
                factor: update.options.lr_factor(as_matrix(update.state.shape())) as f32,
                weight_decay: update.options.weight_decay as f32,
            })
        });
        kernels::Muon::launch_all(OP, items)
    }
}

fn find_directions<T: Float>(batch: &mut [&mut Update<MuonOptions, T>], rows: usize, columns: usize) -> Result<()> {
    let options = batch[0].options;
    let ones = vec![1; batch.len()];
    let stack = Tensor::uninit(OP, batch[0].lr.device(), [batch.len(), rows, columns])?;
    let places = stack.split(&ones, 0)?;
    // Nesterov's form takes the mean one more step towards the gradient.
    let rate = (1.0 - options.momentum.powi(1 + i32::from(options.nesterov))) as f32;
    // The iteration needs rows, so a permuted parameter's blend and direction are each copied once.
    let blend = |(update, place): (&&mut Update<_, T>, &Tensor<f32>)| match update.state.arrangement.is_permuted() {
        true => update.parameter.uninit_like(OP),
        false => Ok(place.clone()),
    };
    let blends: Vec<_> = batch.iter().zip(&places).map(blend).collect::<Result<_>>()?;
    let items = batch.iter().zip(&blends).map(|(update, y)| kernels::MuonBlend {
        gradient: update.gradient.as_ref(),
        gradient_f32: update.gradient_f32.as_ref(),
        mean: &update.state.buffers[0],
        y,
        count: rows * columns,
        rate,
    });
    kernels::MuonBlend::launch_all(OP, items)?;
    for ((Update { state, .. }, place), blend) in batch.iter().map(|update| &**update).zip(&places).zip(&blends) {
        if state.arrangement.is_permuted() {
            place.reshaped(OP, state.shape())?.assign(OP, &state.arrangement.logical(blend))?;
        }
    }
    let directions = options.orthogonalise(&stack)?.split(&ones, 0)?;
    for (update, direction) in batch.iter_mut().zip(directions) {
        let direction = update.state.arrangement.stored(&direction.reshaped(OP, update.state.shape())?)?;
        update.direction = Some(direction.untracked_contiguous(OP)?);
    }
    Ok(())
}
