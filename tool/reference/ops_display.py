"""Arrays for tests/ops/tensor/display.rs, each with NumPy's `str` of it as bytes."""

from typing import Any

import numpy as np
from cases import FIXTURES
from numpy.typing import NDArray
from safetensors.numpy import save_file


def main() -> None:
    rng = np.random.default_rng(0)
    floats = {
        "scalar": 2.0,
        "scalar_fraction": 0.1,
        "scalar_small": 1e-5,
        "scalar_large": 1e20,
        "scalar_nan": np.nan,
        "empty": np.zeros((2, 0)),
        "whole": [[1, -20], [300, 0]],
        "fractions": [0.5, -1.25, 0.1, 10],
        "small": [1e-5, 1.5e-5],
        "large": [1e10, -2.5e12],
        "wide_range": [0.01, 123.456],
        "not_finite": [np.nan, 1.5, -np.inf, np.inf],
        "wrapped": rng.uniform(1, 9, (2, 20)),
        "three_axes": rng.uniform(-9, 9, (2, 2, 3)),
        "long": np.arange(1001) / 4,
    }
    arrays: dict[str, NDArray[Any]] = {name: np.array(x, np.float32) for name, x in floats.items()}
    arrays |= {
        "halves": np.array([0.1, 1.5, -3.14], np.float16),
        "integers": np.arange(-12, 12, dtype=np.int32).reshape(2, 3, 4),
        "integers_wrapped": np.arange(100, dtype=np.int32),
        "integers_cut": np.arange(1120, dtype=np.int32).reshape(7, 2, 80),
        "bytes": np.array([0, 255, 17], np.uint8),
        "flags": np.array([[True, False], [True, True]]),
        "flag": np.array(True),
    }
    texts = {f"{name}/text": np.frombuffer(str(x).encode(), np.uint8) for name, x in arrays.items()}
    save_file(arrays | texts, FIXTURES / "display.safetensors")


if __name__ == "__main__":
    main()
