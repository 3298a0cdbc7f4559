"""Writes the node test cases of the `onnx` package into a folder, for tests/ops/onnx. It needs only that package.

Each case is NAME.onnx and NAME.safetensors, which has its inputs and its expected outputs. cases.json says which
cases are in scope: those whose inputs and outputs are tensors of types that vulkern has.
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

TYPES = {
    "float32": "F32",
    "float16": "F16",
    "bfloat16": "BF16",
    "int64": "I64",
    "int32": "I32",
    "uint32": "U32",
    "int8": "I8",
    "uint8": "U8",
    "bool": "BOOL",
}


def save(path: Path, arrays: dict[str, Any]) -> None:
    header, data = {}, b""
    for name, array in arrays.items():
        span = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": TYPES[array.dtype.name], "shape": array.shape, "data_offsets": span}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def array_of(value: Any) -> Any:
    """None for a sequence, an empty optional or a type that vulkern lacks."""
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) and value.dtype.name in TYPES else None


def op_types(graph: Any) -> set[str]:
    inner = [op_types(field.g) for node in graph.node for field in node.attribute if field.HasField("g")]
    return {node.op_type for node in graph.node}.union(*inner)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    cases = []
    for case in collect_testcases(None):
        name, graph = case.name.removeprefix("test_"), case.model.graph
        inputs, outputs = case.data_sets[0]
        arrays = {f"in/{info.name}": array_of(value) for info, value in zip(graph.input, inputs, strict=False)}
        arrays |= {f"out/{info.name}": array_of(value) for info, value in zip(graph.output, outputs, strict=False)}
        in_scope = (
            all(array is not None for array in arrays.values())
            and all(info.type.HasField("tensor_type") for info in [*graph.input, *graph.output])
            and not any("Sequence" in op or "Optional" in op for op in op_types(graph))
        )
        (folder / f"{name}.onnx").write_bytes(case.model.SerializeToString())
        if in_scope:
            save(folder / f"{name}.safetensors", arrays)
        cases.append({"name": name, "in_scope": in_scope, "rtol": case.rtol, "atol": case.atol})
    # It comes last, so a folder that has it is whole.
    (folder / "cases.json").write_text(json.dumps(cases, indent=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
