"""PyTorch's answers for the gates, projections, rotary embeddings, losses, codebooks and flows of tests/ops/nn."""

import math
from functools import partial

import torch
from cases import fixture, flags, given, halves, indices, normal, uniform
from torch import Tensor
from torch.nn import functional


def swiglu() -> None:
    def gated(gate: Tensor, up: Tensor) -> Tensor:
        return functional.silu(gate) * up

    with fixture("swiglu") as case:
        case("two_tensors", gated, gate=normal(3, 5, 8, std=3), up=normal(3, 5, 8))
        case("halves", lambda x: gated(*x.chunk(2, -1)), x=normal(9, 72, std=2))
        case("odd_halves", lambda x: gated(*x.chunk(2, -1)), x=normal(2, 9, 14, std=2))


def projections() -> None:
    def masked_softmax(x: Tensor, mask: Tensor) -> Tensor:
        some = mask.any(-1, keepdim=True)
        return (x * 0.5).masked_fill(~mask & some, -torch.inf).softmax(-1) * some

    linear, x = functional.linear, normal(2, 5, 16)
    wide, narrow = normal(16, 16, std=0.25), normal(8, 16, std=0.25)
    with fixture("projections") as case:
        case(
            "qkv",
            lambda x, q, k, v, bias: torch.cat([linear(x, v, bias), linear(x, k), linear(x, q)], -1),
            x=x,
            q=wide,
            k=narrow,
            v=narrow,
            bias=normal(8),
        )
        case("gate_up", lambda x, g, u: functional.silu(linear(x, g)) * linear(x, u), x=x, gate=wide, up=wide)
        case("split_heads", lambda x: x.unflatten(-1, (4, 4)).transpose(1, 2), x=x)
        case("merge_heads", lambda x: x.transpose(1, 2).flatten(2), x=normal(2, 3, 5, 4))
        case("mask_of_rows", masked_softmax, x=normal(2, 3, 19, 4), mask=flags(19, 4, true=0.4))
        case("mask_of_keys", masked_softmax, x=normal(2, 3, 5, 37), mask=flags(2, 1, 1, 37, true=0.5))


def frequencies(size: int) -> Tensor:
    return 10_000.0 ** (-torch.arange(0, size, 2, dtype=torch.float64) / size)


def turn(x: Tensor, angles: Tensor, adjacent: bool = False) -> Tensor:
    """Multiplies pairs, as complex numbers, by e to the i times their angle."""
    size = 2 * angles.shape[-1]
    pairs = x[..., :size].unflatten(-1, (-1, 2)).unbind(-1) if adjacent else x[..., :size].chunk(2, -1)
    turned = torch.view_as_real(torch.complex(*pairs) * torch.polar(torch.ones_like(angles), angles))
    return torch.cat([(turned if adjacent else turned.transpose(-1, -2)).flatten(-2), x[..., size:]], -1)


def rope() -> None:
    def counting(size: int, offset: int, x: Tensor, adjacent: bool = False) -> Tensor:
        return turn(x, (offset + torch.arange(x.shape[-2]))[:, None] * frequencies(size), adjacent)

    def sectioned(x: Tensor, positions: Tensor) -> Tensor:
        return turn(x, positions.repeat_interleave(torch.tensor([2, 3, 3]), 0).movedim(0, -1) * frequencies(16))

    with fixture("rope") as case:
        case("halves", partial(counting, 16, 3), x=normal(2, 3, 9, 16))
        case("adjacent_and_far", partial(counting, 16, 3_000_000, adjacent=True), x=normal(9, 16))
        case("partly_halves", partial(counting, 10, 0), x=normal(2, 9, 17))
        case("partly_adjacent", partial(counting, 10, 0, adjacent=True), x=normal(2, 9, 17))
        case("of_split_heads", lambda x: counting(8, 0, x.unflatten(-1, (3, 8)).transpose(1, 2)), x=normal(2, 5, 24))
        case(
            "at_positions",
            lambda x, positions: turn(x, positions[..., None] * frequencies(8)),
            x=normal(2, 2, 3, 4, 8),
            positions=given([[[[0, 7, -3, 100_000]]], [[[5, 5, 1, -70_000]]]]),
        )
        case("sections", sectioned, x=normal(2, 3, 5, 16), positions=indices(3, 2, 1, 5, below=200))
        case(
            "vision",
            lambda x, positions: turn(x, (positions.T[..., None] * frequencies(6)).flatten(1)),
            x=normal(3, 7, 12),
            positions=indices(2, 7, below=30),
        )


def loss() -> None:
    x, chance = normal(7, 12, std=2), uniform(7, 12, low=0.02, high=0.98)
    weight = torch.arange(12, dtype=torch.float64) / 4
    logits = functional.binary_cross_entropy_with_logits
    with fixture("loss") as case:
        case("mse", functional.mse_loss, x=x, target=x)
        case(
            "mse_masked",
            lambda x, target, mask: functional.mse_loss(x[mask[:, 0]], target[mask[:, 0]]),
            x=x,
            target=x,
            mask=flags(7, 1, true=0.5),
        )
        case("l1", partial(functional.l1_loss, reduction="sum"), x=halves(5, 7), target=halves(5, 7))
        case("smooth_l1", partial(functional.smooth_l1_loss, beta=1.5, reduction="none"), x=x, target=x)
        case("binary", partial(functional.binary_cross_entropy, weight=weight), x=chance, target=chance)
        case("logits", partial(logits, reduction="none"), x=normal(7, 12, std=20), target=chance)
        case("positive_weight", partial(logits, pos_weight=weight), x=x, target=chance)
        case("divergence", partial(functional.kl_div, reduction="sum"), x=x, target=chance)
        case("batch_mean", partial(functional.kl_div, reduction="batchmean"), x=x, target=chance)
        case("log_divergence", partial(functional.kl_div, reduction="none", log_target=True), x=x, target=x)


def vq() -> None:
    def nearest(x: Tensor, codebook: Tensor) -> Tensor:
        return (x[..., None, :] - codebook).square().sum(-1).argmin(-1)

    with fixture("vq") as case:
        case("assign", nearest, x=normal(3, 23, 6), codebook=normal(37, 6))
        case(
            "lookup",
            lambda x, ids: x + (torch.arange(20.0).view(5, 4)[ids] - x).detach(),
            x=normal(2, 7, 4),
            ids=indices(2, 7, below=5),
        )


def flow() -> None:
    def embedding(t: Tensor) -> Tensor:
        angles = t[:, None] * torch.exp(torch.arange(4, dtype=torch.float64) * -math.log(10_000) / 3)
        return functional.pad(torch.cat([angles.sin(), angles.cos()], 1), (0, 1))

    x, t = normal(3, 2, 5), torch.tensor([0.0, 0.999, 0.3]).double().view(3, 1, 1)
    with fixture("flow") as case:
        case("state_and_velocity", lambda a, b: torch.cat([(1 - t) * a + t * b, b - a]), noise=x, data=x)
        case("euler", lambda x, v, dt: x + dt * v, x=x, velocity=x, dt=normal(3, 1, 1))
        case("timesteps", embedding, t=given([0.0, 0.5, 1.0, 7.0, 20.0]))


if __name__ == "__main__":
    for write in [swiglu, projections, rope, loss, vq, flow]:
        write()
