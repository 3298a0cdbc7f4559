"""PyTorch's answers for tests/ops/tensor."""

from math import inf, nan

import torch
from cases import fixture, given, halves, indices, normal, uniform
from torch.nn import functional


def unary() -> None:
    smooth = ["neg", "square", "exp", "sin", "cos", "tanh", "erf"]
    stepped = ["abs", "sign", "floor", "ceil", "round"]
    positive = ["sqrt", "rsqrt", "reciprocal", "log", "log1p"]
    with fixture("unary") as case:
        for names, x in [
            (smooth, normal(7, 19, std=1.5)),
            (stepped, halves(7, 19)),
            (positive, uniform(7, 19, low=0.1, high=6)),
        ]:
            for name in names:
                case(name, getattr(torch, name), x=x)
        case(
            "special_values",
            lambda x: torch.stack([getattr(torch, name)(x) for name in smooth + stepped + positive]),
            x=given([nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, -2.5, 0.5]),
            backward=False,
        )


def binary() -> None:
    a, positive = normal(5, 13), uniform(5, 13, low=0.5, high=3)
    with fixture("binary") as case:
        for name in ["mul", "add", "sub"]:
            case(name, getattr(torch, name), a=a, b=a)
        for name in ["maximum", "minimum"]:
            case(name, getattr(torch, name), a=halves(5, 13), b=halves(5, 13))
        case("div", torch.div, a=a, b=positive)
        case("pow", torch.pow, a=positive, b=a)
        case("remainder", torch.remainder, a=normal(4, 4, std=5), b=given([1.5, -0.75, 2.0, -3.25]))
        case("add_row", torch.add, a=normal(3, 5, 8), b=normal(8))
        case("sub_outer", torch.sub, a=normal(5, 1), b=normal(1, 7))
        case("div_by_rank_0", torch.div, a=a, b=given(1.5))
        case("mul_on_six_axes", torch.mul, a=normal(2, 1, 3, 1, 2, 1), b=normal(3, 1, 2, 1, 3))
        case("mul_by_itself", lambda a: a * a, a=a)
        case("mul_scalar", lambda a: a * 0.1, a=a)
        case("sub_scalar", lambda a: a - 3, a=a)
        case("pow_scalar", lambda a: a**3, a=a)
        case("maximum_scalar", lambda a: a.maximum(torch.tensor(0.5)), a=halves(5, 13))
        case("operators", lambda a, b: -((a + b) * a - b) / 2, a=a, b=a)
        special = [nan, inf, -inf, 0.0, 1.0, -1.0, -2.0, 0.5, 3.0]
        ops = [torch.div, torch.pow, torch.maximum, torch.minimum, torch.remainder]
        case(
            "special_values",
            lambda a, b: torch.stack([op(a[:, None], b) for op in ops]),
            a=given(special),
            b=given(special),
            backward=False,
        )


def reduce() -> None:
    x, tied = normal(3, 5, 37), halves(3, 5, 37)
    with fixture("reduce") as case:
        case("sum", lambda x: x.sum(-1), x=x)
        case("sum_all", lambda x: x.sum(), x=x)
        case("sum_keepdim", lambda x: x.sum((0, 2), keepdim=True), x=x)
        case("mean", lambda x: x.mean(1), x=x)
        case("mean_keepdim", lambda x: x.mean((0, 1), keepdim=True), x=x)
        case("max", lambda x: x.amax(-1), x=tied)
        case("max_keepdim", lambda x: x.amax(0, keepdim=True), x=tied)
        case("min", lambda x: x.amin((0, 2)), x=tied)
        case("min_keepdim", lambda x: x.amin(1, keepdim=True), x=tied)
        case("argmax", lambda x: x.argmax(-1), x=tied)
        case("argmax_keepdim", lambda x: x.argmax(1, keepdim=True), x=tied)
        case("argmin", lambda x: x.argmin(), x=tied)
        case("argmin_keepdim", lambda x: x.argmin(2, keepdim=True), x=tied)
        case("any", lambda x: x.relu().any(0), x=tied)
        case("any_keepdim", lambda x: x.relu().any((0, 1), keepdim=True), x=halves(2, 1, 37))
        case("all", lambda x: x.all(-1), x=halves(15, 8))
        case("all_keepdim", lambda x: x.all(1, keepdim=True), x=tied)


def statistics() -> None:
    x, norm = normal(3, 5, 12), torch.linalg.vector_norm
    with fixture("statistics") as case:
        case("var", lambda x: x.var(-1), x=x)
        case("var_keepdim", lambda x: x.var((0, 2), correction=0, keepdim=True), x=x)
        case("std", lambda x: x.std(1), x=x)
        case("std_keepdim", lambda x: x.std(-1, keepdim=True), x=given([[1.5, 1.5, 1.5], [1.0, 2.0, 4.0]]))
        case("prod", lambda x: x.prod(1), x=x)
        case("prod_keepdim", lambda x: x.prod(1, keepdim=True), x=given([[2.0, 0.0, 3.0], [0.0, 5.0, 0.0], [1, 2, 3]]))
        case("norm", lambda x: norm(x), x=x)
        case("norm_keepdim", lambda x: norm(x, 2, 1, keepdim=True), x=given([[0.0, 0.0, 0.0], [3.0, 0.0, -4.0]]))
        case("norm_orders", lambda x: torch.stack([norm(x, p, -1) for p in [1, 3, 0.5, inf]]), x=halves(5, 7))
        case("norm_negative", lambda x: torch.stack([norm(x, p, -1) for p in [-1, -inf]]), x=normal(5, 7))
        case("norm_0", lambda x: norm(x, 0, -1), x=halves(5, 7), backward=False)
        case("logsumexp", lambda x: x.logsumexp(-1), x=normal(5, 12, std=30))
        case("logsumexp_keepdim", lambda x: x.logsumexp((0, 1), keepdim=True), x=x)
        case(
            "special_values",
            lambda x: torch.stack([x.prod(1), x.var(1), norm(x, 2, 1), norm(x, inf, 1), x.logsumexp(1)]),
            x=given([[1, nan, 2], [1, inf, 2], [-inf, -inf, -inf], [0, -inf, 1], [inf, 1, -inf]]),
            backward=False,
        )


