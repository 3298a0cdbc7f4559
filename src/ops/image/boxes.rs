//! Boxes, as [left, top, right, bottom] on a last axis.
//!
//! Reference: torchvision.

use crate::ops::per_item::Items;
use crate::{Error, Result, Tensor, kernels};

/// As in the schema: the boxes that one sweep settles. Only their bit masks are ever in memory.
const CHUNK: usize = 1024;
/// The time grows with the square of this.
const MAX_BOXES: usize = 1 << 20;

/// The intersection over the union of each of the [n, 4] boxes `a` with each of the [m, 4] boxes `b`, as [n, m].
///
/// All three may have a batch axis first. Two boxes without an area give NaN.
pub fn box_iou(a: &Tensor<f32>, b: &Tensor<f32>) -> Result<Tensor<f32>> {
    const OP: &str = "box_iou";
    let ((leading, rows), (other, columns)) = (axes(OP, "a", a)?, axes(OP, "b", b)?);
    if other != leading {
        return Err(Error::shape(OP, "b", format_args!("the batch axes of `a`, {leading:?}"), b.shape()));
    }
    let items = Items { op: OP, device: a.device(), count: leading.iter().product() };
    let y = Tensor::uninit(OP, a.device(), [leading, &[rows, columns]].concat())?;
    let (a, b) = (&items.operand("a", a)?, &items.operand("b", b)?);
    kernels::ImageBoxIou { a, b, y: &y, batch: items.count, rows, columns }.launch_as(OP)?;
    Ok(y)
}

/// Non-maximum suppression: the indices, best score first, of the [n, 4] boxes that no better one that is kept
/// overlaps by an IoU above `threshold`. With `classes`, boxes only suppress those of their own class.
///
/// Of equal scores the first is better. It takes up to 2²⁰ boxes. It waits for the device to learn the length, so a
/// capture or a batch takes [`nms_static`].
pub fn nms(
    boxes: &Tensor<f32>,
    scores: &Tensor<f32>,
    classes: Option<&Tensor<i32>>,
    threshold: f32,
) -> Result<Tensor<i32>> {
    const OP: &str = "nms";
    if boxes.rank() != 2 {
        return Err(Error::shape(OP, "boxes", "the axes [boxes, 4]", boxes.shape()));
    }
    let (kept, total) = suppress(OP, boxes, scores, classes, threshold)?;
    Ok(kept.sliced(OP, 0, 0, total.read(OP)?[0] as usize, 1))
}

/// The indices of [`nms`], padded with −1 to the shape of `scores`, and how many there are. It does not wait, and its
/// arguments may have a batch axis first.
pub fn nms_static(
    boxes: &Tensor<f32>,
    scores: &Tensor<f32>,
    classes: Option<&Tensor<i32>>,
    threshold: f32,
) -> Result<(Tensor<i32>, Tensor<i32>)> {
    suppress("nms_static", boxes, scores, classes, threshold)
}

/// The batch axis, if there is one, and the number of boxes.
fn axes<'a>(op: &'static str, name: &'static str, boxes: &'a Tensor<f32>) -> Result<(&'a [usize], usize)> {
    match boxes.shape() {
        [leading @ .., count, 4] if leading.len() <= 1 => Ok((leading, *count)),
        shape => Err(Error::shape(op, name, "the axes [boxes, 4] or [batch, boxes, 4]", shape)),
    }
}

fn suppress(
    op: &'static str,
    boxes: &Tensor<f32>,
    scores: &Tensor<f32>,
    classes: Option<&Tensor<i32>>,
    threshold: f32,
) -> Result<(Tensor<i32>, Tensor<i32>)> {
    let (leading, count) = axes(op, "boxes", boxes)?;
    let device = boxes.device();
    let batch = leading.iter().product();
    let shape = &boxes.shape()[..=leading.len()];
    let items = Items { op, device, count: batch };
    Error::within(op, count, MAX_BOXES, "boxes in an image")?;
    items.expect((0.0..=1.0).contains(&threshold), "threshold", "from 0 to 1", threshold)?;
    scores.expect_shape(op, "scores", shape)?;
    classes.map_or(Ok(()), |classes| classes.expect_shape(op, "classes", shape))?;
    let classes = classes.map(|classes| items.operand("classes", classes)).transpose()?;
    // Indices have no gradient to lose, so a detector's tracked outputs are welcome.
    let boxes = &boxes.untracked_contiguous(op)?;
    let scores = items.operand("scores", &scores.detach())?;
    let classes = classes.as_ref();

    let order = &scores.first_in_order(op, leading.len(), true, count)?.1;
    let dropped = &Tensor::filled(op, device, &[batch, count.div_ceil(32)], 0)?;
    let (kept, totals) = (Tensor::filled(op, device, shape, -1)?, Tensor::filled(op, device, leading, 0)?);
    for start in (0..count).step_by(CHUNK) {
        let len = CHUNK.min(count - start);
        let covered = &Tensor::uninit(op, device, [batch, len.div_ceil(32), len])?;
        kernels::ImageNmsMask { boxes, classes, order, dropped, covered, batch, count, start, len, threshold }
            .launch_as(op)?;
        kernels::ImageNmsSweep { covered, order, dropped, totals: &totals, kept: &kept, batch, count, start, len }
            .launch_as(op)?;
    }
    Ok((kept, totals))
}
