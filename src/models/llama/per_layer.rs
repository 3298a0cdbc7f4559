//! Gemma 4's per-layer embeddings: each token has a second, narrow embedding for every layer.

use super::OP;
use super::linears::Linear;
use super::projection::{Norm, Pass, Projection, Reader, scaled};
use crate::{Float, QuantTensor, Result, Tensor};

/// The table can be past a launch's 32-bit indices, so it is read in stretches of at most this many values.
const READ_AT_ONCE: usize = 1 << 29;

/// What makes all layers' inputs.
pub struct PerLayerEmbedding<T: Float> {
    table: QuantTensor,
    projection: Projection<T>,
    norm: Norm<T>,
    width: usize,
}

/// The block through which one layer takes its input.
#[derive(Clone)]
pub struct PerLayerBlock<T: Float> {
    pub gate: Projection<T>,
    pub output: Projection<T>,
    norm: Norm<T>,
}

impl<T: Float> PerLayerEmbedding<T> {
    pub fn read(reader: &mut Reader, width: usize) -> Result<Self> {
        let config = reader.config;
        let all = config.layers * width;
        let matrix = reader.weight("model.per_layer_model_projection", &[all, config.width])?;
        Ok(Self {
            table: reader.weight("model.embed_tokens_per_layer", &[config.vocabulary, all])?,
            projection: Projection::new(None, &[(matrix, None)], &[])?,
            norm: reader.norm("model.per_layer_projection_norm", width)?,
            width,
        })
    }

    /// Each layer's input, from the tokens and their ordinary embeddings `x`.
    pub fn forward(&self, ids: &Tensor<i32>, x: &Tensor<T>, pass: Pass<T>) -> Result<Vec<Tensor<T>>> {
        let projected = scaled(self.projection.single(x, None, pass)?, (x.shape()[1] as f32).sqrt().recip())?;
        let own =
            rows_of::<T>(&self.table, &ids.reshaped(OP, [ids.numel()])?, READ_AT_ONCE.div_ceil(self.table.width()))?;
        let both = self.norm.forward(&projected)?.add(own.mul((self.width as f32).sqrt())?)?.mul(0.5f32.sqrt())?;
        both.split(vec![self.width; self.table.width() / self.width], 1)
    }
}

/// Looks in `stretch` rows of the table at a time. The ordinary embedding has tested the ids.
fn rows_of<T: Float>(table: &QuantTensor, ids: &Tensor<i32>, stretch: usize) -> Result<Tensor<T>> {
    let look = |first: usize| {
        let rows = stretch.min(table.rows() - first);
        table.narrow(first, rows).quant_embedding(&ids.sub(first as i32)?.maximum(0)?.minimum(rows as i32 - 1)?)
    };
    let mut later = (stretch..table.rows()).step_by(stretch);
    later.try_fold(look(0)?, |earlier, first| ids.unsqueeze(1)?.ge(first as i32)?.where_cond(look(first)?, earlier))
}

impl<T: Float> PerLayerBlock<T> {
    pub fn read(reader: &mut Reader) -> Result<Self> {
        Ok(Self {
            gate: reader.projection(None, &[Linear::PerLayerGate], false)?,
            output: reader.projection(None, &[Linear::PerLayerOutput], false)?,
            norm: reader.norm("post_per_layer_input_norm", reader.config.width)?,
        })
    }

    /// The residual stream `x` after the block.
    pub fn forward(&self, x: &Tensor<T>, input: &Tensor<T>, pass: Pass<T>) -> Result<Tensor<T>> {
        let gated = self.gate.single(x, None, pass)?.gelu_tanh()?.mul(input)?.contiguous()?;
        x.add(self.norm.forward(&self.output.single(&gated, None, pass)?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, QuantFormat};

    #[test]
    fn a_table_is_read_in_stretches() -> Result<()> {
        let device = Device::new()?;
        let table =
            Tensor::from_slice(&device, &[10f32, 11.0, 12.0, 13.0, 14.0], [5, 1])?.quantize(QuantFormat::F32)?;
        let ids = Tensor::from_slice(&device, &[4, 0, 2, 1, 3], [5])?;
        assert_eq!(rows_of::<f32>(&table, &ids, 2)?.to_vec()?, [14.0, 10.0, 12.0, 11.0, 13.0]);
        Ok(())
    }
}
