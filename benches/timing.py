"""The clocks and the inputs that PyTorch's workloads share."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from triton.testing import do_bench

Work = Callable[[], object]
Loss = Callable[[], Tensor]


class Timing(NamedTuple):
    microseconds: float
    # The least that the job needs of what bounds it: "bytes" moved, or operations in "bf16" or "f32".
    amount: float = 0
    kind: str = "bytes"
    # For a step whose peer is compiled, its time without that.
    eager_microseconds: float | None = None


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def on_device(work: Work, amount: float = 0, kind: str = "bytes") -> Timing:
    """The median by CUDA events, with the cache cleared before each run."""
    return Timing(1e3 * do_bench(work, warmup=50, rep=150, return_mode="median"), amount, kind)


def on_wall(work: Work, runs: int, warmup: int = 5) -> Timing:
    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work()
        torch.cuda.synchronize()
        return 1e6 * (time.perf_counter() - start) / count

    timed(warmup)
    return Timing(timed(runs))


def replayed(work: Work, runs: int) -> Timing:
    # A capture needs its warm-up on a side stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        on_wall(work, 1)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    return on_wall(graph.replay, runs)


def at_its_best(train: Callable[[Loss], None], loss: Loss, runs: int) -> Timing:
    """A training step with its loss compiled, in a CUDA graph, and beside that its time when eager."""
    # Otherwise an earlier model would make the shapes of this one dynamic.
    torch.compiler.reset()
    best = replayed(partial(train, torch.compile(loss)), runs)
    return best._replace(eager_microseconds=on_wall(partial(train, loss), 20).microseconds)
