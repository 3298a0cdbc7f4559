//! Cross-entropy from logits, alone or fused with the output layer. No probabilities are stored.

use super::loss::batch_size;
use crate::ops::setters;
use crate::ops::tensor::matmul::Gemm;
use crate::ops::tensor::rows::RowPlan;
use crate::tensor::{Dims, Saved};
use crate::{Error, Float, Index, Reduction, Result, Tensor, kernels};

/// Settings for [`Tensor::cross_entropy_with`] and [`Tensor::nll_loss`]. A [`Reduction`] converts to them.
#[derive(Debug, Clone, Copy)]
pub struct CrossEntropyOptions<'a> {
    pub(super) reduction: Reduction,
    pub(super) ignore_index: i32,
    pub(super) label_smoothing: f32,
    pub(super) weight: Option<&'a Tensor<f32>>,
    pub(super) mask: Option<&'a Tensor<bool>>,
}

impl From<Reduction> for CrossEntropyOptions<'_> {
    fn from(reduction: Reduction) -> Self {
        Self::default().reduction(reduction)
    }
}

impl Default for CrossEntropyOptions<'_> {
    fn default() -> Self {
        Self { reduction: Reduction::Mean, ignore_index: -100, label_smoothing: 0.0, weight: None, mask: None }
    }
}

impl<'a> CrossEntropyOptions<'a> {
    setters! {
        /// The default is [`Reduction::Mean`].
        reduction: Reduction;
        /// Targets of this value add nothing to the loss or its gradient. The default is -100.
        ignore_index: i32;
        /// The share of each target, from 0 to 1, that is spread evenly over all classes. The default is 0.
        label_smoothing: f32;
        /// A factor for each class. A mean divides by the sum of the targets' factors.
        weight: &'a Tensor<f32> => Some;
        /// Targets are ignored where this, broadcast to their shape, is false.
        mask: &'a Tensor<bool> => Some;
    }
}

impl<T: Float> Tensor<T> {
    /// The mean of −log softmax at each target's class, in `f32`.
    ///
    /// As in PyTorch, the logits are \[classes\], [batch, classes] or [batch, classes, ...], and `targets` has that
    /// shape without the classes.
    ///
    /// # Errors
    /// [`Error::Shape`] if it has not. A target out of range gives [`Error::Index`] when the result is read.
    pub fn cross_entropy<I: Index>(&self, targets: &Tensor<I>) -> Result<Tensor<f32>> {
        self.cross_entropy_with(targets, CrossEntropyOptions::default())
    }

