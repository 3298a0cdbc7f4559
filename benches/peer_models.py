"""The steps of workloads/models.rs in PyTorch, by `torch.compile` inside a CUDA graph."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from timing import Timing, at_its_best, normal
from torch import Tensor


def heads(x: Tensor) -> Tensor:
    return x.unflatten(2, (-1, 64)).transpose(1, 2)


def merged(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


class Net:
    def __init__(self, made: list[Tensor]) -> None:
        self.made, self.next = made, 0

    def param(self, shape: list[int], mean: float, std: float) -> Tensor:
        if self.next == len(self.made):
            self.made.append(torch.nn.Parameter(mean + std * normal(*shape)))
        self.next += 1
        return self.made[self.next - 1]

    def gain(self, n: int) -> Tensor:
        return self.param([n], 1, 0.01)

    def bias(self, n: int) -> Tensor:
        return self.param([n], 0, 0.01)

    def project(self, x: Tensor, n: int) -> Tensor:
        return F.linear(x, self.param([n, x.shape[-1]], 0, 0.02))

    def linear(self, x: Tensor, n: int) -> Tensor:
        return F.linear(x, self.param([n, x.shape[-1]], 0, 0.02), self.bias(n))

    def norm(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.gain(x.shape[-1]), self.bias(x.shape[-1]))

    def group_norm(self, x: Tensor) -> Tensor:
        return F.group_norm(x, 32, self.gain(x.shape[1]), self.bias(x.shape[1]))

    def conv(self, x: Tensor, n: int, k: int, stride: int = 1, groups: int = 1) -> Tensor:
        return F.conv2d(
            x, self.param([n, x.shape[1] // groups, k, k], 0, 0.02), None, stride, (k - 1) // 2 * (k % 2), 1, groups
        )

    def block(self, x: Tensor, mask: Tensor, p: float) -> Tensor:
        h, width = self.norm(x), x.shape[-1]
        q, k, v = [heads(self.linear(h, width)) for _ in range(3)]
        x = x + F.dropout(self.linear(merged(F.scaled_dot_product_attention(q, k, v, mask, p)), width), p)
        return x + F.dropout(self.linear(F.gelu(self.linear(self.norm(x), 4 * width)), width), p)


# The forward pass, and whether it runs in bf16.
Model = tuple[Callable[[Net], Tensor], bool]


def chain() -> Model:
    x = normal(16384, 1024)

    def forward(n: Net) -> Tensor:
        y = x * n.gain(1024) + n.bias(1024)
        return y * 0.5 * (((y + y.square() * y * 0.044715) * 0.7978).tanh() + 1)

    return forward, False


def bert() -> Model:
    ids = torch.randint(30522, [32, 128], device="cuda")
    mask = torch.arange(128, device="cuda") < torch.randint(32, 129, [32, 1, 1, 1], device="cuda")

    def forward(n: Net) -> Tensor:
        x = F.embedding(ids, n.param([30522, 768], 0, 0.02))
        for _ in range(12):
            x = n.block(x, mask, 0.1)
        return n.linear(x[:, :1], 2)

    return forward, True


def llama() -> Model:
    tokens = 16 * 128
    data, angle = normal(2, tokens, 2048).bfloat16(), normal(tokens, 64).bfloat16()
    cos, sin = angle.cos(), angle.sin()

    def turn(x: Tensor) -> Tensor:
        return x * cos + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin

    def forward(n: Net) -> Tensor:
        def norm(x: Tensor) -> Tensor:
            x = x.float()
            return (x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).bfloat16() * n.gain(2048)

        x = data
        for _ in range(4):
            h = norm(x)
            q, k, v = [heads(n.project(h, width)) for width in (2048, 512, 512)]
            x = x + n.project(
                merged(F.scaled_dot_product_attention(turn(q), turn(k), v, is_causal=True, enable_gqa=True)), 2048
            )
            h = norm(x)
            x = x + n.project(F.silu(n.project(h, 8192)) * n.project(h, 8192), 2048)
        return x

    return forward, True


def unet() -> Model:
    images, moment = normal(64, 3, 32, 32), normal(64, 512)

    def forward(n: Net) -> Tensor:
        def block(x: Tensor, width: int) -> Tensor:
            h = n.conv(F.silu(n.group_norm(x)), width, 3) + n.linear(moment, width)[:, :, None, None]
            return n.conv(F.silu(n.group_norm(h)), width, 3) + n.conv(x, width, 1)

        x, skips = n.conv(images, 128, 3), []
        for width in (128, 256, 256):
            x = block(block(x, width), width)
            skips.append(x)
            x = n.conv(x, width, 3, 2)
        for skip in skips[::-1]:
            x = block(block(torch.cat([F.interpolate(x, skip.shape[2:]), skip], 1), skip.shape[1]), skip.shape[1])
        return n.conv(F.silu(n.group_norm(x)), 3, 3)

    return forward, True


def step(model: Callable[[], Model]) -> Timing:
    forward, halves = model()
    made: list[Tensor] = []

    def loss() -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=halves, cache_enabled=False):
            return forward(Net(made)).float().square().mean()

    loss()
    optimizer = torch.optim.AdamW(made, lr=1e-5, fused=True, capturable=True)

    def train(loss: Callable[[], Tensor]) -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return at_its_best(train, loss, 20)


MODELS = {"chain": chain, "llama-blocks": llama, "bert": bert, "unet": unet}
WORKLOADS = {name: partial(step, model) for name, model in MODELS.items()}
