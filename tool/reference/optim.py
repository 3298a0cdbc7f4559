"""Writes tests/fixtures/runtime/optim.safetensors: 20 steps of torch.optim on given gradients, and its schedules."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, optim
from torch.optim import lr_scheduler

FIXTURE = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "runtime" / "optim.safetensors"
STEPS = 20
# The first three are one group, and the rest another. The first takes more than one workgroup.
SHAPES: list[tuple[int, ...]] = [(12, 88), (21, 5), (21, 5), (6, 2, 9), (7,), ()]
# This parameter has a gradient on odd steps only.
SELDOM = 2

Settings = dict[str, Any]


class Lion(optim.Optimizer):
    """PyTorch has none."""

    def __init__(self, groups: list[Settings]) -> None:
        super().__init__(groups, {"lr": 1e-4, "betas": (0.9, 0.99), "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                moment = self.state[weight].setdefault("exp_avg", torch.zeros_like(weight))
                weight -= group["lr"] * (
                    weight.grad.lerp(moment, group["betas"][0]).sign() + group["weight_decay"] * weight
                )
                moment.lerp_(weight.grad, 1 - group["betas"][1])


CASES: dict[str, tuple[type[optim.Optimizer], Settings, Settings]] = {
    "sgd": (optim.SGD, {}, {"lr": 0.02, "weight_decay": 0.1}),
    "sgd_momentum": (
        optim.SGD,
        {"lr": 0.01, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1},
        {"lr": 0.02, "momentum": 0.8, "nesterov": True},
    ),
    "adam": (optim.Adam, {}, {"lr": 0.02, "betas": (0.8, 0.9), "eps": 0.1, "weight_decay": 0.5}),
    "adamw": (optim.AdamW, {}, {"lr": 0.02, "betas": (0.0, 0.9), "eps": 0.1, "weight_decay": 0.5}),
    "rms_prop": (optim.RMSprop, {}, {"alpha": 0.9, "eps": 0.1, "weight_decay": 0.5, "momentum": 0.7, "centered": True}),
    "adagrad": (optim.Adagrad, {}, {"lr": 0.05, "lr_decay": 0.1, "weight_decay": 0.5, "eps": 0.1}),
    "lion": (Lion, {"lr": 0.01}, {"lr": 0.02, "betas": (0.71, 0.9), "weight_decay": 0.5}),
    "muon": (
        optim.Muon,
        {},
        {
            "lr": 0.02,
            "weight_decay": 0.3,
            "momentum": 0.8,
            "nesterov": False,
            "ns_coefficients": (1.875, -1.25, 0.375),
            "ns_steps": 3,
            "adjust_lr_fn": "match_rms_adamw",
        },
    ),
}


def draw(*shape: int) -> Tensor:
    """Values that both halves hold, so that one reference serves every type."""
    return torch.randn(shape).bfloat16().half().double()


def as_matrix(x: Tensor) -> Tensor:
    """How vulkern's Muon sees a tensor. PyTorch's takes nothing else, and the others do not care."""
    return x.flatten(1) if x.dim() > 1 else x.reshape(1, -1)


def train(
    case: str, start: list[Tensor], gradients: list[Tensor], overflows: tuple[int, ...] = ()
) -> dict[str, Tensor]:
    """How far each parameter moves, and with `overflows` the loss scale after each step."""
    kind, first, second = CASES[case]
    weights = [as_matrix(x).clone().requires_grad_() for x in start]
    optimizer = kind([{"params": weights[:3], **first}, {"params": weights[3:], **second}])
    scaler = torch.amp.GradScaler("cpu", init_scale=64.0, growth_interval=3, enabled=bool(overflows))
    scales = []
    for step in range(STEPS):
        optimizer.zero_grad()
        used = [at for at in range(len(weights)) if at != SELDOM or step % 2]
        loss = torch.stack([(weights[at] * as_matrix(gradients[at][step])).sum() for at in used]).sum()
        scaler.scale(loss * (torch.inf if step in overflows else 1.0)).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    moves = {str(at): weight.detach() - as_matrix(x) for at, (weight, x) in enumerate(zip(weights, start, strict=True))}
    return moves | ({"scales": torch.tensor(scales)} if overflows else {})


def rates(warmup: int, decay: Callable[[optim.Optimizer], lr_scheduler.LRScheduler]) -> Tensor:
    optimizer = optim.SGD([torch.zeros(1)], lr=0.5)
    if warmup:
        rise = lr_scheduler.LinearLR(optimizer, 1 / warmup, total_iters=warmup - 1)
        schedule = lr_scheduler.SequentialLR(optimizer, [rise, decay(optimizer)], [warmup])
    else:
        schedule = decay(optimizer)
    seen = []
    for _ in range(STEPS):
        seen.append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
    return torch.tensor(seen)


def main() -> None:
    torch.manual_seed(0)
    start, gradients = [draw(*shape) for shape in SHAPES], [draw(STEPS, *shape) for shape in SHAPES]
    tensors = {f"start/{at}": x for at, x in enumerate(start)} | {
        f"gradients/{at}": x for at, x in enumerate(gradients)
    }
    for case in CASES:
        tensors |= {f"{case}/{name}": x for name, x in train(case, start, gradients).items()}
        tensors |= {f"{case}_scaled/{name}": x for name, x in train(case, start, gradients, (0, 7, 8)).items()}

    weights = [x.clone().requires_grad_() for x in start]
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient[1].clone()
    tensors["clip/norm"] = torch.nn.utils.clip_grad_norm_(weights, 3.0)
    tensors |= {f"clip/{at}": weight.grad for at, weight in enumerate(weights)}

    tensors["schedule/warmup"] = rates(6, lambda optimizer: lr_scheduler.ConstantLR(optimizer, 1.0))
    tensors["schedule/cosine"] = rates(4, lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 15, 0.05))
    tensors["schedule/linear"] = rates(3, lambda optimizer: lr_scheduler.LinearLR(optimizer, 1.0, 0.25, 10))
    tensors["schedule/step"] = rates(0, lambda optimizer: lr_scheduler.StepLR(optimizer, 6, 0.3))
    save_file({name: x.float().contiguous() for name, x in tensors.items()}, FIXTURE)


if __name__ == "__main__":
    main()
