"""Writes the fixture of the packed formats, from the `gguf` package. Its argument is the path of llama.cpp's
libggml-base, for the two quantisers that the package lacks."""

import ctypes
import hashlib
import sys

import numpy as np
import torch
from cases import FIXTURES, exact
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from safetensors.numpy import save_file

ROWS, WIDTH = 64, 1024
# The bytes of a block that hold the exponent of a half. They are masked, so that every scale is small and finite.
EXPONENTS = {"q4_1": [1, 3], "q5_1": [1, 3], "q4_k": [1, 3], "q5_k": [1, 3], "q2_k": [81, 83], "q3_k": [109]}
EXPONENTS |= {"q6_k": [209], "iq1_m": [55], "f32": [3], "int8": [3]}
NAMES = """f32 f16 bf16 int8 q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k
iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s iq4_nl iq4_xs mxfp4""".split()


def noise(count: int) -> np.ndarray:
    """As in tests/ops/llm/quant.rs."""
    digests = (hashlib.sha256(i.to_bytes(4, "little")).digest() for i in range(count // 32 + 1))
    return np.frombuffer(b"".join(digests), np.uint8)[:count]


def block_of(name: str) -> tuple[int, int]:
    """The package's size for q8_1 is that of an older layout."""
    own = {"int8": (WIDTH, WIDTH + 4), "q8_1": (32, 36)}
    return own.get(name) or GGML_QUANT_SIZES[GGMLQuantizationType[name.upper()]]


def dequantize(name: str, blocks: np.ndarray) -> np.ndarray:
    if name == "int8":
        return blocks[:, :4].copy().view(np.float32) * blocks[:, 4:].view(np.int8)
    if name == "q8_1":
        return dequantize("q8_0", np.delete(blocks, [2, 3], 1))
    return quants.dequantize(np.ascontiguousarray(blocks), GGMLQuantizationType[name.upper()])


def quantize(name: str, x: np.ndarray) -> np.ndarray:
    if name == "int8":
        scale = np.abs(x).max(1, keepdims=True) / np.float32(127)
        levels = quants.np_roundf(x * np.divide(1, scale, out=np.zeros_like(scale), where=scale != 0))
        return np.hstack([scale.view(np.uint8), levels.astype(np.int8).view(np.uint8)])
    if name in ("q8_1", "iq4_nl"):
        packed = np.zeros(x.size // 32 * block_of(name)[1], np.uint8)
        getattr(ctypes.CDLL(sys.argv[1]), f"quantize_row_{name}_ref")(x.ctypes, packed.ctypes, ctypes.c_int64(x.size))
        return packed
    return quants.quantize(x, GGMLQuantizationType[name.upper()]).view(np.uint8)


def main() -> None:
    torch.manual_seed(0)
    # Whole numbers give ties.
    x = torch.cat([torch.randn(13, 128) * torch.logspace(-2, 1, 13)[:, None], torch.randint(-16, 17, (3, 128))])
    x = exact(x).float().numpy()
    tensors = {"x": x}
    for name in NAMES:
        values, size = block_of(name)
        keep, add = np.full(size, 0xFF, np.uint8), np.zeros(size, np.uint8)
        # The types with eight bits of exponent get theirs raised out of the subnormals.
        at, wide = EXPONENTS.get(name, [1]), name in ("f32", "bf16", "int8")
        keep[at], add[at] = (0x83, 0x38) if wide else (0x9F, 0)
        if name == "mxfp4":
            keep[:2], add[0] = [0x07, 0xFF], 0x78
        blocks = noise(ROWS * WIDTH // values * size).reshape(-1, size) & keep | add
        decoded = dequantize(name, blocks).astype(np.float32).ravel() + np.float32(0)
        digest = np.frombuffer(hashlib.sha256(decoded.tobytes()).digest(), np.uint8)
        tensors |= {f"{name}/keep": keep, f"{name}/add": add, f"{name}/start": decoded[:256], f"{name}/digest": digest}
        if (values <= 32 and name != "mxfp4") or name == "int8":
            tensors[f"{name}/packed"] = quantize(name, x).ravel()
    save_file(tensors, FIXTURES / "quant.safetensors")


if __name__ == "__main__":
    main()
