//! How well a detector's boxes match the true ones, as COCO measures it, without crowds and area ranges.
//!
//! Reference: pycocotools.

use super::confusion::checked_labels;
use crate::ops::per_item::Items;
use crate::ops::setters;
use crate::{Error, Result, Tensor, kernels};

const OP: &str = "detection_curves";
/// The recalls at which a curve is sampled.
const POINTS: usize = 101;
/// The most boxes of an image, and true boxes of all images. The kernels' flags and products have room for these.
const MAX_BOXES: usize = 4096;
const MAX_TRUTHS: usize = 1 << 25;

/// The boxes of a set of images and their classes.
#[derive(Debug, Clone, Copy)]
pub struct LabeledBoxes<'a> {
    boxes: &'a Tensor<f32>,
    labels: &'a Tensor<i32>,
}

impl<'a> LabeledBoxes<'a> {
    /// `boxes` is [images, count, 4], as [left, top, right, bottom], and `labels` is [images, count]. A label of −1
    /// pads an image that has fewer. `count` is at most 4096.
    pub fn new(boxes: &'a Tensor<f32>, labels: &'a Tensor<i32>) -> Self {
        Self { boxes, labels }
    }

    /// The contiguous boxes, the labels as words, and their count. `checking` is the op's name while it tests those.
    fn read(self, items: Items, name: &'static str, checking: &'static str, classes: usize) -> Result<Read> {
        let images = items.count;
        let count = match *self.boxes.shape() {
            [own, count, 4] if own == images => count,
            _ => return Err(Error::shape(OP, name, format_args!("boxes of [{images}, count, 4]"), self.boxes.shape())),
        };
        if self.labels.shape() != [images, count] {
            return Err(Error::shape(OP, name, format_args!("labels of [{images}, {count}]"), self.labels.shape()));
        }
        Error::within(OP, count, MAX_BOXES, "boxes in an image")?;
        let labels = checked_labels(checking, &items.operand(name, self.labels)?, classes, Some(-1))?;
        Ok((items.operand(name, &self.boxes.detach())?, labels, count))
    }
}

type Read = (Tensor<f32>, Tensor<u32>, usize);

/// The settings of [`detection_curves`]. The defaults are COCO's.
#[derive(Debug, Clone)]
pub struct DetectionOptions {
    thresholds: Vec<f32>,
    max_detections: usize,
}

impl Default for DetectionOptions {
    fn default() -> Self {
        Self { thresholds: (10..20u8).map(|step| f32::from(step) / 20.0).collect(), max_detections: 100 }
    }
}

impl DetectionOptions {
    setters! {
        /// The IoUs from which a detection matches, each above 0 and at most 1. They start as 0.5, 0.55, … 0.95.
        thresholds: &[f32] => Vec::from;
        /// How many of an image's best detections of each class count. It starts as 100.
        max_detections: usize;
    }
}

/// What [`detection_curves`] gives. A class without a true box has −1 throughout.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DetectionCurves {
    /// [thresholds, classes, 101]: the best precision at or past each recall of 0, 0.01, … 1.
    pub precision: Tensor<f32>,
    /// [thresholds, classes]: the recall of all the detections.
    pub recall: Tensor<f32>,
}

/// Matches `detections`, best of their [images, count] `scores` first, with the `truths` of their image and class,
/// and gives each class's precision against its recall.
///
/// It takes a whole data set at once, so [`concat`](Tensor::concat) the batches. It does not wait.
///
/// # Errors
/// A box with a label out of range gives [`Error::Index`] when the result is read.
pub fn detection_curves(
    detections: LabeledBoxes,
    scores: &Tensor<f32>,
    truths: LabeledBoxes,
    classes: usize,
    options: &DetectionOptions,
) -> Result<DetectionCurves> {
    let device = detections.boxes.device();
    let batch = detections.boxes.shape().first().copied().unwrap_or(0);
    let items = Items { op: OP, device, count: batch };
    let DetectionOptions { thresholds, max_detections } = options;
    let valid = !thresholds.is_empty() && thresholds.iter().all(|&threshold| threshold > 0.0 && threshold <= 1.0);
    items.expect(valid, "thresholds", "one or more values above 0 and at most 1", thresholds)?;
    items.expect(classes > 0, "classes", "at least 1", classes)?;
    items.expect(*max_detections > 0, "max_detections", "at least 1", max_detections)?;
    Error::within(OP, truths.labels.numel(), MAX_TRUTHS, "true boxes")?;
    let levels = thresholds.len();
    let precision = Tensor::uninit(OP, device, [levels, classes, POINTS])?;
    let (boxes, labels, count) = &detections.read(items, "detections", "detection_curves `detections`", classes)?;
    let (true_boxes, true_labels, truths) = &truths.read(items, "truths", "detection_curves `truths`", classes)?;
    let count = *count;
    let truths = *truths;
    let most = MAX_BOXES.min(*max_detections);
    scores.expect_shape(OP, "scores", [batch, count])?;

    let (scores, order) = &items.operand("scores", &scores.detach())?.first_in_order(OP, 1, true, count)?;
    let kinds = &Tensor::uninit(OP, device, [batch * count])?;
    kernels::ImageRankDetections { labels, order, kinds, batch, count, classes, most }.launch_as(OP)?;
    let thresholds = &Tensor::from_slice(device, thresholds, [levels])?;
    let totals = &Tensor::filled(OP, device, &[classes], 0)?;
    let hits = &Tensor::uninit(OP, device, [levels, batch, count])?;
    kernels::ImageMatchDetections {
        boxes,
        order,
        kinds,
        true_boxes,
        true_labels,
        thresholds,
        totals,
        hits,
        batch,
        count,
        truths,
        classes,
        levels,
    }
    .launch_as(OP)?;

    // Both sorts are stable, so equal scores stay in the order of their images.
    let count = batch * count;
    let by_score = &scores.reshaped(OP, [count])?.first_in_order(OP, 0, true, count)?.1;
    let (kinds, by_class) = &kinds.index_select(0, by_score)?.first_in_order(OP, 0, false, count)?;
    let precisions = &precision;
    let recalls = &Tensor::uninit(OP, device, [levels, classes])?;
    let strict = strict_points();
    kernels::ImageDetectionCurves {
        kinds,
        by_class,
        by_score,
        hits,
        totals,
        precisions,
        recalls,
        count,
        classes,
        levels,
        strict,
    }
    .launch_as(OP)?;
    Ok(DetectionCurves { precision, recall: recalls.clone() })
}

/// The mean of each precision curve, as [thresholds, classes]. A class without a true box has −1.
pub fn average_precision(curves: &DetectionCurves) -> Result<Tensor<f32>> {
    curves.precision.mean(-1)
}

/// The mean of [`average_precision`] over the thresholds and the classes that have a true box, or −1 if none has.
pub fn mean_average_precision(curves: &DetectionCurves) -> Result<Tensor<f32>> {
    let each = average_precision(curves)?;
    let count = each.ge(0)?.cast::<f32>()?.sum(..)?;
    each.maximum(0)?.sum(..)?.div(&count)?.masked_fill(&count.eq(0)?, -1)
}

/// A bit for each point that NumPy's `linspace` rounds above the recall that it stands for.
fn strict_points() -> [usize; 4] {
    let mut bits = [0; 4];
    for point in (0..POINTS).filter(|&point| point as f64 * 0.01 > point as f64 / 100.0) {
        bits[point / 32] |= 1 << (point % 32);
    }
    bits
}
