//! The launches of one GEMM with its epilogue.

use std::ops::Range;

use super::gemv::{Small, gemv};
use super::operand::Matrices;
use super::split_k::{Epilogue, SplitK};
use super::tiles::{GemmShape, Tiling, has_matrices};
use super::{direct, staged};
use crate::kernels::Function;
use crate::{Float, Result, Tensor};

/// `function(a·b + bias) + residual`, untracked. The caller has checked the shapes and the devices.
pub struct Gemm<'a, T: Float> {
    pub op: &'static str,
    /// [..., m, k] and [..., k, n], whose leading axes broadcast to `batch`.
    pub a: &'a Tensor<T>,
    pub b: &'a Tensor<T>,
    pub batch: &'a [usize],
    /// Contiguous: [n], and the shape of the result.
    pub bias: Option<&'a Tensor<T>>,
    pub residual: Option<&'a Tensor<T>>,
    pub function: Function,
    /// Whether to store what went into `function`, which its gradient needs.
    pub keep_preactivation: bool,
}

pub struct Outputs<T: Float> {
    pub y: Tensor<T>,
    pub preactivation: Option<Tensor<T>>,
}

/// A GEMM that may yet need its split-K reduction.
pub struct Started<'a, T: Float> {
    gemm: Gemm<'a, T>,
    outputs: Outputs<T>,
    split: SplitK,
    /// Whether the outputs are those of bᵀ·aᵀ.
    swapped: bool,
}

impl<'a, T: Float> Gemm<'a, T> {
    pub fn new(op: &'static str, a: &'a Tensor<T>, b: &'a Tensor<T>) -> Self {
        Self {
            op,
            a,
            b,
            batch: &[],
            bias: None,
            residual: None,
            function: Function::Identity,
            keep_preactivation: false,
        }
    }

    pub(super) fn batched(self, batch: &'a [usize]) -> Self {
        Self { batch, ..self }
    }

    pub fn run(self) -> Result<Outputs<T>> {
        self.start(false)?.finish()
    }

