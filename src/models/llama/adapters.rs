//! One layer's low-rank adapters.

use std::collections::BTreeMap;

use super::linears::Linear;
use crate::{Float, LinearOptions, QuantFormat, QuantTensor, Result, Tensor};

const OP: &str = "Lora";

/// One layer's A and B, for each of its linear layers that has them.
#[derive(Debug, Clone)]
pub(super) struct Adapters<T: Float> {
    pub pairs: BTreeMap<Linear, [Tensor<T>; 2]>,
    pub scale: f32,
    /// The size of a head, if the model's queries and keys have their pairs side by side.
    pub interleaved: Option<usize>,
}

impl<T: Float> Adapters<T> {
    /// y + scale · x · Aᵀ · Bᵀ
    pub fn apply(&self, linear: Linear, x: &Tensor<T>, y: &Tensor<T>) -> Result<Tensor<T>> {
        let Some([a, b]) = self.pair(linear)? else { return Ok(y.clone()) };
        x.linear(&a, None)?.mul(self.scale)?.linear_with(&b, LinearOptions::default().residual(y))
    }

    /// weight + scale · B · A, in `format`.
    pub fn merge(&self, linear: Linear, weight: QuantTensor, format: QuantFormat) -> Result<QuantTensor> {
        let Some([a, b]) = self.pair(linear)? else { return Ok(weight) };
        let change = b.cast::<f32>()?.matmul(&a.cast::<f32>()?)?.mul(self.scale)?;
        weight.dequantize::<f32>()?.add(change)?.quantize(format)
    }

    /// B is stored in Hugging Face's order of rows, so that adapters move between a GGUF file and its original.
    fn pair(&self, linear: Linear) -> Result<Option<[Tensor<T>; 2]>> {
        let Some([a, b]) = self.pairs.get(&linear) else { return Ok(None) };
        let b = match (self.interleaved.filter(|_| matches!(linear, Linear::Query | Linear::Key)), b.shape()) {
            (Some(size), &[rows, rank]) => {
                b.reshaped(OP, [rows / size, 2, size / 2, rank])?.transposed(1, 2).reshaped(OP, [rows, rank])?
            }
            _ => b.clone(),
        };
        Ok(Some([a.clone(), b]))
    }
}
