//! One layer's low-rank adapters.

use std::collections::BTreeMap;

use super::linears::{Linear, Reordering};
use crate::{Float, LinearOptions, QuantFormat, QuantTensor, Result, Tensor};

const OP: &str = "Lora";

/// One layer's A and B, for each of its linear layers that has them.
#[derive(Debug, Clone)]
pub(super) struct Adapters<T: Float> {
    pub pairs: BTreeMap<Linear, [Tensor<T>; 2]>,
    pub scale: f32,
    /// Where the model's matrices are not in Hugging Face's order.
    pub reorderings: BTreeMap<Linear, Reordering>,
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

    /// Adapters are stored in Hugging Face's order, so that they move between a GGUF file and its original.
    fn pair(&self, linear: Linear) -> Result<Option<[Tensor<T>; 2]>> {
        let Some([a, b]) = self.pairs.get(&linear) else { return Ok(None) };
        let Some(&Reordering { of_inputs, first, sizes: [outer, inner, size] }) = self.reorderings.get(&linear) else {
            return Ok(Some([a.clone(), b.clone()]));
        };
        let reordered = |x: &Tensor<T>| {
            let (rows, rank) = (x.shape()[0] - first, x.shape()[1]);
            let blocks =
                x.narrow(0, first, rows)?.reshaped(OP, [rows / (outer * inner * size), outer, inner, size * rank])?;
            let moved = blocks.transposed(1, 2).reshaped(OP, [rows, rank])?;
            if first == 0 { Ok(moved) } else { Tensor::concat(&[x.narrow(0, 0, first)?, moved], 0) }
        };
        Ok(Some(if of_inputs { [reordered(&a.flipped())?.flipped(), b.clone()] } else { [a.clone(), reordered(b)?] }))
    }
}
