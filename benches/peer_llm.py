"""The language models' workloads in PyTorch. It has no packed weights, so each quantised product meets one in f16."""

from collections.abc import Callable
from functools import cache, partial

import torch
import torch.nn.functional as F
from timing import Timing, normal, on_device, replayed
from torch import Tensor

BF16, F16 = torch.bfloat16, torch.float16


@cache
def decode() -> Timing:
    """Llama-3.2-1B's shape in bf16 at position 512, compiled and in a graph."""
    width, hidden, heads, groups, size = 2048, 8192, 32, 8, 64
    shapes = [(width + 2 * groups * size, width), (width, width), (2 * hidden, width), (width, hidden)]
    layers = [[0.02 * normal(*shape, dtype=BF16) for shape in shapes] for _ in range(16)]
    caches = [[normal(1, groups, 512, size, dtype=BF16) for _ in range(2)] for _ in layers]
    table, gain, angles = normal(128256, width, dtype=BF16), normal(width, dtype=BF16), normal(size // 2, dtype=BF16)

    def turned(x: Tensor) -> Tensor:
        low, high = x.chunk(2, -1)
        return torch.cat([low * angles.cos() - high * angles.sin(), high * angles.cos() + low * angles.sin()], -1)

    def projected(x: Tensor, weight: Tensor) -> Tensor:
        return F.linear(F.rms_norm(x, [width], gain), weight)

    def step(token: Tensor) -> Tensor:
        x = table[token]
        for (qkv, output, gate_up, down), (keys, values) in zip(layers, caches, strict=True):
            q, k, v = projected(x, qkv).view(1, -1, 1, size).split([heads, groups, groups], 1)
            keys[:, :, -1:], values[:, :, -1:] = turned(k), v
            attended = F.scaled_dot_product_attention(turned(q), keys, values, enable_gqa=True)
            x = x + F.linear(attended.view(1, width), output)
            gate, up = projected(x, gate_up).chunk(2, -1)
            x = x + F.linear(F.silu(gate) * up, down)
        return projected(x, table).argmax(-1)

    return replayed(partial(torch.compile(step), torch.tensor([1], device="cuda")), 100)


def packed_attention() -> Timing:
    """A linear layer and attention with a mask, on the padded batch."""
    lengths = 16 + torch.arange(64, device="cuda") * 496 // 63
    mask = (torch.arange(512, device="cuda") < lengths[:, None])[:, None, None]
    x, weight, bias = normal(64, 512, 768, dtype=F16), 0.03 * normal(2304, 768, dtype=F16), normal(2304, dtype=F16)

    def work() -> Tensor:
        return F.scaled_dot_product_attention(
            *F.linear(x, weight, bias).view(64, 512, 3, 12, 64).permute(2, 0, 3, 1, 4), mask
        )

    return on_device(work)


def attention_72() -> Timing:
    inputs = [normal(1, 16, 5776, 72, dtype=F16) for _ in range(3)]
    return on_device(partial(F.scaled_dot_product_attention, *inputs), 4 * inputs[0].numel() * 5776, "bf16")


@cache
def product(rows: int, copies: int) -> Timing:
    x, weights = normal(rows, 14336, dtype=F16), [normal(4096, 14336, dtype=F16) for _ in range(copies)]
    return Timing(replayed(lambda: [F.linear(x, weights[i % copies]) for i in range(64)], 10).microseconds / 64)


WORKLOADS: dict[str, Callable[[], Timing]] = {
    "llama-decode": decode,
    "llama-decode-bf16": decode,
    "packed-attention": packed_attention,
    "attention-72": attention_72,
}
for name in ["f16", "bf16", "q4_0", "q8_0", "q4_k", "q6_k", "iq2_xs"]:
    WORKLOADS |= {f"quant-{name}-{rows}": partial(product, rows, 1) for rows in (1, 2, 4, 16, 32, 512, 2048)}
    WORKLOADS[f"quant-{name}-1-integer"] = partial(product, 1, 1)
    WORKLOADS[f"quant-{name}-1-rotating"] = partial(product, 1, 16)
