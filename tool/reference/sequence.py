"""Writes the fixtures of tests/ops/sequence: PyTorch's layers, and the papers' recurrences as plain loops in f64.

Long sequences would make large files. So an input is stored as the settings of a hash, and a result is folded: element
i is added to sum i mod FOLD. tests/ops/sequence/folded.rs does the same.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from cases import FIXTURES
from safetensors.torch import save_file
from torch import Tensor

FOLD = 251
LENGTHS = [1, 63, 64, 65, 4096]


class Noise(NamedTuple):
    """128 levels within `scale` of `shift`. Halves hold them if `scale` is a power of two and `shift` 0 or the same."""

    shape: Sequence[int]
    scale: float = 1
    shift: float = 0

    def draw(self, seed: int) -> Tensor:
        x = (torch.arange(math.prod(self.shape)) * 0x3779B1 + seed * 40503) & 0xFFFFFFFF
        for _ in range(2):
            x = (x ^ x >> 15) * 0x2C1B3C6D & 0xFFFFFFFF
        return ((x >> 25).double() / 64 - 1).view(*self.shape) * self.scale + self.shift


def folded(x: Tensor) -> Tensor:
    x = x.detach().flatten()
    return (F.pad(x, [0, -len(x) % FOLD]).view(-1, FOLD).sum(0) if len(x) > FOLD else x).float().clone()


tensors: dict[str, Tensor] = {}


def case(name: str, op: Callable[..., Sequence[Tensor]], inputs: dict[str, Noise], backward: bool = True) -> None:
    drawn = {}
    for key, noise in inputs.items():
        seed = zlib.crc32(f"{name}/{key}".encode()) >> 12
        tensors[f"{name}/input/{key}"] = torch.tensor([seed, noise.scale, noise.shift, *noise.shape]).float()
        drawn[key] = noise.draw(seed).requires_grad_(backward)
    outputs = op(**drawn)
    for index, y in enumerate(outputs):
        tensors[f"{name}/y/{index}"], tensors[f"{name}/shape/{index}"] = folded(y), torch.tensor(y.shape).int()
    if backward:
        y = torch.cat([y.flatten() for y in outputs])
        gradients = torch.autograd.grad(y, list(drawn.values()), Noise(y.shape).draw(0))
        tensors.update({f"{name}/gradient/{key}": folded(d) for key, d in zip(drawn, gradients, strict=True)})


def recurrent(
    kind: str, x: Tensor, h: Tensor | None = None, c: Tensor | None = None, **weights: Tensor
) -> list[Tensor]:
    sizes, bias = (x.shape[-1], weights["weight_hh"].shape[1]), "bias_ih" in weights
    name = {"tanh": "RNN", "relu": "RNN", "gru": "GRU", "lstm": "LSTM"}[kind]
    settings = {"nonlinearity": kind} if name == "RNN" else {}
    if x.dim() == 2:
        cell = getattr(torch.nn, f"{name}Cell")(*sizes, bias=bias, **settings)
        state = torch.func.functional_call(cell, weights, (x, h if c is None else (h, c)))
        return list(state) if kind == "lstm" else [state]
    layer = getattr(torch.nn, name)(*sizes, bias=bias, batch_first=True, **settings)
    first = None if h is None else h[None] if c is None else (h[None], c[None])
    y, last = torch.func.functional_call(layer, {f"{key}_l0": w for key, w in weights.items()}, (x, first))
    return [y, *(part[0] for part in (last if kind == "lstm" else [last]))]


def recurrent_case(name: str, kind: str, axes: list[int], hidden: int, bare: bool = False) -> None:
    width, scale = hidden * {"gru": 3, "lstm": 4}.get(kind, 1), 2.0 ** -math.ceil(math.log2(hidden) / 2)
    inputs = {"x": Noise(axes), "weight_ih": Noise([width, axes[-1]], 0.5), "weight_hh": Noise([width, hidden], scale)}
    if not bare:
        inputs |= {"bias_ih": Noise([width], 0.5), "bias_hh": Noise([width], 0.5), "h": Noise([axes[0], hidden])}
        inputs |= {"c": Noise([axes[0], hidden])} if kind == "lstm" else {}
    case(name, partial(recurrent, kind), inputs)


def mamba3(mimo: bool, known: int = 0, **inputs: Tensor) -> list[Tensor]:
    """Token by token. The state after the first `known` tokens passes no gradient, and their outputs are left out."""
    x, b, c, dt, trap = (inputs[key] for key in ["x", "b", "c", "dt", "trap"])
    b, c = (keys if mimo else keys[:, :, None] for keys in (b, c))
    heads, (rank, groups, size) = x.shape[2], b.shape[2:]

    def parameter(name: str, absent: float) -> Tensor:
        return inputs[name].view(heads, rank, -1) if name in inputs else torch.tensor(absent)

    def as_complex(keys: Tensor, bias: str) -> Tensor:
        keys = keys.repeat_interleave(heads // groups, 3).transpose(2, 3) + parameter(bias, 0)
        return torch.complex(*(keys.chunk(2, -1) if mimo else (keys[..., ::2], keys[..., 1::2])))

    b, c, x = as_complex(b, "b_bias"), as_complex(c, "c_bias"), x[:, :, :, None] * parameter("mimo_x", 1)
    x = x.expand(-1, -1, -1, rank, -1)
    angles = F.pad(math.pi * inputs["angles"].tanh() * dt[..., None], [0, size // 2 - inputs["angles"].shape[-1]])
    # The complex form of the paper: the state itself turns, and b and c do not.
    decay = torch.exp(inputs["a_dt"][..., None] - 1j * angles)[..., None, :]
    own, given = ((dt * torch.sigmoid(sign * trap))[..., None, None] for sign in (1, -1))
    state = earlier = torch.zeros(())
    outputs = []
    for t, (xt, bt, ct, *factors) in enumerate(zip(*(v.unbind(1) for v in (x, b, c, decay, own, given)), strict=True)):
        if t == known:
            state, earlier = state.detach(), earlier.detach()
        written = torch.einsum("bhrp,bhrn->bhpn", xt + 0j, bt)
        state, earlier = factors[0] * (state + factors[2] * earlier) + factors[1] * written, written
        outputs.append(torch.einsum("bhpn,bhrn->bhrp", state, ct.conj()).real)
    y = torch.stack(outputs, 1) + (inputs["d"][:, None, None] * x if "d" in inputs else 0)
    if "z" in inputs:
        y = y * F.silu(inputs["z"][:, :, :, None] * parameter("mimo_z", 1))
    y = y.transpose(2, 3) if mimo and "mimo_o" not in inputs else (y * parameter("mimo_o", 1)).sum(3)
    return [y[:, known:]]


def mamba3_inputs(
    axes: list[int], rank: int, groups: int, size: int, angles: list[int], bare: bool
) -> dict[str, Noise]:
    """`axes` are those of x, and a rank of 0 is SISO. A token's decay is between 0.94 and 1, so chunks are linked."""
    leading, (heads, width), ranks = axes[:2], axes[2:], [rank] * (rank > 0)
    keys, each_head = Noise([*leading, *ranks, groups, size]), [*leading, heads]
    inputs = {"x": Noise(axes), "b": keys, "c": keys, "angles": Noise([*leading, *angles], 2)}
    inputs |= {
        "dt": Noise(each_head, 0.25, 0.25),
        "a_dt": Noise(each_head, 2**-5, -(2**-5)),
        "trap": Noise(each_head, 2),
    }
    if not bare:
        inputs |= dict.fromkeys(["b_bias", "c_bias"], Noise([heads, *ranks, size]))
        inputs |= {"z": Noise(axes, 2), "d": Noise([heads])}
        inputs |= dict.fromkeys(["mimo_x", "mimo_z", "mimo_o"] if rank else [], Noise([heads, rank, width]))
    return inputs


