"""torchvision's, scikit-learn's and pycocotools' answers for the metrics in tests/ops/image."""

import contextlib
import io

import numpy as np
import torch
from arrays import fixture
from numpy.typing import ArrayLike
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics
from torchvision import ops

Arrays = dict[str, ArrayLike]

RNG = np.random.default_rng(8)
CLASSES = 6


def random_boxes(*shape: int, room: int, side: int) -> np.ndarray:
    """Small whole numbers, so that overlaps tie with each other and with thresholds."""
    corners = RNG.integers(room, size=(*shape, 2))
    return np.concatenate([corners, corners + RNG.integers(side // 3, side, size=(*shape, 2))], -1)


def boxes(out: Arrays) -> None:
    a, b = RNG.random((2, 19, 4), np.float32), RNG.random((2, 23, 4), np.float32)
    for each in a, b:
        each[..., 2:] += each[..., :2]
        each[0, 0] = 0.5
    out["a"], out["b"] = a, b
    out["iou"] = torch.stack(
        [ops.box_iou(*pair) for pair in zip(torch.tensor(a), torch.tensor(b), strict=True)]
    ).numpy()

    count = 2200
    out["boxes"] = corners = random_boxes(2, count, room=150, side=40).astype(np.uint8)
    out["classes"] = classes = RNG.integers(3, size=(2, count), dtype=np.uint8)
    out["scores"] = scores = RNG.permutation(2 * count).reshape(2, count)
    for image in range(2):
        given = torch.tensor(corners[image]).float(), torch.tensor(scores[image]).float()
        out[f"kept/{image}"] = ops.nms(*given, 0.5).numpy()
        out[f"kept_by_class/{image}"] = ops.batched_nms(*given, torch.tensor(classes[image]).long(), 0.25).numpy()


def confusion(out: Arrays) -> None:
    for classes in [5, 70]:
        # The last class never occurs, and the one before it is only predicted.
        targets = RNG.integers(classes - 2, size=(3, 41, 73), dtype=np.uint8)
        targets[:, :20] = 1
        guesses = RNG.integers(classes - 1, size=targets.shape, dtype=np.uint8)
        predictions = np.where(RNG.random(targets.shape) < 0.7, targets, guesses)
        targets[RNG.random(targets.shape) < 0.1] = 255
        pair, labels = (targets[targets != 255], predictions[targets != 255]), range(classes)
        found = {"targets": targets, "predictions": predictions, "accuracy": metrics.accuracy_score(*pair)}
        found["matrix"] = metrics.confusion_matrix(*pair, labels=labels)
        found["binary"] = metrics.confusion_matrix((targets == 1).ravel(), (predictions == 1).ravel())
        for name, score in [
            ("iou", metrics.jaccard_score),
            ("dice", metrics.f1_score),
            ("precision", metrics.precision_score),
            ("recall", metrics.recall_score),
        ]:
            found[name] = score(*pair, labels=labels, average=None, zero_division=0)
            found[f"mean_{name}"] = score(*pair, average="macro", zero_division=0)
        out |= {f"{classes}/{name}": value for name, value in found.items()}


def coco(corners: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> COCO:
    dataset, notes = COCO(), list[dict[str, object]]()
    for image, at in zip(*np.nonzero(labels >= 0), strict=True):
        left, top, right, bottom = corners[image, at].tolist()
        box, area = [left, top, right - left, bottom - top], (right - left) * (bottom - top)
        notes.append(
            {"id": len(notes) + 1, "image_id": int(image), "category_id": int(labels[image, at]), "bbox": box}
            | {"area": area, "iscrowd": 0, "score": float(scores[image, at])}
        )
    ids = [[{"id": at} for at in range(count)] for count in (len(labels), CLASSES)]
    dataset.dataset = {"images": ids[0], "categories": ids[1], "annotations": notes}
    dataset.createIndex()
    return dataset


def scene(out: Arrays, name: str, images: int, truths: int, count: int, thresholds: list[float] | None) -> None:
    """Class 4 has no detection, and class 5 no true box. Detections are jittered true boxes, some mislabelled."""
    true_boxes = random_boxes(images, truths, room=40, side=24) + 2
    true_labels = RNG.choice([-1, 0, 1, 2, 3, 4], (images, truths), p=[0.2, 0.45, 0.15, 0.1, 0.07, 0.03])
    # A round number of true boxes puts recalls exactly on the points of the curve.
    true_labels[tuple(np.argwhere(true_labels == 1)[100:].T)] = -1
    chosen = np.arange(images)[:, None], RNG.integers(truths, size=(images, count))
    corners = true_boxes[chosen] + RNG.integers(-2, 3, size=(images, count, 4)) * (RNG.random((images, count, 4)) < 0.6)
    guesses = RNG.choice([-1, 0, 1, 2, 3, 5], (images, count))
    labels = np.where((RNG.random((images, count)) < 0.8) & (true_labels[chosen] != 4), true_labels[chosen], guesses)
    scores = RNG.integers(256, size=(images, count), dtype=np.uint8)

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(coco(true_boxes, true_labels, true_labels), coco(corners, labels, scores), "bbox")
        if thresholds:
            evaluation.params.iouThrs, evaluation.params.maxDets = np.array(thresholds), [1, 10, 30]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    precision = evaluation.eval["precision"][..., 0, -1].transpose(0, 2, 1)
    found = {"true_boxes": true_boxes.astype(np.uint8), "true_labels": true_labels, "labels": labels, "scores": scores}
    found |= {"boxes": corners.astype(np.uint8), "precision": precision, "each": precision.mean(-1)}
    # The summary has the mean only for 100 detections.
    found["mean"] = precision[precision >= 0].mean() if thresholds else evaluation.stats[0]
    found["recall"] = evaluation.eval["recall"][..., 0, -1]
    out |= {f"{name}/{key}": value for key, value in found.items()}


def detection(out: Arrays) -> None:
    scene(out, "coco", 200, 8, 16, None)
    scene(out, "crowded", 3, 90, 140, [0.3, 0.6])


def main() -> None:
    for write in [boxes, confusion, detection]:
        with fixture(f"image_{write.__name__}") as out:
            write(out)


if __name__ == "__main__":
    main()
