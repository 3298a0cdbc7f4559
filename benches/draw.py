"""Draws seeded cases for the sweep: shapes of real models, and awkward ones."""

from collections.abc import Callable, Iterator
from math import prod
from random import Random
from typing import Any

Input = dict[str, list[int]]
# The op, its inputs and its numbers.
Drawn = tuple[str, list[Input], list[int]]

WIDTHS = [256, 384, 512, 768, 1024, 1280, 2048, 3072, 4096, 11008, 300, 1000, 1023]
ROWS = [1, 2, 4, 8, 16, 32, 77, 128, 197, 512, 1500, 4096, 8192, 32768]
# The channels and the side of a feature map.
MAPS = [(3, 224), (32, 112), (64, 56), (96, 56), (128, 28), (256, 14), (320, 64), (512, 7), (21, 128), (144, 35)]
MOST_ELEMENTS = 1 << 26


def plain(*shape: int) -> Input:
    return {"shape": list(shape)}


def matrices(rng: Random, *shape: int) -> Input:
    order = list(range(len(shape)))
    return {"shape": list(shape), "order": order[:-2] + order[-2:][:: rng.choice([1, -1])]}


def images(rng: Random) -> Input:
    channels, side = rng.choice(MAPS)
    return {
        "shape": [rng.choice([8, 32, 64, 128]), channels, side, side],
        "order": rng.choice([[0, 1, 2, 3], [0, 2, 3, 1]]),
    }


def anything(rng: Random) -> Input:
    shape = [rng.choice([2, 3, 5, 8, 12, 16, 21, 64, 100, 128, 197, 768, 1024]) for _ in range(rng.randint(1, 4))]
    shape.insert(rng.randint(0, len(shape)), max(2, (1 << rng.randint(23, 25)) // prod(shape)))
    return plain(*shape)


def linear(rng: Random) -> Drawn:
    k, n = rng.choice(WIDTHS), rng.choice([*WIDTHS, 2, 10, 64, 32000])
    return "linear", [plain(rng.choice(ROWS), k), plain(n, k), plain(n)][: rng.choice([2, 3])], []


def matmul(rng: Random) -> Drawn:
    batch = rng.choice([1, 12, 96, 1024, 65536])
    sizes = [3, 4, 8, 16, 49, 64, 128, 197, 512] if batch > 1 else [1, 3, 16, 64, 500, 2048, 4096, 100_000, 1 << 20]
    m, k, n = (rng.choice(sizes) for _ in range(3))
    if batch * m * n > MOST_ELEMENTS:
        return matmul(rng)
    return "matmul", [matrices(rng, batch, m, k), matrices(rng, batch, k, n)], []


def attention(rng: Random) -> Drawn:
    batch, heads, size = rng.choice([1, 2, 8, 32]), rng.choice([8, 12, 32]), rng.choice([32, 64, 64, 80, 128, 128, 256])
    keys = rng.choice([49, 77, 197, 512, 1024, 1500, 4096])
    queries = rng.choice([keys, keys, keys, 1, 4, 64, 1024])
    shared = plain(batch, heads // rng.choice([1, 1, 4]), keys, size)
    if batch * heads * queries * keys > 1 << 28:
        return attention(rng)
    return (
        "attention",
        [plain(batch, heads, queries, size), shared, shared],
        [int(queries == keys and rng.random() < 0.5)],
    )


def convolution(rng: Random) -> Drawn:
    x = images(rng)
    channels = x["shape"][1]
    taps, stride, filters = rng.choice([1, 3, 3, 3, 5, 7]), rng.choice([1, 1, 2]), rng.choice([32, 64, 128, 256])
    groups = rng.choice([1, 1, 1, channels, 32 if channels % 32 == 0 else 1])
    filters = channels if groups > 1 else filters
    if rng.random() < 0.15:
        shapes = [plain(x["shape"][0], channels, rng.choice([500, 3000])), plain(filters, channels // groups, taps)]
        return "conv1d", shapes, [stride, taps // 2, groups]
    if rng.random() < 0.15 and channels > 3:
        return "conv_transpose2d", [x, {**x, "shape": [channels, 32, 4, 4]}], [2, 1, 1]
    return "conv2d", [x, {**x, "shape": [filters, channels // groups, taps, taps]}], [stride, taps // 2, groups]


def pooling(rng: Random) -> Drawn:
    x, op = images(rng), rng.choice(["max_pool2d", "avg_pool2d", "nearest", "bilinear"])
    return (
        op,
        [x],
        rng.choice([[2, 2, 0], [3, 2, 1], [3, 1, 1]]) if "pool" in op else [x["shape"][2] * rng.choice([1, 3, 4]) // 2],
    )


def reduction(rng: Random) -> Drawn:
    x, op = anything(rng), rng.choice(["sum", "sum", "max", "var", "cumsum", "softmax", "softmax"])
    return op, [x], sorted(rng.sample(range(len(x["shape"])), rng.choice([1, 2]) if op == "sum" else 1))


def norm(rng: Random) -> Drawn:
    if rng.random() < 0.4:
        width = rng.choice([64, 96, *WIDTHS])
        return "layer_norm", [plain((1 << 24) // width, width), plain(width), plain(width)], []
    x = images(rng)
    inputs = [x, plain(x["shape"][1]), plain(x["shape"][1])]
    return (
        ("group_norm", inputs, [32]) if x["shape"][1] % 32 == 0 and rng.random() < 0.5 else ("batch_norm", inputs, [])
    )


def elementwise(rng: Random) -> Drawn:
    x, op = anything(rng), rng.choice(["add", "mul", "mul", "gelu", "contiguous", "contiguous", "concat"])
    order = rng.sample(range(len(x["shape"])), len(x["shape"]))
    if op == "concat":
        return op, [x, x], [order[0]]
    if op in ("add", "mul"):
        return op, [x, plain(*(rng.choice([1, size]) for size in x["shape"]))], []
    return op, [{**x, "order": order} if op == "contiguous" or rng.random() < 0.5 else x], []


KINDS: list[Callable[[Random], Drawn]] = [linear, matmul, attention, convolution, pooling, reduction, norm, elementwise]


def cases(seed: int) -> Iterator[dict[str, Any]]:
    """The kinds take turns, without end."""
    rng = Random(seed)
    while True:
        for kind in KINDS:
            op, inputs, args = kind(rng)
            while max(prod(each["shape"]) for each in inputs) > MOST_ELEMENTS:
                op, inputs, args = kind(rng)
            dtype, backward = rng.choice(["f32", "f16", "bf16", "bf16"]), rng.random() < 0.35 and op != "contiguous"
            shapes = ["x".join(map(str, each["shape"])) + layout(each) for each in inputs[:2]]
            name = ":".join([op + "-backward" * backward, dtype, *shapes, *map(str, args)])
            yield {"name": name, "op": op, "dtype": dtype, "inputs": inputs, "args": args, "backward": backward}


def layout(description: Input) -> str:
    order = description.get("order", [])
    return "" if order == sorted(order) else "@" + "".join(map(str, order))
