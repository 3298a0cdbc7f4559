"""The rarer functions, scans, order statistics and einsum."""

import math

import torch
import torch.nn.functional as F
from cases import fixture, given, halves, indices, normal, stored, uniform

FUNCTIONS = "tan asin acos atan sinh cosh asinh acosh atanh expm1 exp2 log2 log10 erfinv lgamma digamma trunc"
SIZES = [
    0,
    1e-20,
    1e-4,
    0.1,
    0.3,
    0.5,
    0.75,
    0.89,
    0.91,
    0.99,
    0.999999,
    1,
    1.001,
    1.7,
    2,
    3.25,
    8,
    20.5,
    89,
    1e5,
    1e30,
]

with fixture("maths") as case:
    wide = torch.tensor([*SIZES, math.inf, math.nan])
    wide = torch.cat([wide, -wide])
    case.tensors["wide/x"] = wide
    for name in FUNCTIONS.split():
        case.tensors[f"wide/{name}"] = stored(getattr(torch, name)(wide.double()), torch.float32)
    for name in ["atan2", "hypot", "logaddexp", "fmod"]:
        case.tensors[f"wide/{name}"] = stored(
            getattr(torch, name)(wide.double()[:, None], wide.double()), torch.float32
        )
    case.higher("tan", lambda x: x.tan(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("asin", lambda x: x.asin(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("acos", lambda x: x.acos(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("atan", lambda x: x.atan(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("sinh", lambda x: x.sinh(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("cosh", lambda x: x.cosh(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("asinh", lambda x: x.asinh(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("atanh", lambda x: x.atanh(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("expm1", lambda x: x.expm1(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("exp2", lambda x: x.exp2(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("erfinv", lambda x: x.erfinv(), x=uniform(3, 5, low=-0.8, high=0.8))
    case.higher("log2", lambda x: x.log2(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("log10", lambda x: x.log10(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("lgamma", lambda x: x.lgamma(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("digamma", lambda x: x.digamma(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("acosh", lambda x: x.acosh(), x=uniform(3, 5, low=1.2, high=4))
    case.higher("digamma_below_zero", lambda x: x.digamma(), x=given([-0.5, -1.375, -7.625, -20.25]))
    case.higher("trunc", lambda x: x.trunc() + x, x=normal(3, 5, std=3))
    case.higher("atan2", lambda x, y: x.atan2(y), x=normal(3, 5), y=normal(5))
    case.higher("hypot", lambda x, y: x.hypot(y), x=normal(3, 5), y=normal(5))
    case.higher("fmod", lambda x, y: x.fmod(y) + x.div(y, rounding_mode="floor"), x=normal(3, 5, std=3), y=normal(5))
    case.higher(
        "clamp_tensor",
        lambda x, a, b: x.clamp(a, b),
        x=normal(3, 5),
        a=uniform(5, low=-1, high=0),
        b=uniform(3, 1, low=0.1, high=1),
    )
    case.higher("select", lambda x: x.movedim(0, -1).select(1, -2) * x.unbind(2)[1].T, x=normal(2, 3, 4))
    case.higher("roll", lambda x: F.pad(x.roll((7, -1), (2, 1))[:, 1:], (2, 1, 0, 1), "circular"), x=normal(2, 3, 4))
    case.higher("diagonal", lambda x: x.diagonal(-2, 2, 0).diag_embed(1) + x[:, 0].trace(), x=normal(4, 2, 5))
    case.higher("outer", lambda x, y: x.outer(y), x=normal(3), y=normal(4))
    case.higher(
        "einsum_chain",
        lambda a, b, c: torch.einsum("ij,kl,jk", a, b, c),
        a=normal(2, 3),
        b=normal(4, 5, std=0.5),
        c=normal(3, 4, std=0.5),
    )
    case.higher(
        "einsum_ellipsis",
        lambda a, b: torch.einsum("...ij,...jk->k...i", a, b),
        a=normal(2, 1, 3, 4, std=0.5),
        b=normal(3, 4, 2, std=0.5),
    )
    case.higher(
        "einsum_diagonal",
        lambda a, b, c: torch.einsum("iaib,ac,i->ci", a, b, c),
        a=normal(3, 2, 3, 4, std=0.5),
        b=normal(1, 5, std=0.5),
        c=normal(3),
    )
    case.higher(
        "cdist", lambda x, y: torch.cdist(x, y, 1) + torch.cdist(x, y), x=normal(2, 3, 4), y=normal(5, 4), orders=1
    )
    case.higher("cdist_by_product", lambda x, y: torch.cdist(x, y), x=normal(27, 4), y=normal(5, 4), orders=2)
    case.higher(
        "cumprod", lambda x: torch.stack([math.prod(x.unbind(1)[: n + 1]) for n in range(7)], 1), x=halves(3, 7)
    )
    case.higher("cummax", lambda x: x.cummax(0)[0], x=halves(6, 3))
    case.higher("logcumsumexp", lambda x: x.exp().cumsum(1).log(), x=normal(3, 6))
    case.higher("median", lambda x: x.median(1)[0], x=normal(3, 6))
    case.higher("quantile", lambda x: x.quantile(torch.tensor([0, 0.3, 1], dtype=x.dtype), 0), x=normal(6, 3))
    case.higher(
        "index_add", lambda x, i, y: x.index_add(1, i, y), x=normal(3, 5), i=indices(7, below=5), y=normal(3, 7)
    )
    case("logaddexp", lambda x, y: x.logaddexp(y), x=normal(3, 5), y=normal(5))
