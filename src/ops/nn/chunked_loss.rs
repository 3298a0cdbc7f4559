//! `linear_cross_entropy` for logits past the size of a tensor: chunks of rows, each recomputed for its gradient.

use super::loss::batch_size;
use crate::{CrossEntropyOptions, Float, Index, Reduction, Result, Tensor, recompute};

const OP: &str = "linear_cross_entropy";

impl<T: Float> Tensor<T> {
    /// The rows of a chunk, if this matrix has too many for one tensor of logits.
    pub(super) fn logit_chunk(&self, classes: usize) -> Option<usize> {
        let bytes = usize::try_from(self.device().info().limits.tensor_bytes).unwrap_or(usize::MAX);
        let most = self.device().kernel_elements().min(bytes / size_of::<T>()) / classes.next_multiple_of(8);
        // Half the limit leaves room for the allocator's rounding, and still gives large products.
        (most > 0 && self.shape()[0] > most).then_some(most.div_ceil(2))
    }

    /// For [rows, inputs], and arguments that have been checked.
    pub(super) fn chunked_cross_entropy<I: Index>(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        targets: &Tensor<I>,
        options: CrossEntropyOptions,
        chunk: usize,
    ) -> Result<Tensor<f32>> {
        let CrossEntropyOptions { reduction, ignore_index, label_smoothing, weight: class_weights, mask } = options;
        let rows = self.shape()[0];
        let ids = targets.reshaped(OP, [rows])?;
        let mask = mask.map(|mask| mask.spread_over(OP, "mask", targets)?.reshaped(OP, [rows])).transpose()?;
        let part = |(at, x): (usize, Self)| {
            let (start, len) = (at * chunk, x.shape()[0]);
            let (ids, mask) =
                (ids.sliced(OP, 0, start, len, 1), mask.as_ref().map(|mask| mask.sliced(OP, 0, start, len, 1)));
            let (weight, bias, class_weights) = (weight.clone(), bias.cloned(), class_weights.cloned());
            recompute(move || {
                let (reduction, mask) = (Reduction::None, mask.as_ref());
                let each = CrossEntropyOptions {
                    reduction,
                    ignore_index,
                    label_smoothing,
                    weight: class_weights.as_ref(),
                    mask,
                };
                x.linear_cross_entropy_with(&weight, bias.as_ref(), &ids, each)
            })
        };
        let sizes: Vec<_> = (0..rows).step_by(chunk).map(|start| chunk.min(rows - start)).collect();
        let losses: Vec<_> = self.split(sizes, 0)?.into_iter().enumerate().map(part).collect::<Result<_>>()?;
        let losses = Tensor::concat(&losses, 0)?;
        match reduction {
            Reduction::None => losses.reshaped(OP, targets.shape()),
            Reduction::Sum => losses.sum(..),
            Reduction::BatchMean => losses.sum(..)?.div(batch_size(targets.shape())),
            Reduction::Mean => {
                let ids = ids.cast::<i32>()?;
                let counts = mask.iter().try_fold(ids.ne(ignore_index)?, |counts, mask| counts.logical_and(mask))?;
                // The losses report a target out of range.
                let known = || ids.clamp(0.0, (weight.shape()[0] - 1) as f64);
                let shares = match class_weights {
                    Some(weights) => counts.where_cond::<f32>(weights.index_select(0, &known()?)?, 0)?,
                    None => counts.cast()?,
                };
                losses.sum(..)?.div(shares.sum(..)?)
            }
        }
    }
}
