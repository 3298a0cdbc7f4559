//! Overlaps of boxes, and non-maximum suppression.

use vulkern::image;

use crate::harness::Tolerance::{Exact, Rounded};
use crate::harness::*;
use crate::stored::*;

const FILE: &str = "image_boxes";

#[test]
fn box_iou() {
    on_fixture(FILE, |f| f.expect("iou", &image::box_iou(&f.get("a")?, &f.get("b")?)?, Rounded));
}

#[test]
fn nms() {
    on_fixture(FILE, |f| {
        let (boxes, scores, classes) = (f.get::<f32>("boxes")?, f.get::<f32>("scores")?, f.get("classes")?);
        let last = |x: &Tensor<f32>| x.narrow(0, 1, 1)?.squeeze(0);
        f.expect("kept/1", &image::nms(&last(&boxes)?, &last(&scores)?, None, 0.5)?, Exact)?;

        let graph = f.device.capture(|| image::nms_static(&boxes, &scores, Some(&classes), 0.25))?;
        graph.replay().and_then(|()| graph.replay())?;
        let (kept, counts) = graph.output();
        let lists = [0, 1].map(|image| &f.array(&format!("kept_by_class/{image}")).values);
        expect_values(counts, &lists.map(|list| list.len() as f64))?;
        expect("kept", kept, &Array::from_fn(scores.shape(), |i| *lists[i[0]].get(i[1]).unwrap_or(&-1.0)), Exact)
    });
}

#[test]
fn a_dropped_box_suppresses_nothing_along_a_chain() {
    // Each box covers only the next, and all scores tie. A lone first box shifts the chain against the chunks.
    let count = 1100;
    let left = |at: usize| if at == 0 { -100.0 } else { at as f64 };
    let boxes = Array::from_fn(&[count, 4], |i| [left(i[0]), 0.0, left(i[0]) + 4.0, 1.0][i[1]]);
    let expected: Vec<f64> = [0].into_iter().chain((1..count).step_by(2)).map(|at| at as f64).collect();
    on(two_devices(), |device| {
        let (boxes, scores) = (boxes.upload(device, Layout::Contiguous)?, Tensor::ones(device, [count])?);
        expect_values(&image::nms(&boxes, &scores, None, 0.5)?, &expected)
    });
}

#[test]
fn no_boxes_and_empty_boxes() -> Result<()> {
    assert_eq!(image::box_iou(&ones([0, 4]), &ones([3, 4]))?.shape(), [0, 3]);
    assert_eq!(image::nms(&ones([0, 4]), &ones([0]), None, 0.5)?.shape(), [0]);
    expect_values(&image::nms(&ones([3, 4]), &ones([3]), None, 0.0)?, &[0.0, 1.0, 2.0])
}

#[test]
fn bad_arguments_are_named() -> Result<()> {
    let (boxes, scores) = (ones([3, 4]), ones([3]));
    names(image::box_iou(&ones([3, 5]), &boxes), "box_iou", "a");
    names(image::box_iou(&ones([2, 3, 4]), &boxes), "box_iou", "b");
    names(image::nms(&ones([1, 3, 4]), &scores, None, 0.5), "nms", "boxes");
    names(image::nms(&boxes, &ones([2]), None, 0.5), "nms", "scores");
    names(image::nms(&boxes, &scores, Some(&elsewhere([3])), 0.5), "nms", "classes");
    names(image::nms(&boxes, &scores, None, f32::NAN), "nms", "threshold");
    refused!(image::nms(&ones([1, 4]).expand([1 << 21, 4])?, &scores, None, 0.5), Limit, "nms");
    refused!(boxes.device().capture(|| image::nms(&boxes, &scores, None, 0.5)).map(drop), Capture, "nms");
    Ok(())
}
