"""Sampling without a gradient, and of volumes."""

from functools import partial

import torch.nn.functional as F
from cases import fixture, normal

with fixture("grid_sample") as case:
    for name, mode, padding, corners, shape in [
        ("bilinear", "bilinear", "zeros", False, (2, 11, 5, 6)),
        ("nearest", "nearest", "border", True, (2, 3, 5, 6)),
        ("bicubic", "bicubic", "reflection", True, (1, 2, 5, 6)),
        ("volume", "bilinear", "reflection", False, (2, 3, 4, 5, 6)),
    ]:
        axes = len(shape) - 2
        op = partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=corners)
        case(name, op, backward=False, x=normal(*shape), grid=normal(shape[0], *[7, 3, 2][:axes], axes, std=1.5))
    case.higher(
        "tracked_volume",
        lambda x, maps: F.grid_sample(x, F.affine_grid(maps, [2, 2, 2, 3, 4], False), align_corners=False),
        x=normal(2, 2, 3, 4, 5),
        maps=normal(2, 3, 4, std=0.6),
        orders=1,
    )
