"""Layers of one and three axes, resampling, bags and CTC, and whole modules with their state."""

import itertools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from cases import Cases, fixture, given, halves, normal, stored
from torch import Tensor, nn

BOXES = [[1, 0.5, 1.0, 9.0, 7.5], [0, -4.0, 3.0, 15.0, 13.0], [1, 4.0, 4.0, 4.5, 5.0]]


def bilinear(image: Tensor, y: float, x: float) -> Tensor:
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return torch.zeros_like(image[:, 0, 0])
    rows = (1 - (torch.arange(height).double() - min(max(y, 0), height - 1)).abs()).relu()
    columns = (1 - (torch.arange(width).double() - min(max(x, 0), width - 1)).abs()).relu()
    return image @ columns @ rows


def roi_align(images: Tensor, ratio: int, *, aligned: bool) -> Tensor:
    """Plain loops, for bins of 2 by 3 and a scale of a half."""

    def places(start: float, end: float, bins: int) -> list[list[float]]:
        step = (end - start if aligned else max(end - start, 1)) / bins
        count = ratio or math.ceil(step)
        return [[start + step * (at + (k + 0.5) / count) for k in range(count)] for at in range(bins)]

    means = []
    for image, *corners in BOXES:
        left, top, right, bottom = (corner / 2 - 0.5 * aligned for corner in corners)
        for ys, xs in itertools.product(places(top, bottom, 2), places(left, right, 3)):
            means.append(torch.stack([bilinear(images[int(image)], y, x) for y in ys for x in xs]).mean(0))
    return torch.stack(means).view(len(BOXES), 2, 3, -1).movedim(3, 1)


def module(
    case: Cases, name: str, layer: nn.Module, shape: list[int], call: Callable[..., Tensor] = nn.Module.__call__
) -> None:
    """The state, the result, and the gradients of the sum of its squares."""
    x = torch.randn(shape)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    y = call(layer.double(), x.double())
    y.square().sum().backward()
    arrays = {"x": x, "y": y} | {f"state/{key}": value for key, value in layer.state_dict().items()}
    arrays |= {f"gradient/{key}": value.grad for key, value in layer.named_parameters()}
    case.tensors |= {f"{name}/{key}": stored(value, torch.float32) for key, value in arrays.items()}


def recurrent(layer: nn.Module, x: Tensor) -> Tensor:
    """Twice over the input, the second time from the first's state."""
    y, last = layer(x, layer(x)[1])
    return torch.cat([part.flatten() for part in (y, *(last if isinstance(last, tuple) else [last]))])


with fixture("modules") as case:
    torch.manual_seed(0)
    line = [nn.Conv1d(2, 4, 3, bias=False), nn.GroupNorm(2, 4), nn.Tanh(), nn.ConvTranspose1d(4, 2, 3, 2, groups=2)]
    module(case, "line", nn.Sequential(*line), [2, 2, 6])
    plane = [nn.ConvTranspose2d(2, 3, (2, 3), bias=False), nn.InstanceNorm2d(3, affine=True), nn.Tanh()]
    module(case, "plane", nn.Sequential(*plane), [2, 2, 3, 3])
    module(case, "volume", nn.Conv3d(2, 3, (2, 1, 2)), [1, 2, 3, 3, 3])
    attention = nn.MultiheadAttention(16, 2, batch_first=True)
    module(case, "attention", attention, [2, 3, 16], lambda layer, x: layer(x[:, :2], x, -x)[0])
    module(case, "post_norm", nn.TransformerEncoderLayer(16, 2, 8, 0, batch_first=True), [2, 3, 16])
    block = nn.TransformerEncoderLayer(16, 2, 8, 0, "gelu", batch_first=True, norm_first=True)
    module(case, "pre_norm", block, [2, 3, 16], lambda layer, x: layer(x, torch.ones(3, 3).triu(1).bool()))
    module(case, "lstm", nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True), [2, 3, 3], recurrent)
    module(case, "gru", nn.GRU(3, 4, 2, bias=False, batch_first=True), [2, 3, 3], recurrent)