    /// As [`cross_entropy`](Self::cross_entropy), with settings.
    pub fn cross_entropy_with<'a, I: Index>(
        &self,
        targets: &Tensor<I>,
        options: impl Into<CrossEntropyOptions<'a>>,
    ) -> Result<Tensor<f32>> {
        self.class_loss("cross_entropy", "cross_entropy backward", false, targets, options.into())
    }

    /// As [`cross_entropy_with`](Self::cross_entropy_with), for log-probabilities in place of logits.
    pub fn nll_loss<'a, I: Index>(
        &self,
        targets: &Tensor<I>,
        options: impl Into<CrossEntropyOptions<'a>>,
    ) -> Result<Tensor<f32>> {
        self.class_loss("nll_loss", "nll_loss backward", true, targets, options.into())
    }

    /// How many of `targets` are the class with the first greatest score, as a tensor without axes. The shapes are
    /// those of [`cross_entropy`](Self::cross_entropy). With a `mask`, broadcast, only the targets that it keeps count.
    pub fn accuracy<'a, I: Index>(
        &self,
        targets: &Tensor<I>,
        mask: impl Into<Option<&'a Tensor<bool>>>,
    ) -> Result<Tensor<i32>> {
        const OP: &str = "accuracy";
        let scores = self.detach().classes_last();
        check_targets(OP, &scores, targets, scores.rows_and_width(OP)?.1)?;
        let mask = mask.into().map(|mask| mask.spread_over(OP, "mask", targets)).transpose()?;
        let right = scores.argmax(-1)?.eq(targets.index_words(OP)?.0.reinterpret::<i32>())?;
        mask.map_or(Ok(right.clone()), |mask| right.logical_and(&mask))?.cast::<i32>()?.sum(..)
    }

    fn classes_last(&self) -> Self {
        let mut order: Dims = (0..self.rank()).collect();
        if self.rank() > 2 {
            order[1..].rotate_left(1);
        }
        self.permuted(&order)
    }

    fn class_loss<I: Index>(
        &self,
        op: &'static str,
        backward: &'static str,
        logs: bool,
        targets: &Tensor<I>,
        options: CrossEntropyOptions,
    ) -> Result<Tensor<f32>> {
        let input = self.classes_last();
        let (_, classes) = input.rows_and_width(op)?;
        let targets = Targets { logs, ..Targets::new(op, &input, targets, classes, options)? };
        let logits = input.untracked_contiguous(op)?;
        let (loss, scores) = targets.score(&logits)?;
        let logits = logits.save();
        Ok(loss.with_higher_gradient(op, [Some(&input)], move |dy, _, tape| {
            let logits = logits.get(op)?;
            if tape.records() {
                return Ok([Some(scores.tracked_backward(backward, &dy, &tape.input(0, logits))?)]);
            }
            let gradient = logits.uninit_like(backward)?;
            scores.backward(backward, &dy, logits, &gradient, logs).map(|()| [Some(gradient)])
        }))
    }

    /// The cross-entropy of `self.linear(weight, bias)`, whose classes are the last axis.
    ///
    /// The gradient overwrites the logits, which halves the largest memory of a language model's step.
    /// Any number of classes runs as fast as a round one. Logits that no tensor could hold are made in chunks of rows,
    /// and again for the gradient.
    pub fn linear_cross_entropy<'a, I: Index>(
        &self,
        weight: &Self,
        bias: impl Into<Option<&'a Self>>,
        targets: &Tensor<I>,
    ) -> Result<Tensor<f32>> {
        self.linear_cross_entropy_with(weight, bias, targets, CrossEntropyOptions::default())
    }

    /// As [`linear_cross_entropy`](Self::linear_cross_entropy), with settings.
    pub fn linear_cross_entropy_with<'a, I: Index>(
        &self,
        weight: &Self,
        bias: impl Into<Option<&'a Self>>,
        targets: &Tensor<I>,
        options: impl Into<CrossEntropyOptions<'a>>,
    ) -> Result<Tensor<f32>> {
        const OP: &str = "linear_cross_entropy";
        let (bias, options) = (bias.into(), options.into());
        let (rows, inputs, classes) = self.linear_sizes(OP, weight, bias)?;
        let checked = Targets::new(OP, self, targets, classes, options)?;
        let x = self.reshaped(OP, [rows, inputs])?;
        if let Some(chunk) = x.logit_chunk(classes) {
            return x.chunked_cross_entropy(weight, bias, targets, options, chunk);
        }
        // Unused classes align every row of the logits, which are far larger than a copy of the weight.
        let padded = |t: &Self| {
            if classes % 8 == 0 { t.untracked_contiguous(OP) } else { t.detach().zero_padded(OP, 0, 8) }
        };
        let full_weight = padded(weight)?;
        let full_bias = bias.map(padded).transpose()?;
        let logits = Gemm { bias: full_bias.as_ref(), ..Gemm::new(OP, &x, &full_weight.flipped()) }.run()?.y;
        let (loss, scores) = checked.score(&logits)?;

        let saved = (x.save(), full_weight.save());
        let full_bias = full_bias.map(|bias| bias.save());
        Ok(loss.with_higher_gradient(OP, [Some(&x), Some(weight), bias], move |dy, needs, tape| {
            let op = "linear_cross_entropy backward";
            let (x, weight) = (saved.0.get(OP)?, saved.1.get(OP)?);
            let unpadded = |full: Self| full.sliced(op, 0, 0, classes, 1);
            if tape.records() {
                let bias = full_bias.as_ref().map(|bias| bias.get(OP)).transpose()?;
                let bias = bias.map(|bias| tape.input(2, &unpadded(bias.clone())));
                let (x, weight) = (tape.input(0, x), tape.input(1, &unpadded(weight.clone())));
                let dlogits = scores.tracked_backward(op, &dy, &x.linear(&weight, bias.as_ref())?)?;
                return dlogits.linear_gradients(op, &x, &weight, needs);
            }
            // A tape that is kept needs the logits again.
            let dlogits = if tape.run.keeps { logits.uninit_like(op)? } else { logits.clone() };
            scores.backward(op, &dy, &logits, &dlogits, false)?;
            let [dx, dweight, dbias] = dlogits.linear_gradients(op, x, weight, needs)?;
            Ok([dx, dweight.map(unpadded), dbias.map(unpadded)])
        }))
    }
}