def softmax() -> None:
    with fixture("softmax") as case:
        case("softmax", lambda x: x.softmax(-1), x=normal(5, 37, std=2))
        case("softmax_first_axis", lambda x: x.softmax(0), x=normal(8, 3, 5))
        case("log_softmax", lambda x: x.log_softmax(-1), x=normal(5, 37, std=2))
        case("log_softmax_middle_axis", lambda x: x.log_softmax(1), x=normal(3, 8, 5))
        case(
            "special_values",
            lambda x: torch.stack([x.softmax(0), x.log_softmax(0)]),
            x=given([[1, 1, -inf, 0, 20000], [nan, inf, -inf, -inf, 20000]]),
            backward=False,
        )


def layouts() -> None:
    x = normal(3, 4, 5)
    with fixture("view") as case:
        case("reshape", lambda x: x.reshape(6, -1), x=x)
        case("flatten", lambda x: x.flatten(1, -1), x=x)
        case("squeeze", lambda x: x.squeeze(1).squeeze(0), x=normal(3, 1, 5))
        case("unsqueeze", lambda x: x.unsqueeze(-1).unsqueeze(1), x=x)
        case("permute", lambda x: x.permute(2, 0, 1), x=x)
        case("transpose", lambda x: x.transpose(0, -1), x=x)
        case("expand", lambda x: x.expand(2, -1, 4, 5), x=normal(3, 1, 5))
        case("narrow", lambda x: x.narrow(1, 1, 2), x=x)
        case("slice", lambda x: x[-2:, :, 1:100:2], x=x)
    with fixture("copy") as case:
        case("contiguous", lambda x: x.T.contiguous(), x=normal(17, 33))
        case("cast", lambda x: x.clone(), x=x)
    with fixture("concat") as case:
        case("concat", lambda a, b, c: torch.cat([a, b, c], 1), a=x, b=normal(3, 1, 5), c=normal(3, 0, 5))
        case("concat_twice", lambda a: torch.cat([a, a]), a=x)
        case("stack", lambda a, b: torch.stack([a, b], -1), a=x, b=x)
        case("split", lambda x: torch.cat(x.split([1, 2, 2], 2)[::-2], 2), x=x)
        case("chunk", lambda x: torch.cat(x.chunk(3, -1)[::-1], 2), x=x)


def products() -> None:
    with fixture("matmul") as case:
        for name, a, b in [
            ("aligned", (72, 40), (40, 24)),
            ("unaligned", (33, 19), (19, 35)),
            ("batched", (3, 5, 7), (3, 7, 9)),
            ("broadcast", (2, 1, 5, 7), (3, 7, 9)),
            ("broadcast_on_three_axes", (2, 1, 2, 5, 7), (3, 1, 7, 3)),
            ("batch_by_matrix", (2, 3, 5, 7), (7, 9)),
            ("matrix_by_batch", (5, 7), (3, 7, 9)),
            ("vector_by_vector", (19,), (19,)),
            ("matrix_by_vector", (5, 19), (19,)),
            ("vector_by_batch", (7,), (3, 7, 9)),
        ]:
            case(name, torch.matmul, a=normal(*a), b=normal(*b))
        case("transposed", lambda a, b: a.mT @ b.mT, a=normal(2, 16, 24), b=normal(2, 8, 16))

    layer = {"x": normal(2, 5, 16), "weight": normal(24, 16, std=0.25), "bias": normal(24)}
    with fixture("linear") as case:
        case("with_bias", functional.linear, backward=True, **layer)
        case("without_bias", functional.linear, x=normal(7, 13), weight=normal(5, 13))
        case("of_a_vector", functional.linear, x=normal(13), weight=normal(5, 13), bias=normal(5))
        for name, activation in {
            "relu": torch.relu,
            "gelu": functional.gelu,
            "gelu_tanh": lambda z: functional.gelu(z, approximate="tanh"),
            "silu": functional.silu,
            "sigmoid": torch.sigmoid,
            "tanh": torch.tanh,
        }.items():
            case(name, lambda x, w, b, f=activation: f(functional.linear(x, w, b)), backward=True, **layer)
        for name, inputs, outputs in [("fused", 16, 24), ("fused_unaligned", 13, 7), ("fused_long_rows", 600, 8)]:
            case(
                name,
                lambda x, w, b, residual: functional.gelu(functional.linear(x, w, b)) + residual,
                x=normal(2, 3, inputs),
                weight=normal(outputs, inputs, std=inputs**-0.5),
                bias=normal(outputs),
                residual=normal(2, 3, outputs),
            )


def embedding() -> None:
    with fixture("embedding") as case:
        case("signed_ids", lambda table, ids: table[ids], table=normal(11, 8), ids=indices(3, 7, below=11))
        case("unsigned_ids", lambda table, ids: table[ids], table=normal(11, 5), ids=indices(40, below=3))
        case("byte_ids", lambda table, ids: table[ids], table=normal(256, 3), ids=indices(2, 9, below=256))
        case("one_id", lambda table, ids: table[ids], table=normal(4, 5), ids=given(2))


if __name__ == "__main__":
    for write in [unary, binary, reduce, statistics, softmax, layouts, products, embedding]:
        write()
