//! One layer's low-rank adapters.

use crate::{Float, LinearOptions, Result, Tensor};

const OP: &str = "Lora";

/// One layer's A and B, for each of its linear layers that has them.
#[derive(Debug, Clone)]
pub(super) struct Adapters<T: Float> {
    pub pairs: [Option<[Tensor<T>; 2]>; 7],
    pub scale: f32,
    /// The size of a head, if the model's queries and keys have their pairs side by side.
    pub interleaved: Option<usize>,
}

impl<T: Float> Adapters<T> {
    pub fn has(&self, linear: usize) -> bool {
        self.pairs[linear].is_some()
    }

    /// y + scale · x · Aᵀ · Bᵀ
    pub fn apply(&self, linear: usize, x: &Tensor<T>, y: &Tensor<T>) -> Result<Tensor<T>> {
        let Some([a, b]) = &self.pairs[linear] else { return Ok(y.clone()) };
        // B keeps Hugging Face's order of rows, so that adapters move between a GGUF file and its original.
        let b = match (self.interleaved.filter(|_| linear < 2), b.shape()) {
            (Some(size), &[rows, rank]) => {
                b.reshaped(OP, [rows / size, 2, size / 2, rank])?.transposed(1, 2).reshaped(OP, [rows, rank])?
            }
            _ => b.clone(),
        };
        x.linear(a, None)?.mul(self.scale)?.linear_with(&b, LinearOptions::default().residual(y))
    }
}
