"""PyTorch's answers for the ops of tests/ops/nn that normalise, pool and resize images."""

from functools import partial
from math import inf, nan

import torch
from cases import fixture, given, halves, normal, uniform
from torch import Tensor
from torch.nn import functional


def channels() -> None:
    def train(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        return functional.batch_norm(x, None, None, weight, bias, training=True)

    def evaluate(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        mean = torch.tensor([0.5, -1.0, 2.0], dtype=torch.float64)
        return functional.batch_norm(x, mean, mean * mean, weight, bias, eps=0.01)

    def groups(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.group_norm(x, 2, weight, bias)

    def across(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(x.mT, weight.shape, weight, bias).mT.relu()

    with fixture("channels") as case:
        case("batch_norm", train, x=uniform(3, 8, 9, 7, low=-1, high=4), weight=normal(8), bias=normal(8))
        case("batch_norm_plain", train, x=normal(41, 133))
        case("batch_norm_eval", evaluate, x=normal(2, 3, 5), weight=normal(3), bias=normal(3))
        case("group_norm", groups, x=uniform(3, 6, 5, 4, low=-1, high=4), weight=normal(6), bias=normal(6))
        case("channel_norm", across, x=normal(2, 8, 5), weight=normal(8), bias=normal(8))


def pool() -> None:
    most, mean, resize = functional.max_pool2d, functional.avg_pool2d, functional.interpolate
    image = normal(2, 4, 7, 10)
    with fixture("pool") as case:
        case("max", partial(most, kernel_size=3, stride=2, padding=1), x=halves(2, 4, 9, 8))
        dilated = partial(most, kernel_size=(2, 3), stride=(3, 2), padding=1, dilation=2, ceil_mode=True)
        case("max_dilated", dilated, x=normal(3, 8, 8))
        special = given([[[nan, 1, -inf, -inf, 1, inf], [2, 3, -inf, -inf, 0, 2]]])
        case("max_special", partial(most, kernel_size=2), x=special)
        padded = partial(mean, kernel_size=3, stride=(3, 2), padding=1, ceil_mode=True)
        case("average", padded, x=image)
        case("average_inside", partial(padded, count_include_pad=False), x=image)
        case("adaptive", partial(functional.adaptive_avg_pool2d, output_size=(3, 13)), x=image)
        case("global", partial(functional.adaptive_avg_pool2d, output_size=1), x=image)
        case("nearest", partial(resize, size=(17, 6)), x=image)
        case("bilinear", partial(resize, size=(17, 3), mode="bilinear"), x=image)
        case("corners", partial(resize, size=(4, 19), mode="bilinear", align_corners=True), x=image)


def unfold() -> None:
    with fixture("unfold") as case:
        spaced = partial(functional.unfold, kernel_size=(2, 3), stride=(2, 1), padding=(1, 2), dilation=(1, 2))
        case("spaced", spaced, x=normal(2, 2, 5, 6))
        case("unbatched", partial(functional.unfold, kernel_size=2), x=normal(4, 3, 4))


if __name__ == "__main__":
    for write in [channels, pool, unfold]:
        write()
