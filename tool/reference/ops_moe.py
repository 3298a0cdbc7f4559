"""PyTorch's answers for grouped products and mixtures of experts, from loops over the experts."""

import torch
from cases import fixture, given, indices, normal, uniform
from torch import Tensor
from torch.nn import functional


def grouped() -> None:
    def linear(x: Tensor, weight: Tensor, bias: Tensor, ends: Tensor) -> Tensor:
        *groups, rest = x.tensor_split(ends)
        products = [functional.linear(*own) for own in zip(groups, weight, bias, strict=True)]
        return torch.cat([*products, rest.new_zeros(len(rest), weight.shape[1])])

    def matmul(x: Tensor, matrices: Tensor, ends: Tensor) -> Tensor:
        return linear(x, matrices.mT, torch.zeros_like(matrices[:, 0]), ends)

    with fixture("grouped") as case:
        x, ends = normal(90, 16), given([70, 70, 71, 87])
        case("linear", linear, x=x, weight=normal(4, 40, 16), bias=normal(4, 40), ends=ends)
        case("matmul", matmul, x=normal(19, 7), matrices=normal(3, 7, 5), ends=given([0, 6, 19]))


def moe() -> None:
    def route_weights(scores: Tensor, chosen: Tensor) -> Tensor:
        picked = scores.gather(1, chosen)
        return picked / picked.sum(1, keepdim=True)

    def gather(x: Tensor, chosen: Tensor) -> Tensor:
        return x[chosen.flatten().argsort(stable=True) // chosen.shape[1]]

    def combine(x: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        slots = chosen.flatten().argsort(stable=True).argsort().view_as(chosen)
        return (x[slots] * weights[..., None]).sum(1)

    def layer(x: Tensor, gate: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
        scores = (x @ gate.T).softmax(1)
        chosen = scores.topk(2).indices
        gates, ups = torch.einsum("tw,tkhw->tkh", x, gate_up[chosen]).chunk(2, -1)
        outputs = torch.einsum("tkh,tkwh->tkw", functional.silu(gates) * ups, down[chosen])
        return (outputs * route_weights(scores, chosen)[..., None]).sum(1)

    chosen = indices(11, 3, below=5)
    with fixture("moe") as case:
        case("gather", gather, x=normal(11, 8), chosen=chosen)
        case("combine", combine, x=normal(33, 132), chosen=chosen, weights=normal(11, 3))
        case("route_weights", route_weights, scores=uniform(11, 5, low=0.1, high=1), chosen=chosen)
        gate_up, down = normal(4, 16, 8, std=0.4), normal(4, 8, 8, std=0.4)
        case("layer", layer, x=normal(13, 8), gate=normal(4, 8, std=0.4), gate_up=gate_up, down=down)


if __name__ == "__main__":
    for write in [grouped, moe]:
        write()