def preprocess(heavy_tail: bool, keys: list[int], projected: Tensor, dt_bias: Tensor, **norms: Tensor) -> list[Tensor]:
    """For 2 heads of 4, 2 angles and a floor of a half."""
    z, x, b, c, dt, a, trap, angles = projected.split([8, 8, *[math.prod(keys)] * 2, 2, 2, 2, 2], -1)
    b, c = (F.rms_norm(v.unflatten(-1, keys), keys[-1:], norms.get(k), 1e-5) for v, k in [(b, "b_norm"), (c, "c_norm")])
    dt, rate = (
        F.softplus(dt + dt_bias),
        torch.where(a > 0, 1 + a, 1 / (1 - a.clamp(max=0))) if heavy_tail else F.softplus(a),
    )
    heads = [v.unflatten(-1, [2, 4]) for v in (x, z)]
    return [*heads, b, c, dt, -rate.clamp(min=0.5) * dt, trap, angles[..., None, :]]


def wkv(r: Tensor, k: Tensor, v: Tensor, w: Tensor, state: Tensor, **rest: Tensor) -> list[Tensor]:
    outputs = []
    for t in range(r.shape[1]):
        row, written, decay = r[:, t, :, None], k[:, t, :, :, None] @ v[:, t, :, None], w[:, t].diag_embed()
        if "u" in rest:
            outputs.append(row @ (state + rest["u"].diag_embed() @ written))
            state = decay @ state + written
        else:
            state = state @ (decay + rest["a"][:, t, :, :, None] @ rest["b"][:, t, :, None]) + written.mT
            outputs.append(row @ state.mT)
    return [torch.stack(outputs, 1)[:, :, :, 0], state]


