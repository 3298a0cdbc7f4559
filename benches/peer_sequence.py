"""The workloads of workloads/sequence.rs in PyTorch."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from timing import Timing, normal, on_device, on_wall
from torch import Tensor, nn


def gru() -> Timing:
    layer, x = nn.GRU(256, 256, batch_first=True).cuda(), normal(64, 512, 256)
    return on_device(lambda: layer(x)[0].sum().backward())


def mamba3(batch: int = 8, tokens: int = 4096, heads: int = 16, size: int = 64) -> Timing:
    """Only the state's recurrence is in the loop. All that works on whole sequences is done outside it."""
    x, z, dy = (normal(batch, tokens, heads, size) for _ in range(3))
    b, c, angles = (normal(batch, tokens, 1, width) for width in (size, size, size // 4))
    dt, trap = F.softplus(normal(batch, tokens, heads, 1, 1) - 3), normal(batch, tokens, heads, 1, 1)
    a_dt, b_bias, c_bias, d = -dt, *(torch.ones(heads, width, device="cuda") for width in (size, size, 1))
    leaves = [leaf.requires_grad_() for leaf in (x, z, b, c, angles, dt, trap, a_dt, b_bias, c_bias, d)]

    def work() -> object:
        phases = F.pad((math.pi * angles.tanh() * dt[..., 0]).cumsum(1), [0, size // 4])
        turn = torch.complex(phases.cos(), phases.sin())

        def turned(v: Tensor) -> Tensor:
            return torch.view_as_real(torch.view_as_complex(v.unflatten(-1, (-1, 2))) * turn).flatten(-2)

        each = x[..., None], turned(b + b_bias)[..., None, :], turned(c + c_bias)[..., None]
        factors = a_dt.exp(), dt * trap.sigmoid(), dt * (-trap).sigmoid()
        state = earlier = torch.zeros((), device="cuda")
        outputs = []
        for value, key, query, decay, own, given in zip(*(v.unbind(1) for v in (*each, *factors)), strict=True):
            written = value * key
            state, earlier = torch.addcmul(decay * torch.addcmul(state, given, earlier), own, written), written
            outputs.append(state @ query)
        return torch.autograd.grad((torch.stack(outputs, 1)[..., 0] + d * x) * F.silu(z), leaves, dy)

    return on_wall(work, 2, warmup=1)


WORKLOADS: dict[str, Callable[[], Timing]] = {"gru": gru, "mamba3": mamba3}
