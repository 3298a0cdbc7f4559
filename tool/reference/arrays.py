"""Writes the fixtures that tests/ops/stored.rs reads: named arrays, for ops that take one element type."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from cases import FIXTURES
from numpy.typing import ArrayLike
from safetensors.numpy import save_file


def stored(value: ArrayLike) -> np.ndarray:
    array = np.asarray(value)
    kind = np.float32 if array.dtype.kind == "f" else np.uint8 if array.dtype.itemsize == 1 else np.int32
    return np.array(array, dtype=kind, order="C")


@contextmanager
def fixture(name: str) -> Iterator[dict[str, ArrayLike]]:
    """Collects inputs and answers, and writes floats as f32, and whole numbers as bytes or i32."""
    arrays: dict[str, ArrayLike] = {}
    yield arrays
    save_file({key: stored(value) for key, value in arrays.items()}, FIXTURES / f"{name}.safetensors")
