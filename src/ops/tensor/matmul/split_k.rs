//! Split-K: workgroups sum stretches of k apart, and a second kernel adds those up, in order, and applies the epilogue.

use crate::kernels::{self, Function};
use crate::{Float, Result, Tensor};

/// y = function(sum + bias) + residual, over contiguous tensors.
#[derive(Clone, Copy)]
pub struct Epilogue<'a, T: Float> {
    pub bias: Option<&'a Tensor<T>>,
    pub function: Function,
    pub residual: Option<&'a Tensor<T>>,
    pub y: Option<&'a Tensor<T>>,
    /// Gets what went into `function`, which its gradient needs.
    pub preactivation: Option<&'a Tensor<T>>,
}

impl<T: Float> Default for Epilogue<'_, T> {
    fn default() -> Self {
        Self { bias: None, function: Function::Identity, residual: None, y: None, preactivation: None }
    }
}

/// The partial sums, if k is split.
pub struct SplitK(Option<Tensor<f32>>);

impl SplitK {
    pub fn new<T: Float>(op: &'static str, split_k: usize, y: &Tensor<T>) -> Result<Self> {
        (split_k > 1).then(|| Tensor::uninit(op, y.device(), [split_k, y.numel()])).transpose().map(Self)
    }

    pub fn partials(&self) -> Option<&Tensor<f32>> {
        self.0.as_ref()
    }

    /// What the GEMM's own kernel does of the epilogue: all of it, or nothing.
    pub fn in_gemm<'a, T: Float>(&self, epilogue: Epilogue<'a, T>) -> Epilogue<'a, T> {
        if self.0.is_some() { Epilogue::default() } else { epilogue }
    }

    /// Does the rest, on rows of `n` elements.
    pub fn reduce<T: Float>(&self, op: &'static str, epilogue: Epilogue<T>, n: usize) -> Result<()> {
        let Epilogue { bias, function, residual, y, preactivation } = epilogue;
        let Some((partials, y)) = self.partials().zip(y) else { return Ok(()) };
        let rows = y.numel() / n;
        let split_k = partials.shape()[0];
        // A few results with many splits would keep a lane each waiting.
        let lanes = if y.numel() <= 1 << 14 && split_k > 32 { (split_k / 8).next_power_of_two().min(128) } else { 1 };
        kernels::SplitKReduce { lanes, partials, bias, residual, y, preactivation, rows, n, split_k, function }
            .launch_as(op)
    }
}
