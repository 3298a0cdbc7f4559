"""The image workloads in PyTorch and torchvision."""

import torch
import torch.nn.functional as F
from timing import Timing, normal, on_device

# torchvision is imported by its workloads, so that the others run without it.


def resize_normalize() -> Timing:
    from torchvision.transforms.v2.functional import normalize

    photos = normal(32, 3, 1080, 1920)
    moved = 4 * 32 * 3 * (1080 * 1920 + 720 * 1280)
    return on_device(
        lambda: normalize(F.interpolate(photos, (720, 1280), mode="bilinear"), [0.5] * 3, [0.2] * 3), moved
    )


def gaussian_blur() -> Timing:
    from torchvision.transforms.v2.functional import gaussian_blur

    photos = normal(32, 3, 1080, 1920)
    return on_device(lambda: gaussian_blur(photos, [9, 9]), 8 * photos.numel())


def nms() -> Timing:
    from torchvision.ops import nms

    corners = torch.rand(10000, 2, device="cuda") * 1000
    boxes, scores = torch.cat([corners, corners + 50], 1), normal(10000)
    return on_device(lambda: nms(boxes, scores, 0.5))


WORKLOADS = {"resize-normalize": resize_normalize, "gaussian-blur": gaussian_blur, "nms": nms}
