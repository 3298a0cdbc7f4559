//! Cross-entropy from logits, alone or fused with the output layer. No probabilities are stored.

use crate::ops::setters;
use crate::ops::tensor::matmul::Product;
use crate::ops::tensor::rows::RowPlan;
use crate::tensor::{Dims, Saved};
use crate::{Error, Float, Index, Result, Tensor, kernels};

/// How a loss combines its elements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The mean of those that are not ignored.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// One loss for each target.
    None,
}

/// Settings for [`Tensor::cross_entropy_with`].
#[derive(Debug, Clone, Copy)]
pub struct CrossEntropyOptions {
    reduction: Reduction,
    ignore_index: i32,
}

impl Default for CrossEntropyOptions {
    fn default() -> Self {
        Self { reduction: Reduction::Mean, ignore_index: -100 }
    }
}

impl CrossEntropyOptions {
    setters! {
        /// The default is [`Reduction::Mean`].
        reduction: Reduction;
        /// Targets of this value add nothing to the loss or its gradient. The default is -100.
        ignore_index: i32;
    }
}

impl<T: Float> Tensor<T> {
    /// The mean of −log softmax at each target's class, in `f32`.
    ///
    /// As in PyTorch, the logits are [classes], [batch, classes] or [batch, classes, ...], and `targets` has that
    /// shape without the classes.
    ///
    /// # Errors
    /// [`Error::Shape`] if it has not. A target out of range gives [`Error::Index`] at the next read.
    pub fn cross_entropy<I: Index>(&self, targets: &Tensor<I>) -> Result<Tensor<f32>> {
        self.cross_entropy_with(targets, CrossEntropyOptions::default())
    }

    /// As [`cross_entropy`](Self::cross_entropy), with settings.
    pub fn cross_entropy_with<I: Index>(
        &self,
        targets: &Tensor<I>,
        options: CrossEntropyOptions,
    ) -> Result<Tensor<f32>> {
        const OP: &str = "cross_entropy";
        let mut order: Dims = (0..self.rank()).collect();
        if self.rank() > 2 {
            order[1..].rotate_left(1);
        }
        let input = self.permuted(&order);
        let (_, classes) = input.rows_and_width(OP)?;
        let (targets, logits) = (Targets::new(OP, &input, targets, classes, options)?, input.dense(OP)?);
        let (loss, scores) = targets.score(&logits)?;
        let logits = logits.save();
        Ok(loss.with_gradient(OP, [Some(&input)], move |dy, _| {
            let (logits, op) = (logits.get(OP)?, "cross_entropy backward");
            let gradient = logits.uninit_like(op)?;
            scores.backward(op, &dy, logits, &gradient).map(|()| [Some(gradient)])
        }))
    }

    /// The cross-entropy of `self.linear(weight, bias)`, whose classes are the last axis.
    ///
    /// The gradient overwrites the logits, which halves the largest memory of a language model's step.
    /// Any number of classes runs as fast as a round one.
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
        options: CrossEntropyOptions,
    ) -> Result<Tensor<f32>> {
        const OP: &str = "linear_cross_entropy";
        let bias = bias.into();
        let (rows, inputs, classes) = self.linear_sizes(OP, weight, bias)?;
        let targets = Targets::new(OP, self, targets, classes, options)?;
        let x = self.reshaped(OP, [rows, inputs])?;
        // Unused classes align every row of the logits, which are far larger than a copy of the weight.
        let padded = |t: &Self| if classes % 8 == 0 { t.dense(OP) } else { t.detach().zero_padded(OP, 0, 8) };
        let (full_weight, full_bias) = (padded(weight)?, bias.map(padded).transpose()?);
        let logits = Product { bias: full_bias.as_ref(), ..Product::new(OP, &x, &full_weight.flipped()) }.run()?.y;
        let (loss, scores) = targets.score(&logits)?;

        let saved = (x.save(), full_weight.save());
        Ok(loss.with_gradient(OP, [Some(&x), Some(weight), bias], move |dy, needs| {
            let op = "linear_cross_entropy backward";
            scores.backward(op, &dy, &logits, &logits)?;
            let [dx, dweight, dbias] = logits.linear_gradients(op, saved.0.get(OP)?, saved.1.get(OP)?, needs)?;
            let unpadded = |full: Self| full.sliced(op, 0, 0, classes, 1);
            Ok([dx, dweight.map(unpadded), dbias.map(unpadded)])
        }))
    }
}

struct Targets {
    op: &'static str,
    words: Saved<u32>,
    signed: bool,
    classes: usize,
    options: CrossEntropyOptions,
}

/// What the gradient needs besides the logits.
struct Scores {
    targets: Targets,
    /// Each row's greatest logit, and the log of its sum of exponentials after that is taken off.
    norms: Tensor<f32>,
    /// The number of targets that count, for a mean.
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
        targets.expect_shape(op, "targets", &rows.shape()[..rows.rank() - 1])?;
        targets.expect_device(op, "targets", rows.device())?;
        if classes == 0 {
            return Err(Error::argument(op, "classes", "at least 1", classes));
        }
        let (words, signed) = targets.index_words(op)?;
        Ok(Self { op, words: words.save(), signed, classes, options })
    }

    /// The rows of `logits` are contiguous, and may have padding after their classes.
    fn score<T: Float>(self, logits: &Tensor<T>) -> Result<(Tensor<f32>, Scores)> {
        let Self { op, signed, classes, options: CrossEntropyOptions { reduction, ignore_index }, .. } = self;
        let (targets, (rows, width)) = (self.words.get(op)?, logits.rows_and_width(op)?);
        let (losses, norms) =
            (&Tensor::uninit(op, logits.device(), [2, rows])?, Tensor::uninit(op, logits.device(), [rows, 2])?);
        let RowPlan { workgroup, lanes, .. } = RowPlan::new(logits.device(), width);
        kernels::CrossEntropy {
            logits,
            targets,
            losses,
            norms: &norms,
            rows,
            width,
            classes,
            ignore_index,
            signed,
            workgroup,
            lanes,
        }
        .launch_as(op)?;

        let part = |both: &Tensor<f32>, row, shape: &[usize]| both.sliced(op, 0, row, 1, 1).reshaped(op, shape);
        let (loss, counted) = match reduction {
            Reduction::None => (part(losses, 0, targets.shape())?, None),
            Reduction::Sum => (part(losses, 0, &[rows])?.sum_to(op, &[])?, None),
            Reduction::Mean => {
                let sums = losses.sum_to(op, &[2, 1])?;
                let counted = part(&sums, 1, &[])?;
                (part(&sums, 0, &[])?.div(&counted)?, Some(counted))
            }
        };
        Ok((loss, Scores { targets: self, norms, counted }))
    }
}

impl Scores {
    /// `gradient` may be `logits` itself.
    fn backward<T: Float>(
        &self,
        op: &'static str,
        dy: &Tensor<f32>,
        logits: &Tensor<T>,
        gradient: &Tensor<T>,
    ) -> Result<()> {
        let (Targets { words, classes, options, .. }, (rows, width)) = (&self.targets, logits.rows_and_width(op)?);
        kernels::CrossEntropyBackward {
            logits,
            targets: words.get(self.targets.op)?,
            norms: &self.norms,
            dy: &dy.dense(op)?,
            counted: self.counted.as_ref(),
            gradient,
            rows,
            width,
            classes: *classes,
            ignore_index: options.ignore_index,
            dy_stride: usize::from(options.reduction == Reduction::None),
        }
        .launch_as(op)
    }
}
