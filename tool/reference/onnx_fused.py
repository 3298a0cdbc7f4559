"""Small graphs of onnxruntime's own ops and of control flow, with its results, for tests/ops/onnx.

Each file is several nodes side by side. Their first operands are inputs, and the rest initialisers.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_models import run
from safetensors.numpy import save_file

FOLDER = Path(__file__).parents[2] / "tests/fixtures/onnx"
RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return RANDOM.normal(0, 0.5, shape).astype(np.float32)


def ints(*values: Any) -> Any:
    return np.array(values, np.int32)


def levels(*shape: int) -> Any:
    return RANDOM.integers(256, size=shape, dtype=np.uint8)


class Graph:
    def __init__(self, opset: int = 17) -> None:
        self.opset = opset
        self.nodes: list[Any] = []
        self.inputs: dict[str, Any] = {}
        self.constants: list[Any] = []
        self.outputs: list[str] = []

    def add(
        self, op: str, operands: list[Any], outputs: str = "y", domain: str = "com.microsoft", **settings: Any
    ) -> list[str]:
        """An operand is an array, a name or None. `outputs` has a letter for each, or _ for one that is left out."""
        prefix, names = f"{op}{len(self.nodes)}", []
        for at, operand in enumerate(operands):
            is_array = isinstance(operand, np.ndarray)
            names.append(f"{prefix}.{at}" if is_array else operand or "")
            if is_array and at == 0:
                self.inputs[names[-1]] = operand
            elif is_array:
                self.constants.append(numpy_helper.from_array(operand, names[-1]))
        results = ["" if letter == "_" else f"{prefix}.{letter}" for letter in outputs]
        self.nodes.append(helper.make_node(op, names, results, domain=domain, **settings))
        self.outputs += filter(None, results)
        return results

    def save(self, name: str) -> Path:
        kind = helper.np_dtype_to_tensor_dtype
        inputs = [helper.make_tensor_value_info(key, kind(x.dtype), x.shape) for key, x in self.inputs.items()]
        outputs = [onnx.ValueInfoProto(name=key) for key in self.outputs]
        graph = helper.make_graph(self.nodes, name, inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), FOLDER / f"{name}.onnx")
        return FOLDER / f"{name}.onnx"

    def write(self, name: str, expected: dict[str, Any] | None = None) -> None:
        path = self.save(name)
        arrays = {f"out/{key}": y for key, y in (expected or run(path, self.inputs)).items()}
        save_file(arrays | {f"in/{key}": x for key, x in self.inputs.items()}, path.with_suffix(".safetensors"))


def layers() -> None:
    graph = Graph()
    graph.add("Gelu", [normal(2, 8)])
    graph.add("QuickGelu", [normal(2, 8)])
    for op in ("BiasGelu", "FastGelu"):
        graph.add(op, [normal(2, 8), normal(8)])
    graph.add("FusedMatMul", [normal(2, 8, 3), normal(2, 4, 8)], alpha=0.5, transA=1, transB=1)
    graph.add("FusedGemm", [normal(2, 8), normal(8, 8), normal(8)], activation="Relu")
    convolution = [normal(1, 2, 5, 5), normal(3, 2, 3, 3), normal(3), normal(1, 3, 3, 3)]
    graph.add("FusedConv", convolution, activation="Clip", activation_params=[-0.2, 0.6])
    graph.add("SkipLayerNormalization", [normal(2, 3, 8), normal(2, 3, 8), normal(8), normal(8), normal(8)], "y__s")
    graph.add("SkipSimplifiedLayerNormalization", [normal(2, 3, 8), normal(2, 3, 8), normal(8)], "y__s", epsilon=0.1)
    graph.add("SimplifiedLayerNormalization", [normal(2, 3, 8), normal(8)], domain="", epsilon=0.1, axis=-1)
    ids = [ints([1, 4, 2], [0, 3, 3]), ints([0, 0, 1], [0, 1, 1])]
    tables = [normal(5, 8), normal(4, 8), normal(2, 8), normal(8), normal(8)]
    graph.add("EmbedLayerNormalization", [*ids, *tables, ints([1, 1, 1], [1, 1, 0])], "yms")
    graph.write("fused-layers")


def quantised() -> None:
    graph = Graph()
    # Scales that f16 holds, as the first two have, go to the quantised kernels.
    for bits, width, block, zeros, exact in [
        (4, 128, 64, 0, 1),
        (4, 96, 32, 1, 1),
        (4, 40, 16, 1, 0),
        (8, 64, 32, 0, 0),
    ]:
        blocks = -(-width // block)
        weights = levels(6, blocks, block * bits // 8)
        scales = (RANDOM.integers(1, 64, [6, blocks]) / 512).astype(np.float32) if exact else normal(6, blocks) / 16
        points = levels(6, -(-blocks * bits // 8)) if zeros else None
        operands = [normal(1, 3, width), weights, scales, points, None, normal(6)]
        graph.add("MatMulNBits", operands, K=width, N=6, bits=bits, block_size=block)
    graph.write("fused-quantised")


def attention() -> None:
    graph, angles = Graph(), normal(9, 8) * 6
    tables, mask = [np.cos(angles), np.sin(angles)], ints([1, 1, 1, 1, 1], [0, 1, 1, 1, 0])
    projection = [normal(2, 3, 8), normal(8, 48), normal(48)]
    graph.add(
        "Attention", [*projection, ints(3, 2), None, normal(1, 2, 3, 3)], num_heads=2, qkv_hidden_sizes=[8, 8, 32]
    )
    graph.add("Attention", [*projection, mask, normal(2, 2, 2, 2, 8)], "yp", num_heads=2, unidirectional=1)
    new, past = [normal(2, 3, 16) for _ in range(3)], [normal(2, 2, 2, 8) for _ in range(2)]
    graph.add("MultiHeadAttention", [*new, normal(48), mask, None, *past], "ykv", num_heads=2, scale=0.3)
    graph.add("RotaryEmbedding", [normal(2, 3, 32), np.array([[0, 1, 2], [5, 6, 8]]), *tables], interleaved=1)
    graph.add("RotaryEmbedding", [normal(2, 2, 3, 16), np.array([4]), *tables])
    heads: dict[str, Any] = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    prompt = [normal(2, 4, 64), None, None, None, None, ints(3, 3), np.array(4, np.int32), *tables]
    graph.add("GroupQueryAttention", prompt, "ykv", local_window_size=2, **heads)
    token = [normal(2, 1, 32), normal(2, 1, 16), normal(2, 1, 16), normal(2, 1, 4, 16), normal(2, 1, 4, 16)]
    # What lies past a sequence's end is unspecified, and onnxruntime zeroes it.
    token[3][1, :, 2:] = token[4][1, :, 2:] = 0
    graph.add("GroupQueryAttention", [*token, ints(4, 2), np.array(5, np.int32), *tables], "ykv", softcap=0.5, **heads)
    graph.write("fused-attention")


def packed() -> None:
    """These ops need CUDA, so the reference is `Attention` on the padded batch."""
    x, projection, lengths, padded = normal(3, 4, 8), [normal(8, 24), normal(24)], ints(2, 4, 1), Graph()
    (y,) = padded.add("Attention", [x, *projection, lengths], num_heads=2)
    expected = run(padded.save("fused-packed"), padded.inputs)[y] * (np.arange(4) < lengths[:, None])[..., None]
    graph = Graph()
    tokens, offsets, ends, _ = graph.add("RemovePadding", [x, lengths], "toem")
    (mixed,) = graph.add("PackedAttention", [tokens, *projection, offsets, ends], num_heads=2)
    graph.outputs = graph.add("RestorePadding", [mixed, offsets])
    graph.write("fused-packed", {graph.outputs[0]: expected})


def recurrent() -> None:
    graph = Graph()
    for op, gates, outputs in [("RNN", 1, "yh"), ("GRU", 3, "yh"), ("LSTM", 4, "yhc")]:
        layer = [normal(4, 2, 3), normal(2, gates * 5, 3), normal(2, gates * 5, 5), normal(2, gates * 10)]
        settings = {"hidden_size": 5, "direction": "bidirectional"} | (
            {"linear_before_reset": 1} if op == "GRU" else {}
        )
        for lengths in (None, ints(4, 2)):
            graph.add(op, [*layer, lengths, normal(2, 2, 5)], outputs, "", **settings)
    graph.write("recurrent")


def control() -> None:
    """A loop that doubles until a bound, and then a branch and a size that depend on data."""
    text = """<ir_version: 9, opset_import: ["": 17]> control (float[4] x) => (float[?] y, float[?] sums) {
        most = Constant<value = int64 {100}>() yes = Constant<value = bool {1}>() bound = Constant<value = float {9}>()
        grown, sums = Loop(most, yes, x) <body = b (int64 i, bool c, float[4] v) => (bool go, float[4] w, float s) {
            w = Add(v, v) sizes = Abs(w) s = ReduceSum<keepdims = 0>(sizes) go = Less(s, bound) }>
        total = ReduceSum<keepdims = 0>(grown) zero = Sub(total, total) rises = Greater(total, zero)
        chosen = If(rises) <then_branch = t () => (float[4] a) { a = Sin(grown) },
                            else_branch = e () => (float[4] d) { d = Neg(grown) }>
        kept = Greater(chosen, zero) positive = Compress(chosen, kept) y = Sqrt(positive) }"""
    onnx.save(onnx.parser.parse_model(text), FOLDER / "control.onnx")
    inputs = {"x": np.array([0.1, -0.2, 0.3, 0.05], np.float32)}
    arrays = {f"out/{key}": y for key, y in run(FOLDER / "control.onnx", inputs).items()}
    save_file(arrays | {"in/x": inputs["x"]}, FOLDER / "control.safetensors")


def grid(scale: Any, zero: Any) -> list[Any]:
    return [np.array(scale, np.float32), np.array(zero, np.uint8)]


def integers() -> None:
    """What onnxruntime's quantiser writes."""
    graph, a, b, y = Graph(), grid(0.0123, 120), grid(0.0171, 101), grid(0.0217, 131)
    columns, matrix = grid([0.011, 0.02, 0.007], [100, 128, 140]), levels(5, 3)
    graph.add("MatMulIntegerToFloat", [levels(2, 5), matrix, a[0], columns[0], a[1], columns[1], normal(3)])
    graph.add("DynamicQuantizeMatMul", [normal(2, 5), matrix, *columns, normal(3)])
    for result in ([], y):
        graph.add("QGemm", [levels(2, 5), *a, levels(3, 5), *columns, ints(900, -70, 5), *result], transB=1, alpha=0.7)
    projection = [levels(2, 3, 4), levels(4, 12), normal(12), a[0], b[0]]
    graph.add("QAttention", [*projection, ints(3, 2), a[1], b[1]], num_heads=2)
    tables = [levels(5, 4), levels(3, 4), levels(2, 4), levels(4), levels(4), ints([1, 1, 0])]
    grids = [part for parts in zip(a, b, y, b, a, strict=True) for part in parts]
    graph.add("QEmbedLayerNormalization", [ints([1, 4, 2]), ints([0, 0, 1]), *tables, *grids], "ym")
    for op in ("QLinearAdd", "QLinearMul"):
        graph.add(op, [levels(2, 5), *a, levels(5), *b, *y])
    graph.add("QLinearWhere", [normal(2, 5) > 0, levels(2, 5), *a, levels(2, 5), *b, *y])
    graph.add("QLinearConcat", [*y, levels(2, 5), *a, levels(2, 5), *b], axis=1)
    graph.add("QLinearSigmoid", [levels(2, 5), *a, *grid(1 / 256, 0)])
    graph.add("QLinearSoftmax", [levels(2, 5), *a, *grid(1 / 256, 0)], axis=-1, opset=13)
    graph.add("QLinearLeakyRelu", [levels(2, 5), *a, *y], alpha=0.2)
    graph.add("QLinearGlobalAveragePool", [levels(1, 2, 3, 3), *a, *b])
    graph.add("QLinearAveragePool", [levels(1, 2, 3, 3), *a, *b], kernel_shape=[2, 2])
    layer = [normal(2, 1, 3), levels(2, 3, 8), levels(2, 2, 8), normal(2, 16), None, None, None, None]
    both = grid([0.011, 0.007], [100, 140])
    graph.add("DynamicQuantizeLSTM", [*layer, *both, *both], "yhc", hidden_size=2, direction="bidirectional")
    for zeros in (None, levels(5, 2)):
        table = [levels(5, 24), np.array([[4, 0, -2]]), normal(5, 3), zeros]
        graph.add("GatherBlockQuantized", table, bits=4, block_size=16, gather_axis=0, quantize_axis=1)
    graph.write("fused-integers")


