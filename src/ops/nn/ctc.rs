//! Connectionist temporal classification: the forward recursion in log space, with a few tracked ops for each frame.

use crate::ops::setters;
use crate::ops::tensor::places::Places;
use crate::{Element, Error, Float, Index, Padding, Reduction, Result, Tensor};

const OP: &str = "ctc_loss";
/// The logarithm of no chance. It is finite, so that no gradient is NaN, and so is its sum over any number of frames.
const NEVER: f64 = -1e25;

/// Settings for [`Tensor::ctc_loss`], with PyTorch's defaults.
#[derive(Debug, Clone, Copy, Default)]
pub struct CtcOptions {
    blank: usize,
    reduction: Reduction,
    zero_infinity: bool,
}

impl CtcOptions {
    setters! {
        /// The class that stands for no label.
        blank: usize;
        /// The default, [`Reduction::Mean`], first divides each loss by its target's length.
        reduction: Reduction;
        /// Whether a target that no alignment gives costs 0 rather than ∞. It has no gradient either way.
        zero_infinity: bool;
    }
}

/// `gather` in this op's name.
fn picked<T: Element>(x: &Tensor<T>, axis: usize, index: &Tensor<i32>) -> Result<Tensor<T>> {
    x.gathered(OP, "ctc_loss backward", Places::along(OP, x.shape(), axis, index)?, index.shape())
}

impl<T: Float> Tensor<T> {
    /// The CTC loss of these [frames, batch, classes] log-probabilities, for padded `targets` of [batch, labels]. The two
    /// vectors have each sequence's frames and labels.
    ///
    /// The gradient is the true one. PyTorch's differs by a term that a `log_softmax` before the loss cancels.
    ///
    /// # Errors
    /// A label or a length out of range gives [`Error::Index`] when the result is read.
    pub fn ctc_loss(
        &self,
        targets: &Tensor<impl Index>,
        input_lengths: &Tensor<impl Index>,
        target_lengths: &Tensor<impl Index>,
        options: CtcOptions,
    ) -> Result<Tensor<f32>> {
        let [targets, input_lengths, target_lengths] =
            &[targets.index_words(OP)?, input_lengths.index_words(OP)?, target_lengths.index_words(OP)?]
                .map(|(words, _)| words.reinterpret::<i32>());
        let CtcOptions { blank, reduction, zero_infinity } = options;
        let &[frames, batch, classes] = self.shape() else {
            return Err(Error::shape(OP, "input", "3 axes", self.shape()));
        };
        let labels = targets.shape().last().copied().unwrap_or(0);
        let lengths = [("input_lengths", input_lengths, &[batch][..]), ("target_lengths", target_lengths, &[batch])];
        for (name, tensor, shape) in [("targets", targets, &[batch, labels][..])].into_iter().chain(lengths) {
            tensor.expect_shape(OP, name, shape)?;
            tensor.expect_device(OP, name, self.device())?;
        }
        if blank >= classes {
            return Err(Error::argument(OP, "blank", format_args!("below {classes}"), blank));
        }

        // The states are the labels, with a blank around each. Only between two different labels may one be skipped.
        let (device, states) = (self.device(), 2 * labels + 1);
        let used = Tensor::arange(device, 0, labels as f64, 1)?.lt(target_lengths.unsqueeze(1)?)?;
        let targets = used.where_cond::<i32>(targets, blank as f64)?;
        let path = Tensor::full(device, [batch, states], blank as i32)?.slice_assign(1, 1.., 2, &targets)?;
        let repeats = path.eq(path.pad([2, 0], Padding::Constant(blank as f64))?.narrow(1, 0, states)?)?;
        let emissions = picked(self, 2, &path.expand([frames, batch, states])?)?.cast::<f32>()?.clamp(NEVER, None)?;
        // Frames past a sequence's end may hold NaN, which a gradient of 0 would not stop.
        let padding = Tensor::arange(device, 0, frames as f64, 1)?.unsqueeze(1)?.ge(input_lengths)?;
        let emissions = emissions.masked_fill(&padding.unsqueeze(2)?, 0)?;

        // Before the first frame, all the probability lies on the first blank. Two states of none pad the start.
        let never = Padding::Constant(NEVER);
        let mut alphas = vec![Tensor::<f32>::zeros(device, [batch, 1])?.pad([2, states as isize - 1], never)?];
        for emission in emissions.unbind(0)? {
            let from = |back: usize| alphas[alphas.len() - 1].narrow(1, 2 - back, states);
            let arriving = from(0)?.logaddexp(from(1)?)?.logaddexp(from(2)?.masked_fill(&repeats, NEVER)?)?;
            alphas.push(arriving.add(emission)?.pad([2, 0], never)?);
        }
        let at_end = input_lengths.reshaped(OP, [1, batch, 1])?.expand([1, batch, states + 2])?;
        let last = picked(&Tensor::stack(&alphas, 0)?, 0, &at_end)?.squeeze(0)?;
        let ending = |state: usize| picked(&last.sliced(OP, 1, state, labels + 1, 2), 1, &target_lengths.unsqueeze(1)?);
        let losses = ending(1)?.logaddexp(ending(2)?)?.neg()?.squeeze(1)?;
        let losses = losses.masked_fill(&losses.gt(-NEVER / 2.0)?, if zero_infinity { 0.0 } else { f64::INFINITY })?;
        match reduction {
            Reduction::None => Ok(losses),
            Reduction::Sum => losses.sum(..),
            Reduction::BatchMean => losses.sum(..)?.div(batch as f64),
            Reduction::Mean => losses.div(target_lengths.maximum(1)?.cast::<f32>()?)?.mean(..),
        }
    }
}