    /// `accompanied` says that as large a GEMM follows before [`Started::finish`], which shares the device with it.
    pub fn start(self, accompanied: bool) -> Result<Started<'a, T>> {
        if self.is_faster_swapped() {
            let (a, b) = (self.b.detach().flipped(), self.a.detach().flipped());
            let Started { outputs, split, .. } = Gemm::new(self.op, &a, &b).start(accompanied)?;
            return Ok(Started { gemm: self, outputs, split, swapped: true });
        }
        let [m, _, n] = self.sizes();
        let y = Tensor::uninit(self.op, self.a.device(), [self.batch, &[m, n]].concat())?;
        let preactivation = self.keep_preactivation.then(|| y.uninit_like(self.op)).transpose()?;
        self.start_into(Outputs { y, preactivation }, accompanied)
    }

    /// Where neither operand runs along k, as in a weight's gradient, the direct GEMM transposes its second one. That
    /// should be the narrower.
    fn is_faster_swapped(&self) -> bool {
        let [m, k, n] = self.sizes();
        let is_plain = self.bias.is_none() && self.residual.is_none() && !self.keep_preactivation;
        let is_across_k = self.batch.is_empty() && matches!((self.a.strides(), self.b.strides()), ([1, _], [_, 1]));
        let swapped = GemmShape { batches: 1, m: n, n: m, k };
        n > m
            && is_plain
            && self.function == Function::Identity
            && is_across_k
            && direct::takes_transposed::<T>(self.a.device(), swapped)
    }

    /// m, k and n.
    fn sizes(&self) -> [usize; 3] {
        let (a, b) = (self.a.shape(), self.b.shape());
        [a[a.len() - 2], a[a.len() - 1], b[b.len() - 1]]
    }

    fn start_into(self, outputs: Outputs<T>, accompanied: bool) -> Result<Started<'a, T>> {
        let Self { op, a, b, batch, bias, residual, .. } = self;
        let (device, [m, k, n]) = (a.device(), self.sizes());
        let mut started = Started { gemm: self, split: SplitK::new(op, 1, &outputs.y)?, outputs, swapped: false };
        if started.outputs.y.numel() == 0 {
            return Ok(started);
        }

        let batches: usize = batch.iter().product();
        let shape = GemmShape { batches, m, n, k };
        if let Some(small) = Small::of::<T>(device, shape) {
            started.split = gemv(op, [a, b], batch, small, started.epilogue(), &started.outputs.y)?;
            return Ok(started);
        }
        let on_matrices = has_matrices::<T>(device);
        // A padded copy costs one pass over an operand, and pays where each element is used many times.
        let pads = |uses: usize| on_matrices && uses >= 256 && (batches * m * n).saturating_mul(k) >= 1 << 30;
        let (a, mut b) = (Matrices::new(op, a, batch, pads(n))?, Matrices::new(op, b, batch, pads(m))?);
        let is_aligned = |x: Option<&Tensor<T>>| x.is_none_or(|x| x.layout().offset % 8 == 0);
        // A tile that is moved inside the result must still start on a vector.
        let has_vectors = a.aligned && b.aligned && (!a.transposed || m.is_multiple_of(8));
        let can_be_direct = has_vectors && is_aligned(bias) && is_aligned(residual);
        let whole_waves =
            can_be_direct.then(|| direct::rows_of_whole_waves::<T>(device, shape, b.transposed)).flatten();
        let plan = can_be_direct.then(|| direct::Plan::new::<T>(device, shape, b.transposed)).flatten();
        if !b.transposed && (whole_waves.is_some() || plan.is_some()) {
            b = Matrices::new(op, &b.tensor.flipped().untracked_copy::<T>(op)?.flipped(), batch, false)?;
        }
        if let Some(rows) = whole_waves {
            let a = if a.transposed { a.tensor.flipped() } else { a.tensor };
            started.run_rows(&a, &b.tensor.flipped(), 0..rows)?;
            return started.run_rows(&a, &b.tensor.flipped(), rows..m).map(|()| started);
        }
        if let Some(plan) = plan {
            started.split = SplitK::new(op, plan.split_k, &started.outputs.y)?;
            return plan.launch(op, [&a, &b], &started.split, started.epilogue()).map(|()| started);
        }
        let tiling = Tiling::choose_dense::<T>(device, shape, accompanied);
        started.split = SplitK::new(op, tiling.split_k, &started.outputs.y)?;
        staged::launch(op, [a, b], shape, tiling, started.split.partials(), started.split.in_gemm(started.epilogue()))?;
        Ok(started)
    }
}

impl<T: Float> Started<'_, T> {
    fn epilogue(&self) -> Epilogue<'_, T> {
        let Gemm { bias, function, residual, .. } = self.gemm;
        Epilogue {
            bias,
            function,
            residual,
            y: Some(&self.outputs.y),
            preactivation: self.outputs.preactivation.as_ref(),
        }
    }

    /// Computes some rows of a lone product as a product of their own.
    fn run_rows(&self, a: &Tensor<T>, b: &Tensor<T>, rows: Range<usize>) -> Result<()> {
        let (op, Outputs { y, preactivation }) = (self.gemm.op, &self.outputs);
        let cut = |x: &Tensor<T>| x.sliced(op, x.rank() - 2, rows.start, rows.len(), 1);
        let residual = self.gemm.residual.map(|residual| residual.detach().reshaped(op, y.shape())).transpose()?;
        let (a, residual) = (&cut(a), residual.as_ref().map(cut));
        let outputs = Outputs { y: cut(y), preactivation: preactivation.as_ref().map(cut) };
        Gemm { a, b, residual: residual.as_ref(), ..self.gemm }.start_into(outputs, false)?.finish().map(drop)
    }

    pub fn finish(self) -> Result<Outputs<T>> {
        let (op, y) = (self.gemm.op, &self.outputs.y);
        self.split.reduce(op, self.epilogue(), y.shape()[y.rank() - 1])?;
        match self.swapped {
            true => Ok(Outputs { y: y.flipped().untracked_copy(op)?, preactivation: None }),
            false => Ok(self.outputs),
        }
    }
}
