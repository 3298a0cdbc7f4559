"""Gradients of gradients, and ten steps of a convolutional WGAN-GP."""

import torch
import torch.nn.functional as F
from cases import fixture, flags, given, indices, normal, stored, uniform
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


def plain_norm(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """PyTorch's fused norms treat their statistics as constants at the third order."""
    return (x - x.mean(axes, True)) * (x.var(axes, correction=0, keepdim=True) + 1e-5).rsqrt()


def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v, bias, enable_gqa=True)


def bernoulli_loss(p: Tensor, target: Tensor) -> Tensor:
    return -(target * p.log() + (1 - target) * (1 - p).log()).mean()


def wgan() -> dict[str, Tensor]:
    torch.manual_seed(0)
    shapes = {"spread": (16, 3), "paint": (4, 1, 4, 4), "look": (4, 1, 4, 4), "shift": (4,), "judge": (1, 16)}
    w = {name: (0.4 * torch.randn(shape)).double().requires_grad_() for name, shape in shapes.items()}
    data = {"real": torch.randn(10, 4, 1, 4, 4), "noise": torch.randn(10, 4, 3), "mix": torch.rand(10, 4, 1, 1, 1)}
    arrays = data | {name: x.detach().clone() for name, x in w.items()}

    def generator(z: Tensor) -> Tensor:
        return F.conv_transpose2d(F.linear(z, w["spread"]).relu().view(4, 4, 2, 2), w["paint"], None, 2, 1).tanh()

    def critic(x: Tensor) -> Tensor:
        return F.linear(F.silu(F.conv2d(x, w["look"], w["shift"], 2, 1)).flatten(1), w["judge"])

    optimizers = [torch.optim.Adam(group, 0.01, (0.5, 0.9)) for group in ([*w.values()][2:], [*w.values()][:2])]
    losses = []
    for real, noise, mix in zip(*(x.double() for x in data.values()), strict=True):
        fake = generator(noise).detach()
        between = real.lerp(fake, mix).requires_grad_()
        (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        penalty = (slope.flatten(1).norm(2, 1) - 1).square().mean()
        losses.append(critic(fake).mean() - critic(real).mean() + 10 * penalty)
        optimizers[0].zero_grad()
        losses[-1].backward()
        optimizers[0].step()
        optimizers[1].zero_grad()
        (-critic(generator(noise)).mean()).backward()
        optimizers[1].step()
    return arrays | {f"end/{name}": x for name, x in w.items()} | {"losses": torch.stack(losses)}


with fixture("higher_order") as case:
    case.tensors |= {f"wgan/{name}": stored(x, torch.float32) for name, x in wgan().items()}
    case.higher("square", lambda x: x.square(), x=normal(3, 5))
    case.higher("sin", lambda x: x.sin(), x=normal(3, 5))
    case.higher("cos", lambda x: x.cos(), x=normal(3, 5))
    case.higher("tanh", lambda x: x.tanh(), x=normal(3, 5))
    case.higher("erf", lambda x: x.erf(), x=normal(3, 5))
    case.higher("abs", lambda x: x.abs(), x=normal(3, 5))
    case.higher("sigmoid", lambda x: x.sigmoid(), x=normal(3, 5))
    case.higher("relu", lambda x: x.relu(), x=normal(3, 5))
    case.higher("sqrt", lambda x: x.sqrt(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("rsqrt", lambda x: x.rsqrt(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("reciprocal", lambda x: x.reciprocal(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("log", lambda x: x.log(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("log1p", lambda x: x.log1p(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("exp", lambda x: x.exp(), x=uniform(3, 5, low=0.5, high=2))
    case.higher("gelu", lambda x: F.gelu(x), x=normal(3, 5))
    case.higher("silu", lambda x: F.silu(x), x=normal(3, 5))
    case.higher("mish", lambda x: F.mish(x), x=normal(3, 5))
    case.higher("softplus", lambda x: F.softplus(x), x=normal(3, 5))
    case.higher("gelu_tanh", lambda x: F.gelu(x, approximate="tanh"), x=normal(3, 5))
    case.higher("gelu_quick", lambda x: x * (1.702 * x).sigmoid(), x=normal(3, 5))
    case.higher("elu", lambda x: F.elu(x, 0.5), x=normal(3, 5))
    case.higher(
        "arithmetic",
        lambda x, y: x * y - y / x + x / 3,
        x=uniform(3, 5, low=0.5, high=2),
        y=uniform(5, low=0.5, high=2),
    )
    case.higher("pow", lambda x, y: x**y + x**1.5, x=uniform(3, 5, low=0.5, high=2), y=uniform(5, low=0.5, high=2))
    case.higher(
        "piecewise",
        lambda x, y: x.maximum(y) + x.clamp(max=0.25) + x % y,
        x=normal(3, 5),
        y=uniform(5, low=0.5, high=2),
    )
    case.higher("lerp", lambda x, y, w: x.lerp(y, w).lerp(y, 0.25), x=normal(3, 5), y=normal(5), w=normal(3, 1))
    case.higher(
        "where_cond",
        lambda x, y, mask: torch.where(mask, x, y),
        x=normal(3, 5),
        y=normal(5),
        mask=flags(3, 5, true=0.5),
    )
    case.higher(
        "views",
        lambda x: x.T.reshape(3, 1, 5)[..., 1::2].expand(3, 2, 2).flip(0).tril().repeat(1, 2, 1),
        x=normal(3, 5),
    )
    case.higher(
        "joins", lambda x: torch.cat([x[:, 3:], x, x[:, :1]], 1).slice_scatter(x[:, 1:3], 1, 2, 4), x=normal(3, 5)
    )
    case.higher("pad", lambda x: F.pad(F.pad(x, (2, 1), "reflect"), (1, 0, 0, 1), value=2), x=normal(3, 5))
    case.higher("sums", lambda x: x.cumsum(0) + x.mean(0) + x.amax(1, True), x=normal(3, 5))
    case.higher("dispersion", lambda x: x.var(1) + x.std(1, correction=0), x=normal(3, 5))
    case.higher("norms", lambda x: x.norm(2, 1) + x.norm(3, 1) + x.norm(1, 1) + x.norm(torch.inf, 1), x=normal(3, 5))
    case.higher(
        "prod", lambda x: x[:, 0] * x[:, 1] * x[:, 2], x=given([[0.5, 0.0, 2.0], [0.0, 1.5, 0.0], [1.0, -0.5, 1.5]])
    )
    case.higher("logsumexp", lambda x: x.logsumexp(0), x=normal(3, 5))
    case.higher("softmax", lambda x: x.softmax(1) + x.softmax(0), x=normal(3, 5))
    case.higher("log_softmax", lambda x: x.log_softmax(1), x=normal(3, 5))
    case.higher(
        "gather", lambda x, i: x.gather(1, i).sort(dim=1, stable=True)[0], x=normal(3, 5), i=indices(3, 7, below=5)
    )
    case.higher("masked_select", lambda x, mask: x.masked_select(mask), x=normal(3, 5), mask=flags(5, true=0.5))
    case.higher(
        "scatter", lambda x, y, i: x.scatter(1, i, y), x=normal(3, 5), y=normal(3, 2), i=given([[0, 3], [4, 1], [2, 0]])
    )
    case.higher(
        "scatter_mean",
        lambda x, y, i: x.scatter_reduce(1, i, y, "mean", include_self=False),
        x=normal(3, 5),
        y=normal(3, 4),
        i=indices(3, 4, below=5),
    )
    case.higher(
        "scatter_max",
        lambda x, y, i: x.scatter_reduce(1, i, y, "amax"),
        x=normal(3, 5),
        y=normal(3, 4),
        i=indices(3, 4, below=5),
    )
    case.higher("matmul", lambda x, y: x @ y, x=normal(2, 1, 3, 4, std=0.5), y=normal(3, 4, 2, std=0.5))
    case.higher(
        "linear",
        lambda x, w, b: F.linear(F.linear(x, w, b).tanh() + x, w, b),
        x=normal(2, 3, 4),
        w=normal(4, 4, std=0.5),
        b=normal(4),
    )
    case.higher(
        "conv2d",
        lambda x, w, b: F.conv2d(x, w, b, 2, 1, groups=2),
        x=normal(2, 4, 5, 6, std=0.5),
        w=normal(6, 2, 3, 2, std=0.2),
        b=normal(6),
    )
    case.higher(
        "depthwise", lambda x, w: F.conv2d(x, w, groups=4), x=normal(2, 4, 5, 6, std=0.5), w=normal(4, 1, 3, 3, std=0.2)
    )
    case.higher(
        "conv_transpose2d",
        lambda x, w: F.conv_transpose2d(x, w, stride=2),
        x=normal(2, 4, 5, 6, std=0.5),
        w=normal(4, 3, 2, 2, std=0.2),
    )
    case.higher("max_pool2d", lambda x: F.max_pool2d(x, (2, 3), (1, 2)), x=normal(2, 4, 5, 6, std=0.5))
    case.higher(
        "resizing", lambda x: F.interpolate(F.avg_pool2d(x, 2), (5, 4), mode="bilinear"), x=normal(2, 4, 5, 6, std=0.5)
    )
    case.higher("layer_norm", lambda x, w, b: plain_norm(x, (1,)) * w + b + x, x=normal(3, 5), w=normal(5), b=normal(5))
    case.higher(
        "rms_norm",
        lambda x, w: x * (x.square().mean(1, True) + 1e-5).rsqrt() * w + F.normalize(x, dim=0),
        x=normal(3, 5),
        w=normal(5),
    )
    case.higher(
        "batch_norm",
        lambda x, w, b: plain_norm(x, (0, 2)) * w[:, None] + b[:, None] + x,
        x=normal(3, 4, 2),
        w=normal(4),
        b=normal(4),
    )
    case.higher(
        "batch_norm_evaluating", lambda x, w: (x - 2) / (2 + 1e-5) ** 0.5 * w[:, None], x=normal(3, 4, 2), w=normal(4)
    )
    case.higher(
        "group_norm",
        lambda x, w: plain_norm(x.view(3, 2, 4), (2,)).view(3, 4, 2) * w[:, None],
        x=normal(3, 4, 2),
        w=normal(4),
    )
    case.higher("swiglu", lambda x: F.silu((F.silu(x) * x)[:, :2]) * (F.silu(x) * x)[:, 2:], x=normal(3, 4))
    case.higher(
        "attention",
        lambda q, k, v, b: attention(q, k, v, b + torch.full((3, 3), -torch.inf).triu(1)),
        q=normal(1, 4, 3, 8, std=0.5),
        k=normal(1, 2, 3, 8, std=0.5),
        v=normal(1, 2, 3, 8, std=0.5),
        b=normal(3, 3),
    )
    case.higher("self_attention", lambda x: attention(x, x, x, None), x=normal(1, 2, 3, 8, std=0.5))
    case.higher(
        "cross_entropy", lambda x, t: F.cross_entropy(x, t, label_smoothing=0.25), x=normal(3, 5), t=given([1, -100, 4])
    )
    case.higher("nll_loss", lambda x, t: F.nll_loss(x, t, reduction="none"), x=normal(3, 5), t=indices(3, below=5))
    case.higher(
        "linear_cross_entropy",
        lambda x, w, b, t: F.cross_entropy(F.linear(x, w, b), t),
        x=normal(3, 5),
        w=normal(7, 5, std=0.5),
        b=normal(7),
        t=indices(3, below=7),
    )
    case.higher(
        "distances",
        lambda x, t: F.mse_loss(x, t) + F.l1_loss(x, t) + F.smooth_l1_loss(x, t, beta=0.7, reduction="none"),
        x=normal(3, 5),
        t=normal(3, 5),
    )
    case.higher(
        "binary_losses",
        lambda x, t: bernoulli_loss(x, t) + bernoulli_loss(x.sigmoid(), t),
        x=uniform(3, 5, low=0.2, high=0.8),
        t=uniform(3, 5, low=0.2, high=0.8),
    )
    case.higher(
        "kl_div",
        lambda x, t: (t * (t.log() - x) + t.exp() * (t - x)).mean(),
        x=normal(3, 5),
        t=uniform(3, 5, low=0.2, high=0.8),
    )
