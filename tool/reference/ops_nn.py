"""PyTorch's answers for tests/ops/nn."""

from collections.abc import Callable
from functools import partial

import torch
from cases import Input, fixture, flags, given, halves, indices, normal
from torch import Tensor
from torch.nn import functional


def activation() -> None:
    x = normal(7, 19, std=3)
    with fixture("activation") as case:
        case("relu", torch.relu, x=given([[-2.0, 0.0, 0.5], [3.0, -0.25, 1.0]]))
        case("gelu", functional.gelu, x=x)
        case("gelu_tanh", partial(functional.gelu, approximate="tanh"), x=x)
        case("silu", functional.silu, x=x)
        case("sigmoid", torch.sigmoid, x=x)
        case("gelu_quick", lambda x: x * torch.sigmoid(1.702 * x), x=x)
        case("mish", functional.mish, x=x)
        case("softplus", functional.softplus, x=normal(7, 19, std=9))
        case("softplus_with", partial(functional.softplus, beta=2, threshold=3), x=x)
        case("leaky_relu", partial(functional.leaky_relu, negative_slope=0.125), x=halves(5, 7))
        case("elu", partial(functional.elu, alpha=0.5), x=halves(5, 7))


def layer_norm() -> None:
    def norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], weight, bias, eps)

    with fixture("layer_norm") as case:
        case("affine", norm, x=normal(2, 5, 48), weight=normal(48), bias=normal(48))
        case("plain", partial(norm, eps=0.5), x=normal(5, 37))
        case("weight_only", norm, x=normal(37), weight=normal(37))
        case("bias_only", lambda x, bias: norm(x, None, bias), x=normal(5, 37), bias=normal(37))
        case("several_strips", norm, x=normal(131, 7), weight=normal(7), bias=normal(7))
        case("rms", lambda x, weight: functional.rms_norm(x, (48,), weight, 1e-5), x=normal(9, 48), weight=normal(48))
        case("rms_plain", lambda x: functional.rms_norm(x, (37,), eps=0.5), x=normal(5, 37))
        case("unit_length", partial(functional.normalize, dim=1), x=normal(2, 37, 3))
        case("some_shorter_than_eps", partial(functional.normalize, dim=-1, eps=2.0), x=normal(19, 4))
        case(
            "rms_gated",
            lambda x, gate, weight: functional.rms_norm(x, (48,), weight, 1e-5) * functional.silu(gate),
            x=normal(9, 48),
            gate=normal(9, 48),
            weight=normal(48),
        )


def attention() -> None:
    def attend(causal: bool = False, scale: float | None = None) -> Callable[..., Tensor]:
        def op(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
            seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool)
            seen = seen.tril() if causal else seen
            seen = seen if mask is None else seen & mask
            return functional.scaled_dot_product_attention(q, k, v, seen, scale=scale, enable_gqa=q.dim() > 2)

        return op

    with fixture("attention") as case:
        for name, op, query, key, mask in [
            ("causal", attend(causal=True), (1, 2, 70, 16), (1, 2, 70, 16), None),
            ("size_5", attend(), (2, 2, 67, 5), (2, 2, 35, 5), None),
            ("size_40_scaled", attend(scale=0.25), (2, 9, 40), (2, 33, 40), None),
            ("size_64_causal", attend(causal=True), (67, 64), (67, 64), None),
            ("size_128", attend(), (17, 128), (35, 128), None),
            ("size_256", attend(), (5, 256), (18, 256), None),
            ("grouped_heads", attend(causal=True), (2, 6, 9, 16), (2, 2, 9, 16), None),
            ("one_query", attend(), (1, 2, 1, 16), (1, 1, 131, 16), None),
            ("causal_with_more_keys", attend(causal=True), (9, 16), (70, 16), None),
            ("causal_with_more_queries", attend(causal=True), (70, 16), (9, 16), None),
            ("past_512_queries", attend(causal=True), (530, 8), (530, 8), None),
            ("masked", attend(), (2, 2, 19, 16), (2, 1, 37, 16), (2, 1, 19, 37)),
            ("masked_keys_and_causal", attend(causal=True), (2, 35, 8), (2, 35, 8), (2, 1, 35)),
        ]:
            masks = {"mask": flags(*mask, true=0.5)} if mask else {}
            case(name, op, backward=True, q=normal(*query), k=normal(*key), v=normal(*key), **masks)
        case(
            "biased",
            lambda q, k, v, bias: functional.scaled_dot_product_attention(
                q, k, v, bias.masked_fill(torch.ones(70, 35, dtype=torch.bool).triu(1), -torch.inf)
            ),
            q=normal(2, 2, 70, 16),
            k=normal(2, 2, 35, 16),
            v=normal(2, 2, 35, 16),
            bias=normal(2, 1, 35),
        )
        case(
            "packed_projections",
            lambda x: attend(causal=True)(*x.permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2),
            x=normal(2, 11, 3, 2, 16),
        )


