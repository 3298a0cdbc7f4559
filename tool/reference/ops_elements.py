"""PyTorch's answers for the ops of tests/ops/tensor that make, move, compare or choose elements."""

from math import inf, nan

import torch
from cases import fixture, flags, given, halves, indices, normal, uniform
from torch import Tensor
from torch.nn import functional

SPECIAL = given([nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5])


def creation() -> None:
    with fixture("ramp") as case:
        case("arange", lambda: torch.arange(-2, 7.3, 0.3, dtype=torch.float64))
        case("arange_down", lambda: torch.arange(5, -3, -0.5, dtype=torch.float64))
        case("linspace", lambda: torch.linspace(-1.5, 7, 37, dtype=torch.float64))
    with fixture("one_hot") as case:
        case("signed_ids", lambda ids: functional.one_hot(ids, 8).double(), ids=indices(3, 5, below=8))
        case("byte_ids", lambda ids: functional.one_hot(ids, 201).double(), ids=indices(7, below=201))


def movement() -> None:
    x = normal(3, 4, 5)
    with fixture("remap") as case:
        case("flip", lambda x: x.flip(0, -1), x=x)
        case("flip_middle_axis", lambda x: x.flip(1), x=normal(2, 3, 2, 4))
        case("tril", lambda x: x.tril(1), x=x)
        case("triu", lambda x: x.triu(-1), x=x)
        case("eye", lambda: torch.eye(3, 5))
    with fixture("pad") as case:
        case("constant", lambda x: functional.pad(x, [1, 2, 0, 3], value=1.5), x=x)
        case("cropping", lambda x: functional.pad(x, [-1, 2, 1, -2, 0, 1]), x=x)
        case("reflect", lambda x: functional.pad(x, [4, 2, 1, 3], "reflect"), x=x)
        case("reflect_cropping", lambda x: functional.pad(x, [-1, 2], "reflect"), x=x)
        case("replicate", lambda x: functional.pad(x, [7, 1, 0, 3], "replicate"), x=x)
        case("replicate_one", lambda x: functional.pad(x, [2, 3], "replicate"), x=normal(2, 3, 1))
    with fixture("repeat") as case:
        case("repeat", lambda x: x.repeat(2, 1, 3, 2), x=x)
        case("repeat_interleave", lambda x: x.repeat_interleave(3, 1), x=x)
        case("repeat_interleave_last_axis", lambda x: x.repeat_interleave(2, -1), x=x)
        case("repeat_each", lambda x: x.repeat_interleave(torch.tensor([0, 3, 0, 1, 2, 0]), 1), x=normal(2, 6, 3))
    with fixture("slice_assign") as case:
        case("slice_assign", lambda x, s: x.slice_scatter(s, 2, 1, None, 2), x=x, source=normal(3, 4, 2))
        case("broadcast", lambda x, s: x.slice_scatter(s.expand(3, 2, 5), 1, -3, -1), x=x, source=normal(5))
        case("slice_add", lambda x, s: x.slice_scatter(x[::2] + s, 0, step=2), x=x, source=normal(2, 1, 5))


def choices() -> None:
    def comparisons(a: Tensor, b: Tensor | float) -> Tensor:
        return torch.stack([getattr(torch, name)(a, b) for name in ["eq", "ne", "lt", "le", "gt", "ge"]])

    def logic(a: Tensor, b: Tensor) -> Tensor:
        return torch.stack([a[:, None].logical_and(b), a[:, None].logical_or(b)])

    a, tied = normal(5, 12), halves(5, 12)
    with fixture("compare") as case:
        case("tensors", comparisons, a=tied, b=halves(12))
        case("scalar", lambda a: comparisons(a, -0.5), a=tied)
        case("special_values", lambda a, b: comparisons(a[:, None], b), a=SPECIAL, b=SPECIAL)
        case("classes", lambda a: torch.stack([a.isnan(), a.isfinite(), a.logical_not()]), a=SPECIAL)
        case("logic", logic, a=SPECIAL, b=SPECIAL)
        case("count_equal", lambda a, b: (a == b).sum(), a=tied, b=tied)
    with fixture("select") as case:
        case("where_cond", torch.where, mask=flags(5, 12, true=0.5), a=a, b=a)
        case("broadcast", torch.where, mask=flags(3, 1, 7, true=0.5), a=normal(5, 1), b=normal(7))
        case("six_axes", torch.where, mask=flags(2, 1, 3, 1, 2, 1, true=0.5), a=normal(3, 1, 2, 1, 3), b=given(0.5))
        case("scalar", lambda mask, a: torch.where(mask, a, 2.5), mask=flags(12, true=0.5), a=a)
        case("masked_fill", lambda a, mask: a.masked_fill(mask, -inf), a=a, mask=flags(5, 1, true=0.5))
    with fixture("lerp") as case:
        case("scalar", lambda a, b: a.lerp(b, 0.3), a=a, b=a)
        case("tensor_weights", torch.lerp, a=a, b=normal(12), weight=uniform(5, 1, low=-1, high=2))
    with fixture("clamp") as case:
        case("both", lambda x: x.clamp(-1, 1.5), x=tied)
        case("lower", lambda x: x.clamp(min=0.5), x=tied)
        case("upper", lambda x: x.clamp(max=0), x=SPECIAL)
        case("crossed", lambda x: x.clamp(1, -1), x=tied)


if __name__ == "__main__":
    for write in [creation, movement, choices]:
        write()