struct Targets {
    op: &'static str,
    words: Saved<u32>,
    signed: bool,
    classes: usize,
    /// Whether the input holds log-probabilities.
    logs: bool,
    reduction: Reduction,
    ignore_index: i32,
    smoothing: f32,
    weights: Option<Saved<f32>>,
    mask: Option<Saved<bool>>,
}

fn check_targets<T: Float, I: Index>(
    op: &'static str,
    rows: &Tensor<T>,
    targets: &Tensor<I>,
    classes: usize,
) -> Result<()> {
    targets.expect_shape(op, "targets", &rows.shape()[..rows.rank() - 1])?;
    targets.expect_device(op, "targets", rows.device())?;
    if classes == 0 { Err(Error::argument(op, "classes", "at least 1", classes)) } else { Ok(()) }
}

/// What the gradient needs besides the logits.
struct Scores {
    targets: Targets,
    /// Each row's greatest logit, the log of its sum of exponentials after that is taken off, and the sum of the
    /// shares that its target gives the classes.
    norms: Tensor<f32>,
    /// The divisor of a mean.
    counted: Option<Tensor<f32>>,
}

impl Targets {
    fn new<T: Float, I: Index>(
        op: &'static str,
        rows: &Tensor<T>,
        targets: &Tensor<I>,
        classes: usize,
        options: CrossEntropyOptions,
    ) -> Result<Self> {
        let CrossEntropyOptions { reduction, ignore_index, label_smoothing: smoothing, weight, mask } = options;
        check_targets(op, rows, targets, classes)?;
        if !(0.0..=1.0).contains(&smoothing) {
            return Err(Error::argument(op, "label_smoothing", "from 0 to 1", smoothing));
        }
        if let Some(weight) = weight {
            weight.expect_shape(op, "weight", [classes])?;
            weight.expect_untracked(op)?;
        }
        let weights = weight.map(|weight| weight.untracked_contiguous(op)).transpose()?.map(|weights| weights.save());
        let mask = mask
            .map(|mask| mask.spread_over(op, "mask", targets)?.untracked_contiguous(op))
            .transpose()?
            .map(|mask| mask.save());
        let (words, signed) = targets.index_words(op)?;
        Ok(Self {
            op,
            words: words.save(),
            signed,
            classes,
            logs: false,
            reduction,
            ignore_index,
            smoothing,
            weights,
            mask,
        })
    }

    fn weights(&self) -> Result<Option<&Tensor<f32>>> {
        self.weights.as_ref().map(|weights| weights.get(self.op)).transpose()
    }

    fn mask(&self) -> Result<Option<&Tensor<bool>>> {
        self.mask.as_ref().map(|mask| mask.get(self.op)).transpose()
    }

