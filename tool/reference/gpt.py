"""Writes tests/fixtures/runtime/gpt.safetensors: the model of train_gpt, trained for 10 steps by PyTorch in f64."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

FIXTURE = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "runtime" / "gpt.safetensors"
VOCABULARY, CONTEXT, WIDTH, HEADS, LAYERS, BATCH, STEPS = 23, 12, 32, 2, 2, 3, 10


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.projection = nn.Linear(WIDTH, WIDTH)
        self.second_norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in self.qkv(self.first_norm(x)).chunk(3, -1)
        )
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.projection(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.second_norm(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, ids: Tensor) -> Tensor:
        return self.norm(self.blocks(self.tokens(ids) + self.places.weight)) @ self.tokens.weight.T


def main() -> None:
    torch.manual_seed(0)
    model = Gpt().double()
    for name, parameter in model.named_parameters():
        start = 0.15 * torch.randn_like(parameter) + name.endswith("norm.weight")
        # Values that both halves hold, so that one reference serves every type.
        parameter.data = start.bfloat16().half().double()
    tensors = {f"start/{name}": value.float() for name, value in model.state_dict().items()}

    groups = [
        {"params": [parameter for parameter in model.parameters() if parameter.dim() == rank], "weight_decay": decay}
        for rank, decay in [(2, 0.1), (1, 0.0)]
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    losses = []
    for step in range(STEPS):
        ids, targets = torch.randint(VOCABULARY, (2, BATCH, CONTEXT))
        tensors |= {f"ids/{step}": ids.int(), f"targets/{step}": targets.int()}
        loss = functional.cross_entropy(model(ids).flatten(0, 1), targets.flatten())
        optimizer.zero_grad()
        loss.backward()
        if step == 0:
            tensors |= {f"gradient/{name}": parameter.grad.float() for name, parameter in model.named_parameters()}
        assert nn.utils.clip_grad_norm_(model.parameters(), 1.0) > 1.0, "the test should see clipping"
        optimizer.step()
        losses.append(loss.item())

    tensors |= {f"end/{name}": value.float() for name, value in model.state_dict().items()}
    FIXTURE.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors | {"losses": torch.tensor(losses)}, FIXTURE)


if __name__ == "__main__":
    main()