def gated_delta(
    q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, beta: Tensor, state: Tensor | None = None
) -> list[Tensor]:
    q, k = (x.repeat_interleave(v.shape[2] // x.shape[2], 2) for x in (q, k))
    state = q.new_zeros(q.shape[0], q.shape[2], q.shape[3], v.shape[3]) if state is None else state
    outputs = []
    for t in range(q.shape[1]):
        state = state * log_decay[:, t, :, None, None].exp()
        missing = v[:, t, :, None] - k[:, t, :, None] @ state
        state = state + beta[:, t, :, None, None] * k[:, t, :, :, None] @ missing
        outputs.append(q[:, t, :, None] @ state)
    return [torch.stack(outputs, 1)[:, :, :, 0], state]


def gated_delta_case(name: str, keys: list[int], values: list[int], decay: float = 2**-4, fresh: bool = False) -> None:
    """`keys` is their shape, and `values` their heads and size. No key is longer than 1."""
    (batch, tokens, _, key_size), (heads, value_size) = keys, values
    inputs = {
        "q": Noise(keys),
        "k": Noise(keys, 2 ** -math.ceil(math.log2(key_size) / 2)),
        "v": Noise([batch, tokens, *values]),
        "log_decay": Noise([batch, tokens, heads], decay, -decay),
        "beta": Noise([batch, tokens, heads], 0.5, 0.5),
    }
    state = {} if fresh else {"state": Noise([batch, heads, key_size, value_size])}
    case(f"delta_{name}", gated_delta, inputs | state)


def main() -> None:
    for kind in ["tanh", "relu", "gru", "lstm"]:
        recurrent_case(f"{kind}_cell", kind, [3, 5], 7)
        for steps in LENGTHS if kind != "relu" else [9]:
            recurrent_case(f"{kind}_{steps}", kind, [2, steps, 4], 8)
    recurrent_case("lstm_cell_bare", "lstm", [3, 5], 7, bare=True)
    recurrent_case("gru_odd", "gru", [3, 6, 5], 7, bare=True)
    recurrent_case("lstm_crowd", "lstm", [531, 3, 4], 8)
    recurrent_case("gru_wide", "gru", [3, 4, 4], 132)
    recurrent_case("lstm_wide", "lstm", [2, 3, 4], 516)

    for tokens in LENGTHS:
        case(f"siso_{tokens}", partial(mamba3, False), mamba3_inputs([1, tokens, 2, 4], 0, 1, 8, [1, 2], False))
    for tokens in [1, 15, 16, 17, 4096]:
        case(f"mimo_{tokens}", partial(mamba3, True), mamba3_inputs([1, tokens, 2, 4], 4, 1, 8, [1, 2], False))
    case("siso_odd", partial(mamba3, False), mamba3_inputs([2, 67, 4, 3], 0, 2, 6, [4, 3], True))
    case("mimo_odd", partial(mamba3, True), mamba3_inputs([2, 23, 4, 3], 3, 2, 6, [4, 1], True))
    case("siso_wide", partial(mamba3, False), mamba3_inputs([2, 130, 2, 64], 0, 1, 128, [1, 32], False))
    fleeting = mamba3_inputs([1, 70, 2, 4], 0, 1, 8, [1, 2], False) | {"a_dt": Noise([1, 70, 2], 32, -32)}
    case("siso_fleeting", partial(mamba3, False), fleeting)
    case("siso_continued", partial(mamba3, False, 4), mamba3_inputs([2, 72, 2, 4], 0, 1, 8, [1, 2], False))
    case("mimo_continued", partial(mamba3, True, 4), mamba3_inputs([2, 24, 2, 4], 4, 1, 8, [1, 2], False))
    norms = dict.fromkeys(["b_norm", "c_norm"], Noise([8], 1, 1))
    case(
        "preprocess",
        partial(preprocess, True, [1, 8]),
        {"projected": Noise([2, 5, 40], 4), "dt_bias": Noise([2]), **norms},
    )
    case(
        "preprocess_mimo",
        partial(preprocess, False, [3, 2, 8]),
        {"projected": Noise([5, 120], 4), "dt_bias": Noise([2])},
    )

    shapes = {
        "64": [2, 9, 2, 64],
        "odd": [2, 7, 3, 5],
        "128": [1, 5, 1, 128],
        "1": [2, 1, 2, 8],
        "4096": [2, 4096, 1, 8],
    }
    for name, axes in shapes.items():
        inputs = dict.fromkeys("rkv", Noise(axes)) | {"w": Noise(axes, 2**-4, 1 - 2**-4)}
        inputs["state"] = Noise([axes[0], *axes[2:], axes[3]])
        case(f"wkv6_{name}", wkv, inputs | {"u": Noise(axes[2:])}, backward=False)
        case(f"wkv7_{name}", wkv, inputs | dict.fromkeys("ab", Noise(axes, 2**-3)), backward=False)

    for tokens in [1, 64, 65]:
        gated_delta_case(str(tokens), [2, tokens, 1, 8], [2, 8])
    gated_delta_case("long", [1, 4200, 1, 4], [1, 4], fresh=True)
    gated_delta_case("odd", [1, 7, 2, 5], [6, 11])
    gated_delta_case("wide", [1, 70, 1, 128], [1, 128])
    gated_delta_case("fleeting", [1, 65, 1, 8], [2, 8], decay=32)
    save_file(tensors, FIXTURES / "sequence.safetensors")


if __name__ == "__main__":
    main()
