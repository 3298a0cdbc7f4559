//! Precision curves and their means, against pycocotools.

use vulkern::image::{self, DetectionOptions, LabeledBoxes};

use crate::harness::Tolerance::Rounded;
use crate::harness::*;
use crate::stored::*;

fn check(scene: &str, options: &DetectionOptions) {
    on_fixture("image_detection", |f| {
        let key = |name| format!("{scene}/{name}");
        let (boxes, labels, scores) = (f.get(&key("boxes"))?, f.get(&key("labels"))?, f.get(&key("scores"))?);
        let (true_boxes, true_labels) = (f.get(&key("true_boxes"))?, f.get(&key("true_labels"))?);
        let (detections, truths) = (LabeledBoxes::new(&boxes, &labels), LabeledBoxes::new(&true_boxes, &true_labels));
        let graph = f.device.capture(|| image::detection_curves(detections, &scores, truths, 6, options))?;
        graph.replay().and_then(|()| graph.replay())?;
        let curves = graph.output();
        f.expect(&key("recall"), &curves.recall, Rounded)?;
        f.expect(&key("precision"), &curves.precision, Rounded)?;
        f.expect(&key("each"), &image::average_precision(curves)?, Rounded)?;
        f.expect(&key("mean"), &image::mean_average_precision(curves)?, Rounded)
    });
}

#[test]
fn mean_average_precision_matches_on_200_images() {
    check("coco", &DetectionOptions::default());
}

#[test]
fn crowded_images_keep_their_best_detections() {
    check("crowded", &DetectionOptions::default().thresholds(&[0.3, 0.6]).max_detections(30));
}

/// The mean average precision of one image, in which all boxes are the same.
fn mean(labels: &[f64], true_labels: &[f64], classes: usize, options: &DetectionOptions) -> Result<f32> {
    let device = both_modes()[0];
    let scene = |labels: &[f64]| {
        let boxes = tensor(device, &[0.0, 0.0, 1.0, 1.0].repeat(labels.len()), [1, labels.len(), 4])?;
        Ok::<_, Error>((boxes, tensor(device, labels, [1, labels.len()])?))
    };
    let (found, truth, scores) = (scene(labels)?, scene(true_labels)?, ones([1, labels.len()]));
    let (detections, truths) = (LabeledBoxes::new(&found.0, &found.1), LabeledBoxes::new(&truth.0, &truth.1));
    image::mean_average_precision(&image::detection_curves(detections, &scores, truths, classes, options)?)?.item()
}

#[test]
fn either_side_may_be_empty() -> Result<()> {
    let plain = &DetectionOptions::default();
    assert_eq!([mean(&[], &[0.0], 2, plain)?, mean(&[0.0], &[], 2, plain)?], [0.0, -1.0]);
    assert!((mean(&[1.0], &[1.0], 2, &plain.clone().thresholds(&[1.0]))? - 1.0).abs() < 1e-6);
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    let plain = DetectionOptions::default;
    names(mean(&[2.0], &[0.0], 2, &plain()), "detection_curves", "detections");
    names(mean(&[0.0], &[-2.0], 2, &plain()), "detection_curves", "truths");
    names(mean(&[0.0], &[0.0], 0, &plain()), "detection_curves", "classes");
    names(mean(&[0.0], &[0.0], 2, &plain().thresholds(&[0.0])), "detection_curves", "thresholds");
    names(mean(&[0.0], &[0.0], 2, &plain().max_detections(0)), "detection_curves", "max_detections");
    refused!(mean(&[0.0; 4097], &[0.0], 2, &plain()), Limit, "detection_curves");
}
