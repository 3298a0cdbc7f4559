#!/usr/bin/env python3
"""Shows the machine code of our own pipelines on NVIDIA. Needs no GPU.

A BLOB is a file that a program has left in VULKERN_CACHE_DIR. For each kernel in it, this writes BLOB[.n].sass
and prints its registers and the instruction counts of its hottest loop: the innermost one with the most
matrix instructions.
Then it draws that loop: . matrix product, l fragment load, G global load, S shared store, | barrier, m move,
w and r spills (or narrow shared accesses), ^ branch, and [n] a wait for a global load issued n products earlier.
It needs `zstd` and `nvdisasm` on the PATH, which conda-forge has as zstd and cuda-nvdisasm.

The container is undocumented; this is its form under driver 580. Each zstd frame holds an "NVuc" block, whose
32-byte section headers start at byte 32 with (kind, size, offset). Kind 1 is the code and kind 3 the registers.
"""

import argparse
import collections
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Each instruction with its address.
Lines = list[tuple[int, str]]

ZSTD = b"\x28\xb5\x2f\xfd"


def kernels(blob: bytes) -> Iterator[tuple[bytes, int]]:
    for frame in re.finditer(re.escape(ZSTD), blob):
        # zstd complains of the bytes after the frame, but has written the frame by then.
        raw = subprocess.run(["zstd", "-dcq"], input=blob[frame.start() :], capture_output=True).stdout
        if b"NVuc" not in raw:
            continue
        block = raw[raw.index(b"NVuc") :]
        sections = {}
        for i in range(struct.unpack_from("<H", block, 8)[0]):
            kind, size, offset = struct.unpack_from("<3I", block, 32 + 32 * i)
            sections[kind] = block[offset : offset + size]
        yield sections[1], struct.unpack_from("<I", sections[3])[0]


def disassemble(code: bytes, arch: str) -> Lines:
    with tempfile.NamedTemporaryFile() as file:
        file.write(code)
        file.flush()
        text = subprocess.run(
            ["nvdisasm", "--binary", arch, file.name], capture_output=True, text=True, check=True
        ).stdout
    return [(int(at, 16), line.strip()) for at, line in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", text)]


def opcode(line: str) -> str:
    name = re.sub(r"^@!?U?P\d\s+", "", line).split()[0]
    return "MOV" if name.startswith("IMAD.MOV") else name if re.match("LD|ST|F2F", name) else name.split(".")[0]


def hottest_loop(lines: Lines) -> Lines:
    jumps = [(int(to[1], 16), at) for at, line in lines if (to := re.search(r"\bBRA\b.*0x([0-9a-f]+)", line))]
    loops = [[(at, line) for at, line in lines if start <= at <= end] for start, end in jumps if start < end]
    return max(loops or [lines], key=lambda loop: (sum("MMA" in line for _, line in loop), -len(loop)))


LETTERS = {
    "HMMA": ".",
    "IMMA": ".",
    "LDSM": "l",
    "LDS.128": "l",
    "LDG": "G",
    "STS.128": "S",
    "BAR": "|",
    "MOV": "m",
    "STS": "w",
    "STL": "w",
    "LDS": "r",
    "LDL": "r",
    "EXIT": "^",
    "BRA": "^",
}


def picture(loop: Lines, code: bytes) -> str:
    """A letter an instruction. [n] marks a wait for global loads, the youngest of them n matrix instructions old."""
    pending: dict[int, int] = {}
    products = 0
    for _ in range(2):  # the first pass finds the loads that cross the back edge
        text = ""
        for at, line in loop:
            control = int.from_bytes(code[at : at + 16], "little") >> 105
            ages = [products - pending.pop(board) for board in list(pending) if control >> 11 + board & 1]
            letter = next((letter for name, letter in LETTERS.items() if opcode(line).startswith(name)), "_")
            text += (f"[{min(ages)}]" if ages else "") + letter
            products += letter == "."
            if letter == "G":
                pending[control >> 5 & 7] = products
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--arch", default="SM90")
    parser.add_argument("blobs", nargs="+")
    options = parser.parse_args()
    for path in options.blobs:
        for n, (code, registers) in enumerate(kernels(Path(path).read_bytes())):
            lines = disassemble(code, options.arch)
            name = path.removesuffix(".bin") + (f".{n}" if n else "")
            Path(name + ".sass").write_text("".join(f"{at:05x}  {line}\n" for at, line in lines))
            loop = hottest_loop(lines)
            counts = ", ".join(
                f"{count} {op}" for op, count in collections.Counter(opcode(line) for _, line in loop).most_common(12)
            )
            print(f"{name}: {registers} registers; loop of {len(loop)}: {counts}\n    {picture(loop, code)}")


if __name__ == "__main__":
    main()
