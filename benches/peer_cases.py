"""The workloads of cases.json and of the sweep in PyTorch. workloads/cases.rs has their twins."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
import torch.nn.functional as F
from timing import Timing, normal
from torch import Tensor

Case = dict[str, Any]
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

# Each takes the tensors and then the numbers of a case.
OPS: dict[str, Callable[..., Tensor]] = {
    "matmul": lambda x: x[0] @ x[1],
    "linear": lambda x: F.linear(*x),
    "attention": lambda x, causal: F.scaled_dot_product_attention(
        *x, is_causal=bool(causal), enable_gqa=x[0].shape[1] != x[1].shape[1]
    ),
    "conv1d": lambda x, stride, padding, groups: F.conv1d(*x, None, stride, padding, 1, groups),
    "conv2d": lambda x, stride, padding, groups: F.conv2d(*x, None, stride, padding, 1, groups),
    "conv_transpose2d": lambda x, stride, padding, groups: F.conv_transpose2d(*x, None, stride, padding, 0, groups),
    "max_pool2d": lambda x, *window: F.max_pool2d(*x, *window),
    "avg_pool2d": lambda x, *window: F.avg_pool2d(*x, *window),
    "nearest": lambda x, side: F.interpolate(*x, (side, side)),
    "bilinear": lambda x, side: F.interpolate(*x, (side, side), mode="bilinear"),
    "sum": lambda x, *axes: x[0].sum(axes),
    "max": lambda x, axis: x[0].amax(axis),
    "var": lambda x, axis: x[0].var(axis),
    "cumsum": lambda x, axis: x[0].cumsum(axis),
    "softmax": lambda x, axis: x[0].softmax(axis),
    "layer_norm": lambda x: F.layer_norm(x[0], x[1].shape, x[1], x[2]),
    "group_norm": lambda x, groups: F.group_norm(x[0], groups, x[1], x[2]),
    "batch_norm": lambda x: F.batch_norm(x[0], None, None, x[1], x[2], True),
    "add": lambda x: x[0] + x[1],
    "mul": lambda x: x[0] * x[1],
    "gelu": lambda x: F.gelu(*x),
    "contiguous": lambda x: x[0].contiguous(),
    "concat": lambda x, axis: torch.cat(x, axis),
}


def tensor(description: dict[str, list[int]], dtype: torch.dtype) -> Tensor:
    order = description.get("order") or list(range(len(description["shape"])))
    stored = normal(*(description["shape"][axis] for axis in order), dtype=dtype)
    return stored.permute([order.index(axis) for axis in range(len(order))])


def measure(case: Case) -> Timing:
    """The median of five runs. The device is kept busy while each is launched, so no time on the host counts."""
    torch.backends.cudnn.allow_tf32 = False
    backward = case.get("backward", False)
    inputs = [tensor(each, DTYPES[case["dtype"]]).requires_grad_(backward) for each in case["inputs"]]
    work = partial(OPS[case["op"]], inputs, *case.get("args", []))
    if backward:
        y = work()
        work = partial(torch.autograd.grad, y, inputs, torch.randn_like(y), retain_graph=True)
    work()
    times = []
    for _ in range(5):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(1_000_000)
        torch.zeros(1 << 26, device="cuda")
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    return Timing(median(times))


WORKLOADS = {
    case["name"]: partial(measure, case) for case in json.loads(Path(__file__).with_name("cases.json").read_text())
}
