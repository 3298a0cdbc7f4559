"""The workloads of workloads/linalg.rs. The forms with `_ex` do not wait for the device to report errors."""

from functools import partial

import torch
from timing import Timing, normal, on_device, on_wall

BATCHED, LARGE = (16384, 32, 32), (2048, 2048)


def solve(*shape: int) -> Timing:
    return on_wall(partial(torch.linalg.solve_ex, normal(*shape), normal(*shape[:-1], 1)), 20)


def cholesky(*shape: int) -> Timing:
    root = normal(*shape)
    a = root @ root.mT / shape[-1] + torch.eye(shape[-1], device=root.device)
    return on_wall(partial(torch.linalg.cholesky_ex, a), 50)


def svd(*shape: int) -> Timing:
    return on_wall(partial(torch.linalg.svd, normal(*shape), full_matrices=False), 2, warmup=1)


def rfft(*shape: int) -> Timing:
    x = normal(*shape)
    return on_device(partial(torch.fft.rfft, x), 2 * x.nbytes)


WORKLOADS = {
    "solve-batched": partial(solve, *BATCHED),
    "solve-large": partial(solve, *LARGE),
    "cholesky-batched": partial(cholesky, *BATCHED),
    "cholesky-large": partial(cholesky, *LARGE),
    "svd-batched": partial(svd, *BATCHED),
    "svd-large": partial(svd, *LARGE),
    "rfft-batched": partial(rfft, 65536, 1024),
    "rfft-large": partial(rfft, 1 << 24),
}