def corners() -> None:
    """Settings that real models have, and that ONNX's node cases lack."""
    graph, empty = Graph(18), np.zeros(0, np.float32)
    floor: dict[str, Any] = {"domain": "", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    graph.add("Resize", [normal(1, 1, 10, 11), normal(1), np.array([1, 1, 0.7, 0.6], np.float32)], **floor)
    graph.add("Resize", [normal(1, 1, 21, 2), None, None, np.array([1, 1, 27, 2])], **floor)
    graph.add("STFT", [normal(1, 14), np.array(3), normal(8), np.array(8)], domain="")
    graph.add("GroupNormalization", [normal(1, 4, 3), normal(2), normal(2)], domain="", num_groups=2)
    graph.add("ConvInteger", [levels(1, 2, 301), levels(1, 2, 300) | 128, np.array(3, np.uint8)], domain="")
    graph.add("DynamicQuantizeLinear", [empty], "ysz", domain="")
    (wide,) = graph.add("Cast", [np.array([1, np.inf, -3e38], np.float32)], domain="", to=onnx.TensorProto.DOUBLE)
    graph.outputs.remove(wide)
    graph.add("IsInf", [wide], domain="")
    starts = normal(1, 12, 2)
    boxes = [np.concatenate([starts, starts + 1], 2), normal(1, 3, 12), np.array([4]), np.array([0.3], np.float32)]
    for least in (0.1, 9):
        graph.add("NonMaxSuppression", [*boxes, np.array([least], np.float32)], domain="")
    graph.add("FusedMatMul", [normal(2, 3, 4), normal(5, 3, 4)], transBatchA=1, transBatchB=1, transB=1)
    graph.add("FusedGemm", [normal(2, 3), normal(3, 4), normal(4)], activation="LeakyRelu", activation_alpha=0.2)
    graph.write("corners")


if __name__ == "__main__":
    for write in (layers, quantised, attention, packed, recurrent, control, integers, corners):
        write()
