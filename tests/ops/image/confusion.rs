//! Confusion matrices and the scores of segmentation.

use vulkern::image::{self, ConfusionMatrix};

use crate::harness::Tolerance::Rounded;
use crate::harness::*;
use crate::stored::*;

const FILE: &str = "image_confusion";

fn counts(array: &Array, times: u64) -> Vec<u64> {
    array.values.iter().map(|&count| times * count as u64).collect()
}

#[test]
fn counts_accumulate_and_clear() {
    on_fixture(FILE, |f| {
        // The first is counted in shared memory, and the second is too large for that.
        for classes in [5, 70] {
            let (key, matrix) = (|name| format!("{classes}/{name}"), ConfusionMatrix::new(f.device, classes)?);
            let (predictions, targets) = (f.get::<i32>(&key("predictions"))?, f.get::<u8>(&key("targets"))?);
            let graph = f.device.capture(|| image::confusion_matrix(&matrix, &predictions, &targets, Some(255)))?;
            graph.replay().and_then(|()| graph.replay())?;
            assert_eq!(matrix.to_vec()?, counts(f.array(&key("matrix")), 2));
            matrix.clear().and_then(|()| graph.replay())?;
            assert_eq!(matrix.to_vec()?, counts(f.array(&key("matrix")), 1));

            let scores = image::segmentation_metrics(&matrix)?;
            for (name, got) in [
                ("iou", scores.iou),
                ("dice", scores.dice),
                ("precision", scores.precision),
                ("recall", scores.recall),
                ("accuracy", scores.accuracy),
                ("mean_iou", scores.mean_iou),
                ("mean_dice", scores.mean_dice),
            ] {
                f.expect(&key(name), &got, Rounded)?;
            }
        }
        Ok(())
    });
}

#[test]
fn binary_masks() {
    on_fixture(FILE, |f| {
        let mask = |name| f.array(name).map(|label| f64::from(label == 1.0)).upload(f.device, Layout::Contiguous);
        let matrix = ConfusionMatrix::new(f.device, 2)?;
        image::binary_mask_counts(&matrix, &mask("5/predictions")?, &mask("5/targets")?)?;
        assert_eq!(matrix.to_vec()?, counts(f.array("5/binary"), 1));
        Ok(())
    });
}

#[test]
fn counts_pass_32_bits() {
    let device = both_modes()[1];
    if is_software() {
        return crate::common::skip("2³² labels take too long on a software device");
    }
    on([device], |device| {
        let (matrix, mask) = (ConfusionMatrix::new(device, 2)?, Tensor::full(device, [1 << 24], true)?);
        (0..257).try_for_each(|_| image::binary_mask_counts(&matrix, &mask, &mask))?;
        image::binary_mask_counts(&matrix, &mask.logical_not()?, &mask)?;
        assert_eq!(matrix.to_vec()?, [0, 0, 1 << 24, 257 << 24]);
        expect_values(&image::segmentation_metrics(&matrix)?.accuracy, &[257.0 / 258.0])
    });
}

#[test]
fn a_label_out_of_range_is_reported_and_left_out() {
    on(&crate::common::own_devices(), |device| {
        let matrix = ConfusionMatrix::new(device, 2)?;
        expect_values(&image::segmentation_metrics(&matrix)?.mean_iou, &[0.0])?;
        let (good, bad) = (vector::<i32>(device, &[0.0, 1.0])?, vector::<i32>(device, &[1.0, -1.0])?);
        image::confusion_matrix(&matrix, &good, &bad, None)?;
        names(matrix.to_vec(), "confusion_matrix", "targets");
        device.clear_faults()?;
        image::confusion_matrix(&matrix, &bad, &good, Some(-1))?;
        names(matrix.to_vec(), "confusion_matrix", "predictions");
        device.clear_faults()?;
        image::confusion_matrix(&matrix, &good, &bad, Some(-1))?;
        assert_eq!(matrix.to_vec()?, [0, 1, 2, 0]);
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() -> Result<()> {
    let device = both_modes()[0];
    let (matrix, labels) = (ConfusionMatrix::new(device, 3)?, Tensor::<u8>::zeros(device, [4])?);
    names(ConfusionMatrix::new(device, 0), "ConfusionMatrix::new", "classes");
    refused!(ConfusionMatrix::new(device, 1 << 20), Limit, "ConfusionMatrix::new");
    names(image::confusion_matrix(&matrix, &labels, &labels.narrow(0, 0, 3)?, None), "confusion_matrix", "targets");
    names(image::confusion_matrix(&matrix, &elsewhere::<u8, 1>([4]), &labels, None), "confusion_matrix", "predictions");
    let mask = Tensor::zeros(device, [4])?;
    names(image::binary_mask_counts(&matrix, &mask, &mask), "binary_mask_counts", "matrix");
    Ok(())
}
