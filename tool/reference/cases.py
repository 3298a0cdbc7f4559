"""Writes the fixtures that `cases!` in tests/ops reads: inputs, and PyTorch's outputs and gradients in f64."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "ops"

# Inputs are drawn inside their case, from its own seed, so that a new case changes no other.
Input = Callable[[], Tensor]


def normal(*shape: int, std: float = 1.0) -> Input:
    return lambda: torch.randn(shape, dtype=torch.float64) * std


def uniform(*shape: int, low: float, high: float) -> Input:
    return lambda: low + (high - low) * torch.rand(shape, dtype=torch.float64)


def halves(*shape: int) -> Input:
    """Multiples of a half in [-3, 3], so that there are ties and zeros."""
    return lambda: torch.randint(-6, 7, shape).double() / 2


def indices(*shape: int, below: int) -> Input:
    return lambda: torch.randint(below, shape)


def flags(*shape: int, true: float) -> Input:
    return lambda: torch.rand(shape) < true


def given(values: object) -> Input:
    return lambda: torch.tensor(values)


def exact(x: Tensor) -> Tensor:
    """Floats near `x` that f16 and bf16 both hold, so that one reference serves every type."""
    return x.bfloat16().half().double() if x.is_floating_point() else x


def stored(x: Tensor, floats: torch.dtype) -> Tensor:
    dtype = floats if x.is_floating_point() else torch.uint8 if x.dtype == torch.bool else torch.int32
    return x.detach().to(dtype).contiguous().clone()


@dataclass
class Cases:
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def __call__(self, name: str, op: Callable[..., Tensor], *, backward: bool = True, **inputs: Input) -> None:
        """Adds a case. `op` takes the inputs in order; the Rust side takes them by name."""
        assert f"{name}/y" not in self.tensors, f"two cases are named {name}"
        torch.manual_seed(zlib.crc32(name.encode()))
        drawn = {key: exact(draw()) for key, draw in inputs.items()}
        floats = {key: x.requires_grad_(backward) for key, x in drawn.items() if x.is_floating_point()}
        y = op(*drawn.values())
        self.tensors |= {f"{name}/input/{key}": stored(x, torch.float16) for key, x in drawn.items()}
        self.tensors[f"{name}/y"] = stored(y, torch.float32)
        if y.requires_grad:
            dy = exact(torch.randn(y.shape))
            self.tensors[f"{name}/dy"] = stored(dy, torch.float16)
            for key, gradient in zip(floats, torch.autograd.grad(y, list(floats.values()), dy), strict=True):
                self.tensors[f"{name}/gradient/{key}"] = stored(gradient, torch.float32)

    def higher(self, name: str, op: Callable[..., Tensor], *, orders: int = 3, **inputs: Input) -> None:
        """Adds a case of `higher_cases!`: the result, then gradients of the sum of t² + t over the order before."""
        assert f"{name}/y" not in self.tensors, f"two cases are named {name}"
        torch.manual_seed(zlib.crc32(name.encode()))
        drawn = {key: exact(draw()) for key, draw in inputs.items()}
        floats = {key: x.requires_grad_() for key, x in drawn.items() if x.is_floating_point()}
        last: tuple[Tensor, ...] = (op(*drawn.values()),)
        self.tensors |= {f"{name}/input/{key}": stored(x, torch.float16) for key, x in drawn.items()}
        self.tensors[f"{name}/y"] = stored(last[0], torch.float32)
        for order in range(1, orders + 1):
            loss = torch.stack([(t * t + t).sum() for t in last]).sum()
            last = torch.autograd.grad(loss, list(floats.values()), create_graph=True, materialize_grads=True)
            for key, gradient in zip(floats, last, strict=True):
                assert gradient.float().isfinite().all(), f"{name} overflows at order {order}"
                self.tensors[f"{name}/{order}/{key}"] = stored(gradient, torch.float32)


@contextmanager
def fixture(name: str) -> Iterator[Cases]:
    """Collects cases, and writes them for the test module of this name."""
    cases = Cases()
    yield cases
    FIXTURES.mkdir(parents=True, exist_ok=True)
    save_file(cases.tensors, FIXTURES / f"{name}.safetensors")