with fixture("layers") as case:
    case.higher("hardswish", lambda x: F.hardswish(x), x=normal(3, 5, std=3), orders=2)
    case.higher("hardsigmoid", lambda x: F.hardsigmoid(x), x=normal(3, 5, std=3), orders=1)
    case.higher("log_sigmoid", lambda x: F.logsigmoid(x), x=normal(3, 5, std=3))
    case.higher("prelu", lambda x, w: F.prelu(x, w), x=normal(2, 3, 4), w=normal(3), orders=2)
    case.higher(
        "instance_norm",
        lambda x, w, b: F.instance_norm(x, weight=w, bias=b) + x,
        x=normal(2, 3, 4),
        w=normal(3),
        b=normal(3),
        orders=2,
    )
    case.higher("cosine_similarity", lambda x, y: F.cosine_similarity(x, y), x=normal(3, 5), y=normal(5), orders=2)
    case.higher(
        "conv3d",
        lambda x, w, b: F.conv3d(x, w, b, (2, 1, 2), (1, 0, 1), (2, 1, 1), 2),
        x=normal(2, 4, 4, 3, 5, std=0.5),
        w=normal(4, 2, 2, 2, 3, std=0.2),
        b=normal(4),
        orders=2,
    )
    case.higher(
        "conv3d_same",
        lambda x, w: F.conv3d(x, w, padding="same"),
        x=normal(2, 4, 3, 5),
        w=normal(3, 2, 2, 3, 4, std=0.2),
        orders=1,
    )
    case.higher(
        "conv1d_uneven",
        lambda x, w: F.conv1d(F.pad(x, (3, 1)), w, stride=2),
        x=normal(2, 3, 7),
        w=normal(2, 3, 3),
        orders=1,
    )
    case.higher(
        "conv_transpose3d",
        lambda x, w, b: F.conv_transpose3d(x, w, b, (2, 1, 2), (1, 0, 1), (1, 0, 0), 2),
        x=normal(2, 4, 4, 3, 5, std=0.5),
        w=normal(4, 3, 3, 2, 2, std=0.2),
        b=normal(6),
        orders=2,
    )
    case.higher(
        "pool1d",
        lambda x: F.avg_pool1d(F.max_pool1d(x, 3, 1, dilation=2), 2, ceil_mode=True),
        x=normal(2, 3, 9),
        orders=2,
    )
    case.higher(
        "max_pool3d", lambda x: F.max_pool3d(x, (2, 2, 3), (1, 1, 2), (1, 0, 1)), x=halves(2, 3, 4, 3, 5), orders=2
    )
    case.higher(
        "avg_pool3d", lambda x: F.avg_pool3d(x, (3, 2, 2), None, (1, 1, 0), True, False), x=normal(3, 4, 3, 5), orders=2
    )
    case.higher("fold", lambda x: F.fold(x, (4, 5), (2, 3), padding=1, stride=(2, 1)), x=normal(2, 12, 15), orders=2)
    case.higher("pixel_shuffle", lambda x: F.pixel_unshuffle(F.pixel_shuffle(x, 2), 3), x=normal(2, 8, 3, 6), orders=1)
    case.higher(
        "affine_grid",
        lambda x: F.affine_grid(x, [2, 1, 3, 4], True) * F.affine_grid(x, [2, 1, 3, 4], False),
        x=normal(2, 2, 3),
        orders=2,
    )
    case.higher(
        "nearest_exact", lambda x: F.interpolate(x, (3, 7), mode="nearest-exact"), x=normal(1, 2, 11, 4), orders=1
    )
    case.higher("bicubic", lambda x: F.interpolate(x, (3, 7), mode="bicubic"), x=normal(1, 2, 11, 4), orders=1)
    case.higher(
        "bicubic_corners",
        lambda x: F.interpolate(x, (3, 7), mode="bicubic", align_corners=True),
        x=normal(1, 2, 11, 4),
        orders=1,
    )
    case.higher(
        "bilinear_antialiased",
        lambda x: F.interpolate(x, (3, 7), mode="bilinear", antialias=True),
        x=normal(1, 2, 11, 4),
        orders=1,
    )
    case.higher(
        "bicubic_antialiased",
        lambda x: F.interpolate(x, (3, 7), mode="bicubic", antialias=True),
        x=normal(1, 2, 11, 4),
        orders=1,
    )
    case.higher(
        "grid_bilinear_zeros",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", "zeros", False),
        x=normal(2, 3, 5, 6),
        grid=normal(2, 4, 3, 2),
        orders=1,
    )
    case.higher(
        "grid_bilinear_border",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", "border", True),
        x=normal(2, 3, 5, 6),
        grid=normal(2, 4, 3, 2),
        orders=1,
    )
    case.higher(
        "grid_bilinear_reflection",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", "reflection", False),
        x=normal(2, 3, 5, 6),
        grid=normal(2, 4, 3, 2),
        orders=1,
    )
    case.higher(
        "grid_nearest_reflection",
        lambda x, grid: F.grid_sample(x, grid, "nearest", "reflection", True),
        x=normal(2, 3, 5, 6),
        grid=normal(2, 4, 3, 2),
        orders=1,
    )
    case.higher(
        "grid_bicubic_zeros",
        lambda x, grid: F.grid_sample(x, grid, "bicubic", "zeros", True),
        x=normal(2, 3, 5, 6),
        grid=normal(2, 4, 3, 2),
        orders=1,
    )
    case.higher(
        "grid_bicubic_reflection",
        lambda x, grid: F.grid_sample(x, grid, "bicubic", "reflection", False),
        x=normal(2, 3, 5, 6),
        grid=normal(2, 4, 3, 2),
        orders=1,
    )
    case.higher("roi_align", lambda x: roi_align(x, 0, aligned=False), x=normal(2, 3, 5, 6), orders=2)
    case.higher("roi_align_aligned", lambda x: roi_align(x, 2, aligned=True), x=normal(2, 3, 5, 6), orders=1)
    case.higher(
        "bag_mean",
        lambda x, ids, offsets: F.embedding_bag(ids, x, offsets),
        x=normal(6, 3),
        ids=given([1, 4, 4, 0, 5, 2, 3]),
        offsets=given([0, 3, 3, 4]),
        orders=1,
    )
    case.higher(
        "bag_max",
        lambda x, ids, offsets: F.embedding_bag(ids, x, offsets, mode="max"),
        x=normal(6, 3),
        ids=given([1, 4, 4, 0, 5, 2, 3]),
        offsets=given([0, 3, 3, 4]),
        orders=1,
    )
    case.higher(
        "bag_weighted",
        lambda x, ids, offsets, w: F.embedding_bag(ids, x, offsets, mode="sum", per_sample_weights=w),
        x=normal(6, 3),
        ids=given([1, 4, 4, 0, 5, 2, 3]),
        offsets=given([0, 3, 3, 4]),
        w=normal(7),
        orders=1,
    )
    case.higher(
        "ctc_loss",
        lambda x, t, frames, labels: F.ctc_loss(x.log_softmax(2), t, frames, labels, 2, zero_infinity=True),
        x=normal(6, 4, 5),
        t=given([[1, 1, 4], [3, 0, -1], [1, 1, 1], [0, 0, 0]]),
        frames=given([6, 4, 4, 3]),
        labels=given([3, 2, 3, 0]),
        orders=1,
    )