def cross_entropy() -> None:
    def fused(x: Tensor, weight: Tensor, targets: Tensor, bias: Tensor | None = None) -> Tensor:
        return loss(functional.linear(x, weight, bias).flatten(0, -2), targets.flatten())

    def ignoring(targets: Input) -> Input:
        return lambda: targets().index_fill(-1, torch.tensor([1, 4]), -100)

    loss, x, targets = functional.cross_entropy, normal(9, 37, std=2), indices(9, below=37)
    with fixture("cross_entropy") as case:
        case("mean", loss, x=x, targets=ignoring(targets))
        case("sum", partial(loss, reduction="sum"), x=x, targets=targets)
        case("batch_mean", lambda x, targets: loss(x, targets, reduction="sum") / 9, x=x, targets=ignoring(targets))
        case("unreduced", partial(loss, reduction="none"), x=x, targets=ignoring(targets))
        case("ignore_index", partial(loss, ignore_index=2), x=normal(19, 4), targets=indices(19, below=4))
        case("one_row", loss, x=normal(37), targets=given(36))
        case("spatial", partial(loss, reduction="none"), x=normal(2, 4, 3, 5), targets=indices(2, 3, 5, below=4))
        weight = torch.arange(37, dtype=torch.float64) / 16
        case("weighted", partial(loss, weight=weight), x=x, targets=ignoring(targets))
        case("smoothed", partial(loss, label_smoothing=0.25), x=x, targets=ignoring(targets))
        case("weighted_and_smoothed", partial(loss, weight=weight, label_smoothing=0.25), x=x, targets=targets)
        case("masked", lambda x, t, mask: loss(x[mask], t[mask]), x=x, targets=targets, mask=flags(9, true=0.5))
        case("nll", partial(functional.nll_loss, weight=weight), x=x, targets=ignoring(targets))
        case(
            "accuracy",
            lambda x, targets, mask: ((x.argmax(1) == targets) & mask).sum(),
            x=halves(9, 3, 11),
            targets=indices(9, 11, below=3),
            mask=flags(11, true=0.7),
        )
        case(
            "linear_smoothed",
            lambda x, w, targets: loss(x @ w.T, targets, weight=weight, label_smoothing=0.25),
            x=normal(9, 16),
            weight=normal(37, 16, std=0.25),
            targets=targets,
        )
        case(
            "linear_65_classes",
            fused,
            x=normal(2, 9, 16),
            weight=normal(65, 16, std=0.25),
            targets=ignoring(indices(2, 9, below=65)),
            bias=normal(65),
        )
        case("linear_without_bias", fused, x=normal(9, 16), weight=normal(40, 16, std=0.25), targets=targets)
        case(
            "linear_unreduced",
            lambda x, weight, targets: loss(x @ weight.T, targets, reduction="none", ignore_index=0),
            x=normal(19, 16),
            weight=normal(3, 16, std=0.25),
            targets=indices(19, below=3),
        )


if __name__ == "__main__":
    for write in [activation, layer_norm, attention, cross_entropy]:
        write()
