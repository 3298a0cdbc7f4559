"""Writes tests/fixtures/runtime/files/: weights as PyTorch saves them, and a checkpoint as docs/training.md has it."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "runtime" / "files"


def weights() -> dict[str, Tensor]:
    """Saves a model whole and in shards, and gives an input and its output."""
    model = nn.Sequential(nn.Embedding(5, 6), nn.LayerNorm(6), nn.Dropout(), nn.Linear(6, 3)).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    state = model.state_dict()
    save_file(state, FOLDER / "whole.safetensors", {"format": "pt"})
    places = {name: f"model-0000{1 + name.endswith('bias')}-of-00002.safetensors" for name in state}
    for shard in set(places.values()):
        save_file({name: x for name, x in state.items() if places[name] == shard}, FOLDER / shard, {"format": "pt"})
    index = {"metadata": {"total_size": sum(x.nbytes for x in state.values())}, "weight_map": places}
    (FOLDER / "model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")
    ids = torch.tensor([4, 0, 2, 2])
    return {"ids": ids.int(), "output": model(ids).detach()}


def types() -> None:
    tensors = {str(dtype): torch.tensor([0, 1, 127]).to(dtype) for dtype in [torch.uint8, torch.uint16, torch.uint64]}
    for dtype in [torch.int8, torch.int16, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.double]:
        tensors[str(dtype)] = torch.tensor([0, -1, 127]).to(dtype)
    tensors |= {
        "bool": torch.tensor([True, False]),
        "fp8": torch.ones(2).to(torch.float8_e4m3fn),
        "i64_edges": torch.tensor([-(2**31), 2**31 - 1]),
        "i64_large": torch.tensor([0, 2**31]),
        "f64_edges": torch.tensor([0.1, 1e-300, -torch.inf, torch.nan], dtype=torch.double),
        "f64_large": torch.tensor([1.0, 2.0, 1e39], dtype=torch.double),
        # The first is one bit above the tie between two bf16s, and the second is past f16.
        "f32_edges": torch.tensor([1 + 2**-8 + 2**-23, 65520.0]),
    }
    save_file(tensors, FOLDER / "types.safetensors")


def checkpoint() -> dict[str, Tensor]:
    """Saves a run after 3 steps, and gives its input, and its weights after 3 more.

    The file stands for those that users hold, so it must never change: a new version gets a new file.
    """
    model, x = nn.Linear(3, 2), torch.randn(4, 3)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    scaler = torch.amp.GradScaler("cpu", init_scale=8.0, growth_interval=2)

    def three_steps() -> None:
        for _ in range(3):
            optimizer.zero_grad()
            scaler.scale(model(x).square().sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            schedule.step()

    def words(values: object) -> Tensor:
        return torch.tensor(values).to(torch.uint32)

    three_steps()
    tensors = {f"model.{name}": value for name, value in model.state_dict().items()}
    for at, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.state.{at}.{name}": state[name] for name in ["exp_avg", "exp_avg_sq"]}
        tensors[f"optimizer.state.{at}.step"] = words(state["step"].item())
    tensors |= {
        "optimizer.param_groups.0.lr": torch.tensor(schedule.get_last_lr()[0]),
        "schedule.base_lrs.0": torch.tensor(schedule.base_lrs[0]),
        "schedule.last_epoch": words(schedule.last_epoch),
        "scaler.scale": torch.tensor(scaler.get_scale()),
        "scaler._growth_tracker": words(scaler.state_dict()["_growth_tracker"]),
        # The seed 2³² + 7, after 2 draws.
        "rng.state": words([7, 1, 2, 0]),
    }
    path = FOLDER / "checkpoint_v1.safetensors"
    if not path.exists():
        save_file(tensors, path, {"format": "pt", "vulkern.checkpoint": "1", "setting.width": "3"})
    three_steps()
    return {"x": x, "scale": torch.tensor(scaler.get_scale()), **model.state_dict()}


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    expected = checkpoint() | weights()
    types()
    save_file(expected, FOLDER / "expected.safetensors")
