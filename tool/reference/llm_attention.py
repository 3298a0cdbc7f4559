"""Writes the fixtures of attention over packed sequences, from PyTorch and from onnxruntime."""

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from cases import fixture, given, normal
from onnx import TensorProto, helper
from torch import Tensor


def varlen(q: Tensor, k: Tensor, v: Tensor, cumulative: Tensor, **options: Any) -> Tensor:
    pieces = zip(*(x.transpose(0, 1).split(cumulative.diff().tolist(), 1) for x in (q, k, v)), strict=True)
    return torch.cat([F.scaled_dot_product_attention(*one, enable_gqa=True, **options) for one in pieces], 1).transpose(
        0, 1
    )


def packed(x: Tensor, weights: Tensor, bias: Tensor, cumulative: Tensor, *more: Tensor, **attributes: Any) -> Tensor:
    """onnxruntime has PackedAttention only for CUDA, and defines it as Attention on the padded batch."""
    lengths = cumulative.diff()
    real = torch.arange(int(lengths.max()))[None] < lengths[:, None]
    padded = torch.zeros(*real.shape, x.shape[1], dtype=x.dtype).index_put((real,), x)
    floats = dict(zip(["x", "weights", "bias", "scores"], [padded, weights, bias, *more], strict=False))
    feed = {name: value.float().numpy() for name, value in floats.items()} | {
        "lengths": lengths.numpy().astype(np.int32)
    }
    names = ["x", "weights", "bias", "lengths", *(["", "scores"] if more else [])]
    node = helper.make_node("Attention", names, ["y"], domain="com.microsoft", **attributes)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feed.items()
    ]
    graph = helper.make_graph([node], "packed", inputs, [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)])
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=versions, ir_version=9)
    return torch.from_numpy(onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0])[real]


def main() -> None:
    with fixture("varlen") as case:
        for name, lengths, heads, groups, size, scale in [
            ("causal", [1, 67, 5], 2, 1, 16, None),
            ("scaled", [33, 2, 17], 1, 1, 40, 0.25),
            ("size_64", [3, 70], 1, 1, 64, None),
        ]:
            q, k = normal(sum(lengths), heads, size), normal(sum(lengths), groups, size)
            op = partial(varlen, is_causal=name == "causal", scale=scale)
            case(name, op, q=q, k=k, v=k, cumulative=given([0, *accumulate(lengths)]))

    with fixture("packed_attention") as case:
        for name, widths, scores, scale in [
            ("plain", [32, 32, 32], None, 0.0),
            ("narrow_values", [32, 32, 12], (3, 2), 0.125),
            ("wide_values", [10, 10, 32], (1, 1), 0.0),
            ("bias_by_head", [32, 32, 32], (1, 2), 0.0),
            ("bias_by_sequence", [32, 32, 32], (3, 1), 0.0),
        ]:
            inputs = {
                "x": normal(41, 24),
                "weights": normal(24, sum(widths), std=0.2),
                "bias": normal(sum(widths), std=0.2),
            }
            inputs["cumulative"] = given([0, 1, 35, 41])
            inputs |= {"scores": normal(*scores, 34, 34)} if scores else {}
            case(name, partial(packed, num_heads=2, qkv_hidden_sizes=widths, scale=scale), backward=False, **inputs)


if __name__ == "__main__":
    main()
