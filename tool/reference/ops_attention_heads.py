"""Attention with sinks, with values of another size, and with heads past 256, by its formula."""

import torch
from cases import fixture, flags, normal
from torch import Tensor


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sinks: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    window: int | None = None,
    cap: float | None = None,
) -> Tensor:
    k, v = (x.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT / q.shape[-1] ** 0.5
    scores = scores if cap is None else cap * (scores / cap).tanh()
    scores = scores if bias is None else scores + bias
    seen = torch.ones(scores.shape[-2:], dtype=torch.bool)
    seen = seen if window is None else seen.tril().triu(1 - window)
    scores = scores.masked_fill(~(seen if mask is None else seen & mask), -torch.inf)
    if sinks is None:
        return scores.softmax(-1) @ v
    column = sinks[:, None, None].expand(*scores.shape[:-1], 1)
    return torch.cat([scores, column], -1).softmax(-1)[..., :-1] @ v


def main() -> None:
    with fixture("attention_heads") as case:
        case(
            "sinks",
            lambda q, k, v, sinks: attend(q, k, v, sinks, window=99),
            q=normal(2, 4, 19, 16),
            k=normal(2, 2, 19, 16),
            v=normal(2, 2, 19, 16),
            sinks=normal(4, std=2),
        )
        case("narrower_values", attend, q=normal(2, 11, 16), k=normal(1, 7, 16), v=normal(1, 7, 5))
        case("wider_values", attend, q=normal(2, 11, 5), k=normal(1, 7, 5), v=normal(1, 7, 16))
        case("values_of_300", attend, q=normal(1, 9, 8), k=normal(1, 5, 8), v=normal(1, 5, 300))
        case("size_512", attend, q=normal(1, 3, 512), k=normal(1, 5, 512), v=normal(1, 5, 512))
        case(
            "chunks",
            lambda q, k, v, sinks, bias, mask: attend(q, k, v, sinks, bias, mask, window=3, cap=2.0),
            q=normal(2, 2, 10, 260),
            k=normal(2, 1, 5, 260),
            v=normal(2, 1, 5, 4),
            sinks=normal(2),
            bias=normal(10, 5),
            mask=flags(2, 1, 1, 5, true=0.8),
        )
        for name, size in [("higher_sinks", 8), ("higher_chunks", 260)]:
            case.higher(
                name,
                attend,
                q=normal(2, 3, size, std=0.5),
                k=normal(1, 4, size, std=0.5),
                v=normal(1, 4, 3, std=0.5),
                sinks=normal(2),
            )


if __name__ == "__main__":
    main()
