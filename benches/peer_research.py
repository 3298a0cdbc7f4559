"""The workloads of workloads/research.rs."""

from functools import partial

import torch
import torch.nn.functional as F
from timing import Timing, normal, on_device


def conv3d() -> Timing:
    shapes = (4, 16, 56, 56, 128), (128, 3, 3, 3, 128)
    x, weight = (normal(*shape, dtype=torch.bfloat16).permute(0, 4, 1, 2, 3) for shape in shapes)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        return on_device(partial(F.conv3d, x, weight, padding=1), 2 * x.numel() * 128 * 27, "bf16")


def grid_sample() -> Timing:
    x = normal(32, 32, 256, 256)
    grid = F.affine_grid(0.9 * torch.eye(2, 3, device=x.device).expand(32, 2, 3), list(x.shape), False)
    grid = grid + torch.empty_like(grid).uniform_(-0.02, 0.02)
    return on_device(partial(F.grid_sample, x, grid, align_corners=False), 2 * x.nbytes + grid.nbytes)


def einsum() -> Timing:
    q, k = (normal(16, 1024, 16, 128) for _ in range(2))
    return on_device(partial(torch.einsum, "bqhd,bkhd->bhqk", q, k), 2 * q.numel() * 1024, "f32")


def window() -> Timing:
    """FlashAttention's own window, which skips tiles. `scaled_dot_product_attention` takes one only as a mask."""
    tokens, keys = 8192, 1024
    q, k, v = (normal(2, tokens, 32, 128, dtype=torch.bfloat16) for _ in range(3))
    flash = partial(torch.ops.aten._flash_attention_forward, window_size_left=keys - 1, window_size_right=0)
    work = partial(flash, q, k, v, None, None, tokens, tokens, 0.0, True, False)
    return on_device(work, 4 * q.numel() * keys * (1 - keys / tokens / 2), "bf16")


WORKLOADS = {"conv3d": conv3d, "grid-sample": grid_sample, "einsum": einsum, "attention-window": window}
