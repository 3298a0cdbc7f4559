"""PyTorch's answers for the ops of tests/ops/tensor that scan, sort and index."""

from functools import partial
from math import inf, nan

import torch
from cases import Input, fixture, flags, given, halves, indices, normal
from torch import Tensor


def signed(*shape: int, size: int) -> Input:
    return lambda: torch.randint(-size, size, shape)


def distinct(rows: int, count: int, below: int) -> Input:
    """No index twice in a row: PyTorch leaves the winner open, and gives the losers a gradient."""
    return lambda: torch.rand(rows, below).argsort(1)[:, :count]


def shuffled(rows: int, width: int) -> Input:
    return lambda: torch.randperm(rows * width).view(rows, width).double()


def quarters(*shape: int) -> Input:
    """Odd multiples of a quarter, which equal none of `halves`."""
    return lambda: halves(*shape)() + 0.25


def cumsum() -> None:
    with fixture("cumsum") as case:
        case("last_axis", lambda x: x.cumsum(-1), x=normal(5, 37))
        case("first_axis", lambda x: x.cumsum(0), x=normal(12, 3, 2))
        case("not_finite", lambda x: x.cumsum(1), x=given([[1, inf, 2, 3, -inf, 4], [1, 2, 3, 4, nan, 5]]))


def sort() -> None:
    special = given([0.0, nan, -inf, -0.0, 1.0, inf, -nan, 0.0, -1.0])
    with fixture("sort") as case:
        case("ascending", lambda x: x.sort(dim=-1, stable=True).values, x=halves(5, 37))
        case("descending", lambda x: x.sort(dim=0, descending=True, stable=True).values, x=halves(40, 3))
        case("argsort", lambda x: x.argsort(dim=1, stable=True), x=halves(2, 50, 3))
        case("special_ascending", lambda x: x.argsort(stable=True), x=special)
        case("special_descending", lambda x: x.argsort(descending=True, stable=True), x=special)
        # `topk` leaves the order of ties open.
        case("largest", lambda x: x.topk(5).values, x=shuffled(3, 40))
        case("smallest", lambda x: x.topk(2, 0, largest=False).values, x=shuffled(3, 40))
        case("largest_indices", lambda x: x.topk(7).indices, x=shuffled(3, 40))


def gather() -> None:
    def batched(x: Tensor, index: Tensor) -> Tensor:
        return torch.stack([own[tuple(at.unbind(-1))] for own, at in zip(x, index, strict=True)])

    with fixture("gather") as case:
        case("gather", lambda x, index: x.gather(1, index), x=normal(4, 5, 3), index=indices(3, 9, 2, below=5))
        case("select_rows", lambda x, index: x.index_select(0, index), x=normal(5, 2, 4), index=indices(9, below=5))
        case("select_inner", lambda x, index: x.index_select(1, index), x=normal(3, 5, 3), index=indices(7, below=5))
        case("select_one", lambda x, index: x.index_select(-1, index), x=normal(3, 5), index=given(4))
        case("nd", lambda x, index: x[tuple(index.unbind(-1))], x=normal(4, 4, 3), index=signed(3, 5, 2, size=4))
        case("nd_batched", batched, x=normal(2, 3, 3), index=signed(2, 7, 2, size=3))
        rows, columns = signed(6, 1, size=5), signed(4, size=7)
        case("two_d", lambda x, rows, columns: x[rows, columns], x=normal(5, 7), rows=rows, columns=columns)


def scatter() -> None:
    def reduced(x: Tensor, index: Tensor, source: Tensor, how: str, own: bool) -> Tensor:
        return x.scatter_reduce(1, index, source, how, include_self=own)

    def along(x: Tensor, index: Tensor, source: Tensor) -> Tensor:
        return x.scatter(1, index, source)

    def put(x: Tensor, index: Tensor, values: Tensor) -> Tensor:
        return x.index_put((index,), values)

    def add(x: Tensor, rows: Tensor, columns: Tensor, values: Tensor) -> Tensor:
        return x.index_put((rows, columns), values, accumulate=True)

    with fixture("scatter") as case:
        case("scatter", along, x=normal(4, 9), index=distinct(4, 5, below=9), source=normal(4, 5))
        case("put", put, x=normal(6, 4), index=given([[4, -1], [0, -4]]), values=normal(4))
        rows, columns = signed(9, 1, size=3), signed(5, size=4)
        case("put_accumulating", add, x=normal(3, 4, 2), rows=rows, columns=columns, values=normal(9, 5, 2))
        for name, how in {"sum": "sum", "prod": "prod", "mean": "mean", "max": "amax", "min": "amin"}.items():
            index, source = indices(5, 9, below=6), halves(5, 9)
            case(f"{name}_with_self", partial(reduced, how=how, own=True), x=halves(6, 7), index=index, source=source)
            # PyTorch lets an excluded element that ties take a share of the gradient, so none ties here.
            case(f"{name}_without", partial(reduced, how=how, own=False), x=quarters(6, 7), index=index, source=source)


def compact() -> None:
    with fixture("compact") as case:
        case("masked_select", torch.masked_select, x=normal(7, 19), mask=flags(7, 19, true=0.4))
        case("broadcast", torch.masked_select, x=normal(3, 1, 5), mask=flags(4, 5, true=0.6))
        case("nonzero", torch.nonzero, x=halves(3, 4, 5))
        case("nonzero_special", torch.nonzero, x=given([0.0, nan, -0.0, inf]))
        case("nonzero_static", lambda x: x.nonzero_static(size=14), x=halves(3, 4))


def bincount() -> None:
    with fixture("bincount") as case:
        case("weighted", torch.bincount, backward=False, ids=indices(90, below=7), weights=normal(90))
        case("counts", torch.bincount, ids=indices(40, below=30))
        case("at_least", partial(torch.bincount, minlength=12), ids=indices(40, below=5))


if __name__ == "__main__":
    for write in [cumsum, sort, gather, scatter, compact, bincount]:
        write()