    /// The rows of `logits` are contiguous, and may have padding after their classes.
    fn score<T: Float>(self, logits: &Tensor<T>) -> Result<(Tensor<f32>, Scores)> {
        let Self { op, signed, classes, logs, reduction, ignore_index, smoothing, .. } = self;
        let targets = self.words.get(op)?;
        let (rows, width) = logits.rows_and_width(op)?;
        let (losses, norms) =
            (&Tensor::uninit(op, logits.device(), [2, rows])?, Tensor::uninit(op, logits.device(), [rows, 3])?);
        let RowPlan { workgroup, lanes, .. } = RowPlan::new(logits.device(), width);
        kernels::CrossEntropy {
            logits,
            targets,
            weights: self.weights()?,
            mask: self.mask()?,
            losses,
            norms: &norms,
            rows,
            width,
            classes,
            ignore_index,
            smoothing,
            smooth: smoothing > 0.0,
            logs,
            signed,
            workgroup,
            lanes,
        }
        .launch_as(op)?;

        let part = |both: &Tensor<f32>, row, shape: &[usize]| both.sliced(op, 0, row, 1, 1).reshaped(op, shape);
        let (loss, counted) = match reduction {
            Reduction::None => (part(losses, 0, targets.shape())?, None),
            Reduction::Sum => (part(losses, 0, &[rows])?.untracked_sum_to(op, &[])?, None),
            Reduction::BatchMean => {
                let batch = Tensor::filled(op, logits.device(), &[], batch_size(targets.shape()))?;
                (part(losses, 0, &[rows])?.untracked_sum_to(op, &[])?.div(&batch)?, Some(batch))
            }
            Reduction::Mean => {
                let sums = losses.untracked_sum_to(op, &[2, 1])?;
                let counted = part(&sums, 1, &[])?;
                (part(&sums, 0, &[])?.div(&counted)?, Some(counted))
            }
        };
        Ok((loss, Scores { targets: self, norms, counted }))
    }
}

impl Scores {
    /// The gradient in tracked ops. That of `nll_loss` is constant: each class's share of the target, negated.
    fn tracked_backward<T: Float>(&self, op: &'static str, dy: &Tensor<f32>, logits: &Tensor<T>) -> Result<Tensor<T>> {
        let x = logits.cast::<f32>()?;
        let mut slopes = x.uninit_like(op)?;
        let ones = Tensor::filled(op, dy.device(), dy.shape(), 1.0)?;
        self.backward(op, &ones, &x.untracked_contiguous(op)?, &slopes, true)?;
        if !self.targets.logs {
            let shares = slopes.sum_keepdim(-1)?;
            // An ignored row may hold anything.
            slopes = slopes.sub(shares.eq(0)?.where_cond(0, &x)?.softmax(-1)?.mul(shares)?)?;
        }
        let rows = if dy.rank() == 0 { &[] } else { &x.shape()[..x.rank() - 1] };
        slopes.mul(dy.reshaped(op, [rows, &[1]].concat())?)?.cast()
    }

    /// `gradient` may be `logits` itself. With `logs`, those are log-probabilities.
    fn backward<T: Float>(
        &self,
        op: &'static str,
        dy: &Tensor<f32>,
        logits: &Tensor<T>,
        gradient: &Tensor<T>,
        logs: bool,
    ) -> Result<()> {
        let Targets { ref words, classes, reduction, ignore_index, smoothing, .. } = self.targets;
        let (rows, width) = logits.rows_and_width(op)?;
        kernels::CrossEntropyBackward {
            logits,
            targets: words.get(self.targets.op)?,
            weights: self.targets.weights()?,
            mask: self.targets.mask()?,
            norms: &self.norms,
            dy: &dy.untracked_contiguous(op)?,
            counted: self.counted.as_ref(),
            gradient,
            rows,
            width,
            classes,
            ignore_index,
            smoothing,
            smooth: smoothing > 0.0,
            logs,
            dy_stride: usize::from(reduction == Reduction::None),
        }
        .launch_as(op)
    }
}
