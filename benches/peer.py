"""Each workload in PyTorch on CUDA, with its best ordinary settings. A family's are in peer_FAMILY.py."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import torch
import torch.nn.functional as F
from timing import Loss, Timing, at_its_best, normal, on_device, on_wall
from torch import Tensor, nn

ELEMENTS = 1 << 28


def available() -> bool:
    return bool(torch.cuda.is_available())


def describe() -> str:
    return f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}"


def streaming(op: Callable[[Tensor], object], passes: int) -> Timing:
    return on_device(partial(op, normal(ELEMENTS // 4096, 4096)), 4 * passes * ELEMENTS)


def layer_norm() -> Timing:
    weight = normal(4096)
    return streaming(lambda x: F.layer_norm(x, [4096], weight, weight), 2)


def matmul(m: int, k: int, n: int, kind: str = "bf16") -> Timing:
    a, b = (normal(rows, k, dtype=torch.bfloat16 if kind == "bf16" else torch.float32) for rows in (m, n))
    return on_device(partial(torch.matmul, a, b.T), 2 * m * k * n, kind)


def attention(backward: bool) -> Timing:
    *inputs, dy = (normal(4, 32, 4096, 128, dtype=torch.bfloat16).requires_grad_() for _ in range(4))
    forward, operations = partial(F.scaled_dot_product_attention, *inputs, is_causal=True), 2 * dy.numel() * 4096
    if not backward:
        return on_device(forward, operations, "bf16")
    return on_device(partial(torch.autograd.grad, forward(), inputs, dy, retain_graph=True), 2.5 * operations, "bf16")


def tiny_op() -> Timing:
    x = normal(256)
    return on_wall(lambda: x + x, 20_000)


def masked_select() -> Timing:
    x = normal(1 << 26)
    return on_device(partial(x.masked_select, x > 0), 7 << 26)


def embedding(backward: bool) -> Timing:
    table, dy, ids = normal(50304, 768), normal(65536, 768), torch.randint(50304, [65536], device="cuda")
    if backward:
        work = partial(torch.ops.aten.embedding_dense_backward, dy, ids, 50304, -1, False)
        return on_device(work, dy.nbytes + table.nbytes)
    return on_device(partial(F.embedding, ids, table), dy.nbytes + table[ids.unique()].nbytes)


def conv(groups: int) -> Timing:
    shapes = (64, 56, 56, 128), (128, 3, 3, 128 // groups)
    x, weight = (normal(*shape, dtype=torch.bfloat16).permute(0, 3, 1, 2) for shape in shapes)
    work = partial(F.conv2d, x, weight, padding=1, groups=groups)
    return on_device(work, 2 * x.nbytes) if groups > 1 else on_device(work, 2 * x.numel() * 128 * 9, "bf16")


def resnet18() -> Timing:
    import torchvision

    model = torchvision.models.resnet18().to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, fused=True)
    images, labels = normal(256, 224, 224, 3).permute(0, 3, 1, 2), torch.randint(1000, [256], device="cuda")

    def loss() -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            return F.cross_entropy(model(images), labels)

    def train(loss: Loss) -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        return at_its_best(train, loss, 20)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.after = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.before(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.after(F.scaled_dot_product_attention(*parts, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.feed(x)


def gpt(vocabulary: int, context: int, width: int, heads: int, layers: int, batch: int, eager: bool = False) -> Timing:
    body = nn.Sequential(*(Block(width, heads) for _ in range(layers)), nn.LayerNorm(width)).cuda()
    tokens, places = (nn.Parameter(0.02 * normal(rows, width)) for rows in (vocabulary, context))
    parameters = [tokens, places, *body.parameters()]
    optimizer = torch.optim.AdamW(parameters, lr=3e-4, fused=True, capturable=True)
    ids, targets = torch.randint(vocabulary, [2, batch, context], device="cuda")

    def loss() -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            features = body(F.embedding(ids, tokens) + places).flatten(0, 1)
            return F.cross_entropy(F.linear(features, tokens), targets.flatten())

    def train(loss: Loss) -> None:
        optimizer.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()

    return on_wall(partial(train, loss), 20) if eager else at_its_best(train, loss, 200 if width < 256 else 20)


WORKLOADS: dict[str, Callable[[], Timing]] = {
    "add": lambda: streaming(normal(ELEMENTS // 4096, 4096).add, 3),
    "sum": lambda: streaming(torch.sum, 1),
    "softmax": lambda: streaming(lambda x: x.softmax(-1), 2),
    "layer-norm": layer_norm,
    "transpose": lambda: streaming(lambda x: x.view(16384, 16384).T.contiguous(), 2),
    "tiny-op": tiny_op,
    "matmul-bf16": partial(matmul, 8192, 8192, 8192),
    "matmul-bf16-short": partial(matmul, 8192, 768, 3072),
    "matmul-bf16-round": partial(matmul, 1024, 768, 50304),
    "matmul-bf16-odd": partial(matmul, 1000, 768, 50257),
    "matmul-f32": partial(matmul, 4096, 4096, 4096, "f32"),
    "attention-forward": partial(attention, backward=False),
    "attention-backward": partial(attention, backward=True),
    "gpt-small-eager": partial(gpt, 65, 128, 128, 4, 4, 32, eager=True),
    "gpt-small": partial(gpt, 65, 128, 128, 4, 4, 32),
    "gpt2-124m": partial(gpt, 50304, 1024, 768, 12, 12, 16),
    "gpt2-124m-odd": partial(gpt, 50257, 1024, 768, 12, 12, 16),
    "cumsum": lambda: streaming(lambda x: x.view(-1).cumsum(0), 2),
    "top-k": lambda: on_device(partial(normal(256, 131072).topk, 50), 4 << 25),
    "sort": lambda: on_device(normal(1 << 24).sort, 12 << 24),
    "masked-select": masked_select,
    "embedding": partial(embedding, backward=False),
    "embedding-backward": partial(embedding, backward=True),
    "normal": lambda: streaming(Tensor.normal_, 1),
    "conv2d": partial(conv, groups=1),
    "depthwise": partial(conv, groups=128),
    "resnet18": resnet18,
}
for family in Path(__file__).parent.glob("peer_*.py"):
    WORKLOADS |= import_module(family.stem).WORKLOADS


@cache
def measure(name: str) -> Timing:
    timing = WORKLOADS[name]()
    torch.cuda.empty_cache()
    return timing


def ceilings() -> dict[str, float]:
    """What this card does in a microsecond, of each kind: in a copy, and in cuBLAS's large products."""
    best = [streaming(normal(ELEMENTS // 4096, 4096).copy_, 2), measure("matmul-bf16"), measure("matmul-f32")]
    return {timing.kind: timing.amount / timing.microseconds for timing in best}
