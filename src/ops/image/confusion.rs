//! Counts of predicted against true labels, and the scores that follow from them.
//!
//! Reference: scikit-learn.

use crate::ops::per_item::Items;
use crate::{Device, Error, Index, Result, Tensor, kernels};

/// Counts on the device, with a row for each true class and a column for each predicted one.
///
/// [`confusion_matrix`] and [`binary_mask_counts`] add to it, in a captured graph too. The counts have 64 bits, and
/// clones share them.
#[derive(Debug, Clone)]
pub struct ConfusionMatrix {
    /// [classes, classes, 2], the low word first.
    counts: Tensor<u32>,
}

impl ConfusionMatrix {
    /// Counts of 0 for `classes` classes.
    pub fn new(device: &Device, classes: usize) -> Result<Self> {
        const OP: &str = "ConfusionMatrix::new";
        if classes == 0 {
            return Err(Error::argument(OP, "classes", "at least 1", classes));
        }
        Ok(Self { counts: Tensor::filled(OP, device, &[classes, classes, 2], 0)? })
    }

    /// The number of rows, and of columns.
    pub fn classes(&self) -> usize {
        self.counts.shape()[0]
    }

    /// Sets every count to 0.
    pub fn clear(&self) -> Result<()> {
        const OP: &str = "ConfusionMatrix::clear";
        self.counts.assign(OP, &Tensor::filled(OP, self.counts.device(), self.counts.shape(), 0u32)?)
    }

    /// The counts, row by row. It waits for the device.
    pub fn to_vec(&self) -> Result<Vec<u64>> {
        let words = self.counts.read("ConfusionMatrix::to_vec")?;
        Ok(words.chunks(2).map(|pair| u64::from(pair[0]) | u64::from(pair[1]) << 32).collect())
    }

    fn items(&self, op: &'static str) -> Items<'_> {
        Items { op, device: self.counts.device(), count: 1 }
    }

    fn add(&self, op: &'static str, predictions: &Tensor<u32>, targets: &Tensor<u32>) -> Result<()> {
        let counts = &self.counts;
        let count = targets.numel();
        let classes = self.classes();
        kernels::ImageConfusion { predictions, targets, counts, count, classes }.launch_as(op)
    }
}

/// Adds to `matrix` the pairs of labels of two tensors of one shape, but for those whose target is `ignore`.
///
/// # Errors
/// A pair with a label out of range gives [`Error::Index`] when the result is read.
pub fn confusion_matrix<P: Index, T: Index>(
    matrix: &ConfusionMatrix,
    predictions: &Tensor<P>,
    targets: &Tensor<T>,
    ignore: Option<T>,
) -> Result<()> {
    let items = matrix.items("confusion_matrix");
    let classes = matrix.classes();
    targets.expect_shape(items.op, "targets", predictions.shape())?;
    let (predictions, targets) = (items.operand("predictions", predictions)?, items.operand("targets", targets)?);
    let predictions = checked_labels("confusion_matrix `predictions`", &predictions, classes, None)?;
    matrix.add(items.op, &predictions, &checked_labels("confusion_matrix `targets`", &targets, classes, ignore)?)
}

/// Adds two masks of one shape to a `matrix` of two classes, whose counts are then the true negatives, the false
/// positives, the false negatives and the true positives.
pub fn binary_mask_counts(matrix: &ConfusionMatrix, predictions: &Tensor<bool>, targets: &Tensor<bool>) -> Result<()> {
    let items = matrix.items("binary_mask_counts");
    items.expect(matrix.classes() == 2, "matrix", "of 2 classes", matrix.classes())?;
    targets.expect_shape(items.op, "targets", predictions.shape())?;
    let (predictions, targets) = (items.operand("predictions", predictions)?, items.operand("targets", targets)?);
    matrix.add(items.op, &predictions.untracked_copy(items.op)?, &targets.untracked_copy(items.op)?)
}

/// What [`segmentation_metrics`] gives. A ratio without a denominator is 0.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SegmentationMetrics {
    /// Each class's intersection over union, or Jaccard score.
    pub iou: Tensor<f32>,
    /// Each class's Dice coefficient, or F1 score.
    pub dice: Tensor<f32>,
    /// The share of each class's predictions that are right.
    pub precision: Tensor<f32>,
    /// The share of each class's targets that are found.
    pub recall: Tensor<f32>,
    /// The share of all labels that are right, without axes.
    pub accuracy: Tensor<f32>,
    /// The mean of `iou` over the classes that occur as a target or as a prediction, without axes.
    pub mean_iou: Tensor<f32>,
    /// The same of `dice`.
    pub mean_dice: Tensor<f32>,
}

/// IoU, Dice, precision, recall and accuracy from the counts so far. It does not wait.
pub fn segmentation_metrics(matrix: &ConfusionMatrix) -> Result<SegmentationMetrics> {
    const OP: &str = "segmentation_metrics";
    let counts = &matrix.counts;
    let classes = matrix.classes();
    let scores = &Tensor::uninit(OP, counts.device(), [7, classes])?;
    kernels::ImageClassScores { counts, scores, classes }.launch_as(OP)?;
    let (sums, row) = (scores.sum(1)?, |of: &Tensor<f32>, at| of.sliced(OP, 0, at, 1, 1).squeeze(0));
    let ratio = |above, below| row(&sums, above)?.div(row(&sums, below)?.maximum(1)?);
    Ok(SegmentationMetrics {
        iou: row(scores, 0)?,
        dice: row(scores, 1)?,
        precision: row(scores, 5)?,
        recall: row(scores, 6)?,
        accuracy: ratio(2, 4)?,
        mean_iou: ratio(0, 3)?,
        mean_dice: ratio(1, 3)?,
    })
}

/// Labels as words, with all ones for those ignored or out of range. `op` names the argument too, for [`Error::Index`].
pub(super) fn checked_labels<I: Index>(
    op: &'static str,
    labels: &Tensor<I>,
    classes: usize,
    ignore: Option<I>,
) -> Result<Tensor<u32>> {
    let (x, signed) = labels.index_words(op)?;
    let y = labels.uninit_like(op)?;
    let ignores = ignore.is_some().into();
    // A signed label saturates, as the words do.
    let word = |label: f64| if signed { label as i32 as u32 } else { label as u32 };
    let ignored = ignore.map_or(0, |label| word(label.to_double())) as usize;
    kernels::ImageLabels { x: &x, y: &y, count: y.numel(), classes, is_signed: signed.into(), ignores, ignored }
        .launch_as(op)?;
    Ok(y)
}
