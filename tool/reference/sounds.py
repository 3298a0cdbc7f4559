"""Writes a square wave of 1 kHz as FLAC and as MP3, with libsndfile."""

from pathlib import Path

import numpy as np
import soundfile

FOLDER = Path(__file__).resolve().parents[2] / "tests/fixtures/runtime"

if __name__ == "__main__":
    wave = np.tile(np.repeat(np.array([7932, -7932], dtype=np.int16), 8), 200)
    for name in ("square.flac", "square.mp3"):
        soundfile.write(FOLDER / name, wave, 16_000)
